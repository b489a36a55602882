"""The partition of least expected loss (Wade and Ghahramani 2018), by moving rows and merging.

Both losses have the form Σ f(cluster sizes) − 2 × mean over draws of Σ f(overlaps) + a constant,
with f(m) = m log m for the variation of information and f(m) = m² for Binder's loss.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from ..._core.types import Floats, Ints
from ..._numerics.compile import compiled, inlined

LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "vi": lambda m: special.xlogy(m, m),
    "binder": np.square,
}

#: A gain smaller than this is rounding, and following it could go round in circles.
_NO_GAIN = 1e-7
_MOST_SWEEPS = 50


def best_partition(groups: Ints, starts: list[Ints], loss: str) -> Ints:
    """``groups[i, s]`` is row i's cluster in draw s, numbered through all the draws."""
    cost = LOSSES[loss](np.arange(len(groups) + 2.0))
    found = [_descend(groups, start.astype(np.int32), cost) for start in starts]
    return min(found, key=lambda result: result[0])[1]


def overlaps_of(groups: Ints, labels: Ints, n_labels: int) -> Ints:
    """How many rows each drawn cluster shares with each label."""
    overlaps = np.zeros((int(groups[:, -1].max()) + 1, n_labels), dtype=np.int32)
    _count(groups, labels, overlaps)
    return overlaps


def _descend(groups: Ints, labels: Ints, cost: Floats) -> tuple[float, Ints]:
    n_draws, steps = groups.shape[1], np.diff(cost)
    for _ in range(_MOST_SWEEPS):
        labels = np.unique(labels, return_inverse=True)[1].astype(np.int32)
        sizes = np.bincount(labels, minlength=labels.max() + 5)  # with room for new clusters
        overlaps = overlaps_of(groups, labels, len(sizes))
        moved = _move_rows(groups, labels, sizes, overlaps, steps[overlaps], steps)
        together = cost[np.minimum(sizes[:, None] + sizes, len(groups))]
        changes = together - cost[sizes, None] - cost[sizes]
        changes = np.triu(changes - 2 / n_draws * _shared_gains(overlaps, cost), 1)
        if changes.min() < -_NO_GAIN:
            kept, merged = np.unravel_index(changes.argmin(), changes.shape)
            labels[labels == merged] = kept
        elif not moved:
            break
    overlaps = overlaps_of(groups, labels, labels.max() + 1)
    return cost[np.bincount(labels)].sum() - 2 / n_draws * cost[overlaps].sum(), labels


@compiled
def _count(groups: Ints, labels: Ints, overlaps: Ints) -> None:
    for i in range(len(groups)):
        for group in groups[i]:
            overlaps[group, labels[i]] += 1


@compiled
def _move_rows(
    groups: Ints, labels: Ints, sizes: Ints, overlaps: Ints, gains: Floats, steps: Floats
) -> int:
    """Give each row in turn its best label. ``gains`` follows ``steps[overlaps]``."""
    moved, agreement, share = 0, np.empty(len(sizes)), 2 / groups.shape[1]
    for i in range(len(groups)):
        own, staying = labels[i], 0.0
        agreement[:] = 0
        for group in groups[i]:
            staying += steps[overlaps[group, own] - 1]
            for label in range(len(sizes)):
                agreement[label] += gains[group, label]
        best, least = own, steps[sizes[own] - 1] - share * staying - _NO_GAIN
        for label in range(len(sizes)):
            if label != own and steps[sizes[label]] - share * agreement[label] < least:
                best, least = label, steps[sizes[label]] - share * agreement[label]
        if best != own:
            _tally(groups[i], own, -1, sizes, overlaps, gains, steps)
            _tally(groups[i], best, 1, sizes, overlaps, gains, steps)
            labels[i] = best
            moved += 1
    return moved


@inlined
def _tally(
    groups: Ints, label: int, change: int, sizes: Ints, overlaps: Ints, gains: Floats, steps: Floats
) -> None:
    sizes[label] += change
    for group in groups:
        overlaps[group, label] += change
        gains[group, label] = steps[overlaps[group, label]]


@compiled
def _shared_gains(overlaps: Ints, cost: Floats) -> Floats:
    """What merging each pair of labels would add to Σ f(overlaps)."""
    n_labels = overlaps.shape[1]
    gains, present = np.zeros((n_labels, n_labels)), np.empty(n_labels, dtype=np.int64)
    for counts in overlaps:
        seen = 0
        for label in range(n_labels):
            if counts[label] > 0:
                for other in present[:seen]:
                    a, b = counts[other], counts[label]
                    gains[other, label] += cost[a + b] - cost[a] - cost[b]
                present[seen] = label
                seen += 1
    return gains
