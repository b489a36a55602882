"""A hidden Markov chain: discrete elements, each of which is tied only to its neighbours.

With log p(s) = Σ own[t, sₜ] + Σ pair[t, sₜ₋₁, sₜ], the sum over all Kᵀ paths takes T K² steps: sum
out one end, and pass the result to its neighbour (Baum et al. 1970; Rabiner 1989). That leaves the
chance of each state given the next, from which come the marginals and exact draws (Chib 1996).

The order of the elements does not matter, and nor does a branch. Any links that close no circle
will do (Pearl 1988), as do those of several sequences in one array.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...graph.dependence import Dependence, TooDenseError
from ...graph.node import Array, Node, Program, Values, constant, split
from ...graph.operations import arrays
from ...graph.operations.elementwise import add, elementwise
from ...graph.operations.stacking import Stacker
from ...graph.reading.model import ModelGraph, Variable
from ...graph.terms import WeightedTerms
from .block import Block, BlockDraws, Conditional, Part
from .laws import Finite, Law

#: Pairs of states in all the links together, which keeps a point's tables to about 100 megabytes.
_MOST_PAIRS = 5e6
#: The most numbers in one array, when a term is worked out for all its states at once.
_WIDEST = 2e7
#: Operations for one pair of states in one link, as measured.
_PAIR_COST = 12


class Forest(NamedTuple):
    """Links without a circle. Each element but the roots has one parent."""

    #: The elements, each after its parent.
    order: Array
    #: For each element, its parent or −1.
    parents: Array
    #: For each element, whether it lies an odd number of links from its root.
    is_odd: Array


@dataclass(frozen=True)
class ChainPart(Part):
    """Discrete variables of which no element of any term depends on more than two neighbours.

    Their elements are laid end to end. A chain's first state is often a variable of its own.
    """

    #: For each element of each term, the first and the last element that it depends on, or −1.
    ends: list[Array]
    forest: Forest
    can_join = True

    @classmethod
    def recognise(cls, variables: list[Variable], terms: WeightedTerms) -> Self | None:
        unknowns = [variable.unknown for variable in variables]
        if any(u.is_float for u in unknowns):
            return None
        sizes, counts = [u.size for u in unknowns], np.array(list(map(_count, unknowns)))
        # The paths of two elements are no more than their pairs of states.
        if sum(sizes) <= 2 or counts.max() > np.sqrt(_MOST_PAIRS / sum(sizes)):
            return None
        dependence, ends = Dependence(unknowns, 2 * _MOST_PAIRS), []
        for term, weight in terms.items():
            try:
                found = _ends(dependence(term), arrays.broadcast(weight, term.shape))
            except TooDenseError:
                return None
            if found is None:
                return None
            paths = counts.max() ** (1 + (found[0] != found[1]).any())
            if paths * Program([term]).part(frozenset(unknowns))[1] > _WIDEST:
                return None
            ends.append(found)
        links = np.hstack([np.zeros((2, 0), int), *ends])
        links = links[:, links[0] != links[1]]
        # Every link pays for the most states, so those must be a chain's, and not an appendage's.
        first, second = np.repeat(np.arange(len(sizes)), sizes)[links]
        if counts.max() not in counts[first[first == second]]:
            return None
        forest = _forest(links, sum(sizes))
        return None if forest is None else cls(variables, terms, ends, forest)

    def block(self, graph: ModelGraph) -> Block:
        return ChainBlock(self)

    @property
    def states(self) -> int:
        return int(max(_count(variable.unknown) for variable in self.variables))


def _count(unknown: Node) -> float:
    return unknown.bounds.upper - unknown.bounds.lower + 1


def _ends(pattern: sparse.csr_array, weight: Node) -> Array | None:
    """None if some element depends on three. One whose weight is always zero depends on none."""
    counts = np.diff(pattern.indptr) * ((weight.value != 0).ravel() | (not weight.is_constant))
    if counts.max(initial=0) > 2:
        return None
    starts, columns = pattern.indptr[:-1], np.append(pattern.indices, -1)
    return np.where(counts > 0, columns[[starts, starts + counts - 1]], -1)


def _forest(links: Array, size: int) -> Forest | None:
    """None if there is a circle."""
    links = np.unique(np.sort(links, axis=0), axis=1)

    def graph_of(pairs: Array, count: int) -> sparse.csr_array:
        return sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))

    trees, labels = csgraph.connected_components(graph_of(links, size), directed=False)
    if links.shape[1] != size - trees:
        return None
    # One more element is the parent of every root, so that a single search reaches all.
    roots = np.unique(labels, return_index=True)[1]
    joined = graph_of(np.hstack([links, [roots, np.full(trees, size)]]), size + 1)
    depths, parents = csgraph.dijkstra(joined, False, size, return_predecessors=True)
    parents = np.where(parents == size, -1, parents)[:size].astype(np.int64)
    return Forest(np.argsort(depths[:size], kind="stable"), parents, depths[:size] % 2 == 0)


class ChainBlock(Block):
    description, element_cost = "the forward-backward algorithm", 1 / 4

    def __init__(self, part: ChainPart) -> None:
        super().__init__(part)
        self.nodes, self.forest = [v.unknown for v in part.variables], part.forest
        ranges = np.array([(u.bounds.lower, _count(u)) for u in self.nodes], int)
        #: Each element's least value, which is its state 0, and its number of states.
        self.first, self._counts = np.repeat(ranges, [u.size for u in self.nodes], axis=0).T
        self._states = part.states
        is_child = self.forest.parents >= 0
        own, pair = self._own_table(part), arrays.compact(self._pair_table(part))
        pair = arrays.broadcast(pair, (self._states, self._states, pair.shape[2]))
        #: For each element, the last index of its link's table. Equal tables are kept once.
        self._links = (is_child.cumsum() - 1) * (pair.shape[2] > 1)
        self._tables = Program([own, pair])
        self.width = max(self._tables.width, self.size * self._states**2)
        self.cost = self._tables.cost + _PAIR_COST * self.size * self._states**2

    def _stacked(self, states: Array) -> Stacker:
        """For the terms at some paths, which are given as rows."""
        paths = split((self.first + np.minimum(states, self._counts - 1))[None], self.nodes)
        return Stacker(len(states), {u: constant(values[0]) for u, values in paths.items()})

    def _own_table(self, part: ChainPart) -> Node:
        """(state, element): the terms of one element, from the paths that stay in one state."""
        states = np.arange(self._states)
        beyond = np.where(states[:, None] < self._counts, 0, -np.inf)
        pieces = [(constant(beyond), np.arange(self.size))]
        stack = self._stacked(np.repeat(states[:, None], self.size, axis=1))
        for (term, weight), (first, last) in zip(part.terms.items(), part.ends, strict=True):
            if len(at := np.flatnonzero((first == last) & (first >= 0))):
                values = arrays.take(stack(term), states[:, None] * term.size + at)
                pieces.append((_weighed(values, weight, term, at), first[at]))
        return _totals(pieces, (self._states, self.size))

    def _pair_table(self, part: ChainPart) -> Node:
        """(parent's state, child's state, link), from paths that alternate between two states."""
        (_, parents, is_odd), count, pieces = self.forest, self._states, []
        a, b = np.indices((count, count))[..., None]
        stack = self._stacked(np.where(is_odd, b, a).reshape(count**2, self.size))
        link = np.cumsum(parents >= 0) - 1
        for (term, weight), (first, last) in zip(part.terms.items(), part.ends, strict=True):
            if len(at := np.flatnonzero(first != last)):
                child = np.where(parents[last[at]] == first[at], last[at], first[at])
                path = np.where(is_odd[child], a * count + b, b * count + a)
                values = arrays.take(stack(term), path * term.size + at)
                pieces.append((_weighed(values, weight, term, at), link[child]))
        return _totals(pieces, (count, count, link[-1] + 1))

    def has_law(self, node: Node) -> bool:
        return node in self.unknowns

    def given(self, outer: Values, points: int) -> Conditional:
        from .chain_kernels import sum_out  # It loads Numba, which most models never need.

        own, pair = (
            np.require(np.broadcast_to(x[:, 0], (points, *x.shape[2:])), float, ["C", "W"])
            for x in self._tables(outer)
        )
        chances = np.empty((points, self.size, self._states, self._states))
        path, log_chance = np.empty((points, self.size), np.int64), np.empty(points)
        order, parents, _ = self.forest
        room = np.empty((2, self.size, self._states))
        sum_out(own, pair, order, parents, self._links, chances, path, log_chance, room)
        return _ChainConditional(self, chances, path, log_chance)


def _weighed(values: Node, weight: Node, term: Node, at: Array) -> Node:
    weights = arrays.take(arrays.broadcast(weight, term.shape), at)
    return elementwise("weigh", elementwise("float", weights), elementwise("float", values))


def _totals(pieces: list[tuple[Node, Array]], shape: tuple[int, ...]) -> Node:
    """A table that adds up the pieces, each of which comes with its places along the last axis."""
    alike: dict[bytes, tuple[Array, list[Node]]] = {}
    for values, places in pieces:
        alike.setdefault(places.tobytes(), (places, []))[1].append(values)
    total, rows = constant(np.zeros(shape)), np.arange(np.prod(shape[:-1]))[:, None]
    for places, members in alike.values():
        # The smallest are added first, while they are still the same at every step.
        values = reduce(add, sorted(members, key=lambda x: arrays.compact(x).size))
        targets = (rows * shape[-1] + places).ravel()
        if len(np.unique(places)) < len(places):
            total = add(total, arrays.scatter(values, targets, shape))
        else:
            sources = np.full(total.size, values.size)
            sources[targets] = np.arange(values.size)
            padded = arrays.join([values, constant(0.0)])
            total = add(total, arrays.take(padded, sources.reshape(shape)))
    return total


class _ChainConditional(Conditional):
    """``chances[point, element, j, k]`` is that of state k, given that the parent is in state j.

    A root has only j = 0. The centre takes each element's likeliest state, given its parent's.
    """

    def __init__(self, block: ChainBlock, chances: Array, path: Array, log_chance: Array) -> None:
        self._block, self._chances = block, chances
        self.centre = self._as_values(path[:, None])
        self.log_normaliser = -log_chance

    def _as_values(self, paths: Array) -> Values:
        first = self._block.first
        return split(paths + first if first.any() else paths, self._block.nodes)

    def draw(self, uniforms: Array) -> BlockDraws:
        from .chain_kernels import draw_paths

        paths, logs = np.empty(uniforms.shape, np.int64), np.empty(uniforms.shape[:2])
        order, parents, _ = self._block.forest
        draw_paths(
            self._chances, order, parents, np.require(uniforms, float, ["C", "W"]), paths, logs
        )
        return BlockDraws(self._as_values(paths), logs + self.log_normaliser[:, None])

    def law(self, node: Node) -> Law:
        nodes = self._block.nodes
        start = sum(u.size for u in nodes[: nodes.index(node)])
        chances = self._marginals[:, start : start + node.size, : int(_count(node))]
        return Finite(np.full(chances.shape[:2], int(node.bounds.lower)), chances)

    @cached_property
    def _marginals(self) -> Array:
        from .chain_kernels import pass_on

        marginals = np.zeros(self._chances.shape[:3])
        pass_on(self._chances, self._block.forest.order, self._block.forest.parents, marginals)
        return marginals
