"""Short trials that choose the sites, the groups' rule, the proposal and the draws at each point.

They decide only the time and the error. Their draws are not part of the answer.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...._core.refusals import listed, refusal
from ....graph.node import Array
from ...collapsed import Collapsed
from ...integrators import importance
from ...integrators.integral import WORST_ERROR, Proposal, power_of_two, sobol, sobol_points
from ...modes.search import Mode
from ...threads import in_threads
from ..fit.block import FieldBlock
from ..fit.proposal import Copula
from ..fit.site_model import SiteModel
from .groups import IndependentGroups
from .reach import beyond_reach
from .sampler import FieldSampler

#: The operations for one trial.
_EFFORT = 2e8
#: In scores, a bias that is mended before the proposal's trials, which could not find their way.
_BIASED = 1
#: A rule is tried at so many points, with draws in this range at each.
_TRIAL_POINTS, _TRIAL_DRAWS = 8, (4, 32)
#: A variance of the weights that needs no more draws than a trial does anyway.
_SMALL_VARIANCE = 0.01
#: With so many draws at a point, some are shifted into the tails. With fewer, a draw's control
#: would too often rest on shifted ones alone. Fewer are taken only beside groups' own nodes.
_DEFENDED = 4
#: A rule may leave so much beyond its reach, in sds, unless it is the finest.
_BEYOND = 2e-3
#: The most rounds of the proposal's fit, and its points: the fewest, and the most for each unknown.
_ROUNDS, _FEWEST_POINTS, _POINTS_AN_UNKNOWN = 6, 32, 256
#: The fit ends at this effective share of the points, or at a round that gains less than this.
_GOOD, _GAIN = 0.6, 1.15
#: The range of the draws at each point. A control variate needs two.
FEWEST_DRAWS, _MOST_DRAWS = 2, 256
#: About the variance that Sobol points leave of each outer point, over the unknowns squared.
_BETWEEN = 0.001
#: The most numbers that are kept of the last trial.
_KEPT = 4e6


@dataclass(frozen=True)
class Trial:
    """Weighted draws of all the unknowns."""

    points: Array
    x: Array
    log_weights: Array

    @property
    def log_means(self) -> Array:
        return special.logsumexp(self.log_weights, axis=1) - np.log(self.log_weights.shape[1])

    @property
    def variance(self) -> float:
        """Of the weights at a typical point, over their squared mean."""
        logs = self.log_weights - self.log_means[:, None]
        # The weights are near log-Normal, and their logarithms show a large variance far sooner.
        by_logs = np.expm1(np.where(np.isfinite(logs), logs, 0).var(axis=1, ddof=1))
        found = np.fmax(by_logs, np.exp(logs).var(axis=1, ddof=1))
        return float(np.nan_to_num(np.nanmedian(np.r_[found, np.inf])))


@dataclass(frozen=True)
class Tuned:
    sampler: FieldSampler
    proposal: Proposal
    #: That proposal, unless there are several modes.
    frame: Copula
    trial: Trial
    #: Of the weights at one point, relative to their mean.
    variance: float
    #: The error from tails that the draws do not reach, in sds.
    beyond: float


def tuned(
    density: Collapsed, block: FieldBlock, modes: list[Mode], rng: np.random.Generator
) -> Tuned:
    sites = SiteModel.fitted(density, block, Copula.around(density, modes[0]))
    # With many small groups, Laplace's approximation puts the peak several sds off.
    if np.abs(sites.bias).max(initial=0) > _BIASED:
        sites = SiteModel.fitted(density, block, sites.frame.moved(sites.bias))
    sampler, variance, beyond = _best_rule(density, block, sites, rng)
    proposal: Proposal
    if len(modes) > 1:
        proposal = importance.fit_proposal(density, modes, 0, rng)
        frame, trial = sites.frame, _trial(sampler, proposal, _trial_size(sampler), rng)
    else:
        frame, trial = _fitted_frame(sampler, rng)
        proposal = frame
    return Tuned(_with_best_draws(sampler, variance), proposal, frame, trial, variance, beyond)


def _best_rule(
    density: Collapsed, block: FieldBlock, sites: SiteModel, rng: np.random.Generator
) -> tuple[FieldSampler, float, float]:
    """The least cost for a given error, with the weights' variance and what is beyond reach."""
    groups = IndependentGroups(block.approximation)
    samplers = [FieldSampler(density, block, sites, rule, FEWEST_DRAWS) for rule in groups.rules]
    left_out = beyond_reach(samplers[0], groups)
    found, least = None, np.inf
    small = _SMALL_VARIANCE + _DEFENDED * _BETWEEN * density.dimension**2
    for sampler, beyond in zip(samplers, left_out, strict=True):
        if beyond > max(_BEYOND, 2 * min(left_out)) or beyond > WORST_ERROR:
            continue
        each = sampler.draw_cost + sampler.point_cost / FEWEST_DRAWS
        if each * small > least:
            break
        draws = power_of_two(_EFFORT / _TRIAL_POINTS / sampler.draw_cost, *_TRIAL_DRAWS)
        variance = _trial(replace(sampler, draws=draws), sites.frame, _TRIAL_POINTS, rng).variance
        cost = each * (small + variance)
        if found is None or cost < least:
            found, least = (sampler, variance, beyond), cost
    if found is None:
        raise too_far_from_normal(block)
    return found


