"""The rows of an observed variable: their log densities, their labels, and the model without some.

A row is one event, such as one vector of an ``MvNormal``. Dropping its term from the log density
integrates the row out only if no other term depends on its value, so any other case is refused.
"""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph import traversal
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i

from ..._core.refusals import NotSolvableError, listed
from ...graph.dependence import owners
from ...graph.duplicates import Labels, first_of_each
from ...graph.node import Array, Node, ancestors, constant, substituted
from ...graph.operations import arrays
from ...graph.operations.elementwise import elementwise
from ...graph.reading.model import ModelGraph
from ...graph.reading.priors import family
from ...graph.reading.reference import PlainEvaluator
from ..answers.sampling import draws_at_nodes
from ..blocks.local import LocalBlock
from ..integration import Integrated

#: Each trial changes a random half of the rows, and so shows a link between two once in four.
_TRIALS = 16


class ObservedRows:
    """Rows that are proved to have the same score are worked on once, as one *distinct* row."""

    def __init__(self, model: Any, solved: Integrated, var_name: str | None) -> None:
        self._density, self._model = solved.density, model
        self.name = _chosen(model, var_name)
        self._factor = factor = solved.density.graph.factors[self.name]
        _require_separate_rows(model, solved, self.name)
        # A row that is left out counts as missing, so its parameters must still be valid.
        self._checks = [node for node in ancestors([factor]) if factor.size > 1 and _is_check(node)]
        (self._all,) = substituted([factor], {x: constant(np.zeros(x.shape)) for x in self._checks})
        #: For each row, its distinct row. For each of those, its first row and its number of rows.
        self.labels = self._labels()
        self.firsts, self.counts = first_of_each(self.labels), np.bincount(self.labels)
        #: The log density of each distinct row.
        self.logp = arrays.selected(self._all, self.firsts)

    def _labels(self) -> Array:
        """Groups with equal data can be swapped, so their rows are alike too."""
        classes = {
            u: block.classes.reshape(u.shape)
            for block in self._density.blocks
            for u in block.unknowns
            if isinstance(block, LocalBlock) and owners([self._all], u) is not None
        }
        return Labels(classes)(self._all).ravel()

    def reweighted(self, distinct: Array, weight: float) -> ModelGraph:
        """The model in which one copy of each of some distinct rows has a weight. 0 drops it."""
        weights = np.ones(self._all.shape)
        weights.flat[self.firsts[distinct]] = weight
        factor = elementwise("weigh", constant(weights), self._all)
        graph = copy(self._density.graph)
        checks = {f"check {k} of {self.name}": x for k, x in enumerate(self._checks)}
        graph.factors = graph.factors | {self.name: factor} | checks
        if self._factor in graph.log_chances:
            graph.log_chances = graph.log_chances | {factor, *self._checks}
        graph.terms, graph.deterministics = graph.terms_without([]), {}
        return graph

    def place(self, distinct: int) -> str:
        """As in ``y[3]``, by position."""
        index = np.unravel_index(self.firsts[distinct], self._all.shape)
        return f"{self.name}[{', '.join(map(str, index))}]" if index else self.name

    def labelled(self, values: Array) -> xr.DataArray:
        """A value for each distinct row, as one for every row, with the model's dims and coords."""
        shape, named = self._all.shape, self._model.named_vars_to_dims.get(self.name) or ()
        padded = [*named, *[None] * len(shape)]
        dims = [padded[axis] or f"{self.name}_dim_{axis}" for axis in range(len(shape))]
        coords = {}
        for dim, length in zip(dims, shape, strict=True):
            given = self._model.coords.get(dim)
            fits = given is not None and len(given) == length
            index = pd.Index(list(given if fits else range(length)), tupleize_cols=False)
            coords[dim] = index.to_numpy()
        return xr.DataArray(values[self.labels].reshape(shape), coords, dims)


