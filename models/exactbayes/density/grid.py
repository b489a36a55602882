"""An estimate on a regular grid.

Many rows under one Gaussian kernel are shared out between the nodes of a finer lattice, which is
then convolved with the kernel. Everything else is evaluated point by point.
"""

import math
from typing import Any

import numpy as np
from scipy import fft

from .._core.arguments import whole
from .._core.summaries.outliers import tamed
from .._core.types import Floats, Ints
from .._core.warnings import DataWarning, warn
from .._numerics.compile import compiled
from .bounds import ColumnBounds
from .sums.kernel_sum import KernelSum

_DEFAULT_POINTS = 2**14
_MOST_POINTS = 2**24
#: With fewer rows, evaluating each point is quick enough.
_FEWEST_ROWS_TO_BIN = 10_000
_MOST_NODES = 2**23
#: The least number of lattice steps in one sd of the kernel, by the number of columns.
_STEPS_PER_SD = {1: 64, 2: 4}
#: In sds. The kernel has fallen to 7e-10 of its peak there.
_STENCIL_REACH = 6.5
_CHUNK = 512
_FEWEST_STEPS_TO_WARN = 31
_AREA_TOLERANCE = 0.02


def read_size(size: Any, width: int) -> list[int]:
    if size is None:
        size = int(np.clip(round(_DEFAULT_POINTS ** (1 / width)), 2, 512))
    if np.shape(size) not in ((), (width,)):
        raise ValueError(f"size has shape {np.shape(size)}, but () or ({width},) is needed.")
    sizes = [whole("size", count, minimum=2) for count in np.broadcast_to(size, width).tolist()]
    if math.prod(sizes) > _MOST_POINTS:
        raise ValueError(
            f"A grid of {' × '.join(map(str, sizes))} is past the limit of {_MOST_POINTS:,} "
            "points. Pass a smaller size, or call pdf at the points that you need."
        )
    return sizes


def grid_points(
    estimate: KernelSum, bounds: ColumnBounds, limits: ColumnBounds, sizes: list[int]
) -> Floats:
    """An array of shape (*sizes, columns). Where it has no limit, it spans the visible density."""
    margin = estimate.kernel.visible * estimate.extent
    low, high = _ranges(estimate.sample.values)
    # A bound is either an end of the grid, and so on the lattice, or too far off to mirror much.
    low = np.where(low - 2 * margin <= bounds.lower, bounds.lower, low - margin)
    high = np.where(high + 2 * margin >= bounds.upper, bounds.upper, high + margin)
    low = np.where(np.isfinite(limits.lower), limits.lower, low)
    high = np.where(np.isfinite(limits.upper), limits.upper, high)
    if (low >= high).any():
        raise ValueError("limits has one end beyond all the data. Give the other end too.")
    axes = map(np.linspace, low, high, sizes)
    return np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1)


def warn_if_too_coarse(estimate: KernelSum, points: Floats, density: Floats) -> None:
    """Warn where the points step over the mass, and give limits at which they would not."""
    values, flat = estimate.sample.values, points.reshape(-1, estimate.sample.width)
    intervals = np.array(density.shape) - 1
    step, sds = (flat[-1] - flat[0]) / intervals, estimate.thinnest_sds
    # A grid that is small by choice, or in many columns, is no surprise.
    if (step <= 2 * sds).all() or intervals.min() < _FEWEST_STEPS_TO_WARN:
        return
    area = density
    for spacing in step[::-1]:
        area = np.trapezoid(area, dx=spacing)
    if abs(area - 1) <= _AREA_TOLERANCE:
        return
    # As much of the bulk as these points resolve, around its median.
    bulk, margin = tamed(values), estimate.kernel.visible * estimate.bandwidth.widths
    first, last = bulk.min(axis=0) - margin, bulk.max(axis=0) + margin
    span = np.minimum(sds * intervals, last - first)
    lower = np.clip(np.median(bulk, axis=0) - span / 2, first, last - span)
    decimals = np.ceil(2 - np.log10(span)).astype(int).tolist()
    pairs = [
        (round(low, digits), round(low + length, digits))
        for low, length, digits in zip(lower.tolist(), span.tolist(), decimals, strict=True)
    ]
    warn(
        "The grid's points are too far apart for the kernel: the density on them integrates to "
        f"{area:.2g}, not 1. Pass limits={pairs[0] if len(pairs) == 1 else pairs} to see the "
        "middle of the data, or a larger size.",
        DataWarning,
    )


