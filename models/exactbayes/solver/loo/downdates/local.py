"""A ratio of two integrals over the element that a row depends on.

The integral without the row gets a rule of its own, since it may lie far from that with it.
Elements are independent, so one block serves a *layer* of rows, one from each element.
"""

import numpy as np

from ....graph.node import Array, Values, flat
from ....graph.reading.model import Variable
from ....graph.terms import weighted_terms
from ...blocks.local import LocalBlock, LocalPart
from ...collapsed import Collapsed, PointBatch
from ..rows import ObservedRows
from .downdate import Downdate, Gains, NoFormulaError, owners_of, ranks


class LocalDowndate(Downdate):
    def __init__(
        self,
        density: Collapsed,
        variable: Variable,
        rows: ObservedRows,
        chosen: Array,
        powers: list[int],
    ) -> None:
        self._density, self._variable, self._rows = density, variable, rows
        self._chosen, self._powers = chosen, powers
        self._whole = self._block(chosen[:0], 1)
        self._owners = owners_of(rows.logp, [variable.unknown])[chosen]
        self._layers = np.where(self._owners < 0, -1, ranks(self._owners))
        #: The most rows that share an element.
        self.depth = int(self._layers.max()) + 1
        self._blocks: dict[tuple[int, int], tuple[LocalBlock, float]] = {}
        self.width = self._whole.width
        self.cost = self._whole.cost * (1 + self.depth * len(powers))

    def _block(self, distinct: Array, weight: float) -> LocalBlock:
        graph = self._rows.reweighted(distinct, weight)
        parts = graph.terms_without(block.variables[0] for block in self._density.predicted)
        terms = weighted_terms(parts, frozenset([self._variable.unknown]))
        if (part := LocalPart.recognise([self._variable], terms)) is None:
            raise NoFormulaError
        return LocalBlock(part, graph)

    def refine(self, outer: Values, weights: Array) -> None:
        """The blocks wait until now, so that their cost can be judged first."""
        shared = self._whole.refine(outer, weights)
        for layer, k in np.ndindex(self.depth, len(self._powers)):
            block = self._block(self._chosen[self._layers == layer], 1 + self._powers[k])
            self._blocks[layer, k] = block, shared + block.refine(outer, weights)
        blocks = [self._whole, *(block for block, _ in self._blocks.values())]
        self.cost, self.width = sum(x.cost for x in blocks), max(x.width for x in blocks)

    def _log_normalisers(self, block: LocalBlock, batch: PointBatch) -> Array:
        """Each element's log integral, beside its density at the batch's centre."""
        at_centre = block.densities(batch.outer, flat(batch.at_centre[self._variable.unknown]))
        integrals = block.given(batch.outer, batch.count).summary()[0]
        return integrals[:, block.classes] - at_centre[:, 0]

    def __call__(self, batch: PointBatch) -> Gains:
        logs, errors = np.zeros((2, len(self._powers), batch.count, len(self._chosen)))
        whole = self._log_normalisers(self._whole, batch)
        for (layer, k), (block, error) in self._blocks.items():
            at = self._layers == layer
            logs[k][:, at] = (self._log_normalisers(block, batch) - whole)[:, self._owners[at]]
            errors[k][:, at] = error
        return Gains(logs, errors)
