"""The exact posterior of groups that share clusters, for a few rows.

A partition into K clusters, with m tables in a cluster and M in all, has the prior probability
A(M) B(K, M) ∏ Γ(m) c(cluster, m). A and B are the two concentrations' factors, and c counts the
ways to seat the cluster's rows at m tables that mix no groups. So each subset of the rows has a
polynomial in m, and a partition has their product.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from ..._core.observations import Observations
from ..._core.types import Data, Distribution, Floats, Ints
from ..._numerics.special import log_or_minus_inf
from ...process.franchise import Franchise, Level
from ..answers.components import Components
from ..answers.predictive import MixturePredictive, predictive_of
from ..answers.trees import tree_of
from ..clusters import compiled_family
from ..clusters.store import empty_cluster
from ..exact.posterior import ExactMixture
from ..exact.subsets import absorb_subsets
from ..prior import MixturePrior
from .groups import NEW, Groups, name_of, refuse_groups

if TYPE_CHECKING:
    import xarray as xr

#: Ten rows have 115,975 partitions, and eleven have six times as many.
MOST_ROWS = 10


class ExactHierarchicalMixture(ExactMixture):
    """The exact posterior of a few grouped rows, from ``HierarchicalDPMixture.update``.

    It sums over every partition, so there may be at most 10 rows. It has the answers of an
    ``ExactMixture``, and its ``predictive`` takes ``group``.

    Examples
    --------
    >>> import exactbayes as eb
    >>> base = eb.NormalMean(mean=0, sd=5, noise_sd=0.5)
    >>> prior = eb.HierarchicalDPMixture(concentration=1, top_concentration=1, base=base)
    >>> exact = prior.update([-4.1, -3.8, 3.9, -4.0], groups=["a", "a", "b", "b"])
    >>> print(exact.n_clusters().pmf(2).round(2))
    0.9
    """

    def __init__(
        self, prior: MixturePrior, franchise: Franchise, data: Observations, groups: Groups
    ) -> None:
        if (n := len(data)) > MOST_ROWS:
            raise ValueError(
                f"The exact posterior lists every partition, so with groups its limit is "
                f"{MOST_ROWS} rows, and there are {n:,}. Use fit_mixture(y, prior, groups=...)."
            )
        self.prior, self._franchise, self._data, self._groups = prior, franchise, data, groups
        base = self._family.prior
        self._family.informative(data)  # it refuses the gaps that do not drop out
        family = compiled_family(base, n, bool(data.gaps.any()))
        clusters = np.empty((2**n, family.at.cache))
        log_evidences = absorb_subsets(family, data.packed(), empty_cluster(family, base), clusters)

        self._seatings, self._subsets = _Seatings(franchise, groups.codes), _partitions(n)
        self._counts = np.count_nonzero(self._subsets, axis=1)
        log_priors = self._seatings.log_chances(self._subsets)
        log_fits = log_evidences[self._subsets]
        self.log_evidence = float(special.logsumexp(log_priors + log_fits.sum(axis=1)[:, None]))
        self._log_ratios = log_fits.sum(axis=1) - self.log_evidence
        #: (partition, tables)
        self._joint = np.exp(log_priors + self._log_ratios[:, None])
        self._prior_chances = np.bincount(self._counts, np.exp(log_priors).sum(axis=1))[1:]
        each = self._joint.sum(axis=1)
        self._chances = np.bincount(self._counts, each)[1:]
        self._is_cluster = np.bincount(self._subsets.ravel(), np.repeat(each, n))[1:]
        self._unweighted = Components(base, clusters, np.zeros(2**n))
        self._by_group: dict[int, Components] = {}

    @property
    def groups(self) -> pd.Series:
        """Each row's group, on the data's index."""
        return self._groups.series(self._data.index)

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each unknown by itself.

        Returns
        -------
        dict
            By name, frozen distributions of ``n_clusters``, and of each concentration that is
            unknown.
        """
        within, top = self._seatings.within, self._seatings.top
        cases = self._seatings.top_cases[self._counts]
        return (
            {"n_clusters": self.n_clusters()}
            | within.marginals_given(self._joint.sum(axis=0)[1:])
            | top.marginals_given(np.bincount(cases.ravel(), self._joint.ravel()))
        )

    def predictive(self, group: Hashable = None, **row_data: Data) -> MixturePredictive:
        """The distribution of a group's next row.

        Parameters
        ----------
        group : label, optional
            The group. By default a new one, which has no rows yet.
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        MixturePredictive
            With SciPy's methods, ``marginal`` and ``given``.
        """
        refuse_groups(row_data)
        predictive = predictive_of(self._components_of(self._groups.code_of(group)), row_data)
        return replace(predictive, _whose=name_of(group))

    def _draw(self, shape: tuple[int, int], rng: np.random.Generator) -> "xr.DataTree":
        n, seatings = len(self._data), self._seatings
        picks = rng.choice(self._joint.size, shape, p=self._joint.ravel() / self._joint.sum())
        partitions, tables = np.unravel_index(picks, self._joint.shape)
        holds = self._subsets[partitions][..., None] >> np.arange(n) & 1
        counts, entropy = self._counts[partitions], special.entr(holds.mean(axis=-1)).sum(axis=-1)
        unknowns = {"n_clusters": counts, "entropy": entropy.round(12)}
        unknowns |= seatings.within.draw_given(tables - 1, rng)
        unknowns |= seatings.top.draw_given(seatings.top_cases[counts, tables], rng)
        return tree_of(self._family, self._data, posterior=unknowns | {"labels": holds.argmax(-2)})

    def __repr__(self) -> str:
        return f"{super().__repr__()} in {self._groups.describe()}"

    def _prior_n_clusters(self, most: int) -> Floats:
        return self._prior_chances[:most]

    @property
    def _components(self) -> Components:  # type: ignore[override]
        return self._components_of(NEW)

    def _components_of(self, code: int) -> Components:
        """The next row joins a subset with the chance of all the longer partitions that say so."""
        if code not in self._by_group:
            codes, n = self._groups.codes, len(self._data)
            longer = _Seatings(
                self._franchise, np.append(codes, codes.max() + 1 if code == NEW else code)
            )
            chances = np.zeros(2**n)
            for joined in range(n + 1):
                able = self._counts >= joined
                subsets = np.pad(self._subsets[able], [(0, 0), (0, 1)])
                before = subsets[:, joined].copy()
                subsets[:, joined] += 2**n
                logs = longer.log_chances(subsets) + self._log_ratios[able, None]
                chances += np.bincount(before, np.exp(logs).sum(axis=1), 2**n)
            self._by_group[code] = replace(self._unweighted, log_weights=log_or_minus_inf(chances))
        return self._by_group[code]


