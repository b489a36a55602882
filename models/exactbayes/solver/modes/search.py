"""The search for modes. No search can prove that it missed none, so it looks widely."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from scipy import special, stats

from ..._core.refusals import improper, listed, refusal
from ...graph.node import Array, Program, ancestors, by_point
from ...graph.operations import arrays
from ...graph.terms import RELATIVE_ROUNDING, as_log_density
from ..blocks.block import MOST_LEVERAGE
from ..collapsed import Collapsed
from ..integrators.integral import power_of_two, sobol, sobol_points
from .newton import climb, evaluations
from .prior import PriorCover

#: Enough for the 24 labellings of four components, each with a change of sign.
MOST_MODES = 48
#: A mode is dropped if its share of the mass, and of each variance, is below this.
_NEGLIGIBLE = 1e-10
#: The error that modes beyond the most may make before a model is refused.
_MOST_LEFT_OUT = 0.01
#: The most terms of sums of densities that are each climbed by themselves.
_MOST_SUMMANDS = 24
#: Operations to spend on each stage of the search, where that buys more than its minimum: as a
#: rule, and where the density is known to have one peak.
_EFFORT, _UNIMODAL_EFFORT = 1e8, 1e8 / 30
#: The most climbs at once, beside four for each dimension, and the range of the points scattered.
_MOST_CLIMBS, _SCATTERED = 16, (2**4, 2**13)
#: The scales of the points around the model's start, and the leads and the states that are looked
#: at. All are arbitrary.
_SCALES, _MOST_LEADS, _MOST_STATES = [0.3, 1, 3, 30], 2048, 64
#: How far below the top a point may lie and still be climbed: a scattered one, and a mirror image.
_PROMISING, _PROMISING_IMAGE = 12, 30
#: The degrees of freedom of the t density that stands for a mode's surroundings.
_MODE_DF = 8
#: A mode's mass is known only as well as a Normal fits it, which is taken to be within this factor.
_MASS_FACTOR = 10
#: The distances at which a mode's reach is tried, relative to the last, and how often at most.
_LADDER, _MOST_LADDERS = 2.0 ** np.linspace(-3, 3, 13), 10
#: A reach within this log ratio of the curvature's is the ladder's own coarseness.
_AS_CURVED = 0.4
#: Between two peaks: where the density is tried, and the dip that parts them, which is by a half.
_BETWEEN, _VALLEY = np.linspace(0, 1, 11)[1:-1, None], 0.7
#: Operations for the first grids, for refining each, and for refining one with a periodic function.
_SCANNING, _REFINING, _PERIODIC = 1e8, 5e7, 3e10
#: The range of the first grid's points to each side, and the most on a refined one.
_FIRST_POINTS, _MOST_POINTS = (12, 500), 300_000
#: The first grid is even near the mode, and reaches 3 sinh(this) sds, about 12,000.
_REACH = 9
#: The steps that are halved around a crowded turn, and the points that close in on a peak.
_AROUND, _CLOSING = np.arange(-3, 6), 9
#: A bend of less than this in the log density may be the error of an inner quadrature.
_RIPPLE = 0.01


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak, with a frame in which it is roughly a standard Normal: x = centre + z @ axes."""

    centre: Array
    axes: Array
    logp: float

    @cached_property
    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.axes).logabsdet)

    @property
    def log_mass(self) -> float:
        return self.logp + self.log_determinant

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.axes)

    def standardised(self, points: Array) -> Array:
        return (points - self.centre) @ self._inverse

    def log_student(self, points: Array, df: float) -> Array:
        """The log density of a multivariate t in this frame."""
        d = len(self.centre)
        normaliser = special.gammaln((df + d) / 2) - special.gammaln(df / 2) - self.log_determinant
        distance = (self.standardised(points) ** 2).sum(axis=-1)
        return normaliser - d / 2 * np.log(df * np.pi) - (df + d) / 2 * np.log1p(distance / df)


def triangular(axes: Array) -> Array:
    """Axes for the same Normal, of which the last moves one coordinate, the one before two, ..."""
    upper = np.linalg.qr(axes, mode="r")
    return upper * np.where(upper.diagonal() < 0, -1, 1)[:, None]


