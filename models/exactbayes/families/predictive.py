"""SciPy distributions behind the package's handling of awkward input."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._data import Table, read_points
from .._types import Columns, Data, Distribution, Floats, Seed
from .._value import show

#: The facts that differ from row to row, such as ``trials``.
type Facts = dict[str, Table]


class Predictive:
    """The next observation's distribution.

    In one dimension it also has the rest of SciPy's frozen interface, such as ``ppf`` and ``mean``.
    """

    def __init__(
        self, frozen: Distribution, width: int, columns: Columns, facts: Facts | None = None
    ) -> None:
        self._facts = facts or {}
        self._frozen = frozen
        self._width = width
        self.columns = columns

    def cdf(self, x: Data) -> Any:
        if self._width > 1:
            raise ValueError(f"cdf needs one column, and there are {self._width}.")
        return self._at(x, self._frozen.cdf)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        return self._frozen.rvs(size=size, random_state=np.random.default_rng(random_state))

    def _at(self, x: Data, function: Callable[[Floats], Floats]) -> Any:
        points, shape = read_points(x, self._width, self.columns)
        for name, fact in self._facts.items():
            _require_paired(x, shape, name, fact)
        if self._width == 1:
            # SciPy broadcasts the points against facts that differ from row to row.
            return np.asarray(function(points.reshape(shape)))[()]
        return function(points).reshape(shape)[()]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._frozen, name)

    def __repr__(self) -> str:
        return f"Predictive({show(self._frozen)})"


class ContinuousPredictive(Predictive):
    def logpdf(self, x: Data) -> Any:
        return self._at(x, self._frozen.logpdf)

    def pdf(self, x: Data) -> Any:
        return np.exp(self.logpdf(x))


class DiscretePredictive(Predictive):
    def logpmf(self, x: Data) -> Any:
        # SciPy gives NaN at +∞. No count is negative, so −∞ has the answer.
        return self._at(x, lambda k: self._frozen.logpmf(np.where(k == np.inf, -np.inf, k)))

    def pmf(self, x: Data) -> Any:
        return np.exp(self.logpmf(x))


def predictive_from(
    frozen: Distribution, width: int, columns: Columns, discrete: bool, facts: Facts | None = None
) -> Predictive:
    return (DiscretePredictive if discrete else ContinuousPredictive)(frozen, width, columns, facts)


def _require_paired(x: Data, shape: tuple[int, ...], name: str, fact: Table) -> None:
    if shape not in ((), (len(fact),)):
        raise ValueError(f"x has shape {shape}, but {name} has shape {(len(fact),)}.")
    if fact.indexed and isinstance(x, pd.Series | pd.DataFrame) and not x.index.equals(fact.index):
        raise ValueError(f"x and {name} have different indexes. Put their rows in one order.")
