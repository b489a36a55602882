"""Why values are tied: by rounding, or because a row was entered more than once.

A score on held-out rows rewards a spike on either kind, so both must be allowed for.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..._core.summaries.outliers import tamed
from ..._core.types import Floats, Ints
from ..bounds import ColumnBounds

#: More rows than this, close together, are a group rather than copies of one row.
_MOST_NEAR_COPIES = 3
#: Near copies are sought among at most so many rows, by the neighbours of so many of them.
_MOST_ROWS, _PROBES = 50_000, 1_000


def label_repeats(values: Floats, steps: Floats) -> Ints:
    """Labels 0, 1, 2, ... which only repeats of one row share, be they exact or nearly so."""
    pairs = np.hstack([_equal_rows(values, steps), _near_copies(values)])
    links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(values),) * 2)
    return sparse.csgraph.connected_components(links, directed=False)[1].astype(int)


def _equal_rows(values: Floats, steps: Floats) -> Ints:
    """Pairs of equal rows with no other within a step: rounding would fill the next cells too."""
    if not steps.all():
        return np.empty((2, 0), dtype=int)
    distinct, first, which, counts = np.unique(
        values, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    cells = _in_units(distinct, steps)
    repeated = (counts > 1) & (counts <= _most_repeats(len(values)))
    around = KDTree(cells).query_ball_point(cells[repeated], 1.5, p=np.inf, return_length=True)
    repeated[repeated] = around == 1
    rows = np.flatnonzero(repeated[which])
    return np.array([rows, first[which[rows]]])


def _near_copies(values: Floats) -> Ints:
    """Pairs of rows that differ by a trifle, as when a table is stacked on its float32 copy.

    Under a smooth density, a row's kth neighbour is five times as near as its next with probability
    at most 0.2. With k copies of each row that happens too often, by eight standard errors or more.
    """
    none = np.empty((2, 0), dtype=int)
    if not 2 * _MOST_NEAR_COPIES < len(values) <= _MOST_ROWS:
        return none
    sds = tamed(values).std(axis=0)
    points = _in_units(values, np.where(sds > 0, sds, 1))
    tree = KDTree(points)
    probes = points[np.lexsort(points.T)[:: 1 + len(points) // _PROBES]]
    radii = tree.query(probes, _MOST_NEAR_COPIES + 1)[0]
    radii = radii[radii[:, 1] > 0]
    for k in range(_MOST_NEAR_COPIES - 1, 0, -1):
        close = radii[:, k] < 0.2 * radii[:, k + 1]
        if close.sum() > 0.2 * len(radii) + 8 * np.sqrt(0.2 * 0.8 * len(radii)):
            reach = max(2 * np.quantile(radii[close, k], 0.9), np.median(radii[close, k + 1]) / 100)
            distances, neighbours = tree.query(points, k + 1, distance_upper_bound=reach)
            rows, ranks = np.nonzero(np.isfinite(distances))
            return np.array([rows, neighbours[rows, ranks]])
    return none


def _in_units(values: Floats, units: Floats) -> Floats:
    """From the median, and never so far from it that a squared distance overflows."""
    return (values - np.median(values, axis=0)).clip(-1e100 * units, 1e100 * units) / units


def find_heap(column: Floats, step: float) -> float | None:
    """A value that so many rows share, with so few next to it, that rounding cannot be why."""
    values, counts = np.unique(column, return_counts=True)
    value, count = values[counts.argmax()], counts.max()
    beside = np.sum(np.abs(column - value) <= 1.5 * step) - count
    return float(value) if count > _most_repeats(len(column)) and beside <= 1 else None


def _most_repeats(n: int) -> float:
    """A value that more of the n rows share is no accident of record keeping."""
    return max(10, 0.05 * n)


def jitter(values: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
    """Each value moved at random within its step, but not past the data, where a bound may be."""
    moved = values + steps * rng.uniform(-0.5, 0.5, values.shape)
    low, high = values.min(axis=0), values.max(axis=0)
    return ColumnBounds(low, np.where(high > low, high, np.inf)).fold(moved)
