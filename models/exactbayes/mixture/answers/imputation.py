"""Filling in gaps: with their posterior means, or with draws.

Within a cluster, the known cells' latent values are first drawn in their intervals. A Normal gap is
then a regression on the rest of its block, and any other follows the cluster's own mean or shares.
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
from ...families.density_blocks import Elliptical
from ..cells.coding import Coding
from ..cells.intervals import Intervals, normal_within
from ..draws import Draws, evenly
from .points import Points

#: A mean is taken over so many draws, which adds about a quarter of a percent to its squared error.
_DRAWS_FOR_MEANS = 400
_NUMBERS_AT_ONCE = 2_000_000
#: Clusters with less weight than this, among all those of all the draws, are left out of a mean.
_NEGLIGIBLE = 1e-7
#: Gibbs sweeps over a row's wide intervals. A rounding step is so narrow that one will do.
_SWEEPS = 12
MOST_IMPUTED = 100_000_000


def expected_cells(draws: Draws, points: Points, coding: Coding) -> Floats:
    """The fitted ``y``, with each gap's posterior mean, median grade or likeliest code."""
    y, labels = points.data.y.copy(), draws.labels.reshape(-1, len(points.data))
    chosen = evenly(len(labels), _DRAWS_FOR_MEANS)
    firsts, clusters = draws.starts[draws.kept[chosen]] + 1, family_of(draws.clusters)
    for rows in _with_gaps(points, len(chosen)):
        positions = firsts + labels[np.ix_(chosen, rows)].T
        owners = np.repeat(np.arange(len(rows)), len(chosen))
        weights = np.full(positions.size, 1 / len(chosen))
        y[rows] = _average(clusters.take(positions.ravel()), points[rows], coding, owners, weights)
    return coding.recorded(y, points.data.y)


def expected_new_cells(draws: Draws, points: Points, coding: Coding, seen: Floats) -> Floats:
    """The same for rows that were not fitted, whose clusters are weighed by their known cells."""
    components = draws.components(evenly(draws.n_clusters.size, _DRAWS_FOR_MEANS))
    y, clusters, count = points.data.y.copy(), components.posteriors(), len(components.clusters)
    for rows in _with_gaps(points, count):
        weights = special.softmax(
            points[rows].log_sums(components, np.arange(count), count), axis=1
        )
        weights[weights < _NEGLIGIBLE] = 0
        owners, positions = np.nonzero(weights)
        weights = (weights / weights.sum(axis=1, keepdims=True))[owners, positions]
        taken = family_of(clusters).take(positions)
        y[rows] = _average(taken, points[rows], coding, owners, weights)
    return coding.recorded(y, seen)


