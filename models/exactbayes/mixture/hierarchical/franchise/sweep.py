"""A sweep over grouped rows, and the compiled loop that makes sweeps and records draws.

After the rows have moved, the tables are drawn given the labels and β, and moved whole. Then β is
drawn given them.

A *cell* is the rows of one group in one cluster. They sit at tables as in a Chinese restaurant
with the concentration αβ.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics import lanes
from ...._numerics.compile import compiled_lean, inlined, subroutine
from ...._numerics.lanes import WIDTH
from ...clusters.interface import SIZE, CompiledFamily
from ...clusters.store import (
    CLUSTERS,
    EMPTY,
    SLOTS,
    add_row,
    close_slot,
    copy_cluster,
    put_in_batch,
    size_at,
)
from ...kernels.collapsed.loop import DRAWS, FILLED, KEPT, Record
from ...kernels.latent import Latent, redraw_rows
from .gibbs import gibbs_scan
from .seating import (
    TINY,
    TOP,
    WITHIN,
    FranchiseScratch,
    FranchiseSeating,
    choose_by_logs,
    close_holes,
    new_slot,
    recount,
)
from .split_merge import split_or_merge

_LOG_TINY = float(np.log(TINY))


class FranchisePlan(NamedTuple):
    """What a draw is made of. Each kind of move leaves the posterior invariant on its own."""

    #: Sweeps to a draw, and split-merge proposals to a sweep.
    thin: int
    proposals: int
    #: Whether a sweep moves single rows, and whole tables.
    rows: bool = True
    tables: bool = True


@compiled_lean
def run_sweeps(
    family: Any,
    franchise: FranchiseSeating,
    latent: Latent,
    hyperpriors: Floats,
    scratch: FranchiseScratch,
    plan: FranchisePlan,
    record: Record,
    tables: Ints,
    concentrations: Floats,
    rng: np.random.Generator,
) -> None:
    """Go on until the record is complete or might overflow, or until the run is stopped.

    ``hyperpriors`` has the shape and rate of each concentration, or zeros if it is known. Beside
    the record go each cluster's ``tables``, and each draw's two ``concentrations``.
    """
    progress, n = record.progress, len(franchise.labels)
    last_start = len(record.clusters) - len(franchise.store.clusters)
    recount(family, franchise)
    while progress[DRAWS] < len(record.n_clusters) and progress[FILLED] <= last_start:
        for sweep in range(plan.thin):
            if record.stop[0]:
                return
            wanted = record.keeps[progress[DRAWS]] and sweep == plan.thin - 1
            _draw_weights(franchise, rng)
            if plan.rows:
                held_out = record.held_out[progress[KEPT], : n if wanted else 0]
                gibbs_scan(family, franchise, latent.gaps, scratch, held_out, rng)
            for _ in range(plan.proposals if n > 1 else 0):
                split_or_merge(family, franchise, scratch, rng)
            _update_given_parameters(family, franchise, latent, hyperpriors, scratch, plan, rng)
            close_holes(franchise, scratch.counts)
            recount(family, franchise)
        _record_draw(franchise, record, tables, concentrations)


@inlined
def _update_given_parameters(
    family: Any,
    franchise: FranchiseSeating,
    latent: Latent,
    hyperpriors: Floats,
    scratch: FranchiseScratch,
    plan: FranchisePlan,
    rng: np.random.Generator,
) -> None:
    """The clusters' parameters are drawn, used, and forgotten again."""
    rows, labels, store = franchise.rows, franchise.labels, franchise.store
    for slot in range(EMPTY + 1, store.counts[SLOTS]):
        if size_at(store, slot) > 0:
            family.refresh(store.clusters[slot])
            family.draw(store.clusters[slot], rng)
    in_use = store.clusters[: store.counts[SLOTS]]
    redraw_rows(family, in_use, rows, labels, latent, scratch.batch, rng)

    _list_cells(franchise, scratch)
    if hyperpriors[WITHIN, 0] > 0:
        _draw_concentration(franchise, scratch, hyperpriors[WITHIN, 0], hyperpriors[WITHIN, 1], rng)
    shared = _draw_tables(franchise, scratch, rng)
    _move_tables(family, franchise, scratch, shared * plan.tables, rng)
    if hyperpriors[TOP, 0] > 0:
        _draw_top_concentration(franchise, hyperpriors[TOP, 0], hyperpriors[TOP, 1], rng)
    if len(latent.floor) > 0:
        family.learn(in_use, latent.floor, rng)


