"""A recurrence as one node: row t of its value is a function of the rows before it.

Its inputs are the first rows, then the series, which have a row for each step, and last the values
that every step shares. The function of one step is a graph of its own, on stand-ins for those.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._numerics.chunks import chunks
from ..affine import Arithmetic, Enclosure, enclose
from ..bounds import ANYTHING, TRUTH, Bounds
from ..dependence import MOST_ENTRIES, Dependence, Pattern, TooDenseError
from ..node import (
    CALL_COST,
    EITHER,
    PLUS,
    Array,
    Node,
    Operation,
    Program,
    ancestors,
    apply,
    constant,
    positions,
    substituted,
    unknown,
)
from ..singularities import branches, divisors
from ..terms import all_terms, coefficients
from . import arrays
from .elementwise import add, elementwise
from .instructions import Instructions
from .stacking import Stacker

#: The name of every stand-in, which a refusal may show.
STEP = "a step of a scan"
#: A loop of up to so many steps is not worth loading compiled code for.
_FEW_STEPS = 16
#: Uncompiled, each operation of a step is a call to NumPy. It is taken to serve so many points.
_USUAL_BATCH = 100
#: Bytes for the table of which element depends on which, at a bit for each pair.
_MOST_BYTES = 4 * MOST_ENTRIES


class Tap(NamedTuple):
    """A stand-in for some elements of the row that lies ``lag`` steps back."""

    node: Node
    lag: int
    columns: Array


def stand_in(like: Node, bounds: Bounds | None = None) -> Node:
    return unknown(STEP, like.value, bounds or like.bounds)


def rows_of(x: Node, rows: slice | int | Array) -> Node:
    return arrays.move(x, lambda at: at[rows])


class Recurrence:
    """``row`` is a vector, made from the taps and from nodes that ``stack`` gives for each step.

    Whatever does not depend on a tap is hoisted out, and computed for all the steps at once.
    """

    def __init__(self, start: Node, taps: Sequence[Tap], row: Node, stack: Stacker) -> None:
        self._steps, self._depth = stack.count, start.shape[0]
        self._taps, carried = taps, frozenset(tap.node for tap in taps)
        used = (x for node in ancestors([row]) if node.unknowns & carried for x in node.inputs)
        hoisted = [x for x in dict.fromkeys(used) if x.unknowns and not x.unknowns & carried]
        series = {x: stack(x) for x in hoisted if not x.unknowns.isdisjoint(stack.known)}
        shared = [x for x in hoisted if x not in series]
        stand_ins = {x: stand_in(x) for x in [*series, *shared]}
        self._inputs, self._series = [start, *series.values(), *shared], len(series)
        self._stand_ins = list(stand_ins.values())
        (self._row,) = substituted([row], stand_ins)
        self._body = [node for node in ancestors([self._row]) if node.inputs]
        self._program = Program([self._row])
        #: The inputs that set its slopes, if it is linear in the rest.
        self._fixed: tuple[int, ...] | None = None
        if (slopes := coefficients(self._row, carried)) is not None:
            self._fixed = tuple(k for k, x in enumerate(self._stand_ins, 1) if x in slopes)
        self._divisors = divisors(self._row)
        self._is_periodic = any(node.op.is_periodic for node in self._body)
        self._instructions: Instructions | None = None
        if self._steps > _FEW_STEPS and self.unknowns and start.is_float and row.is_float:
            with suppress(NotImplementedError):
                inputs = [*(tap.node for tap in taps), *self._stand_ins]
                self._instructions = Instructions(self._row, inputs)

    @property
    def unknowns(self) -> frozenset[Node]:
        return frozenset().union(*(x.unknowns for x in self._inputs))

    @property
    def is_linear(self) -> bool:
        return self._fixed is not None

    @property
    def is_compiled(self) -> bool:
        return self._instructions is not None

    @property
    def is_smooth(self) -> bool:
        """Whether no step has a jump, a kink, a pole or a period."""
        return not (branches([self._row]) or self._divisors or self._is_periodic)

    def node(self) -> Node:
        """The rows that follow the first ones."""
        is_polynomial = all(node.op.smoothness == "polynomial" for node in self._body)
        op = Operation(
            "loop",
            dependence=self._dependence,
            linear_given=() if self._fixed is None else (self._fixed,),
            adjoint=self._adjoint,
            monotonicity=lambda *_: PLUS if self._rises() else EITHER,
            enclose=self._enclosed,
            smoothness="jump"
            if branches([self._row])
            else "polynomial"
            if is_polynomial
            else "smooth",
            is_periodic=self._is_periodic,
            pole=self._pole,
        )
        node = apply(op, self._evaluated, self._inputs, self._row.bounds, key=self)
        calls = 0 if self.is_compiled else CALL_COST * len(self._body) / _USUAL_BATCH
        node.cost = self._steps * (self._program.cost + calls)
        return node

    def _evaluated(self, *values: Array) -> Array:
        if self._instructions:
            return self._by_kernel(self._instructions, *values)
        return self._by_numpy(*values)

    def _by_numpy(self, start: Array, *values: Array) -> Array:
        batch = np.broadcast_shapes(*(x.shape[:2] for x in (start, *values)))
        given = dict(zip(self._stand_ins, values, strict=True))
        series, rows = list(given.items())[: self._series], list(np.moveaxis(start, 2, 0))
        for t in range(self._steps):
            given |= {node: value[:, :, t] for node, value in series}
            given |= {node: rows[-lag][:, :, columns] for node, lag, columns in self._taps}
            rows += self._program(given)
        shape = (*batch, self._row.size)
        return np.stack([np.broadcast_to(row, shape) for row in rows[self._depth :]], axis=2)

    def _by_kernel(self, instructions: Instructions, start: Array, *values: Array) -> Array:
        from .loop_kernel import run_steps, workspace  # It loads Numba, which few models need.

        batch = np.broadcast_shapes(*(x.shape[:2] for x in (start, *values)))
        series, shared = values[: self._series], values[self._series :]
        is_data = all(x.shape[:2] == (1, 1) for x in series)
        rows = np.empty((*batch, self._steps, self._row.size))
        run_steps(
            instructions.code,
            self._tap_table,
            instructions.results,
            _side_by_side(series, (*((1, 1) if is_data else batch), self._steps)),
            _side_by_side([*shared, instructions.constants[None, None]], batch),
            _side_by_side([start], (*batch, self._depth)),
            rows.reshape(-1, *rows.shape[2:]),
            workspace(instructions.registers + self._depth * self._row.size),
        )
        return rows

    @cached_property
    def _tap_table(self) -> Array:
        """The lag and the column of each element of each tap."""
        return np.array([(tap.lag, k) for tap in self._taps for k in tap.columns.ravel()])

    def _over_steps(self, history: Node, inputs: Sequence[Node]) -> Stacker:
        """For any node of the step, given every row and the inputs after the first."""
        known = dict(zip(self._stand_ins, inputs, strict=True))
        for node in self._stand_ins[self._series :]:
            known[node] = arrays.broadcast(known[node], (self._steps, *node.shape))
        for node, lag, columns in self._taps:
            rows = positions(history.shape)[self._depth - lag :][: self._steps]
            known[node] = arrays.take(history, rows[:, columns])
        return Stacker(self._steps, known)

    def _rises(self) -> bool:
        """Whether it is linear with no negative slope, so that it keeps an input's curvature."""
        carried = frozenset(tap.node for tap in self._taps)
        return self.is_linear and all(
            node.op.monotonicity(node, k) <= PLUS
            for node in self._body
            for k in range(len(node.inputs))
            if k not in (node.coefficients(carried) or ())
        )

    def _pole(self, node: Node) -> Node | None:
        if not self._divisors:
            return None
        history = arrays.assemble([node.inputs[0], node], np.concatenate)
        return arrays.join(list(map(self._over_steps(history, node.inputs[1:]), self._divisors)))

    def _adjoint(self, node: Node, weight: Node, k: int) -> Node | None:
        """The same recurrence, transposed and run backwards (Griewank and Walther 2008, 3.2)."""
        if self._transposed is None:
            return None
        seed, parts = self._transposed
        key = "adjoint", weight
        if key not in node.uses:
            node.uses[key] = self._backwards(node, weight, seed, parts)
        total = node.uses[key]
        if k == 0:
            return rows_of(total, slice(self._depth))
        stack = self._over_steps(constant(np.zeros(total.shape)), node.inputs[1:])
        stack.known[seed] = rows_of(total, slice(self._depth, None))
        source = self._stand_ins[k - 1]
        each = stack(parts.get(source) or constant(np.zeros(source.shape)))
        return each if k <= self._series else arrays.reduce("sum", each, [0])

    @cached_property
    def _transposed(self) -> tuple[Node, dict[Node, Node]] | None:
        """A stand-in for the weight of a row, and the weight that it gives each tap and input."""
        if self._fixed is None:
            return None
        free = [x for k, x in enumerate(self._stand_ins, 1) if k not in self._fixed]
        active = frozenset([*free, *(tap.node for tap in self._taps)])
        seed = unknown(STEP, np.zeros(self._row.shape), ANYTHING)
        terms = all_terms([elementwise("weigh", seed, self._row)], active)
        parts = {term: weight for term, weight in terms.items() if not term.is_constant}
        return (seed, parts) if active.issuperset(parts) else None

    def _backwards(self, node: Node, weight: Node, seed: Node, parts: dict[Node, Node]) -> Node:
        """The total weight of every row, the first ones among them: its own, and its effects'."""
        count, width = self._depth + self._steps, self._row.size
        none = constant(np.zeros((self._depth, width)))
        own = arrays.assemble([none, arrays.broadcast(weight, node.shape)], np.concatenate)
        shared = dict(list(zip(self._stand_ins, node.inputs[1:], strict=True))[self._series :])
        sums, taps = [unknown(STEP, np.zeros(width), own.bounds)], []
        known = {sums[0]: rows_of(own, slice(None, None, -1))}
        for tap in (tap for tap in self._taps if tap.node in parts):
            # The step that reads each row through this tap. Where there is none, a mask is false.
            reader = np.arange(count)[::-1] + tap.lag - self._depth
            is_read = unknown(STEP, True, TRUTH)
            known[is_read] = constant((reader >= 0) & (reader < self._steps))
            taps.append(Tap(stand_in(seed), tap.lag, np.arange(width)))
            changes = shared | {seed: taps[-1].node}
            for x, series in zip(self._stand_ins[: self._series], node.inputs[1:], strict=False):
                changes[x] = stand_in(x)
                known[changes[x]] = rows_of(series, np.clip(reader, 0, self._steps - 1))
            passed = elementwise("switch", is_read, *substituted([parts[tap.node]], changes), 0)
            places = np.full(width, passed.size)
            places[tap.columns.ravel()] = np.arange(passed.size)
            sums.append(arrays.take(arrays.join([passed, constant(0.0)]), places))
        if not taps:
            return own
        backwards = Recurrence(none, taps, reduce(add, sums), Stacker(count, known)).node()
        return rows_of(backwards, slice(None, None, -1))

    @cached_property
    def _links(self) -> list[Pattern]:
        """What each element of each step reads: of all the rows, and of each later input."""
        history = unknown(STEP, np.zeros((self._depth + self._steps, self._row.size), self._dtype))
        # Data stay as they are, since a zero among them cuts a link.
        inputs = [x if x.is_constant else stand_in(x) for x in self._inputs[1:]]
        sources = [history, *(unknown(STEP, x.value) if x.is_constant else x for x in inputs)]
        pattern = Dependence(sources)(self._over_steps(history, inputs)(self._row))
        ends = np.cumsum([x.size for x in sources])
        return [pattern[:, end - x.size : end] for x, end in zip(sources, ends, strict=True)]

    @property
    def _dtype(self) -> np.dtype:
        return self._row.example.dtype

    def _dependence(self, of: Dependence, node: Node) -> Pattern:
        (earlier, *links), (start, *inputs) = self._links, node.inputs
        direct = of.mixed(earlier[:, : start.size], start)
        for link, x in zip(links, inputs, strict=True):
            direct = direct + of.mixed(link, x)
        return _closure(sparse.csr_array(direct), earlier[:, start.size :], self._row.size)

    def _enclosed(self, of: Arithmetic, start: Enclosure, *inputs: Enclosure) -> Enclosure:
        constants = [x for node in self._body for x in node.inputs if x.is_constant]
        known = dict(zip(constants, enclose(constants, {}), strict=True))
        known |= zip(self._stand_ins, inputs, strict=True)
        series = [(node, known[node]) for node in self._stand_ins[: self._series]]
        rows = [_part(start, t) for t in range(self._depth)]
        for t in range(self._steps):
            known |= {node: _part(x, t) for node, x in series}
            known |= {node: _part(rows[-lag], columns) for node, lag, columns in self._taps}
            for node in self._body:
                known[node] = of(node, [known[x] for x in node.inputs])
            rows.append(known[self._row])
        columns = zip(*rows[self._depth :], strict=True)
        return Enclosure(*(np.stack(np.broadcast_arrays(*parts), axis=2) for parts in columns))


