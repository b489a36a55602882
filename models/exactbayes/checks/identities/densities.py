"""The log densities that draws are held to: the model's own, and what is left by integration.

A *row* holds every unknown of one draw, on the unconstrained scale.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..._core.refusals import NotSolvableError
from ..._core.types import Floats, Ints
from ..._numerics.chunks import AT_ONCE, IN_CACHE, chunks
from ...graph.derivatives import gradient
from ...graph.node import Node, Program, Values, by_point, split
from ...graph.reading.model import ModelGraph, Variable
from ...graph.terms import TermSum, WeightedTerms, as_log_density, weighted_terms
from ...solver.collapsed import Collapsed
from ...solver.plan import make_plan
from ...solver.progress import Progress
from ...solver.threads import in_threads, runs_users_code

#: A batch has enough rows that arithmetic takes so many times as long as calling NumPy.
_ARITHMETIC = 15
#: A count is clipped to this, which a float holds exactly.
_LARGEST_COUNT = 2.0**53


class RowLayout:
    """Where each variable lies in a row."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = list(variables)
        sizes = [variable.unknown.size for variable in variables]
        self.size = sum(sizes)
        ends = np.cumsum(sizes, dtype=int)
        self.columns = {
            v: slice(end - size, end) for v, size, end in zip(variables, sizes, ends, strict=True)
        }
        #: For each column, the position of its variable.
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.is_continuous = np.array([not v.is_discrete for v in variables])[self.owners]

    def columns_of(self, variables: Iterable[Variable]) -> Ints:
        every = np.arange(self.size)
        return np.concatenate([every[:0], *(every[self.columns[v]] for v in variables)])

    def is_in_range(self, rows: Floats) -> NDArray[np.bool_]:
        inside = np.ones(len(rows), bool)
        for variable, columns in self.columns.items():
            if variable.is_discrete:
                lower, upper = variable.unknown.bounds
                inside &= ((lower <= rows[:, columns]) & (rows[:, columns] <= upper)).all(axis=1)
        return inside

    def values(self, rows: Floats) -> Values:
        values: Values = {}
        for variable, columns in self.columns.items():
            values |= value_of(variable, rows[:, None, columns])
        return values


def value_of(variable: Variable, columns: Floats) -> Values:
    """From (rows, inner, elements). A count is kept in its range, where indexing by it is safe."""
    if variable.is_discrete:
        limits = np.clip(variable.unknown.bounds, -_LARGEST_COUNT, _LARGEST_COUNT)
        columns = np.clip(np.nan_to_num(columns), *limits).astype(int)
    return split(columns, [variable.unknown])


class RowDensity(ABC):
    """A log density of some of a row's columns."""

    #: The variables that it is a density of.
    variables: list[Variable]
    #: Operations for one row.
    cost: float

    @abstractmethod
    def __call__(self, rows: Floats) -> Floats:
        """−∞ where the density is zero, and NaN where it could not be computed."""

    @property
    def differentiable(self) -> list[Variable]:
        return []

    def gradient(self, rows: Floats) -> Floats:
        """In the elements of the ``differentiable`` variables."""
        return np.zeros((len(rows), 0))


class JointDensity(RowDensity):
    """The model's own density, without the Jacobians of any variables in ``untransformed``."""

    def __init__(self, graph: ModelGraph, untransformed: Sequence[Variable] = ()) -> None:
        self.graph, self.variables, self.layout = graph, graph.variables, RowLayout(graph.variables)
        jacobians = [v.log_jacobian for v in graph.variables if v not in untransformed]
        parts = [*graph.factors.values(), *jacobians]
        unknowns = frozenset(variable.unknown for variable in graph.variables)
        self.terms: WeightedTerms = weighted_terms(parts, unknowns)
        self._sum = TermSum(parts, unknowns)
        self.cost = self._sum.program.cost + self.layout.size
        self._has_opaque = runs_users_code(parts)

    def __call__(self, rows: Floats) -> Floats:
        def of_batch(at: slice) -> Floats:
            total = self._sum(self.layout.values(rows[at]))[0]
            return as_log_density(by_point(total, at.stop - at.start)[:, 0])

        return np.concatenate(list(self.batched(of_batch, len(rows), self._sum.program)))

    def batched[T](
        self, function: Callable[[slice], T], count: int, program: Program, inner: int = 1
    ) -> Iterator[T]:
        """A function of each run of rows, which is short enough to stay in a processor's cache."""
        most = _ARITHMETIC * program.overhead / max(program.cost, 1) * program.width
        batches = chunks(count, program.width * inner, np.clip(most, IN_CACHE, AT_ONCE))
        return (map if self._has_opaque else in_threads)(function, batches)

    @cached_property
    def _gradients(self) -> dict[Variable, Node]:
        found = {}
        for variable in self.variables:
            with suppress(NotImplementedError):
                if not variable.is_discrete:
                    found[variable] = gradient(self.terms, variable.unknown)
        return found

    @cached_property
    def _slopes(self) -> Program:
        return Program(self._gradients.values())

    @property
    def differentiable(self) -> list[Variable]:
        return list(self._gradients)

    def gradient(self, rows: Floats) -> Floats:
        def of_batch(at: slice) -> Floats:
            count, slopes = at.stop - at.start, self._slopes(self.layout.values(rows[at]))
            return np.hstack([np.zeros((count, 0)), *(by_point(each, count) for each in slopes)])

        return np.concatenate(list(self.batched(of_batch, len(rows), self._slopes)))


class MarginalDensity(RowDensity):
    """The density of the unknowns that are left once the solver's blocks are integrated out.

    A fault in one of them is then measured in its marginal sds, and no longer hides in the slack
    that its effects leave it.
    """

    def __init__(
        self, density: Collapsed, layout: RowLayout, untransformed: Sequence[Variable] = ()
    ) -> None:
        self.density, self._layout = density, layout
        self.variables = [*density.continuous, *density.discrete]
        self.cost = density.cost / len(density.states)
        self._columns = layout.columns_of(self.variables)
        self._jacobians = Program(v.log_jacobian for v in untransformed)

    def __call__(self, rows: Floats) -> Floats:
        logs = self.density.of_rows(rows[:, self._columns])
        for jacobian in self._jacobians(self._layout.values(rows)):
            logs -= by_point(jacobian, len(rows)).sum(axis=1)
        return logs


def marginal_density(joint: JointDensity) -> MarginalDensity | None:
    """None if no formula or finite sum removes anything. A quadrature would bring its own error."""
    with suppress(NotSolvableError):
        plan = make_plan(joint.graph, predict=False).with_outer(np.inf)
        if plan.parts and plan.dimension:
            return MarginalDensity(Collapsed(joint.graph, plan, Progress(False)), joint.layout)
    return None
