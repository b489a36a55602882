"""Split one cluster or merge two, with proposals by sequential allocation (Dahl, 2003).

The two halves' sizes are followed row by row, and their likelihoods only each time the rows
allocated have doubled. That is nearly as good a proposal, and lets rows be scored eight at a time.

Allocating a large cluster is costly, and nearly always in vain. So a proposal may be given up at
random, before it starts or when the rows allocated so far speak against it. Say that a split goes
on with the chance s, the merge that undoes it with the chance m, and Metropolis's ratio for the
split is r. Then splitting with the chance min(s, r m), and merging with min(m, s / r), is in
balance.
"""

from typing import NamedTuple, Self

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics import lanes
from ...._numerics.compile import inlined, subroutine
from ...._numerics.lanes import WIDTH, aligned_zeros
from ...._numerics.lanes_math import exp
from ...clusters.interface import SIZE, CompiledFamily
from ...clusters.store import (
    CLUSTERS,
    EMPTY,
    SLOTS,
    add_row,
    close_slot,
    copy_cluster,
    open_slot,
    put_in_batch,
    size_at,
)
from .seating import Seating, is_crowded

#: The trial clusters: the two halves, the union of the two clusters and that of the rows allocated
#: so far, and each half as it was last refreshed.
FIRST, SECOND, UNION, ALLOCATED, FROZEN = range(5)
#: What is noted of each row of the batch. RATIO is how much better the second half predicts it.
UNIFORM, RATIO = range(2)
#: A proposal may favour a half by no more, so that a batch's chances can be multiplied.
_MOST_LOG_RATIO = 30.0
_FIRST_DEAL = 4
#: A review leaves a proposal alone unless its log ratio so far is below minus this.
_DOUBT = 1.5


class EarlyRejection(NamedTuple):
    """When proposals are given up. Each is a number of rows, or 0 for never."""

    #: The split of a larger cluster starts with the chance that is this over its size.
    patience: int = 0
    #: Once so many rows are allocated, a proposal is reviewed at each doubling.
    first_review: int = 0


class _SplitMergeProposal(NamedTuple):
    i: int
    j: int
    splitting: bool
    #: What every chance is compared with.
    log_uniform: float
    #: The prior's log odds on one cluster more, but for the clusters' sizes.
    log_open: float
    #: For a merge, the least log (s × the probability of the allocation) that will do.
    lowest: float


class SplitMergeScratch(NamedTuple):
    batch: Floats
    notes: Floats
    trial: Floats
    #: The other rows of the one or two clusters. One allocated to the second half is left as
    #: ``~row``.
    mates: Ints
    #: All the rows, cluster by cluster, and by slot where its own end. If ``ends[EMPTY]`` is not 0,
    #: they are out of date.
    members: Ints
    ends: Ints

    @classmethod
    def of(cls, seating: Seating) -> Self:
        (n, width), (n_slots, n_fields) = seating.rows.shape, seating.store.clusters.shape
        batch, notes = aligned_zeros(width, WIDTH), aligned_zeros(RATIO + 1, WIDTH)
        mates, members, ends = (np.zeros(size, dtype=np.int32) for size in (n + 1, n, n_slots))
        ends[EMPTY] = 1
        return cls(batch, notes, np.zeros((FROZEN + 2, n_fields)), mates, members, ends)


@subroutine
def split_and_merge(
    family: CompiledFamily,
    seating: Seating,
    scratch: SplitMergeScratch,
    count: int,
    early_rejection: EarlyRejection,
    rng: np.random.Generator,
) -> int:
    """Make so many proposals, or fewer if the seating grows crowded. Returns how many."""
    scratch.ends[EMPTY] = 1
    for done in range(count if len(seating.labels) > 1 else 0):
        if is_crowded(seating):
            return done
        _split_or_merge(family, seating, scratch, early_rejection, rng)
    return count


