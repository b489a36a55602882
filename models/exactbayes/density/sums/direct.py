"""Direct sums in any dimension. The box and Epanechnikov's kernel end, and no term is left out.

A Gaussian sum has a relative error under 2e-11, however far the point.

A term's log is a quadratic in the point. Expanded about a block's centre it takes a third of the
arithmetic, but loses digits as the square of the block's radius. So only narrow blocks do that.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import compiled, inlined
from ..._numerics.lanes import WIDTH, Lanes
from .blocks import (
    BLOCK,
    BlockedPoints,
    aligned,
    distances_to_boxes,
    on_cache_line,
    squared_distances,
)

#: All the skipped blocks together add less than this share to a sum.
_NEGLIGIBLE = 1e-11
#: In bandwidths, of a narrow block.
_LARGEST_RADIUS = 30
#: How many points visit a block while it is in the cache.
_BATCH = 32

#: The coefficients of 2^r for |r| ≤ ½, to a relative 2e-12.
_POWER_OF_TWO = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 8, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)
#: Adding this rounds to a whole number, and leaves it with the exponent's bias in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023


class Quadratics(NamedTuple):
    """At t bandwidths from its block's centre, a row's log term is a + b·t + c|t|²."""

    #: Flat, in the order (block, coefficient, row). The coefficients are a, each b, and c.
    coefficients: Floats
    centres: Floats
    narrow: Ints


def expand(blocks: BlockedPoints) -> Quadratics:
    cube = blocks.coordinates.reshape(-1, len(blocks.widths), BLOCK)
    centres = cube.min(axis=2) / 2 + cube.max(axis=2) / 2
    c = blocks.sharpness.reshape(-1, 1, BLOCK)
    with np.errstate(over="ignore"):  # only in a block that is not narrow
        offsets = (cube - centres[..., None]) * blocks.scales[:, None]
        falls = c * np.square(offsets).sum(axis=1, keepdims=True)
        a, b = blocks.log_heights.reshape(c.shape) + falls, -2 * c * offsets
    narrow = falls.min(axis=(1, 2)) >= -(_LARGEST_RADIUS**2) / 2
    return Quadratics(aligned(np.hstack([a, b, c]).ravel()), centres, narrow.astype(int))


@compiled
def gaussian_log_sums(
    blocks: BlockedPoints, quadratics: Quadratics, points: Floats, left_out: Ints, out: Floats
) -> None:
    """The log of each point's sum, without the row at its ``left_out`` (−1 for none)."""
    count = len(blocks.widest)
    terms, offset = on_cache_line(np.empty(BLOCK + WIDTH)), np.empty(points.shape[1] + 1)
    ceilings, best = np.empty((_BATCH, count + WIDTH)), np.empty(_BATCH, np.int64)
    # Each sum is exp(shift) × total, and a block that cannot reach exp(floor) is skipped.
    shift, total, floor = np.empty(_BATCH), np.empty(_BATCH), np.empty(_BATCH)
    for first in range(0, len(points), _BATCH):
        size = min(_BATCH, len(points) - first)
        for i in range(size):
            best[i] = _log_ceilings(blocks, points[first + i], ceilings[i])
            shift[i], total[i], floor[i] = -math.inf, 0.0, -math.inf

        # Each point starts with its best block, which lets it skip most others.
        for turn in range(-1, count):
            for i in range(size):
                block = best[i] if turn < 0 else turn
                if turn == best[i] or ceilings[i, block] <= floor[i]:
                    continue
                if quadratics.narrow[block]:
                    _expanded_terms(blocks, quadratics, points[first + i], block, offset, terms)
                else:
                    _plain_terms(blocks, points[first + i], block, terms)
                if left_out[first + i] // BLOCK == block:
                    terms[left_out[first + i] % BLOCK] = -math.inf
                kept, peak = _sift(terms, floor[i] - math.log(BLOCK))
                if peak > shift[i]:
                    shift[i], total[i] = peak, total[i] * math.exp(shift[i] - peak)
                before, total[i] = total[i], total[i] + _sum_of_exps(terms, kept, shift[i])
                if total[i] > 1.1 * before:
                    floor[i] = shift[i] + math.log(total[i] * _NEGLIGIBLE / count)
        for i in range(size):
            out[first + i] = shift[i] + math.log(total[i])


@inlined
def _log_ceilings(blocks: BlockedPoints, point: Floats, out: Floats) -> int:
    """The most that each block can add. Returns the block with the highest."""
    distances_to_boxes(blocks, point, out)
    best = 0
    for block in range(len(blocks.widest)):
        out[block] = blocks.log_totals[block] - 0.5 * out[block] / blocks.widest[block] ** 2
        best = block if out[block] > out[best] else best
    return best


@inlined
def _plain_terms(blocks: BlockedPoints, point: Floats, block: int, out: Floats) -> None:
    squared_distances(blocks, point, block, out)
    for row in range(0, BLOCK, WIDTH):
        fall = lanes.load(out, row) * lanes.load(blocks.sharpness, block * BLOCK + row)
        lanes.store(out, row, lanes.load(blocks.log_heights, block * BLOCK + row) + fall)


