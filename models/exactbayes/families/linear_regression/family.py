"""The mathematics of a linear regression. R stands for the triangular root of ``kappa``."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import stats

from ..._core.data import Table, column_labels, pair_rows, read_table
from ..._core.observations import Observations, RowData
from ..._core.summaries.outliers import tamed
from ..._core.types import Data, Distribution, Floats, Unknowns
from ..._numerics.special import log_gamma_gain
from ..contract import Family, Shape, family_of
from ..density_blocks import ColumnBlocks, one_column
from ..gamma import draw_gamma, gamma, normal_logpdf, precision_marginals
from . import least_squares
from .covariates import (
    coefficient_labels,
    describe,
    design,
    is_one_row,
    read_covariates,
    require_distinct,
    without_other_columns,
)
from .defaults import default_fields
from .least_squares import CrossProducts, log_determinant, root_of
from .prior import LinearRegression


@family_of.register(LinearRegression)
class LinearRegressionFamily(Family[LinearRegression]):
    unknowns: ClassVar = {"beta": ("coefficient",), "precision": ()}
    chosen_by = "X"
    row_data_names = ("X",)
    row_data_dims: ClassVar = {"X": ("covariate",)}
    mixture_base = takes_rounding = True
    learnable = ("kappa", "rate")

    @property
    def root(self) -> Floats:
        if self.prior._root is None:
            raise ValueError(
                f"{self.prior!r} does not know its coefficients until it has seen X. Update it, or "
                "name them with covariates=[...]."
            )
        return self.prior._root

    @cached_property
    def inverse_root(self) -> Floats:
        """R⁻¹, so that beta = mean + sigma R⁻¹ z for standard Normal z."""
        return np.linalg.inv(self.root)

    @property
    def proper(self) -> bool:
        positive = np.all(self.prior.shape > 0) and np.all(self.prior.rate > 0)
        return bool(positive and (self._width is None or least_squares.is_regular(self.root).all()))

    @property
    def coords(self) -> dict[str, list[Hashable]]:
        prior, width = self.prior, self.root.shape[-1] - self.prior.intercept
        labels: list[Hashable] = [
            str(label) for label in coefficient_labels(prior.covariates, width, prior.intercept)
        ]
        return {"coefficient": labels, "covariate": labels[prior.intercept :]}

    def arrays(self) -> dict[str, Any]:
        """Here ``kappa`` is the matrix's first element, and the rest is in proportion to it."""
        prior, first = self.prior, self.root[..., :1, :1]
        arrays = {"kappa": first[..., 0, 0] ** 2, "unit_root": self.root / first}
        return arrays | {"mean": prior.mean, "shape": prior.shape, "rate": prior.rate}

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        fields = dict(arrays)
        first = np.sqrt(fields.pop("kappa"))[..., None, None]
        return self.with_root(first * fields.pop("unit_root"), **fields)

    def with_root(self, root: Floats, **fields: Any) -> Self:
        return self.replace(**fields, kappa=root.mT @ root, _root=root)

    # Reading X.

    def adapted(self, row_data: Mapping[str, Data]) -> Self:
        """With as many coefficients as ``X`` asks for, and with its names."""
        prior = self.prior
        if prior.covariates is not None:
            return self
        table = read_covariates(row_data.get("X"), self._width)
        names, size = table.columns, prior.intercept + table.width
        require_distinct(coefficient_labels(names, table.width, prior.intercept))
        if self._width is not None:
            return self.replace(covariates=names)
        # The flat prior is the limit in which each coefficient uses up a degree of freedom.
        return self.replace(
            mean=np.full(size, prior.mean),
            kappa=prior.kappa * np.eye(size),
            shape=prior.shape if prior.kappa > 0 else -size / 2,
            covariates=names,
            _root=np.sqrt(prior.kappa) * np.eye(size),
        )

    def read(self, y: Data, **row_data: Data) -> Observations:
        table, X = super().read(y, **row_data).table, row_data.get("X")
        covariates = read_covariates(X, self._width, self.prior.covariates)
        return Observations.of(table, X=pair_rows(covariates, table, "X"))

    def read_row_data(self, n: int, **row_data: Data) -> RowData:
        X = self.tidy_row_data(row_data)["X"] if n or row_data else np.empty((0, self._width or 1))
        rows = self.values_of(X)
        if rows.ndim > 1 and len(rows) != n:
            raise ValueError(f"X has {len(rows):,} rows, but {n:,} are needed.")
        return {"X": np.broadcast_to(rows, (n, rows.shape[-1])).copy()}

    def tidy_row_data(self, row_data: Mapping[str, Data]) -> dict[str, Data]:
        """A dict if one row serves for all, and otherwise a table of the covariates alone."""
        self.refuse_other_row_data(dict(row_data))
        names = self.prior.covariates
        X = without_other_columns(row_data.get("X"), names)
        table = read_covariates(X, self._width, names)
        labels = column_labels(names, table.width)
        if is_one_row(X, self._width, names):
            return {"X": dict(zip(labels, table.values[0], strict=True))}
        frame = pd.DataFrame(table.values, table.index, labels)
        return {"X": frame if table.indexed else table.values}

    def require_proper(self, wanted: str) -> None:
        if self.proper:
            return
        prior = self.prior
        if prior.shape <= 0:
            cause = "It needs more rows than coefficients."
        elif least_squares.is_regular(self.root):
            cause = "The line passes through every row, which leaves no noise to learn from."
        else:
            at = least_squares.first_dependent(self.root) - prior.intercept
            before = "the intercept and " * prior.intercept + "the columns before it"
            cause = (
                f"The data cannot tell the effect of {describe(prior.covariates, at)} "
                f"from those of {before}: it is constant, or collinear with them. Leave it out."
            )
        raise ValueError(
            f"This LinearRegression is improper, so it has no {wanted}. {cause} "
            "LinearRegression.for_data gives a proper prior."
        )

    # The formulas.

    def statistics(self, data: Observations) -> CrossProducts:
        values = np.concatenate([design(data.row_data["X"], self.prior.intercept), data.y], axis=-1)
        return CrossProducts.of(values, self.prior.intercept)

    def posterior(self, statistics: CrossProducts) -> Self:
        """kappa′ = kappa + XᵀX, mean′ = kappa′⁻¹ (kappa mean + Xᵀy), shape′ = shape + n / 2, and

        rate′ = rate + (‖y − X mean′‖² + ‖R (mean′ − mean)‖²) / 2.
        """
        prior, (root, step, squares) = self.prior, self._least_squares(statistics)
        shape, rate = prior.shape + statistics.count / 2, prior.rate + squares / 2
        return self.with_root(root, mean=prior.mean + step, shape=shape, rate=rate)

    def log_evidence(self, data: Observations) -> float:
        n, (root, _, squares) = len(data), self._least_squares(self.statistics(data))
        gain = log_gamma_gain(self.prior.shape, self.prior.rate, n / 2, squares / 2)
        of_beta = log_determinant(self.root) - log_determinant(root)
        return float(gain + of_beta - n / 2 * np.log(2 * np.pi))

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        line = self.height(unknowns["beta"], data.row_data["X"])
        each = normal_logpdf(data.y[..., 0], line, unknowns["precision"])
        return np.where(data.gaps[..., 0], 0, each)

    def logpdf(self, unknowns: Unknowns) -> Floats:
        prior, outside = self.prior, unknowns["precision"] <= 0
        precision = np.where(outside, 1, unknowns["precision"])
        of_beta = normal_logpdf(self.whitened(unknowns["beta"]), 0, precision[..., None]).sum(-1)
        joint = gamma(prior.shape, prior.rate).logpdf(precision) + of_beta
        return np.where(outside, -np.inf, joint + log_determinant(self.root))

    def marginals(self) -> dict[str, Distribution]:
        # In a batch, those that are still improper get NaN.
        prior, regular = self.prior, least_squares.is_regular(self.root)
        rate = np.where(regular & (prior.rate > 0) & (prior.shape > 0), prior.rate, np.nan)[()]
        inverse = np.linalg.inv(least_squares.or_identity(self.root, regular))
        noise = np.sqrt(rate / prior.shape)[..., None]
        df = 2 * np.asarray(prior.shape)[..., None] if regular.ndim else 2 * prior.shape
        beta = stats.t(df, prior.mean, noise * np.linalg.vector_norm(inverse, axis=-1))
        return {"beta": beta} | precision_marginals(prior.shape, rate)

    def predictive(self, **row_data: Any) -> Distribution:
        return self.line(row_data["X"], noise=1)

    def line(self, X: Any, noise: float = 0) -> Distribution:
        """t(2 shape, x · mean, √(rate / shape × (noise + ‖x R⁻¹‖²))), for each row x."""
        prior, X = self.prior, self.values_of(X)
        leverage = least_squares.leverage(self.root, design(X, prior.intercept))
        scale = np.sqrt(prior.rate / prior.shape * (noise + leverage))
        return stats.t(2 * prior.shape, self.height(prior.mean, X), scale)

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        precision = draw_gamma(self.prior.shape, self.prior.rate, size, rng)
        z = rng.standard_normal((*size, self.root.shape[-1], 1))
        step = (self.inverse_root @ z)[..., 0] / np.sqrt(precision)[..., None]
        return {"beta": self.prior.mean + step, "precision": precision}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        noise = rng.standard_normal(n) / np.sqrt(unknowns["precision"])
        return self.height(unknowns["beta"], row_data["X"]) + noise

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        line = self.height(unknowns["beta"], row_data["X"])
        return one_column(stats.norm(line, unknowns["precision"] ** -0.5))

    @classmethod
    def default_base(
        cls, kind: Any, y: Table, row_data: dict[str, Data], learnt: bool, given: dict[str, Any]
    ) -> Any:
        """Lines as steep as the spreads of ``y`` and ``X`` allow, with a small share of noise."""
        covariates = read_covariates(row_data.get("X"), names=given.get("covariates"))
        known = ~np.isnan(y.values[:, 0])
        # One wild covariate would flatten every line, and one wild y would blur them.
        rows = _pulled_in(pair_rows(covariates, y, "X")[known])
        bulk = read_table(_pulled_in(y.values[known]), columns=y.columns)
        # A learnt base starts from a fifth of the variance of y, as for clusters without X.
        worth, share = (0.2, 0.2) if learnt else (0.02, 0.02)
        given = {"shape": 1.5, "covariates": covariates.columns} | given
        return kind(**default_fields(bulk, rows, given, worth, share))

    def height(self, beta: Floats, X: Floats) -> Floats:
        """X beta, broadcasting the leading axes of both."""
        return np.vecdot(beta, design(X, self.prior.intercept))

    def whitened(self, beta: Floats) -> Floats:
        """R (beta − mean), whose elements are independent Normal(0, sigma) given sigma."""
        return (self.root @ (beta - self.prior.mean)[..., None])[..., 0]

    @property
    def _width(self) -> int | None:
        """The number of covariates, once it is known."""
        return None if self.prior._root is None else self.root.shape[-1] - self.prior.intercept

    def _least_squares(self, seen: CrossProducts) -> tuple[Floats, Floats, Floats]:
        """The data's residuals from the prior's line, with the prior as further rows.

        Returns the new root, the change in the mean, and the sum of squares that is left.
        """
        of_data, of_prior = seen.root.copy(), np.zeros_like(seen.root[..., 1:, :])
        of_data[..., -1] -= of_data[..., :-1] @ self.prior.mean
        of_prior[..., :-1] = self.root
        both = root_of(of_data, of_prior)
        step, left = least_squares.solve(both[..., :-1, :-1], both[..., :-1, -1])
        return both[..., :-1, :-1], step, left + both[..., -1, -1] ** 2

    @staticmethod
    def values_of(X: Any) -> Floats:
        """Of an ``X`` that is tidy."""
        return np.asarray(list(X.values()) if isinstance(X, Mapping) else X, dtype=float)


def _pulled_in(values: Floats) -> Floats:
    """Each column within the range of its tame values, unless that would leave it constant."""
    bulks = (tamed(column[:, None]) for column in values.T)
    lowest, highest = np.transpose([(bulk.min(), bulk.max()) for bulk in bulks])
    return np.where(lowest < highest, values.clip(lowest, highest), values)
