"""Each row's own parameters: those of its cluster, averaged over partitions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import elementwise

from ..._core.observations import Observations
from ..._core.types import Floats, Ints
from ..._numerics.chunks import chunks
from ...families.contract import Family, family_of
from ...families.general_location import without_dummies_in
from ..draws import Draws

#: By unknown, its ``PARTS``: (part, row, element).
type ByRow = dict[str, Floats]

PARTS = ("mean", "sd", "lower", "upper")
#: An interval rests on as many draws as keep rows × draws near this, within bounds.
_WORK = 50_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 200, 4000
#: Past 13 rows, so many of the subsets that hold a row stand for them all in its interval.
_MOST_SUBSETS = 4096
#: Lighter subsets, up to this total weight, are left out of a row's interval.
_LIGHT = 1e-12


def rows_of_draws(draws: Draws, tail: float, rng: np.random.Generator) -> ByRow:
    """Means and sds are exact given each partition. Intervals come from draws of the parameters."""
    count = int(np.clip(_WORK // draws.n_rows, _FEWEST_DRAWS, _MOST_DRAWS))
    # If few draws have labels, each of them serves several times.
    chosen = np.arange(count) * len(draws.kept) // count
    positions, _ = draws.positions(draws.kept[chosen])
    family = without_dummies_in(family_of(draws.clusters).take(positions))
    firsts = np.flatnonzero(draws.sizes[positions] == 0) + 1
    atoms = family.with_derived(family.draw(positions.shape, rng))
    labels, summaries = draws.labels.reshape(-1, draws.n_rows), {}
    for name, (means, variances) in _moments(family):
        drawn = np.linalg.diagonal(atoms[name]) if atoms[name].ndim == 3 else atoms[name]
        drawn, parts = drawn.reshape(means.shape), []
        for rows in chunks(draws.n_rows, count * means.shape[1]):
            own = labels[chosen, rows].T + firsts
            moments = _pooled(means[own], variances[own], np.full(count, 1 / count))
            parts.append([*moments, *np.quantile(drawn[own], [tail, 1 - tail], axis=1)])
        summaries[name] = np.concatenate(parts, axis=1)
    return summaries


def rows_of_subsets(clusters: Family[Any], chances: Floats, sizes: Ints, tail: float) -> ByRow:
    """From the posterior of each subset of the rows, and the chance that it is a cluster."""
    subsets, summaries = np.arange(len(chances)), {}
    for name, (means, variances) in _moments(clusters):
        # Like subsets stand together, so that an even choice among them is a fair one.
        order = np.lexsort([means[:, 0], sizes])
        rows = []
        for row in range(sizes.max()):
            own = order[(subsets[order] >> row & 1 == 1) & (chances[order] > 0)]
            weights = chances[own] / chances[own].sum()
            kept, shares = _thinned(weights)
            marginal = clusters.take(own[kept]).marginals()[name]
            interval = _quantiles(marginal, shares, np.array([tail, 1 - tail]), means.shape[1])
            rows.append([*_pooled(means[own], variances[own], weights), *interval])
        summaries[name] = np.stack(rows, axis=1)
    return summaries


def row_table(
    summaries: ByRow, family: Family[Any], data: Observations, prob: float
) -> pd.DataFrame:
    """With the columns of a learning path."""
    columns, unknowns = dict[str, Floats](), list[str]()
    for name, summary in summaries.items():
        dims = family.dims[name]
        names = [f"{name}[{label}]" for label in family.coords[dims[0]]] if dims else [name]
        for element, values in zip(names, np.moveaxis(summary, -1, 0), strict=True):
            columns |= {f"{element}_{part}": v for part, v in zip(PARTS, values, strict=True)}
        unknowns += names
    table = pd.DataFrame(columns, data.index)
    table.attrs = {"unknowns": unknowns, "prob": prob}
    return table


def _moments(clusters: Family[Any]) -> Iterator[tuple[str, list[Floats]]]:
    """Each unknown's means and variances: (cluster, element)."""
    for name, marginal in clusters.marginals().items():
        yield name, [each.reshape(len(each), -1) for each in (marginal.mean(), marginal.var())]


@np.errstate(invalid="ignore")
def _pooled(means: Floats, variances: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and sd of a mixture whose terms lie along the last axis but one."""
    mean = weights @ means
    variance = weights @ (variances + (means - mean[..., None, :]) ** 2)
    return mean, np.sqrt(np.where(np.isnan(variance), np.inf, variance))


def _thinned(weights: Floats) -> tuple[Ints, Floats]:
    """Some of the terms, and their new weights."""
    if len(heavy := np.flatnonzero(weights > _LIGHT / len(weights))) <= _MOST_SUBSETS:
        return heavy, weights[heavy]
    # Systematic resampling.
    steps = (np.arange(_MOST_SUBSETS) + 0.5) / _MOST_SUBSETS
    kept, counts = np.unique(np.searchsorted(np.cumsum(weights), steps), return_counts=True)
    return kept, counts / _MOST_SUBSETS


def _quantiles(marginal: Any, weights: Floats, levels: Floats, size: int) -> Floats:
    """Of the mixture of a batch of marginals: (level, element). They lie among the terms' own."""
    vector = np.ndim(marginal.support()[0]) > 1
    shape = (len(levels), 1, size) if vector else (len(levels), 1)
    own = marginal.ppf(levels.reshape(-1, *[1] * (len(shape) - 1))).reshape(len(levels), -1, size)
    lowest, highest = own.min(axis=1).ravel(), own.max(axis=1).ravel()
    x, targets = lowest.copy(), np.repeat(levels, size)

    def excess(values: Floats, at: Ints) -> Floats:
        x[at] = values
        chances = weights @ marginal.cdf(x.reshape(shape)).reshape(own.shape)
        return (chances.ravel() - targets)[at]

    found = elementwise.find_root(
        excess, (lowest, highest), args=(np.arange(len(x)),), tolerances={"fatol": 1e-12}
    )
    # Where the terms all but agree, rounding may leave no change of sign between the ends.
    nearer = np.where(np.abs(found.f_bracket[0]) < np.abs(found.f_bracket[1]), lowest, highest)
    return np.where(found.success, found.x, nearer).reshape(len(levels), size)
