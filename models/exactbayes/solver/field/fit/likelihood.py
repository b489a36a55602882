"""Each row's log likelihood, and its first two derivatives, as functions of its predictors."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ....graph.dependence import Dependence
from ....graph.derivatives import gradient
from ....graph.duplicates import merged
from ....graph.node import (
    Array,
    Node,
    Program,
    Values,
    ancestors,
    constant,
    flat,
    substituted,
    unknown,
)
from ....graph.operations import arrays
from ....graph.operations.elementwise import ELEMENTWISE, is_elementwise
from ....graph.operations.functions import weigh
from ....graph.terms import WeightedTerms
from ..kernels import SparseMap
from .vector_math import RANGES, vectorised

#: Values between the least predictor and the greatest, at which PyMC's checks are tried first.
_LEVELS = np.linspace(0, 1, 17)
#: Operations to add one element of a term to its row, and for one exponential or logarithm.
_SUMMING_COST, _VECTOR_COST = 2, 3


class RowLikelihood:
    """Predictors have the shape (points, inner, k, rows)."""

    def __init__(self, terms: WeightedTerms, eta: Node) -> None:
        self._eta, terms = eta, merged(terms)
        checks = {term: weight for term, weight in terms.items() if _is_check(term)}
        self.terms = {term: weight for term, weight in terms.items() if term not in checks}
        self.has_checks = bool(checks)
        # Most checks are the same for every row, and so cost next to nothing at one common value.
        self._level = unknown("a predictor", 0.0)
        alike = substituted(list(checks), {eta: arrays.broadcast(self._level, eta.shape)})
        self._alike = Program(merged({term: constant(np.ones(term.shape)) for term in alike}))
        slopes = gradient(self.terms, eta)
        picks = np.eye(eta.shape[0])[:, :, None]
        self._derivatives = [slopes, *(gradient({slopes: constant(x)}, eta) for x in picks)]
        # These nodes are the field's own, so the rest of the solver still compiles nothing.
        for node in ancestors([*terms, *self._derivatives]):
            if node.kind in RANGES and eta in node.unknowns and is_elementwise(node):
                node.function = vectorised(node.kind, ELEMENTWISE[node.kind].value)
                node.cost = _VECTOR_COST * node.size
        self._smooth, self._checks = _RowSums(self.terms, eta), _RowSums(checks, eta)
        #: All that is evaluated, and the operations for one draw.
        self.nodes = [x for pair in terms.items() for x in pair] + self._derivatives
        self.cost, self.width = self._smooth.cost, self._smooth.width

    def __call__(self, outer: Values, eta: Array, *, is_checked: bool = True) -> Array:
        """(points, inner, rows). Without ``is_checked``, PyMC's checks are taken to pass."""
        total = self._smooth(outer, eta)
        if is_checked and self.has_checks and not self.passes(outer, eta):
            total += self._checks(outer, eta)
        return total

    def passes(self, outer: Values, eta: Array) -> bool:
        """Whether all the checks pass between each point's least predictor and its greatest."""
        low, high = (end(flat(eta), axis=(1, 2))[:, None] for end in (np.min, np.max))
        tests = self._alike(outer | {self._level: low + (high - low) * _LEVELS})
        return self._eta.shape[0] == 1 and not any(test.any() for test in tests)

    @cached_property
    def _differentiated(self) -> Program:
        return Program(self._derivatives)

    def derivatives(self, outer: Values, eta: Array) -> tuple[Array, Array]:
        """At one value for each point: (points, k, rows), and (points, k, k, rows)."""
        found = self._differentiated(outer | {self._eta: eta})
        slopes, *bends = (np.broadcast_to(x, eta.shape)[:, 0] for x in found)
        return slopes, np.stack(bends, axis=1)


def _is_check(term: Node) -> bool:
    ends = [x.equals(0) or x.equals(-np.inf) for x in term.inputs[1:]]
    return term.kind == "switch" and all(ends)


class _RowSums:
    """Adds up weighted terms within the rows that their elements depend on."""

    def __init__(self, terms: WeightedTerms, eta: Node) -> None:
        self.terms, self._eta, dependence = terms, eta, Dependence([eta])
        self._program, self._maps = Program([*terms, *terms.values()]), []
        for term, weight in terms.items():
            pattern = sparse.coo_array(dependence(term))
            # An element that depends on no row may go to any.
            row = np.zeros(term.size, int)
            row[pattern.row] = pattern.col % eta.shape[1]
            entries = weight.value.ravel() if weight.is_constant else np.ones(term.size)
            used = np.flatnonzero(entries)
            matrix = (entries[used], (row[used], used))
            self._maps.append(SparseMap(sparse.coo_array(matrix, (eta.shape[1], term.size))))
        cost, self.width = self._program.part(frozenset([eta]))
        self.cost = cost + _SUMMING_COST * sum(term.size for term in terms)

    def __call__(self, outer: Values, eta: Array) -> Array:
        results = self._program(outer | {self._eta: eta})
        total = np.zeros((*eta.shape[:2], eta.shape[3]))
        for k, (into, node) in enumerate(zip(self._maps, self.terms.values(), strict=True)):
            term, weight = results[k], results[len(self._maps) + k]
            if not node.is_constant:
                term = term * weight if weight.all() else weigh(weight, term)
            into.add(total, flat(term))
        return total
