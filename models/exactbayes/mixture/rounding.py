"""Rounded values, each of which stands for a cell on the scale that is modelled."""

from typing import Any

import numpy as np

from .._core.arguments import align_columns, finite_array, one_a_column
from .._core.types import Floats
from ..families.conjugate import Conjugate
from ..families.contract import family_of
from .transforms import Transform

#: A cell that ends at a bound would be endless on the scale that is modelled. It stops at this
#: share of the value's inset, which leaves out a twentieth of the cell.
_SHARE_OF_INSET = 0.1


def read_resolution(resolution: Any, base: Conjugate) -> Any:
    """None, a number for a family of one column, or one step a column."""
    if resolution is None:
        return None
    family = family_of(base)
    if family.multivariate and base.columns is not None:
        resolution = align_columns(base.columns, resolution=resolution)[1]["resolution"]
    elif family.width > 1 and align_columns(None, resolution=resolution)[0] is not None:
        raise ValueError("resolution names its columns, but base does not. Pass a list, in order.")
    steps = one_a_column("resolution", finite_array("resolution", resolution), family.width)
    if (steps < 0).any():
        raise ValueError(f"resolution must not be negative, got {resolution}.")
    if steps.any() and not (family.takes_rounding or family.categories):
        raise ValueError(f"resolution must be None for {type(base).__name__}: counts are exact.")
    steps = steps * family.measured
    if not steps.any():
        return None
    return steps if family.multivariate else steps[0]


def round_to(y: Floats, resolution: Any, origin: Any = 0.0) -> Floats:
    if resolution is None:
        return y
    step = np.where(resolution > 0, resolution, 1)
    return np.where(resolution > 0, origin + np.rint((y - origin) / step) * step, y)


def cells(values: Floats, resolution: Any, transform: Transform) -> tuple[Floats, Floats]:
    """The lower ends and widths of the values' cells, on the scale that is modelled."""
    if not transform:
        return values - resolution / 2, np.zeros_like(values) + resolution
    # No cell goes over half of the way to a bound, as it would on a grid that misses the bound.
    inside = transform.off_bounds(values)
    nearest = [
        np.where(values == bound, bound + _SHARE_OF_INSET * inset, (values + bound) / 2)
        for bound, inset in zip(
            (transform.lower, transform.upper), transform.insets * [[1], [-1]], strict=True
        )
    ]
    ends = (
        np.maximum(values - resolution / 2, nearest[0]),
        np.minimum(values + resolution / 2, nearest[1]),
    )
    lower, upper = (transform.forward(np.where(resolution > 0, end, inside)) for end in ends)
    return lower, np.where(transform.changed, upper - lower, resolution)


def log_jacobians(values: Floats, resolution: Any, transform: Transform) -> Floats:
    """What takes each row's log density, averaged over its cell, back to the data's units."""
    logs = transform.log_slopes(transform.off_bounds(values))
    if transform and resolution is not None:
        rounded = (resolution > 0) & ~np.isnan(values)
        widths = cells(values, resolution, transform)[1]
        logs[rounded] = np.log(widths[rounded] / np.broadcast_to(resolution, values.shape)[rounded])
    return logs.sum(axis=1)
