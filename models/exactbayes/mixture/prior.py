"""What every mixture prior has: a conjugate base for the clusters, and a prior on partitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from .._core.arguments import one_of, whole
from .._core.observations import Observations
from .._core.types import Data, Distribution, Ints, Seed, Unknowns
from .._core.value import Value, with_fields
from ..families.conjugate import Conjugate
from ..families.contract import Family, family_of
from ..process.partitions import PartitionLaw
from .cells.coding import Coding
from .cells.kinds import Kinds
from .defaults import defaults_for
from .hyperpriors import draw_base, learnt_values, require_learnable
from .rounding import read_resolution, round_to
from .transforms import Transform


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixturePrior(Value, ABC):
    #: The prior of each cluster's parameters.
    base: Conjugate
    #: Put hyperpriors, centred on the base's values, on its ``kappa`` and its scale.
    learn_base: bool = False
    #: The step to which the data were rounded: one number, or one a column, with 0 for none.
    resolution: Any = None
    #: Each column's kind, as ``for_data`` found it. The base is then for the latent columns.
    kinds: Kinds | None = None
    #: Have a fit's ``partition`` report groups rather than clusters. The posterior is the same.
    join_fragments: bool = False

    #: What ``for_data`` gives the fields of the prior on partitions.
    _defaults: ClassVar[dict[str, Any]]
    #: The public name of the class that holds a fit with this prior.
    _fit_name: ClassVar[str] = "MixtureFit"

    def __post_init__(self) -> None:
        if not isinstance(self.base, Conjugate) or not family_of(self.base).mixture_base:
            raise TypeError(
                "base must be a conjugate prior, such as NormalGamma, NormalInverseWishart or "
                f"GammaPoisson, under which every value is possible; got {self.base!r}."
            )
        family_of(self.base).require_proper("use as a mixture's base")
        one_of("join_fragments", self.join_fragments, (False, True))
        if one_of("learn_base", self.learn_base, (False, True)):
            require_learnable(self.base)
        if self.kinds is not None:
            _require_suitable(self.kinds, self.base)
        self._set(resolution=read_resolution(self.resolution, self.base))

    @property
    @abstractmethod
    def _law(self) -> PartitionLaw: ...

    @property
    def _law_of_draws(self) -> PartitionLaw:
        """That by which a fit's draws open new clusters."""
        return self._law

    @classmethod
    def for_data(cls, y: Data, **overrides: Any) -> Self:
        """A weak prior on the data's own scale, which learns its base and allows for rounding.

        It recognises each column's kind, such as a count or a category. Within a cluster, the
        columns' latent values are jointly Normal.

        Parameters
        ----------
        y : array-like or pandas.DataFrame
            The data. Rows are observations.
        **overrides
            Any field of the prior or of its base, such as ``concentration`` or ``kappa``. ``base``
            may be a family's class, such as ``GammaPoisson``, whose values are then chosen for you.
            ``kinds`` is as for ``fit_mixture``. Also pass any ``missing``, ``censored``,
            ``transform``, ``bounds`` or row data that you will pass to that.

        Returns
        -------
        Self
            The prior.
        """
        return cls(**cls._defaults | defaults_for(y, overrides))

    @abstractmethod
    def update(self, y: Data, **row_data: Data) -> Any:
        """The exact posterior, or the prior itself if there are no rows."""

    def log_evidence(self, y: Data, **row_data: Data) -> float:
        """The log marginal likelihood, log p(y), summed over all partitions of the rows.

        Parameters
        ----------
        y : array-like
            The data, with at most 20 rows.
        **row_data
            As for ``update``.

        Returns
        -------
        float
            The larger it is, the better the prior predicted the data.
        """
        posterior = self.update(y, **row_data)
        return 0.0 if isinstance(posterior, MixturePrior) else posterior.log_evidence

    def n_clusters(self, n: int) -> Distribution:
        """The prior distribution of the number of clusters.

        Parameters
        ----------
        n : int
            The number of rows.

        Returns
        -------
        frozen SciPy distribution
            With ``pmf``, ``mean``, ``interval`` and the rest.
        """
        return self._law.n_clusters(whole("n", n))

    def simulate(self, n: int, random_seed: Seed = None, **row_data: Data) -> tuple[Unknowns, Any]:
        """Draw a partition and its clusters' parameters from the prior, and then a data set.

        Parameters
        ----------
        n : int
            The number of rows.
        random_seed : int or numpy.random.Generator, optional
            Makes the result repeatable.
        **row_data
            The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the base has them.

        Returns
        -------
        tuple
            ``(parameters, y)``. The dict ``parameters`` has each row's cluster in ``labels``, the
            base's unknowns for each cluster, and all that a fit's ``idata.posterior`` holds.
        """
        n, rng = whole("n", n, minimum=0), np.random.default_rng(random_seed)
        return self._simulate(n, lambda: self._law.sample(n, rng), rng, row_data)

    def _simulate(
        self,
        n: int,
        seat: Callable[[], tuple[Unknowns, Ints]],
        rng: np.random.Generator,
        row_data: dict[str, Data],
    ) -> tuple[Unknowns, Any]:
        base = adapted(self, row_data).base
        base = draw_base(base, self.resolution, rng) if self.learn_base else base
        parameters, labels = seat()
        sizes = np.bincount(labels)
        family = family_of(base)
        clusters = family.draw((len(sizes),), rng)
        by_row = {name: values[labels] for name, values in clusters.items()}
        coding = Coding.of(self.kinds or family, self.resolution)
        z = coding.sampled(family, by_row, n, family.read_row_data(n, **row_data), rng)
        parameters |= {
            "labels": labels,
            "n_clusters": len(sizes),
            "entropy": float(special.entr(sizes / max(n, 1)).sum()),
        }
        learnt = learnt_values(base) if self.learn_base else {}
        y = round_to(coding.values(z), coding.steps)
        y = coding.decoded(y if coding.table.multivariate else y[:, 0])
        return parameters | learnt | family.with_derived(clusters), y

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        for name in ("kinds", "join_fragments"):
            if not fields[name]:
                del fields[name]
        return {name: fields[name] for name in fields if name not in _SHARED} | fields


