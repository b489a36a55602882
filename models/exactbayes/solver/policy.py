"""Which method integrates over the continuous outer unknowns, and how hard it tries.

Up to three methods are tried in turn, until one is accurate enough:

1. Lattices around the modes. They cope with any shape, but grow geometrically with the dimension.
2. Importance sampling from the lattices' interpolant, which gains where a kink or a wall holds
   quadrature back.
3. Importance sampling from a mixture of t distributions, which needs a posterior near Normal. If
   its weights are too uneven, the mixture is extended along the tails.

The choice decides only the time and the error. Each method measures its own error. Whatever effort
is optional is cut to fit the time limit.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.refusals import listed, refusal
from . import costs
from .collapsed import Collapsed
from .integrators import importance, long_tails, quadrature
from .integrators.integral import WORST_ERROR, CrossCheck, Integral, Proposal
from .modes.search import Mode

#: The operations on one number that are spent to reach the target.
BUDGET = 8e9
#: Optional effort takes at most this share of the time that is left, since the costs are rough.
_OPTIONAL = 1 / 2
#: A costly block earns a budget of so many points, since a sampler would pay for it too.
_EARNED = 1e4
#: In budgets, what a method may spend while its answer is poor.
_STRETCH = 8
#: Past this, importance weights are too uneven for all but the most Normal posteriors.
MOST_DIMENSIONS = 40
#: For each unknown, the points with which importance sampling usually reaches its target.
_USUAL_POINTS = 25_000
#: Where a block's scale makes a funnel, lattices and the sampling after them cost so many firsts.
_NESTED_LATTICES = 4
#: A lattice with an error below this is the answer. Sampling from one aims lower than this.
_LATTICE_SUFFICES, _RESAMPLED_TARGET = 5e-4, 3e-4
#: At best, the error of sampling is this over its number of points. It must beat the lattice's.
_BEST_SAMPLING = 10
#: Lattices that are started get at least this many times the cost of the first.
_LEAST_REFINING = 5


class Route(NamedTuple):
    """Costs are in budgets."""

    most_dimensions: int
    #: Whether the density must have no step or kink.
    needs_smooth: bool
    #: Method 1 is tried if its first lattices cost less than this. It then spends ``effort`` to
    #: reach its target, and ``most_effort`` while its answer is poor.
    first_cost: float
    effort: float
    most_effort: float
    #: Whether method 2 is tried.
    resamples: bool
    #: Method 3 is tried unless the error is by then below this.
    enough: float


#: The first row that fits a model is taken.
ROUTES = [
    Route(3, True, np.inf, 1, _STRETCH, True, WORST_ERROR / 2),
    Route(3, False, np.inf, 1 / 4, 1 / 4, True, WORST_ERROR / 2),
    Route(4, True, _STRETCH, 1, 1, True, WORST_ERROR / 2),
    Route(4, False, _STRETCH, 1 / 4, 1 / 4, True, WORST_ERROR / 2),
    Route(5, True, 1, 1 / 4, 1 / 4, False, importance.TARGET),
    Route(6, True, 1 / 4, 1 / 4, 1 / 4, False, importance.TARGET),
    Route(MOST_DIMENSIONS, False, 0, 0, 0, False, importance.TARGET),
]


def route_for(dimension: int, is_smooth: bool) -> Route:
    return next(x for x in ROUTES if dimension <= x.most_dimensions and is_smooth >= x.needs_smooth)


def best_integral(
    density: Collapsed,
    modes: list[Mode],
    is_smooth: bool,
    cross_check: CrossCheck,
    rng: np.random.Generator,
) -> Integral:
    d, route = density.dimension, route_for(density.dimension, is_smooth)
    budget, lattice = _budget(density), None
    first = _first_lattices(density) * len(modes)
    if _tries_lattices(density, route, first):
        spare = _spare(density)
        most = max(route.most_effort * budget, _LEAST_REFINING * first)
        most = min(most, max(spare, _LEAST_REFINING * first), _room(density))
        effort = min(route.effort * budget, spare)
        lattice = quadrature.integrate(density, modes, is_smooth, effort, most, cross_check)
    if lattice and lattice.error < _LATTICE_SUFFICES:
        return lattice
    found = [lattice] if lattice else []
    if lattice and lattice.proposal and route.resamples and _may_sample(density, found):
        aim = min(lattice.error / 3, _RESAMPLED_TARGET)
        points = min(budget / 2, _spare(density)) / importance.point_cost(density)
        if lattice.error > min(_BEST_SAMPLING / points, WORST_ERROR / 2):
            found.append(_sampled(density, lattice.proposal, aim, budget / 2, rng))
    if not any(each.error < route.enough for each in found) and _may_sample(density, found):
        proposal = importance.fit_proposal(density, modes, min(budget, _spare(density)), rng)
        second = partial(_extended, density, proposal, rng)
        found.append(_sampled(density, proposal, importance.TARGET, budget, rng, second))
    judged = [replace(each, error=max(each.error, cross_check(each))) for each in found]
    best = min(judged, key=lambda integral: integral.error)
    if best.error > WORST_ERROR:
        # The error of sampling falls as the square root of its points, which come in doublings.
        needed = len(best.points) * importance.point_cost(density) * (best.error / WORST_ERROR) ** 2
        if needed < _STRETCH * budget:
            _require(density, 2 * needed)
        reached = f" (the best was {best.error:.2g})" if best.error < 1 else ""
        raise refusal(
            f"the joint posterior of {listed(density.names)} ({d} unknowns) is too far from Normal "
            f"to integrate to {WORST_ERROR} posterior sds{reached}"
        )
    return best


def _may_sample(density: Collapsed, found: list[Integral]) -> bool:
    """With no time to sample, an integral that is good enough stands. Without one, it refuses."""
    fewest = importance.FEWEST_POINTS * importance.point_cost(density)
    if any(each.error <= WORST_ERROR for each in found):
        return fewest < _spare(density)
    _require(density, fewest)
    return True


def _sampled(
    density: Collapsed,
    proposal: Proposal,
    target: float,
    budget: float,
    rng: np.random.Generator,
    second: Callable[[], Proposal | None] | None = None,
) -> Integral:
    spare, limit = _spare(density), min(_STRETCH * _budget(density), _room(density))
    budget = min(budget, spare)
    return importance.integrate(density, proposal, target, budget, limit, rng, spare, second)


def _extended(
    density: Collapsed, mixture: importance.StudentTMixture, rng: np.random.Generator
) -> Proposal | None:
    """None if there is no time to make it and to try it."""
    budget = min(_budget(density), _spare(density))
    trial = importance.FEWEST_POINTS * importance.point_cost(density)
    if long_tails.cost(density, budget) + trial > _spare(density):
        return None
    return long_tails.extended(density, mixture, budget, rng)


def estimated_cost(density: Collapsed) -> float:
    """Operations for the whole solve and its summary, of which ``OPERATIONS_A_SECOND`` take 1 s.

    It includes as much optional effort as fits, so it is within ``density.progress.left`` exactly
    if the model is not refused for its time. With too many unknowns it is infinite.
    """
    d = density.dimension
    if d > MOST_DIMENSIONS:
        return np.inf
    search, least = costs.of_search(density), costs.of_integral(density)
    usual = least
    if d > costs.ALWAYS_ON_LATTICES:
        first = _first_lattices(density)
        if _tries_lattices(density, route_for(d, True), first):
            is_nested = density.plan.quadratures and not density.is_log_concave
            usual = first * (_NESTED_LATTICES if is_nested else 1)
        else:
            usual = min(_USUAL_POINTS * d * importance.point_cost(density), _budget(density))
    return search + _with_sequel(density, max(least, min(usual, _spare(density, search))))


def require_affordable(density: Collapsed, *, has_modes: bool = False) -> None:
    """Refuse a model with too many unknowns, or one that cannot be finished in the time left."""
    d = density.dimension
    if d > MOST_DIMENSIONS:
        sizes = sorted(density.continuous, key=lambda variable: -variable.unknown.size)
        names = listed(f"{v.name} ({v.unknown.size:,})" for v in sizes)
        raise refusal(
            f"{d:,} unknowns are left once the Gaussian, conjugate and independent ones are "
            f"integrated out, and the limit is {MOST_DIMENSIONS}. They are {names}"
        )
    _require(density, costs.of_integral(density), 0 if has_modes else costs.of_search(density))


def _require(density: Collapsed, integral: float, search: float = 0) -> None:
    everything = listed(variable.name for variable in density.graph.variables)
    density.progress.require(
        search + _with_sequel(density, integral), f"integrating over {everything}"
    )


def _with_sequel(density: Collapsed, integral: float) -> float:
    """The cost of an integral, and of all that comes after it."""
    fixed = costs.of_grounds(density) + costs.of_summary(density)
    return integral * (1 + costs.second_pass(density)) + fixed


def _room(density: Collapsed, search: float = 0) -> float:
    """The most that an integral can cost, with time left for all that comes after it."""
    left = density.progress.left - search - _with_sequel(density, 0)
    return max(left, 0) / (1 + costs.second_pass(density))


def _spare(density: Collapsed, search: float = 0) -> float:
    """The most that is spent on an error that is already allowed."""
    return _OPTIONAL * _room(density, search)


def _budget(density: Collapsed) -> float:
    return max(BUDGET, _EARNED * density.cost)


def _first_lattices(density: Collapsed) -> float:
    """Their cost for one mode."""
    return quadrature.FIRST_SIZE.get(density.dimension, np.inf) * quadrature.node_cost(density)


def _tries_lattices(density: Collapsed, route: Route, first: float) -> bool:
    if density.dimension <= costs.ALWAYS_ON_LATTICES:
        return first <= _room(density)
    return first < min(route.first_cost * _budget(density), _spare(density))
