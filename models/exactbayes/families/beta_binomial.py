"""A chance of success."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._core.arguments import positive
from .._core.data import read_column, read_per_row, require_counts
from .._core.observations import Observations, RowData
from .._core.types import Data, Distribution, Floats, Unknowns
from .._numerics import stable
from .._numerics.predictive import DiscretePredictive
from .._numerics.special import log_beta_gain, log_choose
from .conjugate import Conjugate
from .contract import Family, Shape, Shrinkage, family_of
from .density_blocks import ColumnBlocks, one_column
from .statistics import Sums


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BetaBinomial(Conjugate):
    """The conjugate prior for a probability of success.

    p ~ Beta(a, b), and y ~ Binomial(trials, p). Pass ``trials=`` with ``y``: one whole number, or
    one for each row. It is 1 if left out.

    Parameters
    ----------
    a, b : float
        Positive. They act as successes and failures already seen.
    columns : sequence, optional
        The names of the data's columns. By default, those of the first table seen.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.BetaBinomial(a=1, b=2).update([7, 4], trials=[9, 5])
    BetaBinomial(a=12, b=5)
    """

    a: float
    b: float

    def __post_init__(self) -> None:
        self._set(a=positive("a", self.a), b=positive("b", self.b))

    if TYPE_CHECKING:

        def predictive(self, **row_data: Data) -> DiscretePredictive: ...

    @classmethod
    def for_data(cls, y: Data, trials: Data = None, **overrides: Any) -> Self:
        """The uniform prior, since a probability has no scale for the data to set.

        Parameters
        ----------
        y : array-like
            The data. Rows are observations.
        trials : int or array-like, optional
            The number of trials, for all rows or for each. By default, 1.
        **overrides
            Hyperparameters to set yourself, in place of the defaults.

        Returns
        -------
        BetaBinomial
            A prior, not yet updated with ``y``.
        """
        columns = family_of(cls(a=1, b=1)).read(y, trials=trials).columns
        values: dict[str, Any] = {"a": 1.0, "b": 1.0, "columns": columns} | overrides
        return cls(**values)


@family_of.register(BetaBinomial)
class BetaBinomialFamily(Family[BetaBinomial]):
    unknowns: ClassVar = {"p": ()}
    chosen_by = "trials"
    row_data_names = ("trials",)
    discrete = mixture_base = True

    def read(self, y: Data, **row_data: Data) -> Observations:
        table, given = super().read(y, **row_data).table, row_data.get("trials")
        successes = require_counts(table.values[:, 0], table.describe(0))
        trials = read_per_row(1 if given is None else given, table, "trials")
        above = successes > require_counts(trials, "trials")
        if above.any():
            first = int(above.argmax())
            raise ValueError(
                f"The count {successes[first]:.0f} at position {first} of {table.describe(0)} is "
                f"above its trials, {trials[first]:.0f}." + " Pass trials=." * (given is None)
            )
        return Observations.of(table, trials=trials)

    def statistics(self, data: Observations) -> Sums:
        return Sums.of(data.y[..., 0], data.row_data["trials"])

    def posterior(self, statistics: Sums) -> Self:
        """a′ = a + the successes, and b′ = b + the failures."""
        successes, trials = statistics.total, statistics.count
        return self.replace(a=self.prior.a + successes, b=self.prior.b + (trials - successes))

    def shrinkage(self, statistics: Sums) -> Shrinkage:
        successes, trials = statistics.total, statistics.count
        return Shrinkage("p", successes / trials, trials / (self.prior.a + self.prior.b + trials))

    def log_evidence(self, data: Observations) -> float:
        seen = self.statistics(data)
        gain = log_beta_gain(self.prior.a, self.prior.b, seen.total, seen.count - seen.total)
        return gain + log_choose(data.row_data["trials"], data.y[:, 0]).sum()

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        y, trials, p = data.y[..., 0], data.row_data["trials"], unknowns["p"]
        return log_choose(trials, y) + special.xlogy(y, p) + special.xlog1py(trials - y, -p)

    def logpdf(self, unknowns: Unknowns) -> Floats:
        return stable.beta.logpdf(unknowns["p"], self.prior.a, self.prior.b)

    def marginals(self) -> dict[str, Distribution]:
        return {"p": stable.beta(self.prior.a, self.prior.b)}

    def predictive(self, **row_data: Any) -> Distribution:
        given = 1 if row_data.get("trials") is None else row_data["trials"]
        trials = require_counts(read_column(given, "trials"), "trials").astype(int)
        return stable.betabinom(trials if np.ndim(given) else trials[0], self.prior.a, self.prior.b)

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        # Small a and b give draws that round to 0 or 1, where the density is infinite.
        p = rng.beta(self.prior.a, self.prior.b, size)
        return {"p": np.clip(p, 1e-300, np.nextafter(1, 0))}

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        return rng.binomial(row_data["trials"].astype(int), unknowns["p"])

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        return one_column(stats.binom(row_data.get("trials", 1), unknowns["p"]))
