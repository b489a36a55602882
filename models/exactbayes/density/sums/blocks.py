"""Rows in blocks of near neighbours, laid out to be summed eight at a time, in any dimension.

A sum skips a block when the box around it shows that it cannot matter.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from scipy import special

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import inlined
from ..._numerics.lanes import WIDTH

BLOCK = 256


class BlockedPoints(NamedTuple):
    """Row i adds ``heights[i] * profile((x - row) / (widths * stretches[i]))``."""

    #: Flat, in the order (block, column, row).
    coordinates: Floats
    log_heights: Floats
    heights: Floats
    stretches: Floats
    #: −1 / (2 stretch²)
    sharpness: Floats
    #: Corners of each block's box: flat, in the order (column, block), padded to whole lanes.
    low: Floats
    high: Floats
    #: Of each block: the log of its heights' sum, and its largest stretch.
    log_totals: Floats
    widest: Floats
    #: One a column, and their reciprocals.
    widths: Floats
    scales: Floats


def arrange(
    rows: Floats, widths: Floats, log_heights: Floats, stretches: Floats, order: Ints
) -> BlockedPoints:
    """``order`` comes from ``neighbours_together``."""
    padded = np.pad(order, (0, -len(order) % BLOCK), mode="edge")
    log_heights, stretches = log_heights[padded], stretches[padded]
    log_heights[len(order) :] = -np.inf
    cube = rows.take(padded, axis=0).reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1).copy()
    spare = ((0, 0), (0, -len(cube) % WIDTH))
    return BlockedPoints(
        coordinates=aligned(cube.ravel()),
        log_heights=aligned(log_heights),
        heights=np.exp(log_heights),
        stretches=stretches,
        sharpness=aligned(-0.5 / stretches**2),
        low=np.pad(cube.min(axis=2).T, spare).ravel(),
        high=np.pad(cube.max(axis=2).T, spare).ravel(),
        log_totals=special.logsumexp(log_heights.reshape(-1, BLOCK), axis=1),
        widest=stretches.reshape(-1, BLOCK).max(axis=1),
        widths=widths,
        scales=1 / widths,
    )


def aligned(values: Floats) -> Floats:
    copy = on_cache_line(np.empty(len(values) + WIDTH))
    copy[:] = values
    return copy


@numba.extending.register_jitable  # type: ignore[untyped-decorator]
def on_cache_line(space: Floats) -> Floats:
    """All but eight numbers of ``space``, placed so that no load or store spans two lines."""
    start = -np.int64(space.ctypes.data // 8) % WIDTH
    return space[start : start + len(space) - WIDTH]


def neighbours_together(rows: Floats, widths: Floats) -> Ints:
    """The order of a k-d tree whose leaves are whole blocks."""
    if rows.shape[1] == 1:
        return np.argsort(rows[:, 0])
    order, columns = np.arange(len(rows)), np.ascontiguousarray(rows.T)
    parts = [order]
    while parts:
        part = parts.pop()
        if len(part) > BLOCK:
            glimpse = columns[:, part[:: len(part) // 64]]
            longest = columns[np.argmax(np.ptp(glimpse, axis=1) / widths)]
            half = math.ceil(len(part) / BLOCK) // 2 * BLOCK
            part[:] = part[np.argpartition(longest[part], half)]
            parts += [part[:half], part[half:]]

    # Three more cuts, in all whole blocks at once, make each eight rows neighbours too.
    for size in (BLOCK, BLOCK // 4, BLOCK // 16):
        level = order[: len(order) // BLOCK * BLOCK].reshape(-1, size)
        glimpse = rows.take(level[:, :: size // 8].T, axis=0)
        longest = np.argmax(np.ptp(glimpse, axis=0) / widths, axis=1)
        keys = columns.take(longest[:, None] * len(rows) + level)
        level[:] = np.take_along_axis(level, np.argsort(keys), axis=1)
    return order


@inlined
def distances_to_boxes(blocks: BlockedPoints, point: Floats, out: Floats) -> None:
    """From the point to each block's box, in bandwidths."""
    count = len(blocks.low) // len(point)
    for column in range(len(point)):
        x, scale = point[column], blocks.scales[column]
        for block in range(0, count, WIDTH):
            below = lanes.load(blocks.low, column * count + block) - x
            above = x - lanes.load(blocks.high, column * count + block)
            gap = lanes.maximum(lanes.maximum(below, above), 0.0) * scale
            lanes.store(out, block, gap * gap + lanes.load(out, block) if column else gap * gap)


@inlined
def squared_distances(blocks: BlockedPoints, point: Floats, block: int, out: Floats) -> None:
    # Four sums at a time stay in registers, and do not wait for each other.
    for row in range(0, BLOCK, 4 * WIDTH):
        a = b = c = d = lanes.splat(0.0)
        for column in range(len(point)):
            x, scale = point[column], blocks.scales[column]
            start = (block * len(point) + column) * BLOCK + row
            a += _squared_gap(blocks.coordinates, start, x, scale)
            b += _squared_gap(blocks.coordinates, start + WIDTH, x, scale)
            c += _squared_gap(blocks.coordinates, start + 2 * WIDTH, x, scale)
            d += _squared_gap(blocks.coordinates, start + 3 * WIDTH, x, scale)
        lanes.store(out, row, a)
        lanes.store(out, row + WIDTH, b)
        lanes.store(out, row + 2 * WIDTH, c)
        lanes.store(out, row + 3 * WIDTH, d)


@inlined
def _squared_gap(coordinates: Floats, start: int, x: float, scale: float) -> lanes.Lanes:
    # Subtracting before scaling keeps every digit, wherever the data lie.
    gap = (lanes.load(coordinates, start) - x) * scale
    return gap * gap
