"""What every posterior of a mixture offers, exact or fitted."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._data import Table
from .._posterior import Posterior
from .._types import Distribution, Floats

if TYPE_CHECKING:
    from .priors import MixturePrior


class MixturePosterior(Posterior):
    #: The prior that was used.
    prior: "MixturePrior"
    _table: Table
    #: The data as the base's formulas see them: transformed, and with the facts about each row.
    _rows: Floats

    @abstractmethod
    def n_clusters(self) -> Distribution:
        """The number of clusters that the rows occupy, as a frozen SciPy distribution."""

    @abstractmethod
    def similarity(self) -> Floats:
        """The n × n probabilities that two rows share a cluster."""

    def n_components(self) -> Distribution:
        """For a ``MixtureOfFiniteMixtures``: the number of components, occupied or not."""
        marginals = self.marginals()
        if "n_components" not in marginals:
            raise ValueError(
                f"A {type(self.prior).__name__} has infinitely many components. Use n_clusters(), "
                "or a MixtureOfFiniteMixtures."
            )
        return marginals["n_components"]

    def n_clusters_table(self) -> pd.DataFrame:
        """The prior and posterior probabilities of each number of clusters.

        It ends a little past the posterior's last weight, so the prior may have more.
        """
        from .cluster_counts import prior_chances

        posterior, n = self.n_clusters(), len(self._table)
        most = min(n, int(1.25 * posterior.support()[1]) + 3)
        counts = pd.RangeIndex(1, most + 1, name="n_clusters")
        prior = prior_chances(self.prior._law, n, most)
        return pd.DataFrame({"prior": prior, "posterior": posterior.pmf(np.array(counts))}, counts)

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        return self.prior.base._replace(columns=self._table.columns)._coords()["feature"]
