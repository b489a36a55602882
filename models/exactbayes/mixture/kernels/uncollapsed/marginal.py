"""What the moves with labels summed out, in ``langevin.py`` and ``births.py``, have in common.

Given its labels, a cluster of s rows can change by only about √s rows in a sweep, however little
the data say of its size. So each move draws a few Normal clusters' weights and parameters,
forgets which of them holds which row, moves them by Metropolis, and then draws the labels afresh.
A few rows are *pinned* where they are, so that no cluster empties. Which rows those are depends
on no label, and so the choice of clusters can be reversed.

The moves keep the labels and the clusters' sizes up to date, but not their statistics. ``pinned``
has room to mark each row, and is zero between moves.
"""

from typing import Any

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics.compile import inlined, subroutine
from ...._numerics.lanes import WIDTH
from ...clusters.interface import SIZE
from ...clusters.store import EMPTY, size_at
from ..collapsed.seating import Seating
from ..collapsed.split_merge import SplitMergeScratch, sort_members
from .components import (
    EXTRA,
    OWNER,
    ROW,
    JointBase,
    gather,
)

#: A row's *neighbour* is the nearest of so many random rows.
_CANDIDATES = 64


@inlined
def uniform_in(ends: tuple[float, float], rng: np.random.Generator) -> float:
    return ends[0] + (ends[1] - ends[0]) * rng.random()


@subroutine
def neighbour_of(rows: Floats, row: int, base: JointBase, rng: np.random.Generator) -> int:
    nearest, least = row, np.inf
    for _ in range(min(_CANDIDATES, len(rows) // 2)):
        other, distance = int(len(rows) * rng.random()), 0.0
        for column in range(rows.shape[1]):
            gap = rows[other, column] - rows[row, column]
            distance += gap * gap / base.scale[column, column]
        if distance < least and other != row:
            nearest, least = other, distance
    return nearest


@inlined
def pin(pinned: Ints, rows: Ints, value: int) -> None:
    for i in rows:
        pinned[i] = value


@inlined
def batches_for(seating: Seating, slots: Ints) -> int:
    """With one to spare, so that no batch holds rows of both the front and the back."""
    total = 0
    for slot in slots:
        total += size_at(seating.store, slot)
    return 1 - (-total // WIDTH)


@subroutine
def lay_out(
    seating: Seating,
    scratch: SplitMergeScratch,
    slots: Ints,
    pinned: Ints,
    origin: Floats,
    every: int,
    points: Floats,
) -> int:
    """Returns how many batches hold the sample of one row in ``every``."""
    ends = scratch.ends
    room: Any = np.intp(0), len(points) * WIDTH
    sort_members(seating, scratch)
    for place in range(len(slots)):
        members = scratch.members[ends[slots[place] - 1] : ends[slots[place]]]
        room = gather(seating.rows, members, place, pinned, origin, every, points, room)
    for number in range(room[0], room[1]):
        for entry in range(points.shape[1]):
            points[number // WIDTH, entry, number % WIDTH] = 0
    return int(-(-room[0] // WIDTH))


@subroutine
def relabel(seating: Seating, scratch: SplitMergeScratch, points: Floats, slots: Ints) -> None:
    """Move the rows that were laid out to the slots of their owners."""
    labels, clusters, size = seating.labels, seating.store.clusters, points.shape[1] - EXTRA
    for at in range(len(points)):
        for lane in range(WIDTH):
            if points[at, 0, lane]:
                i = np.uintp(points[at, size + ROW, lane])
                new = slots[np.uintp(points[at, size + OWNER, lane])]
                if new != labels[i]:
                    clusters[labels[i], SIZE] -= 1
                    clusters[new, SIZE] += 1
                    labels[i] = new
    scratch.ends[EMPTY] = 1
