"""Distributions that are known by quadrature, behind SciPy's frozen interface."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.optimize import elementwise

from .._core.types import Floats
from .distributions import Continuous
from .quadrature import Axis
from .special import log_or_minus_inf


def invert(cdf: Any, q: Any, bracket: tuple[Any, Any], *args: Any) -> Floats:
    """Where ``cdf(t, *args)`` reaches ``q``, in a bracket: ±∞ at 0 and 1, and NaN beyond them."""
    q = np.asarray(q, dtype=float)
    found = elementwise.find_root(
        lambda t, q, *args: cdf(t, *args) - q,
        bracket,
        args=(np.where((q > 0) & (q < 1), q, np.nan), *args),
        tolerances={"xatol": 1e-13, "xrtol": 1e-14},
    )
    return np.select([q == 0, q == 1], [-np.inf, np.inf], found.x)


@dataclass(frozen=True)
class Stretched:
    """x = centre + width × sinh(t): even near the centre, and logarithmic in the tails."""

    centre: float
    width: float
    rising = True

    def offset(self, t: Any) -> Floats:
        return self.width * np.sinh(t)

    def coordinate(self, x: Any) -> Floats:
        return np.arcsinh((x - self.centre) / self.width)

    def slope(self, t: Any) -> Floats:
        return self.width * np.cosh(t)


@dataclass(frozen=True)
class Exponential:
    """x = exp(power × t)."""

    power: float
    centre = 0.0

    @property
    def rising(self) -> bool:
        return self.power > 0

    def offset(self, t: Any) -> Floats:
        return np.exp(self.power * t)

    def coordinate(self, x: Any) -> Floats:
        return log_or_minus_inf(x) / self.power

    def slope(self, t: Any) -> Floats:
        return abs(self.power) * self.offset(t)


@dataclass(frozen=True)
class TailIndex:
    """Moments exist below the order ``index``. Within ``margin`` of it, no grid reaches them."""

    index: float = np.inf
    margin: float = 0.5

    @property
    def reached(self) -> int:
        """How many of the mean and the variance can be computed."""
        return int(np.clip(self.index - self.margin, 0, 2))


class Tabulated(Continuous):
    """A density that is a polynomial on each panel of an axis, and zero beyond the axis.

    A moment is infinite if it does not exist, and NaN if it is undefined or out of reach.
    """

    def __init__(
        self, axis: Axis, mass: Floats, scale: Stretched | Exponential, tails: TailIndex
    ) -> None:
        self._axis, self._mass, self._scale, self._tails = axis, mass, scale, tails
        self._density = axis.series(mass / axis.weights)
        self._within = chebyshev.chebint(self._density, lbnd=-1) * np.diff(axis.edges) / 2
        self._before = np.cumsum([0, *self._within.sum(axis=0)])

    def pdf(self, x: Any) -> Any:
        t, edges = self._scale.coordinate(np.asarray(x, dtype=float)), self._axis.edges
        inside = np.clip(t, edges[0], edges[-1])
        density = np.maximum(self._evaluate(self._density, inside)[1], 0)
        return (density / self._scale.slope(inside) * (t == inside))[()]

    def cdf(self, x: Any) -> Any:
        below = self._mass_below(self._scale.coordinate(np.asarray(x, dtype=float)))
        return (below if self._scale.rising else 1 - below)[()]

    def ppf(self, q: Any) -> Any:
        share = q if self._scale.rising else 1 - np.asarray(q)
        t = invert(self._mass_below, share, (self._axis.edges[0], self._axis.edges[-1]))
        return (self._scale.centre + self._scale.offset(t))[()]

    def mean(self) -> Any:
        if self._tails.reached < 1:
            infinite = self._tails.index <= 1 and isinstance(self._scale, Exponential)
            return np.float64(np.inf if infinite else np.nan)
        return self._scale.centre + self._mass @ self._scale.offset(self._axis.nodes)

    def var(self) -> Any:
        if self._tails.reached < 2:
            return np.float64(np.inf if self._tails.index <= 2 else np.nan)
        offsets = self._scale.offset(self._axis.nodes)
        return self._mass @ (offsets - self._mass @ offsets) ** 2

    def __repr__(self) -> str:
        return f"Tabulated(median={self.median():.6g})"

    def _mass_below(self, t: Floats) -> Floats:
        first, last = self._axis.edges[[0, -1]]
        panel, within = self._evaluate(self._within, np.clip(t, first, last))
        return np.select([t <= first, t >= last], [0, 1], (self._before[panel] + within).clip(0, 1))

    def _evaluate(self, series: Floats, t: Floats) -> tuple[Any, Any]:
        edges = self._axis.edges
        panel = np.searchsorted(edges[1:-1], t)
        local = 2 * (t - edges[panel]) / (edges[panel + 1] - edges[panel]) - 1
        return panel, chebyshev.chebval(local, series[:, panel], tensor=False)


def mass_below(distribution: Tabulated, t: Floats) -> Floats:
    """The CDF at points ``t`` of the quadrature's own axis."""
    return distribution._mass_below(t)
