"""A whole table's way to its latent values and back. The fit and every answer go through it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from ..._core.labels import are_numbers
from ..._core.observations import Observations
from ..._core.types import Floats
from ..._core.value import with_fields
from ...families.conjugate import Conjugate
from ...families.contract import Family, family_of
from ...families.diagonal_normal_gamma import DiagonalNormalGamma
from ...families.dirichlet_categorical import DirichletCategorical
from ...families.independent.prior import Independent, key_of
from ...families.normal_gamma import NormalGamma
from ..transforms import Transform
from .intervals import Intervals, normal_within
from .kinds import (
    CategoryApart,
    Count,
    Hurdle,
    Kind,
    Kinds,
    Labelled,
    Measurement,
    is_discrete_kind,
)
from .links import Link


@dataclass(frozen=True, eq=False)
class Coding:
    """``y`` and ``z`` have the table's and the latent columns along their last axis."""

    #: Reads the user's rows, and knows their names and labels. Without kinds it is the base's.
    table: Family[Any]
    kinds: tuple[Kind, ...]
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
            coding = cls(_reader(source), source.columns, True, transform)
        else:
            coding = cls(source, _implied_by(source), False, transform)
        steps = np.full(coding.width, 0 if resolution is None else resolution, dtype=float)
        links = (transform or Transform.none(len(coding.kinds))).link
        kinds = (_bound(kind, steps, links(at)) for at, kind in enumerate(coding.kinds))
        return replace(coding, kinds=tuple(kinds))

    @cached_property
    def width(self) -> int:
        """Of the latent table."""
        return 1 + max(each for kind in self.kinds for each in kind.at)

    @property
    def is_plain(self) -> bool:
        """Whether the latent values are just the table's."""
        as_they_are = (_is_as_it_is(kind) for kind in self.kinds)
        return all(as_they_are) and self.keeps_columns

    @property
    def keeps_columns(self) -> bool:
        """Whether each column has one latent one, in its own place."""
        return [kind.at for kind in self.kinds] == [(at,) for at in range(len(self.kinds))]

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
        return np.array([getattr(kind, "step", 0.0) for kind in self.kinds])

    def latent_columns(self, positions: list[int] | None = None) -> list[int]:
        kinds = self.kinds if positions is None else [self.kinds[at] for at in positions]
        return list(dict.fromkeys(each for kind in kinds for each in kind.at))

    def select(self, positions: list[int]) -> Self:
        """For some columns, whose latent ones are then numbered as ``latent_columns`` lists them."""
        places = {each: place for place, each in enumerate(self.latent_columns(positions))}
        kinds = tuple(self.kinds[at].moved(places) for at in positions)
        transform = self.transform and self.transform.select(positions)
        return replace(self, table=self.table.select(positions), kinds=kinds, transform=transform)

    def intervals(self, y: Floats, censoring: Floats | None = None) -> Intervals:
        """``censoring`` has the shape (row, column, 2): a true value's ends, or else NaN."""
        whole = Intervals(*np.full((3, len(y), self.width), np.nan))
        for column, kind in enumerate(self.kinds):
            own, at = kind.intervals(y[:, column]), list(kind.at)
            if censoring is not None and isinstance(kind, Measurement | Count):
                ends = censoring[:, column]
                own = own.where(np.isnan(ends[:, :1]), kind.censored(*ends.T))
            for part, new in zip(whole.parts, whole[:, at].within(own).parts, strict=True):
                part[:, at] = new
        return whole

    def values(self, z: Floats) -> Floats:
        if self.is_plain:
            return z
        return np.stack([kind.values(z[..., list(kind.at)]) for kind in self.kinds], axis=-1)

    def decoded(self, y: Any) -> Any:
        """As users write them. One column has no axis of its own."""
        labels = self.table.categories.get(0)
        if len(self.kinds) > 1 or not self.discrete.all():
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


def first_values(intervals: Intervals) -> Floats:
    """A latent value for each cell that is no gap: a wide one's are spread over its interval.

    They follow one Normal for the whole column, and as a set do not depend on the rows' order.
    """
    z, rng = intervals.point.copy(), np.random.default_rng(0)
    for column in np.flatnonzero(intervals.wide.any(axis=0)):
        own = intervals[:, column]
        middles = np.ma.masked_invalid([own.lower, own.upper]).mean(axis=0).compressed()
        lower, upper = own.lower[own.wide], own.upper[own.wide]
        if len(middles) == 0:
            continue
        mean, sd = middles.mean(), middles.std()
        if np.ptp(middles) == 0:  # there is one threshold, and only the share above it is known
            above = (np.isfinite(lower).sum() + 0.5) / (len(lower) + 1)
            mean, sd = mean + special.ndtri(above), 1.0
        alike = pd.Series(rng.random(len(lower))).groupby([lower, upper])
        shares = ((alike.rank() - 0.5) / alike.transform("size")).to_numpy()
        white = normal_within((lower - mean) / sd, (upper - mean) / sd, shares)[0]
        z[own.wide, column] = mean + sd * white
    return z


def latent_rows(data: Observations, intervals: Intervals, base: Family[Any]) -> Observations:
    """The rows as ``base`` takes them, at their first values."""
    shared = data.row_data, base.prior.columns, data.row_labels, data.indexed
    return Observations(first_values(intervals), *shared, base.categories)


def _is_as_it_is(kind: Kind) -> bool:
    if isinstance(kind, CategoryApart):
        return list(kind.codes) == sorted(kind.codes)
    return type(kind) is Kind or (isinstance(kind, Measurement) and not kind.link)


def _implied_by(base: Family[Any]) -> tuple[Kind, ...]:
    return tuple(
        Measurement(name="real", at=(at,))
        if measured
        else Kind(name="category" if at in base.categories else "count", at=(at,))
        for at, measured in enumerate(base.measured)
    )


def _bound(kind: Kind, steps: Floats, link: Link) -> Kind:
    """With the prior's step, and with the link that the user's transform asks for."""
    if not isinstance(kind, Measurement):
        if link and not link.starts_at_zero:
            raise ValueError(
                f"A column of the kind {kind.name!r} takes no transform, and no bounds but "
                "(0, None). Pass them to for_data too, or give that column the kind 'real'."
            )
        is_hurdle = isinstance(kind, Hurdle)
        return with_fields(kind, amount=_bound(kind.amount, steps, Link())) if is_hurdle else kind  # type: ignore[attr-defined]
    if link and not kind.link.keeps_units:
        link = with_fields(link, knee=kind.link.knee)
    return with_fields(kind, step=float(steps[kind.at[0]]), link=link or kind.link)


def _reader(kinds: Kinds) -> Family[Any]:
    """A family with the table's names and labels. Its hyperparameters mean nothing."""
    blocks: dict[Hashable, Conjugate] = {
        key_of([name]): DirichletCategorical(concentration=1, categories=kind.labels)
        if isinstance(kind, Labelled | CategoryApart)
        else NormalGamma(mean=0, kappa=1, shape=1, rate=1)
        for name, kind in zip(kinds, kinds.columns, strict=True)
    }
    if len(blocks) == 1:
        return family_of(*blocks.values()).named(kinds.names)
    if any(isinstance(block, DirichletCategorical) for block in blocks.values()):
        return family_of(Independent(blocks=blocks, columns=tuple(kinds)))
    numbers = DiagonalNormalGamma(mean=np.zeros(len(blocks)), kappa=1, shape=1, rate=1)
    return family_of(numbers).named(kinds.names)
