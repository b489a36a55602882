"""The Gaussian block: with log p = c + gᵀx − ½ xᵀQx, x is Normal(Q⁻¹g, Q⁻¹)."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from ..._core.refusals import listed, refusal
from ..._numerics.chunks import chunks
from ...graph.dependence import Dependence, TooDenseError
from ...graph.node import (
    CALL_COST,
    Array,
    Node,
    Program,
    Values,
    by_point,
    constant,
    flat,
    positions,
    split,
    substituted,
    unknown,
)
from ...graph.operations import arrays
from ...graph.operations.elementwise import div, elementwise, mul
from ...graph.reading.model import ModelGraph, Variable
from ...graph.terms import WeightedTerms, is_affine
from .block import Block, BlockDraws, Conditional, Part
from .laws import Law, Normal
from .precision.cholesky import CholeskyFactor, Elimination, pairs_by_row
from .precision.jacobian import HessianTerm, Jacobian
from .precision.products import summing
from .precision.qr import DesignRows, QRFactor, is_affordable, with_qr

#: The most unknowns in a block, and the most of them that may all be coupled to each other. The
#: second leaves room for a few hyperparameters beside the 2,000 that the manual promises.
MOST_UNKNOWNS, MOST_COUPLED = 20_000, 2_100
#: A sum that is this share of its terms has seven digits left.
_CANCELLED = 1e-9
#: Steps of iterative refinement, and the error in sds at which they stop (Higham 2002, chapter
#: 12).
_REFINEMENTS, _REFINED = 4, 1e-8
#: Rounding in a log normaliser beyond which it is no answer: more than a solution's worst error.
_MOST_ROUNDING = 0.03
#: Pairs of entries beyond which it is quicker to take all the unknowns of two factors as coupled.
_MOST_PAIRS = 1e8
#: Takahashi's recursion beats solving while a row has fewer pairs than this share of the slots.
_SPARSE_SHARE = 1 / 8
#: The nodes whose pairs of entries are kept from one batch of points to the next. Arbitrary.
_KEPT_PAIRS = 16
#: A preconditioner is dense, so only a block up to this size gets one.
_MOST_PRECONDITIONED = 150
#: Condition numbers of the precision: one that is good, one that costs half the digits, the most
#: that ``eigh`` can resolve, and one past which columns are collinear to within their own rounding.
_GOOD, _POOR, _RESOLVED, _HOPELESS = 100, 1e8, 1e13, 1e22


class Product(NamedTuple):
    """Σ weight × left × right, with both factors affine. Without ``right`` the term is linear."""

    weight: Node
    left: Node
    right: Node | None


@dataclass(frozen=True)
class GaussianPart(Part):
    """Variables in which the log density is quadratic."""

    products: list[Product]
    can_join = True

    @classmethod
    def recognise(cls, variables: list[Variable], terms: WeightedTerms) -> Self | None:
        if any(variable.is_discrete for variable in variables):
            return None
        active, products = frozenset(variable.unknown for variable in variables), []
        for term, weight in terms.items():
            match term.kind, term.inputs:
                case "sqr", [x]:
                    product = _square(weight, x, active)
                case "mul", [a, b]:
                    product = Product(weight, *(arrays.broadcast(x, term.shape) for x in (a, b)))
                case "matmul", [a, b]:
                    right = arrays.matmul(weight, arrays.transpose(b))
                    left = arrays.broadcast(a, right.shape)
                    product = Product(
                        arrays.broadcast(elementwise("add", 1, 0), left.shape), left, right
                    )
                case _:
                    product = Product(weight, term, None)
            if not all(is_affine(x, active) for x in product[1:] if x is not None):
                return None
            products.append(product)
        return cls(variables, terms, products)

    def block(self, graph: ModelGraph) -> Block:
        plain = GaussianBlock(self)
        return (plain.size <= _MOST_PRECONDITIONED and _preconditioned(self, plain)) or plain


def _square(weight: Node, x: Node, active: frozenset[Node]) -> Product:
    """Scales move into the weight, so that the slope is fixed wherever it can be."""
    while x.kind in ("mul", "div"):
        fixed = [not source.unknowns & active for source in x.inputs]
        if not (fixed[1] or (fixed[0] and x.kind == "mul")):
            break
        inner, scale = x.inputs if fixed[1] else x.inputs[::-1]
        weight = (mul if x.kind == "mul" else div)(weight, elementwise("sqr", scale))
        x = arrays.broadcast(inner, x.shape)
    return Product(weight, x, x)


class GaussianBlock(Block):
    description, element_cost = "the Normal formula", 1

    def __init__(self, part: GaussianPart, most: int = MOST_UNKNOWNS) -> None:
        super().__init__(part)
        self._products = part.products
        self.nodes = [variable.unknown for variable in part.variables]
        too_large = refusal(
            f"its Gaussian block ({listed(v.name for v in self.variables)}) has {self.size:,} "
            f"unknowns, and the limit is {most:,}, or 2,000 if all are coupled, with at "
            "most 50 million entries in a design matrix"
        )
        if self.size > most:
            raise too_large
        self.dependence = Dependence(self.nodes)
        factors = list(dict.fromkeys(x for p in part.products for x in p[1:] if x is not None))
        try:
            patterns = {node: self.dependence(node) for node in factors}
        except TooDenseError:
            raise too_large from None
        if max([0, *(np.diff(p.indptr).max() for p in patterns.values())]) > MOST_COUPLED:
            raise too_large
        coupled = sparse.eye_array(self.size, dtype=bool)
        for _, left, right in part.products:
            if right is not None:
                coupled = coupled + _coupling(patterns[left], patterns[right])
        #: The pattern of the precision.
        self.coupled = sparse.csr_array(coupled + coupled.T)
        self.order = Elimination(self.coupled)
        if len(self.order.rest) > MOST_COUPLED:
            raise too_large
        self._jacobians: dict[Node, Jacobian] = {}
        self.pairs = lru_cache(_KEPT_PAIRS)(self._find_pairs)
        self._hessians = [
            HessianTerm(weight, self.jacobian(left), self.jacobian(right), self.order)
            if right
            else None
            for weight, left, right in part.products
        ]
        self._factors = {node: self.jacobian(node) for node in factors}
        squares = {k: p for k, p in enumerate(part.products) if p.right is not None}
        self._rows = {k: DesignRows(p.weight, self.jacobian(p.left)) for k, p in squares.items()}
        is_sum_of_squares = all(p.right is p.left for p in squares.values())
        if not (is_sum_of_squares and is_affordable(list(self._rows.values()), self.size)):
            self._rows = {}
        self._weights, self._values = Program(p.weight for p in part.products), Program(factors)
        pieces: list[Elimination | Jacobian | HessianTerm] = [self.order, *self._jacobians.values()]
        pieces += filter(None, self._hessians)
        of_values = 3 * self._values.part(self.unknowns)[0]
        self.cost = sum(piece.cost for piece in pieces) + of_values + CALL_COST
        self.width = max(piece.width for piece in [self._weights, self._values, *pieces])

    def jacobian(self, node: Node) -> Jacobian:
        if node not in self._jacobians:
            self._jacobians[node] = Jacobian(node, self.nodes, self.dependence)
        return self._jacobians[node]

    def _find_pairs(self, node: Node) -> tuple[Array, Array, Array, Any] | None:
        """The pairs of entries in each row of its Jacobian, their slots, and their sum by row.

        None if its variances are not to be had cheaply from the covariances in the slots.
        """
        jacobian = self.jacobian(node)
        most = node.size * (self.order.slot_count * _SPARSE_SHARE + 2)
        if jacobian.is_dense or jacobian.pair_count >= most:
            return None
        first, second = pairs_by_row(jacobian.pattern, jacobian.pattern)
        slots = self.order.slots(jacobian.columns[first], jacobian.columns[second])
        by_row = summing(jacobian.rows[first], node.size)
        return (first, second, slots, by_row) if (slots >= 0).all() else None

    def has_law(self, node: Node) -> bool:
        if not is_affine(node, self.unknowns):
            return False
        try:
            self.dependence(node)
        except TooDenseError:
            return False
        return True

    def _precision(
        self, outer: Values, points: int
    ) -> tuple[Array, list[Array], dict[Node, Array]]:
        weights = [flat(weight)[:, 0] for weight in self._weights(outer)]
        jacobians = {node: jacobian.entries(outer) for node, jacobian in self._factors.items()}
        precision = np.zeros((self.order.slot_count, points))
        for (_, left, right), weight, term in zip(
            self._products, weights, self._hessians, strict=True
        ):
            if term is not None and right is not None:
                precision[term.slots] += term.entries(weight, jacobians[left], jacobians[right])
        return precision, weights, jacobians

    def dense_precision(self, outer: Values) -> Array:
        slots = self.order.slots(*np.indices((self.size, self.size)))
        return np.append(self._precision(outer, 1)[0], 0)[slots]

    def given(self, outer: Values, points: int) -> "GaussianConditional":
        precision, weights, jacobians = self._precision(outer, points)
        terms = [
            (rows, weights[k], jacobians[rows.jacobian.node]) for k, rows in self._rows.items()
        ]
        factor = with_qr(CholeskyFactor(self.order, precision), self.order, terms)
        # One step of Newton's method lands on the mean. More recover the digits that it lost.
        mean = np.zeros((points, 1, self.size))
        for _ in range(_REFINEMENTS):
            whitened = factor.forward(self._gradient(outer, mean, weights, jacobians)[:, None])
            mean = mean + factor.backward(whitened).T
            distance = np.sqrt((whitened**2).sum(axis=(0, 1)))
            if not (distance * factor.rounding > _REFINED).any():
                break
        return GaussianConditional(self, outer, factor, mean, jacobians)

    def covariances(self, k: int, given: "GaussianConditional") -> Array:
        """(points, rows): of the two factors of the k-th product."""
        (_, left, right), term = self._products[k], self._hessians[k]
        assert right is not None
        assert term is not None
        entries = given.jacobians[left], given.jacobians[right]
        return term.covariances(given.factor.covariances, *entries).T

    def _gradient(
        self, outer: Values, x: Array, weights: list[Array], jacobians: dict[Node, Array]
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
                gradient += self._jacobians[node].pull_back(jacobians[node], vectors)
        return gradient


def _coupling(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Which unknowns meet in a row."""
    if np.diff(left.indptr).astype(float) @ np.diff(right.indptr) < _MOST_PAIRS:
        return left.T @ right
    used = [
        sparse.csr_array(np.bincount(p.indices, minlength=p.shape[1])[None] > 0)
        for p in (left, right)
    ]
    return used[0].T @ used[1]


