"""Sorts a model's free variables by what can be done with each, given the rest."""

from dataclasses import dataclass, field

import numpy as np

from ..graph.node import Node, ancestors
from ..graph.reading.model import ModelGraph, Variable
from ..graph.terms import WeightedTerms, weighted_terms
from .blocks import KINDS
from .blocks.block import Part
from .blocks.chain import ChainPart
from .blocks.local import LocalPart

#: Quadrature over this many unknowns is cheap, and copes with any shape.
_FEW = 3
#: A count with no bound is taken to be summed over so many values.
_USUAL_VALUES = 1e3
#: With more joint values of the discrete outer unknowns, each point costs a good part of a second.
MOST_STATES = 200_000


@dataclass(frozen=True)
class BlockPlan:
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
        """The dimension, with a sum over ten values, or pairs of states, counted as one more."""
        counts = [
            v.unknown.size * np.log10(min(np.ptp(v.unknown.bounds) + 1, _USUAL_VALUES))
            for v in self.outer
            if v.is_discrete
        ]
        counts += [np.log10(part.states**2) for part in self.parts if isinstance(part, ChainPart)]
        return self.dimension + sum(counts)

    @property
    def quadratures(self) -> list[Part]:
        """Smallest first."""
        return sorted((p for p in self.parts if p.is_quadrature), key=lambda part: part.size)

    def with_outer(self, most: float, largest: float = np.inf) -> "BlockPlan":
        """Quadratures up to a size become outer ones, while the dimension stays in ``most``."""
        plan = self
        for part in self.quadratures:
            if part.size <= min(largest, most - plan.dimension):
                others = [p for p in plan.parts if p is not part]
                plan = BlockPlan(others, [*plan.outer, *part.variables], plan.predicted)
        return plan


def make_plan(graph: ModelGraph, *, predict: bool = True) -> BlockPlan:
    """The easiest plan. Without ``predict``, no variable is left to be drawn last."""
    whole = _Planner(graph, [])
    plans = [whole.plan()]
    leaves = [part for v in graph.variables if predict and (part := whole.leaf(v))]
    # A formula is better than draws for a leaf, unless the leaf stands in another's way.
    by_formula = [v for part in plans[0].parts if part.is_formula for v in part.variables]
    awkward = [leaf for leaf in leaves if leaf.variables[0] not in by_formula]
    if awkward and (plans[0].dimension > _FEW or any(len(leaf.touched) > 1 for leaf in awkward)):
        plans.insert(0, _Planner(graph, awkward).plan())
    if len(leaves) > len(awkward):
        plans.append(_Planner(graph, leaves).plan())
    return min(plans, key=lambda plan: plan.difficulty)


def leaves_of(graph: ModelGraph) -> list[LocalPart]:
    """The variables that nothing depends on."""
    planner = _Planner(graph, [])
    return [part for variable in graph.variables if (part := planner.leaf(variable))]


def _in_chains(plan: BlockPlan) -> list[Variable]:
    return [v for part in plan.parts if isinstance(part, ChainPart) for v in part.variables]


def _can_list(plan: BlockPlan, chained: list[Variable]) -> bool:
    """Whether the chains that a plan leaves outer have few enough paths to sum one by one."""
    listed = [v.unknown for v in plan.outer if v in chained]
    return sum(u.size * np.log(np.ptp(u.bounds) + 1) for u in listed) <= np.log(MOST_STATES)


class _Planner:
    def __init__(self, graph: ModelGraph, predicted: list[LocalPart]) -> None:
        self._graph, self._predicted = graph, predicted
        self._parts = graph.terms_without(part.variables[0] for part in predicted)
        self._terms: dict[frozenset[Node], WeightedTerms] = {}

    def plan(self) -> BlockPlan:
        """Take the largest variables first, or those that can join, whichever leaves less."""
        left_out = [part.variables[0] for part in self._predicted]
        variables = [v for v in self._graph.variables if v not in left_out]
        joining = [kind for kind in KINDS if kind.can_join]
        can_join = {v: any(self.recognise(kind, [v]) for kind in joining) for v in variables}
        by_size = sorted(variables, key=lambda v: (-v.unknown.size, not can_join[v]))
        joined_first = sorted(by_size, key=lambda v: not can_join[v])
        plans = [self.greedy(order, KINDS) for order in (by_size, joined_first)]
        if chained := [v for plan in plans for v in _in_chains(plan)]:
            # A short chain's paths can be listed, which leaves its parameters free to be blocks.
            others = [kind for kind in KINDS if kind is not ChainPart]
            unchained = sorted(joined_first, key=lambda v: v in chained)
            plans += [self.greedy(order, others) for order in (by_size, unchained)]
            plans = [plan for plan in plans if _can_list(plan, chained)] or plans
        best = min(plans, key=lambda plan: plan.difficulty)
        # A scalar's own quadrature saves a dimension at the price of one, so it takes a few to pay.
        scalars = sum(part.size == 1 for part in best.quadratures)
        if scalars < 3 or best.dimension + scalars <= _FEW + 1:
            best = best.with_outer(np.inf, largest=1)
        size = sum(part.size for part in best.quadratures) + best.dimension
        # Elements with mixed densities multiply their modes, which pays only where it buys a proof.
        steps = ancestors(term for part in best.quadratures for term in part.terms)
        if size <= _FEW - any(step.kind == "logsumexp" for step in steps):
            best = best.with_outer(_FEW)
        return BlockPlan(best.parts, [v for v in variables if v in best.outer], self._predicted)

    def leaf(self, variable: Variable) -> LocalPart | None:
        u = variable.unknown
        graph = self._graph
        others = [node for name, node in graph.factors.items() if name != variable.name]
        others += [v.log_jacobian for v in graph.variables if v is not variable]
        has_children = any(u in term.unknowns for term in others)
        if has_children or graph.log_mass(variable) is None:
            return None
        return LocalPart.recognise([variable], self.terms([variable]))

    def greedy(self, order: list[Variable], kinds: list[type[Part]]) -> BlockPlan:
        """Each variable in turn goes to the first kind of block that can take it."""
        parts: list[Part] = []
        outer = []
        for variable in order:
            for kind in kinds:
                old = [part for part in parts if type(part) is kind and kind.can_join]
                others = [part for part in parts if not (type(part) is kind and kind.can_join)]
                part = self.recognise(kind, [*(v for p in old for v in p.variables), variable])
                # No term may hold two parts, or they would not be independent.
                if part and part.touched.isdisjoint(v.unknown for p in others for v in p.variables):
                    parts = [part, *others] if kind.can_join else [*others, part]
                    break
            else:
                outer.append(variable)
        return BlockPlan(parts, outer)

    def recognise(self, kind: type[Part], variables: list[Variable]) -> Part | None:
        # One count costs no more as an outer unknown, where it stands in no block's way.
        if len(variables) == variables[0].unknown.size == 1 and variables[0].is_discrete:
            return None
        return kind.recognise(variables, self.terms(variables))

    def terms(self, variables: list[Variable]) -> WeightedTerms:
        active = frozenset(v.unknown for v in variables)
        if active not in self._terms:
            self._terms[active] = weighted_terms(self._parts, active)
        return self._terms[active]
