"""A Normal mean and precision, both unknown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import stats

from .._core.arguments import align_columns, finite, positive, positive_array
from .._core.data import Table, read_table
from .._core.observations import Observations, RowData
from .._core.summaries.moments import column_means, column_spreads
from .._core.types import Data, Distribution, Floats, Unknowns
from .._core.value import with_fields
from .._numerics.predictive import ContinuousPredictive
from .._numerics.special import log_gamma_gain
from .conjugate import Conjugate
from .contract import Family, Shape, Shrinkage, family_of, family_type
from .density_blocks import ColumnBlocks, Elliptical
from .gamma import draw_gamma, gamma, normal_logpdf, precision_marginals
from .normal_base import normal_base
from .statistics import Moments


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalGammaFormulas(Conjugate):
    """What the Normal-Gamma priors for one column and for many share."""

    mean: Any
    kappa: Any
    shape: Any
    rate: Any

    if TYPE_CHECKING:

        def predictive(self, **row_data: Data) -> ContinuousPredictive: ...

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior around the data's mean and variance.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        **overrides
            Hyperparameters to set yourself, in place of the defaults.

        Returns
        -------
        Self
            A prior, not yet updated with ``y``.
        """
        family = family_type(cls)
        table = read_table(y, width=None if family.multivariate else 1)
        columns, given = align_columns(overrides.pop("columns", table.columns), **overrides)
        values: dict[str, Any] = {"kappa": 0.01, "shape": 1.0, "columns": columns} | given
        if "mean" not in values:
            values["mean"] = family.squeeze(column_means(table, "Pass mean and rate."))
        if "rate" not in values:
            variance = column_spreads(table, "Pass rate, or a prior of your own.") ** 2
            values["rate"] = positive_array("shape", values["shape"]) * family.squeeze(variance)
        return cls(**values)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalGamma(NormalGammaFormulas):
    """The conjugate prior for the mean and the precision (1 / variance) of Normal data.

    precision ~ Gamma(shape, rate), mu ~ Normal(mean, 1/√(kappa × precision)), and y ~ Normal(mu,
    1/√precision).

    Parameters
    ----------
    mean : float
        The prior mean of mu.
    kappa : float
        How many observations that mean is worth.
    shape, rate : float
        Positive. They act as ``2 * shape`` observations whose variance is ``rate / shape``.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.NormalGamma.flat().update(eb.datasets.newcomb()).summary().loc["mu"].round(2).to_dict()
    {'mean': 26.21, 'sd': 1.34, 'lower': 23.57, 'upper': 28.85}
    """

    def __post_init__(self) -> None:
        self._set(
            mean=finite("mean", self.mean),
            kappa=positive("kappa", self.kappa),
            shape=positive("shape", self.shape),
            rate=positive("rate", self.rate),
        )

    @classmethod
    def flat(cls) -> Self:
        """The improper prior p(μ, σ²) ∝ 1/σ², whose interval for μ is the classical t interval.

        Returns
        -------
        NormalGamma
            A prior whose posterior is proper once it has seen two different values.
        """
        return with_fields(cls(mean=0, kappa=1, shape=1, rate=1), kappa=0.0, shape=-0.5, rate=0.0)

    def __repr__(self) -> str:
        return "NormalGamma.flat()" if self.kappa == 0 else super().__repr__()


