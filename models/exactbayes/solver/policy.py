"""Which method integrates over the continuous outer unknowns, and how hard it tries.

Up to three methods are tried in turn, until one is accurate enough:

1. Lattices around the modes. They cope with any shape, but grow geometrically with the dimension.
2. Importance sampling from the lattices' interpolant, which gains where a kink or a wall holds
   quadrature back.
3. Importance sampling from a mixture of t distributions, which needs a posterior near Normal.

The choice decides only the time and the error. Each method measures its own error.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.refusals import listed, refusal
from .collapsed import Collapsed
from .integrators import importance, quadrature
from .integrators.integral import WORST_ERROR, CrossCheck, Integral
from .modes.search import Mode

#: Operations on one number, of which a core does about a billion a second: what is spent to reach
#: the target, and the most that is spent to reach any answer.
BUDGET, LIMIT = 8e9, 6e11
#: A costly block earns a budget of so many points, since a sampler would pay for it too.
_EARNED = 1e4
#: In budgets, what a method may spend while its answer is poor.
_STRETCH = 8
#: Past this, importance weights are too uneven for all but the most Normal posteriors.
MOST_DIMENSIONS = 40
#: The fewest points with which importance sampling fits a proposal and measures an error.
_FEWEST_POINTS = 5e4
#: A lattice with an error below this is the answer. Sampling from one aims lower than this.
_LATTICE_SUFFICES, _RESAMPLED_TARGET = 5e-4, 3e-4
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
    budget = min(max(BUDGET, _EARNED * density.cost), LIMIT)
    limit, lattice = min(_STRETCH * budget, LIMIT), None
    first = quadrature.FIRST_SIZE.get(d, np.inf) * len(modes) * quadrature.node_cost(density)
    if first < min(route.first_cost * budget, LIMIT):
        effort = route.effort * budget
        most = min(max(route.most_effort * budget, _LEAST_REFINING * first), LIMIT)
        lattice = quadrature.integrate(density, modes, is_smooth, effort, most, cross_check)
    if lattice and lattice.error < _LATTICE_SUFFICES:
        return lattice
    found = [lattice] if lattice else []
    if lattice and lattice.proposal and route.resamples:
        aim = min(lattice.error / 3, _RESAMPLED_TARGET)
        found.append(importance.integrate(density, lattice.proposal, aim, budget / 2, limit, rng))
    if not any(each.error < route.enough for each in found):
        proposal = importance.fit_proposal(density, modes, budget, rng)
        found.append(importance.integrate(density, proposal, importance.TARGET, budget, limit, rng))
    judged = [replace(each, error=max(each.error, cross_check(each))) for each in found]
    best = min(judged, key=lambda integral: integral.error)
    if best.error > WORST_ERROR:
        reached = f" (the best was {best.error:.2g})" if best.error < 1 else ""
        raise refusal(
            f"the joint posterior of {listed(density.names)} ({d} unknowns) is too far from Normal "
            f"to integrate to {WORST_ERROR} posterior sds{reached}"
        )
    return best


def require_affordable(density: Collapsed) -> None:
    d = density.dimension
    if d > MOST_DIMENSIONS:
        sizes = sorted(density.continuous, key=lambda variable: -variable.unknown.size)
        names = listed(f"{v.name} ({v.unknown.size:,})" for v in sizes)
        raise refusal(
            f"{d:,} unknowns are left once the Gaussian, conjugate and independent ones are "
            f"integrated out, and the limit is {MOST_DIMENSIONS}. They are {names}"
        )
    points = min(2 * quadrature.FIRST_SIZE.get(d, np.inf), _FEWEST_POINTS) if d else 1
    if points * density.cost > LIMIT:
        everything = listed(variable.name for variable in density.graph.variables)
        raise refusal(
            f"integrating over {everything} would take about {points * density.cost:.0e} "
            f"operations, and the limit is {LIMIT:.0e}"
        )
