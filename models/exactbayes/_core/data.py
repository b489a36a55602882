"""The one way in for data: whatever users hold becomes a checked float64 table."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .labels import (
    Categories,
    are_numbers,
    as_categories,
    from_polars,
    has_no_name,
    label_codes,
    library_of,
    point_codes,
    without_trailing_columns,
)
from .types import Columns, Data, Floats


@dataclass(frozen=True, eq=False)
class Table:
    """Our own read-only copy of some data, with rows as observations."""

    values: Floats
    columns: Columns
    index: pd.Index
    #: Whether the index is the user's own, rather than 0, 1, 2, ...
    indexed: bool = False
    categories: Categories = field(default_factory=dict)
    #: The data as they came, kept where gaps may have to be filled in.
    source: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def describe(self, column: int) -> str:
        """How a message refers to a column."""
        if self.columns is not None:
            return f"column {self.columns[column]!r}"
        return "y" if self.width == 1 else f"column {column}"


def read_table(
    y: Data,
    name: str = "y",
    *,
    width: int | None = None,
    columns: Columns = None,
    categories: Categories | None = None,
    missing: str | None = None,
    allow_infinite: bool = False,
) -> Table:
    """Check and copy ``y``. Given ``columns``, named data are put in that order.

    The labels of ``categories`` become their codes. With ``missing="impute"`` a gap becomes NaN.
    """
    allow_gaps, categories = allows_gaps(missing), categories or {}
    frame, named = frame_for(y, name, columns)
    if width is not None and frame.shape[1] != width:
        if len(frame) > 0:
            raise ValueError(
                f"{name} has shape {np.shape(y) or frame.shape}, but shape "
                f"{'(n,)' if width == 1 else f'(n, {width})'} is needed: rows are observations."
            )
        frame, named = pd.DataFrame(np.empty((0, width))), False
    if frame.shape[1] == 0:
        raise ValueError(f"{name} has shape {frame.shape}: it needs at least one column.")
    if named and frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"{name} has more than one column named {repeated!r}. Rename them.")
    # A DataFrame's default labels 0, 1, ... count as names where those are the names wanted.
    named |= isinstance(y, pd.DataFrame) and set(frame.columns) == set(columns or ())
    given = frame
    if named and columns is not None and len(columns) > 1:
        if set(frame.columns) != set(columns):
            raise ValueError(
                f"{name} has the columns {list(frame.columns)}, but {list(columns)} are needed."
            )
        frame = frame[list(columns)]

    values = np.empty(frame.shape)
    for position, (label, column) in enumerate(frame.items()):
        where = f"{name}, column {label!r}," if named or frame.shape[1] > 1 else name
        labels = categories.get(position)
        if labels is None:
            values[:, position] = _as_numbers(column, where)
        elif allow_infinite and not allow_gaps and are_numbers(labels):
            values[:, position] = point_codes(_as_numbers(column, where), labels)
        else:
            values[:, position] = label_codes(column, labels, where, allow_gaps)
    table = Table(
        values,
        tuple(frame.columns) if named else columns,
        frame.index.copy(deep=True),
        indexed=isinstance(y, pd.Series | pd.DataFrame),
        categories=categories,
    )
    _refuse_gaps(table, name, allow_gaps, allow_infinite)
    values.flags.writeable = False
    if not (allow_gaps or categories):
        return table
    names = given.columns if named else pd.Index(column_labels(columns, table.width))
    source = given.set_axis(names, axis=1).copy()
    for position, labels in categories.items():
        at = given.columns.get_loc(frame.columns[position])
        source.isetitem(at, as_categories(source.iloc[:, at], labels))
    return replace(table, source=source)


def allows_gaps(missing: str | None) -> bool:
    if missing is not None and not (isinstance(missing, str) and missing == "impute"):
        raise ValueError(f'missing must be "impute" or None, got {missing!r}.')
    return missing is not None


def read_column(y: Data, name: str = "y") -> Floats:
    """One column of data as a vector."""
    return read_table(y, name, width=1).values[:, 0]


def read_points(
    x: Data,
    width: int,
    columns: Columns = None,
    name: str = "x",
    *,
    categories: Categories | None = None,
    missing: str | None = None,
) -> tuple[Floats, tuple[int, ...]]:
    """Where to evaluate a density: an (m, width) array, and the shape that SciPy would return.

    Points may be infinite. With several columns, a vector is one point, and an array with more
    than two axes is a grid whose last axis holds the columns.
    """
    x = _without_xarray(x)
    if isinstance(x, Mapping):
        x = pd.Series(x) if all(np.ndim(value) == 0 for value in x.values()) else pd.DataFrame(x)
    if isinstance(x, pd.Series) and 1 < width < len(x) and has_no_name(x.index[-1]):
        x = without_trailing_columns(x.to_frame().T, columns or ()).iloc[0]
    given = np.shape(x)
    shape = given[:1]
    if width > 1 and given == (width,):
        named = isinstance(x, pd.Series) and not pd.api.types.is_integer_dtype(x.index)
        named |= isinstance(x, pd.Series) and set(x.index) == set(columns or ())
        x, shape = (x.to_frame().T if named else as_array(x)[None]), ()
    elif width > 1 and len(given) > 2 and given[-1] == width:
        x, shape = as_array(x).reshape(-1, width), given[:-1]
    table = read_table(
        x,
        name,
        width=width,
        columns=columns,
        categories=categories,
        missing=missing,
        allow_infinite=True,
    )
    return table.values, shape


def read_per_row(values: Data, table: Table, name: str) -> Floats:
    """Row data for ``table``, such as weights: one number, or one a row.

    Two pandas objects are matched by their index, as pandas would.
    """
    given = read_table(values, name, width=1)
    if np.ndim(values) == 0:
        return np.full(len(table), given.values[0, 0])
    return pair_rows(given, table, name)[:, 0]


def pair_rows(given: Table, table: Table, name: str) -> Floats:
    """The rows of ``given`` that go with those of ``table``: by index, if both have one."""
    if len(given) != len(table):
        shape = given.values.shape[: 1 + (given.width > 1)]
        raise ValueError(f"{name} has shape {shape}, but there are {len(table)} rows.")
    if given.indexed and table.indexed and not given.index.equals(table.index):
        if not same_labels(given.index, table.index):
            raise ValueError(
                f"{name} and the data have different indexes. "
                f"Pass {name}.to_numpy() to pair them by position."
            )
        return given.values[given.index.get_indexer(table.index)]
    return given.values


def same_labels(first: pd.Index, second: pd.Index) -> bool:
    """Whether each label of one stands exactly once in the other."""
    unique = first.is_unique and second.is_unique
    return unique and len(first) == len(second) and set(first) == set(second)


def require_counts(values: Floats, name: str) -> Floats:
    faults = {
        "negative": values < 0,
        "a fraction": np.floor(values) < values,
        "above 2**53, where doubles skip whole numbers": values > 2**53,
    }
    for fault, wrong in faults.items():
        if wrong.any():
            first = int(wrong.argmax())
            raise ValueError(
                f"{name} must hold whole counts, but {float(values[first])!r} at position {first} "
                f"is {fault}."
            )
    return values


def with_values(table: Table, values: Floats) -> Table:
    """The same rows and names around other numbers."""
    values = np.array(values, dtype=float, order="C")
    values.flags.writeable = False
    return replace(table, values=values)


def column_labels(columns: Columns, width: int) -> list[Hashable]:
    return list(range(width) if columns is None else columns)


def as_array(values: Data) -> Any:
    """As ``np.asanyarray``, which would drop masked rows' masks and make text of mixed rows."""
    nested = isinstance(values, list | tuple) and np.ndim(values[:1]) > 1
    if nested and any(isinstance(row, np.ma.MaskedArray) for row in values):
        return np.ma.stack(values)
    array = np.asanyarray(values)
    return np.array(values, dtype=object) if array.dtype.kind == "U" else array


