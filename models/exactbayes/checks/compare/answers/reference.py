"""Other draws as the right answer: a long run, or independent draws from a known distribution."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...._core.convergence import MIN_ESS
from ...._core.types import Floats
from ..draws import Axes, distinct, read_variables, require_shape
from ..matching import is_samplers_own, listed
from ..mixing import diagnose, too_few, unconverged
from ..quantity import Comparison, DrawnVariables, Quantity, Reference
from .answer import Answer, ElementIndex
from .dependence import dependence_of

#: Independent reference draws outnumber those that are judged up to so many times, and then add 5%
#: to a standard error. Of many unknowns there are fewer, to save time, and at last to save memory.
_ADVANTAGE, _LEAST_ADVANTAGE = 10, 2
_AFFORDABLE_VALUES, _MOST_VALUES = 2_000_000, 20_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 4000, 1_000_000
_MOST_DIVERGENT = 0.01
_DRAWS_IN_A_PLOT = 10_000
#: So many draws in a row that recur in the reference are its own.
_STRETCH = 50


class ReferenceDraws(Answer):
    subject = "the reference draws"
    independent = False

    def __init__(self, reference: dict[str, Any], divergences: int = 0) -> None:
        self._reference, self._divergences = reference, divergences
        self.names = list(reference)

    def axes(self, name: str) -> Axes:
        values = self._reference[name]
        if not (isinstance(values, xr.DataArray) and {"chain", "draw"} <= set(values.dims)):
            return {}
        dims = values.transpose("chain", "draw", ...).dims[2:]
        return {str(dim): list(values.get_index(dim)) for dim in dims}

    def shape(self, name: str) -> tuple[int, ...]:
        return self._arrays([name])[name].shape[2:]

    def marginal(self, name: str, index: ElementIndex) -> Reference:
        return Reference(self._reference_for([name], _DRAWS_IN_A_PLOT)[name][:, :, *index])

    def by_default(self) -> list[str]:
        return [name for name in self.names if not is_samplers_own(name)]

    def left_out(self, chosen: list[str]) -> list[str]:
        return [name for name in super().left_out(chosen) if not is_samplers_own(name)]

    def unjudged(self, spare: Collection[str]) -> list[str]:
        return [] if self.independent else list(spare)

    def compare(self, found: dict[str, Any], chosen: list[str]) -> Comparison:
        variables = self.read(found, chosen)
        reference = self._reference_for(chosen, math.prod(variables[chosen[0]].shape[:2]))
        return self._compared(variables, reference)

    def _reference_for(self, names: list[str], draws: int) -> DrawnVariables:
        """The draws to which so many others are held."""
        return self._arrays(names)

    def _arrays(self, names: list[str]) -> DrawnVariables:
        return read_variables({name: self._reference[name] for name in names})

    def _compared(self, variables: DrawnVariables, reference: DrawnVariables) -> Comparison:
        chosen = list(variables)
        quantities = self._marginal_quantities(variables, reference)
        chains, draws = reference[chosen[0]].shape[:2]
        doubts: list[str] = []
        if not self.independent:
            quantities, doubts = _as_chains(quantities, too_few(chains, draws))
        if self._divergences > _MOST_DIVERGENT * chains * draws:
            doubts.append(
                f"The reference has {self._divergences} divergences, over {_MOST_DIVERGENT:.0%} of "
                "its draws, so it may miss part of the posterior itself."
            )
        note = (
            f"For {listed(chosen)}, the exact values come from {chains * draws} draws, whose own "
            "Monte Carlo error is allowed for."
        )
        if doubts:
            return Comparison(quantities, (note,), tuple(doubts))
        joint = dependence_of([each for each in quantities if each.unknown])
        return replace(joint, quantities=quantities + joint.quantities, notes=(note, *joint.notes))

    def _moments(self, name: str) -> tuple[Floats, Floats] | None:
        """Each element's mean and sd, if they are known better than the draws tell them."""
        return None

    def _is_unknown(self, name: str) -> bool:
        """False for what is known to be a function of the others."""
        return True

    def _error(self, name: str) -> Floats:
        return np.zeros(())

    def _marginal_quantities(
        self, variables: DrawnVariables, reference: DrawnVariables
    ) -> list[Quantity]:
        quantities = []
        for name, draws in variables.items():
            require_shape(name, draws, reference[name].shape[2:])
            moments = self._moments(name)
            error = np.broadcast_to(self._error(name), draws.shape[2:])
            # Each element's draws side by side in memory, since they are read many times.
            by_element = np.ascontiguousarray(np.moveaxis(reference[name], (0, 1), (-2, -1)))
            for label, at in self.elements(name).items():
                known = moments and (float(moments[0][at]), float(moments[1][at]))
                target = Reference(by_element[at], error=float(error[at]), moments=known)
                unknown = name if self._is_unknown(name) else None
                quantities.append(Quantity(label, draws[:, :, *at], target, unknown=unknown))
        return quantities


def reference_size(draws: int, width: int) -> int:
    """How many independent draws of ``width`` numbers to hold so many ``draws`` to."""
    wanted = np.clip(_AFFORDABLE_VALUES // width, _LEAST_ADVANTAGE * draws, _ADVANTAGE * draws)
    return int(max(min(wanted, _MOST_DRAWS, _MOST_VALUES // width), _FEWEST_DRAWS))


def private_generator() -> np.random.Generator:
    """The same at every call, so that a verdict can be repeated, but not one that users seed."""
    return np.random.default_rng(list(b"exactbayes.check"))


def _as_chains(quantities: list[Quantity], short: list[str]) -> tuple[list[Quantity], list[str]]:
    """The quantities with their references' ESS, and any reasons not to trust those."""
    names = distinct(quantity.name for quantity in quantities)
    quantities = [replace(q, name=name) for q, name in zip(quantities, names, strict=True)]
    targets = {q.name: q.target for q in quantities if isinstance(q.target, Reference)}
    mixings = {name: diagnose(target.draws.astype(float)) for name, target in targets.items()}
    slowest = min((mixing.ess for mixing in mixings.values() if mixing), default=MIN_ESS)
    faults = short or unconverged(mixings)
    if not faults and not any(mixings.values()):
        faults = ["No unknown varies enough to test convergence."]
    doubts = ["The reference has not converged, so it cannot judge the draws."] * bool(faults)
    doubts += [f"In the reference: {fault}" for fault in faults]
    if any(_shares_draws(q.draws, targets[q.name].draws) for q in quantities):
        doubts.append("Some of the draws are also in the reference. Use a run with another seed.")
    rated = [
        replace(q, target=replace(targets[q.name], ess=mixing.ess if mixing else slowest))
        for q, mixing in zip(quantities, mixings.values(), strict=True)
    ]
    return rated, doubts


def _shares_draws(draws: Any, reference: Any) -> bool:
    """Whether a chain's first or last moves recur exactly, which chance does not bring about."""
    theirs = reference.ravel()
    for stretch in (*draws[:, :_STRETCH], *draws[:, -_STRETCH:]):
        if len(np.unique(stretch)) > _STRETCH / 4:
            starts = np.flatnonzero(theirs[: len(theirs) - len(stretch) + 1] == stretch[0])
            if (theirs[starts[:, None] + np.arange(len(stretch))] == stretch).all(axis=1).any():
                return True
    return False
