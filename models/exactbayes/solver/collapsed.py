"""The log density of the outer unknowns, with every block integrated out."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from .._core.refusals import listed, refusal
from .._numerics.chunks import AT_ONCE, IN_CACHE, chunks
from ..graph.bounds import SQUARABLE
from ..graph.concavity import is_concave
from ..graph.node import Array, Node, Program, Values, ancestors, by_point, split
from ..graph.reading.model import ModelGraph, Variable
from ..graph.singularities import branches
from ..graph.terms import TermSum, has_digits, weighted_terms
from .blocks.block import Block, Conditional
from .blocks.local import LocalBlock
from .plan import MOST_STATES, BlockPlan
from .progress import Progress
from .threads import in_threads, runs_users_code

#: A count with more possible values than can be summed starts with this many either side of a peak.
_WINDOW = 32
#: A run of values grows while the quarter of it beside an open end holds this share of the mass.
NEGLIGIBLE = 1e-10
#: Past this, a float skips whole numbers.
_LARGEST = 2.0**53
#: Operations for a point beside its terms, and for a batch beside its points: alone, and a block.
POINT_COST, _BATCH_COST, _BLOCK_COST = 20, 1e5, 5e5
#: A batch has enough points that arithmetic takes so many times as long as calling NumPy. A
#: call holds the GIL, so this also decides how well threads share the work.
_ARITHMETIC = 15
#: Bytes: just under the largest block from which glibc's malloc learns what to keep.
_KEPT_BY_MALLOC = 2**25 - 2**16
#: An exponential of more than this is near the largest double.
_LARGEST_EXPONENT = 700
#: A count is clipped to this, which 64 bits hold.
_LARGEST_COUNT = 2**62


class _StateSpace:
    """Every combination of each element's values, which are one or more runs of whole numbers."""

    def __init__(self, variables: list[Variable]) -> None:
        self._names = listed(variable.name for variable in variables)
        bounds = [v.unknown.bounds for v in variables for _ in range(v.unknown.size)]
        self.lower, self.upper = np.clip(np.reshape(bounds, (-1, 2)).T, -_LARGEST, _LARGEST)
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


@dataclass(frozen=True)
class PointBatch:
    """Some consecutive points, with each block's distribution there."""

    rows: slice
    count: int
    outer: Values
    conditionals: dict[Block, Conditional]

    @property
    def at_centre(self) -> Values:
        centres = (c.centre for c in self.conditionals.values())
        return self.outer | {node: value for centre in centres for node, value in centre.items()}


