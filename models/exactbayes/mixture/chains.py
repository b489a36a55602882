"""Several chains on threads. They wait for each other between runs, so cores change no draw."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np

from .._types import Floats, Ints
from ..families.conjugate import Conjugate
from .kernels import kernel_for
from .sampler.loop import Plan
from .sampler.runner import Run, Runner
from .sampler.state import EMPTY, UNSEATED, Seating
from .sampler.uncollapsed import Latent

_MOST_STARTING_CLUSTERS = 24


class OutOfRoom(Exception):
    """A chain came near the most clusters that its tables allow."""


@dataclass(frozen=True)
class Problem:
    base: Conjugate
    rows: Floats
    seating: Seating
    latent: Latent
    #: With this many clusters, the end of the seating's tables would start to be felt.
    crowded: int

    def runner(self, chosen: Ints, labels: Ints, rng: np.random.Generator) -> Runner:
        """A chain on some of the rows."""
        lower, width, floor = self.latent
        latent = Latent(lower[chosen], width[chosen], floor) if len(lower) else self.latent
        kernel = kernel_for(self.base, len(chosen))
        return Runner(kernel, self.base, self.rows[chosen], labels, self.seating, rng, latent)


class Chains:
    def __init__(
        self,
        problem: Problem,
        streams: Sequence[np.random.Generator],
        cores: int,
        report: Callable[[float], None],
    ) -> None:
        self.problem, self._streams, self._cores, self._report = problem, streams, cores, report
        self._runners: list[Runner] = []
        self._chosen: Ints = np.arange(0)
        self._done = 0.0

    def start(self, chosen: Ints) -> None:
        """On some of the rows: the first chain with one cluster, and the others with ever more."""
        possible = int(np.isfinite(self.problem.seating.log_open).sum())
        most = min(_MOST_STARTING_CLUSTERS, possible, len(chosen))
        counts = np.geomspace(1, most, len(self._streams)).round().astype(int)
        values = self.problem.rows[chosen, : self.problem.base._width]
        self._chosen = chosen
        self._runners = [
            self.problem.runner(chosen, _nearest_of_random(values, count, rng), rng)
            for count, rng in zip(counts, self._streams, strict=True)
        ]
        self._runners[0].run(Plan(0, 0), 0)  # compiled here, where Ctrl-C reaches it

    def grow(self, chosen: Ints) -> None:
        """Go on with more rows, in order. The next sweep seats the new ones."""
        for position, old in enumerate(self._runners):
            labels = np.full(len(chosen), UNSEATED)
            labels[np.searchsorted(chosen, self._chosen)] = old.chain.labels
            self._runners[position] = self.problem.runner(chosen, labels, old.rng)
            self._runners[position].chain.clusters[EMPTY] = old.chain.clusters[EMPTY]
        self._chosen = chosen

    def run(self, plan: Plan, draws: int, until: float, keep_every: int = 0) -> list[Run]:
        """Meanwhile the reported share of the whole work moves on to ``until``."""
        stop, since = np.zeros(1, dtype=np.int64), self._done
        with ThreadPoolExecutor(self._cores) as pool:
            try:
                jobs = [pool.submit(r.run, plan, draws, keep_every, stop) for r in self._runners]
                while wait(jobs, timeout=0.1).not_done:
                    pairs = zip(self._runners, jobs, strict=True)
                    made = [r.draws_made * (job.running() or job.done()) for r, job in pairs]
                    self._report(since + (until - since) * np.mean(made) / max(draws, 1))
            finally:
                stop[0] = 1
        self._done, runs = until, [job.result() for job in jobs]
        if max(run.most_clusters for run in runs) >= self.problem.crowded:
            raise OutOfRoom
        return runs


def _nearest_of_random(values: Floats, count: int, rng: np.random.Generator) -> Ints:
    centred = values - values.mean(axis=0)
    spreads = centred.std(axis=0)
    scaled = centred / np.where(spreads > 0, spreads, 1)
    centres = scaled[rng.choice(len(scaled), count, replace=False)]
    # The last digits depend on the data's units, and must not settle a tie.
    return np.argmin([((scaled - centre) ** 2).sum(axis=1).round(5) for centre in centres], axis=0)
