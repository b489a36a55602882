"""Chooses how to integrate over the outer unknowns, and how hard to try."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks.collapsed import Collapsed
from ..errors import listed, refusal
from ..graph.node import Array
from . import importance, quadrature
from .integral import Integral
from .modes import Mode, find_modes, raise_for_no_density
from .tails import Rays, cast_rays, require_proper

#: Operations on one number, of which a core does about a billion a second: what is spent to reach
#: the target, and the most that is spent to reach any answer.
BUDGET, LIMIT = 8e9, 6e11
#: In posterior sds. A model that cannot be solved to this is refused.
WORST_ERROR = 0.02


@dataclass(frozen=True)
class Nodes:
    """The posterior of all the outer unknowns, as weighted points and states."""

    points: Array
    states: Array
    weights: Array
    replicate: Array
    is_edge: Array


@dataclass(frozen=True)
class Grounds:
    """Why no mass is thought to be missing."""

    is_proved: bool
    #: A sentence for the solution's ``method``.
    sentence: str


@dataclass(frozen=True)
class Integrated:
    density: Collapsed
    integral: Integral
    nodes: Nodes
    rays: Rays | None
    #: Of the integration as a whole, blocks and rounding included.
    error: float
    grounds: Grounds


def integrate(density: Collapsed, rng: np.random.Generator) -> Integrated:
    _require_affordable(density)
    if not density.dimension:
        return _sum(density, rng)
    modes = find_modes(density, rng)
    while _refined(density, _around(modes, rng), rng)[0]:
        modes = find_modes(density, rng)
    rays = cast_rays(density, modes[0])
    require_proper(density, modes[0], rays)
    while True:
        integral = _best_integral(density, modes, rng)
        typical = rng.choice(integral.points, 16, p=integral.weights)
        changed, inner_error = _refined(density, typical, rng)
        if not changed:
            return _finished(density, integral, rays, inner_error, rng)


def _require_affordable(density: Collapsed) -> None:
    d = density.dimension
    sizes = sorted(density.continuous, key=lambda variable: -variable.unknown.size)
    names = listed(f"{v.name} ({v.unknown.size:,})" for v in sizes)
    if d > importance.MOST_DIMENSIONS:
        raise refusal(
            f"{d:,} unknowns are left once the Gaussian, conjugate and independent ones are "
            f"integrated out, and the limit is {importance.MOST_DIMENSIONS}. They are {names}"
        )
    points = 1 if d == 0 else 2 * quadrature.first_size(d) if d < 4 else 5e4
    if points * density.cost > LIMIT:
        everything = listed(variable.name for variable in density.graph.variables)
        raise refusal(
            f"integrating over {everything} would take about {points * density.cost:.0e} "
            f"operations, and the limit is {LIMIT:.0e}"
        )


def _sum(density: Collapsed, rng: np.random.Generator) -> Integrated:
    """With no continuous unknown left, there is one point."""
    point = np.zeros((1, 0))
    while not np.isfinite(density(point)).all():
        if np.isnan(density(point)).any() or not _widen(density):
            raise_for_no_density(density, point)
    while (refined := _refined(density, np.zeros((8, 0)), rng))[0]:
        pass
    integral = Integral(point, density(point), np.zeros(1, int), np.zeros(1, bool), None, "", 0.0)
    return _finished(density, integral, None, refined[1], rng)


def _widen(density: Collapsed) -> bool:
    """Sum over more values of a count that has no upper bound, if there is one."""
    density.window *= 4
    before, density.states = len(density.states), density.enumerate_states(density.window)
    return len(density.states) > before


def _around(modes: list[Mode], rng: np.random.Generator, count: int = 8, scale: float = 1) -> Array:
    chosen = rng.choice(len(modes), count, p=special.softmax([mode.log_mass for mode in modes]))
    return np.array(
        [modes[k].centre + rng.normal(0, scale, len(modes[k].axes)) @ modes[k].axes for k in chosen]
    )


def _refined(density: Collapsed, points: Array, rng: np.random.Generator) -> tuple[bool, float]:
    """Make the sums and blocks fine enough at typical points: any change, and the error."""
    logs = density.by_state(points)
    usable = np.isfinite(special.logsumexp(logs, axis=1))
    points, logs, cost = points[usable], logs[usable], density.cost
    if not len(points):
        return False, 0.0
    if _is_cut_short(density, special.softmax(logs, axis=1).mean(axis=0)):
        _widen(density)
        _require_affordable(density)
        return True, 0.0
    outer = density.outer(
        points, density.states[np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)]
    )
    error = sum(block.refine(outer, len(points)) for block in density.blocks)
    _require_affordable(density)
    return density.cost != cost, error


def _is_cut_short(density: Collapsed, chances: Array) -> bool:
    """Whether mass lies in the outer half of the values summed, on a side that has no bound."""
    variables = [v.unknown for v in density.discrete for _ in range(v.unknown.size)]
    for unknown, values in zip(variables, density.states.T, strict=True):
        margin = min(density.window, np.ptp(values)) / 2
        low = values.min() > unknown.bounds.lower and chances[values < values.min() + margin].sum()
        high = values.max() < unknown.bounds.upper and chances[values > values.max() - margin].sum()
        if low + high > 1e-9:
            return True
    return False


def _best_integral(density: Collapsed, modes: list[Mode], rng: np.random.Generator) -> Integral:
    d, found = density.dimension, []
    # A costly block earns a larger budget, since a sampler would pay for it too.
    budget = min(max(BUDGET, 1e4 * density.cost), LIMIT)
    limit = min(8 * budget, LIMIT)
    is_smooth = density.is_smooth(_around(modes, rng, 100 if density.cost < 1e6 else 16, 1.7))
    # Across a kink or a wall a lattice gains little by refining, and serves mostly as a proposal.
    if d <= (quadrature.MOST_DIMENSIONS if is_smooth else 4):
        first = quadrature.first_size(d) * len(modes) * quadrature.node_cost(density)
        effort = budget if d <= 4 and is_smooth else budget / 4
        if d <= 3 or first < (limit if d == 4 else budget / (d - 4) ** 2):
            most = limit if d <= 3 and is_smooth else max(effort, 5 * first)
            found.append(quadrature.integrate(density, modes, is_smooth, effort, most))
    lattice = found[0] if found else None
    if lattice and lattice.error < 5 * quadrature.TARGET:
        return lattice
    if lattice and lattice.proposal and d <= 4:
        target = min(lattice.error / 3, 3e-4)
        found.append(
            importance.integrate(density, lattice.proposal, target, budget / 2, limit, rng)
        )
    if not any(each and each.error < (importance.TARGET if d > 4 else 0.01) for each in found):
        proposal = importance.fit_proposal(density, modes, budget, rng)
        found.append(importance.integrate(density, proposal, importance.TARGET, budget, limit, rng))
    best = min(filter(None, found), key=lambda integral: integral.error)
    if best.error > WORST_ERROR:
        reached = f" (the best was {best.error:.2g})" if best.error < 1 else ""
        raise refusal(
            f"the joint posterior of {listed(density.names)} ({d} unknowns) is too far from Normal "
            f"to integrate to {WORST_ERROR} posterior sds{reached}"
        )
    return best


def _finished(
    density: Collapsed,
    integral: Integral,
    rays: Rays | None,
    inner_error: float,
    rng: np.random.Generator,
) -> Integrated:
    nodes = _with_states(density, integral)
    typical = rng.choice(len(nodes.weights), 32, p=nodes.weights)
    rounding = density.at(nodes.points[typical], nodes.states[typical])[1]
    inner_error += _refine_predicted(density, nodes.points[typical[:8]], nodes.states[typical[:8]])
    error = integral.error + inner_error + (len(nodes.weights) > 1) * float(rounding.mean())
    if not error <= WORST_ERROR:
        names = listed(variable.name for variable in density.graph.variables)
        raise refusal(f"the posterior of {names} could be integrated only to {error:.2g} sds")
    grounds = Grounds(False, "The modes were searched for, which proves nothing.")
    return Integrated(density, integral, nodes, rays, error, grounds)


def _refine_predicted(density: Collapsed, points: Array, states: Array) -> float:
    if not density.predicted:
        return 0.0
    given = [batch.at_centre for batch in density.batches(points, states)]
    values = {node: np.concatenate([each[node] for each in given]) for node in given[0]}
    return sum(block.refine(values, len(points)) for block in density.predicted)


def _with_states(density: Collapsed, integral: Integral) -> Nodes:
    """Share each point's weight among the states, and drop those that get next to none."""
    weights, points = integral.weights, integral.points
    rows = np.flatnonzero(weights > 0)
    columns, chances = np.zeros(len(rows), dtype=int), np.ones(len(rows))
    if len(density.states) > 1:
        parts = []
        for some in np.array_split(rows, len(rows) * len(density.states) // 2**20 + 1):
            table = special.softmax(density.by_state(points[some]), axis=1)
            i, j = np.nonzero(
                (table * weights[some, None] > 1e-15) | (table == table.max(axis=1, keepdims=True))
            )
            parts.append((some[i], j, table[i, j]))
        rows, columns, chances = map(np.concatenate, zip(*parts, strict=True))
    weights = weights[rows] * chances
    return Nodes(
        points[rows],
        density.states[columns],
        weights / weights.sum(),
        integral.replicate[rows],
        integral.is_edge[rows],
    )
