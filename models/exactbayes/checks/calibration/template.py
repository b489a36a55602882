"""Private copies of a user's PyMC model, whose data can be replaced."""

import pickle
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors, graph_inputs, walk
from pytensor.scalar import Cast
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.xtensor.type import XTensorVariable, as_xtensor

from ..._core.types import Unknowns
from ...graph.internals import REGISTRIES
from ...graph.reading.faults import fault_in


class Template:
    """A snapshot of a model, from which private copies are made in any process.

    In a copy each observed variable has a value of its own that can be set, whether the user's data
    were a constant, a ``pm.Data`` or an expression. Any other use of those data keeps the real
    values, so that the model that is fitted is the model that was simulated.
    """

    def __init__(self, model: pm.Model) -> None:
        _require_simulator(model)
        model = pickle.loads(cloudpickle.dumps(model))
        sources = {rv.name: _source(model.rvs_to_values[rv]) for rv in model.observed_RVs}
        #: The names of the ``pm.Data`` that are observed, and also inform a prior or a likelihood.
        self.reused = sorted(data.name for data in _observed_data(model) & _informative(model))
        #: For an observed variable, the ``pm.Data`` that holds its values and nothing else.
        self._holders = {
            name: source.name
            for name, source in sources.items()
            if source in model.data_vars
            and source.name not in self.reused
            and list(sources.values()).count(source) == 1
        }
        self.n_obs = sum(_give_own_value(model, rv).size for rv in model.observed_RVs)
        custom = {
            type(variable.owner.op)
            for variable in ancestors(model.basic_RVs)
            if _made_by(variable, CustomDistRV | CustomSymbolicDistRV)
        }
        functions = {kind: [each.dispatch(kind) for each in REGISTRIES] for kind in custom}
        self._pickled = cloudpickle.dumps((model, functions))

    def copy(self) -> pm.Model:
        model, functions = pickle.loads(self._pickled)
        for kind, each in functions.items():
            for registry, function in zip(REGISTRIES, each, strict=True):
                if kind not in registry.registry:
                    registry.register(kind, function)
        return model

    def set_data(self, model: pm.Model, data: Unknowns) -> None:
        """Give a copy the ``data``, which are named as its observed variables are."""
        for name, values in data.items():
            own_data(model, name).set_value(values)
            if name in self._holders:
                holder = model[self._holders[name]]
                if np.can_cast(values.dtype, holder.dtype, "same_kind"):
                    holder.set_value(values.astype(holder.dtype))


def own_data(copy: pm.Model, name: str) -> Any:
    """The shared variable that holds an observed variable's values, in a template's copy."""
    (data,) = graph_inputs([copy.rvs_to_values[copy[name]]])
    return data


def _require_simulator(model: pm.Model) -> None:
    if not model.free_RVs:
        raise ValueError("The model has no unknowns, so there is nothing to calibrate.")
    if fault := fault_in(model, is_simulated=True):
        raise ValueError(f"{fault}.")
    if model.potentials:
        raise ValueError(
            f"The Potential {names_of(model.potentials)} changes the density but not the "
            "simulation, so even a right sampler would fail. Write it as a distribution, such as "
            "pm.Truncated, pm.Censored or a pm.CustomDist with random=; or try check(idata, model)."
        )
    if flat := _holding(model, FlatRV | HalfFlatRV):
        raise ValueError(
            f"Nothing can be drawn from the flat prior of {names_of(flat)}. Give it a proper "
            "prior, or try check(idata, model)."
        )
    if batched := _holding(model, MinibatchRandomVariable):
        raise ValueError(f"{names_of(batched)} is a minibatch. Calibrate the model on whole data.")


def _holding(model: pm.Model, kind: Any) -> list[Any]:
    """The variables that are of this kind, or have a part that is, such as a walk's first step."""
    return [
        rv
        for rv in model.basic_RVs
        if any(
            _made_by(part, kind) and (part is rv or part not in model.basic_RVs)
            for part in ancestors([rv], blockers=set(model.basic_RVs) - {rv})
        )
    ]


def _give_own_value(model: pm.Model, rv: Any) -> Any:
    old = model.rvs_to_values[rv]
    values = np.asarray(old.eval(mode="FAST_COMPILE"), dtype=rv.dtype)
    new = pytensor.shared(values, name=f"{rv.name} (simulated)", shape=values.shape)
    if isinstance(old, XTensorVariable):  # of pymc.dims
        new = as_xtensor(new, dims=old.dims)
    model.values_to_rvs.pop(old, None)
    model.rvs_to_values[rv], model.values_to_rvs[new] = new, rv
    return values


def _source(value: Any) -> Any:
    """What an observed value was, before PyMC gave it the variable's dtype."""
    is_cast = value.owner and isinstance(getattr(value.owner.op, "scalar_op", None), Cast)
    return value.owner.inputs[0] if is_cast else value


def _observed_data(model: pm.Model) -> set[Any]:
    values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    return set(model.data_vars).intersection(ancestors(values))


def _informative(model: pm.Model) -> set[Any]:
    """Everything whose values, and not only whose shape, the model's distributions depend on."""

    def inputs(variable: Any) -> list[Any]:
        is_end = variable.owner is None or _made_by(variable, Shape | Shape_i)
        return [] if is_end else variable.owner.inputs

    return set(walk(model.basic_RVs, inputs))


def _made_by(variable: Any, kind: Any) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, kind)


def names_of(variables: list[Any]) -> str:
    return ", ".join(variable.name for variable in variables)
