"""The peaks along one coordinate, on a grid that grows finer wherever they crowd together."""

import numpy as np

from ..blocks.collapsed import Collapsed
from ..errors import refusal
from ..graph.node import Array, ancestors
from .prior import Prior

#: Operations for the first grids, for refining each, and for refining one with a periodic function.
_EFFORT, _REFINING, _PERIODIC = 1e8, 5e7, 3e10
_MOST_POINTS = 300_000
#: A bend of less than this in the log density may be the error of an inner quadrature.
_RIPPLE = 0.01
_WAVES = ("sin", "cos", "tan", "mod")


def peaks_along(
    density: Collapsed, prior: Prior, row: Array, scales: dict[int, float]
) -> tuple[Array, Array]:
    """Local maxima that differ from a row in one of some columns, highest first, and their heights.

    Along a continuous column, the states are summed over.
    """
    length = int(np.clip(_EFFORT / density.cost / len(scales) / 4, 12, 500))
    steps = 3 * np.sinh(np.linspace(-1, 1, 2 * length + 1) * 9)
    spread = prior.ppf(np.tile(np.linspace(0, 1, length + 2)[1:-1, None], len(row)))
    found = []
    for k, scale in scales.items():
        line = _Line(density, row, k, np.r_[row[k] + scale * steps, spread[:, k]])
        line.resolve(prior.quantiles[k][0], prior.quantiles[k][-1])
        found.append(line.peaks())
    rows, heights = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-heights)
    return rows[order], heights[order]


class _Line:
    def __init__(self, density: Collapsed, row: Array, column: int, grid: Array) -> None:
        self._density, self._row, self._column = density, row, column
        self._is_whole = column >= density.dimension
        self._x, self._heights = np.zeros(0), np.zeros(0)
        self._add(grid)

    def _rows(self, x: Array) -> Array:
        return np.where(np.arange(len(self._row)) == self._column, x[:, None], self._row)

    def _add(self, x: Array) -> int:
        x = np.setdiff1d(x.round() if self._is_whole else x, self._x)
        rows, density = self._rows(x), self._density
        fresh = density.of_rows(rows) if self._is_whole else density(rows[:, : density.dimension])
        heights = np.r_[self._heights, fresh]
        self._x, order = np.unique(np.r_[self._x, x], return_index=True)
        self._heights = heights[order]
        return len(x)

    def resolve(self, lower: float, upper: float) -> None:
        """Halve the steps, between two ends, wherever the bend changes twice within three of them.

        Only a periodic function makes peaks without end, so only there must the work be finished.
        """
        density = self._density
        variables = [*density.continuous, *density.discrete]
        variable = [v for v in variables for _ in range(v.unknown.size)][self._column]
        waves = (node for node in ancestors(density.terms) if node.kind in _WAVES)
        is_periodic = any(variable.unknown in node.unknowns for node in waves)
        cost = density.cost / len(density.states) if self._is_whole else density.cost
        most = min(len(self._x) + (_PERIODIC if is_periodic else _REFINING) / cost, _MOST_POINTS)
        while True:
            x, middles = self._x, (self._x[:-1] + self._x[1:]) / 2
            wanted = middles[self._is_rough() & (x[1:] > lower) & (x[:-1] < upper)]
            if len(x) + len(wanted) > most and is_periodic:
                raise refusal(
                    f"the density of {variable.name} has more narrow peaks than can be searched; "
                    "a tighter prior would leave fewer"
                )
            if len(x) + len(wanted) > most or not self._add(wanted):
                return

    def _is_rough(self) -> Array:
        """For each step."""
        x, y = self._x, self._heights
        chord = y[:-2] + (y[2:] - y[:-2]) * (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        is_bent = np.abs(y[1:-1] - chord) > _RIPPLE + 1e-6 * np.abs(y[1:-1])
        bends = np.where(is_bent & np.isfinite(chord), np.sign(y[1:-1] - chord), 0)
        turns = np.flatnonzero(bends[:-1] * bends[1:] < 0) + 1
        crowded = turns[:-1][np.diff(turns) <= 2]
        is_rough = np.zeros(len(x) - 1, dtype=bool)
        is_rough[np.clip(crowded[:, None] + np.arange(-3, 6), 0, len(x) - 2)] = True
        return is_rough

    def _tops(self) -> Array:
        y = np.nan_to_num(self._heights, nan=np.inf, neginf=-np.inf)
        return 1 + np.flatnonzero(
            (y[1:-1] > y[:-2] + 1e-6) & (y[1:-1] >= y[2:]) & (y[1:-1] < np.inf)
        )

    def peaks(self) -> tuple[Array, Array]:
        """No climb follows along whole numbers, so there each peak is closed in on."""
        while self._is_whole and len(tops := self._tops()):
            if not self._add(np.linspace(self._x[tops - 1], self._x[tops + 1], 9).ravel()):
                break
        tops = self._tops()
        tops = tops[self._x[tops] != self._row[self._column]]
        return self._rows(self._x[tops]), self._heights[tops]
