"""How a variable's draws are laid out: whole or element by element, in chains or in one run."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from .mixing import MIN_DRAWS_A_CHAIN

#: a[1,2] as CmdStanPy and JAGS write it, a.1.2 as in Stan's files, and a.1.2. as R reads the first.
_ELEMENT = re.compile(r"(?P<whole>.+?)(?P<index>\[\s*\d+(\s*,\s*\d+)*\s*\]|(\.\d+)+\.?)")


def elements_by_whole(names: Iterable[str]) -> dict[str, dict[str, tuple[int, ...]]]:
    """For each array that the names are elements of, those names with their indices."""
    wholes: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name in names:
        if parts := _ELEMENT.fullmatch(name):
            wholes[parts["whole"]][name] = tuple(map(int, re.findall(r"\d+", parts["index"])))
    return dict(wholes)


def with_wholes(variables: dict[str, Any]) -> dict[str, Any]:
    """Adds each array whose elements are all there. They stay, since beta.1 may be a scalar."""
    wholes = {
        name: _stacked({index: variables[element] for element, index in elements.items()})
        for name, elements in elements_by_whole(variables).items()
        if name not in variables and len(set(elements.values())) == len(elements)
    }
    return variables | {name: whole for name, whole in wholes.items() if whole is not None}


def whole_variables(variables: dict[str, Any]) -> dict[str, Any]:
    """Without the elements that ``with_wholes`` stacked."""
    wholes = elements_by_whole(variables)
    stacked = {
        element
        for name in wholes.keys() & variables.keys()
        for element in wholes[name]
        if np.size(variables[name]) == len(wholes[name]) * np.size(variables[element])
    }
    return {name: values for name, values in variables.items() if name not in stacked}


def without_chains(
    variables: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...] | None]
) -> list[str]:
    """The variables whose axes are (draw, ...), as NumPyro's are by default.

    ``shapes`` has the shape of one draw of those that are needed, or None where any would do. A
    variable of unknown shape goes with the others.
    """
    held = {name: np.shape(v) for name, v in variables.items() if _is_bare_array(v)}
    known = {name: shape for name, shape in shapes.items() if name in held and shape is not None}
    flat = [name for name, shape in known.items() if held[name] and held[name][1:] == shape]
    # A short vector among the rest may be anything, such as each chain's step size.
    lengths = {held[name][0] for name in flat} | {
        shape[0] for shape in held.values() if len(shape) == 1 and shape[0] >= MIN_DRAWS_A_CHAIN
    }
    for name, shape in held.items():
        if name in flat or not shape or (name in known and shape[2:] == known[name]):
            continue
        if shape[0] in lengths or (len(shape) == 1 and name in shapes):
            flat.append(name)
        elif name in shapes and name not in known and shape[1] < min(shape[0], MIN_DRAWS_A_CHAIN):
            raise ValueError(
                f"{name} has shape {shape}, and the answer does not say what shape one draw has. "
                f"So these may be {shape[0]} draws, or {shape[0]} chains of {shape[1]}. Give it "
                f"the axes (chain, draw, ...): for one chain, {name}[None]."
            )
    return flat


def in_chains(variables: Mapping[str, Any], flat: Iterable[str]) -> dict[str, Any]:
    """Each of the ``flat`` variables becomes one chain."""
    return {**variables, **{name: np.asanyarray(variables[name])[None] for name in flat}}


def _is_bare_array(values: Any) -> bool:
    """Its axes have no names that tell them apart."""
    if isinstance(values, xr.DataArray):
        return not {"chain", "draw"} <= set(values.dims)
    if not isinstance(values, list | tuple):
        return hasattr(values, "__array__")
    try:
        np.shape(values)
    except ValueError:  # ragged, which matters only if it is needed
        return False
    return True


def _stacked(elements: dict[tuple[int, ...], Any]) -> Any:
    """Each goes where its index says. None if some are missing, or they are not all scalars."""
    if len({len(index) for index in elements}) > 1:
        return None
    indices = np.array(list(elements))
    indices -= indices.min() > 0  # Stan and JAGS count from 1, and ArviZ from 0
    shape = tuple(map(int, indices.max(axis=0) + 1))
    if math.prod(shape) != len(elements):
        return None
    columns = [
        np.asanyarray(
            each.transpose("chain", "draw", ...)
            if isinstance(each, xr.DataArray) and not _is_bare_array(each)
            else each
        )
        for _, each in sorted(elements.items(), key=lambda item: item[0])
    ]
    if len({column.shape for column in columns}) > 1 or columns[0].ndim not in (1, 2):
        return None
    stack = np.ma.stack if any(map(np.ma.is_masked, columns)) else np.stack
    return stack(columns, axis=-1).reshape(columns[0].shape + shape)
