"""Which elements of some unknowns each element of a node can depend on.

This is the propagation of sparsity patterns (Griewank and Walther 2008, chapter 7).
"""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from .node import Array, Node, ancestors, positions

#: A sparse Boolean matrix, with a row for each element of a node and a column for each unknown.
type Pattern = Any

#: Entries in one pattern, which keeps it to some hundreds of megabytes.
MOST_ENTRIES = 5e7
#: A pattern of independent elements has one entry a row, so a larger one is given up sooner.
_MOST_OWNED = 5e6


class TooDenseError(Exception):
    """A pattern would have more entries than were allowed."""


class Dependence:
    """Patterns for the unknowns laid end to end. None misses a dependence that exists.

    The public methods are the rules that operations name, and the steps that others are made of.
    """

    def __init__(self, unknowns: Sequence[Node], most_entries: float = MOST_ENTRIES) -> None:
        self._active, self._most = frozenset(unknowns), most_entries
        self.size = sum(node.size for node in unknowns)
        identity, start = sparse.eye_array(self.size, dtype=bool, format="csr"), 0
        self._known: dict[Node, Pattern] = {}
        for node in unknowns:
            self._known[node] = identity[start : start + node.size]
            start += node.size

    def __call__(self, node: Node) -> Pattern:
        if not node.unknowns & self._active:
            return sparse.csr_array((node.size, self.size), dtype=bool)
        for step in ancestors([node], self._known):
            if step not in self._known and step.unknowns & self._active:
                rule = step.op.dependence or Dependence.everything
                self._known[step] = sparse.csr_array(rule(self, step))
        return self._known[node]

    def everything(self, node: Node, inputs: Sequence[Node] = ()) -> Pattern:
        """Each element may mix all the elements of its inputs, or of some of them."""
        wholes = (self._merged(x, range(len(x.shape)))[0] for x in inputs or self._varying(node))
        return reduce(add, (self.rows(whole, np.zeros(node.size, int)) for whole in wholes))

    def elementwise(self, node: Node) -> Pattern:
        return reduce(add, (self._spread(self(x), x.shape, node) for x in self._varying(node)))

    def product(self, node: Node) -> Pattern:
        """An element that is multiplied by a constant zero depends on nothing."""
        pattern = self.elementwise(node)
        for factor in node.inputs:
            if factor.is_constant and not factor.value.all():
                kept = np.broadcast_to(factor.value != 0, node.shape).reshape(-1, 1)
                pattern = sparse.csr_array(pattern.multiply(kept))
                pattern.eliminate_zeros()
        return pattern

    def along_axes(self, node: Node) -> Pattern:
        """It mixes the elements along the axes in its ``detail``, which it may keep or drop."""
        (x,), axes = node.inputs, node.detail
        pattern, shape = self._merged(x, axes)
        return self._spread(pattern, shape, node) if node.shape == x.shape else pattern

    def running(self, node: Node) -> Pattern:
        """Each element depends on those before it along one axis."""
        (x,), (axis,) = node.inputs, node.detail
        self._allow(x.size * x.shape[axis] / 2)
        earlier = sparse.csr_array(np.tri(x.shape[axis], dtype=bool))
        return self.mixed(_along(earlier, x.shape, axis), x)

    def matrix_product(self, node: Node) -> Pattern:
        parts = []
        for side, (x, other) in enumerate([node.inputs, node.inputs[::-1]]):
            axis = len(x.shape) - 1 - side
            if x not in self._known:
                continue
            if other.is_constant and other.size == np.prod(other.shape[-2:]):
                entries = other.value.reshape(other.shape[-2:]) != 0
                mixing = sparse.csr_array(entries if side else entries.T)
                parts.append(self.mixed(_along(mixing, x.shape, axis), x))
            else:
                parts.append(self._spread(*self._merged(x, [axis]), node))
        return reduce(add, parts)

    def rows(self, pattern: Pattern, index: Array) -> Pattern:
        self._allow(np.diff(pattern.indptr)[index].sum())
        return pattern[index.ravel()]

    def mixed(self, mixing: Any, x: Node) -> Pattern:
        """That of a sparse Boolean matrix times the flattened ``x``."""
        self._allow(np.minimum(mixing @ np.diff(self(x).indptr), self.size).sum())
        return mixing @ self(x)

    def _varying(self, node: Node) -> list[Node]:
        return [source for source in node.inputs if source in self._known]

    def _merged(self, x: Node, axes: Any) -> tuple[Pattern, tuple[int, ...]]:
        """The union along some axes, and its shape with those axes kept."""
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        target = np.broadcast_to(positions(shape), x.shape).ravel()
        merge = sparse.csr_array((np.ones(x.size, bool), (target, np.arange(x.size))))
        return merge @ self(x), shape

    def _spread(self, pattern: Pattern, shape: tuple[int, ...], node: Node) -> Pattern:
        if shape == node.shape:
            return pattern
        return self.rows(pattern, np.broadcast_to(positions(shape), node.shape))

    def _allow(self, entries: float) -> None:
        if entries > self._most:
            raise TooDenseError


def _along(mixing: Any, shape: tuple[int, ...], axis: int) -> Any:
    """The matrix that applies ``mixing`` along one axis of a flattened array."""
    before, after = (
        sparse.eye_array(np.prod(part, dtype=int), dtype=bool)
        for part in (shape[:axis], shape[axis + 1 :])
    )
    return sparse.kron(sparse.kron(before, mixing, "csr"), after, "csr").astype(bool)


def owners(
    terms: Sequence[Node], unknown: Node, most_entries: float = _MOST_OWNED
) -> list[Array] | None:
    """For each element of each term, the one element of the unknown that it depends on, or −1.

    None if some element depends on two, so that the unknown's elements are not independent.
    """
    dependence = Dependence([unknown], most_entries)
    found = []
    for term in terms:
        try:
            pattern = dependence(term)
        except TooDenseError:
            return None
        counts = np.diff(pattern.indptr)
        if counts.max(initial=0) > 1:
            return None
        found.append(np.full(term.size, -1))
        found[-1][counts == 1] = pattern.indices
    return found
