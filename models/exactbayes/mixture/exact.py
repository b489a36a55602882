"""The exact posterior of a mixture, for a few rows."""

import numpy as np
from scipy import special

from .._data import Table
from .._types import Data, Distribution, Floats
from ..families.whole_numbers import tabulated
from .components import Components
from .kernels import kernel_for
from .posterior import MixturePosterior
from .predictive import MixturePredictive, predictive_of
from .priors import MixturePrior
from .sampler.state import empty_cluster
from .subsets import absorb_subsets, subset_sizes, sum_over_partitions, weigh_counts

#: Each further row takes three times as long.
MOST_ROWS = 20
#: Every subset of the rows has its own posterior, and all are kept for the predictive.
_MOST_NUMBERS = 32_000_000


class ExactMixture(MixturePosterior):
    """Every partition of the rows, weighed by its posterior probability."""

    #: log p(y).
    log_evidence: float

    def __init__(self, prior: MixturePrior, table: Table, rows: Floats) -> None:
        base, law, n = prior.base._replace(columns=table.columns), prior._law, len(table)
        self.prior, self._table, self._rows = prior, table, rows
        kernel = kernel_for(base, min(n, MOST_ROWS))
        length = 1 + kernel.pack(base).shape[1]
        _refuse_above(min(MOST_ROWS, int(np.log2(_MOST_NUMBERS / length))), table)

        work, clusters, sizes = (
            empty_cluster(kernel, base),
            np.empty((2**n, length)),
            subset_sizes(n),
        )
        clusters[0] = work[:length]
        normalisers = absorb_subsets(kernel, np.array(rows), work, clusters)
        log_weights = normalisers - normalisers[0]
        # The normalisers leave out terms that belong to single rows, and so to every partition.
        of_rows = sum(base._log_evidence(rows[[i]]) - log_weights[1 << i] for i in range(n))
        log_weights[1:] += law.log_cohesion(sizes[1:])

        sums = sum_over_partitions(log_weights, n)
        log_v, log_v_next = law.log_v(n, n), law.log_v(n + 1, n + 1)
        log_total = special.logsumexp(log_v + sums[-1])
        self.log_evidence = float(log_total + of_rows)
        self._chances = np.exp(log_v + sums[-1] - log_total)[1:]

        # Reversed, an array over subsets is one over their complements.
        log_weights -= log_total
        self._is_cluster = np.exp(log_weights[1:] + weigh_counts(sums, log_v[1:])[-2::-1])
        log_next = log_weights + weigh_counts(sums, log_v_next[1:])[::-1]
        log_next[1:] += np.log(sizes[1:] - law.discount)
        self._components = Components(base, clusters, log_next)

    def n_clusters(self) -> Distribution:
        return tabulated(self._chances, 1, "n_clusters")

    def similarity(self) -> Floats:
        n = len(self._table)
        # The chance that some cluster holds all of a subset, summed over one row at a time.
        together = np.append(0, self._is_cluster)
        for row in range(n):
            halves = together.reshape(-1, 2, 1 << row)
            halves[:, 0] += halves[:, 1]
        alone = 1 << np.arange(n)
        return np.where(np.eye(n), 1, together[alone[:, None] | alone].clip(0, 1))

    def marginals(self) -> dict[str, Distribution]:
        """``n_clusters``, and ``concentration`` or ``n_components`` if that is unknown."""
        of_law = self.prior._law.marginals_given(len(self._table), self._chances)
        return {"n_clusters": self.n_clusters()} | of_law

    def predictive(self, **facts: Data) -> MixturePredictive:
        return predictive_of(self._components, facts)

    def _mean_entropy(self) -> float:
        n = len(self._table)
        return float(self._is_cluster @ special.entr(subset_sizes(n)[1:] / n))

    def __repr__(self) -> str:
        return f"Exact posterior of {self.prior!r}, given {len(self._table)} rows"


def _refuse_above(limit: int, table: Table) -> None:
    if len(table) > limit:
        columns = f" in {table.width} columns" * (limit < MOST_ROWS)
        raise ValueError(
            f"The exact posterior sums over every partition, so its limit{columns} is {limit} "
            f"rows, and there are {len(table):,}. Use fit_mixture(y, prior) instead."
        )
