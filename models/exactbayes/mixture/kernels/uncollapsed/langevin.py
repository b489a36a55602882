"""A Langevin move on overlapping clusters, with labels summed out as ``marginal.py`` says."""

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics import lanes
from ...._numerics.compile import compiled_lean, inlined, subroutine
from ...._numerics.lanes import WIDTH
from ...clusters.store import SLOTS
from ..collapsed.seating import Seating
from ..collapsed.split_merge import SplitMergeScratch
from .components import (
    EXTRA,
    FREE,
    TO_OWN,
    JointBase,
    add_points,
    cholesky,
    draw_owners,
    draw_whitener,
    log_determinant,
    misfit,
    put_prior,
    weigh,
)
from .marginal import batches_for, lay_out, neighbour_of, pin, relabel, uniform_in

#: A Langevin move takes the clusters of a row and of so many neighbours, up to so many clusters.
_NEIGHBOURS, _MOST_CLUSTERS = 7, 4
#: The range of a proposal's correlation with the present point, were the posterior Normal.
_CORRELATIONS = -0.2, 0.8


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
        seeds[at] = neighbour_of(rows, seeds[0], base, rng) if at else int(len(rows) * rng.random())
        if places[labels[seeds[at]]] == FREE and count < _MOST_CLUSTERS:
            places[labels[seeds[at]]], slots[count] = count, labels[seeds[at]]
            count += 1
    if count == 1:
        return False
    origin, length, every = rows[seeds[0]], count * size * (size + 1) // 2, 1
    points = np.empty((batches_for(seating, slots[:count]), size + EXTRA, WIDTH))
    while len(points) * WIDTH >= 2 * every * length * rows_a_parameter:
        every *= 2
    pin(pinned, seeds, TO_OWN)
    sample = lay_out(seating, scratch, slots[:count], pinned, origin, every, points), every
    pin(pinned, seeds, 0)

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
    correlation = uniform_in(_CORRELATIONS, rng)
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
    relabel(seating, scratch, points, slots)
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
