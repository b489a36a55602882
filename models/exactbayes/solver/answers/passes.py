"""Passes over the nodes. The blocks are most of their cost, so each is worked out only once."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._numerics.chunks import IN_CACHE, chunks
from ...graph.node import Array, Program
from ..blocks.block import Block
from ..collapsed import POINT_COST, Collapsed, PointBatch
from ..integration import WeightedPoints
from .quantity import Estimand, Linked

#: The most numbers that one pass keeps for later, which is a quarter of a gigabyte.
_MOST_KEPT = 3e7


def outer_batches(
    density: Collapsed, points: Array, states: Array, program: Program, width: int = 1
) -> Iterator[PointBatch]:
    """Batches with no blocks, as long as a program allows, however many rows the data have."""
    for rows in chunks(len(points), max(program.width, width), IN_CACHE):
        count = rows.stop - rows.start
        yield PointBatch(rows, count, density.outer(points[rows], states[rows]), {})
        density.report(count * (POINT_COST + program.cost) + program.overhead)


def batches_for(
    density: Collapsed,
    points: Array,
    states: Array,
    blocks: list[Block],
    program: Program,
    width: int = 1,
) -> Iterator[PointBatch]:
    """Batches in which to work out some blocks, a program, and other arrays of some width."""
    if blocks:
        return density.batches(points, states, blocks, max(program.width, width))
    return outer_batches(density, points, states, program, width)


class Mixtures:
    """The distributions of some linked quantities at the ``nodes``, which are some ``rows`` of all.

    They are kept from a pass over all the nodes if there is room, or else worked out when asked.
    """

    def __init__(
        self,
        density: Collapsed,
        quantities: list[Estimand],
        rows: Array,
        nodes: WeightedPoints,
        tolerance: float,
    ) -> None:
        self._density, self.quantities, self.rows, self.nodes = density, quantities, rows, nodes
        #: How far the last knots of a table may move it.
        self.tolerance = tolerance
        self._parts: dict[Estimand, list[Linked]] = {}
        self._waiting, self._count = list(quantities), 0

    def add(self, rows: slice, linked: dict[Estimand, Linked]) -> None:
        """From the next batch of a pass over all the nodes."""
        if not rows.start:
            self._parts, self._count = {quantity: [] for quantity in self.quantities}, 0
        mine = self.rows[slice(*np.searchsorted(self.rows, [rows.start, rows.stop]))] - rows.start
        for quantity, parts in self._parts.items() if len(mine) else ():
            parts.append(linked[quantity].rows(mine))
        self._count += len(mine)

    def pop(self, quantity: Estimand) -> Linked:
        """Its distributions, which are then forgotten."""
        if self._count < len(self.rows):
            self._parts = {}  # The pass was interrupted.
        if quantity not in self._parts:
            self._work_out(self._waiting if quantity in self._waiting else [quantity])
        self._waiting = [other for other in self._waiting if other is not quantity]
        first, *others = self._parts.pop(quantity)
        return first.followed_by(others)

    def _work_out(self, quantities: list[Estimand]) -> None:
        links, nodes = [q.link for q in quantities if q.link], self.nodes
        blocks = list(dict.fromkeys(link.block for link in links))
        batches = self._density.batches(nodes.points, nodes.states, blocks)
        parts = zip(*([link.at(batch) for link in links] for batch in batches), strict=True)
        self._parts |= zip(quantities, map(list, parts), strict=True)
        self._count = len(self.rows)


def keep(mixtures: Sequence[Mixtures], rows: slice, linked: dict[Estimand, Linked]) -> None:
    """Give one batch's distributions to as many of the mixtures as there is room for."""
    room = _MOST_KEPT
    for each in mixtures:
        needed = len(each.rows) * sum(linked[quantity].width for quantity in each.quantities)
        if needed <= room:
            each.add(rows, linked)
            room -= needed
