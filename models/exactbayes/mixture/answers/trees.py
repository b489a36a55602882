"""A mixture's draws and data, and data sets like them, as the DataTrees that ArviZ reads."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.arguments import whole
from ..._core.labels import with_numbers
from ..._core.observations import Observations
from ..._core.posterior import as_tree
from ..._core.types import Unknowns
from ...families.contract import Family
from ..cells.coding import Coding
from ..draws import Draws
from .measures import measures_of
from .points import Points

if TYPE_CHECKING:
    import xarray as xr

_USUAL_VALUES, _MOST_VALUES = 2_000_000, 100_000_000


def tree_of(
    family: Family[Any], data: Observations, latent: Family[Any] | None = None, **groups: Unknowns
) -> "xr.DataTree":
    """``family`` reads the data. The unknowns are the ``latent`` one's, where that is another."""
    import xarray as xr

    index, features = data.index, ("feature",) * family.multivariate
    labelled = index.is_unique and index.nlevels == 1
    coords: dict[str, Any] = {"obs": np.asarray(index) if labelled else np.arange(len(index))}
    latent = latent or family
    coords |= latent.coords
    # A table's y has all its columns, where the unknowns have only those of one block.
    of_y = {"obs": coords["obs"]} | (
        {"feature": family.coords[family.column_dim]} if features else {}
    )
    coords |= of_y if any("y" in group for group in groups.values()) else {}
    by_row = {"y": ("obs", *features), "labels": ("obs",)}
    dims = {
        name: by_row.get(name)
        or (latent.array_dims(name)[: draws.ndim - 2] if draws.ndim > 2 else ())
        for group in groups.values()
        for name, draws in group.items()
    }
    # Copies, so that nothing done to the tree reaches the fit.
    tree = as_tree(groups, dims, coords).copy(deep=True)

    y = family.squeeze(with_numbers(data.y, family.categories))
    are_counts = family.discrete and bool(np.all(y == np.rint(y)))
    tree["observed_data"] = xr.Dataset(
        {"y": (tuple(of_y), y.astype(int if are_counts else float))},
        of_y,
    )
    if data.row_data:
        own = {name: family.row_data_dims.get(name, ()) for name in data.row_data}
        tree["constant_data"] = xr.Dataset(
            {name: (("obs", *own[name]), values.copy()) for name, values in data.row_data.items()},
            of_y | {dim: coords[dim] for dims in own.values() for dim in dims},
        )
    return tree


def replicate(
    draws: Draws,
    points: Points,
    coding: Coding,
    count: int | None,
    column: int | None,
    rng: np.random.Generator,
) -> "xr.DataTree":
    """Of the whole table, with its gaps, or of one column in the rows where it is known."""
    data = points.data
    count = _count(count, data.y.size)
    numbers = np.arange(count) * draws.n_clusters.size // count
    measures = measures_of(draws, numbers, rng)
    z = np.array([measures.sample(measure, data, coding, rng) for measure in range(count)])
    y = coding.recorded(coding.values(z), data.y)
    if data.gaps.any():
        y = np.where(data.gaps, np.nan, y)
    elif coding.table.discrete:
        y = y.astype(int)

    family, known = coding.table, np.ones(len(data), dtype=bool)
    if column is not None:
        known, family = ~data.gaps[:, column], family.select([column])
        y = y[:, known][..., [column]]
        data = replace(data[known], y=data.y[known][:, [column]], columns=family.prior.columns)
    if family.categories:
        y = with_numbers(y, family.categories)
    tree = tree_of(
        family,
        data,
        posterior={"n_clusters": draws.n_clusters.ravel()[None, numbers]},
        posterior_predictive={"y": family.squeeze(y)[None]},
    )
    if not data.gaps.any():  # ArviZ would give each gap a PIT value of zero
        logs = measures.log_densities(points) + points.cell_jacobians(coding)
        logs, like = logs[:, known], tree["posterior_predictive"].to_dataset()["y"]
        by_row = like.isel(dict.fromkeys(like.dims[3:], 0), drop=True).copy(data=logs[None])
        # A PIT value leaves out its whole row, so each cell gets its row's log likelihood. With a
        # second variable beside that, az.loo refuses to add up the cells unasked.
        by_name = {"y": by_row.broadcast_like(like)} | ({"row": by_row} if like.ndim > 3 else {})
        tree["log_likelihood"] = like.to_dataset().assign(by_name)
    return tree


def _count(asked: int | None, size: int) -> int:
    count = int(np.clip(_USUAL_VALUES // size, 2, 200)) if asked is None else whole("draws", asked)
    if count * size > _MOST_VALUES:
        raise ValueError(
            f"{count:,} data sets of {size:,} values are past the limit of "
            f"{_MOST_VALUES:,} values. Ask for fewer draws."
        )
    return count
