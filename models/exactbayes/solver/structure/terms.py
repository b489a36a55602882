"""A log density as a weighted sum of its simplest terms.

Sums, indexing and multiplication by coefficients are all linear, so they can be moved into the
weights. For Poisson counts with a rate exp(u) for each group, what is left is u and exp(u), and
the weights are the sufficient statistics.
"""

from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from ..graph import arrays
from ..graph.algebra import add, div, elementwise, neg, switch
from ..graph.node import Array, Node, Program, ancestors, constant

type Terms = dict[Node, Node]


def weighted_terms(parts: Iterable[Node], active: frozenset[Node]) -> Terms:
    """{term: weight}, such that the parts add up to Σ weight × term, element by element.

    No weight depends on the ``active`` unknowns. Terms that do not depend on them are left out.
    """
    return {t: w for t, w in all_terms(parts, active).items() if t.unknowns & active}


def all_terms(parts: Iterable[Node], active: frozenset[Node]) -> Terms:
    pending: dict[Node, list[Node]] = {}
    for part in parts:
        pending.setdefault(part, []).append(constant(np.ones(part.shape)))
    terms = {}
    for node in reversed(ancestors(pending)):
        if node not in pending:
            continue
        weight = reduce(add, pending.pop(node))
        if weight.equals(0):
            continue
        shares = list(_shares(node, weight, active)) if node.unknowns & active else []
        for source, share in shares:
            pending.setdefault(source, []).append(_summed_to(share, source.shape))
        if not shares:
            terms[node] = weight
    return _with_softplus_merged(terms, active)


def _with_softplus_merged(terms: Terms, active: frozenset[Node]) -> Terms:
    """softplus(−x) = softplus(x) − x, so that a logistic likelihood needs only one of the two."""
    for term in [t for t in terms if t.kind == "softplus" and t.unknowns & active]:
        if term.inputs[0].kind != "neg":
            continue
        x, weight = term.inputs[0].inputs[0], terms.pop(term)
        linear = all_terms([elementwise("weigh", neg(weight), x)], active)
        for node, share in [(elementwise("softplus", x), weight), *linear.items()]:
            terms[node] = add(terms[node], share) if node in terms else share
    return terms


def _shares(node: Node, w: Node, active: frozenset[Node]) -> Iterator[tuple[Node, Node]]:
    """The weight that each input inherits, if the node is linear in its active inputs."""
    varies = [bool(source.unknowns & active) for source in node.inputs]
    match node.kind, node.inputs:
        case "add", [a, b]:
            yield from [(a, w), (b, w)]
        case "sub", [a, b]:
            yield from [(a, w), (b, neg(w))]
        case "neg", [x]:
            yield x, neg(w)
        case "mul" | "weigh", [a, b] if not all(varies):
            x, coefficient = (a, b) if varies[0] else (b, a)
            if coefficient.bounds.finite or not coefficient.is_constant:
                yield x, elementwise("weigh", w, coefficient)
        case "div", [x, divisor] if not varies[1]:
            yield x, elementwise("weigh", w, div(1, divisor))
        case "switch", [test, a, b] if not varies[0]:
            yield from [(a, switch(test, w, 0)), (b, switch(test, 0, w))]
        case "sum", [x]:
            kept = arrays.move(w, lambda at: np.expand_dims(at, node.detail))
            yield x, arrays.broadcast(kept, x.shape)
        case "take", [x]:
            yield x, arrays.scatter(w, node.detail, x.shape)
        case "join", parts:
            for start, part in zip(node.detail, parts, strict=False):
                yield part, arrays.take(w, start + arrays.positions(part.shape))
        case "linear", [x]:
            yield x, arrays.linear(node.detail.T, w, x.shape)
        case "cumsum", [x]:
            backwards = np.flip(arrays.positions(x.shape), node.detail)
            yield x, arrays.take(arrays.cumsum(arrays.take(w, backwards), *node.detail), backwards)
        case "matmul", [a, b] if not varies[1]:
            yield a, arrays.matmul(w, arrays.transpose(b))
        case "matmul", [a, b] if not varies[0]:
            yield b, arrays.matmul(arrays.transpose(a), w)


def _summed_to(weight: Node, shape: tuple[int, ...]) -> Node:
    """The weight of an input that was broadcast."""
    axes = [axis for axis, n in enumerate(shape) if n != weight.shape[axis]]
    return arrays.reshape(arrays.reduce("sum", weight, axes), shape) if axes else weight


class LogDensity:
    """The sum of some nodes, and how much of it may be rounding error."""

    def __init__(self, parts: list[Node], unknowns: frozenset[Node]) -> None:
        self._constant, self._weights, nodes = 0.0, [], []
        for term, weight in all_terms(parts, unknowns).items():
            used = np.flatnonzero(weight.value)
            if term.is_constant:
                self._constant += term.value.ravel()[used] @ weight.value.ravel()[used]
            elif len(used):
                nodes.append(term if len(used) == term.size else arrays.take(term, used))
                self._weights.append(weight.value.ravel()[used])
        self.program = Program(nodes)

    def __call__(self, values: dict[Node, Array]) -> tuple[Array, Array]:
        total, magnitude = np.full((1, 1), self._constant), np.zeros((1, 1))
        for term, weight in zip(self.program(values), self._weights, strict=True):
            part = (term.reshape(-1, len(weight)) @ weight).reshape(term.shape[:2])
            total, magnitude = total + part, magnitude + np.abs(part)
        return total, magnitude * np.finfo(float).eps
