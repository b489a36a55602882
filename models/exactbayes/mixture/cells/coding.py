"""A whole table's way to its latent values and back. The fit and every answer go through it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._core.labels import are_numbers
from ..._core.observations import Observations, RowData
from ..._core.types import Floats, Unknowns
from ..._core.value import with_fields
from ...families.conjugate import Conjugate
from ...families.contract import Family, family_of
from ...families.diagonal_normal_gamma import DiagonalNormalGamma
from ...families.dirichlet_categorical import DirichletCategorical
from ...families.independent.prior import Independent, key_of
from ...families.normal_gamma import NormalGamma
from ..transforms import Transform
from .intervals import Intervals, first_values
from .kinds import Count, Hurdle, Kind, Kinds, Label, Measurement, is_discrete_kind
from .label_tables import LabelTable
from .links import LinkFunction


@dataclass(frozen=True, eq=False)
class Coding:
    """``y`` and ``z`` have the table's and the latent columns along their last axis."""

    #: Reads the user's rows, and knows their names and labels. Without kinds it is the base's.
    table: Family[Any]
    kinds: tuple[Kind, ...]
    tables: tuple[LabelTable, ...]
    #: The number of latent columns. It stays as it is when some columns are selected.
    width: int
    #: Whether the kinds are a default prior's, rather than those that its base implies.
    recognised: bool = False
    #: The user's own transform and bounds, for headings.
    transform: Transform | None = None

    @classmethod
    def of(
        cls, source: Family[Any] | Kinds, resolution: Any = None, transform: Transform | None = None
    ) -> Self:
        """From a prior's kinds, or from its base if it has none."""
        if isinstance(source, Kinds):
            width = 1 + max(each for kind in source.columns for each in kind.at)
            coding = cls(_reader(source), source.columns, source.tables, width, True, transform)
        else:
            coding = cls(source, _implied_by(source), (), source.width, False, transform)
        steps = np.full(coding.base_width, 0 if resolution is None else resolution, dtype=float)
        links = (transform or Transform.none(len(coding.kinds))).link
        kinds = (_bound(kind, steps, links(at)) for at, kind in enumerate(coding.kinds))
        return replace(coding, kinds=tuple(kinds))

    @property
    def base_width(self) -> int:
        """The latent columns, but for the labels in tables."""
        return self.width - sum(len(table.members) for table in self.tables)

    @property
    def is_plain(self) -> bool:
        """Whether the latent values are just the table's."""
        as_they_are = (_is_as_it_is(kind) for kind in self.kinds)
        return all(as_they_are) and self.keeps_columns

    @property
    def keeps_columns(self) -> bool:
        """Whether each column has one latent one, in its own place."""
        return [kind.at for kind in self.kinds] == [(at,) for at in range(self.width)]

    @property
    def discrete(self) -> Any:
        """By column: whether each value has a probability, rather than a density."""
        return np.array([type(kind) is Kind or is_discrete_kind(kind) for kind in self.kinds])

    @property
    def measured(self) -> Any:
        return np.array([isinstance(kind, Measurement) for kind in self.kinds])

    @property
    def steps(self) -> Floats:
        """By column of the table."""
        return np.array(
            [getattr(getattr(kind, "amount", kind), "step", 0.0) for kind in self.kinds]
        )

    def latent_columns(self, positions: list[int] | None = None) -> list[int]:
        kinds = self.kinds if positions is None else [self.kinds[at] for at in positions]
        return list(dict.fromkeys(each for kind in kinds for each in kind.at))

    def base_columns(self, positions: list[int]) -> list[int]:
        """All that an answer about these columns needs of the base."""
        hidden = [each for table in self.tables for each in (*table.dummies, table.at)]
        return sorted(
            {*hidden, *(at for at in self.latent_columns(positions) if at < self.base_width)}
        )

    def select(self, positions: list[int]) -> Self:
        kinds = tuple(self.kinds[at] for at in positions)
        transform = self.transform and self.transform.select(positions)
        return replace(self, table=self.table.select(positions), kinds=kinds, transform=transform)

    def compacted(self) -> Self:
        """For a base that has only the ``latent_columns``. There must be no tables."""
        places = {each: place for place, each in enumerate(self.latent_columns())}
        return replace(self, kinds=tuple(k.moved(places) for k in self.kinds), width=len(places))

    def intervals(self, y: Floats, censoring: Floats | None = None) -> Intervals:
        """``censoring`` has the shape (row, column, 2): a true value's ends, or else NaN."""
        point, lower, upper = np.full((3, len(y), self.width), np.nan)
        for column, kind in enumerate(self.kinds):
            own, at = kind.intervals(y[:, column]), list(kind.at)
            if censoring is not None and isinstance(kind, Measurement | Count):
                ends = censoring[:, column]
                own = own.where(np.isnan(ends[:, :1]), kind.censored(*ends.T))
            point[:, at], lower[:, at], upper[:, at] = own.parts
        return Intervals(point, lower, upper, self.tables)

    def sampled(
        self,
        base: Family[Any],
        unknowns: Unknowns,
        n: int,
        row_data: RowData,
        rng: np.random.Generator,
    ) -> Floats:
        """Latent rows, each from its own value of the base's unknowns."""
        z = np.empty((n, self.width))
        z[:, : base.width] = np.reshape(base.sample(unknowns, n, row_data, rng), (n, base.width))
        dummies = np.full((n, sum(len(table.dummies) for table in self.tables)), np.nan)
        for table in self.tables:
            cells = z[:, table.at].astype(int)
            z[:, list(table.members)], dummies[:, list(table.dummies)] = (
                a[cells] for a in table.arrays
            )
        if count := dummies.shape[1]:  # the numbers were drawn beside dummies that are Normal
            cov = unknowns["cov"][..., :count]
            slopes = np.linalg.solve(cov[:, :count], (dummies - z[:, :count])[..., None])
            z[:, : cov.shape[1]] += (cov @ slopes)[..., 0]
        return z

    def values(self, z: Floats) -> Floats:
        if self.is_plain:
            return z
        return np.stack([kind.values(z[..., list(kind.at)]) for kind in self.kinds], axis=-1)

    def decoded(self, y: Any) -> Any:
        """As users write them. One column has no axis of its own."""
        labels = self.table.categories.get(0)
        if self.table.multivariate or not self.discrete.all():
            return self.table.decode(y)
        y = self.table.decode(np.asarray(y).astype(int)[()])
        is_graded = self.kinds[0].name == "ordinal" and are_numbers(labels or ())
        return np.array(np.asarray(y).tolist())[()] if is_graded else y

    def recorded(self, y: Floats, seen: Floats) -> Floats:
        """True values, rounded as those ``seen`` were."""
        pairs = enumerate(self.kinds)
        return np.stack([kind.recorded(y[..., at], seen[:, at]) for at, kind in pairs], axis=-1)

    def log_jacobians(self, y: Floats, rounded: bool = False) -> Floats:
        return np.sum([k.log_jacobians(y[:, at], rounded) for at, k in enumerate(self.kinds)], 0)

    def describe(self) -> str:
        return self.transform.describe() if self.transform else ""


