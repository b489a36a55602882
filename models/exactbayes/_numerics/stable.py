"""SciPy's distributions, where its formulas lose their digits to a large shape."""

from typing import Any

import numpy as np
from scipy import special, stats

from .._core.types import Distribution, Floats
from .special import (
    dirichlet_logpdf,
    gamma_logpdf,
    log_beta_gain,
    log_choose,
    log_gamma_gain,
    log_rising,
)

#: Up to these odds, 1 − p keeps ten digits in SciPy's negative binomial.
_LONGEST_ODDS = 1e6


def negative_binomial(shape: Any, odds: Any) -> Distribution:
    """The law of Poisson(λ) for λ ~ Gamma(shape, rate=odds)."""
    if np.all(odds < _LONGEST_ODDS):
        return _nbinom(shape, odds / (odds + 1))
    return _gamma_poisson(shape, odds)


class _StableGammaPoisson(stats.rv_discrete):  # type: ignore[misc]
    """SciPy's takes p = odds / (odds + 1), which rounds to 1."""

    def _logpmf(self, k: Floats, shape: Floats, odds: Floats) -> Floats:
        return log_gamma_gain(shape, odds, k, 1) - special.gammaln(k + 1)

    def _pmf(self, k: Floats, shape: Floats, odds: Floats) -> Floats:
        return np.exp(self._logpmf(k, shape, odds))

    def _cdf(self, k: Floats, shape: Floats, odds: Floats) -> Floats:
        return special.betaincc(np.floor(k) + 1, shape, 1 / (1 + odds))

    def _sf(self, k: Floats, shape: Floats, odds: Floats) -> Floats:
        return special.betainc(np.floor(k) + 1, shape, 1 / (1 + odds))

    def _stats(self, shape: Floats, odds: Floats) -> tuple[Floats, ...]:
        variance = shape / odds * (1 + 1 / odds)
        return shape / odds, variance, (1 + 2 / odds) / np.sqrt(variance), 6 / shape + 1 / variance

    def _rvs(self, shape: Floats, odds: Floats, size: Any = None, random_state: Any = None) -> Any:
        return random_state.poisson(random_state.standard_gamma(shape, size) / odds)


class _NegativeBinomial(type(stats.nbinom)):  # type: ignore[misc]
    def _logpmf(self, k: Floats, n: Floats, p: Floats) -> Floats:
        return log_rising(n, k) - special.gammaln(k + 1) + n * np.log(p) + special.xlog1py(k, -p)


class _StableBetaBinomial(type(stats.betabinom)):  # type: ignore[misc]
    def _logpmf(self, k: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
        return log_choose(n, k) + log_beta_gain(a, b, k, n - k)


class _StableBeta(type(stats.beta)):  # type: ignore[misc]
    def _logpdf(self, x: Floats, a: Floats, b: Floats) -> Floats:
        return dirichlet_logpdf(np.stack([x, 1 - x], -1), np.stack(np.broadcast_arrays(a, b), -1))


class _StableGamma(type(stats.gamma)):  # type: ignore[misc]
    def _logpdf(self, x: Floats, a: Floats) -> Floats:
        return gamma_logpdf(x, a)


class _InverseGamma(type(stats.invgamma)):  # type: ignore[misc]
    def _logpdf(self, x: Floats, a: Floats) -> Floats:
        return gamma_logpdf(1 / x, a) - 2 * np.log(x)


class _InverseRootGamma(stats.rv_continuous):  # type: ignore[misc]
    """The law of 1/√λ for λ ~ Gamma(a, 1). SciPy's gengamma reports moments that do not exist."""

    def _logpdf(self, x: Floats, a: Floats) -> Floats:
        return gamma_logpdf(x**-2.0, a) + np.log(2) - 3 * np.log(x)

    def _pdf(self, x: Floats, a: Floats) -> Floats:
        return np.exp(self._logpdf(x, a))

    def _cdf(self, x: Floats, a: Floats) -> Floats:
        return special.gammaincc(a, x**-2.0)

    def _sf(self, x: Floats, a: Floats) -> Floats:
        return special.gammainc(a, x**-2.0)

    def _ppf(self, q: Floats, a: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return special.gammainccinv(a, q) ** -0.5

    def _munp(self, n: int, a: Floats) -> Floats:
        return np.where(a > n / 2, special.poch(a, -n / 2), np.inf)

    def _stats(self, a: Floats) -> tuple[Floats, Floats, None, None]:
        mean = self._munp(1, a)
        with np.errstate(invalid="ignore"):
            variance = np.where(a > 1, self._munp(2, a) - mean**2, np.inf)
        # That difference loses its digits for a large shape, where this series is exact.
        return mean, np.where(a > 1e4, (1 + 15 / (8 * a)) / (4 * a**2), variance), None, None

    def _support_mask(self, x: Floats, *args: Any) -> Any:
        return x > 0


_gamma_poisson = _StableGammaPoisson(name="gamma_poisson")
_nbinom = _NegativeBinomial(name="nbinom")
betabinom = _StableBetaBinomial(name="betabinom")
beta = _StableBeta(a=0.0, b=1.0, name="beta")
gamma = _StableGamma(a=0.0, name="gamma")
invgamma = _InverseGamma(a=0.0, name="invgamma")
inverse_root_gamma = _InverseRootGamma(a=0, name="inverse_root_gamma")
