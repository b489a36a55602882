"""The integral over the outer unknowns: find the modes, integrate, look for mass that was missed.

Sums over counts and the blocks' own quadratures are refined wherever the integral then shows that
they matter, and the integral is made again.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from .._core.refusals import listed, refusal
from .._numerics.chunks import AT_ONCE, chunks
from ..graph.node import Array
from .collapsed import NEGLIGIBLE, Collapsed
from .grounds.coverage import TOLERATED
from .grounds.examination import (
    CONCAVE,
    Grounds,
    examine,
    from_structure,
    peaks_of_counts,
    with_blocks,
)
from .integrators.integral import WORST_ERROR, CrossCheck, Integral, Method, leverage
from .modes.prior import PriorCover
from .modes.search import (
    MOST_MODES,
    Mode,
    find_modes,
    left_out,
    raise_for_no_density,
    with_modes_at,
)
from .policy import best_integral, require_affordable
from .tails.rays import Rays, proper_rays

#: In sds. Without a limit, a tail that has no variance would take all the points.
_FARTHEST_TELLING = 30
#: The points at which blocks are tested, and the power of the weights by which they are drawn.
_TELLING, _FLATTENING = 64, 0.3
#: How often an integral is begun again to take in mass that it missed, and from how many points.
_MOST_ROUNDS, _MOST_LEADS = 6, 24
#: A state gets no node at a point where it holds less than this share of the mass and variances.
_WEIGHTLESS = 1e-15
#: Operations to spend on finding where to sum a count that has no bound, and the range of points.
_PLACING, _PLACING_POINTS = 3e7, (16, 1024)
#: The range of the points at which the chances of the states are found.
_CHANCE_POINTS = (16, 512)
#: Points around the modes: at which blocks are first tested, and at which rounding is measured.
_AROUND, _TYPICAL = 8, 32
#: Kinks are looked for at so many points, or at the second number if a point costs this much. They
#: are spread so many times as wide as the modes, to reach a kink in a tail.
_KINK_POINTS, _DEAR, _KINK_SPREAD = (100, 16), 1e6, 1.7
#: In sds. Beyond this, a Normal score's cdf loses its digits.
_FARTHEST_SCORE = 6


@dataclass(frozen=True)
class WeightedPoints:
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
    nodes: WeightedPoints
    rays: Rays
    #: Of the integration as a whole, blocks and rounding included.
    error: float
    grounds: Grounds


def integrate(density: Collapsed, rng: np.random.Generator) -> Integrated:
    """Integrate, look for mass that was missed, and go on until none is found."""
    require_affordable(density)
    proof = from_structure(density)
    if proof and not density.dimension:
        return _finished(density, *_sum(density, rng), proper_rays(density, None), proof, rng)
    prior = PriorCover(density, rng)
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
        is_whole = missing < max(integral.error, TOLERATED) or not len(missed.points)
        if is_whole or turn == _MOST_ROUNDS - 1:
            break
        # The weightiest, and others from all the rest, which may lie on other hills.
        count = min(len(missed.points), _MOST_LEADS)
        leads = missed[np.unique(np.geomspace(1, len(missed.points), count).astype(int) - 1)]
        has_grown = density.space.cover(leads.states)
        require_affordable(density, has_modes=not has_grown)
        if modes:
            modes = _settled_modes(density, prior, rng) if has_grown else modes
            modes = with_modes_at(density, modes, leads.points, force=not has_grown)
    if missing > WORST_ERROR:
        names = listed(variable.name for variable in density.plan.outer)
        raise refusal(f"a second search finds mass of {names} that the integration cannot reach")
    if found.cross_check(integral) > max(integral.error, TOLERATED):
        integral, error = _settled(density, modes, rng, found.cross_check)
    return _finished(density, integral, error + missing, rays, found.grounds, rng)


def _place_sums(density: Collapsed, prior: PriorCover, rng: np.random.Generator) -> None:
    """Sum around the likeliest of the prior's draws, and the peaks beside it."""
    count = int(np.clip(_PLACING * len(density.states) / density.cost, *_PLACING_POINTS))
    rows = np.vstack([prior.start, prior.rvs(count, rng)])
    best = rows[np.argmax(np.nan_to_num(density.of_rows(rows), nan=-np.inf))]
    peaks, logps = peaks_of_counts(density, prior, best)
    is_higher = len(peaks) and not logps[0] < density.of_rows(best[None])[0]
    density.space.cover(density.parted(peaks[:1] if is_higher else best[None])[1])


