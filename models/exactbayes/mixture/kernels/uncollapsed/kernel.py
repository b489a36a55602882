"""The kernel for large data. Clusters and modes are found in a sample, and then more rows join."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._core.types import Floats
from ...._numerics.compile import compiled
from ....families.normal_gamma import NormalGamma
from ....families.normal_inverse_wishart import NormalInverseWishart
from ...clusters.interface import SIZE, CompiledFamily
from ...clusters.store import CLUSTERS, EMPTY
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
from ..chain import ChainState, Run, Target, Watch, kept_draws
from ..chains import Chains
from ..collapsed.kernel import CollapsedKernel
from ..collapsed.loop import DRAWS, STALE
from ..collapsed.runner import Runner
from ..collapsed.seating import UNSEATED, Seating, recount
from ..collapsed.split_merge import EarlyRejection, SplitMergeScratch, split_and_merge
from ..modes import settle_modes
from ..starts import with_more_rows
from .births import birth_or_death
from .components import JointBase
from .langevin import langevin_move
from .sweep import Head, draw_head, gather, score_block, sweep_block, sweep_tail

#: A block has at most so many rows, and a random stream of its own, whichever thread takes it.
_BLOCK = 65_536
#: At least so many rows, over the number that are held, is the share that is offered to the tail.
#: A cluster with a larger share than that is nearly always in the head.
_OFFERED = 4.0
_SAMPLE = 10_000
_GROWTH = 3
#: What one chain may spend on a thousand draws, in visits to a row among a few narrow clusters.
_VISITS = 120_000_000
_FEWEST_SWEEPS = 16
#: Rows to hold: so many at least, and so many for each cluster that is not tiny.
_HELD, _HELD_A_CLUSTER = 1024, 32
#: What split-merge proposals may cost, in rows allocated for each row swept: in a sample that is
#: small enough for many sweeps, and afterwards.
_EARLY_ALLOCATED, _ALLOCATED = 0.3, 0.03
_MOST_PROPOSALS = 24.0
#: A sweep's Langevin moves, and its births and deaths. Together they cost about what the rest does.
_MARGINAL_MOVES = 6, 36
#: With so many rows for each parameter, the Langevin move's metric is good to about a tenth.
_ROWS_A_PARAMETER = 300
#: The Langevin move's cost grows as the fourth power of the columns, while clusters overlap less.
_MOST_MARGINAL_COLUMNS = 6
#: Beyond this, a run has too few sweeps to gain from them, and they take one core and much memory.
_MOST_MARGINAL_ROWS = 1_000_000
#: Rows on which the sweep is first run, so that it is compiled.
_FEW_ROWS = 64


class UncollapsedPlan(NamedTuple):
    thin: int
    #: The rows that each sweep holds still.
    held: int
    #: The mean number of split-merge proposals in a sweep.
    proposal_rate: float
    #: The moves with labels summed out that a sweep tries, if the clusters are plain Normals.
    langevin_moves: int = 0
    births_and_deaths: int = 0


class _StoppedError(Exception):
    """The watch has stopped the run, whose state is then of no use."""


class UncollapsedRunner(Runner):
    """A sweep is moves on whole clusters, a new head, the blocks of rows, and then the tail."""

    def run(
        self, plan: UncollapsedPlan, draws: int, keep_every: int = 0, watch: Watch | None = None
    ) -> Run:
        if self._age >= STALE:
            _recount(self.family, self.seating)
        self._age = 0  # each sweep adds the clusters up afresh
        n, self._watch = len(self.seating.labels), watch or Watch()
        self._edges = np.linspace(0, n, 1 + -(-n // _BLOCK)).astype(int).tolist()
        threads = min(self._watch.threads, len(self._edges) - 1)
        self._families = [self.target.compiled(n) for _ in range(threads)]
        self._held, self._pinned = np.zeros(n, dtype=bool), np.zeros(n, dtype=np.int8)
        self._watch.progress.append(progress := np.zeros(DRAWS + 1, dtype=np.int64))

        kept = np.flatnonzero(kept_draws(self._draws, draws, keep_every)).tolist()
        labels = np.empty((len(kept), n), np.int16)
        held_out: Any = np.empty((len(kept), n), np.float32)
        clusters = [np.empty((0, self.family.at.cache))]
        with ThreadPoolExecutor(threads) as self._pool, suppress(_StoppedError):
            for draw in range(draws):
                for _ in range(plan.thin):
                    seeds = self.rng.integers(2**63, size=len(self._edges) - 1)
                    self._sweep(plan, [np.random.Generator(np.random.SFC64(x)) for x in seeds])
                in_use = self.seating.store.in_use()
                occupied = in_use[:, SIZE] > 0
                if draw in kept:
                    numbers = (occupied.cumsum() - 1).astype(np.int16)
                    self._keep(numbers, labels[kept.index(draw)], held_out[kept.index(draw)])
                occupied[EMPTY] = True
                clusters.append(in_use[occupied, : self.family.at.cache])
                progress[DRAWS] += 1
        self._draws += draws
        n_clusters = np.array([len(each) - 1 for each in clusters[1:]], dtype=np.int64)
        return Run(np.concatenate(clusters), n_clusters, labels, held_out)

    def _sweep(self, plan: UncollapsedPlan, streams: list[np.random.Generator]) -> None:
        family, latent, rng, n = self.family, self.target.latent, self.rng, len(self.seating.labels)
        if self.seating.store.in_use()[:, SIZE].sum() < n:  # new rows, to be seated among the old
            held = np.flatnonzero(self.seating.labels != UNSEATED)
        else:
            held = rng.integers(n, size=plan.held)
            for _ in range(rng.poisson(plan.proposal_rate)):
                self._make_room()
                _propose(family, self.seating, self.scratch.split_merge, rng)
            self._move_marginally(plan)
        chosen = draw_head(family, self.seating, latent, held, rng)
        head = Head(self._held, self.seating.store.in_use().copy(), *chosen)
        rows, labels, chance = self.seating.rows, self.seating.labels, _least_chance(plan)

        def sweep(family: CompiledFamily, block: int) -> tuple[Floats, Floats]:
            first, last = self._edges[block : block + 2]
            sums, offers = sweep_block(
                family, head, rows, labels, latent, first, last, chance, streams[block]
            )
            return sums, offers.copy()  # they stand in an array with room for the whole block

        self._held[held] = True
        sums, by_block = zip(*self._each_block(sweep), strict=True)
        self._held[held] = False
        offers, done = np.concatenate(by_block), 0
        gather(family, self.seating, head, np.array(sums), offers)
        while done < len(offers):
            self._make_room()
            last = min(done + _BLOCK, len(offers))
            done = sweep_tail(family, self.seating, head, latent.gaps, offers, done, last, rng)

    def _move_marginally(self, plan: UncollapsedPlan) -> None:
        langevin = partial(langevin_move, rows_a_parameter=_ROWS_A_PARAMETER)
        moves: list[Any] = [langevin] * plan.langevin_moves
        moves += [birth_or_death] * plan.births_and_deaths
        if not moves:
            return
        state = self.seating.store.clusters[[EMPTY], SIZE + 1 : self.family.at.cache]
        base, has_moved = JointBase.of(self.family.unpack(self.target.base, state)), False
        self.scratch.split_merge.ends[EMPTY] = 1  # its lists of members are out of date
        for move in moves:
            self._make_room()
            has_moved |= move(base, self.seating, self.scratch.split_merge, self._pinned, self.rng)
        if has_moved:
            _recount(self.family, self.seating)

    def _keep(self, numbers: Any, labels: Any, held_out: Floats) -> None:
        def keep(family: CompiledFamily, block: int) -> None:
            first, last = self._edges[block : block + 2]
            labels[first:last] = numbers.take(self.seating.labels[first:last])
            score_block(family, self.seating, self.target.latent.gaps, first, last, held_out)

        self._make_room()
        self._each_block(keep)

    def _each_block[T](self, work: Callable[[CompiledFamily, int], T]) -> list[T]:
        """The results in the blocks' order. This thread works too."""
        blocks: Iterator[int] = iter(range(len(self._edges) - 1))
        results: dict[int, T] = {}

        def take_blocks(family: CompiledFamily) -> None:
            for block in blocks:
                self._heed_watch()
                results[block] = work(family, block)

        helpers = [self._pool.submit(take_blocks, family) for family in self._families[1:]]
        take_blocks(self._families[0])
        for helper in helpers:
            helper.result()
        return [results[block] for block in sorted(results)]

    def _make_room(self) -> None:
        self._heed_watch()
        while self.seating.store.counts[CLUSTERS] >= self.seating.prior.crowded:
            self._grow()

    def _heed_watch(self) -> None:
        if self._watch.stop[0]:
            raise _StoppedError


