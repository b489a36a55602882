"""The kernel for groups: where its chains start, its plan, its draws, and how it resumes."""

from copy import deepcopy
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ...._core.observations import Observations
from ...._core.types import Floats, Ints
from ....families.gamma import Gamma
from ....process.franchise import Franchise
from ...clusters.store import CLUSTERS, EMPTY, SLOTS, Store
from ...draws import Draws
from ...driver import (
    WARM_UP_SHARE,
    Checkpoint,
    Launch,
    MarkovKernel,
    Tuning,
    affordable_sweeps,
    warm_up,
)
from ...kernels.chain import ChainState, Run, Target, Watch, kept_draws
from ...kernels.chains import Chains
from ...kernels.choice import target_of
from ...kernels.collapsed.kernel import CollapsedKernel
from ...kernels.collapsed.loop import DRAWS, FILLED, KEPT
from ...kernels.starts import BASE_UPDATES, coarse_starts
from ...transforms import Transform
from ..draws import GroupedDraws
from ..groups import Groups
from ..prior import HierarchicalDPMixture, pooled
from .seating import MOST_CLUSTERS, FranchiseScratch, FranchiseSeating, GroupLayout
from .sweep import FranchisePlan, run_sweeps

#: However many the rows, a slow chain may take so many sweeps a draw, and however few, no more.
_THIN_ALLOWED = 4, 100
#: The chain that starts from the groups begins with no more clusters than this.
_MOST_STARTING_CLUSTERS = 200
#: It is dropped if its log score on left-out rows is lower than every other chain's by this.
_HOPELESS = 20.0
#: The sweeps of the first timed run, and of the longest for each sweep that a draw may take.
_FIRST_LENGTH, _LONGEST = 200, 100


@dataclass(frozen=True, eq=False, kw_only=True)
class _GroupedTarget(Target):
    """Its ``law`` is the top level's, by which tables choose clusters."""

    layout: GroupLayout
    #: Within groups, and at the top.
    concentrations: tuple[float | Gamma, float | Gamma]

    @property
    def hyperpriors(self) -> Floats:
        pairs = [(a.shape, a.rate) if isinstance(a, Gamma) else (0, 0) for a in self.concentrations]
        return np.array(pairs, dtype=float)


