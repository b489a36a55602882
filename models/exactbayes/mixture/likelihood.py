"""The data's log likelihood, with the clusters' shares as weights. Calibration ranks it.

Rows that come in groups have their own group's shares, which only draws with labels can give.
"""

from dataclasses import replace

import numpy as np

from .._core.types import Data, Floats, Ints, Unknowns
from ..families.contract import family_of
from .answers.measures import Measures
from .answers.points import Points
from .fit import MixtureFit
from .prior import MixturePrior, adapted, coding_of, reader_of


def log_likelihood_at(
    prior: MixturePrior, parameters: Unknowns, y: Data, codes: Ints | None, **row_data: Data
) -> float:
    """At the parameters that ``prior.simulate`` gave."""
    family, labels = family_of(prior.base).adapted(row_data), parameters["labels"]
    sizes, starts = np.bincount(labels), np.zeros(1, dtype=int)
    measures = Measures(family, starts, sizes / len(labels), parameters)
    data = reader_of(adapted(prior, row_data)).read(y, **row_data)
    points = Points.of(data, coding_of(adapted(prior, row_data), data, None), (len(data),))
    return float(_totals(measures, points.unrounded(), labels[None], codes)[0])


def log_likelihood_draws(fit: MixtureFit, codes: Ints | None) -> Floats:
    """At each draw, with the clusters' parameters drawn afresh: (chain, draw)."""
    draws, points = fit._draws if codes is None else fit._draws.labelled(), fit._fitted_points
    data = points.data
    occupied = np.flatnonzero(draws.sizes)
    rng = np.random.default_rng(draws.sizes[:1000])  # other noise for every fit
    atoms = family_of(draws.clusters).take(occupied).draw(occupied.shape, rng)
    starts = draws.starts - np.arange(len(draws.starts))
    measures = Measures(family_of(draws.base), starts, draws.sizes[occupied] / len(data), atoms)
    labels = draws.labels.reshape(-1, len(data))
    return _totals(measures, points.unrounded(), labels, codes).reshape(draws.n_clusters.shape)


def _totals(measures: Measures, points: Points, labels: Ints, codes: Ints | None) -> Floats:
    if codes is None:
        return measures.log_densities(points).sum(axis=1)
    total = np.zeros(len(measures.starts))
    for rows in (np.flatnonzero(codes == code) for code in np.unique(codes)):
        places = (labels[:, rows] + measures.starts[:, None]).ravel()
        shares = np.bincount(places, minlength=len(measures.weights)) / len(rows)
        total += replace(measures, weights=shares).log_densities(points[rows]).sum(axis=1)
    return total
