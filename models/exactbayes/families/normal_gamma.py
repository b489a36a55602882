"""A Normal mean and precision, both unknown."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats

from .._arguments import finite, positive, positive_array
from .._data import read_table
from .._moments import centre, column_means, column_spreads
from .._types import Data, Distribution, Floats, Unknowns
from .columns import align_columns
from .conjugate import Conjugate, Shape
from .gamma import draw_gamma, gamma, gamma_log_normaliser, normal_logpdf, precision_marginals


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalGammaFormulas(Conjugate):
    """The Normal-Gamma's formulas. They are elementwise, so they serve one column or many."""

    mean: Any
    kappa: Any
    shape: Any
    rate: Any

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior around the data's mean and variance."""
        table = read_table(y, width=None if cls._multivariate else 1)
        columns, given = align_columns(overrides.pop("columns", table.columns), **overrides)
        values: dict[str, Any] = {"kappa": 0.01, "shape": 1.0, "columns": columns} | given
        if "mean" not in values:
            values["mean"] = cls._y(column_means(table, "Pass mean and rate."))
        if "rate" not in values:
            variance = column_spreads(table, "Pass rate, or a prior of your own.") ** 2
            values["rate"] = positive_array("shape", values["shape"]) * cls._y(variance)
        return cls(**values)

    @classmethod
    def _y(cls, rows: Floats) -> Floats:
        return rows if cls._multivariate else rows[..., 0]

    def _sum_columns(self, values: Floats) -> Floats:
        return values.sum(axis=-1) if self._multivariate else values

    def _updated(self, rows: Floats) -> Self:
        n, (mean, deviations) = len(rows), centre(self._y(rows))
        kappa = self.kappa + n
        surprise = self.kappa * n / kappa * (mean - self.mean) ** 2
        return self._replace(
            mean=mean + self.kappa / kappa * (self.mean - mean),
            kappa=kappa,
            shape=self.shape + n / 2,
            rate=self.rate + (np.sum(deviations**2, axis=0) + surprise) / 2,
        )

    def _log_normaliser(self) -> float:
        return np.sum(gamma_log_normaliser(self.shape, self.rate) - np.log(self.kappa) / 2)

    def _log_evidence(self, rows: Floats) -> float:
        gain = self._updated(rows)._log_normaliser() - self._log_normaliser()
        return gain - rows.size / 2 * np.log(2 * np.pi)

    def _student_t(self, inflation: Any) -> Distribution:
        return stats.t(2 * self.shape, self.mean, np.sqrt(inflation * self.rate / self.shape))

    def _marginals(self) -> dict[str, Distribution]:
        return {"mu": self._student_t(1 / self.kappa)} | precision_marginals(self.shape, self.rate)

    def _predictive(self, **facts: Any) -> Distribution:
        return self._student_t(1 + 1 / self.kappa)

    def _logpdf(self, unknowns: Unknowns) -> Floats:
        inside = unknowns["precision"] > 0
        precision = np.where(unknowns["precision"] <= 0, 1, unknowns["precision"])
        joint = gamma(self.shape, self.rate).logpdf(precision) + normal_logpdf(
            unknowns["mu"], self.mean, self.kappa * precision
        )
        return self._sum_columns(np.where(inside | np.isnan(joint), joint, -np.inf))

    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        size += (self._width,) * self._multivariate
        precision = draw_gamma(self.shape, self.rate, size, rng)
        mu = self.mean + rng.standard_normal(size) / np.sqrt(self.kappa * precision)
        return {"mu": mu, "precision": precision}

    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Floats:
        noise = self._y(rng.standard_normal((*facts.shape[:-1], self._width)))
        return unknowns["mu"] + noise / np.sqrt(unknowns["precision"])

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        each = normal_logpdf(self._y(rows), unknowns["mu"], unknowns["precision"])
        return self._sum_columns(each)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalGamma(NormalGammaFormulas):
    """precision ~ Gamma(shape, rate), mu ~ Normal(mean, 1/√(kappa × precision)), and
    y ~ Normal(mu, 1/√precision).

    The prior mean is worth ``kappa`` observations, and the prior precision ``2 * shape``.

    >>> import exactbayes as eb
    >>> eb.NormalGamma.flat().update(eb.datasets.newcomb()).summary().loc["mu"].round(2).to_dict()
    {'mean': 26.21, 'sd': 1.34, 'lower': 23.57, 'upper': 28.85}
    """

    _unknowns: ClassVar = {"mu": (), "precision": ()}

    def __post_init__(self) -> None:
        self._set(
            mean=finite("mean", self.mean),
            kappa=positive("kappa", self.kappa),
            shape=positive("shape", self.shape),
            rate=positive("rate", self.rate),
        )

    @classmethod
    def flat(cls) -> Self:
        """The improper prior p(μ, σ²) ∝ 1/σ². Two different values make its posterior proper."""
        return cls(mean=0, kappa=1, shape=1, rate=1)._replace(kappa=0.0, shape=-0.5, rate=0.0)

    @property
    def _proper(self) -> bool:
        return bool(min(self.kappa, self.shape, self.rate) > 0)

    def __repr__(self) -> str:
        return "NormalGamma.flat()" if self.kappa == 0 else super().__repr__()