_SHARED = ("base", "learn_base", "resolution", "kinds", "join_fragments")


def _require_suitable(kinds: Any, base: Conjugate) -> None:
    if not isinstance(kinds, Kinds):
        raise TypeError(
            "A prior's kinds come from its data. Pass them to for_data or to fit_mixture, as in "
            "DPMixture.for_data(y, kinds={...})."
        )
    if (width := Coding.of(kinds).base_width) != family_of(base).width:
        raise ValueError(
            f"These kinds have {width} latent column(s), and base has {family_of(base).width}. "
            "For a base that describes the table's own columns, leave kinds out."
        )


def base_family(prior: MixturePrior, data: Observations) -> Family[Any]:
    """The base's, for the latent columns of these data."""
    family = family_of(prior.base)
    if prior.kinds is not None and not Coding.of(prior.kinds).keeps_columns:
        return family
    return family.named(data.columns)


def reader_of(prior: MixturePrior) -> Family[Any]:
    """The family that reads the user's rows."""
    return family_of(prior.base) if prior.kinds is None else Coding.of(prior.kinds).table


def coding_of(prior: MixturePrior, data: Observations, transform: Transform | None) -> Coding:
    coding = Coding.of(prior.kinds or family_of(prior.base), prior.resolution, transform)
    return replace(coding, table=coding.table.named(data.columns))


def partition_law(prior: MixturePrior) -> PartitionLaw:
    return prior._law


def adapted[P: MixturePrior](prior: P, row_data: dict[str, Data]) -> P:
    """With a base that reads these row data, such as a regression that knows the names in ``X``."""
    base = family_of(prior.base).adapted(row_data).prior
    return prior if base is prior.base else with_fields(prior, base=base)


def require_plain(prior: MixturePrior, subject: str) -> None:
    is_coded = prior.kinds is not None and not Coding.of(prior.kinds).is_plain
    if prior.learn_base or prior.resolution is not None or is_coded:
        raise ValueError(
            f"{subject} cannot learn the base or allow for rounding. Use fit_mixture, or make "
            "the prior by for_data, with learn_base=False and resolution=None."
        )
