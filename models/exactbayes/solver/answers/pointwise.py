"""Functions of draws that have already been made, such as the log density of each observation."""

import numpy as np

from ..._numerics.chunks import chunks
from ...graph.node import Array, Node, Program, Values, at_points, by_point


def pointwise(nodes: dict[str, Node], draws: Values, count: int) -> dict[str, Array]:
    """Each node at each of ``count`` draws, which run along the first axis."""
    program = Program(nodes.values())
    given = {u: x.reshape(count, 1, *u.shape) for u, x in draws.items()}
    found = {name: np.empty((count, node.size)) for name, node in nodes.items()}
    for at in chunks(count, program.width):
        for table, values in zip(found.values(), program(at_points(given, at)), strict=True):
            table[at] = by_point(values, len(table[at]))
    return {name: found[name].reshape(count, *node.shape) for name, node in nodes.items()}
