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
from ..._core.types import Floats, Ints, Unknowns
from ..._numerics.chunks import chunks
from ...families.contract import Family, family_of
from ...families.density_blocks import Elliptical
from ..cells.coding import Coding
from ..cells.intervals import Intervals
from ..cells.settling import Uniforms, given_known, settled
from ..draws import Draws, evenly
from .points import Points

#: A mean is taken over so many draws, which adds about a quarter of a percent to its squared error.
_DRAWS_FOR_MEANS = 400
_NUMBERS_AT_ONCE = 2_000_000
#: Clusters with less weight than this, among all those of all the draws, are left out of a mean.
_NEGLIGIBLE = 1e-7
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
        if not coding.is_plain:  # each cluster then costs much more: resample them
            weights = np.diff(np.rint(weights.cumsum(axis=1) * _DRAWS_FOR_MEANS), prepend=0)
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
            z = coding.sampled(family, own, len(rows), part.data.row_data, rng)
            z = _agreeing(z, family, own, part.intervals, _uniforms_from(rng, len(rows)))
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
        cells.iloc[np.flatnonzero(gaps)] = pd.array(values.tolist(), dtype=cells.dtype)
        frame.isetitem(position, cells)
    return frame


def _uniforms_from(rng: np.random.Generator, count: int) -> Uniforms:
    return lambda: rng.random(count)


def _with_gaps(points: Points, clusters_a_row: int) -> list[Ints]:
    """The rows that have gaps, a few at a time."""
    rows = np.flatnonzero(points.data.gaps.any(axis=1))
    size = points.intervals.point.shape[1] ** 2 + sum(map(len, points.data.categories.values()))
    size += sum(table.arrays[1].size + len(table.cells) for table in points.intervals.tables)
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
    rng = np.random.default_rng(0)

    def uniforms() -> Floats:
        """The same for every row, so that none depends on which others are filled with it."""
        return rng.spawn(1)[0].random(turns.max() + 1)[turns]

    def average(values: Floats) -> Floats:
        return np.add.reduceat((values.mean(axis=0).T * weights).T, starts)

    z, typical = np.zeros((2, *known.point.shape)), []
    for at, block in clusters.parts:
        own: Unknowns = {}
        if block.categories:
            own["p"] = block.prior.concentration / block.prior.concentration.sum(1, keepdims=True)
            z[..., at] = average(own["p"][None]).argmax(axis=1)[owners, None]
        elif block.discrete or (not block.takes_gaps and not block.multivariate):
            row_data = {name: data.row_data[name][owners] for name in block.row_data_names}
            z[..., at] = block.predictive(**row_data).mean()[:, None]
        else:
            own, noise = _predictive_shape(block, uniforms)
            z[..., at] = own["mu"] + [noise, -noise]
        typical.append(own)
    z = _agreeing(z, clusters, clusters.joined(typical), known, uniforms)
    y = data.y.copy()
    for column in np.flatnonzero(data.gaps.any(axis=0)):
        kind = coding.kinds[column]
        y[:, column] = kind.expected(z[..., list(kind.at)], average)
    return np.where(data.gaps, y, data.y)


def _predictive_shape(block: Family[Any], uniforms: Uniforms) -> tuple[Unknowns, Floats]:
    """By cluster, a Normal that stands for the predictive, and a draw of its deviation.

    The posterior mean of a regression's slopes is the regression in the predictive's shape matrix.
    """
    blocks: list[tuple[list[int], Elliptical]] = block.predictive_blocks({})  # type: ignore[assignment]
    white = special.ndtri(np.transpose([uniforms() for _ in range(block.width)]))
    factors = [each.factor[0] * each.spread[0, :, None, None] for _, each in blocks]
    noise = [
        np.matvec(factor, white[:, at]) for factor, (at, _) in zip(factors, blocks, strict=True)
    ]
    normal = {"mu": np.hstack([each.loc[0] for _, each in blocks])}
    return normal | ({} if block.takes_gaps else {"cov": factors[0] @ factors[0].mT}), np.hstack(
        noise
    )


def _agreeing(
    z: Floats, family: Family[Any], unknowns: Unknowns, known: Intervals, uniforms: Uniforms
) -> Floats:
    """From latent rows that ignore what is known, to rows that are drawn given it."""
    parts = list(zip(family.parts, family.split(unknowns), strict=True))
    normals = [(at, own["mu"], own["cov"]) for (at, _), own in parts if "cov" in own]
    chances = {at[0]: own["p"] for (at, block), own in parts if block.categories}
    values = settled(known, normals, chances, uniforms)
    z = z.copy()
    for at, _, cov in normals:
        z[..., at] = given_known(z[..., at], cov, values[:, at])
    return np.where(np.isnan(values), z, values)


def _nearest_whole(values: Floats, dtype: Any) -> Floats:
    kind = getattr(dtype, "numpy_dtype", dtype)
    ends = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
    return np.rint(values).clip(*ends)
