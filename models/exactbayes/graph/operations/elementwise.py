"""Elementwise operations: a record for each, and nodes that are simplified as they are made.

Simplifying serves three ends. It keeps logarithms finite far into the tails, it computes nothing at
a larger shape than it needs, and it leaves each density in a form whose structure can be read.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from .. import affine
from .. import bounds as interval
from ..affine import Arithmetic
from ..bounds import ANYTHING, BELOW_ONE, HUGE, NEGATIVE, POSITIVE, REAL, TINY, TRUTH, Bounds
from ..dependence import Dependence
from ..node import (
    BILINEAR,
    LINEAR,
    MINUS,
    PLUS,
    Array,
    Curve,
    Node,
    Operation,
    apply,
    constant,
    rising,
)
from . import arrays, functions
from .intervals import GradeChances

#: The cost of a special function, beside an addition. Like the other costs here, it was measured.
_SPECIAL = 20
#: NumPy is several times slower if its inner loop is this short, as over a mixture's components.
#: With more than ``_MANY`` such loops, it pays to turn the arrays round.
_SHORT, _MANY = 8, 16
#: A join of up to so many parts, such as data and imputed values, is treated part by part.
FEW_PARTS = 8


def source_index(node: Node, source: Node, index: Array) -> Array:
    """Which elements of an input some elements of an elementwise node are made from."""
    if source.size in (1, node.size):
        return index % source.size
    places = np.unravel_index(index, node.shape)
    return np.asarray(np.ravel_multi_index(places, source.shape, mode="wrap"))


def _select(node: Node, index: Array, select: Callable[[Node, Array], Node]) -> Node:
    assert node.function
    inputs = [
        arrays.reshape(x, (1,)) if x.size == 1 else select(x, source_index(node, x, index))
        for x in node.inputs
    ]
    part = apply(node.op, node.function, inputs, node.bounds, key=node)
    part.cost = node.cost * part.size / node.size
    return part


@dataclass(frozen=True, eq=False)
class Elementwise(Operation):
    """Its ``name`` is that of PyTensor's scalar operation, in lower case, where there is one."""

    value: Callable[..., Array]
    #: From those of its inputs.
    bounds: Callable[..., Bounds] = lambda *_: ANYTHING
    _: KW_ONLY
    cost: float = _SPECIAL
    #: (*inputs) → a simpler node with the same value, or None.
    simplify: Callable[..., Node | None] = lambda *_: None
    #: For a function that rises. Beyond the function's range it gives ±∞.
    inverse: Callable[[Array], Array] | None = None
    #: Whether its jump or kink lies where its two inputs are equal.
    compares: bool = False
    dependence: Callable[..., Any] = Dependence.elementwise
    select: Callable[..., Node] = _select


def is_elementwise(node: Node) -> bool:
    return isinstance(node.op, Elementwise)


def elementwise(kind: str | Elementwise, *operands: Node | float) -> Node:
    """One of ``ELEMENTWISE`` by name, or any other by its record."""
    op = ELEMENTWISE[kind] if isinstance(kind, str) else kind
    inputs = [x if isinstance(x, Node) else constant(float(x)) for x in operands]
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    inputs = [arrays.reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape) for x in inputs]
    if all(x.is_constant for x in inputs):
        return apply(op, op.value, inputs)
    inputs = [arrays.compact(x) for x in inputs]
    node = _moved_inside(op, inputs) or op.simplify(*inputs) or _plain(op, inputs)
    return arrays.broadcast(node, shape)


add, sub, mul, div, neg, exp, log, switch = (
    partial(elementwise, kind)
    for kind in ("add", "sub", "mul", "div", "neg", "exp", "log", "switch")
)
chain, sqr, sigmoid = (partial(elementwise, kind) for kind in ("chain", "sqr", "sigmoid"))


