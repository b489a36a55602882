"""PyTensor's ``scan``, as whole-array operations around the smallest loops that it needs.

One step is read, on stand-ins for the sequences and the carried states. States that feed each other
form a loop, and a running sum needs none. Once every state is known at every step, all else is a
map over the steps, and is stacked.

A scan is written out step by step only where that shows more, or runs faster.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from ..._core.refusals import NotSolvableError
from ..bounds import HUGE, TINY, Bounds, union
from ..node import Node, constant, positions
from ..operations import arrays
from ..operations.elementwise import add, exp, log, mul, sub
from ..operations.loops import Recurrence, Tap, rows_of, stand_in
from ..operations.stacking import Stacker

#: Operations in a written-out loop, beyond which reading it alone takes many seconds.
_MOST_OPERATIONS = 150_000
#: The bounds of a state that keeps growing move out to the next of these, or of their negatives.
_WIDER = np.array([-TINY, 0, 1, HUGE, np.inf])


class Purpose(Enum):
    """What a graph is read for, which decides how much a loop may hide."""

    #: Its values alone.
    VALUES = auto()
    #: A density, in which jumps, kinks, poles and periods must be seen.
    DENSITY = auto()
    #: A quantity to report, whose error also depends on where it bends sharply.
    REPORT = auto()


class StepGraph(NamedTuple):
    """One step's outputs, and the tests that reading it set apart."""

    outputs: list[Any]
    identities: list[Node]
    checks: list[Node]


class _WriteOut(Exception):
    """The steps are better written out."""


@dataclass(eq=False)
class _Carried:
    """A state: its rows before the first step, and the lags at which each step reads it."""

    start: Node
    lags: Sequence[int]
    bounds: Bounds
    taps: dict[int, Node] = field(default_factory=dict)
    #: Its value after one step, in terms of the taps.
    new: Node = field(init=False)
    #: The first rows, and one more for each step.
    history: Node = field(init=False)

    def reads(self, other: "_Carried") -> bool:
        return not self.new.unknowns.isdisjoint(other.taps.values())


