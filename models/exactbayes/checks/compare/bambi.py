"""Bambi's draws, completed with the unknowns that it leaves out of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph.traversal import ancestors

from ...graph.reading.bambi import CENTRED, OFFSET, ROWS, bambi_terms, stand_ins
from .draws import is_approximation, require_shape
from .variables import Expected

#: A centred column's mean is rounding error: below this share of its largest value.
_ROUNDING = 1e-6
_PASS_THE_MODEL = (
    "Bambi's draws differ from the unknowns of its PyMC model, in the intercept and the group "
    "effects. Pass the bambi.Model itself, not its backend.model."
)


def completed(found: dict[str, Any], expected: Expected, draws: Any) -> dict[str, Any]:
    """With each centred intercept and each offset that the ``found`` variables imply."""
    terms, found = bambi_terms(expected.model), dict(found)
    if terms is None:
        return found

    def labelled(name: str) -> xr.DataArray:
        values = expected.read(found, [name])[name]
        require_shape(name, values, expected.shape(name))
        return xr.DataArray(values, dims=["chain", "draw", *expected.axes(name)])

    def add(name: str, values: xr.DataArray) -> None:
        found[name] = values.transpose("chain", "draw", *expected.axes(name)).to_numpy()

    for name, means in terms["means"].items():
        if name not in found or name + CENTRED in found:
            continue
        is_centred = _are_of_the_backend(draws)
        if is_centred:
            found[name + CENTRED] = found.pop(name)
        if means.keys() <= found.keys():
            shift = sum(_dot(mean, labelled(term)) for term, mean in means.items())
            if is_centred:
                add(name, labelled(name + CENTRED) - shift)
            else:
                add(name + CENTRED, labelled(name) + shift)
    for name, scale in terms["scales"].items():
        if name + OFFSET not in found and {name, scale} <= found.keys():
            add(name + OFFSET, labelled(name) / labelled(scale))
    return found


def implied_by(chosen: list[str], model: Any) -> Iterator[str]:
    """The unknowns behind Bambi's variables, as far as the ``chosen`` ones fix them."""
    if terms := bambi_terms(model):
        for unknown, name in stand_ins(model).items():
            others = terms["means"].get(name) or [terms["scales"][name]]
            if {name, *others} <= {*chosen}:
                yield unknown


def doubt_about_backend(model: Any, draws: Any, lacking: list[str]) -> str | None:
    """Why right draws may not pass, if they are Bambi's and are held to its own PyMC model."""
    if ROWS not in model.coords or bambi_terms(model) or _are_of_the_backend(draws):
        return None
    constants = (getattr(each, "data", 0) for each in ancestors(model.observed_RVs))
    differ = any(map(_is_centred, constants)) or any(name.endswith(OFFSET) for name in lacking)
    return _PASS_THE_MODEL if differ else None


def _dot(means: Any, coefficients: xr.DataArray) -> xr.DataArray:
    """A term with several columns has them on its first axis."""
    dims = coefficients.dims[2 : 2 + means.ndim]
    return (coefficients * xr.DataArray(means, dims=dims)).sum(dims, skipna=False)


def _are_of_the_backend(draws: Any) -> bool:
    """Whether they came straight from Bambi's PyMC model, so that their intercept is centred."""
    if is_approximation(draws):
        return ROWS in draws.model.coords
    draws = getattr(draws, "idata", draws)
    is_tree = isinstance(draws, xr.DataTree)
    posterior = draws.children.get("posterior", draws) if is_tree else draws
    if not isinstance(posterior, xr.DataTree | xr.Dataset):
        return False
    groups = draws.root.subtree if is_tree else [draws]
    return (
        "inference_library" in posterior.attrs
        and posterior.attrs.get("modeling_interface") != "bambi"
        and any(ROWS in group.dims for group in groups)
    )


def _is_centred(data: Any) -> bool:
    x = np.asarray(data)
    if not (x.ndim in (1, 2) and x.dtype.kind == "f" and x.any()):
        return False
    return bool((np.abs(x.mean(axis=0)) <= _ROUNDING * np.abs(x).max(axis=0)).all())
