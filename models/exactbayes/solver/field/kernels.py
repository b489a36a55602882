"""The two loops over draws that NumPy does slowly. They serve every model, and are cached."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._numerics.compile import compiled_lean
from ...graph.node import Array

#: In units of a distribution's width, the edges of the bins to one side. They are an eighth apart
#: at the centre, and the last lies beyond every value.
_STEPS, _NEAR = 32, 16
_SIDE = np.r_[np.round(_STEPS * np.sinh(np.linspace(0.12, 2.4, 20))) / _STEPS, 7, 9, 12, _NEAR]
_SIDE = np.r_[_SIDE, 25, 45, 200, 4e3, 1e6, 1e26, 1e300]
EDGES = np.r_[-_SIDE[::-1], 0, _SIDE]
#: Near the centre all the edges are whole steps, so a table gives the bin.
_BIN_OF_STEP = np.searchsorted(EDGES, np.arange(-_NEAR, _NEAR, 1 / _STEPS), "right").astype(
    np.uint8
)


class SparseMap:
    """A fixed sparse matrix, applied along the last axis."""

    def __init__(self, matrix: Any) -> None:
        matrix = sparse.csr_array(matrix)
        self.size, self.count = matrix.shape[0], matrix.nnz
        starts, columns = (index.astype(np.uint32) for index in (matrix.indptr, matrix.indices))
        self._entries = starts, columns, matrix.data.astype(float)

    def add(self, result: Array, x: Array) -> Array:
        """The result must be contiguous, and ``x`` is broadcast against it."""
        if self.count:
            shape = (*result.shape[:-1], x.shape[-1])
            x = x if x.shape == shape else np.broadcast_to(x, shape)
            x = np.ascontiguousarray(x, float).reshape(-1, shape[-1])
            x.flags.writeable = False  # Numba would compile again for each value of this flag.
            _multiply(result.reshape(len(x), -1), x, *self._entries)
        return result

    def __call__(self, x: Array) -> Array:
        return self.add(np.zeros((*x.shape[:-1], self.size)), x)


@compiled_lean
def _multiply(result: Array, x: Array, starts: Array, columns: Array, entries: Array) -> None:
    # Four vectors at a time share each entry, and their sums do not wait for each other.
    whole = len(x) // 4 * 4
    for a in range(0, whole, 4):
        b, c, d = a + 1, a + 2, a + 3
        for row in range(result.shape[1]):
            of_a, of_b, of_c, of_d = result[a, row], result[b, row], result[c, row], result[d, row]
            for t in range(starts[row], starts[row + 1]):
                entry, column = entries[t], columns[t]
                of_a += entry * x[a, column]
                of_b += entry * x[b, column]
                of_c += entry * x[c, column]
                of_d += entry * x[d, column]
            result[a, row], result[b, row], result[c, row], result[d, row] = of_a, of_b, of_c, of_d
    for a in range(whole, len(x)):
        for row in range(result.shape[1]):
            total = result[a, row]
            for t in range(starts[row], starts[row + 1]):
                total += entries[t] * x[a, columns[t]]
            result[a, row] = total


@compiled_lean
def count(
    bins: Array,
    sums: Array,
    values: Array,
    places: Array,
    weights: Array,
    controls: Array,
    column: Array,
    frame: Array,
) -> None:
    """Add draws of some elements to their histograms, and to their first two moments.

    Each value counts by its weight, less its control. Both have a row for each draw, and
    ``column`` says which entry an element takes. ``places`` are the values on the scale of the
    bins. The rows of ``frame`` are the values' origin and inverse unit, the same for their places,
    and the range in those units within which a control is kept.
    """
    for d in range(len(values)):
        for e in range(values.shape[1]):
            weight, control = weights[d, column[e]], controls[d, column[e]]
            place, at = (places[d, e] - frame[2, e]) * frame[3, e], np.uint64(0)
            if -_NEAR < place < _NEAR - 1 / _STEPS:
                at = np.uint64(_BIN_OF_STEP[np.uint32((place + _NEAR) * _STEPS)])
            else:
                for edge in EDGES:
                    at += np.uint64(edge <= place)
            bins[e, at] += weight - control
            offset = (values[d, e] - frame[0, e]) * frame[1, e]
            # A draw of no weight may be anywhere, even at infinity.
            kept = min(max(offset, frame[4, e]), frame[5, e]) if control else 0.0
            offset = offset if weight else 0.0
            sums[0, e] += weight * offset - control * kept
            sums[1, e] += weight * offset * offset - control * kept * kept
