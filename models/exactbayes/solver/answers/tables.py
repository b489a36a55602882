"""Distribution functions of many elements, tabulated so that they are quick to evaluate and invert.

The knots of all elements lie end to end. NumPy orders complex numbers by their real and then their
imaginary part, so one search on element + i × value serves every element at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ...graph.bounds import HUGE
from ...graph.node import Array
from ..integrators.integral import ONE_SD, Method

#: A table ends where a tail holds this little.
_TAIL = 1e-13
#: A point mass is put this far before its own coordinate, so that the cdf there includes it.
ATOM = 1e-11
#: In widths of the distribution. The distance to a bound any farther off would lose its digits.
_FARTHEST_BOUND = 1e6
#: The Normal scores at which a table's error is kept.
SCORES = np.arange(-8, 9)
#: Where in a cell its cubic is checked. An error in both its slopes would not show at the middle.
_CHECKS = np.array([[0.25], [0.5], [0.75]])
#: What halving leaves is an eighth of what it removes. Near a table's ends it can be more.
_LEFT = np.where(np.abs(SCORES) < 4, 0.5, 10)
#: The v of the largest double is less than this, however narrow the scale.
_FARTHEST = 1500
#: In v, to each side: some 0.4 sds apart in the bulk, and then ever farther. The last lies beyond
#: every value, since a scale may have been fitted to a point mass alone.
_FIRST_KNOTS = np.r_[0.3, 0.7, 1.1, 1.5, 1.9, 2.3, 2.7, 3.1, 3.6, 4.5, 6, 9, 14, 30, 200, _FARTHEST]
#: The one of those knots by which a tail like a Normal's has ended.
_USUAL_END = 3.1
#: A cell is halved if it holds more than this mass, and never if it holds less than this. So many
#: rounds take it down to the offset of a point mass.
_MOST_MASS, _LEAST_MASS, _MOST_ROUNDS = 0.15, 10 * _TAIL, 48
#: Tails are held to a smaller error, but to no less than this share of the centre's.
_LEAST_SHRINKING = 1e-4
#: The error of any cdf near a table's end, and a Normal score short of that end.
_END_ERROR, _INSIDE = 100 * _TAIL, 7
#: The cdfs of two lattices cross, so their gap at a knot is given this margin.
_CROSSING = 2
#: The width of a point mass, relative to its place.
_LEAST_WIDTH = 1e-9
#: A value on a bound is put the least double away from it, and comes back as less than this.
_LEAST_GAP, _NO_GAP = 5e-324, 1e-320
#: Halvings that bring a cubic's root near enough for Newton's method.
_HALVINGS = 7


def _keys(elements: Array, values: Array) -> Array:
    keys = np.empty(np.broadcast_shapes(elements.shape, values.shape), dtype=complex)
    keys.real, keys.imag = elements, values
    return keys


@dataclass(frozen=True)
class Scale:
    """v = asinh((y − centre) / width), where y is x, or its log or logit if it has bounds."""

    lower: Array
    upper: Array
    centre: Array
    width: Array
    #: The bounds of the support, which are not used if they are too far off to shape the bulk.
    support: tuple[float, float]

    @classmethod
    def fitted(cls, lower: float, upper: float, draws: Array, weights: Array) -> "Scale":
        def middle(x: Array) -> tuple[Array, Array]:
            x = np.clip(np.nan_to_num(x), -HUGE, HUGE)
            low, centre, high = np.quantile(
                x, ONE_SD, axis=0, weights=weights, method="inverted_cdf"
            )
            return centre, np.where(high > low, (high - low) / 2, np.ptp(x, axis=0))

        centre, width = middle(draws)
        reach = np.where(width > 0, _FARTHEST_BOUND * width, np.inf)
        # A logit keeps the digits at both bounds, and a saturated quantity has mass at both.
        is_near = (centre - lower <= reach) | (upper - centre <= reach)
        used = np.where(is_near, lower, -np.inf), np.where(is_near, upper, np.inf)
        scale = cls(*used, centre, width, (lower, upper))
        centre, width = middle(scale.unbounded(draws, np.arange(len(centre)))[0])
        least = np.maximum(np.abs(centre) * _LEAST_WIDTH, np.finfo(float).tiny)
        return replace(scale, centre=centre, width=np.where(width > 0, width, least))

    def unbounded(self, x: Array, elements: Array) -> tuple[Array, Array]:
        lower, upper = self.lower[elements], self.upper[elements]
        above, below = (np.maximum(gap, _LEAST_GAP) for gap in (x - lower, upper - x))
        free = np.isinf(lower) & np.isinf(upper)
        y = np.where(np.isinf(lower), 0, np.log(above)) - np.where(
            np.isinf(upper), 0, np.log(below)
        )
        return np.where(free, x, y), np.where(free, 1, 1 / above + 1 / below)

    def coordinate(self, x: Array, elements: Array) -> Array:
        offset = self.unbounded(x, elements)[0] - self.centre[elements]
        width = self.width[elements]
        v = np.arcsinh(offset / width)
        if (overflows := np.isinf(v)).any():
            far = np.log(np.minimum(np.abs(offset), HUGE)) - np.log(width / 2)
            return np.where(overflows, np.copysign(far, v), v)
        return v

    def slope(self, x: Array, elements: Array) -> Array:
        y, slope = self.unbounded(x, elements)
        return slope / np.hypot(y - self.centre[elements], self.width[elements])

    def value(self, v: Array, elements: Array) -> Array:
        lower, upper = self.lower[elements], self.upper[elements]
        # sinh v, in factors that do not overflow before a narrow width has scaled them.
        y = self.centre[elements] + 2 * self.width[elements] * np.sinh(v / 2) * np.cosh(v / 2)
        is_free, has_both = np.isinf(lower) & np.isinf(upper), np.isfinite(upper - lower)
        is_low = np.where(has_both, y < 0, np.isinf(upper))
        of_logit = np.log(upper - lower) + special.log_expit(-np.abs(y))
        gap = np.exp(np.where(has_both, of_logit, np.where(is_low, y, -y)))
        gap = np.where(gap < _NO_GAP, 0, gap)
        return np.where(is_free, y, np.where(is_low, lower + gap, upper - gap))


@dataclass(frozen=True)
class ScoreCurves:
    """For each element, a monotone cubic through z = Φ⁻¹(cdf) against the coordinate v."""

    elements: Array
    v: Array
    z: Array

    @cached_property
    def _slopes(self) -> Array:
        """A parabola's slope through three knots, limited as by Fritsch and Carlson (1980)."""
        joined = self.elements[1:] == self.elements[:-1]
        gaps = np.r_[np.nan, np.where(joined, np.diff(self.v), np.nan), np.nan]
        secants = np.r_[np.nan, np.diff(self.z), np.nan] / gaps
        left, right = secants[:-1], secants[1:]
        slopes = (left * gaps[1:] + right * gaps[:-1]) / (gaps[1:] + gaps[:-1])
        least = np.fmin(left, right)
        return np.nan_to_num(np.where(np.isnan(slopes), least, np.minimum(slopes, 3 * least)))

    @cached_property
    def _ends(self) -> Array:
        return np.searchsorted(self.elements, np.arange(self.elements[-1] + 2))

    @cached_property
    def _by_v(self) -> Array:
        return _keys(self.elements, self.v)

    @cached_property
    def _by_z(self) -> Array:
        return _keys(self.elements, self.z)

    def _cell(self, keys: Array, elements: Array, values: Array) -> Array:
        at = np.searchsorted(keys, _keys(elements, np.nan_to_num(values))) - 1
        return np.clip(at, self._ends[elements], self._ends[elements + 1] - 2)

    def _cubic(self, cell: Array) -> tuple[Array, Array, Array, Array]:
        """Coefficients in the share of the way across the cell."""
        gap, rise = self.v[cell + 1] - self.v[cell], self.z[cell + 1] - self.z[cell]
        left, right = self._slopes[cell] * gap, self._slopes[cell + 1] * gap
        return self.z[cell], left, 3 * rise - 2 * left - right, left + right - 2 * rise

    def within(self, cell: Array, share: Array) -> Array:
        """z at some share of the way across each cell."""
        a, b, c, d = self._cubic(cell)
        return a + share * (b + share * (c + share * d))

    def at(self, v: Array, elements: Array) -> tuple[Array, Array]:
        """z and its slope, with ±∞ beyond the table."""
        cell = self._cell(self._by_v, elements, v)
        gap = self.v[cell + 1] - self.v[cell]
        t, (a, b, c, d) = (v - self.v[cell]) / gap, self._cubic(cell)
        z = np.where(t < 0, -np.inf, np.where(t > 1, np.inf, a + t * (b + t * (c + t * d))))
        return z, np.maximum(b + t * (2 * c + 3 * t * d), 0) / gap

    def inverse(self, z: Array, elements: Array) -> Array:
        cell = self._cell(self._by_z, elements, z)
        a, b, c, d = self._cubic(cell)
        t = np.full(cell.shape, 0.5)
        for halving in range(2, _HALVINGS + 1):
            t += np.where(a + t * (b + t * (c + t * d)) < z, 1, -1) / 2**halving
        low, high = t - 0.5**_HALVINGS, t + 0.5**_HALVINGS
        for _ in range(4):
            miss = a + t * (b + t * (c + t * d)) - z
            t = np.clip(t - np.nan_to_num(miss / (b + t * (2 * c + 3 * t * d))), low, high)
        return self.v[cell] + t * (self.v[cell + 1] - self.v[cell])


