"""The search for modes. No search can prove that it missed none, so it looks widely."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
from scipy import special, stats

from ..blocks.collapsed import Collapsed
from ..errors import improper, listed, refusal
from ..graph import arrays
from ..graph.node import Array, Program, ancestors, by_point
from .climbing import climb, evaluations
from .prior import Prior
from .scanning import peaks_along

MOST_MODES = 48
#: A mode is dropped if its share of the mass, and of each variance, is below this.
_NEGLIGIBLE = 1e-10
#: The error that modes beyond the most may make before a model is refused.
_MOST_LEFT_OUT = 0.01
#: The most terms of sums of densities that are each climbed by themselves.
_MOST_SUMMANDS = 24
#: Operations to spend on each stage of the search, where that buys more than its minimum.
_EFFORT = 1e8
#: A point so many sds out, squared, counts for no more than this in a variance.
MOST_LEVERAGE = 1e12


@dataclass(frozen=True, eq=False)
class Mode:
    """A peak, with a frame in which it is roughly a standard Normal: x = centre + z @ axes."""

    centre: Array
    axes: Array
    height: float

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.axes).logabsdet)

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.axes)

    def standardised(self, points: Array) -> Array:
        return (points - self.centre) @ self._inverse

    def log_student(self, points: Array, df: float) -> Array:
        """The log density of a multivariate t in this frame."""
        d = len(self.centre)
        normaliser = special.gammaln((df + d) / 2) - special.gammaln(df / 2) - self.log_volume
        distance = (self.standardised(points) ** 2).sum(axis=-1)
        return normaliser - d / 2 * np.log(df * np.pi) - (df + d) / 2 * np.log1p(distance / df)


def triangular(axes: Array) -> Array:
    """Axes for the same Normal, of which the last moves one coordinate, the one before two, ..."""
    upper = np.linalg.qr(axes, mode="r")
    return upper * np.where(upper.diagonal() < 0, -1, 1)[:, None]


def find_modes(
    density: Collapsed, prior: Prior, rng: np.random.Generator, *, is_unimodal: bool = False
) -> list[Mode]:
    """Climb from the prior's draws, and then from each mode's mirror images and neighbourhood."""
    d, effort = density.dimension, _EFFORT / 30 if is_unimodal else _EFFORT
    climbs = int(np.clip(effort / (density.cost * evaluations(d)), 2, 16 + 4 * d))
    points = _scattered(density, prior, effort, rng)
    heights = density(points)
    usable = np.flatnonzero(np.isfinite(heights))
    if not len(usable):
        raise_for_no_density(density, points)
    ranked = usable[np.argsort(-heights[usable])]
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
        top = max(mode.height for mode in modes)
        leads = [points[heights > top - 12]]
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
    peaks, heights, bases = climb(density, points)
    for i in np.flatnonzero(np.isfinite(heights)):
        if not any(_is_at(mode, peaks[i], heights[i]) for mode in modes):
            modes.append(_measured(density, peaks[i], bases[i], heights[i]))
    if force and modes == before:
        nearest = max(modes, key=lambda mode: mode.log_student(points[0], 8))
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
    shares = special.softmax([mode.log_mass for mode in modes])
    centres = np.array([mode.centre for mode in modes])
    squares = (centres - shares @ centres) ** 2
    variances = shares @ (squares + [(mode.axes**2).sum(axis=0) for mode in modes])
    return shares * np.clip(np.nan_to_num(squares / variances).max(axis=1), 1, MOST_LEVERAGE)


def left_out(modes: list[Mode]) -> float:
    """The error from integrating around only the first ``MOST_MODES``."""
    # A mode's mass is known only as well as a Normal fits it.
    return 10 * float(_effects(modes)[MOST_MODES:].sum()) if modes else 0.0


def raise_for_no_density(density: Collapsed, points: Array) -> None:
    """Say why no point has a finite density."""
    states = density.states[
        np.linspace(0, len(density.states) - 1, min(len(density.states), 64), dtype=int)
    ]
    some = np.repeat(points[:4], len(states), axis=0), np.tile(states, (len(points[:4]), 1))
    if np.isnan(density.at(*some)[0]).any():
        for batch in density.batches(*some):
            for block, conditional in batch.conditionals.items():
                names = [variable.name for variable in block.variables]
                if np.isfinite(conditional.log_volume).all():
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


def _scattered(density: Collapsed, prior: Prior, effort: float, rng: np.random.Generator) -> Array:
    """The model's starting point, points around it, and points spread over the prior."""
    d = density.dimension
    power = int(np.clip(np.log2(effort / density.cost), 4, 13))
    shares = stats.qmc.Sobol(len(prior.start), rng=rng).random_base2(power) + 2.0**-31
    near, far = np.split(shares, [len(shares) // 4])
    steps = stats.t.ppf(near, 2) * rng.choice([0.3, 1, 3, 30], (len(near), 1))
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
        shares = Program([arrays.log_softmax(node.inputs[0], node.detail)])
        for k in range(node.inputs[0].size if room >= 0 else 0):
            peaks.append(climb(partial(_with_share, density, shares, k), starts[:1])[0])
    return peaks


def _with_share(density: Collapsed, shares: Program, k: int, points: Array) -> Array:
    rows = points.reshape(-1, density.dimension)
    if not len(rows):
        return density(points)
    logs = by_point(shares(density.outer(rows, density.states[:1]))[0], len(rows))[:, k]
    return density(points) + logs.reshape(points.shape[:-1])


def _add_modes(density: Collapsed, modes: list[Mode], starts: Array) -> list[Mode]:
    """Climb, and add the peaks that are new."""
    peaks, heights, bases = climb(density, starts)
    fresh = []
    for i in np.argsort(-heights):
        if (
            heights[i]
            < max([heights.max(), *(m.height for m in modes)]) - 100 - 10 * density.dimension
        ):
            break
        if any(_is_at(mode, peaks[i], heights[i]) for mode in modes):
            continue
        peak = _measured(density, peaks[i], bases[i], heights[i])
        twins = [mode for mode in modes if _is_same_hill(density, mode, peak)]
        if all(peak.height > twin.height + 0.5 for twin in twins):
            modes[:] = [*(mode for mode in modes if mode not in twins), peak]
            fresh.append(peak)
    return fresh


def _is_at(mode: Mode, point: Array, height: float) -> bool:
    return bool(np.linalg.norm(mode.standardised(point)) < 0.5 and height < mode.height + 0.5)


def _measured(density: Collapsed, peak: Array, basis: Array, height: float) -> Mode:
    """Curvature misleads at a kink, a wall or a plateau, so measure how far the density reaches."""
    axes = triangular(basis)
    if not (np.isfinite(axes).all() and axes.diagonal().all()):
        raise improper(density.names)
    reach, ladder = np.ones((len(peak), 2)), 2.0 ** np.arange(-3, 3.1, 0.5)
    pending = np.ones(reach.shape, dtype=bool)
    for turn in range(10):
        axis, side = np.nonzero(pending)
        lengths = reach[pending][:, None] * ladder
        steps = axes[axis][:, None] * (lengths * (1 - 2 * side[:, None]))[..., None]
        within = np.cumprod(density(peak + steps) > height - 2, axis=1).sum(axis=1)
        reach[pending] = lengths[np.arange(len(axis)), np.maximum(within - 1, 0)]
        pending[axis, side] = (within == len(ladder)) | ((within == 0) & (turn < 4))
        if not pending.any():
            break
    # A Normal falls by two at two sds, and the ladder stops half a rung short on average.
    factors = reach.mean(axis=1) * 2**0.25 / 2
    return Mode(peak, axes * np.where(np.abs(np.log(factors)) < 0.4, 1, factors)[:, None], height)


def _is_same_hill(density: Collapsed, a: Mode, b: Mode) -> bool:
    """Whether no valley parts them, and neither is a spike on the other's flank."""
    path = a.centre + np.linspace(0, 1, 11)[1:-1, None] * (b.centre - a.centre)
    alike = abs(a.log_volume - b.log_volume) < 2 * density.dimension
    return bool(alike and density(path).min() > min(a.height, b.height) - 0.7)


def _leads(density: Collapsed, prior: Prior, mode: Mode, top: float, count: int) -> Array:
    """Points that may lie on other hills: peaks along each coordinate, and mirror images."""
    d = density.dimension
    row, scales = np.r_[mode.centre, prior.start[d:]], np.linalg.norm(mode.axes, axis=0)
    leads = [peaks_along(density, prior, row, dict(enumerate(scales)))[0][:count, :d]]
    images = _mirror_images(density, mode.centre)
    heights = np.nan_to_num(density(images), nan=-np.inf, neginf=-np.inf)
    order = np.argsort(-heights)
    leads.append(images[order][(heights[order] > top - 30) | (np.arange(len(order)) < count // 4)])
    return np.concatenate(leads)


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
    points = points[distances > 3][:2048]
    heights = density(points)
    # Those that are highest above what the nearest mode would lead one to expect come first.
    expected = np.max([m.log_student(points, 8) + m.log_mass for m in modes], axis=0)
    usable = np.isfinite(heights)
    return points[usable][np.argsort((expected - heights)[usable])[:most]]
