"""The compiled steps of an uncollapsed sweep: the head, the blocks of rows, and the tail.

Some rows, picked at random, are *held* where they are. Their clusters cannot empty, so the number
of clusters does not depend on which of them any other row joins. These clusters are the head. All
others, with every cluster that is not yet open, are the *tail*, which stays collapsed.

A cluster of s rows has the factor Γ(s − discount) in the prior on partitions, and that is the
integral of w^(s − discount − 1) e^(−w). So given a weight w ~ Gamma(s − discount), each of its rows
counts for w alone, whatever the others do. That is so under every prior on partitions.

To move into the tail, a row must wait its turn. So only a few rows are *offered* to it: each with a
chance q, which is high for a row that the head explains badly. A row in the tail is always offered.
Given that a row was offered, its weight in the head is q times what it was, and that keeps the move
exact whatever q is.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics import lanes
from ...._numerics.compile import compiled, inlined
from ...._numerics.lanes import WIDTH
from ...._numerics.lanes_math import exp, log
from ...clusters.arithmetic import log_of_gamma_draw
from ...clusters.interface import SIZE
from ...clusters.store import (
    CLUSTERS,
    EMPTY,
    SLOTS,
    add_row,
    close_slot,
    copy_cluster,
    open_slot,
    put_in_batch,
    size_at,
)
from ..collapsed.seating import UNSEATED, Seating, is_crowded
from ..intervals import redraw_within
from ..latent import Latent, open_gaps, unround

#: The place in the head of a cluster that is not in it.
_IN_TAIL = -1
#: What is noted of each row of the batch. TOTAL is the head's weight, in units of exp(PEAK).
_PLACE, _HELD, _UNIFORM, _ROW_TERM, _PEAK, _TOTAL, _CHANCE, _OFFERED, _CHOICE = range(9)
#: An offer: the row, the slot that it takes if it ends in the head, and the log weight of that.
_ROW, _HOME, LOG_WEIGHT = range(3)
#: The place of a row that has no label yet.
_NOWHERE = _IN_TAIL - 1
#: What is noted of each row of the batch: its slot, and whether it is alone there.
_OWNER, _ALONE = range(2)


class Head(NamedTuple):
    #: By row: whether it is held.
    held: Any
    #: By slot: each cluster with its drawn parameters, the base first; and its place in the head.
    drawn: Floats
    places: Ints
    #: By place.
    slots: Ints
    log_weights: Floats


@compiled
def draw_head(
    family: Any, seating: Seating, latent: Latent, held: Ints, rng: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    """Draw all the parameters and a learnt base. Returns the head's places, slots, log weights."""
    labels, store, n_slots = seating.labels, seating.store, seating.store.counts[SLOTS]
    for slot in range(EMPTY + 1, n_slots):
        if size_at(store, slot) > 0:
            family.draw(store.clusters[slot], rng)
    if len(latent.floor) > 0:
        family.learn(store.clusters[:n_slots], latent.floor, rng)
    family.refresh(store.clusters[EMPTY])

    places, slots = np.empty(n_slots, np.int64), np.empty(n_slots, np.int64)
    log_weights, count = np.empty(n_slots), 0
    for slot in range(n_slots):
        places[slot] = _IN_TAIL
    for i in held:
        slot = labels[i]
        if places[slot] == _IN_TAIL:
            places[slot], slots[count] = count, slot
            shape = size_at(store, slot) - seating.prior.discount
            log_weights[count] = log_of_gamma_draw(shape, rng)
            count += 1
    return places, slots[:count], log_weights[:count]


