"""Proofs that a log density is concave, and so has one mode.

The rules are those of disciplined convex programming (Grant, Boyd and Ye 2006): a convex function
of an affine one is convex, so is a rising convex function of a convex one, and so on. A node that
no rule covers has no known curvature, so a proof can fail but cannot be wrong.
"""

from .node import EITHER, MINUS, Node, Signs, ancestors
from .terms import WeightedTerms

_AFFINE: Signs = frozenset()


def is_concave(terms: WeightedTerms, active: frozenset[Node]) -> bool:
    """Whether Σ weight × term is concave in some unknowns, whatever the others are."""
    if not all(unknown.is_float for unknown in active):
        return False
    found: dict[Node, Signs] = {}
    for node in ancestors(terms):
        inputs = [found[source] for source in node.inputs]
        found[node] = _curvature(node, inputs, active) if node.unknowns & active else _AFFINE
    return all(_times(found[term], weight.signs()) <= MINUS for term, weight in terms.items())


def _curvature(node: Node, inputs: list[Signs], active: frozenset[Node]) -> Signs:
    """By the chain rule, (f ∘ g)″ = f″ g′² + f′ g″."""
    if curve := node.op.curve:
        (x,), (lower, upper) = node.inputs, curve.domain
        if curve.inflection is not None or x.bounds.lower < lower or x.bounds.upper > upper:
            return EITHER
        slope = frozenset([curve.direction]) if curve.direction else x.signs(curve.lowest)
        return _times(inputs[0], slope) | {curve.bend}
    own = node.op.curvature if node.coefficients(active) is None else _AFFINE
    return own.union(*(_times(x, node.op.monotonicity(node, k)) for k, x in enumerate(inputs)))


def _times(a: Signs, b: Signs) -> Signs:
    return frozenset(x * y for x in a for y in b)
