"""Quadrature over a few unknowns: two interleaved lattices a mode, refined until they agree.

A lattice is the trapezoid rule, on just the nodes where the posterior has mass. On a smooth density
it converges geometrically (Trefethen and Weideman 2014). Nodes lie at even steps t, with z
= b sinh(t/b) in the mode's own frame, so heavy tails take few of them. The set of nodes grows
outward for as long as they matter, and so follows a curved ridge or a funnel.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np
from scipy import special

from ..._core.refusals import listed, perhaps_improper, refusal
from ...graph.node import Array
from ..collapsed import Collapsed
from ..modes.search import Mode, triangular
from .integral import WORST_ERROR, CrossCheck, Integral, Method, Monitor, leverage

#: In sds, where the steps turn from even to geometric: past the bulk of a Normal.
BEND = 3.0
#: The bits of a key, and the most that one axis takes.
_BITS, _AXIS_BITS = 62, 31
#: Keeps a draw off the ends of its triangle, where the density is zero.
_INSIDE = 1e-12
#: So many sds out, a tail that has not died away never will.
_FARTHEST = 1e12
#: In sds: the error aimed at, one that is not worth bettering, and one that earns more than the
#: budget. These are the figures of the manual.
TARGET, _PERFECT, _POOR = 1e-4, 1e-6, 3e-3
#: By dimension, as measured around a Normal mode: the nodes of the first two lattices.
FIRST_SIZE = {1: 120, 2: 700, 3: 5000, 4: 30_000, 5: 120_000, 6: 440_000}
#: Off the mode, where a kink or a symmetry may lie. Arbitrary.
_FIRST_SHIFT = 0.13
#: By dimension: the first step, and how far below the peak's a node's log mass may be and matter.
_FIRST_STEP = (0.5, 0.7, 0.8, 0.9, 1.0, 1.1)
_DEPTH = (36, 26, 20, 17.5, 16, 15)
#: About half a step, and different on each axis, so that the two lattices' errors are opposed
#: along the diagonals too.
_SECOND_SHIFT = np.array([0.5, 0.38, 0.58, 0.44, 0.66, 0.32])
#: By replicate, the degrees of freedom of the t densities that share the mass among the modes. A
#: narrow mode cuts a notch in a wide one's share, which both lattices may step over. Notches of
#: unlike widths then make the replicates differ.
_SHARING = (12, 60)
#: In one replicate, which bounds the memory.
_MOST_NODES = 1.5e6
#: Measured operations of the lattice's own bookkeeping: for a node, and for each of its axes.
_NODE_COST, _AXIS_COST = 1000, 800
#: The second lattice may have twice the first's nodes, and so many more.
_SPARE_NODES = 1000
#: Points drawn around a mode to start its lattice from, for each of its 3^d neighbouring cells.
_SEEDS = 8
#: A density that a rule resolves is at most this, times 2^d, above its interpolant.
_ABOVE_INTERPOLANT = 1.5
#: A node's variance counts for its depth only beyond this squared distance, some five sds.
_NEAR = 30
#: In a proposal, a node gains this share of its highest neighbour's mass: with mass, and without.
_LIFT, _LIFT_OF_EMPTY = 0.01, 0.3
#: An axis is refined if it holds this share of the worst one's error.
_COARSE = 0.1
#: Across a wall the error falls only as the step does. With so many nodes, sampling does better.
_WALLED = 3e4
#: There the two lattices can also err alike, by up to this many times their gap.
_ALIKE = 10
#: Sheared axes are used if they make a cell larger by more than this factor.
_WORTH_SHEARING = 1 / 0.85
#: Operations that are spent without a thought, to go beyond the target.
_CHEAP = 1e8
#: The nodes that each of two frames may try, as a multiple of the first lattices around a Normal.
_TRIAL = 20

#: From a mode's axes to a lattice's.
type _Turn = Callable[[Array], Array]


class TooManyNodesError(Exception):
    """A lattice would outgrow its budget."""


@dataclass(frozen=True)
class LatticeMap:
    """Where the node with each whole-number index lies."""

    frame: Mode
    step: Array
    shift: Array

    def points(self, index: Array) -> Array:
        return self.frame.centre + self.standardised(index) @ self.frame.axes

    def standardised(self, index: Array) -> Array:
        return BEND * np.sinh((index + self.shift) * self.step / BEND)

    def index(self, points: Array) -> Array:
        return BEND * np.arcsinh(self.frame.standardised(points) / BEND) / self.step - self.shift

    def log_volume(self, index: Array) -> Array:
        stretch = np.cosh((index + self.shift) * self.step / BEND)
        return self.frame.log_determinant + np.log(stretch * self.step).sum(axis=-1)


def _places(dimension: int) -> tuple[Array, int]:
    bits = min(_BITS // dimension, _AXIS_BITS)
    return 1 << bits * np.arange(dimension, dtype=np.int64), 1 << bits - 1


def _keys(index: Array) -> Array:
    """One whole number for each index."""
    places, half = _places(index.shape[-1])
    if np.abs(index).max(initial=0) >= half - 2:
        raise TooManyNodesError
    return (index + half) @ places


def _indices(keys: Array, dimension: int) -> Array:
    places, half = _places(dimension)
    return keys[:, None] // places % (2 * half) - half


@dataclass(frozen=True)
class Lattice:
    """Nodes in the order of their keys, with the log of each one's mass."""

    grid: LatticeMap
    keys: Array
    log_masses: Array
    #: Nodes whose neighbours were all visited.
    is_inner: Array

    @property
    def index(self) -> Array:
        return _indices(self.keys, len(self.grid.step))

    def find(self, keys: Array) -> Array:
        """Where nodes are held, or −1."""
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, at, -1)

    def neighbours(self, rows: Array) -> Array:
        """(rows, axes, 2): where the nodes one step either way are held, or −1."""
        places = _places(len(self.grid.step))[0]
        return self.find(self.keys[rows, None, None] + places[:, None] * np.array([-1, 1]))

    def drawn(self, weights: Array, uniforms: Array) -> Array:
        """Fractional indices with the density ``interpolated``.

        Each uniform decides one axis, given those before, so that even uniforms give even
        points. What is left of it places the point in a triangle about the node.
        """
        places, half = _places(uniforms.shape[1])
        keys, below = self.keys[weights > 0], np.r_[0, weights[weights > 0].cumsum()]
        first, last = np.zeros(len(uniforms), dtype=int), np.full(len(uniforms), len(keys))
        index = np.empty(uniforms.shape)
        for u, axis in zip(uniforms.T, reversed(range(len(places))), strict=True):
            target = below[first] + u * (below[last] - below[first])
            slab = (
                keys[np.clip(np.searchsorted(below, target) - 1, first, last - 1)] // places[axis]
            )
            first, last = (np.searchsorted(keys, (slab + k) * places[axis]) for k in (0, 1))
            rest = np.nan_to_num((target - below[first]) / (below[last] - below[first]), nan=0.5)
            rest = np.clip(rest, _INSIDE, 1 - _INSIDE)
            offset = np.where(rest < 0.5, np.sqrt(2 * rest) - 1, 1 - np.sqrt(2 - 2 * rest))
            index[:, axis] = slab % (2 * half) - half + offset
        return index

    def interpolated(self, weights: Array, index: Array) -> Array:
        """The multilinear function through some weights at the nodes, and zero elsewhere."""
        corner = np.floor(index).astype(np.int64)
        share, keys, total = index - corner, _keys(corner), np.zeros(len(index))
        places, padded = _places(index.shape[1])[0], np.append(weights, 0)
        order = np.argsort(keys)  # Searches are quicker in order.
        share, keys = share[order], keys[order]
        for side in product((0, 1), repeat=index.shape[1]):
            weight = np.where(side, share, 1 - share).prod(axis=1)
            total[order] += weight * padded[self.find(keys + places @ side)]
        return total


