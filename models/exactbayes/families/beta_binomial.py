"""A chance of success."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._arguments import positive
from .._data import Table, read_column, read_per_row, require_counts
from .._types import Data, Distribution, Floats, Unknowns
from .conjugate import Conjugate, Shape


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BetaBinomial(Conjugate):
    """p ~ Beta(a, b), and y ~ Binomial(trials, p).

    ``trials`` stands beside ``y``: one whole number or one a row, and 1 if left out.

    >>> import exactbayes as eb
    >>> eb.BetaBinomial(a=1, b=2).update([7, 4], trials=[9, 5])
    BetaBinomial(a=12, b=5)
    """

    a: float
    b: float

    _unknowns: ClassVar = {"p": ()}
    _facts: ClassVar = ("trials",)
    _discrete: ClassVar = True

    def __post_init__(self) -> None:
        self._set(a=positive("a", self.a), b=positive("b", self.b))

    @classmethod
    def for_data(cls, y: Data, trials: Data = None, **overrides: Any) -> Self:
        """The uniform prior: a chance has no scale for the data to set."""
        columns = cls(a=1, b=1)._read(y, trials=trials)[0].columns
        values: dict[str, Any] = {"a": 1.0, "b": 1.0, "columns": columns} | overrides
        return cls(**values)

    def _read(self, y: Data, **facts: Data) -> tuple[Table, Floats]:
        table, rows = super()._read(y, **facts)
        successes = require_counts(rows[:, 0], table.describe(0))
        given = facts.get("trials")
        trials = read_per_row(1 if given is None else given, table, "trials")
        above = successes > require_counts(trials, "trials")
        if above.any():
            first = int(above.argmax())
            raise ValueError(
                f"The count {successes[first]:.0f} at position {first} of {table.describe(0)} is "
                f"above its trials, {trials[first]:.0f}." + " Pass trials=." * (given is None)
            )
        return table, np.column_stack([successes, trials])

    def _updated(self, rows: Floats) -> Self:
        successes, trials = rows.sum(axis=0)
        return self._replace(a=self.a + successes, b=self.b + (trials - successes))

    def _log_evidence(self, rows: Floats) -> float:
        after = self._updated(rows)
        gain = special.betaln(after.a, after.b) - special.betaln(self.a, self.b)
        return gain + _log_choose(rows).sum()

    def _marginals(self) -> dict[str, Distribution]:
        return {"p": stats.beta(self.a, self.b)}

    def _predictive(self, **facts: Any) -> Distribution:
        given = 1 if facts.get("trials") is None else facts["trials"]
        trials = require_counts(read_column(given, "trials"), "trials").astype(int)
        return stats.betabinom(trials if np.ndim(given) else trials[0], self.a, self.b)

    def _logpdf(self, unknowns: Unknowns) -> Floats:
        return stats.beta.logpdf(unknowns["p"], self.a, self.b)

    def _draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        # Small a and b give draws that round to 0 or 1, where the density is infinite.
        return {"p": np.clip(rng.beta(self.a, self.b, size), 1e-300, np.nextafter(1, 0))}

    def _sample(self, unknowns: Unknowns, facts: Floats, rng: np.random.Generator) -> Any:
        return rng.binomial(facts[..., 0].astype(int), unknowns["p"])

    def _log_likelihood(self, unknowns: Unknowns, rows: Floats) -> Floats:
        y, trials, p = rows[..., 0], rows[..., 1], unknowns["p"]
        return _log_choose(rows) + special.xlogy(y, p) + special.xlog1py(trials - y, -p)


def _log_choose(rows: Floats) -> Floats:
    y, trials = rows[..., 0], rows[..., 1]
    return -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
