"""The sum over all partitions, as a sum over subsets. A subset is the bits of a whole number."""

import numpy as np

from .. import _lanes as lanes
from .._compile import compiled, inlined
from .._lanes import WIDTH
from .._lanes_math import exp, log
from .._types import Floats, Ints
from .kernels.interface import Kernel
from .sampler.state import aligned_zeros, copy_cluster, shift

#: Stands for log 0, so that a difference of two is a number.
_LOG_ZERO = -1e300
#: Subsets that differ only in their first seven rows are summed together, and stay in the cache.
_TILE = 128


def subset_sizes(n: int) -> Ints:
    return np.bitwise_count(np.arange(2**n)).astype(np.int64)


@compiled
def absorb_subsets(kernel: Kernel, rows: Floats, work: Floats, clusters: Floats) -> Floats:
    """Fill in each subset's cluster from the empty one at 0, and return their log normalisers."""
    normalisers, newest = np.empty(len(clusters)), -1
    for subset in range(len(clusters)):
        newest += subset == 1 << (newest + 1)
        earlier = clusters[subset ^ (1 << newest) if subset else 0]
        for field in range(len(earlier)):
            work[field] = earlier[field]
        if subset:
            shift(kernel, work, rows[newest], 1.0)
        kernel.refresh(work)
        copy_cluster(clusters[subset], work)
        normalisers[subset] = kernel.log_normaliser(work)
    return normalisers


def sum_over_partitions(log_weights: Floats, n: int) -> Floats:
    """log Zₖ(U) at [U, k]: the sum of ∏ w(block) over the partitions of U into k blocks.

    Zₖ₊₁(U) = Σ w(B) Zₖ(U∖B) over the blocks B that hold U's last row. So the subsets that end in a
    given row are a convolution of those that end before it.
    """
    sums = np.full((2**n, n + WIDTH), _LOG_ZERO)
    sums[0, 0] = 0.0
    for last in range(n):
        count, ending_here = 2**last, slice(2**last, 2 ** (last + 1))
        earlier, found = aligned_zeros(count, WIDTH), aligned_zeros(count, WIDTH)
        for k in range(0, last + 1, WIDTH):
            earlier[:] = sums[:count, k : k + WIDTH]
            for start in range(0, count, _TILE):
                _convolve(log_weights[ending_here], earlier, start, found[start : start + _TILE])
            sums[ending_here, k + 1 : k + 1 + WIDTH] = found
    return sums[:, : n + 1]


@compiled
def _convolve(log_weights: Floats, earlier: Floats, start: int, found: Floats) -> None:
    """log Σ weights[U∖R] × earlier[R] over R ⊆ U, for the tile of subsets U from ``start``.

    The terms span far more than a double does, so a first pass finds each sum's largest.
    """
    size = len(found)
    peaks = np.full((size, WIDTH), _LOG_ZERO)
    found[:] = 0
    for adding in (False, True):
        tile = 0
        while True:
            tile = (tile - 1) & start  # steps down through the subsets of start, and ends at 0
            weights, rests = log_weights[start ^ tile :], earlier[tile:]
            if lanes.largest(lanes.load(rests, size - 1)) > _LOG_ZERO / 2:
                for subset in range(size):
                    _gather(weights, rests, subset, adding, peaks, found)
            if tile == 0:
                break
    for subset in range(size):
        lanes.store(found, subset, lanes.load(peaks, subset) + log(lanes.load(found, subset)))


@inlined
def _gather(
    weights: Floats, rests: Floats, subset: int, adding: bool, peaks: Floats, totals: Floats
) -> None:
    peak, total, rest = lanes.load(peaks, subset), lanes.load(totals, subset), 0
    while True:
        rest = (rest - 1) & subset
        terms = lanes.load(rests, rest) + weights[np.uintp(subset ^ rest)]
        if adding:
            total += exp(terms - peak)
        else:
            peak = lanes.maximum(peak, terms)
        if rest == 0:
            break
    lanes.store(peaks, subset, peak)
    lanes.store(totals, subset, total)


@compiled
def weigh_counts(sums: Floats, log_factors: Floats) -> Floats:
    """log Σₖ factors[k] Zₖ(U), for every subset U."""
    totals = np.empty(len(sums))
    for subset in range(len(sums)):
        peak, total = _LOG_ZERO, 0.0
        for k in range(len(log_factors)):
            peak = max(peak, sums[subset, k] + log_factors[k])
        for k in range(len(log_factors)):
            total += np.exp(sums[subset, k] + log_factors[k] - peak)
        totals[subset] = peak + np.log(total)
    return totals
