"""Why values are tied: by rounding, or because a row was entered more than once.

A score on held-out rows rewards a spike on either kind, so both must be allowed for.
"""

import numpy as np
from scipy.spatial import KDTree

from .._rounding import rounding_steps
from .._types import Floats, Ints
from .bounds import Bounds


def usual_steps(values: Floats) -> Floats:
    """The step to which most of each column was rounded, or 0 where it has no ties.

    That is the smallest gap, unless most rows agree on a wider one: a single 3.01 among whole
    numbers does not make them any more precise.
    """
    steps = rounding_steps(values)
    for column in np.flatnonzero(steps):
        ordered = np.sort(values[:, column])
        firsts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > steps[column] / 2)
        gaps = np.diff(ordered[firsts], prepend=-np.inf, append=np.inf)
        # One value cannot carry the vote: a heap of zeros says nothing of the others' precision.
        counts = np.diff(firsts, append=len(ordered))
        nearest = np.repeat(np.minimum(gaps[:-1], gaps[1:]), counts.clip(max=np.sort(counts)[-2]))
        usual = np.quantile(nearest, 0.5, method="lower")
        if np.mean(np.abs(nearest - usual) < 0.13 * usual) > 0.5:
            steps[column] = usual
    return steps


def label_repeats(values: Floats, steps: Floats) -> Ints:
    """Labels 0, 1, 2, ... which only repeats of one row share.

    Equal rows are taken for repeats when no other row is within a step of them. Rounding would
    have filled the cells next to theirs too.
    """
    labels = np.arange(len(values))
    if not steps.all():
        return labels
    distinct, first, which, counts = np.unique(
        values, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    cells = (distinct - distinct[0]) / steps
    repeated = (counts > 1) & (counts <= _most_repeats(len(values)))
    around = KDTree(cells).query_ball_point(cells[repeated], 1.5, p=np.inf, return_length=True)
    repeated[repeated] = around == 1
    return np.unique(np.where(repeated[which], first[which], labels), return_inverse=True)[1]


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
    return Bounds(low, np.where(high > low, high, np.inf)).fold(moved)
