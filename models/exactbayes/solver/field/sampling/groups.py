"""Groups of effects that are independent given the rest, and rules that integrate each by itself.

Importance weights multiply, so the small misfits of many groups would add up to useless weights.
Each group's weight is therefore averaged over several nodes before the product is taken. The rules
are random and unbiased, so what they miss is noise, which the replicates measure.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ....graph.node import Array
from ..fit.approximation import Approximation
from ..kernels import SparseMap

#: The most effects in a group, such as an intercept and three slopes.
_LARGEST = 4
#: Groups of one effect are integrated best, and are preferred if they hold this share as many.
_SINGLES = 2 / 3
#: Rules, from the cheapest: the lines through a group, the nodes on each, and their spacing.
_FOR_SINGLES = [(1, 5, 1.7), (1, 7, 1.4), (1, 11, 1.1), (1, 20, 0.75), (1, 40, 0.5)]
_FOR_LARGER = [(1, 6, 1.6), (2, 7, 1.4), (4, 9, 1.25), (8, 12, 1.1)]
#: Nodes are evenly spaced in t, at bend × sinh(t / bend) sds, which takes them far into the tails.
_BEND = 3.0
#: The group of an element that depends on several.
MIXED = -1


class IndependentGroups:
    """They are the unknowns that the sparse factor eliminates first, so each has its own scores.

    Groups count from one. Zero stands for the shared unknowns, and for the rows of those alone.
    """

    def __init__(self, approximation: Approximation) -> None:
        block, design = approximation.block, approximation.design
        best = {1: np.zeros(block.size, int), _LARGEST: np.zeros(block.size, int)}
        taken = np.zeros(0, int)
        for each in block.order.rounds[: 2 * _LARGEST]:
            taken, groups = np.r_[taken, each.pivots], np.zeros(block.size, int)
            groups[taken] = 1 + csgraph.connected_components(block.coupled[taken][:, taken])[1]
            largest = np.bincount(groups)[1:].max()
            best |= {most: groups for most in best if largest <= most}
        singles, larger = (np.count_nonzero(groups) for groups in best.values())
        is_single = singles >= _SINGLES * larger
        #: For each unknown.
        self.labels = best[1 if is_single else _LARGEST]
        self.count = int(self.labels.max()) + 1
        of_effects = group_of(block.dependence(design.effects), self.labels)
        varies = np.diff(block.dependence(design.effects).indptr) > 0
        every, shared = np.flatnonzero(varies), np.flatnonzero(varies & (of_effects == 0))
        of_rows = group_of(design.pattern, of_effects)
        # The rows' sparse pattern leaves out the effects that most of them share.
        is_sound = not of_effects[design.dense_columns].any() and (of_rows != MIXED).all()
        rows = np.arange(len(of_rows))
        matrix = (np.ones(len(rows)), (np.maximum(of_rows, 0), rows))
        self._by_group = SparseMap(sparse.coo_array(matrix, (self.count, len(rows))))
        self._local = np.flatnonzero(self.labels)
        self._owner, self._sizes = self.labels[self._local] - 1, np.bincount(self.labels)[1:]
        members = (np.ones(len(self._local)), (self._owner, np.arange(len(self._local))))
        self._members = SparseMap(sparse.coo_array(members, (self.count - 1, len(self._local))))
        #: From the cheapest.
        self.rules = [GroupRule(None, every, 1, 1, 0)]
        if self.count > 1 and is_sound:
            rules = _FOR_SINGLES if is_single else _FOR_LARGER
            self.rules += [GroupRule(self, shared, *x) for x in rules]

    @property
    def diagonal(self) -> Array:
        """Scores that move each group by one sd, and leave the shared unknowns as they are."""
        return np.where(self.labels, np.bincount(self.labels)[self.labels] ** -0.5, 0)

    def totals(self, rows: Array) -> Array:
        return self._by_group(rows)

    def nodes(self, z: Array, rule: "GroupRule", rng: np.random.Generator) -> tuple[Array, Array]:
        """Scores of shape (..., nodes, size), and each group's chances of its nodes.

        A group's scores are a direction and a signed length. Its nodes are a lattice along that
        line, through the length that was drawn, within a window that holds it. Each has the chance
        that it was the one drawn. So an average over them is an expectation given the lattice, and
        is unbiased however coarse that is.
        """
        more = rng.standard_normal((*z.shape[:-1], rule.lines - 1, len(self._local)))
        drawn = np.concatenate([z[..., None, self._local], more], axis=-2)[..., None, :]
        length, window = np.sqrt(self._members(drawn**2)), rule.steps * rule.spacing
        t = _BEND * np.arcsinh(length / _BEND) + window / 2
        first = (t // window - 0.5) * window + t % rule.spacing
        rises = np.exp(first / _BEND) * np.exp(rule.spacing / _BEND * np.c_[: rule.steps])
        lengths = _BEND / 2 * (rises - 1 / rises)
        density = np.exp(lengths**2 / -2) * (rises + 1 / rises)
        if self._sizes.max() > 1:
            density *= np.abs(lengths) ** (self._sizes - 1)
        density /= rule.lines * density.sum(axis=-2, keepdims=True)
        nodes = np.repeat(z[..., None, :], rule.size, axis=-2)
        chances = np.full((*nodes.shape[:-1], self.count), 1 / rule.size)
        scores = np.take(lengths / length, self._owner, axis=-1) * drawn
        nodes[..., self._local] = scores.reshape(*nodes.shape[:-1], -1)
        chances[..., 1:] = density.reshape(*nodes.shape[:-1], -1)
        return nodes, chances


def group_of(pattern: Any, labels: Array) -> Array:
    """For each row of a pattern, the one group among its columns, zero for none, or ``MIXED``."""
    row, column = sparse.coo_array(pattern).coords
    row, found = row[labels[column] != 0], labels[column][labels[column] != 0]
    result = np.zeros(pattern.shape[0], int)
    result[row] = found
    result[row[result[row] != found]] = MIXED
    return result


@dataclass(frozen=True, eq=False)
class GroupRule:
    """Without groups it has one node, which is the draw itself."""

    groups: IndependentGroups | None
    #: The effects that get no nodes of their own.
    others: Array
    lines: int
    steps: int
    spacing: float

    @property
    def size(self) -> int:
        return self.lines * self.steps

    @property
    def reach(self) -> float:
        """In sds, how far out its nodes always go."""
        return _BEND * np.sinh(self.steps * self.spacing / 2 / _BEND)

    @property
    def columns(self) -> int:
        return self.groups.count if self.groups else 1

    def nodes(self, z: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        if self.groups:
            return self.groups.nodes(z, self, rng)
        return z[..., None, :], np.ones((*z.shape[:-1], 1, 1))

    def totals(self, rows: Array) -> Array:
        return self.groups.totals(rows) if self.groups else rows.sum(axis=-1, keepdims=True)