class GaussianConditional(Conditional):
    def __init__(
        self,
        block: GaussianBlock,
        outer: Values,
        factor: CholeskyFactor | QRFactor,
        mean: Array,
        jacobians: dict[Node, Array],
    ) -> None:
        self._block, self._outer = block, outer
        self.factor, self.mean, self.jacobians = factor, mean, jacobians
        self.centre = split(mean, block.nodes)
        # The mean is itself rounded, which puts it off the peak if the peak is narrow enough.
        off_peak = np.vecdot((np.finfo(float).eps * mean[:, 0]) ** 2, factor.diagonal.T) / 8
        self.rounding = 4 * factor.rounding + off_peak
        log_normaliser = (block.size * np.log(2 * np.pi) - factor.log_determinant) / 2
        self.log_normaliser = np.where(self.rounding < _MOST_ROUNDING, log_normaliser, np.nan)

    def draw(self, uniforms: Array) -> BlockDraws:
        z = special.ndtri(uniforms)
        return BlockDraws(split(self.at(z), self._block.nodes), -(z**2).sum(axis=2) / 2)

    def at(self, z: Array) -> Array:
        """The unknowns at standard scores of shape (points, inner, size)."""
        return np.add(self.mean, self.factor.backward(z.T).T, order="C")

    def law(self, node: Node) -> Normal:
        jacobian, points = self._block.jacobian(node), len(self.mean)
        mean = by_point(Program([node])(self._outer | self.centre)[0], points)
        entries = self.jacobians[node] if node in self.jacobians else jacobian.entries(self._outer)
        if pairs := self._block.pairs(node):
            first, second, slots, by_row = pairs
            terms = entries[first] * entries[second] * self.factor.covariances[slots]
            variance = by_row @ terms
            # That of a difference between nearly equal unknowns is lost in this sum.
            if not (variance < _CANCELLED * (by_row @ np.abs(terms))).any():
                return Normal(mean, np.sqrt(variance).T)
        return Normal(mean, np.sqrt(self._variance_by_solving(jacobian, entries)).T)

    def _variance_by_solving(self, jacobian: Jacobian, entries: Array) -> Array:
        """‖L⁻¹ j‖² for each row j of the Jacobian."""
        size, points, starts = self._block.size, len(self.mean), jacobian.pattern.indptr
        variance = np.empty((jacobian.node.size, points))
        for some in chunks(len(variance), size * points):
            at = slice(starts[some.start], starts[some.stop])
            rows = np.zeros((size, some.stop - some.start, points))
            rows[jacobian.columns[at], jacobian.rows[at] - some.start] = entries[at]
            variance[some] = (self.factor.forward(rows) ** 2).sum(axis=0)
        return variance


