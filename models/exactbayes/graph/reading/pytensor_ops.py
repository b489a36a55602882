"""What each of PyTensor's operations on whole arrays is in the solver's graph.

Operations are known by the name of their class. Each function takes the operation and its inputs.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from pytensor.sparse import StructuredDot
from pytensor.tensor.subtensor import indices_from_subtensor
from scipy import sparse

from ..internals import require_operations
from ..node import Node, constant, positions
from ..operations import arrays, matrices
from ..operations.arrays import move
from ..operations.choices import Candidates, choose
from ..operations.elementwise import add, elementwise, exp, log, mul, switch


def _index(op: Any, values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(indices_from_subtensor(values, op.idx_list))


def _subtensor(op: Any, x: Node, *indices: Node) -> Node:
    if all(index.is_constant for index in indices):
        return arrays.move(x, lambda at: at[_index(op, [i.value[()] for i in indices])])
    return choose(x, *_varying_positions(op, x, indices))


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


def _varying_positions(op: Any, x: Node, indices: Sequence[Node]) -> tuple[Node, Candidates]:
    varying = _varying(op, indices)
    if len(varying) < sum(not index.is_constant for index in indices) or any(
        index.example.dtype == bool for index in indices
    ):
        raise NotImplementedError("a slice or mask whose length depends on an unknown")
    # Index a stand-in, to learn which element of each index decides each element of the result.
    shape = [varying[axis].size if axis in varying else n for axis, n in enumerate(x.shape)]
    stand_in = [i.value[()] if i.is_constant else positions(i.shape) for i in indices]
    position, first, offsets = constant(0), np.zeros((), int), np.zeros(1, int)
    for axis, grid in enumerate(np.indices(shape, sparse=True)):
        chosen = np.broadcast_to(grid, shape)[_index(op, stand_in)]
        along, length = constant(chosen), x.shape[axis]
        first, offsets = first * length, offsets * length
        if axis in varying:
            along = arrays.take(varying[axis], chosen)
            if not 0 <= along.bounds.lower <= along.bounds.upper < length:
                along = elementwise("mod", along, constant(length))
            offsets = np.add.outer(offsets, np.arange(length)).ravel()
        else:
            first = first + chosen
        position = add(mul(position, constant(length)), along)
    return position, Candidates(first, offsets)


def _updated_subtensor(op: Any, x: Node, y: Node, *indices: Node) -> Node:
    """``x[indices] = y``, or ``+=``."""
    index = _index(op, [i.value[()] for i in indices])
    target = np.asarray(positions(x.shape)[index])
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


def _fixed(x: Node) -> Any:
    if not x.is_constant:
        raise NotImplementedError("an array whose shape depends on an unknown")
    return x.value[()]


def _dimshuffle(op: Any, x: Node) -> Node:
    kept = [axis for axis in op.new_order if axis != "x"]
    dropped = [axis for axis in range(len(x.shape)) if axis not in kept]
    shape = [1 if axis == "x" else x.shape[axis] for axis in op.new_order]
    return move(x, lambda at: at.transpose(kept + dropped).reshape(shape))


def _split(op: Any, x: Node, sizes: Node) -> list[Node]:
    parts = np.split(positions(x.shape), np.cumsum(_fixed(sizes))[:-1], op.axis)
    return [arrays.take(x, part) for part in parts]


def _dot(_: Any, a: Node, b: Node) -> Node:
    a, b = (elementwise("integer", x) if x.example.dtype == bool else x for x in (a, b))
    left = arrays.reshape(a, (1, a.size)) if len(a.shape) == 1 else a
    right = arrays.reshape(b, (b.size, 1)) if len(b.shape) == 1 else b
    product = arrays.matmul(left, right)
    if min(len(a.shape), len(b.shape)) > 1:
        return product
    return arrays.reshape(product, a.shape[:-1] + b.shape[1:])


def _sparse_dot(op: Any, a: Any, b: Any) -> Node:
    if isinstance(a, Node):
        return move(_sparse_dot(op, b.T, move(a, np.transpose)), np.transpose)
    matrix = sparse.kron(a, sparse.eye_array(b.size // b.shape[0]))
    return arrays.linear(matrix, b, (a.shape[0], *b.shape[1:]))


def _cumulative(op: Any, x: Node) -> Node:
    if op.axis is None:
        x = arrays.reshape(x, (x.size,))
    axis = (op.axis or 0) % len(x.shape)
    if x.example.dtype == bool:
        x = elementwise("integer", x)
    if op.mode == "add":
        return arrays.cumsum(x, axis)
    if x.is_float and x.bounds.positive and not x.is_constant:
        return exp(arrays.cumsum(log(x), axis))
    return arrays.cumprod(x, axis)


def _triangular_inverse(a: Node, lower: bool) -> Node:
    if lower:
        return matrices.of_matrix(matrices.lower_inverse, a)
    return arrays.transpose(_triangular_inverse(arrays.transpose(a), lower=True))


def _solution(op: Any, inverse: Node, b: Node) -> Node:
    if op.b_ndim == 2:
        return arrays.matmul(inverse, b)
    if inverse.size == inverse.shape[-1] ** 2:  # One matrix for many vectors.
        rows = arrays.reshape(b, (b.size // b.shape[-1], b.shape[-1]))
        matrix = arrays.transpose(arrays.reshape(inverse, inverse.shape[-2:]))
        return arrays.reshape(arrays.matmul(rows, matrix), b.shape)
    product = arrays.matmul(inverse, arrays.reshape(b, (*b.shape, 1)))
    return arrays.reshape(product, product.shape[:-1])


def _solve_triangular(op: Any, a: Node, b: Node) -> Node:
    if op.unit_diagonal:
        a = switch(constant(np.eye(a.shape[-1], dtype=bool)), 1, a)
    return _solution(op, _triangular_inverse(a, op.lower), b)


def _cholesky_solve(op: Any, factor: Node, b: Node) -> Node:
    inverse = _triangular_inverse(factor if op.lower else arrays.transpose(factor), lower=True)
    return _solution(op, arrays.transpose(inverse), _solution(op, inverse, b))


def _solve(op: Any, a: Node, b: Node) -> Node:
    """LAPACK reads only the entries that the structure which it is told of calls for."""
    rows, columns = np.indices(a.shape[-2:])
    if op.assume_a == "pos":
        return _cholesky_solve(op, _cholesky(op, a), b)
    if op.assume_a in ("sym", "her"):
        is_read = rows >= columns if op.lower else rows <= columns
        a = move(a, lambda at: np.where(is_read, at, at.mT))
    elif op.assume_a == "tridiagonal":
        a = switch(constant(np.abs(rows - columns) <= 1), a, 0)
    elif op.assume_a not in ("gen", "banded"):
        raise NotImplementedError(f"a solve with assume_a={op.assume_a!r}")
    return _solution(op, matrices.of_matrix(matrices.inverse, a), b)


def _cholesky(op: Any, a: Node) -> Node:
    if op.lower:
        return matrices.of_matrix(matrices.cholesky, a)
    return arrays.transpose(matrices.of_matrix(matrices.cholesky, arrays.transpose(a)))


def _reduction(kind: str) -> Callable[[Any, Node], Node]:
    return lambda op, x: arrays.reduce(kind, x, _axes(op))


def _axes(op: Any) -> Any:
    return None if op.axis is None else np.atleast_1d(op.axis).tolist()


def _x_log(kind: str, _: Any, x: Node, y: Node) -> Node:
    return elementwise("weigh", elementwise("float", x), elementwise(kind, elementwise("float", y)))


def _logaddexp(_: Any, *terms: Node) -> Node:
    shape = np.broadcast_shapes(*(term.shape for term in terms))
    stack = arrays.assemble([arrays.broadcast(term, shape) for term in terms], np.stack)
    return arrays.reduce("logsumexp", stack, [0])


def _if_else(op: Any, test: Node, *branches: Node) -> list[Node]:
    yes, no = branches[: op.n_outs], branches[op.n_outs :]
    if test.is_constant:
        return list(yes if test.value else no)
    if any(a.shape != b.shape for a, b in zip(yes, no, strict=True)):
        raise NotImplementedError("an array whose shape depends on an unknown")
    return [switch(test, a, b) for a, b in zip(yes, no, strict=True)]


def _clip(x: Node, lower: Node, upper: Node) -> Node:
    """The lower end is tested first, which shows only where the ends are crossed."""
    if elementwise("le", lower, upper).equals(1):
        return elementwise("minimum", elementwise("maximum", x, lower), upper)
    return switch(elementwise("lt", x, lower), lower, elementwise("minimum", x, upper))


def _same(_: Any, x: Node, *ignored: Any) -> Node:
    return x


#: These work unchanged on stacks of matrices.
MATRIX_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Dot": _dot,
    "Cholesky": _cholesky,
    "SolveTriangular": _solve_triangular,
    "CholeskySolve": _cholesky_solve,
    "Solve": _solve,
    "MatrixInverse": lambda _, a: matrices.of_matrix(matrices.inverse, a),
    "Det": lambda _, a: mul(
        matrices.of_matrix(matrices.determinant_sign, a),
        exp(matrices.of_matrix(matrices.log_determinant, a)),
    ),
    "SLogDet": lambda _, a: [
        matrices.of_matrix(matrices.determinant_sign, a),
        matrices.of_matrix(matrices.log_determinant, a),
    ],
}

OPERATIONS: dict[str, Callable[..., Any]] = {
    **MATRIX_OPERATIONS,
    **dict.fromkeys(["SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "ViewOp"], _same),
    **dict.fromkeys(["DeepCopyOp", "ZeroGrad", "DisconnectedGrad", "SpecifyAssumptions"], _same),
    **{name: _reduction(name.lower()) for name in ("Sum", "Prod", "Max", "Min", "All", "Any")},
    "LogSumExp": _reduction("logsumexp"),
    "LogAddExp": _logaddexp,
    "LogSoftmax": lambda op, x: arrays.log_softmax(x, _axes(op)),
    "Softmax": lambda op, x: exp(arrays.log_softmax(x, _axes(op))),
    "XLogY": partial(_x_log, "log"),
    "XLog1PY": partial(_x_log, "log1p"),
    "CumOp": _cumulative,
    "Shape": lambda _, x: constant(np.array(x.shape, dtype=int)),
    "Shape_i": lambda op, x: constant(x.shape[op.i]),
    "DimShuffle": _dimshuffle,
    "Reshape": lambda _, x, shape: move(x, lambda at: at.reshape(_fixed(shape))),
    "Alloc": lambda _, x, *shape: arrays.broadcast(x, tuple(int(_fixed(n)) for n in shape)),
    "AllocEmpty": lambda op, *shape: constant(np.zeros([_fixed(n) for n in shape], op.dtype)),
    "ARange": lambda op, *ends: constant(np.arange(*map(_fixed, ends))),
    "MakeVector": lambda _, *parts: arrays.assemble(parts, np.stack),
    "Join": lambda op, *parts: arrays.assemble(parts, partial(np.concatenate, axis=op.axis)),
    "Split": _split,
    "Repeat": lambda op, x, times: move(x, lambda at: at.repeat(_fixed(times), op.axis)),
    "ExtractDiag": lambda op, x: move(x, lambda at: at.diagonal(op.offset, op.axis1, op.axis2)),
    "Subtensor": _subtensor,
    "AdvancedSubtensor": _subtensor,
    "IncSubtensor": _updated_subtensor,
    "AdvancedIncSubtensor": _updated_subtensor,
    "IfElse": _if_else,
}

#: Elementwise operations that are written in terms of others.
REWRITTEN: dict[str, Callable[..., Node]] = {
    "add": lambda *terms: reduce(add, terms),
    "mul": lambda *factors: reduce(mul, factors),
    "truediv": partial(elementwise, "div"),
    "reciprocal": partial(elementwise, "div", 1),
    "gt": lambda a, b: elementwise("lt", b, a),
    "ge": lambda a, b: elementwise("le", b, a),
    "neq": lambda a, b: elementwise("invert", elementwise("eq", a, b)),
    "clip": _clip,
    "second": lambda a, b: arrays.broadcast(b, np.broadcast_shapes(a.shape, b.shape)),
    "erfc": lambda x: mul(2, elementwise("ndtr", mul(-np.sqrt(2), x))),
    "identity": lambda x: x,
    "cast": lambda x: x,
}
require_operations([*OPERATIONS, *REWRITTEN])
OPERATIONS |= dict.fromkeys([StructuredDot.__name__, "SparseDot"], _sparse_dot)
