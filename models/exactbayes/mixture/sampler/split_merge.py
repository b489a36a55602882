"""Split one cluster or merge two, with proposals by sequential allocation (Dahl, 2003).

The two halves' sizes are followed row by row, and their likelihoods only each time the rows dealt
have doubled. That is nearly as good a proposal, and lets rows be scored eight at a time.
"""

import numpy as np

from ... import _lanes as lanes
from ..._compile import inlined, subroutine
from ..._lanes import WIDTH
from ..._lanes_math import exp
from ..._types import Floats, Ints
from ..kernels.interface import SIZE, Kernel
from .state import (
    CLUSTERS,
    EMPTY,
    Chain,
    close,
    copy_cluster,
    open_slot,
    put_in_batch,
    shift,
    size_at,
)

#: The trial clusters: the two halves, their union, and each half as it was last refreshed.
FIRST, SECOND, UNION, FROZEN = range(4)
#: Notes on each row of the batch, counted from its end.
UNIFORM, RATIO = -2, -1
#: A proposal may favour a half by no more, so that a batch's chances can be multiplied.
_MOST_LOG_RATIO = 30.0
_FIRST_DEAL = 4


@subroutine
def split_or_merge(kernel: Kernel, chain: Chain, rng: np.random.Generator) -> None:
    """Pick two rows. Try to part them if they share a cluster, and to unite them if not."""
    n = len(chain.labels)
    if n < 2:
        return
    i, j = int(rng.random() * n), int(rng.random() * (n - 1))
    j += j >= i
    first, second = chain.clusters[chain.labels[i]], chain.clusters[chain.labels[j]]
    others, hurdle = chain.members[: _list_mates(chain, i, j)], -rng.standard_exponential()
    trial, log_open, n_clusters = chain.trial, chain.seating.log_open, chain.counts[CLUSTERS]

    splitting, lowest = chain.labels[i] == chain.labels[j], -np.inf
    if not splitting:
        # The reverse proposal's probability is at most 1, so most merges can be refused unscored.
        _unite(kernel, chain, i, j, others)
        lowest = (
            hurdle + log_open[n_clusters - 1] + _gain(kernel, chain, first, second, trial[UNION])
        )
        if lowest > 0:
            return
    log_proposal = _allocate(kernel, chain, i, j, others, lowest, rng)

    if splitting:
        gain = _gain(kernel, chain, trial[FIRST], trial[SECOND], first)
        if log_open[n_clusters] + gain - log_proposal > hurdle:
            _split(chain, j, others)
    elif log_proposal > lowest:
        _merge(chain, i, j, others)


@inlined
def _list_mates(chain: Chain, i: int, j: int) -> int:
    labels, found = chain.labels, 0
    first, second = labels[i], labels[j]
    labels[i] = labels[j] = EMPTY
    for row in range(len(labels)):
        chain.members[np.uintp(found)] = row
        found += (labels[row] == first) | (labels[row] == second)
    labels[i], labels[j] = first, second
    return found


@inlined
def _gain(kernel: Kernel, chain: Chain, first: Floats, second: Floats, union: Floats) -> float:
    """The log posterior odds of two clusters against their union, but for V."""
    total = 0.0
    for cluster, sign in ((first, 1), (second, 1), (union, -1), (chain.clusters[EMPTY], -1)):
        cohesion = chain.seating.log_cohesion[int(cluster[SIZE])]
        total += sign * (cohesion + kernel.log_normaliser(cluster))
    return total


@inlined
def _unite(kernel: Kernel, chain: Chain, i: int, j: int, others: Ints) -> None:
    """Make the union, by adding the smaller cluster's rows to the larger."""
    labels, union = chain.labels, chain.trial[UNION]
    if size_at(chain, labels[i]) < size_at(chain, labels[j]):
        i, j = j, i
    copy_cluster(union, chain.clusters[labels[i]])
    # The smaller cluster's rows go to the front, without a branch that is hard to predict.
    found, smaller = 0, labels[j]
    for step in range(len(others)):
        row = others[step]
        others[step], others[np.uintp(found)] = others[np.uintp(found)], row
        found += labels[np.uintp(row)] == smaller
    for step in range(found + 1):
        shift(kernel, union, chain.rows[np.uintp(others[step] if step < found else j)], 1.0)
    kernel.refresh(union)