@subroutine
def _record_draw(
    franchise: FranchiseSeating, record: Record, tables: Ints, concentrations: Floats
) -> None:
    progress, store, labels = record.progress, franchise.store, franchise.labels
    for slot in range(store.counts[SLOTS]):
        copy_cluster(record.clusters[progress[FILLED] + slot], store.clusters[slot])
        tables[progress[FILLED] + slot] = franchise.tables[slot]
    if record.keeps[progress[DRAWS]]:
        for i in range(len(labels)):
            record.labels[progress[KEPT], i] = labels[i] - 1
        progress[KEPT] += 1
    copy_cluster(concentrations[progress[DRAWS]], franchise.concentrations)
    record.n_clusters[progress[DRAWS]] = store.counts[SLOTS] - 1
    progress[FILLED] += store.counts[SLOTS]
    progress[DRAWS] += 1


@subroutine
def _draw_weights(franchise: FranchiseSeating, rng: np.random.Generator) -> None:
    """β ~ Dirichlet(each cluster's tables, γ). There must be no holes."""
    weights, n_slots, total = franchise.weights, franchise.store.counts[SLOTS], 0.0
    for slot in range(n_slots):
        shape = franchise.concentrations[TOP] if slot == EMPTY else 1.0 * franchise.tables[slot]
        weights[slot] = rng.standard_gamma(shape)
        total += weights[slot]
    for slot in range(n_slots):
        weights[slot] = max(weights[slot] / total, TINY)


@subroutine
def _list_cells(franchise: FranchiseSeating, scratch: FranchiseScratch) -> None:
    """Put the rows in ``members``, cell after cell, with their ``ranks`` in their cells."""
    labels, store, layout = franchise.labels, franchise.store, franchise.layout
    members, ranks, free = scratch.members, scratch.ranks, scratch.counts
    free[EMPTY] = 0
    for slot in range(EMPTY + 1, store.counts[SLOTS]):
        free[slot] = free[slot - 1] + size_at(store, slot - 1)
    for row in layout.order:
        members[free[labels[row]]] = row
        free[labels[row]] += 1
    ranks[0] = 0
    for place in range(1, len(members)):
        row, before = members[place], members[place - 1]
        alike = (labels[row] == labels[before]) & (layout.groups[row] == layout.groups[before])
        ranks[place] = (ranks[place - 1] + 1) * alike


@subroutine
def _draw_tables(
    franchise: FranchiseSeating, scratch: FranchiseScratch, rng: np.random.Generator
) -> int:
    """After ``_list_cells``. Returns how many tables have several rows, and lists their ``spans``.

    If a shuffled cell is cut before each rank r with the chance αβ / (αβ + r), the pieces are its
    tables (Feller's coupling).
    """
    members, ranks, spans, tables = scratch.members, scratch.ranks, scratch.spans, franchise.tables
    for slot in range(franchise.store.counts[SLOTS]):
        tables[slot] = 0
    shared, start = 0, 0
    for place in range(len(members)):
        slot, rank, opens = franchise.labels[members[place]], ranks[place], True
        if rank > 0:
            pick = place - int(rng.random() * (rank + 1))
            members[place], members[pick] = members[pick], members[place]
            mass = franchise.concentrations[WITHIN] * franchise.weights[slot]
            opens = rng.random() * (mass + rank) < mass
        if opens:
            tables[slot] += 1
            start = place
        else:
            shared += place == start + 1
            spans[shared - 1, 0], spans[shared - 1, 1] = start, place + 1
    return shared


@subroutine
def _move_tables(
    family: CompiledFamily,
    franchise: FranchiseSeating,
    scratch: FranchiseScratch,
    count: int,
    rng: np.random.Generator,
) -> None:
    """Each listed table chooses its cluster, given the drawn parameters (Neal's algorithm 2).

    The order is random, since the list's own order tells of the clusters. Of the clusters, only
    the sizes and the parameters are kept right.
    """
    _, labels, store, _, tables, _, _ = franchise
    spans = scratch.spans
    for turn in range(count):
        pick = turn + int(rng.random() * (count - turn))
        seated = scratch.members[spans[pick, 0] : spans[pick, 1]]
        spans[pick, 0], spans[pick, 1] = spans[turn, 0], spans[turn, 1]
        own = labels[seated[0]]
        tables[own] -= 1
        store.clusters[own, SIZE] -= len(seated)
        if tables[own] == 0:
            close_slot(store, own)

        _weigh_clusters(family, franchise, scratch, seated)
        slot = choose_by_logs(scratch.pulls, store.counts[SLOTS], rng)
        if slot == EMPTY:
            slot = new_slot(store)
            copy_cluster(store.clusters[slot], scratch.trial[0])
            family.refresh(store.clusters[slot])
            family.draw(store.clusters[slot], rng)
            tables[slot] = 1
        else:
            store.clusters[slot, SIZE] += len(seated)
            tables[slot] += 1
        for row in seated:
            labels[row] = slot


