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

from ..graph.node import Array, Node, ancestors
from .curves import CURVES, Curve

OVERFLOW = 1e300
#: A plane through values beyond this could overflow in a product, and is dropped.
_LARGEST_PLANE = 1e150
#: The rounding of a few operations, relative to their result.
_ROUNDING = 8 * np.finfo(float).eps

_MOVES = ("take", "join")
_SUMS = ("sum", "cumsum")
#: These never fall as an input rises, so the ends of the inputs give the ends of the result.
_RISING = ("max", "min", "all", "any", "sign", "floor", "ceil", "trunc", "integer")
_TESTS = ("lt", "le", "eq", "isnan", "isinf")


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
    known, evaluator = dict(given), _Evaluator()
    with np.errstate(all="ignore"):
        for node in nodes:
            if node.is_constant:
                known[node] = _exactly(node.example)
            elif node not in given:
                known[node] = evaluator(node, [known[source] for source in node.inputs])
                for source in set(node.inputs):
                    if last_use.get(source) is node:
                        del known[source]
    return [known[node] for node in outputs]


class _Evaluator:
    def __init__(self) -> None:
        #: For each box, whether some function may have met a value outside its domain.
        self._strayed = np.zeros(1, dtype=bool)

    def __call__(self, node: Node, inputs: list[Enclosure]) -> Enclosure:
        function = node.function
        assert function is not None
        match node.kind, inputs:
            case kind, _ if kind in _MOVES:
                return Enclosure(*(function(*parts) for parts in zip(*inputs, strict=True)))
            case kind, [x] if kind in _SUMS:
                return _tightened(*map(function, x))
            case "float", [x]:
                return x
            case "neg", [x]:
                return _negated(x)
            case "add", [a, b]:
                return _sum(a, b)
            case "sub", [a, b]:
                return _sum(a, _negated(b))
            case "mul" | "weigh", [a, b]:
                return _product(a, b)
            case "div", [a, b]:
                return _product(a, _reciprocal(b))
            case "pow", [a, b]:
                return self._power(node, a, b)
            case "linear", [x]:
                return _mapped(function, partial(_times, abs(node.detail), node.shape), x)
            case "matmul", [a, b]:
                return _matrix_product(node, a, b)
            case "logsumexp", [x]:
                return _logsumexp(function, node.detail, x)
            case "log_softmax", [x]:
                return _log_softmax(node.detail, x)
            case "maximum", [a, b]:
                return _larger(a, b)
            case "minimum", [a, b]:
                return _negated(_larger(_negated(a), _negated(b)))
            case "switch", [test, a, b]:
                return _either(test, a, b)
            case "sin" | "cos", [x]:
                return _wave(function, x)
            case kind, [x] if kind in CURVES:
                curve = CURVES[kind]
                result = self._curved(function, curve, x)
                if not curve.goes_on or node.inputs[0].bounds.lower >= curve.domain[0]:
                    return result
                return _chosen(x.lower < curve.domain[0], _unknown_function(node, inputs), result)
            case kind, _ if kind in _TESTS:
                return self._tested(node, inputs)
            case "invert", [x] if node.example.dtype == bool:
                return _between(1 - x.upper, 1 - x.lower)
            case "and" | "or", [a, b] if node.example.dtype == bool:
                choose = np.minimum if node.kind == "and" else np.maximum
                return _between(choose(a.lower, b.lower), choose(a.upper, b.upper))
            case kind, [x] if kind in _RISING and (kind not in ("all", "any") or _is_truth(node)):
                ends = (np.clip(end, -1e18, 1e18) if kind == "integer" else end for end in x[:2])
                return _between(*(function(end).astype(float) for end in ends))
            case "pick", [x, index]:
                return _picked(node, x, index)
        self._strayed = np.ones(1, dtype=bool)
        return _unknown_function(node, inputs)

    def _curved(self, function: Callable[[Array], Array], curve: Curve, x: Enclosure) -> Enclosure:
        """The chord, and the gap between it and a function that bends one way.

        That gap is concave and zero at both ends, so it is at most twice what it is midway.
        """
        lower, upper = np.clip(x.lower, *curve.domain), np.clip(x.upper, *curve.domain)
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

    def _power(self, node: Node, x: Enclosure, exponent: Enclosure) -> Enclosure:
        fixed = node.inputs[1].value if node.inputs[1].is_constant else np.array(0.5)
        if fixed.size == 1 and (power := fixed.item()) % 1 == 0:
            curve = Curve(1, inflection=np.inf) if power % 2 else Curve(1, 0)
            result = self._curved(lambda at: at ** abs(power), curve, x)
            return _reciprocal(result) if power < 0 else result
        size = self._curved(np.log, CURVES["log"], self._curved(np.abs, CURVES["abs"], x))
        result = self._curved(np.exp, CURVES["exp"], _product(exponent, size))
        # A negative base is undefined, or for a whole exponent gives either sign.
        self._strayed = self._strayed | _by_box(x.lower < 0)
        is_signed = (x.lower < 0) & (np.floor(exponent.upper) >= exponent.lower)
        return _chosen(is_signed, _between(-result.upper, result.upper), result)

    def _tested(self, node: Node, inputs: list[Enclosure]) -> Enclosure:
        """Whether a test holds throughout a box, and whether it holds anywhere there."""
        a, b = inputs[0], inputs[-1]
        may_be_nan = self._strayed & (not all(source.bounds.finite for source in node.inputs))
        may_be_nan = may_be_nan.reshape(-1, *[1] * (a.lower.ndim - 1))
        if node.kind == "isnan":
            return _between(np.zeros(a.lower.shape), np.ones(a.lower.shape) * may_be_nan)
        if node.kind == "isinf":
            always = (a.lower >= OVERFLOW) | (a.upper <= -OVERFLOW)
            sometimes = (a.upper >= OVERFLOW) | (a.lower <= -OVERFLOW)
        elif node.kind == "eq":
            always = (a.lower >= b.upper) & (a.upper <= b.lower)
            sometimes = (a.lower <= b.upper) & (a.upper >= b.lower)
        else:
            compare = np.less if node.kind == "lt" else np.less_equal
            always, sometimes = compare(a.upper, b.lower), compare(a.lower, b.upper)
        always, sometimes = np.broadcast_arrays(always & ~may_be_nan, sometimes)
        return _between(always.astype(float), sometimes.astype(float))