def _settled_modes(
    density: Collapsed, prior: PriorCover, rng: np.random.Generator, *, is_unimodal: bool = False
) -> list[Mode]:
    """The modes, once the sums and blocks are fine enough around them."""
    while density.dimension:
        modes = find_modes(density, prior, rng, is_unimodal=is_unimodal)
        if not _refined(density, _around(modes, rng), np.full(_AROUND, 1 / _AROUND), rng)[0]:
            return modes
    return []


def _settled(
    density: Collapsed,
    modes: list[Mode],
    rng: np.random.Generator,
    cross_check: CrossCheck = lambda _: 0,
) -> tuple[Integral, float]:
    """An integral at whose own points the sums and blocks are fine enough, and their error."""
    while True:
        used, count = modes[:MOST_MODES], _KINK_POINTS[density.cost >= _DEAR]
        is_smooth = density.is_smooth(_around(used, rng, count, _KINK_SPREAD))
        integral = best_integral(density, used, is_smooth, cross_check, rng)
        if density.space.is_open.any() and density.space.follow(_chances(density, integral, rng)):
            require_affordable(density, has_modes=True)
            continue
        changed, error = _refined(density, *_telling_points(integral, rng), rng)
        if not changed:
            return replace(integral, error=integral.error + left_out(modes)), error


def _telling_points(integral: Integral, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points that reach well into the tails, weighted by their mass and their variance."""
    distances = integral.monitor.distances(integral.points).clip(1, _FARTHEST_TELLING)
    rows, weights = spread_out(integral.weights * distances**2, _TELLING, rng)
    return integral.points[rows], weights


def spread_out(weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows drawn more evenly than by their weights, and weights that make up for it."""
    chances = weights**_FLATTENING / np.sum(weights**_FLATTENING)
    rows = np.searchsorted(
        chances.cumsum()[:-1], (np.arange(count) + rng.random()) / count, "right"
    )
    # A draw by the weights comes first, since blocks place their rules by it.
    rows = np.r_[rng.choice(len(weights), p=weights / weights.sum()), rng.permutation(rows)]
    ratios = weights[rows] ** (1 - _FLATTENING)
    return rows, ratios * weights.sum() / ratios.sum()


def _chances(density: Collapsed, integral: Integral, rng: np.random.Generator) -> Array:
    """Of each state, from points that reach far into the tails, where the counts do too."""
    count = int(np.clip(2 * AT_ONCE / len(density.states), *_CHANCE_POINTS))
    rows, weights = spread_out(integral.weights, count, rng)
    return weights @ special.softmax(density.by_state(integral.points[rows]), axis=1)


def _sum(density: Collapsed, rng: np.random.Generator) -> tuple[Integral, float]:
    """With no continuous unknown left, there is one point."""
    point, count = np.zeros((1, 0)), min(len(density.states), _TELLING)
    while (refined := _refined(density, np.zeros((count, 0)), np.full(count, 1 / count), rng))[0]:
        pass
    if not np.isfinite(log_mass := density(point)).all():
        raise_for_no_density(density, point)
    columns = point, log_mass, np.zeros(1, int), np.zeros(1, bool)
    return Integral(Method.SUM, density, *columns, None, "", 0.0), refined[1]


def _around(
    modes: list[Mode], rng: np.random.Generator, count: int = _AROUND, scale: float = 1
) -> Array:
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
        require_affordable(density, has_modes=True)
        return True, 0.0
    outer = density.outer(
        points, density.states[np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)]
    )
    error = sum(block.refine(outer, weights[usable]) for block in density.blocks)
    if density.cost != cost:
        require_affordable(density, has_modes=True)
    return density.cost != cost, error


