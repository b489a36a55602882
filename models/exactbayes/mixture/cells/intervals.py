"""What a table's cells say of the latent values, and the Normal's arithmetic on intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from ..._core.types import Floats
from .label_tables import LabelTable

#: Below this, a Normal tail's probability is handled by its logarithm.
_FAINT = 1e-280


@dataclass(frozen=True, eq=False)
class Intervals:
    """By row and latent column. A value is one of four things.

    ======== ========= ===================================
    exact    ``point`` ends that equal it
    rounded  ``point`` the ends of its step
    wide     NaN       ends, of which one may be infinite
    a gap    NaN       NaN
    ======== ========= ===================================
    """

    point: Floats
    lower: Floats
    upper: Floats
    #: Those that tie the labels among these columns to the base's own.
    tables: tuple[LabelTable, ...] = ()

    @classmethod
    def of(cls, parts: Any, tables: tuple[LabelTable, ...] = ()) -> Self:
        point, lower, upper = parts
        return cls(point, lower, upper, tables)

    @classmethod
    def exact(cls, point: Floats) -> Self:
        return cls(point, point, point)

    @classmethod
    def between(cls, lower: Floats, upper: Floats) -> Self:
        return cls(np.full(lower.shape, np.nan), lower, upper)

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self.point[key], self.lower[key], self.upper[key], self.tables)

    @property
    def wide(self) -> Any:
        return np.isnan(self.point) & ~np.isnan(self.lower)

    @property
    def gaps(self) -> Any:
        return np.isnan(self.lower)

    @property
    def steps(self) -> Floats:
        """The widths of the rounded values, and elsewhere 0."""
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(self.point + self.lower), self.upper - self.lower, 0)

    @property
    def possible(self) -> Any:
        """By row."""
        empty = np.isinf(self.point) | (self.wide & ~(self.lower < self.upper))
        in_tables = [table.allowed(self.point).any(axis=1) for table in self.tables]
        return np.all([~empty.any(axis=-1), *in_tables], axis=0)

    @property
    def unsettled(self) -> Any:
        """By row: whether some value or label must be drawn before the base can score it."""
        missing = [self.gaps[:, list(table.members)].any(axis=1) for table in self.tables]
        return np.any([self.wide.any(axis=1), *missing], axis=0)

    def unrounded(self) -> Self:
        """With each rounded value taken as exact."""
        return self.where(np.isnan(self.point), self.exact(self.point))

    def where(self, kept: Any, other: Self) -> Self:
        return self.of(np.where(kept, self.parts, other.parts), self.tables)

    def open_ends(self) -> tuple[Floats, Floats]:
        """With the whole line for a gap."""
        return np.fmax(self.lower, -np.inf), np.fmin(self.upper, np.inf)

    @property
    def parts(self) -> tuple[Floats, Floats, Floats]:
        return self.point, self.lower, self.upper


def normal_within(lower: Floats, upper: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
    """These quantiles of a standard Normal that is truncated to the ends, and its log mass.

    SciPy's ``truncnorm`` gives the same, at thirty times the cost.
    """
    turned = lower > -upper  # the lower tail has the digits
    low, high = np.where(turned, -upper, lower), np.where(turned, -lower, upper)
    low, high, shares = np.broadcast_arrays(low, high, np.where(turned, 1 - uniforms, uniforms))
    below, total = special.ndtr(low), special.ndtr(high)
    with np.errstate(divide="ignore", invalid="ignore"):
        x, log_mass = special.ndtri(below + shares * (total - below)), np.log(total - below)
        if (faint := total < _FAINT).any():
            log_total = special.log_ndtr(high[faint])
            inside = -np.expm1(special.log_ndtr(low[faint]) - log_total)
            x[faint] = special.ndtri_exp(log_total + np.log1p(-inside * (1 - shares[faint])))
            log_mass[faint] = log_total + np.log(inside)
    return np.where(turned, -x, x).clip(lower, upper), log_mass


def first_values(intervals: Intervals) -> Floats:
    """A latent value for each cell that is no gap: a wide one's are spread over its interval.

    They follow one Normal for the whole column, and as a set do not depend on the rows' order.
    """
    z, wide, rng = intervals.point.copy(), intervals.wide, np.random.default_rng(0)
    for column in np.flatnonzero(wide.any(axis=0)):
        ends = np.array([intervals.lower[:, column], intervals.upper[:, column]])
        middles = np.ma.masked_invalid(ends).mean(axis=0).compressed()
        mean, sd = (middles.mean(), middles.std() or 1.0) if len(middles) else (0.0, 1.0)
        lower, upper = (ends[:, wide[:, column]] - mean) / sd
        alike = pd.Series(rng.random(len(lower))).groupby([lower, upper])
        shares = ((alike.rank() - 0.5) / alike.transform("size")).to_numpy()
        z[wide[:, column], column] = mean + sd * normal_within(lower, upper, shares)[0]
    for table in intervals.tables:
        allowed = table.allowed(z)
        cells = np.argmax(allowed * (1 + rng.random(allowed.shape)), axis=1)
        z[:, list(table.dummies)] = table.arrays[1][cells]
        z[:, table.at] = np.where(allowed.all(axis=1) & (not table.dummies), np.nan, cells)
    return z
