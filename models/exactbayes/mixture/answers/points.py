"""Where a mixture's density is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._core.data import same_labels
from ..._core.observations import Observations, RowData
from ..._core.types import Data, Floats, Ints
from ..._core.warnings import DataWarning, warn
from ...families.contract import Family
from ..transforms import Transform
from .components import Components


@dataclass(frozen=True, eq=False)
class Points:
    #: Only the points that have any density, on the scale that is modelled.
    data: Observations
    #: For every point, whether it is among them.
    inside: Any
    log_jacobian: Floats
    shape: tuple[int, ...]

    @classmethod
    def read(
        cls,
        x: Data,
        family: Family[Any],
        transform: Transform,
        row_data: dict[str, Data],
        missing: str | None = None,
        subset: bool = False,
    ) -> Self:
        """With ``subset``, named points may leave out whole columns, which become gaps.

        So does a number that is not among its column's categories.
        """
        read = _read_some(x, family, missing) if subset else None
        row_data = in_order_of(x, family.tidy_row_data(row_data))
        data, shape = paired(*read or family.read_points(x, missing=missing), family, row_data)
        data = _without_other_numbers(data, family) if subset else data
        return cls.of(data, family, transform, shape)

    @classmethod
    def of(
        cls, data: Observations, family: Family[Any], transform: Transform, shape: tuple[int, ...]
    ) -> Self:
        y = transform.off_bounds(data.y)
        modelled = transform.forward(y)
        inside = family.possible(data) & ~np.isinf(modelled).any(axis=1)
        log_jacobian = transform.log_slopes(y[inside]).sum(axis=1)
        return cls(data.with_y(modelled)[inside], inside, log_jacobian, shape)

    def __getitem__(self, rows: Ints) -> Self:
        """Some of the points that are inside."""
        inside = np.ones(len(rows), dtype=bool)
        return type(self)(self.data[rows], inside, self.log_jacobian[rows], (len(rows),))

    def log_sums(self, components: Components, groups: Ints, n_groups: int) -> Floats:
        """log Σ weight × p(point | cluster) over each group of clusters: (point, group)."""
        return components.log_sums(self.data.packed(), groups, n_groups)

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


def _without_other_numbers(data: Observations, family: Family[Any]) -> Observations:
    other = np.isinf(data.y) & np.isin(np.arange(family.width), list(family.categories))
    if other.any():
        warn(
            f"The point at position {other.any(axis=1).argmax()} of x has a number that is not "
            "among its column's categories. Every such cell is taken as missing.",
            DataWarning,
        )
    return data.with_y(np.where(other, np.nan, data.y))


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
