"""The Student-t posterior on a grid that covers its modes and its tails."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..._core.types import Floats, Unknowns
from ..._numerics.chunks import IN_CACHE, chunks
from ..._numerics.quadrature import MOST_NODES, Axis, Grid, Moment, UnresolvedError, integrate
from ..._numerics.rejection import rejection_draws
from ..._numerics.tabulated import Exponential, Stretched, Tabulated, TailIndex
from ..contract import family_of
from ..gamma import Gamma
from ..gamma_precision import GammaPrecision
from ..normal_gamma import NormalGamma
from ..normal_mean import NormalMean
from .joint import Base, Joint

_MOST_STARTS = 100
_MOST_STEPS = 100
#: A mode this many nats below the best carries no mass, and moves no moment.
_NEGLIGIBLE = 60
_MOST_DISTINCT_VALUES = 50_000
#: The axis that each unknown is a function of.
AXES = {"mu": 0, "precision": 1, "sigma": 1, "df": 2}
#: The lightest nodes, with about this mass between them, are left out of expectations.
_DROPPED_MASS = 1e-11


@dataclass(frozen=True, eq=False)
class _Modes:
    """Rows for mu, log precision and log df; a column for each mode, the heaviest first."""

    peaks: Floats
    #: Rough standard deviations.
    widths: Floats


def find_modes(joint: Joint) -> _Modes:
    points = _starts(joint)
    for _ in range(_MOST_STEPS):
        parts = chunks(points.shape[1], len(joint.values), 2 * IN_CACHE)
        moved, widths = np.concatenate([_step(joint, *points[:, part]) for part in parts], axis=-1)
        settled = (np.abs(moved - points) < 1e-3 * widths).all()
        # Climbers that have met go on as one.
        cells = np.round(moved / (0.1 * 2 ** np.round(np.log2(widths))))
        distinct = np.unique(cells, axis=1, return_index=True)[1]
        points, widths = moved[:, distinct], widths[:, distinct]
        if settled:
            break
    log_mass = joint.at(*points) + np.log(widths[0]) * (not isinstance(joint.base, GammaPrecision))
    order = np.argsort(-log_mass)[: np.sum(log_mass > log_mass.max() - _NEGLIGIBLE)]
    return _Modes(points[:, order], widths[:, order])


def _starts(joint: Joint) -> Floats:
    """At the data and the prior's mean, each with a wide and a narrow scale."""
    base, values = joint.base, joint.values
    if isinstance(base, GammaPrecision):
        mus = np.array([base.known_mean - joint.origin])
    else:
        shares = np.linspace(0, 1, _MOST_STARTS)
        spaced = np.quantile(values, shares, weights=joint.counts, method="inverted_cdf")
        seen = values if len(values) <= _MOST_STARTS else spaced
        mus = np.union1d(seen, [base.mean - joint.origin] * family_of(base).proper)
    if isinstance(base, NormalMean):
        variances = [base.noise_sd**2]
    else:
        spread = np.abs(values - mus[len(mus) // 2])
        spread = spread[spread > 0]
        variances = [*np.quantile(spread, [0.1, 1]) ** 2] if len(spread) else []
        variances += [base.rate / (base.shape + joint.n / 2)] * family_of(base).proper
    dfs = [0.5, joint.df.shape / joint.df.rate] if isinstance(joint.df, Gamma) else [joint.df]
    return np.reshape(np.meshgrid(mus, -np.log(variances), np.log(dfs)), (3, -1))


def _step(joint: Joint, mu: Floats, log_precision: Floats, log_df: Floats) -> Floats:
    """The points after one round of EM, and their widths."""
    base, widths = joint.base, np.ones((3, len(mu)))
    precision, df = np.exp(log_precision), np.exp(log_df)[:, None]
    squares = (joint.values - mu[:, None]) ** 2
    variance = 1 / precision[:, None]  # precision × a wild value's square can overflow
    weights = joint.counts * (df + 1) * (variance / (df * variance + squares))

    if not isinstance(base, GammaPrecision):
        worth = base.kappa if isinstance(base, NormalGamma) else (base.noise_sd / base.sd) ** 2
        total = weights.sum(axis=1) + worth
        mu = (weights @ joint.values + worth * (base.mean - joint.origin)) / total
        widths[0] = (total * precision) ** -0.5
    if not isinstance(base, NormalMean):
        misfit = np.sum(weights * (joint.values - mu[:, None]) ** 2, axis=1)
        if isinstance(base, NormalGamma):
            misfit += base.kappa * (mu - (base.mean - joint.origin)) ** 2
        shape = base.shape + joint.n / 2
        log_precision = np.log(shape / (base.rate + misfit / 2))
        widths[1] = min(1.4 * shape**-0.5, 1)
    if isinstance(joint.df, Gamma):
        low, middle, high = (joint.at(mu, log_precision, log_df + h) for h in (-0.05, 0, 0.05))
        curvature = np.maximum((2 * middle - low - high) / 0.05**2, 1)
        log_df = log_df + np.clip((high - low) / 0.1 / curvature, -0.5, 0.5)
        widths[2] = curvature**-0.5
    return np.array([[mu, log_precision, log_df], widths])


@dataclass(frozen=True, eq=False)
class GridNodes:
    """The posterior as weighted points."""

    mass: Floats
    #: mu, from the centre of the solution's ``location``.
    offset: Floats
    log_precision: Floats
    df: Floats


@dataclass(frozen=True, eq=False)
class GridPosterior:
    """The grid's axes are mu as ``location`` stretches it, log precision and log df."""

    joint: Joint
    location: Stretched
    tails: dict[str, TailIndex]
    grid: Grid

    @cached_property
    def marginals(self) -> dict[str, Tabulated]:
        scales = _scales(self.location)
        return {
            name: Tabulated(
                self.grid.axes[i], self.grid.marginal(i), scales[name], self.tails[name]
            )
            for name, i in AXES.items()
            if not self.grid.axes[i].known
        }

    @cached_property
    def nodes(self) -> GridNodes:
        return self._heavy_nodes(self.grid)

    def nodes_with(self, edges: Floats) -> GridNodes:
        """From a grid with more panels along mu."""
        first, *others = self.grid.axes
        inside = edges[(edges > first.edges[0]) & (edges < first.edges[-1])]
        axes = Axis(np.union1d(first.edges, inside)), *others
        return self._heavy_nodes(Grid.of(partial(_log_density, self.joint, self.location), axes))

    def draw(self, count: int, rng: np.random.Generator) -> Unknowns:
        """By rejection, from a density that is level on a cell around each node."""
        axes, mass = self.grid.axes, self.grid.mass
        cumulative = mass.cumsum()

        def propose(wanted: int) -> list[Floats]:
            chosen = cumulative.searchsorted(cumulative[-1] * rng.random(wanted))
            places, logs = [], -np.log(mass.ravel()[chosen])
            for axis, at in zip(axes, np.unravel_index(chosen, mass.shape), strict=True):
                ends = axis.edges[0] + axis.weights.cumsum()
                within = ends[at] - axis.weights[at] * rng.random(wanted)
                places.append(axis.nodes[at] if axis.known else within)
                logs += np.log(axis.weights[at])
            logs += self.joint.at(self.location.offset(places[0]), places[1], places[2])
            return [*places, logs + np.log(self.location.slope(places[0]))]

        places, scales = rejection_draws(propose, count, rng), _scales(self.location)
        return {
            name: scales[name].centre + scales[name].offset(places[AXES[name]])
            for name in self.marginals
        }

    def _heavy_nodes(self, grid: Grid) -> GridNodes:
        ordered = np.sort(grid.mass[grid.mass > _DROPPED_MASS / grid.mass.size])
        heavy = grid.mass >= ordered[np.searchsorted(ordered.cumsum(), _DROPPED_MASS)]
        t, log_precision, log_df = (
            axis.nodes[index] for axis, index in zip(grid.axes, heavy.nonzero(), strict=True)
        )
        mass = grid.mass[heavy]
        return GridNodes(mass / mass.sum(), self.location.offset(t), log_precision, np.exp(log_df))


def solve(base: Base, df: float | Gamma, y: Floats) -> GridPosterior:
    values, counts = np.unique(y, return_counts=True)
    if len(values) > _MOST_DISTINCT_VALUES:
        raise ValueError(
            f"The Student-t quadrature takes at most {_MOST_DISTINCT_VALUES:,} distinct values, "
            f"and y has {len(values):,}. Round them, or sample student_t_model(marginalize=True)."
        )
    tails = tails_of(base, df, y)
    origin = base.known_mean if isinstance(base, GammaPrecision) else float(np.median(y))
    joint = Joint(base, df, origin, values - origin, counts.astype(float))
    modes = find_modes(joint)

    location = Stretched(origin + modes.peaks[0, 0], 3 * modes.widths[0, 0])
    joint = replace(joint, origin=location.centre, values=values - location.centre)
    t = np.arcsinh((modes.peaks[0] - modes.peaks[0, 0]) / location.width)
    peaks, widths = [t, *modes.peaks[1:]], [modes.widths[0] / location.slope(t), *modes.widths[1:]]
    known = isinstance(base, GammaPrecision), isinstance(base, NormalMean), isinstance(df, float)
    axes = [Axis(peaks[i][:1]) if known[i] else Axis.around(peaks[i], widths[i]) for i in range(3)]

    moments: list[Moment] = [
        (AXES[name], partial(_power, scale, peaks[AXES[name]][0], tails[name].reached))
        for name, scale in _scales(location).items()
        if not known[AXES[name]]
    ]
    try:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            grid = integrate(partial(_log_density, joint, location), axes, moments)
    except UnresolvedError:
        raise ValueError(
            f"This posterior is too spiky or too heavy-tailed for a quadrature of {MOST_NODES:,} "
            "nodes. Use a larger df or a more informative base, or sample student_t_model."
        ) from None
    return GridPosterior(joint, location, tails, grid)


def tails_of(base: Base, df: float | Gamma, y: Floats) -> dict[str, TailIndex]:
    """How heavy each marginal's tails are. Refuses a posterior that is improper."""
    tails = dict.fromkeys(AXES, TailIndex())
    if not isinstance(base, NormalMean):
        # A scale far beyond the data sees them as one point, just as the Normal model does.
        tails["mu"] = tails["sigma"] = TailIndex(2 * base.shape + len(y))
    if not family_of(base).proper and isinstance(df, float):
        tied = np.unique(y, return_counts=True)[1].max(initial=0)
        if tied == len(y):
            raise ValueError("With the flat prior, the posterior needs two different values.")
        if df <= (least := (tied - 1) / (len(y) - tied)):
            raise ValueError(
                f"With the flat prior and {tied} tied values in {len(y)}, the posterior is "
                f"improper unless df exceeds {least:.4g}. Raise df, or use a proper base."
            )
        tails["precision"] = TailIndex((df - least) * (len(y) - tied) / 2, margin=1)
    return tails


def _log_density(
    joint: Joint, location: Stretched, t: Floats, log_precision: Floats, log_df: Floats
) -> Floats:
    log_density = joint.on_grid(location.offset(t), log_precision, log_df)
    if len(t) > 1:
        log_density += np.log(location.slope(t))[:, None, None]
    return log_density


def _scales(location: Stretched) -> dict[str, Stretched | Exponential]:
    powers = {"precision": 1, "sigma": -0.5, "df": 1}
    return {"mu": location, **{name: Exponential(power) for name, power in powers.items()}}


def _power(scale: Stretched | Exponential, peak: float, order: int, t: Floats) -> Floats:
    """A smooth function that grows like the unknown to the power ``order``."""
    return (scale.slope(t) / scale.slope(peak)) ** order
