"""Elements that are the same function of the unknowns, so that each can be computed once.

This is value numbering (Cocke and Schwartz 1970), element by element: two elements get one label
if the same operation makes them from elements with the same labels. It reads the operations and the
constants, and never the values at a point.
"""

from collections.abc import Container, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from .node import Array, Node, Program, ancestors, constant
from .operations import arrays
from .operations.elementwise import add, is_elementwise

#: An odd multiplier that scatters bits well: 2⁶⁴ over the golden ratio (Knuth 1998, section 6.4).
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WORD = np.uint64(32)


def labels(node: Node) -> Array:
    """A whole number for each element, flat. Elements with equal labels are always equal.

    Labels count up from zero, in the order in which they first appear.
    """
    return Labels()(node).ravel()


class Labels:
    """Labels in each node's own shape, which are kept for nodes that share ancestors.

    ``known`` gives the labels of some nodes, such as an unknown whose elements are to count as one.
    """

    def __init__(self, known: dict[Node, Array] | None = None) -> None:
        self._known = dict(known or {})

    def __call__(self, node: Node) -> Array:
        for step in ancestors([node], self._known):
            if step not in self._known and (step is node or not step.is_constant):
                self._known[step] = self._of(step).reshape(step.shape)
        return self._known[node]

    def _of(self, node: Node) -> Array:
        if node.size == 1:
            return np.zeros(1, int)
        if node.is_constant:
            return _numbered(_bits(node.value))
        if is_elementwise(node):
            return self._of_elementwise(node)
        if arrays.is_reduction(node):
            # Every reduction is symmetric in its terms.
            return row_labels(np.sort(self._lines(node.inputs[0], node.detail), axis=1))
        match node.kind, node.inputs:
            case "take", [x]:
                return _numbered(self(x).ravel()[node.detail])
            case "join", parts:
                starts = {part: node.detail[k] for k, part in enumerate(parts)}
                return _numbered(np.concatenate([starts[x] + self(x).ravel() for x in parts]))
            case "matmul", [a, b]:
                last = len(a.shape) - 1
                return joint_labels([self._by_line(a, (last,)), self._by_line(b, (last - 1,))])
            case "log_softmax", [x]:
                return joint_labels([self._by_line(x, node.detail), self(x)])
            case "linear", [x]:
                entries = node.detail.tocoo()
                products = joint_labels([_bits(entries.data), self(x).ravel()[entries.col]])
                return group_labels(products, entries.row, node.size)
        return np.arange(node.size)

    def _of_elementwise(self, node: Node) -> Array:
        columns: list[Array] = []
        for x in sorted(node.inputs, key=lambda x: x.is_constant):
            own = self(x)
            if _count(own) == node.size:
                return np.arange(node.size)
            if own.any() and not any(np.array_equal(own, other) for other in columns):
                columns.append(own)
        if len(columns) > 1:
            return np.broadcast_to(joint_labels(columns), node.shape)
        return np.broadcast_to(columns[0] if columns else 0, node.shape)

    def _lines(self, x: Node, axes: tuple[int, ...]) -> Array:
        """What tells the elements apart, in a row for each line along some axes."""
        moved = np.moveaxis(
            _bits(x.value) if x.is_constant else self(x), axes, range(-len(axes), 0)
        )
        return moved.reshape(-1, np.prod([x.shape[axis] for axis in axes], dtype=int))

    def _by_line(self, x: Node, axes: tuple[int, ...]) -> Array:
        """A label for each line along some axes, which are kept at length one."""
        shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        return row_labels(self._lines(x, axes)).reshape(shape)


def _bits(values: Array) -> Array:
    """Whole numbers that are equal where the values are. They tell 0 from −0, as 1 / x does."""
    return values.view(np.int64) if values.dtype == float else values.astype(np.int64)


def _numbered(keys: Array) -> Array:
    return pd.factorize(keys.ravel())[0]


def _count(found: Array) -> int:
    return int(found.max(initial=-1)) + 1


