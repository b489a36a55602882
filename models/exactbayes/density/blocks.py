"""Direct sums over the rows, eight terms at a time, in any dimension.

Rows are kept in blocks of near neighbours. A block is skipped when the box around it shows that it
cannot matter: for a Gaussian, all that is skipped is under 1e-13 of the sum, however far the point.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from .. import _lanes as lanes
from .. import _lanes_math as lanes_math
from .._compile import compiled, inlined
from .._lanes import WIDTH
from .._types import Floats, Ints

BLOCK = 256
_NEGLIGIBLE = 1e-13


class Blocks(NamedTuple):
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
) -> Blocks:
    """``order`` comes from ``neighbours_together``."""
    padded = np.pad(order, (0, -len(order) % BLOCK), mode="edge")
    log_heights, stretches = log_heights[padded], stretches[padded]
    log_heights[len(order) :] = -np.inf
    cube = rows[padded].reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1).copy()
    spare = ((0, 0), (0, -len(cube) % WIDTH))
    return Blocks(
        coordinates=_aligned(cube.ravel()),
        log_heights=_aligned(log_heights),
        heights=np.exp(log_heights),
        stretches=stretches,
        sharpness=_aligned(-0.5 / stretches**2),
        low=np.pad(cube.min(axis=2).T, spare).ravel(),
        high=np.pad(cube.max(axis=2).T, spare).ravel(),
        log_totals=np.logaddexp.reduce(log_heights.reshape(-1, BLOCK), axis=1),
        widest=stretches.reshape(-1, BLOCK).max(axis=1),
        widths=widths,
        scales=1 / widths,
    )


def _aligned(values: Floats) -> Floats:
    copy = _on_cache_line(np.empty(len(values) + WIDTH))
    copy[:] = values
    return copy


@numba.extending.register_jitable
def _on_cache_line(space: Floats) -> Floats:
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
    return order


@compiled
def gaussian_log_sums(blocks: Blocks, points: Floats, left_out: Ints, out: Floats) -> None:
    """The log of each point's sum, without the row at its ``left_out`` (−1 for none)."""
    count = len(blocks.widest)
    ceilings, terms = np.empty(count + WIDTH), _on_cache_line(np.empty(BLOCK + WIDTH))
    for i in range(len(points)):
        _distances_to_boxes(blocks, points[i], ceilings)
        best = 0
        for block in range(count):
            fall = 0.5 * ceilings[block] / blocks.widest[block] ** 2
            ceilings[block] = blocks.log_totals[block] - fall
            best = block if ceilings[block] > ceilings[best] else best

        # The sum is exp(shift) × total. Starting at the best block lets most others be skipped.
        shift, total, floor = -math.inf, 0.0, -math.inf
        for turn in range(best, best + count):
            block = turn if turn < count else turn - count
            if ceilings[block] <= floor:
                continue
            peak = _log_terms(blocks, points[i], block, left_out[i], terms)
            if peak <= floor - math.log(BLOCK):
                continue
            if peak > shift:
                shift, total = peak, total * math.exp(shift - peak)
            added = lanes.splat(0.0)
            for row in range(0, BLOCK, WIDTH):
                added += lanes_math.exp(lanes.load(terms, row) - shift)
            total += lanes.total(added)
            floor = shift + math.log(total * _NEGLIGIBLE / count)
        out[i] = shift + math.log(total)


@compiled
def compact_log_sums(blocks: Blocks, points: Floats, box: bool, out: Floats) -> None:
    """The log of each point's sum, for the box kernel or else Epanechnikov's."""
    gaps, terms = np.empty(len(blocks.widest) + WIDTH), _on_cache_line(np.empty(BLOCK + WIDTH))
    squared_reach = (points.shape[1] / 4 if box else 1.0) * (1 + 1e-9)
    for i in range(len(points)):
        _distances_to_boxes(blocks, points[i], gaps)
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
def _distances_to_boxes(blocks: Blocks, point: Floats, out: Floats) -> None:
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
def _squared_distances(blocks: Blocks, point: Floats, block: int, out: Floats) -> None:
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


@inlined
def _log_terms(blocks: Blocks, point: Floats, block: int, left_out: int, out: Floats) -> float:
    """The logs of a block's Gaussian terms. Returns the largest."""
    _squared_distances(blocks, point, block, out)
    start, peak = block * BLOCK, lanes.splat(-math.inf)
    if start <= left_out < start + BLOCK:
        out[left_out - start] = math.inf
    for row in range(0, BLOCK, WIDTH):
        fall = lanes.load(out, row) * lanes.load(blocks.sharpness, start + row)
        term = lanes.load(blocks.log_heights, start + row) + fall
        lanes.store(out, row, term)
        peak = lanes.maximum(peak, term)
    return lanes.largest(peak)


@inlined
def _epanechnikov_profile(blocks: Blocks, point: Floats, block: int, out: Floats) -> None:
    _squared_distances(blocks, point, block, out)
    for row in range(0, BLOCK, WIDTH):
        fall = lanes.load(out, row) * lanes.load(blocks.sharpness, block * BLOCK + row)
        lanes.store(out, row, lanes.maximum(1.0 + 2.0 * fall, 0.0))


@inlined
def _box_profile(blocks: Blocks, point: Floats, block: int, out: Floats) -> None:
    # Compared in the data's units, so that a row exactly on the edge is always inside.
    for column in range(len(point)):
        x, half, start = (
            point[column],
            blocks.widths[column] / 2,
            (block * len(point) + column) * BLOCK,
        )
        for row in range(0, BLOCK, WIDTH):
            gap = lanes.load(blocks.coordinates, start + row) - x
            edge = lanes.load(blocks.stretches, block * BLOCK + row) * half
            inside = lanes.maximum(gap, 0.0 - gap) <= edge
            lanes.store(out, row, inside * lanes.load(out, row) if column else inside)
