"""A second route to the posterior, which starts from the prior and never climbs.

This is a sequential Monte Carlo sampler (Del Moral, Doucet and Jasra 2006). A population moves
through the densities prior^(1 − β) × posterior^β as β rises from 0 to 1. Its estimate of the mass
in a region is nearly unbiased however badly it mixes, so it can overlook mass but hardly invent it.
"""

import numpy as np
from scipy import optimize, special

from ...graph.bounds import TINY
from ...graph.node import Array
from ...graph.terms import as_log_density
from ..collapsed import Collapsed
from ..modes.prior import PriorCover
from .coverage import Particles

#: Operations to spend, and the evaluations of each particle that they allow for.
_EFFORT, _EVALUATIONS = 3e8, 75
#: The share of those evaluations that a run takes, as measured on the benchmark's models.
_USUAL_SHARE = 0.4
#: The most particles and stages, and the moves in a stage. Arbitrary.
_MOST_PARTICLES, _MOST_STAGES, _MOVES_A_STAGE = 1024, 150, 3
#: Whatever the cost, there are so many particles for each unknown and one more, up to this many.
_PARTICLES_AN_UNKNOWN, _ENOUGH_PARTICLES = 16, 128
#: Operations to move one coordinate of a particle.
_MOVE_COST = 100
#: The chances of a move by a difference, by a Normal and by the prior. Arbitrary.
_KINDS_OF_MOVE = [0.5, 0.3, 0.2]
#: A difference is scaled by 2.38 / √(2d), or by these shares of that with these chances. With the
#: last chance it is taken whole.
_SCALE, _SHORTER, _SHORTER_CHANCES, _WHOLE = 1.7, [1, 0.3, 0.03], [0.5, 0.3, 0.2], 0.15
#: The weights differ by this share at the least step of β, which is found to this relative error.
_LEAST_STEP, _STEP_ERROR = 0.1, 0.02
#: The least eigenvalue of a correlation matrix that is more than rounding.
_LEAST_VARIANCE = 1e-14
#: The share of the population that each step of β leaves effective.
_KEPT = 0.4


def cost(density: Collapsed) -> float:
    """Operations for a usual run."""
    count, each = _particles(density)
    return count * each * _USUAL_SHARE


def _particles(density: Collapsed) -> tuple[int, float]:
    """Their number, and the operations that each one takes."""
    size = density.dimension + density.states.shape[1]
    each = _EVALUATIONS * (density.cost / len(density.states) + _MOVE_COST * size)
    fewest = min(_PARTICLES_AN_UNKNOWN * (size + 1), _ENOUGH_PARTICLES)
    return int(np.clip(_EFFORT / each, fewest, _MOST_PARTICLES)), each


def temper(density: Collapsed, prior: PriorCover, rng: np.random.Generator) -> Particles:
    count = _particles(density)[0]
    population = _Population(density, prior, count, rng)
    log_evidence, beta = 0.0, 0.0
    for stage in range(_MOST_STAGES + 1):
        gains = population.log_posterior - population.log_prior
        if not np.isfinite(gains).any():
            log_evidence = -np.inf
            break
        step = 1 - beta if stage == _MOST_STAGES else _next_step(gains, 1 - beta)
        log_evidence += special.logsumexp(step * gains) - np.log(count)
        population.resample(special.softmax(step * gains))
        is_last, beta = step == 1 - beta, beta + step
        for _ in range(_MOVES_A_STAGE):
            population.move(beta)
        if is_last:
            break
    log_masses = np.full(count, log_evidence - np.log(count))
    return Particles(*density.parted(population.rows), log_masses)


def _next_step(gains: Array, most: float) -> float:
    gains = gains[np.isfinite(gains)]
    gains = gains - gains.max()

    def surplus(log_step: float) -> float:
        weights = np.exp(np.exp(log_step) * gains)
        return float(weights.sum() ** 2 / (weights @ weights) / len(weights) - _KEPT)

    if surplus(np.log(most)) >= 0:
        return most
    least = np.log(_LEAST_STEP) - np.log(-gains.min())
    return float(np.exp(optimize.brentq(surplus, least, np.log(most), xtol=_STEP_ERROR)))


class _Population:
    def __init__(
        self, density: Collapsed, prior: PriorCover, count: int, rng: np.random.Generator
    ) -> None:
        self._density, self._prior, self._rng = density, prior, rng
        self.rows = prior.rvs(count, rng)
        self.log_prior, self.log_posterior = self._logs(self.rows)

    def _logs(self, rows: Array) -> tuple[Array, Array]:
        logs = as_log_density(self._density.of_rows(rows))
        return self._prior.log_densities(rows).sum(axis=1), logs

    def resample(self, weights: Array) -> None:
        """Systematically, which keeps each part of the population nearest its due."""
        uniforms = (np.arange(len(weights)) + self._rng.random()) / len(weights)
        chosen = np.searchsorted(weights.cumsum()[:-1], uniforms, side="right")
        self.rows = self.rows[chosen]
        self.log_prior, self.log_posterior = self.log_prior[chosen], self.log_posterior[chosen]

    def move(self, beta: float) -> None:
        """One Metropolis-Hastings step, in which each particle takes one of three proposals."""
        rng, count = self._rng, len(self.rows)
        which = rng.choice(3, count, p=_KINDS_OF_MOVE)
        options = [self._by_difference(), self._by_normal(), self._by_prior()]
        rows, log_ratio = (
            np.array(part)[which, range(count)] for part in zip(*options, strict=True)
        )
        log_prior, log_posterior = self._logs(rows)
        log_ratio += beta * (log_posterior - self.log_posterior)
        log_ratio += (1 - beta) * (log_prior - self.log_prior)
        taken = -rng.exponential(size=count) < log_ratio
        self.rows[taken] = rows[taken]
        self.log_prior[taken], self.log_posterior[taken] = log_prior[taken], log_posterior[taken]

    def _by_difference(self) -> tuple[Array, Array]:
        """Differential evolution (ter Braak 2006). A whole difference jumps between modes."""
        rng, (count, size) = self._rng, self.rows.shape
        lengths = _SCALE / np.sqrt(size) * rng.choice(_SHORTER, count, p=_SHORTER_CHANCES)
        lengths = np.where(rng.random(count) < _WHOLE, 1, lengths * rng.uniform(0.5, 1, count))
        steps = rng.permutation(self.rows) - rng.permutation(self.rows)
        return self.rows + lengths[:, None] * steps, np.zeros(count)

    def _by_normal(self) -> tuple[Array, Array]:
        """A fresh draw from the Normal with the population's mean and covariance."""
        mean, sd = self.rows.mean(axis=0), self.rows.std(axis=0) + TINY
        z = (self.rows - mean) / sd
        variances, axes = np.linalg.eigh(z.T @ z / len(z))
        spreads = np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
        fresh = self._rng.standard_normal(z.shape)
        log_ratio = (fresh**2 - (z @ axes / spreads) ** 2).sum(axis=1) / 2
        return mean + sd * ((fresh * spreads) @ axes.T), log_ratio

    def _by_prior(self) -> tuple[Array, Array]:
        """One coordinate drawn afresh from the prior."""
        count, size = self.rows.shape
        is_redrawn = self._rng.integers(size, size=(count, 1)) == np.arange(size)
        rows = np.where(is_redrawn, self._prior.rvs(count, self._rng), self.rows)
        return rows, self.log_prior - self._prior.log_densities(rows).sum(axis=1)
