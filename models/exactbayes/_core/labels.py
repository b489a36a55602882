"""Data that are labels, of any hashable kind, rather than numbers."""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .types import Data, Floats, Ints
from .warnings import DataWarning, warn

#: The labels of each column of categories, by the column's position. A cell holds a label's
#: position among them, its *code*.
type Categories = Mapping[int, tuple[Hashable, ...]]
#: What pandas and Polars call a column whose header is empty.
_NO_NAME = re.compile(r"\s*|Unnamed: \d+|_duplicated_\d+")


def read_labels(labels: Data, name: str) -> pd.Series:
    """One column of labels, none of them missing."""
    column = as_series(labels, name)
    missing = (column.isna() | column.isin([np.inf, -np.inf])).to_numpy()
    if missing.any():
        count = int(missing.sum())
        raise ValueError(
            f"{name} has {count} missing or infinite label{'s' * (count > 1)}, the first at "
            f"position {missing.argmax()}. Drop those rows (in pandas, .dropna()) or label them."
        )
    return column


def tidy(label: Hashable) -> Hashable:
    """Text without its outer spaces, and in one Unicode form. Neither can be seen in a table."""
    if not isinstance(label, str):
        return label
    text = unicodedata.normalize("NFC", label).strip()
    return label if text == label else text


def respelt(column: pd.Series, spelling: Callable[[Hashable], Hashable] = tidy) -> pd.Series:
    """The column with each label in its ``spelling``, and with its own dtype."""
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    old = (column.cat.categories if categorical else pd.factorize(column)[1]).tolist()
    changes = {x: new for x in old if isinstance(x, str) and (new := spelling(x)) != x}
    if not changes:
        return column
    dtype = column.dtype
    if categorical:
        levels = list(dict.fromkeys(changes.get(label, label) for label in old))
        # Levels that were merely sorted are sorted again, since a space sorts before any letter.
        resort = not dtype.ordered and old == sorted(old, key=str)
        dtype = pd.CategoricalDtype(sorted(levels, key=str) if resort else levels, dtype.ordered)
    cells = [changes.get(cell, cell) for cell in column.tolist()]
    return pd.Series(cells, column.index, dtype, column.name)


def as_categories(column: pd.Series, categories: Sequence[Hashable]) -> pd.Series:
    """The column with its labels spelt as the categories are, and able to hold any of them."""
    if column.dtype.kind == "f" and not are_numbers(categories) and column.isna().all():
        return column.astype(object)
    find = _finder(categories)
    return respelt(column, lambda label: label if (at := find(label)) < 0 else categories[at])


def _finder(categories: Sequence[Hashable]) -> Callable[[Hashable], int]:
    """From a label to its position, or to -1. An exact match comes before a tidied one."""
    exact = {category: position for position, category in enumerate(categories)}
    known = {tidy(category): position for category, position in exact.items()} | exact
    return lambda label: known.get(label, known.get(tidy(label), -1))


def label_positions(labels: pd.Series, categories: Sequence[Hashable], name: str) -> Ints:
    """Where each label stands among the categories."""
    codes, distinct = pd.factorize(labels)
    positions = np.array(list(map(_finder(categories), distinct.tolist())), dtype=int)[codes]
    if (positions < 0).any():
        first = int(positions.argmin())
        raise ValueError(_not_among(distinct.tolist()[codes[first]], first, categories, name))
    return positions


def label_codes(
    column: pd.Series, categories: Sequence[Hashable], name: str, allow_gaps: bool
) -> Floats:
    """Each label's code, and NaN at a gap. Where gaps are allowed, a new label is one too."""
    found, distinct = pd.factorize(column)
    positions = np.array([*map(_finder(categories), distinct.tolist()), -1])[found]
    codes = np.where(positions < 0, np.nan, positions)
    if (new := np.isnan(codes) & (found >= 0)).any():
        first, count = int(new.argmax()), int(new.sum())
        fault = _not_among(distinct.tolist()[found[first]], first, categories, name)
        remedy = (
            "add that category to the prior (for a default prior, list it in a pandas Categorical)"
        )
        if not allow_gaps:
            raise ValueError(f'{fault} Either {remedy}, or pass missing="impute" to make it a gap.')
        cells = "That cell is" if count == 1 else f"All {count} cells with new labels are"
        warn(f"{fault} {cells} taken as missing. To avoid that, {remedy}.", DataWarning)
    return codes


def decode_labels(codes: Any, categories: Sequence[Hashable]) -> Any:
    """The labels that have these codes, and None at a gap."""
    labels = np.fromiter([*categories, None], dtype=object)
    return labels[np.nan_to_num(codes, nan=-1).astype(int)]


def are_numbered(categories: Sequence[Hashable]) -> bool:
    """Whether each label equals its code, as 0, 1, 2, ... do, and False and True."""
    return tuple(categories) == tuple(range(len(categories)))


def are_numbers(categories: Sequence[Hashable]) -> bool:
    """Whether the labels are numbers too, as years and Booleans are."""
    return all(isinstance(label, Real) for label in categories)


def with_numbers(y: Floats, categories: Categories) -> Floats:
    """A copy of ``y``, in which each label that is a number stands in place of its code."""
    y = np.array(y, dtype=float)
    for column, labels in categories.items():
        if are_numbers(labels):
            y[..., column] = decode_labels(y[..., column], labels)
    return y


def point_codes(numbers: Floats, categories: Sequence[Hashable]) -> Floats:
    """Each number's code. One that is no label has no density, and so becomes infinite."""
    codes = pd.Index(list(categories), dtype=float).get_indexer(pd.Index(numbers))
    return np.select([codes >= 0, np.isnan(numbers)], [codes, np.nan], np.inf)


def _not_among(label: Hashable, position: int, categories: Sequence[Hashable], name: str) -> str:
    listed = ", ".join([*map(repr, categories[:12]), *["..."] * (len(categories) > 12)])
    return (
        f"{name} holds {label!r} at position {position}, which is not one of the categories: "
        f"{listed}."
    )


def as_series(labels: Data, name: str) -> pd.Series:
    if isinstance(labels, str | Mapping | Set):
        raise TypeError(f"{name} must be a list or a column of labels, got {labels!r}.")
    if isinstance(labels, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(labels)
    if not hasattr(labels, "shape"):
        # Not through NumPy, which would unpack tuples and turn 1 beside "a" into "1".
        items = list(labels) if isinstance(labels, Iterable) else [labels]
        if all(isinstance(item, Hashable) for item in items):
            return pd.Series(items, dtype=object)
        labels = np.ma.stack([np.ma.asarray(item, dtype=object) for item in items])
    if library_of(labels) == "polars":
        column = as_series(from_polars(labels), name)
        return column.rename(column.name or None)
    if isinstance(labels, pd.DataFrame):
        labels = without_trailing_columns(labels)
    if tuple(labels.shape[1:]) not in ((), (1,)):
        raise ValueError(f"{name} has shape {labels.shape}, but shape (n,) is needed.")
    if isinstance(labels, pd.DataFrame):
        return labels.iloc[:, 0]
    return pd.Series(np.asanyarray(labels).ravel(), name=getattr(labels, "name", None) or None)


# What differs between two readings of one file: the library, and a separator at a line's end.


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
