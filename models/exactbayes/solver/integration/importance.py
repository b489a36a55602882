"""Importance sampling on scrambled Sobol points. Independent scrambles give the error."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from ..blocks.collapsed import Collapsed
from ..graph.node import Array
from .integral import Gauge, Integral, Proposal, spread
from .modes import Mode, triangular

MOST_DIMENSIONS = 40
#: Below the 3e-3 that the manual gives, to which each quantity adds the share of its largest terms.
TARGET = 2e-3
REPLICATES = 12
#: Above this Pareto shape, the weights' own variance is too uncertain for an error to be stated.
_HEAVIEST = 0.6
_MOST_NUMBERS = 5e7


def sobol(size: int, rng: np.random.Generator) -> stats.qmc.Sobol:
    return stats.qmc.Sobol(size, bits=32, rng=rng)


def uniforms(engine: stats.qmc.Sobol, count: int) -> Array:
    """The engine's next points, moved off zero."""
    return engine.random(count) + 2.0**-33


@dataclass(frozen=True)
class StudentMixture:
    """Multivariate t distributions, each with its share of the draws."""

    frames: list[Mode]
    shares: Array
    df: float

    @property
    def size(self) -> int:
        return len(self.frames[0].centre) + 2

    def draw(self, uniforms: Array) -> tuple[Array, Array]:
        which = np.searchsorted(self.shares.cumsum()[:-1], uniforms[:, 0])
        widths = np.sqrt(self.df / special.chdtri(self.df, uniforms[:, 1]))
        points = special.ndtri(uniforms[:, 2:]) * widths[:, None]
        for k, frame in enumerate(self.frames):
            points[which == k] = frame.centre + points[which == k] @ frame.axes
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        return special.logsumexp(self.claims(points), axis=0)

    def claims(self, points: Array) -> Array:
        each = [frame.log_student(points, self.df) for frame in self.frames]
        return np.log(self.shares)[:, None] + each

    def fitted(self, points: Array, weights: Array) -> "StudentMixture":
        """A step of the EM algorithm, with a few points' worth of the old frames to steady it."""
        d, frames = points.shape[1], []
        responsibilities = special.softmax(self.claims(points), axis=0) * weights
        for frame, mine in zip(self.frames, responsibilities, strict=True):
            z, steady = (
                frame.standardised(points),
                d * (mine @ mine) / (mine.sum() + 1e-300) + 1e-12,
            )
            pulls = mine * (self.df + d) / (self.df + (z**2).sum(axis=1))
            mean = pulls @ z / (pulls.sum() + steady)
            scatter = (pulls * (z - mean).T) @ (z - mean) + steady * np.eye(d)
            axes = np.linalg.cholesky(scatter / (pulls.sum() + steady)).T @ frame.axes
            frames.append(replace(frame, centre=frame.centre + mean @ frame.axes, axes=axes))
        shares = responsibilities.sum(axis=1) + 1e-3 / len(frames)
        return replace(self, frames=frames, shares=shares / shares.sum())

    def split(self, points: Array, weights: Array) -> "StudentMixture":
        """Each component as two, apart along the direction in which it fits worst."""
        frames = []
        for frame, mine in zip(
            self.frames, special.softmax(self.claims(points), axis=0), strict=True
        ):
            z = frame.standardised(points)
            skew = (mine * weights * np.minimum((z**2).sum(axis=1), 25 * z.shape[1])) @ z
            move = 0.6 * skew / (np.linalg.norm(skew) + 1e-300) @ frame.axes
            frames += [replace(frame, centre=frame.centre + side * move) for side in (-1, 1)]
        return replace(self, frames=frames, shares=np.repeat(self.shares, 2) / 2)


def _log_weights(density: Collapsed, proposal: Proposal, shares: Array) -> tuple[Array, Array]:
    points, logs = proposal.draw(shares)
    return points, density(points) - logs


