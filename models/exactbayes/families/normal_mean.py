"""A Normal mean, with the noise known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import stats

from .._core.arguments import finite, finite_array, positive
from .._core.data import Table, read_per_row, read_table
from .._core.observations import Observations, RowData
from .._core.summaries.moments import column_means
from .._core.types import Data, Distribution, Floats, Unknowns
from .._core.value import with_fields
from .._numerics.predictive import ContinuousPredictive
from .conjugate import Conjugate
from .contract import Family, Shape, Shrinkage, family_of
from .density_blocks import ColumnBlocks, one_column
from .gamma import normal_logpdf
from .statistics import Statistics

#: A standard error is squared and inverted, so it must lie between these.
_SMALLEST_SE, _LARGEST_SE = 1e-150, 1e150


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalMean(Conjugate):
    """The conjugate prior for the mean of Normal data whose noise is known.

    mu ~ Normal(mean, sd), and y ~ Normal(mu, noise_sd). The posterior mean lies between the prior's
    and the data's, weighted by their precisions.

    Parameters
    ----------
    mean, sd : float
        The prior mean and standard deviation of mu.
    noise_sd : float, optional
        The standard deviation of an observation. Leave it out if you pass ``se=`` with ``y``, which
        gives each row its own.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.NormalMean(mean=0, sd=2, noise_sd=2).update([3, 4, 5])
    NormalMean(mean=3, sd=1, noise_sd=2)
    >>> eb.NormalMean(mean=0, sd=6).update([6, 3], se=[3, 3])
    NormalMean(mean=4, sd=2)
    """

    mean: float
    sd: float
    noise_sd: Any = None

    def __post_init__(self) -> None:
        self._set(mean=finite("mean", self.mean), sd=positive("sd", self.sd))
        if self.noise_sd is not None:
            self._set(noise_sd=positive("noise_sd", self.noise_sd))

    if TYPE_CHECKING:

        def predictive(self, **row_data: Data) -> ContinuousPredictive: ...

    @classmethod
    def for_data(cls, y: Data, se: Data = None, **overrides: Any) -> Self:
        """A weak prior around the data's mean. It needs ``noise_sd`` or ``se``.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        se : float or array-like, optional
            Each row's known standard error, in place of ``noise_sd``.
        **overrides
            Hyperparameters to set yourself, in place of the defaults.

        Returns
        -------
        NormalMean
            A prior, not yet updated with ``y``.
        """
        if se is None and overrides.get("noise_sd") is None:
            raise TypeError(
                "NormalMean takes the noise as known. Give it, as in NormalMean.for_data(y, "
                "noise_sd=...) or as se= for each row, or use NormalGamma to learn it."
            )
        table = read_table(y, width=1)
        mean = column_means(table, "Pass mean, sd and noise_sd to NormalMean.")[0]
        if se is None:
            noise = positive("noise_sd", overrides["noise_sd"])
        else:
            noise = float(np.median(_read_se(se, table)))
        spread = max(float(table.values.std()), noise)
        return cls(**{"mean": mean, "sd": 10 * spread, "columns": table.columns} | overrides)

    def update(self, y: Data, **row_data: Data) -> Self:
        # It keeps noise_sd for later rows, even if these had their own errors.
        return with_fields(super().update(y, **row_data), noise_sd=self.noise_sd)

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in super()._fields().items() if value is not None}


@dataclass(frozen=True, eq=False)
class WeightedMean(Statistics):
    """``count`` is the total weight."""

    mean: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Self:
        total = weights.sum(axis=0)
        if len(values) == 0:
            return cls(total, total)
        # Measured from the heaviest value, data far from zero keep their digits.
        origin = np.take_along_axis(values, weights.argmax(axis=0)[None], axis=0)[0]
        return cls(total, origin + np.sum(weights / total * (values - origin), axis=0))

    def merge(self, other: Self) -> Self:
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1)
        return type(self)(count, self.mean + share * (other.mean - self.mean))


@family_of.register(NormalMean)
class NormalMeanFamily(Family[NormalMean]):
    """A row's weight is (unit / its noise sd)², where the unit is ``noise_sd``, or else 1."""

    unknowns: ClassVar = {"mu": ()}
    chosen_by = "se"
    mixture_base = takes_rounding = True

    @property
    def row_data_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("se",) if self.prior.noise_sd is None else ()

    @property
    def unit(self) -> Any:
        return 1.0 if self.prior.noise_sd is None else self.prior.noise_sd

    @property
    def worth(self) -> Any:
        """The prior's own weight."""
        return (self.unit / self.prior.sd) ** 2

    def adapted(self, row_data: Mapping[str, Data]) -> Self:
        return self if row_data.get("se") is None else self.replace(noise_sd=None)

    def refuse_other_row_data(self, row_data: dict[str, Data]) -> None:
        unset = row_data.get("se") is None
        super().refuse_other_row_data({n: v for n, v in row_data.items() if n != "se" or not unset})

    def read(self, y: Data, **row_data: Data) -> Observations:
        data = super().read(y, **row_data)
        if not self.row_data_names:
            return data
        return Observations.of(data.table, se=_read_se(self.noise(row_data), data.table))

    def read_row_data(self, n: int, **row_data: Data) -> RowData:
        """A new row may have ``se=0``, and is then its true value."""
        self.refuse_other_row_data(row_data)
        if not self.row_data_names:
            return {}
        se = self.noise(row_data) if n else 0
        return {"se": _read_se(se, read_table(np.zeros(n)), allow_zero=True)}

    def noise(self, row_data: Mapping[str, Data]) -> Any:
        """Each row's sd."""
        noise = self.prior.noise_sd if row_data.get("se") is None else row_data["se"]
        if noise is None:
            raise TypeError(
                "This NormalMean has no noise_sd, so it needs se=, each row's standard error. To "
                "predict a true value without its error, pass se=0."
            )
        return noise

    def statistics(self, data: Observations) -> WeightedMean:
        y = data.y[..., 0]
        return WeightedMean.of(
            y, np.broadcast_to(self.unit / self.noise(data.row_data), y.shape) ** 2
        )

    def posterior(self, statistics: WeightedMean) -> Self:
        """The prior is worth m = (unit / sd)², and the rows w, with the weighted mean ȳ. So

        mean′ = (m mean + w ȳ) / (m + w), and sd′ = unit / √(m + w).
        """
        worth = self.worth + statistics.count
        mean = (self.worth * self.prior.mean + statistics.count * statistics.mean) / worth
        return self.replace(mean=mean, sd=self.unit / np.sqrt(worth))

    def shrinkage(self, statistics: WeightedMean) -> Shrinkage:
        return Shrinkage("mu", statistics.mean, statistics.count / (self.worth + statistics.count))

    def log_evidence(self, data: Observations) -> float:
        """ȳ ~ Normal(mean, √(sd² + unit² / w)), independently of the deviations from ȳ."""
        prior, seen = self.prior, self.statistics(data)
        of_mean_alone = self.unit**2 / seen.count
        of_mean = normal_logpdf(seen.mean, prior.mean, 1 / (prior.sd**2 + of_mean_alone))
        # Deviations from one of the values are exact, and so is what is left of their mean.
        noise = np.broadcast_to(self.noise(data.row_data), len(data))
        gaps = data.y[:, 0] - data.y[noise.argmin(), 0]
        centre = WeightedMean.of(gaps, (self.unit / noise) ** 2).mean
        of_rows = normal_logpdf(gaps, centre, noise**-2).sum()
        return float(of_mean + of_rows + np.log(2 * np.pi * of_mean_alone) / 2)

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        if not np.all(noise := self.noise(data.row_data)):
            raise ValueError("With se=0 a row is one of the clusters' means, and has no density.")
        each = normal_logpdf(data.y[..., 0], unknowns["mu"], noise**-2)
        return np.where(data.gaps[..., 0], 0, each)

    def logpdf(self, unknowns: Unknowns) -> Floats:
        return normal_logpdf(unknowns["mu"], self.prior.mean, self.prior.sd**-2)

    def marginals(self) -> dict[str, Distribution]:
        return {"mu": stats.norm(self.prior.mean, self.prior.sd)}

    def predictive(self, **row_data: Any) -> Distribution:
        noise = finite_array("se", self.noise(row_data))
        if (noise < 0).any():
            raise ValueError(f"se must not be negative, got {noise}.")
        return stats.norm(self.prior.mean, np.hypot(self.prior.sd, noise))

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"mu": self.prior.mean + self.prior.sd * rng.standard_normal(size)}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        return unknowns["mu"] + self.noise(row_data) * rng.standard_normal(n)

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        return one_column(stats.norm(unknowns["mu"], self.noise(row_data)))

    @classmethod
    def default_base(
        cls, kind: Any, y: Table, row_data: dict[str, Data], learnt: bool, given: dict[str, Any]
    ) -> Any:
        """With ``se``, the true values spread twice as widely as the estimates.

        A much wider base would make a new cluster so costly that all the rows were pooled.
        """
        if row_data.get("se") is None:
            return super().default_base(kind, y, row_data, learnt, given)
        family = cls(kind(mean=0, sd=1))
        as_given = Observations.of(y).frame() if y.indexed else y.values
        data = family.informative(family.read(as_given, se=row_data["se"], missing="impute"))
        errors = data.row_data["se"]
        # A row with a huge error says nothing of the spread, and a precise one no more than most.
        weights = np.minimum(np.median(errors) / errors, 1) ** 2
        mean = np.average(data.y[:, 0], weights=weights)
        spread = np.sqrt(np.average((data.y[:, 0] - mean) ** 2, weights=weights))
        values = {"mean": mean, "sd": 2 * max(spread, np.median(errors)), "columns": y.columns}
        return kind(**values | given)


def _read_se(values: Data, table: Table, allow_zero: bool = False) -> Floats:
    se = read_per_row(values, table, "se")
    if (wrong := ((se < _SMALLEST_SE) | (se > _LARGEST_SE)) & ~((se == 0) & allow_zero)).any():
        first = int(wrong.argmax())
        raise ValueError(
            f"se must be positive, from {_SMALLEST_SE:g} to {_LARGEST_SE:g}: position {first} is "
            f"{se[first]:g}."
        )
    return se
