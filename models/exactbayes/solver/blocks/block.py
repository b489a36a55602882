"""What every kind of block offers. A block integrates some variables out, given all the rest.

A kind is three classes. Its ``Part`` recognises the variables, and is cheap, since many plans are
compared. Its ``Block`` is built once, for the plan that wins. Its ``Conditional`` holds the
integral and the distribution at some values of the outer unknowns.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...graph.node import Array, Node, Values
from ...graph.reading.model import ModelGraph, Variable
from ...graph.terms import WeightedTerms
from .laws import Law

#: A point so many sds out, squared, counts for no more than this in a variance. Arbitrary.
MOST_LEVERAGE = 1e12


class BlockDraws(NamedTuple):
    """The arrays are of shape (points, inner)."""

    values: Values
    #: log p(x) / p(centre), by the block's own account. It is tested against the whole model.
    log_ratio: Array
    #: For a block that ``is_weighted``: log p(x) / q(x), where q is what x was drawn from. Both
    #: are normalised, so the weights have a mean of one at each point.
    log_weights: Array | float = 0.0


class Conditional(ABC):
    """A block's distribution at each of some points, which are values of the outer unknowns."""

    #: A value of the block at which its density is high.
    centre: Values
    #: log ∫ p(x) / p(centre) dx. NaN where it is infinite, or could not be computed.
    log_normaliser: Array
    #: How much of ``log_normaliser`` may be rounding error.
    rounding: Array | float = 0.0

    @abstractmethod
    def draw(self, uniforms: Array) -> BlockDraws:
        """From uniforms of shape (points, inner, size)."""

    def law(self, node: Node) -> Law:
        """The distribution of each element of a node for which the block ``has_law``."""
        raise NotImplementedError

    def rule_errors(self) -> Array:
        """(points, elements): for a quadrature, the relative error that its own nodes show."""
        return np.zeros((len(self.log_normaliser), 1))


@dataclass(frozen=True)
class Part(ABC):
    """Some variables, and the terms of the log density that they are in."""

    variables: list[Variable]
    terms: WeightedTerms
    #: Whether one part can hold several variables.
    can_join: ClassVar[bool] = False
    #: Whether the integral is in closed form. If not, its tails are tested and its cost is weighed.
    is_formula: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def recognise(cls, variables: list[Variable], terms: WeightedTerms) -> Self | None: ...

    @abstractmethod
    def block(self, graph: ModelGraph) -> "Block": ...

    @property
    def size(self) -> int:
        return sum(variable.unknown.size for variable in self.variables)

    @property
    def is_quadrature(self) -> bool:
        return not self.is_formula and not self.variables[0].is_discrete

    @property
    def touched(self) -> frozenset[Node]:
        """The unknowns that share a term with it, its own among them."""
        return frozenset().union(*(x.unknowns for pair in self.terms.items() for x in pair))


class Block(ABC):
    #: The words for it in a solution's ``method``.
    description: str
    #: Operations for each point, and the size of the largest array there.
    cost: float
    width: int
    #: What one element's cdf or quantile costs, beside a Normal's.
    element_cost: float = 8
    #: Whether its integral is known to leave out no mass.
    is_proved = True
    #: Whether its draws come from an approximation, and so carry weights.
    is_weighted = False

    def __init__(self, part: Part) -> None:
        self.part, self.variables = part, part.variables
        self.unknowns = frozenset(variable.unknown for variable in part.variables)
        #: The other unknowns that its density depends on.
        self.parents = part.touched - self.unknowns
        #: The number of uniforms in a draw.
        self.size = part.size

    @abstractmethod
    def given(self, outer: Values, points: int) -> Conditional: ...

    def has_law(self, node: Node) -> bool:
        """What has none is summarised from draws."""
        return False

    def refine(self, outer: Values, weights: Array) -> float:
        """Make the block's own quadrature fine enough for weighted points, and return its error."""
        return 0.0
