"""A lattice's posterior as short segments, along which any function of the point is nearly linear.

Nodes alone would give a distribution function in coarse steps. But the density along a line of
nodes is smooth, so it can be interpolated as finely as is wanted, with no further evaluations.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft, signal

from ..graph.node import Array
from ..integration.lattice import Lattice

#: In cycles a step, of which a lattice can show up to a half.
_QUICK = 0.4

type Function = Callable[[Array], Array]


def steepest_axes(lattice: Lattice, function: Function) -> Array:
    """For each of the function's columns, the axis along which it changes most."""
    masses = np.nan_to_num(np.exp(lattice.log_masses - np.nanmax(lattice.log_masses))).cumsum()
    index = lattice.index[np.searchsorted(masses, np.linspace(0.01, 0.99, 64) * masses[-1])]
    here = function(lattice.grid.points(index))
    moves = np.eye(index.shape[1])
    changes = [np.abs(function(lattice.grid.points(index + move)) - here) for move in moves]
    return np.argmax(np.nan_to_num(changes).mean(axis=1), axis=0)


def segments(
    lattice: Lattice, axis: int, function: Function, log_total: float, most: float
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The function at each segment's two ends, its mass, and two errors in the cdf.

    The first is from straightness, and shrinks in the tails. The second is ``_unresolved``.
    """
    masses = np.nan_to_num(np.exp(lattice.log_masses - log_total))
    index, masses = lattice.index[masses > 1e-14], masses[masses > 1e-14]
    if not len(masses):
        return
    along = index[:, axis] - index[:, axis].min() + 2
    others = index - index.min(axis=0)
    others[:, axis] = 0
    codes = np.ravel_multi_index(tuple(others.T), others.max(axis=0) + 1)
    _, first, line = np.unique(codes, return_index=True, return_inverse=True)
    table = np.zeros((len(first), along.max() + 3))
    table[line, along] = masses
    starts = index[first].astype(float)
    starts[:, axis] = index[:, axis].min() - 2
    # A line's error is its mass over the square of its pieces, least in all if pieces ∝ mass^⅓.
    totals, lengths = table.sum(axis=1), np.count_nonzero(table, axis=1)
    ideal = most * np.cbrt(totals) / (np.cbrt(totals) @ lengths)
    # With an odd number, two lattices half a step apart cut at different places, and so disagree
    # wherever the function is not straight enough.
    pieces = 2 ** np.clip(np.log2(ideal).round(), 0, 8).astype(int) | 1
    for count in np.unique(pieces):
        mine = pieces == count
        # The square root is smoother than the density, and its square cannot ripple below zero.
        fine = signal.resample(np.sqrt(table[mine]), count * table.shape[1], axis=1) ** 2
        fine *= np.repeat(table[mine] + np.roll(table[mine], -1, axis=1) > 0, count, axis=1)
        fine *= (totals[mine] / fine.sum(axis=1))[:, None]
        rows, steps = np.nonzero(fine > 1e-15)
        ends = []
        for side in (-0.5, 0.5):
            at = starts[mine][rows]
            at[:, axis] += (steps + side) / count
            ends.append(function(lattice.grid.points(at)))
        error = 0.04 * totals[mine].sum() * (lattice.grid.step[axis] / count) ** 2
        yield ends[0], ends[1], fine[rows, steps], np.array([error, _unresolved(table[mine])])


def _unresolved(masses: Array) -> float:
    """The mass in the quickest waves along some lines, which stands for those too quick to show.

    Many lines can average such waves out of an integral. They still bend each interpolation, and
    alike in both lattices, so that the difference between those does not reveal them.
    """
    power = np.abs(fft.fft(np.sqrt(masses), 4 * masses.shape[1], norm="ortho")) ** 2
    return float(power[:, np.abs(fft.fftfreq(power.shape[1])) > _QUICK].sum())
