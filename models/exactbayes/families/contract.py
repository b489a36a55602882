"""The contract between a conjugate family and the rest of the package.

A prior such as ``NormalGamma`` is the face that users hold: its hyperparameters, checked. Its
``Family`` holds the mathematics, and declares what the family can do. ``family_of`` finds it.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from .._core.data import Table, column_labels, read_per_row, read_points, read_table
from .._core.labels import Categories
from .._core.observations import Observations, RowData
from .._core.summaries.outliers import is_wild
from .._core.types import Columns, Data, Distribution, Floats, Unknowns
from .._core.value import Value, fields_of, with_fields
from .density_blocks import ColumnBlocks, one_column
from .statistics import Statistics

type Shape = tuple[int, ...]
#: The positions of some columns, and the family that they follow.
type ColumnPart = tuple[list[int], Family[Any]]

_LARGEST_VALUE = 1e150


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Hyperparameters(Value):
    """What a family needs of its prior."""

    #: The names of the data's columns, once known. Named data are matched to them.
    columns: Columns = field(default=None, repr=False)


class Shrinkage(NamedTuple):
    """An unknown's posterior mean as (1 − weight) × the prior's + weight × ``estimate``."""

    unknown: str
    #: The maximum-likelihood estimate.
    estimate: Floats
    weight: Floats


@dataclass(frozen=True)
class Family[P: Hyperparameters](ABC):
    """A prior's mathematics. Subclass it under ``@family_of.register(ThePrior)``.

    One prior may hold a batch of posteriors, such as a mixture's clusters, along a leading axis of
    its hyperparameters. So ``posterior``, ``marginals``, ``draw`` and ``predictive`` broadcast.
    """

    prior: P

    #: The unknowns, each with the names of its own axes.
    unknowns: ClassVar[dict[str, tuple[str, ...]]]
    #: The keywords that may stand beside ``y``.
    row_data_names: ClassVar[tuple[str, ...]] = ()
    #: The one of them that makes it the default base of a mixture.
    chosen_by: ClassVar[str | None] = None
    #: The one of them, if any, to which ``y`` is proportional, as a count is to its exposure.
    scaled_by: ClassVar[str | None] = None
    #: Those of them that are a vector a row, with the name of its axis.
    row_data_dims: ClassVar[dict[str, tuple[str, ...]]] = {}
    multivariate: ClassVar[bool] = False
    discrete: ClassVar[bool] = False
    #: Whether it has compiled clusters, and so may be the base of a mixture.
    mixture_base: ClassVar[bool] = False
    #: The hyperparameters that a mixture may learn.
    learnable: ClassVar[tuple[str, ...]] = ()
    #: Whether a mixture may take its values as rounded to a step.
    takes_rounding: ClassVar[bool] = False
    #: Whether its formulas sum out the gaps in ``y``. Any family can leave out a whole row.
    takes_gaps: ClassVar[bool] = False
    #: What ArviZ calls the axis of the columns of ``y``.
    column_dim: ClassVar[str] = "feature"

    # What a family supplies.

    @abstractmethod
    def statistics(self, data: Observations) -> Statistics:
        """The sufficient statistics of the rows along the first axis."""

    @abstractmethod
    def posterior(self, statistics: Any) -> Self:
        """The conjugate update."""

    @abstractmethod
    def log_evidence(self, data: Observations) -> float:
        """log p(y), with the unknowns integrated out."""

    @abstractmethod
    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        """log p(row | unknowns), broadcasting the leading axes of both."""

    @abstractmethod
    def logpdf(self, unknowns: Unknowns) -> Floats:
        """log p(unknowns)."""

    @abstractmethod
    def marginals(self) -> dict[str, Distribution]: ...

    @abstractmethod
    def predictive(self, **row_data: Any) -> Distribution: ...

    @abstractmethod
    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        """Draws of the unknowns, with ``size`` as their leading axes."""

    @abstractmethod
    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Any:
        """``n`` observations, given one value of the unknowns or one for each."""

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        """A mixture's base supplies this: a row's distribution, for each of a batch of unknowns."""
        raise NotImplementedError

    # What a family may change.

    def predictive_blocks(self, row_data: RowData) -> ColumnBlocks:
        """The next row's distribution, for each of a batch of posteriors."""
        return one_column(self.predictive(**row_data))

    @classmethod
    def default_base(
        cls, kind: Any, y: Table, row_data: dict[str, Data], learnt: bool, given: dict[str, Any]
    ) -> Any:
        """A mixture's base of the class ``kind``, with some hyperparameters ``given``.

        As a rule it is the class's own ``for_data``, on the rows that are known and not wild.
        """
        values, named = y.values[:, 0], {"columns": y.columns} | given
        beside = {name: read_per_row(each, y, name) for name, each in row_data.items()}
        kept = ~np.isnan(values)
        # So that a refusal counts positions among all the rows:
        kind.for_data(np.where(kept, values, 0), **beside, **named)
        kept[kept] = ~is_wild((values / beside.get(cls.scaled_by or "", 1))[kept])
        return kind.for_data(values[kept], **{k: each[kept] for k, each in beside.items()}, **named)

    @property
    def width(self) -> int:
        return 1

    @property
    def proper(self) -> bool:
        return True

    @property
    def coords(self) -> dict[str, list[Hashable]]:
        labels = column_labels(self.prior.columns, self.width)
        if self.prior.columns is not None:
            labels = [str(label) for label in labels]
        return {dim: labels for dims in self.unknowns.values() for dim in dims}

    @property
    def categories(self) -> Categories:
        return {}

    @property
    def measured(self) -> NDArray[np.bool_]:
        """Which columns are continuous, rather than counts or categories."""
        return np.full(self.width, not self.discrete)

    @property
    def ordered(self) -> bool:
        """Whether its values are numbers, and so have a CDF and a mean."""
        return True

    @property
    def parts(self) -> list[ColumnPart]:
        """Its blocks of columns, which are independent of each other."""
        return [(list(range(self.width)), self)]

    def with_parts(self, families: "Sequence[Family[Any]]") -> "Family[Any]":
        return families[0]

    def split(self, named: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Unknowns or hyperparameters by part, under each part's own names."""
        return [dict(named)]

    def joined(self, by_part: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The inverse of ``split``."""
        return dict(by_part[0])

    def possible(self, data: Observations) -> NDArray[np.bool_]:
        """Which rows have any density. A gap rules nothing out."""
        inside = np.isfinite(data.y)
        if self.discrete:
            lowest, highest = self.predictive(**data.row_data).support()
            counts = data.y[..., 0]
            inside[..., 0] &= (counts >= lowest) & (counts <= highest) & (counts == np.rint(counts))
        return np.all(inside | data.gaps, axis=-1)

    def read(self, y: Data, **row_data: Data) -> Observations:
        """Users' data, checked, with ``missing`` among the keywords. Row data are added here."""
        missing = row_data.pop("missing", None)
        self.refuse_other_row_data(row_data)
        table = read_table(
            y,
            width=self.width,
            columns=self.prior.columns,
            categories=self.categories,
            missing=missing,
        )
        if (largest := np.nanmax(np.abs(table.values), initial=0)) > _LARGEST_VALUE:
            raise ValueError(
                f"y reaches {largest:g}, and squares overflow beyond {_LARGEST_VALUE:g}. "
                "Rescale it or, if that value marks a gap, drop its row."
            )
        return Observations.of(table)

    def adapted(self, row_data: Mapping[str, Data]) -> Self:
        """The family that reads these row data, where they decide something, such as its size."""
        return self

    def tidy_row_data(self, row_data: Mapping[str, Data]) -> dict[str, Data]:
        """New rows' data, in a form that has no axes if it serves every row."""
        self.refuse_other_row_data(dict(row_data))
        return dict(row_data)

    def decode(self, y: Any) -> Any:
        """Values of ``y`` as users write them, where ``read`` turned them into codes."""
        return y

    def select(self, positions: list[int]) -> Self:
        """The family that some of the columns follow."""
        return self

    def elementwise(self) -> "Family[Any]":
        """A family with the same marginals, whose statistics hold no matrix."""
        return self

    def shrinkage(self, statistics: Any) -> Shrinkage | None:
        return None

    # What follows.

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self.unknowns | {"sigma": self.unknowns.get("precision", ())}

    def with_derived(self, unknowns: Unknowns) -> Unknowns:
        if "precision" in unknowns:
            return unknowns | {"sigma": unknowns["precision"] ** -0.5}
        return unknowns

    @classmethod
    def squeeze(cls, values: Any) -> Any:
        """Without the axis of the columns, unless the family is multivariate."""
        return values if cls.multivariate else values[..., 0]

    def read_row_data(self, n: int, **row_data: Data) -> RowData:
        """The checked row data of ``n`` rows whose ``y`` is not known."""
        self.refuse_other_row_data(row_data)
        if not self.row_data_names:
            return {}
        return self.read(np.zeros((n, self.width)), **row_data).row_data

    def read_points(
        self, x: Data, name: str = "x", missing: str | None = None
    ) -> tuple[Floats, Shape]:
        """Where a density is asked for, with labels as codes, and the shape of the answer."""
        columns, categories = self.prior.columns, self.categories
        return read_points(x, self.width, columns, name, categories=categories, missing=missing)

    def informative(self, data: Observations) -> Observations:
        """Without the rows that are all gaps. Other gaps must be ones that the formulas sum out."""
        gaps = data.gaps
        if not gaps.any():
            return data
        empty = gaps.all(axis=1)
        if not self.takes_gaps and (partial := gaps.any(axis=1) & ~empty).any():
            raise ValueError(
                f"{type(self.prior).__name__} cannot take data with gaps in only some of its "
                f"columns, as at position {partial.argmax()}: there is then no closed form. Use "
                "fit_mixture, or DiagonalNormalGamma for independent columns."
            )
        return data[~empty]

    def updated(self, data: Observations) -> Self:
        data = self.informative(data)
        return self.posterior(self.statistics(data)) if len(data) else self

    def evidence_of(self, data: Observations) -> float:
        """``log_evidence``, also of no rows, or of rows with gaps."""
        data = self.informative(data)
        return float(self.log_evidence(data)) if len(data) else 0.0

    def arrays(self) -> dict[str, Any]:
        """Every hyperparameter, by name."""
        return self.joined([fields_of(family.prior) for _, family in self.parts])

    def with_arrays(self, arrays: Mapping[str, Any]) -> Self:
        pairs = zip(self.parts, self.split(arrays), strict=True)
        return cast(Self, self.with_parts([family.replace(**own) for (_, family), own in pairs]))

    def array_dims(self, name: str) -> tuple[str, ...]:
        """The names of a hyperparameter's own axes, as far as it has any."""
        return "feature", "feature_bis"

    def replace(self, **fields: Any) -> Self:
        return type(self)(with_fields(self.prior, **fields))

    def named(self, columns: Columns) -> Self:
        return self.replace(columns=columns)

    def take(self, index: Any) -> Self:
        """Some of a batch of posteriors."""
        return self.with_arrays({name: each[index] for name, each in self.arrays().items()})

    def require_proper(self, wanted: str) -> None:
        if not self.proper:
            raise ValueError(
                f"{self.prior!r} is improper, so it has no {wanted}. "
                "Update it with at least two different values first."
            )

    def refuse_other_row_data(self, row_data: dict[str, Data]) -> None:
        for name in row_data.keys() - self.row_data_names:
            raise TypeError(f"{type(self.prior).__name__} takes no keyword {name!r}.")


@singledispatch
def family_of(prior: Any) -> Family[Any]:
    """The mathematics of a conjugate prior, or of any subclass of one."""
    raise TypeError(f"A conjugate prior, such as NormalGamma, is needed; got {prior!r}.")


def family_type(kind: type[Hyperparameters]) -> type[Family[Any]]:
    """What the priors of a class can do, before there is one."""
    return cast(type[Family[Any]], family_of.dispatch(kind))


def choosing_row_data() -> dict[str, type]:
    """The class of base that each keyword of row data asks for. Of two, the first registered."""
    kinds = [kind for kind in family_of.registry if kind is not object]
    return {name: kind for kind in reversed(kinds) if (name := family_type(kind).chosen_by)}
