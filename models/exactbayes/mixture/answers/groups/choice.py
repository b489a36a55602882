"""Which model gives the groups, and how many there are.

A group is a mixture of one or more components. The simplest is an *island*: clusters of the fit
that touch each other, with empty space around them. An island may have any shape. Groups that
overlap are no islands, and only a model with few components can part them: a finite mixture.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from ...._core.types import Floats, Ints
from ....families.contract import family_of
from ...draws import evenly
from ...kernels.chain import ChainState, Target, compacted
from ...kernels.collapsed.kernel import CollapsedKernel
from ...kernels.collapsed.loop import CollapsedPlan
from ...kernels.collapsed.seating import UNSEATED
from ..points import Points
from .discriminant import separations
from .drawn import DrawnClusters
from .finite import finite_mixture
from .memberships import Memberships, likeliest

#: The least ``separation`` of two groups, and of two islands. The first is about that of the halves
#: of a flat density, and the second leaves room for the chance gaps between many small clusters.
GROUPS_APART, ISLANDS_APART = 3.2, 4.5
#: Components without covariances cut a correlated group sharply, and at its chance gaps.
_GROUPS_APART_IF_DIAGONAL = 3.7
#: The most rows that two groups may share, Σ P(row in one) P(row in the other), for each row of the
#: smaller. Two equal Normals share about so many at a distance of 2.7 sds.
MOST_OVERLAP = 1 / 6
#: The rows that are sampled: in all, and at least from each cluster.
_MOST_ROWS, _ROWS_OF_EACH = 2000, 20
#: The search for the number of groups ends when so many more components have added none.
_PATIENCE = 2
#: A finite mixture's chains start from so many of the fit's draws.
_STARTS, _STARTS_IN_SEARCH = 7, 5
#: Sweeps in which latent values, such as gaps, come to suit their rows' clusters.
_SETTLING = 20


def find_groups(
    drawn: DrawnClusters,
    target: Target,
    points: Points,
    clusters: Ints,
    ordinary: NDArray[np.bool_],
    count: int | None,
) -> tuple[Ints, Memberships]:
    """The posterior of the groups, and the positions of the rows that it gives probabilities for.

    Only the ``ordinary`` rows shape the groups, or a sample of them if they are many.
    """
    rng, core = np.random.default_rng(0), np.flatnonzero(ordinary)  # so that a fit has one answer
    sample = _sample(core, clusters, count or 1, rng)
    labels = drawn.labels[evenly(len(drawn.labels), _STARTS)][:, sample]
    search = _Search(
        target.subset(sample), points[sample], compacted(clusters[sample]), labels, drawn.base, rng
    )
    islands = search.islands(count)
    n_islands = int(islands.max()) + 1
    if count is not None and n_islands < count:
        return sample, search.finite(count)
    if count is None:
        # A finite mixture needs at most one component more than the fit has clusters of some size.
        large = np.count_nonzero(drawn.sizes >= np.bincount(clusters)[clusters[core]].min() / 2)
        most = max(search.clusters.max() + 1, round(large / len(drawn.labels)))
        if finer := search.more_than(n_islands, min(most + 1, len(sample) // 2)):
            return sample, finer
    of_clusters = np.full(clusters.max() + 1, n_islands)
    of_clusters[clusters[sample]] = islands
    return drawn.memberships(of_clusters[clusters], n_islands)


def _sample(rows: Ints, clusters: Ints, count: int, rng: np.random.Generator) -> Ints:
    """At random, but with some rows of every cluster, so that no small island is missed."""
    rows = rng.permutation(rows)
    is_early = pd.Series(rows).groupby(clusters[rows]).cumcount().to_numpy() < _ROWS_OF_EACH
    return np.union1d(
        rows[
            : max(  #: The rows that are sampled: in all, and at least from each cluster.
                _MOST_ROWS, _ROWS_OF_EACH * count
            )
        ],
        rows[is_early],
    )


@dataclass(frozen=True, eq=False)
class _Search:
    """For rows without outliers."""

    target: Target
    points: Points
    #: The clustering of least expected loss, and some of the fit's draws: (draw, row).
    clusters: Ints
    drawn: Ints
    #: One of the fit's draws of the base, packed.
    base: Floats
    rng: np.random.Generator

    def islands(self, most: int | None) -> Ints:
        """Each row's island. If there are more than ``most``, the nearest are joined."""
        apart = separations(self._coordinates, self.clusters)
        found, islands = connected_components(apart < ISLANDS_APART, directed=False)
        if most is not None and most < found:
            tree = hierarchy.single(squareform(apart.clip(0), checks=False))
            islands = hierarchy.cut_tree(tree, most)[:, 0]
        return islands[self.clusters]

    def finite(self, count: int, n_starts: int = _STARTS) -> Memberships:
        """The posterior of a mixture with so many components."""
        drawn = self.drawn[evenly(len(self.drawn), n_starts)]
        starts = [_largest(count, labels) for labels in drawn]
        if self._tree is not None:
            starts.append(hierarchy.fcluster(self._tree, count, "maxclust") - 1)
        return finite_mixture(self.target, self.points, count, starts, self.base, self.rng)

    def more_than(self, fewest: int, most_components: int) -> Memberships | None:
        """The simplest finite mixture with the most distinct groups, if it has over ``fewest``."""
        best, count, last = None, fewest, fewest
        while (count := count + 1) <= min(most_components, last + _PATIENCE):
            mixture = self.finite(count, _STARTS_IN_SEARCH)
            mixture = mixture.merged(self._distinct_groups(mixture.chances))
            if mixture.n_groups > fewest:
                best, fewest, last = mixture, mixture.n_groups, count
        return best

    def _distinct_groups(self, chances: Floats) -> Ints:
        """By component. Those that share too many rows, or are too near, are one group."""
        labels, sizes = likeliest(chances), chances.sum(axis=0)
        linked = chances.T @ chances > MOST_OVERLAP * np.minimum.outer(sizes, sizes)
        # Counts or categories may part two components whose continuous values are alike.
        if self._columns.all():
            family = family_of(self.target.base)
            is_diagonal = family.width > 1 and "rate" in family.learnable
            least = _GROUPS_APART_IF_DIAGONAL if is_diagonal else GROUPS_APART
            linked |= separations(self._values(labels), labels) < least
        return connected_components(linked, directed=False)[1]

    @cached_property
    def _columns(self) -> NDArray[np.bool_]:
        """Those in which distances mean something: not counts, categories or a regression's."""
        family = family_of(self.target.base)
        return family.measured & (not family.row_data_dims)

    @cached_property
    def _tree(self) -> Floats | None:
        """Ward's (1963), which gives a start that owes nothing to the fit's clusters."""
        values = self._coordinates
        if values.size == 0 or len(values) < 2:
            return None
        spreads = np.where(np.ptp(values, axis=0), values.std(axis=0), 1)
        # The last digits depend on the data's units, and must not settle a tie.
        return hierarchy.ward(((values - values.mean(axis=0)) / spreads).round(6))

    @cached_property
    def _coordinates(self) -> Floats:
        return self._values(self.clusters)

    def _values(self, labels: Ints) -> Floats:
        """A draw of the rows' continuous values, given these labels."""
        state = ChainState.start(self.target, labels, self.rng.spawn(1)[0], self.base)
        if self.target.latent.draws_rows:
            plan = CollapsedPlan(_SETTLING, 0, hold_labels=True)
            state = CollapsedKernel.advance(state, self.target, plan, 1)[0]
        values = pd.DataFrame(state.rows[:, np.flatnonzero(self._columns)])
        if values.isna().any(axis=None):  # the sampler sums these gaps out, and never draws them
            means, sds = (values.groupby(labels).transform(each) for each in ("mean", "std"))
            values = values.fillna(means + sds.fillna(0) * self.rng.normal(size=values.shape))
        return values.fillna(values.mean()).fillna(0).to_numpy()


def _largest(count: int, labels: Ints) -> Ints:
    """The rows of all but so many clusters are unseated."""
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    return np.where(ranks < count, ranks, UNSEATED)