def latent_rows(data: Observations, intervals: Intervals, base: Family[Any]) -> Observations:
    """The rows as ``base`` takes them, at their first values."""
    shared = data.row_data, base.prior.columns, data.row_labels, data.indexed
    return Observations(first_values(intervals)[:, : base.width], *shared, base.categories)


def _is_as_it_is(kind: Kind) -> bool:
    return type(kind) in (Kind, Label) or (isinstance(kind, Measurement) and not kind.link)


def _implied_by(base: Family[Any]) -> tuple[Kind, ...]:
    return tuple(
        Measurement(name="real", at=(at,))
        if measured
        else Kind(name="category" if at in base.categories else "count", at=(at,))
        for at, measured in enumerate(base.measured)
    )


def _bound(kind: Kind, steps: Floats, link: LinkFunction) -> Kind:
    """With the prior's step, and with the link that the user's transform asks for."""
    if not isinstance(kind, Measurement):
        if link and not link.starts_at_zero:
            raise ValueError(
                f"A column of the kind {kind.name!r} takes no transform, and no bounds but "
                "(0, None). Pass them to for_data too, or give that column the kind 'real'."
            )
        if isinstance(kind, Hurdle):
            return with_fields(kind, amount=_bound(kind.amount, steps, LinkFunction()))
        return kind
    if link and not kind.link.keeps_units:
        link = with_fields(link, knee=kind.link.knee)
    return with_fields(kind, step=float(steps[kind.at[0]]), link=link or kind.link)


def _reader(kinds: Kinds) -> Family[Any]:
    """A family with the table's names and labels. Its hyperparameters mean nothing."""
    blocks: dict[Hashable, Conjugate] = {
        key_of([name]): DirichletCategorical(concentration=1, categories=kind.labels)
        if isinstance(kind, Label)
        else NormalGamma(mean=0, kappa=1, shape=1, rate=1)
        for name, kind in zip(kinds, kinds.columns, strict=True)
    }
    if len(blocks) == 1:
        return family_of(*blocks.values()).named(kinds.names)
    if any(isinstance(block, DirichletCategorical) for block in blocks.values()):
        return family_of(Independent(blocks=blocks, columns=tuple(kinds)))
    numbers = DiagonalNormalGamma(mean=np.zeros(len(blocks)), kappa=1, shape=1, rate=1)
    return family_of(numbers).named(kinds.names)