def _plain(op: Elementwise, inputs: list[Node]) -> Node:
    limits, compute = op.bounds(*(x.bounds for x in inputs)), op.value
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    is_narrow = len(shape) > 1 and 1 < shape[-1] <= _SHORT and np.prod(shape[:-1]) > _MANY
    if is_narrow and op.name in ("add", "sub", "mul", "div") and inputs[0].shape != inputs[1].shape:
        compute = partial(_with_last_axis_outermost, compute)
    node = apply(op, compute, inputs, limits)
    node.cost = node.size * op.cost
    if node.example.dtype == bool and not node.is_constant:
        if limits.lower == limits.upper:
            return constant(np.full(node.shape, bool(limits.lower)))
        node.bounds = TRUTH
    return node


def _with_last_axis_outermost(ufunc: Callable[..., Array], a: Array, b: Array) -> Array:
    *shape, last = np.broadcast_shapes(a.shape, b.shape)
    result = np.empty((last, *shape), np.result_type(a, b))
    ufunc(np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0), out=result, order="C")
    return np.moveaxis(result, 0, -1)


def _moved_inside(op: Elementwise, inputs: list[Node]) -> Node | None:
    """f(x[index]) as f(x)[index], so that f meets what x was made from."""
    varying = [x for x in inputs if not (x.is_constant and x.size == 1)]
    if len(varying) > 1:
        return None
    (x,) = varying
    if x.kind == "join" and op.name == "log" and len(x.inputs) <= FEW_PARTS:
        return arrays.join([log(part) for part in x.inputs])
    if x.kind != "take":
        return None
    # On a selection from a larger array it is more work, which pays only where a rule will apply.
    source = x.inputs[0].inputs[0] if x.inputs[0].kind == "neg" else x.inputs[0]
    is_chance = source.kind in ("sigmoid", "ndtr", "exp")
    simplifies = op.name == "log" or (is_chance and op.name in ("sub", "neg", "div", "log1p"))
    if x.inputs[0].size > x.size and not simplifies:
        return None
    inner = [x.inputs[0] if y is x else arrays.reshape(y, ()) for y in inputs]
    return arrays.take(elementwise(op, *inner), x.detail)


def restricted(x: Node, limits: Bounds) -> Node:
    """Record bounds that are known to hold, and that interval arithmetic cannot see."""
    x.bounds = Bounds(max(x.bounds.lower, limits.lower), min(x.bounds.upper, limits.upper))
    return x


def _like(x: Node, *others: Node) -> Node | None:
    """``x`` as the result of arithmetic, unless that would have made it a float."""
    return x if x.is_float or not any(other.is_float for other in others) else None


def _add(a: Node, b: Node) -> Node | None:
    if b.is_constant:
        a, b = b, a
    if a.equals(0):
        return _like(b, a)
    return sub(a, b.inputs[0]) if b.kind == "neg" else None


def _logit_of(log_chance: Node) -> Node | None:
    """The x of log σ(x), which is held as −softplus(−x)."""
    is_of_sigmoid = log_chance.kind == "neg" and log_chance.inputs[0].kind == "softplus"
    return neg(log_chance.inputs[0].inputs[0]) if is_of_sigmoid else None


def _are_opposite(a: Node, b: Node) -> bool:
    return any(x.kind == "neg" and x.inputs[0] is y for x, y in ((a, b), (b, a)))


def _sub(a: Node, b: Node) -> Node | None:
    if a.equals(1) and b.kind in ("sigmoid", "ndtr"):
        return elementwise(b.kind, neg(b.inputs[0]))
    if (x := _logit_of(a)) and (y := _logit_of(b)) and x.bounds.finite and _are_opposite(x, y):
        return x  # The log odds, as in the mean that PyMC's NegativeBinomial works out again.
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


def _chain(a: Node, b: Node) -> Node | None:
    if b.is_constant:
        a, b = b, a
    if a.equals(0):
        return constant(0.0)
    # Bounds cannot decide this for a node that varies, since it may overflow or underflow.
    return mul(a, b) if a.is_constant and a.bounds.finite and a.value.all() else None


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
        case "ndtr" | "softplus", [y]:
            return elementwise(f"log{x.kind}", y)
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
        case "sub", _ if intervals := GradeChances.recognise(elementwise, x):
            return intervals.logs()
    return None


