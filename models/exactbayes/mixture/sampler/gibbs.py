"""Collapsed Gibbs sampling: each row's label given all the others (Neal's algorithm 3)."""

import numpy as np

from ... import _lanes as lanes
from ..._compile import inlined, subroutine
from ..._lanes import WIDTH
from ..._lanes_math import exp
from ..._types import Floats, Ints
from ..kernels.interface import Kernel
from .state import (
    BLOCKS,
    CLUSTERS,
    UNSEATED,
    VACANCY,
    Chain,
    close,
    cluster_at,
    find_vacancy,
    recount,
    settle,
    shift,
    size_at,
)


@subroutine
def gibbs_sweep(
    kernel: Kernel,
    chain: Chain,
    backwards: bool,
    held_out: Floats,
    stop: Ints,
    rng: np.random.Generator,
) -> None:
    """Redraw every label. If ``held_out`` has room, it gets each log p(row | all else).

    Most rows stay where they are. So a row is scored without being taken out of its cluster, and
    clusters change only when it moves.
    """
    n, labels, counts = len(chain.labels), chain.labels, chain.counts
    step = 0
    while step < n and not stop[0]:
        i = n - 1 - step if backwards else step
        own, uniform = labels[i], rng.random()
        if own != UNSEATED and size_at(chain, own) == 1:
            close(chain, own)
            own = UNSEATED
        peak, total = _weigh(kernel, chain, chain.rows[i], own)
        if np.isnan(total) and own != UNSEATED:
            labels[i] = UNSEATED
            recount(kernel, chain)
            continue
        if len(held_out) > 0:
            held_out[i] = peak + np.log(total / _total_seats(chain))

        chosen = _choose(chain, uniform * total)
        if chosen != own:
            _move(kernel, chain, i, own, chosen)
            if chosen == counts[VACANCY]:
                counts[CLUSTERS] += 1
                find_vacancy(chain)
        step += 1


@inlined
def _weigh(kernel: Kernel, chain: Chain, row: Floats, own: int) -> tuple[float, float]:
    """Leave the slots' cumulative weights in the chain. Returns their log scale and total."""
    own_seat = chain.seating.log_join[size_at(chain, own) - 1] if own != UNSEATED else 0.0
    n_blocks, peaks = chain.counts[BLOCKS], lanes.splat(-np.inf)
    for block in range(n_blocks):
        is_own = lanes.counting(block * WIDTH) == own
        seats = lanes.where(is_own, own_seat, lanes.load(chain.seats, block * WIDTH))
        scores = seats + kernel.log_predictive(chain.blocks[block], row, is_own)
        lanes.store(chain.weights, block * WIDTH, scores)
        peaks = lanes.maximum(peaks, scores)
    peak, total = lanes.largest(peaks), 0.0
    for block in range(n_blocks):
        running = lanes.running_total(exp(lanes.load(chain.weights, block * WIDTH) - peak)) + total
        lanes.store(chain.weights, block * WIDTH, running)
        total = lanes.lane(running, WIDTH - 1)
    return peak, total


@inlined
def _choose(chain: Chain, target: float) -> int:
    slot = 0
    for block in range(chain.counts[BLOCKS]):
        slot += lanes.count(lanes.load(chain.weights, block * WIDTH) <= target)
    # Running totals are summed as a tree, so one rounding can give a hole a sliver of weight.
    slot = min(slot, chain.counts[BLOCKS] * WIDTH - 1)
    while slot > 0 and chain.seats[slot] == -np.inf:
        slot -= 1
    return slot


@inlined
def _move(kernel: Kernel, chain: Chain, i: int, source: int, target: int) -> None:
    if source != UNSEATED:
        shift(kernel, cluster_at(chain, source), chain.rows[i], -1.0)
        settle(kernel, chain, source)
    shift(kernel, cluster_at(chain, target), chain.rows[i], 1.0)
    settle(kernel, chain, target)
    chain.labels[i] = target


@inlined
def _total_seats(chain: Chain) -> float:
    n_clusters, seating = chain.counts[CLUSTERS], chain.seating
    joining = len(chain.labels) - 1 - n_clusters * seating.discount
    return joining + np.exp(seating.log_open[n_clusters])
