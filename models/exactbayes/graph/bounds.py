"""Interval arithmetic: the least and greatest value that a node can take, in exact arithmetic.

It proves such things as that a scale is positive, which removes the tests that PyMC wraps around a
density. A lower bound of ``TINY`` stands for "above zero" and an upper one of ``HUGE`` for
"finite", and likewise their negatives. Arithmetic keeps them as symbols, so every other bound is a
plain number, in whatever units. Bounds hold to within rounding. Finite ones rule out a NaN.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

TINY, HUGE = 1e-300, 1e300
BELOW_ONE = 1 - 2.0**-53
#: Beyond this size, squares and products may overflow.
SQUARABLE = 1e100
#: A difference this small beside its operands is a few roundings, and only its sign means anything.
_ROUNDING = 2.0**-49


class Bounds(NamedTuple):
    lower: float
    upper: float

    @property
    def finite(self) -> bool:
        return -np.inf < self.lower and self.upper < np.inf

    @property
    def positive(self) -> bool:
        return self.lower > 0 and self.finite

    @property
    def excludes_zero(self) -> bool:
        return self.lower > 0 or self.upper < 0

    @property
    def closure(self) -> "Bounds":
        """The limits that the values approach: 0 in place of ``TINY``, and ∞ of ``HUGE``."""
        lower, upper = self
        return Bounds(
            -np.inf if lower <= -HUGE else 0.0 if 0 < lower <= TINY else float(lower),
            np.inf if upper >= HUGE else 0.0 if -TINY <= upper < 0 else float(upper),
        )

    def negated(self) -> "Bounds":
        return Bounds(-self.upper, -self.lower)


ANYTHING, REAL = Bounds(-np.inf, np.inf), Bounds(-HUGE, HUGE)
POSITIVE, NEGATIVE, TRUTH = Bounds(TINY, HUGE), Bounds(-HUGE, -TINY), Bounds(0, 1)


def bounds_of(values: Any) -> Bounds:
    if values.size == 0 or np.isnan(values).any():
        return ANYTHING
    return Bounds(float(values.min()), float(values.max()))


def union(*bounds: Bounds) -> Bounds:
    return Bounds(min(b.lower for b in bounds), max(b.upper for b in bounds))


def _enclosing(values: Any, *, positive: bool = False, negative: bool = False) -> Bounds:
    """Bounds on finite values that lie between some limits, and may be known to have one sign."""
    # A limit that overflowed or underflowed towards the inside must not turn into a symbol.
    lower = min(max(float(min(values)), -HUGE), HUGE / 2)
    upper = max(min(float(max(values)), HUGE), -HUGE / 2)
    if positive:
        return Bounds(max(lower, TINY), max(upper, 2 * TINY))
    if negative:
        return Bounds(min(lower, -2 * TINY), min(upper, -TINY))
    return Bounds(lower, upper)


def plus(a: Bounds, b: Bounds) -> Bounds:
    if not (a.finite and b.finite):
        return ANYTHING
    # 1 − BELOW_ONE is above zero, but by no known amount.
    ends = [
        0.0 if abs(x + y) < _ROUNDING * abs(x) else x + y
        for x, y in zip(a.closure, b.closure, strict=True)
    ]
    return _enclosing(ends, positive=a.lower + b.lower > 0, negative=a.upper + b.upper < 0)


def multiply(a: Bounds, b: Bounds) -> Bounds:
    if not (a.finite and b.finite):
        return ANYTHING
    corners = [x * y if x and y else 0.0 for x in a.closure for y in b.closure]
    nonzero, alike = a.excludes_zero and b.excludes_zero, (a.lower > 0) == (b.lower > 0)
    return _enclosing(corners, positive=nonzero and alike, negative=nonzero and not alike)


def reciprocal(a: Bounds) -> Bounds:
    if not (a.finite and a.excludes_zero):
        return ANYTHING
    if a.upper < 0:
        return reciprocal(a.negated()).negated()
    return _enclosing([1 / x if x else np.inf for x in a.closure], positive=True)


def absolute(a: Bounds) -> Bounds:
    return Bounds(max(a.lower, -a.upper, 0), max(-a.lower, a.upper))


def real(a: Bounds) -> Bounds:
    """For a function that is finite wherever its argument is."""
    return REAL if a.finite else ANYTHING


def total(a: Bounds, terms: int) -> Bounds:
    return multiply(a, Bounds(terms, terms))


def increasing(function: Callable[[Any], Any], a: Bounds, image: Bounds) -> Bounds:
    """For a function that rises over the real line, and whose values lie in ``image``."""
    if not a.finite:
        return ANYTHING
    with np.errstate(all="ignore"):
        ends, keeps_sign = np.clip(function(np.array(a.closure)), *image), function(0.0) == 0
    return _enclosing(
        ends,
        positive=image.lower > 0 or (keeps_sign and a.lower > 0),
        negative=image.upper < 0 or (keeps_sign and a.upper < 0),
    )


def logarithm(a: Bounds) -> Bounds:
    if not a.positive:
        return ANYTHING
    ends = [-np.inf if x == 0 else 0.0 if abs(x - 1) < _ROUNDING else np.log(x) for x in a.closure]
    return _enclosing(ends, positive=a.lower > 1, negative=a.upper < 1)


def power(a: Bounds, b: Bounds) -> Bounds:
    if a.positive and b.finite:
        return POSITIVE
    return Bounds(0, HUGE) if a.finite and a.lower >= 0 and b.positive else ANYTHING


def less(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(a.upper < b.lower, not a.lower >= b.upper)


def at_most(a: Bounds, b: Bounds) -> Bounds:
    lower, upper = less(b, a)
    return Bounds(1 - upper, 1 - lower)


def equal(a: Bounds, b: Bounds) -> Bounds:
    return Bounds(0, not (a.upper < b.lower or b.upper < a.lower))
