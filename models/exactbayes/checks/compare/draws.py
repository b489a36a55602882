"""Whatever holds a user's draws becomes arrays with the shape (chain, draw, ...)."""

import itertools
import re
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .layout import with_wholes
from .quantity import DrawnVariables
from .tables import as_table, columns_of, note_on_order

#: The names of a variable's own axes, each with its labels if it has any.
type Axes = Mapping[str, Sequence[Hashable] | None]

#: A variational fit is drawn from as if by a sampler's default run.
_FROM_A_FIT = (4, 1000)
#: What Stan, and what PyMC and NumPyro, call the record of divergences.
_DIVERGED = ("divergent__", "diverging")


def is_model(value: Any) -> bool:
    """Whoever holds a model has imported PyMC or Bambi, and no one else should wait for them."""
    return any(_is_of(value, library, "Model") for library in ("pymc", "bambi"))


def is_approximation(value: Any) -> bool:
    """What ``pm.fit`` returns."""
    return _is_of(value, "pymc.variational.opvi", "Approximation")


def posterior_of(draws: Any, argument: str = "draws") -> dict[str, Any]:
    """The variables by name, not yet read. Those that came element by element are also whole."""
    if (table := as_table(draws)) is not None:
        draws = columns_of(table)
    elif is_approximation(draws):
        draws = _drawn_from(draws)
    draws = getattr(draws, "idata", draws)  # a MixtureFit, or another library's fit
    if isinstance(draws, xr.DataTree):
        if draws.children and "posterior" not in draws.children:
            raise ValueError(
                f"{argument} has no posterior, only {list(draws.children)}. "
                f"Pass the group to compare, such as {argument}['prior']."
            )
        draws = draws.children.get("posterior", draws).to_dataset()
    if not isinstance(draws, Mapping):
        raise TypeError(
            "draws must be a DataTree, a table, a dict of arrays, a variational fit or a "
            f"MixtureFit, got {type(draws).__name__}."
        )
    return with_wholes({str(name): values for name, values in draws.items()})


def notes_on(draws: Any) -> list[str]:
    """What was done, or assumed, in reading them."""
    if is_approximation(draws):
        return ["The draws are independent ones from the variational fit, with a fixed seed."]
    return [] if (table := as_table(draws)) is None else note_on_order(table)


def read_variables(
    variables: dict[str, Any], axes: Mapping[str, Axes] | None = None, *, finite: bool = True
) -> DrawnVariables:
    """Axes, and labels along them, that are those of ``axes`` in another order are put in that."""
    arrays = {name: _read(name, v, (axes or {}).get(name, {})) for name, v in variables.items()}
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


def require_shape(name: str, draws: NDArray[Any], shape: tuple[int, ...]) -> None:
    if draws.shape[2:] != shape:
        needed = ", ".join(["chain", "draw", *map(str, shape)])
        raise ValueError(f"{name} has shape {draws.shape}, but ({needed}) is needed.")


def element_names(
    name: str, shape: tuple[int, ...], labels: Sequence[Sequence[Hashable] | None] = ()
) -> dict[str, tuple[Any, ...]]:
    """Each element's name, such as ``"beta[age]"``, and its index. An axis may have ``labels``."""
    axes: list[Sequence[Hashable]] = [range(size) for size in shape]
    for axis, given in enumerate(labels):
        if given is not None and len(set(map(str, given))) == shape[axis]:
            axes[axis] = given
    return {
        f"{name}[{', '.join(str(axes[axis][i]) for axis, i in enumerate(at))}]" if at else name: at
        for at in np.ndindex(shape)
    }


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each one that has come before: a, a (2)."""
    taken: dict[str, None] = {}
    for name in names:
        options = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
        taken[next(option for option in options if option not in taken)] = None
    return list(taken)


def count_divergences(draws: Any) -> int:
    if isinstance(draws, xr.DataTree) and "sample_stats" in draws.children:
        draws = draws.children["sample_stats"].to_dataset()
    elif (table := as_table(draws)) is not None:
        draws = table
    elif not isinstance(draws, Mapping):
        return 0
    return next((int(np.nansum(np.asarray(draws[n], float))) for n in _DIVERGED if n in draws), 0)


def _is_of(value: Any, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _drawn_from(fit: Any) -> xr.Dataset:
    with fit.model:  # or it would take the model of any ``with`` block around
        drawn = fit.sample(int(np.prod(_FROM_A_FIT)), random_seed=0)["posterior"].to_dataset()
    runs = drawn.isel(chain=0, drop=True).drop_vars("draw").rename_dims(draw="__all__")
    return runs.coarsen(__all__=_FROM_A_FIT[1]).construct(__all__=("chain", "draw"))


def _aligned(values: xr.DataArray, axes: Axes) -> xr.DataArray:
    order = [*axes] if set(values.dims) == {"chain", "draw", *axes} else [...]
    values = values.transpose("chain", "draw", *order)
    for dim, labels in zip(values.dims[2:], axes.values(), strict=False):
        index = values.get_index(dim)
        # An axis that was never named has positions, which are not labels.
        if labels is not None and index.is_unique and not re.search(r"_dim_\d+$", str(dim)):
            positions = index.get_indexer(pd.Index(list(labels), tupleize_cols=False))
            if sorted(positions) == list(range(len(index))):
                values = values.isel({dim: positions})
    return values


def _read(name: str, values: Any, axes: Axes) -> NDArray[Any]:
    if isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims):
        values = _aligned(values, axes)
    array = np.asanyarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"The draws of {name} must be real numbers, not of type {array.dtype}.")
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(float), np.nan)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but (chain, draw, ...) is needed.")
    return np.atleast_2d(np.asarray(array))
