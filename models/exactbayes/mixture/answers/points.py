"""Where a mixture's density is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, special

from ..._core.data import same_labels
from ..._core.observations import Observations, RowData
from ..._core.types import Data, Floats, Ints
from ..._core.warnings import DataWarning, warn
from ...families.contract import Family, family_of
from ..cells.coding import Coding
from ..cells.intervals import Intervals, first_values
from ..cells.links import LinkFunction
from ..cells.rows import FittedRows
from ..distributions.terms import MixtureTerms
from .components import Components

#: A compiled density is averaged over the rounding steps at no more points than this.
_CORNERS = 8
#: An integral over intervals and missing labels takes at least so many points.
_FEWEST_TERMS = 1024


@dataclass(frozen=True, eq=False)
class Points:
    #: Only the points that have any density, in the data's own units.
    data: Observations
    #: What they say of the latent values.
    intervals: Intervals
    #: For every point, whether it is among them.
    inside: Any
    log_jacobian: Floats
    shape: tuple[int, ...]

    @classmethod
    def read(
        cls,
        x: Data,
        coding: Coding,
        row_data: dict[str, Data],
        missing: str | None = None,
        subset: bool = False,
    ) -> Self:
        """With ``subset``, named points may leave out whole columns, which become gaps.

        So does a number that its column's kind does not allow.
        """
        family = coding.table
        read = _read_some(x, family, missing) if subset else None
        row_data = in_order_of(x, family.tidy_row_data(row_data))
        data, shape = paired(*read or family.read_points(x, missing=missing), family, row_data)
        return cls.of(without_other_numbers(data, coding) if subset else data, coding, shape)

    @classmethod
    def of(cls, data: Observations, coding: Coding, shape: tuple[int, ...]) -> Self:
        intervals = coding.intervals(data.y, FittedRows.around(data).censoring)
        inside = coding.table.possible(data) & intervals.possible
        log_jacobian = coding.log_jacobians(_uncensored(data)[inside])
        return cls(data[inside], intervals[inside], inside, log_jacobian, shape)

    def __getitem__(self, rows: Ints) -> Self:
        """Some of the points that are inside."""
        own = self.data[rows], self.intervals[rows], np.ones(len(rows), dtype=bool)
        return type(self)(*own, self.log_jacobian[rows], (len(rows),))

    def cell_jacobians(self, coding: Coding) -> Floats:
        """As ``log_jacobian``, for a density that is averaged over the rounding steps."""
        return coding.log_jacobians(_uncensored(self.data), rounded=True)

    def unrounded(self) -> Self:
        """As true values, at which a density is asked for, rather than as records."""
        return replace(self, intervals=self.intervals.unrounded())

    def whole(self) -> Self:
        """Without the points that hold a fraction."""
        kept = ~(self.data.y % 1 > 0).any(axis=1)
        inside = self.inside.copy()
        inside[inside] = kept
        return replace(self[np.flatnonzero(kept)], inside=inside, shape=self.shape)

    def log_sums(self, components: Components, groups: Ints, n_groups: int) -> Floats:
        """log Σ weight × p(point | cluster) over each group of clusters: (point, group)."""
        unsettled, sums = self.intervals.unsettled, np.empty((len(self.data), n_groups))
        for rows, method in ((unsettled, Points._simulated), (~unsettled, Points._compiled)):
            if rows.any():
                sums[rows] = method(self[np.flatnonzero(rows)], components, groups, n_groups)
        return sums

    def _compiled(self, components: Components, groups: Ints, n_groups: int) -> Floats:
        known = self.intervals
        width = family_of(components.base).width
        known = replace(known, point=first_values(known))[:, :width]
        each = [
            components.log_sums(self.data.with_y(z).packed(), groups, n_groups)
            for z in _across_steps(known)
        ]
        return each[0] if len(each) == 1 else special.logsumexp(each, axis=0) - np.log(len(each))

    def _simulated(self, components: Components, groups: Ints, n_groups: int) -> Floats:
        order = np.argsort(groups, kind="stable")
        order = order[np.isfinite(components.log_weights[order])]
        present, starts = np.unique(groups[order], return_index=True)
        family, row_data = family_of(components.posteriors(order)), self.data[:, None].row_data
        terms = MixtureTerms(
            components.log_weights[None, order], family.predictive_blocks(row_data)
        )
        sums = np.full((len(self.data), n_groups), -np.inf)
        sums[:, present] = terms.log_density(self.intervals, starts, _FEWEST_TERMS)
        return sums

    def require_possible(self, consequence: str) -> None:
        if not self.inside.all():
            raise ValueError(
                f"The point at position {self.inside.argmin()} of x is impossible under this "
                f"model, so {consequence}."
            )

    def spread(self, values: Floats, outside: float) -> Any:
        """One value for each point inside, put back among all the points."""
        full = np.full(len(self.inside), outside)
        full[self.inside] = values
        return full.reshape(self.shape)[()]


def paired(
    values: Floats, shape: tuple[int, ...], family: Family[Any], row_data: dict[str, Data]
) -> tuple[Observations, tuple[int, ...]]:
    """The points with their row data, and the shape of an answer. One point serves every row."""
    if shape == () and (shape := shape_of(row_data)):
        values = np.repeat(values, shape[0], axis=0)
    return Observations(values, family.read_row_data(len(values), **row_data)), shape


def _uncensored(data: Observations) -> Floats:
    censoring = FittedRows.around(data).censoring
    return data.y if censoring is None else np.where(np.isnan(censoring[..., 0]), data.y, np.nan)


def _read_some(
    x: Data, family: Family[Any], missing: str | None
) -> tuple[Floats, tuple[int, ...]] | None:
    """As ``read_points``, if ``x`` names some of the columns and not all."""
    columns = family.prior.columns or ()
    if isinstance(x, pd.Series):  # one point, or else one column
        x = x.to_frame().T if x.index.isin(columns).all() else x.to_frame()
    names = list(x if isinstance(x, Mapping) else getattr(x, "columns", ()))
    if not (names and set(names) < set(columns)):
        return None
    positions = [columns.index(name) for name in names]
    known, shape = family.select(positions).read_points(x, missing=missing)
    values = np.full((len(known), family.width), np.nan)
    values[:, positions] = known
    return values, shape


def without_other_numbers(data: Observations, coding: Coding) -> Observations:
    """A default prior's kinds rest on the fitted rows, so a new row may well contradict them."""
    other = np.isinf(data.y) & np.isin(np.arange(data.width), list(coding.table.categories))
    for column, kind in enumerate(coding.kinds):
        if getattr(getattr(kind, "amount", kind), "link", LinkFunction()).keeps_units:
            other[:, column] = ~kind.intervals(data.y[:, column]).possible
    if other.any():
        warn(
            f"The point at position {other.any(axis=1).argmax()} of x has a number that is not "
            "among its column's categories, or that the column's kind does not allow. Every such "
            "cell is taken as missing.",
            DataWarning,
        )
    return data.with_y(np.where(other, np.nan, data.y))


