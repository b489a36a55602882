"""From a sampler's draws of a model's variables to the graph's unknowns."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..._numerics.chunks import chunks
from ..node import Array, Program, at_points, by_point, unknown
from .model import ModelGraph, Variable, reading
from .transforms import chosen_transform, stand_in
from .translate import Translator


def unconstrained(
    model: Any, graph: ModelGraph, draws: Mapping[str, Array]
) -> Iterator[tuple[Variable, Array]]:
    """Each variable's unknown, a row a draw: NaN out of its range, and infinite at the ends."""
    translate, given = Translator(), {}
    for rv in model.observed_RVs:
        translate.known[rv] = translate(model.rvs_to_values[rv])
    for variable in graph.variables:
        rv, shape = model[variable.name], variable.value.shape
        values = np.reshape(draws[variable.name], (-1, 1, *shape))
        node = translate.known[rv] = free = unknown(variable.name, variable.value.value)
        given[node] = (
            np.nan_to_num(values).astype(int) if variable.is_discrete else values.astype(float)
        )
        if variable.is_discrete:
            yield variable, np.where(values == given[node], values, np.nan).reshape(len(values), -1)
            continue
        with reading(variable.name):
            if transform := chosen_transform(model.rvs_to_transforms[rv], rv, shape):
                translate.known[value := stand_in(rv, shape)] = node
                free = translate(transform.forward(value, *rv.owner.inputs))
        program = Program([free])
        parts = [
            by_point(program(at_points(given, at))[0], at.stop - at.start)
            for at in chunks(len(values), program.width)
        ]
        yield variable, np.concatenate(parts)
