"""Looks for a mode that the draws missed, by climbing from draws of the prior.

Height alone would mislead: a hierarchy's density is highest in the neck of its funnel, where there
is no mass. So a peak counts by its mass, from Laplace's approximation. The mass of the draws' own
region is at most their mean log density plus the entropy of a Normal with their covariance, since
no distribution has more. The share that is reported for a peak therefore errs on the low side.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from ..._core.types import Floats
from ..._numerics.chunks import chunks
from ...solver.modes.prior import prior_draws
from ...solver.progress import OPERATIONS_A_SECOND
from .densities import JointDensity, RowDensity
from .sample import UnconstrainedDraws

#: Climbs from the prior, and from the draws themselves.
_FROM_PRIOR, _FROM_DRAWS = 20, 4
_FEWEST_STEPS, _MOST_STEPS = 40, 200
#: Operations for the whole search, unless its fewest steps take more.
_EFFORT = 1.5 * OPERATIONS_A_SECOND
#: A step of the climb with a gradient costs about so many evaluations of the density.
_EVALUATIONS_A_STEP = 4
#: Without a gradient, so many unknowns are climbed by differences. Any others are held still.
_MOST_DIFFERENCED = 30
#: A difference's step, in the draws' sds.
_DIFFERENCE = 1e-4
#: A flat prior is spread evenly over the orders of magnitude up to so many of the draws' sds.
_FLAT_REACH = 300
#: The steps that L-BFGS remembers, and the rise in log density below which it stops.
_MEMORY, _LEAST_RISE = 8, 1e-4
#: In log density: a dip that parts two peaks, and a margin by which one is the higher.
_VALLEY, _HIGHER = 1.0, 0.1
#: Peaks are examined from the highest down, until so many have been.
_MOST_EXAMINED = 3
#: With more unknowns, a Hessian or a covariance is taken by its diagonal.
_LARGEST_MATRIX = 300
#: A draw is near a peak unless the peak's own Normal would give one so far out this seldom.
_NEAR = 1e-6


@dataclass(frozen=True)
class MissedPeak:
    #: The column in which it is furthest from the draws, and the row where it lies.
    column: int
    row: Floats
    #: Its share of the mass, roughly.
    share: float
    is_higher: bool


class _Landscape:
    """A target as a function of the columns that can be climbed, in the draws' sds."""

    def __init__(self, target: RowDensity, draws: UnconstrainedDraws, held: Floats) -> None:
        self.target, self._held, layout = target, held, draws.layout
        rest = [v for v in target.variables if not v.is_discrete and v not in target.differentiable]
        self.differenced = layout.columns_of(sorted(rest, key=lambda v: v.unknown.size))
        self.differenced = self.differenced[:_MOST_DIFFERENCED]
        self.columns = np.r_[layout.columns_of(target.differentiable), self.differenced]
        self._centre, self._sds = draws.centre[self.columns], draws.sds[self.columns]
        self.cost = target.cost * (_EVALUATIONS_A_STEP + 2 * len(self.differenced))

    def points(self, rows: Floats) -> Floats:
        return (rows[:, self.columns] - self._centre) / self._sds

    def rows(self, points: Floats) -> Floats:
        rows = np.tile(self._held, (len(points), 1))
        rows[:, self.columns] = self._centre + self._sds * points
        return rows

    def __call__(self, points: Floats) -> Floats:
        return np.nan_to_num(
            self.target(self.rows(points)), nan=-np.inf, posinf=-np.inf, neginf=-np.inf
        )

    def gradient(self, points: Floats) -> Floats:
        count, size = len(self.differenced), len(self.columns)
        slopes = self.target.gradient(self.rows(points)) * self._sds[: size - count]
        if count:
            steps = _DIFFERENCE * np.eye(count, size, size - count)
            beside = (points[:, None, None] + np.array([steps, -steps])).reshape(-1, size)
            above, below = self(beside).reshape(len(points), 2, count).transpose(1, 0, 2)
            slopes = np.hstack([slopes, (above - below) / (2 * _DIFFERENCE)])
        return np.nan_to_num(slopes, posinf=0, neginf=0)


