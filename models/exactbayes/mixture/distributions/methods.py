"""SciPy's methods, for any mixture that can give its log density and its tails."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from ..._core.data import column_labels
from ..._core.docstrings import scipy_docstrings
from ..._core.labels import are_numbers
from ..._core.types import Columns, Data, Floats
from ..._numerics.distributions import Univariate
from ..._numerics.predictive import NeedsOneColumnError, in_one_column
from ...families.contract import Family
from ..cells.coding import Coding
from .columns import ColumnTails

type TailQuery = Callable[[ColumnTails, Floats], Any]


@in_one_column
@scipy_docstrings
class MixtureDistribution(Univariate):
    """Of the columns of ``_coding``, in the data's own units."""

    _coding: Coding

    @property
    def _family(self) -> Family[Any]:
        return self._coding.table

    @property
    def columns(self) -> Columns:
        """The names of the columns, or None if the data had none."""
        return self._family.prior.columns

    @property
    def pdf(self) -> Callable[..., Any]:
        """``pdf(x, missing=None)``: the density at each point of ``x``.

        With ``missing="impute"``, it is the density of each row's known cells. A count, a label,
        or a zero in a zero-inflated column enters with its probability.
        """
        return self._only_if(self._has_pdf, self._density, "pmf and logpmf")

    @property
    def logpdf(self) -> Callable[..., Any]:
        """``logpdf(x, missing=None)``: the log of ``pdf``."""
        return self._only_if(self._has_pdf, self._log_density, "pmf and logpmf")

    @property
    def pmf(self) -> Callable[..., Any]:
        """``pmf(x, missing=None)``: the probability of each count or category in ``x``."""
        return self._only_if(self._has_pmf, self._mass, "pdf and logpdf")

    @property
    def logpmf(self) -> Callable[..., Any]:
        """``logpmf(x, missing=None)``: the log of ``pmf``."""
        return self._only_if(self._has_pmf, self._log_mass, "pdf and logpdf")

    def _require_one_column(self, method: str) -> None:
        if (width := self._family.width) > 1:
            raise NeedsOneColumnError(
                f"{method} needs one column, and there are {width}. Choose one with "
                ".marginal(column)."
            )

    def cdf(self, x: Data) -> Any:
        return self._in_one_column("cdf", lambda tails, x: tails.chance(x, False), x)

    def sf(self, x: Data) -> Any:
        """The probability of more than ``x``. It stays accurate far into the tail."""
        return self._in_one_column("sf", lambda tails, x: tails.chance(x, True), x)

    def ppf(self, q: Data) -> Any:
        return self._in_one_column("ppf", lambda tails, q: tails.quantile(q, False), q, "q")

    def isf(self, q: Data) -> Any:
        return self._in_one_column("isf", lambda tails, q: tails.quantile(q, True), q, "q")

    def mean(self) -> Any:
        """The mean. It is infinite if there is none, as is usual under ``transform="log"``."""
        return self._in_one_column("mean", lambda tails, _: tails.moments()[0])

    def var(self) -> Any:
        return self._in_one_column("var", lambda tails, _: tails.moments()[1])

    @abstractmethod
    def _log_density(self, x: Data, missing: str | None = None, whole: bool = False) -> Any: ...

    @abstractmethod
    def _ask(self, answer: TailQuery, x: Data, name: str) -> Any:
        """``answer`` at each ``x``, from the tails of the distribution that it goes with."""

    def _density(self, x: Data, missing: str | None = None) -> Any:
        return np.exp(self._log_density(x, missing))

    def _mass(self, x: Data, missing: str | None = None) -> Any:
        return np.exp(self._log_mass(x, missing))

    def _log_mass(self, x: Data, missing: str | None = None) -> Any:
        """A density spreads a count's probability over its unit, and this does not."""
        return self._log_density(x, missing, whole=True)

    @property
    def _has_pdf(self) -> bool:
        return not self._family.discrete or bool(self._family.categories)

    @property
    def _has_pmf(self) -> bool:
        return bool(self._coding.discrete.all())

    def _only_if(self, fitting: bool, method: Callable[..., Any], instead: str) -> Any:
        if not fitting:
            raise AttributeError(f"This distribution has {instead} instead.")
        return method

    def _in_one_column(self, method: str, answer: TailQuery, x: Data = 0, name: str = "x") -> Any:
        self._require_one_column(method)
        if self._family.categories and self._numbers is None:
            raise ValueError(f"Categories have no order, and so no {method}. Use pmf.")
        return self._ask(answer, x, name)

    @property
    def _numbers(self) -> Floats | None:
        """The labels of one column, if they are rising numbers, as years are."""
        labels = self._family.categories.get(0, ())
        if not (labels and are_numbers(labels)):
            return None
        numbers = np.array(labels, dtype=float)
        return numbers if (np.diff(numbers) > 0).all() else None

    def _positions(self, columns: Any, name: str = "columns") -> list[int]:
        return positions_of(columns, column_labels(self.columns, self._family.width), name)


def positions_of(columns: Any, labels: list[Hashable], name: str = "columns") -> list[int]:
    """Of one column or a list of them, by name or else by position."""
    single = columns in labels if isinstance(columns, tuple) else not is_list_like(columns)
    wanted = [columns] if single else list(columns)
    named = all(each in labels for each in wanted)
    choices: list[Any] = labels if named else list(range(len(labels)))
    if not wanted or len(set(wanted)) < len(wanted) or not set(wanted) <= set(choices):
        raise ValueError(f"{name} must be some of {labels}, each once; got {columns!r}.")
    return [choices.index(each) for each in wanted]
