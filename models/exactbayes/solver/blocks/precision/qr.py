"""The precision's factor by QR, at points where Cholesky's method has lost its digits.

A log density of −½ ‖Ax − b‖² has the
precision AᵀA, and forming that product loses twice the digits that A does. If groups lie a
millionth of the noise apart, the data's share of it is rounded away. With A = QR the factor is Rᵀ,
and the product is never formed (Golub 1965).
"""

from functools import cached_property

import numpy as np

from ...._numerics.chunks import chunks
from ....graph.node import Array, Node
from ....graph.operations import matrices
from ....graph.operations.arrays import compact
from .cholesky import CholeskyFactor, Elimination
from .jacobian import Jacobian

#: Rounding in Cholesky's factor beyond which QR is worth its cost.
_POOR = 1e-6
#: The most operations for one point's QR, about a millisecond's worth, and for the one that
#: shortens a fixed design.
_MOST_WORK, _MOST_ONCE = 5e6, 2e9


class DesignRows:
    """The rows of A that come from a sum of squares, Σ weight × node²."""

    def __init__(self, weight: Node, jacobian: Jacobian) -> None:
        self.jacobian, columns = jacobian, len(jacobian.used)
        #: With one weight for all, a fixed design can be replaced by its own R.
        is_uniform = jacobian.is_fixed and compact(weight).size == 1
        is_tall = 0 < columns < jacobian.node.size
        self._is_shortened = is_uniform and is_tall and jacobian.node.size * columns**2 < _MOST_ONCE
        self.count = columns if self._is_shortened else jacobian.node.size

    @cached_property
    def _shortened(self) -> Array:
        return np.linalg.qr(self.jacobian.dense(self.jacobian.entries({})), mode="r")

    def at(self, weights: Array, entries: Array, points: Array) -> Array:
        """(points, rows, the Jacobian's columns)."""
        roots = np.sqrt(-2 * (weights[points] if len(weights) > 1 else weights))[..., None]
        if self._is_shortened:
            return roots[:, :1] * self._shortened
        return roots * self.jacobian.dense(entries[:, points] if entries.shape[1] > 1 else entries)


def is_affordable(terms: list[DesignRows], size: int) -> bool:
    return size <= sum(term.count for term in terms) <= _MOST_WORK / size**2


def with_qr(
    factor: CholeskyFactor, order: Elimination, terms: list[tuple[DesignRows, Array, Array]]
) -> "CholeskyFactor | QRFactor":
    """From each term's rows, weights and Jacobian."""
    poor = np.flatnonzero(~(factor.rounding < _POOR) & np.isfinite(factor.diagonal).all(axis=0))
    if not len(poor) or not terms:
        return factor
    ends, parts = np.cumsum([rows.count for rows, _, _ in terms]), []
    for some in (poor[at] for at in chunks(len(poor), ends[-1] * order.size)):
        design = np.zeros((len(some), ends[-1], order.size))
        for (rows, weights, entries), end in zip(terms, ends, strict=True):
            design[:, end - rows.count : end, rows.jacobian.used] = rows.at(weights, entries, some)
        parts.append(np.linalg.qr(design, mode="r").mT)
    return QRFactor(factor, order, poor, np.concatenate(parts))


class QRFactor:
    """A ``CholeskyFactor`` that is replaced at some points by dense lower triangles."""

    def __init__(
        self, factor: CholeskyFactor, order: Elimination, points: Array, lower: Array
    ) -> None:
        self._factor, self._order, self._points = factor, order, points
        roots = lower.diagonal(axis1=1, axis2=2)
        self._inverse = matrices.lower_inverse(lower * np.sign(roots)[:, None])
        self.diagonal = factor.diagonal
        self.log_determinant, self.rounding = factor.log_determinant.copy(), factor.rounding.copy()
        self.log_determinant[points] = 2 * np.log(np.abs(roots)).sum(axis=1)
        lost = np.sqrt(factor.diagonal[:, points]).T / np.abs(roots)
        self.rounding[points] = np.finfo(float).eps * lost.sum(axis=1)

    def _with(self, result: Array, matrix: Array, b: Array) -> Array:
        at = self._points
        result[..., at] = (matrix @ b[..., at].transpose(2, 0, 1)).transpose(1, 2, 0)
        return result

    def forward(self, b: Array) -> Array:
        return self._with(self._factor.forward(b), self._inverse, b)

    def backward(self, z: Array) -> Array:
        return self._with(self._factor.backward(z), self._inverse.mT, z)

    @cached_property
    def covariances(self) -> Array:
        entries, size = self._factor.covariances, self._order.size
        slots = self._order.slots(*np.indices((size, size)))
        dense = self._inverse.mT @ self._inverse
        entries[np.ix_(slots[slots >= 0], self._points)] = dense[:, slots >= 0].T
        return entries
