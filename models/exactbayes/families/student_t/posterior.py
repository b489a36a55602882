"""The exact posterior of the Student-t model."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._data import Table, read_table
from ..._posterior import Posterior
from ..._types import Data, Distribution
from ..predictive import ContinuousPredictive
from .averages import NextObservation, Weights
from .solution import solve

if TYPE_CHECKING:
    from .prior import StudentT


class StudentTPosterior(Posterior):
    """What ``StudentT.update`` returns. Probabilities and moments are good to 1e-6 or better."""

    def __init__(self, prior: "StudentT", table: Table) -> None:
        self.prior, self.columns = prior, table.columns
        self._table, self._y = table, table.values[:, 0]
        self._solution = solve(prior.base, prior.df, self._y)

    def update(self, y: Data) -> "StudentTPosterior":
        """The posterior after these data too."""
        old, new = self._table, read_table(y, width=1)
        if len(new) == 0:
            return self
        values, indexed = np.concatenate([old.values, new.values]), old.indexed and new.indexed
        index = old.index.append(new.index) if indexed else pd.RangeIndex(len(values))
        return StudentTPosterior(self.prior, Table(values, old.columns, index, indexed))

    def marginals(self) -> dict[str, Distribution]:
        """The base's unknowns, ``df`` if it is unknown, and ``weight``, one an observation."""
        return {**self._solution.marginals, "weight": Weights(self._solution, self._y)}

    def expected_weights(self) -> pd.Series:
        """Each observation's posterior mean weight, on the data's index. An outlier's is small."""
        return pd.Series(self.marginals()["weight"].mean(), self._table.index, name="weight")

    def predictive(self) -> Distribution:
        """The distribution of the next observation."""
        return ContinuousPredictive(NextObservation(self._solution, self._y), 1, self.columns)

    def __repr__(self) -> str:
        return f"{self.prior!r} after {len(self._y)} observation{'s' * (len(self._y) > 1)}"

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        index = self._table.index
        return list(index if index.is_unique else range(size))

    def _summarised(self) -> dict[str, Distribution]:
        return dict(self._solution.marginals)
