"""Runs the compiled loop, and makes room whenever it asks for more."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics.compile import address_of
from ...answers.components import compile_densities
from ...clusters.interface import LearnableFamily
from ...clusters.store import CLUSTERS, Store
from ..chain import ChainState, Run, Target, Watch, compacted, kept_draws, room_above
from ..latent import update_latent
from .compiling import compile_beside
from .loop import AGE, DRAWS, FILLED, STALE, Record, Scratch, run_sweeps
from .seating import Seating


class Runner:
    """A state, laid out for compiled code, which changes it in place. It uses the state's rng."""

    seating: Seating
    scratch: Scratch

    def __init__(self, target: Target, state: ChainState) -> None:
        self.target, self.rng, self._age, self._draws = target, state.rng, state.age, state.draws
        self.family = target.compiled(len(state.rows))
        if len(target.latent.floor) and not isinstance(self.family, LearnableFamily):
            raise TypeError(f"A {type(target.base).__name__} base cannot be learnt.")
        rows = state.rows.copy() if target.latent.draws_rows else state.rows
        self._lay_out(rows, state.labels.copy(), state.clusters, state.room)

    @classmethod
    def advance(
        cls,
        state: ChainState,
        target: Target,
        plan: Any,
        draws: int,
        keep_every: int = 0,
        watch: Watch | None = None,
    ) -> tuple[ChainState, Run]:
        runner = cls(target, replace(state, rng=deepcopy(state.rng)))
        run = runner.run(plan, draws, keep_every, watch)
        return runner.state(), run

    def state(self) -> ChainState:
        rows, labels, store, _, _ = self.seating
        clusters = store.in_use().copy()
        return ChainState(rows, labels, clusters, self.rng, self._room, self._age, self._draws)

    def set_labels(self, labels: Ints) -> None:
        """There may be fewer than before, and then only the first rows are used."""
        rows = self._rows[: len(labels)]
        self.seating, self._age = self.seating._replace(rows=rows, labels=compacted(labels)), STALE

    def run(self, plan: Any, draws: int, keep_every: int = 0, watch: Watch | None = None) -> Run:
        """Make draws. Labels are kept for every ``keep_every``-th, or for none if that is 0."""
        n, watch = len(self.seating.labels), watch or Watch()
        keeps = kept_draws(self._draws, draws, keep_every)
        # Room that is never written costs nothing, and outgrowing it costs a copy.
        slots = 8 + 2 * int(self.seating.store.counts[CLUSTERS])
        record = watch.record(np.empty((32 + slots * draws, self.family.at.cache)), keeps, n)
        kept, progress = len(record.labels), record.progress
        progress[AGE] = self._age
        while True:
            seating = self.seating
            self._run_sweeps(plan, record)
            filled = record.clusters[: progress[FILLED]]
            if progress[DRAWS] == draws or watch.stop[0]:
                self._age, self._draws = int(progress[AGE]), self._draws + draws
                return Run(filled, record.n_clusters, record.labels, record.held_out[:kept])
            if (n_clusters := seating.store.counts[CLUSTERS]) >= seating.prior.crowded:
                self._grow()
            else:
                roomier = np.empty((2 * len(record.clusters) + n_clusters, filled.shape[1]))
                roomier[: len(filled)] = filled
                record = record._replace(clusters=roomier)

    def _run_sweeps(self, plan: Any, record: Record) -> None:
        given, address = (self.family, self.seating, self.target.latent), 0
        if not self.target.latent.is_idle:
            others = update_latent, *given, plan.hold_labels, self.scratch.unrounding, self.rng
            compile_beside(
                (run_sweeps, *given, self.scratch, plan, record, address, self.rng),
                partial(address_of, *others),
                partial(compile_densities, self.family),
            )
            address = address_of(*others)
        run_sweeps(*given, self.scratch, plan, record, address, self.rng)

    def _grow(self) -> None:
        seating = self.seating
        self._lay_out(seating.rows, seating.labels, seating.store.in_use(), room_above(self._room))

    def _lay_out(self, rows: Floats, labels: Ints, clusters: Floats, room: int) -> None:
        prior = self.target.partition_prior(room)
        n_slots, self._rows, self._room = len(prior.log_open) + 1, rows, room
        renumbered = np.zeros(n_slots, dtype=np.int64)
        self.seating = Seating(rows, labels, Store.of(clusters, n_slots), prior, renumbered)
        self.scratch = Scratch.of(self.seating, self.target.latent)
