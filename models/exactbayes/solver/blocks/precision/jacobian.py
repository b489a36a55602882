"""The Jacobian of a node that is affine in a Gaussian block, and its share of the precision."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ....graph.dependence import Dependence
from ....graph.node import Array, Node, Program, Values, flat, split
from ....graph.operations.arrays import BLAS_COST, compact
from ....graph.terms import coefficients
from .cholesky import Elimination, pairs_by_row
from .products import Products, summing

#: A step so long that an affine node's intercept vanishes beside it, which leaves the exact slope.
_STEP = 2.0**480
#: Dense products are quicker than sparse ones past so many pairs of entries, and so many times
#: quicker for each. Both were measured.
_FEW_PAIRS, _DENSE_SPEED = 2e3, 40
#: Operations to gather and scale one entry.
_ENTRY_COST = 6


class Jacobian:
    """Entries have a row for each place in the pattern, and a column for each point (or one)."""

    def __init__(self, node: Node, unknowns: list[Node], dependence: Dependence) -> None:
        self.node, self.pattern = node, dependence(node)
        self.rows = np.repeat(np.arange(node.size), np.diff(self.pattern.indptr))
        self.columns = self.pattern.indices
        self.used = np.unique(self.columns)
        self.pair_count = float(np.sum(np.diff(self.pattern.indptr).astype(float) ** 2))
        #: Whether products are quicker as dense matrices.
        self.is_dense = (
            self.pair_count > _FEW_PAIRS + node.size * len(self.used) ** 2 / _DENSE_SPEED
        )
        colours = np.zeros(dependence.size, dtype=int)
        colours[self.used] = np.arange(len(self.used)) if self.is_dense else self._colours()
        seeds = np.zeros((1, colours.max() + 1, dependence.size))
        seeds[0, colours[self.used], self.used] = _STEP
        self._seeds = split(seeds, unknowns)
        self._at = colours[self.columns] * node.size + self.rows
        self._program, self._fixed = Program([node]), None
        self.is_fixed = all(c.is_constant for c in coefficients(node, frozenset(unknowns)) or [])
        cost, width = self._program.part(frozenset(unknowns))
        self.cost = 0.0 if self.is_fixed else seeds.shape[1] * cost + _ENTRY_COST * len(self.rows)
        self.width = 1 if self.is_fixed else seeds.shape[1] * width
        if self.is_fixed:
            self._fixed = self.entries({u: u.example for u in node.unknowns})

    def _colours(self) -> Array:
        """Unknowns of one colour never meet in a row, so one evaluation gives all their slopes.

        The colouring is that of Curtis, Powell and Reid (1974).
        """
        meet = sparse.csr_array(self.pattern.T @ self.pattern)
        colours = np.full(meet.shape[0], -1)
        for i in self.used:
            taken = colours[meet.indices[meet.indptr[i] : meet.indptr[i + 1]]]
            colours[i] = np.argmin(np.bincount(taken[taken >= 0], minlength=len(taken) + 1))
        return colours[self.used]

    def entries(self, outer: Values) -> Array:
        if self._fixed is not None:
            return self._fixed
        (value,) = self._program(outer | self._seeds)
        return np.take(value.reshape(len(value), -1), self._at, axis=1).T / _STEP

    def dense(self, entries: Array) -> Array:
        """The matrix at each point, with the columns in ``used``."""
        if self.is_fixed and "_dense" in vars(self):
            return self._dense
        matrix = np.zeros((entries.shape[1], self.node.size, len(self.used)))
        matrix[:, self.rows, np.searchsorted(self.used, self.columns)] = entries.T
        if self.is_fixed:
            self._dense: Array = matrix
        return matrix

    @cached_property
    def _transposed(self) -> Any:
        if self._fixed is None:
            return summing(self.columns, self.pattern.shape[1])
        parts = self._fixed[:, 0], self.columns, self.pattern.indptr
        return sparse.csr_array(sparse.csr_array(parts, shape=self.pattern.shape).T)

    def pull_back(self, entries: Array, vectors: Array) -> Array:
        """Jᵀv, as (unknowns, points), for ``vectors`` of shape (points, rows)."""
        if self.is_fixed and self.is_dense:
            result = np.zeros((self.pattern.shape[1], len(vectors)))
            result[self.used] = (vectors @ self.dense(entries)[0]).T
            return result
        return self._transposed @ (vectors.T if self.is_fixed else entries * vectors.T[self.rows])


class HessianTerm:
    """−(Lᵀ W R + Rᵀ W L): what the product Σ weight × left × right adds to the precision."""

    def __init__(self, weight: Node, left: Jacobian, right: Jacobian, order: Elimination) -> None:
        self._left, self._right = left, right
        pairs = np.diff(left.pattern.indptr).astype(float) @ np.diff(right.pattern.indptr)
        dense_pairs = left.node.size * len(left.used) * len(right.used) / _DENSE_SPEED
        self._is_dense = (left.is_dense or right.is_dense) and pairs > dense_pairs
        if self._is_dense:
            i, j = (grid.ravel() for grid in np.meshgrid(left.used, right.used, indexing="ij"))
        else:
            self._first, self._second = pairs_by_row(left.pattern, right.pattern)
            i, j = left.columns[self._first], right.columns[self._second]
        slots = self._pair_slots = order.slots(i, j)
        self.slots, target = np.unique(slots, return_inverse=True)
        # An entry and its mirror image share a slot, and the diagonal is its own mirror image.
        factors = np.where(slots < 0, 0, -1.0 - (i == j))
        self._into_slots = sparse.csr_array(summing(target, len(self.slots)).multiply(factors))
        self._by_weight: Any = None
        if self._is_dense:
            self.cost = len(i) * (4 + left.node.size * BLAS_COST)
            self.width = max(len(i), left.node.size * len(left.used))
        else:
            self._products = Products(target, self._first, self._second, factors)
            self.cost = self._products.cost + _ENTRY_COST * len(left.rows)
            self.width = max(len(self.slots), len(left.rows), len(right.rows))
        self._is_uniform = compact(weight).size == 1 or weight.is_constant
        self._is_constant = weight.is_constant
        if left.is_fixed and right.is_fixed and self._is_uniform:
            once = flat(weight.example)[0] if weight.is_constant else np.ones((1, weight.size))
            self._by_weight = self.entries(once, left.entries({}), right.entries({}))
            self.cost = self.width = len(self.slots)
        elif left.is_fixed and right.is_fixed and not self._is_dense:
            products = left.entries({})[self._first, 0] * right.entries({})[self._second, 0]
            by_row = summing(left.rows[self._first], weight.size).multiply(products).T
            self._by_weight = sparse.csr_array(self._into_slots @ by_row)
            self.cost, self.width = 2.0 * self._by_weight.nnz, len(self.slots)

    def entries(self, weights: Array, left: Array, right: Array) -> Array:
        """(slots, points), from weights of shape (points, rows) and the Jacobians' entries."""
        if self._by_weight is not None:
            if self._is_uniform:
                return self._by_weight if self._is_constant else self._by_weight * weights[:, 0]
            return self._by_weight @ weights.T
        if self._is_dense:
            a = self._left.dense(left)
            b = a if self._left is self._right else self._right.dense(right)
            products = (a * weights[..., None]).mT @ b
            return self._into_slots @ products.reshape(len(products), -1).T
        weighted = left * weights.T[self._left.rows]
        sums = np.zeros((len(self.slots), max(weighted.shape[1], right.shape[1])))
        return self._products.add(sums, weighted, right)

    def covariances(self, covariances: Array, left: Array, right: Array) -> Array:
        """(rows, points): of left with right in each row, from the covariances in the slots."""
        if self._is_dense:
            a, b = self._left.dense(left), self._right.dense(right)
            known = np.where(self._pair_slots < 0, 0, covariances[self._pair_slots].T)
            return np.vecdot(a @ known.reshape(-1, a.shape[2], b.shape[2]), b).T
        spread = np.zeros((len(left), covariances.shape[1]))
        spread = self._to_left.add(spread, right, covariances)
        return self._by_row @ (spread * left)

    @cached_property
    def _to_left(self) -> Products:
        return Products(self._first, self._second, self._pair_slots)

    @cached_property
    def _by_row(self) -> Any:
        return summing(self._left.rows, self._left.node.size)
