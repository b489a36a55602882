"""Chooses how to integrate over the outer unknowns, and how hard to try."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..blocks.collapsed import Collapsed
from ..blocks.states import NEGLIGIBLE
from ..errors import listed, refusal
from ..graph.node import Array
from . import importance, quadrature
from .grounds.examination import (
    CONCAVE,
    Grounds,
    examine,
    from_structure,
    peaks_of_counts,
    with_blocks,
)
from .integral import Gauge, Integral, Opinion
from .modes import (
    MOST_LEVERAGE,
    MOST_MODES,
    Mode,
    find_modes,
    left_out,
    raise_for_no_density,
    with_modes_at,
)
from .prior import Prior
from .tails import Rays, proper_rays

#: Operations on one number, of which a core does about a billion a second: what is spent to reach
#: the target, and the most that is spent to reach any answer.
BUDGET, LIMIT = 8e9, 6e11
#: In posterior sds. A model that cannot be solved to this is refused.
WORST_ERROR = 0.02
#: In sds. Without a limit, a tail that has no variance would take all the points.
_FARTHEST_TELLING = 30
#: The points at which blocks are tested, and the power of the weights by which they are drawn.
_TELLING, _FLATTENING = 64, 0.3
#: How often an integral is begun again to take in mass that it missed, and from how many points.
_MOST_ROUNDS, _MOST_LEADS = 6, 24
#: Missed mass is only added to the error if it is below this, or below the integral's own error.
_TOLERATED = 1e-6
#: A state gets no node at a point where it holds less than this share of the mass and variances.
_WEIGHTLESS = 1e-15
#: Operations to spend on finding where to sum a count that has no bound.
_PLACING = 3e7


@dataclass(frozen=True)
class Nodes:
    """The posterior of all the outer unknowns, as weighted points and states."""

    points: Array
    states: Array
    weights: Array
    replicate: Array
    is_edge: Array
    #: The mass of the states that have no node at a point, or that no sum reaches.
    dropped: float = 0.0


@dataclass(frozen=True)
class Integrated:
    density: Collapsed
    integral: Integral
    nodes: Nodes
    rays: Rays
    #: Of the integration as a whole, blocks and rounding included.
    error: float
    grounds: Grounds


def integrate(density: Collapsed, rng: np.random.Generator) -> Integrated:
    """Integrate, look for mass that was missed, and go on until none is found."""
    _require_affordable(density)
    proof = from_structure(density)
    if proof and not density.dimension:
        return _finished(density, *_sum(density, rng), proper_rays(density, None), proof, rng)
    prior = Prior(density, rng)
    if density.space.is_open.any():
        _place_sums(density, prior, rng)
    modes = _settled_modes(density, prior, rng, is_unimodal=proof is CONCAVE)
    for turn in range(_MOST_ROUNDS):
        if modes:
            rays = proper_rays(density, modes[0])
            integral, error = _settled(density, modes, rng)
        else:
            integral, error = _sum(density, rng)
            rays = proper_rays(density, None)
        if proof:
            return _finished(density, integral, error, rays, proof, rng)
        found = examine(density, integral, prior, rng)
        missed, missing = found.missed, found.missing
        is_whole = missing < max(integral.error, _TOLERATED) or not len(missed.points)
        if is_whole or turn == _MOST_ROUNDS - 1:
            break
        # The weightiest, and others from all the rest, which may lie on other hills.
        count = min(len(missed.points), _MOST_LEADS)
        leads = missed[np.unique(np.geomspace(1, len(missed.points), count).astype(int) - 1)]
        has_grown = density.space.cover(leads.states)
        _require_affordable(density)
        if modes:
            modes = _settled_modes(density, prior, rng) if has_grown else modes
            modes = with_modes_at(density, modes, leads.points, force=not has_grown)
    if missing > WORST_ERROR:
        names = listed(variable.name for variable in density.plan.outer)
        raise refusal(f"a second search finds mass of {names} that the integration cannot reach")
    if found.second_opinion(integral) > max(integral.error, _TOLERATED):
        integral, error = _settled(density, modes, rng, found.second_opinion)
    return _finished(density, integral, error + missing, rays, found.grounds, rng)


def _place_sums(density: Collapsed, prior: Prior, rng: np.random.Generator) -> None:
    """Sum around the likeliest of the prior's draws, and the peaks beside it."""
    count = int(np.clip(_PLACING * len(density.states) / density.cost, 16, 1024))
    rows = np.vstack([prior.start, prior.ppf(rng.uniform(1e-12, 1, (count, len(prior.start))))])
    best = rows[np.argmax(np.nan_to_num(density.of_rows(rows), nan=-np.inf))]
    peaks, heights = peaks_of_counts(density, prior, best)
    is_higher = len(peaks) and not heights[0] < density.of_rows(best[None])[0]
    density.space.cover(density.parted(peaks[:1] if is_higher else best[None])[1])


