"""The fit's own clusters, in some of its draws, as a posterior for groups.

A draw has clusters and not groups. Each of its clusters *stands for* the group with which it shares
the most rows, and a row's probability of a group is the share of draws that put it in such a one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._core.types import Floats, Ints
from ....families.contract import family_of
from ...clusters import compiled_family
from ...clusters.interface import SIZE
from ...clusters.store import empty_cluster
from ...draws import Draws, evenly
from ..components import Components
from ..search import best_partition, overlaps_of
from .memberships import Memberships, some_of

#: As many draws are used as keep rows × draws × clusters near this, within bounds.
_WORK = 20_000_000
FEWEST_DRAWS, MOST_DRAWS = 16, 4000
#: With fewer draws than this, a share of them is too coarse a measure of a row's uncertainty.
DRAWS_TO_COUNT = 100


@dataclass(frozen=True, eq=False)
class DrawnClusters:
    draws: Draws
    #: (draw, row): the row's cluster among its draw's.
    labels: Ints
    #: For each draw in turn, its base and then its clusters.
    components: Components
    #: (row, draw): where the row's cluster stands among the components.
    positions: Ints

    @classmethod
    def of(cls, draws: Draws, fewest: int = FEWEST_DRAWS, most: int = MOST_DRAWS) -> Self:
        n = draws.n_rows
        most = int(np.clip(_WORK / (n * draws.n_clusters.mean()), fewest, most))
        chosen = evenly(len(draws.kept), most)
        labels = draws.labels.reshape(-1, n)[chosen]
        components = draws.components(draws.kept[chosen])
        firsts = np.flatnonzero(components.clusters[:, SIZE] == 0) + 1
        return cls(draws, labels, components, np.add(labels.T, firsts, dtype=np.int32, order="C"))

    @property
    def sizes(self) -> Floats:
        return self.components.clusters[:, SIZE]

    @property
    def are_many(self) -> bool:
        return len(self.labels) >= min(DRAWS_TO_COUNT, self.draws.n_clusters.size)

    @property
    def base(self) -> Floats:
        """That of the last draw, as a chain's state holds it."""
        learnt = family_of(self.draws.clusters).take(self.draws.starts[-1:]).prior
        return empty_cluster(compiled_family(self.draws.base), learnt)

    def best(self, loss: str) -> Ints:
        """The clustering of least expected loss."""
        n = self.draws.n_rows
        starts = list(self.labels[evenly(len(self.labels), 12 if n <= 10_000 else 2)])
        return best_partition(self.positions, [*starts, np.zeros(n, dtype=int)], loss)

    def stands_for(self, labels: Ints, none: int) -> Ints:
        """By component, one of the ``labels``. In both, ``none`` is one past the last group."""
        groups = overlaps_of(self.positions, labels, none + 1).argmax(axis=1)
        # A row that is drawn alone has left its group, so it does not stand for that group.
        has_left = (self.sizes == 1) & (np.bincount(labels, minlength=none + 1)[groups] > 1)
        return np.where((self.sizes == 0) | has_left, none, groups)

    def elsewhere(self, stands_for: Ints, labels: Ints) -> Floats:
        """The share of the draws that put each row outside its group."""
        return (stands_for[self.positions] != labels[:, None]).mean(axis=1)

    def memberships(self, labels: Ints, none: int) -> tuple[Ints, Memberships]:
        """The rows that are in a group, and their probabilities."""
        stands_for, rows = self.stands_for(labels, none), np.flatnonzero(labels < none)
        cells = np.arange(len(rows))[:, None] * (none + 1) + stands_for[self.positions[rows]]
        counts = np.bincount(cells.ravel(), minlength=len(rows) * (none + 1)).reshape(len(rows), -1)
        kept = np.flatnonzero(stands_for < none)
        components = some_of(self.components, kept)
        return rows, Memberships(counts[:, :none] / len(self.labels), components, stands_for[kept])
