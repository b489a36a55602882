"""The seating: which cluster each row is in, under a prior on partitions.

The word is the Chinese restaurant's, whose customers are the rows and whose tables the clusters.
"""

from typing import NamedTuple, Self

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics.compile import inlined, subroutine
from ...._numerics.lanes import WIDTH
from ...._numerics.special import log_or_minus_inf
from ...clusters.interface import CompiledFamily
from ...clusters.store import CLUSTERS, EMPTY, SLOTS, Store, add_row, copy_cluster

#: The label of a row that is in no cluster yet.
UNSEATED = -1


class PartitionPrior(NamedTuple):
    """Tables of p(partition) = V(number of clusters) ∏ c(size)."""

    discount: float
    #: By number of clusters k: log V(k + 1) − log V(k). The last entry is −inf.
    log_open: Floats
    #: By size s: log(s − discount), which is log c(s + 1) − log c(s).
    log_join: Floats
    log_cohesion: Floats
    #: By number of clusters: the log of all that pulls on the last row, to join one or open one.
    log_pulls: Floats
    #: With so many clusters a chain must pause for longer tables, before their end is felt.
    crowded: int

    @classmethod
    def of(cls, discount: float, log_v: Floats, n: int, complete: bool) -> Self:
        """From ``log_v[k]`` for k = 0, 1, ..., which is ``complete`` if k can go no higher."""
        possible = log_v[1:][np.isfinite(log_v[1:])]
        log_open = np.concatenate([[0.0], np.diff(possible), [-np.inf]])
        log_join = np.log(np.arange(1, n + 1) - discount)
        log_cohesion = np.concatenate([[0, 0], log_join[:-1].cumsum()])
        crowded = n + 1 if complete else len(log_v) - 2 * WIDTH
        joining = log_or_minus_inf(n - 1 - discount * np.arange(len(log_open)))
        log_join, log_pulls = np.append(-np.inf, log_join), np.logaddexp(joining, log_open)
        return cls(float(discount), log_open, log_join, log_cohesion, log_pulls, crowded)


class Seating(NamedTuple):
    rows: Floats
    #: Each row's slot in the store.
    labels: Ints
    store: Store
    prior: PartitionPrior
    #: Scratch: by slot, its number once the holes are closed.
    renumbered: Ints


@inlined
def is_crowded(seating: Seating) -> bool:
    return seating.store.counts[CLUSTERS] >= seating.prior.crowded


@subroutine
def recount(family: CompiledFamily, seating: Seating) -> None:
    """Rebuild the clusters from the labels. That closes holes and sheds rounding error.

    Clusters are numbered afresh, in order of first appearance.
    """
    labels, renumbered, (clusters, counts) = seating.labels, seating.renumbered, seating.store
    highest, n_clusters = 0, 0
    for label in labels:
        highest = max(highest, label)
    for slot in range(highest + 1):
        renumbered[slot] = UNSEATED
    for i in range(len(labels)):
        if labels[i] != UNSEATED:
            if renumbered[labels[i]] == UNSEATED:
                n_clusters += 1
                renumbered[labels[i]] = n_clusters
                copy_cluster(clusters[n_clusters], clusters[EMPTY])
            labels[i] = renumbered[labels[i]]
            add_row(family, clusters[labels[i]], seating.rows[i], 1.0)
    for slot in range(n_clusters + 1):
        family.refresh(clusters[slot])
    counts[CLUSTERS], counts[SLOTS] = n_clusters, n_clusters + 1
