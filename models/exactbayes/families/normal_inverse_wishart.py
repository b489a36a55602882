"""A multivariate Normal's mean and covariance, both unknown."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._arguments import finite, finite_array, positive, positive_definite
from .._data import read_table
from .._moments import centre, column_means, column_spreads
from .._types import Data, Distribution, Floats, Unknowns
from .columns import align_columns, one_a_column, select_names
from .conjugate import Conjugate, Shape
from .multivariate import MultivariateT, is_covariance, log_determinant, multivariate_normal_logpdf

#: Keeps a drawn covariance factorable when ``df`` is barely above its bound.
_SMALLEST_CHI_SQUARE = 1e-11


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalInverseWishart(Conjugate):
    """cov ~ InverseWishart(df, scale) as in SciPy, mu ~ Normal(mean, cov / kappa), and each row
    y ~ Normal(mu, cov).

    With D columns, ``df`` must exceed D − 1, and cov has the mean ``scale / (df − D − 1)``.

    >>> import exactbayes as eb
    >>> y = eb.datasets.faithful()
    >>> eb.NormalInverseWishart.for_data(y).update(y).summary()["mean"].round(1).to_dict()
    {'mu[eruptions]': 3.5, 'mu[waiting]': 70.9, 'cov[eruptions]': 1.3, 'cov[waiting]': 184.1}
    """

    mean: Any
    kappa: Any
    df: Any
    scale: Any

    _unknowns: ClassVar = {"mu": ("feature",), "cov": ("feature", "feature_bis")}
    _multivariate: ClassVar = True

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

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior around the columns' means and variances."""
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

    @property
    def _width(self) -> int:
        return self.mean.shape[-1]

    def _select(self, positions: list[int]) -> Self:
        return self._replace(
            mean=self.mean[..., positions],
            df=self.df - (self._width - len(positions)),
            scale=self.scale[..., positions, :][..., positions],
            columns=select_names(self.columns, positions),
        )

    def _updated(self, rows: Floats) -> Self:
        n, (mean, deviations) = len(rows), centre(rows)
        kappa, gap = self.kappa + n, mean - self.mean
        surprise = self.kappa * n / kappa * np.outer(gap, gap)
        scale = self.scale + deviations.T @ deviations + surprise
        if not is_covariance(scale):
            raise ValueError(
                "The prior's scale is lost in rounding beside data so wide or so far from its "
                "mean. Give the prior the data's units, as NormalInverseWishart.for_data(y) does."
            )
        return self._replace(
            mean=mean - self.kappa / kappa * gap, kappa=kappa, df=self.df + n, scale=scale
        )

    def _log_normaliser(self) -> float:
        return (
            special.multigammaln(self.df / 2, self._width)
            - self.df / 2 * log_determinant(np.linalg.cholesky(self.scale / 2))
            + self._width / 2 * np.log(2 * np.pi / self.kappa)
        )

    def _log_evidence(self, rows: Floats) -> float:
        gain = self._updated(rows)._log_normaliser() - self._log_normaliser()
        return gain - rows.size / 2 * np.log(2 * np.pi)

    def _marginals(self) -> dict[str, Distribution]:
        df, diagonal = self.df - self._width + 1, np.diag(self.scale)
        return {
            "mu": stats.t(df, self.mean, np.sqrt(diagonal / (self.kappa * df))),
            "cov": stats.invgamma(df / 2, scale=diagonal / 2),
        }

    def _predictive(self, **facts: Any) -> Distribution:
        df = self.df - self._width + 1
        inflation = (1 + 1 / self.kappa) / df
        if self._width == 1:
            return stats.t(df, self.mean[..., 0], np.sqrt(inflation * self.scale[..., 0, 0]))
        return MultivariateT(df, self.mean, np.linalg.cholesky(inflation * self.scale))

    def _logpdf(self, unknowns: Unknowns) -> Floats:
        valid = is_covariance(unknowns["cov"])
        factor = np.linalg.cholesky(np.where(valid[..., None, None], unknowns["cov"], self.scale))
        trace = np.sum(np.linalg.solve(factor, np.linalg.cholesky(self.scale)) ** 2, axis=(-2, -1))
        of_cov = -((self.df + self._width + 1) * log_determinant(factor) + trace) / 2
        of_mu = multivariate_normal_logpdf(unknowns["mu"], self.mean, factor / np.sqrt(self.kappa))
        of_mu_normaliser = self._width / 2 * np.log(2 * np.pi / self.kappa)
        return np.where(valid, of_cov + of_mu + of_mu_normaliser - self._log_normaliser(), -np.inf)

    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        # Bartlett's decomposition, taken from the last column up so that cov's factor is lower.
        width, diagonal = self._width, np.arange(self._width)
        bartlett = np.tril(rng.standard_normal((*size, width, width)), k=-1)
        degrees = np.asarray(self.df)[..., None] - diagonal[::-1]
        chi_square = np.maximum(rng.chisquare(degrees, (*size, width)), _SMALLEST_CHI_SQUARE)
        bartlett[..., diagonal, diagonal] = np.sqrt(chi_square)
        factor = np.linalg.cholesky(self.scale) @ np.linalg.inv(bartlett)
        noise = rng.standard_normal((*size, width)) / np.sqrt(self.kappa)[..., None]
        return {"mu": self.mean + np.matvec(factor, noise), "cov": factor @ factor.mT}

    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((*facts.shape[:-1], self._width))
        return unknowns["mu"] + np.matvec(np.linalg.cholesky(unknowns["cov"]), noise)

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        return multivariate_normal_logpdf(rows, unknowns["mu"], np.linalg.cholesky(unknowns["cov"]))