@inlined
def _split_or_merge(
    family: CompiledFamily,
    seating: Seating,
    scratch: SplitMergeScratch,
    early_rejection: EarlyRejection,
    rng: np.random.Generator,
) -> None:
    """Pick two rows. Try to part them if they share a cluster, and to unite them if not."""
    _, labels, store, prior, _ = seating
    n, clusters, trial, cohesion = len(labels), store.clusters, scratch.trial, prior.log_cohesion
    i, j = int(rng.random() * n), int(rng.random() * (n - 1))
    j += j >= i
    first, second, base = clusters[labels[i]], clusters[labels[j]], clusters[EMPTY]
    splitting, log_uniform = labels[i] == labels[j], -rng.standard_exponential()
    log_open, lowest = prior.log_open[store.counts[CLUSTERS] - 1 + splitting], -np.inf
    if not splitting:
        log_odds = _unite(family, cohesion, base, first, second, trial[UNION])
        lowest = log_uniform + log_open + log_odds
    size = first[SIZE] if splitting else trial[UNION, SIZE]
    log_s = np.log(early_rejection.patience / size) if 0 < early_rejection.patience < size else 0.0
    # The allocation's probability is at most 1, so most merges can be refused unscored.
    if log_s < (log_uniform if splitting else lowest):
        return

    proposal = _SplitMergeProposal(i, j, splitting, log_uniform, log_open, lowest)
    mates = scratch.mates[: _list_mates(seating, scratch, i, j)]
    needed = _allocate(
        family, seating, scratch, proposal, mates, log_s, early_rejection.first_review, rng
    )
    if needed == np.inf:
        return
    if splitting:
        if not _log_odds(family, cohesion, base, trial[FIRST], trial[SECOND], first) > needed:
            return
        labels[j] = open_slot(store)
        _install(family, first, trial[FIRST])
        _install(family, clusters[labels[j]], trial[SECOND])
    else:
        kept, closed = min(labels[i], labels[j]), max(labels[i], labels[j])
        labels[i] = labels[j] = kept
        _install(family, clusters[kept], trial[UNION])
        close_slot(store, closed)
    for row in mates:
        labels[np.uintp(max(row, ~row))] = labels[j if row < 0 else i]
    scratch.ends[EMPTY] = 1


@subroutine
def _install(family: CompiledFamily, target: Floats, source: Floats) -> None:
    """Copy a cluster, and make the copy ready to score rows."""
    copy_cluster(target, source)
    family.refresh(target)


@inlined
def sort_members(seating: Seating, scratch: SplitMergeScratch) -> None:
    """Bring the scratch's ``members`` and ``ends`` up to date, if they are marked as not."""
    labels, members, ends = seating.labels, scratch.members, scratch.ends
    if ends[EMPTY]:
        ends[EMPTY] = 0
        for slot in range(EMPTY + 1, seating.store.counts[SLOTS]):
            ends[slot] = ends[slot - 1] + size_at(seating.store, slot - 1)
        for row in range(len(labels)):
            members[np.uintp(ends[np.uintp(labels[row])])] = row
            ends[np.uintp(labels[row])] += 1


@inlined
def _list_mates(seating: Seating, scratch: SplitMergeScratch, i: int, j: int) -> int:
    labels, members, ends, found = seating.labels, scratch.members, scratch.ends, 0
    sort_members(seating, scratch)
    for side in range(1 + (labels[i] != labels[j])):
        label = labels[j if side else i]
        for mate in members[ends[label - 1] : ends[label]]:
            scratch.mates[np.uintp(found)] = mate
            found += (mate != i) & (mate != j)
    return found


@subroutine
def _unite(
    family: CompiledFamily,
    log_cohesion: Floats,
    base: Floats,
    first: Floats,
    second: Floats,
    union: Floats,
) -> float:
    """Make the union of two clusters, and return ``_log_odds``."""
    copy_cluster(union, first)
    union[SIZE] += second[SIZE]
    family.merge(union, second, base)
    return _log_odds(family, log_cohesion, base, first, second, union)


@subroutine
def _log_odds(
    family: CompiledFamily,
    log_cohesion: Floats,
    base: Floats,
    first: Floats,
    second: Floats,
    union: Floats,
) -> float:
    """The log posterior odds of two clusters against their union, but for V."""
    total = 0.0
    for cluster, sign in ((first, 1), (second, 1), (union, -1)):
        total += sign * (log_cohesion[int(cluster[SIZE])] + family.log_evidence(cluster, base))
    return total