def _le(a: Node, b: Node) -> Node | None:
    intervals = GradeChances.recognise(elementwise, b) if a.equals(0) else None
    return intervals.are_not_negative() if intervals else None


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
    if condition.kind == "eq" and a.equals(0) and b.kind == "mul" and b.bounds.finite:
        # PyMC guards (α − 1) log y at α = 1. It is zero there anyway, but its slope is not.
        x, root = condition.inputs
        for factor in b.inputs:
            is_gap = factor.kind == "sub" and factor.inputs[0] is x and root.size == 1
            if is_gap and root.is_constant and factor.inputs[1].equals(root.value.item()):
                return _like(b, a)
    return None


def _logical(absorbing: bool, a: Node, b: Node) -> Node | None:
    """``and`` is absorbed by False and ignores True; ``or`` is the reverse."""
    if b.is_constant:
        a, b = b, a
    if a.example.dtype != bool or b.example.dtype != bool:
        return None
    return a if a.equals(absorbing) else b if a.equals(not absorbing) else None


def _of_two(choose: Any) -> Callable[[Bounds, Bounds], Bounds]:
    def of_two(x: Bounds, y: Bounds) -> Bounds:
        # What has no finite bounds may be a NaN, which would pass through.
        if not all(each.finite or each.lower == each.upper for each in (x, y)):
            return ANYTHING
        return Bounds(choose(x.lower, y.lower), choose(x.upper, y.upper))

    return of_two


def _product_adjoint(node: Node, w: Node, k: int) -> Node | None:
    other = node.inputs[1 - k]
    return elementwise("weigh", w, other) if other.bounds.finite or not other.is_constant else None


def slopes(*rules: Callable[..., Node | float]) -> Callable[..., Node]:
    """A ``derivative``, from each input's partial derivative as a function of (node, *inputs)."""
    return lambda _, node, weight, k: chain(weight, rules[k](node, *node.inputs))


def _power_slope(_: Node, x: Node, exponent: Node) -> Node:
    return chain(exponent, elementwise("pow", x, sub(exponent, 1)))


def _bell(x: Node, rate: float, height: float) -> Node:
    return mul(height, exp(mul(-rate, sqr(x))))


def _logistic_density(x: Node) -> Node:
    """Not s (1 − s), which loses its digits on the right."""
    return mul(sigmoid(x), sigmoid(neg(x)))


def _erfcx_slope(y: Node, x: Node) -> Node:
    """2 x y − 2 / √π, without the cancellation."""
    return mul(mul(-_ROOT_TWO, y), elementwise("meanexcess", mul(_ROOT_TWO, x)))


def _is_at_most(a: Node, b: Node) -> Node:
    return elementwise("float", elementwise("le", a, b))


def _increasing(name: str, value: Callable[..., Array], image: Bounds, **rules: Any) -> Elementwise:
    """A function that rises over the whole real line, with its values in ``image``."""
    return Elementwise(name, value, partial(interval.increasing, value, image=image), **rules)


_NOT_NEGATIVE, _CHANCES = (0.0, np.inf), Bounds(TINY, BELOW_ONE)
#: Where log Γ is least.
_LEAST_GAMMA = 1.4616321449683622
_ROOT_TWO, _ROOT_PI = np.sqrt(2), np.sqrt(np.pi)

