"""The Chinese restaurant: the law of ties in a Dirichlet or Pitman-Yor process (Pitman 1995)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from .._core.arguments import finite, positive, whole
from .._core.labels import read_labels, respelt
from .._core.types import Data, Distribution, Floats, Ints, Seed
from .._core.value import Value
from .cluster_counts import concentration_for, count_distribution


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChineseRestaurant(Value):
    """The Chinese restaurant process: a prior on partitions.

    After n customers (rows) at k tables (clusters), the next joins a table of nⱼ with probability
    (nⱼ − d) / (α + n), and opens a new one with probability (α + kd) / (α + n).

    Parameters
    ----------
    concentration : float
        α, above −d. The larger it is, the more tables there are.
    discount : float
        d: 0 for the Dirichlet process, and between 0 and 1 for the Pitman-Yor process.

    Examples
    --------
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
        """Choose the concentration that gives a certain number of tables on average.

        Parameters
        ----------
        k : float
            The expected number of tables, between 1 and ``n``.
        n : int
            The number of customers.
        discount : float
            The restaurant's discount.

        Returns
        -------
        ChineseRestaurant
            With that concentration.
        """
        k, n, discount = finite("k", k), whole("n", n), _read_discount(discount)
        if not 1 < k < n:
            raise ValueError(f"k must lie strictly between 1 and n = {n}, got {k:g}.")
        return cls(concentration=concentration_for(k, n, discount), discount=discount)

    def predict(self, labels: Data) -> Floats:
        """The next customer's probability of each table.

        Parameters
        ----------
        labels : array-like
            The table of each customer so far, under any names.

        Returns
        -------
        numpy.ndarray
            For each table in order of first appearance, and last for a new one.
        """
        sizes = _table_sizes(labels)
        if len(sizes) == 0:
            return np.ones(1)
        opening = self.concentration + len(sizes) * self.discount
        return np.append(sizes - self.discount, opening) / (self.concentration + sizes.sum())

    def log_prob(self, labels: Data) -> float:
        """The log probability of a partition.

        Parameters
        ----------
        labels : array-like
            The table of each customer, under any names.

        Returns
        -------
        float
            It depends only on the tables' sizes.
        """
        sizes = _table_sizes(labels)
        opening = np.log(self.concentration + self.discount * np.arange(1, len(sizes)))
        joining = special.gammaln(sizes - self.discount) - special.gammaln(1 - self.discount)
        arriving = np.log(self.concentration + np.arange(1, sizes.sum()))
        return float(opening.sum() + joining.sum() - arriving.sum())

    def n_clusters(self, n: int) -> Distribution:
        """The exact distribution of the number of occupied tables.

        Parameters
        ----------
        n : int
            The number of customers.

        Returns
        -------
        distribution
            With the methods of a frozen SciPy distribution.
        """
        return count_distribution(whole("n", n, minimum=0), self.concentration, self.discount)

    def sample(self, n: int, random_seed: Seed = None) -> Ints:
        """Draw a partition.

        Parameters
        ----------
        n : int
            The number of customers.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.

        Returns
        -------
        numpy.ndarray
            Each customer's table, numbered from 0 in order of first appearance.
        """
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
    return np.bincount(pd.factorize(respelt(read_labels(labels, "labels")))[0])