@inlined
def _allocate(
    kernel: Kernel,
    chain: Chain,
    i: int,
    j: int,
    others: Ints,
    lowest: float,
    rng: np.random.Generator,
) -> float:
    """Grow two halves from rows i and j, and return the log probability of the choices made.

    If i and j are apart, the choices are those that give their present clusters. It gives up once
    the log probability is below ``lowest``. Rows dealt to j are left in ``others`` as ``~row``.
    """
    trial, log_probability, start, stale = chain.trial, 0.0, 0, 0
    for side, anchor in ((FIRST, i), (SECOND, j)):
        copy_cluster(trial[side], chain.clusters[EMPTY])
        shift(kernel, trial[side], chain.rows[anchor], 1.0)
    while log_probability >= lowest:
        if start == stale:
            stale = min(len(others), start + max(_FIRST_DEAL, start))
            for side in range(2):
                kernel.refresh(trial[side])
                copy_cluster(trial[FROZEN + side], trial[side])
        if start == len(others):
            break
        count = min(WIDTH, stale - start)
        _shuffle_into_batch(chain, others[start:], count, rng)
        log_probability += _deal(kernel, chain, i, j, others[start : start + count])
        start += count
    return log_probability


@inlined
def _shuffle_into_batch(chain: Chain, waiting: Ints, count: int, rng: np.random.Generator) -> None:
    for lane in range(count):
        # The whole part picks a row, and the fraction, uniform in its turn, will pick its half.
        place = lane + rng.random() * (len(waiting) - lane)
        pick = np.uintp(min(int(place), len(waiting) - 1))
        waiting[lane], waiting[pick] = waiting[pick], waiting[lane]
        put_in_batch(chain.batch, lane, chain.rows[np.uintp(waiting[lane])])
        chain.batch[UNIFORM, lane] = place - pick


@inlined
def _deal(kernel: Kernel, chain: Chain, i: int, j: int, rows: Ints) -> float:
    """Give each row of the batch to a half, and return the log probability of that."""
    trial, batch, labels, nobody = chain.trial, chain.batch, chain.labels, lanes.splat(0.0)
    log_ratio = kernel.log_predictive(trial[FROZEN + SECOND], batch, nobody)
    log_ratio -= kernel.log_predictive(trial[FROZEN + FIRST], batch, nobody)
    log_ratio = lanes.where(log_ratio < _MOST_LOG_RATIO, log_ratio, _MOST_LOG_RATIO)
    lanes.store(batch, len(batch) + RATIO, exp(lanes.maximum(log_ratio, -_MOST_LOG_RATIO)))

    splitting, of_second, chosen, offered = labels[i] == labels[j], labels[j], 1.0, 1.0
    first_pull = trial[FIRST, SIZE] - chain.seating.discount
    second_pull = trial[SECOND, SIZE] - chain.seating.discount
    for lane in range(len(rows)):
        row, for_second = np.uintp(rows[lane]), second_pull * batch[RATIO, lane]
        both = first_pull + for_second
        side = int(
            batch[UNIFORM, lane] * both < for_second if splitting else labels[row] == of_second
        )
        chosen, offered = chosen * (side * for_second + (1 - side) * first_pull), offered * both
        first_pull, second_pull = first_pull + (1 - side), second_pull + side
        shift(kernel, trial[np.uintp(side)], chain.rows[row], 1.0)
        rows[lane] ^= -side
    return np.log(chosen / offered)


@inlined
def _split(chain: Chain, j: int, others: Ints) -> None:
    old, new = chain.labels[j], open_slot(chain)
    chain.labels[j] = new
    for row in others:
        chain.labels[np.uintp(max(row, ~row))] = new if row < 0 else old
    copy_cluster(chain.clusters[old], chain.trial[FIRST])
    copy_cluster(chain.clusters[new], chain.trial[SECOND])


@inlined
def _merge(chain: Chain, i: int, j: int, others: Ints) -> None:
    kept, closed = min(chain.labels[i], chain.labels[j]), max(chain.labels[i], chain.labels[j])
    chain.labels[i] = chain.labels[j] = kept
    for row in others:
        chain.labels[np.uintp(max(row, ~row))] = kept
    copy_cluster(chain.clusters[kept], chain.trial[UNION])
    close(chain, closed)
