"""The mixture priors whose rows are exchangeable."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from scipy import stats

from .._core.arguments import positive
from .._core.types import Data, Distribution
from ..families.contract import family_of
from ..families.gamma import Gamma, positive_or_gamma
from ..process.concentration import UnknownConcentration
from ..process.finite import FiniteMixture, read_components
from ..process.partitions import KnownConcentration, PartitionLaw
from ..process.restaurant import ChineseRestaurant
from .prior import MixturePrior, adapted, require_plain

if TYPE_CHECKING:
    from .exact.posterior import ExactMixture


class _Exchangeable(MixturePrior):
    def update(self, y: Data, **row_data: Data) -> "ExactMixture | Self":
        """The exact posterior, by a sum over all partitions of the rows.

        The prior must have ``learn_base=False`` and ``resolution=None``. For any other prior, or
        more rows, use ``fit_mixture``.

        Parameters
        ----------
        y : array-like
            The data, with at most 20 rows.
        **row_data
            The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the base has them. Pass
            ``missing="impute"`` to sum out missing values in ``y``.

        Returns
        -------
        ExactMixture
            The posterior. With no rows, the prior itself is returned.
        """
        require_plain(self, "The exact posterior")
        prior = adapted(self, row_data)
        data = family_of(prior.base).read(y, **row_data)
        if len(data) == 0:
            return self
        from .exact.posterior import ExactMixture  # loads Numba

        return ExactMixture(prior, data)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DPMixture(_Exchangeable):
    """The prior of a Dirichlet process mixture, whose number of clusters grows with the data.

    G ~ DP(concentration, base). Each row has parameters θᵢ ~ G, and its value follows the base's
    likelihood given θᵢ. Rows with the same θ form a cluster.

    Parameters
    ----------
    concentration : float or Gamma
        The larger it is, the more clusters there are. A ``Gamma`` makes it an unknown with that
        prior.
    base : conjugate prior
        The prior of each cluster's parameters, such as a ``NormalGamma``.
    learn_base : bool
        Make the base's ``kappa`` and scale unknowns, with the base's values as their prior means.
    resolution : float, array-like or dict, optional
        The step to which the data were rounded: one number, or one for each column, with 0 for
        none.
    kinds : mapping, optional
        Each column's kind by name, as ``for_data`` sets it. ``base`` and ``resolution`` then
        describe the columns' latent values.
    join_fragments : bool
        Have a fit's ``partition`` report groups, each of which may take several clusters, rather
        than the clusters themselves. It does not change the posterior.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=1, noise_sd=0.1))
    >>> print(prior.n_clusters(9).mean().round(2))
    2.83
    >>> parameters, y = prior.simulate(9, random_seed=1)
    >>> exact = prior.update([-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78])
    >>> exact.n_clusters().pmf([3, 4, 5]).round(4)
    array([0.0639, 0.4923, 0.3582])
    """

    concentration: float | Gamma

    _defaults: ClassVar = {"concentration": Gamma(shape=1, rate=1)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(concentration=positive_or_gamma("concentration", self.concentration))

    @property
    def _law(self) -> PartitionLaw:
        return _restaurant_law(self.concentration, 0.0)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PitmanYorMixture(_Exchangeable):
    """A mixture prior that expects more small clusters than a ``DPMixture`` does.

    With k clusters so far, the next row joins a cluster of s rows with weight s − discount, or
    opens a new one with weight concentration + k × discount.

    Parameters
    ----------
    concentration : float or Gamma
        The larger it is, the more clusters there are. A ``Gamma`` makes it an unknown with that
        prior.
    discount : float
        At least 0, and below 1. Among n rows, the number of clusters grows as n to this power. A
        discount of 0 gives the Dirichlet process.
    base : conjugate prior
        The prior of each cluster's parameters, such as a ``NormalGamma``.
    learn_base, resolution, kinds, join_fragments
        As for a ``DPMixture``.

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.PitmanYorMixture.for_data(eb.datasets.galaxies(), concentration=1, discount=0.5)
    >>> print(prior.n_clusters(82).mean().round(1))
    18.5
    """

    concentration: float | Gamma
    discount: float

    _defaults: ClassVar = {"concentration": Gamma(shape=1, rate=1), "discount": 0.25}

    def __post_init__(self) -> None:
        super().__post_init__()
        known = 1.0 if isinstance(self.concentration, Gamma) else self.concentration
        restaurant = ChineseRestaurant(concentration=known, discount=self.discount)
        self._set(discount=restaurant.discount)
        if not isinstance(self.concentration, Gamma):
            self._set(concentration=restaurant.concentration)

    @property
    def _law(self) -> PartitionLaw:
        return _restaurant_law(self.concentration, self.discount)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixtureOfFiniteMixtures(_Exchangeable):
    """The prior of a mixture with a finite but unknown number of components.

    n_components ~ components, weights ~ Dirichlet(weight_concentration, ...), and each component's
    parameters ~ base. Unlike a ``DPMixture``'s number of clusters, ``n_components`` converges to
    the true number of groups, if each group follows the base's likelihood.

    Parameters
    ----------
    components : SciPy distribution
        The prior of the number of components, on 1, 2, 3 and so on.
    weight_concentration : float
        The larger it is, the more alike the components' weights are.
    base : conjugate prior
        The prior of each cluster's parameters, such as a ``NormalGamma``.
    learn_base, resolution, kinds, join_fragments
        As for a ``DPMixture``.

    Examples
    --------
    >>> import exactbayes as eb
    >>> from scipy import stats
    >>> base = eb.NormalMean(mean=0, sd=5, noise_sd=0.5)
    >>> prior = eb.MixtureOfFiniteMixtures(components=stats.geom(0.5), base=base)
    >>> print(prior.update([-4.1, -3.8, -4.3, 3.9, 4.4, 4.0]).n_components().median())
    2.0
    """

    components: Distribution
    weight_concentration: float = 1.0

    _defaults: ClassVar = {"components": stats.geom(0.3)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            components=read_components(self.components),
            weight_concentration=positive("weight_concentration", self.weight_concentration),
        )

    @property
    def _law(self) -> PartitionLaw:
        return FiniteMixture.of(self.components, self.weight_concentration)


def _restaurant_law(concentration: float | Gamma, discount: float) -> PartitionLaw:
    if isinstance(concentration, Gamma):
        return UnknownConcentration(prior=concentration, discount=discount)
    return KnownConcentration(concentration=concentration, discount=discount)
