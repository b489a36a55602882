"""In a Gaussian block a row is Σ a r², for residuals r that are jointly Normal.

For one with mean m and variance v, E exp(a r²) = exp(a m² / d) / √d, where d = 1 − 2 a v. For a
row that is left out, d is one less its leverage (Cook and Weisberg 1982, section 2.2). The
residuals of a vector are taken in turn, and each changes the distribution of the rest.
"""

from itertools import combinations

import numpy as np

from ....graph.node import Array, Node
from ....graph.operations import arrays
from ....graph.operations.elementwise import add, sub
from ...blocks.block import Block, Conditional
from ...blocks.gaussian import GaussianPart
from ...collapsed import PointBatch
from .downdate import (
    NUMBER_COST,
    ROUNDING,
    Downdate,
    Gains,
    NoFormulaError,
    marked_terms,
    ranks,
    shares_of,
)

#: The most residuals in a row of a Gaussian block. Their covariances cost the square of this.
_LONGEST_EVENT = 32


class GaussianDowndate(Downdate):
    def __init__(self, block: Block, logp: Node, powers: list[int]) -> None:
        marks, terms = marked_terms(logp, block)
        part = GaussianPart.recognise(block.variables, terms)
        if part is None or any(right is not left for _, left, right in part.products):
            raise NoFormulaError
        self._block, self._powers = block, powers
        self._shares = shares = shares_of(
            marks, [arrays.broadcast(weight, left.shape) for weight, left, _ in part.products]
        )
        self._ranks = ranks(shares.rows)
        if (length := int(self._ranks.max()) + 1) > _LONGEST_EVENT:
            raise NoFormulaError
        # A row with fewer residuals is filled up with some that have no weight.
        places = np.full((length, logp.size), shares.columns[0])
        places[self._ranks, shares.rows] = shares.columns
        joined = arrays.join([product.left for product in part.products])
        self._residuals = [arrays.take(joined, at) for at in places]
        self._pairs = {
            (j, k): (add(a, b), sub(a, b))
            for (j, a), (k, b) in combinations(enumerate(self._residuals), 2)
        }
        self.width = max(shares.width, logp.size * length**2)
        self.cost = shares.cost + length**2 * (block.cost + NUMBER_COST * logp.size * length)

    def _moments(self, conditional: Conditional) -> tuple[Array, Array]:
        """The residuals' means and covariances, with the points and the rows as last axes."""
        means, variances = zip(
            *(conditional.law(node).moments() for node in self._residuals), strict=True
        )
        covariances = np.zeros((len(means), len(means), *means[0].shape))
        covariances[np.diag_indices(len(means))] = variances
        for (j, k), nodes in self._pairs.items():
            of_sum, of_difference = (conditional.law(node).moments()[1] for node in nodes)
            covariances[j, k] = covariances[k, j] = (of_sum - of_difference) / 4
        return np.array(means), covariances

    def __call__(self, batch: PointBatch) -> Gains:
        conditional = batch.conditionals[self._block]
        means, covariances = self._moments(conditional)
        weights = np.zeros(means.shape)
        weights[self._ranks, :, self._shares.rows] = self._shares.entries(batch.outer)
        rounding = ROUNDING + np.reshape(conditional.rounding, (-1, 1))
        logs, errors = np.zeros((2, len(self._powers), *means.shape[1:]))
        for log, error, power in zip(logs, errors, self._powers, strict=True):
            m, v = means, covariances
            for a, at_centre in zip(power * weights, means, strict=True):
                d = np.maximum(1 - 2 * a * v[0, 0], rounding)
                log += a * (m[0] ** 2 / d - at_centre**2) - np.log(d) / 2
                error += (1 + np.abs(a) * m[0] ** 2 / d) * rounding / d
                step = 2 * a / d * v[0, 1:]
                m, v = m[1:] + step * m[0], v[1:, 1:] + step[:, None] * v[0, 1:]
        return Gains(logs, errors)
