"""The hierarchical Dirichlet process mixture, as users state it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..._core.arguments import whole
from ..._core.types import Data, Distribution, Seed, Unknowns
from ...families.contract import family_of
from ...families.gamma import Gamma, positive_or_gamma
from ...process.franchise import Franchise
from ...process.partitions import PartitionLaw
from ..prior import MixturePrior, adapted, require_plain
from ..priors import DPMixture
from .groups import Groups

if TYPE_CHECKING:
    from .exact import ExactHierarchicalMixture


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HierarchicalDPMixture(MixturePrior):
    """The prior of known groups that share clusters, each group in its own proportions.

    G₀ ~ DP(top_concentration, base), and each group has Gⱼ ~ DP(concentration, G₀), from which its
    rows draw their parameters. Wherever you pass ``y``, pass each row's group as ``groups=``.

    Parameters
    ----------
    concentration : float or Gamma
        How alike the groups' weights are. Near zero each group keeps to one cluster, and a very
        large value pools all the groups. A ``Gamma`` makes it an unknown with that prior.
    top_concentration : float or Gamma
        The larger it is, the more clusters there are in all.
    base : conjugate prior
        The prior of each cluster's parameters, such as a ``NormalGamma``.
    learn_base, resolution, kinds, join_fragments
        As for a ``DPMixture``.

    Examples
    --------
    >>> import exactbayes as eb
    >>> base = eb.NormalMean(mean=0, sd=5, noise_sd=0.5)
    >>> prior = eb.HierarchicalDPMixture(concentration=1, top_concentration=1, base=base)
    >>> exact = prior.update([-4.1, -3.8, -4.3, 3.9, 4.4, -4.0], groups=list("aaabbb"))
    >>> [exact.predictive(group=group).sf(0).round(2).item() for group in ("a", "b", None)]
    [0.09, 0.59, 0.36]
    """

    concentration: float | Gamma
    top_concentration: float | Gamma

    # Groups may well be nearly alike, which takes a large concentration.
    _defaults: ClassVar = {
        "concentration": Gamma(shape=1, rate=0.1),
        "top_concentration": Gamma(shape=1, rate=1),
    }

    _fit_name = "HierarchicalFit"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self._defaults:
            self._set(**{name: positive_or_gamma(name, getattr(self, name))})

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior, with the base of ``DPMixture.for_data`` and both concentrations unknown.

        Parameters
        ----------
        y : array-like or pandas.DataFrame
            The rows of all the groups.
        **overrides
            As for ``DPMixture.for_data``. ``groups`` may be among them, and changes nothing.

        Returns
        -------
        Self
            The prior.
        """
        overrides.pop("groups", None)
        return super().for_data(y, **overrides)

    def update(
        self, y: Data, *, groups: Data = None, **row_data: Data
    ) -> "ExactHierarchicalMixture | Self":
        """The exact posterior, by a sum over all partitions of the rows.

        The prior must have ``learn_base=False`` and ``resolution=None``.

        Parameters
        ----------
        y : array-like
            The data, with at most 10 rows.
        groups : array-like
            Each row's group, as a label of any kind.
        **row_data
            The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the base has them.

        Returns
        -------
        ExactHierarchicalMixture
            The posterior. With no rows, the prior itself is returned.
        """
        require_plain(self, "The exact posterior")
        prior = adapted(self, row_data)
        data = family_of(prior.base).read(y, **row_data)
        read = Groups.read(groups, data.table)
        if len(data) == 0:
            return self
        from .exact import ExactHierarchicalMixture  # loads Numba

        return ExactHierarchicalMixture(prior, franchise_of(prior), data, read)

    def log_evidence(self, y: Data, *, groups: Data = None, **row_data: Data) -> float:
        """The log marginal likelihood, log p(y), summed over all partitions of the rows.

        Parameters
        ----------
        y : array-like
            The data, with at most 10 rows.
        groups : array-like
            Each row's group, as a label of any kind.
        **row_data
            The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the base has them.

        Returns
        -------
        float
            The larger it is, the better the prior predicted the data.
        """
        return super().log_evidence(y, groups=groups, **row_data)

    def n_clusters(self, n: int, *, groups: Data = None) -> Distribution:
        """The prior distribution of the number of clusters.

        It is estimated from simulations: 200,000 for up to 100 rows, and fewer for more.

        Parameters
        ----------
        n : int
            The number of rows.
        groups : array-like
            Each row's group, as a label of any kind.

        Returns
        -------
        frozen SciPy distribution
            With ``pmf``, ``mean``, ``interval`` and the rest.
        """
        return franchise_of(self).n_clusters(Groups.read(groups, whole("n", n)).sizes)

    def simulate(
        self, n: int, random_seed: Seed = None, *, groups: Data = None, **row_data: Data
    ) -> tuple[Unknowns, Any]:
        """Draw a partition and its clusters' parameters from the prior, and then a data set.

        Parameters
        ----------
        n : int
            The number of rows.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.
        groups : array-like
            Each row's group, as a label of any kind.
        **row_data
            The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the base has them.

        Returns
        -------
        tuple
            ``(parameters, y)``, as from ``DPMixture.simulate``.
        """
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        codes = Groups.read(groups, n).codes
        return self._simulate(n, lambda: franchise_of(self).sample(codes, rng), rng, row_data)

    @property
    def _law(self) -> PartitionLaw:
        raise TypeError(
            "A HierarchicalDPMixture needs each row's group, which this cannot take. Use "
            "fit_mixture(y, prior, groups=...), or a DPMixture."
        )

    @property
    def _law_of_draws(self) -> PartitionLaw:
        return pooled(self)._law


def franchise_of(prior: HierarchicalDPMixture) -> Franchise:
    return Franchise(prior.concentration, prior.top_concentration)


def pooled(prior: HierarchicalDPMixture) -> DPMixture:
    """The top level alone: the model in which all the groups are alike."""
    return DPMixture(
        concentration=prior.top_concentration,
        base=prior.base,
        learn_base=prior.learn_base,
        resolution=prior.resolution,
        kinds=prior.kinds,
    )