def _is_truth(node: Node) -> bool:
    return node.inputs[0].example.dtype == bool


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


def _negated(x: Enclosure) -> Enclosure:
    return Enclosure(-x.upper, -x.lower, -x.centre, -x.slopes, x.radius)


def _sum(a: Enclosure, b: Enclosure) -> Enclosure:
    lower, upper, *plane = map(np.add, a, b)
    # Minus infinity is how a failed parameter check is written, and nothing outweighs it.
    lower = np.where(np.minimum(a.lower, b.lower) <= -OVERFLOW, -OVERFLOW, lower)
    upper = np.where(np.minimum(a.upper, b.upper) <= -OVERFLOW, -OVERFLOW, upper)
    return _tightened(lower, upper, *plane)


def _product(a: Enclosure, b: Enclosure) -> Enclosure:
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


def _reciprocal(x: Enclosure) -> Enclosure:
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


def _wave(function: Callable[[Array], Array], x: Enclosure) -> Enclosure:
    """A sine or cosine, whose second derivative is at most one in size."""
    left, right, width = function(x.lower), function(x.upper), x.upper - x.lower
    slope, gap = np.where(width > 0, (right - left) / width, 0), width**2 / 8
    return _tightened(
        np.maximum(np.minimum(left, right) - gap, -1),
        np.minimum(np.maximum(left, right) + gap, 1),
        left + slope * (x.centre - x.lower),
        slope * x.slopes,
        gap + np.abs(slope) * x.radius + _ROUNDING,
    )


def _larger(a: Enclosure, b: Enclosure) -> Enclosure:
    """b + max(a − b, 0), by the chord across the kink."""
    gap = _sum(a, _negated(b))
    low, high = np.minimum(gap.lower, 0), np.maximum(gap.upper, 0)
    share = np.where(high > low, high / (high - low), 0)
    sag = -low * share / 2
    centre, slopes, radius = (
        share * x + (1 - share) * y for x, y in zip(a[2:], b[2:], strict=True)
    )
    ends = np.maximum(a.lower, b.lower), np.maximum(a.upper, b.upper)
    return _tightened(*ends, centre + sag, slopes, radius + sag)


