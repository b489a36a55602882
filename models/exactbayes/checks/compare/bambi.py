"""Bambi's draws, which are not quite those of its PyMC model.

Bambi samples with centred predictors, and then overwrites each intercept with the plain one. The
predictors' means are in neither the PyMC model nor the draws, so the two cannot be compared. It
also drops the standardised group effects, which are among the model's unknowns.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from .answers.answer import Answer
from .matching import listed

#: The dimension of the rows, in each PyMC model that Bambi builds.
_ROWS = "__obs__"
#: A centred column's mean is rounding error: below this share of its largest value.
_ROUNDING = 1e-6


def overwritten_intercepts(answer: Answer, draws: Any) -> list[str]:
    """The variables of a solved model that these draws may hold in Bambi's other sense."""
    model = _model_behind(answer, draws)
    return [] if model is None else list(dict.fromkeys(_centred_intercepts(model)))


def why_set_aside(intercepts: list[str]) -> str:
    return (
        f"{listed(intercepts)} cannot be compared: Bambi's PyMC model centres the predictors, and "
        "Bambi's draws hold the intercept without centring. Draw with pm.sample(model=...), or "
        "build the model with center_predictors=False, or name the other unknowns in var_names."
    )


def dropped_offsets(answer: Answer, draws: Any, lacking: Iterable[str]) -> dict[str, str]:
    """For each of the ``lacking`` unknowns that Bambi has dropped, a sentence that says so."""
    offsets = [name for name in lacking if name.endswith("_offset")]
    if not offsets or _model_behind(answer, draws) is None:
        return {}
    advice = f"The draws lack {listed(offsets)}, which Bambi drops. Fit with omit_offsets=False."
    return dict.fromkeys(offsets, advice)


def _model_behind(answer: Answer, draws: Any) -> Any:
    """The solved model, if the draws are Bambi's, or are of unknown origin and it is Bambi's."""
    if answer.solution is None:
        return None
    from ...solver.solution import model_of  # it loads PyMC, which no other answer needs

    model = model_of(answer.solution)
    group = getattr(draws, "idata", draws)
    group = group.children.get("posterior", group) if isinstance(group, xr.DataTree) else group
    origin = getattr(group, "attrs", {})
    by_bambi = origin.get("modeling_interface") == "bambi"
    may_be = _ROWS in model.coords and "inference_library" not in origin
    return model if by_bambi or may_be else None


def _centred_intercepts(model: Any) -> Iterator[str]:
    """The unknowns to which a term in centred predictors is added. An alias hides their names."""
    from pytensor.graph.traversal import ancestors, toposort
    from pytensor.scalar import Add

    centred = {x for x in ancestors(model.observed_RVs) if _is_centred(getattr(x, "data", 0))}
    for node in toposort(model.observed_RVs):
        if centred.isdisjoint(node.inputs):
            continue
        if isinstance(getattr(node.op, "scalar_op", None), Add):
            others = set(ancestors(set(node.inputs) - centred, blockers=model.free_RVs))
            yield from (rv.name for rv in model.free_RVs if rv in others)
        else:
            centred.update(node.outputs)


def _is_centred(data: Any) -> bool:
    x = np.asarray(data)
    if not (x.ndim in (1, 2) and x.dtype.kind == "f" and x.any()):
        return False
    return bool((np.abs(x.mean(axis=0)) <= _ROUNDING * np.abs(x).max(axis=0)).all())
