"""The collapsed kernel: where its chains start, its plan, and how it resumes."""

from dataclasses import replace

import numpy as np

from ....families.contract import family_of
from ...clusters.interface import SIZE
from ...clusters.store import EMPTY
from ...draws import Draws
from ...driver import (
    WARM_UP_SHARE,
    Checkpoint,
    Launch,
    MarkovKernel,
    Tuning,
    affordable_sweeps,
)
from ..chain import ChainState, Target, room_above
from ..chains import Chains
from ..modes import settle_modes
from ..starts import coarse_starts, with_more_rows
from .loop import CollapsedPlan
from .runner import Runner

#: Large data are met a little at a time: clusters are found while sweeps are cheap. Each sample
#: gets so many visits to a row.
_FIRST_ROWS, _GROWTH, _VISITS_A_SAMPLE = 1000, 4, 400_000
#: The sweeps that come before the search for modes.
_FIRST_SWEEPS = 8
_MOST_THIN = 200
#: With more rows than this for every two columns, clusters are large, and proposals are reviewed.
_MANY_ROWS = 500
#: A sweep's other work pays for so many proposals for each cluster. Drawing gaps or wide values
#: in every row costs as much as so many clusters more.
_PROPOSALS_A_CLUSTER, _COST_OF_LATENT = 3, 12
#: Sweeps in which rounded values that were not saved are drawn again, given the labels.
_SETTLING = 30


class CollapsedKernel(MarkovKernel[Target, ChainState, CollapsedPlan]):
    plan_type = CollapsedPlan
    advance = staticmethod(Runner.advance)

    def start(self, launch: Launch) -> Tuning[ChainState, CollapsedPlan]:
        n_chains, tune, workers, report, rng = launch
        target, n = self.target, len(self.target.rows)
        plan = CollapsedPlan(thin=1, proposals=8 if family_of(target.base).width == 1 else 12)
        order, size = rng.permutation(n), n if n <= 2 * _FIRST_ROWS else _FIRST_ROWS
        chosen = np.sort(order[:size])
        part = target.subset(chosen)
        chains = Chains(
            part, coarse_starts(part, rng.spawn(n_chains)), self.advance, workers, report
        )
        while size < n:
            sweeps = max(_VISITS_A_SAMPLE // size, _FIRST_SWEEPS)
            chains.run(plan, sweeps, WARM_UP_SHARE / 4 * size / n)
            size = min(n, _GROWTH * size)
            before, chosen = chosen, np.sort(order[:size])
            chains.target = target if size == n else target.subset(chosen)
            positions = np.searchsorted(chosen, before)
            chains.states = [with_more_rows(x, chains.target, positions) for x in chains.states]

        spent, jumps = _FIRST_SWEEPS if tune is None else min(tune, _FIRST_SWEEPS), None
        chains.run(plan, spent, WARM_UP_SHARE / 4)
        if len(target.latent.floor):
            length = int(np.clip(_affordable(chains) / 8, 12, 200))
            plan = _with_proposals(plan, chains)
            jumps = settle_modes(chains, plan, length, WARM_UP_SHARE / 2, rng)
        affordable = _affordable(chains)
        most_thin = int(np.clip(affordable / 1000, 1, _MOST_THIN))
        return Tuning(
            chains,
            _with_proposals(plan, chains),
            length=int(np.clip(affordable / 8, 8, 400)),
            longest=min(affordable / 4, 60 * most_thin),
            most_thin=most_thin,
            spent=spent,
            jumps=jumps,
        )

    def resume(self, last: Checkpoint, made: Draws, chain: int) -> ChainState:
        target, (rows, labels, base, rng) = self.target, last.restored(self.target, made, chain)
        state = replace(ChainState.start(target, labels, rng, base), rows=rows)
        # Even no draws sum up the clusters, which then go back to the slots that they had.
        unrecorded = last.values is None and len(target.latent.lower) > 0
        settling = CollapsedPlan(_SETTLING, 0, hold_labels=True)
        state = self.advance(state, target, settling, int(unrecorded))[0]
        slots = np.full(labels.max() + 1, EMPTY)
        slots[labels] = state.labels
        room, age, draws = room_above(len(slots) - 1), last.ages[chain], made.n_clusters.shape[1]
        clusters = state.clusters[slots]
        return replace(state, labels=labels, clusters=clusters, room=room, age=age, draws=draws)


def _with_proposals(plan: CollapsedPlan, chains: Chains[ChainState]) -> CollapsedPlan:
    """Many proposals, most of them rejected early, which together cost about what the scan does."""
    n, width = len(chains.target.rows), family_of(chains.target.base).width
    together = np.mean([np.sum((state.clusters[:, SIZE] / n) ** 2) for state in chains.states])
    # Two rows picked at random are seldom in one group if there are many, so it takes more tries.
    proposals = float(np.clip(n / together / 100, 24, max(n, 24))) * 2 / max(width, 2)
    latent, clusters = chains.target.latent, np.mean([x.labels.max() for x in chains.states])
    drawn = max(latent.gaps.any(axis=1).sum(), (~np.isnan(latent.ends)).any(axis=(1, 2)).sum())
    cost = clusters + _COST_OF_LATENT * drawn / n
    paid_for = max(min(_PROPOSALS_A_CLUSTER * cost, n / 2) * (width > 2), 8)
    if n > _MANY_ROWS * max(width / 2, 1):
        return plan._replace(proposals=int(max(proposals, paid_for)), first_review=16)
    proposals = max(min(n / 5, proposals), paid_for)
    return plan._replace(proposals=int(proposals), patience=max(n // 8, 20))


def _affordable(chains: Chains[ChainState]) -> float:
    return affordable_sweeps(len(chains.target.rows), *max(x.clusters.shape for x in chains.states))
