"""Many posteriors of one family at once: held in one instance, along a leading axis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import stats

from .._types import Distribution, Floats
from ..families.beta_binomial import BetaBinomial
from ..families.conjugate import Conjugate
from ..families.dirichlet_categorical import DirichletCategorical
from ..families.gamma_poisson import GammaPoisson
from ..families.gamma_precision import GammaPrecision
from ..families.normal_gamma import NormalGammaFormulas
from ..families.normal_inverse_wishart import NormalInverseWishart
from ..families.normal_mean import NormalMean


@dataclass(frozen=True)
class Running:
    """What is known after 0, 1, ..., n rows."""

    posteriors: Conjugate
    #: The maximum-likelihood estimate of the unknown whose posterior is a weighted mean with it.
    mle: dict[str, Floats] = field(default_factory=dict)
    mle_weight: Floats | None = None


@singledispatch
def running(prior: Conjugate, rows: Floats) -> Running:
    """Any family can learn a row at a time. Those below do it by cumulative sums."""
    each = accumulate(rows, lambda before, row: before._updated(row[None]), initial=prior)
    return Running(stacked(list(each)))


def stacked(posteriors: Sequence[Conjugate]) -> Conjugate:
    each = [_by_column(posterior) for posterior in posteriors]
    return each[0]._replace(
        **{name: np.array([getattr(one, name) for one in each]) for name in each[0]._fields()}
    )


@running.register
def _normal_mean(prior: NormalMean, rows: Floats) -> Running:
    n, mean, _ = _running_moments(rows[:, 0])
    prior_worth = (prior.noise_sd / prior.sd) ** 2
    worth = prior_worth + n
    posteriors = prior._replace(
        mean=(prior_worth * prior.mean + n * mean) / worth, sd=prior.noise_sd / np.sqrt(worth)
    )
    return Running(posteriors, {"mu": mean}, n / worth)


@running.register
def _gamma_precision(prior: GammaPrecision, rows: Floats) -> Running:
    n, squares = np.arange(len(rows) + 1), _totals((rows[:, 0] - prior.known_mean) ** 2)
    posteriors = prior._replace(shape=prior.shape + n / 2, rate=prior.rate + squares / 2)
    return Running(posteriors, {"precision": n / squares}, n / (2 * posteriors.shape))


@running.register
def _normal_gamma(prior: NormalGammaFormulas, rows: Floats) -> Running:
    n, mean, squares = _running_moments(prior._y(rows))
    kappa, gap = prior.kappa + n, prior.mean - mean
    weight = np.where(n > 0, n / kappa, 0)
    rate = prior.rate + (squares + prior.kappa * weight * gap**2) / 2
    posteriors = prior._replace(
        mean=np.where(n > 0, mean + prior.kappa / kappa * gap, prior.mean),
        kappa=kappa,
        shape=prior.shape + n / 2,
        rate=np.where(rate > 0, rate, np.nan),  # improper until two values differ
    )
    return Running(posteriors, {"mu": mean}, weight)


@running.register
def _normal_inverse_wishart(prior: NormalInverseWishart, rows: Floats) -> Running:
    return running(_by_column(prior), rows)


@running.register
def _gamma_poisson(prior: GammaPoisson, rows: Floats) -> Running:
    events, exposure = _totals(rows).T
    posteriors = prior._replace(shape=prior.shape + events, rate=prior.rate + exposure)
    return Running(posteriors, {"lam": events / exposure}, exposure / posteriors.rate)


@running.register
def _beta_binomial(prior: BetaBinomial, rows: Floats) -> Running:
    successes, trials = _totals(rows).T
    posteriors = prior._replace(a=prior.a + successes, b=prior.b + (trials - successes))
    return Running(posteriors, {"p": successes / trials}, trials / (prior.a + prior.b + trials))


@running.register
def _dirichlet_categorical(prior: DirichletCategorical, rows: Floats) -> Running:
    n, counts = np.arange(len(rows) + 1), _totals(rows == np.arange(len(prior.categories)))
    posteriors = prior._replace(concentration=prior.concentration + counts)
    return Running(posteriors, {"p": counts / n[:, None]}, n / (prior.concentration.sum() + n))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _ColumnByColumn(NormalGammaFormulas):
    """Alone, each column of a Normal-inverse-Wishart is Normal-Gamma, with cov = 1/precision."""

    _multivariate = True

    def _marginals(self) -> dict[str, Distribution]:
        cov = stats.invgamma(self.shape, scale=self.rate)
        return {"mu": self._student_t(1 / self.kappa), "cov": cov}


def _by_column(prior: Conjugate) -> Conjugate:
    """The same marginals, from D numbers in place of a D × D matrix."""
    if not isinstance(prior, NormalInverseWishart):
        return prior
    return _ColumnByColumn(
        mean=prior.mean,
        kappa=np.array([prior.kappa]),
        shape=np.array([(prior.df - prior._width + 1) / 2]),
        rate=np.diag(prior.scale) / 2,
    )


def _totals(values: Any) -> Floats:
    return np.cumulative_sum(values, axis=0, dtype=float, include_initial=True)


def _running_moments(y: Floats) -> tuple[Floats, Floats, Floats]:
    """The count, mean and sum of squared deviations, by Welford's steps, which lose no digits."""
    n = np.arange(len(y) + 1.0).reshape(-1, *[1] * (y.ndim - 1))
    origin = y[0] if len(y) else 0.0
    mean = _totals(y - origin) / np.maximum(n, 1)
    return n, origin + mean, _totals((y - origin - mean[:-1]) ** 2 * n[:-1] / n[1:])
