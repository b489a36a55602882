"""The graph's operations and nodes, and their evaluation.

Every value has two batch axes before the node's own shape. The outer one runs over points, and the
inner one over several values at each point, such as the nodes of a block's quadrature. An axis
along which a value does not change has length one, so work that is shared is done once.
"""

import hashlib
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import count
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._core.refusals import NotSolvableError, listed, refusal
from .bounds import ANYTHING, REAL, Bounds, bounds_of

type Array = NDArray[Any]
type Values = dict[Node, Array]
#: The signs that a derivative may have. One that is always zero has none.
type Signs = frozenset[int]
type _Rule = Callable[..., Any] | None

PLUS, MINUS, EITHER = frozenset([1]), frozenset([-1]), frozenset([1, -1])

_SERIAL = count()
#: What a call to NumPy costs, in operations on one number.
CALL_COST = 1500


@dataclass(frozen=True)
class Curve:
    """The shape of a function of one number."""

    #: +1 if it is convex, −1 if it is concave. With ``inflection``, that holds above zero, and the
    #: opposite below.
    bend: int
    #: +1 if it rises everywhere, −1 if it falls, and 0 if it turns at ``lowest``.
    direction: int = 1
    domain: tuple[float, float] = (-np.inf, np.inf)
    lowest: float = 0.0
    #: For a function whose bend changes at zero, a bound on the size of its second derivative.
    inflection: float | None = None
    #: Whether it has values outside ``domain`` too, of which nothing is known here.
    goes_on: bool = False


@dataclass(frozen=True, eq=False)
class Operation:
    """All that the analyses of a graph know about one operation.

    Without a rule, a proof that needs it fails, so a rule that is left out costs speed alone. The
    exceptions are ``smoothness``, ``is_periodic`` and ``pole``, which say where to look harder.
    """

    name: str
    _: KW_ONLY
    #: (analysis, node) → which unknowns each element depends on. By default, all of its inputs'.
    dependence: _Rule = None
    #: Each entry lists inputs which, held fixed, leave it linear in the others.
    linear_given: tuple[tuple[int, ...], ...] = ()
    #: Where it is linear: (node, weight, k) → the w for which Σ w × input k is Σ weight × node.
    adjoint: _Rule = None
    #: Where ``adjoint`` does not serve: (elementwise, node, weight, k) → the gradient in input k of
    #: Σ weight × node, with the weight held fixed. ``elementwise`` makes nodes by name.
    derivative: _Rule = None
    #: The signs of its second derivative, where it is not linear.
    curvature: Signs = EITHER
    #: (node, k) → the signs of its derivative in input k.
    monotonicity: Callable[["Node", int], Signs] = lambda *_: EITHER
    #: For a function of one number, this stands for ``curvature``, ``monotonicity``, ``enclose``.
    curve: Curve | None = None
    #: (arithmetic, *inputs) → an enclosure of its values, from those of its inputs.
    enclose: _Rule = None
    #: A "polynomial" has no scale of its own. A "smooth" function bends over about one unit.
    smoothness: Literal["polynomial", "smooth", "kink", "jump"] = "smooth"
    is_periodic: bool = False
    #: The input near whose zero it bends ever more sharply, if it bends nowhere else.
    singular_input: int | None = None
    #: Whether it can turn a change of sign into a touch of zero, as a square does.
    folds: bool = False
    #: (node) → a node at whose zeros it may be infinite, or None.
    pole: _Rule = None
    #: It is zero only where one of these inputs is.
    zeros_from: tuple[int, ...] = ()
    #: (node, *logs) → about log |node|, from the same of its inputs, for where it overflows.
    log_size: _Rule = None
    #: Whether a NaN in any element of an input makes some element of the result NaN.
    spreads_nan: bool = False
    #: (node, index, select) → some elements alone, from ``select(input, index)``, or None.
    select: _Rule = None


def rising(*_: object) -> Signs:
    return PLUS


#: The ``linear_given`` of a sum, and of a product.
LINEAR, BILINEAR = ((),), ((0,), (1,))
_CONSTANT, _UNKNOWN = Operation("constant"), Operation("unknown", linear_given=LINEAR)


