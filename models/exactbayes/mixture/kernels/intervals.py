"""The moves on latent values that lie in wide intervals, given the clusters' drawn parameters.

Such a value is a grade's, a count's or a censored one. Drawn given its cluster, it would hold its
row there, and the cluster's parameters in place. So beside the plain Gibbs step, a row moves
together with its values, and a cluster's values move together with its parameters.

``ends`` has the shape (row, column, 2), with NaN where a value is not drawn here. The family is
always a table's.
"""

from typing import Any

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import inlined, subroutine
from ..clusters.interface import SIZE, subroutine_for_gaps
from ..clusters.normal_gamma import drawn_normal
from ..clusters.normal_intervals import draw_shift, gibbs_within, visit, visit_in_turn
from ..clusters.normal_inverse_wishart import first_number
from ..clusters.store import EMPTY, put_in_batch
from ..clusters.table_layout import joint_at
from .open_labels import OpenLabels, propose_labels, redraw_labels


@subroutine_for_gaps
def redraw_within(
    table: Any,
    cluster: Floats,
    row: Floats,
    ends: Floats,
    open_labels: OpenLabels,
    i: int,
    batch: Floats,
    rng: np.random.Generator,
) -> None:
    """The Gibbs steps for row i, whose own ``ends`` these are."""
    redraw_labels(table, cluster, row, open_labels, i, batch, rng)
    _copy_in(table, row)
    for block in range(len(table.joints.df)):
        joint = joint_at(table.joints, block)
        if not np.isnan(table.row[joint.at.column]):
            gibbs_within(joint, cluster, table.row, table.order, ends, rng)
    _visit_diagonal(table, cluster, ends, True, rng)
    _copy_out(table, row)


@subroutine_for_gaps
def move_rows_with_values(
    table: Any,
    clusters: Floats,
    rows: Floats,
    labels: Ints,
    ends: Floats,
    open_labels: OpenLabels,
    discount: float,
    batch: Floats,
    rng: np.random.Generator,
) -> None:
    """By Metropolis: propose another row's cluster, and values and labels that suit it.

    It is offered only to rows with a value that can stray far: one in a tail, or an open label. A
    row that is alone stays, so no cluster opens or closes. Only the sizes are kept up to date.
    """
    n = len(labels)
    for i in range(n):
        if not _is_open_ended(ends[i], open_labels, i):
            continue
        here, there = labels[i], labels[int(n * rng.random())]
        if min(here, there) <= EMPTY or here == there or clusters[here, SIZE] == 1:
            continue
        # The prior weighs a cluster by its size less the discount, and the proposal by its size.
        log_ratio = np.log1p(-discount / clusters[there, SIZE])
        log_ratio -= np.log1p(-discount / (clusters[here, SIZE] - 1))
        for slot, proposed in ((here, False), (there, True)):
            put_in_batch(batch, 0, rows[i])
            if proposed:
                propose_labels(batch[:, 0], open_labels, i, rng)
            _copy_in(table, batch[:, 0])
            log_proposal = _visit_all(table, clusters[slot], ends[i], proposed, rng)
            _copy_out(table, batch[:, 0])
            log_weight = lanes.lane(table.log_likelihood(clusters[slot], batch), 0) - log_proposal
            log_ratio += log_weight if proposed else -log_weight
        if log_ratio > -rng.standard_exponential():
            for column in range(rows.shape[1]):
                rows[i, column] = batch[column, 0]
            labels[i] = there
            clusters[here, SIZE] -= 1
            clusters[there, SIZE] += 1


@subroutine_for_gaps
def move_clusters_with_values(
    table: Any, clusters: Floats, rows: Floats, labels: Ints, ends: Floats, rng: np.random.Generator
) -> None:
    """Shift each column of each cluster (Liu and Sabatti 2000).

    Where every row is on one side of a threshold, the data say nothing of how far. A Gibbs step
    would then move the mean by only sd / √rows, within a prior that is many sds wide.
    """
    for block in range(len(table.joints.df)):
        joint = joint_at(table.joints, block)
        for j in range(first_number(joint), len(joint.direction)):
            column = table.order[joint.at.column + j]
            for slot in range(EMPTY + 1, len(clusters)):
                if clusters[slot, SIZE] == 0:
                    continue
                least, most = _room(rows[:, column], labels, slot, ends[:, column])
                if least < most:
                    step = draw_shift(joint, clusters[slot], clusters[EMPTY], j, least, most, rng)
                    for i in range(len(labels)):
                        rows[i, column] += step * (labels[i] == slot)


@inlined
def _is_open_ended(ends: Floats, open_labels: OpenLabels, i: int) -> bool:
    found = False
    for column in range(len(ends)):
        found |= (ends[column, 0] == -np.inf) != (ends[column, 1] == np.inf)
    for table in range(open_labels.choices.shape[1]):
        found |= open_labels.choices[i, table] >= 0
    return found


@inlined
def _room(values: Floats, labels: Ints, slot: int, ends: Floats) -> tuple[float, float]:
    """How far a cluster's values can be shifted, down and up."""
    least, most = -np.inf, np.inf
    for i in range(len(labels)):
        if labels[i] == slot and not np.isnan(values[i]):
            if np.isnan(ends[i, 0]):
                return 0.0, 0.0
            least, most = max(least, ends[i, 0] - values[i]), min(most, ends[i, 1] - values[i])
    return least, most


@subroutine
def _visit_all(
    table: Any, cluster: Floats, ends: Floats, redraw: bool, rng: np.random.Generator
) -> float:
    total = _visit_diagonal(table, cluster, ends, redraw, rng)
    for block in range(len(table.joints.df)):
        joint = joint_at(table.joints, block)
        if not np.isnan(table.row[joint.at.column]):
            total += visit_in_turn(joint, cluster, table.row, table.order, ends, redraw, rng)
    return total


@subroutine
def _visit_diagonal(
    table: Any, cluster: Floats, ends: Floats, redraw: bool, rng: np.random.Generator
) -> float:
    total = 0.0
    for j in range(len(table.diagonal.shape)):
        at = table.diagonal.at.column + j
        if not np.isnan(ends[table.order[at], 0]):
            mean, root = drawn_normal(table.diagonal.at, cluster, j)
            own = ends[table.order[at]]
            table.row[at], log_density = visit(mean, root, table.row[at], own, redraw, rng)
            total += log_density
    return total


@inlined
def _copy_in(table: Any, row: Floats) -> None:
    for at in range(len(table.order)):
        table.row[at] = row[table.order[at]]


@inlined
def _copy_out(table: Any, row: Floats) -> None:
    for at in range(len(table.order)):
        row[table.order[at]] = table.row[at]
