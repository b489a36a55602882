"""One chain: what it samples, the state that it is in, and what it records."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from ..._core.types import Floats, Ints
from ...families.conjugate import Conjugate
from ...process.partitions import PartitionLaw
from ..clusters import compiled_family
from ..clusters.interface import CompiledFamily, for_one_thread
from ..clusters.store import EMPTY, empty_cluster
from .collapsed.loop import AGE, DRAWS, STALE, Record
from .collapsed.seating import UNSEATED, PartitionPrior
from .latent import Latent

#: Tables are made for so many clusters. A chain that nears their end goes on with the next.
_ROOMS = (250, 2000, 11_000)


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior that chains sample."""

    base: Conjugate
    law: PartitionLaw
    #: The observations, packed.
    rows: Floats
    latent: Latent = field(default_factory=Latent)
    #: Partitions with more clusters than this are ruled out.
    most_clusters: int | None = None
    #: The number of rows that the prior on partitions is for, where ``rows`` are only some.
    all_rows: int | None = None
    #: Whether the data have any gaps, drawn or not, or wide intervals. Only a table takes those.
    has_gaps: bool = False
    _priors: dict[tuple[int, bool], PartitionPrior] = field(default_factory=dict, repr=False)
    _families: dict[int, CompiledFamily] = field(default_factory=dict, repr=False)

    def without_tables(self) -> Self:
        """To be sent to a worker, which makes its own."""
        return replace(self, _priors={}, _families={})

    def subset(self, chosen: Ints) -> Self:
        latent, all_rows = self.latent.subset(chosen), self.all_rows or len(self.rows)
        return replace(self, rows=self.rows[chosen], latent=latent, all_rows=all_rows)

    def compiled(self, n: int) -> CompiledFamily:
        if n not in self._families:
            self._families[n] = compiled_family(self.base, n, self.has_gaps)
        return for_one_thread(self._families[n])

    def partition_prior(self, room: int) -> PartitionPrior:
        n = self.all_rows or len(self.rows)
        length = min(n, self.most_clusters or room)
        complete = length == n or self.most_clusters is not None
        if (length, complete) not in self._priors:
            prior = PartitionPrior.of(self.law.discount, self.law.log_v(n, length), n, complete)
            self._priors[length, complete] = prior
        return self._priors[length, complete]


@dataclass(frozen=True)
class Run:
    """What a chain recorded. See the collapsed kernel's ``Record``."""

    clusters: Floats
    n_clusters: Ints
    labels: Ints
    held_out: Floats

    @property
    def other_unknowns(self) -> list[Floats]:
        """By draw, those that a kernel samples beside the partition and the base."""
        return []

    @classmethod
    def joined(cls, runs: list["Run"]) -> "Run":
        return cls(*map(np.concatenate, zip(*(vars(run).values() for run in runs), strict=True)))


class Watch:
    """Lets another thread follow a chain's runs, stop them, and say how many threads they get."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self.stop = np.zeros(1, dtype=np.int64)
        self.progress: list[Ints] = []

    @property
    def draws(self) -> int:
        return sum(int(progress[DRAWS]) for progress in self.progress)

    def record(self, clusters: Floats, keeps: Ints, n_rows: int) -> Record:
        """A blank record that it follows, with ``clusters`` as the room for the draws' clusters."""
        kept, n_clusters = np.count_nonzero(keeps), np.zeros(len(keeps), dtype=np.int64)
        labels = np.empty((kept, n_rows), dtype=np.int16)
        held_out: Any = np.zeros((kept + 1, n_rows), dtype=np.float32)
        self.progress.append(progress := np.zeros(AGE + 1, dtype=np.int64))
        return Record(clusters, n_clusters, keeps, labels, held_out, progress, self.stop)


class Plan(Protocol):
    """A kernel's settings, which are fixed after warm-up: a ``NamedTuple`` of plain numbers."""

    @property
    def thin(self) -> int:
        """Sweeps to a draw."""

    def _replace(self, *, thin: int) -> Self: ...

    def _asdict(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class ChainState:
    """All that a chain's future depends on. It can be pickled, and advancing leaves it as it is."""

    #: As in the target, but for the drawn gaps, and the true values of those that are rounded.
    rows: Floats
    labels: Ints
    #: The store's slots in use. The first is the base.
    clusters: Floats
    rng: np.random.Generator
    #: The number of clusters that the tables are made for.
    room: int
    #: Sweeps since the clusters were recounted.
    age: int = STALE
    draws: int = 0

    @classmethod
    def start(
        cls, target: Target, labels: Ints, rng: np.random.Generator, base: Floats | None = None
    ) -> Self:
        """At any labels from 0 up, or UNSEATED, and at the target's base or a learnt one."""
        if base is None:
            base = empty_cluster(compiled_family(target.base), target.base)
        labels = compacted(labels)
        return cls(target.rows, labels, base[None], rng, room_above(labels.max() + 1))

    @property
    def base(self) -> Floats:
        return self.clusters[EMPTY]


#: (state, target, plan, draws, keep_every, watch) → the next state, and what was recorded.
type Advance = Callable[..., Any]


def compacted(labels: Ints) -> Ints:
    """Labels 0, 1, ... with no number left out."""
    numbers = np.cumsum(np.bincount(labels - UNSEATED, minlength=2)[1:] > 0) - 1
    return np.append(numbers, UNSEATED).astype(np.int32)[labels]


def room_above(n_clusters: int) -> int:
    for room in _ROOMS:
        if room > n_clusters:
            return room
    raise ValueError(
        f"A chain has nearly reached the limit of {_ROOMS[-1]:,} clusters. Use a smaller "
        "concentration or discount, or a wider base."
    )


def kept_draws(first: int, draws: int, keep_every: int) -> Ints:
    """For so many draws from the ``first``, one where labels are kept, and elsewhere zero."""
    keeps = np.zeros(draws, dtype=np.int64)
    if keep_every:
        keeps[-first % keep_every :: keep_every] = 1
    return keeps