class Node:
    """An array that is a constant, an unknown, or a function of earlier nodes."""

    def __init__(
        self,
        op: Operation,
        example: Array,
        bounds: Bounds,
        inputs: Sequence["Node"] = (),
        function: Callable[..., Array] | None = None,
        detail: Any = None,
    ) -> None:
        self.op, self.kind, self.inputs, self.function = op, op.name, tuple(inputs), function
        #: What sets it apart within its operation: an unknown's name, an index, or some axes.
        self.detail = detail
        #: The value at one point, which fixes the shape and the type.
        self.example = example
        self.bounds = bounds
        self.shape: tuple[int, ...] = example.shape[2:]
        self.size: int = example.size
        #: Operations for one evaluation, roughly.
        self.cost: float = max([self.size, *(node.size for node in inputs)])
        self.serial = next(_SERIAL)
        self.unknowns: frozenset[Node] = (
            frozenset([self])
            if op is _UNKNOWN
            else frozenset().union(*(node.unknowns for node in inputs))
        )
        #: The nodes made from this one, so that none is made twice.
        self.uses: dict[Hashable, Node] = {}

    @property
    def is_constant(self) -> bool:
        return self.op is _CONSTANT

    @property
    def is_float(self) -> bool:
        return self.example.dtype.kind == "f"

    @property
    def value(self) -> Array:
        """A constant's value, or another node's example."""
        return self.example[0, 0, ...]

    def equals(self, number: float) -> bool:
        return self.is_constant and self.bounds == (number, number)

    def signs(self, origin: float = 0.0) -> Signs:
        """The sides of the origin on which it may lie."""
        sides = (-1, self.bounds.lower < origin), (1, self.bounds.upper > origin)
        return frozenset(sign for sign, is_reached in sides if is_reached)

    def coefficients(self, active: frozenset["Node"]) -> tuple[int, ...] | None:
        """The inputs that set its slope, if it is linear in those that depend on some unknowns."""
        for fixed in self.op.linear_given:
            if not any(self.inputs[k].unknowns & active for k in fixed):
                return fixed
        return None

    def __repr__(self) -> str:
        return f"{self.kind}{list(self.shape)}"


def constant(value: Any) -> Node:
    array = np.asarray(value)
    array = array.astype({"b": bool, "i": np.int64, "u": np.int64}.get(array.dtype.kind, float))
    return Node(_CONSTANT, array[None, None], bounds_of(array))


def unknown(name: str, example: Any, bounds: Bounds = REAL) -> Node:
    return Node(_UNKNOWN, constant(example).example, bounds, detail=name)


def apply(
    op: Operation,
    function: Callable[..., Array],
    inputs: Sequence[Node],
    bounds: Bounds = ANYTHING,
    detail: Any = None,
    key: Hashable = None,
) -> Node:
    """``function`` of the inputs. Nodes of one kind and ``key`` on the same inputs are one node."""
    # An empty unknown is never given a value.
    inputs = [node if node.size else constant(node.value) for node in inputs]
    varying = [node for node in inputs if not node.is_constant]
    identity = (op.name, key, *map(_identity, inputs))
    if varying and identity in varying[-1].uses:
        return varying[-1].uses[identity]
    with np.errstate(all="ignore"):
        example = function(*(node.example for node in inputs))
    if not varying or example.size == 0:
        return constant(example[0, 0])
    node = varying[-1].uses[identity] = Node(op, example, bounds, inputs, function, detail)
    return node


def digest(array: Array) -> Hashable:
    """A key for an array. One that held its bytes would keep a copy of it."""
    return array.shape, array.dtype.str, hashlib.sha256(np.ascontiguousarray(array)).digest()


def _identity(node: Node) -> Hashable:
    if node.is_constant:
        return digest(node.example)
    return node


def ancestors(outputs: Iterable[Node], given: Container[Node] = ()) -> list[Node]:
    """The outputs and all that they are made from, back to ``given``, each after its inputs."""
    found, waiting = set(), list(outputs)
    while waiting:
        node = waiting.pop()
        if node not in found:
            found.add(node)
            if node not in given:
                waiting.extend(node.inputs)
    return sorted(found, key=lambda node: node.serial)