def _settled_modes(
    density: Collapsed, prior: Prior, rng: np.random.Generator, *, is_unimodal: bool = False
) -> list[Mode]:
    """The modes, once the sums and blocks are fine enough around them."""
    while density.dimension:
        modes = find_modes(density, prior, rng, is_unimodal=is_unimodal)
        if not _refined(density, _around(modes, rng), np.full(8, 1 / 8), rng)[0]:
            return modes
    return []


def _settled(
    density: Collapsed, modes: list[Mode], rng: np.random.Generator, opinion: Opinion = lambda _: 0
) -> tuple[Integral, float]:
    """An integral at whose own points the sums and blocks are fine enough, and their error."""
    while True:
        integral = _best_integral(density, modes[:MOST_MODES], opinion, rng)
        if density.space.is_open.any() and density.space.follow(_chances(density, integral, rng)):
            _require_affordable(density)
            continue
        changed, error = _refined(density, *_telling_points(density, integral, rng), rng)
        if not changed:
            return replace(integral, error=integral.error + left_out(modes)), error


def _telling_points(
    density: Collapsed, integral: Integral, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Points that reach well into the tails, with their shares of the mass and of the variances."""
    points, weights = integral.points, integral.weights
    scores = Gauge(density, points, weights).standardised(points)
    weights = weights * np.clip(np.abs(scores).max(axis=1), 1, _FARTHEST_TELLING) ** 2
    rows, weights = _spread_out(weights, _TELLING, rng)
    return points[rows], weights


def _spread_out(weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows drawn more evenly than by their weights, and weights that make up for it."""
    shares = weights**_FLATTENING / np.sum(weights**_FLATTENING)
    rows = np.searchsorted(shares.cumsum()[:-1], (np.arange(count) + rng.random()) / count, "right")
    # A draw by the weights comes first, since blocks place their rules by it.
    rows = np.r_[rng.choice(len(weights), p=weights / weights.sum()), rng.permutation(rows)]
    ratios = weights[rows] ** (1 - _FLATTENING)
    return rows, ratios * weights.sum() / ratios.sum()


def _chances(density: Collapsed, integral: Integral, rng: np.random.Generator) -> Array:
    """Of each state, from points that reach far into the tails, where the counts do too."""
    count = int(np.clip(2**21 / len(density.states), 16, 512))
    rows, weights = _spread_out(integral.weights, count, rng)
    return weights @ special.softmax(density.by_state(integral.points[rows]), axis=1)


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


def _sum(density: Collapsed, rng: np.random.Generator) -> tuple[Integral, float]:
    """With no continuous unknown left, there is one point."""
    point, count = np.zeros((1, 0)), min(len(density.states), _TELLING)
    while (refined := _refined(density, np.zeros((count, 0)), np.full(count, 1 / count), rng))[0]:
        pass
    if not np.isfinite(log_mass := density(point)).all():
        raise_for_no_density(density, point)
    integral = Integral(point, log_mass, np.zeros(1, int), np.zeros(1, bool), None, "", 0.0)
    return integral, refined[1]


def _around(modes: list[Mode], rng: np.random.Generator, count: int = 8, scale: float = 1) -> Array:
    chosen = rng.choice(len(modes), count, p=special.softmax([mode.log_mass for mode in modes]))
    return np.array(
        [modes[k].centre + rng.normal(0, scale, len(modes[k].axes)) @ modes[k].axes for k in chosen]
    )


def _refined(
    density: Collapsed, points: Array, weights: Array, rng: np.random.Generator
) -> tuple[bool, float]:
    """Make the sums and blocks fine enough at typical points: any change, and the error."""
    logs = density.by_state(points)
    # A density that could not be computed may be waiting for a finer rule.
    usable = ~np.isneginf(logs).all(axis=1)
    logs = np.where(
        np.isnan(logs).any(axis=1, keepdims=True), np.where(np.isnan(logs), 0, -np.inf), logs
    )
    points, logs, cost = points[usable], logs[usable], density.cost
    if not len(points):
        return False, 0.0
    if density.space.follow(special.softmax(logs, axis=1).mean(axis=0)):
        _require_affordable(density)
        return True, 0.0
    outer = density.outer(
        points, density.states[np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)]
    )
    error = sum(block.refine(outer, weights[usable]) for block in density.blocks)
    _require_affordable(density)
    return density.cost != cost, error


