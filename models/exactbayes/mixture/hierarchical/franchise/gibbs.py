"""Each row's cluster given all the others and β: the direct assignment of Teh et al. (2006).

A row joins a cluster with the weight (its group's rows there + αβ) × the cluster's predictive. The
predictive is the same in every group, so eight rows are scored at once, whatever their groups.
"""

from typing import Any

import numpy as np

from ...._core.types import Floats
from ...._numerics import lanes
from ...._numerics.compile import inlined, subroutine
from ...._numerics.lanes import WIDTH, Lanes
from ...._numerics.lanes_math import exp
from ...clusters.interface import CompiledFamily
from ...clusters.store import EMPTY, SLOTS, Store, add_row, close_slot, put_in_batch, size_at
from ...kernels.collapsed.seating import UNSEATED
from ...kernels.latent import has_gaps, leave_and_redraw, open_gaps
from .seating import (
    TOP,
    WITHIN,
    FranchiseScratch,
    FranchiseSeating,
    choose_by_totals,
    count_group,
    divide_weight,
    new_slot,
    recount,
)

_TOO_FAR = "A row is too far from the base to be scored. Use other units."


@subroutine
def gibbs_scan(
    family: CompiledFamily,
    franchise: FranchiseSeating,
    gaps: Any,
    scratch: FranchiseScratch,
    held_out: Floats,
    rng: np.random.Generator,
) -> None:
    """Redraw every label. If ``held_out`` has room, it gets each log p(row | all else).

    Drawn ``gaps`` are summed out of both.
    """
    rows, labels, store, layout, _, _, concentrations = franchise
    done, group = 0, -1
    while done < len(labels):
        count = min(WIDTH, len(labels) - done)
        for lane in range(count):
            i = layout.order[done + lane]
            put_in_batch(scratch.batch, lane, rows[i])
            scratch.owners[0, lane] = labels[i]
            if len(gaps) > 0:
                open_gaps(rows[i], gaps[i], scratch.batch[:, lane])
        peaks, lane, fresh = _score_all(family, store, scratch), 0, True
        while lane < count:
            i = layout.order[done + lane]
            own: Any = np.intp(labels[i])
            if layout.groups[i] != group:
                group = layout.groups[i]
                count_group(franchise, scratch.counts, group)
            alone = own != UNSEATED and size_at(store, own) == 1
            total = _weigh(franchise, scratch, lane, own, alone)
            if not 1e-250 < total < 1e250:
                if fresh and (alone or own == UNSEATED):
                    raise OverflowError(_TOO_FAR)
                if fresh:  # subtracting this row would cancel, so its cluster is added up anew
                    labels[i] = UNSEATED
                    scratch.counts[own] -= 1
                    recount(family, franchise)
                break  # a new batch puts the weights back on their scale
            if len(held_out) > 0:
                others = layout.starts[group + 1] - layout.starts[group] - 1
                log_mean = np.log(total / (others + concentrations[WITHIN]))
                held_out[i] = lanes.lane(peaks, lane) + log_mean + family.log_row_term(rows[i])
            lane += 1
            chosen = choose_by_totals(scratch.pulls, store.counts[SLOTS], rng)
            if chosen != own and not (alone and chosen == EMPTY):
                _move(family, franchise, gaps, scratch, i, chosen, peaks, rng)
                fresh = False
        done += lane


@inlined
def _scores(family: CompiledFamily, store: Store, scratch: FranchiseScratch, slot: int) -> Lanes:
    """Each row's log predictive in a slot. One that is alone there has none."""
    size = size_at(store, slot)
    if size == 0 and slot != EMPTY:
        return lanes.splat(-np.inf)
    own = lanes.load(scratch.owners, 0) == slot
    scores = family.log_predictive(store.clusters[np.uintp(slot)], scratch.batch, own)
    return lanes.where(own, -np.inf, scores) if size == 1 else scores


@inlined
def _score_all(family: CompiledFamily, store: Store, scratch: FranchiseScratch) -> Lanes:
    """Fill in the chances, in units of the exponentials of what is returned."""
    peaks, chances = lanes.splat(-np.inf), scratch.chances
    for slot in range(store.counts[SLOTS]):
        scores = _scores(family, store, scratch, slot)
        lanes.store(chances, slot, scores)
        peaks = lanes.maximum(peaks, scores)
    for slot in range(store.counts[SLOTS]):
        lanes.store(chances, slot, exp(lanes.load(chances, slot) - peaks))
    return peaks


@inlined
def _weigh(
    franchise: FranchiseSeating, scratch: FranchiseScratch, lane: int, own: int, alone: bool
) -> float:
    """Leave the running totals of the slots' weights in ``pulls``, and return the last."""
    alpha, weights, chances = franchise.concentrations[WITHIN], franchise.weights, scratch.chances
    # Without its only row a cluster is unopened, and its β belongs with theirs.
    total = alpha * weights[own] * chances[EMPTY, lane] if alone else 0.0
    for slot in range(franchise.store.counts[SLOTS]):
        mates = scratch.counts[slot] - (slot == own)
        total += (mates + alpha * weights[slot]) * chances[slot, np.uintp(lane)]
        scratch.pulls[slot] = total
    return total


@inlined
def _move(
    family: CompiledFamily,
    franchise: FranchiseSeating,
    gaps: Any,
    scratch: FranchiseScratch,
    i: int,
    target: int,
    peaks: Lanes,
    rng: np.random.Generator,
) -> None:
    rows, labels, store, _, _, weights, concentrations = franchise
    source: Any = np.intp(labels[i])
    if source != UNSEATED:
        scratch.counts[source] -= 1
        if size_at(store, source) == 1:
            weights[EMPTY] += weights[source]
            close_slot(store, source)
            labels[i] = UNSEATED
    if len(gaps) > 0 and has_gaps(gaps[i]):
        leave_and_redraw(family, rows, labels, store, gaps[i], i, target, scratch.batch, rng)
    if target == EMPTY:
        target = new_slot(store)
        scratch.counts[target] = 0
        left = rng.standard_gamma(concentrations[TOP])
        divide_weight(weights, EMPTY, target, left, rng.standard_exponential())
    has_left, labels[i] = labels[i] == UNSEATED, target
    scratch.counts[target] += 1
    for slot, sign in ((source, -1.0), (target, 1.0)):
        if slot == UNSEATED:
            continue
        if sign > 0 or not has_left:
            add_row(family, store.clusters[np.uintp(slot)], rows[i], sign)
            family.refresh(store.clusters[np.uintp(slot)])
        logs = _scores(family, store, scratch, slot) - peaks
        lanes.store(scratch.chances, slot, exp(lanes.where(logs > 700.0, 700.0, logs)))
