"""Moves on a few overlapping Normal clusters, with their rows' labels summed out.

Given its labels, a cluster of s rows can change by only about √s rows in a sweep, however little
the data say of its size. So each move here draws some clusters' weights and parameters, forgets
which of them holds which row, moves them by Metropolis, and then draws the labels afresh. A few
rows are *pinned* where they are, so that no cluster empties. Which rows those are depends on no
label, and so the choice of clusters can be reversed.

The moves keep the labels and the clusters' sizes up to date, but not their statistics. ``pinned``
has room to mark each row, and is zero between moves.
"""

import math
from typing import Any

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics import lanes
from ...._numerics.compile import compiled_lean, inlined, subroutine
from ...._numerics.lanes import WIDTH
from ...clusters.arithmetic import LOG_2_PI
from ...clusters.interface import SIZE
from ...clusters.store import CLUSTERS, EMPTY, SLOTS, close_slot, open_slot, size_at
from ..collapsed.seating import Seating, is_crowded
from ..collapsed.split_merge import SplitMergeScratch, sort_members
from .components import (
    EXTRA,
    FREE,
    OWNER,
    ROW,
    TO_NEXT,
    TO_OWN,
    JointBase,
    add_points,
    cholesky,
    draw_owners,
    draw_whitener,
    gather,
    invert,
    log_determinant,
    log_likelihood,
    misfit,
    put_prior,
    weigh,
)

#: A row's *neighbour* is the nearest of so many random rows.
_CANDIDATES = 64
#: A Langevin move takes the clusters of a row and of so many neighbours, up to so many clusters.
_NEIGHBOURS, _MOST_CLUSTERS = 7, 4
#: The range of a proposal's correlation with the present point, were the posterior Normal.
_CORRELATIONS = -0.2, 0.8
#: For a birth or a death, every so many rows is pinned, and a new cluster has about so many. That
#: step is a power of the number of rows, in this range: from 45 to 1,260 among 100,000.
_STEP_POWERS = 0.33, 0.62
_PARENT, _CHILD = range(2)


