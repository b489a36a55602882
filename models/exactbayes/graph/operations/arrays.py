"""Nodes that move, add up or multiply arrays. Every way of moving elements becomes ``take``."""

from collections.abc import Callable, Container, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special

from .. import affine, bounds
from ..affine import Arithmetic
from ..bounds import Bounds
from ..dependence import Dependence
from ..node import (
    BILINEAR,
    EITHER,
    LINEAR,
    MINUS,
    PLUS,
    Array,
    Node,
    Operation,
    apply,
    constant,
    digest,
    flat,
    positions,
    rising,
)

type Dimensions = tuple[int, ...]
#: Gives some elements of a node, as a vector.
type _Selector = Callable[[Node, Array], Node]
#: Makes an elementwise node, from the name of its operation and its inputs.
type _Maker = Callable[..., Node]

#: Operations that ``selected`` follows back. A longer chain, as from a ``scan``, is taken whole.
DEEPEST = 60
#: NumPy is slow to reduce along an axis up to this long, as over a mixture's components.
_SHORT_AXIS = 16
#: Measured costs, beside an addition: of a term in a logsumexp, and of one in a matrix product.
_LOGSUMEXP_COST, BLAS_COST = 8, 1 / 16

_linear = partial(Operation, linear_given=LINEAR, monotonicity=rising, smoothness="polynomial")


def take(x: Node, index: Array) -> Node:
    """``x.ravel()[index]``."""
    index = np.asarray(index)
    if x.kind == "take":
        return take(x.inputs[0], x.detail.ravel()[index])
    if x.kind == "join" and index.size:
        source = np.searchsorted(x.detail, index, side="right") - 1
        used = np.unique(source)
        if len(used) < len(x.inputs):
            parts = [x.inputs[i] for i in used]
            starts = np.cumsum([0, *(part.size for part in parts)])
            return take(
                join(parts), index - x.detail[source] + starts[np.searchsorted(used, source)]
            )
    in_order = index.size == x.size and np.array_equal(index.ravel(), np.arange(x.size))
    if in_order and index.shape == x.shape:
        return x

    def function(value: Array) -> Array:
        if in_order:
            return value.reshape(value.shape[:2] + index.shape)
        return np.take(flat(value), index, axis=2)

    return apply(_TAKE, function, [x], x.bounds, index, digest(index))


_TAKE = _linear(
    "take",
    dependence=lambda of, node: of.rows(of(node.inputs[0]), node.detail),
    adjoint=lambda node, w, _: scatter(w, node.detail, node.inputs[0].shape),
    enclose=Arithmetic.moved,
    zeros_from=(0,),
    log_size=lambda node, x: take(x, node.detail),
    select=lambda node, index, select: select(node.inputs[0], node.detail.ravel()[index]),
)


def move(x: Node, how: Callable[[Array], Array]) -> Node:
    """Apply a NumPy function that only rearranges, repeats or selects elements."""
    return take(x, how(positions(x.shape)))


def reshape(x: Node, shape: Dimensions) -> Node:
    return x if x.shape == shape else move(x, lambda at: at.reshape(shape))


def broadcast(x: Node, shape: Dimensions) -> Node:
    return x if x.shape == shape else move(x, lambda at: np.broadcast_to(at, shape))


def transpose(x: Node) -> Node:
    return constant(x.value.mT) if x.is_constant else move(x, lambda at: at.mT)


def takes_all(node: Node) -> bool:
    return node.kind == "take" and len(np.unique(node.detail)) == node.inputs[0].size


def compact(x: Node) -> Node:
    """Undo broadcasting: keep one element along each axis on which all are the same."""
    if x.kind not in ("take", "constant") or x.size <= 1:
        return x
    entries = full = x.value if x.is_constant else x.detail
    for axis in range(entries.ndim):
        first = entries.take([0], axis)
        if entries.shape[axis] > 1 and (entries == first).all():
            entries = first
    if entries is full:
        return x
    return constant(entries) if x.is_constant else take(x.inputs[0], entries)


def join(parts: Sequence[Node]) -> Node:
    """The parts' elements in one vector."""
    if len(parts) == 1:
        return parts[0]

    def function(*values: Array) -> Array:
        batch = np.broadcast_shapes(*(value.shape[:2] for value in values))
        return np.concatenate(
            [np.broadcast_to(v, (*batch, v.shape[2])) for v in map(flat, values)], 2
        )

    starts = np.cumsum([0, *(part.size for part in parts)])
    return apply(_JOIN, function, parts, bounds.union(*(p.bounds for p in parts)), starts)


def _select_joined(node: Node, index: Array, select: _Selector) -> Node:
    owner = np.searchsorted(node.detail, index, side="right") - 1
    parts = [select(node.inputs[k], index[owner == k] - node.detail[k]) for k in np.unique(owner)]
    return take(join(parts), np.argsort(np.argsort(owner, kind="stable")))