def is_number(value: Any) -> bool:
    # NumPy counts a duration as an integer, whatever its unit.
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def _without_xarray(y: Data) -> Data:
    if library_of(y) != "xarray":
        return y
    return y.to_pandas() if getattr(y, "ndim", 1) in (1, 2) else y.to_numpy()


def as_frame(y: Data, name: str) -> tuple[pd.DataFrame, bool]:
    """The data as a DataFrame, and whether its columns have names of their own."""
    return frame_for(y, name, None)


def frame_for(y: Data, name: str, columns: Columns) -> tuple[pd.DataFrame, bool]:
    """As ``as_frame``, but none of ``columns`` is taken for the trace of a trailing separator."""
    frame, named = _whole_frame(y, name)
    return without_trailing_columns(frame, columns or ()), named


def _whole_frame(y: Data, name: str) -> tuple[pd.DataFrame, bool]:
    if library_of(y) == "polars":
        if hasattr(y, "collect"):
            raise TypeError(f"{name} is a lazy frame: pass {name}.collect().")
        frame = from_polars(y)
        return frame, any(frame.columns)
    y = _without_xarray(y)
    if isinstance(y, Mapping):
        if y and not any(np.ndim(column) for column in y.values()):
            raise TypeError(f"{name} must map names to whole columns, not to single values.")
        y = pd.DataFrame(y)
    if isinstance(y, pd.Series | pd.Index):
        return pd.Series(y).to_frame(), y.name is not None
    if isinstance(y, pd.DataFrame):
        return y, list(y.columns) != list(range(y.shape[1]))
    if isinstance(y, pd.api.extensions.ExtensionArray):
        return pd.DataFrame({0: y}), False

    try:
        array = np.atleast_1d(as_array(y))
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length.") from error
    if array.ndim > 2:
        raise ValueError(f"{name} has shape {array.shape}, but (n,) or (n, columns) is needed.")
    return pd.DataFrame(array, copy=False), array.dtype.names is not None


