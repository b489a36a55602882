"""One column's chances, quantiles and moments in the data's own units, for each kind of column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ..._core.types import Floats
from ..._numerics.chunks import chunks
from ...families.density_blocks import Elliptical
from ..cells.kinds import Count, Grade, Hurdle, Kind, Measurement
from ..cells.links import LinkFunction
from .tails import MixtureTails, tails_of
from .terms import MixtureTerms

#: The trapezoid rule in s, for a standard t at sinh(s). A Normal needs only the middle third.
_NODES = np.linspace(-9, 9, 145)
_NORMAL_NODES = _NODES[48:-48]
#: Counts below this enter a moment one by one. Beyond it, their rounding averages out.
_SUMMED_COUNTS = 12
#: Makes ppf(cdf(k)) give k, in whatever order the terms were added.
_SLACK = 1e-12


class ColumnTails(ABC):
    """There is one distribution for all the points, or one for each."""

    @abstractmethod
    def chance(self, x: Floats, upper: bool) -> Floats:
        """Of at most ``x``, or if ``upper`` of more."""

    @abstractmethod
    def quantile(self, levels: Floats, upper: bool) -> Floats: ...

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance."""


def tails_in_units(kind: Kind, terms: MixtureTerms, numbers: Floats | None) -> ColumnTails:
    """``numbers`` are those that the column's labels stand for, if it has labels."""
    if isinstance(kind, Hurdle):
        return _HurdleTails.of(kind, terms)
    if isinstance(kind, Grade):
        count, latent = len(terms.log_weights), tails_of(terms)
        below = [latent.chance(np.full(count, each), upper=False) for each in kind.thresholds]
        return _LevelTails(np.asarray(numbers), np.diff(np.transpose(below), prepend=0, append=1))
    if isinstance(kind, Count):
        return _WholeTails(tails_of(terms), kind.link)
    if numbers is not None:
        return _LevelTails(numbers, _chances_of(terms))
    return LinkedTails(
        tails_of(terms), kind.link if isinstance(kind, Measurement) else LinkFunction()
    )


@dataclass(frozen=True)
class LinkedTails(ColumnTails):
    latent: MixtureTails
    link: LinkFunction

    def chance(self, x: Floats, upper: bool) -> Floats:
        return self.latent.chance(self.link.forward(x), upper=upper)

    def quantile(self, levels: Floats, upper: bool) -> Floats:
        return self.link.backward(self.latent.quantile(levels, upper=upper))

    def moments(self) -> tuple[Floats, Floats]:
        each, link = self.latent.each, self.link
        if not link:
            return self.latent.pooled(*each.moments())
        if not isinstance(each, Elliptical):
            raise ValueError("Under a transform, only Normal clusters have moments. Use rvs.")
        if link.is_logit or np.isfinite(link.knee):
            return self.latent.pooled(*_by_quadrature(each, link.backward, link.is_logit))
        (end, inwards), (means, variances) = link.end, each.moments()
        if each.df is not None:  # the exponential of a Student-t has no moments
            return self.latent.pooled(
                np.full(means.shape, inwards * np.inf), np.full(means.shape, np.inf)
            )
        with np.errstate(over="ignore", invalid="ignore"):
            depths = np.exp(inwards * means + variances / 2)
            return self.latent.pooled(end + inwards * depths, np.expm1(variances) * depths**2)


@dataclass(frozen=True)
class _WholeTails(LinkedTails):
    def chance(self, x: Floats, upper: bool) -> Floats:
        return super().chance(np.floor(x) + 0.5, upper)

    def quantile(self, levels: Floats, upper: bool) -> Floats:
        amounts = super().quantile(levels, upper)
        counts = np.maximum(np.ceil(amounts * (1 - 1e-9) - 0.5), self.link.lower + 0.5)
        return counts + 0.0  # not −0

    def moments(self) -> tuple[Floats, Floats]:
        each, most = self.latent.each, _SUMMED_COUNTS
        # max(count, most) by quadrature, and min(count, most) by a sum. Their covariance is known.
        high, spread = _by_quadrature(each, lambda z: np.maximum(self.link.backward(z), most))
        low, squares = np.zeros(high.shape), np.zeros(high.shape)
        for count in range(most):
            above = each.tail(self.link.forward(np.array(count + 0.5)), True)
            low, squares = low + above, squares + (2 * count + 1) * above
        variances = squares - low**2 + spread + 2 * (high - most) * (most - low) + above / 12
        return self.latent.pooled(low + high - most, variances)