@dataclass(frozen=True)
class _GroupedRun(Run):
    tables: Ints
    concentrations: Floats

    @property
    def other_unknowns(self) -> list[Floats]:
        return list(self.concentrations.T)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedState(ChainState):
    """Its labels run from 1 without a gap. Of the clusters it keeps only the base."""

    #: By slot.
    tables: Ints
    concentrations: Floats

    @classmethod
    def like(cls, pooled: ChainState, target: _GroupedTarget, guesses: tuple[float, float]) -> Self:
        """With one table for each group in each cluster, and guesses at unknown concentrations."""
        labels = np.unique(pooled.labels, return_inverse=True)[1].astype(np.int32) + 1
        labels = labels.clip(max=MOST_CLUSTERS // 2)
        tables = np.bincount(np.unique([labels, target.layout.groups], axis=1)[0])
        pairs = zip(guesses, target.concentrations, strict=True)
        values = np.array([guess if isinstance(given, Gamma) else given for guess, given in pairs])
        shared = pooled.rows, labels, pooled.base[None], pooled.rng, MOST_CLUSTERS
        return cls(*shared, tables=tables, concentrations=values.astype(float))


def advance(
    state: GroupedState,
    target: _GroupedTarget,
    plan: FranchisePlan,
    draws: int,
    keep_every: int = 0,
    watch: Watch | None = None,
) -> tuple[GroupedState, _GroupedRun]:
    family, rng, watch = target.compiled(len(state.rows)), deepcopy(state.rng), watch or Watch()
    franchise = _laid_out(state, target)
    room, keeps = len(franchise.tables) + 8 * draws, kept_draws(state.draws, draws, keep_every)
    record = watch.record(np.empty((room, family.at.cache)), keeps, len(state.rows))
    tables, concentrations = np.zeros(room, dtype=np.int64), np.zeros((draws, 2))
    fixed = target.latent, target.hyperpriors, FranchiseScratch.of(franchise), plan
    while True:
        run_sweeps(family, franchise, *fixed, record, tables, concentrations, rng)
        if record.progress[DRAWS] == draws or watch.stop[0]:
            break
        record = record._replace(clusters=np.tile(record.clusters, (2, 1)))
        tables = np.tile(tables, 2)

    after = replace(
        state,
        rows=franchise.rows,
        labels=franchise.labels,
        clusters=franchise.store.clusters[[EMPTY]],
        rng=rng,
        draws=state.draws + draws,
        tables=franchise.tables[: franchise.store.counts[SLOTS]].copy(),
        concentrations=franchise.concentrations,
    )
    filled, kept = record.progress[[FILLED, KEPT]]
    shared = record.clusters[:filled], record.n_clusters, record.labels, record.held_out[:kept]
    return after, _GroupedRun(*shared, tables[:filled], concentrations)


def _laid_out(state: GroupedState, target: _GroupedTarget) -> FranchiseSeating:
    """A copy for compiled code to change."""
    # There is a slot for the base, and a move may open a cluster before it closes one.
    n_slots, used = min(len(state.rows), MOST_CLUSTERS) + 3, len(state.tables)
    store = Store.of(state.clusters, n_slots)
    store.counts[CLUSTERS], store.counts[SLOTS] = used - 1, used
    return FranchiseSeating(
        rows=state.rows.copy() if target.latent.draws_rows else state.rows,
        labels=state.labels.copy(),
        store=store,
        layout=target.layout,
        tables=np.pad(state.tables, (0, n_slots - used)),
        weights=np.zeros(n_slots),
        concentrations=state.concentrations.copy(),
    )


@dataclass(frozen=True)
class FranchiseKernel(MarkovKernel[_GroupedTarget, GroupedState, FranchisePlan]):
    groups: Groups
    plan_type = FranchisePlan
    advance = staticmethod(advance)

    @classmethod
    def of(
        cls,
        prior: HierarchicalDPMixture,
        data: Observations,
        groups: Groups,
        transform: Transform | None = None,
    ) -> Self:
        shared = _as_target(target_of(pooled(prior), data, transform))
        layout = GroupLayout.of(groups.codes)
        concentrations = (prior.concentration, prior.top_concentration)
        return cls(_GroupedTarget(**shared, layout=layout, concentrations=concentrations), groups)

    def start(self, launch: Launch) -> Tuning[GroupedState, FranchisePlan]:
        """From few clusters to many, and from groups that are nearly alike to groups far apart.

        A learnt base can have separate modes, which the search on the pooled rows finds and weighs.
        That cannot see a mode which only the groups support, so one more chain starts from them.
        """
        n_chains, _, workers, report, rng = launch
        target, ungrouped = self.target, Target(**_as_target(self.target))
        if learnt := len(target.latent.floor) > 0:
            starts = warm_up(CollapsedKernel(ungrouped), launch.within(1 / 2, 0))[0].states
        else:
            starts = coarse_starts(ungrouped, rng.spawn(n_chains))
        by_group = target.layout.groups % _MOST_STARTING_CLUSTERS
        last = ChainState.start(ungrouped, by_group, rng.spawn(1)[0])
        guesses = [*np.geomspace(30, 1, n_chains), 0.1]
        states = [
            GroupedState.like(start, target, (guess, 1.0))
            for start, guess in zip([*starts, last], guesses, strict=True)
        ]
        if learnt:
            fitting = FranchisePlan(BASE_UPDATES, 0, rows=False, tables=False)
            states[-1] = advance(states[-1], target, fitting, 1)[0]

        chains = Chains(target, states, self.advance, workers, report)
        runs = chains.run(FranchisePlan(5, 2), 20, 0.6 * WARM_UP_SHARE, keep_every=2)
        *others, score = (run.held_out[-5:].sum(axis=1, dtype=float).mean() for run in runs)
        # It takes the place of another chain, unless it has settled where it predicts far worse.
        challenger, states, n = chains.states.pop(), chains.states, len(target.rows)
        if score > min(others) - _HOPELESS and n_chains > 1:
            states[-1 if n_chains < 3 else -2] = challenger

        # A proposal allocates the rows of one or two clusters, so smaller clusters can have more.
        together = np.mean([np.sum((np.bincount(state.labels) / n) ** 2) for state in states])
        plan = FranchisePlan(thin=1, proposals=int(np.clip(0.7 / together, 1, 20)))
        affordable = affordable_sweeps(n, max(len(x.tables) for x in states), len(states[0].base))
        most_thin = int(np.clip(affordable / 1000, *_THIN_ALLOWED))
        return Tuning(chains, plan, _FIRST_LENGTH, _LONGEST * most_thin, most_thin)

    def draws(self, runs: list[_GroupedRun], keep_every: int, rng: np.random.Generator) -> Draws:
        target, values = self.target, np.array([run.concentrations for run in runs])
        franchise, tables = Franchise(*target.concentrations), [run.tables for run in runs]
        unknown = {
            name: values[..., position].copy()
            for position, (name, given) in enumerate(vars(franchise).items())
            if isinstance(given, Gamma)
        }
        shared = replace(Draws.of(target.base, target.law, runs, keep_every), of_law=unknown)
        return GroupedDraws.around(shared, franchise, self.groups, np.concatenate(tables))

    def resume(self, last: Checkpoint, made: Any, chain: int) -> GroupedState:
        """The tables and the concentrations are those of the chain's last draw."""
        rows, labels, base, rng = last.restored(self.target, made, chain)
        draws = made.n_clusters.shape[1]
        number = chain * draws + last.draw
        tables = made.tables[made.positions(np.array([number]))[0]]
        values = np.array([made.concentration(x)[number] for x in vars(made.franchise)], float)
        shared = rows, labels, base[None], rng, MOST_CLUSTERS
        return GroupedState(*shared, draws=draws, tables=tables, concentrations=values)

    def generator(self, seed: Any) -> np.random.Generator:
        return np.random.default_rng([seed, 1])


def _as_target(target: Target) -> dict[str, Any]:
    return {field.name: getattr(target, field.name) for field in fields(Target)}
