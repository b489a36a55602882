"""A Bambi model as a PyMC model whose variables mean what they do in Bambi's draws.

Bambi's own PyMC model differs from its draws in three ways, which are undone here.

1. Its intercept is that for centred predictors, and the draws' is the plain one. The first becomes
   ``Intercept_centered``, and ``Intercept`` a Deterministic of it.
2. It has a Deterministic for each row, such as ``mu``, which the draws leave to ``predict``.
3. A group effect's axis of groups is first, and in the draws last. ``predict`` needs that.

Nothing here imports Bambi.
"""

import copy
import pickle
import sys
from collections.abc import Iterator
from typing import Any, TypedDict

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.fgraph import (
    ModelFreeRV,
    fgraph_from_model,
    model_deterministic,
    model_free_rv,
    model_from_fgraph,
)
from pytensor.tensor.random.op import RandomVariable

from ..._core.types import Floats

#: The dimension of the rows, in each PyMC model that Bambi builds.
ROWS = "__obs__"
#: What follows the name of an intercept, or of a group effect, in that of the unknown behind it.
CENTRED, OFFSET = "_centered", "_offset"
#: The attribute in which a converted model keeps its ``BambiTerms``.
_KEPT_AS = "bambi_terms"


class BambiTerms(TypedDict):
    """How Bambi's draws follow from the unknowns. Plain data, for a solution's pickle."""

    #: For each intercept, by their coefficients' names, the means of the predictors.
    means: dict[str, dict[str, Floats]]
    #: For each group effect that is an offset times a scale, the name of that scale.
    scales: dict[str, str]


def as_pymc(model: Any) -> Any:
    """A ``bambi.Model``, built or not, is converted and left unchanged. All else is returned."""
    is_bambis = isinstance(model, getattr(sys.modules.get("bambi"), "Model", ()))
    if not is_bambis:
        return model
    if not model.built:
        model = copy.copy(model)
        # A root of its own, or it would become a part of the model of any ``with`` block around.
        with pm.Model(model=None):
            model.build()
    source = model.backend.model.root
    components = model.backend.distributional_components.values()
    terms = BambiTerms(
        means={
            _name(each.component.intercept_term): _means(each.component)
            for each in components
            if each.design_matrix_without_intercept is not None
        },
        scales=dict(_scales(source)),
    )
    effects = [term for each in components for term in each.component.group_specific_terms.values()]
    converted = _converted(source, terms, list(map(_name, effects)))
    setattr(converted, _KEPT_AS, terms)
    return converted


def bambi_terms(model: pm.Model) -> BambiTerms | None:
    """None unless the model came from a ``bambi.Model``, by ``as_pymc``."""
    return getattr(model, _KEPT_AS, None)


def stand_ins(model: pm.Model) -> dict[str, str]:
    """For each unknown that Bambi's draws leave out, the variable that they hold in its place."""
    terms = bambi_terms(model) or BambiTerms(means={}, scales={})
    intercepts = {name + CENTRED: name for name in terms["means"]}
    return intercepts | {name + OFFSET: name for name in terms["scales"]}


def _name(term: Any) -> str:
    return term.alias or term.name


def _means(component: Any) -> dict[str, Floats]:
    return {
        _name(term): np.mean(term.data, axis=0).reshape(-1 if term.coords else ())
        for term in component.common_terms.values()
    }


def _scales(model: pm.Model) -> Iterator[tuple[str, str]]:
    for effect in model.deterministics:
        offset = model.named_vars.get(effect.name + OFFSET)
        if offset in model.free_RVs:
            named = model.named_vars.values()
            (scale,) = {x for x in _named_parents(effect, set(named)) if x is not offset}
            yield effect.name, scale.name


def _named_parents(variable: Any, named: set[Any]) -> Iterator[Any]:
    for parent in variable.owner.inputs if variable.owner else ():
        yield from [parent] if parent in named else _named_parents(parent, named)


def _converted(source: pm.Model, terms: BambiTerms, effects: list[str]) -> pm.Model:
    starts = {rv.name: start for rv, start in source.rvs_to_initial_values.items()}
    source = pickle.loads(cloudpickle.dumps(source))
    source.rvs_to_initial_values.clear()  # PyMC makes no graph of a model that has any
    graph = fgraph_from_model(source)[0]

    def named(name: str) -> Any:
        return next(each for each in graph.outputs if each.owner.op.name == name)

    for variable in source.deterministics:
        if ROWS in source.named_vars_to_dims.get(variable.name, ()):
            graph.remove_output(graph.outputs.index(named(variable.name)))

    for name, means in terms["means"].items():
        old = named(name)
        (rv, value), op = old.owner.inputs, old.owner.op
        value.name = value.name.replace(name, name + CENTRED, 1)
        centred = model_free_rv(rv, value, op.transform, name + CENTRED, *op.dims)
        graph.replace(old, centred, import_missing=True)
        starts[name + CENTRED] = starts.pop(name)
        shift = sum(pt.tensordot(mean, named(term), mean.ndim) for term, mean in means.items())
        plain = model_deterministic(centred - shift, name, *op.dims)
        graph.add_output(plain, import_missing=True)

    for name in effects:
        old = named(name)
        dims = old.owner.op.dims
        order = sorted(range(len(dims)), key=lambda axis: _place(dims[axis], source))
        if order != sorted(order) and (new := _transposed(old, order)) is not None:
            graph.remove_output(graph.outputs.index(old))
            graph.add_output(new, import_missing=True)
            if old in graph.variables:
                graph.replace(old, new.transpose(np.argsort(order).tolist()))
            if np.ndim(starts.get(name, 0)):
                starts[name] = np.broadcast_to(starts[name], old.shape.eval()).transpose(order)

    model = model_from_fgraph(graph, mutate_fgraph=True)
    for rv in model.free_RVs:
        model.set_initval(rv, starts[rv.name])
    return model


def _place(dim: str, model: pm.Model) -> tuple[bool, int]:
    """Bambi's draws have their axes in the order of the model's coords, but the groups last."""
    return dim.endswith("__factor_dim"), list(model.coords).index(dim)


def _transposed(variable: Any, order: list[int]) -> Any:
    """The same variable with its axes in that order. None for a prior that ties them together."""
    op, inner = variable.owner.op, variable.owner.inputs[0]
    dims = [op.dims[axis] for axis in order]
    if not isinstance(op, ModelFreeRV):
        return model_deterministic(inner.transpose(order), op.name, *dims)
    if not isinstance(inner.owner.op, RandomVariable) or inner.owner.op.ndim_supp:
        return None
    rng, size, *parameters = inner.owner.inputs
    turned = [pt.atleast_Nd(each, n=len(order)).transpose(order) for each in parameters]
    rv = inner.owner.op.make_node(rng, [size[axis] for axis in order], *turned).outputs[-1]
    value = rv.type(name=variable.owner.inputs[1].name)
    return model_free_rv(rv, value, op.transform, op.name, *dims)
