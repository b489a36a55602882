"""The rows that are fitted: which values are censored, and which rows are only copies."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.data import Table, as_frame, column_labels, pair_rows, read_table
from ..._core.observations import Observations
from ..._core.types import Data, Floats, Ints

#: Rows can be told from copies only by a column with at least so many different values.
_FEWEST_LEVELS = 20
#: By chance, a row has about half as many exact twins as near ones. Copies are taken for what they
#: are once the exact twins number so many times the near ones, and so many more.
_TWINS_A_NEAR_ONE, _SPARE_TWINS = 3, 5


@dataclass(frozen=True, eq=False)
class FittedRows(Observations):
    """Without the copies, where there are any."""

    #: (row, column, 2): the ends of a censored value's interval, and elsewhere NaN.
    censoring: Floats | None = None
    #: All the user's rows, and for each its position among these.
    whole: "FittedRows | None" = None
    copy_of: Ints | None = None

    @classmethod
    def around(cls, data: Observations, censoring: Floats | None = None) -> Self:
        if isinstance(data, cls):
            return data
        own = {field.name: getattr(data, field.name) for field in fields(Observations)}
        return cls(**own, censoring=censoring)

    def __getitem__(self, key: Any) -> Self:
        censoring = None if self.censoring is None else self.censoring[key]
        return replace(super().__getitem__(key), censoring=censoring)

    def without_copies(self, copy_of: Ints | None) -> Self:
        if copy_of is None:
            return self
        return replace(self[firsts_of(copy_of)], whole=self, copy_of=copy_of)

    @property
    def as_given(self) -> "FittedRows":
        return self if self.whole is None else self.whole

    def for_every_row(self, values: Any, axis: int = 0) -> Any:
        """From a value for each of these rows, to one for each of the user's."""
        return values.copy() if self.copy_of is None else values.take(self.copy_of, axis=axis)


def firsts_of(copy_of: Ints) -> Ints:
    return np.unique(copy_of, return_index=True)[1]


def find_copies(y: Floats, beside: list[Any]) -> Ints | None:
    """Each row's position among the distinct rows, if rows repeat far more than rounding explains.

    A join makes such copies, and each set of them would be a cluster with no spread. Rows differ
    too if they differ in anything ``beside`` them.
    """
    ranks = pd.DataFrame(y).rank(method="dense")
    finest = int(np.argmax(ranks.max().fillna(0)))
    if not _FEWEST_LEVELS <= ranks[finest].max() < ranks[finest].count():
        return None
    keys = pd.DataFrame(np.column_stack([ranks, *(np.reshape(x, (len(y), -1)) for x in beside)]))
    copy_of = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    distinct, counts = keys.iloc[firsts_of(copy_of)], np.bincount(copy_of)
    counts = counts[distinct[finest].notna()]
    distinct = distinct.dropna(subset=finest)
    one_step_on = distinct.add(np.arange(keys.shape[1]) == finest)
    near = pd.concat([distinct, one_step_on]).duplicated().sum()
    if np.gcd.reduce(counts) > 1 or np.sum(counts > 1) >= _TWINS_A_NEAR_ONE * near + _SPARE_TWINS:
        return copy_of
    return None


def read_censoring(censored: Any, table: Table) -> Floats | None:
    """Users' ``censored``, as ``FittedRows`` holds it."""
    if censored is None:
        return None
    labels = column_labels(table.columns, table.width)
    if isinstance(censored, pd.DataFrame) and table.width > 1:
        censored = dict(censored.items())
    if not isinstance(censored, Mapping):
        if table.width > 1:
            raise TypeError(
                f"y has {table.width} columns, so censored must say which are censored, as in "
                f"censored={{{labels[0]!r}: ...}}."
            )
        censored = {labels[0]: censored}
    ends = np.full((*table.values.shape, 2), np.nan)
    for label, given in censored.items():
        if label not in labels:
            raise ValueError(f"censored names {label!r}, but the columns are {labels}.")
        if (column := labels.index(label)) in table.categories:
            raise ValueError(f"{table.describe(column)} holds labels, which cannot be censored.")
        ends[:, column] = _read_ends(given, table, column)
    return None if np.isnan(ends).all() else ends


def _read_ends(given: Any, table: Table, column: int) -> Floats:
    y = table.values[:, column]
    if not (isinstance(given, tuple) and len(given) == 2):
        above = _read_flags(given, table)
        lower, upper = np.where(above, np.nextafter(y, np.inf), y), np.where(above, np.inf, y)
    elif all(np.ndim(end) == 0 for end in given):
        least, most = _read_limits(given)
        lower = np.select([y <= least, y >= most], [-np.inf, most], y)
        upper = np.select([y <= least, y >= most], [least, np.inf], y)
    else:
        lower, upper = _read_intervals(given, table, column)
    return np.where((lower < upper)[:, None], np.column_stack([lower, upper]), np.nan)


def _read_flags(given: Data, table: Table) -> Any:
    flags = _by_row(given, table)
    if not np.isin(flags[~np.isnan(table.values).all(axis=1) | ~np.isnan(flags)], (0, 1)).all():
        raise ValueError(
            "censored must hold True where the real value is above the recorded one, and False "
            "elsewhere. For a column of status codes, pass a comparison, such as status == 1."
        )
    return flags == 1


def _read_limits(given: tuple[Any, Any]) -> tuple[float, float]:
    least = -np.inf if given[0] is None else float(given[0])
    most = np.inf if given[1] is None else float(given[1])
    if not least < most:
        raise ValueError(f"censored must be (lower, upper), with lower the smaller; got {given}.")
    return least, most


def _read_intervals(given: tuple[Any, Any], table: Table, column: int) -> tuple[Floats, Floats]:
    if any(
        np.ndim(end) == 0 or as_frame(end, "censored")[0].dtypes.iloc[0].kind == "b"
        for end in given
    ):
        raise TypeError(
            "In censored=(lower, upper), both must be single limits, or both columns of numbers "
            "with the ends of each row's interval."
        )
    y, (lower, upper) = table.values[:, column], (_by_row(end, table) for end in given)
    unsaid = np.isnan(lower) & np.isnan(upper)
    lower, upper = np.where(unsaid, y, [np.fmax(lower, -np.inf), np.fmin(upper, np.inf)])
    outside = (lower > upper) | (y < lower) | (y > upper) | (np.isnan(y) & ~unsaid)
    if outside.any():
        row = int(outside.argmax())
        raise ValueError(
            f"At position {row}, {table.describe(column)} holds {y[row]:g}, which is not in the "
            f"interval from {lower[row]:g} to {upper[row]:g} that censored gives. Any value in it "
            "will do, such as a finite end."
        )
    return lower, upper


def _by_row(given: Data, table: Table) -> Floats:
    read = read_table(given, "censored", width=1, missing="impute", allow_infinite=True)
    return pair_rows(read, table, "censored")[:, 0]
