"""Each row's predictive density given the outer unknowns, with the blocks integrated out."""

import numpy as np

from ...graph.dependence import TooDenseError
from ...graph.node import Node, Program, by_point
from ..blocks.block import Block
from ..blocks.chain import ChainPart
from ..blocks.conjugate import ConjugatePart
from ..blocks.gaussian import GaussianPart
from ..blocks.local import LocalPart
from ..collapsed import Collapsed, PointBatch
from .downdates.conjugate import ConjugateDowndate
from .downdates.discrete import DiscreteDowndate
from .downdates.downdate import NUMBER_COST, Downdate, Gains, NoFormulaError
from .downdates.gaussian import GaussianDowndate
from .downdates.local import LocalDowndate
from .rows import ObservedRows

#: The powers for a row that is left out, and for one that is counted once more.
HELD_OUT, FITTED = -1, 1
#: Past so many rows to an element, and up to so many states, one sum beats an integral a row.
_FEW_ROWS, _FEW_STATES = 2, 100


class RowsGivenOuter:
    """log E exp(power × ℓ) for each power, point and row."""

    def __init__(self, logp: Node, powers: list[int], downdates: list[Downdate]) -> None:
        self._program, self._powers, self.downdates = Program([logp]), powers, downdates
        self._own_cost = self._program.cost + NUMBER_COST * logp.size * len(powers)

    @property
    def cost(self) -> float:
        return self._own_cost + sum(each.cost for each in self.downdates)

    @property
    def width(self) -> int:
        return max([self._program.width, *(each.width for each in self.downdates)])

    def __call__(self, batch: PointBatch) -> Gains:
        at_centre = by_point(self._program(batch.at_centre)[0], batch.count)
        logs = np.multiply.outer(self._powers, at_centre)
        errors = np.zeros(logs.shape)
        for downdate in self.downdates:
            gains = downdate(batch)
            logs, errors = logs + gains.logs, errors + gains.errors
        return Gains(logs, errors)


def rows_given_outer(density: Collapsed, rows: ObservedRows) -> RowsGivenOuter | None:
    """For both powers. None unless every block that the rows depend on can be integrated out."""
    powers = [HELD_OUT, FITTED]
    blocks = [block for block in density.blocks if block.unknowns & rows.logp.unknowns]
    try:
        downdates = [_downdate(density, block, rows, powers) for block in blocks]
    except (NoFormulaError, TooDenseError):
        return None
    return RowsGivenOuter(rows.logp, powers, downdates)


def _downdate(density: Collapsed, block: Block, rows: ObservedRows, powers: list[int]) -> Downdate:
    match block.part:
        case GaussianPart():
            return GaussianDowndate(block, rows.logp, powers)
        case ConjugatePart() as part:
            return ConjugateDowndate(block, part, rows.logp, powers)
        case ChainPart() as part:
            return DiscreteDowndate(block, part.states, rows.logp, powers)
        case LocalPart(variables=[variable]):
            local = LocalDowndate(density, variable, rows, np.arange(rows.logp.size), powers)
            states = np.ptp(variable.unknown.bounds) + 1 if variable.is_discrete else np.inf
            # The sum cannot bring back a state that a row makes impossible.
            if local.depth > _FEW_ROWS and states <= _FEW_STATES and rows.logp.bounds.finite:
                return DiscreteDowndate(block, int(states), rows.logp, powers)
            return local
    raise NoFormulaError
