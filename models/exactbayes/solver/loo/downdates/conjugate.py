"""A row adds to a few conjugate parameters, so the gain is a ratio of normalisers."""

import numpy as np
from scipy import special

from ....graph.node import Array, Node, Program, by_point, constant, positions
from ....graph.operations import arrays
from ...blocks.block import Block
from ...blocks.conjugate import ConjugatePart
from ...blocks.precision.products import summing
from ...collapsed import PointBatch
from .downdate import (
    NUMBER_COST,
    ROUNDING,
    Downdate,
    Gains,
    NoFormulaError,
    marked_terms,
    shares_of,
)


class ConjugateDowndate(Downdate):
    def __init__(self, block: Block, part: ConjugatePart, logp: Node, powers: list[int]) -> None:
        (marks, terms), statistics = marked_terms(logp, block), part.statistics
        if not set(terms) <= set(statistics):
            raise NoFormulaError
        own, whole = (
            [each.get(x) or constant(np.zeros(x.shape)) for x in statistics]
            for each in (terms, part.terms)
        )
        self._family, self._powers, self._shares = part.family, powers, shares_of(marks, own)
        self._program = Program([arrays.join(whole), arrays.join(statistics)])
        # For each element, which may be a whole Dirichlet vector, the places of its statistics.
        places = positions((len(statistics), statistics[0].size)).T
        if part.family == "Dirichlet":
            places = places.reshape(-1, statistics[0].shape[-1])
        element, self._statistic = np.divmod(
            np.argsort(places, axis=None)[self._shares.columns], places.shape[1]
        )
        pairs, self._pair = np.unique([self._shares.rows, element], axis=1, return_inverse=True)
        self._places, self._by_row = places[pairs[1]], summing(pairs[0], logp.size)
        self.width = max(self._shares.width, self._program.width, self._places.size)
        self.cost = self._shares.cost + self._program.cost + 10 * NUMBER_COST * self._places.size

    def _log_normaliser(self, weights: Array) -> tuple[Array, Array]:
        """From the weights of the statistics. It comes with the family's usual parameters."""
        first, second = weights[..., 0], weights[..., -1]
        if self._family.endswith("Gamma"):
            shape, rate = first if self._family == "Gamma" else -first, -second
            return special.gammaln(shape) - shape * np.log(rate), np.stack([shape, rate], axis=-1)
        counts = np.stack([first, -second - first], -1) if self._family == "Beta" else weights
        return special.gammaln(counts).sum(axis=-1) - special.gammaln(counts.sum(axis=-1)), counts

    def __call__(self, batch: PointBatch) -> Gains:
        weights, at_centre = (
            by_point(x, batch.count)[:, self._places] for x in self._program(batch.at_centre)
        )
        own = np.zeros(weights.shape)
        own[:, self._pair.ravel(), self._statistic] = self._shares.entries(batch.outer).T
        (before, old), found = self._log_normaliser(weights), []
        for power in self._powers:
            after, new = self._log_normaliser(weights + power * own)
            logs = after - before - power * np.vecdot(own, at_centre)
            # A parameter that was nearly all the row's own has lost its digits.
            lost = (old / new).sum(axis=-1) * (1 + new.max(axis=-1))
            pair = np.where((new > 0).all(axis=-1), logs, np.nan), ROUNDING * (lost + abs(before))
            found.append([(self._by_row @ x.T).T for x in pair])
        return Gains(*np.swapaxes(found, 0, 1))
