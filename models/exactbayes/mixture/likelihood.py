"""The data's log likelihood, with the clusters' shares as weights. Calibration ranks it.

Rows that come in groups have their own group's shares, which only draws with labels can give.
"""

from dataclasses import replace

import numpy as np

from .._core.observations import Observations
from .._core.types import Data, Floats, Ints, Unknowns
from ..families.contract import family_of
from .answers.measures import Measures
from .fit import MixtureFit
from .prior import MixturePrior


def log_likelihood_at(
    prior: MixturePrior, parameters: Unknowns, y: Data, codes: Ints | None, **row_data: Data
) -> float:
    """At the parameters that ``prior.simulate`` gave."""
    family, labels = family_of(prior.base).adapted(row_data), parameters["labels"]
    sizes, starts = np.bincount(labels), np.zeros(1, dtype=int)
    measures = Measures(family, starts, sizes / len(labels), parameters)
    return float(_totals(measures, family.read(y, **row_data), labels[None], codes)[0])


def log_likelihood_draws(fit: MixtureFit, codes: Ints | None) -> Floats:
    """At each draw, with the clusters' parameters drawn afresh: (chain, draw)."""
    draws, data = fit._draws if codes is None else fit._draws.labelled(), fit._modelled
    occupied = np.flatnonzero(draws.sizes)
    rng = np.random.default_rng(draws.sizes[:1000])  # other noise for every fit
    atoms = family_of(draws.clusters).take(occupied).draw(occupied.shape, rng)
    starts = draws.starts - np.arange(len(draws.starts))
    measures = Measures(family_of(draws.base), starts, draws.sizes[occupied] / len(data), atoms)
    labels = draws.labels.reshape(-1, len(data))
    return _totals(measures, data, labels, codes).reshape(draws.n_clusters.shape)


def _totals(measures: Measures, data: Observations, labels: Ints, codes: Ints | None) -> Floats:
    if codes is None:
        return measures.log_densities(data).sum(axis=1)
    total = np.zeros(len(measures.starts))
    for rows in (np.flatnonzero(codes == code) for code in np.unique(codes)):
        places = (labels[:, rows] + measures.starts[:, None]).ravel()
        shares = np.bincount(places, minlength=len(measures.weights)) / len(rows)
        total += replace(measures, weights=shares).log_densities(data[rows]).sum(axis=1)
    return total
