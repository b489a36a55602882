"""How a node can grow without bound: past a double's range, or where a divisor is zero."""

import numpy as np

from ..graph import arrays, matrices
from ..graph.algebra import add, elementwise, log, mul, sub
from ..graph.node import Array, Node, ancestors

_SAME_SIZE = ("neg", "abs", "float")
#: These are zero only where their first input is.
_KEEP_ZEROS = (*_SAME_SIZE, "sqr", "sqrt", "pow", "div", "take")
_ROUNDING = 1e-13


def log_size(node: Node) -> Node:
    """About log |node|, for where the node itself overflows. Nothing is taken to cancel."""
    known: dict[Node, Node] = {}
    for each in ancestors([node]):
        known[each] = _log_size(each, [known[source] for source in each.inputs])
    return known[node]


def _log_size(node: Node, logs: list[Node]) -> Node:
    match node.kind, node.inputs:
        case "exp", [x]:
            return x
        case "expm1", [x]:
            return elementwise("softplus", x)
        case "sinh" | "cosh", [x]:
            return elementwise("abs", x)
        case "sigmoid" | "ndtr", _:
            return log(node)
        case kind, _ if kind in _SAME_SIZE:
            return logs[0]
        case "sqr" | "sqrt", _:
            return mul(2 if node.kind == "sqr" else 0.5, logs[0])
        case "pow", [_, exponent]:
            return mul(exponent, logs[0])
        case "mul", _:
            return add(*logs)
        case "div", [_, divisor] if divisor.bounds.excludes_zero:
            return sub(*logs)
        case "add" | "sub", _:
            return elementwise("maximum", *logs)
        case "take", _:
            return arrays.take(logs[0], node.detail)
        case "join", _:
            return arrays.join(logs)
        case "sum", _:
            return arrays.reduce("logsumexp", logs[0], node.detail)
    return log(elementwise("abs", elementwise("float", node)))


def _sure_determinant(stack: Array) -> Array:
    """NaN where its sign may be rounding: beside Hadamard's bound, it has no digits left."""
    determinant, bound = np.linalg.det(stack), np.linalg.norm(stack, axis=-1).prod(axis=-1)
    return np.where(np.abs(determinant) > _ROUNDING * bound, determinant, np.nan)


def divisors(node: Node) -> list[Node]:
    """Nodes at whose zeros it may have a pole. Powers and products are taken apart.

    What is left changes sign at a zero, where its square would not.
    """
    waiting = []
    for each in ancestors([node]):
        match each.kind, each.inputs:
            case "div", [_, divisor]:
                waiting.append(divisor)
            case "pow", [base, exponent] if exponent.bounds.lower < 0:
                waiting.append(base)
            case "tan", [x]:
                waiting.append(elementwise("cos", x, function=np.cos))
            case "matrix", [x] if each.function is matrices.inverse:
                waiting.append(matrices.of_matrix(_sure_determinant, x))
            case "gamma" | "psi", [x]:
                waiting.append(x)
    found = []
    while waiting:
        x = waiting.pop()
        if x.bounds.excludes_zero or not any(unknown.is_float for unknown in x.unknowns):
            continue
        if x.kind == "mul" or x.kind in _KEEP_ZEROS:
            waiting.extend(x.inputs if x.kind == "mul" else x.inputs[:1])
        elif x not in found:
            found.append(x)
    return found
