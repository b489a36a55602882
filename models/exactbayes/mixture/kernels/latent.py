"""The moves that need the clusters' parameters: drawing gaps, unrounding, and learning the base.

The parameters are drawn given the partition, used, and forgotten again. Two moves that need none
are made here too, since only such models have them: the base's collapsed one, and the exchange.

A gap in a block with a covariance must be drawn. A drawn value would hold its row in the cluster
that it came from. So the Gibbs scan sums a row's gaps out of the choice of its cluster, and draws
them anew if it moves. Other moves take them as known. Values in wide intervals have moves of their
own, in ``intervals.py``.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import compiled_lean, inlined
from ..clusters.interface import subroutine_for_gaps
from ..clusters.store import EMPTY, SLOTS, Store, add_row, copy_cluster, put_in_batch, size_at
from .collapsed.exchange import exchange_labelled
from .collapsed.seating import UNSEATED, Seating
from .intervals import move_clusters_with_values, move_rows_with_values, redraw_within
from .open_labels import OpenLabels

#: The lanes in which a row is scored as it is, and as proposed.
_PRESENT, _PROPOSED = range(2)


@inlined
def has_gaps(gaps: Any) -> bool:
    found = False
    for column in range(len(gaps)):
        found |= gaps[column]
    return found


@inlined
def open_gaps(row: Floats, gaps: Any, target: Floats) -> bool:
    """If the row has drawn gaps, copy it with NaN in their place."""
    found = has_gaps(gaps)
    if found:
        for column in range(len(row)):
            target[column] = np.nan if column < len(gaps) and gaps[column] else row[column]
    return found


@subroutine_for_gaps
def leave_and_redraw(
    family: Any,
    rows: Floats,
    labels: Ints,
    store: Store,
    gaps: Any,
    i: int,
    target: int,
    batch: Floats,
    rng: np.random.Generator,
) -> None:
    """Take row i from its cluster, and draw its gaps from the predictive of the slot ``target``.

    The first lane of ``batch`` is overwritten.
    """
    source, labels[i] = labels[i], UNSEATED
    if source != UNSEATED:
        cluster = store.clusters[source]
        put_in_batch(batch, 0, rows[i])
        if np.isnan(lanes.lane(family.log_predictive(cluster, batch, lanes.splat(1.0)), 0)):
            # Subtracting a wild drawn value would cancel, so the cluster is added up without it.
            copy_cluster(cluster, store.clusters[EMPTY])
            for other in range(len(labels)):
                if labels[other] == source:
                    add_row(family, cluster, rows[other], 1.0)
        else:
            add_row(family, cluster, rows[i], -1.0)
        family.refresh(cluster)
    open_gaps(rows[i], gaps, rows[i])
    family.draw(store.clusters[target], rng)
    family.draw_gaps(store.clusters[target], rows[i], rng)


class Latent(NamedTuple):
    """What is unknown besides the partition. An array without rows switches its move off."""

    #: The cell in which each row's true ``y`` lies. It has no width at an exact value or a gap.
    lower: Floats = np.empty((0, 0))
    width: Floats = np.empty((0, 0))
    #: By column, the bound below a learnt scale.
    floor: Floats = np.empty(0)
    #: Which cells of ``y`` are gaps that are drawn. Those that drop out stay NaN in the rows.
    gaps: Any = np.empty((0, 0), dtype=bool)
    #: (row, column, 2): the interval of a value that is drawn from its truncated conditional, such
    #: as a grade's. It is the whole line at a drawn gap, and NaN at any other value.
    ends: Floats = np.empty((0, 0, 2))
    #: Where there are any, ``ends`` has rows too.
    open_labels: OpenLabels = OpenLabels()
    #: Whether labels shift the means of a table's first block, which calls for the exchange.
    has_shifts: bool = False

    @property
    def draws_rows(self) -> bool:
        return len(self.lower) + len(self.gaps) + len(self.ends) > 0

    @property
    def is_idle(self) -> bool:
        return not (self.draws_rows or len(self.floor) or self.has_shifts)

    def subset(self, chosen: Ints) -> "Latent":
        def some(by_row: Any) -> Any:
            return by_row[chosen] if len(by_row) else by_row

        labels = self.open_labels._replace(choices=some(self.open_labels.choices))
        lower, width, gaps, ends = map(some, (self.lower, self.width, self.gaps, self.ends))
        return Latent(lower, width, self.floor, gaps, ends, labels, self.has_shifts)


@compiled_lean
def update_latent(
    family: Any,
    seating: Seating,
    latent: Latent,
    hold_labels: bool,
    batch: Floats,
    rng: np.random.Generator,
) -> None:
    """Leaves the clusters in need of a ``recount``."""
    rows, labels, store, prior, _ = seating
    clusters = store.clusters[: store.counts[SLOTS]]
    if latent.has_shifts and not hold_labels:
        exchange_labelled(family, seating, np.empty((2, clusters.shape[1])), rng)
    if len(latent.floor) > 0:
        family.learn_collapsed(clusters, latent.floor, rng)
    for slot in range(EMPTY + 1, store.counts[SLOTS]):
        if size_at(store, slot) > 0:
            family.draw(store.clusters[slot], rng)
    if len(latent.ends) > 0 and not hold_labels:
        move_rows_with_values(
            family,
            clusters,
            rows,
            labels,
            latent.ends,
            latent.open_labels,
            prior.discount,
            batch,
            rng,
        )
    redraw_rows(family, clusters, rows, labels, latent, batch, rng)
    if len(latent.floor) > 0:
        family.learn(clusters, latent.floor, rng)
    if len(latent.gaps) > 0:
        _redraw_together(family, clusters, rows, labels, latent.gaps, rng)


@subroutine_for_gaps
def _redraw_together(
    family: Any, clusters: Floats, rows: Floats, labels: Ints, gaps: Any, rng: np.random.Generator
) -> None:
    """Take a random row's gaps, and draw those cells afresh in all the rows that lack them all.

    Where most of a cluster lacks a column, its drawn values and its parameters hold each other in
    place. But the regression of those columns on the others is independent of the others' own
    parameters, so these rows say nothing of it. It is drawn from the remaining rows alone.
    """
    pattern = gaps[int(len(gaps) * rng.random())]
    if not has_gaps(pattern):
        return
    for slot in range(EMPTY + 1, len(clusters)):
        copy_cluster(clusters[slot], clusters[EMPTY])
    for i in range(len(labels)):
        if not _covers(gaps[i], pattern):
            add_row(family, clusters[labels[i]], rows[i], 1.0)
    for slot in range(EMPTY + 1, len(clusters)):
        family.draw(clusters[slot], rng)
    for i in range(len(labels)):
        if _covers(gaps[i], pattern):
            open_gaps(rows[i], pattern, rows[i])
            family.draw_gaps(clusters[labels[i]], rows[i], rng)


@inlined
def _covers(gaps: Any, pattern: Any) -> bool:
    covers = True
    for column in range(len(gaps)):
        covers &= gaps[column] >= pattern[column]
    return covers


@inlined
def redraw_rows(
    family: Any,
    clusters: Floats,
    rows: Floats,
    labels: Ints,
    latent: Latent,
    batch: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw every latent value given the clusters' parameters, which may move with them."""
    for i in range(len(latent.gaps)):
        if open_gaps(rows[i], latent.gaps[i], rows[i]):
            family.draw_gaps(clusters[labels[i]], rows[i], rng)
    for i in range(len(latent.lower)):
        unround(family, clusters[labels[i]], rows[i], latent, i, batch, rng)
    for i in range(len(latent.ends)):
        redraw_within(
            family, clusters[labels[i]], rows[i], latent.ends[i], latent.open_labels, i, batch, rng
        )
    if len(latent.ends) > 0:
        move_clusters_with_values(family, clusters, rows, labels, latent.ends, rng)


@inlined
def unround(
    family: Any,
    cluster: Floats,
    row: Floats,
    latent: Latent,
    i: int,
    batch: Floats,
    rng: np.random.Generator,
) -> None:
    """Redraw row i's true values by Metropolis, with a proposal that is uniform on its cell."""
    put_in_batch(batch, _PRESENT, row)
    put_in_batch(batch, _PROPOSED, row)
    for column in range(latent.lower.shape[1]):
        if latent.width[i, column] > 0:
            offset = latent.width[i, column] * rng.random()
            batch[column, _PROPOSED] = latent.lower[i, column] + offset
    scores = family.log_likelihood(cluster, batch)
    loss = lanes.lane(scores, _PRESENT) - lanes.lane(scores, _PROPOSED)
    if loss < rng.standard_exponential():
        for column in range(latent.lower.shape[1]):
            row[column] = batch[column, _PROPOSED]
