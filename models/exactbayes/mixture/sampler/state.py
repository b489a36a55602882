"""One chain's state, and the bookkeeping that every move shares.

Clusters sit in numbered *slots*, eight to a block. A cluster that empties leaves a hole, so no
label ever changes on its account. The lowest empty slot, the *vacancy*, stands for a new cluster.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._compile import inlined, subroutine, view
from ..._lanes import WIDTH
from ..._types import Floats, Ints
from ...families.conjugate import Conjugate
from ..kernels.interface import SIZE, Kernel

#: The label of a row that is in no cluster yet.
UNSEATED = -1
#: Positions in ``Chain.counts``. BLOCKS is how many blocks are in use.
CLUSTERS, VACANCY, BLOCKS = range(3)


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
        with np.errstate(invalid="ignore"):
            log_open = np.append(
                np.nan_to_num(np.diff(log_v), nan=-np.inf, neginf=-np.inf), -np.inf
            )
        log_open[0] = 0.0
        sizes = np.arange(1, n + 1) - discount
        log_cohesion = special.gammaln(sizes) - special.gammaln(1 - discount)
        return cls(
            discount, log_open, np.append(-np.inf, np.log(sizes)), np.append(0, log_cohesion)
        )


class Chain(NamedTuple):
    rows: Floats
    labels: Ints
    #: (block, field, lane)
    blocks: Floats
    #: A cluster without rows, whose state is the base.
    empty: Floats
    #: By slot: the log prior weight of a row's going there.
    seats: Floats
    counts: Ints
    seating: Seating
    # Room to work in, so that no move allocates.
    trial: Floats
    weights: Floats
    slots: Ints
    members: Ints
    sides: Ints
    candidate: Floats

    @classmethod
    def of(
        cls, kernel: Kernel, base: Conjugate, rows: Floats, labels: Ints, seating: Seating
    ) -> "Chain":
        """A chain that is ready once ``recount`` has run."""
        n_blocks = len(seating.log_open) // WIDTH + 2
        n_slots = n_blocks * WIDTH
        return cls(
            rows=np.array(rows, order="C"),
            labels=labels.astype(np.int32),
            blocks=aligned_zeros(n_blocks, kernel.n_fields, WIDTH),
            empty=empty_cluster(kernel, base),
            seats=aligned_zeros(n_slots),
            counts=np.zeros(3, dtype=np.int64),
            seating=seating,
            trial=aligned_zeros(kernel.n_fields, WIDTH),
            weights=aligned_zeros(n_slots),
            slots=np.zeros(n_slots, dtype=np.int64),
            members=np.zeros(len(rows) + 1, dtype=np.int32),
            sides=np.zeros(len(rows), dtype=np.int8),
            candidate=np.zeros(rows.shape[1]),
        )


def empty_cluster(kernel: Kernel, base: Conjugate) -> Floats:
    state = kernel.pack(base)[0]
    return np.pad(state, (1, kernel.n_fields - 1 - len(state)))


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no eight lanes straddle two."""
    size = int(np.prod(shape))
    room = np.zeros(size + WIDTH)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)


@view
def cluster_at(chain: Chain, slot: int) -> Floats:
    return chain.blocks[np.uintp(slot) >> np.uintp(3), :, np.uintp(slot) & np.uintp(7)]


@inlined
def size_at(chain: Chain, slot: int) -> int:
    return int(cluster_at(chain, slot)[SIZE])


@inlined
def copy_cluster(target: Floats, source: Floats) -> None:
    for field in range(len(target)):
        target[field] = source[field]


@inlined
def shift(kernel: Kernel, cluster: Floats, row: Floats, sign: float) -> None:
    """Add or take out a row, leaving the cache stale."""
    cluster[SIZE] += sign
    kernel.absorb(cluster, row, sign)


@inlined
def settle(kernel: Kernel, chain: Chain, slot: int) -> None:
    """Bring a slot's cache and prior weight up to date."""
    kernel.refresh(cluster_at(chain, slot))
    chain.seats[slot] = chain.seating.log_join[size_at(chain, slot)]


@subroutine
def find_vacancy(chain: Chain) -> None:
    """After a cluster opened or closed."""
    counts, slot = chain.counts, 0
    if size_at(chain, counts[VACANCY]) == 0:
        chain.seats[counts[VACANCY]] = -np.inf
    while slot < counts[BLOCKS] * WIDTH and size_at(chain, slot) > 0:
        slot += 1
    if slot == counts[BLOCKS] * WIDTH:
        counts[BLOCKS] += 1
        for fresh in range(slot, slot + WIDTH):
            clear(chain, fresh)
    counts[VACANCY] = slot
    chain.seats[slot] = chain.seating.log_open[counts[CLUSTERS]]


@inlined
def clear(chain: Chain, slot: int) -> None:
    copy_cluster(cluster_at(chain, slot), chain.empty)
    chain.seats[slot] = -np.inf


@subroutine
def close(chain: Chain, slot: int) -> None:
    clear(chain, slot)
    chain.counts[CLUSTERS] -= 1
    find_vacancy(chain)


@subroutine
def recount(kernel: Kernel, chain: Chain) -> None:
    """Rebuild the clusters from the labels. That closes holes and sheds rounding error.

    Clusters are numbered afresh, in order of first appearance.
    """
    labels, new_slot, n_clusters = chain.labels, chain.slots, 0
    highest = 0
    for label in labels:
        highest = max(highest, label)
    for slot in range(highest + 1):
        new_slot[slot] = UNSEATED
    kernel.refresh(chain.empty)
    for i in range(len(labels)):
        if labels[i] != UNSEATED:
            if new_slot[labels[i]] == UNSEATED:
                new_slot[labels[i]] = n_clusters
                clear(chain, n_clusters)
                n_clusters += 1
            labels[i] = new_slot[labels[i]]
            shift(kernel, cluster_at(chain, labels[i]), chain.rows[i], 1.0)

    counts = chain.counts
    counts[CLUSTERS], counts[VACANCY], counts[BLOCKS] = n_clusters, 0, n_clusters // WIDTH + 1
    for slot in range(counts[BLOCKS] * WIDTH):
        if slot < n_clusters:
            settle(kernel, chain, slot)
        else:
            clear(chain, slot)
    find_vacancy(chain)


@view
def occupied(chain: Chain) -> Ints:
    """The slots in use. The array is overwritten by the next call."""
    return chain.slots[: _list_occupied(chain)]


@subroutine
def _list_occupied(chain: Chain) -> int:
    found = 0
    for slot in range(chain.counts[BLOCKS] * WIDTH):
        if size_at(chain, slot) > 0:
            chain.slots[found] = slot
            found += 1
    return found


@inlined
def random_index(count: int, rng: np.random.Generator) -> int:
    return int(rng.random() * count)
