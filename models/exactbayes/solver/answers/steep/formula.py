"""Some elements of a node by themselves, so that each costs no more than its own share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...blocks.block import Block
from ...blocks.collapsed import Collapsed
from ...graph import arrays
from ...graph.algebra import is_elementwise, sub
from ...graph.node import Array, Node, ancestors, apply, constant
from ...integration.strategy import Integrated
from .steepness import sudden_operations

#: Operations that are followed back. A longer chain, as from a ``scan``, is taken whole.
_DEEPEST = 60
_COMPARISONS = ("lt", "le", "maximum", "minimum")
#: A step along a line that is far above rounding, and far below an sd.
_AHEAD = 1e-7
#: Operations that do nothing sudden where an input passes zero.
_LINEAR = ("add", "sub", "neg", "float")


def _in_source(node: Node, source: Node, index: Array) -> Array:
    """Which elements of an input some elements of an elementwise node are made from."""
    if source.size in (1, node.size):
        return index % source.size
    places = np.unravel_index(index, node.shape)
    return np.asarray(np.ravel_multi_index(places, source.shape, mode="wrap"))


def selected(node: Node, index: Array) -> Node:
    """``node.ravel()[index]``, with the selection moved as far back in the graph as it will go."""
    known: dict[tuple[Node, bytes], Node] = {}

    def select(node: Node, index: Array, depth: int) -> Node:
        key = node, index.tobytes()
        if key not in known:
            is_worth = node.size > len(index) and depth < _DEEPEST
            known[key] = (is_worth and moved(node, index, depth + 1)) or arrays.take(node, index)
        return known[key]

    def moved(node: Node, index: Array, depth: int) -> Node | None:
        if node.kind == "take":
            return select(node.inputs[0], node.detail.ravel()[index], depth)
        if node.kind == "join":
            owner = np.searchsorted(node.detail, index, side="right") - 1
            parts = [
                select(node.inputs[k], index[owner == k] - node.detail[k], depth)
                for k in np.unique(owner)
            ]
            return arrays.take(arrays.join(parts), np.argsort(np.argsort(owner, kind="stable")))
        if is_elementwise(node) and node.function:
            inputs = [
                arrays.reshape(x, (1,))
                if x.size == 1
                else select(x, _in_source(node, x, index), depth)
                for x in node.inputs
            ]
            part = apply(node.kind, node.function, inputs, node.bounds, node.detail, node)
            part.cost = node.cost * part.size / node.size
            return part
        if node.kind == "linear":
            return arrays.linear(node.detail[index], node.inputs[0], index.shape)
        if node.kind == "sum" and node.detail == (len(node.inputs[0].shape) - 1,):
            return arrays.reduce("sum", rows(node.inputs[0], index, depth), [1])
        if node.kind == "matmul" and len(node.shape) == 2:
            (a, b), (row, column) = node.inputs, np.unravel_index(index, node.shape)
            row, i = np.unique(row, return_inverse=True)
            column, j = np.unique(column, return_inverse=True)
            right = arrays.transpose(rows(arrays.transpose(b), column, depth))
            return arrays.take(arrays.matmul(rows(a, row, depth), right), i * len(column) + j)
        return None

    def rows(x: Node, index: Array, depth: int) -> Node:
        at = index[:, None] * x.shape[-1] + np.arange(x.shape[-1])
        return arrays.reshape(select(x, at.ravel(), depth), at.shape)

    return select(node, index, 0)


@dataclass(frozen=True)
class Leaf:
    """For each element of a formula, one element of a node."""

    node: Node
    index: Array
    #: The block that knows its law. Without one, it is known once the outer unknowns are.
    block: Block | None


@dataclass
class Formula:
    """A vector as elementwise operations on some leaves, for any element at any point."""

    #: The operations that may step, or bend sharply.
    sudden: set[Node]
    #: In order, a leaf, or an operation with the places of its inputs in this list.
    steps: list[Leaf | tuple[Node, list[int]]] = field(default_factory=list)

    @property
    def leaves(self) -> list[Leaf]:
        return [step for step in self.steps if isinstance(step, Leaf)]

    @property
    def random(self) -> list[Leaf]:
        return [leaf for leaf in self.leaves if leaf.block]

    def _values(self, leaves: list[Array]) -> list[Array]:
        values, waiting = [], iter(leaves)
        for step in self.steps:
            if isinstance(step, Leaf):
                values.append(next(waiting))
            else:
                assert step[0].function
                values.append(step[0].function(*(values[k] for k in step[1])))
        return values

    def __call__(self, leaves: list[Array]) -> Array:
        return self._values(leaves)[-1].astype(float)

    def bends(self, leaves: list[Array]) -> list[tuple[Node, Array]]:
        """In order, each nonlinear operation with an input at whose zero it may bend."""
        values, found = self._values(leaves), []
        for step in self.steps:
            if isinstance(step, Leaf) or step[0].kind in _LINEAR:
                continue
            node, inputs = step[0], [values[k] for k in step[1]]
            if node.kind in _COMPARISONS:
                found.append((node, np.subtract(*inputs, dtype=float)))
            elif node.kind != "mul" or all(x.unknowns for x in node.inputs):
                pairs = zip(node.inputs, inputs, strict=True)
                found += [(node, value) for x, value in pairs if x.unknowns and x.is_float]
        return found

    def signs(self, leaves: Callable[[Array], list[Array]], t: Array) -> Array:
        """A whole number that changes wherever a bend passes zero, or turns and so may touch it."""
        code = np.zeros(len(t), dtype=np.int64)
        here, ahead = self.bends(leaves(t)), self.bends(leaves(t + _AHEAD))
        for (node, bend), (_, later) in zip(here, ahead, strict=True):
            code = 5 * code + (bend < 0) + 2 * (later < bend) * (node in self.sudden)
        return code


def formula_of(node: Node, solved: Integrated) -> Formula | None:
    """With as few random leaves as can be.

    None if some leaf has no law that a block knows, or hides a sudden operation.
    """
    sudden = sudden_operations(solved, node, np.random.default_rng(0))[0]
    found = [
        _formula(node, solved.density, Formula(sudden), whole=whole) for whole in (False, True)
    ]
    usable = [
        formula
        for formula in found
        if formula and sudden.isdisjoint(ancestors(leaf.node for leaf in formula.leaves))
    ]
    return min(usable, key=lambda formula: len(formula.random), default=None)


def _formula(root: Node, density: Collapsed, formula: Formula, *, whole: bool) -> Formula | None:
    """With ``whole``, a sum of Gaussian unknowns is one leaf. Otherwise each unknown is."""
    places: dict[tuple[Node, bytes], int | None] = {}

    def owner(node: Node) -> Block | None:
        blocks = density.blocks_for(node.unknowns)
        return blocks[0] if len(blocks) == 1 and blocks[0].has_law(node) else None

    def visit(node: Node, index: Array, depth: int) -> int | None:
        if node.kind == "take":
            node, index = node.inputs[0], node.detail.ravel()[index]
        key = node, index.tobytes()
        if key not in places:
            step = made(node, index, depth + 1)
            places[key] = len(formula.steps) if step else None
            formula.steps += [step] if step else []
        return places[key]

    def made(node: Node, index: Array, depth: int) -> Leaf | tuple[Node, list[int]] | None:
        is_end = not is_elementwise(node) or depth > _DEEPEST
        if (is_end or whole) and (block := owner(node)):
            return Leaf(node, index, block)
        if is_end:
            return None if density.blocks_for(node.unknowns) else Leaf(node, index, None)
        inputs = node.inputs
        if whole and node.kind in ("lt", "le") and all(x.unknowns and x.is_float for x in inputs):
            gap = sub(*inputs)
            inputs = (gap, constant(0.0)) if owner(gap) else inputs
        found = [visit(x, _in_source(node, x, index), depth) for x in inputs]
        return None if None in found else (node, [k for k in found if k is not None])

    return None if visit(root, np.arange(root.size), 0) is None else formula
