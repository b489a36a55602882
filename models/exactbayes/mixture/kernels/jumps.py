"""A Metropolis move between modes of a learnt base, which sweeps alone would never cross.

The rows leave one by one, a base is drawn near another mode, and the rows come back one by one.
The product of their predictive densities estimates each base's evidence, and the move is accepted
on the ratio. Sweeps along the way make the estimates less noisy. However noisy they are, the move
is exact: it is a tempered transition (Neal, 1996), with the number of rows for a temperature.

Under a narrow base the first few rows would sooner share a wide cluster than each open their own,
and the groups would never form. So a mode may have *anchors*: rows that it keeps in different
clusters, which come back first and open one each.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self, cast

import numpy as np

from ..._core.types import Floats, Ints
from ..clusters import compiled_family
from ..clusters.interface import LearnableFamily, Learnt
from .chain import Advance, ChainState, Plan, Run, Target, Watch
from .collapsed.gibbs import seat_in_turn
from .collapsed.loop import CollapsedPlan
from .collapsed.runner import Runner
from .collapsed.seating import UNSEATED
from .latent import Latent

#: The degrees of freedom of a proposal.
_DF = 8
#: With a lower chance of acceptance, no run is long enough for a jump, and none is tried.
_HOPELESS = 1e-12


def coordinates(learnt: Learnt, bases: Floats) -> Floats:
    """The learnt fields, with logarithms for those that are positive."""
    positive = bases[..., np.append(learnt.kappas, learnt.scales)]
    return np.concatenate([np.log(positive), bases[..., learnt.slopes]], axis=-1)


@dataclass(frozen=True, eq=False)
class BaseMode:
    """A multivariate t around one mode's draws of the base, in ``coordinates``."""

    centre: Floats
    factor: Floats
    whitener: Floats
    #: The mean number of clusters in those draws.
    n_clusters: float
    anchors: Ints

    @classmethod
    def of(cls, points: Floats, labels: Ints) -> Self:
        """From draws of the base, and some of the labels."""
        (count, length), sd = points.shape, points.std(axis=0)
        # Correlations are believed as far as there are draws to show them.
        trust = count / (count + 5 * length)
        root = np.linalg.cholesky(trust * np.corrcoef(points.T) + (1 - trust) * np.eye(length))
        factor, whitener = sd[:, None] * root, np.linalg.inv(root) / sd
        return cls(
            points.mean(axis=0), factor, whitener, 1 + labels.max(axis=1).mean(), _anchors(labels)
        )

    def draw(self, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal(len(self.centre)) / np.sqrt(rng.chisquare(_DF) / _DF)
        return self.centre + self.factor @ noise

    def log_density(self, point: Floats) -> float:
        """Up to a constant that all modes share."""
        distance = np.sum((self.whitener @ (point - self.centre)) ** 2)
        return -np.log(self.factor.diagonal()).sum() - (_DF + len(point)) / 2 * np.log1p(
            distance / _DF
        )


def _anchors(labels: Ints) -> Ints:
    """A row from each cluster, largest first, but for those that ever join an earlier one."""
    _, rows, sizes = np.unique(labels[0], return_index=True, return_counts=True)
    rows = rows[np.argsort(-sizes, kind="stable")]
    for draw in labels:
        rows = rows[np.sort(np.unique(draw[rows], return_index=True)[1])]
    return rows


@dataclass(frozen=True, eq=False)
class Jumps:
    modes: list[BaseMode]
    #: Sweeps on the way out, and as many on the way back.
    stages: int
    anchored: bool
    #: No jump starts or ends with more clusters, so that its tables need not grow.
    most_clusters: int
    #: The chance of an accepted jump out of the mode that is hardest to leave, plus that of one
    #: into it, as warm-up found.
    acceptance: float = 0.0

    @property
    def every(self) -> int:
        """Draws to a jump."""
        return 2 + self.stages // 2

    @property
    def may_succeed(self) -> bool:
        return self.acceptance > _HOPELESS

    def advance(
        self,
        sweep: Advance,
        state: ChainState,
        target: Target,
        plan: Plan,
        draws: int,
        keep_every: int = 0,
        watch: Watch | None = None,
    ) -> tuple[ChainState, Run]:
        """A kernel's own advance, ``sweep``, with jumps."""
        runs: list[Run] = []
        end, watch = state.draws + draws, watch or Watch()
        while not runs or (state.draws < end and not watch.stop[0]):
            if state.draws % self.every == 0 and state.draws < end:
                state = self.jump(state, target)
            stretch = min(end - state.draws, self.every - state.draws % self.every)
            state, run = sweep(state, target, plan, stretch, keep_every, watch)
            runs.append(run)
        return state, Run.joined(runs)

    def jump(self, state: ChainState, target: Target) -> ChainState:
        rng = deepcopy(state.rng)
        proposal, log_ratio = self.propose(
            state, target, self.modes[rng.integers(len(self.modes))], rng
        )
        return replace(proposal if log_ratio > -rng.standard_exponential() else state, rng=rng)

    def propose(
        self, state: ChainState, target: Target, goal: BaseMode, rng: np.random.Generator
    ) -> tuple[ChainState, float]:
        """A state in the mode ``goal``, and the log of Metropolis's ratio.

        The ratio's mean is at most the mass of that mode over the mass of the present one.
        """
        family = cast(LearnableFamily, compiled_family(target.base))
        learnt, base, floor = family.learnt(), state.base.copy(), target.latent.floor
        here, there = coordinates(learnt, base), goal.draw(rng)
        home, positive = self._nearest(here), np.append(learnt.kappas, learnt.scales)
        logs, base[learnt.slopes] = np.split(there, [len(positive)])
        with np.errstate(over="ignore", invalid="ignore"):
            base[positive] = np.exp(logs)
            log_ratio = family.log_hyperprior(base, floor) - family.log_hyperprior(
                state.base, floor
            )
        too_many = len(np.unique(state.labels)) > self.most_clusters
        if home is goal or self._nearest(there) is not goal or too_many or not log_ratio > -1e6:
            return state, -np.inf
        log_ratio += (there - here)[: len(positive)].sum()  # the logarithms' Jacobian
        log_ratio += home.log_density(here) - goal.log_density(there)

        fixed = replace(target, rows=state.rows, latent=Latent(), most_clusters=self.most_clusters)
        out, back = (mode.anchors if self.anchored else mode.anchors[:0] for mode in (home, goal))
        log_ratio -= unseat_all(fixed, state.base, state.labels, out, self.stages, rng)
        labels, log_evidence = seat_all(fixed, base, back, self.stages, rng)
        moved = ChainState.start(target, labels, rng, base)
        return replace(moved, rows=state.rows, draws=state.draws), log_ratio + log_evidence

    def _nearest(self, point: Floats) -> BaseMode:
        return max(self.modes, key=lambda mode: mode.log_density(point))


def seat_all(
    target: Target, base: Floats, anchors: Ints, stages: int, rng: np.random.Generator
) -> tuple[Ints, float]:
    """New labels, and the log of an estimate of p(rows | base) / V(1), unbiased if unanchored."""
    order, steps = _schedule(len(target.rows), anchors, stages, rng)
    runner = Runner(part := target.subset(order), ChainState.start(part, order * 0, rng, base))
    log_weight = 0.0
    for before, after in steps:
        if before:
            runner.run(CollapsedPlan(1, 4), 1)
        runner.set_labels(
            np.append(runner.seating.labels[:before], np.full(after - before, UNSEATED))
        )
        log_weight += _seat(runner, before, len(anchors))
    return runner.seating.labels[np.argsort(order)], log_weight


def unseat_all(
    target: Target, base: Floats, labels: Ints, anchors: Ints, stages: int, rng: np.random.Generator
) -> float:
    """``seat_all`` backwards in time, from these labels."""
    order, steps = _schedule(len(target.rows), anchors, stages, rng)
    runner = Runner(part := target.subset(order), ChainState.start(part, labels[order], rng, base))
    log_weight = 0.0
    for before, _ in reversed(steps[1:]):
        log_weight += _seat(runner, before, len(anchors))
        runner.set_labels(runner.seating.labels[:before])
        runner.run(CollapsedPlan(1, 4, backwards=True), 1)
    if len(np.unique(runner.seating.labels[: len(anchors)])) < len(anchors):
        return np.inf  # seat_all never passes through such labels
    return log_weight + _seat(runner, 0, len(anchors))


def _schedule(
    n: int, anchors: Ints, stages: int, rng: np.random.Generator
) -> tuple[Ints, list[tuple[int, int]]]:
    """The rows' order, and those of each step. The first settle most, so the steps start small."""
    order = np.append(anchors, rng.permutation(np.delete(np.arange(n), anchors)))
    ends = np.ceil(n * np.linspace(0, 1, stages + 2)[1:] ** 2).astype(int).clip(len(anchors))
    return order, list(pairwise([0, *np.unique(ends).tolist()]))


def _seat(runner: Runner, first: int, pinned: int) -> float:
    uniforms = runner.rng.random(len(runner.seating.labels) - first)
    return seat_in_turn(
        runner.family, runner.seating, runner.scratch.gibbs, first, pinned, uniforms
    )