def fill(
    grid: LatticeMap,
    seeds: Array,
    log_density: Callable[[Array], Array],
    matters: Callable[[Array, Array], Array],
    most: float,
) -> Lattice:
    """Visit the nodes nearest the seeds, and the neighbours of each node that ``matters``."""
    dimension = len(grid.step)
    places = _places(dimension)[0]
    waiting = np.unique(_keys(grid.index(seeds).round().astype(np.int64)))
    visited, found = waiting, []
    while len(waiting):
        if len(visited) > most:
            raise TooManyNodesError
        index = _indices(waiting, dimension)
        points = grid.points(index)
        log_masses = log_density(points) + grid.log_volume(index)
        log_masses[np.abs(grid.standardised(index)).max(axis=1) > _FARTHEST] = np.nan
        inner = matters(points, log_masses)
        found.append((waiting, log_masses, inner))
        # In one dimension a long stride costs few nodes, and saves many rounds.
        strides = 1 + np.arange(4 if dimension == 1 else 1)
        moves = np.outer(places, np.r_[strides, -strides]).ravel()
        beside = np.unique(_keys(index[inner])[:, None] + moves)
        at = np.searchsorted(visited, beside)
        is_new = visited[np.minimum(at, len(visited) - 1)] != beside
        waiting, visited = beside[is_new], np.insert(visited, at[is_new], beside[is_new])
    keys, log_masses, inner = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.argsort(keys)
    return Lattice(grid, keys[order], log_masses[order], inner[order])