_JOIN = _linear(
    "join",
    dependence=lambda of, node: sparse.vstack(list(map(of, node.inputs)), format="csr"),
    adjoint=lambda node, w, k: take(w, node.detail[k] + positions(node.inputs[k].shape)),
    enclose=Arithmetic.moved,
    log_size=lambda _, *parts: join(parts),
    spreads_nan=True,
    select=_select_joined,
)


def assemble(parts: Sequence[Node], how: Callable[[list[Array]], Array]) -> Node:
    """``move`` for a function of several arrays."""
    starts = np.cumsum([0, *(part.size for part in parts)])
    index = how([start + positions(p.shape) for start, p in zip(starts, parts, strict=False)])
    return take(join([part for part in parts if part.size] or parts[:1]), index)


def pick(x: Node, index: Node) -> Node:
    """``x.ravel()[index]``, where the index depends on an unknown."""

    def function(value: Array, at: Array) -> Array:
        chosen = np.take_along_axis(flat(value), np.clip(flat(at), 0, x.size - 1), axis=2)
        return chosen.reshape(chosen.shape[:2] + index.shape)

    return apply(_PICK, function, [x, index], x.bounds)


_PICK = _linear(
    "pick",
    dependence=lambda of, node: of.everything(node, node.inputs[:1]) + of(node.inputs[1]),
    linear_given=((1,),),
    enclose=Arithmetic.picked,
)


def linear(matrix: Any, x: Node, shape: Dimensions) -> Node:
    """A constant sparse matrix times the flattened ``x``."""
    matrix = sparse.csr_array(matrix)

    def function(value: Array) -> Array:
        return (matrix @ value.reshape(-1, x.size).T).T.reshape(value.shape[:2] + shape)

    terms = bounds.Bounds(*np.sort(np.diff(matrix.indptr))[[0, -1]].astype(float))
    limits = bounds.multiply(bounds.multiply(x.bounds, bounds.bounds_of(matrix.data)), terms)
    return apply(_SPARSE, function, [x], limits, matrix, id(matrix))


_SPARSE = _linear(
    "linear",
    dependence=lambda of, node: of.mixed(node.detail != 0, node.inputs[0]),
    adjoint=lambda node, w, _: linear(node.detail.T, w, node.inputs[0].shape),
    monotonicity=lambda node, _: PLUS if node.detail.min() >= 0 else EITHER,
    enclose=Arithmetic.linear,
    select=lambda node, index, _: linear(node.detail[index], node.inputs[0], index.shape),
)


def scatter(x: Node, index: Array, shape: Dimensions) -> Node:
    """An array of zeros, with each element of ``x`` added at its place in ``index``."""
    size = np.prod(shape, dtype=int)
    if x.is_constant:
        return constant(np.bincount(index.ravel(), x.value.ravel(), size).reshape(shape))
    entries = np.ones(x.size, dtype=np.int64), (index.ravel(), np.arange(x.size))
    return linear(sparse.coo_array(entries, shape=(size, x.size)), x, shape)


def _axes(x: Node, axes: Sequence[int] | None) -> tuple[int, ...]:
    """Counted from the first. As in NumPy, a scalar's axis −1 is no axis at all."""
    ndim = len(x.shape)
    return tuple(range(ndim) if axes is None or not ndim else (axis % ndim for axis in axes))


def lines(shape: Dimensions, axes: Dimensions) -> Array:
    """The positions along some axes, in a row for each position along the others."""
    moved = np.moveaxis(positions(shape), axes, range(-len(axes), 0))
    return moved.reshape(-1, np.prod([shape[axis] for axis in axes], dtype=int))


def _select_reduced(node: Node, index: Array, select: _Selector) -> Node:
    at = lines(node.inputs[0].shape, node.detail)[index]
    return reduce(node.kind, reshape(select(node.inputs[0], at.ravel()), at.shape), [1])


@dataclass(frozen=True, eq=False)
class _Reduction(Operation):
    value: Callable[..., Array]
    #: From the bounds of the terms, and their number.
    bounds: Callable[[Bounds, int], Bounds] = lambda x, _: x
    _: KW_ONLY
    cost: float = 1
    dependence: Callable[..., Any] = Dependence.along_axes
    select: Callable[..., Node] = _select_reduced


def is_reduction(node: Node) -> bool:
    return isinstance(node.op, _Reduction)


