"""Ratios of Gamma functions, and the densities made of them, with their digits at any shape.

log Γ(1e15) is 3e16, where doubles are 4 apart, so a difference of two such values is noise. Here
Stirling's formula is subtracted on paper, and only its small error is computed.
"""

from typing import Any

import numpy as np
from scipy import special

from .._core.types import Floats

#: From here up, five terms of Stirling's series are exact to rounding.
_LARGE = 15.0


def log_rising(start: Any, steps: Any) -> Any:
    """log Γ(start + steps) − log Γ(start), for start ≥ 0 and steps ≥ 0, whole or not.

    >>> print(np.exp(log_rising(3, 2)).round(9), np.exp(log_rising(1e100, 0.5) - np.log(1e50)))
    12.0 1.0
    """
    with np.errstate(invalid="ignore"):
        value = special.gammaln(np.add(start, steps)) - special.gammaln(start)
    if np.any(np.greater(start, _LARGE)):
        large = np.maximum(start, _LARGE)
        end = large + steps
        leading = (large - 0.5) * np.log1p(steps / large) - steps + steps * np.log(end)
        value = np.where(large == start, leading + (_series(end) - _series(large)), value)
    return np.where(np.equal(steps, 0), 0.0, value)[()]


def log_choose(n: Any, k: Any) -> Any:
    fewer = np.minimum(k, n - k)
    return log_rising(n - fewer + 1, fewer) - special.gammaln(fewer + 1)


def log_gamma_gain(shape: Any, rate: Any, more_shape: Any, more_rate: Any) -> Any:
    """log E[λ^more_shape exp(−more_rate λ)] for λ ~ Gamma(shape, rate): the core of an evidence."""
    with np.errstate(divide="ignore"):
        log_growth = np.logaddexp(0, np.log(more_rate) - np.log(rate))  # the ratio may overflow
    return (
        log_rising(shape, more_shape) - shape * log_growth - more_shape * np.log(rate + more_rate)
    )


def log_beta_gain(a: Any, b: Any, successes: Any, failures: Any) -> Any:
    """log E[p^successes (1 − p)^failures] for p ~ Beta(a, b)."""
    # Pairing the larger count with the total keeps the terms small when the other is rare.
    swap = np.less(successes, failures)
    a, b = np.where(swap, b, a), np.where(swap, a, b)
    more, fewer = np.maximum(successes, failures), np.minimum(successes, failures)
    by_counts = log_rising(a, more) - log_rising(a + b, more + fewer)
    by_prior = log_rising(a, b) - log_rising(a + more, b + fewer)
    return log_rising(b, fewer) + np.where(b < more, by_prior, by_counts)[()]


def gamma_logpdf(x: Any, shape: Any) -> Any:
    """The log density of Gamma(shape, 1) at x ≥ 0."""
    large = np.maximum(shape, _LARGE)
    ratio = x / large
    with np.errstate(invalid="ignore"):
        direct = special.xlogy(shape - 1, x) - x - special.gammaln(shape)
        about_mean = special.xlogy(large - 1, ratio) - large * (ratio - 1)
    by_stirling = about_mean - np.log(2 * np.pi * large) / 2 - _series(large)
    return np.where(x == np.inf, -np.inf, np.where(large == shape, by_stirling, direct))[()]


def dirichlet_logpdf(p: Floats, concentration: Floats) -> Any:
    """Along the last axis, as independent Gammas given their sum."""
    total = concentration.sum(axis=-1)
    each = gamma_logpdf(p * total[..., None], concentration)
    return each.sum(axis=-1) + (each.shape[-1] - 1) * np.log(total) - gamma_logpdf(total, total)


def _series(x: Any) -> Any:
    """log Γ(x) − ((x − ½) log x − x + ½ log 2π), for a large x."""
    y = (1 / x) ** 2
    return (1 / 12 - y * (1 / 360 - y * (1 / 1260 - y * (1 / 1680 - y / 1188)))) / x


@np.errstate(divide="ignore")
def log_or_minus_inf(x: Any) -> Any:
    """The log, which is −∞ at zero and below, without a warning."""
    return np.log(np.maximum(x, 0))
