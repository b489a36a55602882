"""Which model gives the groups, and how many there are.

A group is a mixture of one or more components, and there are two sources of those. The fit's own
clusters can be chained into *islands*, which have any shape and empty space around them. Groups
that overlap are no islands, and only a model with few components parts them: a finite mixture.
"""

from dataclasses import dataclass, replace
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
from .finite import finite_mixture, with_components
from .memberships import Memberships

# These five were set on the development tables of benchmarks/mixture_groups.py, and others like
# them. The first three are values of ``separation``.
#: Two components of a finite mixture are about as distinct as the halves of a flat density.
_DISTINCT = 3.2
#: A gap that is seldom chance. Components without covariances need it, since they cut a correlated
#: group sharply, and wherever its rows happen to thin out.
_GAP = 3.7
#: A gap that is not chance, even among many small clusters.
_ISLANDS = 4.5
#: The most rows that two groups may share, Σ P(row in one) P(row in the other), for each row of the
#: smaller.
_MOST_OVERLAP = 1 / 6
#: A finite mixture is in doubt if it expects a greater share of its labels to be wrong.
_IN_DOUBT = 0.06

#: The rows that are sampled: in all, and at least from each cluster.
_MOST_ROWS, _ROWS_OF_EACH = 2000, 20
#: The search for the number of groups ends when so many more components have added none.
_PATIENCE = 2
#: A finite mixture's chains start from so many of the fit's draws. A start finds a rival mode about
#: one time in three, so half as many would miss it in one fit in sixteen.
_STARTS, _STARTS_IN_SEARCH = 14, 5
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
    """The positions of some rows, and the posterior of the groups with those rows' probabilities.

    ``clusters`` are those of least expected loss. Only the ``ordinary`` rows shape the groups, or a
    sample of them if they are many.
    """
    rng, core = np.random.default_rng(0), np.flatnonzero(ordinary)  # so that a fit has one answer
    sample = _sample(core, clusters, count or 1, rng)
    labels = drawn.labels[evenly(len(drawn.labels), _STARTS)][:, sample]
    search = _Search(
        target.subset(sample), points[sample], compacted(clusters[sample]), labels, drawn.base, rng
    )
    if count is None:
        # A finite mixture needs about as many components as the draws have clusters of some size.
        large = np.count_nonzero(drawn.sizes >= np.bincount(clusters)[clusters[core]].min() / 2)
        most = 1 + max(search.clusters.max() + 1, round(large / len(drawn.labels)))
        found = search.untold(min(most, len(sample) // 2))
    else:
        found = search.told(count)
    if isinstance(found, Memberships):
        return sample, found
    islands = np.full(clusters.max() + 1, found.max() + 1)
    islands[clusters[sample]] = found
    rows, model = drawn.memberships(islands[clusters], found.max() + 1)
    # A share of few draws is too coarse, so the groups' densities must then serve for every row.
    kept = slice(None if drawn.are_many else 0)
    return rows[kept], replace(model, chances=model.chances[kept])


@dataclass(frozen=True, eq=False)
class _Search:
    """It finds either a finite mixture, or each row's island."""

    target: Target
    points: Points
    #: The clustering of least expected loss, and some of the fit's draws: (draw, row).
    clusters: Ints
    drawn: Ints
    #: One of the fit's draws of the base, packed.
    base: Floats
    rng: np.random.Generator

    def told(self, count: int) -> Memberships | Ints:
        """A mixture of so many components, unless that misses gaps between as many islands."""
        if count == 1:
            return np.zeros_like(self.clusters)
        if count > self.clusters.max() + 1:
            return self._finite(count, _STARTS)
        tree = hierarchy.single(squareform(self._apart.clip(0), checks=False))
        islands, gap = hierarchy.cut_tree(tree, count)[self.clusters, 0], tree[1 - count, 2]
        mixture = self._finite(count, _STARTS, islands)
        labels = mixture.labels
        least = squareform(separations(self._values(labels), labels), checks=False).min()
        is_in_doubt = 1 - mixture.chances.max(axis=1).mean() > _IN_DOUBT
        is_gap = gap > (_GAP if is_in_doubt else _ISLANDS)
        # Where an island would hold gaps as wide as those between islands, they tell nothing.
        is_gap &= count > len(tree) or tree[-count, 2] < _ISLANDS
        return islands if is_gap and least < min(gap, _ISLANDS) else mixture

    def untold(self, most_components: int) -> Memberships | Ints:
        """The islands, or the simplest finite mixture with the most distinct groups if it has more.

        Components are added one at a time, and those that are not distinct are merged, as in Hennig
        (2010).
        """
        n_groups, islands = connected_components(self._apart < _ISLANDS, directed=False)
        best: Memberships | Ints = islands[self.clusters]
        count = last = n_groups
        while (count := count + 1) <= min(most_components, last + _PATIENCE):
            mixture = self._finite(count, _STARTS_IN_SEARCH)
            mixture = mixture.merged(self._distinct_groups(mixture))
            if mixture.n_groups > n_groups:
                best, n_groups, last = mixture, mixture.n_groups, count
        return best

    def _finite(self, count: int, n_starts: int, *others: Ints) -> Memberships:
        drawn = self.drawn[evenly(len(self.drawn), n_starts)]
        starts = [*(_some_clusters(count, labels, self.rng) for labels in drawn), *others]
        if self._ward is not None:
            starts.append(hierarchy.fcluster(self._ward, count, "maxclust") - 1)
        return finite_mixture(self.target, self.points, count, starts, self.base, self.rng)

    def _distinct_groups(self, mixture: Memberships) -> Ints:
        """By component. Those that share too many rows, or are too near, are one group."""
        chances, labels = mixture.chances, mixture.labels
        sizes = chances.sum(axis=0)
        linked = chances.T @ chances > _MOST_OVERLAP * np.minimum.outer(sizes, sizes)
        # Counts or categories may part two components whose continuous values are alike.
        if self._columns.all():
            family = family_of(self.target.base)
            is_diagonal = family.width > 1 and "scale" not in family.arrays()
            apart = separations(self._values(labels), labels)
            linked |= apart < (_GAP if is_diagonal else _DISTINCT)
        return connected_components(linked, directed=False)[1]

    @cached_property
    def _apart(self) -> Floats:
        return separations(self._coordinates, self.clusters)

    @cached_property
    def _ward(self) -> Floats | None:
        """Ward's (1963) tree, which gives a start that owes nothing to the fit's clusters."""
        values = self._coordinates
        if values.size == 0:
            return None
        spreads = np.where(np.ptp(values, axis=0), values.std(axis=0), 1)
        # The last digits depend on the data's units, and must not settle a tie.
        return hierarchy.ward(((values - values.mean(axis=0)) / spreads).round(6))

    @cached_property
    def _columns(self) -> NDArray[np.bool_]:
        """Those in which distances mean something: not counts, categories or a regression's."""
        family = family_of(self.target.base)
        return family.measured & (not family.row_data_dims)

    @cached_property
    def _coordinates(self) -> Floats:
        return self._values(self.clusters)

    def _values(self, labels: Ints) -> Floats:
        """A draw of the rows' continuous values, latent or not, given these labels."""
        target = with_components(self.target, int(labels.max()) + 1)
        state = ChainState.start(target, labels, self.rng.spawn(1)[0], self.base)
        if target.latent.draws_rows:
            plan = CollapsedPlan(_SETTLING, 0, hold_labels=True)
            state = CollapsedKernel.advance(state, target, plan, 1)[0]
        values = pd.DataFrame(state.rows[:, np.flatnonzero(self._columns)])
        if values.isna().any(axis=None):  # the sampler sums these gaps out, and never draws them
            means, sds = (values.groupby(labels).transform(each) for each in ("mean", "std"))
            values = values.fillna(means + sds.fillna(0) * self.rng.normal(size=values.shape))
        return values.fillna(values.mean()).fillna(0).to_numpy()


def _sample(rows: Ints, clusters: Ints, count: int, rng: np.random.Generator) -> Ints:
    """At random, but with some rows of every cluster, so that no small island is missed."""
    rows = rng.permutation(rows)
    is_early = pd.Series(rows).groupby(clusters[rows]).cumcount().to_numpy() < _ROWS_OF_EACH
    return np.union1d(rows[: max(_MOST_ROWS, _ROWS_OF_EACH * count)], rows[is_early])


def _some_clusters(count: int, labels: Ints, rng: np.random.Generator) -> Ints:
    """So many are kept, with chances as their squared sizes, and the other rows are unseated."""
    sizes = np.bincount(labels)
    ranks = np.argsort(np.argsort(-(sizes**2) / rng.standard_exponential(len(sizes))))[labels]
    return np.where(ranks < count, ranks, UNSEATED)