@family_of.register(NormalGamma)
class NormalGammaFamily(Family[NormalGammaFormulas]):
    """The formulas are elementwise, so they serve independent columns too."""

    unknowns: ClassVar[dict[str, tuple[str, ...]]] = {"mu": (), "precision": ()}
    mixture_base = takes_rounding = takes_gaps = True
    learnable = ("kappa", "rate")

    @property
    def proper(self) -> bool:
        return bool(np.min([self.prior.kappa, self.prior.shape, self.prior.rate]) > 0)

    def statistics(self, data: Observations) -> Moments:
        return Moments.of(self.squeeze(data.y))

    def posterior(self, statistics: Moments) -> Self:
        """kappa′ = kappa + n, mean′ = (kappa mean + n ȳ) / kappa′, shape′ = shape + n / 2, and

        rate′ = rate + (Σ (y − ȳ)² + kappa n / kappa′ × (ȳ − mean)²) / 2.
        """
        prior, n, mean = self.prior, statistics.count, statistics.mean
        return self.replace(
            mean=mean + prior.kappa / (prior.kappa + n) * (prior.mean - mean),
            kappa=prior.kappa + n,
            shape=prior.shape + n / 2,
            rate=prior.rate + self._added_rate(statistics),
        )

    def shrinkage(self, statistics: Moments) -> Shrinkage:
        n = statistics.count
        return Shrinkage("mu", statistics.mean, np.where(n > 0, n / (self.prior.kappa + n), 0))

    def log_evidence(self, data: Observations) -> float:
        prior, seen = self.prior, self.statistics(data)
        gain = log_gamma_gain(prior.shape, prior.rate, seen.count / 2, self._added_rate(seen))
        of_mu = np.log(prior.kappa) - np.log(prior.kappa + seen.count)
        return np.sum(gain + (of_mu - seen.count * np.log(2 * np.pi)) / 2)

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        each = normal_logpdf(self.squeeze(data.y), unknowns["mu"], unknowns["precision"])
        gaps = self.squeeze(data.gaps)
        return self._sum_columns(np.where(gaps, 0, each) if gaps.any() else each)

    def logpdf(self, unknowns: Unknowns) -> Floats:
        prior, inside = self.prior, unknowns["precision"] > 0
        precision = np.where(unknowns["precision"] <= 0, 1, unknowns["precision"])
        of_mu = normal_logpdf(unknowns["mu"], prior.mean, prior.kappa * precision)
        joint = gamma(prior.shape, prior.rate).logpdf(precision) + of_mu
        return self._sum_columns(np.where(inside | np.isnan(joint), joint, -np.inf))

    def marginals(self) -> dict[str, Distribution]:
        rate = self.prior.rate
        if not np.all(rate > 0):  # in a batch, those that are still improper
            rate = np.where(rate > 0, rate, np.nan)
        mu = self._student_t(1 / self.prior.kappa)
        return {"mu": mu} | precision_marginals(self.prior.shape, rate)

    def predictive(self, **row_data: Any) -> Distribution:
        return self._student_t(1 + 1 / self.prior.kappa)

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        prior, size = self.prior, size + (self.width,) * self.multivariate
        precision = draw_gamma(prior.shape, prior.rate, size, rng)
        mu = prior.mean + rng.standard_normal(size) / np.sqrt(prior.kappa * precision)
        return {"mu": mu, "precision": precision}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        noise = self.squeeze(rng.standard_normal((n, self.width)))
        return unknowns["mu"] + noise / np.sqrt(unknowns["precision"])

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        means, sds = np.atleast_2d(unknowns["mu"].T, unknowns["precision"].T ** -0.5)
        columns = enumerate(zip(means, sds, strict=True))
        return [([at], Elliptical.in_one_column(None, *each)) for at, each in columns]

    @classmethod
    def default_base(
        cls, kind: Any, y: Table, row_data: dict[str, Data], learnt: bool, given: dict[str, Any]
    ) -> Any:
        return normal_base(kind, y, learnt, given, full=False)

    def _added_rate(self, seen: Moments) -> Floats:
        kappa, n = self.prior.kappa, seen.count
        return (seen.scatter + kappa * n / (kappa + n) * (seen.mean - self.prior.mean) ** 2) / 2

    def _student_t(self, inflation: Any) -> Distribution:
        prior = self.prior
        return stats.t(2 * prior.shape, prior.mean, np.sqrt(inflation * prior.rate / prior.shape))

    def _sum_columns(self, values: Floats) -> Floats:
        return values.sum(axis=-1) if self.multivariate else values