def reduce(kind: str, x: Node, axes: Sequence[int] | None = None) -> Node:
    """One of ``_REDUCTIONS``, along some axes."""
    op, axes = _REDUCTIONS[kind], _axes(x, axes)
    terms = int(np.prod([x.shape[axis] for axis in axes]))
    if terms == 1 and (x.example.dtype == bool) == (kind in ("all", "any")):
        return move(x, lambda at: at.squeeze(axes))
    function = partial(op.value, axis=tuple(axis + 2 for axis in axes))
    # A product of whole numbers may wrap around.
    limits = op.bounds(x.bounds, terms) if x.is_float or kind != "prod" else bounds.ANYTHING
    node = apply(op, function, [x], limits, axes, axes)
    node.cost = x.size * op.cost
    return node


def _logsumexp(x: Array, axis: tuple[int, ...]) -> Array:
    if len(axis) > 1 or not 0 < x.shape[axis[0]] <= _SHORT_AXIS:
        return special.logsumexp(x, axis=axis)
    first, *others = np.moveaxis(x, axis[0], 0)
    top = first
    for term in others:
        top = np.maximum(top, term)
    if len(others) == 1:
        # The larger term's exponential is one, and need not be computed.
        gap = np.minimum(first, others[0], dtype=float)
        gap -= top
        # Two infinite terms leave a NaN here, and a NaN term leaves one in ``top`` too.
        np.exp(np.fmin(gap, 0, out=gap), out=gap)
        gap += 1
        return np.add(np.log(gap, out=gap), top, out=gap)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(sum((np.exp(term - top) for term in others), np.exp(first - top)))


def _select_rows(x: Node, index: Array, select: _Selector) -> Node:
    at = index[:, None] * x.shape[-1] + np.arange(x.shape[-1])
    return reshape(select(x, at.ravel()), at.shape)


def _unreduced(x: Node, axes: Dimensions) -> Node:
    """The result of a reduction, with its axes put back at length one."""
    return move(x, lambda at: np.expand_dims(at, axes))


def _total(x: Node, axes: Dimensions) -> Node:
    return _unreduced(reduce("sum", x, axes), axes)


def _logsumexp_derivative(f: _Maker, node: Node, weight: Node, _: int) -> Node:
    shares = f("exp", f("sub", node.inputs[0], _unreduced(node, node.detail)))
    return f("chain", _unreduced(weight, node.detail), shares)


def _extreme_derivative(f: _Maker, node: Node, weight: Node, _: int) -> Node:
    """Elements that tie share the weight."""
    ties = f("float", f("eq", node.inputs[0], _unreduced(node, node.detail)))
    return f("chain", _unreduced(weight, node.detail), f("div", ties, _total(ties, node.detail)))


def _prod_derivative(f: _Maker, node: Node, weight: Node, _: int) -> Node:
    """Each element's slope is the product of the others. Dividing it out would fail at a zero."""
    (x,), axes = node.inputs, node.detail
    rows = lines(x.shape, axes)
    count = rows.shape[1]
    others = rows[:, (np.arange(count)[:, None] + np.arange(1, count)) % count]
    products = reduce("prod", take(x, others), [2])
    slopes = take(products, np.argsort(rows, axis=None).reshape(x.shape))
    return f("chain", _unreduced(weight, axes), slopes)


_extreme = partial(
    _Reduction,
    derivative=_extreme_derivative,
    monotonicity=rising,
    enclose=Arithmetic.rising,
    smoothness="kink",
)
_truth = partial(
    _Reduction,
    bounds=lambda *_: bounds.TRUTH,
    enclose=lambda of, x: of.logical(x, rule=of.function),
    smoothness="polynomial",
)
_REDUCTIONS = {
    op.name: op
    for op in [
        _Reduction(
            "sum",
            np.sum,
            bounds.total,
            linear_given=LINEAR,
            adjoint=lambda node, w, _: broadcast(_unreduced(w, node.detail), node.inputs[0].shape),
            monotonicity=rising,
            enclose=Arithmetic.summed,
            smoothness="polynomial",
            log_size=lambda node, x: reduce("logsumexp", x, node.detail),
            spreads_nan=True,
        ),
        _Reduction(
            "prod",
            np.prod,
            lambda x, _: bounds.POSITIVE if x.positive else bounds.ANYTHING,
            derivative=_prod_derivative,
            smoothness="polynomial",
        ),
        _Reduction(
            "logsumexp",
            _logsumexp,
            lambda x, _: bounds.real(x),
            cost=_LOGSUMEXP_COST,
            derivative=_logsumexp_derivative,
            curvature=PLUS,
            monotonicity=rising,
            enclose=lambda of, x: affine.logsumexp(of.function, of.node.detail, x),
        ),
        _extreme("max", np.max, curvature=PLUS),
        _extreme("min", np.min, curvature=MINUS),
        _truth("all", np.all),
        _truth("any", np.any),
    ]
}


