"""A default run, which goes on until its chains have converged or its time is up.

A run that falls a little short is extended. One that falls far short becomes warm-up for another
with more sweeps to a draw, which bounds the memory and sheds a late burn-in. Each is at least half
as long again as the last, so the diagnostics get only a few chances to pass by luck.

The clock only shortens a run. What was run is recorded in the settings, and they repeat it.
"""

import time
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core.progress import relabelled
from .._numerics.compile_once import seconds_compiling
from .clusters.interface import SIZE
from .diagnostics import shortfall_of
from .draws import MOST_LABELS, Draws, entropies
from .driver import Launch, MarkovKernel, Sampling, keep_every_of, progress, recorded, warm_up
from .fit import MixtureFit, verdict_of
from .kernels.chain import Run
from .kernels.chains import Workers

TIME_LIMIT = 120
#: A chain's draws: the usual number, those that are made however short the time, the most that it
#: is extended to, and the most where it cannot be thinned instead.
_USUAL_DRAWS, _FEWEST_DRAWS, _MOST_DRAWS, _MOST_UNTHINNED = 1000, 100, 2000, 8000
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
    n_rows = len(kernel.target.rows)
    draws = int(np.clip(_ROWS_TIMES_DRAWS // n_rows, _FEWEST_PLANNED, _USUAL_DRAWS))
    room = MOST_LABELS // (settings["chains"] * n_rows) if settings["keep_labels"] else np.inf
    deadline, looking = _seconds() + time_limit, 0.0

    def sweeps_left() -> float:
        return max(deadline - _seconds() - looking, 0) / chains.seconds_a_sweep

    def next_leg(shortfall: float) -> _Leg | None:
        after = _next_leg(shortfall, length, leg.thin, sweeps_left(), may_thin)
        return after if after and after.draws + length * (not after.is_fresh) <= room else None

    with progress("Fitting the mixture", progressbar) as report:
        rng = kernel.generator(settings["random_seed"])
        launch = Launch(settings["chains"], settings["tune"], workers, report, rng)
        chains, plan, swept = warm_up(kernel, launch)
        # Jumps start with the first draw, so a run that has them could not be repeated as warm-up.
        may_thin = settings["thin"] is None and settings["tune"] is None and not chains.jumps
        frugal = min(plan.thin // 2 + 1, plan.thin)  # a run that can go on needs no room to spare
        thin = settings["thin"] or int(np.clip(sweeps_left() / draws, 1, frugal))
        leg = _Leg(int(np.clip(sweeps_left() / thin, min(draws, _FEWEST_DRAWS), draws)), thin, True)
        reason = ""
        while True:
            if leg.is_fresh:
                made, length, keep_every, law_rng = None, 0, 1, deepcopy(rng)
                chains.states = [replace(state, draws=0) for state in chains.states]
            plan, length = plan._replace(thin=leg.thin), length + leg.draws
            keep_every = keep_every_of(kernel, settings, length, keep_every)
            with relabelled(reason) if reason else nullcontext():
                runs = chains.run(plan, leg.draws, 1.0, keep_every)

            # Two of the diagnostics cost next to nothing, and often show that the run is in vain.
            shortfall = _least_shortfall(runs) if leg.is_fresh else 0.0
            after = next_leg(shortfall)
            if after is None or not after.is_fresh:
                started = _seconds()
                later, sampling = recorded(
                    kernel, chains, plan, runs, keep_every, law_rng, settings
                )
                made = later if made is None else made.followed_by(later)
                verdict = verdict_of(fit := build(made, sampling))
                shortfall, looking = verdict.shortfall, _seconds() - started
                after = next_leg(shortfall)
                if after is None or not verdict.could_pass_with(_MOST_UNTHINNED):
                    break
                del fit
            if after.is_fresh:
                swept += length * leg.thin
                settings = settings | {"tune": swept}
            reason = f"Running on, as the chains were {shortfall:.1f} times too short"
            chains.done = 0.0 if after.is_fresh else length / (length + after.draws)
            leg = after
    is_late = sweeps_left() < length * leg.thin
    fit._warn_unless_converged(time_limit if is_late else None)
    return fit


def _seconds() -> float:
    """On a clock that stands still while the sampler is compiled."""
    return time.monotonic() - seconds_compiling()


def _next_leg(shortfall: float, length: int, thin: int, left: float, may_thin: bool) -> _Leg | None:
    """After ``length`` draws, with time ``left`` for so many sweeps. None ends the run."""
    if shortfall <= 1:
        return None
    most = _MOST_DRAWS if may_thin else _MOST_UNTHINNED
    wanted = length * float(np.clip(_MARGIN * shortfall, *_GROWTH))
    if may_thin and wanted > most and left > _GROWTH[0] * length * thin:
        sweeps, stretch = min(wanted * thin, left), _MOST_DRAWS / _USUAL_DRAWS
        # If there will be no time for yet another, its extension is to end just at the limit.
        if left < (1 + _GROWTH[0]) * stretch * sweeps:
            sweeps = max(sweeps, left / stretch)
        if sweeps >= _USUAL_DRAWS * (thin + 1):
            return _Leg(_USUAL_DRAWS, int(sweeps / _USUAL_DRAWS), True)
    more = int(min(wanted - length, most - length, left / thin))
    return _Leg(more, thin, False) if more > _WORTH_ADDING * length else None


def _least_shortfall(runs: list[Run]) -> float:
    """That of the number of clusters and of their entropy."""
    entropy = [entropies(run.clusters[:, SIZE]) for run in runs]
    return shortfall_of([np.array([run.n_clusters for run in runs]), np.array(entropy)])
