"""A multivariate Normal's mean and covariance, both unknown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._core.arguments import (
    align_columns,
    finite,
    finite_array,
    one_a_column,
    positive,
    positive_definite,
    select_names,
)
from .._core.data import Table, read_table
from .._core.observations import Observations, RowData
from .._core.summaries.moments import column_means, column_spreads
from .._core.types import Data, Distribution, Floats, Unknowns
from .._core.value import with_fields
from .._numerics import stable
from .._numerics.multivariate import (
    MultivariateT,
    is_covariance,
    log_determinant,
    log_determinant_growth,
    multivariate_normal_logpdf,
)
from .._numerics.predictive import ContinuousPredictive
from .._numerics.special import gamma_logpdf, log_rising
from .conjugate import Conjugate
from .contract import Family, Shape, Shrinkage, family_of
from .density_blocks import ColumnBlocks, Elliptical
from .diagonal_normal_gamma import DiagonalNormalGamma, DiagonalNormalGammaFamily
from .normal_base import normal_base
from .statistics import JointMoments, Moments

#: Keeps a drawn covariance factorable when ``df`` is barely above its bound.
_SMALLEST_CHI_SQUARE = 1e-11


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalInverseWishart(Conjugate):
    """The conjugate prior for the mean and the covariance of D Normal columns.

    cov ~ InverseWishart(df, scale) as in SciPy, mu ~ Normal(mean, cov / kappa), and each row y ~
    Normal(mu, cov).

    Parameters
    ----------
    mean : array-like
        The prior mean of each column.
    kappa : float
        How many observations that mean is worth.
    df : float
        The degrees of freedom, above D − 1. The more there are, the firmer the prior on cov.
    scale : array-like
        A positive definite D × D matrix. The prior mean of cov is ``scale / (df − D − 1)``.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> y = eb.datasets.faithful()
    >>> eb.NormalInverseWishart.for_data(y).update(y).summary()["mean"].round(1).to_dict()
    {'mu[eruptions]': 3.5, 'mu[waiting]': 70.9, 'cov[eruptions]': 1.3, 'cov[waiting]': 184.1}
    """

    mean: Any
    kappa: Any
    df: Any
    scale: Any

    def __post_init__(self) -> None:
        columns, given = align_columns(self.columns, mean=self.mean, scale=self.scale)
        scale = np.atleast_2d(finite_array("scale", given["scale"]))
        mean = finite_array("mean", given["mean"])
        width = len(columns) if columns is not None else len(mean) if mean.ndim else len(scale)
        df = finite("df", self.df)
        if df <= width - 1:
            raise ValueError(f"df must exceed {width - 1} with {width} columns, got {df:g}.")
        self._set(
            mean=one_a_column("mean", mean, width),
            kappa=positive("kappa", self.kappa),
            df=df,
            scale=positive_definite("scale", scale, width),
            columns=columns,
        )

    if TYPE_CHECKING:

        def predictive(self, **row_data: Data) -> ContinuousPredictive: ...

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior around the columns' means and variances.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        **overrides
            Hyperparameters to set yourself, in place of the defaults.

        Returns
        -------
        NormalInverseWishart
            A prior, not yet updated with ``y``.
        """
        table = read_table(y)
        values: dict[str, Any] = {
            "kappa": 0.01,
            "df": table.width + 2,
            "columns": table.columns,
        } | overrides
        if "mean" not in values:
            values["mean"] = column_means(table, "Pass mean and scale.")
        if "scale" not in values:
            variances = column_spreads(table, "Pass scale, or a prior of your own.") ** 2
            worth = max(finite("df", values["df"]) - table.width - 1, 1)
            values["scale"] = worth * np.diag(variances)
        return cls(**values)


