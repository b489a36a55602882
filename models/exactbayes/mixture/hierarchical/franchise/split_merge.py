"""Split one cluster in every group at once, or merge two, given the sum b of their weights β.

Rows are allocated to the two halves one by one (Dahl, 2003). How b is divided is summed out by
following the halves' tables, m₀ and m₁: a row goes to half s with the weight (its group's rows
there + αb mₛ / (m₀ + m₁)), and the second term opens a table. A split then gives the halves the
shares Beta(m₀, m₁) of b. A merge draws the tables given the two weights as they are.
"""

import numpy as np

from ...._core.types import Ints
from ...._numerics import lanes
from ...._numerics.compile import inlined, subroutine
from ...._numerics.lanes import WIDTH
from ...._numerics.lanes_math import exp
from ...clusters.interface import SIZE, CompiledFamily
from ...clusters.store import EMPTY, add_row, close_slot, copy_cluster, put_in_batch
from .seating import TOP, WITHIN, FranchiseScratch, FranchiseSeating, divide_weight, new_slot

#: The trial clusters: the two halves, their union, and each half as it was last refreshed.
_FIRST, _SECOND, _UNION, _FROZEN = range(4)
#: A proposal may favour a half by no more, so that a batch's chances can be multiplied.
_MOST_LOG_RATIO = 30.0
_FIRST_DEAL = 4


@subroutine
def split_or_merge(
    family: CompiledFamily,
    franchise: FranchiseSeating,
    scratch: FranchiseScratch,
    rng: np.random.Generator,
) -> None:
    """Pick two rows. Try to part them if they share a cluster, and to unite them if not."""
    _, labels, store, layout, _, weights, concentrations = franchise
    n, clusters, trial = len(labels), store.clusters, scratch.trial
    i, j = int(rng.random() * n), int(rng.random() * (n - 1))
    j += j >= i
    first, second, found = labels[i], labels[j], 0
    for row in range(n):
        scratch.members[np.uintp(found)] = row
        found += ((labels[row] == first) | (labels[row] == second)) & (row != i) & (row != j)
    mates, splitting = scratch.members[:found], first == second
    mass = concentrations[WITHIN] * (weights[first] + (0.0 if splitting else weights[second]))

    # The log of Metropolis's ratio for the split. Row j opens a table, and that a cluster.
    log_ratio, first_tables, second_tables = _allocate(
        family, franchise, scratch, i, j, mates, mass, rng
    )
    log_ratio += np.log(
        concentrations[TOP] * mass / (mass + (layout.groups[i] == layout.groups[j]))
    )
    copy_cluster(trial[_UNION], trial[_FIRST])
    trial[_UNION, SIZE] += trial[_SECOND, SIZE]
    family.merge(trial[_UNION], trial[_SECOND], clusters[EMPTY])
    for part in (_FIRST, _SECOND, _UNION):
        log_ratio += (-1 if part == _UNION else 1) * family.log_evidence(
            trial[part], clusters[EMPTY]
        )
    if not (log_ratio if splitting else -log_ratio) > -rng.standard_exponential():
        return

    if splitting:
        labels[j] = new_slot(store)
        copy_cluster(clusters[labels[j]], trial[_SECOND])
        shares = rng.standard_gamma(1.0 * first_tables), rng.standard_gamma(1.0 * second_tables)
        divide_weight(weights, first, labels[j], shares[0], shares[1])
    else:
        labels[j] = first
        weights[first] += weights[second]
        close_slot(store, second)
    copy_cluster(clusters[first], trial[_FIRST if splitting else _UNION])
    for row in mates:
        labels[max(row, ~row)] = labels[j if row < 0 else i]


@inlined
def _allocate(
    family: CompiledFamily,
    franchise: FranchiseSeating,
    scratch: FranchiseScratch,
    i: int,
    j: int,
    mates: Ints,
    mass: float,
    rng: np.random.Generator,
) -> tuple[float, int, int]:
    """Grow two halves from rows i and j: at random for a split, and as they are for a merge.

    Returns log (the prior's chance of that ÷ the proposal's), and each half's tables. A row that
    was allocated to the second half is left as ``~row``.
    """
    rows, labels, store, layout, _, weights, concentrations = franchise
    trial, allocated, groups = scratch.trial, scratch.allocated, layout.groups
    for side, anchor in ((_FIRST, i), (_SECOND, j)):
        copy_cluster(trial[side], store.clusters[EMPTY])
        add_row(family, trial[side], rows[anchor], 1.0)
        allocated[groups[anchor], side] = 1
    splitting, tables, second_tables = labels[i] == labels[j], 2, 1
    log_ratio, start, stale = 0.0, 0, 0
    while start < len(mates):
        if start == stale:  # the halves' likelihoods are followed only as the rows allocated double
            stale = min(len(mates), start + max(_FIRST_DEAL, start))
            for side in range(2):
                family.refresh(trial[side])
                copy_cluster(trial[_FROZEN + side], trial[side])
        count, ratio = min(WIDTH, stale - start), 1.0
        _score_next(family, franchise, scratch, mates[start:], count, rng)
        for lane in range(count):
            row, better = mates[start + lane], scratch.chances[0, lane]
            here, unit = allocated[np.uintp(groups[row])], mass / tables
            for_first = here[_FIRST] + unit * (tables - second_tables)
            for_second = here[_SECOND] + unit * second_tables
            offered = for_first + for_second * better
            if splitting:
                side = int(rng.random() * offered >= for_first)
                opening = unit * (second_tables if side else tables - second_tables)
            else:
                side = int(labels[row] == labels[j])
                opening = concentrations[WITHIN] * weights[labels[row]]
            ratio *= offered / ((for_first + for_second) * (better if side else 1.0))
            opens = int(rng.random() * (here[side] + opening) < opening)
            tables, second_tables = tables + opens, second_tables + opens * side
            here[side] += 1
            add_row(family, trial[np.uintp(side)], rows[row], 1.0)
            mates[start + lane] ^= -side
        log_ratio, start = log_ratio + np.log(ratio), start + count

    allocated[groups[i], _FIRST] = allocated[groups[j], _SECOND] = 0
    for row in mates:
        allocated[groups[max(row, ~row)], int(row < 0)] = 0
    return log_ratio, tables - second_tables, second_tables


@inlined
def _score_next(
    family: CompiledFamily,
    franchise: FranchiseSeating,
    scratch: FranchiseScratch,
    waiting: Ints,
    count: int,
    rng: np.random.Generator,
) -> None:
    """Bring random rows to the front, and note how much better the second half predicts each."""
    for lane in range(count):
        pick = lane + int(rng.random() * (len(waiting) - lane))
        waiting[lane], waiting[pick] = waiting[pick], waiting[lane]
        put_in_batch(scratch.batch, lane, franchise.rows[waiting[lane]])
    nobody = lanes.splat(0.0)
    logs = family.log_predictive(scratch.trial[_FROZEN + _SECOND], scratch.batch, nobody)
    logs -= family.log_predictive(scratch.trial[_FROZEN + _FIRST], scratch.batch, nobody)
    logs = lanes.where(logs < _MOST_LOG_RATIO, logs, _MOST_LOG_RATIO)
    lanes.store(scratch.chances, 0, exp(lanes.maximum(logs, -_MOST_LOG_RATIO)))