def _chosen(model: Any, var_name: str | None) -> str:
    names: list[str] = [rv.name for rv in model.observed_RVs]
    if not names:
        raise ValueError(
            "loo needs an observed variable, and the model has none. A Potential has no rows to "
            "leave out: write its likelihood as a CustomDist."
        )
    if var_name is None:
        if len(names) > 1:
            raise ValueError(f"The model observes {listed(names)}. Give loo one as var_name.")
        return names[0]
    # PyMC splits a variable that has missing values, and renames the part that was seen.
    for name in (var_name, f"{var_name}_observed"):
        if name in names:
            return name
    raise ValueError(f"var_name is {var_name!r}, but the model observes only {listed(names)}.")


def _is_check(node: Node) -> bool:
    """Whether it is PyMC's test of some parameters: a single 0 or −∞ that every row shares."""
    test = node.inputs[0] if node.kind in ("sum", "take") else node
    is_wall = test.kind == "switch" and test.inputs[1].equals(0) and test.inputs[2].equals(-np.inf)
    return is_wall and node.size == 1


def _require_separate_rows(model: Any, solved: Integrated, name: str) -> None:
    graph = solved.density.graph
    rv, factor = model.named_vars[name], graph.factors[name]
    value = next(x for x in graph.source.definitions if x.name == name)
    (data,) = (x.value for x in PlainEvaluator(graph.source)([value], {}))
    # An unknown on which nothing depends integrates to one, whatever the rows are.
    normalised = {x.name for x in graph.variables if x.normalised}
    children = [
        x.name for x in _children(rv, model) if x.name not in normalised or _children(x, model)
    ]
    missing = f"{name.removesuffix('_observed')}_unobserved"
    is_plain = isinstance(rv.owner.op, RandomVariable) and family(rv.owner.op)
    if not factor.size:
        reason = "it has no rows"
    elif any(u.detail == missing for u in factor.unknowns):
        reason = "some of its events are partly missing. Drop those rows"
    elif children:
        reason = (
            f"its values are also used by {listed(children)}. To hold them fixed there, pass the "
            "data in place of the variable"
        )
    elif factor.size == 1 < data.size and len(model.observed_RVs) == 1:
        reason = (
            f"its {data.size:,} values are one event, so no row would be left. Write it as "
            "independent rows given some unknowns, or compare models by log_evidence"
        )
    elif not is_plain and _are_linked(solved, name, value, data):
        reason = (
            "the density of a row depends on other rows. To score each given its past, pass the "
            "earlier values as data, as covariates are"
        )
    else:
        return
    raise NotSolvableError(f"loo cannot leave out the rows of {name}: {reason}.")


def _children(rv: Any, model: Any) -> list[Any]:
    factors = [*model.basic_RVs, *model.potentials]
    return [x for x in factors if x is not rv and _is_parent(rv, x, model)]


def _is_parent(rv: Any, child: Any, model: Any) -> bool:
    """Whether the child uses the variable's values, and not only its shape."""
    ends = set(model.basic_RVs) - {child}

    def sources(x: Any) -> list[Any]:
        is_end = x.owner is None or x in ends or isinstance(x.owner.op, Shape | Shape_i)
        return [] if is_end else x.owner.inputs

    return rv in traversal.walk([child], sources)


def _are_linked(solved: Integrated, name: str, value: Any, data: Array) -> bool:
    """Whether changing some rows changes the density of others. Data are constants in our graph."""
    factor, source = solved.density.graph.factors[name], solved.density.graph.source
    if data.shape[: len(factor.shape)] != factor.shape:
        return True
    rng, evaluate = np.random.default_rng(0), PlainEvaluator(source)
    rows = data.reshape(factor.size, -1)
    drawn = draws_at_nodes(solved, list(source.unknowns), 1, rng)
    point = {
        x: draw.reshape(u.shape).astype(x.dtype)
        for (u, x), draw in zip(source.unknowns.items(), drawn, strict=True)
    }

    def logps(changed: Array) -> Any:
        return evaluate([source.factors[name]], point | {value: changed.reshape(data.shape)})[0]

    before = logps(rows)
    for _ in range(_TRIALS):
        is_kept = rng.random(len(rows)) < 0.5
        after = logps(np.where(is_kept[:, None], rows, rng.permutation(rows)))
        if not (before.failed or after.failed):
            old, new = (np.ravel(x.value)[is_kept] for x in (before, after))
            if not np.allclose(old, new, rtol=1e-12, atol=1e-9, equal_nan=True):
                return True
    return False
