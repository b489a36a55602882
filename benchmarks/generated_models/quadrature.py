"""A posterior on a dense product grid, with a measured error.

Each continuous axis is cut into panels of Gauss–Lobatto nodes. A panel is halved until the last
Legendre coefficients of every integrand are negligible, and until no peak can hide between its
nodes. The integral is then done again on Gauss–Legendre nodes, of which none is shared. The error
is the difference between the two, plus the mass beyond the grid's ends.

A spike that rises out of another component of a mixture shows at no node nearby. The generator
knows where it puts those, and marks them on the axis.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg

from .axes import Axis, Continuous, Discrete
from .truth import Exists, Key, Marginal, Moment, Truth, UnsettledError

#: By the number of continuous axes, the share of an integral that a panel's last terms may hold.
TOLERANCE = {0: 0.0, 1: 1e-9, 2: 3e-6}
#: What interpolation within a panel may add to a cdf's error, unseen by the two rules.
CDF_FLOOR = {0: 0.0, 1: 3e-9, 2: 3e-8}
#: A peak this many nats below the highest holds no mass that matters.
DEPTH = 40.0
#: The oracle gives no answer whose error is above this, in sds or in nats.
WORST_ERROR = 1e-4
MOST_NODES, MOST_ROUNDS = 1_000_000, 60
#: The two rules' difference is multiplied by this, since it only estimates their errors.
SAFETY = 2.0
#: A tail whose log falls by less than these for each unit of u diverges, or converges slowly.
FLAT, SLOW = 0.01, 0.75
#: In mean absolute deviations, how far from x the two rules' cdfs are also compared.
NEARBY = np.array([-0.03, 0.05])


@dataclass(frozen=True)
class Quantity:
    """A function of the grid's unknowns, or else a variable with a known law given them.

    ``law(points, mean, variance, x)`` is then its conditional cdf at x.
    """

    key: Key
    law: Callable[[np.ndarray, np.ndarray, np.ndarray, float], np.ndarray] | None = None


#: From points (rows of unknowns) to the log density, then each quantity's mean, and then the
#: variance of each that has a law. The flag asks for the second rule in any inner integral.
type Integrand = Callable[[np.ndarray, bool], Sequence[np.ndarray]]


class Rule:
    """Nodes on [−1, 1], with the polynomial through them."""

    def __init__(self, nodes: np.ndarray, pieces: int) -> None:
        self.nodes, self.size = nodes, len(nodes)
        self.coefficients = np.linalg.inv(legendre.legvander(nodes, self.size - 1))
        self.weights = 2 * self.coefficients[0]
        fine = np.linspace(-1, 1, pieces + 1)
        self.interpolate = (legendre.legvander(fine, self.size - 1) @ self.coefficients).T
        self.piece_masses = np.diff(legendre.legval(fine, legendre.legint(self.coefficients)))


@cache
def _rules(pieces: int) -> tuple[Rule, Rule]:
    inner = legendre.Legendre.basis(12).deriv().roots().real
    lobatto = Rule(np.concatenate([[-1], inner, [1]]), pieces)
    return lobatto, Rule(legendre.leggauss(12)[0], pieces // 2 - 1)


class Grid:
    """The integrand's values on a product of axes. ``values`` has its outputs first."""

    def __init__(
        self, axes: Sequence[Axis], panels: dict[int, np.ndarray], rule: Rule, function: Callable
    ) -> None:
        self.axes, self.panels, self.rule, self.function = axes, dict(panels), rule, function
        self.values = self._evaluate(self.panels)
        self._weigh()

    def coordinates(self, panels: np.ndarray) -> np.ndarray:
        return (panels.mean(1)[:, None] + np.diff(panels) / 2 * self.rule.nodes).ravel()

    def mesh(self, panels: dict[int, np.ndarray]) -> np.ndarray:
        lines = [
            axis.value(self.coordinates(panels[k])) if k in panels else axis.values
            for k, axis in enumerate(self.axes)
        ]
        if np.prod([len(line) for line in lines]) > MOST_NODES:
            raise UnsettledError("too many nodes")
        return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).astype(float)

    def _evaluate(self, panels: dict[int, np.ndarray]) -> np.ndarray:
        mesh = self.mesh(panels)
        values = np.array(self.function(mesh.reshape(-1, len(self.axes))), dtype=float)
        values[0, ~np.isfinite(values[0])] = -np.inf
        return values.reshape(-1, *mesh.shape[:-1])

    def along(self, k: int, line: np.ndarray) -> np.ndarray:
        return line.reshape([-1 if j == k else 1 for j in range(len(self.axes))])

    def _weigh(self) -> None:
        self.log_mass, self.weights = self.values[0].copy(), {}
        for k, panels in self.panels.items():
            self.weights[k] = (np.diff(panels) / 2 * self.rule.weights).ravel()
            log_jacobian = self.axes[k].log_jacobian(self.coordinates(panels))
            self.log_mass += self.along(k, np.log(self.weights[k]) + log_jacobian)
        top = self.log_mass.max()
        if top == -np.inf:
            raise UnsettledError("no mass found")
        self.mass = np.exp(self.log_mass - top)
        self.log_total = top + np.log(self.mass.sum())
        self.mass /= self.mass.sum()
        self.log_mass -= self.log_total

    def lines(self, k: int, array: np.ndarray) -> np.ndarray:
        """As a matrix whose rows run along axis k."""
        return np.moveaxis(array, k, -1).reshape(-1, array.shape[k])

    def mean_of(self, row: int) -> np.ndarray:
        """A quantity, with zero wherever overflow could spoil a sum that it has no part in."""
        return np.where(self.mass > 0, self.values[row], 0.0)

    def integrands(self, rows: list[int]) -> list[np.ndarray]:
        """The mass, and the terms of the first two moments, each scaled to a total of one."""
        terms = [self.mass]
        for row in rows:
            offset = self.mean_of(row) - self.values[row].flat[self.mass.argmax()]
            terms += [self.mass * offset, self.mass * offset**2]
        return [term / total for term in terms if 0 < (total := np.abs(term).sum()) < np.inf]

    def rough_panels(self, k: int, integrands: list[np.ndarray]) -> np.ndarray:
        last_terms = (self.rule.coefficients[-2:] / self.rule.weights).T
        is_rough = self._may_hide_peak(k)
        for term in integrands:
            tails = np.abs(self.lines(k, term).reshape(-1, self.rule.size) @ last_terms)
            by_panel = tails.reshape(-1, len(is_rough), 2).sum(0).sum(1)
            is_rough |= by_panel > TOLERANCE[len(self.panels)]
        return is_rough

    def _may_hide_peak(self, k: int) -> np.ndarray:
        """A smooth peak tops its best node by less than a few times the fall to the next node."""
        size = self.rule.size
        profile = self.lines(k, self.values[0]).max(0).reshape(-1, size)[:, :-1].ravel()
        left, right = profile[1:-1] - profile[:-2], profile[1:-1] - profile[2:]
        fall = np.maximum(left, right)
        is_peak = (left >= 0) & (right >= 0) & (fall > 2) & np.isfinite(fall)
        places = 1 + np.flatnonzero(is_peak & (profile[1:-1] + 3 * fall > profile.max() - DEPTH))
        flags = np.zeros(len(self.panels[k]), bool)
        flags[places // (size - 1)] = flags[(places - 1) // (size - 1)] = True
        # Rounding makes false peaks at the far ends, where the generator puts no true one.
        flags &= np.abs(self.panels[k]).min(1) < 15
        return flags & (np.diff(self.panels[k])[:, 0] > 1e-9)

    def halve(self, k: int, chosen: np.ndarray) -> None:
        old = self.panels[k]
        (start, end), middle = old[chosen].T, old[chosen].mean(1)
        new = np.concatenate([np.column_stack([start, middle]), np.column_stack([middle, end])])
        panels = np.concatenate([old, new])
        kept = np.flatnonzero(np.concatenate([~chosen, np.ones(len(new), bool)]))
        kept = kept[np.argsort(panels[kept, 0])]
        values = np.concatenate([self.values, self._evaluate(self.panels | {k: new})], k + 1)
        nodes = (kept[:, None] * self.rule.size + np.arange(self.rule.size)).ravel()
        self.panels[k], self.values = panels[kept], values.take(nodes, k + 1)
        if self.values[0].size > MOST_NODES:
            raise UnsettledError("too many nodes")

    def refine(self, rows: list[int]) -> None:
        for _ in range(MOST_ROUNDS):
            integrands = self.integrands(rows)
            rough = {k: self.rough_panels(k, integrands) for k in self.panels}
            if not any(chosen.any() for chosen in rough.values()):
                return
            for k, chosen in rough.items():
                if chosen.any():
                    self.halve(k, chosen)
            self._weigh()
        raise UnsettledError("no convergence")

    def beyond(self, factor: np.ndarray) -> tuple[float, float]:
        """The integral of a positive factor beyond the grid, and its least rate of decay.

        The rate is over the tails in which the factor grows. One that does not decay is taken to
        decay at the rate ``FLAT``.
        """
        rest, least = 0.0, np.inf
        for k, axis in enumerate(self.axes):
            if isinstance(axis, Discrete):
                if axis.is_cut:
                    rest += len(axis.values) * np.nansum((self.mass * factor).take(-1, k))
                continue
            u = self.coordinates(self.panels[k])
            for end, inward in (0, 5.0), (len(u) - 1, -5.0):
                places = [end, np.abs(u - u[end] - inward).argmin()]
                logs = self.log_mass.take(places, k) + np.log(factor.take(places, k))
                logs = self.lines(k, np.where(np.isfinite(logs), logs, -np.inf))
                outer, inner = np.logaddexp.reduce(logs) - np.log(self.weights[k][places])
                if outer > -np.inf:
                    slope = (inner - outer) / abs(u[places[0]] - u[places[1]])
                    rest += np.exp(outer) / max(slope, FLAT)
                    masses = np.logaddexp.reduce(self.lines(k, self.log_mass.take(places, k)))
                    masses -= np.log(self.weights[k][places])
                    if outer - masses[0] > inner - masses[1] + 1:
                        least = min(least, slope)
        return rest, least

    def cdf(self, row: int) -> Callable[[float], float]:
        """Of a function of the unknowns. Each panel that it crosses x in is cut into pieces."""
        mass, value, moving = self.mass, self.values[row], []
        for k in range(len(self.axes)):
            first = value.take([0], k)
            if np.array_equal(value, np.broadcast_to(first, value.shape), equal_nan=True):
                mass, value = mass.sum(k, keepdims=True), first
            elif k in self.panels:
                moving.append(k)
        if not moving:
            return lambda x: mass[value <= x].sum()
        # The sum over the other axes has a kink wherever x leaves a line's range.
        k = max(moving, key=lambda k: np.ptp(value, axis=k).min())
        mass, value = (self.lines(k, a).reshape(-1, self.rule.size) for a in (mass, value))
        matters = mass.sum(1) > 1e-16
        mass, value = mass[matters], value[matters]
        ranked, steps = np.sort(value), np.diff(value)
        # A monotone panel ends near its outer nodes, however wildly its polynomial swings.
        is_monotone = (steps > 0).all(1) | (steps < 0).all(1)
        margins = np.where(is_monotone, np.diff(ranked)[:, [0, -1]].T, np.ptp(value, axis=1) / 10)
        low, high = ranked[:, 0] - margins[0], ranked[:, -1] + margins[1]

        def cdf(x: float) -> float:
            crossed = (low <= x) & (x < high)
            ends = (value[crossed] - x) @ self.rule.interpolate
            below = -np.minimum(ends[:, 1:], ends[:, :-1]) / np.abs(np.diff(ends))
            pieces = (mass[crossed] / self.rule.weights) @ self.rule.piece_masses
            return mass[high <= x].sum() + (pieces * np.fmin(below, 1).clip(0)).sum()

        return cdf

    def mixture_cdf(self, law: Callable, row: int, variance: int) -> Callable[[float], float]:
        matters = self.mass > 1e-14
        given = self.mesh(self.panels)[matters], *self.values[[row, variance]][:, matters]
        return lambda x: self.mass[matters] @ law(*given, x)


def integrate(axes: Sequence[Axis], integrand: Integrand, quantities: list[Quantity]) -> Truth:
    panels = {
        k: np.column_stack([axis.edges[:-1], axis.edges[1:]])
        for k, axis in enumerate(axes)
        if isinstance(axis, Continuous)
    }
    lobatto, gauss = _rules(4096 if len(panels) < 2 else 512)
    first = Grid(axes, panels, lobatto, lambda points: integrand(points, False))
    first.refine([row for row, q in enumerate(quantities, 1) if q.law is None])
    second = Grid(axes, first.panels, gauss, lambda points: integrand(points, True))
    lost = first.beyond(np.ones_like(first.mass))[0]
    # Rounding in a large log density is noise that no grid removes.
    floor = lost + 1e-10 + 1e-15 * abs(first.log_total)
    error = SAFETY * abs(first.log_total - second.log_total) + floor
    if not error < WORST_ERROR:
        raise UnsettledError("mass at the edge" if lost > error / 2 else "the two rules differ")
    variances = iter(range(len(quantities) + 1, len(first.values)))
    marginals = {
        q.key: _marginal((first, second), q, row, next(variances) if q.law else None, floor)
        for row, q in enumerate(quantities, 1)
    }
    return Truth(Moment(second.log_total, error), marginals)


def _marginal(
    grids: tuple[Grid, Grid], quantity: Quantity, row: int, variance: int | None, floor: float
) -> Marginal:
    means, sds = [], []
    for grid in grids:
        peak = grid.values[row].flat[grid.mass.argmax()]
        means.append(peak + (grid.mass * (grid.mean_of(row) - peak)).sum())
        within = np.sqrt(np.abs(grid.mean_of(variance))) if variance else 0
        terms = np.sqrt(grid.mass) * np.hypot(grid.mean_of(row) - means[-1], within)
        # This norm rescales, where the squares of a tiny quantity would vanish.
        sds.append(np.float64(linalg.norm(terms.ravel(), check_finite=False)))
    grid = grids[0]
    peak = grid.values[row].flat[grid.mass.argmax()]
    squares = (grid.values[row] - peak) ** 2 + (grid.values[variance] if variance else 0)
    squares = np.where(np.isfinite(squares), squares, 0.0)
    spread = (grid.mass * np.sqrt(squares)).sum()

    def moment(values: list[float], power: int, unit: float) -> Moment:
        rest, slope = grid.beyond(squares ** (power / 2))
        rest = rest / unit ** (power - 1) if rest else 0.0
        error = SAFETY * abs(values[0] - values[1]) + rest + floor * unit
        is_settled = error <= WORST_ERROR * unit
        if slope < FLAT:
            exists = Exists.BARELY if is_settled else Exists.NO
        elif is_settled:
            exists = Exists.BARELY if slope < SLOW else Exists.YES
        else:
            exists = Exists.UNKNOWN
        return Moment(values[1], error, exists)

    @cache
    def cdfs() -> list[Callable[[float], float]]:
        return [
            g.mixture_cdf(quantity.law, row, variance) if variance else g.cdf(row) for g in grids
        ]

    def cdf(x: float) -> tuple[float, float]:
        one, other = (f(x) for f in cdfs())
        # Where a kink is unresolved, the two rules can agree at one x by chance.
        shifts = NEARBY * spread if len(grid.panels) > 1 and variance is None else ()
        gaps = [abs(np.subtract(*(f(x + shift) for f in cdfs()))) for shift in shifts]
        gap = max([abs(one - other), *gaps])
        return one, SAFETY * gap + floor + CDF_FLOOR[len(grid.panels)]

    sd = moment(sds, 2, sds[1])
    return Marginal(moment(means, 1, sd.value if sd.exists is Exists.YES else spread), sd, cdf)