@inlined
def _weigh_clusters(
    family: CompiledFamily, franchise: FranchiseSeating, scratch: FranchiseScratch, seated: Ints
) -> None:
    """Leave each slot's log weight in ``pulls``, and the table as a cluster in ``trial[0]``."""
    rows, _, store, _, tables, _, concentrations = franchise
    logs, alone, base = scratch.pulls, scratch.trial[0], store.clusters[EMPTY]
    logs[EMPTY] = np.log(concentrations[TOP])
    for slot in range(EMPTY + 1, store.counts[SLOTS]):
        logs[slot] = np.log(tables[slot]) if tables[slot] else -np.inf
    copy_cluster(alone, base)
    for start in range(0, len(seated), WIDTH):
        count = min(WIDTH, len(seated) - start)
        for lane in range(count):
            row = rows[seated[start + lane]]
            put_in_batch(scratch.batch, lane, row)
            add_row(family, alone, row, 1.0)
            logs[EMPTY] += family.log_row_term(row)
        used = lanes.counting(0.0) < count
        for slot in range(EMPTY + 1, store.counts[SLOTS]):
            if tables[slot]:
                fits = family.log_likelihood(store.clusters[slot], scratch.batch)
                logs[slot] += lanes.total(lanes.where(used, fits, 0.0))
    logs[EMPTY] += family.log_evidence(alone, base)


@subroutine
def _draw_concentration(
    franchise: FranchiseSeating,
    scratch: FranchiseScratch,
    shape: float,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """α given the labels and β, after ``_list_cells``, by slice sampling of log α.

    The tables are summed out. Given them, a large α could hardly move.
    """
    t = np.log(franchise.concentrations[WITHIN])
    if franchise.concentrations[WITHIN] <= TINY:  # it stands for the whole tail below
        t -= rng.standard_exponential() / shape
    level = _log_density(franchise, scratch, t, shape, rate) - rng.standard_exponential()
    width = 3 / np.sqrt(shape) + 1 / shape
    lower = t - width * rng.random()
    upper = lower + width
    for _ in range(200):  # by then the interval has closed on t
        trial = lower + (upper - lower) * rng.random()
        if _log_density(franchise, scratch, trial, shape, rate) >= level:
            franchise.concentrations[WITHIN] = max(np.exp(trial), TINY)
            return
        lower, upper = (trial, upper) if trial < t else (lower, trial)


@subroutine
def _draw_top_concentration(
    franchise: FranchiseSeating, shape: float, rate: float, rng: np.random.Generator
) -> None:
    """γ given the numbers of tables and of clusters (Escobar and West, 1995)."""
    counts, n_tables = franchise.store.counts, 0
    for slot in range(counts[SLOTS]):
        n_tables += franchise.tables[slot]
    others = rng.standard_gamma(1.0 * n_tables)
    rate += np.log1p(others / rng.standard_gamma(franchise.concentrations[TOP] + 1))
    shape += counts[CLUSTERS] - 1
    shape += rng.random() * (shape + n_tables * rate) < shape
    franchise.concentrations[TOP] = max(rng.standard_gamma(shape) / rate, TINY)


@inlined
def _log_density(
    franchise: FranchiseSeating, scratch: FranchiseScratch, t: float, shape: float, rate: float
) -> float:
    """Of t = log α. Taken in turn, each row has the chance (rank + αβ) / (place + α)."""
    offset = t - np.log(shape / rate)
    total, product = shape * (offset - np.expm1(offset)), 1.0
    if not total > -np.inf:
        return -np.inf
    alpha, members = np.exp(max(t, _LOG_TINY)), scratch.members
    for at in range(len(members)):
        row = np.uintp(members[at])
        pull = scratch.ranks[at] + alpha * franchise.weights[np.uintp(franchise.labels[row])]
        product *= pull / (franchise.layout.places[row] + alpha)
        if product < 1e-80:
            total, product = total + np.log(product), 1.0
    return total + np.log(product)
