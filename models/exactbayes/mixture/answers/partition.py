"""One partition that stands for the posterior, and how sure each row and each new point is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from ..._core.data import column_labels
from ..._core.display import html_card, show_briefly, show_to_error
from ..._core.labels import are_numbers, with_numbers
from ..._core.observations import Observations
from ..._core.types import Floats, Ints
from ..draws import Draws, evenly
from ..kernels.chain import Target
from .components import Components
from .groups.features import divisors_of
from .groups.grouping import Grouping
from .points import Points
from .search import best_partition, overlaps_of

#: The search uses as many draws as keep rows × draws × clusters near this, within bounds.
_WORK = 20_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 16, 4000
#: With fewer draws than this, a share of them is too coarse a measure of a row's uncertainty.
DRAWS_TO_COUNT = 100


@dataclass(frozen=True, eq=False, repr=False)
class Partition:
    """One clustering that summarises the posterior, as ``MixtureFit.partition`` returns it.

    Attributes
    ----------
    labels : pandas.Series
        Each row's cluster, on the data's index. The largest cluster is 0.
    uncertainty : pandas.Series
        The posterior probability that each row belongs to another cluster, or to none of them.
    table : pandas.DataFrame
        For each cluster: its size and share of the rows, the mean and sd of each numeric column,
        and the share of each category.

    Examples
    --------
    >>> import exactbayes as eb
    >>> groups = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1).partition(n_clusters=2)
    >>> groups.table.columns.tolist()
    ['size', 'share', 'mean[velocity]', 'sd[velocity]']
    >>> doubtful = groups.labels[groups.uncertainty > 0.2]
    """

    labels: pd.Series
    uncertainty: pd.Series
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
    """The partition, and the part of it for which each drawn cluster stands."""

    grouping: Grouping
    uncertainty: Floats
    components: Components
    #: By drawn cluster: one of the grouping's wholes. One past the last means none.
    stands_for: Ints

    @classmethod
    def of(
        cls,
        draws: Draws,
        target: Target,
        rows: Points,
        loss: str,
        n_clusters: int | None,
        join: bool,
        fewest_draws: int = _FEWEST_DRAWS,
    ) -> Self:
        """Without ``n_clusters``, fragments are joined to their neighbours if ``join`` is set."""
        n, data = draws.n_rows, rows.data
        most = int(np.clip(_WORK / (n * draws.n_clusters.mean()), fewest_draws, _MOST_DRAWS))
        chosen = evenly(len(draws.kept), most)
        drawn = draws.labels.reshape(-1, n)[chosen]
        components = draws.components(draws.kept[chosen])
        sizes = components.clusters[:, 0]
        groups = np.add(drawn.T, np.flatnonzero(sizes == 0) + 1, dtype=np.int32, order="C")
        starts = list(drawn[evenly(len(drawn), 12 if n <= 10_000 else 2)])
        clusters = best_partition(groups, [*starts, np.zeros(n, dtype=int)], loss)
        if n_clusters is not None:
            grouping = Grouping.into(n_clusters, data, clusters)
        else:
            grouping = Grouping.without_fragments(data, clusters) if join else Grouping.of(clusters)

        labels, wholes = grouping.labels, grouping.wholes[grouping.labels]
        none = wholes.max() + 1
        stands_for = overlaps_of(groups, wholes, none).argmax(axis=1)
        # A row that is drawn alone has left its cluster, so it does not stand for that cluster.
        stands_for[(sizes == 0) | ((sizes == 1) & (np.bincount(wholes)[stands_for] > 1))] = none
        if len(chosen) >= min(DRAWS_TO_COUNT, draws.n_clusters.size):
            elsewhere = (stands_for[groups] != wholes[:, None]).mean(axis=1)
            across_a_cut = 1 - grouping.shares(data)[np.arange(n), labels]
            return cls(grouping, elsewhere + (1 - elsewhere) * across_a_cut, components, stands_for)
        consensus = cls(grouping, np.empty(n), components, stands_for)
        for part in np.array_split(np.arange(n), 1 + n * none // 1_000_000):
            chances = consensus.probabilities(rows[part])
            consensus.uncertainty[part] = 1 - chances[np.arange(len(part)), labels[part]]
        return consensus

    @property
    def labels(self) -> Ints:
        return self.grouping.labels

    def probabilities(self, points: Points) -> Floats:
        """That a new row belongs to each label, and then to none."""
        wholes, data = self.grouping.wholes, points.data
        sums = points.log_sums(self.components, self.stands_for, wholes.max() + 2)
        chances = special.softmax(sums, axis=1)
        return np.column_stack([chances[:, wholes] * self.grouping.shares(data), chances[:, -1]])


def partition_of(data: Observations, labels: Ints, uncertainty: Floats) -> Partition:
    return Partition(
        pd.Series(labels, data.index, name="cluster", copy=True),
        pd.Series(uncertainty, data.index, name="uncertainty", copy=True),
        _describe(data, labels).rename_axis("cluster"),
    )


def cluster_columns(chances: Floats) -> pd.Index:
    """Labels for the last axis: the partition's clusters, and then none of them."""
    return pd.Index([*range(chances.shape[-1] - 1), "none"], name="cluster")


def _describe(data: Observations, labels: Ints) -> pd.DataFrame:
    by_cluster = pd.DataFrame(with_numbers(data.y, data.categories)).groupby(labels)
    sizes, means, sds = by_cluster.size(), by_cluster.mean(), by_cluster.std()
    summary = {"size": sizes, "share": sizes / len(data)}
    for position, name in enumerate(column_labels(data.columns, data.width)):
        if are_numbers(data.categories.get(position, ())):
            suffix = "" if data.columns is None and data.width == 1 else f"[{name}]"
            summary |= {f"mean{suffix}": means[position], f"sd{suffix}": sds[position]}
    for divisor in divisors_of(data).values():
        known = pd.Series(divisor).mask(data.gaps[:, 0])
        summary["rate"] = by_cluster.sum()[0] / known.groupby(labels).sum()
    return pd.DataFrame(summary).join(data.shares(labels))
