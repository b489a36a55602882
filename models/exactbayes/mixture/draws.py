"""What a run leaves: for each draw, the posterior of every cluster of its partition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from .._core.types import Floats, Ints, Unknowns
from ..families.conjugate import Conjugate
from ..families.contract import family_of
from ..process.partitions import PartitionLaw
from .answers.components import Components
from .clusters import compiled_family
from .clusters.interface import SIZE
from .kernels.chain import Run

#: Unless all are asked for, labels are kept for as many draws as make this many.
_LABELS = 20_000_000
MOST_LABELS = 1_000_000_000
#: With more rows than an exact posterior takes, held-out log densities are kept to this step.
_EXACT_ROWS, _HELD_OUT_STEP = 20, 2.0**-12


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws are numbered through all the chains, one chain after another."""

    base: Conjugate
    law: PartitionLaw
    #: (chain, draw)
    n_clusters: Ints
    #: The concentration or the number of components, if unknown: (chain, draw).
    of_law: Unknowns
    #: Batched. Each draw has its base, as a cluster of size 0, and then its clusters.
    clusters: Conjugate
    sizes: Ints
    #: Labels are kept for every so many draws of each chain.
    keep_every: int
    #: (chain, kept draw, row): the position of the row's cluster among its draw's.
    labels: Ints
    #: Of the same shape: log p(row | the other rows and their labels).
    held_out: Floats

    @classmethod
    def of(cls, base: Conjugate, law: PartitionLaw, runs: Sequence[Run], keep_every: int) -> Self:
        """From one run a chain. The law's unknowns are left for the caller."""
        packed = np.concatenate([run.clusters for run in runs])
        return cls(
            base=base,
            law=law,
            n_clusters=np.stack([run.n_clusters for run in runs]),
            of_law={},
            clusters=compiled_family(base).unpack(base, packed[:, SIZE + 1 :]),
            sizes=packed[:, SIZE].astype(np.int64),
            keep_every=keep_every,
            labels=np.stack([run.labels for run in runs]),
            held_out=_without_idle_digits(np.stack([run.held_out for run in runs])),
        )

    @property
    def n_rows(self) -> int:
        return self.labels.shape[-1]

    @cached_property
    def starts(self) -> Ints:
        """Where each draw's base stands among the clusters."""
        return np.flatnonzero(self.sizes == 0)

    @property
    def kept(self) -> Ints:
        """The numbers of the draws that have labels."""
        numbers = np.arange(self.n_clusters.size).reshape(self.n_clusters.shape)
        return numbers[:, :: self.keep_every].ravel()

    def entropy(self) -> Floats:
        return entropies(self.sizes).reshape(self.n_clusters.shape)

    def positions(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Where these draws' clusters stand, and to which of the draws each belongs."""
        counts = self.n_clusters.ravel()[numbers] + 1
        owners = np.repeat(np.arange(len(numbers)), counts)
        shifts = self.starts[numbers] - (np.cumsum(counts) - counts)
        return np.arange(len(owners)) + shifts[owners], owners

    def labelled(self) -> Self:
        """Only the draws that have labels."""
        step, positions = self.keep_every, self.positions(self.kept)[0]
        return replace(
            self,
            n_clusters=self.n_clusters[:, ::step],
            of_law={name: each[:, ::step] for name, each in self.of_law.items()},
            clusters=family_of(self.clusters).take(positions).prior,
            sizes=self.sizes[positions],
            keep_every=1,
        )

    def components(self, numbers: Ints) -> Components:
        """The next row's distribution, averaged over these draws."""
        positions, owners = self.positions(numbers)
        joining, opening = self.law.log_next(self.n_rows, self.n_clusters.ravel()[numbers])
        sizes = self.sizes[positions]
        pull = np.log(np.maximum(sizes, 1) - self.law.discount)
        log_weights = np.where(sizes > 0, pull + joining[owners], opening[owners])
        posteriors = family_of(self.clusters).take(positions).prior
        return Components.of(self.base, posteriors, sizes, log_weights - np.log(len(numbers)))

    def own_clusters(self, rows: Ints) -> Any:
        """(row, cluster): whether it holds the row. Every draw must have labels."""
        own = np.zeros((len(rows), len(self.sizes)), dtype=bool)
        positions = self.labels.reshape(-1, self.n_rows)[:, rows].T + self.starts + 1
        np.put_along_axis(own, positions, values=True, axis=1)
        return own

    def log_weights_without(self, rows: Ints) -> Floats:
        """(row, cluster): the chance that the row joins it, given its draw's other labels."""
        own, owners = self.own_clusters(rows), np.cumsum(self.sizes == 0) - 1
        alone = np.add.reduceat(own & (self.sizes == 1), self.starts, axis=1)[:, owners] > 0
        counts, others = self.n_clusters.ravel(), self.sizes - own
        fewer, usual = (
            self.law.log_next(self.n_rows - 1, k) for k in ((counts - 1).clip(1), counts)
        )
        joining, opening = np.where(
            alone, np.array(fewer)[:, None, owners], np.array(usual)[:, None, owners]
        )
        pull = np.log(np.maximum(others, 1) - self.law.discount)
        return np.select([others > 0, self.sizes == 0], [pull + joining, opening], -np.inf)

    def followed_by(self, later: Self) -> Self:
        """Each chain's draws and then its later ones, which may keep their labels more sparsely."""
        both, step = (self, later), later.keep_every // self.keep_every
        counts = [(each.n_clusters + 1).sum(axis=1) for each in both]
        chains = np.concatenate([np.repeat(np.arange(len(count)), count) for count in counts])
        order = np.argsort(chains, kind="stable")
        first, second = (family_of(each.clusters).arrays() for each in both)
        clusters = {name: np.concatenate([first[name], second[name]])[order] for name in first}
        return replace(
            later,
            n_clusters=np.hstack([self.n_clusters, later.n_clusters]),
            of_law={name: np.hstack([self.of_law[name], a]) for name, a in later.of_law.items()},
            clusters=family_of(self.base).with_arrays(clusters).prior,
            sizes=np.concatenate([self.sizes, later.sizes])[order],
            labels=np.hstack([self.labels[:, ::step], later.labels]),
            held_out=np.hstack([self.held_out[:, ::step], later.held_out]),
        )

    def select(self, columns: list[int]) -> Self:
        base, clusters = (
            family_of(each).select(columns).prior for each in (self.base, self.clusters)
        )
        return replace(self, base=base, clusters=clusters)


def _without_idle_digits(held_out: Floats) -> Floats:
    """They lie far below the Monte Carlo error, yet would fill a third of a saved fit."""
    if held_out.shape[-1] > _EXACT_ROWS:
        held_out /= _HELD_OUT_STEP
        np.rint(held_out, out=held_out)
        held_out *= _HELD_OUT_STEP
    return held_out


def keep_every_for(labels: int, keep_all: bool = False) -> int:
    if keep_all and labels > MOST_LABELS:
        raise ValueError(
            f"keep_labels would keep {labels:,} labels, past the limit of {MOST_LABELS:,}. "
            "Ask for fewer draws or chains."
        )
    return 1 if keep_all else -(-labels // _LABELS)


def entropies(sizes: Ints | Floats) -> Floats:
    """Of each draw's shares. They are rounded, so that the clusters' order leaves no trace."""
    starts = np.flatnonzero(sizes == 0)
    return np.add.reduceat(special.entr(sizes / (sizes.sum() / len(starts))), starts).round(12)


def evenly(total: int, most: int) -> Ints:
    """At most so many positions among ``total``, evenly spread."""
    count = min(total, most)
    return np.arange(count) * total // count