def _has_plain_normals(target: Target) -> bool:
    is_normal = type(target.base) in (NormalGamma, NormalInverseWishart)
    return is_normal and not target.has_gaps and target.rows.shape[1] <= _MOST_MARGINAL_COLUMNS


def _least_chance(plan: UncollapsedPlan) -> float:
    return min(_OFFERED / plan.held, 0.25)


@compiled
def _recount(family: CompiledFamily, seating: Seating) -> None:
    recount(family, seating)


@compiled
def _propose(
    family: CompiledFamily, seating: Seating, scratch: SplitMergeScratch, rng: np.random.Generator
) -> None:
    split_and_merge(family, seating, scratch, 1, EarlyRejection(0, 0), rng)


class UncollapsedKernel(MarkovKernel[Target, ChainState, UncollapsedPlan]):
    plan_type = UncollapsedPlan

    def start(self, launch: Launch) -> Tuning[ChainState, UncollapsedPlan]:
        target, n = self.target, len(self.target.rows)
        # A sample holds the rows whose ranks are below its size, so each contains the one before.
        ranks, size = n * launch.rng.random(n, dtype=np.float32), _SAMPLE
        sample = target.subset(np.flatnonzero(ranks < size))
        first = warm_up(CollapsedKernel(sample), launch.within(1 / 4, _FEWEST_SWEEPS // 2))[0]
        chains = Chains(sample, first.states, self.advance, launch.workers, launch.report)
        while chains.target is not target:
            before, size = size, _GROWTH * size
            if size < n / 1.5:
                chosen = np.flatnonzero(ranks < size)
                chains.target = target.subset(chosen)
                positions = np.flatnonzero(ranks[chosen] < before)
                sweeps = max(_affordable(chains) // 40, _FEWEST_SWEEPS)
            else:
                chains.target, positions, sweeps = target, np.flatnonzero(ranks < before), 1
            chains.states = [with_more_rows(x, chains.target, positions) for x in chains.states]
            allocated = _EARLY_ALLOCATED if sweeps > _FEWEST_SWEEPS else _ALLOCATED
            chains.run(_plan(chains, allocated), sweeps, WARM_UP_SHARE * (1 + min(size / n, 1)) / 4)
        plan, jumps = _plan(chains, _ALLOCATED), None
        if first.jumps:  # all the rows may well decide between the sample's modes
            jumps = settle_modes(chains, plan, _FEWEST_SWEEPS, WARM_UP_SHARE, launch.rng)
        affordable = _affordable(chains)
        length, most_thin = max(affordable // 10, _FEWEST_SWEEPS), max(affordable // 1000, 1)
        return Tuning(chains, plan, length, most_thin=most_thin, jumps=jumps)

    @staticmethod
    def advance(
        state: ChainState,
        target: Target,
        plan: UncollapsedPlan,
        draws: int,
        keep_every: int = 0,
        watch: Watch | None = None,
    ) -> tuple[ChainState, Run]:
        if not draws:
            few = target.subset(np.arange(min(len(target.rows), _FEW_ROWS)))
            start = ChainState.start(few, np.zeros(len(few.rows), int), np.random.default_rng(0))
            trial = plan._replace(thin=1, held=1, proposal_rate=_MOST_PROPOSALS)
            UncollapsedRunner.advance(start, few, trial, 1, 1)
        return UncollapsedRunner.advance(state, target, plan, draws, keep_every, watch)

    def resume(self, last: Checkpoint, made: Draws, chain: int) -> ChainState:
        return CollapsedKernel(self.target).resume(last, made, chain)


def _affordable(chains: Chains[ChainState]) -> int:
    slots, fields = max(state.clusters.shape for state in chains.states)
    return int(affordable_sweeps(len(chains.target.rows), slots, fields, _VISITS))


def _plan(chains: Chains[ChainState], allocated: float) -> UncollapsedPlan:
    """For the clusters that the chains have, or had before they were given more rows."""
    sizes = np.concatenate([np.bincount(state.labels + 1)[1:] for state in chains.states])
    shares = sizes / sizes.sum() * len(chains.states)
    # A proposal splits a cluster with the square of its share for a chance, and allocates all its
    # rows.
    rate = allocated * len(chains.states) / np.sum(shares**3)
    held = max(_HELD, _HELD_A_CLUSTER * int(np.count_nonzero(sizes >= 4)) // len(chains.states))
    held = min(held, len(chains.target.rows) // 4)
    is_worth = _has_plain_normals(chains.target) and len(chains.target.rows) <= _MOST_MARGINAL_ROWS
    moves = _MARGINAL_MOVES if is_worth else (0, 0)
    return UncollapsedPlan(1, held, float(min(rate, _MOST_PROPOSALS)), *moves)
