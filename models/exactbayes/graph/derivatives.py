"""Gradients as graph nodes, by reverse mode (Griewank and Walther 2008, chapter 3).

One backward pass gives each node the gradient of the whole sum in that node. The result is a graph
like any other, so it can be differentiated again. Slopes are multiplied by ``chain``, in which a
zero silences a NaN, so the unused branch of a ``switch`` does no harm at any order.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from .node import Array, Node, ancestors, constant
from .operations import arrays
from .operations.elementwise import Elementwise, add, chain, elementwise
from .terms import WeightedTerms, summed_to

#: The relative step of a central difference. It leaves eight digits, and as many if done twice.
_STEP = np.finfo(float).eps ** 0.25


def gradient(terms: WeightedTerms, unknown: Node) -> Node:
    """The gradient of Σ weight × term in an unknown, on which no weight may depend.

    Jumps are passed over, and at a kink it lies between the slopes on either side. An operation
    that has no rule and is not elementwise raises ``NotImplementedError``.
    """
    pending = {
        term: [elementwise("float", arrays.broadcast(weight, term.shape))]
        for term, weight in terms.items()
        if _varies(term, unknown)
    }
    for node in reversed(ancestors(pending)):
        if node is unknown or node not in pending:
            continue
        weight = reduce(add, pending.pop(node))
        if weight.equals(0):
            continue
        for k, source in enumerate(node.inputs):
            if _varies(source, unknown) and (passed := _passed_back(node, weight, k)):
                pending.setdefault(source, []).append(summed_to(passed, source.shape))
    return reduce(add, pending.get(unknown, [constant(np.zeros(unknown.shape))]))


def _varies(node: Node, unknown: Node) -> bool:
    """Whole numbers and truth values are constant between their jumps."""
    return node.is_float and unknown in node.unknowns


def _passed_back(node: Node, weight: Node, k: int) -> Node | None:
    """The gradient of Σ weight × node in input k, or None if that only decides where it jumps."""
    op = node.op
    if op.derivative:
        return op.derivative(elementwise, node, weight, k)
    if op.adjoint:
        is_linear = any(k not in fixed for fixed in op.linear_given)
        return op.adjoint(node, weight, k) if is_linear else None
    if not isinstance(op, Elementwise):
        raise NotImplementedError(f"the derivative of the operation {op.name!r}")
    if op.smoothness == "jump":
        return None
    slope = Elementwise(
        f"slope {k} of {op.name}", partial(_central_difference, op.value, k), cost=3 * op.cost
    )
    return chain(weight, elementwise(slope, *node.inputs))


def _central_difference(function: Callable[..., Array], k: int, *values: Array) -> Array:
    def at(x: Array) -> Array:
        return function(*values[:k], x, *values[k + 1 :])

    x = values[k]
    # A function that has no value at −x may end at zero, so there the step shrinks with x.
    step = _STEP * np.maximum(np.abs(x), np.isfinite(at(-x)))
    return (at(x + step) - at(x - step)) / (2 * step)
