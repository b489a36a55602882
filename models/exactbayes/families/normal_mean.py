"""A Normal mean, with the noise known."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats

from .._arguments import finite, positive
from .._data import read_table
from .._moments import centre, column_means
from .._types import Data, Distribution, Floats, Unknowns
from .conjugate import Conjugate, Shape
from .gamma import normal_logpdf


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NormalMean(Conjugate):
    """mu ~ Normal(mean, sd), and y ~ Normal(mu, noise_sd). Both spreads are standard deviations.

    The posterior mean lies between the prior's and the data's, weighted by their precisions.

    >>> import exactbayes as eb
    >>> eb.NormalMean(mean=0, sd=2, noise_sd=2).update([3, 4, 5])
    NormalMean(mean=3, sd=1, noise_sd=2)
    """

    mean: float
    sd: float
    noise_sd: float

    _unknowns: ClassVar = {"mu": ()}

    def __post_init__(self) -> None:
        self._set(
            mean=finite("mean", self.mean),
            sd=positive("sd", self.sd),
            noise_sd=positive("noise_sd", self.noise_sd),
        )

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior around the data's mean. It needs ``noise_sd``."""
        if "noise_sd" not in overrides:
            raise TypeError(
                "The data cannot tell a known noise: use NormalMean.for_data(y, noise_sd=...), "
                "or NormalGamma to learn it."
            )
        table = read_table(y, width=1)
        mean = column_means(table, "Pass mean, sd and noise_sd to NormalMean.")[0]
        spread = max(float(table.values.std()), positive("noise_sd", overrides["noise_sd"]))
        return cls(**{"mean": mean, "sd": 10 * spread, "columns": table.columns} | overrides)

    def _updated(self, rows: Floats) -> Self:
        prior_worth = (self.noise_sd / self.sd) ** 2
        worth = prior_worth + len(rows)
        mean = centre(rows[:, 0])[0]
        return self._replace(
            mean=(prior_worth * self.mean + len(rows) * mean) / worth,
            sd=self.noise_sd / np.sqrt(worth),
        )

    def _log_evidence(self, rows: Floats) -> float:
        n, (mean, deviations) = len(rows), centre(rows[:, 0])
        # The mean and the deviations from it are independent.
        of_mean = normal_logpdf(mean, self.mean, 1 / (self.sd**2 + self.noise_sd**2 / n))
        of_deviations = normal_logpdf(deviations, 0, self.noise_sd**-2).sum()
        return float(of_mean + of_deviations - normal_logpdf(0, 0, n / self.noise_sd**2))

    def _marginals(self) -> dict[str, Distribution]:
        return {"mu": stats.norm(self.mean, self.sd)}

    def _predictive(self, **facts: Any) -> Distribution:
        return stats.norm(self.mean, np.hypot(self.sd, self.noise_sd))

    def _logpdf(self, unknowns: Unknowns) -> Floats:
        return normal_logpdf(unknowns["mu"], self.mean, self.sd**-2)

    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"mu": self.mean + self.sd * rng.standard_normal(size)}

    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Floats:
        return unknowns["mu"] + self.noise_sd * rng.standard_normal(facts.shape[:-1])

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        return normal_logpdf(rows[..., 0], unknowns["mu"], self.noise_sd**-2)
