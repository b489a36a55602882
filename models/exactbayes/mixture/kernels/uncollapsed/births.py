"""The birth or death of a cluster, with labels summed out as ``marginal.py`` says."""

import math

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics.compile import compiled_lean, inlined, subroutine
from ...._numerics.lanes import WIDTH
from ...clusters.arithmetic import LOG_2_PI
from ...clusters.store import CLUSTERS, SLOTS, close_slot, open_slot
from ..collapsed.seating import Seating, is_crowded
from ..collapsed.split_merge import SplitMergeScratch
from .components import (
    EXTRA,
    TO_NEXT,
    TO_OWN,
    JointBase,
    add_points,
    cholesky,
    draw_owners,
    draw_whitener,
    invert,
    log_determinant,
    log_likelihood,
    misfit,
    put_prior,
)
from .marginal import batches_for, lay_out, neighbour_of, pin, relabel, uniform_in

#: For a birth or a death, every so many rows is pinned, and a new cluster has about so many. That
#: step is a power of the number of rows, in this range: from 45 to 1,260 among 100,000.
_STEP_POWERS = 0.33, 0.62
_PARENT, _CHILD = range(2)


@compiled_lean
def birth_or_death(
    base: JointBase,
    seating: Seating,
    scratch: SplitMergeScratch,
    pinned: Ints,
    rng: np.random.Generator,
) -> bool:
    """Split a child from a parent cluster, or merge it back, keeping their pooled moments.

    So the density hardly changes, however many rows the child has (Richardson and Green 1997).
    Evenly spaced rows are pinned. The child holds just one of them, its *anchor*, and the parent
    holds a neighbour of that. A new child's share and parameters come from their prior, given the
    pinned rows.
    """
    rows, labels, store, prior, _ = seating
    n, size, discount = len(rows), rows.shape[1] + 1, prior.discount
    step = 1 + int(n ** uniform_in(_STEP_POWERS, rng))
    pins, is_birth = np.arange(int(step * rng.random()), n, step), rng.random() < 0.5
    held, anchors, n_children = np.full(store.counts[SLOTS], 0), np.full(len(pins), 0), 0
    for i in pins:
        held[labels[i]] += 1
    for i in pins:  # list those that are the only one in their cluster, which could then die
        anchors[n_children] = i
        n_children += held[labels[i]] == 1
    if is_crowded(seating) or not (is_birth or n_children):
        return False
    candidates = pins if is_birth else anchors[:n_children]
    anchor = candidates[int(len(candidates) * rng.random())]
    neighbour, origin = neighbour_of(rows, anchor, base, rng), rows[anchor]
    parent, child = labels[neighbour], labels[anchor]
    if neighbour == anchor or (parent == child) != is_birth:
        return False
    if is_birth:  # as they would then be
        held[parent] -= 1
        n_children += (held[parent] == 1) + (held[parent] > 0)
    n_pinned = held[parent] + ((neighbour - pins[0]) % step != 0)

    slots = np.full(2, parent)
    slots[_CHILD] = child
    pin(pinned, pins, TO_OWN)
    pinned[neighbour], pinned[anchor] = TO_OWN, TO_NEXT if is_birth else TO_OWN
    before = slots[: 1 if is_birth else 2]
    points = np.empty((batches_for(seating, before), size + EXTRA, WIDTH))
    lay_out(seating, scratch, before, pinned, origin, 1, points)
    pin(pinned, pins, 0)
    pinned[neighbour] = 0

    # The posteriors of the parent and the child, and the whiteners of those and of their union.
    matrices, whiteners = np.zeros((2, size, size)), np.zeros((3, size, size))
    given, factor, moments = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, size))
    put_prior(base, origin, given)
    for k in range(2):
        put_prior(base, origin, matrices[k])
    matrices[_CHILD, 0, 0] += 1  # the anchor, which is the origin
    log_odds = _log_predictive(base, given, matrices[_CHILD], factor)
    of_parent = add_points(points, _PARENT, matrices[_PARENT])
    if is_birth:
        share = _beta(1 - discount, n_pinned - discount, rng)
        drawn, shares = (2, _CHILD, _PARENT), (1 / (1 - share), -share / (1 - share))
        counts, total = (of_parent, 1), of_parent
    else:
        matrices[_CHILD, 0, 0] -= 1
        counts = of_parent, add_points(points, _CHILD, matrices[_CHILD])
        total = counts[0] + counts[1]
        share = _beta(counts[1] - discount, counts[0] - discount, rng)
        drawn, shares = (_PARENT, _CHILD, 2), (1 - share, share)
    # Two of the three are drawn, and their moments give the third.
    for k in range(2):
        if not draw_whitener(matrices[k], base.df + counts[k], whiteners[drawn[k]], factor, rng):
            return False
        _add_moments(whiteners[drawn[k]], shares[k], factor, moments)
    if not (0 < share < 1 and cholesky(moments, factor)):
        return False
    invert(factor, whiteners[drawn[2]])

    log_weights, white = np.empty(2), np.empty((2 * size, WIDTH))
    log_weights[_PARENT] = np.log1p(-share) + log_determinant(whiteners[_PARENT])
    log_weights[_CHILD] = np.log(share) + log_determinant(whiteners[_CHILD])
    # The two against their union: the parameters' prior, the likelihood, and the Jacobian.
    power, union = base.df + size + 1, whiteners[2]
    log_odds += power * log_determinant(whiteners[_PARENT]) - misfit(whiteners[_PARENT], given)
    log_odds += log_likelihood(points, whiteners[:2], log_weights, white) - log_weights[_CHILD]
    for r in range(1, size):  # the anchor's own density cancels with the child's proposal
        log_odds += whiteners[_CHILD, r, 0] * whiteners[_CHILD, r, 0] / 2
    log_odds += misfit(union, matrices[_PARENT]) - (power + total) * log_determinant(union)
    if not is_birth:
        log_odds += misfit(union, matrices[_CHILD]) - misfit(union, given)
    log_odds += (size - 1) * LOG_2_PI / 2 - (size * (size + 1) / 2 - 1) * np.log1p(-share)
    # The prior on partitions, over the proposal of the share and of the anchor.
    log_odds += prior.log_open[store.counts[CLUSTERS] - 1 + is_birth]
    log_odds += math.lgamma(total - 2 * discount) - math.lgamma(total - discount)
    log_odds += math.lgamma(n_pinned - discount) - math.lgamma(n_pinned + 1 - 2 * discount)
    log_odds += np.log(len(pins) / n_children) - n_pinned * np.log1p(-share)
    if not (log_odds if is_birth else -log_odds) > -rng.standard_exponential():
        return False

    after = np.full(2, parent)
    if is_birth:
        after[_CHILD] = open_slot(store)
        draw_owners(points, whiteners[:2], log_weights, white, rng)
    relabel(seating, scratch, points, after)
    if not is_birth:
        close_slot(store, child)
    return True


@subroutine
def _log_predictive(base: JointBase, prior: Floats, posterior: Floats, factor: Floats) -> float:
    """Of the one row that the posterior has seen. It is NaN if rounding would spoil it."""
    width, df = len(prior) - 1, base.df
    total = math.lgamma((df + 1) / 2) - math.lgamma((df + 1 - width) / 2)
    total -= width / 2 * np.log(np.pi * (1 + 1 / base.kappa))
    for matrix, power in ((prior, df), (posterior, -df - 1)):
        total += power * log_determinant(factor) if cholesky(matrix, factor) else np.nan
    return total


@subroutine
def _add_moments(whitener: Floats, weight: float, factor: Floats, moments: Floats) -> None:
    invert(whitener, factor)
    for r in range(len(moments)):
        for j in range(r + 1):
            for t in range(j + 1):
                moments[r, j] += weight * factor[r, t] * factor[j, t]


@inlined
def _beta(first: float, second: float, rng: np.random.Generator) -> float:
    part = rng.standard_gamma(first)
    return part / (part + rng.standard_gamma(second))
