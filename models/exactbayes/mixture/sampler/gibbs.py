"""Collapsed Gibbs sampling: each row's label given all the others (Neal's algorithm 3).

Most rows stay where they are. So eight rows are scored at once, without being taken out of their
clusters, and when one does move, only the clusters that it changed are scored again.
"""

from typing import Any

import numpy as np

from ... import _lanes as lanes
from ..._compile import inlined, subroutine
from ..._lanes import WIDTH, Lanes
from ..._lanes_math import exp
from ..._types import Floats, Ints
from ..kernels.interface import Kernel
from .state import (
    CLUSTERS,
    EMPTY,
    SLOTS,
    UNSEATED,
    Chain,
    close,
    open_slot,
    put_in_batch,
    recount,
    shift,
    size_at,
)

#: Notes on each row of the batch, counted from its end. Weights are in units of exp(PEAK).
OWNER, UNIFORM, PEAK, TOTAL, CHOICE = range(-5, 0)
#: The choice of a row whose weights cannot be trusted as they stand.
_UNSURE = -2


@subroutine
def gibbs_sweep(
    kernel: Kernel,
    chain: Chain,
    backwards: bool,
    held_out: Floats,
    stop: Ints,
    rng: np.random.Generator,
) -> None:
    """Redraw every label. If ``held_out`` has room, it gets each log p(row | all else)."""
    n, labels, batch = len(chain.labels), chain.labels, chain.batch
    done, direction = 0, -1 if backwards else 1
    while done < n and not stop[0]:
        first, count = n - 1 - done if backwards else done, min(WIDTH, n - done)
        for lane in range(count):
            put_in_batch(batch, lane, chain.rows[first + direction * lane])
            batch[OWNER, lane], batch[UNIFORM, lane] = (
                labels[first + direction * lane],
                rng.random(),
            )
        _weigh_all(kernel, chain)

        lane, fresh = 0, True
        while lane < count:
            i, chosen = first + direction * lane, int(batch[CHOICE, lane])
            own: Any = np.intp(labels[i])
            n_clusters = chain.counts[CLUSTERS]
            if chosen != _UNSURE:
                if len(held_out) > 0:
                    held_out[i] = _log_held_out(chain, lane) + kernel.log_row_term(chain.rows[i])
                lane += 1
                if chosen == own:
                    continue
                chosen = _move(kernel, chain, i, own, chosen)
            elif own != UNSEATED and size_at(chain, own) == 1:
                close(chain, own)
                labels[i] = batch[OWNER, lane] = chosen = UNSEATED
            else:
                # A new batch puts weights back on their scale. Fresh ones have lost their digits.
                if fresh:
                    _unseat(kernel, chain, i)
                break
            fresh = False
            if lane < count:
                _weigh_again(kernel, chain, own, chosen, chain.counts[CLUSTERS] != n_clusters)
        done += lane


@inlined
def _note(chain: Chain, which: int) -> Lanes:
    return lanes.load(chain.batch, len(chain.batch) + which)


@inlined
def _scores(kernel: Kernel, chain: Chain, slot: int) -> Lanes:
    """The log weights of a slot. A row that is alone there gets NaN: it must leave first."""
    size, seating = size_at(chain, slot), chain.seating
    if size == 0 and slot != EMPTY:
        return lanes.splat(-np.inf)
    own = _note(chain, OWNER) == slot
    joining = seating.log_join[np.uintp(size)] if size else seating.log_open[chain.counts[CLUSTERS]]
    staying = seating.log_join[np.uintp(size - 1)] if size > 1 else np.nan
    likelihood = kernel.log_predictive(chain.clusters[np.uintp(slot)], chain.batch, own)
    return lanes.where(own, staying, joining) + likelihood


@inlined
def _weigh_all(kernel: Kernel, chain: Chain) -> None:
    peaks = lanes.splat(-np.inf)
    for slot in range(chain.counts[SLOTS]):
        scores = _scores(kernel, chain, slot)
        lanes.store(chain.weights, slot, scores)
        peaks = lanes.maximum(peaks, scores)
    lanes.store(chain.batch, len(chain.batch) + PEAK, peaks)
    for slot in range(chain.counts[SLOTS]):
        lanes.store(chain.weights, slot, exp(lanes.load(chain.weights, slot) - peaks))
    _choose(chain)


@inlined
def _weigh_again(
    kernel: Kernel, chain: Chain, source: int, target: int, opened_or_closed: bool
) -> None:
    changed = source, target, EMPTY if opened_or_closed else UNSEATED
    for slot in changed:
        if slot != UNSEATED:
            lanes.store(chain.weights, slot, _scores(kernel, chain, slot) - _note(chain, PEAK))
    for slot in changed:
        if slot != UNSEATED:
            logs = lanes.load(chain.weights, slot)
            lanes.store(chain.weights, slot, exp(lanes.where(logs > 700.0, 700.0, logs)))
    _choose(chain)


@inlined
def _choose(chain: Chain) -> None:
    total = running = chosen = lanes.splat(0.0)
    for slot in range(chain.counts[SLOTS]):
        total += lanes.load(chain.weights, slot)
    target = _note(chain, UNIFORM) * total
    for slot in range(chain.counts[SLOTS] - 1):
        running += lanes.load(chain.weights, slot)
        chosen += running <= target
    trusted = (total > 1e-200) * (total < 1e200)
    lanes.store(chain.batch, len(chain.batch) + TOTAL, total)
    lanes.store(chain.batch, len(chain.batch) + CHOICE, lanes.where(trusted, chosen, _UNSURE))


@inlined
def _move(kernel: Kernel, chain: Chain, i: int, source: int, target: int) -> int:
    if target == EMPTY:
        target = open_slot(chain)
    for slot, sign in ((source, -1.0), (target, 1.0)):
        if slot != UNSEATED:
            shift(kernel, chain.clusters[np.uintp(slot)], chain.rows[np.uintp(i)], sign)
            kernel.refresh(chain.clusters[np.uintp(slot)])
    chain.labels[i] = target
    return target


@inlined
def _unseat(kernel: Kernel, chain: Chain, i: int) -> None:
    """Take a row out by adding up the others, where subtracting it would cancel."""
    if chain.labels[i] == UNSEATED:
        raise OverflowError("A row is too far from the base to be scored. Use other units.")
    chain.labels[i] = UNSEATED
    recount(kernel, chain)


@inlined
def _log_held_out(chain: Chain, lane: int) -> float:
    n_clusters, seating = chain.counts[CLUSTERS], chain.seating
    joining = len(chain.labels) - 1 - n_clusters * seating.discount
    seats = joining + np.exp(seating.log_open[n_clusters])
    return chain.batch[PEAK, lane] + np.log(chain.batch[TOTAL, lane] / seats)
