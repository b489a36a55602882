"""Quadrature over a few unknowns: two interleaved lattices a mode, refined until they agree."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import special

from ..blocks.collapsed import Collapsed
from ..errors import listed, perhaps_improper, refusal
from ..graph.node import Array
from .integral import Gauge, Integral, Opinion
from .lattice import BEND, Grid, Lattice, TooManyNodesError, fill
from .modes import Mode, triangular

MOST_DIMENSIONS = 6
TARGET = 1e-4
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
_MOST_NODES = 1.5e6
#: Operations that are spent without a thought, to go beyond the target.
_CHEAP = 1e8
#: The nodes that each of two frames may try, as a multiple of the first lattices around a Normal.
_TRIAL = 20

#: From a mode's axes to a lattice's.
type _Turn = Callable[[Array], Array]


def first_size(dimension: int) -> float:
    """Roughly how many nodes the first two lattices have, around a Normal mode."""
    return 2 * (60, 350, 2500, 15_000, 60_000, 220_000)[dimension - 1]


def node_cost(density: Collapsed) -> float:
    """Operations for one node, with the lattice's own bookkeeping."""
    return density.cost + 1000 + 800 * density.dimension


def log_share(modes: list[Mode], k: int, points: Array, replicate: int = 0) -> Array:
    """Smooth shares that add up to one, so that each mode integrates its own part."""
    if len(modes) == 1:
        return np.zeros(len(points))
    claims = _claims(modes, points, replicate)
    return claims[k] - special.logsumexp(claims, axis=0)


def _claims(modes: list[Mode], points: Array, replicate: int = 0) -> Array:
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
    def _heights(self) -> list[Array]:
        """Masses, raised beside higher ones so that no part of a cell is under-covered."""
        peak = max(np.nanmax(lattice.log_masses) for lattice in self.replicates[0])
        heights = []
        for lattice in self.replicates[0]:
            masses = np.append(np.nan_to_num(np.exp(lattice.log_masses - peak)), 0)
            beside = masses[lattice.neighbours(np.arange(len(lattice.keys)))].max(axis=(1, 2))
            heights.append(masses[:-1] + np.where(masses[:-1] > 0, 0.01, 0.3) * beside)
        total = sum(each.sum() for each in heights)
        return [each / total for each in heights]

    def draw(self, uniforms: Array) -> tuple[Array, Array]:
        totals = np.cumsum([heights.sum() for heights in self._heights])
        which = np.searchsorted(totals[:-1], uniforms[:, 0])
        points, logs = np.empty(uniforms[:, 1:].shape), np.empty(len(uniforms))
        for k, (lattice, heights) in enumerate(zip(self.replicates[0], self._heights, strict=True)):
            mine = which == k
            index = lattice.drawn(heights, uniforms[mine, 1:])
            points[mine] = lattice.grid.points(index)
            logs[mine] = np.log(lattice.interpolated(heights, index)) - lattice.grid.log_volume(
                index
            )
            logs[mine] -= log_share(self.modes, k, points[mine])
        return points, logs

    def log_density(self, points: Array) -> Array:
        total = np.zeros(len(points))
        for lattice, heights in zip(self.replicates[0], self._heights, strict=True):
            index, nodes = lattice.grid.index(points), lattice.index
            near = ((index > nodes.min(axis=0) - 1) & (index < nodes.max(axis=0) + 1)).all(axis=1)
            volumes = np.exp(lattice.grid.log_volume(index[near]))
            total[near] += lattice.interpolated(heights, index[near]) / volumes
        return np.log(total)


