"""Importance sampling on scrambled Sobol points.

Unless a proposal is given, it is a mixture of t distributions, which is fitted to its own weighted
draws by the EM algorithm (Cappé et al. 2008).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ..._numerics.chunks import chunks
from ...graph.bounds import HUGE, TINY
from ...graph.node import Array
from ...graph.terms import as_log_density
from ..collapsed import Collapsed
from ..modes.search import Mode, triangular
from ..threads import in_threads
from .integral import (
    REPLICATES,
    WORST_ERROR,
    Integral,
    Method,
    Monitor,
    Proposal,
    power_of_two,
    sobol,
    sobol_points,
)

#: Below the 3e-3 that the manual gives, to which each quantity adds the share of its largest terms.
TARGET = 2e-3
#: An error above this earns more than the budget.
_POOR = WORST_ERROR / 2
#: A weight of so many times the mean shows a tail that the proposal lacks.
_UNEVEN = 20
#: Above this Pareto shape, the weights' own variance is too uncertain for an error to be stated.
_HEAVIEST = 0.6
#: The shape matters only if one weight holds more than this share of the mass.
DOMINANT = 5e-4
#: Numbers that the points may hold, with so many more than its coordinates for each.
_MOST_NUMBERS, _BOOKKEEPING = 5e7, 8
#: Measured operations to propose a point, and for each of its uniforms.
_POINT_COST, _UNIFORM_COST = 1500, 100
#: The points that one thread proposes at a time.
_DRAWN_AT_ONCE = 2**12
#: The range of a replicate's first points, which take this share of the budget.
_FIRST_POINTS, _FIRST_SHARE = (2**8, 2**11), 1 / 8
#: Those of two rounds of the proposal's fit, and the first of each replicate.
FEWEST_POINTS = 2 * 2**10 + REPLICATES * _FIRST_POINTS[0]
#: With fewer points than this in a replicate, the error is too rough to give up on.
_TELLING = 2**12
#: The constants of the proposal's fit follow. They are arbitrary, and decide only its efficiency.
#: The rounds, the range of the draws in each, and the share of the budget that each may take.
_ROUNDS, _ROUND_POINTS, _ROUND_SHARE = 12, (2**10, 2**15), 1 / 40
#: The most that all the rounds take of the time that is left.
_FIT_SHARE = 1 / 4
#: The degrees of freedom: at first, and their range.
_FIRST_DF, _LEAST_DF, _MOST_DF = 6, 3, 48
#: Weight that is shared evenly, so that no component dies: at first, and at each step of EM.
_FIRST_FLOOR, _FLOOR = 0.05, 1e-3
#: The effective share of the draws at which the fit ends at once, and at which it ends at a stall,
#: which is a round that gains less than this factor.
_EXCELLENT, _GOOD, _GAIN = 0.9, 0.7, 1.1
#: Effective draws for each dimension: too few to fit to, and enough for one more component.
_TOO_FEW, _A_COMPONENT = 10, 30
#: The most components, and the steps of EM with one and with several.
_MOST_COMPONENTS, _EM_STEPS = 16, (3, 8)
#: Measured operations of a step of EM, for each component and each coordinate of a draw.
EM_COST = 20
#: In sds: how far the halves of a component move, and how far out a draw still has a say in it.
_SPLIT, _FARTHEST = 0.6, 5
#: Keeps the scatter of a component with no draws invertible.
_LEAST_STEADYING = 1e-12


@dataclass(frozen=True)
class StudentTMixture:
    """Multivariate t distributions, each with its weight."""

    frames: list[Mode]
    weights: Array
    df: float

    @property
    def size(self) -> int:
        return len(self.frames[0].centre) + 2

    def draw(self, uniforms: Array) -> tuple[Array, Array]:
        which = np.searchsorted(self.weights.cumsum()[:-1], uniforms[:, 0])
        widths = np.sqrt(self.df / special.chdtri(self.df, uniforms[:, 1]))
        points = special.ndtri(uniforms[:, 2:]) * widths[:, None]
        for k, frame in enumerate(self.frames):
            points[which == k] = frame.centre + points[which == k] @ frame.axes
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        return special.logsumexp(self._log_joints(points), axis=0)

    def _log_joints(self, points: Array) -> Array:
        each = [frame.log_student(points, self.df) for frame in self.frames]
        return np.log(self.weights)[:, None] + each

    def fitted(self, points: Array, weights: Array) -> "StudentTMixture":
        """A step of the EM algorithm, with a few points' worth of the old frames to steady it."""
        d, frames = points.shape[1], []
        responsibilities = special.softmax(self._log_joints(points), axis=0) * weights
        for frame, mine in zip(self.frames, responsibilities, strict=True):
            z = frame.standardised(points)
            steady = d * (mine @ mine) / (mine.sum() + TINY) + _LEAST_STEADYING
            pulls = mine * (self.df + d) / (self.df + (z**2).sum(axis=1))
            mean = pulls @ z / (pulls.sum() + steady)
            scatter = (pulls * (z - mean).T) @ (z - mean) + steady * np.eye(d)
            axes = np.linalg.cholesky(scatter / (pulls.sum() + steady)).T @ frame.axes
            frames.append(replace(frame, centre=frame.centre + mean @ frame.axes, axes=axes))
        masses = responsibilities.sum(axis=1) + _FLOOR / len(frames)
        return replace(self, frames=frames, weights=masses / masses.sum())

    def split(self, points: Array, weights: Array) -> "StudentTMixture":
        """Each component as two, apart along the direction in which it fits worst."""
        frames = []
        for frame, mine in zip(
            self.frames, special.softmax(self._log_joints(points), axis=0), strict=True
        ):
            z = frame.standardised(points)
            skew = (mine * weights * np.minimum((z**2).sum(axis=1), _FARTHEST**2 * z.shape[1])) @ z
            move = _SPLIT * skew / (np.linalg.norm(skew) + TINY) @ frame.axes
            frames += [replace(frame, centre=frame.centre + side * move) for side in (-1, 1)]
        return replace(self, frames=frames, weights=np.repeat(self.weights, 2) / 2)


