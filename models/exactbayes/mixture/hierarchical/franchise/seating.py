"""The seating of rows that come in groups: the Chinese restaurant franchise (Teh et al., 2006).

Each group is a restaurant, whose rows sit at *tables*. Each table belongs to a cluster, and all the
groups choose among the same clusters. A sweep holds either the clusters' top-level weights β or the
tables, and draws each given the other.
"""

from typing import NamedTuple, Self

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics.compile import inlined, subroutine
from ...._numerics.lanes import WIDTH, aligned_zeros
from ...clusters.interface import CompiledFamily
from ...clusters.store import EMPTY, SLOTS, Store, add_row, copy_cluster, open_slot, size_at
from ...kernels.collapsed.seating import UNSEATED

#: Positions in ``FranchiseSeating.concentrations``: α, within groups, and γ, at the top.
WITHIN, TOP = range(2)
#: Weights and concentrations are held above this, so that a product of two is still a number.
TINY = 1e-100
MOST_CLUSTERS = 2000
_TOO_MANY = (
    f"The posterior has over {MOST_CLUSTERS:,} clusters, which is the limit with groups. "
    "Use a smaller top_concentration, or a wider base."
)


class GroupLayout(NamedTuple):
    """Which rows are in which group."""

    #: Each row's group.
    groups: Ints
    #: The rows, group after group, and where each group starts among them, and the last ends.
    order: Ints
    starts: Ints
    #: By row, how many of its group come before it.
    places: Ints

    @classmethod
    def of(cls, groups: Ints) -> Self:
        order, starts = np.argsort(groups, kind="stable"), np.cumsum([0, *np.bincount(groups)])
        return cls(groups.astype(np.int64), order, starts, np.argsort(order) - starts[groups])


class FranchiseSeating(NamedTuple):
    rows: Floats
    #: Each row's slot in the store.
    labels: Ints
    store: Store
    layout: GroupLayout
    #: By slot: its tables in all the groups, and its β. All the unopened clusters' β is at EMPTY.
    tables: Ints
    weights: Floats
    concentrations: Floats


class FranchiseScratch(NamedTuple):
    #: The last axis of these is the lanes: rows, their slots, and by slot their likelihoods.
    batch: Floats
    owners: Floats
    chances: Floats
    #: By slot: its rows in the group at hand, and what a choice among the slots is made by.
    counts: Ints
    pulls: Floats
    #: Rows, in the order that a move needs; and by place there, the earlier rows of the same cell.
    members: Ints
    ranks: Ints
    #: (table, 2): where its rows start and end among the members.
    spans: Ints
    #: (group, 2): the rows that each half of a split has been allocated.
    allocated: Ints
    #: Clusters that are being tried.
    trial: Floats

    @classmethod
    def of(cls, franchise: FranchiseSeating) -> Self:
        (n, width), (n_slots, n_fields) = franchise.rows.shape, franchise.store.clusters.shape
        batch, owners, chances = (aligned_zeros(length, WIDTH) for length in (width, 1, n_slots))
        shapes = n_slots, n, n, (n, 2), (len(franchise.layout.starts), 2)
        counts, members, ranks, spans, allocated = (
            np.zeros(shape, dtype=np.int64) for shape in shapes
        )
        pulls, trial = np.zeros(n_slots), np.zeros((5, n_fields))
        return cls(batch, owners, chances, counts, pulls, members, ranks, spans, allocated, trial)


@inlined
def new_slot(store: Store) -> int:
    if store.counts[SLOTS] == len(store.clusters):
        raise ValueError(_TOO_MANY)
    return open_slot(store)


@inlined
def divide_weight(weights: Floats, kept: int, new: int, for_kept: float, for_new: float) -> None:
    """Share the weight of one slot with another, in these proportions."""
    unit = weights[kept] / (for_kept + for_new)
    weights[kept], weights[new] = max(unit * for_kept, TINY), max(unit * for_new, TINY)


@inlined
def count_group(franchise: FranchiseSeating, counts: Ints, group: int) -> None:
    layout = franchise.layout
    for slot in range(franchise.store.counts[SLOTS]):
        counts[slot] = 0
    for place in range(layout.starts[group], layout.starts[group + 1]):
        label = franchise.labels[layout.order[place]]
        if label != UNSEATED:
            counts[label] += 1


@subroutine
def choose_by_logs(logs: Floats, count: int, rng: np.random.Generator) -> int:
    """One of the first ``count`` positions. The logs of their weights are overwritten."""
    peak, total = -np.inf, 0.0
    for position in range(count):
        peak = max(peak, logs[position])
    for position in range(count):
        if logs[position] > peak - 40:
            total += np.exp(logs[position] - peak)
        logs[position] = total
    return choose_by_totals(logs, count, rng)


@inlined
def choose_by_totals(running: Floats, count: int, rng: np.random.Generator) -> int:
    target, chosen = rng.random() * running[count - 1], 0
    for position in range(count - 1):
        chosen += int(running[position] <= target)
    return chosen


@subroutine
def recount(family: CompiledFamily, franchise: FranchiseSeating) -> None:
    """Rebuild the clusters from the labels, each in its own slot."""
    rows, labels, (clusters, counts) = franchise.rows, franchise.labels, franchise.store
    for slot in range(EMPTY + 1, counts[SLOTS]):
        copy_cluster(clusters[slot], clusters[EMPTY])
    for i in range(len(labels)):
        if labels[i] != UNSEATED:
            add_row(family, clusters[labels[i]], rows[i], 1.0)
    for slot in range(counts[SLOTS]):
        family.refresh(clusters[slot])


@subroutine
def close_holes(franchise: FranchiseSeating, renumbered: Ints) -> None:
    """Number the clusters without gaps. They are left in need of a ``recount``."""
    labels, store, count = franchise.labels, franchise.store, EMPTY + 1
    for slot in range(EMPTY + 1, store.counts[SLOTS]):
        if size_at(store, slot) > 0:
            renumbered[slot], franchise.tables[count] = count, franchise.tables[slot]
            count += 1
    for i in range(len(labels)):
        labels[i] = renumbered[labels[i]]
    store.counts[SLOTS] = count
