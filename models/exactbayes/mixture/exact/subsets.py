"""The sum over all partitions, as a sum over subsets. A subset is the bits of a whole number."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import compiled, inlined
from ..._numerics.lanes import WIDTH, aligned_zeros
from ..._numerics.lanes_math import log, two_to
from ..clusters.interface import CompiledFamily
from ..clusters.store import add_row, copy_cluster

#: Stands for log 0, so that a difference of two is a number.
_LOG_ZERO = -1e300
#: Subsets that differ only in their first seven rows are summed together, and stay in the cache.
_TILE = 128


def subset_sizes(n: int) -> Ints:
    return np.bitwise_count(np.arange(2**n)).astype(np.int64)


@compiled
def absorb_subsets(family: CompiledFamily, rows: Floats, base: Floats, clusters: Floats) -> Floats:
    """Fill in each subset's size and state, and return their log evidences."""
    # A subset is a smaller one and its own first row. That one is the last of its size to be made.
    by_size, log_evidences = np.empty((len(rows) + 1, len(base))), np.empty(len(clusters))
    row_terms, size = np.zeros(len(rows) + 1), 0
    copy_cluster(by_size[0], base)
    copy_cluster(clusters[0], base)
    log_evidences[0] = 0
    for subset in range(1, len(clusters)):
        first = 0
        while not subset >> first & 1:
            first += 1
        size += 1 - first
        copy_cluster(by_size[size], by_size[size - 1])
        add_row(family, by_size[size], rows[first], 1.0)
        copy_cluster(clusters[subset], by_size[size])
        row_terms[size] = row_terms[size - 1] + family.log_row_term(rows[first])
        log_evidences[subset] = family.log_evidence(by_size[size], base) + row_terms[size]
    return log_evidences


def sum_over_partitions(log_weights: Floats, n: int) -> Floats:
    """log Zₖ(U) at [U, k]: the sum of ∏ w(block) over the partitions of U into k blocks.

    Zₖ₊₁(U) = Σ w(B) Zₖ(U∖B) over the blocks B that hold U's last row. So the subsets that end in a
    given row are a convolution of those that end before it.
    """
    sums = np.full((2**n, n + WIDTH), _LOG_ZERO)
    sums[0, 0] = 0.0
    for last in range(n):
        count, ending_here = 2**last, slice(2**last, 2 ** (last + 1))
        weights, found = _wide(log_weights[ending_here]), aligned_zeros(count, WIDTH)
        for k in range(0, last + 1, WIDTH):
            earlier = _wide(sums[:count, k : k + WIDTH])
            for start in range(0, count, _TILE):
                _convolve(weights, earlier, start, found[start : start + _TILE])
            sums[ending_here, k + 1 : k + 1 + WIDTH] = found
    return sums[:, : n + 1]


class _Wide(NamedTuple):
    """Numbers as fraction × 2^power. They have the range of logarithms, and add without an exp."""

    fractions: Floats
    powers: Floats


def _wide(logs: Floats) -> _Wide:
    fractions, powers = np.modf(logs / np.log(2))
    return _Wide(np.exp2(fractions), powers)


@compiled
def _convolve(weights: _Wide, earlier: _Wide, start: int, found: Floats) -> None:
    """log Σ weights[U∖R] × earlier[R] over R ⊆ U, for the tile of subsets U from ``start``.

    A first pass finds each sum's largest power, and a second adds the terms up on that scale.
    """
    size = len(found)
    peaks = np.full((size, WIDTH), _LOG_ZERO)
    found[:] = 0
    for adding in (False, True):
        tile = 0
        while True:
            tile = (tile - 1) & start  # steps down through the subsets of start, and ends at 0
            if lanes.largest(lanes.load(earlier.powers, tile + size - 1)) > _LOG_ZERO / 2:
                for subset in range(size):
                    _gather(weights, earlier, start + subset, tile, subset, adding, peaks, found)
            if tile == 0:
                break
    for subset in range(size):
        logs = lanes.load(peaks, subset) * np.log(2) + log(lanes.load(found, subset))
        lanes.store(found, subset, logs)


@inlined
def _gather(
    weights: _Wide,
    earlier: _Wide,
    whole: int,
    tile: int,
    subset: int,
    adding: bool,
    peaks: Floats,
    totals: Floats,
) -> None:
    """The terms of one subset, ``whole``, whose R lies in one tile."""
    peak, total, within = lanes.load(peaks, subset), lanes.load(totals, subset), 0
    while True:
        within = (within - 1) & subset
        rest, block = tile + within, np.uintp(whole - tile - within)
        powers = lanes.load(earlier.powers, rest) + weights.powers[block]
        if adding:
            scale = two_to(lanes.maximum(powers - peak, -1000.0))
            total += lanes.load(earlier.fractions, rest) * weights.fractions[block] * scale
        else:
            peak = lanes.maximum(peak, powers)
        if within == 0:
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


def draw_partitions(log_weights: Floats, n_clusters: Ints, rng: np.random.Generator) -> Ints:
    """Labels (draw, row), in order of first appearance, with the given numbers of clusters.

    When the rows U are left for k clusters, the one that holds their first row is B with the
    chance w(B) Zₖ₋₁(U∖B) / Zₖ(U). ``log_weights`` is log w, by subset.
    """
    n = len(log_weights).bit_length() - 1
    sums, bits = sum_over_partitions(log_weights, n), 1 << np.arange(n)
    labels, left = np.zeros((len(n_clusters), n), dtype=int), np.full(len(n_clusters), 2**n - 1)
    for label in range(n_clusters.max()):
        alike = pd.DataFrame({"rows": left, "others": n_clusters - label - 1}).groupby(
            ["rows", "others"]
        )
        for (rows, others), draws in alike.indices.items():
            if others < 0:
                continue
            blocks = _holding_first(bits[rows & bits > 0]) if others else np.array([rows])
            chances = special.softmax(log_weights[blocks] + sums[rows - blocks, others])
            chosen = rng.choice(blocks, len(draws), p=chances)
            labels[draws] += label * (chosen[:, None] & bits > 0)
            left[draws] -= chosen
    return labels


def _holding_first(bits: Ints) -> Ints:
    subsets = bits[:1]
    for bit in bits[1:]:
        subsets = np.append(subsets, subsets + bit)
    return subsets
