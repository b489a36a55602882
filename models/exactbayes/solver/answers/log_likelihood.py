"""The log density of each observation, at draws of the unknowns."""

import numpy as np

from ..._numerics.chunks import chunks
from ...graph.node import Array, Node, Program, Values, at_points, by_point


def pointwise(factors: dict[str, Node], draws: Values, count: int) -> dict[str, Array]:
    """Each factor at each of ``count`` draws, which run along the first axis."""
    program = Program(factors.values())
    given = {u: x.reshape(count, 1, *u.shape) for u, x in draws.items()}
    found = {name: np.empty((count, node.size)) for name, node in factors.items()}
    for at in chunks(count, program.width):
        for table, values in zip(found.values(), program(at_points(given, at)), strict=True):
            table[at] = by_point(values, len(table[at]))
    return {name: found[name].reshape(count, *node.shape) for name, node in factors.items()}