class _Seatings:
    """The prior on the partitions of rows that are in these groups."""

    def __init__(self, prior: Franchise, codes: Ints) -> None:
        n, sizes = len(codes), tuple(np.bincount(codes).tolist())
        # Fewer tables than groups, or than clusters, have no ways. Any case can stand for them.
        by_tables = tuple((max(tables, len(sizes)), sizes) for tables in range(1, n + 1))
        self.within = Level("concentration", prior.concentration, by_tables)
        pairs = [(count, tables) for tables in range(1, n + 1) for count in range(1, tables + 1)]
        self.top = Level(
            "top_concentration", prior.top_concentration, tuple((k, (m,)) for k, m in pairs)
        )
        #: (clusters, tables): the position among the top level's cases.
        self.top_cases = np.zeros((n + 1, n + 1), dtype=int)
        self.top_cases[*np.transpose(pairs)] = np.arange(len(pairs))

        #: (subset, tables). A row opens a table, or sits beside an earlier one of its group.
        ways = np.eye(1, n + 1)
        for row in range(n):
            mates = np.bitwise_count(np.arange(2**row) & (codes == codes[row]) @ 2 ** np.arange(n))
            ways = np.vstack([ways, np.roll(ways, 1, axis=1) + mates[:, None] * ways])
        self._ways = ways * special.gamma(np.arange(n + 1).clip(min=1))

    def log_chances(self, subsets: Ints) -> Floats:
        """(partition, tables), from each partition's clusters as subsets, and then zeros."""
        ways = self._ways[subsets[:, 0]]
        for cluster in subsets.T[1:]:
            has = np.flatnonzero(cluster)
            before, factor = ways[has], self._ways[cluster[has]]
            after = np.zeros_like(before)
            for tables in np.flatnonzero(factor.any(axis=0)):
                after[:, tables:] += factor[:, [tables]] * before[:, :-tables]
            ways[has] = after
        factors = self.top.log_factors()[self.top_cases] + [0, *self.within.log_factors()]
        return log_or_minus_inf(ways) + factors[np.count_nonzero(subsets, axis=1)]


@cache
def _partitions(n: int) -> Ints:
    """(partition, cluster): each cluster's rows as bits, in order of first appearance, or 0."""
    subsets = np.zeros((1, n), dtype=int)
    for row in range(n):
        counts = np.count_nonzero(subsets, axis=1)
        parents, joined = np.nonzero(np.arange(n) <= counts[:, None])
        subsets = subsets[parents]
        subsets[np.arange(len(subsets)), joined] += 1 << row
    return subsets
