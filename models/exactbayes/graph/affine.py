"""What values a node can take while the unknowns range over a box.

This is affine arithmetic (de Figueiredo and Stolfi 2004). With each side of the box scaled to
−1 ≤ ε ≤ 1, a node lies within ``radius`` of the plane centre + slopes · ε. Planes cancel as the
terms of a likelihood do, so the radius shrinks as the square of the box's width. Plain intervals
are kept beside them, and are the tighter of the two on wide boxes.

Only points at which a node is defined count, and ``OVERFLOW`` stands for infinity.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from .node import Array, Curve, Node, ancestors

OVERFLOW = 1e300
#: A plane through values beyond this could overflow in a product, and is dropped.
_LARGEST_PLANE = 1e150
#: The rounding of a few operations, relative to their result.
_ROUNDING = 8 * np.finfo(float).eps
#: Within the range of 64 bits.
_LARGEST_INTEGER = 1e18
LOGARITHM = Curve(-1, domain=(0.0, np.inf))


class Enclosure(NamedTuple):
    """Arrays of (boxes, 1, *shape), but for ``slopes``, whose second axis is the box's sides."""

    lower: Array
    upper: Array
    centre: Array
    slopes: Array
    radius: Array

    @property
    def reach(self) -> Array:
        """The farthest that the value can be from the centre."""
        return np.abs(self.slopes).sum(axis=1, keepdims=True) + self.radius


def enclose(outputs: Iterable[Node], given: Mapping[Node, Enclosure]) -> list[Enclosure]:
    outputs = list(outputs)
    nodes = ancestors(outputs, given)
    last_use = {source: node for node in nodes for source in node.inputs if source not in outputs}
    known, arithmetic = dict(given), Arithmetic()
    with np.errstate(all="ignore"):
        for node in nodes:
            if node.is_constant:
                known[node] = _exactly(node.example)
            elif node not in given:
                known[node] = arithmetic(node, [known[source] for source in node.inputs])
                for source in set(node.inputs):
                    if last_use.get(source) is node:
                        del known[source]
    return [known[node] for node in outputs]


