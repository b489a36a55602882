"""What ``check`` compares: named numbers, one a draw, each with what it should be."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .._types import Distribution

#: Draws by name, each with the shape (chain, draw, ...).
type Variables = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Mean:
    """A target of which only the mean is known.

    The bounds say where values that were never drawn may lie; without them the draws' own range
    serves. Boolean draws have the bounds 0 and 1.
    """

    value: float
    lower: float | None = None
    upper: float | None = None
    #: What the report calls it.
    statistic: str = "mean"


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str
    #: With the shape (chain, draw).
    draws: NDArray[Any]
    #: A distribution of one number, continuous or discrete; a constant; or only a mean.
    target: Distribution | float | Mean
    #: Displayed only when it is off.
    minor: bool = False


@dataclass(frozen=True, eq=False)
class Comparison:
    """All that is to be compared in one check."""

    quantities: list[Quantity]
    #: Remarks for the report, which leave the verdict alone.
    notes: tuple[str, ...] = ()
    #: Reasons for the verdict to be "inconclusive", one sentence each.
    doubts: tuple[str, ...] = ()