def binned_density(estimate: KernelSum, bounds: ColumnBounds, points: Floats) -> Floats | None:
    """The density on a grid, or None where binning would not be both quick and accurate."""
    sample, sizes = estimate.sample, np.array(points.shape[:-1])
    if not estimate.is_plain_gaussian or sample.width > 2 or len(sample) < _FEWEST_ROWS_TO_BIN:
        return None
    flat = points.reshape(-1, sample.width)
    origin, span = flat[0], flat[-1] - flat[0]
    steps_in_sds = span / (sizes - 1) / estimate.thinnest_sds
    refinement = np.maximum(np.ceil(steps_in_sds * _STEPS_PER_SD[sample.width]), 2)
    nodes = (sizes - 1) * refinement + 1
    step = span / (nodes - 1)
    # The points themselves must be on the lattice, which rounding spoils far enough from zero.
    if (np.spacing(np.abs(origin) + span) > 1e-3 * step).any():
        return None
    margin = np.ceil(_STENCIL_REACH * estimate.bandwidth.widths / step)
    if np.prod(nodes + 2 * margin) > _MOST_NODES:
        return None

    margin, nodes = margin.astype(int), nodes.astype(int)
    lattice = np.zeros([fft.next_fast_len(count, real=True) for count in nodes + 2 * margin])
    origin = origin - margin * step
    weights = np.empty(0) if sample.unequal_weights is None else sample.unequal_weights
    share_out = _share_on_line if sample.width == 1 else _share_on_plane
    share_out(sample.values, weights.copy(), origin, 1 / step, lattice)
    lattice = _smooth(lattice, estimate.bandwidth.matrix / step[:, None]) / step.prod()

    density = lattice[tuple(map(slice, margin, margin + nodes, refinement.astype(int)))].flatten()
    for rows, images in bounds.images(flat, np.broadcast_to(margin * step, flat.shape)):
        places: Ints = np.rint((images - origin) / step).astype(int)
        on = ((places >= 0) & (places < lattice.shape)).all(axis=1)
        density[rows[on]] += lattice[tuple(places[on].T)]
    return np.maximum(density, 0).reshape(sizes)


def _smooth(lattice: Floats, root: Floats) -> Floats:
    """Convolve with the Gaussian whose covariance, in steps, is ``root @ root.T``."""
    # Sharing a row between two nodes has already added 1/6 to each variance, on average.
    covariance = root @ root.T - np.eye(len(root)) / 6
    cycles = [*map(fft.fftfreq, lattice.shape[:-1]), fft.rfftfreq(lattice.shape[-1])]
    waves = np.ix_(*(2 * np.pi * frequency for frequency in cycles))
    exponent = sum(
        -0.5 * entry * waves[i] * waves[j] for (i, j), entry in np.ndenumerate(covariance)
    )
    spectrum = fft.rfftn(lattice)
    spectrum *= np.exp(np.maximum(exponent, -100))  # exp is slow where it underflows
    return fft.irfftn(spectrum, lattice.shape, overwrite_x=True)


def _ranges(values: Floats) -> tuple[Floats, Floats]:
    # NumPy is slow to reduce a tall, narrow array, so fold it into a wide one first.
    width, whole_rows = values.shape[1], len(values) // 512 * 512
    wide, rest = values[:whole_rows].reshape(-1, 512 * width), values[whole_rows:]
    low = np.vstack([wide.min(axis=0, initial=np.inf).reshape(-1, width), rest])
    high = np.vstack([wide.max(axis=0, initial=-np.inf).reshape(-1, width), rest])
    return low.min(axis=0), high.max(axis=0)


@compiled
def _share_on_line(
    values: Floats, weights: Floats, origin: Floats, scale: Floats, lattice: Floats
) -> None:
    """Split each row's weight between the nodes around it. No ``weights`` means equal ones."""
    equal, nodes, shares = 1 / len(values), np.empty(_CHUNK, np.int32), np.empty(_CHUNK)
    for first in range(0, len(values), _CHUNK):
        # Apart from the scattering, this loop becomes vector instructions.
        chunk = values[first : first + _CHUNK]
        for row in range(len(chunk)):
            place = (chunk[row, 0] - origin[0]) * scale[0]
            nodes[row] = np.int32(place)
            shares[row] = place - nodes[row]
        for row in range(len(chunk)):
            weight = weights[first + row] if len(weights) else equal
            i, above = np.uint32(nodes[row]), weight * shares[row]
            lattice[i] += weight - above
            lattice[i + np.uint32(1)] += above


@compiled
def _share_on_plane(
    values: Floats, weights: Floats, origin: Floats, scale: Floats, lattice: Floats
) -> None:
    equal = 1 / len(values)
    for row in range(len(values)):
        weight = weights[row] if len(weights) else equal
        u, v = (values[row, 0] - origin[0]) * scale[0], (values[row, 1] - origin[1]) * scale[1]
        i, j = int(u), int(v)
        above, right = weight * (u - i), v - j
        lattice[i, j] += (weight - above) * (1 - right)
        lattice[i, j + 1] += (weight - above) * right
        lattice[i + 1, j] += above * (1 - right)
        lattice[i + 1, j + 1] += above * right
