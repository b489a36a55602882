"""The Chinese restaurant: the law of ties among draws from a Dirichlet or Pitman-Yor process."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from .._arguments import finite, positive, whole
from .._types import Data, Distribution, Floats, Ints, Seed
from .._value import Value
from ..families.labels import read_labels
from .cluster_counts import concentration_for, count_distribution


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChineseRestaurant(Value):
    """After n customers at k tables, the next joins a table of nⱼ with probability
    (nⱼ − d) / (α + n), and opens a new one with probability (α + kd) / (α + n).

    α is ``concentration``, above −d. d is ``discount``: 0 for the Dirichlet process, and up to
    but not including 1 for the Pitman-Yor process.

    >>> import exactbayes as eb
    >>> restaurant = eb.ChineseRestaurant(concentration=2)
    >>> restaurant.predict(["tea", "coffee", "tea"])
    array([0.4, 0.2, 0.4])
    >>> print(restaurant.n_clusters(100).mean().round(2))
    8.39
    """

    concentration: float
    discount: float = 0.0

    def __post_init__(self) -> None:
        discount = _read_discount(self.discount)
        concentration = (finite if discount else positive)("concentration", self.concentration)
        if concentration <= -discount:
            raise ValueError(f"concentration must exceed {-discount:g}, got {concentration:g}.")
        self._set(concentration=concentration, discount=discount)

    @classmethod
    def for_expected_clusters(cls, k: float, n: int, *, discount: float = 0.0) -> Self:
        """The restaurant whose concentration seats ``n`` customers at ``k`` tables on average."""
        k, n, discount = finite("k", k), whole("n", n), _read_discount(discount)
        if not 1 < k < n:
            raise ValueError(f"k must lie strictly between 1 and n = {n}, got {k:g}.")
        return cls(concentration=concentration_for(k, n, discount), discount=discount)

    def predict(self, labels: Data) -> Floats:
        """The next customer's chance of each table in order of first appearance, then a new one."""
        sizes = _table_sizes(labels)
        if len(sizes) == 0:
            return np.ones(1)
        opening = self.concentration + len(sizes) * self.discount
        return np.append(sizes - self.discount, opening) / (self.concentration + sizes.sum())

    def log_prob(self, labels: Data) -> float:
        """The log probability of the partition that the labels make, whatever they are called."""
        sizes = _table_sizes(labels)
        opening = np.log(self.concentration + self.discount * np.arange(1, len(sizes)))
        joining = special.gammaln(sizes - self.discount) - special.gammaln(1 - self.discount)
        arriving = np.log(self.concentration + np.arange(1, sizes.sum()))
        return float(opening.sum() + joining.sum() - arriving.sum())

    def n_clusters(self, n: int) -> Distribution:
        """The exact law of the number of tables that ``n`` customers fill, frozen as in SciPy."""
        return count_distribution(whole("n", n, minimum=0), self.concentration, self.discount)

    def sample(self, n: int, random_seed: Seed = None) -> Ints:
        """The tables of ``n`` customers, numbered from 0 in order of first appearance."""
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        # A table's pull, nⱼ − d, is 1 for each customer who joined it and 1 − d for its founder.
        # So one uniform number picks a joiner, a founder or a new table, without a search.
        picks = rng.random(n)[1:] * (self.concentration + np.arange(1, n))
        founder_pull, n_tables = 1 - self.discount, 1
        tables, joiners = [0], list[int]()
        for pick in picks.tolist():
            if pick < len(joiners):
                table = joiners[int(pick)]
            else:
                table = min(int((pick - len(joiners)) / founder_pull), n_tables)
            if table == n_tables:
                n_tables += 1
            else:
                joiners.append(table)
            tables.append(table)
        return np.array(tables[:n], dtype=int)


def _read_discount(value: float) -> float:
    discount = finite("discount", value)
    if not 0 <= discount < 1:
        raise ValueError(f"discount must be at least 0 and below 1, got {discount:g}.")
    return discount


def _table_sizes(labels: Data) -> Ints:
    return np.bincount(pd.factorize(read_labels(labels, "labels"))[0])
