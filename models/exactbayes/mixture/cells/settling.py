"""Drawing the latent values that a row's known cells leave open, given its cluster's parameters.

The sampler has compiled moves for this. These are for a fit's answers, and take many rows at once,
each with parameters of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics.special import log_or_minus_inf
from .intervals import Intervals, normal_within

#: Gives a fresh uniform number for each row.
type Uniforms = Callable[[], Floats]
#: A block's latent columns, and each row's mean and covariance.
type NormalBlock = tuple[list[int], Floats, Floats]

#: Gibbs sweeps over a row's wide intervals and missing labels. A rounding step is so narrow that
#: its value is drawn only in the last.
_SWEEPS = 12


def settled(
    known: Intervals, normals: list[NormalBlock], chances: dict[int, Floats], uniforms: Uniforms
) -> Floats:
    """The latent values, by Gibbs sampling. Gaps stay NaN, but for the labels in tables.

    ``chances`` has each row's probabilities of a table's cells, by the table's column.
    """
    z, count = known.point.copy(), sum(len(table.dummies) for table in known.tables)
    logs = [log_or_minus_inf(chances[t.at] * t.allowed(known.point)) for t in known.tables]
    for table, own in zip(known.tables, logs, strict=True):
        z[:, list(table.dummies)] = table.arrays[1][own.argmax(axis=1)]
    blocks = [_KnownColumns.of(*normal, known, z, count) for normal in normals]
    wide, rounded = known.wide, known.steps > 0
    for sweep in range(_SWEEPS):
        for table, own in zip(known.tables, logs, strict=True):
            (codes, design), at = table.arrays, list(table.dummies)
            scores = own + blocks[0].log_likelihoods(at, design) if at else own
            passed = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
            cells = np.argmax(passed > uniforms()[:, None] * passed[:, -1:], axis=1)
            z[:, list(table.members)] = codes[cells]
            if at:
                blocks[0].put(at, design[cells])
        for block in blocks:
            drawn = wide | rounded if sweep == _SWEEPS - 1 else wide
            for place, column in enumerate(block.columns):
                block.redraw(place, np.flatnonzero(drawn[:, column]), uniforms())
    for block in blocks:
        moved = ~np.isnan(z[:, block.columns]) | wide[:, block.columns]
        z[:, block.columns] = np.where(moved, block.mean + block.sds * block.white, np.nan)
    return z


def given_known(start: Floats, cov: Floats, values: Floats) -> Floats:
    """Move each row of ``start`` along its regression until it meets the values that are not NaN.

    That takes a Normal's mean to the conditional mean, and a draw to a conditional draw.
    """
    known, sds = ~np.isnan(values), np.sqrt(np.linalg.diagonal(cov))
    gaps = np.where(known, (values - start) / sds, 0)[..., None]
    return start + np.matvec(cov, np.linalg.solve(_among(cov, known), gaps)[..., 0] / sds)


@dataclass(frozen=True, eq=False)
class _KnownColumns:
    """A Normal block with its gaps integrated out, in standard units."""

    columns: list[int]
    mean: Floats
    sds: Floats
    white: Floats
    ends: Floats
    #: Of the numbers given the dummy variables, as a quadratic form in both.
    precision: Floats

    @classmethod
    def of(
        cls, at: list[int], mean: Floats, cov: Floats, known: Intervals, z: Floats, dummies: int
    ) -> Self:
        sds, wide = np.sqrt(np.linalg.diagonal(cov)), known.wide[:, at]
        ends = (np.array(known[:, at].open_ends()) - mean) / sds
        white = np.nan_to_num((z[:, at] - mean) / sds)
        white[wide] = normal_within(ends[0, wide], ends[1, wide], np.array(0.5))[0]
        correlations = _among(cov, ~np.isnan(z[:, at]) | wide)
        precision = np.linalg.inv(correlations)
        precision[:, :dummies, :dummies] -= np.linalg.inv(correlations[:, :dummies, :dummies])
        return cls(at, mean, sds, white, ends, precision)

    def redraw(self, place: int, rows: Ints, uniforms: Floats) -> None:
        if len(rows) == 0:
            return
        slopes = self.precision[rows, place]
        centre = self.white[rows, place] - np.vecdot(slopes, self.white[rows]) / slopes[:, place]
        root = np.sqrt(slopes[:, place])
        lower, upper = (self.ends[:, rows, place] - centre) * root
        self.white[rows, place] = centre + normal_within(lower, upper, uniforms[rows])[0] / root

    def log_likelihoods(self, places: list[int], design: Floats) -> Floats:
        """(row, cell), up to a constant, if these dummy variables had each cell's values."""
        steps = (design - self.mean[:, None, places]) / self.sds[:, None, places]
        steps -= self.white[:, None, places]
        slopes = self.precision[:, places]
        pulls = np.matvec(slopes, self.white)[:, None] + steps @ slopes[..., places] / 2
        return -np.vecdot(steps, pulls)

    def put(self, places: list[int], values: Floats) -> None:
        self.white[:, places] = (values - self.mean[:, places]) / self.sds[:, places]


def _among(cov: Floats, known: Any) -> Floats:
    """The correlations, with each gap made independent of the rest."""
    sds = np.sqrt(np.linalg.diagonal(cov))
    correlations = cov / sds[:, :, None] / sds[:, None, :]
    return np.where(known[:, :, None] & known[:, None, :], correlations, np.eye(known.shape[1]))
