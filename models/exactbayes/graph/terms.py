"""A log density as a weighted sum of its simplest terms.

Sums, indexing and multiplication by coefficients are all linear, so they can be moved into the
weights. For Poisson counts with a rate exp(u) for each group, what is left is u and exp(u), and
the weights are the sufficient statistics. They are found by one backward pass, as the adjoints are
in reverse-mode differentiation.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from .duplicates import merged
from .node import Array, Node, Program, ancestors, constant
from .operations import arrays
from .operations.elementwise import add, elementwise, neg

type WeightedTerms = dict[Node, Node]

#: Rounding that a log density can bear: a few percent of the density, and far out in a tail, where
#: nothing depends on the density's last digits, a share of its own size.
_MOST_ROUNDING, RELATIVE_ROUNDING = 0.05, 1e-6


def weighted_terms(parts: Iterable[Node], active: frozenset[Node]) -> WeightedTerms:
    """{term: weight}, such that the parts add up to Σ weight × term, element by element.

    No weight depends on the ``active`` unknowns. Terms that do not depend on them are left
    out.
    """
    return {t: w for t, w in all_terms(parts, active).items() if t.unknowns & active}


def all_terms(parts: Iterable[Node], active: frozenset[Node]) -> WeightedTerms:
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
        adjoints = _adjoints(node, weight, active)
        for source, adjoint in adjoints:
            pending.setdefault(source, []).append(summed_to(adjoint, source.shape))
        if not adjoints:
            terms[node] = weight
    return _with_softplus_merged(terms, active)


def _with_softplus_merged(terms: WeightedTerms, active: frozenset[Node]) -> WeightedTerms:
    """softplus(−x) = softplus(x) − x, so that a logistic likelihood needs only one of the two."""
    for term in [t for t in terms if t.kind == "softplus" and t.unknowns & active]:
        if term.inputs[0].kind != "neg":
            continue
        x, weight = term.inputs[0].inputs[0], terms.pop(term)
        linear = all_terms([elementwise("weigh", neg(weight), x)], active)
        for node, more in [(elementwise("softplus", x), weight), *linear.items()]:
            terms[node] = add(terms[node], more) if node in terms else more
    return terms


def _adjoints(node: Node, weight: Node, active: frozenset[Node]) -> list[tuple[Node, Node]]:
    """The weight that each input inherits, if the node is linear in its active inputs."""
    fixed, rule = node.coefficients(active), node.op.adjoint
    if not node.unknowns & active or fixed is None or rule is None:
        return []
    found = [(x, rule(node, weight, k)) for k, x in enumerate(node.inputs) if k not in fixed]
    return found if all(adjoint for _, adjoint in found) else []


def coefficients(node: Node, active: frozenset[Node]) -> list[Node] | None:
    """The nodes that decide the slope of a node that is affine in some unknowns, or else None.

    The proof reads the operations, never the values, so no ``switch``, ``abs`` or ``clip`` far from
    where the density was evaluated can fool it.
    """
    found = []
    for step in ancestors([node]):
        if step.unknowns & active:
            if (fixed := step.coefficients(active)) is None:
                return None
            found += [step.inputs[k] for k in fixed]
    return found


def is_affine(node: Node, active: frozenset[Node]) -> bool:
    return coefficients(node, active) is not None


def summed_to(weight: Node, shape: tuple[int, ...]) -> Node:
    """The weight of an input that was broadcast."""
    axes = [axis for axis, n in enumerate(shape) if n != weight.shape[axis]]
    return arrays.reshape(arrays.reduce("sum", weight, axes), shape) if axes else weight


class TermSum:
    """The sum of some nodes, and how much of it may be rounding. Equal rows count as one."""

    def __init__(self, parts: list[Node], unknowns: frozenset[Node]) -> None:
        self._constant, self._weights, nodes = 0.0, [], []
        for term, weight in merged(all_terms(parts, unknowns)).items():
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


def has_digits(logs: Array, rounding: Array) -> Array:
    """Whether log densities still mean something, given their rounding errors."""
    return rounding < _MOST_ROUNDING + RELATIVE_ROUNDING * np.abs(logs)


def as_log_density(logs: Array) -> Array:
    """What could not be computed counts as impossible."""
    return np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)
