"""Tail chances, quantiles and moments of mixtures in one column, on the latent scale.

There is one distribution for all the points, or one for each. Each tail is a sum of its own
positive terms, so it keeps its digits however far out it lies.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from ..._core.types import Floats
from .terms import TERMS_AT_ONCE, MixtureTerms

#: Terms of this total weight are left out of a chance, unless it is below ``_FAR``.
_LIGHT, _FAR = 1e-14, 1e-4
_MOST_STEPS = 200


def tails_of(terms: MixtureTerms) -> "MixtureTails":
    return (CountTails if terms.blocks[0][1].is_discrete else ContinuousTails)(terms)


class MixtureTails(ABC):
    def __init__(self, terms: MixtureTerms) -> None:
        self._terms, self._weights = terms, np.exp(terms.log_weights)
        self.each: Any = terms.blocks[0][1]

    def chance(self, x: Floats, *, upper: bool) -> Floats:
        """Of at most ``x``, or if ``upper`` of more."""

        def tail(each: Any, x: Floats) -> Floats:
            return each.tail(x, upper)

        chances = self._heavy._sum(tail, x)
        # A light term's heavy tail may outweigh the rest.
        if self._heavy is not self and (far := chances < _FAR).any():
            chances[far] = self._at(far)._sum(tail, x[far])
        return np.where(x == (-np.inf if upper else np.inf), 1.0, chances.clip(0, 1))

    def quantile(self, levels: Floats, *, upper: bool) -> Floats:
        """The inverse of ``chance``. NaN for a level that is no chance."""
        ends = self.each.support[:: -1 if upper else 1]
        x = np.select([levels == 0, levels == 1], ends, np.nan)
        inside, turned = (levels > 0) & (levels < 1), self._from_other_tail(levels, upper)
        if (wanted := inside & ~turned).any():
            x[wanted] = self._at(wanted)._solve(levels[wanted], upper)
        if (wanted := inside & turned).any():
            x[wanted] = self._at(wanted)._solve(1 - levels[wanted], not upper)
        return x

    def pooled(self, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance, from each term's."""
        shares = self._weights / self._weights.sum(axis=1, keepdims=True)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.sum(shares * means, axis=1, where=shares > 0)
            squares = variances + (means - mean[:, None]) ** 2
            variance = np.sum(shares * squares, axis=1, where=shares > 0)
        return mean, np.where(np.isnan(variance), np.inf, variance)

    @abstractmethod
    def _from_other_tail(self, levels: Floats, upper: bool) -> Any: ...

    @abstractmethod
    def _solve(self, levels: Floats, upper: bool) -> Floats: ...

    def _at(self, points: Any) -> Self:
        """For some of the points."""
        shared = len(self._weights) == 1
        return self if shared else type(self)(self._terms.some_distributions(points))

    def _sum(self, of_term: Callable[[Any, Floats], Floats], x: Floats) -> Floats:
        parts = 1 + x.size * self._terms.count // TERMS_AT_ONCE if len(self._weights) == 1 else 1
        pieces = np.array_split(x, parts) if parts > 1 else [x]
        return np.concatenate(
            [np.vecdot(of_term(self.each, piece[:, None]), self._weights) for piece in pieces]
        )

    @cached_property
    def _heavy(self) -> Self:
        heavy = self._weights.max(axis=0) > _LIGHT / self._terms.count
        return self if heavy.mean() > 0.9 else type(self)(self._terms.some_terms(heavy))