def log_softmax(x: Node, axes: Sequence[int] | None) -> Node:
    axes = _axes(x, axes)
    shifted = tuple(axis + 2 for axis in axes)

    def function(value: Array) -> Array:
        value = value - value.max(axis=shifted, keepdims=True)
        return value - np.expand_dims(_logsumexp(value, shifted), shifted)

    several = x.bounds.finite and np.prod([x.shape[axis] for axis in axes]) > 1
    limits = bounds.NEGATIVE if several else bounds.ANYTHING
    return apply(_LOG_SOFTMAX, function, [x], limits, axes, axes)


_LOG_SOFTMAX = Operation(
    "log_softmax",
    dependence=Dependence.along_axes,
    derivative=lambda f, node, w, _: f(
        "sub", w, f("chain", _total(w, node.detail), f("exp", node))
    ),
    curvature=MINUS,
    enclose=Arithmetic.log_softmax,
)


def cumsum(x: Node, axis: int) -> Node:
    limits = bounds.union(x.bounds, bounds.total(x.bounds, x.shape[axis]))
    return apply(_CUMSUM, lambda value: value.cumsum(axis + 2), [x], limits, (axis,), axis)


def _cumsum_adjoint(node: Node, w: Node, _: int) -> Node:
    backwards = np.flip(positions(node.shape), node.detail)
    return take(cumsum(take(w, backwards), *node.detail), backwards)


_CUMSUM = _linear(
    "cumsum",
    dependence=Dependence.running,
    adjoint=_cumsum_adjoint,
    enclose=Arithmetic.summed,
    spreads_nan=True,
)
_CUMPROD = Operation("cumprod", dependence=Dependence.along_axes, smoothness="polynomial")


def cumprod(x: Node, axis: int) -> Node:
    return apply(_CUMPROD, lambda value: value.cumprod(axis + 2), [x], detail=(axis,), key=axis)


def matmul(a: Node, b: Node) -> Node:
    """The product of two matrices, or of two stacks of them with as many axes."""

    def function(left: Array, right: Array) -> Array:
        # Against one fixed matrix, all the points together are a single product.
        if left.size == np.prod(left.shape[-2:]):
            return _times_fixed(right.mT, left.mT).mT
        if right.size == np.prod(right.shape[-2:]):
            return _times_fixed(left, right)
        # So are the inner values of a vector, against one matrix at each point.
        if left.shape[1] == 1 < right.shape[1] and right.shape[-1] == 1:
            return np.moveaxis(left[:, 0] @ np.moveaxis(right[..., 0], 1, -1), -1, 1)[..., None]
        if right.shape[1] == 1 < left.shape[1] and left.shape[-2] == 1:
            return np.moveaxis(np.moveaxis(left[..., 0, :], 1, -2) @ right[:, 0], -2, 1)[
                ..., None, :
            ]
        return left @ right

    limits = bounds.total(bounds.multiply(a.bounds, b.bounds), a.shape[-1])
    node = apply(_MATMUL, function, [a, b], limits)
    node.cost = node.size * (1 + a.shape[-1] * BLAS_COST)
    return node


def _times_fixed(stack: Array, fixed: Array) -> Array:
    rows = stack.reshape(int(np.prod(stack.shape[:-1])), stack.shape[-1])
    return (rows @ fixed.reshape(fixed.shape[-2:])).reshape(*stack.shape[:-1], fixed.shape[-1])


def _select_products(node: Node, index: Array, select: _Selector) -> Node | None:
    if len(node.shape) != 2:
        return None
    (a, b), (row, column) = node.inputs, np.unravel_index(index, node.shape)
    row, i = np.unique(row, return_inverse=True)
    column, j = np.unique(column, return_inverse=True)
    right = transpose(_select_rows(transpose(b), column, select))
    return take(matmul(_select_rows(a, row, select), right), i * len(column) + j)


_MATMUL = _linear(
    "matmul",
    dependence=Dependence.matrix_product,
    linear_given=BILINEAR,
    adjoint=lambda node, w, k: (
        matmul(transpose(node.inputs[0]), w) if k else matmul(w, transpose(node.inputs[1]))
    ),
    monotonicity=lambda node, k: node.inputs[1 - k].signs(),
    enclose=Arithmetic.matrix_product,
    spreads_nan=True,
    select=_select_products,
)


def selected(node: Node, index: Array, whole: Container[Node] = ()) -> Node:
    """``node.ravel()[index]``, with the selection moved as far back in the graph as it will go.

    It stops at the nodes in ``whole``, all of whose elements are computed anyway.
    """
    known: dict[tuple[Node, bytes], Node] = {}

    def select(depth: int, node: Node, index: Array) -> Node:
        key = node, index.tobytes()
        if key not in known:
            is_part = node.size > len(index) and node not in whole
            rule = node.op.select if is_part and depth < DEEPEST else None
            moved = rule and rule(node, index, partial(select, depth + 1))
            known[key] = moved or take(node, index)
        return known[key]

    return select(0, node, index)
