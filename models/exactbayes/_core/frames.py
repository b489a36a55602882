"""What differs between two readings of one file: the library, and a separator at a line's end."""

import re
from collections.abc import Collection, Hashable

import pandas as pd

from .types import Data

#: What pandas and Polars call a column whose header is empty.
_NO_NAME = re.compile(r"\s*|Unnamed: \d+|_duplicated_\d+")


def library_of(y: Data) -> str:
    """Known by name, so that no library is imported just to be recognised."""
    return type(y).__module__.partition(".")[0]


def from_polars(y: Data) -> pd.DataFrame:
    """A Polars table or column. Its own ``to_pandas`` needs Arrow, and makes floats of integers."""
    columns = y.get_columns() if hasattr(y, "get_columns") else [y]
    return pd.DataFrame({column.name: _cells_of(column) for column in columns})


def _cells_of(column: Data) -> Data:
    kind = type(column.dtype).__name__
    if kind == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    if kind == "Categorical":
        # Polars sorts these as text. Unless it is given levels of its own, a column shares them
        # with every other in the process, and so only those that it uses can be called its own.
        levels = getattr(column.dtype, "categories", None)
        own = column if levels is None or levels.is_global() else levels.to_series()
        return pd.Categorical(column.to_list(), sorted(own.drop_nulls().unique().to_list()))
    if re.fullmatch(r"Boolean|U?Int(8|16|32|64)", kind) and column.null_count():
        return pd.array(column.to_list(), dtype="boolean" if kind == "Boolean" else kind)
    return column.to_numpy()


def has_no_name(name: Hashable) -> bool:
    return isinstance(name, str) and _NO_NAME.fullmatch(name) is not None


def without_trailing_columns(frame: pd.DataFrame, keep: Collection[Hashable] = ()) -> pd.DataFrame:
    """Without the empty, unnamed columns that separators at the end of each line leave."""
    while len(frame) > 0 and frame.shape[1] > 1:
        name, cells = frame.columns[-1], frame.iloc[:, -1]
        if not has_no_name(name) or name in keep or any(str(x).strip() for x in cells.dropna()):
            break
        frame = frame.iloc[:, :-1]
    return frame
