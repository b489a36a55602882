"""How far the average of a series is from what it should be, in Monte Carlo standard errors."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._types import Floats
from .convergence import ess_of_mean
from .quantity import Mean

#: The average of a reversible chain is up to this much more skewed than that of as many
#: independent draws as the chain is worth.
_CHAIN_SKEW = 1.5
#: An ESS is itself estimated, about as well as a variance from one in this many effective draws.
_DRAWS_A_DEGREE = 8
#: The relative error that an exact mean may carry from its own sums.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Gap:
    """One statistic of the draws beside its exact value: a row of the report."""

    sampled: float
    exact: float
    mcse: float
    z: float
    p_value: float


@dataclass(frozen=True)
class Moments:
    """Of one draw of a series, if the draws are right."""

    mean: float
    sd: float
    skewness: float
    kurtosis: float

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Moments":
        mean = float(weights @ values)
        reach = np.abs(values - mean).max() or 1.0
        second, third, fourth = (weights @ ((values - mean) / reach) ** k for k in (2, 3, 4))
        if second < 1e-100:
            return cls(mean, 0.0, 0.0, np.inf)
        return cls(mean, reach * np.sqrt(second), third / second**1.5, fourth / second**2)

    @classmethod
    def of_event(cls, chance: float) -> "Moments":
        return cls.of(np.array([0.0, 1.0]), np.array([1 - chance, chance]))


def gap_of_average(series: Floats, exact: Moments, ess: float) -> Gap:
    sampled, mcse = float(series.mean()), exact.sd / np.sqrt(ess)
    z = (sampled - exact.mean) / mcse
    return Gap(sampled, exact.mean, mcse, z, _p_value(z, exact.skewness, ess))


def gap_from_mean(series: Floats, target: Mean, ess: float) -> Gap:
    """For a series whose spread is unknown.

    A skewed series that missed its rare values has both too low a mean and too low a spread. So
    the spread is taken from the draws together with as much mass at a bound as would put the mean
    right. For an event, that is its exact spread.
    """
    sampled = float(series.mean())
    if target.value > sampled:
        bound = max(series.max(), target.value if target.upper is None else target.upper)
    else:
        bound = min(series.min(), target.value if target.lower is None else target.lower)
    missed = (
        0.0 if bound == sampled else np.clip((target.value - sampled) / (bound - sampled), 0, 1)
    )
    weights = np.append(np.full(series.size, (1 - missed) / series.size), missed)
    mended = Moments.of(np.append(series, bound), weights)

    ess = min(ess, ess_of_mean(series, ess))
    floor = max(_ROUNDING * abs(target.value), 1e-150) * np.sqrt(ess)
    exact = Moments(target.value, max(mended.sd, floor), mended.skewness, mended.kurtosis)
    return gap_of_average(series, exact, ess)


def _p_value(z: float, skewness: float, ess: float) -> float:
    """Two-sided: Student's t for the noise in the ESS, and a Gamma's tail on the skewed side."""
    tail = special.stdtr(max(ess / _DRAWS_A_DEGREE, 1), -abs(z))
    skew = _CHAIN_SKEW * skewness * np.sign(z) / np.sqrt(ess)
    if skew > 1e-3 and tail > 0:
        shape, score = 4 / skew**2, -special.ndtri(tail)
        tail = special.gammaincc(shape, shape + score * np.sqrt(shape))
    return float(min(2 * tail, 1))
