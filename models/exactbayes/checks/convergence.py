"""Whether chains can be judged at all, by ArviZ's diagnostics."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

from .._types import Floats

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_DRAWS_A_CHAIN = 50
#: A value that fills more of the draws than this leaves too few others to diagnose.
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Mixing:
    #: The smaller of the bulk and tail effective sample sizes.
    ess: float
    r_hat: float

    @property
    def converged(self) -> bool:
        return self.ess >= MIN_ESS and not self.r_hat > MAX_R_HAT


def diagnose(draws: Floats) -> Mixing | None:
    """None for draws that hardly vary, or are too few to tell."""
    tied = _tied(draws)
    if tied > _NEARLY_ALL or draws.shape[1] < MIN_DRAWS_A_CHAIN:
        return None
    ess = array_stats.ess(draws, method="bulk")
    if tied < 1 - _NEARLY_ALL:
        ess = min(ess, array_stats.ess(draws, method="tail", prob=0.05))
    if len(draws) == 1:
        draws = draws[0, draws.size % 2 :].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that each hold one value
        return Mixing(float(ess), float(array_stats.rhat(draws)))


def diagnose_rare(draws: Floats) -> Mixing | None:
    """Of draws that hardly vary, all that can be told is whether their rare values come in runs."""
    ess = ess_of_mean(draws, np.nan)
    return None if np.isnan(ess) else Mixing(ess, np.nan)


def hardly_varies(draws: Floats) -> bool:
    return _tied(draws) > _NEARLY_ALL


def ess_of_mean(series: Floats, otherwise: float) -> float:
    """At most the number of draws: estimates of antithetic gains are too noisy to lean on."""
    if np.ptp(series) == 0 or series.shape[1] < MIN_DRAWS_A_CHAIN:
        return otherwise
    rescaled = (series - series.min()) / np.ptp(series)  # ArviZ takes a tiny range for none
    return min(float(array_stats.ess(rescaled, method="mean")), series.size)


def _tied(draws: Floats) -> float:
    """The share of the draws that the commonest value has."""
    return np.unique(draws, return_counts=True)[1].max() / draws.size
