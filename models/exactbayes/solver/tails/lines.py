"""Lines from one value of every unknown. The density along them is the joint one."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..blocks.block import Block
from ..blocks.collapsed import Collapsed
from ..graph.node import Array, Node, Values, flat
from ..structure.terms import LogDensity
from .convergence import DISTANCES, Ray, is_lost, tail_length

#: Operations to spend on the rays through one variable. Its widest elements come first, since they
#: have the fewest data and so the heaviest tails.
_EFFORT = 2e7
#: What judging one step costs, in operations.
_STEP_COST = 1e4


class Lines:
    """They start from a point and state of the outer unknowns, with each block at its centre."""

    def __init__(self, density: Collapsed, point: Array, state: Array) -> None:
        (batch,) = density.batches(point[None], state[None])
        given, self._conditionals = batch.at_centre, batch.conditionals
        self._conditionals |= {block: block.given(given, 1) for block in density.predicted}
        self.centre = {v.unknown: batch.at_centre[v.unknown] for v in density.graph.variables}
        self._density = density

    def widths(self, block: Block) -> Values:
        """For each of a block's unknowns, about an sd of each element."""
        shares = np.multiply.outer([[0.16, 0.84]], np.ones(block.size))
        drawn = self._conditionals[block].draw(shares)[0]
        spans = {node: np.ptp(flat(x)[0], axis=0) / 2 for node, x in drawn.items()}
        # A Dirichlet's equal quantiles cancel, and a count's may coincide.
        return {node: np.where(x > (0 if node.is_float else 1), x, 1) for node, x in spans.items()}

    def log_density(self, block: Block | None) -> LogDensity:
        """All the terms that change with a block, or with any unknown."""
        density, graph = self._density, self._density.graph
        if block in density.blocks or not density.predicted:
            return density.joint
        if block is None:
            return LogDensity(graph.terms, frozenset(self.centre))
        (variable,) = block.variables
        own = [graph.factors[variable.name], variable.log_jacobian]
        return LogDensity(own, frozenset(self.centre))

    def affordable(self, block: Block, cost: float = 0) -> int:
        """How many elements to follow as a matter of course, given a further cost at each step."""
        each = 2 * len(DISTANCES) * (self.log_density(block).program.cost + cost + _STEP_COST)
        return int(_EFFORT / each) + 1

    def rays(self, block: Block, ranks: slice) -> Iterator[tuple[Ray, Values]]:
        """Both ways along some elements, ranked by width, with the unknowns at each ray's steps."""
        density = self.log_density(block)
        height = density(self.centre)[0].item()
        for unknown, widths in self.widths(block).items() if np.isfinite(height) else ():
            sides = np.array([-1, 1])[np.isinf(unknown.bounds.closure)]
            for element, side in product(np.argsort(-widths)[ranks], sides):
                values = self._moved(unknown, element, side * widths[element] * DISTANCES)
                logs, rounding = (np.resize(x, len(DISTANCES)) for x in density(values))
                if ray := _ray(logs - height, rounding):
                    yield ray, values

    def _moved(self, unknown: Node, element: int, moves: Array) -> Values:
        """With a variation for each move."""
        values = np.tile(self.centre[unknown].ravel(), (len(moves), 1))
        values[:, element] += moves if unknown.is_float else moves.round().astype(int)
        return self.centre | {unknown: values.reshape(1, len(moves), *unknown.shape)}


def _ray(logs: Array, rounding: Array) -> Ray | None:
    cancels = is_lost(logs, rounding)
    count = tail_length(np.where(cancels, np.nan, logs))
    if not count:
        return None
    beyond = slice(count, count + 1)
    return Ray(
        *(x[:count] for x in (DISTANCES, logs, rounding, np.zeros(count))),
        is_cut_off=bool(np.isneginf(logs[beyond]).any()),
        ends_by_cancelling=bool(cancels[beyond].any()),
    )
