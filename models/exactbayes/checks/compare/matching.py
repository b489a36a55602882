"""Which variable of the draws stands for which unknown, and what is left without a partner."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

_MOST_LISTED = 4


@dataclass(frozen=True)
class Coverage:
    """How much of the answer a check takes in."""

    #: The unknowns that were not compared.
    left_out: tuple[str, ...] = ()
    #: Why, unless it was the user who left them out. Any of these withholds a pass.
    doubts: tuple[str, ...] = ()

    def caveat(self) -> str:
        """For the report's first line."""
        return f", only in part (not {listed(list(self.left_out))})" if self.left_out else ""


def coverage_of(
    lacking: Mapping[str, tuple[int, ...]],
    spare: Mapping[str, Any],
    unjudged: list[str],
    *,
    on_purpose: bool,
) -> Coverage:
    """``lacking`` has the shapes of the unknowns not compared, and ``spare`` the unused draws.

    ``unjudged`` are those of the spare draws that may be unknowns themselves.
    """
    left_out = (*lacking, *unjudged)
    if on_purpose or not left_out:
        return Coverage(left_out)
    doubts, unexplained = [], []
    shapes = {name: _shape_of_one(values) for name, values in spare.items()}
    for unknown, shape in lacking.items():
        if hint := elements_hint(unknown, spare):
            doubts.append(hint)
        elif alike := next((name for name in shapes if shapes[name] == shape), None):
            del shapes[alike]
            doubts.append(
                f"The draws lack {unknown}, but hold {alike}, of the same shape. If they are one "
                f'thing, pass names={{"{alike}": "{unknown}"}}.'
            )
        else:
            unexplained.append(unknown)
    if unexplained:
        doubts.append(f"Not in the draws, so not compared: {listed(unexplained)}.")
    if unjudged:
        doubts.append(f"Not in the reference, so not compared: {listed(unjudged)}.")
    advice = "A pass must cover every unknown. To check only some on purpose, pass var_names."
    return Coverage(left_out, (*dict.fromkeys(doubts), advice))


def is_samplers_own(name: str) -> bool:
    """PyMC's transformed values and the diagnostics of Stan and JAGS, which are no unknowns."""
    return name.endswith("__") or name in ("deviance", "diverging")


def elements_hint(unknown: str, held: Iterable[str]) -> str:
    """For elements that could not be stacked: some are missing, or they are named as a_1."""
    pattern = re.escape(unknown) + r"(\[.+\]|([._]+\d+)+)"
    if not (elements := [name for name in held if re.fullmatch(pattern, name)]):
        return ""
    return (
        f"The draws lack {unknown}, but hold {listed(elements)}. If those are its elements, give "
        f"every one, as {unknown}[1], {unknown}[2] and so on, or stack them into one array."
    )


def renamed(variables: dict[str, Any], names: Mapping[str, str] | None) -> dict[str, Any]:
    """A variable that is given an unknown's name takes the place of any that has it already."""
    if names is None:
        return variables
    if not isinstance(names, Mapping):
        raise TypeError(f"names must be a dict, as in {{'tau': 'precision'}}; got {names!r}.")
    if absent := [name for name in names if name not in variables]:
        raise ValueError(
            f"names maps the draws' names to the answer's, but the draws hold {list(variables)} "
            f"and not {absent}."
        )
    if len(set(names.values())) < len(names):
        raise ValueError(f"names gives two variables the same name: {dict(names)}.")
    kept = {name: values for name, values in variables.items() if name not in names}
    return kept | {new: variables[old] for old, new in names.items()}


def submodel(
    variables: dict[str, Any], wanted: Collection[str], name: str | None
) -> dict[str, Any]:
    """The variables of the model called ``name``, or else of the one that has any wanted."""
    if name is None:
        found = {
            "" if variable in wanted else variable.removesuffix(f"::{short}")
            for variable in variables
            for short in wanted
            if variable == short or variable.endswith(f"::{short}")
        }
        if len(found) > 1:
            choices = " or ".join(f"name={prefix!r}" for prefix in sorted(found))
            raise ValueError(f"The draws hold these unknowns more than once. Pass {choices}.")
        name = found.pop() if found else ""
    prefix = f"{name}::" if name else ""
    own = (variable for variable in variables if variable.startswith(prefix))
    return {variable.removeprefix(prefix): variables[variable] for variable in own}


def read_var_names(var_names: Iterable[str] | None) -> list[str] | None:
    if var_names is None:
        return None
    names = [var_names] if isinstance(var_names, str) else list(var_names)
    if not names:
        raise ValueError("var_names is empty. Leave it out to take every unknown.")
    return names


def require_among(argument: str, names: Iterable[str], holder: str, held: Collection[str]) -> None:
    if absent := [name for name in names if name not in held]:
        raise ValueError(f"{argument} has {absent}, which is not in {holder}: {list(held)}.")


def listed(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {more} more" * (more > 0)


def _shape_of_one(draws: Any) -> tuple[int, ...] | None:
    if isinstance(draws, xr.DataArray) and {"chain", "draw"} <= set(draws.dims):
        return draws.transpose("chain", "draw", ...).shape[2:]
    return np.shape(draws)[2:] if np.ndim(draws) else None
