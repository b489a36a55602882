"""The joint values of the discrete outer unknowns that are summed over."""

import numpy as np

from ..errors import listed, refusal
from ..graph.model import Variable
from ..graph.node import Array

MOST_STATES = 200_000
#: A count with more possible values than can be summed starts with this many either side of a peak.
_WINDOW = 32
#: A run of values grows while the quarter of it beside an open end holds this share of the mass.
NEGLIGIBLE = 1e-10


class StateSpace:
    """Every combination of each element's values, which are one or more runs of whole numbers."""

    def __init__(self, variables: list[Variable]) -> None:
        self._names = listed(variable.name for variable in variables)
        bounds = [v.unknown.bounds for v in variables for _ in range(v.unknown.size)]
        self.lower, self.upper = np.clip(np.reshape(bounds, (-1, 2)).T, -(2.0**53), 2.0**53)
        #: For each element, whether some of its possible values are left out.
        self.is_open = self.upper - self.lower >= MOST_STATES
        self._values = [
            np.arange(0) if is_open else np.arange(lower, upper + 1).astype(int)
            for lower, upper, is_open in zip(self.lower, self.upper, self.is_open, strict=True)
        ]
        self.cover(np.concatenate([[], *(v.unknown.value.ravel() for v in variables)])[None])

    def cover(self, states: Array) -> bool:
        """Sum over a window around each of some states too. Returns whether that is more."""
        grown = [self._add(k, x - _WINDOW, x + _WINDOW) for k, x in enumerate(states.T)]
        self._combine()
        return any(grown)

    def follow(self, chances: Array) -> bool:
        """Double each run that ends where the states' chances have not died away."""
        grown = []
        for k in np.flatnonzero(self.is_open).tolist():
            values = self._values[k]
            masses = np.bincount(np.searchsorted(values, self.states[:, k]), chances, len(values))
            ends = np.flatnonzero(np.diff(values) > 1) + 1
            for run, mass in zip(np.split(values, ends), np.split(masses, ends), strict=True):
                if mass[: len(run) // 4 + 1].sum() > NEGLIGIBLE:
                    grown.append(self._add(k, run[:1] - len(run), run[:1]))
                if mass[-(len(run) // 4) - 1 :].sum() > NEGLIGIBLE:
                    grown.append(self._add(k, run[-1:], run[-1:] + len(run)))
        self._combine()
        return any(grown)

    def holds(self, lower: Array, upper: Array) -> Array:
        """For each pair of corners, whether every state between them is summed over."""
        is_held = np.ones(len(lower), dtype=bool)
        for values, first, last in zip(self._values, lower.T, upper.T, strict=True):
            count = np.searchsorted(values, last, side="right") - np.searchsorted(values, first)
            is_held &= count == last - first + 1
        return is_held

    def _add(self, k: int, firsts: Array, lasts: Array) -> bool:
        before = self._values[k]
        ends = np.clip([firsts, lasts], self.lower[k], self.upper[k]).astype(int)
        runs = [np.arange(first, last + 1) for first, last in ends.T]
        self._values[k] = np.unique(np.concatenate([before, *runs]))
        return len(self._values[k]) > len(before)

    def _combine(self) -> None:
        if np.sum(np.log([len(values) for values in self._values])) > np.log(MOST_STATES):
            raise refusal(
                f"its discrete unknowns ({self._names}) depend on each other or on the rest, and "
                f"have more than {MOST_STATES:,} joint values"
            )
        grids = [grid.ravel() for grid in np.meshgrid(*self._values, indexing="ij")]
        self.states = np.stack(grids, axis=1) if grids else np.zeros((1, 0), dtype=int)
