"""SciPy distributions behind the package's handling of awkward input."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._core.data import Table, read_points, same_labels
from .._core.docstrings import scipy_docstrings
from .._core.labels import Categories
from .._core.types import Columns, Data, Distribution, Floats, Seed
from .._core.value import show
from .distributions import Univariate


class NeedsOneColumnError(AttributeError, ValueError):
    """A distribution of several columns lacks this method."""


@dataclass(frozen=True)
class _InOneColumn:
    method: Any

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is not None:
            instance._require_one_column(self.method.__name__)
        return self.method.__get__(instance, owner)


def in_one_column[T: type](cls: T) -> T:
    """With several columns, quantiles and moments are absent, for ``hasattr`` too."""
    for name in vars(Univariate):
        if not name.startswith("_") and name not in ("cdf", "rvs"):
            setattr(cls, name, _InOneColumn(getattr(cls, name)))
    return cls


@in_one_column
@scipy_docstrings
class Predictive(Univariate):
    """The next observation's distribution, with the methods of a frozen SciPy distribution.

    With several columns it has a density and ``rvs``. The other methods need one column.
    """

    def __init__(
        self,
        frozen: Distribution,
        width: int,
        columns: Columns,
        row_data: dict[str, Table] | None = None,
        categories: Categories | None = None,
    ) -> None:
        self._categories = categories
        #: Only those that differ from row to row.
        self._row_data = row_data or {}
        self._frozen = frozen
        self._width = width
        self.columns = columns

    def _require_one_column(self, method: str) -> None:
        if self._width > 1:
            raise NeedsOneColumnError(f"{method} needs one column, and there are {self._width}.")

    def cdf(self, x: Data) -> Any:
        self._require_one_column("cdf")
        return self._at(x, self._frozen.cdf)

    def sf(self, x: Data) -> Any:
        return self._aligned(x, self._frozen.sf)

    def logcdf(self, x: Data) -> Any:
        return self._aligned(x, self._frozen.logcdf)

    def logsf(self, x: Data) -> Any:
        return self._aligned(x, self._frozen.logsf)

    def _aligned(self, x: Data, function: Callable[[Any], Floats]) -> Any:
        for values in self._row_data.values() if isinstance(x, pd.Series) else ():
            if values.indexed and same_labels(x.index, values.index):
                return function(x.loc[values.index])[values.index.get_indexer(x.index)]
        return function(x)

    def ppf(self, q: Any) -> Any:
        return self._frozen.ppf(q)

    def isf(self, q: Any) -> Any:
        return self._frozen.isf(q)

    def support(self) -> tuple[Any, Any]:
        return self._frozen.support()

    def mean(self) -> Any:
        return self._frozen.mean()

    def var(self) -> Any:
        return self._frozen.var()

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        return self._frozen.rvs(size=size, random_state=np.random.default_rng(random_state))

    def _at(self, x: Data, function: Callable[[Floats], Floats], missing: str | None = None) -> Any:
        """A log density ``function`` must sum out the gaps of several columns itself."""
        points, shape = read_points(
            x, self._width, self.columns, categories=self._categories, missing=missing
        )
        for name, values in self._row_data.items():
            if shape not in ((), (len(values),)):
                raise ValueError(f"x has shape {shape}, but {name} has shape {(len(values),)}.")
            labelled = values.indexed and isinstance(x, pd.Series | pd.DataFrame)
            if labelled and not x.index.equals(values.index):
                raise ValueError(
                    f"x and {name} have different indexes. Put their rows in one order."
                )
        if self._width == 1:
            # SciPy broadcasts the points against the row data.
            points = points.reshape(shape)
            return np.where(np.isnan(points), 0.0, function(points))[()]
        return function(points).reshape(shape)[()]

    def __getattr__(self, name: str) -> Any:
        """The rest of SciPy's interface, such as ``entropy`` and ``moment``."""
        if name.startswith("_"):
            raise AttributeError(name)
        if not hasattr(self._frozen, name) and hasattr(type(self), name):
            self._require_one_column(name)
        return getattr(self._frozen, name)

    def __repr__(self) -> str:
        return f"Predictive({show(self._frozen)})"


@scipy_docstrings
class ContinuousPredictive(Predictive):
    """The distribution of the next measurement, as a conjugate prior's ``predictive()`` gives it.

    It has the methods of a frozen SciPy distribution. With several columns, only ``pdf``,
    ``logpdf`` and ``rvs`` apply.

    Examples
    --------
    >>> import exactbayes as eb
    >>> predictive = eb.NormalMean(mean=10, sd=3, noise_sd=4).predictive()
    >>> print(predictive.mean(), predictive.std(), predictive.cdf(15).round(3))
    10.0 5.0 0.841
    """

    def logpdf(self, x: Data, missing: str | None = None) -> Any:
        return self._at(x, self._frozen.logpdf, missing)

    def pdf(self, x: Data, missing: str | None = None) -> Any:
        return np.exp(self.logpdf(x, missing))


@scipy_docstrings
class DiscretePredictive(Predictive):
    """The distribution of the next count, as a conjugate prior's ``predictive()`` gives it.

    It has the methods of a frozen SciPy distribution.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.BetaBinomial(a=1, b=1).predictive(trials=3).pmf([0, 1, 2, 3])
    array([0.25, 0.25, 0.25, 0.25])
    """

    def logpmf(self, x: Data, missing: str | None = None) -> Any:
        # SciPy gives NaN at +∞. No count is negative, so −∞ has the answer.
        return self._at(
            x, lambda k: self._frozen.logpmf(np.where(k == np.inf, -np.inf, k)), missing
        )

    def pmf(self, x: Data, missing: str | None = None) -> Any:
        return np.exp(self.logpmf(x, missing))