def node_cost(density: Collapsed) -> float:
    """Operations for one node, with the lattice's own bookkeeping."""
    return density.cost + _NODE_COST + _AXIS_COST * density.dimension


def _log_responsibility(modes: list[Mode], k: int, points: Array, replicate: int = 0) -> Array:
    """A smooth partition of unity, so that each mode integrates its own part."""
    if len(modes) == 1:
        return np.zeros(len(points))
    joints = _log_joints(modes, points, replicate)
    return joints[k] - special.logsumexp(joints, axis=0)


def _log_joints(modes: list[Mode], points: Array, replicate: int = 0) -> Array:
    return np.array([m.log_mass + m.log_student(points, _SHARING[replicate]) for m in modes])


@dataclass(frozen=True)
class Lattices:
    """For each replicate, a lattice for each mode. As a proposal, it interpolates the first's."""

    modes: list[Mode]
    replicates: list[list[Lattice]]

    @property
    def size(self) -> int:
        return 1 + len(self.modes[0].centre)

    @cached_property
    def _weights(self) -> list[Array]:
        """Masses, raised beside higher ones so that no part of a cell is under-covered."""
        peak = max(np.nanmax(lattice.log_masses) for lattice in self.replicates[0])
        weights = []
        for lattice in self.replicates[0]:
            masses = np.append(np.nan_to_num(np.exp(lattice.log_masses - peak)), 0)
            beside = masses[lattice.neighbours(np.arange(len(lattice.keys)))].max(axis=(1, 2))
            weights.append(masses[:-1] + np.where(masses[:-1] > 0, _LIFT, _LIFT_OF_EMPTY) * beside)
        total = sum(each.sum() for each in weights)
        return [each / total for each in weights]

    def draw(self, uniforms: Array) -> tuple[Array, Array]:
        totals = np.cumsum([weights.sum() for weights in self._weights])
        which = np.searchsorted(totals[:-1], uniforms[:, 0])
        points, logs = np.empty(uniforms[:, 1:].shape), np.empty(len(uniforms))
        for k, (lattice, weights) in enumerate(zip(self.replicates[0], self._weights, strict=True)):
            mine = which == k
            index = lattice.drawn(weights, uniforms[mine, 1:])
            points[mine] = lattice.grid.points(index)
            logs[mine] = np.log(lattice.interpolated(weights, index)) - lattice.grid.log_volume(
                index
            )
            logs[mine] -= _log_responsibility(self.modes, k, points[mine])
        return points, logs

    def log_density(self, points: Array) -> Array:
        total = np.zeros(len(points))
        for lattice, weights in zip(self.replicates[0], self._weights, strict=True):
            index, nodes = lattice.grid.index(points), lattice.index
            near = ((index > nodes.min(axis=0) - 1) & (index < nodes.max(axis=0) + 1)).all(axis=1)
            volumes = np.exp(lattice.grid.log_volume(index[near]))
            total[near] += lattice.interpolated(weights, index[near]) / volumes
        return np.log(total)


