"""Several chains at once. They wait for each other between runs, so the workers change no draw.

They run on threads, or on an executor such as Dask's. An executor cannot be told which worker to
use. So a call names its target by a token, and only if the worker does not know it is the call made
again with the data. That also serves a worker that has taken the place of a lost one.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Executor, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Timer
from typing import Any, Self
from uuid import uuid4
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from ..._core.arguments import executor_or_none, whole
from .chain import Advance, ChainState, Plan, Run, Target, Watch
from .collapsed.loop import DRAWS
from .jumps import Jumps

#: A worker cannot be interrupted, so a call is kept to a few seconds: so many visits to a row.
_VISITS_A_CALL = 20_000_000
_FEWEST_DRAWS_A_CALL = 10
#: A worker forgets a target when it has not used it for so many seconds.
_SECONDS_KEPT = 60
#: Stands in a state for rows that are just the target's.
_SAME_ROWS = np.empty((0, 0))

_known: WeakValueDictionary[str, Target] = WeakValueDictionary()


@dataclass(frozen=True)
class Workers:
    """Where chains run: on threads of this process, which share the data, or on an executor."""

    cores: int
    executor: Executor | None = None
    #: The names by which the executor's workers know each target.
    tokens: WeakKeyDictionary[Target, str] = field(default_factory=WeakKeyDictionary)

    @classmethod
    def of(cls, cores: int | None, executor: Executor | None) -> Self:
        cores = (os.cpu_count() or 1) if cores is None else whole("cores", cores)
        return cls(cores, executor_or_none(executor))


@dataclass
class Chains[S: ChainState]:
    target: Target
    states: list[S]
    advance: Advance
    workers: Workers
    #: Is told the share of the whole work that is done.
    report: Callable[[float], None]
    #: Set by warm-up, if more than one mode has mass.
    jumps: Jumps | None = None
    #: The share that was last reported.
    done: float = 0.0
    #: In the last run, for all the chains. Before any, there is time for everything.
    seconds_a_sweep: float = 1e-9

    def run(self, plan: Plan, draws: int, until: float, keep_every: int = 0) -> list[Run]:
        """Advance every chain. Meanwhile the reported share moves on to ``until``."""
        advance, at_once = self.advance, len(self.states)
        if self.jumps and self.jumps.may_succeed:
            advance = partial(self.jumps.advance, advance)
        if self.workers.executor is None:
            # Compile in this thread, where Ctrl-C reaches it. The chains' tables are made too,
            # once.
            self.advance(self.states[0], self.target, plan, 0)
            at_once = min(at_once, self.workers.cores)
        else:
            token = self.workers.tokens.setdefault(self.target, uuid4().hex)
            advance = partial(_advance_on, self.workers.executor, token, advance)
        watches = [Watch(threads=-(-self.workers.cores // at_once)) for _ in self.states]
        step, started = max(until - self.done, 0), time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            try:
                jobs = [
                    pool.submit(advance, state, self.target, plan, draws, keep_every, watch)
                    for state, watch in zip(self.states, watches, strict=True)
                ]
                while (waited := wait(jobs, 0.1, FIRST_EXCEPTION)).not_done:
                    for job in waited.done:
                        job.result()  # a chain that has failed stops the others
                    made = sum(watch.draws for watch in watches) / max(draws * len(watches), 1)
                    self.report(self.done + step * made)
            finally:
                for watch in watches:
                    watch.stop[0] = 1
        if draws:
            self.seconds_a_sweep = (time.perf_counter() - started) / (draws * plan.thin)
        self.states, self.done = [job.result()[0] for job in jobs], self.done + step
        return [job.result()[1] for job in jobs]


def _advance_on(
    executor: Executor,
    token: str,
    advance: Advance,
    state: ChainState,
    target: Target,
    plan: Plan,
    draws: int,
    keep_every: int,
    watch: Watch,
) -> tuple[ChainState, Run] | None:
    """What ``advance`` would give here, or None if the watch has stopped it."""
    most = max(_VISITS_A_CALL // (len(target.rows) * plan.thin), _FEWEST_DRAWS_A_CALL)
    watch.progress.append(progress := np.zeros(DRAWS + 1, dtype=np.int64))
    state, runs, enclose = _without_rows(state, target), list[Run](), False
    while not runs or progress[DRAWS] < draws:
        stretch, data = min(most, draws - int(progress[DRAWS])), None
        if enclose:
            data = target.without_tables()
        future = executor.submit(_work, token, data, advance, state, plan, stretch, keep_every)
        while wait([future], timeout=0.1).not_done and not future.cancelled():
            if watch.stop[0]:
                future.cancel()
                return None
        if not (enclose := future.result() is None):
            state, run = future.result()
            runs.append(run)
            progress[DRAWS] += stretch
    return _with_rows(state, target), runs[0].joined(runs)


def _work(
    token: str, data: Target | None, advance: Advance, state: ChainState, *arguments: Any
) -> Any:
    target = _known.get(token) if data is None else _known.setdefault(token, data)
    if target is None:
        return None
    state, run = advance(_with_rows(state, target), target, *arguments)
    keeper = Timer(_SECONDS_KEPT, lambda: target)  # its reference keeps the target known
    keeper.daemon = True
    keeper.start()
    return _without_rows(state, target), run


def _without_rows(state: ChainState, target: Target) -> ChainState:
    return state if target.latent.draws_rows else replace(state, rows=_SAME_ROWS)


def _with_rows(state: ChainState, target: Target) -> ChainState:
    return state if target.latent.draws_rows else replace(state, rows=target.rows)
