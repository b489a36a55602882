"""Rays from the main mode and through the blocks, and the refusal of an improper posterior."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._core.refusals import improper, perhaps_improper
from ...graph.bounds import SQUARABLE
from ...graph.node import Array, Program, Values, by_point, flat
from ...graph.terms import TermSum, as_log_density
from ..blocks.block import Block
from ..collapsed import Collapsed
from ..integrators.integral import ONE_SD
from ..modes.newton import climb
from ..modes.search import Mode
from .convergence import DISTANCES, FINE, SETTLED, Convergence, Ray, bridged, is_lost, tail_length

#: Operations to spend on the rays through one variable. Its widest elements come first, since they
#: have the fewest data and so the heaviest tails.
_EFFORT = 2e7
#: What judging one step costs, in operations.
_STEP_COST = 1e4
#: The quantiles between which the start is drawn, so that it lies in the bulk.
_BULK = (0.3, 0.7)
#: Steps that are evaluated at once: few are wasted past a ray's end, and few calls are made.
_STRIDE = 9
#: Moves of one coordinate before a ray along another, and the most pairs that are tried. Arbitrary.
_ASIDE, _MOST_CORNERS = (-5, -2.5, 2.5, 5), 30
#: A refusal names the unknowns that move at least this share as far as the one that moves most.
_MOVING = 0.3
#: In sds, how far from the mode the rays start.
_BESIDE = 0.2
#: A block whose rule is off by more than this has lost the density.
_LOST = 0.01
#: Ratios of a mode's widest axis to its narrowest: one that straight rays can follow, and one at
#: which the curvature along it is below the rounding of that across it.
_RIDGE, _ENDLESS = 30, 1e7
#: A ridge is followed four times, each so many times as far.
_FURTHER = 5


class Lines:
    """They start from a point and state of the outer unknowns, and a draw of each block there.

    A block's centre would not do: it is often zero, and so hides whatever it multiplies.
    """

    def __init__(self, density: Collapsed, point: Array, state: Array) -> None:
        (batch,) = density.batches(point[None], state[None])
        self._density, self._conditionals, values = density, batch.conditionals, dict(batch.outer)
        rng = np.random.default_rng(0)
        for block in density.blocks + density.predicted:
            if block in density.predicted:
                self._conditionals[block] = block.given(values, 1)
            values |= self._conditionals[block].draw(rng.uniform(*_BULK, (1, 1, block.size))).values
        self.start = {v.unknown: values[v.unknown] for v in density.graph.variables}

    def widths(self, block: Block) -> Values:
        """For each of a block's unknowns, about an sd of each element."""
        uniforms = np.multiply.outer([ONE_SD[::2]], np.ones(block.size))
        drawn = self._conditionals[block].draw(uniforms).values
        spans = {node: np.ptp(flat(x)[0], axis=0) / 2 for node, x in drawn.items()}
        # A Dirichlet's equal quantiles cancel, and a count's may coincide.
        return {node: np.where(x > (0 if node.is_float else 1), x, 1) for node, x in spans.items()}

    def log_density(self, block: Block | None) -> TermSum:
        """All the terms that change with a block, or with any unknown."""
        density, graph = self._density, self._density.graph
        if block in density.blocks or not density.predicted:
            return density.joint
        if block is None:
            return TermSum(graph.terms, frozenset(self.start))
        (variable,) = block.variables
        own = [graph.factors[variable.name], variable.log_jacobian]
        return TermSum(own, frozenset(self.start))

    def affordable(self, block: Block, cost: float = 0) -> int:
        """How many elements to follow as a matter of course, given a further cost at each step."""
        each = 2 * len(DISTANCES) * (self.log_density(block).program.cost + cost + _STEP_COST)
        return int(_EFFORT / each) + 1

    def rays(self, block: Block, ranks: slice) -> Iterator[tuple[Ray, Values]]:
        """Both ways along some elements, ranked by width, with the unknowns at each ray's steps."""
        for unknown, width in self.widths(block).items():
            sides = np.array([-1, 1])[np.isinf(unknown.bounds.closure)]
            ways = (
                {unknown: side * width * (np.arange(len(width)) == element)}
                for element, side in product(np.argsort(-width)[ranks], sides)
            )
            yield from self._along(block, ways, is_tilted=False)

    def diagonals(self, block: Block) -> Iterator[tuple[Ray, Values]]:
        """With all the elements moving at once, since a product can outgrow each of its factors."""
        widths, rng = self.widths(block), np.random.default_rng(0)
        mixed = {u: width * rng.choice([-1, 1], len(width)) for u, width in widths.items()}
        ways = [
            {u: side * x for u, x in way.items()} for way in (widths, mixed) for side in (1, -1)
        ]
        has_any = block.size > 1 and all(unknown.is_float for unknown in widths)
        return self._along(block, ways if has_any else [], is_tilted=True)

    def _along(
        self, block: Block, ways: Iterable[Values], *, is_tilted: bool
    ) -> Iterator[tuple[Ray, Values]]:
        density = self.log_density(block)
        logp = density(self.start)[0].item()
        for way in ways if np.isfinite(logp) else ():
            values = self.moved(way, DISTANCES)
            logs, rounding = (np.resize(x, len(DISTANCES)) for x in density(values))
            if ray := _ray(logs - logp, rounding):
                yield replace(ray, is_tilted=is_tilted), values

    def moved(self, way: Values, distances: Array) -> Values:
        """The unknowns, with a variation for each distance along a direction."""
        values = dict(self.start)
        for unknown, step in way.items():
            moves = np.multiply.outer(distances, step.reshape(unknown.shape))
            values[unknown] = values[unknown] + (moves if unknown.is_float else moves.astype(int))
        return values


