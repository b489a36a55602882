"""What each stage of a solve will cost, in operations, as estimated before it starts.

A stage costs its number of points times the cost of one. The numbers of points are the fewest with
which the stage gives an answer, as measured on the benchmark's models.
"""

import numpy as np

from ..graph.node import BILINEAR, Node, ancestors
from .answers.quantity import quantities
from .collapsed import Collapsed
from .grounds import smc
from .grounds.examination import from_structure
from .integrators import importance, quadrature
from .modes.newton import evaluations
from .progress import OPERATIONS_A_SECOND

#: Up to so many unknowns, lattices need no more points than importance sampling does.
ALWAYS_ON_LATTICES = 3
#: A search for modes costs so many usual climbs: with one peak, in a funnel, and otherwise.
_UNIMODAL_CLIMBS, _FUNNEL_CLIMBS, _CLIMBS = 1, 15, 3
#: Operations that a search spends beside those, however cheap a point is: as a rule, and where
#: a block has its own quadrature, whose climbs are long in the tails.
_SEARCH_COST, _NESTED_SEARCH_COST = 3e8, 2e9
#: Points on the rays, for each unknown and one more.
_RAY_POINTS = 150
#: Points at which blocks and sums are tested, and the answer is audited.
_TESTED_POINTS = 150
#: Importance sampling's points for each unknown: as a rule, and where there is a funnel.
_SAMPLED_POINTS, _FUNNEL_POINTS = 1000, 25_000
#: Operations to summarise one element: from its law in each replicate, and from draws.
_BY_LAW, _BY_DRAWS = 1e5, 2e6
#: A Deterministic waits only if it has more elements than a notebook shows rows.
_FEW_ELEMENTS = 40


def of_search(density: Collapsed) -> float:
    if not density.dimension:
        return 0.0
    climb = evaluations(density.dimension) * density.cost
    if density.is_log_concave:
        return _UNIMODAL_CLIMBS * climb
    fixed = _NESTED_SEARCH_COST if density.plan.quadratures else _SEARCH_COST
    return fixed + (_FUNNEL_CLIMBS if has_funnel(density) else _CLIMBS) * climb


def of_integral(density: Collapsed) -> float:
    """The least with which the error can be expected to fall below the worst that is allowed."""
    d = density.dimension
    if not d:
        return density.cost
    if d <= ALWAYS_ON_LATTICES:
        return quadrature.FIRST_SIZE[d] * quadrature.node_cost(density)
    points = d * (_FUNNEL_POINTS if has_funnel(density) else _SAMPLED_POINTS)
    return max(points, importance.FEWEST_POINTS) * importance.point_cost(density)


def of_grounds(density: Collapsed) -> float:
    """Of the rays, of the second search where there may be no proof, and of the tests."""
    d, each = density.dimension, density.cost / len(density.states)
    points = _RAY_POINTS * (d + 1) + _TESTED_POINTS * (len(density.states) if d else 1)
    return points * each + (0 if from_structure(density) else smc.cost(density))


def second_pass(density: Collapsed) -> float:
    """The share of an integral's cost that is paid again at its nodes, for the moments."""
    again = sum(block.cost for block in density.blocks) * len(density.states)
    # One more pass shares each point's weight among the states.
    return again / density.cost + (len(density.states) > 1)


def of_summary(density: Collapsed) -> float:
    """Of the rows that ``solve`` works out, beside the second pass."""
    graph, waiting = density.graph, deferred(density)
    nodes = [node for name, node in graph.deterministics.items() if name not in waiting]
    return _of_variables(density) + sum(_of_rows(density, node) for node in nodes)


def deferred(density: Collapsed) -> list[str]:
    """The Deterministics whose rows would take longer than the rest, and more than a second."""
    free = sum(variable.value.size for variable in density.graph.variables)
    large = {
        name: node
        for name, node in density.graph.deterministics.items()
        if node.size > max(free, _FEW_ELEMENTS)
    }
    if not large:
        return []
    rest = of_search(density) + of_integral(density) + _of_variables(density)
    most = max(rest, OPERATIONS_A_SECOND)
    return [name for name, node in large.items() if _of_rows(density, node) > most]


def _of_variables(density: Collapsed) -> float:
    return sum(_of_rows(density, variable.value) for variable in density.graph.variables)


def _of_rows(density: Collapsed, node: Node) -> float:
    if not node.size or density.graph.chance in node.unknowns:
        return 0.0
    return sum(
        each.node.size
        * (_BY_LAW * np.sqrt(each.link.block.element_cost) if each.link else _BY_DRAWS)
        for each in quantities("", node, density)
        if each.node.unknowns
    )


def has_funnel(density: Collapsed) -> bool:
    """Whether another unknown sets the scale of an outer vector, through its prior or a product.

    Such a posterior is far from Normal (Neal 2003), so importance weights are uneven.
    """
    vectors = [variable for variable in density.continuous if variable.unknown.size > 1]
    if any(density.graph.factors[v.name].unknowns - {v.unknown} for v in vectors):
        return True
    unknowns = {variable.unknown for variable in vectors}
    return any(
        all(factor.unknowns for factor in node.inputs)
        and any(_source(factor) in unknowns for factor in node.inputs)
        for node in ancestors(density.terms)
        if node.op.linear_given == BILINEAR
    )


def _source(node: Node) -> Node:
    """What a node picks its elements from."""
    return _source(node.inputs[0]) if node.kind == "take" else node