@compiled
def sweep_block(
    family: Any,
    head: Head,
    rows: Floats,
    labels: Ints,
    latent: Latent,
    first: int,
    last: int,
    least_chance: float,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Returns the head's clusters of those rows that were not offered, and the offers.

    An offered row that was not in the tail is left with the label EMPTY.
    """
    drawn, slots, gaps = head.drawn, head.slots, latent.gaps
    batch, notes = np.zeros((rows.shape[1], WIDTH)), np.zeros((_CHOICE + 1, WIDTH))
    running, sums = np.empty((len(slots), WIDTH)), np.empty((len(slots), drawn.shape[1]))
    offers, n_offers, log_total = np.empty((last - first, LOG_WEIGHT + 1)), 0, -np.inf
    for place in range(len(slots)):
        copy_cluster(sums[place], drawn[EMPTY])
        log_total = np.logaddexp(log_total, head.log_weights[place])
    for i in range(first, min(last, len(latent.lower))):
        if labels[i] != UNSEATED:
            unround(family, drawn[labels[i]], rows[i], latent, i, batch, rng)
    for i in range(first, min(last, len(latent.ends))):
        if labels[i] != UNSEATED:
            redraw_within(
                family, drawn[labels[i]], rows[i], latent.ends[i], latent.open_labels, i, batch, rng
            )
    for start in range(first, last, WIDTH):
        count = min(WIDTH, last - start)
        _fill(family, head, rows, labels, start, count, batch, notes, rng)
        # A drawn gap would tie its row to its cluster. So it is summed out, and drawn afterwards.
        for i in range(start, min(start + count, len(gaps))):
            open_gaps(rows[i], gaps[i], batch[:, i - start])
        _choose(family, head, log_total, least_chance, batch, notes, running)
        for i in range(start, min(start + count, len(gaps))):
            if not notes[_OFFERED, i - start] and open_gaps(rows[i], gaps[i], rows[i]):
                family.draw_gaps(drawn[slots[int(notes[_CHOICE, i - start])]], rows[i], rng)
        n_offers = _move(family, head, rows, labels, start, count, notes, sums, offers, n_offers)
    return sums, offers[:n_offers]


@inlined
def _fill(
    family: Any,
    head: Head,
    rows: Floats,
    labels: Ints,
    start: int,
    count: int,
    batch: Floats,
    notes: Floats,
    rng: np.random.Generator,
) -> None:
    for lane in range(count):
        i = np.uintp(start + lane)
        put_in_batch(batch, lane, rows[i])
        notes[_PLACE, lane] = (
            head.places[np.uintp(labels[i])] if labels[i] != UNSEATED else _NOWHERE
        )
        notes[_HELD, lane] = head.held[i]
        notes[_UNIFORM, lane] = rng.random()
        notes[_ROW_TERM, lane] = family.log_row_term(rows[i])


@inlined
def _choose(
    family: Any,
    head: Head,
    log_total: float,
    least_chance: float,
    batch: Floats,
    notes: Floats,
    running: Floats,
) -> None:
    """Lay the weights round a circle, and move each row to the point opposite its own.

    Its own point is uniform within its cluster's arc. That keeps the same distribution as a fresh
    draw, but moves rows as often as can be, so that clusters that overlap mix faster.
    """
    peak, n_places = lanes.splat(-1e300), len(head.slots)
    for place in range(n_places):
        scores = family.log_likelihood(head.drawn[np.uintp(head.slots[place])], batch)
        scores = lanes.maximum(lanes.splat(-np.inf), scores + head.log_weights[place])  # no NaN
        lanes.store(running, place, scores)
        peak = lanes.maximum(peak, scores)
    places = lanes.load(notes, _PLACE)
    total = before = arc = lanes.splat(0.0)
    for place in range(n_places):
        weight, own = exp(lanes.load(running, place) - peak), places == place
        before, arc = lanes.where(own, total, before), lanes.where(own, weight, arc)
        total += weight
        lanes.store(running, place, total)

    # q grows with how much better than the head the base predicts the row.
    of_base = family.log_predictive(head.drawn[EMPTY], batch, lanes.splat(0.0))
    surprise = of_base + lanes.load(notes, _ROW_TERM) + (log_total - peak)
    chance = least_chance * (1.0 + exp(lanes.where(surprise < 100.0, surprise, 100.0)) / total)
    chance = lanes.where(chance < 1.0, chance, 1.0)
    # On whichever side of q a uniform falls, it is uniform there, and can serve again.
    uniform = lanes.load(notes, _UNIFORM)
    offered = uniform < chance
    uniform = lanes.where(offered, uniform, uniform - chance)
    uniform = uniform / lanes.where(offered, chance, 1.0 - chance)

    point = before + uniform * lanes.where(places < 0, total, arc) + 0.5 * total
    point, choice = lanes.where(point < total, point, point - total), lanes.splat(0.0)
    for place in range(n_places - 1):
        choice += lanes.load(running, place) <= point
    held, in_tail = lanes.load(notes, _HELD), places == _IN_TAIL
    lanes.store(notes, _PEAK, peak)
    lanes.store(notes, _TOTAL, total)
    lanes.store(notes, _CHANCE, chance)
    lanes.store(notes, _OFFERED, lanes.where(held, 0.0, offered + in_tail))
    lanes.store(notes, _CHOICE, lanes.where(held, places, choice))


@inlined
def _move(
    family: Any,
    head: Head,
    rows: Floats,
    labels: Ints,
    start: int,
    count: int,
    notes: Floats,
    sums: Floats,
    offers: Floats,
    n_offers: int,
) -> int:
    for lane in range(count):
        i, place = np.uintp(start + lane), np.uintp(int(notes[_CHOICE, lane]))
        if notes[_OFFERED, lane]:
            log_weight = notes[_PEAK, lane] + np.log(notes[_TOTAL, lane] * notes[_CHANCE, lane])
            offers[n_offers, _ROW], offers[n_offers, _HOME] = i, head.slots[place]
            offers[n_offers, LOG_WEIGHT] = log_weight - notes[_ROW_TERM, lane]
            labels[i] = labels[i] if notes[_PLACE, lane] == _IN_TAIL else EMPTY
            n_offers += 1
        else:
            labels[i] = head.slots[place]
            add_row(family, sums[place], rows[i], 1.0)
    return n_offers


@compiled
def gather(family: Any, seating: Seating, head: Head, sums: Floats, offers: Floats) -> None:
    """Rebuild the clusters: the head from each block's ``sums``, and the tail from its rows."""
    clusters, n_slots = seating.store.clusters, len(head.places)
    for slot in range(EMPTY + 1, n_slots):
        copy_cluster(clusters[slot], clusters[EMPTY])
    for block in range(len(sums)):
        for place in range(len(head.slots)):
            cluster, part = clusters[head.slots[place]], sums[block, place]
            if cluster[SIZE] == 0:
                copy_cluster(cluster, part)
            elif part[SIZE] > 0:
                cluster[SIZE] += part[SIZE]
                family.merge(cluster, part, clusters[EMPTY])
    for offer in range(len(offers)):
        i = int(offers[offer, _ROW])
        if seating.labels[i] != EMPTY:
            add_row(family, clusters[seating.labels[i]], seating.rows[i], 1.0)
    for slot in range(EMPTY + 1, n_slots):
        family.refresh(clusters[slot])


@compiled
def sweep_tail(
    family: Any,
    seating: Seating,
    head: Head,
    gaps: Any,
    offers: Floats,
    first: int,
    last: int,
    rng: np.random.Generator,
) -> int:
    """Settle those offers. Returns where it stopped, which is early if the seating is crowded."""
    rows, labels, store = seating.rows, seating.labels, seating.store
    batch, weights = np.zeros((rows.shape[1], WIDTH)), np.empty(len(store.clusters))
    while first < last and not is_crowded(seating):
        i = int(offers[first, _ROW])
        if labels[i] != EMPTY:
            _leave(family, seating, offers, i, batch)
        has_gaps = len(gaps) > 0 and open_gaps(rows[i], gaps[i], rows[i])
        put_in_batch(batch, 0, rows[i])
        slot = _choose_in_tail(family, seating, head, offers[first], batch, weights, rng)
        labels[i] = slot = open_slot(store) if slot == EMPTY else slot
        if has_gaps and slot == offers[first, _HOME]:
            family.draw_gaps(head.drawn[slot], rows[i], rng)
        elif has_gaps:
            family.draw(store.clusters[slot], rng)
            family.draw_gaps(store.clusters[slot], rows[i], rng)
        add_row(family, store.clusters[slot], rows[i], 1.0)
        family.refresh(store.clusters[slot])
        first += 1
    return first


@inlined
def _leave(family: Any, seating: Seating, offers: Floats, i: int, batch: Floats) -> None:
    rows, labels, store = seating.rows, seating.labels, seating.store
    slot, cluster = labels[i], store.clusters[labels[i]]
    labels[i] = EMPTY
    if cluster[SIZE] == 1:
        close_slot(store, slot)
        return
    put_in_batch(batch, 0, rows[i])
    if np.isnan(lanes.lane(family.log_predictive(cluster, batch, lanes.splat(1.0)), 0)):
        # Subtracting this row would cancel, so its cluster is added up without it.
        copy_cluster(cluster, store.clusters[EMPTY])
        for offer in range(len(offers)):
            if labels[int(offers[offer, _ROW])] == slot:
                add_row(family, cluster, rows[int(offers[offer, _ROW])], 1.0)
    else:
        add_row(family, cluster, rows[i], -1.0)
    family.refresh(cluster)


@inlined
def _choose_in_tail(
    family: Any,
    seating: Seating,
    head: Head,
    offer: Floats,
    batch: Floats,
    weights: Floats,
    rng: np.random.Generator,
) -> int:
    """The row's home in the head, a slot of the tail, or EMPTY for a new cluster."""
    store, prior, home = seating.store, seating.prior, int(offer[_HOME])
    n_slots, peak, total = store.counts[SLOTS], -np.inf, 0.0
    for slot in range(n_slots):
        size = size_at(store, slot)
        in_head = slot < len(head.places) and head.places[slot] != _IN_TAIL
        weights[slot] = offer[LOG_WEIGHT] if slot == home else -np.inf
        if slot == EMPTY or (size > 0 and not in_head):
            pull = prior.log_join[size] if size else prior.log_open[store.counts[CLUSTERS]]
            scores = family.log_predictive(store.clusters[slot], batch, lanes.splat(0.0))
            weights[slot] = pull + lanes.lane(scores, 0)
        peak = max(peak, weights[slot])
    for slot in range(n_slots):
        if weights[slot] != -np.inf:
            total += np.exp(weights[slot] - peak)
        weights[slot] = total
    if not total > 0:
        raise OverflowError("A row is too far from the base to be scored. Use other units.")
    point, slot = rng.random() * total, EMPTY
    while weights[slot] <= point:
        slot += 1
    return slot


@compiled
def score_block(
    family: Any, seating: Seating, gaps: Any, first: int, last: int, held_out: Floats
) -> None:
    rows, labels, store, prior = seating.rows, seating.labels, seating.store, seating.prior
    n_slots, k = store.counts[SLOTS], store.counts[CLUSTERS]
    batch, notes = np.zeros((rows.shape[1], WIDTH)), np.zeros((_ALONE + 1, WIDTH))
    terms = np.empty((n_slots, WIDTH))
    # A row that is alone leaves one cluster fewer behind.
    pulls = len(labels) - 1 - k * prior.discount + np.exp(prior.log_open[k])
    pulls_alone = len(labels) - 1 - (k - 1) * prior.discount + np.exp(prior.log_open[k - 1])
    for start in range(first, last, WIDTH):
        count = min(WIDTH, last - start)
        for lane in range(count):
            i = start + lane
            put_in_batch(batch, lane, rows[i])
            if len(gaps) > 0:
                open_gaps(rows[i], gaps[i], batch[:, lane])
            notes[_OWNER, lane], notes[_ALONE, lane] = labels[i], size_at(store, labels[i]) == 1
        alone, peak, total = lanes.load(notes, _ALONE), lanes.splat(-1e300), lanes.splat(0.0)
        for slot in range(n_slots):
            size, own = size_at(store, slot), lanes.load(notes, _OWNER) == slot
            scores = lanes.where(own, prior.log_join[max(size - 1, 0)], prior.log_join[size])
            if slot == EMPTY:
                scores = lanes.where(alone, prior.log_open[k - 1], prior.log_open[k])
            if slot == EMPTY or size > 0:
                scores += family.log_predictive(store.clusters[slot], batch, own)
            # NaN means that the row lies too far from the rest of its cluster to count there.
            scores = lanes.maximum(lanes.splat(-np.inf), scores)
            lanes.store(terms, slot, scores)
            peak = lanes.maximum(peak, scores)
        for slot in range(n_slots):
            total += exp(lanes.load(terms, slot) - peak)
        scores = peak + log(total / lanes.where(alone, pulls_alone, pulls))
        for i in range(start, start + count):
            held_out[i] = lanes.lane(scores, i - start) + family.log_row_term(rows[i])
