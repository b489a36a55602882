"""A default run, which goes on until its chains have converged or its time is up.

A run that falls a little short is extended. One that falls far short becomes warm-up for another
with more sweeps to a draw, which bounds the memory and sheds a late burn-in. While time allows,
each is at least half as long again as the last, so the diagnostics get few chances to pass by luck.

The clock only shortens a run. What was run is recorded in the settings, and they repeat it.
"""

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.progress import relabelled
from .._numerics.compile_once import seconds_compiling
from .clusters.interface import SIZE
from .diagnostics import shortfall_of
from .draws import MOST_LABELS, Draws, entropies
from .driver import MarkovKernel, Sampling, keep_every_of, launch_of, progress, recorded, warm_up
from .fit import MixtureFit, verdict_of
from .kernels.chain import Plan, Run
from .kernels.chains import Chains, Workers

TIME_LIMIT = 120
#: A chain's draws: in the first run, at the first look at a later one, and however short the time.
_USUAL_DRAWS, _FRESH_DRAWS, _FEWEST_DRAWS = 1000, 500, 100
#: The most that it is extended to: if it could be thinned instead, if there is no time for that,
#: and if ``thin`` must stay as it is.
_MOST_DRAWS, _MOST_WHEN_LATE, _MOST_UNTHINNED = 2000, 4000, 8000
#: The first run of large data has fewer draws, down to this.
_ROWS_TIMES_DRAWS, _FEWEST_PLANNED = 50_000_000, 50
#: The next run aims so many times past the estimated need, within these bounds on its growth.
_MARGIN, _GROWTH = 1.25, (1.5, 8)
#: Chains that have time for less than this share more are not worth another look.
_WORTH_ADDING = 0.1


class _Leg(NamedTuple):
    """What the chains do next: add draws, or start their record afresh."""

    draws: int
    thin: int
    is_fresh: bool


def fit_until_converged(
    kernel: MarkovKernel[Any, Any, Any],
    build: Callable[[Draws, Sampling], MixtureFit],
    settings: dict[str, Any],
    workers: Workers,
    progressbar: bool,
    time_limit: float,
) -> MixtureFit:
    deadline = _seconds() + time_limit
    with progress("Fitting the mixture", progressbar) as report:
        launch = launch_of(kernel, settings, workers, report)
        run = _DefaultRun(kernel, build, settings, launch.rng, deadline, *warm_up(kernel, launch))
        fit, is_late = run.finish()
    fit._warn_unless_converged(time_limit if is_late else None)
    return fit