def _ray(logs: Array, rounding: Array) -> Ray | None:
    logs, rounding = bridged(logs, rounding)
    cancels = is_lost(logs, rounding)
    count = tail_length(np.where(cancels, np.nan, logs))
    if not count:
        return None
    beyond = slice(count, count + 1)
    return Ray(
        DISTANCES[:count],
        logs[:count],
        rounding[:count],
        prior=np.zeros(count),
        is_cut_off=bool(np.isneginf(logs[beyond]).any()),
        ends_by_cancelling=bool(cancels[beyond].any()),
    )


class Path(NamedTuple):
    """A ray over the outer unknowns, with its point and state at each step."""

    ray: Ray
    points: Array
    states: Array
    #: The unknowns that move along it.
    names: list[str]


@dataclass(frozen=True)
class Rays:
    """The rays that end in a tail, not at a wall, and where they start."""

    paths: list[Path]
    centre: Array
    #: The likeliest state of the discrete unknowns there, and then a few others.
    states: Array


def proper_rays(density: Collapsed, mode: Mode | None) -> Rays:
    """Raises if the mass along any of them is not shown to be finite."""
    rays = _cast(density, mode)
    # Where every prior is proper the posterior is too.
    if not density.graph.is_generative:
        _require_proper(density, mode, rays)
    return rays


def _cast(density: Collapsed, mode: Mode | None) -> Rays:
    """Both ways along each coordinate, all the scales together, the mode's axes and each count."""
    centre = _beside(density, mode) if mode else np.zeros(0)
    logps = as_log_density(density.by_state(centre[None])[0])
    ranked = np.argsort(-logps)[: np.isfinite(logps).sum()]
    # A tail may be heavy in one state only, as where a variable is switched out of the model.
    states = density.states[list(dict.fromkeys([*ranked[:3], ranked.min(), ranked.max()]))]
    aims = []
    if mode:
        exact = [*np.diag(np.linalg.norm(mode.axes, axis=0)), *_scaling(density, mode)]
        aims += [(state, way, 0 * state, False) for state in states for way in exact]
        aims += [(states[0], way, 0 * states[0], True) for way in [*mode.axes[:-1], *_widest(mode)]]
        aims += [(state, -way, still, is_tilted) for state, way, still, is_tilted in aims]
    bounds = [v.unknown.bounds.closure for v in density.discrete for _ in range(v.unknown.size)]
    for k, side in np.argwhere(np.isinf(np.reshape(bounds, (-1, 2)))):
        aims.append((states[0], 0 * centre, np.eye(len(bounds))[k] * (2 * side - 1), False))
    if not aims:
        return Rays([], centre, states)
    starts, ways, counts, is_tilted = map(np.array, zip(*aims, strict=True))
    points = centre + ways[:, None] * DISTANCES[:, None]
    stepped = starts[:, None] + (counts[:, None] * DISTANCES[:, None]).round().astype(int)
    scale = np.linalg.norm(mode.axes, axis=0) if mode else 1
    names = np.r_[density.names, [v.name for v in density.discrete for _ in range(v.unknown.size)]]
    moves = np.abs(np.hstack([ways / scale, counts]))
    paths = [
        Path(ray, points[k], stepped[k], list(names[moves[k] > _MOVING * moves[k].max()]))
        for k, ray in _followed(density, centre, states[0], points, stepped, is_tilted)
    ]
    return Rays(paths, centre, states)


def _beside(density: Collapsed, mode: Mode) -> Array:
    """A point near the mode, which itself is often zero and so hides whatever it multiplies."""
    point = (
        mode.centre
        + np.random.default_rng(0).uniform(-_BESIDE, _BESIDE, len(mode.axes)) @ mode.axes
    )
    return point if density(point[None])[0] > mode.logp - len(point) else mode.centre


