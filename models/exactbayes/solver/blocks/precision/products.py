"""Sums of products with one sparse pattern, at many points at once."""

from typing import Any

import numpy as np
from scipy import sparse

from ...._numerics.compile import compiled
from ....graph.node import Array

#: With fewer products than this, NumPy is quick enough that nothing need be compiled.
_FEW = 1000
#: Measured operations for one product, in NumPy and compiled.
_PLAIN_COST, _COMPILED_COST = 6, 0.6


def summing(index: Array, size: int) -> Any:
    """The sparse matrix that adds each row of an array into the row given by ``index``."""
    entries = np.ones(len(index)), (index, np.arange(len(index)))
    return sparse.csr_array(entries, shape=(size, len(index)))


class Products:
    """result[target] += scale × a[first] × b[second], for each entry of those four lists."""

    def __init__(
        self, target: Array, first: Array, second: Array, scale: Array | float = 1.0
    ) -> None:
        self._lists = [np.array(x, np.uint64) for x in (target, first, second)]
        self._scale = np.array(np.broadcast_to(scale, len(target)), float)
        self._is_compiled = len(target) > _FEW
        self.cost = len(target) * (_COMPILED_COST if self._is_compiled else _PLAIN_COST)
        if not self._is_compiled:
            self._targets, places = np.unique(target, return_inverse=True)
            self._into = sparse.csr_array(summing(places, len(self._targets)) * self._scale)

    def add(self, result: Array, a: Array, b: Array) -> Array:
        """The points lie along the last axis, and ``a`` may have only one.

        ``b`` and the result, which must be contiguous, may have columns before the points. They may
        be one array, if no row of it is both read and written.
        """
        if self._is_compiled:
            b = np.broadcast_to(b, (len(b), *result.shape[1:])) if b is not result else b
            a, b = (np.require(x, float, ["C", "W"]).reshape(len(x), -1) for x in (a, b))
            _accumulate(result.reshape(len(result), -1), a, b, self._scale, *self._lists)
        elif len(self._scale):
            _, first, second = self._lists
            terms = (a[:, None] if b.ndim > a.ndim else a)[first] * b[second]
            sums = self._into @ terms.reshape(len(terms), -1)
            result[self._targets] += sums.reshape(-1, *terms.shape[1:])
        return result


@compiled
def _accumulate(
    result: Array, a: Array, b: Array, scale: Array, target: Array, first: Array, second: Array
) -> None:
    # Unsigned indices need no test for wrapping round, which would keep the loops from vectorising.
    width, points = np.uint64(result.shape[1]), np.uint64(a.shape[1])
    for t in range(len(target)):
        k, i, j, factor = target[t], first[t], second[t], scale[t]
        if points == 1:
            factor *= a[i, 0]
            for c in range(width):
                result[k, c] += factor * b[j, c]
        else:
            for column in range(width // points):
                start = column * points
                for p in range(points):
                    result[k, start + p] += factor * a[i, p] * b[j, start + p]