@dataclass(frozen=True)
class CdfTable:
    """The distributions of a quantity's elements."""

    scale: Scale
    curves: ScoreCurves
    #: The error in probability is the sum of a part as ``tabulate`` gives it, and a level part.
    errors: Array
    floor: float

    @property
    def error(self) -> Array:
        """The largest, for each element."""
        nearest = special.ndtr(np.maximum(np.abs(SCORES) - 0.5, 0))
        return (self.errors * binomial_sd(nearest)).max(axis=1) + self.floor

    def error_at(self, q: Array, elements: Array) -> Array:
        place = np.clip(special.ndtri(q), SCORES[0], SCORES[-1]) - SCORES[0]
        beside = [self.errors[elements, side(place).astype(int)] for side in (np.floor, np.ceil)]
        return np.maximum(*beside) * binomial_sd(q) + self.floor + _END_ERROR


def binomial_sd(q: Array) -> Array:
    """How an error in a cdf shrinks toward the tails, relative to its size at the median."""
    return 2 * np.sqrt(np.abs(q * (1 - q)))


def tabulate(
    cdf: Callable[[Array, Array], Array], method: Method, count: int, least: float
) -> tuple[ScoreCurves, Array]:
    """Halve each cell until that moves the cdf by less than ``least``, or than its own error.

    ``cdf(v, elements)`` gives a row for each replicate. The second result is the error near each of
    ``SCORES``, over ``binomial_sd``. It is the largest at many knots, since replicates may cross.
    """
    errors = np.zeros((count, len(SCORES)))

    def measured(v: Array, elements: Array) -> tuple[Array, Array]:
        each = cdf(v, elements)
        below = np.clip(np.nan_to_num(each.mean(axis=0)), _TAIL, 1 - _TAIL)
        nearest = np.rint(special.ndtri(below) - SCORES[0]).astype(int)
        error = method.error(each) * (_CROSSING if method is Method.LATTICE else 1)
        np.fmax.at(errors, (elements, nearest), error / binomial_sd(below))
        return below, error

    knots = np.r_[-_FIRST_KNOTS[::-1], 0, _FIRST_KNOTS]
    elements, v = np.repeat(np.arange(count), len(knots)), np.tile(knots, count)
    below, is_open = _at_first_knots(measured, knots, count).ravel(), np.ones(len(v), dtype=bool)
    tolerance = np.maximum(least, errors[:, np.abs(SCORES) <= 2].max(axis=1) / 2)
    curves = curves_through(elements, v, below)
    for _ in range(_MOST_ROUNDS):
        mass = np.diff(special.ndtr(curves.z))
        cells = np.flatnonzero(is_open[:-1] & (np.diff(elements) == 0) & (mass > _LEAST_MASS))
        cells = cells[v[cells + 1] - v[cells] > ATOM / 10]
        if not len(cells):
            break
        middle, owner = (v[cells] + v[cells + 1]) / 2, elements[cells]
        found, before = measured(middle, owner)[0], curves.within(cells, _CHECKS)
        elements, v, below = (
            np.insert(old, cells + 1, new)
            for old, new in [(elements, owner), (v, middle), (below, found)]
        )
        curves, first = curves_through(elements, v, below), cells + np.arange(len(cells))
        after = curves.within(first + (_CHECKS >= 0.5), 2 * _CHECKS % 1)
        before, after = special.ndtr(before), special.ndtr(after)
        allowed = tolerance[owner] * np.maximum(binomial_sd(after), _LEAST_SHRINKING)
        is_open = np.zeros(len(v), dtype=bool)
        is_open[first] = (np.abs(after - before) > allowed).any(axis=0) | (mass[cells] > _MOST_MASS)
        is_open[first + 1] = is_open[first]
    # Of the knots beyond each end, only the nearest is kept.
    moves = (np.diff(curves.z) > 0) & (np.diff(elements) == 0)
    kept = np.r_[moves, False] | np.r_[False, moves] | (np.abs(curves.z) < _INSIDE)
    kept |= np.abs(v) <= _FIRST_KNOTS[0]
    return ScoreCurves(elements[kept], v[kept], curves.z[kept]), errors + np.outer(tolerance, _LEFT)


