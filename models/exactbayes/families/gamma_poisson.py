"""A Poisson rate."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._arguments import positive, positive_array
from .._data import Table, read_per_row, require_counts
from .._moments import column_means
from .._types import Data, Distribution, Floats, Unknowns
from .conjugate import Conjugate, Shape
from .gamma import draw_gamma, gamma, gamma_log_normaliser


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GammaPoisson(Conjugate):
    """lam ~ Gamma(shape, rate), and y ~ Poisson(lam × exposure).

    ``exposure`` stands beside ``y``: one positive number or one a row, and 1 if left out.

    >>> import exactbayes as eb
    >>> eb.GammaPoisson(shape=2, rate=1).update([3, 0, 7], exposure=[1, 0.5, 2])
    GammaPoisson(shape=12, rate=4.5)
    """

    shape: float
    rate: float

    _unknowns: ClassVar = {"lam": ()}
    _facts: ClassVar = ("exposure",)
    _discrete: ClassVar = True

    def __post_init__(self) -> None:
        self._set(shape=positive("shape", self.shape), rate=positive("rate", self.rate))

    @classmethod
    def for_data(cls, y: Data, exposure: Data = None, **overrides: Any) -> Self:
        """A prior worth one event, around the data's overall rate."""
        table, rows = cls(shape=1, rate=1)._read(y, exposure=exposure)
        values: dict[str, Any] = {"shape": 1.0, "columns": table.columns} | overrides
        if "rate" not in values:
            column_means(table, "Pass rate.")
            events, exposed = rows.sum(axis=0)
            values["rate"] = positive("shape", values["shape"]) * exposed / max(events, 1)
        return cls(**values)

    def _read(self, y: Data, **facts: Data) -> tuple[Table, Floats]:
        table, rows = super()._read(y, **facts)
        given = facts.get("exposure")
        exposure = read_per_row(1 if given is None else given, table, "exposure")
        if (exposure <= 0).any():
            first = int((exposure <= 0).argmax())
            raise ValueError(f"exposure must be positive: position {first} is {exposure[first]:g}.")
        return table, np.column_stack([require_counts(rows[:, 0], table.describe(0)), exposure])

    def _updated(self, rows: Floats) -> Self:
        events, exposure = rows.sum(axis=0)
        return self._replace(shape=self.shape + events, rate=self.rate + exposure)

    def _log_evidence(self, rows: Floats) -> float:
        (y, exposure), after = rows.T, self._updated(rows)
        return (
            gamma_log_normaliser(after.shape, after.rate)
            - gamma_log_normaliser(self.shape, self.rate)
            + np.sum(y * np.log(exposure) - special.gammaln(y + 1))
        )

    def _marginals(self) -> dict[str, Distribution]:
        return {"lam": gamma(self.shape, self.rate)}

    def _predictive(self, **facts: Any) -> Distribution:
        given = facts.get("exposure")
        exposure = positive_array("exposure", 1 if given is None else given)
        return stats.nbinom(self.shape, self.rate / (self.rate + exposure))

    def _logpdf(self, unknowns: Unknowns) -> Floats:
        return gamma(self.shape, self.rate).logpdf(unknowns["lam"])

    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return {"lam": draw_gamma(self.shape, self.rate, size, rng)}

    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Any:
        return rng.poisson(unknowns["lam"] * facts[..., 0])

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        y, expected = rows[..., 0], unknowns["lam"] * rows[..., 1]
        return special.xlogy(y, expected) - expected - special.gammaln(y + 1)
