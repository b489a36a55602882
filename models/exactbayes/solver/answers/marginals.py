"""A variable's elementwise posterior, behind SciPy's frozen interface."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from math import prod
from typing import Any, Self

import numpy as np
from scipy import special

from ..._core.types import Seed
from ..._numerics.distributions import Continuous, Discrete, Univariate
from ...graph.node import Array, Node
from .quantity import Estimand
from .selection import Selection
from .summaries import Summaries
from .tables import ATOM, PmfTable, binomial_sd

#: The chance that a sum or a rule may leave out of the far tails.
_LEFT_OUT = 1e-8
#: Takes a quantity, some arguments, and the element of the quantity that each is for.
type _ByElement = Callable[[Estimand, Array, Array], Array]


class SolvedMarginal(Univariate):
    """Arguments broadcast against the variable's ``shape``, as in SciPy.

    A moment that does not exist is infinite. It is NaN if it has no sign, or is out of reach.
    Indexing gives the distribution of some elements, by position or by label.
    """

    def __init__(self, selection: Selection, summaries: Summaries) -> None:
        self._selection, self._summaries = selection, summaries

    @property
    def shape(self) -> tuple[int, ...]:
        return self._selection.places.shape

    def __getitem__(self, key: Any) -> Self:
        return self._of(self._selection[key])

    def __iter__(self) -> Iterator[Self]:
        if not self.shape:
            raise TypeError(f"{self._selection.names[0]} is one number, so it has no elements.")
        return (self._of(self._selection.at((k,))) for k in range(self.shape[0]))

    def _of(self, selection: Selection) -> Self:
        other = copy(self)
        other._selection = selection
        return other

    @abstractmethod
    def _quantile(self, quantity: Estimand, q: Array, elements: Array) -> Array: ...

    @abstractmethod
    def _cdf_error(self, quantity: Estimand) -> Array: ...

    @abstractmethod
    def _error_at(self, quantity: Estimand, q: Array, elements: Array) -> Array:
        """The error of the cdf where it is near q."""

    def ppf(self, q: Any) -> Any:
        return self._elementwise(self._quantile, _probability(q))

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Draws of each element on its own. ``Solution.draw`` gives joint draws."""
        return super().rvs(self.shape if size is None else size, random_state)

    def mean(self) -> Any:
        return self._gathered(lambda quantity: self._summaries.moments(quantity).mean)

    def std(self) -> Any:
        return self._gathered(lambda quantity: self._summaries.moments(quantity).sd)

    def var(self) -> Any:
        return self.std() ** 2

    @property
    def error(self) -> Any:
        """A bound on the error of each element's mean and sd, in posterior sds."""
        return self._gathered(lambda quantity: self._summaries.moments(quantity).error)

    @property
    def cdf_error(self) -> Any:
        """A bound on the error of each element's ``cdf`` and ``pmf``, in probability."""
        return self._gathered(self._cdf_error)

    def ppf_error(self, q: Any) -> Any:
        """A bound on the error of each element's ``ppf``, in the variable's own units."""
        return self._elementwise(self._quantile_error, _probability(q))

    def _quantile_error(self, quantity: Estimand, q: Array, elements: Array) -> Array:
        error = self._error_at(quantity, q, elements)
        low, at, high = (
            self._quantile(quantity, np.clip(q + side * error, 0, 1), elements)
            for side in (-1, 0, 1)
        )
        return np.where(low == high, 0, np.maximum(at - low, high - at))

    def summary_rows(self, levels: Sequence[float]) -> Array:
        """Each element's mean, sd and quantiles, then the errors of its moments and quantiles."""
        rows = np.empty((*self.shape, len(levels) + 4))
        with np.errstate(all="ignore"):
            for quantity, own in self._located():
                rows[own >= 0] = self._rows(quantity, levels)[own[own >= 0]]
        return rows.reshape(-1, rows.shape[-1])

    def _rows(self, quantity: Estimand, levels: Sequence[float]) -> Array:
        moments, size = self._summaries.moments(quantity), quantity.node.size

        def at(function: _ByElement, levels: Sequence[float]) -> Array:
            elements = np.tile(np.arange(size), len(levels))
            return function(quantity, np.repeat(levels, size), elements).reshape(-1, size)

        # Where there is no sd, a quarter of the 95% interval stands for it.
        unit = moments.sd
        if not np.isfinite(unit).all():
            width = np.ptp(at(self._quantile, [0.025, 0.975]), axis=0)
            unit = np.where(np.isfinite(unit), unit, width / 4)
        worst = at(self._quantile_error, levels).max(axis=0)
        error = np.nan_to_num(np.where(worst == 0, 0, worst / unit), nan=np.inf, posinf=np.inf)
        quantiles = at(self._quantile, levels)
        return np.column_stack([moments.mean, moments.sd, *quantiles, moments.error, error])

    def __repr__(self) -> str:
        if not self.shape:
            return f"<posterior of {self._selection.names[0]}>"
        part = "" if self.shape == self._selection.whole_shape else "part of "
        return f"<posterior of {part}{self._selection.name}, shape {self.shape}>"

    def _located(self) -> Iterator[tuple[Estimand, Array]]:
        """The quantities that it needs, with their own element for each of its own, or else −1."""
        for quantity in self._summaries.quantities[self._selection.name]:
            own, (there, here) = np.full(prod(self._selection.whole_shape), -1), quantity.places
            own[there] = here
            if (found := np.asarray(own[self._selection.places])).max(initial=-1) >= 0:
                yield quantity, found

    def _gathered(self, each: Callable[[Estimand], Array]) -> Any:
        result = np.empty(self.shape)
        with np.errstate(all="ignore"):
            for quantity, own in self._located():
                values = np.broadcast_to(each(quantity), quantity.node.size)
                result[own >= 0] = values[own[own >= 0]]
        return result[()]

    def _elementwise(self, function: _ByElement, x: Any) -> Any:
        x = np.broadcast_arrays(np.asarray(x, dtype=float), self._selection.places)[0]
        result = np.full(x.shape, np.nan)
        for quantity, own in self._located():
            mine = (own >= 0) & ~np.isnan(x)
            with np.errstate(all="ignore"):
                result[mine] = function(quantity, x[mine], np.broadcast_to(own, x.shape)[mine])
        return result[()]