@inlined
def _expanded_terms(
    blocks: BlockedPoints, quadratics: Quadratics, point: Floats, block: int, t: Floats, out: Floats
) -> None:
    """``t`` is room for the point's offset from the centre, and its square."""
    t[-1] = 0.0
    for column in range(len(point)):
        t[column] = (point[column] - quadratics.centres[block, column]) * blocks.scales[column]
        t[-1] += t[column] ** 2
    table = quadratics.coefficients
    for row in range(0, BLOCK, 4 * WIDTH):
        at = block * (len(t) + 1) * BLOCK + row
        a, b = lanes.load(table, at), lanes.load(table, at + WIDTH)
        c, d = lanes.load(table, at + 2 * WIDTH), lanes.load(table, at + 3 * WIDTH)
        for factor in t:
            at += BLOCK
            a += factor * lanes.load(table, at)
            b += factor * lanes.load(table, at + WIDTH)
            c += factor * lanes.load(table, at + 2 * WIDTH)
            d += factor * lanes.load(table, at + 3 * WIDTH)
        lanes.store(out, row, a)
        lanes.store(out, row + WIDTH, b)
        lanes.store(out, row + 2 * WIDTH, c)
        lanes.store(out, row + 3 * WIDTH, d)


@inlined
def _sift(terms: Floats, floor: float) -> tuple[int, float]:
    """Move to the front each eight that reach above ``floor``. Returns how many, and the peak."""
    kept, peak = 0, lanes.splat(-math.inf)
    for row in range(0, BLOCK, WIDTH):
        eight = lanes.load(terms, row)
        lanes.store(terms, kept, eight)
        kept += WIDTH * (lanes.count(eight > floor) > 0)
        peak = lanes.maximum(peak, eight)
    return kept, lanes.largest(peak)


@inlined
def _sum_of_exps(terms: Floats, count: int, shift: float) -> float:
    total = lanes.splat(0.0)
    for row in range(0, count, WIDTH):
        total += _quick_exp(lanes.load(terms, row) - shift)
    return lanes.total(total)


@inlined
def _quick_exp(x: Lanes) -> Lanes:
    """For x ≤ 0. It gives up four digits, and the far tail, for half the work."""
    x = lanes.maximum(x, -700.0)
    rounded = x * (1 / math.log(2.0)) + _ROUNDER
    r = x * (1 / math.log(2.0)) - (rounded - _ROUNDER)
    c, r2 = _POWER_OF_TWO, r * r
    even = c[0] + r2 * (c[2] + r2 * (c[4] + r2 * (c[6] + r2 * c[8])))
    odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * c[7]))
    return (even + r * odd) * lanes.bits_to_exponent(rounded)


@compiled
def compact_log_sums(blocks: BlockedPoints, points: Floats, box: bool, out: Floats) -> None:
    """The log of each point's sum, for the box kernel or else Epanechnikov's."""
    gaps, terms = np.empty(len(blocks.widest) + WIDTH), on_cache_line(np.empty(BLOCK + WIDTH))
    squared_reach = (points.shape[1] / 4 if box else 1.0) * (1 + 1e-9)
    for i in range(len(points)):
        distances_to_boxes(blocks, points[i], gaps)
        total = lanes.splat(0.0)
        for block in range(len(blocks.widest)):
            if gaps[block] > squared_reach * blocks.widest[block] ** 2:
                continue
            if box:
                _box_profile(blocks, points[i], block, terms)
            else:
                _epanechnikov_profile(blocks, points[i], block, terms)
            for row in range(0, BLOCK, WIDTH):
                total += lanes.load(terms, row) * lanes.load(blocks.heights, block * BLOCK + row)
        out[i] = math.log(lanes.total(total))


@inlined
def _epanechnikov_profile(blocks: BlockedPoints, point: Floats, block: int, out: Floats) -> None:
    squared_distances(blocks, point, block, out)
    for row in range(0, BLOCK, WIDTH):
        fall = lanes.load(out, row) * lanes.load(blocks.sharpness, block * BLOCK + row)
        lanes.store(out, row, lanes.maximum(1.0 + 2.0 * fall, 0.0))


@inlined
def _box_profile(blocks: BlockedPoints, point: Floats, block: int, out: Floats) -> None:
    # Compared in the data's units, so that a row exactly on the edge is always inside.
    for column in range(len(point)):
        x = point[column]
        half = blocks.widths[column] / 2
        start = (block * len(point) + column) * BLOCK
        for row in range(0, BLOCK, WIDTH):
            gap = lanes.load(blocks.coordinates, start + row) - x
            edge = lanes.load(blocks.stretches, block * BLOCK + row) * half
            inside = lanes.maximum(gap, 0.0 - gap) <= edge
            lanes.store(out, row, inside * lanes.load(out, row) if column else inside)
