"""What a table's cells say of the latent values, and the Normal's arithmetic on intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from ..._core.types import Floats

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

    @classmethod
    def exact(cls, point: Floats) -> Self:
        return cls(point, point, point)

    @classmethod
    def between(cls, lower: Floats, upper: Floats) -> Self:
        return cls(np.full(lower.shape, np.nan), lower, upper)

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self.point[key], self.lower[key], self.upper[key])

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
            return np.where(np.isfinite(self.point), self.upper - self.lower, 0)

    @property
    def possible(self) -> Any:
        """By row."""
        empty = np.isinf(self.point) | (self.wide & ~(self.lower < self.upper))
        return ~(empty | (self.lower > self.upper)).any(axis=-1)

    def unrounded(self) -> Self:
        """With each rounded value taken as exact."""
        return self.where(np.isnan(self.point), self.exact(self.point))

    def where(self, kept: Any, other: Self) -> Self:
        return type(self)(
            *(np.where(kept, a, b) for a, b in zip(self.parts, other.parts, strict=True))
        )

    def within(self, other: Self) -> Self:
        """What both say of the same values."""
        lower, upper = np.fmax(self.lower, other.lower), np.fmin(self.upper, other.upper)
        return type(self)(np.fmax(self.point, other.point), lower, upper)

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
