"""The Dirichlet or Pitman-Yor process with a Gamma prior on its concentration α.

Integrals are over t = log α, by the trapezoid rule in u, where t = peak + width × sinh(u). That
resolves the peak, and reaches the end of a tail as long as that of a Gamma with shape 1e-3.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import integrate, special

from .._types import Distribution, Floats, Ints, Unknowns
from ..families.gamma import SMALLEST_DRAW, Gamma, draw_gamma, gamma_log_normaliser
from ..families.tabulated import Continuous
from .partitions import KnownConcentration, PartitionLaw, log_rising

_STEP_FOR_SUMS = 0.04
_STEP_FOR_QUANTILES = 0.002
_LARGEST_LOG = 200.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class UnknownConcentration(PartitionLaw):
    prior: Gamma

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Unknowns, Ints]:
        alpha = float(draw_gamma(self.prior.shape, self.prior.rate, (), rng))
        known = KnownConcentration(concentration=alpha, discount=self.discount)
        return {"concentration": alpha}, known.sample(n, rng)[1]

    def concentration_of(self, unknowns: Unknowns) -> Any:
        return unknowns["concentration"]

    def draw_given(self, n: int, k: Ints, rng: np.random.Generator) -> Unknowns:
        shares, alpha = rng.random(k.shape), np.empty(k.shape)
        for count in np.unique(k):
            alpha[k == count] = _given(self, n, int(count)).ppf(shares[k == count])
        return {"concentration": np.maximum(alpha, SMALLEST_DRAW)}

    def marginals_given(self, n: int, chances: Floats) -> dict[str, Distribution]:
        k = np.flatnonzero(chances) + 1
        log_shares = np.log(chances[k - 1]) - self._log_v(n, k)

        def log_density(t: Floats) -> Floats:
            return special.logsumexp(self._log_joint(t[..., None], n, k) + log_shares, axis=-1)

        likeliest = np.array([chances.argmax() + 1])
        return {"concentration": _Concentration(log_density, *self._grid(n, likeliest, fine=True))}

    def _log_v(self, n: int, k: Ints) -> Floats:
        t, weights = self._grid(n, k, fine=False)
        return special.logsumexp(self._log_joint(t, n, k) + np.log(weights), axis=0)

    def _log_joint(self, t: Floats, n: int, k: Any) -> Floats:
        """log of Vₙ(k) given α, times the prior density of t = log α."""
        shape, rate, discount = self.prior.shape, self.prior.rate, self.discount
        alpha = np.exp(np.minimum(t, _LARGEST_LOG))
        if discount:
            opening = (k - 1) * np.log(discount) + log_rising(alpha / discount + 1, k - 1)
        else:
            opening = (k - 1) * t
        of_t = shape * t - rate * alpha - gamma_log_normaliser(shape, rate)
        return of_t + opening - log_rising(alpha + 1, n - 1)

    def _grid(self, n: int, k: Ints, *, fine: bool) -> tuple[Floats, Floats]:
        """Nodes and weights, with one column for each k."""
        peak = np.zeros(len(k))
        for reach in 64 / 4.0 ** np.arange(9):
            trials = peak + np.linspace(-reach, reach, 9)[:, None]
            peak = trials[self._log_joint(trials, n, k).argmax(axis=0), np.arange(len(k))]
        width = (self.prior.shape + k + 1) ** -0.5
        end = np.arcsinh(60 / min(self.prior.shape, 1) / width.min())
        step = _STEP_FOR_QUANTILES if fine else _STEP_FOR_SUMS
        u = np.arange(-end, end, step)[:, None]
        return peak + width * np.sinh(u), step * width * np.cosh(u)


@lru_cache(maxsize=256)
def _given(law: UnknownConcentration, n: int, k: int) -> "_Concentration":
    log_v = law._log_v(n, np.array([k]))
    grid = law._grid(n, np.array([k]), fine=True)
    return _Concentration(lambda t: law._log_joint(t, n, k) - log_v, *grid)


class _Concentration(Continuous):
    """From the density of log α. Its distribution function is interpolated, to about 1e-6."""

    def __init__(self, log_density: Callable[[Floats], Floats], t: Floats, weights: Floats) -> None:
        self._log_density, self._t = log_density, np.minimum(t[:, 0], _LARGEST_LOG)
        self._mass = np.exp(log_density(self._t)) * weights[:, 0]
        below = integrate.cumulative_trapezoid(self._mass, initial=0)
        self._below = below / below[-1]

    def pdf(self, x: Any) -> Any:
        x = np.asarray(x, dtype=float)
        t = np.log(np.clip(x, 1e-300, np.exp(_LARGEST_LOG)))
        return (np.exp(self._log_density(t) - t) * (x > 0))[()]

    def cdf(self, x: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.interp(np.log(np.maximum(x, 0)), self._t, self._below)

    def ppf(self, q: Any) -> Any:
        q = np.asarray(q, dtype=float)
        inside = np.exp(np.interp(q, self._below, self._t, left=np.nan, right=np.nan))
        return np.select([q == 0, q == 1], [0, np.inf], inside)[()]

    def mean(self) -> Any:
        return self._mass @ np.exp(self._t)

    def var(self) -> Any:
        return self._mass @ (np.exp(self._t) - self.mean()) ** 2

    def __repr__(self) -> str:
        return f"concentration(mean={self.mean():.6g}, sd={self.std():.6g})"
