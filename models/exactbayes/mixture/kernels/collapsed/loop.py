"""The compiled loop that makes sweeps and records draws.

It can pause for more room, and go on as if it had not: ``Record.progress`` keeps its place.
"""

from typing import NamedTuple, Self

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics.compile import compiled_lean, subroutine
from ...._numerics.compile_once import call_at
from ...._numerics.lanes import WIDTH, aligned_zeros
from ...clusters.interface import CompiledFamily
from ...clusters.store import CLUSTERS, EMPTY, SLOTS, copy_cluster, size_at
from ..latent import Latent
from .gibbs import GibbsScratch, gibbs_scan
from .seating import Seating, is_crowded, recount
from .split_merge import EarlyRejection, SplitMergeScratch, split_and_merge

#: Positions in ``Record.progress``: the draws made, the sweeps towards the next, the moves of this
#: sweep, and the rows of this Gibbs scan; the rows of ``clusters`` and of ``labels`` filled; and
#: the sweeps since the clusters were last recounted.
DRAWS, SWEEPS, MOVES, ROWS, FILLED, KEPT, AGE = range(7)
#: At this age the clusters are recounted before anything else is done.
STALE = 32


class CollapsedPlan(NamedTuple):
    """A sweep is a Gibbs scan, split-merge proposals, and then an update of what is latent."""

    #: Sweeps to a draw.
    thin: int
    #: Split-merge proposals to a sweep.
    proposals: int
    #: Make the moves on the partition in reverse, which runs the Markov chain backwards in time.
    backwards: bool = False
    #: Leave the partition as it is.
    hold_labels: bool = False
    #: When split-merge proposals are given up. See ``EarlyRejection``.
    patience: int = 0
    first_review: int = 0


#: A draw of no sweeps, which only adds the clusters up from their labels.
RECOUNT = CollapsedPlan(0, 0)


class Scratch(NamedTuple):
    gibbs: GibbsScratch
    split_merge: SplitMergeScratch
    #: The batch in which a row that is rounded is scored.
    unrounding: Floats

    @classmethod
    def of(cls, seating: Seating, latent: Latent) -> Self:
        unrounding = aligned_zeros(seating.rows.shape[1], WIDTH)
        return cls(GibbsScratch.of(seating, latent.gaps), SplitMergeScratch.of(seating), unrounding)


class Record(NamedTuple):
    #: For each draw in turn, the size and state of the empty cluster and then of each other one.
    clusters: Floats
    n_clusters: Ints
    #: By draw: whether it also leaves its labels, and each log p(row | all else).
    keeps: Ints
    labels: Ints
    held_out: Floats
    progress: Ints
    #: Set from another thread to end the run.
    stop: Ints


@compiled_lean
def run_sweeps(
    family: CompiledFamily,
    seating: Seating,
    latent: Latent,
    scratch: Scratch,
    plan: CollapsedPlan,
    record: Record,
    update_latent: int,
    rng: np.random.Generator,
) -> None:
    """Go on until the record is complete, room runs out, or the run is stopped.

    Each move leaves the posterior exactly invariant. ``update_latent`` is the address of that
    function, which is compiled apart, or 0 if nothing is latent.
    """
    progress = record.progress
    stop = record.stop
    counts = seating.store.counts
    n = len(seating.rows)
    gibbs, split_merge, unrounding = scratch
    n_moves = 0 if plan.hold_labels else plan.proposals + 1
    early_rejection = EarlyRejection(plan.patience, plan.first_review)
    while True:
        if progress[AGE] >= STALE:
            recount(family, seating)
            progress[AGE] = 0
        if progress[DRAWS] == len(record.n_clusters) or stop[0]:
            return
        if progress[SWEEPS] == plan.thin:
            if progress[FILLED] + counts[CLUSTERS] >= len(record.clusters):
                return
            _record_draw(seating, record)
            continue

        while progress[MOVES] < n_moves:
            if stop[0] or is_crowded(seating):
                return
            if progress[MOVES] == (plan.proposals if plan.backwards else 0):
                wanted = record.keeps[progress[DRAWS]] and progress[SWEEPS] == plan.thin - 1
                held_out = record.held_out[progress[KEPT], : n if wanted else 0]
                done = progress[ROWS]
                progress[ROWS] = gibbs_scan(
                    family, seating, latent.gaps, gibbs, done, plan.backwards, held_out, stop, rng
                )
                if progress[ROWS] < n:
                    return
                progress[MOVES] += 1
            else:
                left = n_moves - plan.backwards - progress[MOVES]
                progress[MOVES] += split_and_merge(
                    family, seating, split_merge, left, early_rejection, rng
                )

        progress[MOVES] = progress[ROWS] = 0
        progress[SWEEPS] += 1
        progress[AGE] += 1
        if update_latent:
            call_at(update_latent, (family, seating, latent, plan.hold_labels, unrounding, rng))
            progress[AGE] = STALE
        if counts[SLOTS] > 2 * counts[CLUSTERS] + 4:  # holes slow the scan
            progress[AGE] = STALE


@subroutine
def _record_draw(seating: Seating, record: Record) -> None:
    _, labels, store, _, renumbered = seating
    progress, count = record.progress, 0
    for slot in range(store.counts[SLOTS]):
        if slot == EMPTY or size_at(store, slot) > 0:
            copy_cluster(record.clusters[progress[FILLED] + count], store.clusters[slot])
            renumbered[slot] = count
            count += 1
    if record.keeps[progress[DRAWS]]:
        for i in range(len(labels)):
            record.labels[progress[KEPT], i] = renumbered[labels[i]] - 1
        progress[KEPT] += 1
    record.n_clusters[progress[DRAWS]] = count - 1
    progress[FILLED] += count
    progress[DRAWS] += 1
    progress[SWEEPS] = 0
