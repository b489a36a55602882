"""Mixture priors: a conjugate base for the clusters, and a prior on partitions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special, stats

from .._arguments import one_of, positive, whole
from .._types import Data, Distribution, Seed, Unknowns
from .._value import Value
from ..families.conjugate import Conjugate
from ..families.dirichlet_categorical import DirichletCategorical
from ..families.gamma import Gamma, positive_or_gamma
from ..process.concentration import UnknownConcentration
from ..process.finite import FiniteMixture, read_components
from ..process.partitions import KnownConcentration, PartitionLaw
from ..process.restaurant import ChineseRestaurant
from .defaults import defaults_for
from .hyperpriors import draw_base, learnt_values, require_learnable
from .rounding import read_resolution, round_to

if TYPE_CHECKING:
    from .exact import ExactMixture


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixturePrior(Value, ABC):
    #: The prior of each cluster's parameters.
    base: Conjugate
    #: Put hyperpriors, centred on the base's values, on its ``kappa`` and its scale.
    learn_base: bool = False
    #: The step to which the data were rounded: one number, or one a column, with 0 for none.
    resolution: Any = None

    #: What ``for_data`` gives the fields of the prior on partitions.
    _defaults: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        if not isinstance(self.base, Conjugate) or isinstance(self.base, DirichletCategorical):
            raise TypeError(
                "base must be a conjugate prior for numbers, such as NormalGamma, "
                f"NormalInverseWishart or GammaPoisson; got {self.base!r}."
            )
        self.base._require_proper("use as a mixture's base")
        if one_of("learn_base", self.learn_base, (False, True)):
            require_learnable(self.base)
        self._set(resolution=read_resolution(self.resolution, self.base))

    @property
    @abstractmethod
    def _law(self) -> PartitionLaw: ...

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior on the data's own scale, which learns its base and allows for rounding.

        ``base`` may be a family's class, such as ``GammaPoisson``, whose values are then chosen.
        Pass ``transform``, ``trials`` or ``exposure`` here as you will to ``fit_mixture``.
        """
        return cls(**cls._defaults | defaults_for(y, overrides))

    def update(self, y: Data, **facts: Data) -> "ExactMixture | Self":
        """The exact posterior, by a sum over all partitions of up to 20 rows."""
        self._require_plain("The exact posterior")
        table, rows = self.base._read(y, **facts)
        if len(table) == 0:
            return self
        from .exact import ExactMixture

        return ExactMixture(self, table, rows)

    def log_evidence(self, y: Data, **facts: Data) -> float:
        """log p(y), summed over all partitions of up to 20 rows."""
        posterior = self.update(y, **facts)
        return 0.0 if isinstance(posterior, MixturePrior) else posterior.log_evidence

    def n_clusters(self, n: int) -> Distribution:
        """The prior law of the number of clusters among ``n`` rows, frozen as in SciPy."""
        from .cluster_counts import prior_count

        return prior_count(self._law, whole("n", n))

    def simulate(self, n: int, random_seed: Seed = None, **facts: Data) -> tuple[Unknowns, Any]:
        """``(parameters, y)`` from the joint distribution, with ``n`` observations.

        The parameters are ``labels``, the base's unknowns by cluster, and all that a fit's
        ``idata.posterior`` holds.
        """
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        base = draw_base(self.base, self.resolution, rng) if self.learn_base else self.base
        parameters, labels = self._law.sample(n, rng)
        sizes = np.bincount(labels)
        clusters = base._draw((len(sizes),), rng)
        by_row = {name: values[labels] for name, values in clusters.items()}
        y = base._sample(by_row, base._read_facts(n, **facts), rng)
        parameters |= {
            "labels": labels,
            "n_clusters": len(sizes),
            "entropy": float(special.entr(sizes / max(n, 1)).sum()),
        }
        learnt = learnt_values(base) if self.learn_base else {}
        return parameters | learnt | base._with_derived(clusters), round_to(y, self.resolution)

    def _log_likelihood_of(self, parameters: Unknowns, y: Data, **facts: Data) -> float:
        """With the clusters' shares as weights: what calibration ranks among a fit's draws."""
        rows, shares = self.base._read(y, **facts)[1], np.bincount(parameters["labels"]) / len(y)
        each = self.base._log_likelihood(parameters, rows[:, None]) + np.log(shares)
        return float(special.logsumexp(each, axis=1).sum())

    def _require_plain(self, subject: str) -> None:
        if self.learn_base or self.resolution is not None:
            raise ValueError(
                f"{subject} cannot learn the base or allow for rounding. Use fit_mixture, or make "
                "the prior with learn_base=False and resolution=None."
            )

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        return {name: fields[name] for name in fields if name not in _SHARED} | fields


_SHARED = ("base", "learn_base", "resolution")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DPMixture(MixturePrior):
    """G ~ DP(concentration, base), each row's parameters θᵢ ~ G, and yᵢ given θᵢ as in the base.

    ``concentration`` is a positive number, or a ``Gamma`` prior.

    >>> import exactbayes as eb
    >>> prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=1, noise_sd=0.1))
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
class PitmanYorMixture(MixturePrior):
    """A ``DPMixture`` whose next row joins a cluster of size s with weight s − discount, and opens
    one beside k others with weight concentration + k × discount.

    The number of clusters grows as n^discount, with 0 ≤ discount < 1. A discount of 0 is the DP.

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
class MixtureOfFiniteMixtures(MixturePrior):
    """n_components ~ components, weights ~ Dirichlet(weight_concentration, ...), and each
    component's parameters ~ base.

    ``components`` is a frozen SciPy distribution on 1, 2, .... Unlike the DP's number of clusters,
    ``n_components`` settles on the truth, as long as the groups do follow the base's likelihood.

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
        return FiniteMixture(components=self.components, discount=-self.weight_concentration)


def _restaurant_law(concentration: float | Gamma, discount: float) -> PartitionLaw:
    if isinstance(concentration, Gamma):
        return UnknownConcentration(prior=concentration, discount=discount)
    return KnownConcentration(concentration=concentration, discount=discount)
