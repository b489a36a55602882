"""The Student-t model's prior × likelihood, with the weights summed out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np
from scipy import interpolate, special

from ..._core.observations import Observations
from ..._core.posterior import Prior
from ..._core.types import Floats, Unknowns
from ..._numerics.chunks import IN_CACHE, chunks
from ..._numerics.special import gamma_logpdf
from ..contract import family_of
from ..gamma import Gamma, normal_logpdf
from ..gamma_precision import GammaPrecision
from ..normal_gamma import NormalGamma
from ..normal_mean import NormalMean

type Base = NormalMean | GammaPrecision | NormalGamma

#: The sum over the data is analytic within π of the real line in log(precision / df), so a spline
#: of this degree and step follows it to about 1e-10 an observation.
_SPLINE_DEGREE, _SPLINE_STEP = 9, 0.25


class StudentTFields(Prior, Protocol):
    """A ``StudentT``, as the modules beneath it see it."""

    @property
    def df(self) -> float | Gamma: ...

    @property
    def base(self) -> Base: ...


def t_parameters(prior: StudentTFields, unknowns: Unknowns) -> tuple[Any, Any, Any]:
    """mu, the precision and df, each from ``unknowns`` unless the prior knows it."""
    base = prior.base
    return (
        base.known_mean if isinstance(base, GammaPrecision) else unknowns["mu"],
        base.noise_sd**-2 if isinstance(base, NormalMean) else unknowns["precision"],
        unknowns["df"] if isinstance(prior.df, Gamma) else prior.df,
    )


def t_log_likelihood(prior: StudentTFields, unknowns: Unknowns, data: Observations) -> Floats:
    """log p(row | unknowns), with the weights summed out."""
    mu, precision, df = t_parameters(prior, unknowns)
    log_precision = np.log(precision)
    misfit = log1p_square(np.sqrt(precision / df), data.y[..., 0] - mu)
    return t_log_height(log_precision, df) - (df + 1) / 2 * misfit


def log1p_square(factor: Any, gap: Any) -> Floats:
    """log(1 + (factor × gap)²), even where a wild value's square would overflow."""
    if np.abs(gap).max(initial=0) < 1e150 / np.max(factor, initial=1):
        return np.log1p(np.square(factor * gap))
    with np.errstate(divide="ignore"):
        return np.logaddexp(0, 2 * (np.log(factor) + np.log(np.abs(gap))))


def pointwise(function: Callable[..., Any], *arrays: Any) -> Any:
    """One distinct point at a time, so that memory stays that of the nodes."""
    function = cache(function)
    points = np.broadcast(*(np.asarray(array, dtype=float) for array in arrays))
    return np.reshape([function(*point) for point in points], points.shape).astype(float)[()]


def t_log_height(log_precision: Any, df: Any) -> Floats:
    """The log density of a t at its centre."""
    return np.log(special.poch(df / 2, 0.5)) + (log_precision - np.log(df * np.pi)) / 2


@dataclass(frozen=True, eq=False)
class Joint:
    """A density over mu, log precision and log df, or over those of them that are unknown.

    Data and means are measured from ``origin``, which keeps the digits of data far from zero.
    """

    base: Base
    df: float | Gamma
    origin: float
    #: The distinct values, and how often each was seen.
    values: Floats
    counts: Floats

    @property
    def n(self) -> float:
        return self.counts.sum()

    def at(self, mu: Floats, log_precision: Floats, log_df: Floats) -> Floats:
        """The log density at some points."""
        factor = np.exp((log_precision - log_df) / 2)[:, None]
        misfit = [
            log1p_square(factor[rows], self.values - mu[rows, None]) @ self.counts
            for rows in chunks(len(mu), len(self.values), 2 * IN_CACHE)
        ]
        return self._log_density(mu, log_precision, log_df, np.concatenate(misfit))

    def on_grid(self, mu: Floats, log_precision: Floats, log_df: Floats) -> Floats:
        """The log density at every combination. The data meet only two of the three axes."""
        log_ratio = np.subtract.outer(log_precision, log_df)
        if len(log_df) == 1:
            misfit = self._misfit(mu, log_ratio[:, 0])[..., None]
        else:
            knots = np.arange(log_ratio.min() - 2, log_ratio.max() + 2, _SPLINE_STEP)
            spline = interpolate.make_interp_spline(
                knots, self._misfit(mu, knots).T, k=_SPLINE_DEGREE, check_finite=False
            )
            basis = spline.design_matrix(log_ratio.ravel(), spline.t, _SPLINE_DEGREE)
            misfit = (basis @ spline.c).T.reshape(len(mu), *log_ratio.shape)
        return self._log_density(*np.ix_(mu, log_precision, log_df), misfit)

    def _misfit(self, mu: Floats, log_ratio: Floats) -> Floats:
        """Σ log(1 + ratio × (y − mu)²), with a row for each mu."""
        factor, misfit = np.exp(log_ratio / 2), np.zeros((len(mu), len(log_ratio)))
        for rows in chunks(len(mu), len(factor) * len(self.values), 2 * IN_CACHE):
            for part in chunks(len(self.values), len(factor), 2 * IN_CACHE):
                gaps = self.values[part] - mu[rows, None, None]
                misfit[rows] += log1p_square(factor[:, None], gaps) @ self.counts[part]
        return misfit

    def _log_density(
        self, mu: Floats, log_precision: Floats, log_df: Floats, misfit: Floats
    ) -> Floats:
        df = np.exp(log_df)
        total = misfit * (-(df + 1) / 2)
        total += self.n * t_log_height(log_precision, df) + _log_gamma_prior(self.df, log_df)
        total += self._log_prior(mu, log_precision)
        return total

    def _log_prior(self, mu: Floats, log_precision: Floats) -> Any:
        base = self.base
        if isinstance(base, NormalMean):
            return normal_logpdf(mu, base.mean - self.origin, base.sd**-2)
        if not family_of(base).proper:
            return 0.0
        log_prior = _log_gamma_prior(base, log_precision)
        if isinstance(base, GammaPrecision):
            return log_prior
        precision = base.kappa * np.exp(log_precision)
        return log_prior + normal_logpdf(mu, base.mean - self.origin, precision)


def _log_gamma_prior(prior: float | Gamma | GammaPrecision | NormalGamma, log_x: Floats) -> Any:
    if isinstance(prior, float | int):
        return 0.0
    # x times Gamma(shape)'s density is shape times Gamma(shape + 1)'s.
    return np.log(prior.shape) + gamma_logpdf(prior.rate * np.exp(log_x), prior.shape + 1)
