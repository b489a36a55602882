"""A user's draws as rows of the model's unknowns, with their names and how they have mixed."""

from collections.abc import Mapping
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.convergence import MIN_ESS
from ..._core.types import Floats, Ints
from ..._numerics.chunks import chunks
from ...graph.dependence import owners
from ...graph.node import Node, Program, by_point
from ...graph.reading.inverse import unconstrained
from ...graph.reading.model import Variable
from ...solver.threads import in_threads
from ..compare.draws import Axes, element_names
from ..compare.quantity import DrawnVariables
from .densities import JointDensity
from .mixing import mixing_of_each

#: The share at the start of each chain that sets the steps, and is not itself tested. An average
#: over thousands of unknowns would show the bias of steps that were tuned on the same draws.
_PILOT_SHARE = 0.03
_PILOT_ROWS = 32
#: Pairs of all the unknowns would take a time that grows with their square.
_PARTNERS = 256
#: The step of an unknown that has not moved, beside its size. Arbitrary.
_WHERE_STUCK = 1e-3
#: A recorded value may differ from the model's by this share of its size, since files keep six
#: digits, and by this share of its sd.
_ROUNDING, _NEGLIGIBLE = 1e-4, 0.02


class UnconstrainedDraws:
    """A row for each draw and a column for each unknown. A pilot of the rows is kept apart."""

    def __init__(
        self, model: Any, joint: JointDensity, draws: DrawnVariables, axes: Mapping[str, Axes]
    ) -> None:
        self._joint, self._draws, self._axes = joint, draws, axes
        self.layout = layout = joint.layout
        self.chains, self.length = draws[layout.variables[0].name].shape[:2]
        #: Every draw, one chain after another.
        self.rows = np.empty((self.chains * self.length, layout.size))
        flat = {name: each.reshape(len(self.rows), -1) for name, each in draws.items()}
        for variable, values in unconstrained(model, joint.graph, flat):
            self.rows[:, layout.columns[variable]] = values

        by_chain = self.rows.reshape(self.chains, self.length, -1)
        first = min(
            ceil(max(_PILOT_SHARE * self.length, _PILOT_ROWS / self.chains)), self.length // 2
        )
        pilot = by_chain[:, :first].reshape(-1, layout.size)
        self.pilot = pilot[:: max(len(pilot) // _PILOT_ROWS, 1)]
        #: The rows that are tested, and how many of them each chain has.
        self.tested = np.arange(len(self.rows)).reshape(self.chains, -1)[:, first:].ravel()
        self.shape = self.chains, self.length - first
        finite = np.ma.masked_invalid(pilot)
        self.centre, sds = finite.mean(axis=0).filled(0), finite.std(axis=0).filled(0)
        self.sds = np.where(sds > 0, sds, _WHERE_STUCK * (1 + np.abs(self.centre)))

    @cached_property
    def log_densities(self) -> Floats:
        return self._joint(self.rows)

    @cached_property
    def is_on_edge(self) -> NDArray[Any]:
        """The rows in which a value was rounded onto the end of its range."""
        return np.isinf(self.rows).any(axis=1)

    @cached_property
    def is_impossible(self) -> NDArray[Any]:
        is_zero = np.isneginf(self.log_densities) | np.isnan(self.rows).any(axis=1)
        return is_zero & ~self.is_on_edge

    @cached_property
    def is_usable(self) -> NDArray[Any]:
        return np.isfinite(self.log_densities) & np.isfinite(self.rows).all(axis=1)

    @cached_property
    def partners(self) -> tuple[Ints, Floats]:
        """The columns on which false dependence is sought, and their tested values, squashed.

        They are picked at random, but small variables before large ones.
        """
        sizes = np.bincount(self.layout.owners)[self.layout.owners]
        order = np.argsort(sizes * np.random.default_rng(0).random(len(sizes)))
        columns = np.sort(order[:_PARTNERS])
        values = (self.rows[np.ix_(self.tested, columns)] - self.centre[columns]) / self.sds[
            columns
        ]
        return columns, np.nan_to_num(np.tanh(values / 2)).astype(np.float32)

    def mismatch(self, name: str, node: Node) -> Floats:
        """For each element, the share of its recorded draws that the unknowns do not give."""
        recorded = self._draws[name].reshape(len(self.rows), -1).astype(float)
        allowed, program = _NEGLIGIBLE * np.nan_to_num(recorded.std(axis=0)), Program([node])

        def count(at: slice) -> Floats:
            value = by_point(program(self.layout.values(self.rows[at]))[0], at.stop - at.start)
            is_apart = np.abs(value - recorded[at]) > allowed + _ROUNDING * np.abs(recorded[at])
            return is_apart[~self.is_on_edge[at]].sum(axis=0)

        counts = list(self._joint.batched(count, len(self.rows), program))
        return np.sum(counts, axis=0) / len(self.rows)

    @cached_property
    def mixing(self) -> tuple[Floats, Floats]:
        """Each column's ESS and R-hat, which are NaN if it hardly varies."""

        def of_columns(at: slice) -> tuple[Floats, Floats]:
            series = np.ascontiguousarray(self.rows[:, at].T)
            return mixing_of_each(np.nan_to_num(series).reshape(-1, self.chains, self.length))

        parts = list(in_threads(of_columns, chunks(self.layout.size, 4 * len(self.rows))))
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    @cached_property
    def ess(self) -> Floats:
        """What hardly varies mixes like the slowest of the rest, or else as slowly as allowed."""
        ess = self.mixing[0]
        known = ess[~np.isnan(ess)]
        return np.where(np.isnan(ess), known.min() if len(known) else MIN_ESS, ess)

    def element_names(self, name: str, shape: tuple[int, ...]) -> list[str]:
        return list(element_names(name, shape, list(self._axes.get(name, {}).values())))

    @cached_property
    def labels(self) -> list[str]:
        """Of the columns."""
        labels = []
        for variable in self.layout.variables:
            shape = variable.unknown.shape
            if self._is_elementwise[variable]:
                labels += self.element_names(variable.name, shape)
            else:
                labels += [f"unconstrained {each}" for each in element_names(variable.name, shape)]
        return labels

    @cached_property
    def signs(self) -> Floats:
        """−1 for a column that falls as its variable rises, as under an upper bound."""
        signs, values = np.ones(self.layout.size), self.layout.values(self.centre[None])
        for variable, columns in self.layout.columns.items():
            if self._is_elementwise[variable]:
                program, u = Program([variable.value]), variable.unknown
                rise = program(values | {u: values[u] + 1})[0] - program(values)[0]
                signs[columns] = np.where(rise.ravel() < 0, -1, 1)
        return signs

    @cached_property
    def _is_elementwise(self) -> dict[Variable, bool]:
        return {
            v: v.value.shape == v.unknown.shape and owners([v.value], v.unknown) is not None
            for v in self.layout.variables
        }
