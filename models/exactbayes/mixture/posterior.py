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
from ..families.contract import Family
from ..families.general_location import without_dummies_in
from .answers.rows import ByRow, row_table
from .cells.rows import FittedRows
from .prior import MixturePrior, base_family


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

        They describe the latent columns, so under a ``transform`` they are on its scale.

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
        >>> fit = eb.fit_mixture(schools["effect"], prior, se=schools["se"], random_seed=1)
        >>> round(fit.row_summary().loc["A", "mu_mean"])
        7
        """
        prob = probability("prob", prob)
        rows, by_row = FittedRows.around(self._data), self._by_row((1 - prob) / 2)
        by_row = {name: rows.for_every_row(each, axis=1) for name, each in by_row.items()}
        return row_table(by_row, self._family, rows.as_given, prob)

    @abstractmethod
    def _by_row(self, tail: float) -> ByRow: ...

    def _prior_n_clusters(self, most: int) -> Floats:
        return self.prior._law.n_clusters_chances(len(self._data), most)

    @property
    def _modelled(self) -> Observations:
        return self._data

    @property
    def _family(self) -> Family[Any]:
        return without_dummies_in(base_family(self.prior, self._data))

    def _element_labels(self, name: str, size: int) -> list[Hashable]:
        return self._family.coords[self._family.array_dims(name)[0]]


def modelled_by(posterior: MixturePosterior) -> Observations:
    """Its data on the latent scale."""
    rows = FittedRows.around(posterior._data)
    return posterior._modelled if rows.copy_of is None else posterior._modelled[rows.copy_of]


def observations_of(posterior: MixturePosterior) -> Observations:
    """The data that it was given."""
    return FittedRows.around(posterior._data).as_given
