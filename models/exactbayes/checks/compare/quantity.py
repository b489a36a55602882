"""What ``check`` compares: named numbers, one a draw, each with what it should be."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.types import Distribution, Floats

#: Draws by name, each with the shape (chain, draw, ...).
type DrawnVariables = dict[str, NDArray[Any]]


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
class Reference:
    """A target that is known through other draws, which have an error of their own."""

    #: With the shape (chain, draw).
    draws: NDArray[Any]
    #: None for independent draws. For chains, the ESS of a series that cannot tell its own.
    ess: float | None = None
    #: The error of the distribution that they were drawn from, in its sds.
    error: float = 0.0
    #: The mean and the sd, where they are known to within ``error``.
    moments: tuple[float, float] | None = None
    #: If given, only the average is compared, under this name.
    statistic: str | None = None

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.draws, axis=None).astype(float)

    def cdf(self, x: Any) -> Floats:
        """Draws that are tied with ``x`` count as half below it."""
        below, up_to = (np.searchsorted(self._sorted, x, side) for side in ("left", "right"))
        return (below + up_to) / (2 * self.draws.size)

    def ppf(self, q: Any) -> Floats:
        return self._sorted[np.rint(np.multiply(q, self.draws.size - 1)).astype(int)]


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str
    #: With the shape (chain, draw).
    draws: NDArray[Any]
    #: A distribution of one number, continuous or discrete; a constant; only a mean; or draws.
    target: Distribution | float | Mean | Reference
    #: Displayed only when it is off.
    minor: bool = False
    #: The unknown that it is an element of, if it is one.
    unknown: str | None = None
    #: For one that was picked as among the furthest off: how many candidates it stands for. The
    #: false alarms of all of them are counted against it.
    stands_for: float | None = None


@dataclass(frozen=True, eq=False)
class Comparison:
    """All that is to be compared in one check."""

    quantities: list[Quantity]
    #: Remarks for the report, which leave the verdict alone.
    notes: tuple[str, ...] = ()
    #: Reasons not to trust the answer itself, one sentence each. They make it "inconclusive".
    doubts: tuple[str, ...] = ()
    #: The quantities that set the spread of other unknowns, as the scale of a hierarchy does.
    scales: frozenset[str] = frozenset()
    #: What is known to make draws differ from the answer, to be told if they do.
    causes: tuple[str, ...] = ()
