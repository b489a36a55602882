"""The prior law of the number of clusters: Vₙ(k) times the sum of ∏ c(size) over partitions."""

import numpy as np

from .._compile import compiled
from .._types import Distribution, Floats
from ..families.whole_numbers import tabulated
from ..process.cluster_counts import count_distribution
from ..process.partitions import KnownConcentration, PartitionLaw

_MOST_CLUSTERS = 16_384
_MOST_STEPS = 2e9


def prior_count(law: PartitionLaw, n: int) -> Distribution:
    if isinstance(law, KnownConcentration):
        return count_distribution(n, law.concentration, law.discount)
    most = 256
    while n * min(n, most) <= _MOST_STEPS and most <= _MOST_CLUSTERS:
        chances = prior_chances(law, n, min(n, most))
        if most >= n or chances.sum() > 1 - 1e-7:
            return tabulated(chances, 1, "n_clusters")
        most *= 4
    raise ValueError(
        f"The number of clusters among {n:,} rows is too spread out to tabulate: the limits are "
        f"{_MOST_CLUSTERS:,} clusters and {_MOST_STEPS:,.0f} rows × clusters. "
        "Count the clusters in draws from simulate instead."
    )


def prior_chances(law: PartitionLaw, n: int, most: int) -> Floats:
    """The probabilities of 1, 2, ..., ``most`` clusters."""
    ratios = _stirling_ratios(n, most, float(law.discount))
    log_sums = law.log_cohesion(n) - np.cumsum([0, *np.log(ratios[1:])])
    return np.exp(law.log_v(n, most)[1:] + log_sums)


@compiled
def _stirling_ratios(n: int, most: int, discount: float) -> Floats:
    """S(n, k − 1) / S(n, k), where S(m + 1, k) = S(m, k − 1) + (m − k × discount) S(m, k).

    The numbers themselves overflow, and their ratios do not.
    """
    ratios, growth = np.zeros(most), np.zeros(most)
    for m in range(1, n):
        known = min(m, most)
        for j in range(known):
            growth[j] = ratios[j] + m - (j + 1) * discount
        for j in range(known - 1):
            ratios[j + 1] *= growth[j] / growth[j + 1]
        if m < most:
            ratios[m] = growth[m - 1]
    return ratios
