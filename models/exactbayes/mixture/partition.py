"""One partition that stands for the posterior, and how sure each row and each new point is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from .._data import Table, column_labels
from .._display import html_card, show_briefly, show_to_error
from .._types import Floats, Ints
from .components import Components
from .draws import Draws, evenly
from .search import best_partition, overlaps_of

#: The search uses as many draws as keep rows × draws × clusters near this, within bounds.
_WORK = 20_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 16, 4000
#: With fewer draws than this, a share of them is too coarse a measure of a row's uncertainty.
_DRAWS_TO_COUNT = 100


@dataclass(frozen=True, eq=False, repr=False)
class Partition:
    #: Each row's cluster, numbered from 0 for the largest.
    labels: pd.Series
    #: The posterior probability that the row belongs elsewhere: to another cluster, or to none.
    uncertainty: pd.Series
    #: Each cluster's size, its share of the rows, and each column's mean and sd in it.
    table: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self._heading}\n{self._cells().to_string(max_rows=40, float_format=show_briefly)}"

    def _repr_html_(self) -> str:
        return html_card(self._heading, self._cells())

    def _cells(self) -> pd.DataFrame:
        """Means get digits by their clusters' sds, however far from zero they lie."""
        cells = self.table.copy()
        for name in cells.columns[cells.columns.str.startswith("mean")]:
            steps = cells[name.replace("mean", "sd", 1)].fillna(0) / 100
            cells[name] = list(map(show_to_error, cells[name], steps))
        return cells

    @property
    def _heading(self) -> str:
        clusters = f"{len(self.table)} cluster{'s' * (len(self.table) > 1)}"
        return f"Partition of {len(self.labels):,} rows into {clusters}"


@dataclass(frozen=True, eq=False)
class Consensus:
    """The partition, and the label for which each drawn cluster stands."""

    labels: Ints
    uncertainty: Floats
    components: Components
    #: One past the last label means none.
    stands_for: Ints

    @classmethod
    def of(cls, draws: Draws, rows: Floats, loss: str) -> Self:
        n = draws.n_rows
        most = int(np.clip(_WORK / (n * draws.n_clusters.mean()), _FEWEST_DRAWS, _MOST_DRAWS))
        chosen = evenly(len(draws.kept), most)
        drawn, components = (
            draws.labels.reshape(-1, n)[chosen],
            draws.components(draws.kept[chosen]),
        )
        sizes = components.clusters[:, 0]
        groups = np.add(drawn.T, np.flatnonzero(sizes == 0) + 1, dtype=np.int32, order="C")
        starts = list(drawn[evenly(len(drawn), 12 if n <= 10_000 else 2)])
        labels = _largest_first(best_partition(groups, [*starts, np.zeros(n, dtype=int)], loss))

        none = labels.max() + 1
        stands_for = overlaps_of(groups, labels, none).argmax(axis=1)
        # A row on its own says nothing for the cluster that it has left.
        stands_for[(sizes == 0) | ((sizes == 1) & (np.bincount(labels)[stands_for] > 1))] = none
        if len(chosen) >= min(_DRAWS_TO_COUNT, draws.n_clusters.size):
            elsewhere = (stands_for[groups] != labels[:, None]).mean(axis=1)
            return cls(labels, elsewhere, components, stands_for)
        consensus = cls(labels, np.empty(n), components, stands_for)
        for part in np.array_split(np.arange(n), 1 + n * none // 1_000_000):
            chances = consensus.probabilities(rows[part])
            consensus.uncertainty[part] = 1 - chances[np.arange(len(part)), labels[part]]
        return consensus

    def probabilities(self, rows: Floats) -> Floats:
        """That a new row belongs to each label, and then to none."""
        sums = self.components.log_sums(rows, self.stands_for, self.labels.max() + 2)
        return special.softmax(sums, axis=1)

    def partition(self, table: Table, facts: dict[str, Floats]) -> Partition:
        by_cluster = pd.DataFrame(table.values).groupby(self.labels)
        sizes, means, sds = by_cluster.size(), by_cluster.mean(), by_cluster.std()
        summary = {"size": sizes, "share": sizes / len(table)}
        for position, name in enumerate(column_labels(table.columns, table.width)):
            suffix = "" if table.columns is None and table.width == 1 else f"[{name}]"
            summary |= {f"mean{suffix}": means[position], f"sd{suffix}": sds[position]}
        for fact in facts.values():
            summary["rate"] = by_cluster.sum()[0] / pd.Series(fact).groupby(self.labels).sum()
        return Partition(
            pd.Series(self.labels, table.index, name="cluster", copy=True),
            pd.Series(self.uncertainty, table.index, name="uncertainty", copy=True),
            pd.DataFrame(summary).rename_axis("cluster"),
        )


def _largest_first(labels: Ints) -> Ints:
    """Clusters of one size keep the order in which they first appear."""
    labels = pd.factorize(labels)[0]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
