"""The Gaussian block: with log p = c + gᵀx − ½ xᵀQx, x is Normal(Q⁻¹g, Q⁻¹)."""

import numpy as np
from scipy import sparse, special

from ..errors import listed, refusal
from ..graph.node import Array, Node, Program, Values, by_point, flat, split
from ..structure.dependence import Dependence, TooDenseError
from ..structure.linearity import is_affine
from ..structure.plan import GaussianPart
from .block import Block, Conditional
from .elimination import Elimination, Factor, pairs_by_row, summing
from .laws import Law, Normal
from .orthogonal import Mended, Rows, is_affordable, mended
from .slopes import Curvature, Slope

#: The most unknowns in a block, and the most of them that may all be coupled to each other.
MOST_UNKNOWNS, MOST_COUPLED = 20_000, 2_100
#: A sum that is this share of its terms has seven digits left.
_CANCELLED = 1e-9


class GaussianBlock(Block):
    element_cost = 1

    def __init__(self, part: GaussianPart) -> None:
        self.variables, self._products = part.variables, part.products
        self.nodes = [variable.unknown for variable in part.variables]
        self.size = sum(node.size for node in self.nodes)
        self.description = "the Normal formula"
        too_large = refusal(
            f"its Gaussian block ({listed(v.name for v in self.variables)}) has {self.size:,} "
            f"unknowns, and the limit is {MOST_UNKNOWNS:,}, or 2,000 if all are coupled, with at "
            "most 50 million entries in a design matrix"
        )
        if self.size > MOST_UNKNOWNS:
            raise too_large
        self._dependence = Dependence(self.nodes)
        factors = list(dict.fromkeys(x for p in part.products for x in p[1:] if x is not None))
        try:
            patterns = {node: self._dependence(node) for node in factors}
        except TooDenseError:
            raise too_large from None
        if max([0, *(np.diff(p.indptr).max() for p in patterns.values())]) > MOST_COUPLED:
            raise too_large
        coupled = sparse.eye_array(self.size, dtype=bool)
        for _, left, right in part.products:
            if right is not None:
                coupled = coupled + _coupling(patterns[left], patterns[right])
        self.order = Elimination(coupled + coupled.T)
        if len(self.order.rest) > MOST_COUPLED:
            raise too_large
        self._slopes: dict[Node, Slope] = {}
        self._curvatures = [
            Curvature(weight, self.slope(left), self.slope(right), self.order) if right else None
            for weight, left, right in part.products
        ]
        self._factors = {node: self.slope(node) for node in factors}
        squares = {k: p for k, p in enumerate(part.products) if p.right is not None}
        self._rows = {k: Rows(p.weight, self.slope(p.left)) for k, p in squares.items()}
        is_sum_of_squares = all(p.right is p.left for p in squares.values())
        if not (is_sum_of_squares and is_affordable(list(self._rows.values()), self.size)):
            self._rows = {}
        self._weights, self._values = Program(p.weight for p in part.products), Program(factors)
        pieces: list[Elimination | Slope | Curvature] = [self.order, *self._slopes.values()]
        pieces += filter(None, self._curvatures)
        self.cost = (
            sum(piece.cost for piece in pieces) + 3 * self._values.share(self.unknowns)[0] + 1500
        )
        self.width = max(piece.width for piece in [self._weights, self._values, *pieces])

    def slope(self, node: Node) -> Slope:
        if node not in self._slopes:
            self._slopes[node] = Slope(node, self.nodes, self._dependence)
        return self._slopes[node]

    def has_law(self, node: Node) -> bool:
        if not is_affine(node, self.unknowns):
            return False
        try:
            self._dependence(node)
        except TooDenseError:
            return False
        return True

    def _precision(
        self, outer: Values, points: int
    ) -> tuple[Array, list[Array], dict[Node, Array]]:
        weights = [flat(weight)[:, 0] for weight in self._weights(outer)]
        slopes = {node: slope.entries(outer) for node, slope in self._factors.items()}
        precision = np.zeros((self.order.slot_count, points))
        for (_, left, right), weight, term in zip(
            self._products, weights, self._curvatures, strict=True
        ):
            if term is not None and right is not None:
                precision[term.slots] += term.entries(weight, slopes[left], slopes[right])
        return precision, weights, slopes

    def dense_precision(self, outer: Values) -> Array:
        slots = self.order.slots(*np.indices((self.size, self.size)))
        return np.append(self._precision(outer, 1)[0], 0)[slots]

    def given(self, outer: Values, points: int) -> Conditional:
        precision, weights, slopes = self._precision(outer, points)
        terms = [(rows, weights[k], slopes[rows.slope.node]) for k, rows in self._rows.items()]
        factor = mended(Factor(self.order, precision), self.order, terms)
        # One step of Newton's method lands on the mean. More recover the digits that it lost.
        mean = np.zeros((points, 1, self.size))
        for _ in range(4):
            whitened = factor.forward(self._gradient(outer, mean, weights, slopes)[:, None])
            mean = mean + factor.backward(whitened).T
            distance = np.sqrt((whitened**2).sum(axis=(0, 1)))
            if not (distance * factor.rounding > 1e-8).any():
                break
        return _Gaussian(self, outer, factor, mean)

    def _gradient(
        self, outer: Values, x: Array, weights: list[Array], slopes: dict[Node, Array]
    ) -> Array:
        results = self._values(outer | split(x, self.nodes))
        values = dict(zip(self._factors, (flat(value)[:, 0] for value in results), strict=True))
        gradient = np.zeros((self.size, len(x)))
        for (_, left, right), weight in zip(self._products, weights, strict=True):
            if right is None:
                sides = [(left, weight)]
            elif right is left:
                sides = [(left, 2 * weight * values[left])]
            else:
                sides = [(left, weight * values[right]), (right, weight * values[left])]
            for node, vectors in sides:
                gradient += self._slopes[node].pull_back(slopes[node], vectors)
        return gradient


