"""One chain's state, and the bookkeeping that every move shares.

Clusters sit in numbered *slots*. Slot 0 holds the cluster without rows, whose state is the base,
and stands for a new cluster. A cluster that empties leaves a hole, so that no other label changes.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._compile import inlined, subroutine, view
from ..._lanes import WIDTH
from ..._types import Floats, Ints
from ...families.conjugate import Conjugate
from ..kernels.interface import SIZE, Kernel

EMPTY = 0
#: The label of a row that is in no cluster yet.
UNSEATED = -1
#: Positions in ``Chain.counts``. SLOTS is one past the highest slot in use.
CLUSTERS, SLOTS = range(2)
#: After a batch's columns comes room for this many more numbers about each of its rows.
NOTES = 5


class Seating(NamedTuple):
    """A prior on partitions, as p(partition) = V(number of clusters) ∏ c(size)."""

    discount: float
    #: By number of clusters k: log V(k + 1) − log V(k). The last entry is −inf.
    log_open: Floats
    #: By size s: log(s − discount), which is log c(s + 1) − log c(s).
    log_join: Floats
    log_cohesion: Floats

    @classmethod
    def of(cls, discount: float, log_v: Floats, n: int) -> "Seating":
        """``log_v[k]`` for k = 0, 1, ... up to the most clusters that the chain may have."""
        possible = log_v[1:][np.isfinite(log_v[1:])]
        log_open = np.concatenate([[0.0], np.diff(possible), [-np.inf]])
        sizes = np.arange(1, n + 1) - discount
        log_join = np.append(-np.inf, np.log(sizes))
        log_cohesion = np.append(0, special.gammaln(sizes) - special.gammaln(1 - discount))
        return cls(float(discount), log_open, log_join, log_cohesion)


class Chain(NamedTuple):
    rows: Floats
    labels: Ints
    #: (slot, field)
    clusters: Floats
    counts: Ints
    seating: Seating
    # Room to work in, so that no move allocates.
    batch: Floats
    weights: Floats
    trial: Floats
    slots: Ints
    members: Ints

    @classmethod
    def of(
        cls, kernel: Kernel, base: Conjugate, rows: Floats, labels: Ints, seating: Seating
    ) -> "Chain":
        """A chain that is ready once ``recount`` has run."""
        n_slots = len(seating.log_open) + 1
        return cls(
            rows=np.array(rows, order="C"),
            labels=labels.astype(np.int32),
            clusters=np.tile(empty_cluster(kernel, base), (n_slots, 1)),
            counts=np.zeros(2, dtype=np.int64),
            seating=seating,
            batch=aligned_zeros(rows.shape[1] + NOTES, WIDTH),
            weights=aligned_zeros(n_slots, WIDTH),
            trial=np.zeros((5, kernel.n_fields)),
            slots=np.zeros(n_slots, dtype=np.int64),
            members=np.zeros(len(rows) + 1, dtype=np.int32),
        )

    def set_labels(self, labels: Ints) -> None:
        """Any whole numbers will do, as long as they make no more clusters than are possible."""
        self.labels[:] = np.unique(labels, return_inverse=True)[1]


def empty_cluster(kernel: Kernel, base: Conjugate) -> Floats:
    state = kernel.pack(base)[0]
    return np.pad(state, (1, kernel.n_fields - 1 - len(state)))


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no eight lanes straddle two."""
    size = int(np.prod(shape))
    room = np.zeros(size + WIDTH)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)


@inlined
def size_at(chain: Chain, slot: int) -> int:
    return int(chain.clusters[np.uintp(slot), SIZE])


@inlined
def copy_cluster(target: Floats, source: Floats) -> None:
    for field in range(len(target)):
        target[field] = source[field]


@inlined
def put_in_batch(batch: Floats, lane: int, row: Floats) -> None:
    for column in range(len(row)):
        batch[column, lane] = row[column]


@inlined
def shift(kernel: Kernel, cluster: Floats, row: Floats, sign: float) -> None:
    """Add or take out a row, leaving the cache stale."""
    cluster[SIZE] += sign
    kernel.absorb(cluster, row, sign)


@inlined
def open_slot(chain: Chain) -> int:
    """The lowest hole, made ready for a new cluster's first row."""
    slot = EMPTY + 1
    while slot < chain.counts[SLOTS] and size_at(chain, slot) > 0:
        slot += 1
    copy_cluster(chain.clusters[slot], chain.clusters[EMPTY])
    chain.counts[CLUSTERS] += 1
    chain.counts[SLOTS] = max(chain.counts[SLOTS], slot + 1)
    return slot


@inlined
def close(chain: Chain, slot: int) -> None:
    chain.clusters[slot, SIZE] = 0
    chain.counts[CLUSTERS] -= 1
    while chain.counts[SLOTS] > EMPTY + 1 and size_at(chain, chain.counts[SLOTS] - 1) == 0:
        chain.counts[SLOTS] -= 1


@subroutine
def recount(kernel: Kernel, chain: Chain) -> None:
    """Rebuild the clusters from the labels. That closes holes and sheds rounding error.

    Clusters are numbered afresh, in order of first appearance.
    """
    labels, new_slot, clusters = chain.labels, chain.slots, chain.clusters
    highest, n_clusters = 0, 0
    for label in labels:
        highest = max(highest, label)
    for slot in range(highest + 1):
        new_slot[slot] = UNSEATED
    for i in range(len(labels)):
        if labels[i] != UNSEATED:
            if new_slot[labels[i]] == UNSEATED:
                n_clusters += 1
                new_slot[labels[i]] = n_clusters
                copy_cluster(clusters[n_clusters], clusters[EMPTY])
            labels[i] = new_slot[labels[i]]
            shift(kernel, clusters[labels[i]], chain.rows[i], 1.0)
    for slot in range(n_clusters + 1):
        kernel.refresh(clusters[slot])
    chain.counts[CLUSTERS], chain.counts[SLOTS] = n_clusters, n_clusters + 1


@view
def occupied(chain: Chain) -> Ints:
    """The slots in use. The array is overwritten by the next call."""
    return chain.slots[: _list_occupied(chain)]


@inlined
def _list_occupied(chain: Chain) -> int:
    found = 0
    for slot in range(chain.counts[SLOTS]):
        if size_at(chain, slot) > 0:
            chain.slots[found] = slot
            found += 1
    return found