def _finished(
    density: Collapsed,
    integral: Integral,
    inner_error: float,
    rays: Rays,
    grounds: Grounds,
    rng: np.random.Generator,
) -> Integrated:
    nodes = _with_states(density, integral)
    typical = rng.choice(len(nodes.weights), _TYPICAL, p=nodes.weights)
    rounding = density.at(nodes.points[typical], nodes.states[typical])[1]
    inner_error += _refine_predicted(density, nodes, rng)
    error = integral.error + inner_error + (len(nodes.weights) > 1) * float(rounding.mean())
    if not error <= WORST_ERROR:
        names = listed(variable.name for variable in density.graph.variables)
        raise refusal(f"the posterior of {names} could be integrated only to {error:.2g} sds")
    return Integrated(density, integral, nodes, rays, error, with_blocks(density, grounds))


def _refine_predicted(density: Collapsed, nodes: WeightedPoints, rng: np.random.Generator) -> float:
    """At values of all the other unknowns that reach well into their tails."""
    if not density.predicted:
        return 0.0
    rows, weights = spread_out(nodes.weights, _TELLING, rng)
    # Each element of a block lies the same Normal score from its centre, to one side or the other.
    scores = rng.normal(0, _FLATTENING**-0.5, len(rows)).clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)
    scores[0] = 0
    weights = weights * np.exp((_FLATTENING - 1) * scores**2 / 2 * bool(density.blocks))
    given = []
    for batch in density.batches(nodes.points[rows], nodes.states[rows]):
        given.append(dict(batch.outer))
        for block, conditional in batch.conditionals.items():
            sides = rng.choice([-1, 1], (batch.count, 1, block.size))
            given[-1] |= conditional.draw(
                special.ndtr(sides * scores[batch.rows, None, None])
            ).values
    values = {node: np.concatenate([each[node] for each in given]) for node in given[0]}
    return sum(block.refine(values, weights / weights.sum()) for block in density.predicted)


def _with_states(density: Collapsed, integral: Integral) -> WeightedPoints:
    """Share each point's weight among the states, and drop those that get next to none."""
    weights, points = integral.weights, integral.points
    rows = np.flatnonzero(weights > 0)
    columns, chances = np.zeros(len(rows), dtype=int), np.ones(len(rows))
    dropped = NEGLIGIBLE * density.space.is_open.any()
    if len(density.states) > 1:
        parts, effects = [], weights * leverage(integral.monitor.distances(points))
        # Where one value is all but certain, the whole variance lies in such light states.
        usual = special.softmax(density.by_state(points[[weights.argmax()]])[0])
        variances = usual @ (density.states - density.states[usual.argmax()]) ** 2.0
        least = _WEIGHTLESS * min(variances.min(), 1)
        for some in (rows[at] for at in chunks(len(rows), len(density.states))):
            table = special.softmax(density.by_state(points[some]), axis=1)
            is_kept = table * effects[some, None] > least
            is_kept |= table == table.max(axis=1, keepdims=True)
            dropped += weights[some] @ table.sum(axis=1, where=~is_kept)
            i, j = np.nonzero(is_kept)
            parts.append((some[i], j, table[i, j]))
        rows, columns, chances = map(np.concatenate, zip(*parts, strict=True))
    weights = weights[rows] * chances
    states, replicate = density.states[columns], integral.replicate[rows]
    weights, is_edge = weights / weights.sum(), integral.is_edge[rows]
    return WeightedPoints(points[rows], states, weights, replicate, is_edge, dropped)