class ScanReader:
    """``chance`` is the unknown that stands for the randomness in a draw."""

    def __init__(self, op: Any, inputs: list[Any], chance: Node, purpose: Purpose) -> None:
        info, length = op.info, inputs[0]
        if info.as_while or info.n_mit_mot or not length.is_constant:
            raise NotImplementedError("a scan whose length is not fixed")
        self._op, self._inputs, self._steps = op, inputs, int(length.value)
        self._chance, self._purpose = chance, purpose
        self._can_unroll = self._steps * len(op.fgraph.apply_nodes) <= _MOST_OPERATIONS
        self._sequences = [rows_of(x, slice(self._steps)) for x in op.outer_seqs(inputs)]
        self._lags = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
        self._buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
        self._untraced = list(op.outer_untraced_sit_sot(inputs))
        #: Whether some loop is not linear in its states, so that it hides where it bends.
        self.is_bent = False

    def stacked(self, read: Callable[[list[Any], Node], StepGraph]) -> StepGraph | None:
        """The outputs and the tests for all steps, or None if the steps should be written out.

        ``read(inputs, chance)`` translates one step.
        """
        if self._steps < 2:
            return None
        try:
            return self._stacked(read)
        except _WriteOut:
            return None
        except (NotImplementedError, NotSolvableError):  # As for a slice that grows with each step.
            if self._can_unroll:
                return None
            raise

    def unrolled(self, run: Callable[[Any, Sequence[Any]], list[Any]]) -> list[Any]:
        """The outputs, with ``run(op, inputs)`` translating each step in turn."""
        op, inputs, carried = self._op, self._inputs, self._untraced
        histories = [
            [rows_of(x, t) for t in range(-min(lags))]
            for x, lags in zip(self._buffers, self._lags, strict=True)
        ]
        histories += [[] for _ in range(op.info.n_nit_sot)]
        for t in range(self._steps):
            past = [h[lag] for h, lags in zip(histories, self._lags, strict=False) for lag in lags]
            now = [rows_of(sequence, t) for sequence in self._sequences]
            results = run(op, [*now, *past, *carried, *op.outer_non_seqs(inputs)])
            for history, result in zip(histories, results, strict=False):
                history.append(result)
            carried = results[len(histories) :]
        return self._kept([arrays.assemble(history, np.stack) for history in histories]) + carried

    def _kept(self, histories: list[Node]) -> list[Node]:
        """PyTensor keeps only as many of the last rows as each output has room for."""
        room = [x.shape[0] for x in self._buffers]
        room += [int(n.value) for n in self._op.outer_nitsot(self._inputs)]
        return [rows_of(x, slice(-n, None)) for x, n in zip(histories, room, strict=True)]

    def _stacked(self, read: Callable[[list[Any], Node], StepGraph]) -> StepGraph:
        # With a chance for each step, a draw is not hoisted as the same in all of them.
        chances = arrays.broadcast(self._chance, (self._steps,))
        series = {stand_in(rows_of(x, 0), x.bounds): x for x in [*self._sequences, chances]}
        *now, own_chance = series
        starts = [
            (rows_of(x, slice(-min(lags))), [-lag for lag in lags])
            for x, lags in zip(self._buffers, self._lags, strict=True)
        ]
        traced = [_Carried(x, lags, x.bounds) for x, lags in starts]
        untraced = {
            k: _Carried(arrays.reshape(x, (1, *x.shape)), [1], x.bounds)
            for k, x in enumerate(self._untraced)
            if isinstance(x, Node)
        }
        first_untraced = len(traced) + self._op.info.n_nit_sot

        def read_step() -> StepGraph:
            past = [state.taps[lag] for state in traced for lag in state.lags]
            past += [
                untraced[k].taps[1] if k in untraced else x for k, x in enumerate(self._untraced)
            ]
            step = read([*now, *past, *self._op.outer_non_seqs(self._inputs)], own_chance)
            for state, new in zip(traced, step.outputs, strict=False):
                state.new = new
            for k, state in untraced.items():
                state.new = step.outputs[first_untraced + k]
            return step

        states = [*traced, *untraced.values()]
        step, stack = _with_settled_bounds(states, read_step), Stacker(self._steps, series)
        for group in _groups(states):
            self._solve(group, stack)
        maps = list(map(stack, step.outputs[len(traced) : first_untraced]))
        last = [
            rows_of(untraced[k].history, -1) if k in untraced else x
            for k, x in enumerate(self._untraced)
        ]
        tests = [
            [stack(x) if not x.unknowns.isdisjoint(stack.known) else x for x in each]
            for each in (step.identities, step.checks)
        ]
        # At a single step, an index that is data may give structure to what is otherwise opaque.
        if any(self._may_write_out(stack.known[x].unknowns) for x in stack.without_rule):
            raise _WriteOut
        return StepGraph(self._kept([*(state.history for state in traced), *maps]) + last, *tests)

    def _may_write_out(self, unknowns: frozenset[Node]) -> bool:
        """A draw, or a function of data alone, is only ever evaluated, and never analysed."""
        is_analysed = bool(unknowns) and self._chance not in unknowns
        return self._can_unroll and is_analysed and self._purpose is not Purpose.VALUES

    def _solve(self, group: list[_Carried], stack: Stacker) -> None:
        """Find the histories of states that feed each other, and add them to the stack."""
        first = group[0]
        if not any(first.reads(state) for state in group):
            found = [stack(first.new)]
        elif len(group) == 1 and (running := _accumulated(first, stack)):
            found = [running]
        else:
            found = self._looped(group, stack)
        for state, rows in zip(group, found, strict=True):
            state.history = arrays.assemble([state.start, rows], np.concatenate)
            for lag, tap in state.taps.items():
                stack.known[tap] = rows_of(state.history, slice(-lag - self._steps, -lag))
        for state, rows in zip(group, found, strict=True):
            if not state.new.unknowns.isdisjoint(stack.known):
                stack.known.setdefault(state.new, rows)

    def _looped(self, group: list[_Carried], stack: Stacker) -> list[Node]:
        if len({state.new.example.dtype for state in group}) > 1:
            raise NotImplementedError("a long scan whose whole and real states feed each other")
        depth = max(state.start.shape[0] for state in group)
        ends = np.cumsum([state.new.size for state in group])
        columns = [
            np.asarray(end - state.new.size + positions(state.new.shape))
            for state, end in zip(group, ends, strict=True)
        ]
        # A state with a shorter memory repeats its first row, which no step reads.
        starts = [rows_of(x.start, np.arange(-depth, 0).clip(-x.start.shape[0])) for x in group]
        start = arrays.assemble(
            starts, lambda parts: np.hstack([x.reshape(depth, -1) for x in parts])
        )
        taps = [
            Tap(tap, lag, at)
            for state, at in zip(group, columns, strict=True)
            for lag, tap in state.taps.items()
        ]
        row = arrays.reshape(arrays.join([state.new for state in group]), (int(ends[-1]),))
        loop = Recurrence(start, taps, row, stack)
        if self._may_write_out(loop.unknowns):
            is_clear = loop.is_smooth and (self._purpose is Purpose.DENSITY or loop.is_linear)
            if not (loop.is_compiled and is_clear):
                raise _WriteOut
        self.is_bent |= not loop.is_linear
        rows = loop.node()
        return [arrays.take(rows, positions(rows.shape)[:, at]) for at in columns]