def fit_proposal(
    density: Collapsed, modes: list[Mode], budget: float, rng: np.random.Generator
) -> StudentMixture:
    """Start from the modes, and refit to weighted draws while that makes the weights more even."""
    shares = special.softmax([mode.log_mass for mode in modes]) + 0.05 / len(modes)
    frames = [replace(mode, axes=triangular(mode.axes)) for mode in modes]
    best = mixture = StudentMixture(frames, shares / shares.sum(), 6)
    count = 2 ** int(np.clip(np.log2(budget / 40 / density.cost), 10, 15))
    highest, stalls = 0.0, 0
    for _ in range(12):
        points, logs = _log_weights(density, mixture, uniforms(sobol(mixture.size, rng), count))
        logs = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)
        weights = special.softmax(logs)
        efficiency = 1 / (weights @ weights) / count
        stalls = 0 if efficiency > 1.1 * highest else stalls + 1
        if efficiency > highest:
            best, highest = mixture, efficiency
        if efficiency > 0.9 or stalls == 3 or (stalls and efficiency > 0.7) or not efficiency > 0:
            break
        drawn_from = mixture.log_density(points)
        if efficiency * count < 10 * density.dimension:  # Too few points carry the weight.
            weights = np.minimum(weights, np.sort(weights)[-5 * density.dimension])
            weights /= weights.sum()
        elif stalls and 2 * len(mixture.frames) <= min(
            16, efficiency * count / 30 / density.dimension
        ):
            mixture = mixture.split(points, weights)
        options = [
            replace(mixture, df=df)
            for df in {max(mixture.df / 2, 3), mixture.df, min(2 * mixture.df, 48)}
        ]
        for _ in range(3 if len(mixture.frames) == 1 else 8):
            options = [option.fitted(points, weights) for option in options]
        # The second moment that the weights would have.
        mixture = min(
            options,
            key=lambda m: special.logsumexp(drawn_from - m.log_density(points), b=weights**2),
        )
    return best


def integrate(
    density: Collapsed,
    proposal: Proposal,
    target: float,
    budget: float,
    limit: float,
    rng: np.random.Generator,
) -> Integral:
    """Double the points while ``budget`` operations last, or ``limit`` if that can still help."""
    engines = [sobol(proposal.size, rng) for _ in range(REPLICATES)]
    cost, d = density.cost + 1500 + 100 * proposal.size, density.dimension
    count = 2 ** int(np.clip(np.log2(budget / cost / REPLICATES / 8), 8, 11))
    points, logs = np.zeros((REPLICATES, 0, d)), np.zeros((REPLICATES, 0))
    while True:
        more = [_log_weights(density, proposal, uniforms(engine, count)) for engine in engines]
        points = np.concatenate([points, [each for each, _ in more]], axis=1)
        logs = np.concatenate([logs, [each for _, each in more]], axis=1)
        count = logs.shape[1]
        error = _error(density, points, logs)
        work = 2 * cost * logs.size
        hopeful = error * np.sqrt(work / limit) < 0.02 or count < 2**12
        allowed = limit if error > 0.01 and hopeful else budget if hopeful else 0
        if error < target or work > allowed or 2 * logs.size * (d + 8) > _MOST_NUMBERS:
            break
    kept = np.isfinite(logs)
    replicate = np.nonzero(kept)[0]
    words = f"importance sampling on {logs.size:,} Sobol points"
    no_edge = np.zeros(len(replicate), dtype=bool)
    # A region that holds ``error`` of the mass gets a point or more, unless its weights pass this.
    largest = logs.size * max(error, special.softmax(np.r_[logs[kept], -1e300]).max())
    log_weights = logs[kept] - np.log(count)
    return Integral(points[kept], log_weights, replicate, no_edge, proposal, words, error, largest)


def _error(density: Collapsed, points: Array, logs: Array) -> float:
    if not np.isfinite(logs).any(axis=1).all():
        return np.inf
    weights = np.nan_to_num(np.exp(logs - np.nanmax(logs)))
    gauge = Gauge(density, points[0, :4096], weights[0, :4096] + 1e-300)
    readings = np.array(
        [Gauge.readings(gauge.features(x), w) for x, w in zip(points, weights, strict=True)]
    )
    error = Gauge.largest(spread(readings), readings.mean(axis=0)) + float(np.isnan(logs).mean())
    # A few large weights among very many cannot move the answer, whatever their shape.
    dominated = weights.max() > 5e-4 * weights.sum()
    return np.inf if dominated and pareto_shape(weights.ravel()) > _HEAVIEST else error


def pareto_shape(values: Array) -> Array:
    """Hill's estimate of k, where the largest values along the first axis fall as x^(−1/k)."""
    count = min(int(3 * np.sqrt(len(values))), len(values) - 1)
    top = np.partition(np.ascontiguousarray(values.T), -count - 1)[..., -count - 1 :]
    return np.log(top[..., 1:] / top[..., :1]).mean(axis=-1)
