"""The kinds of column. Each says which latent values a cell allows, and what a cell they make.

A row is a latent Normal vector. Counts follow Canale and Dunson (2011), and grades Kottas, Müller
and Quintana (2005). Here ``y`` is one column, in which a label is its code and a gap NaN, and ``z``
has the column's own latent values along its last axis.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..._core.types import Floats
from ..._core.value import Value, fields_of, with_fields
from .grids import RoundingGrid, distances_from
from .intervals import Intervals
from .label_tables import LabelTable
from .links import LinkFunction

NAMES = "real", "positive", "count", "ordinal", "category", "zero-inflated"
#: A cell that ends at a bound would be endless on the latent scale. It stops at this share of the
#: value's inset, which leaves out a twentieth of the cell.
_SHARE_OF_INSET = 0.1
#: Digits past the step that a rounded value keeps. Further ones are only the arithmetic's.
_SPARE_DIGITS = 6

#: Takes the mean over draws, of an array that starts with their axes.
type Averaging = Callable[[Floats], Floats]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Kind(Value):
    """As it stands, a column that the base reads itself, such as a Poisson's counts."""

    name: str
    #: Its latent columns.
    at: tuple[int, ...]

    def intervals(self, y: Floats) -> Intervals:
        return Intervals.exact(y[:, None])

    def values(self, z: Floats) -> Floats:
        """The true values, before any rounding."""
        return z[..., 0]

    def recorded(self, y: Floats, seen: Floats) -> Floats:
        """True values, as they would stand among those ``seen``."""
        return y

    def expected(self, z: Floats, average: Averaging) -> Floats:
        """One value that stands for many draws."""
        return average(self.values(z))

    def log_jacobians(self, y: Floats, rounded: bool) -> Floats:
        """From a latent density, averaged over the step if ``rounded``, to the data's units."""
        return np.zeros(len(y))

    def moved(self, places: Mapping[int, int]) -> Self:
        return with_fields(self, at=tuple(places[each] for each in self.at))

    def _key(self) -> tuple[Any, ...]:
        return type(self), *fields_of(self).values()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Measurement(Kind):
    """A real or positive value, which may be rounded."""

    link: LinkFunction = field(default_factory=LinkFunction)
    step: float = 0.0
    #: Coarser grids, finest first. A value on one has that grid's step.
    grids: tuple[RoundingGrid, ...] = ()
    #: No negative value was seen, so none is recorded, although zero is too far away to shape the
    #: density.
    unsigned: bool = False

    def steps(self, y: Floats) -> Floats:
        steps = np.full(len(y), self.step)
        for grid in self.grids if self.step else ():
            steps[distances_from(grid, y) <= grid[2]] = grid[0]
        return steps

    def intervals(self, y: Floats) -> Intervals:
        link, steps = self.link, self.steps(y)
        inside, lower, upper = link.off_bounds(y), y - steps / 2, y + steps / 2
        if link:
            # No cell goes over half of the way to a bound, as it would on a grid that misses it.
            with np.errstate(invalid="ignore"):
                on_bound = link.lower + _SHARE_OF_INSET * link.insets[0]
                lower = np.maximum(lower, np.where(y == link.lower, on_bound, (y + link.lower) / 2))
                on_bound = link.upper - _SHARE_OF_INSET * link.insets[1]
                upper = np.minimum(upper, np.where(y == link.upper, on_bound, (y + link.upper) / 2))
        ends = (np.where((steps > 0) & np.isfinite(y), end, inside) for end in (lower, upper))
        return Intervals.of(link.forward(each)[:, None] for each in (inside, *ends))

    def censored(self, lower: Floats, upper: Floats) -> Intervals:
        return Intervals.between(*(self.link.forward(end)[:, None] for end in (lower, upper)))

    def values(self, z: Floats) -> Floats:
        return self.link.backward(z[..., 0])

    def recorded(self, y: Floats, seen: Floats) -> Floats:
        seen, y = seen[~np.isnan(seen)], np.abs(y) if self.unsigned else y
        if self.step and len(seen):
            origin = np.quantile(seen, 0.5, method="lower")
            y = origin + np.rint((y - origin) / self.step) * self.step
            y = y.round(_SPARE_DIGITS - int(np.log10(self.step)))
            # A tie with the data must be exact, or ArviZ would not break it at random.
            levels = np.unique(seen)
            nearest = levels[np.searchsorted(levels[1:] / 2 + levels[:-1] / 2, y)]
            y = np.where(np.abs(y - nearest) < self.step / 2, nearest, y)
        lower = 0 if self.unsigned else self.link.lower
        if len(seen) and (self.unsigned or self.link.keeps_units or not any(self.link.insets)):
            y = np.where(y <= lower, seen.min(), y)  # zero itself only if the data hold it
        return y.clip(lower, self.link.upper)

    def expected(self, z: Floats, average: Averaging) -> Floats:
        """Under the user's own transform it is the mean on that scale: the other may not exist."""
        if self.link.keeps_units:
            return average(self.values(z))
        return self.link.backward(average(z[..., 0]))

    def log_jacobians(self, y: Floats, rounded: bool) -> Floats:
        logs = self.link.log_slopes(self.link.off_bounds(y))
        if rounded and self.link and self.step:
            widths = self.intervals(y).steps[:, 0]
            logs[widths > 0] = np.log((widths / self.steps(y))[widths > 0])
        return logs


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Count(Kind):
    """The whole number nearest to a latent amount. The link ends half below the lowest count."""

    link: LinkFunction

    def intervals(self, y: Floats) -> Intervals:
        return self.censored(np.floor(y + 0.5), np.floor(y + 0.5))

    def censored(self, lower: Floats, upper: Floats) -> Intervals:
        ends = np.ceil(lower) - 0.5, np.floor(upper) + 0.5
        return Intervals.between(*(self.link.forward(end)[:, None] for end in ends))

    def values(self, z: Floats) -> Floats:
        return np.floor(self.link.backward(z[..., 0]) + 0.5)

    def recorded(self, y: Floats, seen: Floats) -> Floats:
        return np.rint(y)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Label(Kind):
    """A category, or a grade of few levels. Its latent value is its code."""

    labels: tuple[Hashable, ...]

    def expected(self, z: Floats, average: Averaging) -> Floats:
        """The median grade, or the likeliest category."""
        chances = average(self.values(z)[..., None] == np.arange(len(self.labels)))
        ranks = chances.cumsum(axis=-1) >= 0.5 if self.name == "ordinal" else chances
        return ranks.argmax(axis=-1).astype(float)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Grade(Label):
    """The number of thresholds that a latent value passes. Each end grade takes its whole tail."""

    thresholds: tuple[float, ...]

    def intervals(self, y: Floats) -> Intervals:
        # After the grades: a number that is none of them, and a gap.
        codes = np.nan_to_num(y, nan=-1, posinf=-2, neginf=-2).astype(int)
        lower = np.array([-np.inf, *self.thresholds, 0, np.nan])
        upper = np.array([*self.thresholds, np.inf, 0, np.nan])
        return Intervals.between(lower[codes, None], upper[codes, None])

    def values(self, z: Floats) -> Floats:
        return np.searchsorted(self.thresholds, z[..., 0]).astype(float)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Hurdle(Kind):
    """An amount, and a label that is 0 where the value is zero. The amount is then a gap."""

    amount: Measurement | Count

    def intervals(self, y: Floats) -> Intervals:
        zero = np.abs(y) < 0.5 if isinstance(self.amount, Count) else y == 0
        amount = self.amount.intervals(np.where(zero, np.nan, y))
        return Intervals.of(
            np.column_stack([x, np.where(np.isnan(y), y, ~zero)]) for x in amount.parts
        )

    def values(self, z: Floats) -> Floats:
        return np.where(z[..., 1] > 0, self.amount.values(z), 0)

    def recorded(self, y: Floats, seen: Floats) -> Floats:
        return np.where(y == 0, 0, self.amount.recorded(y, seen[seen != 0]))

    def log_jacobians(self, y: Floats, rounded: bool) -> Floats:
        return self.amount.log_jacobians(np.where(y == 0, np.nan, y), rounded)

    def moved(self, places: Mapping[int, int]) -> Self:
        return with_fields(super().moved(places), amount=self.amount.moved(places))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Kinds(Value, Mapping[Hashable, str]):
    """Each column's kind by name. It also holds the links and thresholds that go with them."""

    #: None if the table had no names.
    names: tuple[Hashable, ...] | None
    columns: tuple[Kind, ...]
    tables: tuple[LabelTable, ...] = ()

    def __getitem__(self, name: Hashable) -> str:
        return dict(zip(self, (column.name for column in self.columns), strict=True))[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.names or range(len(self)))

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        return repr(dict(zip(self, (column.name for column in self.columns), strict=True)))

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) if isinstance(other, Kinds) else dict(self) == other

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return self.names, self.columns, self.tables


def is_discrete_kind(kind: Kind) -> bool:
    """Whether each of its values has a probability. What the base reads itself is not judged."""
    return isinstance(kind.amount if isinstance(kind, Hurdle) else kind, Count | Label)


#: What a saved prior may hold.
STORED = Kinds, Kind, Measurement, Count, Label, Grade, Hurdle, LinkFunction, LabelTable