def integrate(
    density: Collapsed,
    modes: list[Mode],
    is_smooth: bool,
    budget: float,
    limit: float,
    cross_check: CrossCheck,
) -> Integral | None:
    """Refine while ``budget`` operations last, or ``limit`` if the answer is still poor.

    None if even the first lattices are too large.
    """
    chosen = _Refinement(density, modes, is_smooth, _upright)
    is_sheared = any(np.triu(_upright(mode.axes), 1).any() for mode in modes)
    if not (is_sheared and is_smooth and density.dimension <= 3):
        return chosen.run(budget, limit, cross_check)
    # A heavy tail runs along a coordinate, and a sheared lattice cannot follow it. So try both.
    trial = _TRIAL * FIRST_SIZE[density.dimension] * len(modes) * node_cost(density)
    trial, trials = min(max(trial, _CHEAP), budget), []
    for each in chosen, _Refinement(density, modes, is_smooth, _unsheared):
        integral = each.run(trial, trial, cross_check)
        if integral and integral.error < TARGET:
            return integral
        trials.append((integral.error if integral else np.inf, each))
    return min(trials, key=lambda pair: pair[0])[1].run(budget, limit, cross_check)


class _Refinement:
    def __init__(
        self, density: Collapsed, modes: list[Mode], is_smooth: bool, turned: _Turn
    ) -> None:
        self._is_smooth = is_smooth
        self._density, self._modes, d = density, modes, density.dimension
        self._frames = [replace(mode, axes=turned(mode.axes)) for mode in modes]
        self._step = np.full(d, _FIRST_STEP[d - 1])
        self._peak = max(mode.log_mass for mode in modes)
        cloud = np.random.default_rng(0).standard_normal((_SEEDS * 3**d, d))
        self._seeds = [mode.centre + np.vstack([np.zeros(d), cloud]) @ mode.axes for mode in modes]
        weights = np.repeat(special.softmax([mode.log_mass for mode in modes]), len(cloud) + 1)
        self._monitor = Monitor(density, np.vstack(self._seeds), weights)

    def run(self, budget: float, limit: float, cross_check: CrossCheck) -> Integral | None:
        best, before, spent = None, None, 0.0
        cost = node_cost(self._density)
        try:
            first = self._fill(0, min(limit / cost / 2, _MOST_NODES))
            self._require_tails_in_reach(first)
            while True:
                second = self._fill(1, 2 * sum(len(each.keys) for each in first) + _SPARE_NODES)
                integral, before, by_axis = self._assess([first, second], before)
                integral = replace(integral, error=max(integral.error, cross_check(integral)))
                best = integral if best is None or integral.error < 2 * best.error else best
                work = cost * sum(len(each.keys) for each in [*first, *second])
                coarse = by_axis > _COARSE * by_axis.max()
                spent += work
                allowed = _CHEAP if best.error < TARGET else budget if best.error < _POOR else limit
                walled = not self._is_smooth and len(best.points) > _WALLED
                walled &= best.error > WORST_ERROR / 2
                if best.error < _PERFECT or walled or spent + 2 * work > allowed:
                    return best
                self._step = self._step / np.where(coarse, 2 ** (1 / coarse.sum()), 1)
                first = self._fill(0, min(2 * (allowed - spent) / cost, _MOST_NODES))
        except TooManyNodesError:
            return best

    def _fill(self, replicate: int, most: float) -> list[Lattice]:
        lattices = []
        for k, frame in enumerate(self._frames):
            shift = _FIRST_SHIFT + replicate * _SECOND_SHIFT[: len(self._step)]
            lattice = fill(
                LatticeMap(frame, self._step, shift),
                self._seeds[k],
                partial(self._part, k, replicate),
                self._matters,
                most,
            )
            most -= len(lattice.keys)
            if lattice.is_inner.any():
                self._seeds[k] = lattice.grid.points(lattice.index[lattice.is_inner])
            lattices.append(lattice)
        self._hand_over(lattices)
        return lattices

    def _hand_over(self, lattices: list[Lattice]) -> None:
        """A mode's share may hold a tail of another mode, which its own nodes do not lead to."""
        if len(lattices) > 1:
            points = np.vstack([each.grid.points(each.index[each.is_inner]) for each in lattices])
            has_share = special.softmax(_log_joints(self._modes, points), axis=0) > TARGET
            self._seeds = [np.vstack([x, points[has_share[k]]]) for k, x in enumerate(self._seeds)]

    def _part(self, k: int, replicate: int, points: Array) -> Array:
        self._density.report(len(points) * (node_cost(self._density) - self._density.cost))
        return self._density(points) + _log_responsibility(self._modes, k, points, replicate)

    def _matters(self, points: Array, log_masses: Array) -> Array:
        """A node matters for its mass, or for its share of a variance."""
        log_masses = log_masses - np.log(self._step).sum()
        self._peak = max(
            self._peak, np.max(log_masses, where=np.isfinite(log_masses), initial=-np.inf)
        )
        effects = log_masses + np.log(leverage(self._monitor.distances(points) / np.sqrt(_NEAR)))
        return effects > self._peak - _DEPTH[len(self._step) - 1]

    def _require_tails_in_reach(self, lattices: list[Lattice]) -> float:
        """The share of the mass that may lie where the density cannot be computed."""
        log_masses = np.concatenate([lattice.log_masses for lattice in lattices])
        total = special.logsumexp(np.r_[log_masses[np.isfinite(log_masses)], -np.inf])
        lost, directions = 0.0, np.zeros(len(self._step))
        for lattice in lattices:
            beside = lattice.neighbours(np.flatnonzero(np.isnan(lattice.log_masses)))
            masses = np.append(np.nan_to_num(np.exp(lattice.log_masses - total)), 0)
            by_axis = masses[beside].sum(axis=(0, 2)) / self._step
            axes = lattice.grid.frame.axes
            lost = lost + by_axis.sum()
            directions = directions + by_axis @ np.abs(axes / np.linalg.norm(axes, axis=0))
        if lost > _POOR:
            names = self._density.names[directions > 0.5 * directions.max()]
            if self._density.may_be_improper(names):
                raise perhaps_improper(names)
            raise refusal(
                f"the posterior of {listed(names)} has mass so far out in a tail that double "
                "precision cannot compute its density there"
            )
        return float(lost)

    def _assess(
        self, replicates: list[list[Lattice]], before: Array | None
    ) -> tuple[Integral, Array, Array]:
        """The integral, its moments, and how much a doubled step on each axis moves them."""
        parts, moments, by_axis = [], [], np.zeros(len(self._step))
        for number, lattices in enumerate(replicates):
            columns = zip(*(_nodes(lattice) for lattice in lattices), strict=True)
            index, points, log_masses, is_edge = map(np.concatenate, columns)
            parts.append((points, log_masses, np.full(len(points), number), is_edge))
            features, weights = self._monitor.features(points), np.exp(log_masses - self._peak)
            moments.append(Monitor.moments(features, weights))
            for axis, odd in enumerate(index.T % 2):
                halved = Monitor.moments(features, 2 * weights * odd)
                by_axis[axis] += Monitor.largest(halved - moments[-1], moments[-1])
        mean = np.mean(moments, axis=0)
        gap = Monitor.largest(moments[0] - moments[1], mean)
        change = np.inf if before is None else Monitor.largest(mean - before, mean)
        # Where two lattices err alike, two sizes of step would not.
        error = 2 * gap if self._is_smooth else min(_ALIKE * gap, max(2 * gap, change))
        error += 3 * self._require_tails_in_reach(replicates[0])
        points, log_weights, replicate, is_edge = map(np.concatenate, zip(*parts, strict=True))
        around = f" around {len(self._modes)} modes" if len(self._modes) > 1 else ""
        words = f"{Method.LATTICE.value} on {len(points):,} nodes{around}"
        proposal = Lattices(self._modes, replicates)
        largest = _ABOVE_INTERPOLANT * 2 ** len(self._step)
        arrays = points, log_weights, replicate, is_edge
        integral = Integral(Method.LATTICE, self._density, *arrays, proposal, words, error, largest)
        return integral, mean, by_axis


def _nodes(lattice: Lattice) -> tuple[Array, Array, Array, Array]:
    """The index, point and log mass of each node with mass, and whether it ends a tail."""
    is_edge = ~lattice.is_inner
    beside = lattice.neighbours(np.flatnonzero(np.isnan(lattice.log_masses)))
    is_edge[beside[beside >= 0]] = True
    kept = np.isfinite(lattice.log_masses)
    index = lattice.index[kept]
    return index, lattice.grid.points(index), lattice.log_masses[kept], is_edge[kept]


def _upright(axes: Array) -> Array:
    """Tails and funnels run along the coordinates, so keep to those unless they are correlated."""
    axes = triangular(axes)
    plain = _unsheared(axes)
    return plain if np.prod(plain.diagonal() / axes.diagonal()) > 1 / _WORTH_SHEARING else axes


def _unsheared(axes: Array) -> Array:
    """Each coordinate's sd given the others."""
    return np.diag(1 / np.linalg.norm(np.linalg.inv(axes), axis=1))
