"""The log densities of a variable's independent elements, and which of them are the same."""

import numpy as np
from scipy import sparse

from ...graph.dependence import owners
from ...graph.duplicates import Labels, first_of_each, group_labels, joint_labels, merged
from ...graph.node import Array, Node, Program, Values, constant, flat, split, substituted, unknown
from ...graph.operations import arrays
from ...graph.operations.elementwise import add, elementwise
from ...graph.operations.functions import weigh
from ...graph.terms import WeightedTerms


class ElementDensities:
    """For terms in which no element depends on two of the unknown's. Equal rows count as one."""

    def __init__(self, terms: WeightedTerms, unknown: Node) -> None:
        terms, self.unknown = merged(terms), unknown
        found = owners(list(terms), unknown, most_entries=np.inf)
        assert found is not None
        self.program = Program([*terms, *terms.values()])
        self._groups = [
            _ByOwner(owner, weight, unknown.size)
            for owner, weight in zip(found, terms.values(), strict=True)
        ]

    def __call__(self, outer: Values, u: Array) -> Array:
        """Each element's own log density, for ``u`` of shape (points, inner, elements)."""
        results = self.program(outer | split(u, [self.unknown]))
        total, count = np.zeros(u.shape), len(self._groups)
        for groups, term, weight in zip(self._groups, results, results[count:], strict=False):
            groups.add(total, flat(term), flat(weight))
        # What could not be computed counts as impossible.
        return np.fmax(total, -np.inf, out=total)


def classes_of(terms: WeightedTerms, owned: list[Array], variable: Node) -> Array:
    """Labels that are equal where elements have the same terms with the same weights.

    ``owned`` gives the element that each element of each term depends on. As there is only one,
    nothing is lost by labelling the graph as if all the variable's elements were one.
    """
    labelled = Labels({variable: np.zeros(variable.shape, int)})
    found = np.zeros(variable.size, int)
    for (term, weight), owner in zip(terms.items(), owned, strict=True):
        if found[-1] == variable.size - 1:
            break
        rows = joint_labels([labelled(term), labelled(weight)]).ravel()
        own = group_labels(rows[owner >= 0], owner[owner >= 0], variable.size)
        found = joint_labels([found, own])
    return found


def members_of(classes: Array) -> list[tuple[Array, Array]]:
    """Classes of like size, with a column of members for each. A short one repeats its last."""
    counts, order = np.bincount(classes), np.argsort(classes, kind="stable")
    starts, doublings = counts.cumsum() - counts, np.ceil(np.log2(counts))
    found = []
    for alike in (np.flatnonzero(doublings == k) for k in np.unique(doublings)):
        places = np.minimum(np.arange(counts[alike].max())[:, None], counts[alike] - 1)
        found.append((alike, order[starts[alike] + places]))
    return found


def of_each_class(
    terms: WeightedTerms, owned: list[Array], variable: Node, classes: Array
) -> ElementDensities:
    """The densities of each class's first element, as those of a new and smaller unknown."""
    firsts = first_of_each(classes)
    if len(firsts) == variable.size:
        return ElementDensities(terms, variable)
    distinct = unknown(variable.detail, variable.value.ravel()[firsts], variable.bounds)
    spread = arrays.take(distinct, classes.reshape(variable.shape))
    remade, kept = substituted(list(terms), {variable: spread}), dict[Node, Node]()
    for term, weight, owner in zip(remade, terms.values(), owned, strict=True):
        is_first = constant(np.isin(owner, firsts).reshape(term.shape).astype(float))
        own = elementwise("weigh", is_first, weight)
        kept[term] = add(kept[term], own) if term in kept else own
    return ElementDensities(kept, distinct)


class _ByOwner:
    """Adds the weighted elements of a term to the totals of the elements that own them."""

    def __init__(self, owner: Array, weight: Node, size: int) -> None:
        self._matrix, self._has_weights = None, False
        if not np.array_equal(owner, np.arange(size)):
            self._has_weights = weight.is_constant
            entries = weight.value.ravel() if self._has_weights else np.ones(len(owner))
            used = np.flatnonzero((owner >= 0) & (entries != 0))
            self._matrix = sparse.csr_array(
                (entries[used], (owner[used], used)), (size, len(owner))
            )

    def add(self, totals: Array, term: Array, weight: Array) -> None:
        if not self._has_weights:
            term = term * weight if weight.all() else weigh(weight, term)
        if self._matrix is not None:
            # Over short groups, this is several times quicker than NumPy's ``reduceat``.
            sums = self._matrix @ term.reshape(-1, term.shape[2]).T
            term = sums.T.reshape(*term.shape[:2], -1)
        totals += term
