"""Whatever holds a user's draws becomes arrays with the shape (chain, draw, ...)."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from .quantity import Variables


def posterior_of(draws: Any) -> dict[str, Any]:
    """The variables by name, not yet read."""
    draws = getattr(draws, "idata", draws)
    if isinstance(draws, xr.DataTree):
        if draws.children and "posterior" not in draws.children:
            raise ValueError(
                f"draws has no posterior, only {list(draws.children)}. "
                "Pass the group to check, such as draws['prior']."
            )
        draws = draws.children.get("posterior", draws).to_dataset()
    if not isinstance(draws, Mapping):
        raise TypeError(
            "draws must be a DataTree, a dict of (chain, draw, ...) arrays or a MixtureFit, "
            f"got {type(draws).__name__}."
        )
    return {str(name): values for name, values in draws.items()}


def submodel(
    variables: dict[str, Any], wanted: Collection[str], name: str | None
) -> dict[str, Any]:
    """The variables of the model called ``name``, or else of the one that has any wanted."""
    if name is None:
        found = {
            variable.removesuffix(short).removesuffix("::")
            for variable in variables
            for short in wanted
            if variable == short or variable.endswith(f"::{short}")
        }
        if len(found) > 1:
            choices = " or ".join(f"name={prefix!r}" for prefix in sorted(found))
            raise ValueError(f"The draws hold these unknowns more than once. Pass {choices}.")
        name = found.pop() if found else ""
    prefix = f"{name}::" if name else ""
    return {
        variable.removeprefix(prefix): values
        for variable, values in variables.items()
        if variable.startswith(prefix)
    }


def read_variables(
    variables: dict[str, Any], labels: Iterable[list[Hashable]] = (), *, finite: bool = True
) -> Variables:
    """An axis that has one of the lists of ``labels`` in another order is put in that order."""
    orders = list(labels)
    arrays = {name: _read(name, values, orders) for name, values in variables.items()}
    if len({array.shape[:2] for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"The variables differ in their numbers of chains or draws: {shapes}.")
    for name, array in arrays.items():
        if finite:
            require_finite(name, array)
    return arrays


def require_finite(name: str, array: NDArray[Any]) -> None:
    wrong = ~np.isfinite(array)
    if wrong.any():
        chain, draw = np.argwhere(wrong)[0, :2]
        raise ValueError(
            f"{name} has missing or infinite values ({wrong.sum()} of them), the first in chain "
            f"{chain} at draw {draw}. Mend the sampler, or leave that variable out."
        )


def count_divergences(draws: Any) -> int:
    if isinstance(draws, xr.DataTree) and "sample_stats" in draws.children:
        return int(np.sum(draws.children["sample_stats"].to_dataset().get("diverging", 0)))
    return 0


def _read(name: str, values: Any, orders: list[list[Hashable]]) -> NDArray[Any]:
    if isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims):
        values = values.transpose("chain", "draw", ...)
        for dim in values.dims[2:]:
            for order in orders:
                if len(order) == values.sizes[dim] and set(order) == set(values[dim].values):
                    values = values.sel({dim: order})
    array = np.asanyarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"The draws of {name} must be real numbers, not of type {array.dtype}.")
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(float), np.nan)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but (chain, draw, ...) is needed.")
    return np.atleast_2d(np.asarray(array))
