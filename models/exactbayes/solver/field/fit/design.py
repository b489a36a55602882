"""The predictors as a fixed matrix times some effects: η = B e + offset.

The effects are affine in the field, with slopes that may depend on the other unknowns, as σz does.
They are few beside the rows, so the rows are summed into a quadratic in them with B alone.
"""

from itertools import product
from math import prod

import numpy as np
from scipy import sparse

from ....graph.dependence import Dependence
from ....graph.duplicates import first_of_each, labels
from ....graph.node import Array, Node, Program, constant, substituted, unknown
from ....graph.operations import arrays
from ....graph.operations.arrays import BLAS_COST
from ...blocks.precision.cholesky import pairs_by_row
from ...blocks.precision.jacobian import Jacobian
from ..kernels import SparseMap

#: A column with more than this share of entries is quicker in a dense matrix.
_DENSE = 0.25


class Design:
    """Predictors have the shape (..., k, rows), and the matrices of rows (..., k, k, rows).

    A quadratic in the effects is Σ coefficient × e[first] × e[second], the squares coming first.
    """

    def __init__(self, predictors: list[Node], elements: Array) -> None:
        self._shape = k, rows = elements.shape
        self.effects, matrix, offset = _factorised(predictors, elements.ravel())
        size = self.effects.size
        self._offset = offset.reshape(k, rows) if offset.any() else None
        is_dense = np.bincount(matrix.indices, minlength=size) > _DENSE * rows
        self.dense_columns = np.flatnonzero(is_dense)
        self._dense = np.ascontiguousarray(matrix[:, self.dense_columns].toarray().T)
        thin = sparse.csr_array(matrix @ sparse.diags_array(1.0 * ~is_dense))
        thin.eliminate_zeros()
        #: For each row, its effects but for those of the dense columns.
        self.pattern = sum(abs(thin[a * rows : (a + 1) * rows]) for a in range(k))
        self._sparse, self._transposed = SparseMap(thin), SparseMap(thin.T)
        keys, cells, entries = _products(thin, matrix, is_dense, rows)
        i, j = (self.dense_columns[index] for index in np.tril_indices(len(self.dense_columns)))
        slots, at = np.unique(
            np.concatenate([np.arange(size), _key(i, j, size), keys]), return_inverse=True
        )
        self.first, self.second = slots % size, (slots // size + slots) % size
        self._dense_slots, self._doubling = at[size : size + len(i)], 2.0 - (i == j)
        into = sparse.coo_array((entries, (at[size + len(i) :], cells)), (len(slots), k * k * rows))
        self._into_slots, self._from_slots = SparseMap(into), SparseMap(into.T)
        #: Operations for the predictors of one draw, and for one quadratic.
        self.cost = k * rows + self._sparse.count + 2 * BLAS_COST * self._dense.size
        self.quadratic_cost = into.nnz + k * self._dense.size * (2 + BLAS_COST * len(self._dense))
        self.width = max(self._dense.size, k * k * rows, len(slots))

    def predictors(self, effects: Array) -> Array:
        eta = (
            effects[..., self.dense_columns].reshape(prod(effects.shape[:-1]), len(self._dense))
            @ self._dense
        )
        eta = self._sparse.add(eta, effects.reshape(len(eta), -1))
        eta = eta.reshape(*effects.shape[:-1], *self._shape)
        return eta if self._offset is None else eta + self._offset

    def quadratic(self, precision: Array, shift: Array) -> tuple[Array, Array]:
        """Σ shiftᵀη − ½ ηᵀ precision η, as the coefficients of the products and of the effects."""
        points, (k, rows) = len(shift), self._shape
        if self._offset is not None:
            shift = shift - (precision * self._offset).sum(axis=2)
        linear = self._transposed(shift.reshape(points, -1))
        linear[:, self.dense_columns] += shift.reshape(points, -1) @ self._dense.T
        coefficients = self._into_slots(precision.reshape(points, -1))
        dense = self._dense.reshape(-1, k, rows)
        weighted = np.einsum("pabr,jbr->pjar", precision, dense).reshape(-1, k * rows)
        block = (weighted @ self._dense.T).reshape(points, len(dense), len(dense))
        coefficients[:, self._dense_slots] += (
            self._doubling * block[:, *np.tril_indices(len(dense))]
        )
        return -coefficients / 2, linear

    def covariances(self, of_products: Array) -> Array:
        """Of each row's predictors, from those of the effects in each product."""
        points, (k, rows), count = len(of_products), self._shape, len(self._dense)
        result = self._from_slots(of_products).reshape(points, k, k, rows)
        block, (i, j) = np.empty((points, count, count)), np.tril_indices(count)
        block[:, i, j] = block[:, j, i] = of_products[:, self._dense_slots]
        spread = (block.reshape(points * count, count) @ self._dense).reshape(points, -1, k, rows)
        return result + np.einsum("pjar,jbr->pabr", spread, self._dense.reshape(-1, k, rows))


def _key(i: Array, j: Array, size: int) -> Array:
    """One number for a pair in either order, the least for a pair of equals."""
    return np.abs(i - j).astype(np.int64) * size + np.minimum(i, j)


def _products(
    thin: sparse.csr_array, whole: sparse.csr_array, is_dense: Array, rows: int
) -> tuple[Array, Array, Array]:
    """Each pair of entries in a row, unless both are dense: its key, its cell and its product."""
    k, found = whole.shape[0] // rows, []
    for a, b in product(range(k), repeat=2):
        left, right = thin[a * rows : (a + 1) * rows], whole[b * rows : (b + 1) * rows]
        first, second = pairs_by_row(left, right)
        i, j = left.indices[first], right.indices[second]
        row = np.repeat(np.arange(rows), np.diff(left.indptr))[first]
        entries, mixed = left.data[first] * right.data[second], is_dense[j]
        keys = _key(i, j, len(is_dense))
        found.append((keys, (a * k + b) * rows + row, entries))
        found.append((keys[mixed], (b * k + a) * rows + row[mixed], entries[mixed]))
    keys, cells, entries = map(np.concatenate, zip(*found, strict=True))
    return keys, cells, entries


def _factorised(predictors: list[Node], elements: Array) -> tuple[Node, sparse.csr_array, Array]:
    """The distinct effects, the matrix and the offset."""
    found, seen, waiting = [], set(), list(predictors)
    while waiting:
        if (node := waiting.pop()) in seen or node.is_constant:
            continue
        seen.add(node)
        if node.inputs and any(
            all(node.inputs[k].is_constant for k in fixed) for fixed in node.op.linear_given
        ):
            waiting.extend(node.inputs)
        else:
            found.append(node)
    joined = arrays.join([arrays.reshape(node, (node.size,)) for node in found])
    distinct = labels(joined)
    effects = unknown("the effects", np.zeros(distinct.max() + 1))
    places = np.split(distinct, np.cumsum([node.size for node in found]))
    changes = {
        node: arrays.take(effects, at.reshape(node.shape))
        for node, at in zip(found, places, strict=False)
    }
    everything = arrays.join([*substituted(predictors, changes), constant(np.zeros(1))])
    eta = arrays.take(everything, elements % everything.size)
    jacobian = Jacobian(eta, [effects], Dependence([effects]))
    parts = jacobian.entries({})[:, 0], jacobian.columns, jacobian.pattern.indptr
    offset = Program([eta])({effects: effects.example})[0].ravel()
    matrix = sparse.csr_array(parts, shape=jacobian.pattern.shape)
    return arrays.take(joined, first_of_each(distinct)), matrix, offset
