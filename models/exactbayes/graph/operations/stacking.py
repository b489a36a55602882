"""A graph for many values of some nodes at once, along a new first axis.

Each operation is made again by its own function, so the result is simplified as if it had been
written for whole arrays: an index that turns out to be constant becomes a plain selection.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ..dependence import Dependence, Pattern
from ..node import Array, Node, Operation, ancestors, apply, constant, positions
from . import arrays, matrices
from .choices import Candidates, choose
from .elementwise import add, elementwise, is_elementwise, restricted


class Stacker:
    """``known`` maps some nodes to ``count`` values of each, of shape (count, *shape)."""

    def __init__(self, count: int, known: Mapping[Node, Node]) -> None:
        self.count, self.known = count, dict(known)
        #: The operations that had no rule, and about which nothing is known once they are stacked.
        self.without_rule: list[Node] = []

    def __call__(self, node: Node) -> Node:
        for step in ancestors([node], self.known):
            if step not in self.known and any(x in self.known for x in step.inputs):
                self.known[step] = self._whole(self._made(step))
        return self._whole(self._leading(node))

    def _leading(self, x: Node) -> Node:
        """With a first axis, which has length one if the value is always the same."""
        return self.known.get(x) or arrays.reshape(x, (1, *x.shape))

    def _whole(self, x: Node) -> Node:
        return arrays.broadcast(x, (self.count, *x.shape[1:]))

    def _starts(self, x: Node, ndim: int) -> Array:
        """Where each value of a stacked node begins, as an array that has ``ndim`` more axes."""
        return np.arange(self.count).reshape(-1, *[1] * ndim) * (x.size // self.count)

    def _made(self, node: Node) -> Node:
        inputs = [self._leading(x) for x in node.inputs]
        if is_elementwise(node):
            return self._elementwise(node, inputs)
        x = inputs[0]
        if arrays.is_reduction(node):
            return arrays.reduce(node.kind, x, [axis + 1 for axis in node.detail])
        match node.kind:
            case "take":
                return arrays.take(x, self._starts(x, len(node.shape)) + node.detail)
            case "join":
                return arrays.assemble(list(map(self._whole, inputs)), self._side_by_side)
            case "pick" | "choose":
                return self._picked(node, x, self._whole(inputs[1]))
            case "matmul":
                return arrays.matmul(*inputs)
            case "linear":
                matrix = sparse.kron(sparse.eye_array(self.count, dtype=int), node.detail)
                return arrays.linear(matrix, x, (self.count, *node.shape))
            case "log_softmax":
                return arrays.log_softmax(x, [axis + 1 for axis in node.detail])
            case "cumsum" | "cumprod":
                running = arrays.cumsum if node.kind == "cumsum" else arrays.cumprod
                return running(x, node.detail[0] + 1)
            case "matrix" if node.function:
                return matrices.of_matrix(node.function, x)
        self.without_rule.append(node)
        return self._by_inner_axis(node, list(map(self._whole, inputs)))

    def _side_by_side(self, parts: list[Array]) -> Array:
        return np.hstack([part.reshape(self.count, -1) for part in parts])

    def _elementwise(self, node: Node, inputs: list[Node]) -> Node:
        shape = (self.count, *node.shape)
        inputs = [
            arrays.reshape(x, (x.shape[0], *[1] * (len(shape) - len(x.shape)), *x.shape[1:]))
            for x in inputs
        ]
        made = elementwise(node.op, *inputs)  # type: ignore[arg-type]
        is_masked = node.kind == "switch" and inputs[0].is_constant
        if is_masked and not made.is_constant and not made.bounds.finite:
            made = _without_unused(*(arrays.broadcast(x, shape) for x in inputs))
        return made if made.is_constant else restricted(made, node.bounds)

    def _picked(self, node: Node, x: Node, index: Node) -> Node:
        size, is_stacked = node.inputs[0].size, node.inputs[0] in self.known
        starts = self._starts(x, len(node.shape)) * is_stacked
        if index.is_constant:
            return arrays.take(x, starts + np.clip(index.value, 0, size - 1))
        first, offsets = node.detail if node.kind == "choose" else (0, np.arange(size))
        source = x if is_stacked else node.inputs[0]
        return choose(source, add(index, constant(starts)), Candidates(starts + first, offsets))

    def _by_inner_axis(self, node: Node, inputs: list[Node]) -> Node:
        """Any function serves, since it takes the new axis for more of the inner batch axis."""
        single, count = node.function, self.count
        assert single

        def function(*values: Array) -> Array:
            inner = max(x.shape[1] for x in values)
            values = tuple(np.broadcast_to(x, (len(x), inner, *x.shape[2:])) for x in values)
            result = single(*(x.reshape(len(x), inner * count, *x.shape[3:]) for x in values))
            return result.reshape(len(result), inner, count, *node.shape)

        op = Operation(
            "stacked",
            dependence=_within_each,
            smoothness="jump" if node.op.smoothness == "kink" else node.op.smoothness,
            is_periodic=node.op.is_periodic,
        )
        made = apply(op, function, inputs, node.bounds, key=node)
        made.cost = count * node.cost
        return made


def _within_each(of: Dependence, node: Node) -> Pattern:
    """Each of the stacked values may mix all the elements of its own inputs."""
    count = node.shape[0]
    each = sparse.eye_array(count, dtype=bool)
    first, *others = (
        of.mixed(sparse.kron(each, np.ones((1, x.size // count), bool), "csr").astype(bool), x)
        for x in node.inputs
    )
    owners = positions(node.shape) // (node.size // count)
    return of.rows(sparse.csr_array(sum(others, first)), owners)


def _without_unused(mask: Node, yes: Node, no: Node) -> Node:
    """A switch on data that computes each side only where it is used, and so not at any gap."""
    places = [np.flatnonzero(mask.value), np.flatnonzero(mask.value == 0)]
    parts = [arrays.selected(x, at) for x, at in zip((yes, no), places, strict=True) if len(at)]
    return arrays.take(arrays.join(parts), np.argsort(np.concatenate(places)).reshape(mask.shape))