def too_far_from_normal(block: FieldBlock, reached: str = "") -> Exception:
    return refusal(
        f"the posterior of {listed(v.name for v in block.variables)} ({block.size:,} unknowns) is "
        f"too far from Normal for importance weights to correct to {WORST_ERROR} sds{reached}"
    )


def _trial_size(sampler: FieldSampler) -> int:
    most = max(_POINTS_AN_UNKNOWN * sampler.density.dimension, _FEWEST_POINTS)
    return power_of_two(2 * _EFFORT / sampler.cost, _FEWEST_POINTS, most)


def proposed(proposal: Proposal, engine: object, count: int) -> tuple[Array, Array]:
    """The engine's next points, and their log density."""
    if not proposal.size:
        return np.zeros((count, 0)), np.zeros(count)
    return proposal.draw(sobol_points(engine, count))


def _trial(
    sampler: FieldSampler, proposal: Proposal, count: int, rng: np.random.Generator
) -> Trial:
    points, logs = proposed(proposal, sobol(proposal.size, rng), count)

    def draw(lot: tuple[slice, np.random.Generator]) -> tuple[Array, Array]:
        drawn = sampler(points[lot[0]], lot[1])
        return drawn.joint(lot[1]), drawn.log_weights

    lots = sampler.lots(count)
    found = in_threads(draw, zip(lots, rng.spawn(len(lots)), strict=True))
    x, logs_given = map(np.concatenate, zip(*found, strict=True))
    kept = slice(max(int(_KEPT / x[0].size), _FEWEST_POINTS))
    return Trial(points[kept], x[kept], (logs_given - logs[:, None])[kept])


def _fitted_frame(sampler: FieldSampler, rng: np.random.Generator) -> tuple[Copula, Trial]:
    """Refit the proposal to its own weighted draws (Oh and Berger 1992)."""
    frame, count, best = sampler.sites.frame, _trial_size(sampler), 0.0
    for _ in range(_ROUNDS):
        trial = _trial(sampler, frame, count, rng)
        if not np.isfinite(trial.log_weights).any():
            raise too_far_from_normal(sampler.block)
        if not frame.size:
            break
        weights = special.softmax(trial.log_means)
        tilted = special.softmax(np.log(weights) + frame.log_tilt(trial.points))
        efficiency = 1 / (tilted @ tilted) / len(tilted)
        frame = frame.fitted(trial.points, np.log(weights))
        if efficiency > _GOOD or _GOOD / 3 < efficiency < _GAIN * best:
            break
        best = max(best, efficiency)
    return frame, trial


def _with_best_draws(sampler: FieldSampler, variance: float) -> FieldSampler:
    """As in two-stage sampling (Cochran 1977, section 10.6)."""
    d = sampler.density.dimension
    if not d:
        draws = power_of_two(_EFFORT / sampler.draw_cost, 16, _MOST_DRAWS)
        return replace(sampler, draws=draws, is_defended=True)
    # A point's own cost includes its quadratures, which take about as long as a few draws.
    ratio = (
        sampler.point_cost + FEWEST_DRAWS * sampler.block.approximation.draw_cost
    ) / sampler.draw_cost
    best = np.sqrt(2) * (1 + np.sqrt(ratio * variance / (_BETWEEN * d**2)))
    is_even = sampler.rule.groups is not None and variance < 2 * _SMALL_VARIANCE
    draws = power_of_two(best, FEWEST_DRAWS if is_even else _DEFENDED, _MOST_DRAWS)
    return replace(sampler, draws=draws, is_defended=draws >= _DEFENDED)
