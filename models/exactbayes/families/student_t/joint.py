"""The Student-t model's prior × likelihood, with the weights summed out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import interpolate, special

from ..._types import Floats
from ..gamma import Gamma, gamma_log_normaliser, normal_logpdf
from ..gamma_precision import GammaPrecision
from ..normal_gamma import NormalGamma
from ..normal_mean import NormalMean

type Base = NormalMean | GammaPrecision | NormalGamma

#: The sum over the data is analytic within π of the real line in log(precision / df), so a spline
#: of this degree and step follows it to about 1e-10 an observation.
_SPLINE_DEGREE, _SPLINE_STEP = 9, 0.25
_BLOCK = 2**17


def blocks(count: int, cost_each: int) -> Iterator[slice]:
    """Slices small enough for their work to stay in the processor's cache."""
    step = max(_BLOCK // cost_each, 1)
    return (slice(start, start + step) for start in range(0, count, step))


def t_log_height(log_precision: Any, df: Any) -> Floats:
    """The log density of a t at its centre."""
    return np.log(special.poch(df / 2, 0.5)) + (log_precision - np.log(df * np.pi)) / 2


def t_logpdf(gap: Any, log_precision: Any, df: Any) -> Floats:
    with np.errstate(divide="ignore"):
        log_square = 2 * np.log(np.abs(gap)) + log_precision - np.log(df)
    return t_log_height(log_precision, df) - (df + 1) / 2 * np.logaddexp(0, log_square)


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
        ratio = np.exp(log_precision - log_df)[:, None]
        misfit = [
            np.log1p(ratio[rows] * (self.values - mu[rows, None]) ** 2) @ self.counts
            for rows in blocks(len(mu), len(self.values))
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
        ratio, misfit = np.exp(log_ratio), np.zeros((len(mu), len(log_ratio)))
        for rows in blocks(len(mu), len(ratio) * len(self.values)):
            for part in blocks(len(self.values), len(ratio)):
                squares = (self.values[part] - mu[rows, None, None]) ** 2
                misfit[rows] += np.log1p(ratio[:, None] * squares) @ self.counts[part]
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
        if not base._proper:
            return 0.0
        log_prior = _log_gamma_prior(base, log_precision)
        if isinstance(base, GammaPrecision):
            return log_prior
        precision = base.kappa * np.exp(log_precision)
        return log_prior + normal_logpdf(mu, base.mean - self.origin, precision)


def _log_gamma_prior(prior: float | Gamma | GammaPrecision | NormalGamma, log_x: Floats) -> Any:
    if isinstance(prior, float | int):
        return 0.0
    normaliser = gamma_log_normaliser(prior.shape, prior.rate)
    return prior.shape * log_x - prior.rate * np.exp(log_x) - normaliser
