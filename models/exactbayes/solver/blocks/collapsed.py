"""The log density of the outer unknowns, with every block integrated out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..graph.model import ModelGraph
from ..graph.node import Array, Node, Program, Values, ancestors, by_point, split
from ..structure.plan import ConjugatePart, GaussianPart, Part, Plan
from ..structure.smoothness import branches
from ..structure.terms import LogDensity
from .block import Block, Conditional
from .conjugate import ConjugateBlock
from .local import LocalBlock
from .rebased import gaussian_block
from .states import StateSpace

#: Beyond this, squares and products overflow, and a density that looks like zero may not be.
_LARGEST = 1e100


@dataclass(frozen=True)
class Batch:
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

    def __init__(self, graph: ModelGraph, plan: Plan, report: Callable[[float], None]) -> None:
        self.graph, self.plan, self.report = graph, plan, report
        self.continuous = [v for v in plan.outer if not v.is_discrete]
        self.discrete = [v for v in plan.outer if v.is_discrete]
        self.dimension = plan.dimension
        #: The variable that each coordinate of a point belongs to.
        self.names = np.array([v.name for v in self.continuous for _ in range(v.unknown.size)])
        self.space = StateSpace(self.discrete)
        self.blocks = [_block(part, graph) for part in plan.parts]
        self.predicted = [LocalBlock(part, graph, is_normalised=True) for part in plan.predicted]
        self.terms = terms = graph.terms_without(block.variables[0] for block in self.predicted)
        self.joint = LogDensity(terms, frozenset(v.unknown for v in graph.variables))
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

    @property
    def cost(self) -> float:
        """Operations for one point, roughly."""
        each = 20 + self.joint.program.cost + sum(block.cost for block in self.blocks)
        return len(self.states) * each

    @property
    def states(self) -> Array:
        return self.space.states

    def parted(self, rows: Array) -> tuple[Array, Array]:
        """The points and states of rows that hold one and then the other."""
        states = rows[:, self.dimension : self.dimension + self.states.shape[1]]
        return rows[:, : self.dimension], np.clip(states.round(), -(2**62), 2**62).astype(int)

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
    ) -> Iterator[Batch]:
        """The points, in pieces whose arrays fit in a processor's cache."""
        blocks = self.blocks if blocks is None else blocks
        program = self.joint.program
        width = max([width, program.width, *(block.width for block in blocks)])
        cost = 20 + program.cost + sum(block.cost for block in blocks)
        # Enough points that the time goes on arithmetic, not on calling NumPy.
        calls = program.overhead + 1e5 * (1 + 5 * len(blocks))
        step = int(np.clip(max(2**16 / width, 5 * calls / cost), 1, max(2**22 // width, 1)))
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            outer, count = self.outer(points[rows], states[rows]), len(points[rows])
            if blocks:
                outer |= zip(self._shared, self._sharing(outer), strict=True)
            yield Batch(rows, count, outer, {block: block.given(outer, count) for block in blocks})
            self.report(count * cost + calls)

    def at(self, points: Array, states: Array) -> tuple[Array, Array]:
        """The log density at each point and its own state, and the rounding error in it."""
        logs, errors = np.empty(len(points)), np.empty(len(points))
        for batch in self.batches(points, states):
            joint, rounding = (by_point(x, batch.count)[:, 0] for x in self.joint(batch.at_centre))
            volume = sum((c.log_volume for c in batch.conditionals.values()), np.zeros(batch.count))
            rounding = rounding + sum(c.rounding for c in batch.conditionals.values())
            total = np.where(np.isnan(joint), -np.inf, joint) + volume
            untrusted = (joint > -np.inf) & ~(rounding < 0.05 + 1e-6 * np.abs(total))
            total[untrusted | np.isposinf(total)] = np.nan
            if (failed := ~np.isfinite(volume)).any():
                total[failed] = np.where(self._is_possible(batch)[failed], np.nan, -np.inf)
            if not np.isfinite(joint).all():
                total[~np.isfinite(joint) & self._overflows(batch, joint)] = np.nan
            total[self._is_out_of_range(batch)] = np.nan
            logs[batch.rows], errors[batch.rows] = total, rounding
        return logs, errors

    def _is_possible(self, batch: Batch) -> Array:
        """Whether the model allows the points at all, so that a block's failure is its own."""
        starts = {node: node.example for block in self.blocks for node in block.unknowns}
        return by_point(self.joint(batch.outer | starts)[0], batch.count)[:, 0] > -np.inf

    def _overflows(self, batch: Batch, joint: Array) -> Array:
        """Whether an exponential overflowed, and left the density or one of its tests undefined."""
        exponents = [by_point(x, batch.count).max(axis=1) for x in self._exponents(batch.at_centre)]
        overflowed = np.max([np.zeros(batch.count), *exponents], axis=0) > 700
        if not overflowed.any():
            return overflowed
        tested = [by_point(x, batch.count) for x in self._tested(batch.at_centre)]
        return overflowed & np.isnan(np.column_stack([joint, *tested])).any(axis=1)

    def _is_out_of_range(self, batch: Batch) -> Array:
        beyond = np.zeros(batch.count, dtype=bool)
        for variable, log_slope in zip(self.continuous, self._jacobians(batch.outer), strict=True):
            limit = np.log(_LARGEST) * variable.unknown.size / variable.log_jacobian.size
            slopes = np.abs(by_point(log_slope, batch.count))
            beyond |= (np.isfinite(slopes) & (slopes > limit)).any(axis=1)
            beyond |= ~(
                np.abs(by_point(batch.outer[variable.unknown], batch.count)) < _LARGEST
            ).all(1)
        return beyond

    def by_state(self, points: Array, states: Array | None = None) -> Array:
        """The log density at each point with each state."""
        states = self.states if states is None else states
        step = max(2**18 // len(states), 1)
        parts = [
            self.at(np.repeat(some, len(states), axis=0), np.tile(states, (len(some), 1)))[0]
            for some in (points[start : start + step] for start in range(0, len(points), step))
        ]
        return np.concatenate([[], *parts]).reshape(len(points), len(states))

    def __call__(self, points: Array) -> Array:
        """The log density at points along the last axis, summed over the states."""
        rows = points.reshape(int(np.prod(points.shape[:-1])), self.dimension)
        if len(self.states) == 1:
            return self.by_state(rows).reshape(points.shape[:-1])
        step = max(2**20 // len(self.states), 1)
        parts = [
            special.logsumexp(self.by_state(rows[start : start + step]), axis=1)
            for start in range(0, len(rows), step)
        ]
        return np.concatenate([[], *parts]).reshape(points.shape[:-1])


def _block(part: Part, graph: ModelGraph) -> Block:
    if isinstance(part, GaussianPart):
        return gaussian_block(part)
    return ConjugateBlock(part) if isinstance(part, ConjugatePart) else LocalBlock(part, graph)
