"""Cholesky's factorisation of many sparse matrices with one pattern.

Unknowns that share no entry, such as the groups' effects or every other state of a random walk, are
eliminated together, so a few rounds of array operations serve all of them at all the points. What
is left is factorised as a dense matrix. The order is that of multiple minimum degree (Liu 1985).

Arrays here have the points along their last axis.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ....graph.node import Array
from ....graph.operations import matrices
from ....graph.operations.arrays import BLAS_COST
from .products import Products

#: Up to this size, a stack of inverses is quicker than solving with one matrix at a time.
_SMALL = 128
#: The rounds end with so few unknowns left, or once one takes less than this share of them.
_FEW, _LEAST_SHARE = 16, 0.01
#: A pivot with more neighbours than this fills in so much that the dense factor is quicker.
_MOST_NEIGHBOURS = 100
#: Measured operations for a sparse entry, and for the cube of the dense part's size.
_SPARSE_COST, _DENSE_COST = 10, 1 / 60


def pairs_by_row(left: Any, right: Any) -> tuple[Array, Array]:
    """Every pair of an entry of ``left`` and an entry of ``right`` in the same row."""
    lengths = np.diff(left.indptr)
    repeats = np.repeat(np.diff(right.indptr), lengths)
    first = np.repeat(np.arange(left.nnz), repeats)
    offset = np.arange(len(first)) - np.repeat(repeats.cumsum() - repeats, repeats)
    return first, np.repeat(right.indptr[:-1], lengths)[first] + offset


@dataclass(frozen=True)
class _Round:
    """Pivots that are eliminated together. An edge joins a pivot to an unknown that remains."""

    pivots: Array
    owner: Array
    diagonal_slots: Array
    edge_slots: Array
    #: What the pairs of each pivot's edges take from the slots that join their neighbours.
    update: Products
    #: The steps of substitution, and those of Takahashi's recursion for edges and for pivots.
    forward: Products
    backward: Products
    to_edges: Products
    to_pivots: Products


class Elimination:
    """The order of elimination for a symmetric pattern, and the slots that hold the entries."""

    def __init__(self, pattern: Any) -> None:
        self.size = pattern.shape[0]
        chosen, self.rest = _choose_rounds(sparse.csr_array(pattern, dtype=bool))
        self._place = np.full(self.size, -1)
        self._place[self.rest] = np.arange(len(self.rest))
        keys = [np.zeros(0, dtype=int)]
        for pivots, edges in chosen:
            owners = np.repeat(pivots, np.diff(edges.indptr))
            keys += [self._key(pivots, pivots), self._key(owners, edges.indices)]
        self._keys = np.sort(np.concatenate(keys))
        self.dense_start = len(self._keys)
        self.slot_count = self.dense_start + len(self.rest) ** 2
        self.rounds = [self._round(*each) for each in chosen]
        self.diagonal_slots = self.slots(np.arange(self.size), np.arange(self.size))
        self.cost = _SPARSE_COST * self.slot_count + _DENSE_COST * len(self.rest) ** 3
        self.cost += sum(each.update.cost for each in self.rounds)
        #: Operations to solve for one vector.
        self.solving_cost = _SPARSE_COST * self.size + BLAS_COST * 2 * len(self.rest) ** 2
        self.solving_cost += sum(each.backward.cost for each in self.rounds)
        self.width = self.slot_count

    def _key(self, i: Array, j: Array) -> Array:
        return np.maximum(i, j).astype(np.int64) * self.size + np.minimum(i, j)

    def slots(self, i: Array, j: Array) -> Array:
        """Where the entries (i, j) and (j, i) are kept, or −1 for those outside the pattern."""
        a, b, keys = self._place[i], self._place[j], self._key(i, j)
        dense = self.dense_start + np.maximum(a, b) * len(self.rest) + np.minimum(a, b)
        at = np.searchsorted(self._keys, keys)
        found = np.where(np.append(self._keys, -1)[at] == keys, at, -1)
        return np.where((a >= 0) & (b >= 0), dense, found)

    def _round(self, pivots: Array, edges: Any) -> _Round:
        owner, neighbour = np.repeat(np.arange(len(pivots)), np.diff(edges.indptr)), edges.indices
        first, second = pairs_by_row(edges, edges)
        pair_slots = self.slots(neighbour[first], neighbour[second])
        diagonal_slots, edge_slots = (
            self.slots(pivots, pivots),
            self.slots(pivots[owner], neighbour),
        )
        once, each = first >= second, np.arange(len(owner))
        return _Round(
            pivots,
            owner,
            diagonal_slots,
            edge_slots,
            update=Products(pair_slots[once], first[once], edge_slots[second[once]], -1),
            forward=Products(neighbour, each, pivots[owner], -1),
            backward=Products(pivots[owner], each, neighbour, -1),
            to_edges=Products(edge_slots[first], second, pair_slots, -1),
            to_pivots=Products(diagonal_slots[owner], each, edge_slots, -1),
        )


def _choose_rounds(graph: Any) -> tuple[list[tuple[Array, Any]], Array]:
    """Each round's pivots with their rows of neighbours, and the unknowns that are left."""
    remaining, rounds = np.ones(graph.shape[0], dtype=bool), []
    while (count := np.count_nonzero(remaining)) > _FEW:
        graph = sparse.csr_array(sparse.triu(graph, 1) + sparse.tril(graph, -1))
        degree = np.diff(graph.indptr)
        limit = min(2 * degree[remaining].min() + 4, count / 4, _MOST_NEIGHBOURS)
        free = remaining & (degree <= limit)
        chosen = []
        for i in np.flatnonzero(free)[np.argsort(degree[free], kind="stable")]:
            if free[i]:
                chosen.append(i)
                free[graph.indices[graph.indptr[i] : graph.indptr[i + 1]]] = False
        if len(chosen) < max(2, count * _LEAST_SHARE):
            break
        pivots = np.array(chosen)
        edges = graph[pivots]
        rounds.append((pivots, edges))
        remaining[pivots] = False
        keep = sparse.diags_array(remaining, dtype=bool)
        graph = keep @ (graph + edges.T @ edges) @ keep
        graph.eliminate_zeros()
    return rounds, np.flatnonzero(remaining)


