"""One chain as Python sees it: run it, and get its draws."""

from dataclasses import dataclass

import numpy as np

from ..._types import Floats, Ints
from ...families.conjugate import Conjugate
from ..kernels.interface import Kernel
from .loop import DRAWS, FILLED, MOST_CLUSTERS, Plan, Record, advance
from .state import Chain, Seating
from .uncollapsed import Latent

NOTHING_LATENT = Latent(np.empty((0, 0)), np.empty((0, 0)), np.empty(0))


@dataclass(frozen=True)
class Run:
    """What a chain recorded. See ``Record``."""

    clusters: Floats
    n_clusters: Ints
    labels: Ints
    held_out: Floats
    most_clusters: int

    @classmethod
    def joined(cls, runs: list["Run"]) -> "Run":
        names = ("clusters", "n_clusters", "labels", "held_out")
        arrays = {name: np.concatenate([getattr(run, name) for run in runs]) for name in names}
        return cls(**arrays, most_clusters=max(run.most_clusters for run in runs))


class Runner:
    def __init__(
        self,
        kernel: Kernel,
        base: Conjugate,
        rows: Floats,
        labels: Ints,
        seating: Seating,
        rng: np.random.Generator,
        latent: Latent = NOTHING_LATENT,
    ) -> None:
        self.kernel, self.latent, self.rng = kernel, latent, rng
        self.chain = Chain.of(kernel, base, rows, labels, seating)
        self._row_length = 1 + kernel.pack(base).shape[1]
        self._progress = np.zeros(3, dtype=np.int64)

    @property
    def draws_made(self) -> int:
        """In the present run. Another thread may ask."""
        return int(self._progress[DRAWS])

    def run(self, plan: Plan, draws: int, keep_every: int = 0, stop: Ints | None = None) -> Run:
        """Make draws. Labels are kept for every ``keep_every``-th, or for none if that is 0."""
        n, kept = len(self.chain.labels), -(-draws // keep_every) if keep_every else 0
        self._progress[:] = 0
        record = Record(
            clusters=np.empty((len(self.chain.seating.log_open) + 8 * draws, self._row_length)),
            n_clusters=np.zeros(draws, dtype=np.int64),
            keep_every=max(keep_every, 1),
            labels=np.empty((kept, n), dtype=np.int16),
            held_out=np.empty((max(kept, 1), n), dtype=np.float32),
            progress=self._progress,
            stop=np.zeros(1, dtype=np.int64) if stop is None else stop,
        )
        while True:
            advance(self.kernel, self.chain, self.latent, plan, record, self.rng)
            filled = record.clusters[: self._progress[FILLED]]
            if self.draws_made == draws or record.stop[0]:
                most = int(self._progress[MOST_CLUSTERS])
                return Run(filled, record.n_clusters, record.labels, record.held_out[:kept], most)
            roomier = np.empty((2 * len(record.clusters), self._row_length))
            roomier[: len(filled)] = filled
            record = record._replace(clusters=roomier)