def _part(x: Enclosure, index: int | Array) -> Enclosure:
    """Along the node's first axis. A value that is known exactly has one array for both ends."""
    parts = {id(array): array[:, :, index] for array in x}
    return Enclosure(*(parts[id(array)] for array in x))


def _side_by_side(values: Sequence[Array], leading: tuple[int, ...]) -> Array:
    """One packed array of floats, with the batch axes merged, and the values' own axes too."""
    parts = [x.reshape(*x.shape[: len(leading)], -1) for x in values]
    parts = [np.broadcast_to(x, (*leading, x.shape[-1])) for x in parts]
    joined = parts[0] if len(parts) == 1 else np.concatenate([np.empty((*leading, 0)), *parts], -1)
    joined = np.require(joined, float, ["C", "W"])
    return joined.reshape(leading[0] * leading[1], *joined.shape[2:])


def _closure(direct: Pattern, earlier: Pattern, width: int) -> Pattern:
    """Each element depends on its ``direct`` unknowns, and on those of all that it reads."""
    used, columns = np.unique(direct.indices, return_inverse=True)
    count, length = direct.shape[0], len(used) // 8 + 1
    if count * length > _MOST_BYTES:
        raise TooDenseError
    bits = np.zeros((count, length), np.uint8)
    rows = np.repeat(np.arange(count), np.diff(direct.indptr))
    np.bitwise_or.at(bits, (rows, columns // 8), (128 >> columns % 8).astype(np.uint8))
    reads = sparse.csr_array(earlier + sparse.eye_array(count, dtype=bool))
    for first in range(0, count, width):
        ends = reads.indptr[first : first + width + 1]
        sources = bits[reads.indices[ends[0] : ends[-1]]]
        bits[first : first + width] = np.bitwise_or.reduceat(sources, ends[:-1] - ends[0])
    sizes = np.bitwise_count(bits).sum(axis=1, dtype=int)
    if sizes.sum() > MOST_ENTRIES:
        raise TooDenseError
    found = [used[np.unpackbits(bits[at], axis=1).nonzero()[1]] for at in chunks(count, 8 * length)]
    entries = np.ones(sizes.sum(), bool), np.concatenate(found), np.r_[0, sizes.cumsum()]
    return sparse.csr_array(entries, shape=direct.shape)