def _preconditioned(part: GaussianPart, block: GaussianBlock) -> Block | None:
    """The block in better coordinates, if it needs them, as for timestamps or powers of the year.

    The precision is a product XᵀX, which loses twice the digits that X does. With x = T z, for a T
    that makes the columns of X T orthogonal, nothing more is lost.
    """
    start = {node: node.example for node in part.touched}
    found, basis = None, np.eye(block.size)
    for _ in range(3):
        precision = block.dense_precision(start)
        scale = np.sqrt(precision.diagonal())
        if not (np.isfinite(precision).all() and (scale > 0).all()):
            return None
        values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
        if found and _condition(basis / scale) > _HOPELESS:
            return None
        if values[0] * (_GOOD if found else _POOR) > values[-1]:
            return found
        values = np.maximum(values, values[-1] / _RESOLVED)
        basis = basis @ (vectors / np.sqrt(values) / scale[:, None])
        if _condition(basis) > _HOPELESS:
            return None
        found = _Preconditioned(part, basis)
        block = found.inner
    return None


def _condition(basis: Array) -> float:
    """Of the precision that a basis whitens, without the unknowns' units."""
    return np.linalg.cond(basis / np.linalg.norm(basis, axis=1, keepdims=True)) ** 2


class _Preconditioned(Block):
    description, element_cost = GaussianBlock.description, GaussianBlock.element_cost

    def __init__(self, part: GaussianPart, basis: Array) -> None:
        super().__init__(part)
        self.basis = basis
        self.rounding = np.finfo(float).eps * np.sqrt(_condition(basis))
        self.z = unknown("preconditioned", np.zeros(len(basis)))
        x = arrays.matmul(arrays.reshape(self.z, (1, len(basis))), constant(basis.T))
        places = split(positions((1, 1, len(basis))), (v.unknown for v in part.variables))
        self._changes = {node: arrays.take(x, at[0, 0, ...]) for node, at in places.items()}
        products = [
            Product(weight, self.in_basis(left), right and self.in_basis(right))
            for weight, left, right in part.products
        ]
        variable = replace(part.variables[0], unknown=self.z)
        self.inner = GaussianBlock(GaussianPart([variable], {}, products))
        self.cost, self.width = self.inner.cost, self.inner.width

    def in_basis(self, node: Node) -> Node:
        return substituted([node], self._changes)[0]

    def has_law(self, node: Node) -> bool:
        return self.inner.has_law(self.in_basis(node))

    def given(self, outer: Values, points: int) -> Conditional:
        return _Mapped(self, self.inner.given(outer, points))


class _Mapped(Conditional):
    def __init__(self, block: _Preconditioned, inner: Conditional) -> None:
        self._block, self._inner = block, inner
        self.centre, self.rounding = self._mapped(inner.centre), inner.rounding + block.rounding
        self.log_normaliser = inner.log_normaliser + np.linalg.slogdet(block.basis).logabsdet

    def _mapped(self, values: Values) -> Values:
        x = values[self._block.z] @ self._block.basis.T
        return split(x, (variable.unknown for variable in self._block.variables))

    def draw(self, uniforms: Array) -> BlockDraws:
        drawn = self._inner.draw(uniforms)
        return drawn._replace(values=self._mapped(drawn.values))

    def law(self, node: Node) -> Law:
        return self._inner.law(self._block.in_basis(node))
