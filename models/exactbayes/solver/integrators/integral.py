"""What every method of integration returns: weighted points, in independent replicates."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special, stats

from ...graph.node import Array, Program, by_point
from ..blocks.block import MOST_LEVERAGE
from ..collapsed import Collapsed

#: Twelve random replicates exceed so many standard errors once in 500.
STANDARD_ERRORS = 4
#: In posterior sds. A model that cannot be solved to this is refused.
WORST_ERROR = 0.02
#: The 10% and 90% points of a Normal lie about so many sds apart.
DECILES, DECILE_RANGE = [0.1, 0.5, 0.9], 2.5
#: The quantiles of a Normal at its mean, and one sd to either side.
ONE_SD = [0.16, 0.5, 0.84]
#: In sds. Values beyond are drawn in, so that every monitored mean and sd exists. Arbitrary.
_SQUEEZE = 30
#: An sd that is below this share of the interdecile range is rounding.
_LEAST_SD = 1e-3
#: Enough that their standard error is known to a fifth.
REPLICATES = 12
#: The binary digits of a Sobol point.
_BITS = 32


class Method(Enum):
    #: With no continuous unknown there is one point, and one replicate.
    SUM = "a sum"
    #: Two replicates, whose nodes interleave.
    LATTICE = "quadrature"
    #: Independent scrambles of Sobol points.
    SOBOL = "importance sampling"

    def error(self, estimates: Array) -> Array:
        """A bound on the error of the mean of replicates, which lie along the first axis.

        Two lattices err in opposite directions, so their mean is nearer the truth than they are to
        each other.
        """
        if self is Method.SOBOL:
            return STANDARD_ERRORS * np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))
        return np.ptp(estimates, axis=0)


class Proposal(Protocol):
    """A distribution near the posterior of the continuous outer unknowns."""

    @property
    def size(self) -> int:
        """The number of uniforms in a draw."""

    def draw(self, uniforms: Array) -> tuple[Array, Array]:
        """Points, and the log density that each one's posterior density is to be divided by."""

    def log_density(self, points: Array) -> Array:
        """The log density of the draws."""


@dataclass(frozen=True)
class Integral:
    """Each replicate alone estimates the posterior, so their differences measure the error."""

    method: Method
    density: Collapsed
    points: Array
    #: Each replicate's weights add up to its estimate of the evidence.
    log_weights: Array
    replicate: Array
    #: Points at the end of a tail. A moment that leans on them has not converged.
    is_edge: Array
    proposal: Proposal | None
    #: The words for it in a solution's ``method``.
    description: str
    #: Of the evidence, relatively, and of the outer unknowns' means and sds, in sds.
    error: float
    #: Where the posterior is more than this many times the proposal, the points have not met it.
    largest_weight: float = np.inf

    @property
    def replicates(self) -> int:
        return int(self.replicate.max()) + 1

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self.log_weights) - np.log(self.replicates))

    @property
    def weights(self) -> Array:
        return special.softmax(self.log_weights)

    @cached_property
    def monitor(self) -> "Monitor":
        return Monitor(self.density, self.points, self.weights)


#: The error that an independent route finds in an integral.
type CrossCheck = Callable[[Integral], float]


class Monitor:
    """Tracks the evidence, and the mean and sd of each outer unknown on both of its scales."""

    def __init__(self, density: Collapsed, points: Array, weights: Array) -> None:
        self._density = density
        self._program = Program(v.value for v in density.continuous if v.value is not v.unknown)
        values = self._values(points)
        low, self._centre, high = np.quantile(
            values, DECILES, axis=0, weights=weights, method="inverted_cdf"
        )
        self._scale = np.where(high > low, (high - low) / DECILE_RANGE, np.inf)

    def _values(self, points: Array) -> Array:
        outer = self._density.outer(points, self._density.states[:1])
        return np.hstack([points, *(by_point(x, len(points)) for x in self._program(outer))])

    def _standardised(self, points: Array) -> Array:
        return np.nan_to_num((self._values(points) - self._centre) / self._scale)

    def distances(self, points: Array) -> Array:
        """From the middle of the posterior, in sds of the unknown that is farthest out."""
        return np.abs(self._standardised(points)).max(axis=1, initial=0)

    def features(self, points: Array) -> Array:
        return _SQUEEZE * np.arcsinh(self._standardised(points) / _SQUEEZE)

    @staticmethod
    def moments(features: Array, weights: Array) -> Array:
        """The log of the total weight, and the features' means and sds."""
        total = weights.sum()
        mean = weights @ features / total
        return np.r_[np.log(total), mean, np.sqrt(weights @ (features - mean) ** 2 / total)]

    @staticmethod
    def largest(differences: Array, moments: Array) -> float:
        """The largest of some differences between moments, in sds."""
        sd = np.maximum(moments[len(moments) // 2 + 1 :], _LEAST_SD)
        return float(np.nan_to_num(np.abs(differences) / np.r_[1, sd, sd], nan=1.0).max())


def leverage(distances: Array) -> Array:
    """How many times its share of the mass a point may hold of a variance."""
    return np.clip(distances**2, 1, MOST_LEVERAGE)


def sobol(size: int, rng: np.random.Generator) -> stats.qmc.Sobol:
    """Scrambled (Owen 1995), so that independent sets of points give an error."""
    return stats.qmc.Sobol(size, bits=_BITS, rng=rng)


def power_of_two(wanted: float, fewest: int, most: int) -> int:
    """The greatest that is no more than wanted, within limits. Sobol points come in such sets."""
    return 2 ** int(np.log2(np.clip(wanted, fewest, most)))


def sobol_points(engine: stats.qmc.Sobol, count: int) -> Array:
    """The engine's next points, moved off zero."""
    return engine.random(count) + 0.5 / 2**_BITS
