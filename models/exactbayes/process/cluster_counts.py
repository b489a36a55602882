"""How many tables n customers fill. Only positive terms are added, so tails keep their digits."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from .._core.types import Distribution, Floats
from .._numerics.whole_numbers import tabulated

MOST_CUSTOMERS = 10_000_000
MOST_CUSTOMERS_WITH_DISCOUNT = 300_000

#: Smaller probabilities are dropped as they arise, which keeps the tables short.
_NEGLIGIBLE = 1e-300
#: Customers seated between trims.
_BLOCK = 32


class _ClusterCounts(NamedTuple):
    """The probabilities of ``first``, ``first + 1``, ..."""

    first: int
    probabilities: Floats


def count_distribution(n: int, concentration: float, discount: float) -> Distribution:
    _refuse_above(MOST_CUSTOMERS_WITH_DISCOUNT if discount else MOST_CUSTOMERS, n)
    if n < 2:
        return tabulated(np.ones(1), n, "n_clusters")
    if discount:
        first, probabilities = _seat_in_turn(n, concentration, discount)
    else:
        first, probabilities = _add_independent_openings(0, n, concentration)
    table = np.zeros(first + len(probabilities) - 1)
    table[first - 1 :] = probabilities
    return tabulated(table, 1, "n_clusters")


def concentration_for(expected: float, n: int, discount: float) -> float:
    _refuse_above(MOST_CUSTOMERS, n)
    seated = np.arange(1, n) - discount

    def excess(log_opening: float) -> float:
        opening = np.exp(log_opening)  # α + d, which is positive
        if discount == 0:
            return 1 + np.sum(opening / (opening + seated)) - expected
        growth = np.log1p(discount / (opening + seated)).sum()
        return 1 + opening / discount * np.expm1(growth) - expected

    return float(np.exp(optimize.brentq(excess, -60, 80, xtol=1e-14)) - discount)


def _refuse_above(limit: int, n: int) -> None:
    if n > limit:
        raise ValueError(
            f"n = {n:,} is past the limit of {limit:,} for the exact number of clusters. Count "
            "the clusters in draws from ChineseRestaurant.sample instead."
        )


def _add_independent_openings(start: int, stop: int, concentration: float) -> _ClusterCounts:
    """With no discount, customer i opens a table with chance α / (α + i), whatever the rest did."""
    if stop - start > _BLOCK**3:
        middle = (start + stop) // 2
        halves = (start, middle), (middle, stop)
        return _sum([_add_independent_openings(*half, concentration) for half in halves])
    # Many short runs of customers side by side, filled up with some who never open a table.
    seated = np.arange(start, stop)
    chances = np.array([seated, np.full(len(seated), concentration)]) / (concentration + seated)
    filler = np.tile([[1], [0]], -len(seated) % _BLOCK)
    joins, opens = np.hstack([chances, filler]).reshape(2, _BLOCK, -1)
    runs = np.zeros((_BLOCK + 1, joins.shape[1]))
    runs[0] = 1
    for join, open_ in zip(joins, opens, strict=True):
        opened = runs[:-1] * open_
        runs *= join
        runs[1:] += opened
    return _sum([_ClusterCounts(0, run) for run in runs.T])


def _sum(terms: list[_ClusterCounts]) -> _ClusterCounts:
    """The law of a sum of independent counts."""
    if len(terms) == 1:
        return _trimmed(*terms[0])
    left, right = _sum(terms[::2]), _sum(terms[1::2])
    return _trimmed(left.first + right.first, np.convolve(left.probabilities, right.probabilities))


def _seat_in_turn(n: int, concentration: float, discount: float) -> _ClusterCounts:
    """With a discount, the chance of a new table depends on how many there are."""
    counts = _ClusterCounts(1, np.ones(1))
    for start in range(1, n, _BLOCK):
        steps = min(_BLOCK, n - start)
        table = np.append(counts.probabilities, np.zeros(steps))
        freed = discount * np.arange(counts.first, counts.first + len(table))
        unit = 1 / (concentration + start + steps)
        opens, joins = (concentration + freed[:-1]) * unit, (start - freed) * unit
        opened = np.empty_like(opens)
        for _ in range(steps):
            np.multiply(table[:-1], opens, out=opened)
            table *= joins
            table[1:] += opened
            joins += unit
        counts = _trimmed(counts.first, table / table.sum())
    return counts


def _trimmed(first: int, probabilities: Floats) -> _ClusterCounts:
    kept = np.flatnonzero(probabilities > _NEGLIGIBLE)
    return _ClusterCounts(first + int(kept[0]), probabilities[kept[0] : kept[-1] + 1])
