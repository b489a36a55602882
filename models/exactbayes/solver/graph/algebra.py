"""Elementwise nodes, simplified as they are made.

The rules serve three ends. They keep logarithms finite far into the tails, they compute nothing at
a larger shape than it needs, and they leave each density in a form whose structure can be read.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from . import arrays
from .bounds import ANYTHING, TRUTH, Bounds
from .functions import BOUNDS, FUNCTIONS
from .node import Array, Node, apply, constant

#: What one evaluation costs, beside an addition.
_COSTS = {"exp": 3, "log": 4, "log1p": 6, "softplus": 10, "sigmoid": 6, "pow": 10, "gammaln": 20}
_COSTS |= {"log1mexp": 20, "ndtr": 15, "logndtr": 25}


def elementwise(
    kind: str, *operands: Node | float, function: Callable[..., Array] | None = None
) -> Node:
    """One of ``FUNCTIONS``, or another ``function`` under a name of its own."""
    inputs = [x if isinstance(x, Node) else constant(float(x)) for x in operands]
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    inputs = [arrays.reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape) for x in inputs]
    if all(x.is_constant for x in inputs):
        return apply(kind, function or FUNCTIONS[kind], inputs)
    inputs = [arrays.compact(x) for x in inputs]
    node = _moved_inside(kind, inputs, function) or (kind in _RULES and _RULES[kind](*inputs))
    return arrays.broadcast(node or _plain(kind, inputs, function), shape)


def is_elementwise(node: Node) -> bool:
    return isinstance(node.detail, str) and node.kind != "unknown"


add, sub, mul, div, neg, exp, log, switch = (
    partial(elementwise, kind)
    for kind in ("add", "sub", "mul", "div", "neg", "exp", "log", "switch")
)


def _plain(kind: str, inputs: list[Node], function: Callable[..., Array] | None) -> Node:
    limits = BOUNDS[kind](*(x.bounds for x in inputs)) if kind in BOUNDS else ANYTHING
    compute, shape = function or FUNCTIONS[kind], np.broadcast_shapes(*(x.shape for x in inputs))
    is_narrow = len(shape) > 1 and 1 < shape[-1] <= 8 and np.prod(shape[:-1]) > 16
    if is_narrow and kind in ("add", "sub", "mul", "div") and inputs[0].shape != inputs[1].shape:
        compute = partial(_with_last_axis_outermost, compute)
    node = apply(kind, compute, inputs, limits, "elementwise")
    node.cost = node.size * (_COSTS.get(kind, 1) if function is None else 20)
    if node.example.dtype == bool and not node.is_constant:
        if limits.lower == limits.upper:
            return constant(np.full(node.shape, bool(limits.lower)))
        node.bounds = TRUTH
    return node


def _with_last_axis_outermost(ufunc: Callable[..., Array], a: Array, b: Array) -> Array:
    """NumPy is several times slower if its inner loop is short, as over a mixture's components."""
    *shape, last = np.broadcast_shapes(a.shape, b.shape)
    result = np.empty((last, *shape), np.result_type(a, b))
    ufunc(np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0), out=result, order="C")
    return np.moveaxis(result, 0, -1)


def _moved_inside(
    kind: str, inputs: list[Node], function: Callable[..., Array] | None
) -> Node | None:
    """f(x[index]) as f(x)[index], so that f meets what x was made from."""
    varying = [x for x in inputs if not (x.is_constant and x.size == 1)]
    if len(varying) > 1:
        return None
    (x,) = varying
    if x.kind == "join" and kind == "log" and len(x.inputs) <= 8:
        return arrays.join([log(part) for part in x.inputs])
    if x.kind != "take":
        return None
    # On a selection from a larger array it is more work, which pays only where a rule will apply.
    source = x.inputs[0].inputs[0] if x.inputs[0].kind == "neg" else x.inputs[0]
    simplifies = kind in ("sub", "neg", "div", "log1p") and source.kind in (
        "sigmoid",
        "ndtr",
        "exp",
    )
    if x.inputs[0].size > x.size and kind != "log" and not simplifies:
        return None
    inner = [x.inputs[0] if y is x else arrays.reshape(y, ()) for y in inputs]
    return arrays.take(elementwise(kind, *inner, function=function), x.detail)


def _like(x: Node, *others: Node) -> Node | None:
    """``x`` as the result of arithmetic, unless that would have made it a float."""
    return x if x.is_float or not any(other.is_float for other in others) else None


def _add(a: Node, b: Node) -> Node | None:
    if b.is_constant:
        a, b = b, a
    if a.equals(0):
        return _like(b, a)
    return sub(a, b.inputs[0]) if b.kind == "neg" else None


def _sub(a: Node, b: Node) -> Node | None:
    if a.equals(1) and b.kind in ("sigmoid", "ndtr"):
        return elementwise(b.kind, neg(b.inputs[0]))
    if a is b and a.bounds.finite:
        return constant(np.zeros_like(a.value))
    return _like(a, b) if b.equals(0) else None


