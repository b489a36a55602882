"""What each route returns: the distinct rows' log predictive densities, and their errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...graph.node import Array
from ..integrators.integral import REPLICATES, Method


@dataclass(frozen=True)
class RowScores:
    """The last axis runs over rows."""

    #: log p(row | the other rows), and log p(row | all the rows).
    held_out: Array
    fitted: Array
    #: A bound on the error of ``held_out``, beside that of sampling. Infinite if there is none.
    bound: Array
    #: How far each replicate of a sample is from ``held_out``. Rows share their samples, so the
    #: error of a total needs these, and not only each row's own error.
    deviations: Array
    #: NaN unless the row rests on Pareto-smoothed weights.
    pareto_k: Array

    @classmethod
    def unknown(cls, count: int) -> Self:
        held_out, fitted, pareto_k = np.full((3, count), np.nan)
        deviations = np.zeros((REPLICATES, count))
        return cls(held_out, fitted, np.full(count, np.inf), deviations, pareto_k)

    @property
    def errors(self) -> Array:
        errors = self.bound + Method.SOBOL.error(self.deviations)
        return np.where(np.isfinite(self.held_out + errors), errors, np.inf)

    def error_of_total(self, counts: Array) -> float:
        return float(self.bound @ counts + Method.SOBOL.error(self.deviations @ counts))

    def replace(self, rows: Array, other: Self) -> None:
        """Take another attempt at leaving some rows out."""
        self.held_out[rows], self.bound[rows] = other.held_out, other.bound
        self.deviations[:, rows], self.pareto_k[rows] = other.deviations, other.pareto_k
