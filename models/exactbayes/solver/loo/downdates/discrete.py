"""A row depends on one discrete element, as of a chain, so the mean is a sum over its states."""

import numpy as np
from scipy import special

from ....graph.node import Node, Program, flat, split
from ...blocks.block import Block
from ...collapsed import PointBatch
from .downdate import NUMBER_COST, Downdate, Gains, owners_of

#: A chance that underflowed was no more than this.
_LEAST_CHANCE = 1e-300


class DiscreteDowndate(Downdate):
    def __init__(self, block: Block, states: int, logp: Node, powers: list[int]) -> None:
        self._block, self._powers, self._program = block, powers, Program([logp])
        self._nodes = [variable.unknown for variable in block.variables]
        self._owners, self._states = owners_of(logp, self._nodes), states
        self.width = states * max(self._program.width, block.size)
        self.cost = states * (self._program.cost + 3 * NUMBER_COST * logp.size)

    def __call__(self, batch: PointBatch) -> Gains:
        conditional, centre, steps = batch.conditionals[self._block], batch.at_centre, self._states
        paths, chances = [], []
        for node in self._nodes:
            values, own = conditional.law(node).rule()
            padding = [(0, 0), (0, 0), (0, steps - own.shape[-1])]
            paths.append(np.pad(values[:1], padding, mode="edge"))
            chances.append(np.pad(own, padding))
        (at_states,) = self._program(centre | split(np.hstack(paths).mT, self._nodes))
        change = flat(at_states) - flat(self._program(centre)[0])
        table = np.hstack(chances)[:, self._owners].mT
        powered = np.multiply.outer(self._powers, np.nan_to_num(change, nan=-np.inf))
        logs = special.logsumexp(np.where(table > 0, powered + np.log(table), -np.inf), axis=2)
        # A state that the row itself all but rules out may be likely without it.
        return Gains(logs, np.exp(powered.max(axis=2) + np.log(_LEAST_CHANCE) - logs))
