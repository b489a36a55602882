"""Priors on partitions. Each gives k clusters of n rows the probability Vₙ(k) ∏ c(size).

c(s) = Γ(s − discount) / Γ(1 − discount). An unknown, such as a concentration, is summed out of V.
It depends on the data only through k, so it can be drawn once the partition is known.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._types import Distribution, Floats, Ints, Unknowns
from .._value import Value
from .restaurant import ChineseRestaurant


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
        return special.gammaln(sizes - self.discount) - special.gammaln(1 - self.discount)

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


def log_rising(x: Any, terms: Any) -> Floats:
    """log x (x + 1) ... (x + terms − 1). A difference of log-gammas would lose a large x."""
    return special.gammaln(terms + 1) - special.betaln(x, terms + 1) - np.log(x + terms)