class Arithmetic:
    """Encloses one node after another. The public methods are rules that operations name."""

    node: Node
    function: Callable[..., Array]

    def __init__(self) -> None:
        #: For each box, whether some function may have met a value outside its domain.
        self._strayed = np.zeros(1, dtype=bool)

    def __call__(self, node: Node, inputs: list[Enclosure]) -> Enclosure:
        assert node.function is not None
        self.node, self.function, curve = node, node.function, node.op.curve
        if curve is None:
            return (node.op.enclose or Arithmetic.unknown)(self, *inputs)
        result, (x,) = self._curved(node.function, curve, inputs[0]), inputs
        if not curve.goes_on or node.inputs[0].bounds.lower >= curve.domain[0]:
            return result
        return _chosen(x.lower < curve.domain[0], self._by_bounds(x), result)

    def unknown(self, *inputs: Enclosure) -> Enclosure:
        self._strayed = np.ones(1, dtype=bool)
        return self._by_bounds(*inputs)

    def _by_bounds(self, *inputs: Enclosure) -> Enclosure:
        """Its value where every input is known exactly, and elsewhere the node's own bounds."""
        node, is_exact = self.node, np.ones(1, dtype=bool)
        for x in inputs:
            is_exact = is_exact & ~_by_box(x.lower < x.upper)
        anywhere = _between(*(np.full((1, 1, *node.shape), end, float) for end in node.bounds))
        if not is_exact.any():
            return anywhere
        values = (x.lower.astype(s.example.dtype) for x, s in zip(inputs, node.inputs, strict=True))
        where = is_exact.reshape(-1, 1, *[1] * len(node.shape))
        return _chosen(where, _exactly(self.function(*values)), anywhere)

    def moved(self, *inputs: Enclosure) -> Enclosure:
        return Enclosure(*(self.function(*parts) for parts in zip(*inputs, strict=True)))

    def summed(self, x: Enclosure) -> Enclosure:
        return _tightened(*map(self.function, x))

    def rising(self, x: Enclosure) -> Enclosure:
        """It never falls as an input rises, so the input's ends give its own."""
        reach = _LARGEST_INTEGER if self.node.example.dtype.kind == "i" else np.inf
        return _between(*(self.function(end.clip(-reach, reach)).astype(float) for end in x[:2]))

    def logical(self, *inputs: Enclosure, rule: Callable[..., Array]) -> Enclosure:
        """By a rule on zeros and ones that only rises or only falls."""
        if any(x.example.dtype != bool for x in self.node.inputs):
            return self.unknown(*inputs)
        ends = [rule(*(x[side] for x in inputs)).astype(float) for side in (0, 1)]
        return _between(np.minimum(*ends), np.maximum(*ends))

    def _curved(self, function: Callable[[Array], Array], curve: Curve, x: Enclosure) -> Enclosure:
        """The chord, and the gap between it and a function that bends one way.

        That gap is concave and zero at both ends, so it is at most twice what it is midway.
        """
        # Adding zero turns −0, which is beyond a pole at 0, into 0.
        lower, upper = np.clip(x.lower, *curve.domain) + 0.0, np.clip(x.upper, *curve.domain)
        if np.isfinite(curve.domain).any():
            self._strayed = self._strayed | _by_box((lower != x.lower) | (upper != x.upper))
        width = upper - lower
        left, middle, right = (function(at) for at in (lower, lower + width / 2, upper))
        slope = np.where(width > 0, (right - left) / width, 0)
        gap = middle - (left + right) / 2
        radius = np.abs(gap) + _ROUNDING * (np.abs(left) + np.abs(right))
        if curve.inflection is not None:
            across = (lower < 0) & (upper > 0)
            gap = np.where(across, 0, gap)
            radius = np.where(across, radius + curve.inflection * width**2 / 8, radius)
        least = np.minimum(left, right)
        if not curve.direction:
            least = function(np.clip(curve.lowest, lower, upper))
        centre = left + slope * (x.centre - lower) + gap
        radius = radius + np.abs(slope) * x.radius
        return _tightened(least, np.maximum(left, right), centre, slope * x.slopes, radius)

    def power(self, x: Enclosure, exponent: Enclosure) -> Enclosure:
        fixed = self.node.inputs[1]
        if fixed.is_constant and fixed.size == 1 and (power := fixed.value.item()) % 1 == 0:
            curve = Curve(1, inflection=np.inf) if power % 2 else Curve(1, 0)
            result = self._curved(lambda at: at ** abs(power), curve, x)
            return reciprocal(result) if power < 0 else result
        size = self._curved(np.log, LOGARITHM, self._curved(np.abs, Curve(1, 0), x))
        result = self._curved(np.exp, Curve(1), product(exponent, size))
        # A negative base is undefined, or for a whole exponent gives either sign.
        self._strayed = self._strayed | _by_box(x.lower < 0)
        is_signed = (x.lower < 0) & (np.floor(exponent.upper) >= exponent.lower)
        return _chosen(is_signed, _between(-result.upper, result.upper), result)

    def compared(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """For < and ≤."""
        return self._test(self.function(a.upper, b.lower), self.function(a.lower, b.upper))

    def equal(self, a: Enclosure, b: Enclosure) -> Enclosure:
        always = (a.lower >= b.upper) & (a.upper <= b.lower)
        return self._test(always, (a.lower <= b.upper) & (a.upper >= b.lower))

    def is_infinite(self, x: Enclosure) -> Enclosure:
        always = (x.lower >= OVERFLOW) | (x.upper <= -OVERFLOW)
        return self._test(always, (x.upper >= OVERFLOW) | (x.lower <= -OVERFLOW))

    def is_nan(self, x: Enclosure) -> Enclosure:
        return _between(np.zeros(x.lower.shape), np.ones(x.lower.shape) * self._may_be_nan())

    def _test(self, always: Array, sometimes: Array) -> Enclosure:
        """From whether a test holds throughout each box, and whether it holds anywhere there."""
        return _between((always & ~self._may_be_nan()).astype(float), sometimes.astype(float))

    def _may_be_nan(self) -> Array:
        may_be = self._strayed & (not all(x.bounds.finite for x in self.node.inputs))
        return may_be.reshape(-1, 1, *[1] * len(self.node.shape))

    def wave(self, x: Enclosure) -> Enclosure:
        """A sine or cosine, whose second derivative is at most one in size."""
        left, right, width = self.function(x.lower), self.function(x.upper), x.upper - x.lower
        slope, gap = np.where(width > 0, (right - left) / width, 0), width**2 / 8
        return _tightened(
            np.maximum(np.minimum(left, right) - gap, -1),
            np.minimum(np.maximum(left, right) + gap, 1),
            left + slope * (x.centre - x.lower),
            slope * x.slopes,
            gap + np.abs(slope) * x.radius + _ROUNDING,
        )

    def linear(self, x: Enclosure) -> Enclosure:
        sizes, shape = abs(self.node.detail), self.node.shape

        def by_sizes(x: Array) -> Array:
            return (sizes @ x.reshape(-1, sizes.shape[1]).T).T.reshape(x.shape[:2] + shape)

        return _mapped(self.function, by_sizes, x)

    def matrix_product(self, a: Enclosure, b: Enclosure) -> Enclosure:
        times, node = self.function, self.node
        if node.inputs[0].is_constant:
            return _mapped(partial(times, a.lower), partial(times, np.abs(a.lower)), b)
        if node.inputs[1].is_constant:
            return _mapped(lambda x: times(x, b.lower), lambda x: times(x, np.abs(b.lower)), a)
        rows, columns = (
            Enclosure(*(np.expand_dims(p, at) for p in x)) for x, at in [(a, -1), (b, -3)]
        )
        return _tightened(*(part.sum(axis=-2) for part in product(rows, columns)))

    def log_softmax(self, x: Enclosure) -> Enclosure:
        axes = self.node.detail
        shifted = tuple(axis + 2 for axis in axes)
        total = logsumexp(partial(np.logaddexp.reduce, axis=shifted), axes, x)
        result = added(x, negated(Enclosure(*(np.expand_dims(part, shifted) for part in total))))
        return _tightened(result.lower, np.minimum(result.upper, 0), *result[2:])

    def picked(self, x: Enclosure, index: Enclosure) -> Enclosure:
        at = np.clip(index.lower, -_LARGEST_INTEGER, _LARGEST_INTEGER).astype(int)
        elements, shape = tuple(range(2, x.lower.ndim)), (-1, 1, *[1] * len(self.node.shape))
        anywhere = _between(
            x.lower.min(elements).reshape(shape), x.upper.max(elements).reshape(shape)
        )
        chosen = Enclosure(*(self.function(part, at) for part in x))
        return _chosen(index.lower == index.upper, chosen, anywhere)


def _by_box(holds: Array) -> Array:
    return holds.reshape(len(holds), -1).any(axis=1)


def _exactly(value: Array) -> Enclosure:
    value, zero = np.clip(value.astype(float), -OVERFLOW, OVERFLOW), np.zeros(value.shape)
    return Enclosure(value, value, value, zero, zero)


def _between(lower: Array, upper: Array) -> Enclosure:
    """An interval, with a level plane."""
    lower, upper = np.broadcast_arrays(*_saturated(lower, upper))
    return Enclosure(lower, upper, (lower + upper) / 2, np.zeros(lower.shape), _half(lower, upper))


def _half(lower: Array, upper: Array) -> Array:
    """Half the width, and enough more that rounding cannot lose a small end beside a huge one."""
    return (upper - lower) / 2 + _ROUNDING * np.maximum(-lower, upper) * (upper > lower)


def _saturated(lower: Array, upper: Array) -> tuple[Array, Array]:
    """An end that is not a number could be anything."""
    return (
        np.minimum(np.fmax(lower, -OVERFLOW), OVERFLOW),
        np.maximum(np.fmin(upper, OVERFLOW), -OVERFLOW),
    )


def _tightened(
    lower: Array, upper: Array, centre: Array, slopes: Array, radius: Array
) -> Enclosure:
    """Let the plane narrow the interval, and the interval replace a plane that says less."""
    tilt = np.abs(slopes).sum(axis=1, keepdims=True)
    size = np.abs(centre) + tilt + radius
    # Whole numbers, and other values that are known exactly, stay so.
    radius = radius + _ROUNDING * size * (upper > lower)
    usable = size < _LARGEST_PLANE
    reach = np.where(usable, tilt + radius, np.nan)
    lower, upper = _saturated(np.fmax(lower, centre - reach), np.fmin(upper, centre + reach))
    half = _half(lower, upper)
    usable &= radius <= half
    if usable.all():
        return Enclosure(lower, upper, centre, slopes, radius)
    centre, radius = np.where(usable, centre, (lower + upper) / 2), np.where(usable, radius, half)
    return Enclosure(lower, upper, centre, np.where(usable, slopes, 0), radius)


def _chosen(where: Array, a: Enclosure, b: Enclosure) -> Enclosure:
    # A level plane has one slope, of zero, for all the sides.
    return Enclosure(*(np.where(where, x, y) for x, y in zip(a, b, strict=True)))


def negated(x: Enclosure) -> Enclosure:
    return Enclosure(-x.upper, -x.lower, -x.centre, -x.slopes, x.radius)


def added(a: Enclosure, b: Enclosure) -> Enclosure:
    lower, upper, *plane = map(np.add, a, b)
    # Minus infinity is how a failed parameter check is written, and nothing outweighs it.
    lower = np.where(np.minimum(a.lower, b.lower) <= -OVERFLOW, -OVERFLOW, lower)
    upper = np.where(np.minimum(a.upper, b.upper) <= -OVERFLOW, -OVERFLOW, upper)
    return _tightened(lower, upper, *plane)


def product(a: Enclosure, b: Enclosure) -> Enclosure:
    if a.lower is a.upper:
        a, b = b, a
    if b.lower is b.upper:
        ends = a.lower * b.lower, a.upper * b.lower
        plane = a.centre * b.lower, a.slopes * b.lower, a.radius * np.abs(b.lower)
        return _tightened(np.minimum(*ends), np.maximum(*ends), *plane)
    w, x, y, z = (p * q for p in a[:2] for q in b[:2])
    return _tightened(
        np.minimum(np.minimum(w, x), np.minimum(y, z)),
        np.maximum(np.maximum(w, x), np.maximum(y, z)),
        a.centre * b.centre,
        a.centre * b.slopes + b.centre * a.slopes,
        np.abs(a.centre) * b.radius + np.abs(b.centre) * a.radius + a.reach * b.reach,
    )


def reciprocal(x: Enclosure) -> Enclosure:
    if x.lower is x.upper:
        return _exactly(1 / x.lower)
    left, right = 1 / x.lower, 1 / x.upper
    lower = np.where((x.lower < 0) & (x.upper >= 0), -np.inf, right)
    upper = np.where((x.lower <= 0) & (x.upper > 0), np.inf, left)
    slope, gap = -left * right, 2 / (x.lower + x.upper) - (left + right) / 2
    radius = np.abs(gap) + np.abs(slope) * x.radius + _ROUNDING * np.abs(left + right)
    radius = np.where(slope < 0, radius, np.inf)
    centre = left + slope * (x.centre - x.lower) + gap
    return _tightened(lower, upper, centre, slope * x.slopes, radius)


def larger(a: Enclosure, b: Enclosure) -> Enclosure:
    """b + max(a − b, 0), by the chord across the kink."""
    gap = added(a, negated(b))
    low, high = np.minimum(gap.lower, 0), np.maximum(gap.upper, 0)
    slope = np.where(high > low, high / (high - low), 0)
    sag = -low * slope / 2
    centre, slopes, radius = (
        slope * x + (1 - slope) * y for x, y in zip(a[2:], b[2:], strict=True)
    )
    ends = np.maximum(a.lower, b.lower), np.maximum(a.upper, b.upper)
    return _tightened(*ends, centre + sag, slopes, radius + sag)


def either(test: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
    always, never = (test.lower > 0) | (test.upper < 0), (test.lower == 0) & (test.upper == 0)
    if (always | never).all():
        return _chosen(always, a, b)
    both = _between(np.minimum(a.lower, b.lower), np.maximum(a.upper, b.upper))
    return _chosen(always, a, _chosen(never, b, both))


def _mapped(
    linear: Callable[[Array], Array], absolute: Callable[[Array], Array], x: Enclosure
) -> Enclosure:
    """Under a fixed matrix, given also the map by its entries' sizes."""
    lower, upper = (
        (linear(x.lower + x.upper) + sign * absolute(x.upper - x.lower)) / 2 for sign in (-1, 1)
    )
    slack = _ROUNDING * absolute(np.maximum(-x.lower, x.upper) * (x.upper > x.lower))
    return _tightened(
        lower - slack, upper + slack, linear(x.centre), linear(x.slopes), absolute(x.radius)
    )


def logsumexp(function: Callable[[Array], Array], axes: tuple[int, ...], x: Enclosure) -> Enclosure:
    """It is convex, so it lies above its tangent."""
    shifted, centre = tuple(axis + 2 for axis in axes), function(x.centre)
    # From the largest term: beside a large centre, the weights would not add up to one.
    relative = x.centre - x.centre.max(axis=shifted, keepdims=True)
    log_weights = relative - np.expand_dims(function(relative), shifted)
    weights = np.exp(log_weights)
    slopes = (weights * x.slopes).sum(axis=shifted)
    radius = (weights * x.radius).sum(axis=shifted)
    # With d each term's distance from the tangent, the gap is log Σ weight × exp(d), and
    # Σ weight × d is zero.
    far = np.abs(x.slopes - np.expand_dims(slopes, shifted)).sum(axis=1, keepdims=True)
    far = far + x.radius + np.expand_dims(radius, shifted)
    log_excess = np.where(far < 1, np.log(np.expm1(far) - far), far)
    gap = np.logaddexp(0, function(log_weights + log_excess)) / 2
    return _tightened(function(x.lower), function(x.upper), centre + gap, slopes, radius + gap)
