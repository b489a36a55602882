"""Adaptive quadrature of many integrals along lines at once, for a mean and a variance.

Each cell takes the nine-point rule of Clenshaw and Curtis (1960), whose nodes include the cell's
ends, so that no step can hide between two cells. The last two Chebyshev coefficients bound its
error, and a cell with too much is halved. A step or a spike lies where some part of the integrand
changes sign, so a cell in which that happens is cut at that very point instead.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from ....graph.node import Array

#: Takes the number of a line and a place on it, for each of many points.
type OnLines = Callable[[Array, Array], Array]

_ORDER = 8
_PLACES = (1 - np.cos(np.pi * np.arange(_ORDER + 1) / _ORDER)) / 2
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(2 * _PLACES - 1, _ORDER))
_WEIGHTS = (
    np.array([1 / (1 - k**2) if k % 2 == 0 else 0 for k in range(_ORDER + 1)]) @ _TO_COEFFICIENTS
)
#: So many halvings take a cell down to the spacing of doubles.
_HALVINGS = 52
#: A change of sign is followed for so many rounds even where the integrand looks smooth. A window
#: or a spike takes two or three, and a sine would go on for ever.
_SEARCHES = 6
#: Fewer cells than this are cut in sixteen at a time, since the time then goes on calls to NumPy.
_FEW_CELLS = 100
#: The columns of a result: three integrals, and the error of each.
COLUMNS = 6


@dataclass
class Accuracy:
    """What is asked of the integrals of w, w d and w d², for a density w and an offset d."""

    #: A cell's error, as a share of the largest integral of its group.
    tolerance: float
    #: (groups, 3): the largest integrals so far.
    largest: Array
    #: Evaluations that may still be spent. A cell that needs more may hold anything.
    evaluations: float


def integrate(
    function: OnLines, signs: OnLines, groups: Array, edges: Array, accuracy: Accuracy
) -> Array:
    """(lines, 6): the three integrals along each line, and the error of each.

    ``function`` gives the three integrands, and may give their errors as three more columns.
    ``signs`` gives a whole number that changes wherever a part of them changes sign.
    """
    count, cells = len(groups), len(edges) - 1
    line = np.repeat(np.arange(count), cells)
    low, high = np.tile(edges[:-1], count), np.tile(edges[1:], count)
    totals = np.zeros((count, COLUMNS))
    for turn in range(_HALVINGS):
        t = low[:, None] + np.outer(high - low, _PLACES)
        t[:, -1] = high
        values = function(np.repeat(line, len(_PLACES)), t.ravel()).reshape(*t.shape, -1)
        accuracy.evaluations -= t.size
        sums = np.zeros((len(t), COLUMNS))
        sums[:, : values.shape[2]] = (high - low)[:, None] * (_WEIGHTS @ values)
        error = (high - low)[:, None] * np.abs(_TO_COEFFICIENTS[-2:] @ values[..., :3]).sum(axis=1)
        sums[:, 3:] += error

        sizes = _largest(accuracy.largest, groups, totals + _by_line(line, sums, count))
        is_open = (error > accuracy.tolerance * sizes[groups[line]]).any(axis=1)
        searched = np.flatnonzero(values[..., 0].any(axis=1) if turn < _SEARCHES else is_open)
        left = (low + high) / 2
        right = left.copy()
        if len(searched):
            at, before, after = _changes(signs, line[searched], t[searched])
            is_open[searched[at]], left[searched[at]], right[searched[at]] = True, before, after
        if accuracy.evaluations < 2 * len(_PLACES) * is_open.sum():
            sums[is_open, 3:], is_open[:] = np.inf, False
        is_open &= turn < _HALVINGS - 1
        # What lies beyond the ends is taken to be no more than the outermost cells hold.
        is_far = (high <= edges[1]) | (low >= edges[-2])
        sums[is_far, 3:] += np.abs(sums[is_far, :3])
        totals += _by_line(line[~is_open], sums[~is_open], count)
        if not is_open.any():
            break
        line = np.tile(line[is_open], 2)
        low, high = np.r_[low[is_open], right[is_open]], np.r_[left[is_open], high[is_open]]
    accuracy.largest = _largest(accuracy.largest, groups, totals)
    return totals


def _by_line(line: Array, sums: Array, count: int) -> Array:
    return np.column_stack([np.bincount(line, column, count) for column in sums.T])


def _largest(before: Array, groups: Array, totals: Array) -> Array:
    """The integral of w d may cancel to nothing, so its size is taken from the other two."""
    sizes = before.copy()
    np.fmax.at(sizes, groups, totals[:, :3])
    sizes[:, 1] = np.sqrt(sizes[:, 0]) * np.sqrt(sizes[:, 2])
    return sizes


def _changes(signs: OnLines, line: Array, t: Array) -> tuple[Array, Array, Array]:
    """The cells in which a sign changes, and the nearest places on either side of one change."""
    found = signs(np.repeat(line, t.shape[1]), t.ravel()).reshape(t.shape)
    differs = found[:, 1:] != found[:, :-1]
    cells = np.flatnonzero(differs.any(axis=1))
    gap, line = differs[cells].argmax(axis=1), line[cells]
    low, high, first = t[cells, gap], t[cells, gap + 1], found[cells, gap]
    bits = 4 if len(cells) < _FEW_CELLS else 1
    rows, shares = np.arange(len(cells)), np.arange(1, 2**bits) / 2**bits
    for _ in range(_HALVINGS // bits if len(cells) else 0):
        inner = low[:, None] + np.outer(high - low, shares)
        same = signs(np.repeat(line, len(shares)), inner.ravel()).reshape(inner.shape)
        passed = np.logical_and.accumulate(same == first[:, None], axis=1).sum(axis=1)
        places = np.column_stack([low, inner, high])
        low, high = places[rows, passed], places[rows, passed + 1]
    return cells, low, high
