"""Finds a latent field: unknowns that the density sees as a Gaussian does, or through predictors.

Given the other unknowns θ, the log density of a field x is

    a quadratic in x + Σ over rows of ℓ(η, θ),

where a row's predictors η are a few affine functions of x. A prior that is not Gaussian is a row
too, whose predictor is the unknown itself.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...graph.dependence import Dependence, TooDenseError
from ...graph.duplicates import first_of_each, labels, row_labels
from ...graph.node import Array, Node, ancestors, substituted, unknown
from ...graph.operations import arrays
from ...graph.operations.elementwise import elementwise
from ...graph.reading.model import Variable
from ...graph.terms import WeightedTerms, all_terms, is_affine, weighted_terms
from ..blocks.gaussian import GaussianPart

#: The most predictors in a row. Its quadrature grows geometrically with them.
MOST_PREDICTORS = 4
#: A variable that would bring new predictors with it is better left out of the field. It joins all
#: the same if it has more elements than each of these in turn.
_JOINING = (np.inf, 4, 0)


@dataclass(frozen=True)
class LatentField:
    variables: list[Variable]
    #: Stands for the predictors, with a column for each row that differs from the others.
    eta: Node
    #: The nodes that hold the predictors, with the place in ``eta`` of each of their elements.
    predictors: dict[Node, Array]
    #: For each place, one such element, with the nodes laid end to end. A row that has fewer
    #: predictors than others is filled up with −1.
    elements: Array
    #: The rows' log likelihood, as terms in ``eta``.
    rows: WeightedTerms
    #: The rest of the log density, and the part of that which is quadratic in the field.
    rest: list[Node]
    gaussian: GaussianPart
    has_gaussian_priors: bool

    @classmethod
    def of(cls, variables: list[Variable], parts: list[Node]) -> Self | None:
        """From nodes that add up to the log density."""
        active = frozenset(variable.unknown for variable in variables)
        curved = _not_gaussian(variables, parts)
        nodes = predictors(_bent(curved, active), active)
        if not nodes or (found := _rows_of(curved, nodes)) is None:
            return None
        elements, places = found[0], dict(zip(nodes, found[1], strict=True))
        eta = unknown("the predictors", np.zeros(elements.shape))
        changes = {node: arrays.take(eta, at) for node, at in places.items()}
        terms = all_terms(substituted(curved, changes), frozenset([eta]))
        rows = {term: weight for term, weight in terms.items() if eta in term.unknowns}
        rest = [part for part in parts if part not in curved]
        rest += [elementwise("weigh", w, term) for term, w in terms.items() if term not in rows]
        gaussian = GaussianPart.recognise(variables, weighted_terms(rest, active))
        if gaussian is None or any(x.unknowns & active for pair in rows.items() for x in pair):
            return None
        plain = all(any(u in p.unknowns for p in parts if p not in curved) for u in active)
        return cls(variables, eta, places, elements, rows, rest, gaussian, plain)


def candidates(variables: list[Variable], parts: list[Node]) -> Iterator[list[Variable]]:
    """Sets of variables that may form a field, the simplest first. Large ones have first claim."""
    first, *others = sorted(variables, key=lambda variable: -variable.unknown.size)
    before = None
    for least in _JOINING:
        chosen, count = [first], _predictor_count([first], parts)
        for variable in others:
            active = frozenset(v.unknown for v in chosen)
            touched = [part for part in parts if part.unknowns & active]
            joined = [*chosen, variable]
            is_shared = any(variable.unknown in part.unknowns for part in touched)
            if variable.unknown.size > least or (
                is_shared and _predictor_count(joined, touched) <= count
            ):
                chosen, count = joined, _predictor_count(joined, parts)
        if chosen != before:
            yield (before := chosen)


def _predictor_count(variables: list[Variable], parts: list[Node]) -> int:
    """Counted in each part by itself, since a prior's own predictor adds none to other rows."""
    active = frozenset(variable.unknown for variable in variables)
    return sum(
        len(predictors(_bent([part], active), active)) for part in _not_gaussian(variables, parts)
    )


def _not_gaussian(variables: list[Variable], parts: list[Node]) -> list[Node]:
    active = frozenset(variable.unknown for variable in variables)
    return [
        part
        for part in parts
        if part.unknowns & active
        and not GaussianPart.recognise(variables, weighted_terms([part], active))
    ]


def _bent(parts: list[Node], active: frozenset[Node]) -> list[Node]:
    return [term for term in weighted_terms(parts, active) if not is_affine(term, active)]


def predictors(nodes: Iterable[Node], active: frozenset[Node]) -> list[Node]:
    """Nodes that are affine in some unknowns, through which alone others depend on those."""
    nodes, affine = list(nodes), set[Node]()
    steps = [step for step in ancestors(nodes) if step.unknowns & active]
    for step in steps:
        moving = [x for x in step.inputs if x.unknowns & active]
        if step.coefficients(active) is not None and affine.issuperset(moving):
            affine.add(step)
    nodes += [x for step in steps if step not in affine for x in step.inputs]
    return list(dict.fromkeys(_source(node, active) for node in nodes if node in affine))


def _source(node: Node, active: frozenset[Node]) -> Node:
    """Back through shifts and copies, as from the distances to an ordinal scale's cut points.

    A scale that is itself unknown is kept, since the data pin down σz and not z. That of a residual
    is not, since they pin down the mean.
    """
    while node.kind in ("take", "add", "sub", "neg", "mul", "div"):
        moving = [x for x in node.inputs if x.unknowns & active]
        if len(moving) > 1:
            break
        is_rescaled = node.kind in ("mul", "div") and not any(x.is_constant for x in node.inputs)
        is_residual = moving[0].kind == "sub" and any(x.is_constant for x in moving[0].inputs)
        if is_rescaled and not is_residual:
            break
        node = moving[0]
    return node


def stand_ins(nodes: list[Node]) -> dict[Node, Node]:
    return {node: unknown("a predictor", node.value.astype(float)) for node in nodes}


def _rows_of(parts: list[Node], nodes: list[Node]) -> tuple[Array, list[Array]] | None:
    """The elements in each distinct row, and for each node the places of its elements in those.

    Elements are in one row if some term depends on both.
    """
    changes = stand_ins(nodes)
    free = list(changes.values())
    terms = weighted_terms(substituted(parts, changes), frozenset(free))
    dependence = Dependence(free)
    try:
        patterns = [dependence(term) for term in terms]
    except TooDenseError:
        return None
    widest = max(np.diff(pattern.indptr).max() for pattern in patterns)
    if widest > MOST_PREDICTORS:
        return None
    row = np.arange(dependence.size)
    if widest > 1:
        meet = reduce(add, (pattern.T @ pattern for pattern in patterns))
        row = csgraph.connected_components(sparse.csr_array(meet), directed=False)[1]
    sizes, order = np.bincount(row), np.argsort(row, kind="stable")
    if sizes.max() > MOST_PREDICTORS:
        return None
    rank = np.empty_like(row)
    rank[order] = np.arange(len(row)) - np.repeat(sizes.cumsum() - sizes, sizes)
    elements = np.full((sizes.max(), len(sizes)), -1)
    elements[rank, row] = np.arange(len(row))
    distinct = row_labels(np.append(labels(arrays.join(nodes)), -1)[elements].T)
    elements = elements[:, first_of_each(distinct)]
    places = np.split(rank * elements.shape[1] + distinct[row], np.cumsum([x.size for x in nodes]))
    return elements, [at.reshape(node.shape) for at, node in zip(places, nodes, strict=False)]
