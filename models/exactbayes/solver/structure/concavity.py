"""Proofs that a log density is concave, and so has one mode.

The rules are those of disciplined convex programming (Grant, Boyd and Ye 2006): a convex function
of an affine one is convex, so is a rising convex function of a convex one, and so on. A node that
no rule covers has no known bend, so a proof can fail but cannot be wrong.
"""

from ..graph.node import Node, ancestors
from .curves import CURVES
from .terms import Terms

#: The signs that a node's second derivative may have. An affine node has none.
type Bends = frozenset[int]

_AFFINE: Bends = frozenset()
_CONVEX, _CONCAVE, _UNKNOWN = frozenset([1]), frozenset([-1]), frozenset([1, -1])
_SUMS = ("unknown", "add", "sum", "cumsum", "take", "join")


def is_concave(terms: Terms, active: frozenset[Node]) -> bool:
    """Whether Σ weight × term is concave in some unknowns, whatever the others are."""
    if not all(unknown.is_float for unknown in active):
        return False
    bends: dict[Node, Bends] = {}
    for node in ancestors(terms):
        inputs = [bends[source] for source in node.inputs]
        bends[node] = _bends(node, inputs, active) if node.unknowns & active else _AFFINE
    return all(_scaled(bends[term], _signs(weight)) <= _CONCAVE for term, weight in terms.items())


def _bends(node: Node, inputs: list[Bends], active: frozenset[Node]) -> Bends:
    varies = [bool(source.unknowns & active) for source in node.inputs]
    match node.kind:
        case kind if kind in _SUMS:
            return _AFFINE.union(*inputs)
        case "sub":
            return inputs[0] | _scaled(inputs[1], {-1})
        case "neg":
            return _scaled(inputs[0], {-1})
        case "mul" | "weigh" | "matmul" if not all(varies):
            return _scaled(inputs[varies.index(True)], _signs(node.inputs[varies.index(False)]))
        case "div" if not varies[1]:
            return _scaled(inputs[0], _signs(node.inputs[1]))
        case "linear":
            return _scaled(inputs[0], {1} if node.detail.min() >= 0 else {1, -1})
        case "switch" if not varies[0]:
            return inputs[1] | inputs[2]
        case "pick" if not varies[1]:
            return inputs[0]
        case "maximum" | "max" | "logsumexp":
            return _CONVEX.union(*inputs)
        case "minimum" | "min":
            return _CONCAVE.union(*inputs)
        case "log_softmax":
            return _UNKNOWN if inputs[0] else _CONCAVE
        case kind if kind in CURVES:
            return _composed(node, inputs[0])
    return _UNKNOWN


def _composed(node: Node, inner: Bends) -> Bends:
    curve, (lower, upper) = CURVES[node.kind], node.inputs[0].bounds
    if curve.inflection is not None or lower < curve.domain[0] or upper > curve.domain[1]:
        return _UNKNOWN
    directions = {curve.direction} if curve.direction else _signs(node.inputs[0], curve.lowest)
    return _scaled(inner, directions) | {curve.bend}


def _signs(node: Node, origin: float = 0.0) -> set[int]:
    """The sides of the origin on which a node may lie."""
    lower, upper = node.bounds
    return {sign for sign, reached in [(-1, lower < origin), (1, upper > origin)] if reached}


def _scaled(bends: Bends, signs: set[int]) -> Bends:
    return frozenset(bend * sign for bend in bends for sign in signs)