class ContinuousMarginal(SolvedMarginal, Continuous):
    """Its tables end where a tail holds 1e-13 of the mass, and the density is zero beyond."""

    def logpdf(self, x: Any) -> Any:
        return self._elementwise(self._log_density, x)

    def cdf(self, x: Any) -> Any:
        return special.ndtr(self._elementwise(self._normal_score, x))

    def sf(self, x: Any) -> Any:
        return special.ndtr(-self._elementwise(self._normal_score, x))

    def _or_point_mass(
        self,
        quantity: Estimand,
        elements: Array,
        varying: Callable[[], Array],
        fixed: Callable[[Array], Array],
    ) -> Array:
        moments = self._summaries.moments(quantity)
        is_fixed, value = moments.sd[elements] == 0, fixed(moments.mean[elements])
        return value if is_fixed.all() else np.where(is_fixed, value, varying())

    def _normal_score(self, quantity: Estimand, x: Array, elements: Array) -> Array:
        def varying() -> Array:
            table = self._summaries.table(quantity)
            z = table.curves.at(table.scale.coordinate(x, elements), elements)[0]
            beyond = [x < table.scale.support[0], x >= table.scale.support[1]]
            return np.select(beyond, [-np.inf, np.inf], z)

        return self._or_point_mass(
            quantity, elements, varying, lambda at: np.where(x < at, -np.inf, np.inf)
        )

    def _log_density(self, quantity: Estimand, x: Array, elements: Array) -> Array:
        def varying() -> Array:
            table = self._summaries.table(quantity)
            z, slope = table.curves.at(table.scale.coordinate(x, elements), elements)
            lower, upper = table.scale.lower[elements], table.scale.upper[elements]
            inside = np.isfinite(z) & (x > lower) & (x < upper)
            log_slope = np.log(slope * table.scale.slope(x, elements))
            return np.where(inside, log_slope - (z**2 + np.log(2 * np.pi)) / 2, -np.inf)

        return self._or_point_mass(
            quantity, elements, varying, lambda at: np.where(x == at, np.inf, -np.inf)
        )

    def _quantile(self, quantity: Estimand, q: Array, elements: Array) -> Array:
        def varying() -> Array:
            table = self._summaries.table(quantity)
            v = table.curves.inverse(special.ndtri(q), elements)
            # A point mass may fill a whole interval, which then has no width to hide the offset.
            x = table.scale.value(np.where(np.abs(v) < 2 * ATOM, 0, v), elements)
            return np.select(
                [q == 0, q == 1], table.scale.support, np.clip(x, *table.scale.support)
            )

        return self._or_point_mass(quantity, elements, varying, lambda at: at)

    def _cdf_error(self, quantity: Estimand) -> Array:
        moments = self._summaries.moments(quantity)
        is_fixed = (moments.sd == 0) & (moments.error < np.inf)
        error = 0 if is_fixed.all() else self._summaries.table(quantity).error
        return np.where(is_fixed, _LEFT_OUT, error + self._summaries.integration_error / 2)

    def _error_at(self, quantity: Estimand, q: Array, elements: Array) -> Array:
        def varying() -> Array:
            shared = self._summaries.shared_error * binomial_sd(q) / 2
            return self._summaries.table(quantity).error_at(q, elements) + shared

        return self._or_point_mass(quantity, elements, varying, np.zeros_like)


class DiscreteMarginal(SolvedMarginal, Discrete):
    def _steps(self, quantity: Estimand) -> PmfTable:
        return self._summaries.steps(quantity)[0]

    def pmf(self, x: Any) -> Any:
        return self._elementwise(lambda quantity, *at: self._steps(quantity).pmf(*at), x)

    def cdf(self, x: Any) -> Any:
        return self._elementwise(lambda quantity, *at: self._steps(quantity).cdf(*at), x)

    def _quantile(self, quantity: Estimand, q: Array, elements: Array) -> Array:
        return self._steps(quantity).ppf(q, elements)

    def _cdf_error(self, quantity: Estimand) -> Array:
        # One value's chance is the difference of two values of the cdf.
        return 2 * self._summaries.steps(quantity)[1] + _LEFT_OUT

    def _error_at(self, quantity: Estimand, q: Array, elements: Array) -> Array:
        return self._summaries.steps(quantity)[1][elements]


def _probability(q: Any) -> Array:
    q = np.asarray(q, dtype=float)
    return np.where((q >= 0) & (q <= 1), q, np.nan)


def marginal(selection: Selection, node: Node, summaries: Summaries) -> SolvedMarginal:
    on_counts_alone = node.unknowns and not any(unknown.is_float for unknown in node.unknowns)
    kind = DiscreteMarginal if on_counts_alone or not node.is_float else ContinuousMarginal
    return kind(selection, summaries)


def selection_of(distribution: SolvedMarginal) -> Selection:
    """The variable that it is of, and which of that variable's elements."""
    return distribution._selection


def element_at(distribution: SolvedMarginal, place: int) -> SolvedMarginal:
    """By its place among the flattened elements, whatever the labels are."""
    index = np.unravel_index(place, distribution.shape)
    return distribution._of(distribution._selection.at(index))