@dataclass(frozen=True)
class _LevelTails(ColumnTails):
    numbers: Floats
    #: (distribution, level)
    chances: Floats

    def chance(self, x: Floats, upper: bool) -> Floats:
        return np.vecdot((self.numbers > x[:, None]) == upper, self.chances).clip(max=1)

    def quantile(self, levels: Floats, upper: bool) -> Floats:
        below = self.chances.cumsum(axis=1)[:, :-1]
        short = below < np.where(upper, 1 - levels, levels)[:, None] - _SLACK
        return np.where((levels >= 0) & (levels <= 1), self.numbers[short.sum(axis=1)], np.nan)

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.chances @ self.numbers
        return mean, np.vecdot(self.chances, (self.numbers - mean[:, None]) ** 2)


@dataclass(frozen=True)
class _HurdleTails(ColumnTails):
    #: The probability of an amount, by distribution, and the amount's own distribution.
    some: Floats
    amount: ColumnTails

    @classmethod
    def of(cls, kind: Hurdle, terms: MixtureTerms) -> "_HurdleTails":
        amount, side = (terms.select([at]) for at in kind.at)
        some = side.blocks[0][1].log_density(np.ones((len(side.log_weights), 1))) + side.log_weights
        amount = replace(amount, log_weights=special.log_softmax(some, axis=1))
        return cls(_chances_of(side)[:, 1], tails_in_units(kind.amount, amount, None))

    def chance(self, x: Floats, upper: bool) -> Floats:
        return self.some * self.amount.chance(x, upper) + (1 - self.some) * ((x >= 0) != upper)

    def quantile(self, levels: Floats, upper: bool) -> Floats:
        # The amounts that come before zero, counting from this end, and those after it.
        before = self.some * self.amount.chance(np.zeros(len(levels)), upper)
        is_before = (levels < before) | ((levels == 0) & (before > 0))
        shares = np.where(is_before, levels, levels - (1 - self.some)) / self.some
        amounts = self.amount.quantile(np.where(levels == 1, 1, shares.clip(0, 1)), upper)
        values = np.where(is_before | (levels > before + (1 - self.some) + _SLACK), amounts, 0)
        return np.where((levels >= 0) & (levels <= 1), values, np.nan)

    def moments(self) -> tuple[Floats, Floats]:
        mean, variance = self.amount.moments()
        return self.some * mean, self.some * (variance + (1 - self.some) * mean**2)


def _chances_of(terms: MixtureTerms) -> Floats:
    """(distribution, label), for one column of labels."""
    each: Any = terms.blocks[0][1]
    chances = np.vecmat(np.exp(terms.log_weights), each.chances)
    return chances / chances.sum(axis=1, keepdims=True)


def _by_quadrature(each: Elliptical, f: Any, bounded: bool = False) -> tuple[Floats, Floats]:
    """By term, the mean and variance of f(z), which is ``bounded`` or else straight far out."""
    loc, scale = np.broadcast_arrays(*each.place())
    middle, sums = f(loc), np.zeros((3, *loc.shape))
    nodes = _NORMAL_NODES if each.df is None else _NODES
    for part in chunks(len(nodes), loc.size):
        s = nodes[part, None, None]
        weights = np.cosh(s) * np.exp(each.log_standard(np.sinh(s)))
        gaps = f(loc + np.sinh(s) * scale) - middle
        sums += [
            np.sum(x, axis=0)
            for x in np.broadcast_arrays(weights, weights * gaps, weights * gaps**2)
        ]
    means, variances = middle + sums[1] / sums[0], sums[2] / sums[0] - (sums[1] / sums[0]) ** 2
    if bounded or each.df is None:
        return means, variances
    return np.where(each.df > 1, means, np.inf), np.where(each.df > 2, variances, np.inf)