class CholeskyFactor:
    """Q = L Lᵀ at each point, from Q's entries in their slots, which are overwritten."""

    def __init__(self, order: Elimination, entries: Array) -> None:
        self._order, diagonal = order, entries[order.diagonal_slots]
        self.diagonal = diagonal
        self._pivots, self._multipliers = np.empty_like(diagonal), []
        for each in order.rounds:
            pivots = self._pivots[each.pivots] = entries[each.diagonal_slots]
            self._multipliers.append(entries[each.edge_slots] / pivots[each.owner])
            each.update.add(entries, self._multipliers[-1], entries)
        size = len(order.rest)
        dense = entries[order.dense_start :].T.reshape(entries.shape[1], size, size)
        self._dense = matrices.cholesky(dense)
        self._pivots[order.rest] = self._dense.diagonal(axis1=1, axis2=2).T ** 2
        self.log_determinant = np.log(self._pivots).sum(axis=0)
        #: A pivot that is a small difference of large numbers has lost this share of its value.
        self.rounding = np.finfo(float).eps * (diagonal / self._pivots).sum(axis=0)

    @cached_property
    def _dense_inverse(self) -> Array:
        return matrices.lower_inverse(self._dense)

    def _dense_solve(self, b: Array, transposed: bool) -> Array:
        stack = b.transpose(2, 0, 1)
        if len(b) <= _SMALL:
            solved = (self._dense_inverse.mT if transposed else self._dense_inverse) @ stack
        else:
            solve = partial(linalg.lapack.dtrtrs, trans=not transposed)
            pairs = zip(self._dense, stack, strict=True)
            solved = np.array([solve(factor.T, rhs)[0] for factor, rhs in pairs])
        return solved.transpose(1, 2, 0)

    def forward(self, b: Array) -> Array:
        """L⁻¹ b, for ``b`` of shape (unknowns, columns, points)."""
        b = b.copy()
        for each, multipliers in zip(self._order.rounds, self._multipliers, strict=True):
            each.forward.add(b, multipliers, b)
            b[each.pivots] /= np.sqrt(self._pivots[each.pivots, None])
        b[self._order.rest] = self._dense_solve(b[self._order.rest], transposed=False)
        return b

    def backward(self, z: Array) -> Array:
        """L⁻ᵀ z."""
        x = z.copy()
        x[self._order.rest] = self._dense_solve(z[self._order.rest], transposed=True)
        for each, multipliers in zip(
            self._order.rounds[::-1], self._multipliers[::-1], strict=True
        ):
            x[each.pivots] /= np.sqrt(self._pivots[each.pivots, None])
            each.backward.add(x, multipliers, x)
        return x

    @cached_property
    def covariances(self) -> Array:
        """The entries of Q⁻¹ in the slots, by the recursion of Takahashi, Fagan and Chen (1973)."""
        order, points = self._order, self._pivots.shape[1]
        entries = np.zeros((order.slot_count, points))
        dense = self._dense_inverse.mT @ self._dense_inverse
        entries[order.dense_start :] = dense.reshape(points, -1).T
        for each, multipliers in zip(order.rounds[::-1], self._multipliers[::-1], strict=True):
            each.to_edges.add(entries, multipliers, entries)
            entries[each.diagonal_slots] = 1 / self._pivots[each.pivots]
            each.to_pivots.add(entries, multipliers, entries)
        return entries