def drawn_cells(
    draws: Draws, points: Points, coding: Coding, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Copies of the fitted ``y``, each with its gaps from one draw of all the unknowns."""
    data = points.data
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
        for rows in _with_gaps(points, 1):
            own, part = (
                {name: each[labels[kept, rows]] for name, each in atoms.items()},
                points[rows],
            )
            known = part.intervals
            z = family.sample(own, len(rows), part.data.row_data, rng).reshape(len(rows), -1) * 1.0
            for (at, _), unknowns in zip(family.parts, family.split(own), strict=True):
                if "cov" in unknowns:
                    mean, cov = unknowns["mu"], unknowns["cov"]
                    values = _within(mean, cov, known[:, at], lambda: rng.random(len(rows)))  # noqa: B023
                    z[:, at] = _given_known(z[:, at], cov, values)
            z = np.where(np.isnan(known.point), z, known.point)
            y[rows] = np.where(part.data.gaps, coding.values(z), part.data.y)
        yield coding.recorded(y, data.y)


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


def _with_gaps(points: Points, clusters_a_row: int) -> list[Ints]:
    """The rows that have gaps, a few at a time."""
    rows = np.flatnonzero(points.data.gaps.any(axis=1))
    size = points.intervals.point.shape[1] ** 2 + sum(map(len, points.data.categories.values()))
    return [rows[at] for at in chunks(len(rows), clusters_a_row * size, _NUMBERS_AT_ONCE)]


def _average(
    clusters: Family[Any], points: Points, coding: Coding, owners: Ints, weights: Floats
) -> Floats:
    """Each of the batched ``clusters`` has a weight, and belongs to the row that is its owner.

    Each gives two latent rows, on either side of its conditional mean. So the mean of a value that
    has no link is exact, and that of any other has little noise.
    """
    data, starts = points.data, np.searchsorted(owners, np.arange(len(points.data)))
    known, turns = points.intervals[owners], np.arange(len(owners)) - starts[owners]
    z, rng = np.array([known.point, known.point]), np.random.default_rng(0)

    def uniforms() -> Floats:
        """The same for every row, so that none depends on which others are filled with it."""
        return rng.spawn(1)[0].random(turns.max() + 1)[turns]

    def average(values: Floats) -> Floats:
        return np.add.reduceat((values.mean(axis=0).T * weights).T, starts)

    for at, block in clusters.parts:
        if block.categories:
            chances = block.prior.concentration / block.prior.concentration.sum(1, keepdims=True)
            mean, noise = average(chances[None]).argmax(axis=1)[owners, None], 0
        elif block.discrete or (not block.takes_gaps and not block.multivariate):
            own = {name: data.row_data[name][owners] for name in block.row_data_names}
            mean, noise = block.predictive(**own).mean()[:, None], 0
        else:
            mean, noise = _normal_means(block, known[:, at], uniforms)
        z[..., at] = np.where(
            np.isnan(known.point[:, at]), [mean + noise, mean - noise], z[..., at]
        )
    y = data.y.copy()
    for column in np.flatnonzero(data.gaps.any(axis=0)):
        kind = coding.kinds[column]
        y[:, column] = kind.expected(z[..., list(kind.at)], average)
    return np.where(data.gaps, y, data.y)


def _normal_means(block: Family[Any], known: Intervals, uniforms: Any) -> tuple[Floats, Floats]:
    """By cluster, the means given one row's known cells, and a deviation from them.

    The posterior mean of a regression's slopes is the regression in the scale matrix, so the
    covariance is taken to be the predictive's shape.
    """
    blocks: list[tuple[list[int], Elliptical]] = block.predictive_blocks({})  # type: ignore[assignment]
    mean = np.hstack([each.loc[0] for _, each in blocks])
    white = special.ndtri(np.transpose([uniforms() for _ in range(block.width)]))
    noise = np.hstack(
        [np.matvec(b.factor[0], white[:, at]) * b.spread[0, :, None] for at, b in blocks]
    )
    if block.takes_gaps:
        return mean, noise
    cov = blocks[0][1].factor[0] @ blocks[0][1].factor[0].mT
    values = _within(mean, cov, known, uniforms)
    return _given_known(mean, cov, values), _given_known(noise, cov, 0 * values)


def _within(mean: Floats, cov: Floats, known: Intervals, uniforms: Any) -> Floats:
    """Each row's Normal values in their intervals, by Gibbs sampling. A gap stays NaN."""
    sds, drawn = np.sqrt(np.linalg.diagonal(cov)), known.wide | (known.steps > 0)
    if not drawn.any():
        return known.point
    lower, upper = ((end - mean) / sds for end in known.open_ends())
    start = normal_within(lower, upper, np.array(0.5))[0]
    white = np.where(known.wide, start, np.nan_to_num((known.point - mean) / sds))
    precision = np.linalg.inv(_among_known(cov, ~known.gaps))
    for sweep in range(_SWEEPS):
        for column in range(mean.shape[1]):
            rows = np.flatnonzero((known.wide if sweep < _SWEEPS - 1 else drawn)[:, column])
            shares = uniforms()[rows]
            slopes, own = precision[rows, column], white[rows, column]
            centre = own - np.vecdot(slopes, white[rows]) / slopes[:, column]
            root = np.sqrt(slopes[:, column])
            ends = ((end[rows, column] - centre) * root for end in (lower, upper))
            white[rows, column] = centre + normal_within(*ends, shares)[0] / root
    return np.where(drawn, mean + sds * white, known.point)


def _among_known(cov: Floats, known: Any) -> Floats:
    """The correlations, with each gap made independent of the rest."""
    sds = np.sqrt(np.linalg.diagonal(cov))
    correlations = cov / sds[:, :, None] / sds[:, None, :]
    return np.where(known[:, :, None] & known[:, None, :], correlations, np.eye(known.shape[1]))


def _given_known(start: Floats, cov: Floats, y: Floats) -> Floats:
    """Move each row of ``start`` along its regression until it meets the known cells of ``y``.

    That takes a Normal's mean to the conditional mean, and a draw to a conditional draw.
    """
    known, sds = ~np.isnan(y), np.sqrt(np.linalg.diagonal(cov))
    gaps = np.where(known, (y - start) / sds, 0)[..., None]
    return start + np.matvec(cov, np.linalg.solve(_among_known(cov, known), gaps)[..., 0] / sds)


def _nearest_whole(values: Floats, dtype: Any) -> Floats:
    kind = getattr(dtype, "numpy_dtype", dtype)
    ends = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
    return np.rint(values).clip(*ends)