def _best_integral(
    density: Collapsed, modes: list[Mode], opinion: Opinion, rng: np.random.Generator
) -> Integral:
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
            found.append(quadrature.integrate(density, modes, is_smooth, effort, most, opinion))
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
    judged = [replace(x, error=max(x.error, opinion(x))) for x in filter(None, found)]
    best = min(judged, key=lambda integral: integral.error)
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
    inner_error: float,
    rays: Rays,
    grounds: Grounds,
    rng: np.random.Generator,
) -> Integrated:
    nodes = _with_states(density, integral)
    typical = rng.choice(len(nodes.weights), 32, p=nodes.weights)
    rounding = density.at(nodes.points[typical], nodes.states[typical])[1]
    inner_error += _refine_predicted(density, nodes, rng)
    error = integral.error + inner_error + (len(nodes.weights) > 1) * float(rounding.mean())
    if not error <= WORST_ERROR:
        names = listed(variable.name for variable in density.graph.variables)
        raise refusal(f"the posterior of {names} could be integrated only to {error:.2g} sds")
    return Integrated(density, integral, nodes, rays, error, with_blocks(density, grounds))


def _refine_predicted(density: Collapsed, nodes: Nodes, rng: np.random.Generator) -> float:
    """At values of all the other unknowns that reach well into their tails."""
    if not density.predicted:
        return 0.0
    rows, weights = _spread_out(nodes.weights, _TELLING, rng)
    # Each element of a block lies the same Normal score from its centre, to one side or the other.
    scores = rng.normal(0, _FLATTENING**-0.5, len(rows)).clip(-6, 6) * (np.arange(len(rows)) > 0)
    weights = weights * np.exp((_FLATTENING - 1) * scores**2 / 2 * bool(density.blocks))
    given = []
    for batch in density.batches(nodes.points[rows], nodes.states[rows]):
        given.append(dict(batch.outer))
        for block, conditional in batch.conditionals.items():
            sides = rng.choice([-1, 1], (batch.count, 1, block.size))
            given[-1] |= conditional.draw(special.ndtr(sides * scores[batch.rows, None, None]))[0]
    values = {node: np.concatenate([each[node] for each in given]) for node in given[0]}
    return sum(block.refine(values, weights / weights.sum()) for block in density.predicted)


def _with_states(density: Collapsed, integral: Integral) -> Nodes:
    """Share each point's weight among the states, and drop those that get next to none."""
    weights, points = integral.weights, integral.points
    rows = np.flatnonzero(weights > 0)
    columns, chances = np.zeros(len(rows), dtype=int), np.ones(len(rows))
    dropped = NEGLIGIBLE * density.space.is_open.any()
    if len(density.states) > 1:
        parts, gauge = [], Gauge(density, points, weights) if density.dimension else None
        # A light point far out may still hold much of a variance.
        scores = gauge.standardised(points) if gauge else np.ones((len(points), 1))
        effects = weights * np.clip((scores**2).max(axis=1), 1, MOST_LEVERAGE)
        # Where one value is all but certain, the whole variance lies in such light states.
        usual = special.softmax(density.by_state(points[[weights.argmax()]])[0])
        variances = usual @ (density.states - density.states[usual.argmax()]) ** 2.0
        least = _WEIGHTLESS * min(variances.min(), 1)
        for some in np.array_split(rows, len(rows) * len(density.states) // 2**20 + 1):
            table = special.softmax(density.by_state(points[some]), axis=1)
            is_kept = table * effects[some, None] > least
            is_kept |= table == table.max(axis=1, keepdims=True)
            dropped += weights[some] @ table.sum(axis=1, where=~is_kept)
            i, j = np.nonzero(is_kept)
            parts.append((some[i], j, table[i, j]))
        rows, columns, chances = map(np.concatenate, zip(*parts, strict=True))
    weights = weights[rows] * chances
    return Nodes(
        points[rows],
        density.states[columns],
        weights / weights.sum(),
        integral.replicate[rows],
        integral.is_edge[rows],
        dropped,
    )
