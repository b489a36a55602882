"""A Normal precision, with the mean known."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats

from .._arguments import finite, positive
from .._data import read_table
from .._types import Data, Distribution, Floats, Unknowns
from .conjugate import Conjugate, Shape
from .gamma import draw_gamma, gamma, gamma_log_normaliser, normal_logpdf, precision_marginals


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GammaPrecision(Conjugate):
    """precision ~ Gamma(shape, rate), and y ~ Normal(known_mean, 1/√precision).

    The prior is worth ``2 * shape`` observations whose variance is ``rate / shape``.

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

    _unknowns: ClassVar = {"precision": ()}

    def __post_init__(self) -> None:
        self._set(
            shape=positive("shape", self.shape),
            rate=positive("rate", self.rate),
            known_mean=finite("known_mean", self.known_mean),
        )

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A prior worth two observations as spread as the data. It needs ``known_mean``."""
        if "known_mean" not in overrides:
            raise TypeError(
                "The data cannot tell a known mean: use GammaPrecision.for_data(y, "
                "known_mean=...), or NormalGamma to learn it."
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

    def _updated(self, rows: Floats) -> Self:
        squares = np.sum((rows - self.known_mean) ** 2)
        return self._replace(shape=self.shape + len(rows) / 2, rate=self.rate + squares / 2)

    def _log_evidence(self, rows: Floats) -> float:
        after = self._updated(rows)
        return (
            gamma_log_normaliser(after.shape, after.rate)
            - gamma_log_normaliser(self.shape, self.rate)
            - len(rows) / 2 * np.log(2 * np.pi)
        )

    def _marginals(self) -> dict[str, Distribution]:
        return precision_marginals(self.shape, self.rate)

    def _predictive(self, **facts: Any) -> Distribution:
        return stats.t(2 * self.shape, self.known_mean, np.sqrt(self.rate / self.shape))

    def _logpdf(self, unknowns: Unknowns) -> Floats:
        return gamma(self.shape, self.rate).logpdf(unknowns["precision"])

    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"precision": draw_gamma(self.shape, self.rate, size, rng)}

    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal(facts.shape[:-1])
        return self.known_mean + noise / np.sqrt(unknowns["precision"])

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        return normal_logpdf(rows[..., 0], self.known_mean, unknowns["precision"])