@dataclass
class _DefaultRun:
    kernel: MarkovKernel[Any, Any, Any]
    build: Callable[[Draws, Sampling], MixtureFit]
    settings: dict[str, Any]
    #: As warm-up left it. Each fresh record draws the law's unknowns from a copy.
    rng: np.random.Generator
    deadline: float
    chains: Chains[Any]
    plan: Plan
    #: The sweeps before the present record, and the draws in it.
    tune: int
    length: int = 0
    keep_every: int = 1
    #: What the last look at the diagnostics took. The next needs as long.
    seconds_looking: float = 0.0

    def __post_init__(self) -> None:
        # Jumps start with the first draw, so a run that has them could not be repeated as warm-up.
        is_fixed = self.settings["thin"] is not None or self.settings["tune"] is not None
        self._may_thin = not (is_fixed or self.chains.jumps)

    def finish(self) -> tuple[MixtureFit, bool]:
        """The fit, and whether it was the time limit that ended it."""
        leg = self._first_leg()
        runs = self._run(leg)
        while True:
            if leg.is_fresh:
                made, law_rng = None, deepcopy(self.rng)
            # Two of the diagnostics cost next to nothing, and often show that a run is in vain.
            shortfall = _least_shortfall(runs) if leg.is_fresh else 0.0
            after = self._next(shortfall, self._sweeps_left())
            if after is None or not after.is_fresh:
                started, recent = _seconds(), (runs, self.keep_every, law_rng, self.settings)
                later, sampling = recorded(self.kernel, self.chains, self.plan, *recent)
                made = later if made is None else made.followed_by(later)
                shortfall = verdict_of(fit := self.build(made, sampling)).shortfall
                self.seconds_looking = _seconds() - started
                if not fit._could_converge(_MOST_UNTHINNED):
                    return fit, False
                if (after := self._next(shortfall, self._sweeps_left())) is None:
                    return fit, self._next(shortfall, np.inf) is not None
                del fit
            leg = after
            self.chains.done = 0.0 if leg.is_fresh else self.length / (self.length + leg.draws)
            with relabelled(f"Running on, as the chains were {shortfall:.1f} times too short"):
                runs = self._run(leg)

    def _first_leg(self) -> _Leg:
        planned = _ROWS_TIMES_DRAWS // len(self.kernel.target.rows)
        draws = int(np.clip(planned, _FEWEST_PLANNED, _USUAL_DRAWS))
        frugal = min(self.plan.thin // 2 + 1, self.plan.thin)  # it can go on, so needs no margin
        thin = self.settings["thin"] or int(np.clip(self._sweeps_left() / draws, 1, frugal))
        return _Leg(draws, thin, is_fresh=True)

    def _next(self, shortfall: float, sweeps_left: float) -> _Leg | None:
        leg = _next_leg(shortfall, self.length, self.plan.thin, sweeps_left, self._may_thin)
        if leg is None or not self.settings["keep_labels"]:
            return leg
        draws = leg.draws + self.length * (not leg.is_fresh)
        labels = draws * self.settings["chains"] * len(self.kernel.target.rows)
        return leg if labels <= MOST_LABELS else None

    def _run(self, leg: _Leg) -> list[Run]:
        """Its first draws show the pace, and the rest are made as far as there is time."""
        chains = self.chains
        if leg.is_fresh and self.length:
            self.tune, self.length, self.keep_every = self.tune + self.length * self.plan.thin, 0, 1
            self.settings = self.settings | {"tune": self.tune}
            chains.states = [replace(state, draws=0) for state in chains.states]
        plan = self.plan = self.plan._replace(thin=leg.thin)
        planned, first = self.length + leg.draws, min(leg.draws, _FEWEST_DRAWS)
        keep_every = keep_every_of(self.kernel, self.settings, planned, self.keep_every)
        runs = chains.run(
            plan, first, chains.done + (1 - chains.done) * first / leg.draws, keep_every
        )
        rest = int(min(leg.draws - first, self._sweeps_left() / leg.thin))
        if rest:
            pairs = zip(runs, chains.run(plan, rest, 1.0, keep_every), strict=True)
            runs = [run.joined([run, more]) for run, more in pairs]
        self.length, self.keep_every = self.length + first + rest, keep_every
        return runs

    def _sweeps_left(self) -> float:
        seconds = self.deadline - _seconds() - self.seconds_looking
        return max(seconds, 0) / self.chains.seconds_a_sweep


def _seconds() -> float:
    """On a clock that stands still while the sampler is compiled."""
    return time.monotonic() - seconds_compiling()


def _next_leg(shortfall: float, length: int, thin: int, left: float, may_thin: bool) -> _Leg | None:
    """After ``length`` draws, with time ``left`` for so many sweeps. None ends the run."""
    if shortfall <= 1:
        return None
    most = _MOST_WHEN_LATE if may_thin else _MOST_UNTHINNED
    wanted = length * float(np.clip(_MARGIN * shortfall, *_GROWTH))
    if may_thin and wanted > _MOST_DRAWS and left > _GROWTH[0] * length * thin:
        sweeps = min(wanted * thin, left)
        if sweeps >= _FRESH_DRAWS * (thin + 1):
            return _Leg(_FRESH_DRAWS, int(sweeps / _FRESH_DRAWS), True)
    more = int(min(wanted - length, most - length, left / thin))
    return _Leg(more, thin, False) if more > _WORTH_ADDING * length else None


def _least_shortfall(runs: list[Run]) -> float:
    """That of the number of clusters and of their entropy."""
    entropy = [entropies(run.clusters[:, SIZE]) for run in runs]
    return shortfall_of([np.array([run.n_clusters for run in runs]), np.array(entropy)])
