"""Data as the formulas see them: ``y``, and what else is known about each row."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .data import Table, column_labels
from .labels import Categories, decode_labels
from .types import Columns, Floats, Ints

#: What stands beside ``y``, such as ``trials``: by name, one number or one vector a row.
type RowData = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Observations:
    """Checked rows. The last axis of ``y`` holds its columns: a label is its code, and a gap NaN.

    >>> data = Observations(np.array([[7.0], [4.0]]), {"trials": np.array([9.0, 5.0])})
    >>> data[1:].packed()
    array([[4., 5.]])
    """

    y: Floats
    row_data: RowData = field(default_factory=dict)
    columns: Columns = None
    #: The rows' labels, if they have any.
    row_labels: pd.Index | None = None
    #: Whether those labels are the user's own, rather than 0, 1, 2, ...
    indexed: bool = False
    categories: Categories = field(default_factory=dict)
    #: The data as they came, if they have labels or may have gaps.
    source: pd.DataFrame | None = None

    @classmethod
    def of(cls, table: Table, **row_data: Floats) -> Self:
        labels = table.columns, table.index, table.indexed, table.categories
        return cls(table.values, row_data, *labels, table.source)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, key: Any) -> Self:
        """Some rows, with their row data. ``data[:, None]`` adds an axis, to broadcast along."""
        y = self.y[key]
        still_rows = y.ndim == self.y.ndim == 2 and self.row_labels is not None
        labels = self.index[key] if still_rows else None
        row_data = {name: values[key] for name, values in self.row_data.items()}
        indexed = self.indexed and still_rows
        return type(self)(y, row_data, self.columns, labels, indexed, self.categories)

    @property
    def width(self) -> int:
        return self.y.shape[-1]

    @property
    def gaps(self) -> NDArray[np.bool_]:
        return np.isnan(self.y)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self)) if self.row_labels is None else self.row_labels

    @property
    def table(self) -> Table:
        return Table(self.y, self.columns, self.index, self.indexed, self.categories, self.source)

    def with_y(self, y: Floats) -> Self:
        """The same rows, row data and labels around other values, such as logarithms."""
        return replace(self, y=y)

    def frame(self) -> pd.DataFrame:
        """A copy of the data as the user holds them: with labels, names, index and dtypes."""
        if self.source is not None:
            return self.source.copy()
        cells = {
            position: decode_labels(column, self.categories[position])
            if position in self.categories
            else column
            for position, column in enumerate(self.y.T)
        }
        names = pd.Index(column_labels(self.columns, self.width))
        return pd.DataFrame(cells, self.index, copy=True).set_axis(names, axis=1)

    def column(self, position: int) -> pd.Series:
        """One column of ``y``, with labels in place of codes, and with no dtype inferred."""
        if position not in self.categories:
            return pd.Series(self.y[:, position], copy=True)
        labels = decode_labels(self.y[:, position], self.categories[position])
        return pd.Series(labels, dtype=object)

    def shares(self, groups: Ints) -> pd.DataFrame:
        """By group of rows: each category's share of the known cells of its column."""
        names, shares = column_labels(self.columns, self.width), {}
        for position, labels in self.categories.items():
            codes = self.y[:, position]
            for code, label in enumerate(labels):
                is_it = np.where(np.isnan(codes), np.nan, codes == code)
                shares[f"share[{names[position]}={label}]"] = is_it
        return pd.DataFrame(shares, pd.RangeIndex(len(self))).groupby(groups).mean()

    def packed(self) -> Floats:
        """One matrix, for compiled code and files: the columns of ``y``, then the row data's."""
        return np.ascontiguousarray(np.column_stack([self.y, *self.row_data.values()]), float)
