"""Bounds act as mirrors: what a kernel puts outside them is folded back in (Schuster 1985).

So the density at x is the unbounded one summed over x and its mirror images. That keeps the whole
mass for any kernel, correlated or adaptive, and does not sag at a bound as a cut kernel does.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.data import Table, column_labels
from .._core.types import Columns, Floats, Ints

#: The most mirror images that one point may need.
_MOST_IMAGES = 10_000


@dataclass(frozen=True, eq=False)
class ColumnBounds:
    """One pair a column, infinite where there is none."""

    lower: Floats
    upper: Floats

    @property
    def columns(self) -> list[int]:
        """Those with a bound."""
        return np.flatnonzero(np.isfinite(self.lower) | np.isfinite(self.upper)).tolist()

    def contain(self, points: Floats) -> Any:
        return (np.isfinite(points) & (self.lower <= points) & (points <= self.upper)).all(axis=1)

    def fold(self, points: Floats) -> Floats:
        """Each point's one image within the bounds."""
        folded = points.copy()
        for column in self.columns:
            x, lower, upper = folded[:, column], self.lower[column], self.upper[column]
            outside = (x < lower) | (x > upper)
            wall, inwards = (lower, 1) if np.isfinite(lower) else (upper, -1)
            period = 2 * (upper - lower)
            depth = np.abs(x[outside] - wall) % period
            x[outside] = np.clip(wall + inwards * np.minimum(depth, period - depth), lower, upper)
        return folded

    def images(self, points: Floats, reach: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Batches of mirror images, each with the rows of ``points`` that it mirrors.

        ``reach`` says, for each point and column, how far outside the bounds an image can matter.
        """

        def mirror(rows: Ints, images: Floats, columns: list[int]) -> Iterator[tuple[Ints, Floats]]:
            for position, column in enumerate(columns):
                for near, mirrored in self._along(column, images[:, column], reach[rows, column]):
                    further = images[near]
                    further[:, column] = mirrored
                    yield rows[near], further
                    yield from mirror(rows[near], further, columns[position + 1 :])

        return mirror(np.arange(len(points)), points, self.columns)

    def _along(self, column: int, x: Floats, reach: Floats) -> Iterator[tuple[Any, Floats]]:
        lower, upper = self.lower[column], self.upper[column]
        for wall, other, outwards in ((lower, upper, -1), (upper, lower, 1)):
            if np.isinf(wall):
                continue
            # Copies of the interval lie side by side beyond the wall, every other one reversed.
            passed, depths = 0.0, (np.abs(x - wall), np.abs(x - other))
            while (near := passed + depths[0] <= reach).any():
                yield near, wall + outwards * (passed + depths[0][near])
                passed, depths = passed + (upper - lower), depths[::-1]

    def fold_cdf(self, cdf: Callable[[Floats], Floats], x: Floats, reach: float) -> Floats:
        """In one column: the mass that ``cdf`` gives to all the images of (lower, x]."""
        (lower,), (upper,) = self.lower, self.upper
        x = np.clip(x, lower, upper)
        if np.isinf(lower):
            folded = cdf(x) + (0 if np.isinf(upper) else 1 - cdf(upper + (upper - x)))
        elif np.isinf(upper):
            folded = cdf(x) - cdf(lower - (x - lower))
        else:
            period = 2 * (upper - lower)
            turns = math.ceil(reach / period)
            shifts = period * np.arange(-turns, turns + 1)
            folded = np.zeros(len(x))
            for shift in shifts:
                folded += cdf(x + shift) - cdf(lower - (x - lower) + shift)
        return np.where(x == upper, 1.0, np.where(x == lower, 0.0, np.clip(folded, 0, 1)))

    def require_few_images(self, reach: Floats) -> None:
        walls = np.isfinite([self.lower, self.upper]).sum(axis=0)
        images = np.prod(np.where(walls == 2, 2 * reach / (self.upper - self.lower), walls) + 1)
        if images > _MOST_IMAGES:
            raise ValueError(
                f"These bounds would mirror each point about {images:.3g} times, and the limit is "
                f"{_MOST_IMAGES:,}. Pass a smaller bandwidth, or bound fewer columns."
            )


def read_bounds(bounds: Any, columns: Columns, width: int, name: str = "bounds") -> ColumnBounds:
    """One ``(lower, upper)`` for all columns, a pair for each, or pairs by column name."""
    pairs = (None, None) if bounds is None else bounds
    if isinstance(bounds, Mapping):
        labels = column_labels(columns, width)
        for label in bounds.keys() - set(labels):
            raise ValueError(f"{name} names {label!r}, but the columns are {labels}.")
        pairs = [bounds.get(label) for label in labels]
    try:
        bare = all(pair is None or np.ndim(pair) == 0 for pair in pairs) and len(pairs) == 2
        if bare and not isinstance(bounds, Mapping):
            pairs = [pairs] * width
        ends = np.array([_ends(*((None, None) if p is None else p)) for p in pairs], dtype=float)
    except (TypeError, ValueError):
        ends = np.empty(0)
    if ends.shape != (width, 2):
        raise ValueError(
            f"{name} must be (lower, upper), or such a pair for each of the {width} "
            f"column(s), with None for no bound; got {bounds!r}."
        )
    if not (ends[:, 0] < ends[:, 1]).all():
        raise ValueError(f"{name} must have each lower end below its upper end, got {bounds!r}.")
    return ColumnBounds(*ends.T)


def _ends(lower: Any, upper: Any) -> tuple[Any, Any]:
    return -np.inf if lower is None else lower, np.inf if upper is None else upper


def require_within(bounds: ColumnBounds, values: Floats, table: Table) -> None:
    for column in bounds.columns:
        y, lower, upper = values[:, column], bounds.lower[column], bounds.upper[column]
        outside = y[(y < lower) | (y > upper)]
        if len(outside):
            raise ValueError(
                f"{table.describe(column)} has {len(outside)} value(s) outside the bounds "
                f"({lower:g}, {upper:g}), the first {float(outside[0])!r}. Widen the bounds, or "
                "drop those rows."
            )