def _coupling(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Which unknowns meet in a row. Where most do, it is quicker to say that all do."""
    if np.diff(left.indptr).astype(float) @ np.diff(right.indptr) < 1e8:
        return left.T @ right
    used = [
        sparse.csr_array(np.bincount(p.indices, minlength=p.shape[1])[None] > 0)
        for p in (left, right)
    ]
    return used[0].T @ used[1]


class _Gaussian(Conditional):
    def __init__(
        self, block: GaussianBlock, outer: Values, factor: Factor | Mended, mean: Array
    ) -> None:
        self._block, self._outer, self._factor, self._mean = block, outer, factor, mean
        self.centre = split(mean, block.nodes)
        # The mean is itself rounded, which puts it off the peak if the peak is narrow enough.
        off_peak = np.vecdot((np.finfo(float).eps * mean[:, 0]) ** 2, factor.diagonal.T) / 8
        self.rounding = 4 * factor.rounding + off_peak
        log_volume = (block.size * np.log(2 * np.pi) - factor.log_determinant) / 2
        self.log_volume = np.where(self.rounding < 0.03, log_volume, np.nan)

    def draw(self, uniforms: Array) -> tuple[Values, Array]:
        z = special.ndtri(uniforms)
        x = self._mean + self._factor.backward(z.T).T
        return split(x, self._block.nodes), -(z**2).sum(axis=2) / 2

    def law(self, node: Node) -> Law:
        slope, order, points = self._block.slope(node), self._block.order, len(self._mean)
        mean = by_point(Program([node])(self._outer | self.centre)[0], points)
        entries = slope.entries(self._outer)
        if slope.pair_count < node.size * (order.slot_count / 8 + 2) and not slope.is_dense:
            first, second = pairs_by_row(slope.pattern, slope.pattern)
            slots = order.slots(slope.columns[first], slope.columns[second])
            if (slots >= 0).all():
                terms = entries[first] * entries[second] * self._factor.covariances[slots]
                by_row = summing(slope.rows[first], node.size)
                variance = by_row @ terms
                # That of a difference between nearly equal unknowns is lost in this sum.
                if not (variance < _CANCELLED * (by_row @ np.abs(terms))).any():
                    return Normal(mean, np.sqrt(variance).T)
        return Normal(mean, np.sqrt(self._variance_by_solving(slope, entries)).T)

    def _variance_by_solving(self, slope: Slope, entries: Array) -> Array:
        """‖L⁻¹ j‖² for each row j of the Jacobian."""
        size, points, starts = self._block.size, len(self._mean), slope.pattern.indptr
        variance, step = np.empty((slope.node.size, points)), max(2**21 // (size * points), 1)
        for first in range(0, len(variance), step):
            last = min(first + step, len(variance))
            at = slice(starts[first], starts[last])
            rows = np.zeros((size, last - first, points))
            rows[slope.columns[at], slope.rows[at] - first] = entries[at]
            variance[first:last] = (self._factor.forward(rows) ** 2).sum(axis=0)
        return variance
