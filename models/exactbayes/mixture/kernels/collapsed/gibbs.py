"""Collapsed Gibbs sampling: each row's label given all the others (Neal 2000, algorithm 3).

Most rows stay where they are. So eight rows are scored at once, without being taken out of their
clusters, and when one does move, only the clusters that it changed are scored again.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics import lanes
from ...._numerics.compile import compiled_lean, inlined, subroutine
from ...._numerics.lanes import WIDTH, Lanes, aligned_zeros
from ...._numerics.lanes_math import exp, log
from ...clusters.interface import CompiledFamily
from ...clusters.store import (
    CLUSTERS,
    EMPTY,
    SLOTS,
    Store,
    add_row,
    close_slot,
    open_slot,
    put_in_batch,
    size_at,
)
from ..latent import has_gaps, leave_and_redraw, open_gaps
from .seating import UNSEATED, PartitionPrior, Seating, is_crowded, recount

#: What is noted of each row of the batch. Weights are in units of exp(PEAK).
OWNER, UNIFORM, PEAK, LOG_TOTAL, CHOICE = range(5)
#: The choice of a row whose weights cannot be trusted as they stand.
_UNSURE = -2
_TOO_FAR = "A row is too far from the base to be scored. Use other units."


class GibbsScratch(NamedTuple):
    """The last axis of the first three is the lanes."""

    batch: Floats
    notes: Floats
    #: By slot.
    weights: Floats
    #: The rows as they are visited. A batch costs what its row with the most gaps does.
    order: Ints

    @classmethod
    def of(cls, seating: Seating, gaps: Any) -> Self:
        n = len(seating.rows)
        order = np.lexsort([*gaps.T, gaps.sum(axis=1)]) if len(gaps) else np.arange(n)
        lengths = seating.rows.shape[1], CHOICE + 1, len(seating.store.clusters)
        batch, notes, weights = (aligned_zeros(length, WIDTH) for length in lengths)
        return cls(batch, notes, weights, order)


@subroutine
def gibbs_scan(
    family: CompiledFamily,
    seating: Seating,
    gaps: Any,
    scratch: GibbsScratch,
    done: int,
    backwards: bool,
    held_out: Floats,
    stop: Ints,
    rng: np.random.Generator,
) -> int:
    """Redraw the labels of all rows but those ``done``, and return how many are then done.

    That is fewer than all if the seating grows crowded, or if ``stop`` is set. If ``held_out`` has
    room, it gets each log p(row | all else). Drawn ``gaps`` are summed out of both.
    """
    rows, labels, store, prior, _ = seating
    n, notes, order, direction = len(labels), scratch.notes, scratch.order, -1 if backwards else 1
    while done < n and not stop[0] and not is_crowded(seating):
        first, count = n - 1 - done if backwards else done, min(WIDTH, n - done)
        for lane in range(count):
            i: Any = np.uintp(order[np.uintp(first + direction * lane)])
            put_in_batch(scratch.batch, lane, rows[i])
            notes[OWNER, lane] = labels[i]
            notes[UNIFORM, lane] = rng.random()
        for lane in range(count if len(gaps) else 0):
            i = np.uintp(order[np.uintp(first + direction * lane)])
            open_gaps(rows[i], gaps[i], scratch.batch[:, lane])
        _weigh_all(family, store, prior, scratch)

        lane, fresh = 0, True
        while lane < count:
            i, chosen = (
                np.uintp(order[np.uintp(first + direction * lane)]),
                int(notes[CHOICE, lane]),
            )
            own: Any = np.intp(labels[i])
            n_clusters = store.counts[CLUSTERS]
            if chosen != _UNSURE:
                if len(held_out) > 0:
                    log_mean = notes[LOG_TOTAL, lane] - prior.log_pulls[n_clusters]
                    held_out[i] = log_mean + family.log_row_term(rows[i])
                lane += 1
                if chosen == own:
                    continue
                source = own
                if len(gaps) > 0 and has_gaps(gaps[i]):
                    batch = scratch.batch
                    leave_and_redraw(family, rows, labels, store, gaps[i], i, chosen, batch, rng)
                    source = UNSEATED
                labels[i] = chosen = _move(family, store, rows[i], source, chosen)
            elif own != UNSEATED and size_at(store, own) == 1:
                close_slot(store, own)
                labels[i] = notes[OWNER, lane] = chosen = UNSEATED
            elif not fresh:
                break  # a new batch puts the weights back on their scale
            elif own == UNSEATED:
                raise OverflowError(_TOO_FAR)
            else:
                # Subtracting this row would cancel, so its cluster is added up without it.
                labels[i] = UNSEATED
                recount(family, seating)
                break
            fresh = False
            if lane < count:
                changed = own, chosen, EMPTY if store.counts[CLUSTERS] != n_clusters else UNSEATED
                _weigh_again(family, store, prior, scratch, changed)
        done += lane
    return done


@compiled_lean
def seat_in_turn(
    family: CompiledFamily,
    seating: Seating,
    scratch: GibbsScratch,
    first: int,
    pinned: int,
    uniforms: Floats,
) -> float:
    """Seat the rows from ``first``, each given those before it. Returns Σ log (its total weight).

    A row that has a label goes back to that cluster, and any other where its uniform sends it. The
    first ``pinned`` rows have no choice but a new cluster, and so only that weight.
    """
    rows, labels, store, prior, _ = seating
    recount(family, seating)
    given, notes, log_weight = np.empty(len(labels), np.int32), scratch.notes, 0.0
    for i in range(first, len(labels)):
        given[i], labels[i] = labels[i], UNSEATED
    recount(family, seating)
    for i in range(first, len(labels)):
        put_in_batch(scratch.batch, 0, rows[i])
        notes[OWNER, 0], notes[UNIFORM, 0] = UNSEATED, uniforms[i - first]
        _weigh_all(family, store, prior, scratch)
        if notes[CHOICE, 0] == _UNSURE:
            raise OverflowError(_TOO_FAR)
        slot = int(notes[CHOICE, 0]) if given[i] == UNSEATED else given[i]
        log_total = notes[LOG_TOTAL, 0]
        if i < pinned:
            log_total, slot = notes[PEAK, 0] + np.log(scratch.weights[EMPTY, 0]), EMPTY
        log_weight += log_total
        slot = slot if slot < store.counts[SLOTS] else EMPTY
        labels[i] = _move(family, store, rows[i], UNSEATED, slot)
    return log_weight


@inlined
def _scores(
    family: CompiledFamily, store: Store, prior: PartitionPrior, scratch: GibbsScratch, slot: int
) -> Lanes:
    """The log weights of a slot. A row that is alone there gets NaN: it must leave first."""
    size = size_at(store, slot)
    if size == 0 and slot != EMPTY:
        return lanes.splat(-np.inf)
    own = lanes.load(scratch.notes, OWNER) == slot
    joining = prior.log_join[np.uintp(size)] if size else prior.log_open[store.counts[CLUSTERS]]
    staying = prior.log_join[np.uintp(size - 1)] if size > 1 else np.nan
    likelihood = family.log_predictive(store.clusters[np.uintp(slot)], scratch.batch, own)
    return lanes.where(own, staying, joining) + likelihood


@inlined
def _weigh_all(
    family: CompiledFamily, store: Store, prior: PartitionPrior, scratch: GibbsScratch
) -> None:
    peaks, weights = lanes.splat(-np.inf), scratch.weights
    for slot in range(store.counts[SLOTS]):
        scores = _scores(family, store, prior, scratch, slot)
        lanes.store(weights, slot, scores)
        peaks = lanes.maximum(peaks, scores)
    lanes.store(scratch.notes, PEAK, peaks)
    for slot in range(store.counts[SLOTS]):
        lanes.store(weights, slot, exp(lanes.load(weights, slot) - peaks))
    _choose(weights, store.counts[SLOTS], scratch.notes)


@inlined
def _weigh_again(
    family: CompiledFamily,
    store: Store,
    prior: PartitionPrior,
    scratch: GibbsScratch,
    changed: tuple[int, int, int],
) -> None:
    peaks, weights = lanes.load(scratch.notes, PEAK), scratch.weights
    for slot in changed:
        if slot != UNSEATED:
            lanes.store(weights, slot, _scores(family, store, prior, scratch, slot) - peaks)
    for slot in changed:
        if slot != UNSEATED:
            logs = lanes.load(weights, slot)
            lanes.store(weights, slot, exp(lanes.where(logs > 700.0, 700.0, logs)))
    _choose(weights, store.counts[SLOTS], scratch.notes)


@inlined
def _choose(weights: Floats, n_slots: int, notes: Floats) -> None:
    total = running = chosen = lanes.splat(0.0)
    for slot in range(n_slots):
        total += lanes.load(weights, slot)
    target = lanes.load(notes, UNIFORM) * total
    for slot in range(n_slots - 1):
        running += lanes.load(weights, slot)
        chosen += running <= target
    trusted = (total > 1e-200) * (total < 1e200)
    lanes.store(notes, LOG_TOTAL, lanes.load(notes, PEAK) + log(total))
    lanes.store(notes, CHOICE, lanes.where(trusted, chosen, _UNSURE))


@inlined
def _move(family: CompiledFamily, store: Store, row: Floats, source: int, target: int) -> int:
    if target == EMPTY:
        target = open_slot(store)
    for slot, sign in ((source, -1.0), (target, 1.0)):
        if slot != UNSEATED:
            add_row(family, store.clusters[np.uintp(slot)], row, sign)
            family.refresh(store.clusters[np.uintp(slot)])
    return target