def missed_peak(
    joint: JointDensity, marginal: RowDensity | None, draws: UnconstrainedDraws
) -> MissedPeak | None:
    """The heaviest that is found. Discrete unknowns that are not summed keep a draw's values."""
    usable = np.flatnonzero(draws.is_usable)
    if not len(usable):
        return None
    starts, held = _FROM_PRIOR + _FROM_DRAWS, draws.rows[usable[-1]]
    landscape = _Landscape(joint, draws, held)
    if (
        marginal
        and (smoother := _Landscape(marginal, draws, held)).cost * starts * _FEWEST_STEPS < _EFFORT
    ):
        is_whole = len(smoother.columns) == sum(
            v.unknown.size for v in marginal.variables if not v.is_discrete
        )
        landscape = smoother if is_whole else landscape
    if not len(landscape.columns):
        return None
    own = landscape.points(draws.rows)[usable]
    first = np.vstack([own[:: len(own) // _FROM_DRAWS + 1], _from_prior(joint, landscape)])
    steps = int(np.clip(_EFFORT / (starts * landscape.cost), _FEWEST_STEPS, _MOST_STEPS))
    peaks, heights = _climb(landscape, landscape.gradient, first, steps)

    seen = list(range(len(first) - _FROM_PRIOR))
    found: list[tuple[float, int]] = []
    highest = heights[seen].max()
    for k in np.argsort(-heights):
        if len(found) == _MOST_EXAMINED or not np.isfinite(heights[k]):
            break
        nearest = min(seen, key=lambda j: np.abs(peaks[j] - peaks[k]).sum())
        between = landscape(np.linspace(peaks[k], peaks[nearest], 21))
        if between.min() < min(between[0], between[-1]) - _VALLEY:
            seen.append(k)
            found.append((_log_mass(landscape, peaks[k], heights[k], own), k))
    log_mass, k = max(found, default=(-np.inf, 0))
    if log_mass == -np.inf:
        return None
    at_draws = (
        draws.log_densities[usable]
        if landscape.target is joint
        else landscape.target(draws.rows[usable])
    )
    share = special.expit(log_mass - np.nanmean(at_draws) - _most_entropy(own))
    column = landscape.columns[np.argmax(np.abs(peaks[k] - own.mean(axis=0)) / own.std(axis=0))]
    return MissedPeak(column, landscape.rows(peaks[[k]])[0], share, heights[k] > highest + _HIGHER)


def _from_prior(joint: JointDensity, landscape: _Landscape) -> Floats:
    rng = np.random.default_rng(0)  # so that a verdict can be repeated
    points = landscape.points(
        np.hstack(prior_draws(joint.graph, joint.variables, _FROM_PRIOR, rng))
    )
    flat = np.sinh(np.arcsinh(_FLAT_REACH) * rng.uniform(-1, 1, points.shape))
    return np.where(np.isfinite(points), points, flat)


def _climb(
    height: Callable[[Floats], Floats],
    gradient: Callable[[Floats], Floats],
    points: Floats,
    steps: int,
) -> tuple[Floats, Floats]:
    """L-BFGS (Liu and Nocedal 1989) from all the points at once, which shares NumPy's calls.

    A step that does not rise is tried again shorter, in the next round.
    """
    points, heights, slopes = points.copy(), height(points), gradient(points)
    moves, changes = np.zeros((2, _MEMORY, *points.shape))
    lengths, going = np.ones(len(points)), np.flatnonzero(np.isfinite(heights))
    for _ in range(steps):
        if not len(going):
            break
        move = lengths[going, None] * _direction(slopes[going], moves[:, going], changes[:, going])
        promised, tried = np.vecdot(move, slopes[going]), height(points[going] + move)
        rose = tried > heights[going] + 1e-4 * promised
        at = going[rose]
        if len(at):
            points[at], heights[at] = points[at] + move[rose], tried[rose]
            change = slopes[at] - (new := gradient(points[at]))
            slopes[at], bends = new, np.vecdot(move[rose], change) > 0
            for memory, last in ((moves, move[rose]), (changes, change)):
                memory[:, at[bends]] = np.concatenate([memory[1:, at[bends]], last[None, bends]])
            # Where the density does not bend down, only a longer step makes headway.
            lengths[at] = np.where(bends, np.minimum(4 * lengths[at], 1), 4 * lengths[at])
        lengths[going[~rose]] /= 4
        going = going[promised > _LEAST_RISE]
    return points, heights


def _direction(slopes: Floats, moves: Floats, changes: Floats) -> Floats:
    """The two-loop recursion. A slot of the memory that is still empty has no effect."""
    products = np.vecdot(moves, changes)
    inverses = np.divide(1, products, out=np.zeros_like(products), where=products > 0)
    direction, alphas = slopes.copy(), np.zeros_like(products)
    for k in reversed(range(_MEMORY)):
        alphas[k] = inverses[k] * np.vecdot(moves[k], direction)
        direction -= alphas[k, :, None] * changes[k]
    first = 1 / np.maximum(np.abs(slopes).max(axis=1), 1)
    direction *= np.where(
        products[-1] > 0, products[-1] / np.vecdot(changes[-1], changes[-1]), first
    )[:, None]
    for k in range(_MEMORY):
        direction += (alphas[k] - inverses[k] * np.vecdot(changes[k], direction))[:, None] * moves[
            k
        ]
    return direction


def _log_mass(landscape: _Landscape, peak: Floats, height: float, own: Floats) -> float:
    """By Laplace's approximation, or −∞ if this is no peak or some draw is near it."""
    size = len(peak)
    is_whole, rows = size <= _LARGEST_MATRIX, []
    for at in chunks(size, size * (1 + 2 * len(landscape.differenced))):
        steps = 100 * _DIFFERENCE * np.eye(at.stop - at.start, size, at.start)
        part = (landscape.gradient(peak - steps) - landscape.gradient(peak + steps)) / (
            200 * _DIFFERENCE
        )
        rows.append(part if is_whole else part.diagonal(at.start).copy())
    precision, offsets, slope = np.concatenate(rows), own - peak, landscape.gradient(peak[None])[0]
    if is_whole:
        precision, axes = np.linalg.eigh((precision + precision.T) / 2)
        offsets, slope = offsets @ axes, slope @ axes
    if precision.min() <= 0 or slope**2 @ (1 / precision) / 2 > _VALLEY:
        return -np.inf
    if (offsets**2 @ precision).min() < stats.chi2.isf(_NEAR, size):
        return -np.inf
    return height + np.log(2 * np.pi / precision).sum() / 2


def _most_entropy(points: Floats) -> float:
    size = points.shape[1]
    # A covariance from few draws has too small a determinant.
    is_whole = size <= min(_LARGEST_MATRIX, np.sqrt(len(points)))
    variances = (
        np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T))) if is_whole else points.var(axis=0)
    )
    return float((1 + np.log(2 * np.pi * variances)).sum() / 2)