def _followed(
    density: Collapsed, centre: Array, state: Array, points: Array, states: Array, is_tilted: Array
) -> Iterator[tuple[int, Ray]]:
    """For points and states of shape (rays, steps, unknowns): each ray that ends in a tail."""
    prior = _log_prior(density, np.vstack([centre, *points]), np.vstack([state, *states]))
    prior = (prior[1:] - prior[0]).reshape(points.shape[:2])
    logp = density.at(centre[None], state[None])[0]
    logs, rounding = np.full((2, *prior.shape), np.nan)
    alive = np.ones(len(points), dtype=bool)
    for start in range(0, len(DISTANCES), _STRIDE):
        at = np.ix_(alive, np.arange(start, start + _STRIDE))
        rows = np.concatenate(points[at]), np.concatenate(states[at])
        found, errors = (x.reshape(-1, _STRIDE) for x in _log_density(density, *rows))
        logs[at], rounding[at] = found - logp, errors
        alive[alive] = (found < np.inf).all(axis=1)
        if not alive.any():
            break
    for k in range(len(logs)):
        logs[k], rounding[k], prior[k] = bridged(logs[k], rounding[k], prior[k])
        if not (count := tail_length(logs[k])):
            continue
        beyond, kept = slice(count, count + 1), slice(count)
        rates = (np.diff(prior[k]) / np.diff(DISTANCES))[count - 2 :] * DISTANCES[count - 1]
        is_walled = np.isneginf(logs[k, beyond]).any()
        ray = Ray(
            DISTANCES[kept],
            logs[k, kept],
            rounding[k, kept],
            prior[k, kept],
            is_cut_off=bool(is_walled or (rates < rates[0] - SETTLED).any()),
            ends_by_cancelling=_cancels(density, points[k, beyond], states[k, beyond]),
            is_tilted=is_tilted[k],
        )
        yield k, ray


def _cancels(density: Collapsed, points: Array, states: Array) -> bool:
    """Whether the model's own terms lose their digits at a point, wherever the blocks are."""
    starts = {node: node.example for block in density.blocks for node in block.unknowns}
    values = density.outer(points, states) | starts if len(points) else None
    return values is not None and bool(is_lost(*density.joint(values)).any())


def _log_prior(density: Collapsed, points: Array, states: Array) -> Array:
    """The terms that need no block and no data, and so keep their digits. NaN where they do not."""
    graph, values = density.graph, density.outer(points, states)
    jacobians = [v.log_jacobian for v in density.continuous]
    terms = [*(graph.factors[v.name] for v in density.continuous + density.discrete), *jacobians]
    outer, sizes = frozenset(values), sum(node.size for node in values)
    # A term with no array larger than the unknowns is a prior too, written as a Potential.
    others = [node for node in graph.factors.values() if node not in terms]
    terms += [node for node in others if node.unknowns <= outer and Program([node]).width <= sizes]
    prior = TermSum([term for term in terms if term.unknowns <= outer], outer)
    logs, rounding = (by_point(x, len(points))[:, 0] for x in prior(values))
    slopes = np.hstack(
        [0 * points, *(by_point(x, len(points)) for x in Program(jacobians)(values))]
    )
    is_beyond = (np.abs(slopes) > np.log(SQUARABLE)).any(axis=1) | (
        rounding > FINE * (1 + np.abs(logs))
    )
    return np.where(is_beyond, np.nan, logs)


def _log_density(density: Collapsed, rows: Array, states: Array) -> tuple[Array, Array]:
    """With its error, which far out includes that of the blocks' own quadratures."""
    logs, errors = density.at(rows, states)
    ruled = [block for block in density.blocks if block.part.is_quadrature]
    usable = np.flatnonzero(np.isfinite(logs) & bool(ruled))
    for batch in density.batches(rows[usable], states[usable], ruled):
        for conditional in batch.conditionals.values():
            faults = conditional.rule_errors()
            errors[usable[batch.rows]] += faults.sum(axis=1)
            logs[usable[batch.rows][~(faults.max(axis=1) < _LOST)]] = np.nan
    return logs, errors


def _scaling(density: Collapsed, mode: Mode) -> list[Array]:
    """The direction in which all the scales grow in proportion, if there are several."""
    is_scale = np.isin(density.names, [v.name for v in density.continuous if v.value.kind == "exp"])
    if is_scale.sum() < 2:
        return []
    return [is_scale * np.linalg.norm(mode.axes, axis=0)[is_scale].min()]


