"""The solution of a user's model as the right answer.

Means and sds are the solution's own. All else is compared with independent draws from it, the
model's log density included, which is the one number that depends on every unknown at once.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import xarray as xr

from ...._core.types import Distribution, Floats
from ....graph.reading.model import log_density, log_jacobians
from ....solver.integrators.integral import WORST_ERROR
from ....solver.solution import Solution, axes_of, error_of_draws, joint_draws, model_of, rounded_up
from ..draws import Axes
from ..matching import listed
from ..quantity import Comparison, DrawnVariables, Quantity, Reference
from ..variables import ModelVariables
from .answer import ElementIndex, element_of
from .reference import ReferenceDraws, private_generator, reference_size

_MOST_DENSITIES = 20_000
#: A log density this far below all the solution's, and their range again, is not down to chance.
_IMPLAUSIBLE = 20
#: A draw is a stray if it lies this share of an unknown's range away from all the solution's.
_STRAY_DISTANCE = 0.1
#: So large a share of strays cannot be the far tail.
_STRAY_SHARE = 0.01


class SolvedModel(ModelVariables, ReferenceDraws):
    subject = "the model's solution"
    independent = True

    def __init__(self, solution: Solution, causes: Sequence[str] = ()) -> None:
        """``causes`` are what is known to make draws differ from it."""
        super().__init__(model_of(solution))
        self.solution = self._solution = solution
        self._causes = tuple(causes)
        self._marginals = solution.marginals()
        ReferenceDraws.__init__(self, dict.fromkeys(self._marginals))

    def axes(self, name: str) -> Axes:
        return axes_of(self._solution, name)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self._marginals:  # it is empty
            return super().shape(name)
        return tuple(cast(Any, self._marginals[name]).shape)

    def marginal(self, name: str, index: ElementIndex) -> Distribution:
        return element_of(self._marginals[name], self.shape(name), index)

    def _reference_for(self, names: list[str], draws: int) -> DrawnVariables:
        size = reference_size(draws, sum(map(self.size, names)))
        drawn = joint_draws(self._solution, names, size, private_generator())
        return {name: values[None] for name, values in drawn.items()}

    def _moments(self, name: str) -> tuple[Floats, Floats]:
        """Where they are not accurate they are given as absent, so nothing is judged by them."""
        marginal, is_poor = self._marginals[name], self._is_poor(name)
        return np.where(is_poor, np.nan, marginal.mean()), np.where(is_poor, np.inf, marginal.std())

    def _is_poor(self, name: str) -> Any:
        return ~(np.asarray(self._marginals[name].error) <= WORST_ERROR)

    def _error(self, name: str) -> Floats:
        """Where the moments are left out, what is left is the error of the solution's draws."""
        own = self._marginals[name].error
        return np.where(self._is_poor(name), error_of_draws(self._solution), own)

    def _is_unknown(self, name: str) -> bool:
        return name in self.free

    def _compared(self, variables: DrawnVariables, reference: DrawnVariables) -> Comparison:
        comparison = super()._compared(variables, reference)
        error = max(float(np.max(self._error(name))) for name in variables)
        allowed = f"The solution's error, below {rounded_up(error)} sd, is allowed for."
        notes = [f"{self._solution.method} {allowed}", *comparison.notes[1:]]
        poor = [
            label
            for name in variables
            if (is_poor := self._is_poor(name)).any()
            for label, at in self.elements(name).items()
            if is_poor[at]
        ]
        if poor:
            notes.append(
                f"Not judged, since the solution cannot give them to {WORST_ERROR} sd: the mean "
                f"and sd of {listed(poor)}. Each was held only to the solution's own draws."
            )
        if large := [name for name in self.names if name not in [*self.by_default(), *variables]]:
            notes.append(
                f"Large Deterministics are compared only if var_names lists them: {listed(large)}."
            )
        comparison = replace(comparison, notes=tuple(notes), causes=self._causes)
        if self.left_out(list(variables)):
            return comparison

        ours, theirs = (_flat(each, self.free) for each in (variables, reference))
        at_draws = log_density(self.model, ours)
        at_reference = log_density(self.model, {n: v[:_MOST_DENSITIES] for n, v in theirs.items()})
        shape = variables[self.free[0]].shape[:2]
        of_density = self._of_density(at_draws.reshape(shape), at_reference, error)
        doubts = self._missed_by_the_solution(comparison, ours, at_draws, theirs, at_reference)
        return replace(comparison, quantities=comparison.quantities + of_density, doubts=doubts)

    def _of_density(self, ours: Floats, theirs: Floats, error: float) -> list[Quantity]:
        if not np.isfinite(theirs).all():  # the posterior crowds a bound more than doubles resolve
            return []
        reach = np.ptp(theirs) + _IMPLAUSIBLE
        lowest, highest = theirs.min() - reach, theirs.max() + reach
        # Rounded, since discrete unknowns give one value again and again by different routes.
        target = Reference(theirs.round(6)[None], error=error)
        values = ours.clip(lowest, highest).round(6)
        return [
            Quantity("log density", values, target, minor=True, stands_for=1),
            Quantity(
                "the model's density allows the draw", ours > lowest, 1.0, minor=True, stands_for=1
            ),
        ]

    def _missed_by_the_solution(
        self,
        comparison: Comparison,
        ours: DrawnVariables,
        at_ours: Floats,
        theirs: DrawnVariables,
        at_theirs: Floats,
    ) -> tuple[str, ...]:
        """Integration cannot prove that it missed no mode, and a sampler may have found one."""
        for quantity in comparison.quantities:
            if not (quantity.unknown and isinstance(quantity.target, Reference)):
                continue
            strays = np.flatnonzero(_are_strays(quantity.draws.ravel(), quantity.target))
            if len(strays) < _STRAY_SHARE * quantity.draws.size:
                continue
            typical = strays[np.argsort(at_ours[strays])[len(strays) // 2]]
            is_high = at_ours[typical] >= np.median(at_theirs) or (
                at_ours[typical] >= at_theirs.min() and self._is_apart(ours, typical, theirs)
            )
            if is_high and self._is_allowed(ours, typical):
                return (
                    f"The solution is in doubt. {len(strays)} of the draws lie near "
                    f"{quantity.name} = {quantity.draws.flat[typical]:.3g}, where the model's "
                    "density is high but the solution has no mass: it may have missed a mode. "
                    "Check against reference draws from pm.sample_smc, or use calibrate.",
                )
        return ()

    def _is_allowed(self, ours: DrawnVariables, stray: int) -> bool:
        """A transform such as ``ordered`` rules out values that the density alone does not."""
        point = {name: values[[stray]] for name, values in ours.items()}
        return not any(np.isnan(each).any() for each in log_jacobians(self.model, point).values())

    def _is_apart(self, ours: DrawnVariables, stray: int, theirs: DrawnVariables) -> bool:
        """Whether a valley parts a stray draw from the solution, as none does on a mode's flank."""
        path = {}
        for name, values in ours.items():
            is_smooth = theirs[name].dtype.kind == "f"
            path[name] = np.linspace(
                values[stray], theirs[name][0] if is_smooth else values[stray], 21
            )
        heights = log_density(self.model, path)
        return bool(heights.min() < min(heights[0], heights[-1]) - 2)


def other_data(draws: Any, model: Any) -> list[str]:
    """A cause, if the model no longer holds the data that were sampled, as after predictions."""
    if not isinstance(draws, xr.DataTree):
        return []
    now = {data.name: data for data in model.data_vars}
    now |= {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
    groups = [
        draws[g].to_dataset() for g in ("observed_data", "constant_data") if g in draws.children
    ]
    changed = [
        str(name)
        for group in groups
        for name, then in group.items()
        if name in now and not _are_equal(np.asarray(then), now[name].eval(mode="FAST_COMPILE"))
    ]
    cause = f"other data. The model's {listed(changed)} changed after it was sampled."
    return [cause] if changed else []


def _flat(variables: DrawnVariables, names: list[str]) -> DrawnVariables:
    """With one axis for the chains and their draws."""
    return {name: variables[name].reshape(-1, *variables[name].shape[2:]) for name in names}


def _are_strays(draws: Floats, target: Reference) -> Any:
    lower, upper = target.ppf([0.005, 0.995])
    margin = _STRAY_DISTANCE * (upper - lower)
    if margin == 0:
        return np.zeros(len(draws), dtype=bool)
    return target.cdf(draws - margin) == target.cdf(draws + margin)


def _are_equal(then: Any, now: Any) -> bool:
    return bool(then.size == now.size and np.allclose(then.ravel(), now.ravel(), 1e-6, 0, True))
