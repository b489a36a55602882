"""The exact posterior of a mixture, for a few rows."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ..._core.observations import Observations
from ..._core.posterior import ExactPosterior
from ..._core.types import Data, Distribution, Floats
from ..._numerics.whole_numbers import tabulated
from ...families.contract import family_of
from ..answers.components import Components
from ..answers.predictive import MixturePredictive, predictive_of
from ..answers.rows import ByRow, rows_of_subsets
from ..answers.trees import tree_of
from ..clusters import compiled_family
from ..clusters.store import empty_cluster
from ..posterior import MixturePosterior
from ..prior import MixturePrior
from .subsets import (
    absorb_subsets,
    draw_partitions,
    subset_sizes,
    sum_over_partitions,
    weigh_counts,
)

if TYPE_CHECKING:
    import xarray as xr

#: Each further row takes three times as long.
MOST_ROWS = 20
#: Every subset of the rows has its own posterior, and all are kept for the predictive.
_MOST_NUMBERS = 32_000_000


class ExactMixture(MixturePosterior, ExactPosterior):
    """A mixture's exact posterior, as a mixture prior's ``update(y)`` returns it.

    It sums over every partition of the rows, so there may be at most 20. Besides the unknowns,
    ``draw`` gives the ``entropy`` of the clusters' shares, and each row's cluster in ``labels``.
    Clusters are numbered in order of first appearance.

    Attributes
    ----------
    prior : DPMixture, PitmanYorMixture or MixtureOfFiniteMixtures
        The prior that was updated.
    log_evidence : float
        The log marginal likelihood, log p(y).

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=5, noise_sd=0.5))
    >>> exact = prior.update([-4.1, -3.8, 3.8, 4.1])
    >>> print(exact.n_clusters().median(), exact.predictive().cdf(0).round(2))
    2.0 0.5
    >>> exact.similarity()[0].round(1).tolist()  # that each row shares the first one's cluster
    [1.0, 0.9, 0.0, 0.0]
    >>> exact.n_clusters_table()["prior"].round(2).tolist()
    [0.25, 0.46, 0.25, 0.04]
    >>> exact.draw(100, random_seed=1)["posterior"]["labels"].shape
    (4, 100, 4)
    """

    log_evidence: float

    def __init__(self, prior: MixturePrior, data: Observations) -> None:
        self.prior, self._data = prior, data
        base, law, n = self._family.prior, prior._law, len(data)
        self._family.informative(data)  # it refuses the gaps that do not drop out
        family = compiled_family(base, min(n, MOST_ROWS), bool(data.gaps.any()))
        length = int(family.at.cache)
        _refuse_above(min(MOST_ROWS, int(np.log2(_MOST_NUMBERS / length))), data)

        clusters, sizes = np.empty((2**n, length)), subset_sizes(n)
        log_weights = absorb_subsets(family, data.packed(), empty_cluster(family, base), clusters)
        log_weights[1:] += law.log_cohesion(sizes[1:])

        self._log_weights = log_weights.copy()
        sums = sum_over_partitions(log_weights, n)
        log_v, log_v_next = law.log_v(n, n), law.log_v(n + 1, n + 1)
        log_total = special.logsumexp(log_v + sums[-1])
        self.log_evidence = float(log_total)
        self._chances = np.exp(log_v + sums[-1] - log_total)[1:]

        # Reversed, an array over subsets is one over their complements.
        log_weights -= log_total
        self._is_cluster = np.exp(log_weights[1:] + weigh_counts(sums, log_v[1:])[-2::-1])
        log_next = log_weights + weigh_counts(sums, log_v_next[1:])[::-1]
        log_next[1:] += np.log(sizes[1:] - law.discount)
        self._components = Components(base, clusters, log_next)

    def n_clusters(self) -> Distribution:
        return tabulated(self._chances, 1, "n_clusters")

    def similarity(self) -> Floats:
        n = len(self._data)
        # The chance that some cluster holds all of a subset, summed over one row at a time.
        together = np.append(0, self._is_cluster)
        for row in range(n):
            halves = together.reshape(-1, 2, 1 << row)
            halves[:, 0] += halves[:, 1]
        alone = 1 << np.arange(n)
        return np.where(np.eye(n), 1, together[alone[:, None] | alone].clip(0, 1))

    def marginals(self) -> dict[str, Distribution]:
        """The distribution of each unknown by itself.

        Returns
        -------
        dict
            By name, frozen distributions of ``n_clusters``, and of ``concentration`` or
            ``n_components`` if that is unknown.
        """
        of_law = self.prior._law.marginals_given(len(self._data), self._chances)
        return {"n_clusters": self.n_clusters()} | of_law

    def predictive(self, **row_data: Data) -> MixturePredictive:
        """The distribution of the next row.

        Parameters
        ----------
        **row_data
            The new row's ``trials``, ``exposure``, ``se`` or ``X``, if the model has them.

        Returns
        -------
        MixturePredictive
            With SciPy's methods, ``marginal`` and ``given``.
        """
        return predictive_of(self._components, row_data)

    def _contents(self) -> list[Any]:
        return [self.prior, self._data.packed()]

    def _draw(self, shape: tuple[int, int], rng: np.random.Generator) -> "xr.DataTree":
        n = len(self._data)
        counts = 1 + rng.choice(n, shape, p=self._chances / self._chances.sum())
        labels = draw_partitions(self._log_weights, counts.ravel(), rng).reshape(*shape, n)
        shares = np.stack([np.mean(labels == label, axis=-1) for label in range(n)])
        unknowns = {"n_clusters": counts, "entropy": special.entr(shares).sum(axis=0).round(12)}
        unknowns |= self.prior._law.draw_given(n, counts, rng) | {"labels": labels}
        return tree_of(self._family, self._data, posterior=unknowns)

    def _by_row(self, tail: float) -> ByRow:
        clusters = family_of(self._components.posteriors()).named(self._data.columns)
        chances, sizes = np.append(0, self._is_cluster), subset_sizes(len(self._data))
        return rows_of_subsets(clusters, chances, sizes, tail)

    def __repr__(self) -> str:
        return f"Exact posterior of {self.prior!r}, given {len(self._data)} rows"


def mean_entropy(exact: ExactMixture) -> float:
    """The posterior mean of the entropy of the clusters' shares."""
    n = len(exact._data)
    return float(exact._is_cluster @ special.entr(subset_sizes(n)[1:] / n))


def log_predictive(exact: ExactMixture, data: Observations) -> Floats:
    """The next row's log density at each of these rows, given its row data."""
    return exact._components.log_density(data.packed())


def _refuse_above(limit: int, data: Observations) -> None:
    if len(data) > limit:
        columns = f" in {data.width} columns" * (limit < MOST_ROWS)
        raise ValueError(
            f"The exact posterior sums over every partition, so its limit{columns} is {limit} "
            f"rows, and there are {len(data):,}. Use fit_mixture(y, prior) instead."
        )
