"""Rays from the main mode, and the refusal of a posterior whose mass along one is not finite."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..blocks.collapsed import Collapsed
from ..blocks.laws import Gridded
from ..blocks.local import LocalBlock
from ..errors import improper, perhaps_improper
from ..graph.node import Array, Program, by_point
from ..structure.terms import LogDensity
from ..tails.convergence import (
    DISTANCES,
    FINE,
    SETTLED,
    Ray,
    Verdict,
    bridged,
    is_lost,
    tail_length,
)
from ..tails.lines import Lines
from .climbing import climb
from .modes import Mode

#: Steps that are evaluated at once: few are wasted past a ray's end, and few calls are made.
_STRIDE = 9
#: The log of the largest scale whose square and products do not overflow.
_WIDEST = np.log(1e100)
#: Moves of one coordinate before a ray along another, and the most pairs that are tried. Arbitrary.
_ASIDE, _MOST_CORNERS = (-5, -2.5, 2.5, 5), 30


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
    heights = np.nan_to_num(density.by_state(centre[None])[0], nan=-np.inf, neginf=-np.inf)
    ranked = np.argsort(-heights)[: np.isfinite(heights).sum()]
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
        Path(ray, points[k], stepped[k], list(names[moves[k] > 0.3 * moves[k].max()]))
        for k, ray in _followed(density, centre, states[0], points, stepped, is_tilted)
    ]
    return Rays(paths, centre, states)


def _beside(density: Collapsed, mode: Mode) -> Array:
    """A point near the mode, which itself is often zero and so hides whatever it multiplies."""
    point = mode.centre + np.random.default_rng(0).uniform(-0.2, 0.2, len(mode.axes)) @ mode.axes
    return point if density(point[None])[0] > mode.height - len(point) else mode.centre


def _followed(
    density: Collapsed, centre: Array, state: Array, points: Array, states: Array, is_tilted: Array
) -> Iterator[tuple[int, Ray]]:
    """For points and states of shape (rays, steps, unknowns): each ray that ends in a tail."""
    prior = _log_prior(density, np.vstack([centre, *points]), np.vstack([state, *states]))
    prior = (prior[1:] - prior[0]).reshape(points.shape[:2])
    height = density.at(centre[None], state[None])[0]
    logs, rounding = np.full((2, *prior.shape), np.nan)
    alive = np.ones(len(points), dtype=bool)
    for start in range(0, len(DISTANCES), _STRIDE):
        at = np.ix_(alive, np.arange(start, start + _STRIDE))
        rows = np.concatenate(points[at]), np.concatenate(states[at])
        found, errors = (x.reshape(-1, _STRIDE) for x in _log_density(density, *rows))
        logs[at], rounding[at] = found - height, errors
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
    prior = LogDensity([term for term in terms if term.unknowns <= outer], outer)
    logs, rounding = (by_point(x, len(points))[:, 0] for x in prior(values))
    slopes = np.hstack(
        [0 * points, *(by_point(x, len(points)) for x in Program(jacobians)(values))]
    )
    is_beyond = (np.abs(slopes) > _WIDEST).any(axis=1) | (rounding > FINE * (1 + np.abs(logs)))
    return np.where(is_beyond, np.nan, logs)


def _log_density(density: Collapsed, rows: Array, states: Array) -> tuple[Array, Array]:
    """With its error, which far out includes that of the blocks' own quadratures."""
    logs, errors = density.at(rows, states)
    ruled = [block for block in density.blocks if "quadrature" in block.description]
    usable = np.flatnonzero(np.isfinite(logs) & bool(ruled))
    for batch in density.batches(rows[usable], states[usable], ruled):
        for block, conditional in batch.conditionals.items():
            law = conditional.law(block.variables[0].unknown)
            assert isinstance(law, Gridded)
            # Nodes merge when their spacing nears the rounding of their centre.
            blur = np.finfo(float).eps * np.abs(law.centre) / law.scale
            ripple = law.chances @ (-1.0) ** np.arange(law.stretch.count)
            faults = blur + ripple**2 + law.chances[..., [0, -1]].sum(axis=-1)
            errors[usable[batch.rows]] += faults.sum(axis=1)
            logs[usable[batch.rows][~(faults.max(axis=1) < 0.01)]] = np.nan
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
    if lengths[0] < 30 * lengths[-1]:  # Wide enough for the rays.
        return
    names = density.names[np.abs(directions[0]) > 0.3]
    across = lengths[1:, None] * directions[1:] * scale
    for side in (1, -1):
        point = mode.centre + side * _widest(mode)[0]
        for _ in range(4):
            point = mode.centre + 5 * (point - mode.centre)
            found, height, _ = climb(
                partial(_on_plane, density, point, across), np.zeros((1, len(across)))
            )
            if not height[0] > mode.height - 0.5:
                break
            point = point + found[0] @ across
        else:
            raise improper(names)
    # The curvature along so long a ridge is below the rounding of that across it.
    if lengths[0] > 1e7 * lengths[-1]:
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


def _unseen(density: Collapsed, mode: Mode, rays: Rays) -> list[tuple[list[str], Verdict]]:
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


def _in_corners(density: Collapsed, rays: Rays) -> list[tuple[list[str], Verdict]]:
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
        (names, Verdict(diverges=np.array(False), in_doubt=np.array(True)))
        for names, ray in _along_scales(density, rays, starts, ways)
        if ray.logs[-1] - ray.rounding[-1] > max(ray.logs[-2], 0)
    ]


def _require_proper(density: Collapsed, mode: Mode | None, rays: Rays) -> None:
    verdicts = [(path.names, path.ray.of_mass()) for path in rays.paths]
    # A block's own quadrature stops far short of where a tail may level off.
    for block in (block for block in density.blocks if isinstance(block, LocalBlock)):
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