def _across_steps(known: Intervals) -> list[Floats]:
    """Copies of the values, whose mean and covariance are those of a uniform point in the cell."""
    if not (steps := known.steps).any():
        return [known.point]
    turns = np.cumsum(steps.any(axis=0))
    count = min(2 ** int(turns[-1]).bit_length(), _CORNERS)
    signs = linalg.hadamard(count)[:, 1 + turns % (count - 1)]
    middles = np.where(steps > 0, known.lower + steps / 2, known.point)
    return [middles + each * steps / np.sqrt(12) for each in signs]


def in_order_of(x: Data, row_data: dict[str, Data]) -> dict[str, Data]:
    """Row data are matched to ``x`` by index if they have its labels, and else by position."""
    matched = dict(row_data)
    for name, values in row_data.items():
        labelled = all(isinstance(each, pd.Series | pd.DataFrame) for each in (x, values))
        if not labelled or len(x) != len(values) or x.index.equals(values.index):
            continue
        if same_labels(x.index, values.index):
            matched[name] = values.iloc[values.index.get_indexer(x.index)]
        else:
            warn(
                f"x and {name} have different indexes, so their rows are paired by position. "
                f"Pass {name}.to_numpy() if that is what you mean.",
                DataWarning,
            )
    return matched


def one_row(family: Family[Any], row_data: dict[str, Data]) -> RowData:
    """The checked row data of a single row."""
    return {name: values[0] for name, values in family.read_row_data(1, **row_data).items()}


def shape_of(row_data: dict[str, Data]) -> tuple[int, ...]:
    """``(rows,)``, or ``()`` if each of the row data is one number."""
    return max((np.shape(values)[:1] for values in row_data.values()), default=())
