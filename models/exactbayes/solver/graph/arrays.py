"""Nodes that move, add up or multiply arrays. Every way of moving elements becomes ``take``."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from . import bounds
from .node import Array, Node, apply, constant, flat

type Shape = tuple[int, ...]


def positions(shape: Shape) -> Array:
    """Each element's place in the flattened array."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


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

    return apply("take", function, [x], x.bounds, index, (index.shape, index.tobytes()))


def move(x: Node, how: Callable[[Array], Array]) -> Node:
    """Apply a NumPy function that only rearranges, repeats or selects elements."""
    return take(x, how(positions(x.shape)))


def reshape(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else move(x, lambda at: at.reshape(shape))


def broadcast(x: Node, shape: Shape) -> Node:
    return x if x.shape == shape else move(x, lambda at: np.broadcast_to(at, shape))


def transpose(x: Node) -> Node:
    return move(x, lambda at: at.mT)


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
    return apply("join", function, parts, bounds.union(*(p.bounds for p in parts)), starts)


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

    return apply("pick", function, [x, index], x.bounds)


def linear(matrix: Any, x: Node, shape: Shape) -> Node:
    """A constant sparse matrix times the flattened ``x``."""
    matrix = sparse.csr_array(matrix)

    def function(value: Array) -> Array:
        return (matrix @ value.reshape(-1, x.size).T).T.reshape(value.shape[:2] + shape)

    terms = bounds.Bounds(*np.sort(np.diff(matrix.indptr))[[0, -1]].astype(float))
    limits = bounds.multiply(bounds.multiply(x.bounds, bounds.bounds_of(matrix.data)), terms)
    return apply("linear", function, [x], limits, matrix, id(matrix))


def scatter(x: Node, index: Array, shape: Shape) -> Node:
    """An array of zeros, with each element of ``x`` added at its place in ``index``."""
    size = np.prod(shape, dtype=int)
    if x.is_constant:
        return constant(np.bincount(index.ravel(), x.value.ravel(), size).reshape(shape))
    entries = np.ones(x.size, dtype=np.int64), (index.ravel(), np.arange(x.size))
    return linear(sparse.coo_array(entries, shape=(size, x.size)), x, shape)


_REDUCTIONS: dict[str, Any] = {
    "sum": np.sum,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "all": np.all,
    "any": np.any,
}


def _axes(x: Node, axes: Sequence[int] | None) -> tuple[int, ...]:
    """Counted from the first. As in NumPy, a scalar's axis −1 is no axis at all."""
    ndim = len(x.shape)
    return tuple(range(ndim) if axes is None or not ndim else (axis % ndim for axis in axes))


def reduce(kind: str, x: Node, axes: Sequence[int] | None = None) -> Node:
    """A sum, product, max, min, all, any or logsumexp along some axes."""
    axes = _axes(x, axes)
    terms = int(np.prod([x.shape[axis] for axis in axes]))
    if terms == 1 and (x.example.dtype == bool) == (kind in ("all", "any")):
        return move(x, lambda at: at.squeeze(axes))
    shifted = tuple(axis + 2 for axis in axes)
    function = _logsumexp if kind == "logsumexp" else _REDUCTIONS[kind]
    limits = {
        "sum": bounds.total(x.bounds, terms),
        "prod": bounds.POSITIVE if x.bounds.positive and x.is_float else bounds.ANYTHING,
        "logsumexp": bounds.REAL if x.bounds.finite else bounds.ANYTHING,
        "all": bounds.TRUTH,
        "any": bounds.TRUTH,
    }.get(kind, x.bounds)
    node = apply(kind, lambda value: function(value, axis=shifted), [x], limits, axes, axes)
    node.cost = x.size * (8 if kind == "logsumexp" else 1)
    return node


def _logsumexp(x: Array, axis: tuple[int, ...]) -> Array:
    if len(axis) > 1 or not 0 < x.shape[axis[0]] <= 16:
        return special.logsumexp(x, axis=axis)
    # NumPy is slow to reduce along a short axis, as over a mixture's components.
    first, *others = np.moveaxis(x, axis[0], 0)
    top = first
    for term in others:
        top = np.maximum(top, term)
    top = np.where(np.isfinite(top), top, 0)
    return top + np.log(sum((np.exp(term - top) for term in others), np.exp(first - top)))


def log_softmax(x: Node, axes: Sequence[int] | None) -> Node:
    axes = _axes(x, axes)
    shifted = tuple(axis + 2 for axis in axes)

    def function(value: Array) -> Array:
        value = value - value.max(axis=shifted, keepdims=True)
        return value - np.expand_dims(_logsumexp(value, shifted), shifted)

    several = x.bounds.finite and np.prod([x.shape[axis] for axis in axes]) > 1
    limits = bounds.NEGATIVE if several else bounds.ANYTHING
    return apply("log_softmax", function, [x], limits, axes, axes)


def cumsum(x: Node, axis: int) -> Node:
    limits = bounds.union(x.bounds, bounds.total(x.bounds, x.shape[axis]))
    return apply("cumsum", lambda value: value.cumsum(axis + 2), [x], limits, (axis,), axis)


def matmul(a: Node, b: Node) -> Node:
    """The product of two matrices, or of two stacks of them with as many axes."""

    def function(left: Array, right: Array) -> Array:
        # Against one fixed matrix, all the points together are a single product.
        if left.size == np.prod(left.shape[-2:]):
            return _times_fixed(right.mT, left.mT).mT
        if right.size == np.prod(right.shape[-2:]):
            return _times_fixed(left, right)
        # So are the variations of a vector, against one matrix at each point.
        if left.shape[1] == 1 < right.shape[1] and right.shape[-1] == 1:
            return np.moveaxis(left[:, 0] @ np.moveaxis(right[..., 0], 1, -1), -1, 1)[..., None]
        if right.shape[1] == 1 < left.shape[1] and left.shape[-2] == 1:
            return np.moveaxis(np.moveaxis(left[..., 0, :], 1, -2) @ right[:, 0], -2, 1)[
                ..., None, :
            ]
        return left @ right

    limits = bounds.total(bounds.multiply(a.bounds, b.bounds), a.shape[-1])
    node = apply("matmul", function, [a, b], limits)
    node.cost = node.size * (1 + a.shape[-1] / 16)
    return node


def _times_fixed(stack: Array, fixed: Array) -> Array:
    rows = stack.reshape(int(np.prod(stack.shape[:-1])), stack.shape[-1])
    return (rows @ fixed.reshape(fixed.shape[-2:])).reshape(*stack.shape[:-1], fixed.shape[-1])
