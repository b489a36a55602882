"""A mixture's draws and data as the DataTree that ArviZ reads."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._data import Table
from .._posterior import as_tree
from .._types import Floats, Unknowns
from ..families.conjugate import Conjugate

if TYPE_CHECKING:
    import xarray as xr


def tree_of(
    base: Conjugate, table: Table, facts: dict[str, Floats], **groups: Unknowns
) -> "xr.DataTree":
    import xarray as xr

    index, features = table.index, ("feature",) * base._multivariate
    labelled = index.is_unique and index.nlevels == 1
    coords: dict[str, Any] = {"obs": np.asarray(index) if labelled else np.arange(len(index))}
    coords |= base._coords()
    dims = {
        name: ("obs", *features) if name == "y" else ("feature", "feature_bis")[: draws.ndim - 2]
        for group in groups.values()
        for name, draws in group.items()
    }
    # Copies, so that nothing done to the tree reaches the fit.
    tree = as_tree(groups, dims, coords).copy(deep=True)

    y = table.values if base._multivariate else table.values[:, 0]
    of_y = {dim: coords[dim] for dim in ("obs", *features)}
    tree["observed_data"] = xr.Dataset(
        {"y": (tuple(of_y), y.astype(int if base._discrete else float))}, of_y
    )
    if facts:
        tree["constant_data"] = xr.Dataset(
            {name: ("obs", fact.copy()) for name, fact in facts.items()}, of_y
        )
    return tree