def _mul(a: Node, b: Node) -> Node | None:
    if b.is_constant:
        a, b = b, a
    if a.equals(1):
        return _like(b, a)
    if a.equals(0) and b.bounds.finite:
        return _like(a, b)
    if a.equals(0.5) and b.kind == "mul" and b.inputs[0].equals(2) and b.inputs[1].is_float:
        return b.inputs[1]  # As in PyMC's Normal cdf, which is half of erfc.
    return elementwise("sqr", a) if a is b else None


def _weigh(weight: Node, x: Node) -> Node | None:
    if weight.equals(0):
        return weight
    return mul(weight, x) if x.bounds.finite or weight.bounds.excludes_zero else None


def _div(a: Node, b: Node) -> Node | None:
    if a.equals(1) and b.kind == "exp":
        return exp(neg(b.inputs[0]))
    if a.equals(1) and b.kind == "add":
        for one, other in (b.inputs, b.inputs[::-1]):
            if one.equals(1) and other.kind == "exp":
                return elementwise("sigmoid", neg(other.inputs[0]))
    if b.kind == "div" and all(x.bounds.positive for x in b.inputs):
        return div(mul(a, b.inputs[1]), b.inputs[0])
    if (b.inputs[0] if b.kind == "take" else b).kind == "exp" and not a.equals(1):
        return mul(a, div(1, b))
    return _like(a, b) if b.equals(1) else None


def _pow(x: Node, exponent: Node) -> Node | None:
    if x.kind == "exp":
        return exp(mul(exponent, x.inputs[0]))
    if exponent.equals(2) or exponent.equals(0.5):
        return elementwise("sqr" if exponent.equals(2) else "sqrt", x)
    if exponent.equals(-1):
        return div(1, x)
    return x if exponent.equals(1) else None


def _log(x: Node) -> Node | None:
    positive = all(operand.bounds.positive for operand in x.inputs)
    match x.kind, x.inputs:
        case "exp", [y]:
            return y
        case "sigmoid", [y]:
            return neg(elementwise("softplus", neg(y)))
        case "ndtr", [y]:
            return elementwise("logndtr", y)
        case "mul", [a, b] if positive:
            return add(log(a), log(b))
        case "div", [a, b] if positive:
            return sub(log(a), log(b))
        case "pow", [a, b] if a.bounds.positive:
            return mul(b, log(a))
        case "sqrt", [y]:
            return mul(0.5, log(y))
        case "pick", [y, index]:
            return arrays.pick(log(y), index)
        case "sum", [y] if y.kind == "exp":
            return arrays.reduce("logsumexp", y.inputs[0], x.detail)
        case "add", [a, b] if a.equals(1) or b.equals(1):
            return elementwise("log1p", b if a.equals(1) else a)
        case "sub", [a, b] if a.equals(1):
            return elementwise("log1p", neg(b))
    return None


def _log1p(x: Node) -> Node | None:
    if x.kind == "exp":
        return elementwise("softplus", x.inputs[0])
    if x.kind == "neg" and x.inputs[0].kind == "exp":
        return elementwise("log1mexp", x.inputs[0].inputs[0])
    if x.kind == "neg" and x.inputs[0].kind in ("sigmoid", "ndtr"):
        return log(sub(1, x.inputs[0]))
    return None


def _switch(condition: Node, a: Node, b: Node) -> Node | None:
    if condition.bounds.excludes_zero or a is b:
        return _like(a, b)
    if condition.equals(0):
        return _like(b, a)
    if condition.is_constant and a.kind == b.kind and a.kind in ("logndtr", "log"):
        return elementwise(a.kind, switch(condition, a.inputs[0], b.inputs[0]))
    return None


def _logical(absorbing: bool, a: Node, b: Node) -> Node | None:
    """``and`` is absorbed by False and ignores True; ``or`` is the reverse."""
    if b.is_constant:
        a, b = b, a
    if a.example.dtype != bool or b.example.dtype != bool:
        return None
    return a if a.equals(absorbing) else b if a.equals(not absorbing) else None


_RULES: dict[str, Callable[..., Node | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "weigh": _weigh,
    "div": _div,
    "pow": _pow,
    "log": _log,
    "log1p": _log1p,
    "switch": _switch,
    "and": partial(_logical, False),
    "or": partial(_logical, True),
    "neg": lambda x: x.inputs[0] if x.kind == "neg" else None,
    "exp": lambda x: x.inputs[0] if x.kind == "log" and x.bounds.finite else None,
    "sqrt": lambda x: exp(mul(0.5, x.inputs[0])) if x.kind == "exp" else None,
    "sqr": lambda x: x.inputs[0] if x.kind == "sqrt" and x.bounds.finite else None,
    "abs": lambda x: x if x.bounds.lower >= 0 else None,
    "sign": lambda x: constant(np.ones_like(x.value)) if x.bounds.lower > 0 else None,
    "float": lambda x: x if x.is_float else None,
    "integer": lambda x: x if x.example.dtype == np.int64 else None,
}


def restricted(x: Node, limits: Bounds) -> Node:
    """Record bounds that are known to hold, and that interval arithmetic cannot see."""
    x.bounds = Bounds(max(x.bounds.lower, limits.lower), min(x.bounds.upper, limits.upper))
    return x
