"""A PyMC model's log likelihood and log prior at draws, which are in the unknowns' own units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import ancestors

from ..._core.types import Floats
from .ranks import LOG_LIKELIHOOD, LOG_PRIOR


class LogDensities:
    """Compiled once, it reads the model's data at each call.

    The likelihood ties the unknowns to the data, and the prior ties them to each other. The term of
    a variable whose prior depends on other unknowns is also kept apart, since among many terms one
    broken link would be lost.

    ``ranked`` are the unknowns and Deterministics that the user chose. The prior's terms in any
    other unknown are left out with it: it may depend on how a mixture's components are numbered.
    """

    def __init__(self, model: pm.Model, ranked: Sequence[str]) -> None:
        unknowns = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        values = unknowns | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        terms = conditional_logp(values)

        def total(variables: Sequence[Any]) -> Any:
            sums = (terms[values[rv]].sum() for rv in variables)
            return pt.sum(
                [np.float64(0), *(pt.as_tensor(x, allow_xtensor_conversion=True) for x in sums)]
            )

        def parents(rv: Any) -> set[Any]:
            known = [*unknowns, *model.observed_RVs]
            return unknowns.keys() & ancestors(rv.owner.inputs, blockers=known)

        chosen = {rv for rv in unknowns if rv.name in ranked}
        kept = [rv for rv in unknowns if rv in chosen and parents(rv) <= chosen]
        derived = [each for each in model.deterministics if each.name in ranked]
        densities = {LOG_PRIOR: total(kept)} if kept else {}
        densities |= {f"{LOG_PRIOR}[{rv.name}]": total([rv]) for rv in kept if parents(rv)}
        densities[LOG_LIKELIHOOD] = total(model.observed_RVs)
        self._densities, self._derived = list(densities), [each.name for each in derived]
        self._dtypes = {rv.name: rv.dtype for rv in model.free_RVs}
        self._evaluate = model.compile_fn(
            [*densities.values(), *replace_rvs_by_values(derived, rvs_to_values=values)],
            inputs=list(unknowns.values()),
            on_unused_input="ignore",
            point_fn=False,
        )

    def __call__(self, draws: Mapping[str, Any]) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The log densities, and the derived variables. All have the shape (chain, draw, ...)."""
        arrays = [np.asarray(draws[name], dtype) for name, dtype in self._dtypes.items()]
        shape = arrays[0].shape[:2]
        with np.errstate(all="ignore"):
            results = [
                # Copies, since the compiled function may reuse what it returns.
                [np.array(value) for value in self._evaluate(*(a[*at, ...].copy() for a in arrays))]
                for at in np.ndindex(shape)
            ]
        stacked = (np.reshape(each, shape + each[0].shape) for each in zip(*results, strict=True))
        densities = {name: next(stacked) for name in self._densities}
        return densities, dict(zip(self._derived, stacked, strict=True))