class Collapsed:
    """A point is a row of the continuous outer unknowns; a state is a row of the discrete ones.

    A log density of −∞ is the model's own. NaN says that floating point could not tell.
    """

    def __init__(self, graph: ModelGraph, plan: BlockPlan, progress: Progress) -> None:
        self.graph, self.plan, self.progress = graph, plan, progress
        self.report = progress.report
        self.continuous = [v for v in plan.outer if not v.is_discrete]
        self.discrete = [v for v in plan.outer if v.is_discrete]
        self.dimension = plan.dimension
        #: The variable that each coordinate of a point belongs to.
        self.names = np.array([v.name for v in self.continuous for _ in range(v.unknown.size)])
        self.space = _StateSpace(self.discrete)
        self.blocks = [part.block(graph) for part in plan.parts]
        self.predicted = [LocalBlock(part, graph, is_normalised=True) for part in plan.predicted]
        self.terms = terms = graph.terms_without(block.variables[0] for block in self.predicted)
        self.joint = TermSum(terms, frozenset(v.unknown for v in graph.variables))
        outer = frozenset(v.unknown for v in plan.outer)
        self._branches = Program(n for n in branches(terms) if n.unknowns <= outer)
        # What the blocks and the joint density all need, such as a kernel's Cholesky factor.
        nodes = ancestors(terms) if self.blocks else []
        needed = [s for node in nodes if not node.unknowns <= outer for s in node.inputs]
        needed += [node for node in nodes if node.kind == "matrix"]
        self._shared = [n for n in dict.fromkeys(needed) if n.inputs and n.unknowns <= outer]
        self._sharing = Program(self._shared)
        self._jacobians = Program(v.log_jacobian for v in self.continuous)
        tests = [node for node in ancestors(terms) if node.kind in ("lt", "le")]
        self._tested = Program(x for node in tests for x in node.inputs if x.unknowns)
        self._exponents = Program(n.inputs[0] for n in ancestors(terms) if n.kind == "exp")
        self._has_opaque = runs_users_code([*graph.terms, *graph.deterministics.values()])
        # Freeing one large block raises malloc's thresholds (see mallopt(3)). Otherwise it hands
        # each batch's arrays back to the system, and fetching them again doubles the time.
        np.empty(_KEPT_BY_MALLOC, np.uint8)

    @property
    def cost(self) -> float:
        """Operations for one point, roughly."""
        each = POINT_COST + self.joint.program.cost + sum(block.cost for block in self.blocks)
        return len(self.states) * each

    @property
    def states(self) -> Array:
        return self.space.states

    @cached_property
    def is_log_concave(self) -> bool:
        """Integrating some unknowns out of a log-concave density leaves it so (Prékopa 1973)."""
        unknowns = frozenset().union(*(term.unknowns for term in self.terms))
        return is_concave(weighted_terms(self.terms, unknowns), unknowns)

    def parted(self, rows: Array) -> tuple[Array, Array]:
        """The points and states of rows that hold one and then the other."""
        states = rows[:, self.dimension : self.dimension + self.states.shape[1]]
        return rows[:, : self.dimension], np.clip(
            states.round(), -_LARGEST_COUNT, _LARGEST_COUNT
        ).astype(int)

    def of_rows(self, rows: Array) -> Array:
        """The log density of such rows, whether or not their states are summed over."""
        points, states = self.parted(rows)
        inside = np.clip(states, self.space.lower.astype(int), self.space.upper.astype(int))
        return np.where((inside == states).all(axis=1), self.at(points, inside)[0], -np.inf)

    def may_be_improper(self, names: Iterable[str]) -> bool:
        """Whether a failure to integrate over some variables could be the fault of their prior."""
        flat = {v.name for v in self.graph.variables if not v.normalised}
        return not self.graph.is_generative and bool(flat & set(names) or not flat)

    def is_smooth(self, points: Array) -> bool:
        """Whether no step or kink of the density lies between some points."""
        for state in self.states[:: len(self.states) // 4 + 1]:
            outer = self.outer(points, np.tile(state, (len(points), 1)))
            if any((value != value[0]).any() for value in self._branches(outer)):
                return False
        return True

    def blocks_for(self, unknowns: frozenset[Node]) -> list[Block]:
        """The blocks that must be drawn to know some unknowns, those that are predicted last."""
        last = [block for block in self.predicted if block.unknowns & unknowns]
        unknowns = unknowns.union(*(block.parents for block in last))
        return [*(block for block in self.blocks if block.unknowns & unknowns), *last]

    def outer(self, points: Array, states: Array) -> Values:
        continuous = split(points[:, None], (v.unknown for v in self.continuous))
        return continuous | split(states[:, None], (v.unknown for v in self.discrete))

    def batches(
        self, points: Array, states: Array, blocks: list[Block] | None = None, width: int = 1
    ) -> Iterator[PointBatch]:
        """The points, in pieces whose arrays fit in a processor's cache."""
        blocks = self.blocks if blocks is None else blocks
        for rows, operations in self._pieces(len(points), blocks, width):
            yield self._batch(points, states, rows, blocks)
            self.report(operations)

    def over_batches[T](
        self,
        function: Callable[[PointBatch], T],
        points: Array,
        states: Array,
        blocks: list[Block] | None = None,
        width: int = 1,
    ) -> Iterator[T]:
        """A function of each of the ``batches``, in order, with the work shared among the cores.

        The batches are the same however many threads there are, so the results are too.
        """
        blocks = self.blocks if blocks is None else blocks
        pieces = self._pieces(len(points), blocks, width)
        results = self.mapped(
            lambda rows: function(self._batch(points, states, rows, blocks)),
            (rows for rows, _ in pieces),
        )
        # An interrupt or a refusal must stop the threads now, not when the iterator is collected.
        with closing(results):
            for k, result in enumerate(results):
                yield result
                self.report(pieces[k][1])

    def mapped[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
        """Like ``map``, in threads unless the graph runs code that may not be safe in them."""
        yield from (map if self._has_opaque else in_threads)(function, items)

    def _pieces(self, count: int, blocks: list[Block], width: int) -> list[tuple[slice, float]]:
        """The rows of each batch, and its operations."""
        program = self.joint.program
        width = max([width, program.width, *(block.width for block in blocks)])
        cost = POINT_COST + program.cost + sum(block.cost for block in blocks)
        calls = program.overhead + _BATCH_COST + _BLOCK_COST * len(blocks)
        most = np.clip(_ARITHMETIC * calls / cost * width, 2 * IN_CACHE, 4 * AT_ONCE)
        return [(at, (at.stop - at.start) * cost + calls) for at in chunks(count, width, most)]

    def _batch(self, points: Array, states: Array, rows: slice, blocks: list[Block]) -> PointBatch:
        outer, count = self.outer(points[rows], states[rows]), rows.stop - rows.start
        if blocks:
            outer |= zip(self._shared, self._sharing(outer), strict=True)
        return PointBatch(
            rows, count, outer, {block: block.given(outer, count) for block in blocks}
        )

    def at(self, points: Array, states: Array) -> tuple[Array, Array]:
        """The log density at each point and its own state, and the rounding error in it."""
        logs, errors = np.empty(len(points)), np.empty(len(points))
        for rows, total, rounding in self.over_batches(self._of_batch, points, states):
            logs[rows], errors[rows] = total, rounding
        for rows in chunks(len(points), self._jacobians.width, IN_CACHE):
            logs[rows][self._is_out_of_range(points[rows], states[rows])] = np.nan
        return logs, errors

    def _of_batch(self, batch: PointBatch) -> tuple[slice, Array, Array]:
        joint, rounding = (by_point(x, batch.count)[:, 0] for x in self.joint(batch.at_centre))
        inner = sum((c.log_normaliser for c in batch.conditionals.values()), np.zeros(batch.count))
        rounding = rounding + sum(c.rounding for c in batch.conditionals.values())
        total = np.where(np.isnan(joint), -np.inf, joint) + inner
        untrusted = (joint > -np.inf) & ~has_digits(total, rounding)
        total[untrusted | np.isposinf(total)] = np.nan
        if (failed := ~np.isfinite(inner)).any():
            total[failed] = np.where(self._is_possible(batch)[failed], np.nan, -np.inf)
        if not np.isfinite(joint).all():
            total[~np.isfinite(joint) & self._overflows(batch, joint)] = np.nan
        return batch.rows, total, rounding

    def _is_possible(self, batch: PointBatch) -> Array:
        """Whether the model allows the points at all, so that a block's failure is its own."""
        starts = {node: node.example for block in self.blocks for node in block.unknowns}
        return by_point(self.joint(batch.outer | starts)[0], batch.count)[:, 0] > -np.inf

    def _overflows(self, batch: PointBatch, joint: Array) -> Array:
        """Whether an exponential overflowed, and left the density or one of its tests undefined."""
        exponents = [by_point(x, batch.count).max(axis=1) for x in self._exponents(batch.at_centre)]
        overflowed = np.max([np.zeros(batch.count), *exponents], axis=0) > _LARGEST_EXPONENT
        if not overflowed.any():
            return overflowed
        tested = [by_point(x, batch.count) for x in self._tested(batch.at_centre)]
        return overflowed & np.isnan(np.column_stack([joint, *tested])).any(axis=1)

    def _is_out_of_range(self, points: Array, states: Array) -> Array:
        """Where squares overflow, a density that looks like zero may not be."""
        beyond = ~(np.abs(points) < SQUARABLE).all(axis=1)
        log_slopes = self._jacobians(self.outer(points, states))
        for variable, log_slope in zip(self.continuous, log_slopes, strict=True):
            if not variable.log_jacobian.equals(0):
                limit = np.log(SQUARABLE) * variable.unknown.size / variable.log_jacobian.size
                slopes = np.abs(by_point(log_slope, len(points)))
                beyond |= (np.isfinite(slopes) & (slopes > limit)).any(axis=1)
        return beyond

    def by_state(self, points: Array) -> Array:
        """The log density at each point with each state."""
        states = self.states
        parts = [
            self.at(np.repeat(some, len(states), axis=0), np.tile(states, (len(some), 1)))[0]
            for some in (points[at] for at in chunks(len(points), len(states), AT_ONCE / 4))
        ]
        return np.concatenate([[], *parts]).reshape(len(points), len(states))

    def __call__(self, points: Array) -> Array:
        """The log density at points along the last axis, summed over the states."""
        rows = points.reshape(int(np.prod(points.shape[:-1])), self.dimension)
        if len(self.states) == 1:
            return self.by_state(rows).reshape(points.shape[:-1])
        parts = [
            special.logsumexp(self.by_state(rows[at]), axis=1)
            for at in chunks(len(rows), len(self.states))
        ]
        return np.concatenate([[], *parts]).reshape(points.shape[:-1])
