"""Filling in gaps: with their posterior means, or with draws.

Within a cluster, a Normal gap is a regression on the known cells of its block, and any other gap
follows the cluster's own mean or shares.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..._core.data import column_labels
from ..._core.labels import decode_labels
from ..._core.observations import Observations
from ..._core.types import Floats, Ints
from ..._numerics.chunks import chunks
from ...families.contract import Family, family_of
from ..draws import Draws, evenly
from ..gaps import gaps_to_draw

#: A mean is taken over so many draws, which adds about a quarter of a percent to its squared error.
_DRAWS_FOR_MEANS = 400
_NUMBERS_AT_ONCE = 2_000_000
#: Clusters with less weight than this, among all those of all the draws, are left out of a mean.
_NEGLIGIBLE = 1e-7
MOST_IMPUTED = 100_000_000


def expected_cells(draws: Draws, data: Observations) -> Floats:
    """The fitted ``y``, with each gap's posterior mean or likeliest code."""
    y, labels = data.y.copy(), draws.labels.reshape(-1, len(data))
    chosen = evenly(len(labels), _DRAWS_FOR_MEANS)
    firsts, clusters = draws.starts[draws.kept[chosen]] + 1, family_of(draws.clusters)
    for rows in _with_gaps(data, len(chosen)):
        positions = firsts + labels[np.ix_(chosen, rows)].T
        owners = np.repeat(np.arange(len(rows)), len(chosen))
        weights = np.full(positions.size, 1 / len(chosen))
        y[rows] = _average(clusters.take(positions.ravel()), data[rows], owners, weights)
    return y


def expected_new_cells(draws: Draws, data: Observations) -> Floats:
    """The same for rows that were not fitted, whose clusters are weighed by their known cells."""
    components = draws.components(evenly(draws.n_clusters.size, _DRAWS_FOR_MEANS))
    y, clusters, count = data.y.copy(), components.posteriors(), len(components.clusters)
    for rows in _with_gaps(data, count):
        logs = components.log_sums(data[rows].packed(), np.arange(count), count)
        weights = special.softmax(logs, axis=1)
        weights[weights < _NEGLIGIBLE] = 0
        owners, positions = np.nonzero(weights)
        weights = (weights / weights.sum(axis=1, keepdims=True))[owners, positions]
        y[rows] = _average(family_of(clusters).take(positions), data[rows], owners, weights)
    return y


def drawn_cells(
    draws: Draws, data: Observations, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Copies of the fitted ``y``, each with its gaps from one draw of all the unknowns."""
    if count * data.y.size > MOST_IMPUTED:
        raise ValueError(
            f"{count:,} tables of {data.y.size:,} cells are past the limit of {MOST_IMPUTED:,} "
            "cells. Ask for fewer draws."
        )
    labels, family = draws.labels.reshape(-1, len(data)), family_of(draws.base)
    for kept in np.resize(rng.permutation(len(labels)), count):
        number, y = draws.kept[kept], data.y.copy()
        positions = draws.starts[number] + 1 + np.arange(draws.n_clusters.ravel()[number])
        atoms = family_of(draws.clusters).take(positions).draw(positions.shape, rng)
        for rows in _with_gaps(data, 1):
            own, part = {name: each[labels[kept, rows]] for name, each in atoms.items()}, data[rows]
            fresh = family.sample(own, len(rows), part.row_data, rng).reshape(part.y.shape) * 1.0
            regressed = gaps_to_draw(family, part.y)
            for (at, _), unknowns in zip(family.parts, family.split(own), strict=True):
                if regressed[:, at].any():
                    fresh[:, at] = _given_known(fresh[:, at], unknowns["cov"], part.y[:, at])
            y[rows] = np.where(part.gaps, fresh, part.y)
        yield y


def completed(data: Observations, y: Floats) -> pd.DataFrame:
    """The user's table, with the values of ``y`` in its gaps and nowhere else."""
    frame, names = data.frame(), column_labels(data.columns, data.width)
    for column in np.flatnonzero(data.gaps.any(axis=0)).tolist():
        position = list(frame).index(names[column])
        cells = frame.iloc[:, position].copy()
        # A label that the prior does not know counts as a gap, but it stays in the table.
        gaps = cells.isna().to_numpy()
        values = y[gaps, column]
        if column in data.categories:
            values = decode_labels(values, data.categories[column])
        if isinstance(cells.dtype, pd.CategoricalDtype):
            new = [label for label in pd.unique(values) if label not in cells.cat.categories]
            cells = cells.cat.add_categories(new)
        elif cells.dtype.kind in "iub":
            values = _nearest_whole(values.astype(float), cells.dtype)
        cells.iloc[np.flatnonzero(gaps)] = pd.array(values, dtype=cells.dtype)
        frame.isetitem(position, cells)
    return frame


def _with_gaps(data: Observations, clusters_a_row: int) -> list[Ints]:
    """The rows that have gaps, a few at a time."""
    rows = np.flatnonzero(data.gaps.any(axis=1))
    size = data.width**2 + sum(map(len, data.categories.values()))
    return [rows[at] for at in chunks(len(rows), clusters_a_row * size, _NUMBERS_AT_ONCE)]


def _average(clusters: Family[Any], data: Observations, owners: Ints, weights: Floats) -> Floats:
    """Each of the batched ``clusters`` has a weight, and belongs to the row that is its owner."""
    y, starts = data.y.copy(), np.searchsorted(owners, np.arange(len(data)))
    for at, block in clusters.parts:
        if not data.gaps[:, at].any():
            continue
        means = _means(block, data[owners], at)
        means = np.add.reduceat(weights[:, None] * means, starts)
        y[:, at] = means.argmax(axis=1, keepdims=True) if block.categories else means
    return np.where(data.gaps, y, data.y)


def _means(block: Family[Any], data: Observations, at: list[int]) -> Floats:
    """(cluster, column), or for a category (cluster, label), given one row for each cluster."""
    prior = block.prior
    if block.categories:
        return prior.concentration / prior.concentration.sum(axis=1, keepdims=True)
    if block.discrete or (not block.takes_gaps and not block.multivariate):
        own = {name: data.row_data[name] for name in block.row_data_names}
        return block.predictive(**own).mean()[:, None]
    means = prior.mean.reshape(len(data), -1)
    # The posterior mean of the regression's slopes is the regression in the scale matrix.
    return means if block.takes_gaps else _given_known(means, prior.scale, data.y[:, at])


def _given_known(start: Floats, cov: Floats, y: Floats) -> Floats:
    """Move each row of ``start`` along its regression until it meets the known cells of ``y``.

    That takes a Normal's mean to the conditional mean, and a draw to a conditional draw.
    """
    known, sds = ~np.isnan(y), np.sqrt(np.linalg.diagonal(cov))
    correlations = cov / sds[:, :, None] / sds[:, None, :]
    among_known = np.where(known[:, :, None] & known[:, None, :], correlations, np.eye(y.shape[1]))
    slopes = np.linalg.solve(among_known, np.where(known, (y - start) / sds, 0)[..., None])
    return start + sds * (correlations @ slopes)[..., 0]


def _nearest_whole(values: Floats, dtype: Any) -> Floats:
    kind = getattr(dtype, "numpy_dtype", dtype)
    ends = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
    return np.rint(values).clip(*ends)
