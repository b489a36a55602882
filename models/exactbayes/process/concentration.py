"""The Dirichlet or Pitman-Yor process with a Gamma prior on its concentration α.

Integrals are over t = log α, by the trapezoid rule in u, where t = peak + width × sinh(u). That
resolves the peak, and reaches the end of a tail as long as that of a Gamma with shape 1e-3.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._core.types import Distribution, Floats, Ints, Unknowns
from .._numerics.distributions import Continuous
from .._numerics.special import gamma_logpdf, log_or_minus_inf, log_rising
from ..families.gamma import SMALLEST_DRAW, Gamma, draw_gamma
from .partitions import KnownConcentration, PartitionLaw

_STEP_FOR_SUMS = 0.04
_STEP_FOR_QUANTILES = 0.002
_LARGEST_LOG = 200.0
#: A sharper prior is taken as this sharp, an sd of 1e-8 of its mean: log α has too few digits.
_LARGEST_SHAPE = 1e16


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
        alpha, discount = np.exp(np.minimum(t, _LARGEST_LOG)), self.discount
        if discount:
            opening = (k - 1) * np.log(discount) + log_rising(alpha / discount + 1, k - 1)
        else:
            opening = (k - 1) * t
        return self._log_prior(t) + opening - log_rising(alpha + 1, n - 1)

    def _log_prior(self, t: Floats) -> Floats:
        """Measured from its peak, since with a large shape the usual terms would cancel."""
        shape, offset = self._shape, t - np.log(self.prior.shape / self.prior.rate)
        at_peak = gamma_logpdf(shape, shape) + np.log(shape)
        offset = np.minimum(offset, 2 * _LARGEST_LOG)
        return at_peak - shape * (np.expm1(offset) - offset)

    @property
    def _shape(self) -> float:
        return min(self.prior.shape, _LARGEST_SHAPE)

    def _grid(self, n: int, k: Ints, *, fine: bool) -> tuple[Floats, Floats]:
        """Nodes and weights, with one column for each k."""
        peak = np.zeros(len(k))
        width, reach = (self._shape + k + 1) ** -0.5, 256.0
        while reach > width.min() / 4:
            trials = peak + np.linspace(-reach, reach, 9)[:, None]
            peak = trials[self._log_joint(trials, n, k).argmax(axis=0), np.arange(len(k))]
            reach /= 4
        end = np.arcsinh(60 / min(self._shape, 1) / width.min())
        step = _STEP_FOR_QUANTILES if fine else _STEP_FOR_SUMS
        u = np.arange(-end, end, step)[:, None]
        return peak + width * np.sinh(u), step * width * np.cosh(u)


@lru_cache(maxsize=256)
def _given(law: UnknownConcentration, n: int, k: int) -> "_Concentration":
    log_v = law._log_v(n, np.array([k]))
    grid = law._grid(n, np.array([k]), fine=True)
    return _Concentration(lambda t: law._log_joint(t, n, k) - log_v, *grid)


class _Concentration(Continuous):
    """From the density of log α. Each tail is summed from its own end, and interpolated as a
    logarithm, which is right to about 1e-6 near the middle, and to 0.1% at a chance of 1e-40.
    """

    def __init__(self, log_density: Callable[[Floats], Floats], t: Floats, weights: Floats) -> None:
        self._log_density, self._t = log_density, np.minimum(t[:, 0], _LARGEST_LOG)
        log_mass = log_density(self._t) + np.log(weights[:, 0])
        self._mass = np.exp(log_mass)
        # Between nodes the logarithm is nearly straight, however steeply the density falls.
        drops = np.maximum(-np.abs(np.diff(log_mass)), -1e300)
        steps = np.maximum(log_mass[1:], log_mass[:-1]) + np.log(special.exprel(drops))
        steps -= special.logsumexp(steps)
        self._log_below = np.logaddexp.accumulate([steps[0] - 50, *steps])
        self._log_above = np.logaddexp.accumulate([steps[-1] - 50, *steps[::-1]])[::-1]

    def logpdf(self, x: Any) -> Any:
        x = np.asarray(x, dtype=float)
        t = np.log(np.clip(x, 1e-300, np.exp(_LARGEST_LOG)))
        return np.where(x <= 0, -np.inf, self._log_density(t) - t)[()]

    def cdf(self, x: Any) -> Any:
        return np.exp(np.interp(log_or_minus_inf(x), self._t, self._log_below, -np.inf, 0)).clip(
            max=1
        )

    def sf(self, x: Any) -> Any:
        return np.exp(np.interp(log_or_minus_inf(x), self._t, self._log_above, 0, -np.inf)).clip(
            max=1
        )

    def ppf(self, q: Any) -> Any:
        return self._between(np.asarray(q), 1 - np.asarray(q))

    def isf(self, q: Any) -> Any:
        return self._between(1 - np.asarray(q), np.asarray(q))

    def _between(self, below: Floats, above: Floats) -> Any:
        from_left = np.interp(log_or_minus_inf(below), self._log_below, self._t, -np.inf)
        from_right = np.interp(-log_or_minus_inf(above), -self._log_above, self._t, right=np.inf)
        t = np.where(below < above, from_left, from_right)
        return np.where((below < 0) | (above < 0), np.nan, np.exp(t))[()]

    def mean(self) -> Any:
        return self._mass @ np.exp(self._t)

    def var(self) -> Any:
        return self._mass @ (np.exp(self._t) - self.mean()) ** 2

    def __repr__(self) -> str:
        return f"concentration(mean={self.mean():.6g}, sd={self.std():.6g})"
