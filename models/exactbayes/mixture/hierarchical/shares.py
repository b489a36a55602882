"""Each group's weight on each cluster of the partition that stands for the posterior."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.types import Floats, Ints
from ..answers.partition import Consensus
from ..clusters.interface import SIZE
from ..draws import evenly
from .draws import GroupedDraws, draw_dirichlet

_MOST_NUMBERS = 100_000_000


@dataclass(frozen=True, eq=False)
class Shares:
    """The last axis of each array is the partition's clusters, and then none of them."""

    draws: GroupedDraws
    #: The draws that the partition rests on, and where each one's clusters start among them all.
    numbers: Ints
    starts: Ints
    #: By drawn cluster: the cluster of the partition that it stands for.
    stands_for: Ints
    #: (draw, cluster): the tables, with γ among those of none.
    top: Floats

    @classmethod
    def of(cls, draws: GroupedDraws, consensus: Consensus) -> Self:
        """Every one of the ``draws`` has labels."""
        count, stands_for = consensus.labels.max() + 1, consensus.stands_for
        if not consensus.is_of_fit:
            raise ValueError(
                f"To make {count} clusters, some of the posterior's must be cut, and the pieces "
                "have no weights of their own. Ask for fewer n_clusters."
            )
        starts = np.flatnonzero(consensus.components.clusters[:, SIZE] == 0) + 1
        numbers = evenly(draws.n_clusters.size, len(starts))
        top = np.zeros((len(numbers), count + 1))
        np.add.at(top, (draws.positions(numbers)[1], stands_for), draws.pulls(numbers))
        return cls(draws, numbers, starts, stands_for, top)

    def means(self) -> Floats:
        """(group, cluster)"""
        sizes, top = self.draws.groups.sizes[:, None], self.top / self.top.sum(axis=1)[:, None]
        alphas = self.draws.concentration()[self.numbers]
        total = sum((self._counts(at) + a * top[at]) / (sizes + a) for at, a in enumerate(alphas))
        return np.asarray(total) / len(alphas)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """(draw, group, cluster), jointly for all the groups."""
        shape = count, len(self.draws.groups.labels), self.top.shape[1]
        if np.prod(shape) > _MOST_NUMBERS:
            raise ValueError(
                f"Draws of the shape {shape} are past the limit of {_MOST_NUMBERS:,} numbers. "
                "Ask for fewer draws."
            )
        chosen = rng.permutation(count) * len(self.numbers) // count
        alphas = self.draws.concentration()[self.numbers[chosen], None]
        shared = alphas * _along_last_axis(self.top[chosen], rng)
        return _along_last_axis(shared[:, None] + [self._counts(at) for at in chosen], rng)

    def _counts(self, at: int) -> Ints:
        groups, width = self.draws.groups, self.top.shape[1]
        labels = self.draws.labels.reshape(-1, self.draws.n_rows)[self.numbers[at]]
        cells = groups.codes * width + self.stands_for[self.starts[at] + labels.astype(int)]
        return np.bincount(cells, minlength=len(groups.labels) * width).reshape(-1, width)


def _along_last_axis(shapes: Floats, rng: np.random.Generator) -> Floats:
    starts = np.arange(0, shapes.size, shapes.shape[-1])
    return draw_dirichlet(shapes.ravel(), starts, rng).reshape(shapes.shape)