def first_of_each(found: Array) -> Array:
    """Where each label first appears, for labels that count up in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(found), prepend=-1))


def row_labels(rows: Array) -> Array:
    """Labels for the rows of a matrix of whole numbers. A hash proposes, and the rows decide."""
    mixed = rows.astype(np.uint64)
    mixed += np.arange(rows.shape[1], dtype=np.uint64) * _SCATTER
    for _ in range(2):
        mixed ^= mixed >> _HALF_WORD
        mixed *= _SCATTER
    found = _numbered(mixed.sum(axis=1))
    if _count(found) == len(rows) or np.array_equal(rows, rows[first_of_each(found)[found]]):
        return found
    return _numbered(np.unique(rows, axis=0, return_inverse=True)[1])


def joint_labels(columns: Sequence[Array]) -> Array:
    """Labels that are equal where those of every array are. The arrays are broadcast."""
    stack = np.stack(np.broadcast_arrays(*columns))
    return row_labels(stack.reshape(len(columns), -1).T).reshape(stack.shape[1:])


def group_labels(members: Array, groups: Array, count: int) -> Array:
    """Labels for ``count`` groups, equal where they hold the same labels, each as often."""
    sizes = np.bincount(groups, minlength=count)
    members, starts = members[np.argsort(groups, kind="stable")], np.cumsum(sizes) - sizes
    within, order = np.zeros(count, int), np.argsort(sizes, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        rows = members[starts[alike, None] + np.arange(sizes[alike[0]])]
        within[alike] = row_labels(np.sort(rows, axis=1))
    return joint_labels([sizes, within])


def _zeros(nodes: list[Node]) -> dict[Node, Array]:
    """Which elements of each node are zero whatever the unknowns are. It may miss some."""
    known: dict[Node, Array] = {}
    for step in ancestors(nodes):
        found, inputs = np.zeros((), bool), [known[x] for x in step.inputs]
        match step.kind:
            case "constant":
                found = step.value == 0
            case "take":
                found = inputs[0].ravel()[step.detail]
            case "join":
                found = np.concatenate([x.ravel() for x in inputs])
            case "sum":
                found = inputs[0].all(axis=step.detail)
            case "linear":
                found = (abs(step.detail) @ ~inputs[0].ravel() == 0).reshape(step.shape)
            case "neg" | "weigh":
                found = inputs[0]
            case "add" | "sub":
                found = inputs[0] & inputs[1]
            case "mul" | "chain" if step.bounds.finite or step.kind == "chain":
                found = inputs[0] | inputs[1]
            case "switch" if step.inputs[0].is_constant:
                found = np.where(step.inputs[0].value, *inputs[1:])
        known[step] = np.broadcast_to(found, step.shape)
    return known


def merged(terms: dict[Node, Node]) -> dict[Node, Node]:
    """The same Σ weight × term, with equal elements computed once and unweighted ones not at all.

    A term that has neither stays as it is. Any other becomes a vector.
    """
    weights = {term: arrays.broadcast(weight, term.shape) for term, weight in terms.items()}
    labelled, zeros = Labels(), _zeros(list(weights.values()))
    unchanged, parts = {}, {}
    for term, weight in weights.items():
        used = np.flatnonzero(~zeros[weight])
        found = _numbered(labelled(term).ravel()[used]) if len(used) > 1 else 0 * used
        if _count(found) == term.size:
            unchanged[term] = weight
        elif len(used):
            parts[term] = used[first_of_each(found)], _added_up(weight, used, found, labelled)
    if not parts:
        return unchanged

    def taken(whole: Container[Node]) -> dict[Node, Node]:
        result = dict(unchanged)
        for term, (index, weight) in parts.items():
            part = arrays.selected(term, index, whole)
            result[part] = add(result[part], weight) if part in result else weight
        return result

    # Terms that each need most of a node do better to share it than to work out their own parts.
    choices = taken(set(ancestors(unchanged))), taken(terms)
    return min(choices, key=lambda choice: Program(choice).cost)


def _added_up(weight: Node, used: Array, targets: Array, labelled: Labels) -> Node:
    """The total of some weights for each target. Equal weights are computed once, too."""
    count = _count(targets)
    if weight.is_constant:
        return constant(np.bincount(targets, weight.value.ravel()[used], count))
    own = _numbered(labelled(weight).ravel()[used])
    distinct = arrays.selected(weight, used[first_of_each(own)])
    if count == len(used):
        return arrays.take(distinct, own)
    return arrays.linear(sparse.coo_array((np.ones(len(used)), (targets, own))), distinct, (count,))