@family_of.register(NormalInverseWishart)
class NormalInverseWishartFamily(Family[NormalInverseWishart]):
    unknowns: ClassVar = {"mu": ("feature",), "cov": ("feature", "feature_bis")}
    multivariate = mixture_base = takes_rounding = True
    learnable = ("kappa", "scale")

    @property
    def width(self) -> int:
        return self.prior.mean.shape[-1]

    def select(self, positions: list[int]) -> Self:
        prior = self.prior
        return self.replace(
            mean=prior.mean[..., positions],
            df=prior.df - (self.width - len(positions)),
            scale=prior.scale[..., positions, :][..., positions],
            columns=select_names(prior.columns, positions),
        )

    def elementwise(self) -> Family[Any]:
        """Alone, each column is Normal-Gamma, with cov = 1 / precision."""
        prior = self.prior
        alone = with_fields(
            DiagonalNormalGamma(mean=np.zeros(self.width), kappa=1, shape=1, rate=1),
            mean=prior.mean,
            kappa=np.asarray(prior.kappa)[..., None],
            shape=np.asarray(prior.df - self.width + 1)[..., None] / 2,
            rate=np.diagonal(prior.scale, axis1=-2, axis2=-1) / 2,
        )
        return _ColumnByColumn(alone)

    def statistics(self, data: Observations) -> JointMoments:
        return JointMoments.of(data.y)

    def posterior(self, statistics: JointMoments) -> Self:
        """kappa′ = kappa + n, mean′ = (kappa mean + n ȳ) / kappa′, df′ = df + n, and

        scale′ = scale + Σ (y − ȳ)(y − ȳ)ᵀ + kappa n / kappa′ × (ȳ − mean)(ȳ − mean)ᵀ.
        """
        prior, n, mean = self.prior, statistics.count[..., 0], statistics.mean
        return self.replace(
            mean=mean + (prior.kappa / (prior.kappa + n))[..., None] * (prior.mean - mean),
            kappa=prior.kappa + n,
            df=prior.df + n,
            scale=prior.scale + self._added_scale(statistics),
        )

    def log_evidence(self, data: Observations) -> float:
        prior, n, factor = self.prior, len(data), np.linalg.cholesky(self.prior.scale)
        growth = log_determinant_growth(factor, self._added_scale(self.statistics(data)))
        return (
            log_rising(self._pivot_shapes, n / 2).sum()
            - (n * log_determinant(factor) + (prior.df + n) * growth) / 2
            + self.width * (np.log(prior.kappa) - np.log(prior.kappa + n) - n * np.log(np.pi)) / 2
        )

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        factor = np.linalg.cholesky(unknowns["cov"])
        return multivariate_normal_logpdf(data.y, unknowns["mu"], factor)

    def logpdf(self, unknowns: Unknowns) -> Floats:
        prior, width, valid = self.prior, self.width, is_covariance(unknowns["cov"])
        factor = np.linalg.cholesky(np.where(valid[..., None, None], unknowns["cov"], prior.scale))
        # In Bartlett's factor, the squared diagonal is chi-square and the rest is Normal.
        halves = np.linalg.solve(factor, np.linalg.cholesky(prior.scale)) ** 2 / 2
        pivots = np.diagonal(halves, axis1=-2, axis2=-1)
        of_pivots = gamma_logpdf(pivots, self._pivot_shapes)
        of_pivots += special.xlogy(np.arange(width) / 2 + 1, pivots)
        of_rest = -np.tril(halves, -1).sum(axis=(-2, -1)) - width * (width - 1) / 4 * np.log(np.pi)
        of_cov = of_pivots.sum(axis=-1) + of_rest - (width + 1) / 2 * log_determinant(factor)
        of_mu = multivariate_normal_logpdf(unknowns["mu"], prior.mean, factor / prior.kappa**0.5)
        return np.where(valid, of_cov + of_mu, -np.inf)

    def marginals(self) -> dict[str, Distribution]:
        return self.elementwise().marginals()

    def predictive(self, **row_data: Any) -> Distribution:
        prior, df = self.prior, self.prior.df - self.width + 1
        inflation = (1 + 1 / prior.kappa) / df
        if self.width == 1:
            return stats.t(df, prior.mean[..., 0], np.sqrt(inflation * prior.scale[..., 0, 0]))
        return MultivariateT(df, prior.mean, np.linalg.cholesky(inflation * prior.scale))

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        # Bartlett's decomposition, taken from the last column up so that cov's factor is lower.
        prior, width, diagonal = self.prior, self.width, np.arange(self.width)
        bartlett = np.tril(rng.standard_normal((*size, width, width)), k=-1)
        degrees = np.asarray(prior.df)[..., None] - diagonal[::-1]
        chi_square = np.maximum(rng.chisquare(degrees, (*size, width)), _SMALLEST_CHI_SQUARE)
        bartlett[..., diagonal, diagonal] = np.sqrt(chi_square)
        factor = np.linalg.cholesky(prior.scale) @ np.linalg.inv(bartlett)
        noise = rng.standard_normal((*size, width)) / np.sqrt(prior.kappa)[..., None]
        return {"mu": prior.mean + np.matvec(factor, noise), "cov": factor @ factor.mT}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        noise = rng.standard_normal((n, self.width))
        return unknowns["mu"] + np.matvec(np.linalg.cholesky(unknowns["cov"]), noise)

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        return [(list(range(self.width)), Elliptical.of(None, unknowns["mu"], unknowns["cov"]))]

    def predictive_blocks(self, row_data: RowData) -> ColumnBlocks:
        prior, df = self.prior, self.prior.df - self.width + 1
        shape = np.reshape((1 + 1 / prior.kappa) / df, (-1, 1, 1)) * prior.scale
        return [(list(range(self.width)), Elliptical.of(df, prior.mean, shape))]

    @classmethod
    def default_base(
        cls, kind: Any, y: Table, row_data: dict[str, Data], learnt: bool, given: dict[str, Any]
    ) -> Any:
        return normal_base(kind, y, learnt, given, full=True)

    @property
    def _pivot_shapes(self) -> Floats:
        return (self.prior.df - np.arange(self.width)) / 2

    def _added_scale(self, seen: JointMoments) -> Floats:
        kappa, n, gap = self.prior.kappa, seen.count[..., 0], seen.mean - self.prior.mean
        weight = (kappa * n / (kappa + n))[..., None, None]
        added = seen.scatter + weight * (gap[..., None] * gap[..., None, :])
        if not is_covariance(self.prior.scale + added).all():
            raise ValueError(
                "The prior's scale is lost in rounding, because the data are far wider than it, "
                "or far from the prior's mean. Give the prior the data's units, as "
                "NormalInverseWishart.for_data(y) does."
            )
        return added


class _ColumnByColumn(DiagonalNormalGammaFamily):
    def marginals(self) -> dict[str, Distribution]:
        cov = stable.invgamma(self.prior.shape, scale=self.prior.rate)
        return {"mu": self._student_t(1 / self.prior.kappa), "cov": cov}

    def shrinkage(self, statistics: Moments) -> Shrinkage:
        unknown, estimate, weight = super().shrinkage(statistics)
        return Shrinkage(unknown, estimate, weight[..., :1])  # the columns share one kappa
