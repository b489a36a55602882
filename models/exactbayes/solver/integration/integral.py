"""What every method of integration returns: weighted points, in independent replicates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from ..blocks.collapsed import Collapsed
from ..graph.node import Array, Program, by_point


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

    points: Array
    #: Each replicate's weights add up to its estimate of the evidence.
    log_weights: Array
    replicate: Array
    #: Points at the end of a tail. A moment that leans on them has not converged.
    is_edge: Array
    proposal: Proposal | None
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


#: The error that an independent route finds in an integral.
type Opinion = Callable[[Integral], float]


def spread(estimates: Array) -> Array:
    """A bound on the error of the mean of replicates, which lie along the first axis.

    Two lattices err in opposite directions, so their mean is nearer the truth than they are to each
    other. Random replicates get four standard errors, which twelve of them exceed once in 500.
    """
    if len(estimates) <= 2:
        return np.ptp(estimates, axis=0)
    return 4 * np.std(estimates, axis=0, ddof=1) / np.sqrt(len(estimates))


class Gauge:
    """Tracks the evidence, and the mean and sd of each outer unknown on both of its scales."""

    def __init__(self, density: Collapsed, points: Array, weights: Array) -> None:
        self._density = density
        self._program = Program(v.value for v in density.continuous if v.value is not v.unknown)
        values = self._values(points)
        low, self._centre, high = np.quantile(
            values, [0.1, 0.5, 0.9], axis=0, weights=weights, method="inverted_cdf"
        )
        self._scale = np.where(high > low, (high - low) / 2.5, np.inf)

    def _values(self, points: Array) -> Array:
        outer = self._density.outer(points, self._density.states[:1])
        return np.hstack([points, *(by_point(x, len(points)) for x in self._program(outer))])

    def standardised(self, points: Array) -> Array:
        return np.nan_to_num((self._values(points) - self._centre) / self._scale)

    def features(self, points: Array) -> Array:
        """Far values are drawn in, so that every mean and sd exists."""
        return 30 * np.arcsinh(self.standardised(points) / 30)

    @staticmethod
    def readings(features: Array, weights: Array) -> Array:
        """The log of the total weight, and the features' means and sds."""
        total = weights.sum()
        mean = weights @ features / total
        return np.r_[np.log(total), mean, np.sqrt(weights @ (features - mean) ** 2 / total)]

    @staticmethod
    def largest(differences: Array, readings: Array) -> float:
        """The largest of some differences between readings, in sds."""
        sd = np.maximum(readings[len(readings) // 2 + 1 :], 1e-3)
        return float(np.nan_to_num(np.abs(differences) / np.r_[1, sd, sd], nan=1.0).max())
