"""Priors so vague that floating point cannot hold what they simulate, and which ones they are.

Calibration needs each simulation to be a draw from the density that the sampler is given. It is not
one if a value overflows, if the likelihood at the true values is not finite, or if rounding those
values changes it. No sampler is right on such data, so this is found out before any is run.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pytensor.graph.traversal import ancestors

from ..._core.types import Floats, Unknowns
from ...graph.internals import printed_name
from ...graph.reading.bambi import stand_ins
from ..compare.matching import listed
from .pilot import require_usable_simulations
from .simulator import Simulator, interpreted

#: The true values are moved by this many steps of floating point, and the log likelihood may then
#: change by this much. Beyond it the posterior is narrower than the gaps between numbers.
_STEPS, _MOST_CHANGE = 4, 1.0
#: The unusable simulations whose cause is looked for, and the draws that show a prior's width.
#: Both are arbitrary.
_EXAMINED, _GLIMPSE = 3, 20


class PriorScreen:
    """With ``by_density`` the true values must have a finite prior density too, as NUTS needs."""

    def __init__(self, model: pm.Model, simulate: Simulator, *, by_density: bool) -> None:
        self._model, self._simulate, self._by_density = model, simulate, by_density

    def require_usable(self) -> None:
        require_usable_simulations(self._simulate.allowed_seed, self._fault, self._cause_of)

    def cause_of_failures(self, seeds: list[int]) -> str:
        """From the seeds of simulations that raised an error."""
        rngs = map(np.random.default_rng, seeds[:_EXAMINED])
        return self._cause_of([self._simulate.allowed_seed(rng) for rng in rngs])

    def _cause_of(self, seeds: list[int]) -> str:
        """Sentences that name the priors, or nothing if these simulations fail under any prior."""
        faults = {seed: fault for seed in seeds[:_EXAMINED] if (fault := self._fault(seed))}
        blamed = Counter(name for seed in faults for name in self._to_blame(seed))
        if not blamed:
            return ""
        priors = listed([self._described(name) for name, _ in blamed.most_common()])
        subject = f"priors of {priors} are" if len(blamed) > 1 else f"prior of {priors} is"
        example = Counter(faults.values()).most_common(1)[0][0]
        return f"The {subject} too wide: {example}."

    def _fault(self, seed: int, held: Unknowns | None = None) -> str | None:
        """Why the simulation cannot be used, if it cannot."""
        try:
            truth, data = self._simulate.at(seed, held)
        except Exception as error:  # Each distribution has its own way to refuse a value.
            first_line = str(error).partition("\n")[0].rstrip(".")
            return f'simulating stops with "{first_line}"'
        terms = self._terms(truth | data)
        for name in (*data, *(truth if self._by_density else ())):
            if not np.isfinite(terms[name]):
                return f"the simulated {name} is at the edge of its range, or beyond it"
        moved = self._terms({name: _nudged(values) for name, values in truth.items()} | data)
        for name in data:
            if not abs(moved[name] - terms[name]) <= _MOST_CHANGE:
                return f"the noise in the simulated {name} is lost in rounding"
        return None

    def _to_blame(self, seed: int) -> list[str]:
        """Holds every unknown at a tame value, and lets each go in turn unless that spoils it."""
        held = dict(self._tame)
        if self._fault(seed, held):
            return []
        for name in self._narrowest_first:
            freed = {other: values for other, values in held.items() if other != name}
            if not self._fault(seed, freed):
                held = freed
        return list(held)

    @cached_property
    def _narrowest_first(self) -> list[str]:
        """Effects come before the priors that govern them, so that the blame goes to those."""

        def width(rv: pt.TensorVariable) -> tuple[bool, float]:
            if not set(self._model.free_RVs).isdisjoint(ancestors(rv.owner.inputs)):
                return False, 0.0
            with np.errstate(all="ignore"), suppress(Exception):
                draws = np.asarray(pm.draw(rv, _GLIMPSE, random_seed=0, mode="FAST_COMPILE"))
                # A positive number may be extreme by being near 0.
                is_scale = draws.dtype.kind == "f" and (draws >= 0).all()
                return True, float(np.abs([draws, 1 / draws] if is_scale else draws).max(initial=0))
            return True, np.inf

        children_first = self._model.free_RVs[::-1]
        return [rv.name for rv in sorted(children_first, key=width)]

    @cached_property
    def _tame(self) -> Unknowns:
        """The sampler's starting values, brought within ±1 where the priors allow."""
        model, names = self._model, [rv.name for rv in self._model.free_RVs]
        starts = model.replace_rvs_by_values(model.free_RVs)
        start = model.compile_fn(starts, inputs=model.value_vars, mode="FAST_COMPILE")
        tame = dict(zip(names, map(np.asarray, start(model.initial_point(0))), strict=True))
        data = {
            rv.name: model.rvs_to_values[rv].eval(mode="FAST_COMPILE") for rv in model.observed_RVs
        }
        for name in names:
            nearer = tame | {name: tame[name].clip(-1, 1)}
            is_untied = np.unique(nearer[name]).size == np.unique(tame[name]).size
            if is_untied and np.isfinite(self._terms(nearer | data)[name]):
                tame = nearer
        return tame

    def _terms(self, values: Unknowns) -> dict[str, float]:
        """Each variable's log density."""
        variables = self._model.basic_RVs
        with np.errstate(all="ignore"):
            terms = self._log_densities(*(np.asarray(values[v.name], v.dtype) for v in variables))
        return {rv.name: float(term) for rv, term in zip(variables, terms, strict=True)}

    @cached_property
    def _log_densities(self) -> Callable[..., list[Floats]]:
        values = {rv: rv.type(name=rv.name) for rv in self._model.basic_RVs}
        terms = conditional_logp(values)
        sums = [terms[value].sum() for value in values.values()]
        return interpreted(self._model, sums, list(values.values()))

    def _described(self, name: str) -> str:
        family = printed_name(self._model[name])
        name = stand_ins(self._model).get(name, name)
        return name + f" ({family})" * bool(family)


def _nudged(values: Floats) -> Floats:
    if values.dtype.kind != "f":
        return values
    return values * (1 - _STEPS * np.finfo(values.dtype).epsneg)