def _either(test: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
    always, never = (test.lower > 0) | (test.upper < 0), (test.lower == 0) & (test.upper == 0)
    if (always | never).all():
        return _chosen(always, a, b)
    both = _between(np.minimum(a.lower, b.lower), np.maximum(a.upper, b.upper))
    return _chosen(always, a, _chosen(never, b, both))


def _times(matrix: Array, shape: tuple[int, ...], x: Array) -> Array:
    return (matrix @ x.reshape(-1, matrix.shape[1]).T).T.reshape(x.shape[:2] + shape)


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


def _matrix_product(node: Node, a: Enclosure, b: Enclosure) -> Enclosure:
    times = node.function
    assert times is not None
    if node.inputs[0].is_constant:
        return _mapped(partial(times, a.lower), partial(times, np.abs(a.lower)), b)
    if node.inputs[1].is_constant:
        return _mapped(lambda x: times(x, b.lower), lambda x: times(x, np.abs(b.lower)), a)
    rows, columns = (Enclosure(*(np.expand_dims(p, at) for p in x)) for x, at in [(a, -1), (b, -3)])
    return _tightened(*(part.sum(axis=-2) for part in _product(rows, columns)))


def _logsumexp(
    function: Callable[[Array], Array], axes: tuple[int, ...], x: Enclosure
) -> Enclosure:
    """It is convex, so it lies above its tangent."""
    shifted, centre = tuple(axis + 2 for axis in axes), function(x.centre)
    shares = np.exp(x.centre - np.expand_dims(centre, shifted))
    slopes = (shares * x.slopes).sum(axis=shifted)
    radius = (shares * x.radius).sum(axis=shifted)
    # With d each term's distance from the tangent, the gap is log Σ share × exp(d), and Σ share × d
    # is zero.
    far = np.abs(x.slopes - np.expand_dims(slopes, shifted)).sum(axis=1, keepdims=True)
    far = far + x.radius + np.expand_dims(radius, shifted)
    log_excess = np.where(far < 1, np.log(np.expm1(far) - far), far)
    gap = np.logaddexp(0, function(x.centre + log_excess) - centre) / 2
    return _tightened(function(x.lower), function(x.upper), centre + gap, slopes, radius + gap)


def _log_softmax(axes: tuple[int, ...], x: Enclosure) -> Enclosure:
    shifted = tuple(axis + 2 for axis in axes)
    total = _logsumexp(partial(np.logaddexp.reduce, axis=shifted), axes, x)
    result = _sum(x, _negated(Enclosure(*(np.expand_dims(part, shifted) for part in total))))
    return _tightened(result.lower, np.minimum(result.upper, 0), *result[2:])


def _picked(node: Node, x: Enclosure, index: Enclosure) -> Enclosure:
    assert node.function is not None
    at = np.clip(index.lower, -1e15, 1e15).astype(int)
    elements, shape = tuple(range(2, x.lower.ndim)), (-1, 1, *[1] * len(node.shape))
    anywhere = _between(x.lower.min(elements).reshape(shape), x.upper.max(elements).reshape(shape))
    chosen = Enclosure(*(node.function(part, at) for part in x))
    return _chosen(index.lower == index.upper, chosen, anywhere)


def _unknown_function(node: Node, inputs: list[Enclosure]) -> Enclosure:
    """Its value where every input is known exactly, and elsewhere the bounds that always hold."""
    assert node.function is not None
    is_exact = np.ones(1, dtype=bool)
    for x in inputs:
        is_exact = is_exact & ~_by_box(x.lower < x.upper)
    anywhere = _between(*(np.full((1, 1, *node.shape), end, float) for end in node.bounds))
    if not is_exact.any():
        return anywhere
    values = (x.lower.astype(s.example.dtype) for x, s in zip(inputs, node.inputs, strict=True))
    where = is_exact.reshape(-1, 1, *[1] * len(node.shape))
    return _chosen(where, _exactly(node.function(*values)), anywhere)
