"""Whether chains have converged: the effective sample size (ESS), R-hat, and their thresholds.

The estimators are ArviZ's, imported on first use. Every series has the shape (chain, draw).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .types import Floats

MAX_R_HAT = 1.01
MIN_ESS = 400
#: Chains shorter than this show no autocorrelation to measure, and count as one draw each.
_FEWEST_DRAWS = 8
#: The share of the draws in each tail.
TAIL = 0.05


@dataclass(frozen=True)
class Mixing:
    ess: float
    r_hat: float

    @property
    def converged(self) -> bool:
        return self.ess >= MIN_ESS and not self.r_hat > MAX_R_HAT


def mixing_of(series: Floats) -> Mixing:
    """What ``effective_draws`` and ``r_hat`` give, in a third of the time: they share the ranks."""
    from arviz_stats.base import array_stats

    n_chains, length = series.shape
    if n_chains == 1 or length < _FEWEST_DRAWS or not 0 < np.ptp(series) < np.inf:
        return Mixing(effective_draws(series), r_hat(series))
    if length % 2:  # the middle draw is in neither half
        series = np.delete(series, length // 2, axis=1)
    bulk, folded = _normal_scores(series), _normal_scores(abs(series - np.median(series)))
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that each hold one value
        worst = max(float(array_stats.rhat(scores, method="split")) for scores in (bulk, folded))
    return Mixing(float(array_stats.ess(bulk, method="mean")), worst)


def _normal_scores(series: Floats) -> Floats:
    """The Normal quantile of each draw's rank, by Blom's rule. Ties share their mean rank."""
    _, positions, counts = np.unique(series, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (series.size + 1 / 4))[positions]


def effective_draws(series: Floats, *, tails: bool = False) -> float:
    """The bulk ESS or, with ``tails``, the smaller of the bulk and the tail ESS.

    What never varies is worth all its draws. A series with many ties has no tails to speak of.
    """
    from arviz_stats.base import array_stats

    if series.shape[1] < _FEWEST_DRAWS:
        return float(len(series))
    ess = array_stats.ess(series, method="bulk")
    if tails and _commonest_share(series) < TAIL:
        ess = min(ess, array_stats.ess(series, method="tail", prob=TAIL))
    return float(ess)


def ess_of_mean(series: Floats, otherwise: float) -> float:
    """The ESS that gives an average its standard error, or ``otherwise`` if it cannot be told.

    It is at most the number of draws: estimates of antithetic gains are too noisy to lean on.
    """
    from arviz_stats.base import array_stats

    if np.ptp(series) == 0 or series.shape[1] < _FEWEST_DRAWS:
        return otherwise
    rescaled = (series - series.min()) / np.ptp(series)  # ArviZ takes a tiny range for none
    return min(float(array_stats.ess(rescaled, method="mean")), series.size)


def r_hat(series: Floats) -> float:
    """The rank-normalised split R-hat. One chain is compared with itself, in halves."""
    from arviz_stats.base import array_stats

    if series.shape[1] < _FEWEST_DRAWS or np.ptp(series) == 0:
        return np.nan
    if len(series) == 1:
        series = series[0, series.size % 2 :].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that each hold one value
        return float(array_stats.rhat(series))


def hardly_varies(series: Floats) -> bool:
    """Whether one value fills so much of the series that the rest are too few to diagnose."""
    return _commonest_share(series) > 1 - TAIL


def _commonest_share(series: Floats) -> float:
    return np.unique(series, return_counts=True)[1].max() / series.size
