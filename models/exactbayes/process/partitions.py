"""Priors on partitions. Each gives k clusters of n rows the probability Vₙ(k) ∏ c(size).

c(s) = Γ(s − discount) / Γ(1 − discount). An unknown, such as a concentration, is summed out of V.
It depends on the data only through k, so it can be drawn once the partition is known.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._core.types import Distribution, Floats, Ints, Unknowns
from .._core.value import Value
from .._numerics.special import log_rising
from .._numerics.whole_numbers import tabulated
from .cluster_counts import count_distribution
from .restaurant import ChineseRestaurant

_MOST_CLUSTERS = 16_384
_MOST_STEPS = 2e9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionLaw(Value, ABC):
    discount: float

    @abstractmethod
    def _log_v(self, n: int, k: Ints) -> Floats: ...

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> tuple[Unknowns, Ints]:
        """The law's own unknowns, and labels in order of first appearance."""

    @abstractmethod
    def concentration_of(self, unknowns: Unknowns) -> Any:
        """The α for which, given the unknowns, a new cluster has the weight α + k × discount."""

    def draw_given(self, n: int, k: Ints, rng: np.random.Generator) -> Unknowns:
        """A draw of the law's unknowns for each number of clusters in ``k``."""
        return {}

    def marginals_given(self, n: int, chances: Floats) -> dict[str, Distribution]:
        """The law's unknowns, when there are k clusters with probability ``chances[k − 1]``."""
        return {}

    def log_v(self, n: int, most: int) -> Floats:
        """log Vₙ(k) for k = 0, 1, ..., ``most``, which is at most n."""
        return _table(self, n, most)

    def log_cohesion(self, sizes: Any) -> Floats:
        """log c(size)"""
        return log_rising(1 - self.discount, sizes - 1)

    def n_clusters(self, n: int) -> Distribution:
        """The law of the number of clusters among ``n`` rows."""
        most = 256
        while n * min(n, most) <= _MOST_STEPS and most <= _MOST_CLUSTERS:
            chances = self.n_clusters_chances(n, min(n, most))
            if most >= n or chances.sum() > 1 - 1e-7:
                return tabulated(chances, 1, "n_clusters")
            most *= 4
        raise ValueError(
            f"The number of clusters among {n:,} rows is too spread out to tabulate: the limits "
            f"are {_MOST_CLUSTERS:,} clusters and {_MOST_STEPS:,.0f} rows × clusters. "
            "Count the clusters in draws from simulate instead."
        )

    def n_clusters_chances(self, n: int, most: int) -> Floats:
        """The probabilities of 1, 2, ..., ``most`` clusters, which are Vₙ(k) S(n, k)."""
        return np.exp(self.log_v(n, most)[1:] + self._log_stirling(n, most))

    def log_chance_given(self, n: int, k: Ints, unknowns: Unknowns) -> Floats:
        """The log probability of ``k`` clusters among ``n`` rows, given the law's unknowns."""
        alpha = np.asarray(self.concentration_of(unknowns), dtype=float)
        log_v = -log_rising(alpha + 1, n - 1)
        for tables in range(1, k.max()):
            log_v = log_v + np.log(np.where(tables < k, alpha + tables * self.discount, 1))
        return log_v + self._log_stirling(n, int(k.max()))[k - 1]

    def _log_stirling(self, n: int, most: int) -> Floats:
        from .stirling import stirling_ratios

        ratios = stirling_ratios(n, most, float(self.discount))
        return self.log_cohesion(n) - np.cumsum([0, *np.log(ratios[1:])])

    def log_next(self, n: int, k: Ints) -> tuple[Floats, Floats]:
        """The next row's log chances: of joining, for each unit of size − discount; of opening."""
        counts, position = np.unique(k, return_inverse=True)
        now = self._log_v(n, counts)
        joining, opening = self._log_v(n + 1, counts), self._log_v(n + 1, counts + 1)
        return (joining - now)[position], (opening - now)[position]


@lru_cache(maxsize=32)
def _table(law: PartitionLaw, n: int, most: int) -> Floats:
    table = np.append(-np.inf, law._log_v(n, np.arange(1, most + 1)))
    table.flags.writeable = False
    return table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KnownConcentration(PartitionLaw):
    """The Dirichlet or Pitman-Yor process."""

    concentration: float

    def _log_v(self, n: int, k: Ints) -> Floats:
        opening = np.log(self.concentration + self.discount * np.arange(1, k.max()))
        return np.cumsum([0, *opening])[k - 1] - log_rising(self.concentration + 1, n - 1)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Unknowns, Ints]:
        restaurant = ChineseRestaurant(concentration=self.concentration, discount=self.discount)
        return {}, restaurant.sample(n, rng)

    def concentration_of(self, unknowns: Unknowns) -> Any:
        return self.concentration

    def n_clusters(self, n: int) -> Distribution:
        return count_distribution(n, self.concentration, self.discount)
