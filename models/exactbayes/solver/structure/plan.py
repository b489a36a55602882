"""Sorts a model's free variables by what can be done with each, given the rest."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..graph.algebra import elementwise
from ..graph.model import ModelGraph, Variable
from ..graph.node import Array, Node, ancestors
from .dependence import owners
from .linearity import Product, as_products
from .terms import Terms, weighted_terms

type Family = Literal["Gamma", "inverse Gamma", "Beta", "Dirichlet"]

#: Quadrature over this many unknowns is cheap, and copes with any shape.
_FEW = 3


@dataclass(frozen=True)
class GaussianPart:
    """Variables in which the log density is quadratic."""

    variables: list[Variable]
    terms: Terms
    products: list[Product]


@dataclass(frozen=True)
class ConjugatePart:
    """A variable that enters the log density only through its family's sufficient statistics."""

    variables: list[Variable]
    terms: Terms
    family: Family
    statistics: list[Node]


@dataclass(frozen=True)
class LocalPart:
    """A variable whose elements are independent of each other."""

    variables: list[Variable]
    terms: Terms
    owners: list[Array]


type Part = GaussianPart | ConjugatePart | LocalPart


@dataclass(frozen=True)
class Plan:
    """Parts that are independent of each other given the ``outer`` variables."""

    parts: list[Part] = field(default_factory=list)
    outer: list[Variable] = field(default_factory=list)
    #: Variables that nothing depends on, such as missing data. Each integrates to one where its
    #: parameters are valid, so it is left out of the integral and drawn last, given the rest.
    predicted: list[LocalPart] = field(default_factory=list)

    @property
    def dimension(self) -> int:
        return sum(v.unknown.size for v in self.outer if not v.is_discrete)

    @property
    def difficulty(self) -> float:
        """The dimension, with a sum over ten values counted as one more."""
        counts = [
            v.unknown.size * np.log10(min(np.ptp(v.unknown.bounds) + 1, 1e3))
            for v in self.outer
            if v.is_discrete
        ]
        return self.dimension + sum(counts)

    @property
    def quadratures(self) -> list[Part]:
        """The continuous local parts, smallest first."""
        parts = [
            p for p in self.parts if isinstance(p, LocalPart) and not p.variables[0].is_discrete
        ]
        return sorted(parts, key=lambda part: part.variables[0].unknown.size)

    def with_outer(self, most: float, largest: float = np.inf) -> "Plan":
        """Local variables up to a size become outer ones, while the dimension stays in ``most``."""
        plan = self
        for part in self.quadratures:
            (variable,) = part.variables
            if variable.unknown.size <= min(largest, most - plan.dimension):
                others = [p for p in plan.parts if p is not part]
                plan = Plan(others, [*plan.outer, variable], plan.predicted)
        return plan


def make_plan(graph: ModelGraph, *, predict: bool = True) -> Plan:
    """The easiest plan. Without ``predict``, no variable is left to be drawn last."""
    whole = _Finder(graph, [])
    plans = [whole.plan()]
    leaves = [part for v in graph.variables if predict and (part := whole.leaf(v))]
    # A formula is better than draws for a leaf, unless the leaf stands in another's way.
    by_formula = [
        v for part in plans[0].parts if not isinstance(part, LocalPart) for v in part.variables
    ]
    awkward = [leaf for leaf in leaves if leaf.variables[0] not in by_formula]
    if awkward and (plans[0].dimension > _FEW or any(_has_parents(leaf) for leaf in awkward)):
        plans.insert(0, _Finder(graph, awkward).plan())
    if len(leaves) > len(awkward):
        plans.append(_Finder(graph, leaves).plan())
    return min(plans, key=lambda plan: plan.difficulty)


def _has_parents(part: Part) -> bool:
    return len(touched(part)) > 1


def touched(part: Part) -> frozenset[Node]:
    """The unknowns that share a term with the part, its own among them."""
    return frozenset().union(*(node.unknowns for pair in part.terms.items() for node in pair))