def _at_first_knots(
    measured: Callable[[Array, Array], tuple[Array, Array]], knots: Array, count: int
) -> Array:
    """A cdf that has reached its end stays there, so far knots are only for tails that go on."""
    below, errors = np.zeros((2, count, len(knots)))
    is_near = np.abs(knots) <= _USUAL_END

    def measure(is_wanted: Array) -> None:
        elements, k = np.nonzero(is_wanted)
        if len(k):
            below[elements, k], errors[elements, k] = measured(knots[k], elements)

    measure(np.broadcast_to(is_near, below.shape))
    nearest = np.searchsorted(knots, knots.clip(-_USUAL_END, _USUAL_END))
    below[:] = below[:, nearest]
    has_ended = np.where(knots < 0, below <= _TAIL, below >= 1 - _TAIL)
    measure(~is_near & ~(has_ended & (errors[:, nearest] < _TAIL)))
    return below


def curves_through(elements: Array, v: Array, below: Array) -> ScoreCurves:
    z = special.ndtri(np.clip(np.nan_to_num(below), _TAIL, 1 - _TAIL))
    return ScoreCurves(elements, v, np.maximum.accumulate(_keys(elements, z)).imag)


@dataclass(frozen=True)
class PmfTable:
    """For each element, its values in order and their probabilities."""

    elements: Array
    values: Array
    chances: Array

    @classmethod
    def gathered(cls, elements: Array, values: Array, chances: Array) -> "PmfTable":
        """From values that may repeat."""
        elements, values, chances = (
            x.ravel() for x in np.broadcast_arrays(elements, values, chances)
        )
        keys, which = np.unique(_keys(elements, values)[chances > 0], return_inverse=True)
        return cls(keys.real.astype(int), keys.imag, np.bincount(which, chances[chances > 0]))

    @cached_property
    def _ends(self) -> Array:
        return np.searchsorted(self.elements, np.arange(self.elements[-1] + 2))

    @cached_property
    def _cumulative(self) -> Array:
        parts = np.split(self.chances, self._ends[1:-1])
        return np.concatenate([part.cumsum() / part.cumsum()[-1] for part in parts])

    def _last_within(self, x: Array, elements: Array) -> Array:
        keys = _keys(self.elements, self.values)
        return np.searchsorted(keys, _keys(elements, np.nan_to_num(x)), side="right") - 1

    def pmf(self, x: Array, elements: Array) -> Array:
        at = self._last_within(x, elements)
        return np.where(
            (self.elements[at] == elements) & (self.values[at] == x), self.chances[at], 0.0
        )

    def cdf(self, x: Array, elements: Array) -> Array:
        at = self._last_within(x, elements)
        return np.where(at >= self._ends[elements], self._cumulative[at], 0.0)

    def ppf(self, q: Array, elements: Array) -> Array:
        at = np.searchsorted(
            _keys(self.elements, self._cumulative), _keys(elements, np.nan_to_num(q))
        )
        return self.values[np.minimum(at, self._ends[elements + 1] - 1)]