@inlined
def _allocate(
    family: CompiledFamily,
    seating: Seating,
    scratch: SplitMergeScratch,
    proposal: _SplitMergeProposal,
    mates: Ints,
    log_s: float,
    first_review: int,
    rng: np.random.Generator,
) -> float:
    """Grow two halves from rows i and j: at random for a split, and as they are for a merge.

    Returns inf if the proposal has failed, and otherwise the ``_log_odds`` that a split needs.
    """
    i, j, splitting, log_uniform, log_open, lowest = proposal
    trial, base, cohesion = scratch.trial, seating.store.clusters[EMPTY], seating.prior.log_cohesion
    log_allocation, log_m, start, stale = 0.0, 0.0, 0, 0
    for side, anchor in ((FIRST, i), (SECOND, j)):
        copy_cluster(trial[side], base)
        add_row(family, trial[side], seating.rows[anchor], 1.0)
    while log_allocation + log_s >= lowest:
        if start == len(mates):
            return log_uniform + log_allocation - log_open - log_m
        if start == stale:
            if 0 < first_review <= start <= len(mates) // 2:
                log_odds = _unite(
                    family, cohesion, base, trial[FIRST], trial[SECOND], trial[ALLOCATED]
                )
                log_ratio = log_open + log_odds - log_allocation
                # Few rows seldom justify a second cluster, so every split keeps some chance.
                log_s = min(log_s, max(_DOUBT + log_ratio, np.log(first_review / len(mates))))
                log_m = min(log_m, _DOUBT - log_ratio)
                if (log_s if splitting else log_m) < log_uniform:
                    break
            stale = min(len(mates), start + max(_FIRST_DEAL, start))
            for side in range(2):
                _install(family, trial[FROZEN + side], trial[side])
        count = min(WIDTH, stale - start)
        _shuffle_into_batch(seating.rows, scratch, mates[start:], count, rng)
        log_allocation += _allocate_batch(
            family, seating, scratch, i, j, mates[start : start + count]
        )
        start += count
    return np.inf


@inlined
def _shuffle_into_batch(
    rows: Floats, scratch: SplitMergeScratch, waiting: Ints, count: int, rng: np.random.Generator
) -> None:
    for lane in range(count):
        # The whole part picks a row, and the fraction, uniform in its turn, will pick its half.
        place = lane + rng.random() * (len(waiting) - lane)
        pick = np.uintp(min(int(place), len(waiting) - 1))
        waiting[lane], waiting[pick] = waiting[pick], waiting[lane]
        put_in_batch(scratch.batch, lane, rows[np.uintp(waiting[lane])])
        scratch.notes[UNIFORM, lane] = place - pick


@inlined
def _allocate_batch(
    family: CompiledFamily, seating: Seating, scratch: SplitMergeScratch, i: int, j: int, rows: Ints
) -> float:
    """Give each row of the batch to a half, and return the log probability of that."""
    (batch, notes, trial), labels, nobody = scratch[:3], seating.labels, lanes.splat(0.0)
    log_ratio = family.log_predictive(trial[FROZEN + SECOND], batch, nobody)
    log_ratio -= family.log_predictive(trial[FROZEN + FIRST], batch, nobody)
    log_ratio = lanes.where(log_ratio < _MOST_LOG_RATIO, log_ratio, _MOST_LOG_RATIO)
    lanes.store(notes, RATIO, exp(lanes.maximum(log_ratio, -_MOST_LOG_RATIO)))

    splitting, of_second, chosen, offered = labels[i] == labels[j], labels[j], 1.0, 1.0
    first_pull = trial[FIRST, SIZE] - seating.prior.discount
    second_pull = trial[SECOND, SIZE] - seating.prior.discount
    for lane in range(len(rows)):
        row, for_second = np.uintp(rows[lane]), second_pull * notes[RATIO, lane]
        both = first_pull + for_second
        side = int(
            notes[UNIFORM, lane] * both < for_second if splitting else labels[row] == of_second
        )
        chosen, offered = chosen * (side * for_second + (1 - side) * first_pull), offered * both
        first_pull, second_pull = first_pull + (1 - side), second_pull + side
        add_row(family, trial[np.uintp(side)], seating.rows[row], 1.0)
        rows[lane] ^= -side
    return np.log(chosen / offered)