def _as_numbers(column: pd.Series, where: str) -> Floats:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    cells = column.astype(object)
    missing = cells.isna().to_numpy()
    others: list[Any] = [cell for cell in cells[~missing] if not is_number(cell)]
    if others:
        # One "n/a" turns a whole column of a file into text: show it, not its innocent neighbours.
        unreadable = pd.to_numeric(pd.Series(map(str, others)), errors="coerce").isna()
        culprit = others[int(unreadable.argmax())]
        remedy = (
            "Leave the column out, or convert it: pandas.read_csv has sep=, decimal=, thousands= "
            "and na_values=."
            if isinstance(culprit, str)
            else "Leave the column out, or convert it to real numbers."
        )
        raise TypeError(f"{where} holds {culprit!r}, which is not a real number. {remedy}")
    return np.where(missing, np.nan, cells).astype(float)


def _refuse_gaps(table: Table, name: str, allow_gaps: bool, allow_infinite: bool) -> None:
    gaps = np.isnan(table.values) & (not allow_gaps)
    wrong = gaps if allow_infinite else gaps | np.isinf(table.values)
    if not wrong.any():
        return
    row, column = divmod(int(wrong.argmax()), table.width)
    place = f"position {row}"
    if table.columns is not None or table.width > 1:
        place += f" of {table.describe(column)}"
    count = int(wrong.sum())
    remedy = "Drop those rows (in pandas, .dropna()) or replace the values."
    if min(wrong.shape) > 1 and wrong[:, column].all() and not wrong.all():
        remedy = "That column holds nothing else: leave it out."
    elif gaps.any() and name in ("x", "y"):
        remedy += ' Mixtures and conjugate priors also take gaps, with missing="impute".'
    raise ValueError(
        f"{name} has {count} {'missing or ' * (not allow_gaps)}infinite value{'s' * (count > 1)}, "
        f"the first at {place}. {remedy}"
    )
