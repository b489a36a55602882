"""Split one cluster or merge two, with proposals by sequential allocation (Dahl, 2003)."""

import numpy as np

from ... import _lanes as lanes
from ..._compile import inlined, subroutine
from ..._types import Floats, Ints
from ..kernels.interface import SIZE, Kernel
from .state import (
    CLUSTERS,
    VACANCY,
    Chain,
    close,
    cluster_at,
    copy_cluster,
    find_vacancy,
    random_index,
    settle,
    shift,
)

#: Lanes of the trial block: the two halves, and their union.
FIRST, SECOND, UNION = range(3)


@subroutine
def split_or_merge(kernel: Kernel, chain: Chain, rng: np.random.Generator) -> None:
    """Pick two rows. Try to part them if they share a cluster, and to unite them if not."""
    n = len(chain.labels)
    if n < 2:
        return
    i, j = random_index(n, rng), random_index(n - 1, rng)
    j += j >= i
    first, second, n_clusters = chain.labels[i], chain.labels[j], chain.counts[CLUSTERS]
    others, hurdle = chain.members[: _list_mates(chain, i, j)], -rng.standard_exponential()
    trial, log_open = chain.trial, chain.seating.log_open

    splitting, lowest = first == second, -np.inf
    if not splitting:
        # The reverse proposal's probability is at most 1, so most merges can be refused unscored.
        _unite(kernel, chain, i, j, others)
        halves = cluster_at(chain, first), cluster_at(chain, second)
        lowest = hurdle + log_open[n_clusters - 1] + _gain(kernel, chain, *halves, trial[:, UNION])
        if lowest > 0:
            return
    log_proposal = _allocate(kernel, chain, i, j, others, lowest, rng)

    if splitting:
        gain = _gain(kernel, chain, trial[:, FIRST], trial[:, SECOND], cluster_at(chain, first))
        if log_open[n_clusters] + gain - log_proposal > hurdle:
            _split(kernel, chain, j, others)
    elif log_proposal > lowest:
        _merge(kernel, chain, i, j, others)


@inlined
def _list_mates(chain: Chain, i: int, j: int) -> int:
    labels, found = chain.labels, 0
    first, second = labels[i], labels[j]
    for row in range(len(labels)):
        chain.members[np.uintp(found)] = row
        found += ((labels[row] == first) | (labels[row] == second)) & (row != i) & (row != j)
    return found


@subroutine
def _gain(kernel: Kernel, chain: Chain, first: Floats, second: Floats, union: Floats) -> float:
    """The log posterior odds of two clusters against their union, but for V."""
    total = -kernel.log_normaliser(chain.empty)
    for cluster, sign in ((first, 1.0), (second, 1.0), (union, -1.0)):
        cohesion = chain.seating.log_cohesion[int(cluster[SIZE])]
        total += sign * (cohesion + kernel.log_normaliser(cluster))
    return total


@inlined
def _unite(kernel: Kernel, chain: Chain, i: int, j: int, others: Ints) -> None:
    """Put the union in the trial block, by adding the smaller cluster's rows to the larger."""
    labels, union = chain.labels, chain.trial[:, UNION]
    if cluster_at(chain, labels[i])[SIZE] < cluster_at(chain, labels[j])[SIZE]:
        i, j = j, i
    copy_cluster(union, cluster_at(chain, labels[i]))
    shift(kernel, union, chain.rows[j], 1.0)
    for row in others:
        if labels[row] == labels[j]:
            shift(kernel, union, chain.rows[row], 1.0)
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
    the log probability is below ``lowest``.
    """
    trial, labels, log_join = chain.trial, chain.labels, chain.seating.log_join
    for side, anchor in ((FIRST, i), (SECOND, j)):
        copy_cluster(trial[:, side], chain.empty)
        shift(kernel, trial[:, side], chain.rows[anchor], 1.0)
        kernel.refresh(trial[:, side])

    log_probability, normalisers = 0.0, 1.0
    for step in range(len(others)):
        pick = step + random_index(len(others) - step, rng)
        row = others[pick]
        others[pick], others[step] = others[step], row

        scores = kernel.log_predictive(trial, chain.rows[row], lanes.splat(0.0))
        log_odds = lanes.lane(scores, SECOND) - lanes.lane(scores, FIRST)
        log_odds += log_join[int(trial[SIZE, SECOND])] - log_join[int(trial[SIZE, FIRST])]
        likelier, normaliser = log_odds > 0, 1 + np.exp(-abs(log_odds))
        if labels[i] == labels[j]:
            second = likelier ^ (rng.random() * normaliser > 1)
        else:
            second = labels[row] == labels[j]
        chain.sides[step] = second
        shift(kernel, trial[:, np.uintp(second)], chain.rows[row], 1.0)
        kernel.refresh(trial[:, np.uintp(second)])

        log_probability -= abs(log_odds) * (second != likelier)
        normalisers *= normaliser
        if normalisers > 1e3:
            log_probability, normalisers = log_probability - np.log(normalisers), 1.0
        if log_probability < lowest:
            break
    return log_probability - np.log(normalisers)


@subroutine
def _split(kernel: Kernel, chain: Chain, j: int, others: Ints) -> None:
    old, new = np.intp(chain.labels[j]), chain.counts[VACANCY]
    chain.labels[j] = new
    for step in range(len(others)):
        chain.labels[others[step]] = new if chain.sides[step] else old
    for slot, side in ((old, FIRST), (new, SECOND)):
        copy_cluster(cluster_at(chain, slot), chain.trial[:, side])
        settle(kernel, chain, slot)
    chain.counts[CLUSTERS] += 1
    find_vacancy(chain)


@subroutine
def _merge(kernel: Kernel, chain: Chain, i: int, j: int, others: Ints) -> None:
    kept, closed = min(chain.labels[i], chain.labels[j]), max(chain.labels[i], chain.labels[j])
    chain.labels[i] = chain.labels[j] = kept
    for row in others:
        chain.labels[row] = kept
    copy_cluster(cluster_at(chain, kept), chain.trial[:, UNION])
    settle(kernel, chain, kept)
    close(chain, closed)