def integrate(
    density: Collapsed,
    modes: list[Mode],
    is_smooth: bool,
    budget: float,
    limit: float,
    opinion: Opinion,
) -> Integral | None:
    """Refine while ``budget`` operations last, or ``limit`` if the answer is still poor.

    None if even the first lattices are too large.
    """
    chosen = _Refinement(density, modes, is_smooth, _upright)
    is_sheared = any(np.triu(_upright(mode.axes), 1).any() for mode in modes)
    if not (is_sheared and is_smooth and density.dimension <= 3):
        return chosen.run(budget, limit, opinion)
    # A heavy tail runs along a coordinate, and a sheared lattice cannot follow it. So try both.
    trial = _TRIAL * first_size(density.dimension) * len(modes) * node_cost(density)
    trial, trials = min(max(trial, _CHEAP), budget), []
    for each in chosen, _Refinement(density, modes, is_smooth, _unsheared):
        integral = each.run(trial, trial, opinion)
        if integral and integral.error < TARGET:
            return integral
        trials.append((integral.error if integral else np.inf, each))
    return min(trials, key=lambda pair: pair[0])[1].run(budget, limit, opinion)


class _Refinement:
    def __init__(
        self, density: Collapsed, modes: list[Mode], is_smooth: bool, turned: _Turn
    ) -> None:
        self._is_smooth, self._turned = is_smooth, turned
        self._density, self._modes, d = density, modes, density.dimension
        self._frames = [replace(mode, axes=turned(mode.axes)) for mode in modes]
        self._step = np.full(d, _FIRST_STEP[d - 1])
        self._peak = max(mode.log_mass for mode in modes)
        cloud = np.random.default_rng(0).standard_normal((8 * 3**d, d))
        self._seeds = [mode.centre + np.vstack([np.zeros(d), cloud]) @ mode.axes for mode in modes]
        weights = np.repeat(special.softmax([mode.log_mass for mode in modes]), len(cloud) + 1)
        self._gauge = Gauge(density, np.vstack(self._seeds), weights)

    def run(self, budget: float, limit: float, opinion: Opinion) -> Integral | None:
        best, before, spent = None, None, 0.0
        cost = node_cost(self._density)
        try:
            first = self._settled(min(limit / cost / 2, _MOST_NODES))
            while True:
                second = self._fill(1, 2 * sum(len(each.keys) for each in first) + 1000)
                integral, before, by_axis = self._assess([first, second], before)
                integral = replace(integral, error=max(integral.error, opinion(integral)))
                stalled = best is not None and best.error / 2 < integral.error < TARGET / 5
                best = integral if best is None or integral.error < 2 * best.error else best
                work = cost * sum(len(each.keys) for each in [*first, *second])
                coarse = by_axis > 0.1 * by_axis.max()
                growth = 2 if len(coarse) < 3 else 2.5
                spent += work
                allowed = _CHEAP if best.error < TARGET else budget if best.error < 3e-3 else limit
                # Across a wall the error falls only as the step does, and sampling does better.
                walled = not self._is_smooth and len(best.points) > 3e4 and best.error > 0.01
                if best.error < 1e-6 or stalled or walled or spent + growth * work > allowed:
                    return best
                self._step = self._step / np.where(coarse, growth ** (1 / coarse.sum()), 1)
                first = self._fill(0, min(2 * (allowed - spent) / cost, _MOST_NODES))
        except TooManyNodesError:
            return best

    def _settled(self, most: float) -> list[Lattice]:
        """The first lattices, moved until they sit on the mass, which a mode need not."""
        for _ in range(5):
            lattices = self._fill(0, most)
            self._require_tails_in_reach(lattices)
            frames = [_refitted(lattice, self._peak, self._turned) for lattice in lattices]
            if all(new is old for new, old in zip(frames, self._frames, strict=True)):
                break
            self._frames = frames
        return lattices

    def _fill(self, replicate: int, most: float) -> list[Lattice]:
        lattices = []
        for k, frame in enumerate(self._frames):
            shift = 0.13 + replicate * _SECOND_SHIFT[: len(self._step)]
            lattice = fill(
                Grid(frame, self._step, shift),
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
            has_share = special.softmax(_claims(self._modes, points), axis=0) > TARGET
            self._seeds = [np.vstack([x, points[has_share[k]]]) for k, x in enumerate(self._seeds)]

    def _part(self, k: int, replicate: int, points: Array) -> Array:
        return self._density(points) + log_share(self._modes, k, points, replicate)

    def _matters(self, points: Array, log_masses: Array) -> Array:
        """A node matters for its mass, or for its share of a variance."""
        log_masses = log_masses - np.log(self._step).sum()
        self._peak = max(
            self._peak, np.max(log_masses, where=np.isfinite(log_masses), initial=-np.inf)
        )
        leverage = np.clip((self._gauge.standardised(points) ** 2).max(axis=1) / 30, 1, 1e12)
        return log_masses + np.log(leverage) > self._peak - _DEPTH[len(self._step) - 1]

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
            lost, directions = (
                lost + by_axis.sum(),
                directions + by_axis @ np.abs(axes / np.linalg.norm(axes, axis=0)),
            )
        if lost > 3e-3:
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
        """The integral, its readings, and how much a doubled step on each axis moves them."""
        parts, readings, by_axis = [], [], np.zeros(len(self._step))
        for number, lattices in enumerate(replicates):
            columns = zip(*(_nodes(lattice) for lattice in lattices), strict=True)
            index, points, log_masses, is_edge = map(np.concatenate, columns)
            parts.append((points, log_masses, np.full(len(points), number), is_edge))
            features, weights = self._gauge.features(points), np.exp(log_masses - self._peak)
            readings.append(Gauge.readings(features, weights))
            for axis, odd in enumerate(index.T % 2):
                halved = Gauge.readings(features, 2 * weights * odd)
                by_axis[axis] += Gauge.largest(halved - readings[-1], readings[-1])
        mean = np.mean(readings, axis=0)
        gap = Gauge.largest(readings[0] - readings[1], mean)
        change = np.inf if before is None else Gauge.largest(mean - before, mean)
        # Across a wall or a kink the two lattices can err alike, but then two steps would not.
        error = 2 * gap if self._is_smooth else min(10 * gap, max(2 * gap, change))
        error += 3 * self._require_tails_in_reach(replicates[0])
        points, log_weights, replicate, is_edge = map(np.concatenate, zip(*parts, strict=True))
        around = f" around {len(self._modes)} modes" if len(self._modes) > 1 else ""
        words = f"quadrature on {len(points):,} nodes{around}"
        proposal = Lattices(self._modes, replicates)
        # Between the nodes of a rule that resolves it, a density stays near their interpolant.
        largest = 1.5 * 2 ** len(self._step)
        return (
            Integral(points, log_weights, replicate, is_edge, proposal, words, error, largest),
            mean,
            by_axis,
        )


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
    return plain if np.prod(plain.diagonal() / axes.diagonal()) > 0.85 else axes


def _unsheared(axes: Array) -> Array:
    """Each coordinate's sd given the others."""
    return np.diag(1 / np.linalg.norm(np.linalg.inv(axes), axis=1))


def _refitted(lattice: Lattice, peak: float, turned: _Turn) -> Mode:
    """A frame from the moments of the steps t, if this one is far from them."""
    grid, frame = lattice.grid, lattice.grid.frame
    index, _, log_masses, _ = _nodes(lattice)
    if not len(index) or log_masses.max() < peak - 15:
        return frame
    t, weights = (index + grid.shift) * grid.step, special.softmax(log_masses)
    mean = weights @ t
    covariance = (weights * (t - mean).T) @ (t - mean) + np.diag(grid.step**2 / 12)
    sds = np.sqrt(np.linalg.eigvalsh(covariance))
    if np.abs(mean).max() < 1.5 and sds[0] > 0.6 and sds[-1] < 2.5:
        return frame
    axes = np.linalg.cholesky(covariance).T * np.cosh(mean / BEND) @ frame.axes
    return replace(frame, centre=grid.points(mean / grid.step - grid.shift), axes=turned(axes))
