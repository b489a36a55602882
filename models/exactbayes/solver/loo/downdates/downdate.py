"""What every kind of block supplies, in order to leave a row out.

With ℓ for a row's log density, and x for a block, whose distribution is that given all the rows,

    1 / p(row | the other rows, outer) = E exp(−ℓ(x)),    p(row | all rows, outer) = E exp(ℓ(x)).

So each kind of block finds log E exp(power × (ℓ(x) − ℓ(centre))), which is called its *gain*.
Blocks are independent given the outer unknowns, so their gains add up.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ....graph.dependence import Dependence
from ....graph.node import (
    Array,
    Node,
    Values,
    unknown,
)
from ....graph.operations.elementwise import elementwise
from ....graph.terms import WeightedTerms, is_affine, weighted_terms
from ...blocks.block import Block
from ...blocks.precision.jacobian import Jacobian
from ...collapsed import PointBatch

#: A few roundings.
ROUNDING = 8 * float(np.finfo(float).eps)
#: Operations for one number in a formula, roughly.
NUMBER_COST = 30


class Gains(NamedTuple):
    """Of shape (powers, points, rows). NaN where they are infinite, or could not be computed."""

    logs: Array
    errors: Array


class NoFormulaError(Exception):
    """The rows do not have the form that a kind of block needs."""


class Downdate(ABC):
    """Takes each row out of a block, or puts it in again."""

    #: Operations for each point, and the size of the largest array there.
    cost: float
    width: int

    @abstractmethod
    def __call__(self, batch: PointBatch) -> Gains: ...

    def refine(self, outer: Values, weights: Array) -> None:  # noqa: B027
        """Make any quadrature fine enough for some weighted points."""


def marked_terms(logp: Node, block: Block) -> tuple[Node, WeightedTerms]:
    """A multiplier for each row, and the block's terms in Σ multiplier × row."""
    marks = unknown("a multiplier for each row", np.ones(logp.size))
    return marks, weighted_terms([elementwise("weigh", marks, logp)], block.unknowns)


def shares_of(marks: Node, weights: list[Node]) -> Jacobian:
    """Each row's share in each element of some weights, which are linear in the multipliers.

    One element may be shared by all the rows, while a row has few. So the weights are transposed
    first, and a few evaluations then give the whole sparse matrix.
    """
    stand_ins = [unknown("a term", np.zeros(weight.shape)) for weight in weights]
    parts = [elementwise("weigh", x, w) for x, w in zip(stand_ins, weights, strict=True)]
    by_row = weighted_terms(parts, frozenset([marks]))
    if list(by_row) != [marks] or not is_affine(by_row[marks], frozenset(stand_ins)):
        raise NoFormulaError
    return Jacobian(by_row[marks], stand_ins, Dependence(stand_ins))


def ranks(groups: Array) -> Array:
    """For each member, how many of its group come before it."""
    order, found = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    found[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return found


def owners_of(logp: Node, unknowns: list[Node]) -> Array:
    """For each row, the one element that it depends on, or −1."""
    pattern = Dependence(unknowns)(logp)
    counts, found = np.diff(pattern.indptr), np.full(logp.size, -1)
    if counts.max() > 1:
        raise NoFormulaError
    found[counts == 1] = pattern.indices
    return found
