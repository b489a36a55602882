"""``transform`` and ``bounds``: a column with an end is modelled on a scale that has none.

That scale is log(y − lower) − log(upper − y), without the term of a bound that is absent. So it is
the logit between two bounds, and ``transform="log"`` is a lower bound of zero.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from .._core.arguments import one_of
from .._core.data import Table, column_labels
from .._core.observations import Observations
from .._core.types import Floats
from .._core.warnings import DataWarning, warn
from ..density.bounds import ColumnBounds, read_bounds, require_within

#: Values on a bound are a point mass if they are so many times those one step from it, plus one.
_PILE = 5


@dataclass(frozen=True, eq=False)
class Transform:
    """By column. Values have the columns along their last axis, and a gap stays a gap."""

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

    def off_bounds(self, y: Floats) -> Floats:
        y = np.where(y == self.lower, self.lower + self.insets[0], y)
        return np.where(y == self.upper, self.upper - self.insets[1], y)

    def forward(self, y: Floats) -> Floats:
        """To the scale that is modelled. What is on or past a bound becomes infinite."""
        if not self:
            return y
        above, below = self._distances(y)
        with np.errstate(divide="ignore"):
            return np.where(self.changed, np.log(above) - np.log(below), y)

    def backward(self, z: Floats) -> Floats:
        if not self:
            return z
        lower, upper = self.lower, self.upper
        with np.errstate(over="ignore", invalid="ignore"):
            nearer = (upper - lower) * special.expit(-np.abs(z))
            between = np.where(z < 0, lower + nearer, upper - nearer)
            return np.select(
                [np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)],
                [between, lower + np.exp(z), upper - np.exp(-z)],
                z,
            )

    def log_slopes(self, y: Floats) -> Floats:
        """Of ``forward``, for values strictly within the bounds. A gap has 0."""
        above, below = self._distances(y)
        span = np.where(np.isfinite(self.upper - self.lower), self.upper - self.lower, 1)
        return np.nan_to_num(np.log(span) - np.log(above) - np.log(below))

    def modelled(self, data: Observations) -> Observations:
        return data.with_y(self.forward(self.off_bounds(data.y))) if self else data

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

    def _distances(self, y: Floats) -> tuple[Floats, Floats]:
        """From each bound inwards, and 1 where there is none."""
        with np.errstate(invalid="ignore"):
            above = np.where(np.isfinite(self.lower), y - self.lower, 1)
            below = np.where(np.isfinite(self.upper), self.upper - y, 1)
        return np.maximum(above, 0), np.maximum(below, 0)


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


def warn_of_piles(transform: Transform, table: Table, resolution: Any) -> None:
    steps, y = 0 if resolution is None else resolution, table.values
    distances = np.minimum(y - transform.lower, transform.upper - y)
    counts = np.sum(distances == 0, axis=0)
    beside = np.sum(distances <= 1.5 * steps, axis=0) - counts
    for column in np.flatnonzero(counts >= _PILE * (beside + 1)).tolist():
        warn(
            f"{counts[column]} values of {table.describe(column)} sit exactly on a bound. A "
            "density cannot put mass on one point, so the fit gives them a narrow peak just "
            "inside the bound. If those rows differ in kind, as true zeros may, leave them out "
            "and count them separately.",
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
