"""The rest of the user's model, compiled, as a mixture variable's moves see it."""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from ...._core.refusals import NotSolvableError
from ...._core.types import Ints
from ....graph.dependence import owners
from ....graph.node import unknown
from ....graph.reading.model import reading
from ....graph.reading.translate import Translator
from ...parts.normal_mixture import Parameters
from ...parts.scaffold import Tensor
from .blueprint import VariableBlueprint

#: The values of a model's free variables, on the sampler's scale.
type Point = dict[str, Any]


class OfPoint:
    """A compiled function of a point, without the costs of PyMC's, which these calls would feel."""

    def __init__(
        self, model: pm.Model, outputs: Any, *more: Tensor, mode: str | None = None
    ) -> None:
        used = set(ancestors(outputs if isinstance(outputs, list) else [outputs]))
        inputs = [value for value in (*model.value_vars, *more) if value in used]
        self._inputs = [(value.name, value.dtype) for value in inputs]
        self._function = model.compile_fn(
            outputs, inputs=inputs, point_fn=False, on_unused_input="ignore", mode=mode
        )
        self._function.trust_input = True

    def __call__(self, point: Point) -> Any:
        return self._function(*[np.asarray(point[name], dtype) for name, dtype in self._inputs])


class MarkovBlanket:
    """It reads the model's ``pm.Data`` at every call."""

    def __init__(self, model: pm.Model, blueprint: VariableBlueprint) -> None:
        self._model = model = model.root
        rv = model[blueprint.name]
        self._value = model.rvs_to_values[rv]
        (self._loc,) = model.replace_rvs_by_values([Parameters.of(rv).loc])
        #: The variable's name in a point, or None if it is observed.
        self.name: str | None = self._value.name if rv in model.free_RVs else None

        own = {rv, *(model[name] for name in blueprint.free_names)}
        rest = [each for each in (*model.basic_RVs, *model.potentials) if each not in own]
        terms = model.logp(rest, sum=False) if rest else []
        self._rest = [pt.as_tensor(term, allow_xtensor_conversion=True) for term in terms]
        self._terms = [
            term for term in self._rest if self.name and self._value in ancestors([term])
        ]

        blueprints = VariableBlueprint.all_in(model)
        mixtures = {name for each in blueprints for name in (each.name, *each.free_names)}
        near = set(ancestors([self._loc, *self._terms]))
        #: The other continuous unknowns that the values less ``loc``, or their likelihood, involve.
        self.neighbours = [
            value.name
            for value in model.continuous_value_vars
            if value in near and model.values_to_rvs[value].name not in mixtures
        ]

    @cached_property
    def values(self) -> OfPoint:
        """The variable less ``loc``, which is what follows the mixture."""
        return OfPoint(self._model, self._centred, mode="FAST_COMPILE")

    @cached_property
    def likelihood(self) -> OfPoint:
        """The terms of the log density that depend on the variable, other than its own."""
        return OfPoint(self._model, _joined(self._terms))

    @cached_property
    def values_and_rest(self) -> OfPoint:
        """``values``, and the log density of all but the variable and its mixture."""
        total = pt.sum([pt.zeros((), "float64"), *(term.sum() for term in self._rest)])
        return OfPoint(self._model, [self._centred, total])

    def owners(self, point: Point) -> Ints | None:
        """The element on which each term of ``likelihood`` depends, or one past the last for none.

        None if any term may depend on several. If not, the elements are independent given all else,
        and one evaluation of the density decides a Metropolis proposal for every one of them.
        """
        if self.name is None:
            return None
        used = set(ancestors([self._value, *self._terms])).intersection(self._model.value_vars)
        unknowns = {x: unknown(x.name, point[x.name]) for x in used}
        # A failed check spoils every term, so all proposals are refused, in both directions alike.
        translate, variable = Translator(unknowns, with_checks=False), unknowns[self._value]
        try:
            with reading(self.name):
                found = owners([translate(term) for term in self._terms], variable)
        except NotSolvableError:
            return None
        if found is None:
            return None
        return np.concatenate([np.zeros(0, int), *found]) % (variable.size + 1)

    @property
    def _centred(self) -> Tensor:
        return (self._value - self._loc).astype("float64")


def _joined(terms: list[Tensor]) -> Tensor:
    return pt.concatenate([pt.zeros(0, "float64"), *(term.ravel() for term in terms)])