class _Finder:
    def __init__(self, graph: ModelGraph, predicted: list[LocalPart]) -> None:
        self._graph, self._predicted = graph, predicted
        self._parts = graph.terms_without(part.variables[0] for part in predicted)
        self._terms: dict[frozenset[Node], Terms] = {}

    def plan(self) -> Plan:
        """Take the largest variables first, or the Gaussian ones, whichever leaves less."""
        left_out = [part.variables[0] for part in self._predicted]
        variables = [v for v in self._graph.variables if v not in left_out]
        is_gaussian = {v: self.gaussian([v]) is not None for v in variables}
        by_size = sorted(variables, key=lambda v: (-v.unknown.size, not is_gaussian[v]))
        gaussian_first = sorted(by_size, key=lambda v: not is_gaussian[v])
        best = min(map(self.greedy, (by_size, gaussian_first)), key=lambda plan: plan.difficulty)
        # A scalar's own quadrature saves a dimension at the price of one, so it takes a few to pay.
        scalars = sum(part.variables[0].unknown.size == 1 for part in best.quadratures)
        if scalars < 3 or best.dimension + scalars <= _FEW + 1:
            best = best.with_outer(np.inf, largest=1)
        size = sum(part.variables[0].unknown.size for part in best.quadratures) + best.dimension
        # Elements with mixed densities multiply their modes, which pays only where it buys a proof.
        steps = ancestors(term for part in best.quadratures for term in part.terms)
        if size <= _FEW - any(step.kind == "logsumexp" for step in steps):
            best = best.with_outer(_FEW)
        return Plan(best.parts, [v for v in variables if v in best.outer], self._predicted)

    def leaf(self, variable: Variable) -> LocalPart | None:
        u = variable.unknown
        graph = self._graph
        others = [node for name, node in graph.factors.items() if name != variable.name]
        others += [v.log_jacobian for v in graph.variables if v is not variable]
        has_children = any(u in term.unknowns for term in others)
        if has_children or graph.log_mass(variable) is None:
            return None
        terms = self.terms([variable])
        found = owners(list(terms), u)
        return None if found is None else LocalPart([variable], terms, found)

    def greedy(self, order: list[Variable]) -> Plan:
        block: GaussianPart | None = None
        singles: list[Part] = []
        outer = []
        for variable in order:
            larger = self.gaussian([*(block.variables if block else []), variable])
            if larger and _apart(larger, singles):
                block = larger
            elif (single := self._single(variable)) and _apart(single, [*singles, block]):
                singles.append(single)
            else:
                outer.append(variable)
        return Plan([block, *singles] if block else singles, outer)

    def terms(self, variables: list[Variable]) -> Terms:
        active = frozenset(v.unknown for v in variables)
        if active not in self._terms:
            self._terms[active] = weighted_terms(self._parts, active)
        return self._terms[active]

    def gaussian(self, variables: list[Variable]) -> GaussianPart | None:
        if any(v.is_discrete for v in variables):
            return None
        terms = self.terms(variables)
        products = as_products(terms, frozenset(v.unknown for v in variables))
        return None if products is None else GaussianPart(variables, terms, products)

    def _single(self, variable: Variable) -> Part | None:
        u, terms = variable.unknown, self.terms([variable])
        if variable.is_discrete and u.size == 1:
            return None
        for family, statistics in _sufficient_statistics(variable).items():
            if set(terms) <= set(statistics):
                return ConjugatePart([variable], terms, family, statistics)
        found = owners(list(terms), u)
        return None if found is None else LocalPart([variable], terms, found)


def _sufficient_statistics(variable: Variable) -> dict[Family, list[Node]]:
    """In terms of u = log x or logit x, where the Jacobian is one more term."""
    u, value = variable.unknown, variable.value
    if variable.is_discrete:
        return {}
    if value.kind == "exp" and value.inputs[0].kind == "log_softmax":
        simplex = value.shape[:-1] == u.shape[:-1] and value.shape[-1] == u.shape[-1] + 1
        return {"Dirichlet": [value.inputs[0]]} if simplex else {}
    return {
        "Gamma": [u, elementwise("exp", u)],
        "inverse Gamma": [u, elementwise("exp", elementwise("neg", u))],
        "Beta": [u, elementwise("softplus", u)],
    }


def _apart(part: Part, others: list[Part] | list[Part | None]) -> bool:
    """Whether no term holds both this part and another."""
    shared = touched(part)
    return not any(v.unknown in shared for other in others if other for v in other.variables)
