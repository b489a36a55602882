"""How far the average of a series is from what it should be, in Monte Carlo standard errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ...._core.convergence import ess_of_mean
from ...._core.types import Floats
from ..quantity import Mean

QUANTILES = {"5%": 0.05, "median": 0.5, "95%": 0.95}
#: The statistics that ask whether the draws reach into each tail.
REACHES = ("lowest", "highest")
#: An average is near enough to Normal with this many effective draws for each unit of kurtosis.
DRAWS_A_KURTOSIS = 20

#: An estimated ESS may be too high, and the chance of never visiting a tail is sensitive to it.
_SURE_SHARE_OF_ESS = 0.75
#: The average of a reversible chain is up to this much more skewed than that of as many
#: independent draws as the chain is worth.
_CHAIN_SKEW = 1.5
#: An ESS is itself estimated, about as well as a variance from one in this many effective draws.
DRAWS_A_DEGREE = 8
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
class SeriesMoments:
    """Of one draw of a series, if the draws are right."""

    mean: float
    sd: float
    skewness: float
    kurtosis: float

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> "SeriesMoments":
        values = values.ravel()
        weights = np.full(len(values), 1 / len(values)) if weights is None else weights
        if values.min() == values.max():
            return cls(float(values[0]), 0.0, 0.0, np.inf)
        mean = float(weights @ values)
        reach = np.abs(values - mean).max()
        scaled = (values - mean) / reach
        squares = scaled * scaled
        second, third, fourth = (
            weights @ x for x in (squares, squares * scaled, squares * squares)
        )
        if second < 1e-100:
            return cls(mean, 0.0, 0.0, np.inf)
        return cls(mean, reach * np.sqrt(second), third / second**1.5, fourth / second**2)

    @classmethod
    def of_event(cls, chance: float) -> "SeriesMoments":
        return cls.of(np.array([0.0, 1.0]), np.array([1 - chance, chance]))


def gap_of_average(series: Floats, exact: SeriesMoments, ess: float) -> Gap:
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
    mended = SeriesMoments.of(np.append(series, bound), weights)

    ess = min(ess, ess_of_mean(series, ess))
    floor = max(_ROUNDING * abs(target.value), 1e-150) * np.sqrt(ess)
    exact = SeriesMoments(target.value, max(mended.sd, floor), mended.skewness, mended.kurtosis)
    return gap_of_average(series, exact, ess)


def unreached(draws: Floats, law: Any) -> dict[str, float]:
    """The mass of ``law`` below the lowest draw, and above the highest, by more than rounding."""
    ends, outwards = np.array([draws.min(), draws.max()], dtype=float), np.array([-1, 1])
    blur = np.minimum(1e-6 * np.abs(ends), 1e-4 * np.ptp(ends) or np.inf)
    below, up_to = law.cdf(np.nextafter(ends + outwards * blur, outwards * np.inf))
    return {"lowest": float(below), "highest": float(1 - up_to)}


def gaps_of_reach(draws: Floats, law: Any, ess: float, error: float = 0.0) -> dict[str, Gap]:
    """Whether the draws stop short of a tail, as they do at the neck of a funnel.

    Independent draws all miss a share q of the mass with chance (1 − q)^n, and a reversible chain
    no more often than as many as it is worth. The exact value is where so many draws should end.
    """
    step = 1 / (draws.size + 1)
    ends = zip(
        REACHES, (draws.min(), draws.max()), law.ppf(np.array([step, 1 - step])), strict=True
    )
    mass, sure = unreached(draws, law), _SURE_SHARE_OF_ESS * ess
    return {
        side: Gap(drawn, exact, np.nan, np.nan, (1 - max(mass[side] - error, 0)) ** sure)
        for side, drawn, exact in ends
    }


def _p_value(z: float, skewness: float, ess: float) -> float:
    """Two-sided: Student's t for the noise in the ESS, and a Gamma's tail on the skewed side."""
    tail = special.stdtr(max(ess / DRAWS_A_DEGREE, 1), -abs(z))
    skew = _CHAIN_SKEW * skewness * np.sign(z) / np.sqrt(ess)
    if skew > 1e-3 and tail > 0:
        shape, score = 4 / skew**2, -special.ndtri(tail)
        tail = special.gammaincc(shape, shape + score * np.sqrt(shape))
    return float(min(2 * tail, 1))


def trend(ranks: Floats) -> Floats:
    """Where a draw lies."""
    return np.sqrt(3) * (2 * ranks - 1)


def remoteness(ranks: Floats) -> Floats:
    """How far a draw is from the middle."""
    return np.sqrt(5) / 2 * (trend(ranks) ** 2 - 1)
