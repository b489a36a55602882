"""Hyperparameters that have one entry a column of the data."""

from typing import Any

import numpy as np
import pandas as pd

from .._types import Columns


def align_columns(columns: Any, **values: Any) -> tuple[Columns, dict[str, Any]]:
    """The columns' names, from ``columns`` or from pandas values, and the values in that order."""
    labelled = {
        name: value
        for name, value in values.items()
        if isinstance(value, pd.Series | pd.DataFrame)
        and list(value.index) != list(range(len(value)))
    }
    if columns is None and labelled:
        columns = next(iter(labelled.values())).index
    if columns is None:
        return None, values
    names = list(columns)
    for name, value in labelled.items():
        if any(set(axis) != set(names) for axis in value.axes):
            raise ValueError(
                f"{name} is labelled {list(value.index)}, but the columns are {names}."
            )
        values[name] = value.loc[names, names] if value.ndim == 2 else value.loc[names]
    return tuple(names), values


def one_a_column(name: str, value: Any, width: int) -> Any:
    """A number repeated, or a vector of the right length."""
    if np.shape(value) not in ((), (width,)):
        raise ValueError(f"{name} has shape {np.shape(value)}, but () or {(width,)} is needed.")
    return np.full(width, value)


def select_names(columns: Columns, positions: list[int]) -> Columns:
    return None if columns is None else tuple(columns[position] for position in positions)
