"""Lines from one value of every unknown. The density along them is the joint one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from ..blocks.block import Block
from ..blocks.collapsed import Collapsed
from ..graph.node import Array, Values, flat
from ..structure.terms import LogDensity
from .convergence import DISTANCES, Ray, bridged, is_lost, tail_length

#: Operations to spend on the rays through one variable. Its widest elements come first, since they
#: have the fewest data and so the heaviest tails.
_EFFORT = 2e7
#: What judging one step costs, in operations.
_STEP_COST = 1e4


class Lines:
    """They start from a point and state of the outer unknowns, and a draw of each block there.

    A block's centre would not do: it is often zero, and so hides whatever it multiplies.
    """

    def __init__(self, density: Collapsed, point: Array, state: Array) -> None:
        (batch,) = density.batches(point[None], state[None])
        self._density, self._conditionals, values = density, batch.conditionals, dict(batch.outer)
        rng = np.random.default_rng(0)
        for block in density.blocks + density.predicted:
            if block in density.predicted:
                self._conditionals[block] = block.given(values, 1)
            values |= self._conditionals[block].draw(rng.uniform(0.3, 0.7, (1, 1, block.size)))[0]
        self.start = {v.unknown: values[v.unknown] for v in density.graph.variables}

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
            return LogDensity(graph.terms, frozenset(self.start))
        (variable,) = block.variables
        own = [graph.factors[variable.name], variable.log_jacobian]
        return LogDensity(own, frozenset(self.start))

    def affordable(self, block: Block, cost: float = 0) -> int:
        """How many elements to follow as a matter of course, given a further cost at each step."""
        each = 2 * len(DISTANCES) * (self.log_density(block).program.cost + cost + _STEP_COST)
        return int(_EFFORT / each) + 1

    def rays(self, block: Block, ranks: slice) -> Iterator[tuple[Ray, Values]]:
        """Both ways along some elements, ranked by width, with the unknowns at each ray's steps."""
        for unknown, width in self.widths(block).items():
            sides = np.array([-1, 1])[np.isinf(unknown.bounds.closure)]
            ways = (
                {unknown: side * width * (np.arange(len(width)) == element)}
                for element, side in product(np.argsort(-width)[ranks], sides)
            )
            yield from self._along(block, ways, is_tilted=False)

    def diagonals(self, block: Block) -> Iterator[tuple[Ray, Values]]:
        """With all the elements moving at once, since a product can outgrow each of its factors."""
        widths, rng = self.widths(block), np.random.default_rng(0)
        mixed = {u: width * rng.choice([-1, 1], len(width)) for u, width in widths.items()}
        ways = [
            {u: side * x for u, x in way.items()} for way in (widths, mixed) for side in (1, -1)
        ]
        has_any = block.size > 1 and all(unknown.is_float for unknown in widths)
        return self._along(block, ways if has_any else [], is_tilted=True)

    def _along(
        self, block: Block, ways: Iterable[Values], *, is_tilted: bool
    ) -> Iterator[tuple[Ray, Values]]:
        density = self.log_density(block)
        height = density(self.start)[0].item()
        for way in ways if np.isfinite(height) else ():
            values = self.moved(way, DISTANCES)
            logs, rounding = (np.resize(x, len(DISTANCES)) for x in density(values))
            if ray := _ray(logs - height, rounding):
                yield replace(ray, is_tilted=is_tilted), values

    def moved(self, way: Values, distances: Array) -> Values:
        """The unknowns, with a variation for each distance along a direction."""
        values = dict(self.start)
        for unknown, step in way.items():
            moves = np.multiply.outer(distances, step.reshape(unknown.shape))
            values[unknown] = values[unknown] + (moves if unknown.is_float else moves.astype(int))
        return values


def _ray(logs: Array, rounding: Array) -> Ray | None:
    logs, rounding = bridged(logs, rounding)
    cancels = is_lost(logs, rounding)
    count = tail_length(np.where(cancels, np.nan, logs))
    if not count:
        return None
    beyond = slice(count, count + 1)
    return Ray(
        DISTANCES[:count],
        logs[:count],
        rounding[:count],
        prior=np.zeros(count),
        is_cut_off=bool(np.isneginf(logs[beyond]).any()),
        ends_by_cancelling=bool(cancels[beyond].any()),
    )