def substituted(nodes: Sequence[Node], changes: dict[Node, Node]) -> list[Node]:
    """The nodes, remade with some of their ancestors replaced. ``changes`` gains what is remade."""
    for node in ancestors(nodes, changes):
        if node not in changes and node.function and any(x in changes for x in node.inputs):
            inputs = [changes.get(x, x) for x in node.inputs]
            changes[node] = apply(node.op, node.function, inputs, node.bounds, node.detail, node)
            changes[node].cost = node.cost
    return [changes.get(node, node) for node in nodes]


type _Instruction = tuple[Node, Any, set[Node]]


class Program:
    """Evaluates some nodes from the values of the unknowns, and of any others already known."""

    def __init__(self, outputs: Iterable[Node]) -> None:
        self._outputs = list(outputs)
        nodes = ancestors(self._outputs)
        self._constants = {node: node.example for node in nodes if node.is_constant}
        self._computed = [node for node in nodes if node.inputs]
        self._schedules: dict[frozenset[Node], list[_Instruction]] = {}
        #: Operations for each point, and for each call whatever the number of points.
        self.cost = sum(node.cost for node in self._computed)
        self.overhead = CALL_COST * len(self._computed)
        #: The size of the largest array at one point.
        self.width = max([1, *(node.size for node in nodes if not node.is_constant)])

    def part(self, unknowns: frozenset[Node]) -> tuple[float, int]:
        """The cost and the width of the part that depends on some unknowns."""
        nodes = [node for node in self._computed if node.unknowns & unknowns]
        return sum(node.cost for node in nodes), max(node.size for node in [*nodes, *unknowns])

    def _schedule(self, known: frozenset[Node]) -> list[_Instruction]:
        """Each node to compute, with the values that are not needed after it."""
        if known not in self._schedules:
            nodes = [n for n in ancestors(self._outputs, known) if n.inputs and n not in known]
            last_use = {source: node for node in nodes for source in node.inputs}
            for node in self._outputs:
                last_use.pop(node, None)
            self._schedules[known] = [
                (node, node.function, {s for s in node.inputs if last_use.get(s) is node})
                for node in nodes
            ]
        return self._schedules[known]

    def __call__(self, given: Mapping[Node, Array]) -> list[Array]:
        values = {**self._constants, **given}
        with np.errstate(all="ignore"):
            for node, function, finished in self._schedule(frozenset(given)):
                arguments = [values[source] for source in node.inputs]
                try:
                    values[node] = function(*arguments)
                except (MemoryError, NotSolvableError):
                    raise
                except Exception as error:  # The function may be the user's own.
                    names = listed(sorted(u.detail for u in node.unknowns))
                    raise unreadable(f"a function of {names}", error) from error
                for source in finished:
                    del values[source]
        return [values[node] for node in self._outputs]


def unreadable(what: str, error: Exception) -> NotSolvableError:
    kind = "" if isinstance(error, NotImplementedError) else f"{type(error).__name__}: "
    reason = str(error).partition("\n")[0].rstrip(".")
    return refusal(f"{what} uses what the solver cannot evaluate ({kind}{reason})")


def positions(shape: tuple[int, ...]) -> Array:
    """Each element's place in the flattened array."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def flat(value: Array) -> Array:
    """A value with the node's own axes merged into one."""
    return value.reshape(*value.shape[:2], prod(value.shape[2:]))


def by_point(value: Array, points: int) -> Array:
    """A value without an inner axis, as a row for each point."""
    rows = flat(value)[:, 0]
    return np.broadcast_to(rows, (points, rows.shape[1]))


def at_points(values: Values, at: slice | Array) -> Values:
    return {node: value[at] for node, value in values.items()}


def split(columns: Array, unknowns: Iterable[Node]) -> Values:
    """The unknowns' values, from an array of (points, inner, all their elements)."""
    values, start = {}, 0
    for node in unknowns:
        part = columns[..., start : start + node.size]
        values[node] = part.reshape(columns.shape[:2] + node.shape)
        start += node.size
    return values
