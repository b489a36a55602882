"""``transform`` and ``bounds``: a column with an end is modelled on a scale that has none.

This reads the arguments, from which ``cells/links.py`` makes the scale.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._core.arguments import one_of
from .._core.data import Table, column_labels
from .._core.types import Floats
from .._core.warnings import DataWarning, warn
from ..density.bounds import ColumnBounds, read_bounds, require_within
from .cells.links import LinkFunction

#: Values on a bound are a point mass if they are so many times those one step from it, plus one.
_PILE = 5


@dataclass(frozen=True, eq=False)
class Transform:
    """By column."""

    lower: Floats
    upper: Floats
    #: (2, column): how far inside each bound a value that sits on it is taken to lie. It is 0 for
    #: a logarithm, which allows no such value.
    insets: Floats

    @classmethod
    def none(cls, width: int) -> Self:
        return cls(np.full(width, -np.inf), np.full(width, np.inf), np.zeros((2, width)))

    def __bool__(self) -> bool:
        return bool(self.changed.any())

    @property
    def changed(self) -> Any:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @property
    def logged(self) -> Any:
        return self.changed & ~self.insets.any(axis=0)

    def select(self, positions: list[int]) -> Self:
        return type(self)(self.lower[positions], self.upper[positions], self.insets[:, positions])

    def link(self, column: int) -> LinkFunction:
        lower, upper = float(self.lower[column]), float(self.upper[column])
        return LinkFunction(lower=lower, upper=upper, insets=tuple(self.insets[:, column].tolist()))

    def arguments(self, labels: list[Hashable]) -> tuple[Any, Any]:
        """``transform`` and ``bounds``, as ``fit_mixture`` takes them."""
        logs = {labels[column]: "log" for column in np.flatnonzero(self.logged)}
        ends = np.where(np.isinf([self.lower, self.upper]), None, [self.lower, self.upper]).T  # type: ignore[call-overload]
        bounds = {labels[c]: tuple(ends[c]) for c in np.flatnonzero(self.changed & ~self.logged)}
        return "log" if self.logged.all() else logs or None, bounds or None

    def describe(self) -> str:
        """The end of a heading."""
        if self.logged.all():
            return " on the log scale"
        counts = {"logged": self.logged.sum(), "bounded": (self.changed & ~self.logged).sum()}
        parts = [f"{n} {how} column{'s' * int(n > 1)}" for how, n in counts.items() if n]
        return f" with {' and '.join(parts)}" if parts else ""


def read_transform(
    transform: Any, bounds: Any, table: Table, measured: Any = True, resolution: Any = None
) -> Transform:
    """Users' arguments, held to their data. Only the ``measured`` columns can be changed."""
    labels, measured = column_labels(table.columns, table.width), np.full(table.width, measured)
    logged, limits = _read_logs(transform, labels), read_bounds(bounds, table.columns, table.width)
    bounded = np.isfinite(limits.lower) | np.isfinite(limits.upper)
    # What is said of no column in particular is said of all the measurements.
    if measured.any() and not isinstance(transform, Mapping):
        logged &= measured
    if measured.any() and not isinstance(bounds, Mapping):
        bounded &= measured
    for column in np.flatnonzero((logged | bounded) & ~measured).tolist():
        raise ValueError(
            f"{'transform' if logged[column] else 'bounds'} must be None for "
            f"{table.describe(column)}, which holds counts or categories."
        )
    for column in np.flatnonzero(logged & bounded).tolist():
        raise ValueError(
            f"{table.describe(column)} has both a transform and bounds. Give it only the bounds: "
            "they already put it on a log scale."
        )
    _require_positive(table, logged)
    lower, upper = np.where(bounded, [limits.lower, limits.upper], [[-np.inf], [np.inf]])
    require_within(ColumnBounds(lower, upper), table.values, table)

    steps = np.full(table.width, 0 if resolution is None else resolution, dtype=float)
    insets = np.zeros((2, table.width))
    for column in np.flatnonzero(bounded).tolist():
        y, ends = table.values[:, column], (lower[column], upper[column])
        gaps = [steps[column] or _gap(y[~np.isnan(y)], end) for end in ends]
        insets[:, column] = np.minimum(gaps, ends[1] - ends[0]) / 4
    return Transform(np.where(logged, 0, lower), upper, insets)


def warn_of_piles(transform: Transform, table: Table, steps: Floats, measured: Any) -> None:
    y = table.values
    distances = np.minimum(y - transform.lower, transform.upper - y)
    counts = np.sum(distances == 0, axis=0)
    beside = np.sum(distances <= 1.5 * steps, axis=0) - counts
    for column in np.flatnonzero(measured & (counts >= _PILE * (beside + 1))).tolist():
        warn(
            f"{counts[column]} values of {table.describe(column)} sit exactly on a bound. A "
            "density cannot put mass on one point, so the fit gives them a narrow peak just "
            "inside the bound. If those rows differ in kind, as true zeros may, use the kind "
            "'zero-inflated'. If the true values lie beyond the bound, use censored=.",
            DataWarning,
        )


def _read_logs(transform: Any, labels: list[Hashable]) -> Any:
    by_label = transform if isinstance(transform, Mapping) else dict.fromkeys(labels, transform)
    for label in by_label.keys() - set(labels):
        raise ValueError(f"transform names {label!r}, but the columns are {labels}.")
    return np.array([bool(one_of("transform", by_label.get(n), (None, "log"))) for n in labels])


def _require_positive(table: Table, logged: Any) -> None:
    if (wrong := (table.values <= 0) & logged).any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f'transform="log" needs positive data, but {wrong.sum()} values are not; the first is '
            f"{table.values[row, column]:g}, at position {row} of {table.describe(column)}. "
            "A column that reaches zero can have bounds of (0, None) instead."
        )


def _gap(y: Floats, end: float) -> float:
    """From a bound to the nearest value off it, but no more than the values' mean spacing."""
    if np.isinf(end):
        return 0.0
    distances = np.abs(y[y != end] - end)
    return min(distances.min(), distances.max() / len(y)) if len(distances) else 1.0