def point_cost(density: Collapsed) -> float:
    """Operations for one point, with its proposal."""
    return density.cost + _POINT_COST + _UNIFORM_COST * (density.dimension + 2)


def _log_weights(density: Collapsed, proposal: Proposal, uniforms: Array) -> tuple[Array, Array]:
    pieces = (uniforms[rows] for rows in chunks(len(uniforms), most=_DRAWN_AT_ONCE))
    points, logs = map(np.concatenate, zip(*in_threads(proposal.draw, pieces), strict=True))
    density.report(len(points) * (point_cost(density) - density.cost))
    return points, density(points) - logs


def fit_proposal(
    density: Collapsed, modes: list[Mode], budget: float, rng: np.random.Generator
) -> StudentTMixture:
    """Start from the modes, and refit to weighted draws while that makes the weights more even."""
    masses = special.softmax([mode.log_mass for mode in modes]) + _FIRST_FLOOR / len(modes)
    frames = [replace(mode, axes=triangular(mode.axes)) for mode in modes]
    best = mixture = StudentTMixture(frames, masses / masses.sum(), _FIRST_DF)
    count = power_of_two(_ROUND_SHARE * budget / density.cost, *_ROUND_POINTS)
    highest, stalls = 0.0, 0
    rounds = np.clip(_FIT_SHARE * density.progress.left / (count * density.cost), 2, _ROUNDS)
    for _ in range(int(rounds)):
        points, logs = _log_weights(density, mixture, sobol_points(sobol(mixture.size, rng), count))
        logs = as_log_density(logs)
        weights = special.softmax(logs)
        efficiency = 1 / (weights @ weights) / count
        stalls = 0 if efficiency > _GAIN * highest else stalls + 1
        if efficiency > highest:
            best, highest = mixture, efficiency
        if stalls == 3 or not 0 < efficiency <= (_GOOD if stalls else _EXCELLENT):
            break
        drawn_from = mixture.log_density(points)
        effective = efficiency * count / density.dimension
        if effective < _TOO_FEW:
            weights = np.minimum(weights, np.sort(weights)[-_TOO_FEW // 2 * density.dimension])
            weights /= weights.sum()
        elif stalls and 2 * len(mixture.frames) <= min(_MOST_COMPONENTS, effective / _A_COMPONENT):
            mixture = mixture.split(points, weights)
        options = [
            replace(mixture, df=df)
            for df in {max(mixture.df / 2, _LEAST_DF), mixture.df, min(2 * mixture.df, _MOST_DF)}
        ]
        refitted = in_threads(partial(_refitted, points, weights, drawn_from), options)
        mixture = min(refitted, key=lambda pair: pair[1])[0]
        steps = len(options) * _EM_STEPS[len(mixture.frames) > 1] * len(mixture.frames)
        density.report(steps * points.size * EM_COST)
    return best


def _refitted(
    points: Array, weights: Array, drawn_from: Array, mixture: StudentTMixture
) -> tuple[StudentTMixture, float]:
    """After some steps of EM, with the log of the second moment that its weights would have."""
    for _ in range(_EM_STEPS[len(mixture.frames) > 1]):
        mixture = mixture.fitted(points, weights)
    return mixture, special.logsumexp(drawn_from - mixture.log_density(points), b=weights**2)


def integrate(
    density: Collapsed,
    proposal: Proposal,
    target: float,
    budget: float,
    limit: float,
    rng: np.random.Generator,
    spare: float = np.inf,
    second: Callable[[], Proposal | None] | None = None,
) -> Integral:
    """Double the points while ``budget`` operations last, or ``limit`` if that can still help.

    Once the error is one that is allowed, no more than ``spare`` is spent. If the budget is seen
    to be too small for the proposal, a ``second`` one is made, and the better is kept.
    """
    sample = _Replicates(density, proposal, budget, rng)
    while True:
        if second and sample.error_after(budget) > (target if sample.is_uneven else _POOR):
            other, second = second(), None
            rival = _Replicates(density, other, budget, rng) if other else sample
            sample = min(rival, sample, key=lambda each: each.error_after(budget))
        error, size = sample.error, sample.logs.size
        hopeful = sample.error_after(limit / 2) < WORST_ERROR or size < REPLICATES * _TELLING
        allowed = limit if error > _POOR and hopeful else budget if hopeful else 0
        allowed = min(allowed, spare) if error <= WORST_ERROR else allowed
        is_too_large = 2 * size * (density.dimension + _BOOKKEEPING) > _MOST_NUMBERS
        if error < target or 2 * sample.work > allowed or is_too_large:
            return sample.integral()
        sample.add(size // REPLICATES)


class _Replicates:
    """The weighted points so far, of each independent scramble."""

    def __init__(
        self, density: Collapsed, proposal: Proposal, budget: float, rng: np.random.Generator
    ) -> None:
        self._density, self._proposal = density, proposal
        self._engines = [sobol(proposal.size, rng) for _ in range(REPLICATES)]
        self._points = np.zeros((REPLICATES, 0, density.dimension))
        self.logs = np.zeros((REPLICATES, 0))
        wanted = _FIRST_SHARE * budget / point_cost(density) / REPLICATES
        self.add(power_of_two(wanted, *_FIRST_POINTS))

    def add(self, count: int) -> None:
        density, proposal = self._density, self._proposal
        more = [_log_weights(density, proposal, sobol_points(x, count)) for x in self._engines]
        self._points = np.concatenate([self._points, [each for each, _ in more]], axis=1)
        self.logs = np.concatenate([self.logs, [each for _, each in more]], axis=1)
        self.error = _error(density, self._points, self.logs)
        self.work = self.logs.size * point_cost(density)

    @property
    def is_uneven(self) -> bool:
        return bool(special.softmax(as_log_density(self.logs)).max() * self.logs.size > _UNEVEN)

    def error_after(self, operations: float) -> float:
        """What so much work in all would leave, if the error falls as for random points."""
        return float(self.error * np.sqrt(self.work / max(operations, self.work)))

    def integral(self) -> Integral:
        logs, kept = self.logs, np.isfinite(self.logs)
        replicate = np.nonzero(kept)[0]
        words = f"{Method.SOBOL.value} on {logs.size:,} Sobol points"
        no_edge = np.zeros(len(replicate), dtype=bool)
        # A region with ``error`` of the mass gets a point or more, unless its weights pass this.
        largest = logs.size * max(self.error, special.softmax(np.r_[logs[kept], -HUGE]).max())
        nodes = self._points[kept], logs[kept] - np.log(logs.shape[1]), replicate, no_edge
        return Integral(
            Method.SOBOL, self._density, *nodes, self._proposal, words, self.error, largest
        )


def _error(density: Collapsed, points: Array, logs: Array) -> float:
    if not np.isfinite(logs).any(axis=1).all():
        return np.inf
    weights = np.nan_to_num(np.exp(logs - np.nanmax(logs)))
    monitor = Monitor(density, points[0, :_TELLING], weights[0, :_TELLING] + TINY)
    each = density.mapped(
        lambda k: Monitor.moments(monitor.features(points[k]), weights[k]), range(len(points))
    )
    moments = np.array(list(each))
    error = Monitor.largest(Method.SOBOL.error(moments), moments.mean(axis=0)) + float(
        np.isnan(logs).mean()
    )
    dominated = weights.max() > DOMINANT * weights.sum()
    return np.inf if dominated and pareto_shape(weights.ravel()) > _HEAVIEST else error


def pareto_shape(values: Array) -> Array:
    """Hill's (1975) estimate of k, where the largest values along axis 0 fall as x^(−1/k).

    It uses as many of them as Vehtari et al. (2024) do.
    """
    count = min(int(3 * np.sqrt(len(values))), len(values) - 1)
    top = np.partition(np.ascontiguousarray(values.T), -count - 1)[..., -count - 1 :]
    return np.log(top[..., 1:] / top[..., :1]).mean(axis=-1)
