"""From the data to the scale that is modelled: rounded values as cells, and logarithms."""

from typing import Any

import numpy as np

from .._arguments import finite_array
from .._data import Table, with_values
from .._types import Floats
from ..families.columns import align_columns, one_a_column
from ..families.conjugate import Conjugate


def read_resolution(resolution: Any, base: Conjugate) -> Any:
    """None, a number for a family of one column, or one step a column."""
    if resolution is None:
        return None
    if base._multivariate and base.columns is not None:
        resolution = align_columns(base.columns, resolution=resolution)[1]["resolution"]
    elif base._width > 1 and align_columns(None, resolution=resolution)[0] is not None:
        raise ValueError("resolution names its columns, but base does not. Pass a list, in order.")
    steps = one_a_column("resolution", finite_array("resolution", resolution), base._width)
    if (steps < 0).any():
        raise ValueError(f"resolution must not be negative, got {resolution}.")
    if not steps.any():
        return None
    if base._discrete:
        raise ValueError(f"resolution must be None for {type(base).__name__}: counts are exact.")
    return steps if base._multivariate else steps[0]


def round_to(y: Floats, resolution: Any, origin: Any = 0.0) -> Floats:
    if resolution is None:
        return y
    step = np.where(resolution > 0, resolution, 1)
    return np.where(resolution > 0, origin + np.rint((y - origin) / step) * step, y)


def cells(values: Floats, resolution: Any, transform: str | None) -> tuple[Floats, Floats]:
    """The lower ends and widths of the values' cells, on the scale that is modelled."""
    if transform is None:
        return values - resolution / 2, np.zeros_like(values) + resolution
    # On a grid that misses zero, the smallest value's cell would reach below it.
    lower = np.maximum(values - resolution / 2, values / 2)
    return np.log(lower), np.log((values + resolution / 2) / lower)


def transformed(table: Table, transform: str | None) -> Table:
    if transform is None:
        return table
    if (wrong := table.values <= 0).any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f'transform="log" needs positive data, but {wrong.sum()} values are not; the first is '
            f"{table.values[row, column]:g}, at position {row} of {table.describe(column)}."
        )
    return with_values(table, np.log(table.values))


def log_jacobians(values: Floats, resolution: Any, transform: str | None) -> Floats:
    """What takes each row's log density, averaged over its cell, back to the data's units."""
    if transform is None:
        return np.zeros(len(values))
    steps = np.zeros(values.shape[1]) + (0 if resolution is None else resolution)
    slopes = np.divide(cells(values, steps, transform)[1], steps, out=1 / values, where=steps > 0)
    return np.log(slopes).sum(axis=1)