@compiled_lean
def langevin_move(
    base: JointBase,
    seating: Seating,
    scratch: SplitMergeScratch,
    pinned: Ints,
    rng: np.random.Generator,
    rows_a_parameter: int,
) -> bool:
    """Move all the weights and parameters of the clusters that meet at a random row.

    The proposal is a share of Newton's step with noise to match, so that it is always accepted if
    the posterior is Normal (Girolami and Calderhead 2011; Cotter, Roberts, Stuart and White 2013).
    A point has a whitener for each cluster, with the logarithm of its weight in the first entry.
    The metric comes from a sample of at least so many ``rows_a_parameter``.
    """
    rows, labels, store, prior, _ = seating
    places, slots = np.full(store.counts[SLOTS], FREE), np.empty(_NEIGHBOURS + 1, np.int64)
    seeds, count, size = np.empty(_NEIGHBOURS + 1, np.int64), 0, rows.shape[1] + 1
    for at in range(len(seeds)):
        seeds[at] = _neighbour(rows, seeds[0], base, rng) if at else int(len(rows) * rng.random())
        if places[labels[seeds[at]]] == FREE and count < _MOST_CLUSTERS:
            places[labels[seeds[at]]], slots[count] = count, labels[seeds[at]]
            count += 1
    if count == 1:
        return False
    origin, length, every = rows[seeds[0]], count * size * (size + 1) // 2, 1
    points = np.empty((_batches(seating, slots[:count]), size + EXTRA, WIDTH))
    while len(points) * WIDTH >= 2 * every * length * rows_a_parameter:
        every *= 2
    _pin(pinned, seeds, TO_OWN)
    sample = _lay_out(seating, scratch, slots[:count], pinned, origin, every, points), every
    _pin(pinned, seeds, 0)

    matrix, factor, given = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, size))
    ends = np.zeros((2, count, size, size))
    put_prior(base, origin, given)
    for k in range(count):
        put_prior(base, origin, matrix)
        held = add_points(points, k, matrix)
        if not draw_whitener(matrix, base.df + held, ends[0, k], factor, rng):
            return False
        ends[0, k, 0, 0] = np.log(rng.standard_gamma(held - prior.discount))

    log_weights, white = np.empty(count), np.empty((count * size, WIDTH))
    sums = np.empty((2 * length + length * (length + 1) // 2, WIDTH))
    metric, gradient, step = np.zeros((length, length)), np.empty(length), np.empty(length)
    correlation = _uniform(_CORRELATIONS, rng)
    spread, log_flows = np.sqrt(1 - correlation * correlation), np.empty(2)
    for end in range(2):
        log_density = _log_prior(ends[end], given, base.df, prior.discount, gradient, metric)
        for k in range(count):
            log_weights[k] = ends[end, k, 0, 0] + log_determinant(ends[end, k])
        log_density += _add_scores(
            points, sample, ends[end], log_weights, white, sums, gradient, metric
        )
        if not (log_density > -np.inf and cholesky(metric, metric)):
            return False
        # With the metric L Lᵀ, the step is L⁻ᵀ ((1 − correlation) L⁻¹ gradient + spread × noise).
        _solve(metric, gradient)
        for r in range(length):
            if end == 0:
                noise = rng.standard_normal()
                gradient[r] = (1 - correlation) * gradient[r] + spread * noise
            else:
                back = 0.0
                for j in range(r, length):
                    back -= metric[j, r] * step[j]
                noise = (back - (1 - correlation) * gradient[r]) / spread
            log_density += np.log(metric[r, r]) - noise * noise / 2
        log_flows[end] = log_density  # of being at this end, and proposing the other
        if end == 0:
            _take_step(metric, gradient, step, ends[0], ends[1])
    if not log_flows[1] - log_flows[0] > -rng.standard_exponential():
        return False
    draw_owners(points, ends[1], log_weights, white, rng)
    _relabel(seating, scratch, points, slots)
    return True


@subroutine
def _log_prior(
    point: Floats, prior: Floats, df: float, discount: float, gradient: Floats, metric: Floats
) -> float:
    """Its gradient, and its part of the metric, are written too."""
    count, size, _ = point.shape
    total, at = 0.0, 0
    for r in range(len(metric)):
        for j in range(r + 1):
            metric[r, j] = 0
    for k in range(count):
        # A cluster of s rows has Γ(s − discount) = ∫ w^(s − discount) e^(−w) d log w.
        weight = np.exp(point[k, 0, 0])
        total -= discount * point[k, 0, 0] + weight + misfit(point[k], prior)
        gradient[at], metric[at, at] = -discount - weight, 1 + abs(discount)
        for r in range(1, size):
            at, power, diagonal = at + r, df - size + r, point[k, r, r]
            for j in range(r + 1):
                gradient[at + j] = 0
                for t in range(r + 1):
                    gradient[at + j] -= prior[max(j, t), min(j, t)] * point[k, r, t]
                for t in range(j + 1):
                    metric[at + j, at + t] = prior[j, t]
            total += power * np.log(diagonal)
            gradient[at + r] += power / diagonal
            metric[at + r, at + r] += abs(power) / (diagonal * diagonal)
        at += size
    return total


@subroutine
def _add_scores(
    points: Floats,
    sample: tuple[int, int],
    point: Floats,
    log_weights: Floats,
    white: Floats,
    sums: Floats,
    gradient: Floats,
    metric: Floats,
) -> float:
    """The log likelihood. The rows' scores join the gradient, and their outer products the metric.

    ``sums`` has a batch's scores, their sums, and the sums of their products.
    """
    (count, size, _), length, total = point.shape, len(gradient), lanes.splat(0.0)
    sampled_batches, every = sample
    for at in range(len(sums)):
        lanes.store(sums, at, lanes.splat(0.0))
    for number in range(len(points)):
        batch, at = points[number], 0
        total += weigh(batch, point, log_weights, white)
        for k in range(count):
            share = lanes.load(white, k * size)
            lanes.store(sums, at, share)
            for r in range(1, size):
                at, pull = at + r, share * lanes.load(white, k * size + r)
                for j in range(r):
                    lanes.store(sums, at + j, 0.0 - pull * lanes.load(batch, j))
                spread = share * (1 / point[k, r, r])
                lanes.store(sums, at + r, spread - pull * lanes.load(batch, r))
            at += size
        for r in range(length):
            lanes.store(sums, length + r, lanes.load(sums, length + r) + lanes.load(sums, r))
        at = 2 * length
        for r in range(length if number < sampled_batches else 0):
            score = lanes.load(sums, r)
            for j in range(r + 1):
                lanes.store(sums, at + j, lanes.load(sums, at + j) + score * lanes.load(sums, j))
            at += r + 1
    at = 2 * length
    for r in range(length):
        gradient[r] += lanes.total(lanes.load(sums, length + r))
        for j in range(r + 1):
            metric[r, j] += every * lanes.total(lanes.load(sums, at + j))
        at += r + 1
    return float(lanes.total(total))


@inlined
def _solve(factor: Floats, vector: Floats) -> None:
    for r in range(len(vector)):
        for j in range(r):
            vector[r] -= factor[r, j] * vector[j]
        vector[r] /= factor[r, r]


@inlined
def _take_step(factor: Floats, white: Floats, step: Floats, here: Floats, there: Floats) -> None:
    for r in range(len(step) - 1, -1, -1):
        step[r] = white[r]
        for j in range(r + 1, len(step)):
            step[r] -= factor[j, r] * step[j]
        step[r] /= factor[r, r]
    at = 0
    for k in range(len(here)):
        for r in range(here.shape[1]):
            for j in range(r + 1):
                there[k, r, j] = here[k, r, j] + step[at]
                at += 1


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
    step = 1 + int(n ** _uniform(_STEP_POWERS, rng))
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
    neighbour, origin = _neighbour(rows, anchor, base, rng), rows[anchor]
    parent, child = labels[neighbour], labels[anchor]
    if neighbour == anchor or (parent == child) != is_birth:
        return False
    if is_birth:  # as they would then be
        held[parent] -= 1
        n_children += (held[parent] == 1) + (held[parent] > 0)
    n_pinned = held[parent] + ((neighbour - pins[0]) % step != 0)

    slots = np.full(2, parent)
    slots[_CHILD] = child
    _pin(pinned, pins, TO_OWN)
    pinned[neighbour], pinned[anchor] = TO_OWN, TO_NEXT if is_birth else TO_OWN
    before = slots[: 1 if is_birth else 2]
    points = np.empty((_batches(seating, before), size + EXTRA, WIDTH))
    _lay_out(seating, scratch, before, pinned, origin, 1, points)
    _pin(pinned, pins, 0)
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
    _relabel(seating, scratch, points, after)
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
def _uniform(ends: tuple[float, float], rng: np.random.Generator) -> float:
    return ends[0] + (ends[1] - ends[0]) * rng.random()


@inlined
def _beta(first: float, second: float, rng: np.random.Generator) -> float:
    part = rng.standard_gamma(first)
    return part / (part + rng.standard_gamma(second))


@subroutine
def _neighbour(rows: Floats, row: int, base: JointBase, rng: np.random.Generator) -> int:
    nearest, least = row, np.inf
    for _ in range(min(_CANDIDATES, len(rows) // 2)):
        other, distance = int(len(rows) * rng.random()), 0.0
        for column in range(rows.shape[1]):
            gap = rows[other, column] - rows[row, column]
            distance += gap * gap / base.scale[column, column]
        if distance < least and other != row:
            nearest, least = other, distance
    return nearest


@inlined
def _pin(pinned: Ints, rows: Ints, value: int) -> None:
    for i in rows:
        pinned[i] = value


@inlined
def _batches(seating: Seating, slots: Ints) -> int:
    """With one to spare, so that no batch holds rows of both the front and the back."""
    total = 0
    for slot in slots:
        total += size_at(seating.store, slot)
    return 1 - (-total // WIDTH)


@subroutine
def _lay_out(
    seating: Seating,
    scratch: SplitMergeScratch,
    slots: Ints,
    pinned: Ints,
    origin: Floats,
    every: int,
    points: Floats,
) -> int:
    """Returns how many batches hold the sample of one row in ``every``."""
    ends = scratch.ends
    room: Any = np.intp(0), len(points) * WIDTH
    sort_members(seating, scratch)
    for place in range(len(slots)):
        members = scratch.members[ends[slots[place] - 1] : ends[slots[place]]]
        room = gather(seating.rows, members, place, pinned, origin, every, points, room)
    for number in range(room[0], room[1]):
        for entry in range(points.shape[1]):
            points[number // WIDTH, entry, number % WIDTH] = 0
    return int(-(-room[0] // WIDTH))


@subroutine
def _relabel(seating: Seating, scratch: SplitMergeScratch, points: Floats, slots: Ints) -> None:
    """Move the rows that were laid out to the slots of their owners."""
    labels, clusters, size = seating.labels, seating.store.clusters, points.shape[1] - EXTRA
    for at in range(len(points)):
        for lane in range(WIDTH):
            if points[at, 0, lane]:
                i = np.uintp(points[at, size + ROW, lane])
                new = slots[np.uintp(points[at, size + OWNER, lane])]
                if new != labels[i]:
                    clusters[labels[i], SIZE] -= 1
                    clusters[new, SIZE] += 1
                    labels[i] = new
    scratch.ends[EMPTY] = 1
