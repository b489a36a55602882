"""PyTensor's indexing, with constant indices or with those that depend on an unknown."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.tensor.subtensor import indices_from_subtensor

from . import arrays
from .algebra import add, elementwise, mul
from .node import Node, constant


def _index(op: Any, values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(indices_from_subtensor(values, op.idx_list))


def subtensor(op: Any, x: Node, *indices: Node) -> Node:
    if all(index.is_constant for index in indices):
        return arrays.move(x, lambda at: at[_index(op, [i.value[()] for i in indices])])
    return arrays.pick(x, _varying_positions(op, x, indices))


def in_range(op: Any, x: Node, *indices: Node) -> list[Node]:
    """The tests that indices which depend on an unknown must pass, unless they always do."""
    tests = [
        test
        for axis, at in _varying(op, indices).items()
        for test in (elementwise("le", -x.shape[axis], at), elementwise("lt", at, x.shape[axis]))
    ]
    return [test for test in tests if not test.equals(1)]


def _varying(op: Any, indices: Sequence[Node]) -> dict[int, Node]:
    entries = enumerate(_index(op, indices))
    return {axis: x for axis, x in entries if isinstance(x, Node) and not x.is_constant}


def _varying_positions(op: Any, x: Node, indices: Sequence[Node]) -> Node:
    varying = _varying(op, indices)
    if len(varying) < sum(not index.is_constant for index in indices) or any(
        index.example.dtype == bool for index in indices
    ):
        raise NotImplementedError("a slice or mask whose length depends on an unknown")
    # Index a stand-in, to learn which element of each index decides each element of the result.
    shape = [varying[axis].size if axis in varying else n for axis, n in enumerate(x.shape)]
    stand_in = [i.value[()] if i.is_constant else arrays.positions(i.shape) for i in indices]
    position = constant(0)
    for axis, grid in enumerate(np.indices(shape, sparse=True)):
        chosen = np.broadcast_to(grid, shape)[_index(op, stand_in)]
        along = constant(chosen)
        if axis in varying:
            along = elementwise("mod", arrays.take(varying[axis], chosen), constant(x.shape[axis]))
        position = add(mul(position, constant(x.shape[axis])), along)
    return position


def updated_subtensor(op: Any, x: Node, y: Node, *indices: Node) -> Node:
    """``x[indices] = y``, or ``+=``."""
    index = _index(op, [i.value[()] for i in indices])
    target = np.asarray(arrays.positions(x.shape)[index])
    y = arrays.broadcast(
        arrays.reshape(y, y.shape[max(len(y.shape) - target.ndim, 0) :]), target.shape
    )
    if y.size == 0:
        return x
    if not op.set_instead_of_inc:
        if not getattr(op, "ignore_duplicates", False):
            return add(x, arrays.scatter(y, target, x.shape))
        y = add(y, arrays.take(x, target))

    def overwritten(places: list[Any]) -> Any:
        old = np.array(places[0])
        old[index] = places[1]
        return old

    return arrays.assemble([x, y], overwritten)
