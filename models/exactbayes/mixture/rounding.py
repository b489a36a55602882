"""A prior's ``resolution``: the step to which each column is rounded."""

from typing import Any

import numpy as np

from .._core.arguments import align_columns, finite_array, one_a_column
from .._core.types import Floats
from ..families.conjugate import Conjugate
from ..families.contract import family_of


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


def round_to(y: Floats, resolution: Any) -> Floats:
    if resolution is None:
        return y
    step = np.where(resolution > 0, resolution, 1)
    return np.where(resolution > 0, np.rint(y / step) * step, y)