def find_modes(
    density: Collapsed, prior: PriorCover, rng: np.random.Generator, *, is_unimodal: bool = False
) -> list[Mode]:
    """Climb from the prior's draws, and then from each mode's mirror images and neighbourhood."""
    d, effort = density.dimension, _UNIMODAL_EFFORT if is_unimodal else _EFFORT
    climbs = int(np.clip(effort / (density.cost * evaluations(d)), 2, _MOST_CLIMBS + 4 * d))
    points = _scattered(density, prior, effort, rng)
    logps = density(points)
    usable = np.flatnonzero(np.isfinite(logps))
    if not len(usable):
        raise_for_no_density(density, points)
    ranked = usable[np.argsort(-logps[usable])]
    chosen = [
        *ranked[: (climbs + 1) // 2],
        *rng.choice(ranked[: len(ranked) // 2 + 1], climbs // 2),
    ]
    modes: list[Mode] = []
    starts = points[np.unique([*chosen, usable[0]])]
    starts = np.vstack([starts, *_peaks_of_summands(density, starts[np.argsort(-density(starts))])])
    while len(starts):
        fresh = _add_modes(density, modes, starts)
        modes = _weighty(density, modes)
        fresh = [mode for mode in fresh if mode in modes[:MOST_MODES]]
        if is_unimodal or not fresh:
            break
        top = max(mode.logp for mode in modes)
        leads = [points[logps > top - _PROMISING]]
        leads += [_leads(density, prior, mode, top, climbs) for mode in fresh]
        starts = _unexplained(density, modes, np.concatenate(leads), 2 * climbs)
    return modes


def with_modes_at(
    density: Collapsed, modes: list[Mode], points: Array, *, force: bool
) -> list[Mode]:
    """Add the peaks above some points whose mass the modes do not account for, weightiest first.

    If all lead to known peaks, the first lies on a shoulder, and ``force`` gives it its own frame.
    """
    modes, before = list(modes), list(modes)
    peaks, logps, bases = climb(density, points)
    for i in np.flatnonzero(np.isfinite(logps)):
        if not any(_is_at(mode, peaks[i], logps[i]) for mode in modes):
            modes.append(_measured(density, peaks[i], bases[i], logps[i]))
    if force and modes == before:
        nearest = max(modes, key=lambda mode: mode.log_student(points[0], _MODE_DF))
        modes.append(_measured(density, points[0], nearest.axes, float(density(points[0]))))
    return _weighty(density, modes)


def _weighty(density: Collapsed, modes: list[Mode]) -> list[Mode]:
    """Those that matter for their mass, or for their distance, weightiest first."""
    effects = _effects(modes)
    heaviest = np.array([mode.log_mass for mode in modes]).argmax()
    order = np.argsort(-np.where(np.arange(len(modes)) == heaviest, np.inf, effects))
    modes = [modes[k] for k in order if effects[k] > _NEGLIGIBLE]
    if left_out(modes) > _MOST_LEFT_OUT:
        raise refusal(f"the posterior of {listed(density.names)} has over {MOST_MODES} modes")
    return modes


def _effects(modes: list[Mode]) -> Array:
    """Roughly how far each mode moves a mean or an sd, in sds."""
    weights = special.softmax([mode.log_mass for mode in modes])
    centres = np.array([mode.centre for mode in modes])
    squares = (centres - weights @ centres) ** 2
    variances = weights @ (squares + [(mode.axes**2).sum(axis=0) for mode in modes])
    return weights * np.clip(np.nan_to_num(squares / variances).max(axis=1), 1, MOST_LEVERAGE)


def left_out(modes: list[Mode]) -> float:
    """The error from integrating around only the first ``MOST_MODES``."""
    return _MASS_FACTOR * float(_effects(modes)[MOST_MODES:].sum()) if modes else 0.0


def raise_for_no_density(density: Collapsed, points: Array) -> None:
    """Say why no point has a finite density."""
    states = density.states[
        np.linspace(0, len(density.states) - 1, min(len(density.states), _MOST_STATES), dtype=int)
    ]
    some = np.repeat(points[:4], len(states), axis=0), np.tile(states, (len(points[:4]), 1))
    if np.isnan(density.at(*some)[0]).any():
        for batch in density.batches(*some):
            for block, conditional in batch.conditionals.items():
                names = [variable.name for variable in block.variables]
                if np.isfinite(conditional.log_normaliser).all():
                    continue
                if not density.may_be_improper(names):
                    raise refusal(
                        f"the posterior of {listed(names)} is too ill-conditioned to compute"
                    )
                raise improper(names)
    start = {v.unknown: v.unknown.example for v in density.graph.variables}
    factors = density.graph.factors
    values = Program(factors.values())(start)
    names = [name for name, x in zip(factors, values, strict=True) if not np.isfinite(x).all()]
    raise refusal(
        f"the density of {listed(names or factors)} is zero or undefined at every point tried; "
        "check the data against their distribution's support, or give an initval"
    )


def _scattered(
    density: Collapsed, prior: PriorCover, effort: float, rng: np.random.Generator
) -> Array:
    """The model's starting point, points around it, and points spread over the prior."""
    d = density.dimension
    count = power_of_two(effort / density.cost, *_SCATTERED)
    near, far = np.split(sobol_points(sobol(len(prior.start), rng), count), [count // 4])
    steps = stats.t.ppf(near, 2) * rng.choice(_SCALES, (len(near), 1))
    return np.vstack([prior.start, prior.start + steps, prior.ppf(far), prior.draws[: len(far)]])[
        :, :d
    ]


def _peaks_of_summands(density: Collapsed, starts: Array) -> list[Array]:
    """A narrow term of a sum of densities hides under a wide one, so climb each term's share."""
    outer = frozenset(variable.unknown for variable in density.continuous)
    sums = [n for n in ancestors(density.terms) if n.kind == "logsumexp" and n.unknowns <= outer]
    peaks, room = [], _MOST_SUMMANDS
    for node in sorted(sums, key=lambda node: node.inputs[0].size):
        room -= node.inputs[0].size
        weights = Program([arrays.log_softmax(node.inputs[0], node.detail)])
        for k in range(node.inputs[0].size if room >= 0 else 0):
            peaks.append(climb(partial(_with_weight, density, weights, k), starts[:1])[0])
    return peaks


def _with_weight(density: Collapsed, weights: Program, k: int, points: Array) -> Array:
    rows = points.reshape(-1, density.dimension)
    if not len(rows):
        return density(points)
    logs = by_point(weights(density.outer(rows, density.states[:1]))[0], len(rows))[:, k]
    return density(points) + logs.reshape(points.shape[:-1])


def _add_modes(density: Collapsed, modes: list[Mode], starts: Array) -> list[Mode]:
    """Climb, and add the peaks that are new."""
    peaks, logps, bases = climb(density, starts)
    fresh = []
    for i in np.argsort(-logps):
        if logps[i] == -np.inf or any(_is_at(mode, peaks[i], logps[i]) for mode in modes):
            continue
        peak = _measured(density, peaks[i], bases[i], logps[i])
        twins = [mode for mode in modes if _is_same_hill(density, mode, peak)]
        if all(peak.logp > twin.logp + 0.5 for twin in twins):
            modes[:] = [*(mode for mode in modes if mode not in twins), peak]
            fresh.append(peak)
    return fresh


def _is_at(mode: Mode, point: Array, logp: float) -> bool:
    return bool(np.linalg.norm(mode.standardised(point)) < 0.5 and logp < mode.logp + 0.5)


def _measured(density: Collapsed, peak: Array, basis: Array, logp: float) -> Mode:
    """Curvature misleads at a kink, a wall or a plateau, so measure how far the density reaches."""
    axes = triangular(basis)
    if not (np.isfinite(axes).all() and axes.diagonal().all()):
        raise improper(density.names)
    reach = np.ones((len(peak), 2))
    pending = np.ones(reach.shape, dtype=bool)
    for turn in range(_MOST_LADDERS):
        axis, side = np.nonzero(pending)
        lengths = reach[pending][:, None] * _LADDER
        steps = axes[axis][:, None] * (lengths * (1 - 2 * side[:, None]))[..., None]
        within = np.cumprod(density(peak + steps) > logp - 2, axis=1).sum(axis=1)
        reach[pending] = lengths[np.arange(len(axis)), np.maximum(within - 1, 0)]
        pending[axis, side] = (within == len(_LADDER)) | ((within == 0) & (turn < 4))
        if not pending.any():
            break
    # A Normal falls by two at two sds, and the ladder stops half a rung short on average.
    factors = reach.mean(axis=1) * np.sqrt(_LADDER[1] / _LADDER[0]) / 2
    return Mode(
        peak, axes * np.where(np.abs(np.log(factors)) < _AS_CURVED, 1, factors)[:, None], logp
    )


def _is_same_hill(density: Collapsed, a: Mode, b: Mode) -> bool:
    """Whether no valley parts them, and neither is a spike on the other's flank."""
    path = a.centre + _BETWEEN * (b.centre - a.centre)
    alike = abs(a.log_determinant - b.log_determinant) < 2 * density.dimension
    return bool(alike and density(path).min() > min(a.logp, b.logp) - _VALLEY)


def _leads(density: Collapsed, prior: PriorCover, mode: Mode, top: float, count: int) -> Array:
    """Points that may lie on other hills: peaks along each coordinate, and mirror images."""
    d = density.dimension
    row, scales = np.r_[mode.centre, prior.start[d:]], np.linalg.norm(mode.axes, axis=0)
    leads = [peaks_along(density, prior, row, dict(enumerate(scales)))[0][:count, :d]]
    images = _mirror_images(density, mode.centre)
    logps = as_log_density(density(images))
    order = np.argsort(-logps)
    is_lead = (logps[order] > top - _PROMISING_IMAGE) | (np.arange(len(order)) < count // 4)
    return np.concatenate([*leads, images[order][is_lead]])


def _mirror_images(density: Collapsed, x: Array) -> Array:
    """The point with signs flipped, or with labels swapped as between a mixture's components."""
    d = density.dimension
    groups = [np.flatnonzero(density.names == v.name) for v in density.continuous]
    flips = [*groups, *(np.r_[a, b] for a, b in combinations(groups, 2)), np.arange(d)]
    flips += [np.array(chosen) for size in (1, 2) for chosen in combinations(range(d), size)]
    images = [np.where(np.isin(np.arange(d), flip), -x, x) for flip in flips]
    for a, b in combinations(range(d), 2):
        images.append(x.copy())
        images[-1][[a, b]] = x[[b, a]]
    for length in {n for v in density.continuous for n in v.value.shape if n > 1}:
        for a, b in combinations(range(length), 2):
            order = np.arange(length)
            order[[a, b]] = b, a
            images.append(x.copy())
            for variable, group in zip(density.continuous, groups, strict=True):
                part, shape = x[group].reshape(variable.unknown.shape), variable.value.shape
                if shape == (length,) and part.shape == (length - 1,):  # Chances, or a zero sum.
                    images[-1][group] = np.r_[part, -part.sum()][order][:-1]
                elif length in part.shape:
                    images[-1][group] = part.take(order, part.shape.index(length)).ravel()
    return np.unique(images, axis=0)


def _unexplained(density: Collapsed, modes: list[Mode], points: Array, most: int) -> Array:
    """The best of the points that lie outside every known mode's bulk."""
    distances = np.min([np.linalg.norm(m.standardised(points), axis=1) for m in modes], axis=0)
    points = points[distances > 3][:_MOST_LEADS]
    logps = density(points)
    # Those that are highest above what the nearest mode would lead one to expect come first.
    expected = np.max([m.log_student(points, _MODE_DF) + m.log_mass for m in modes], axis=0)
    usable = np.isfinite(logps)
    return points[usable][np.argsort((expected - logps)[usable])[:most]]


def peaks_along(
    density: Collapsed, prior: PriorCover, row: Array, scales: dict[int, float]
) -> tuple[Array, Array]:
    """Local maxima that differ from a row in one of some columns, highest first, and their heights.

    Along a continuous column, the states are summed over.
    """
    length = int(np.clip(_SCANNING / density.cost / len(scales) / 4, *_FIRST_POINTS))
    steps = 3 * np.sinh(np.linspace(-1, 1, 2 * length + 1) * _REACH)
    spread = prior.ppf(np.tile(np.linspace(0, 1, length + 2)[1:-1, None], len(row)))
    found = []
    for k, scale in scales.items():
        line = _Line(density, row, k, np.r_[row[k] + scale * steps, spread[:, k]])
        line.resolve(prior.quantiles[k][0], prior.quantiles[k][-1])
        found.append(line.peaks())
    rows, logps = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-logps)
    return rows[order], logps[order]


class _Line:
    def __init__(self, density: Collapsed, row: Array, column: int, grid: Array) -> None:
        self._density, self._row, self._column = density, row, column
        self._is_whole = column >= density.dimension
        self._x, self._logps = np.zeros(0), np.zeros(0)
        self._add(grid)

    def _rows(self, x: Array) -> Array:
        return np.where(np.arange(len(self._row)) == self._column, x[:, None], self._row)

    def _add(self, x: Array) -> int:
        x = np.setdiff1d(x.round() if self._is_whole else x, self._x)
        rows, density = self._rows(x), self._density
        fresh = density.of_rows(rows) if self._is_whole else density(rows[:, : density.dimension])
        logps = np.r_[self._logps, fresh]
        self._x, order = np.unique(np.r_[self._x, x], return_index=True)
        self._logps = logps[order]
        return len(x)

    def resolve(self, lower: float, upper: float) -> None:
        """Halve the steps, between two ends, wherever the bend changes twice within three of them.

        Only a periodic function makes peaks without end, so only there must the work be finished.
        """
        density = self._density
        variables = [*density.continuous, *density.discrete]
        variable = [v for v in variables for _ in range(v.unknown.size)][self._column]
        waves = (node for node in ancestors(density.terms) if node.op.is_periodic)
        is_periodic = any(variable.unknown in node.unknowns for node in waves)
        cost = density.cost / len(density.states) if self._is_whole else density.cost
        most = min(len(self._x) + (_PERIODIC if is_periodic else _REFINING) / cost, _MOST_POINTS)
        while True:
            x, middles = self._x, (self._x[:-1] + self._x[1:]) / 2
            wanted = middles[self._is_rough() & (x[1:] > lower) & (x[:-1] < upper)]
            if len(x) + len(wanted) > most and is_periodic:
                raise refusal(
                    f"the density of {variable.name} has more narrow peaks than can be searched; "
                    "a tighter prior would leave fewer"
                )
            if len(x) + len(wanted) > most or not self._add(wanted):
                return

    def _is_rough(self) -> Array:
        """For each step."""
        x, y = self._x, self._logps
        chord = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        is_bent = np.abs(y[1:-1] - chord) > _RIPPLE + RELATIVE_ROUNDING * np.abs(y[1:-1])
        bends = np.where(is_bent & np.isfinite(chord), np.sign(y[1:-1] - chord), 0)
        turns = np.flatnonzero(bends[:-1] * bends[1:] < 0) + 1
        crowded = turns[:-1][np.diff(turns) <= 2]
        is_rough = np.zeros(len(x) - 1, dtype=bool)
        is_rough[np.clip(crowded[:, None] + _AROUND, 0, len(x) - 2)] = True
        return is_rough

    def _tops(self) -> Array:
        y = np.nan_to_num(self._logps, nan=np.inf, neginf=-np.inf)
        return 1 + np.flatnonzero(
            (y[1:-1] > y[:-2] + RELATIVE_ROUNDING) & (y[1:-1] >= y[2:]) & (y[1:-1] < np.inf)
        )

    def peaks(self) -> tuple[Array, Array]:
        """No climb follows along whole numbers, so there each peak is closed in on."""
        while self._is_whole and len(tops := self._tops()):
            if not self._add(np.linspace(self._x[tops - 1], self._x[tops + 1], _CLOSING).ravel()):
                break
        tops = self._tops()
        tops = tops[self._x[tops] != self._row[self._column]]
        return self._rows(self._x[tops]), self._logps[tops]