def _with_settled_bounds(states: list[_Carried], read_step: Callable[[], StepGraph]) -> StepGraph:
    """Read the step on ever wider bounds, until it keeps every state within its own.

    They then hold at every step, by induction. This is widening (Cousot and Cousot 1977).
    """
    is_first = True
    while True:
        for state in states:
            state.taps = {k: stand_in(rows_of(state.start, -k), state.bounds) for k in state.lags}
        step, is_settled = read_step(), True
        for state in states:
            if state.new.shape != state.start.shape[1:]:
                raise NotImplementedError("a scan whose state changes its shape")
            old = state.bounds
            lower, upper = union(old, state.new.bounds)
            if lower < old.lower and not is_first:
                lower = -_WIDER[np.searchsorted(_WIDER, -lower)]
            if upper > old.upper and not is_first:
                upper = _WIDER[np.searchsorted(_WIDER, upper)]
            state.bounds = Bounds(float(lower), float(upper))
            is_settled &= state.bounds == old
        if is_settled:
            return step
        is_first = False


def _groups(states: list[_Carried]) -> list[list[_Carried]]:
    """The strongly connected sets of states, each after all that it reads."""
    if not states:
        return []
    reads = np.array([[a.reads(b) for b in states] for a in states])
    reaches = np.isfinite(csgraph.shortest_path(reads.astype(float)))
    # A state reaches more states than any that it reads and that does not read it.
    order = np.argsort(reaches.sum(axis=1), kind="stable")
    sets = dict.fromkeys(tuple(np.flatnonzero(reaches[k] & reaches[:, k])) for k in order)
    return [[states[k] for k in members] for members in sets]


def _accumulated(state: _Carried, stack: Stacker) -> Node | None:
    """A running sum or a running product of positive numbers, which need no loop."""
    if list(state.taps) != [1] or state.new.example.dtype == bool:
        return None
    if term := _increment(state.new, state.taps[1]):
        terms = arrays.assemble([state.start, stack(term)], np.concatenate)
        return rows_of(arrays.cumsum(terms, 0), slice(1, None))
    if state.new.kind == "mul" and state.new.is_float:
        for tap, factor in (state.new.inputs, state.new.inputs[::-1]):
            if tap is state.taps[1] and tap not in factor.unknowns and factor.bounds.positive:
                return mul(state.start, exp(arrays.cumsum(log(stack(factor)), 0)))
    return None


def _increment(node: Node, tap: Node) -> Node | None:
    """node − tap, if that does not depend on the tap."""
    if node is tap:
        return constant(np.zeros_like(tap.value))
    if node.kind not in ("add", "sub"):
        return None
    a, b = node.inputs
    if tap not in b.unknowns:
        rest = _increment(a, tap)
        return rest and (add if node.kind == "add" else sub)(rest, b)
    rest = _increment(b, tap) if tap not in a.unknowns and node.kind == "add" else None
    return rest and add(a, rest)
