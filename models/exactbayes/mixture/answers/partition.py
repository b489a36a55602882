"""One partition that stands for the posterior, and how sure each row and each new point is."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from ..._core.data import column_labels
from ..._core.display import html_card, show_briefly, show_to_error
from ..._core.labels import are_numbers, with_numbers
from ..._core.observations import Observations
from ..._core.types import Floats, Ints
from ..draws import Draws
from ..kernels.chain import Target
from .components import Components
from .groups.choice import find_groups
from .groups.drawn import FEWEST_DRAWS, DrawnClusters
from .groups.memberships import all_of, largest_first, some_of
from .points import Points
from .profile import divisors_of, profile_of

#: A model of groups takes only its outline from the fit, and so needs no more of its draws.
_DRAWS_FOR_GROUPS = 400
#: A row is remote if it is in no group with a greater probability.
_REMOTE = 1 - 1e-6
#: Among many columns a slight misfit in each adds up, so the log odds must also pass this for each.
_REMOTE_A_COLUMN = 1.0
#: Rows × groups whose probabilities are held at once.
_MOST_NUMBERS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Partition:
    """The rows in groups, as ``MixtureFit.partition`` returns it.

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
    >>> groups.profile().index.tolist()[0]
    ('velocity', 'median')
    """

    labels: pd.Series
    uncertainty: pd.Series
    table: pd.DataFrame
    _data: Observations | None = field(default=None, kw_only=True)

    def profile(self) -> pd.DataFrame:
        """What sets each cluster apart, with the most telling column first.

        A column of numbers shows its median, and also the median deviation from that if the
        clusters differ more in their spread. Counts are divided by their ``trials`` or
        ``exposure``. Grades show their mean, categories their shares, and gaps theirs.

        Returns
        -------
        pandas.DataFrame
            A row for each ``column`` and ``statistic``. There is a column for each cluster, then
            ``"all"`` for all the rows, and then ``"explained"``: the share of the variance that
            lies between the clusters, from 0 to 1. It describes the rows, and is no test.

        Examples
        --------
        >>> import exactbayes as eb
        >>> fit = eb.fit_mixture(eb.datasets.iris().select_dtypes("number"), random_seed=1)
        >>> fit.partition(n_clusters=2).profile().iloc[0].round(2).to_dict()
        {0: 4.9, 1: 1.5, 'all': 4.35, 'explained': 0.85}
        """
        if self._data is None:
            raise ValueError("This Partition holds no data. Get one from a fit's partition().")
        return profile_of(self._data, self.labels.to_numpy())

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
    """The groups, how sure each row's is, and a density for each group."""

    #: Numbered from 0 for the largest.
    labels: Ints
    uncertainty: Floats
    components: Components
    #: By component: its group. One past the last means none.
    stands_for: Ints
    #: Whether the components are the fit's own clusters, for evenly spaced draws.
    is_of_fit: bool = False

    @classmethod
    def of(
        cls,
        draws: Draws,
        target: Target,
        rows: Points,
        loss: str,
        n_clusters: int | None,
        join: bool,
        fewest_draws: int = FEWEST_DRAWS,
    ) -> Self:
        """With neither ``n_clusters`` nor ``join``, they are the clusters of least ``loss``."""
        if (n_clusters or 0) > draws.n_rows:
            raise ValueError(f"n_clusters is {n_clusters}, but there are only {draws.n_rows} rows.")
        if n_clusters is None and not join:
            drawn = DrawnClusters.of(draws, fewest_draws)
            return cls.around(drawn, rows, largest_first(drawn.best(loss)))
        drawn = DrawnClusters.of(draws, fewest_draws, _DRAWS_FOR_GROUPS)
        clusters = largest_first(drawn.best(loss))
        return cls._modelled(drawn, target, rows, clusters, n_clusters)

    @classmethod
    def around(cls, drawn: DrawnClusters, rows: Points, labels: Ints) -> Self:
        """For given groups, with the probabilities that the fit's own draws give them."""
        stands_for = drawn.stands_for(labels, labels.max() + 1)
        consensus = cls(labels, np.empty(len(labels)), drawn.components, stands_for, True)
        if drawn.are_many:
            consensus.uncertainty[:] = drawn.elsewhere(stands_for, labels)
            return consensus
        for part in _in_parts(np.arange(len(labels)), labels.max() + 1):
            chances = consensus.probabilities(rows[part])
            consensus.uncertainty[part] = 1 - chances[np.arange(len(part)), labels[part]]
        return consensus

    def probabilities(self, points: Points) -> Floats:
        """That a new row belongs to each label, and then to none."""
        sums = points.log_sums(self.components, self.stands_for, self.labels.max() + 2)
        return special.softmax(sums, axis=1)

    def in_terms_of(self, drawn: DrawnClusters, may_join: bool) -> Self:
        """The same groups, with each row's label and probabilities from the fit's own draws.

        Those cannot part groups that share a cluster. Such groups become one if they ``may_join``,
        and otherwise this consensus is returned as it is.
        """
        none = self.labels.max() + 1
        given = np.where(self.uncertainty > _REMOTE, none, self.labels)
        seen, model = drawn.memberships(given, none)
        labels = self.labels.copy()
        labels[seen] = np.where(
            model.chances.any(axis=1), model.chances.argmax(axis=1), given[seen]
        )
        kept = np.bincount(self.labels, labels == self.labels) / np.bincount(self.labels)
        if kept.min() < 1 / 2 and not may_join:
            return self
        stands_for = drawn.stands_for(given, none)
        uncertainty = drawn.elsewhere(stands_for, labels)
        return type(self)(labels, uncertainty, drawn.components, stands_for, True)._ranked()

    @classmethod
    def _modelled(
        cls, drawn: DrawnClusters, target: Target, rows: Points, clusters: Ints, count: int | None
    ) -> Self:
        ordinary = _ordinary_rows(clusters, count)
        seen, model = find_groups(drawn, target, rows, clusters, ordinary, count)
        none, n = model.n_groups, len(clusters)
        labels, uncertainty, remote = np.empty(n, int), np.empty(n), np.zeros(n, bool)
        labels[seen] = model.labels
        uncertainty[seen] = 1 - model.chances[np.arange(len(seen)), labels[seen]]

        # The other rows are taken as new ones. The fit says how likely one is to be in no group.
        bases = some_of(drawn.components, np.flatnonzero(drawn.sizes == 0))
        components = all_of([model.components, bases])
        stands_for = np.append(model.groups, np.full(len(bases.clusters), none))
        far = max(-np.log1p(-_REMOTE), _REMOTE_A_COLUMN * target.rows.shape[1])
        for part in _in_parts(np.setdiff1d(np.arange(n), seen), none):
            sums = rows[part].log_sums(components, stands_for, none + 1)
            labels[part], chances = sums[:, :none].argmax(axis=1), special.softmax(sums, axis=1)
            uncertainty[part] = 1 - chances[np.arange(len(part)), labels[part]]
            remote[part] = sums[:, none] - special.logsumexp(sums[:, :none], axis=1) > far

        # Unless the number of groups is given, a small cluster that is far from them all is one.
        is_apart = np.bincount(clusters, remote & ~ordinary) > np.bincount(clusters) / 2
        if count is None and (apart := is_apart[clusters]).any():
            labels[apart] = none + np.unique(clusters[apart], return_inverse=True)[1]
            total = labels.max() + 1
            own = drawn.stands_for(labels, total)
            uncertainty[apart] = drawn.elsewhere(own, labels)[apart]
            added = np.flatnonzero((own >= none) & (own < total))
            components = all_of([components, some_of(drawn.components, added)])
            stands_for = np.append(np.where(stands_for == none, total, stands_for), own[added])

        return cls(labels, uncertainty.clip(0, 1), components, stands_for)._ranked()

    def _ranked(self) -> Self:
        """Numbered from the largest group. A number that no row has comes to mean none."""
        labels = largest_first(self.labels)
        ranks = np.full(max(self.labels.max(), self.stands_for.max()) + 1, labels.max() + 1)
        ranks[self.labels] = labels
        return replace(self, labels=labels, stands_for=ranks[self.stands_for])


def _ordinary_rows(clusters: Ints, count: int | None) -> NDArray[np.bool_]:
    """Those of the clusters that are not small beside all the rows, nor beside a usual group."""
    sizes, n = np.bincount(clusters)[clusters], len(clusters)
    usual = min(np.median(sizes), n / (count or 1))
    ordinary = sizes > min(np.sqrt(n) / 2, usual / 4)
    return ordinary | (ordinary.sum() < (count or 1))


def _in_parts(rows: Ints, n_groups: int) -> list[Ints]:
    return np.array_split(rows, -(-len(rows) * n_groups // _MOST_NUMBERS)) if len(rows) else []


def partition_of(data: Observations, labels: Ints, uncertainty: Floats) -> Partition:
    return Partition(
        pd.Series(labels, data.index, name="cluster", copy=True),
        pd.Series(uncertainty, data.index, name="uncertainty", copy=True),
        _describe(data, labels).rename_axis("cluster"),
        _data=data,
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
