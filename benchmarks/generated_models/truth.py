"""What the oracle says about a model."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

#: A variable's name, and the flat index of one of its elements.
type Key = tuple[str, int]


class UnsettledError(Exception):
    """The oracle failed one of its checks on itself."""


class Exists(Enum):
    """Whether a moment is finite."""

    YES = "finite"
    NO = "infinite"
    #: It converges very slowly, or diverges only in a tail that holds no measurable mass. No
    #: number need be given, but one that is given must be right.
    BARELY = "barely"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Moment:
    value: float
    error: float = 0.0
    exists: Exists = Exists.YES


NO_MOMENT = Moment(float("nan"), exists=Exists.NO)


@dataclass(frozen=True)
class Marginal:
    """One element's posterior. ``cdf`` gives a probability and a bound on its error."""

    mean: Moment
    sd: Moment
    cdf: Callable[[float], tuple[float, float]] | None = None


@dataclass(frozen=True)
class Truth:
    log_evidence: Moment
    marginals: dict[Key, Marginal]
