"""The axes of the oracle's grid.

A continuous unknown is a function of a coordinate u. Far out, u is the log of the distance to
the centre or to the bound, so a power-law tail is a straight line in the log density.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

#: How far u runs on each side of the centre.
REACH = 40.0
#: Beyond this logit, a value rounds to the end of its interval.
LOGIT_REACH = 32.0


@dataclass(frozen=True)
class Discrete:
    """``is_cut`` says that the support goes on beyond the last value."""

    values: np.ndarray
    is_cut: bool = False


@dataclass(frozen=True)
class Continuous:
    """``edges`` are the ends of the first panels, in u."""

    edges: np.ndarray
    value: Callable[[np.ndarray], np.ndarray]
    log_jacobian: Callable[[np.ndarray], np.ndarray]


type Axis = Discrete | Continuous


def continuous(
    lower: float, upper: float, centre: float, width: float, marks: Iterable[float] = ()
) -> Continuous:
    """An axis whose first panels are about ``width`` wide at ``centre``, and widen outwards.

    ``width`` is relative if there is a bound. Each of ``marks`` becomes a node, so a spike there
    cannot be missed.
    """
    marks = np.array([x for x in marks if lower < x < upper])
    if np.isinf(lower):
        return Continuous(
            _edges(0.0, 2.0, -REACH, REACH, np.arcsinh((marks - centre) / width)),
            lambda u: centre + width * np.sinh(u),
            lambda u: np.log(width * np.cosh(u)),
        )
    if np.isinf(upper):
        size = centre - lower
        return Continuous(
            _edges(0.0, 2 * width, -REACH, REACH, np.log((marks - lower) / size)),
            lambda u: lower + size * np.exp(u),
            lambda u: np.log(size) + u,
        )
    span = upper - lower
    middle, marks = logit((centre - lower) / span), logit((marks - lower) / span)
    return Continuous(
        _edges(middle, 2 * width, -LOGIT_REACH, LOGIT_REACH, marks),
        lambda u: lower + span * expit(u),
        lambda u: np.log(span) + log_expit(u) + log_expit(-u),
    )


def _edges(middle: float, step: float, first: float, last: float, marks: np.ndarray) -> np.ndarray:
    offsets = step * 3.0 ** np.arange(12)
    inner = np.concatenate([[middle], middle - offsets, middle + offsets, marks])
    inner = inner[(inner > first / 1.5) & (inner < last / 1.5)]
    return np.unique(np.concatenate([[first, last], inner]))
