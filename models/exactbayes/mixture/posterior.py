"""What every posterior of a mixture offers, exact or fitted."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .._core.arguments import probability
from .._core.observations import Observations
from .._core.posterior import Posterior
from .._core.types import Distribution, Floats
from ..families.contract import Family, family_of
from .answers.rows import ByRow, row_table
from .prior import MixturePrior


class MixturePosterior(Posterior):
    #: The prior that was used.
    prior: MixturePrior
    #: In the user's units.
    _data: Observations

    @abstractmethod
    def n_clusters(self) -> Distribution:
        """The posterior of the number of clusters that the rows occupy.

        Returns
        -------
        frozen SciPy distribution
            With ``pmf``, ``mean``, ``interval`` and the rest.
        """

    @abstractmethod
    def similarity(self) -> Floats:
        """The posterior probability that two rows share a cluster, for every pair.

        Returns
        -------
        numpy.ndarray
            An n × n matrix. There may be at most 5,000 rows.
        """

    def n_components(self) -> Distribution:
        """The posterior of the number of components, whether or not any row occupies them.

        Only a ``MixtureOfFiniteMixtures`` has a finite number.

        Returns
        -------
        frozen SciPy distribution
            With ``pmf``, ``mean``, ``interval`` and the rest.
        """
        marginals = self.marginals()
        if "n_components" not in marginals:
            raise ValueError(
                f"A {type(self.prior).__name__} has infinitely many components. Use n_clusters(), "
                "or a MixtureOfFiniteMixtures."
            )
        return marginals["n_components"]

    def n_clusters_table(self) -> pd.DataFrame:
        """The prior and posterior probabilities of each number of clusters.

        Returns
        -------
        pandas.DataFrame
            With the columns ``prior`` and ``posterior``. It ends a little past the largest number
            that the posterior allows, so ``prior`` may sum to less than one.
        """
        posterior, n = self.n_clusters(), len(self._data)
        most = min(n, int(1.25 * posterior.support()[1]) + 3)
        counts = pd.RangeIndex(1, most + 1, name="n_clusters")
        prior = self._prior_n_clusters(most)
        return pd.DataFrame({"prior": prior, "posterior": posterior.pmf(np.array(counts))}, counts)

    def row_summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each row's own parameters, shrunk towards those of the rows that it resembles.

        Under a ``transform`` or ``bounds``, they are on the transformed scale.

        Parameters
        ----------
        prob : float
            The probability that the interval holds.

        Returns
        -------
        pandas.DataFrame
            On the data's index. Each unknown of the base has four columns, such as ``mu_mean``,
            ``mu_sd``, ``mu_lower`` and ``mu_upper``.

        Examples
        --------
        >>> import exactbayes as eb
        >>> schools = eb.datasets.eight_schools()
        >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=10))
        >>> exact = prior.update(schools["effect"], se=schools["se"])
        >>> exact.row_summary().loc["A"].round().tolist()
        [7.0, 6.0, -3.0, 19.0]
        """
        prob = probability("prob", prob)
        return row_table(self._by_row((1 - prob) / 2), self._family, self._data, prob)

    @abstractmethod
    def _by_row(self, tail: float) -> ByRow: ...

    def _prior_n_clusters(self, most: int) -> Floats:
        return self.prior._law.n_clusters_chances(len(self._data), most)

    @property
    def _modelled(self) -> Observations:
        return self._data

    @property
    def _family(self) -> Family[Any]:
        return family_of(self.prior.base).named(self._data.columns)

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        return self._family.coords[self._family.array_dims(name)[0]]


def modelled_by(posterior: MixturePosterior) -> Observations:
    """Its data on the scale that is modelled."""
    return posterior._modelled


def observations_of(posterior: MixturePosterior) -> Observations:
    """The data that it was given."""
    return posterior._data
