"""A Normal precision, with the mean known."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import stats

from .._core.arguments import finite, positive
from .._core.data import read_table
from .._core.observations import Observations, RowData
from .._core.types import Data, Distribution, Floats, Unknowns
from .._numerics.predictive import ContinuousPredictive
from .._numerics.special import log_gamma_gain
from .conjugate import Conjugate
from .contract import Family, Shape, Shrinkage, family_of
from .density_blocks import ColumnBlocks, one_column
from .gamma import draw_gamma, gamma, normal_logpdf, precision_marginals
from .statistics import Sums


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GammaPrecision(Conjugate):
    """The conjugate prior for the precision (1 / variance) of Normal data with a known mean.

    precision ~ Gamma(shape, rate), and y ~ Normal(known_mean, 1/√precision).

    Parameters
    ----------
    shape, rate : float
        Positive. They act as ``2 * shape`` observations whose variance is ``rate / shape``.
    known_mean : float
        The mean of the data's distribution.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> posterior = eb.GammaPrecision(shape=1, rate=1, known_mean=0).update([-3, 1])
    >>> posterior
    GammaPrecision(shape=2, rate=6, known_mean=0)
    >>> posterior.effective_observations, posterior.effective_variance
    (4.0, 3.0)
    """

    shape: float
    rate: float
    known_mean: float

    def __post_init__(self) -> None:
        self._set(
            shape=positive("shape", self.shape),
            rate=positive("rate", self.rate),
            known_mean=finite("known_mean", self.known_mean),
        )

    if TYPE_CHECKING:

        def predictive(self, **row_data: Data) -> ContinuousPredictive: ...

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior, worth two observations with the spread of the data.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        **overrides
            Hyperparameters to set yourself. ``known_mean`` is required.

        Returns
        -------
        GammaPrecision
            A prior, not yet updated with ``y``.
        """
        if "known_mean" not in overrides:
            raise TypeError(
                "GammaPrecision takes the mean as known. Give it, as in "
                "GammaPrecision.for_data(y, known_mean=...), or use NormalGamma to learn it."
            )
        table = read_table(y, width=1)
        values: dict[str, Any] = {"shape": 1.0, "columns": table.columns} | overrides
        if "rate" not in values:
            deviations = table.values - finite("known_mean", values["known_mean"])
            if not deviations.any():
                raise ValueError(
                    f"There is no spread in {table.describe(0)} around known_mean. Pass rate."
                )
            values["rate"] = positive("shape", values["shape"]) * np.mean(deviations**2)
        return cls(**values)

    @property
    def effective_observations(self) -> float:
        """How many observations the prior is worth."""
        return 2 * self.shape

    @property
    def effective_variance(self) -> float:
        """The variance of those imaginary observations."""
        return self.rate / self.shape


@family_of.register(GammaPrecision)
class GammaPrecisionFamily(Family[GammaPrecision]):
    unknowns: ClassVar = {"precision": ()}
    mixture_base = takes_rounding = True

    def statistics(self, data: Observations) -> Sums:
        return Sums.of((data.y[..., 0] - self.prior.known_mean) ** 2)

    def posterior(self, statistics: Sums) -> Self:
        """shape′ = shape + n / 2, and rate′ = rate + Σ (y − known_mean)² / 2."""
        shape, rate = self.prior.shape, self.prior.rate
        return self.replace(shape=shape + statistics.count / 2, rate=rate + statistics.total / 2)

    def shrinkage(self, statistics: Sums) -> Shrinkage:
        n = statistics.count
        return Shrinkage("precision", n / statistics.total, n / (2 * self.prior.shape + n))

    def log_evidence(self, data: Observations) -> float:
        seen = self.statistics(data)
        gain = log_gamma_gain(self.prior.shape, self.prior.rate, seen.count / 2, seen.total / 2)
        return gain - len(data) / 2 * np.log(2 * np.pi)

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        return normal_logpdf(data.y[..., 0], self.prior.known_mean, unknowns["precision"])

    def logpdf(self, unknowns: Unknowns) -> Floats:
        return gamma(self.prior.shape, self.prior.rate).logpdf(unknowns["precision"])

    def marginals(self) -> dict[str, Distribution]:
        return precision_marginals(self.prior.shape, self.prior.rate)

    def predictive(self, **row_data: Any) -> Distribution:
        prior = self.prior
        return stats.t(2 * prior.shape, prior.known_mean, np.sqrt(prior.rate / prior.shape))

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"precision": draw_gamma(self.prior.shape, self.prior.rate, size, rng)}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        return self.prior.known_mean + rng.standard_normal(n) / np.sqrt(unknowns["precision"])

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        return one_column(stats.norm(self.prior.known_mean, unknowns["precision"] ** -0.5))
