"""A small graph as instructions on single numbers, each of which writes a register of its own."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ..node import Array, Node, ancestors, positions
from . import arrays

ADD, SUB, MUL, DIV, SWITCH, LOGADDEXP, EXP, LOG, LOG1P, SQRT, TANH, POW = range(12)
_BY_NAME = {
    "add": ADD, "sub": SUB, "mul": MUL, "div": DIV, "pow": POW,
    "exp": EXP, "log": LOG, "log1p": LOG1P, "sqrt": SQRT, "tanh": TANH,
}  # fmt: skip
_REDUCED_BY = {"sum": ADD, "prod": MUL, "logsumexp": LOGADDEXP}
#: With more, the registers leave the cache, and NumPy's own loops are long enough to be quick.
_MOST_INSTRUCTIONS = 5000


class Instructions:
    """The registers hold the elements of ``inputs``, then ``constants``, then the results.

    Raises ``NotImplementedError`` for an operation that has no instruction, or for too many.
    """

    def __init__(self, output: Node, inputs: Sequence[Node]) -> None:
        nodes = ancestors([output])
        constants = [node for node in nodes if node.is_constant]
        self.constants = np.concatenate([[0.0, 1.0], *(x.value.ravel() for x in constants)])
        known: dict[Node, Array] = {}
        self.registers = 0
        known |= {node: self._reserved(node.shape) for node in inputs}
        self._zero, self._one = self._reserved((2,))
        known |= {node: self._reserved(node.shape) for node in constants}
        self._rows: list[Array] = [np.zeros((0, 4), int)]
        self._limit = self.registers + _MOST_INSTRUCTIONS
        for node in nodes:
            if node not in known:
                known[node] = self._of(node, *(known[x] for x in node.inputs)).reshape(node.shape)
        #: A row for each instruction: its kind, and the registers that it reads.
        self.code = np.concatenate(self._rows)
        self.results = known[output].flatten()

    def _reserved(self, shape: tuple[int, ...]) -> Array:
        found = np.asarray(self.registers + positions(shape))
        self.registers += found.size
        return found

    def _emit(self, kind: int, a: Array, b: Array | int = 0, test: Array | int = 0) -> Array:
        rows = np.stack(np.broadcast_arrays(kind, a, b, test), axis=-1)
        if self.registers + rows[..., 0].size > self._limit:
            raise NotImplementedError("a step of too many instructions")
        self._rows.append(rows.reshape(-1, 4))
        return self._reserved(rows.shape[:-1])

    def _of(self, node: Node, x: Array, *others: Array) -> Array:
        emit, zero, one = self._emit, self._zero, self._one
        match node.kind if node.is_float else "":
            case kind if kind in _BY_NAME:
                return emit(_BY_NAME[kind], x, *others)
            case kind if kind in _REDUCED_BY:
                terms = x.ravel()[arrays.lines(x.shape, node.detail)].T
                return reduce(partial(emit, _REDUCED_BY[kind]), terms)
            case "take":
                return np.asarray(x.ravel()[node.detail])
            case "join":
                return np.concatenate([part.ravel() for part in (x, *others)])
            case "neg":
                return emit(SUB, zero, x)
            case "sqr":
                return emit(MUL, x, x)
            case "softplus":
                return emit(LOGADDEXP, x, zero)
            case "sigmoid":
                return emit(DIV, one, emit(ADD, one, emit(EXP, emit(SUB, zero, x))))
            case "switch":
                return emit(SWITCH, others[0], others[1], x)
            case "weigh":
                return emit(SWITCH, emit(MUL, x, others[0]), zero, x)
            case "matmul":
                products = emit(MUL, x[..., None], others[0][..., None, :, :])
                return reduce(partial(emit, ADD), np.moveaxis(products, -2, 0))
        raise NotImplementedError(f"an instruction for {node.kind}")
