"""What every kind of block offers."""

from abc import ABC, abstractmethod

from ..graph.model import Variable
from ..graph.node import Array, Node, Values
from .laws import Law


class Conditional(ABC):
    """A block's distribution at each of some points, which are values of the outer unknowns."""

    #: A value of the block at which its density is high.
    centre: Values
    #: log ∫ p(x) / p(centre) dx. NaN where it is infinite, or could not be computed.
    log_volume: Array
    #: How much of ``log_volume`` may be rounding error.
    rounding: Array | float = 0.0

    @abstractmethod
    def draw(self, uniforms: Array) -> tuple[Values, Array]:
        """Draws x, and log p(x) / p(centre), from uniforms of shape (points, variations, size)."""

    @abstractmethod
    def law(self, node: Node) -> Law:
        """The distribution of each element of a node for which the block ``has_law``."""


class Block(ABC):
    variables: list[Variable]
    #: The words for it in a solution's ``method``.
    description: str
    #: Operations for each point, and the size of the largest array there.
    cost: float
    width: int
    #: The number of uniforms in a draw.
    size: int
    #: What one element's cdf or quantile costs, beside a Normal's.
    element_cost = 8
    #: Whether its integral is known to leave out no mass.
    is_proved = True

    @property
    def unknowns(self) -> frozenset[Node]:
        return frozenset(variable.unknown for variable in self.variables)

    @abstractmethod
    def given(self, outer: Values, points: int) -> Conditional: ...

    @abstractmethod
    def has_law(self, node: Node) -> bool: ...

    def refine(self, outer: Values, weights: Array) -> float:
        """Make the block's own quadrature fine enough for weighted points, and return its error."""
        return 0.0