def _widest(mode: Mode) -> list[Array]:
    """The direction of a ridge, if there may be one."""
    scale = np.linalg.norm(mode.axes, axis=0)
    _, lengths, directions = np.linalg.svd(mode.axes / scale)
    return [lengths[0] * directions[0] * scale] if len(scale) > 1 else []


def _on_plane(density: Collapsed, origin: Array, axes: Array, z: Array) -> Array:
    return density(origin + z @ axes)


def _require_ridge_to_end(density: Collapsed, mode: Mode) -> None:
    """A straight ray slips off a ridge, so climb across the widest direction, further each time."""
    scale = np.linalg.norm(mode.axes, axis=0)
    _, lengths, directions = np.linalg.svd(mode.axes / scale)
    if lengths[0] < _RIDGE * lengths[-1]:
        return
    names = density.names[np.abs(directions[0]) > _MOVING]
    across = lengths[1:, None] * directions[1:] * scale
    for side in (1, -1):
        point = mode.centre + side * _widest(mode)[0]
        for _ in range(4):
            point = mode.centre + _FURTHER * (point - mode.centre)
            found, logp, _ = climb(
                partial(_on_plane, density, point, across), np.zeros((1, len(across)))
            )
            if not logp[0] > mode.logp - 0.5:
                break
            point = point + found[0] @ across
        else:
            raise improper(names)
    if lengths[0] > _ENDLESS * lengths[-1]:
        raise perhaps_improper(names)


def _flat_scales(density: Collapsed) -> Array:
    """The coordinates that are logs of variables with improper priors."""
    names = [v.name for v in density.continuous if v.value.kind == "exp" and not v.normalised]
    return np.flatnonzero(np.isin(density.names, names))


def _along_scales(
    density: Collapsed, rays: Rays, starts: Array, ways: Array
) -> Iterator[tuple[list[str], Ray]]:
    """Rays from other points than the mode, in steps that suit a log scale."""
    points = starts[:, None] + ways[:, None] * DISTANCES[:, None]
    states = np.broadcast_to(rays.states[0], (*points.shape[:2], rays.states.shape[1]))
    is_tilted = np.zeros(len(ways), dtype=bool)
    for k, ray in _followed(density, rays.centre, rays.states[0], points, states, is_tilted):
        yield list(density.names[ways[k] != 0]), ray


def _unseen(density: Collapsed, mode: Mode, rays: Rays) -> list[tuple[list[str], Convergence]]:
    """On a tail that never falls, a climb ends where the digits do, and no ray can start there."""
    ways = np.eye(density.dimension)[_flat_scales(density)]
    ways = np.vstack([ways, -ways])
    reach = DISTANCES[2] * np.linalg.norm(mode.axes, axis=0)
    ways = ways[np.isnan(density(rays.centre + reach * ways))]
    if not len(ways):
        return []
    start = np.concatenate([v.unknown.value.ravel() for v in density.continuous])
    found = _along_scales(density, replace(rays, centre=start), start + 0 * ways, ways)
    return [(names, ray.of_mass()) for names, ray in found]


def _in_corners(density: Collapsed, rays: Rays) -> list[tuple[list[str], Convergence]]:
    """A tail's power may depend on another unknown, as a Weibull scale's does on the shape.

    So each flat scale is followed again with each other coordinate moved aside.
    """
    axes = np.eye(density.dimension)
    pairs = [(i, j) for i in _flat_scales(density) for j in range(len(axes)) if i != j]
    if not 0 < len(pairs) <= _MOST_CORNERS:
        return []
    aims = [(rays.centre + move * axes[j], axes[i]) for i, j in pairs for move in _ASIDE]
    starts, ways = map(np.array, zip(*aims, strict=True))
    return [
        (names, Convergence(diverges=np.array(False), in_doubt=np.array(True)))
        for names, ray in _along_scales(density, rays, starts, ways)
        if ray.logs[-1] - ray.rounding[-1] > max(ray.logs[-2], 0)
    ]


def _require_proper(density: Collapsed, mode: Mode | None, rays: Rays) -> None:
    verdicts = [(path.names, path.ray.of_mass()) for path in rays.paths]
    # A block's own quadrature stops far short of where a tail may level off.
    for block in (block for block in density.blocks if not block.part.is_formula):
        lines = Lines(density, rays.centre, rays.states[0])
        tails = lines.rays(block, slice(lines.affordable(block)))
        verdicts += [([block.variables[0].name], ray.of_mass()) for ray, _ in tails]
    if mode:
        verdicts += _unseen(density, mode, rays) + _in_corners(density, rays)
    for names, verdict in verdicts:
        if verdict.diverges:
            raise improper(names)
    if mode and density.dimension > 1:
        _require_ridge_to_end(density, mode)
    for names, verdict in verdicts:
        if verdict.in_doubt:
            raise perhaps_improper(names)