class ContinuousTails(MixtureTails):
    def _from_other_tail(self, levels: Floats, upper: bool) -> Any:
        """The smaller tail has more digits."""
        return levels > 0.5

    @np.errstate(all="ignore")
    def _solve(self, levels: Floats, upper: bool) -> Floats:
        """Newton's method on the log chance, which falls back on halving a bracket.

        It works in t, where x = centre + unit × sinh(t): even nearby, and logarithmic far away.
        """
        sign, count = -1 if upper else 1, len(levels)
        centre, unit, guess = self._rough(sign * special.ndtri(levels))
        t, low, high = np.arcsinh(guess), np.full(count, -np.inf), np.full(count, np.inf)
        found, left, last_step = np.empty(count), np.arange(count), np.full(count, np.inf)
        tails = self
        for _ in range(_MOST_STEPS):
            x, slope = centre + unit * np.sinh(t), unit * np.cosh(t)
            chances = tails.chance(x, upper=upper).clip(min=5e-324)
            densities = tails._sum(lambda each, x: np.exp(each.log_density(x)), x)
            excess = sign * (np.log(chances) - np.log(levels))
            low, high = np.where(excess < 0, t, low), np.where(excess > 0, t, high)
            step = -excess / (densities * slope / chances)
            # A step so small leaves an error of its square.
            polished = (np.abs(excess) < 1e-7) & (np.abs(step) < 1e-7)
            polished |= x + step * slope == x
            found[left] = np.where(polished, x + step * slope, x)
            going = ~polished & (excess != 0) & (high - low > 1e-15 * (1 + np.abs(t)))
            if not going.any():
                break
            reach = np.maximum(np.abs(t), 1)
            step = -np.sign(excess) * np.fmin(np.abs(step), reach)
            trusted = (low < t + step) & (t + step < high) & (np.abs(step) < last_step / 2)
            step = np.where(trusted | np.isinf(high - low), step, (low + high) / 2 - t)
            tails = tails if going.all() else tails._at(going)
            t, last_step, low, high, centre, unit, levels, left = (
                each[going] for each in (t + step, abs(step), low, high, centre, unit, levels, left)
            )
        return found

    def _rough(self, scores: Floats) -> tuple[Floats, Floats, Floats]:
        """The heaviest term's centre and scale, and in those the terms' mean Normal quantile."""
        weights, locs, scales = np.broadcast_arrays(self._weights, *self.each.place())
        heaviest = np.arange(len(weights)), weights.argmax(axis=1)
        centre, unit = locs[heaviest] + 0 * scores, scales[heaviest] + 0 * scores
        guess = np.vecdot(weights, locs) + scores * np.vecdot(weights, scales)
        return centre, unit, np.nan_to_num((guess - centre) / unit)


class CountTails(MixtureTails):
    def _from_other_tail(self, levels: Floats, upper: bool) -> Any:
        """The lower tail may cost far less, so it serves while it has digits enough."""
        return levels > (_FAR if upper else 1 - 1e-9)

    def _solve(self, levels: Floats, upper: bool) -> Floats:
        """The smallest count that reaches each level, by doubling and then halving."""

        def reached(counts: Floats) -> Any:
            chances = self.chance(counts, upper=upper)
            # The slack makes ppf(cdf(k)) give k, in whatever order the terms were added.
            return chances <= levels * (1 + 1e-12) if upper else chances >= levels * (1 - 1e-12)

        low, high = np.full(len(levels), -1.0), np.zeros(len(levels))
        while (short := ~reached(high) & (high < 2**53)).any():
            low[short], high[short] = high[short], 2 * high[short] + 1
        for _ in range(int(np.max(high - low)).bit_length()):
            middle = np.ceil((low + high) / 2)
            enough = reached(middle)
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.abs(high)  # halving can give −0


class TabulatedTails(CountTails):
    """From one table of a mixture's chances. SciPy would add up each term's for each value."""

    def __init__(self, terms: MixtureTerms, log_pmf: Callable[[Floats], Floats]) -> None:
        super().__init__(terms)
        self._log_pmf, self._table = log_pmf, np.empty(0)

    def chance(self, x: Floats, *, upper: bool) -> Floats:
        highest = self.each.support[1]
        counted = np.floor(x + 1).clip(0, highest + 1).astype(int)
        inside = counted <= highest
        below = np.append(0, np.cumsum(self._first(counted[inside].max(initial=0))))
        chances = np.where(inside, below[counted * inside], 1.0).clip(max=1)
        if upper and (chances[inside] > 1 - _FAR).any():
            above = np.cumsum(self._first(int(highest) + 1)[::-1])[::-1]
            return np.append(above, 0)[counted].clip(max=1)
        return 1 - chances if upper else chances

    def _first(self, size: int) -> Floats:
        """The chances of 0, 1, ..., size − 1. The table grows only as far as it is asked."""
        if len(counts := np.arange(len(self._table), size, dtype=float)):
            self._table = np.append(self._table, np.exp(self._log_pmf(counts)))
        return self._table[:size]
