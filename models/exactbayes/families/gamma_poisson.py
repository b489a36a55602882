"""A Poisson rate."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._core.arguments import positive, positive_array
from .._core.data import read_per_row, require_counts
from .._core.observations import Observations, RowData
from .._core.summaries.moments import column_means
from .._core.types import Data, Distribution, Floats, Unknowns
from .._numerics import stable
from .._numerics.predictive import DiscretePredictive
from .._numerics.special import log_gamma_gain
from .conjugate import Conjugate
from .contract import Family, Shape, Shrinkage, family_of
from .density_blocks import ColumnBlocks, one_column
from .gamma import draw_gamma, gamma
from .statistics import Sums


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GammaPoisson(Conjugate):
    """The conjugate prior for a rate of events.

    lam ~ Gamma(shape, rate), and y ~ Poisson(lam × exposure). Pass ``exposure=`` with ``y``: one
    positive number, or one for each row. It is 1 if left out.

    Parameters
    ----------
    shape, rate : float
        Positive. They act as ``shape`` events already seen in an exposure of ``rate``.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.GammaPoisson(shape=2, rate=1).update([3, 0, 7], exposure=[1, 0.5, 2])
    GammaPoisson(shape=12, rate=4.5)
    """

    shape: float
    rate: float

    def __post_init__(self) -> None:
        self._set(shape=positive("shape", self.shape), rate=positive("rate", self.rate))

    if TYPE_CHECKING:

        def predictive(self, **row_data: Data) -> DiscretePredictive: ...

    @classmethod
    def for_data(cls, y: Data, exposure: Data = None, **overrides: Any) -> Self:
        """A prior worth one event, around the data's overall rate.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        exposure : float or array-like, optional
            The time or size over which events were counted, for all rows or for each. By default,
            1.
        **overrides
            Hyperparameters to set yourself, in place of the defaults.

        Returns
        -------
        GammaPoisson
            A prior, not yet updated with ``y``.
        """
        data = family_of(cls(shape=1, rate=1)).read(y, exposure=exposure)
        values: dict[str, Any] = {"shape": 1.0, "columns": data.columns} | overrides
        if "rate" not in values:
            column_means(data.table, "Pass rate.")
            events, exposed = data.y.sum(), data.row_data["exposure"].sum()
            values["rate"] = positive("shape", values["shape"]) * exposed / max(events, 1)
        return cls(**values)


@family_of.register(GammaPoisson)
class GammaPoissonFamily(Family[GammaPoisson]):
    unknowns: ClassVar = {"lam": ()}
    row_data_names = ("exposure",)
    chosen_by = scaled_by = "exposure"
    discrete = mixture_base = True

    def read(self, y: Data, **row_data: Data) -> Observations:
        table, given = super().read(y, **row_data).table, row_data.get("exposure")
        exposure = read_per_row(1 if given is None else given, table, "exposure")
        if (exposure <= 0).any():
            first = int((exposure <= 0).argmax())
            raise ValueError(f"exposure must be positive: position {first} is {exposure[first]:g}.")
        require_counts(table.values[:, 0], table.describe(0))
        return Observations.of(table, exposure=exposure)

    def statistics(self, data: Observations) -> Sums:
        return Sums.of(data.y[..., 0], data.row_data["exposure"])

    def posterior(self, statistics: Sums) -> Self:
        """shape′ = shape + Σ y, and rate′ = rate + Σ exposure."""
        shape, rate = self.prior.shape, self.prior.rate
        return self.replace(shape=shape + statistics.total, rate=rate + statistics.count)

    def shrinkage(self, statistics: Sums) -> Shrinkage:
        events, exposure = statistics.total, statistics.count
        return Shrinkage("lam", events / exposure, exposure / (self.prior.rate + exposure))

    def log_evidence(self, data: Observations) -> float:
        y, seen = data.y[:, 0], self.statistics(data)
        gain = log_gamma_gain(self.prior.shape, self.prior.rate, seen.total, seen.count)
        return gain + np.sum(y * np.log(data.row_data["exposure"]) - special.gammaln(y + 1))

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        y, expected = data.y[..., 0], unknowns["lam"] * data.row_data["exposure"]
        return special.xlogy(y, expected) - expected - special.gammaln(y + 1)

    def logpdf(self, unknowns: Unknowns) -> Floats:
        return self.marginals()["lam"].logpdf(unknowns["lam"])

    def marginals(self) -> dict[str, Distribution]:
        return {"lam": gamma(self.prior.shape, self.prior.rate)}

    def predictive(self, **row_data: Any) -> Distribution:
        given = row_data.get("exposure")
        exposure = positive_array("exposure", 1 if given is None else given)
        return stable.negative_binomial(self.prior.shape, self.prior.rate / exposure)

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"lam": draw_gamma(self.prior.shape, self.prior.rate, size, rng)}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        return rng.poisson(unknowns["lam"] * row_data["exposure"])

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        return one_column(stats.poisson(unknowns["lam"] * row_data.get("exposure", 1)))