_cheap = partial(Elementwise, cost=1)
_polynomial = partial(_cheap, smoothness="polynomial")
_signed_sum = partial(_polynomial, linear_given=LINEAR, spreads_nan=True)
_product = partial(
    _polynomial,
    bounds=interval.multiply,
    dependence=Dependence.product,
    linear_given=BILINEAR,
    adjoint=_product_adjoint,
    derivative=slopes(lambda _, a, b: b, lambda _, a, b: a),
    monotonicity=lambda node, k: node.inputs[1 - k].signs(),
    enclose=lambda _, a, b: affine.product(a, b),
)
_extreme = partial(_cheap, monotonicity=rising, smoothness="kink", compares=True)
_comparison = partial(_cheap, enclose=Arithmetic.compared, smoothness="jump", compares=True)
_staircase = partial(Elementwise, enclose=Arithmetic.rising, smoothness="jump")
_wave = partial(
    Elementwise,
    bounds=lambda x: Bounds(-1, 1) if x.finite else ANYTHING,
    enclose=Arithmetic.wave,
    is_periodic=True,
)

# fmt: off
_RECORDS = [
    _signed_sum(
        "add", np.add, interval.plus, simplify=_add,
        adjoint=lambda _, w, k: w, monotonicity=rising,
        enclose=lambda _, a, b: affine.added(a, b),
        log_size=lambda _, a, b: elementwise("maximum", a, b),
    ),
    _signed_sum(
        "sub", np.subtract, lambda x, y: interval.plus(x, y.negated()), simplify=_sub,
        adjoint=lambda _, w, k: neg(w) if k else w, monotonicity=lambda _, k: MINUS if k else PLUS,
        enclose=lambda _, a, b: affine.added(a, affine.negated(b)),
        log_size=lambda _, a, b: elementwise("maximum", a, b),
    ),
    _signed_sum(
        "neg", np.negative, Bounds.negated,
        simplify=lambda x: x.inputs[0] if x.kind == "neg" else None,
        adjoint=lambda _, w, k: neg(w), monotonicity=lambda *_: MINUS,
        enclose=lambda _, x: affine.negated(x), zeros_from=(0,), log_size=lambda _, x: x,
    ),
    _product(
        "mul", np.multiply, simplify=_mul,
        zeros_from=(0, 1), log_size=lambda _, a, b: add(a, b), spreads_nan=True,
    ),
    _product("weigh", functions.weigh, simplify=_weigh),
    _product("chain", functions.chain, simplify=_chain),
    _cheap(
        "div", np.divide, lambda x, y: interval.multiply(x, interval.reciprocal(y)), simplify=_div,
        linear_given=((1,),),
        adjoint=lambda node, w, _: elementwise("weigh", w, div(1, node.inputs[1])),
        monotonicity=lambda node, _: node.inputs[1].signs(),
        enclose=lambda _, a, b: affine.product(a, affine.reciprocal(b)),
        singular_input=1, pole=lambda node: node.inputs[1], zeros_from=(0,),
        log_size=lambda node, a, b: sub(a, b) if node.inputs[1].bounds.excludes_zero else None,
        derivative=slopes(lambda _, a, b: div(1, b), lambda y, a, b: neg(div(y, b))),
    ),
    Elementwise(
        "pow", np.power, interval.power, cost=10, simplify=_pow,
        enclose=Arithmetic.power, singular_input=0, folds=True, zeros_from=(0,),
        pole=lambda node: node.inputs[0] if node.inputs[1].bounds.lower < 0 else None,
        log_size=lambda node, x, _: mul(node.inputs[1], x),
        derivative=slopes(_power_slope, lambda y, x, _: chain(y, log(x))),
    ),
    _polynomial(
        "sqr", np.square, lambda x: interval.multiply(*[interval.absolute(x)] * 2),
        simplify=lambda x: x.inputs[0] if x.kind == "sqrt" and x.bounds.finite else None,
        curve=Curve(1, 0), folds=True, zeros_from=(0,), log_size=lambda _, x: mul(2, x),
        derivative=slopes(lambda _, x: mul(2, x)),
    ),
    _cheap(
        "sqrt", np.sqrt,
        lambda x: interval.increasing(np.sqrt, x, Bounds(0, HUGE)) if x.lower >= 0 else ANYTHING,
        simplify=lambda x: exp(mul(0.5, x.inputs[0])) if x.kind == "exp" else None,
        inverse=lambda y: y * np.abs(y), curve=Curve(-1, domain=_NOT_NEGATIVE),
        singular_input=0, zeros_from=(0,), log_size=lambda _, x: mul(0.5, x),
        derivative=slopes(lambda y, _: div(0.5, y)),
    ),
    _cheap(
        "abs", np.abs, interval.absolute, simplify=lambda x: x if x.bounds.lower >= 0 else None,
        curve=Curve(1, 0), smoothness="kink", folds=True, zeros_from=(0,), log_size=lambda _, x: x,
        derivative=slopes(lambda _, x: elementwise("sign", x)),
    ),
    _increasing(
        "exp", np.exp, POSITIVE, cost=3,
        simplify=lambda x: x.inputs[0] if x.kind == "log" and x.bounds.finite else None,
        inverse=lambda y: np.log(np.maximum(y, 0)), curve=Curve(1),
        log_size=lambda node, _: node.inputs[0], spreads_nan=True,
        derivative=slopes(lambda y, _: y),
    ),
    _increasing(
        "expm1", np.expm1, Bounds(-BELOW_ONE, HUGE), cost=1,
        inverse=lambda y: np.log1p(np.maximum(y, -1)), curve=Curve(1),
        log_size=lambda node, _: elementwise("softplus", *node.inputs),
        derivative=slopes(lambda _, x: exp(x)),
    ),
    Elementwise(
        "log", np.log, interval.logarithm, cost=4, simplify=_log,
        inverse=np.exp, curve=affine.LOGARITHM, singular_input=0,
        derivative=slopes(lambda _, x: div(1, x)),
    ),
    Elementwise(
        "log1p", np.log1p, lambda x: interval.real(x) if x.lower > -1 else ANYTHING, cost=6,
        simplify=_log1p, inverse=np.expm1, curve=Curve(-1, domain=(-1, np.inf)),
        derivative=slopes(lambda _, x: div(1, add(1, x))),
    ),
    Elementwise(
        "log1mexp", functions.log1mexp,
        lambda x: NEGATIVE if x.finite and x.upper < 0 else ANYTHING,
        curve=Curve(-1, -1, domain=(-np.inf, 0)),
        derivative=slopes(lambda y, x: neg(exp(sub(x, y)))),
    ),
    _increasing(
        "softplus", functions.softplus, POSITIVE, cost=10,
        inverse=lambda y: y + functions.log1mexp(-np.maximum(y, 0)), curve=Curve(1),
        derivative=slopes(lambda _, x: sigmoid(x)),
    ),
    _increasing(
        "sigmoid", special.expit, _CHANCES, cost=6,
        inverse=lambda y: special.logit(np.clip(y, 0, 1)), curve=Curve(-1, inflection=0.1),
        log_size=lambda node, _: log(node), spreads_nan=True,
        derivative=slopes(lambda _, x: _logistic_density(x)),
    ),
    _increasing(
        "ndtr", special.ndtr, _CHANCES, cost=15,
        inverse=lambda y: special.ndtri(np.clip(y, 0, 1)), curve=Curve(-1, inflection=0.25),
        log_size=lambda node, _: log(node),
        derivative=slopes(lambda _, x: _bell(x, 0.5, 1 / (_ROOT_TWO * _ROOT_PI))),
    ),
    _increasing(
        "logsoftplus", functions.log_softplus, REAL, curve=Curve(-1),
        derivative=slopes(lambda y, x: exp(sub(log(sigmoid(x)), y))),
    ),
    _increasing(
        "logndtr", special.log_ndtr, NEGATIVE, cost=25, curve=Curve(-1),
        derivative=slopes(lambda _, x: elementwise("hazard", neg(x))),
    ),
    _increasing(
        "tanh", np.tanh, Bounds(-BELOW_ONE, BELOW_ONE), cost=1,
        inverse=lambda y: np.arctanh(np.clip(y, -1, 1)), curve=Curve(-1, inflection=0.77),
        derivative=slopes(lambda _, x: mul(4, _logistic_density(mul(2, x)))),
    ),
    Elementwise(
        "gammaln", special.gammaln, lambda x: REAL if x.positive else ANYTHING,
        curve=Curve(1, 0, _NOT_NEGATIVE, lowest=_LEAST_GAMMA, goes_on=True), singular_input=0,
        derivative=slopes(lambda _, x: elementwise("psi", x)),
    ),
    Elementwise(
        "gamma", special.gamma, pole=lambda node: node.inputs[0],
        derivative=slopes(lambda y, x: mul(y, elementwise("psi", x))),
    ),
    Elementwise(
        "psi", special.psi,
        curve=Curve(-1, domain=_NOT_NEGATIVE, goes_on=True), pole=lambda node: node.inputs[0],
        derivative=slopes(lambda _, x: elementwise("polygamma", 1, x)),
    ),
    Elementwise(
        "polygamma", functions.polygamma, cost=4 * _SPECIAL, pole=lambda node: node.inputs[1],
        derivative=slopes(lambda *_: 0, lambda _, n, x: elementwise("polygamma", add(n, 1), x)),
    ),
    Elementwise(
        "hazard", functions.hazard, curve=Curve(1),
        derivative=slopes(lambda y, x: mul(y, elementwise("meanexcess", x))),
    ),
    Elementwise(
        "meanexcess", functions.mean_excess, curve=Curve(1, -1),
        derivative=slopes(lambda y, x: sub(mul(y, elementwise("hazard", x)), 1)),
    ),
    Elementwise("exp2", np.exp2, curve=Curve(1), derivative=slopes(lambda y, _: mul(np.log(2), y))),
    Elementwise(
        "log2", np.log2, curve=affine.LOGARITHM,
        derivative=slopes(lambda _, x: div(1 / np.log(2), x)),
    ),
    Elementwise(
        "log10", np.log10, curve=affine.LOGARITHM,
        derivative=slopes(lambda _, x: div(1 / np.log(10), x)),
    ),
    Elementwise(
        "erf", special.erf, interval.real, curve=Curve(-1, inflection=0.97),
        derivative=slopes(lambda _, x: _bell(x, 1, 2 / _ROOT_PI)),
    ),
    Elementwise("erfcx", special.erfcx, curve=Curve(1, -1), derivative=slopes(_erfcx_slope)),
    Elementwise(
        "i0", special.i0, curve=Curve(1, 0),
        derivative=slopes(lambda _, x: elementwise("i1", x)),
    ),
    Elementwise(
        "i0e", special.i0e, curve=Curve(1, -1, _NOT_NEGATIVE, goes_on=True),
        derivative=slopes(lambda y, x: sub(elementwise("i1e", x), mul(elementwise("sign", x), y))),
    ),
    Elementwise("i1", special.i1),
    Elementwise("i1e", special.i1e),
    _wave("sin", np.sin, derivative=slopes(lambda _, x: elementwise("cos", x))),
    _wave("cos", np.cos, derivative=slopes(lambda _, x: neg(elementwise("sin", x)))),
    Elementwise(
        "tan", np.tan, is_periodic=True, pole=lambda x: elementwise("cos", *x.inputs),
        derivative=slopes(lambda y, _: add(1, sqr(y))),
    ),
    Elementwise(
        "arcsin", np.arcsin, curve=Curve(1, domain=(-1, 1), inflection=np.inf),
        derivative=slopes(lambda _, x: elementwise("pow", sub(1, sqr(x)), -0.5)),
    ),
    Elementwise(
        "arctan", np.arctan, interval.real, curve=Curve(-1, inflection=0.65),
        derivative=slopes(lambda _, x: div(1, add(1, sqr(x)))),
    ),
    Elementwise(
        "sinh", np.sinh, interval.real,
        curve=Curve(1, inflection=np.inf), log_size=lambda x, _: elementwise("abs", *x.inputs),
        derivative=slopes(lambda _, x: elementwise("cosh", x)),
    ),
    Elementwise(
        "cosh", np.cosh, interval.real,
        curve=Curve(1, 0), log_size=lambda x, _: elementwise("abs", *x.inputs),
        derivative=slopes(lambda _, x: elementwise("sinh", x)),
    ),
    Elementwise(
        "arcsinh", np.arcsinh, interval.real, curve=Curve(-1, inflection=0.39),
        derivative=slopes(lambda y, _: div(1, elementwise("cosh", y))),
    ),
    Elementwise(
        "arctanh", np.arctanh, curve=Curve(1, domain=(-1, 1), inflection=np.inf),
        derivative=slopes(lambda _, x: div(1, sub(1, sqr(x)))),
    ),
    _extreme(
        "maximum", np.maximum, _of_two(max), curvature=PLUS,
        enclose=lambda _, a, b: affine.larger(a, b),
        derivative=slopes(
            lambda _, a, b: _is_at_most(b, a), lambda _, a, b: sub(1, _is_at_most(b, a))
        ),
    ),
    _extreme(
        "minimum", np.minimum, _of_two(min), curvature=MINUS,
        enclose=lambda _, a, b: affine.negated(affine.larger(*map(affine.negated, (a, b)))),
        derivative=slopes(
            lambda _, a, b: _is_at_most(a, b), lambda _, a, b: sub(1, _is_at_most(a, b))
        ),
    ),
    _polynomial(
        "switch", np.where, lambda _, x, y: interval.union(x, y), simplify=_switch,
        linear_given=((0,),),
        adjoint=lambda node, w, k: switch(node.inputs[0], *((w, 0) if k == 1 else (0, w))),
        monotonicity=rising, enclose=lambda _, *inputs: affine.either(*inputs),
    ),
    _comparison("lt", np.less, interval.less),
    _comparison("le", np.less_equal, interval.at_most, simplify=_le),
    _cheap("eq", np.equal, interval.equal, enclose=Arithmetic.equal, smoothness="jump"),
    _polynomial("isnan", np.isnan, lambda x: Bounds(0, not x.finite), enclose=Arithmetic.is_nan),
    _polynomial(
        "isinf", np.isinf, lambda x: Bounds(0, not x.finite), enclose=Arithmetic.is_infinite
    ),
    _polynomial(
        "and", np.bitwise_and, simplify=partial(_logical, False),
        enclose=partial(Arithmetic.logical, rule=np.minimum),
    ),
    _polynomial(
        "or", np.bitwise_or, simplify=partial(_logical, True),
        enclose=partial(Arithmetic.logical, rule=np.maximum),
    ),
    _polynomial("invert", np.invert, enclose=partial(Arithmetic.logical, rule=lambda x: 1 - x)),
    _staircase(
        "sign", np.sign, lambda x: Bounds(*np.sign(x)) if x.finite else ANYTHING, cost=1,
        simplify=lambda x: constant(np.ones_like(x.value)) if x.bounds.lower > 0 else None,
    ),
    _staircase("floor", np.floor),
    _staircase("ceil", np.ceil),
    _staircase("trunc", np.trunc),
    _staircase("roundhalftoeven", np.around),
    _staircase("roundhalfawayfromzero", lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x)),
    _staircase(
        "integer", lambda x: x.astype(np.int64), lambda x: Bounds(*np.trunc(x)), cost=1,
        simplify=lambda x: x if x.example.dtype == np.int64 else None,
    ),
    _polynomial(
        "float", lambda x: x.astype(float), lambda x: x,
        simplify=lambda x: x if x.is_float else None,
        enclose=lambda _, x: x, zeros_from=(0,), log_size=lambda _, x: x,
    ),
    _cheap(
        "mod", np.mod, smoothness="jump", is_periodic=True,
        derivative=slopes(lambda *_: 1, lambda _, a, b: neg(elementwise("intdiv", a, b))),
    ),
    Elementwise("intdiv", np.floor_divide, smoothness="jump"),
]
# fmt: on
ELEMENTWISE = {op.name: op for op in _RECORDS}
