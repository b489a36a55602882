"""A vector as elementwise operations on a few leaves: where it is steep, and its integrand.

Points that suit the posterior may not show a sudden change. That takes a step or a kink, or a
smooth function whose input ranges far beyond the width of its bends. The graph says where those
are, and a few draws say how far each input ranges.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations

import numpy as np

from ...._numerics.chunks import chunks
from ....graph.node import LINEAR, Array, Node, Program, Values, ancestors, by_point, constant
from ....graph.operations.arrays import DEEPEST
from ....graph.operations.elementwise import Elementwise, is_elementwise, source_index, sub
from ....graph.singularities import branches
from ...blocks.block import Block
from ...blocks.laws import Finite, Law, LogBeta, Normal
from ...collapsed import Collapsed
from ...integration import Integrated
from ...integrators.quadrature import BEND
from ..sampling import draws_at_nodes
from .adaptive import Accuracy, integrate

#: The draws in all, and those of them that show how an input nears a bend.
_DRAWS, _NEAREST = 128, 8
#: A smooth function bends over about one unit. A lattice with a step of half an sd integrates a
#: sigmoid to 1e-6 as long as its input has an sd below this.
_WIDEST = 3.0
#: A step along a line that is far above rounding, and far below an sd.
_AHEAD = 1e-7
#: Operations on one number: what a variable may cost, and what one evaluation costs in the rule,
#: in each step of the formula, and in each law that is interpolated.
BUDGET, _OVERHEAD, _STEP_COST, LAW_COST = 4e9, 200, 5, 200


def sudden_operations(
    solved: Integrated, node: Node, rng: np.random.Generator, *, is_drawn: bool = False
) -> tuple[set[Node], Array]:
    """Those operations, and how far each element may move where no point has been, or else NaN.

    Each of them is given a value from its other side, to see what that does downstream.
    Discrete unknowns count only if they are drawn, since a sum meets all their values.
    """
    free = {variable.value for variable in solved.density.graph.variables}
    sources = {x for x in ancestors([node], free) if x in free or not x.inputs}
    steps = [step for step in ancestors([node], free) if step not in sources]
    bent = {
        step
        for step in steps
        if step.op.smoothness != "polynomial" and any(is_drawn or u.is_float for u in step.unknowns)
    }
    inputs = [x for x in ancestors([node], free) if x in sources] if is_drawn else []
    counts = [x for x in inputs if x.unknowns and not x.is_float]
    if not bent and not counts:
        return set(), np.full(node.size, np.nan)
    usual, varying = {x: x.example for x in sources}, [x for x in sources if x.unknowns]
    for x, drawn in zip(varying, draws_at_nodes(solved, varying, _DRAWS, rng), strict=True):
        usual[x] = drawn.reshape(_DRAWS, 1, *x.shape)
    moved, sudden = dict(usual), set(counts)

    def some(step: Node) -> Array:
        """Where many are added up, a rare region is on the other side of only a few."""
        return rng.random(usual[step].shape) < min(node.size / step.size, 0.5)

    for x in counts:
        beside = np.where(usual[x] < x.bounds.upper, usual[x] + 1, usual[x] - 1)
        moved[x] = np.where(some(x), beside, usual[x]).astype(usual[x].dtype)
    for step in steps:
        assert step.function
        usual[step], moved[step] = (
            step.function(*(values[x] for x in step.inputs)) for values in (usual, moved)
        )
        if step in bent and (found := _other_side(step, usual, free, is_drawn)) and found[0].any():
            moved[step] = np.where(found[0] & some(step), found[1], moved[step])
            sudden.add(step)
    before, after = (values[node].reshape(_DRAWS, -1).astype(float) for values in (usual, moved))
    change = np.nan_to_num(np.abs(after - before), posinf=np.inf).max(axis=0)
    may_move = (change > 0) | (bool(sudden) & (before == before[0]).all(axis=0))
    return sudden, np.where(may_move, change, np.nan)


def _other_side(
    step: Node, values: Values, free: set[Node], is_drawn: bool
) -> tuple[Array, Array] | None:
    """Which elements of an operation are sudden, and a value that each takes at or past a bend."""
    assert step.function
    if step.op.singular_input is not None:
        return _near_zero(step, step.op.singular_input, values, free)
    value, inputs = values[step], [values[x] for x in step.inputs]
    ranges = [x.astype(float).std(axis=0).reshape(-1) for x in inputs]
    widest = sum(x.reshape(value.shape[1:]) if x.size == step.size else x.max() for x in ranges)
    is_kink = step.op.smoothness == "kink"
    if is_kink or not step.is_float or step in branches([step]):
        other = ~value if value.dtype == bool else value + (widest if is_kink else 1)
        return np.array(True), other.astype(value.dtype)
    source = step.inputs[0]
    while source.kind in ("neg", "take"):
        source = source.inputs[0]
    if source.kind == "unknown" and source not in free and len(inputs) == 1:
        return None  # A variable's own transform, as in 1 - p.
    if is_drawn and len(inputs) == 1:
        # Draws have no spacing of their own, so what counts is how thinly they lie at the bend.
        nearest = np.sort(np.abs(inputs[0]), axis=0)[:_NEAREST]
        widest = np.minimum(widest, np.maximum(np.ptp(nearest, axis=0), nearest[0] / _WIDEST))
    at_bend = [
        x * 0 if source.unknowns else x for x, source in zip(inputs, step.inputs, strict=True)
    ]
    is_saturated = (value == value[0]).all(axis=0) & (widest > 0)
    return (widest > _WIDEST) | is_saturated, step.function(*at_bend)


def _near_zero(step: Node, k: int, values: Values, free: set[Node]) -> tuple[Array, Array] | None:
    """For an operation that bends where an input nears zero, or the floor under its squares."""
    assert step.function
    source, inputs = step.inputs[k], [values[x] for x in step.inputs]
    earlier = ancestors([source], free)
    steps = [x for x in earlier if x.unknowns and x not in free]
    folded = {x: 0 * values[x] for x in steps if x.op.folds and x.inputs[0].bounds.lower < 0}
    # A positive unknown is integrated on its log scale, where its powers are smooth.
    if not source.unknowns or not (folded or source.bounds.lower < 0):
        return None
    # The diagonal of L Lᵀ is a sum of squares too, of which only some can vanish.
    factors = {x: values[x.inputs[0]] for x in steps if x.kind == "matmul"}
    grams = {
        x: (kept := factor * (factor > 0).all(axis=0)) @ kept.mT
        for x, factor in factors.items()
        if np.array_equal(factor.mT, values[x.inputs[1]])
    }
    given = {x: values[x] for x in earlier if x in free or not x.inputs}
    floor, size = Program([source])(given | folded | grams)[0], np.abs(values[source])
    has_floor = (floor > 0) & (source.bounds.lower >= 0 or bool(grams))
    least = inputs[k] = np.where(has_floor, floor, size.min(axis=0))
    ratio = np.median(np.where(has_floor, size, size.max(axis=0)) / least, axis=0)
    return ratio > np.exp(_WIDEST), step.function(*inputs)


@dataclass(frozen=True)
class _Leaf:
    """For each element of a formula, one element of a node."""

    node: Node
    index: Array
    #: The block that knows its law. Without one, it is known once the outer unknowns are.
    block: Block | None


@dataclass
class Formula:
    """A vector as elementwise operations on some leaves, for any element at any point."""

    #: The operations that may step, or bend sharply.
    sudden: set[Node]
    #: In order, a leaf, or an operation with the places of its inputs in this list.
    steps: list[_Leaf | tuple[Node, list[int]]] = field(default_factory=list)

    @property
    def leaves(self) -> list[_Leaf]:
        return [step for step in self.steps if isinstance(step, _Leaf)]

    @property
    def random(self) -> list[_Leaf]:
        return [leaf for leaf in self.leaves if leaf.block]

    def _values(self, leaves: list[Array]) -> list[Array]:
        values, waiting = [], iter(leaves)
        for step in self.steps:
            if isinstance(step, _Leaf):
                values.append(next(waiting))
            else:
                assert step[0].function
                values.append(step[0].function(*(values[k] for k in step[1])))
        return values

    def __call__(self, leaves: list[Array]) -> Array:
        return self._values(leaves)[-1].astype(float)

    def bends(self, leaves: list[Array]) -> list[tuple[Node, Array]]:
        """In order, each nonlinear operation with an input at whose zero it may bend."""
        values, found = self._values(leaves), []
        for step in self.steps:
            if (
                isinstance(step, _Leaf)
                or step[0].op.linear_given == LINEAR
                or step[0].kind == "float"
            ):
                continue
            node, inputs = step[0], [values[k] for k in step[1]]
            if isinstance(node.op, Elementwise) and node.op.compares:
                found.append((node, np.subtract(*inputs, dtype=float)))
            elif node.kind != "mul" or all(x.unknowns for x in node.inputs):
                pairs = zip(node.inputs, inputs, strict=True)
                found += [(node, value) for x, value in pairs if x.unknowns and x.is_float]
        return found

    def signs(self, leaves: Callable[[Array], list[Array]], t: Array) -> Array:
        """A whole number that changes wherever a bend passes zero, or turns and so may touch it."""
        code = np.zeros(len(t), dtype=np.int64)
        here, ahead = self.bends(leaves(t)), self.bends(leaves(t + _AHEAD))
        for (node, bend), (_, later) in zip(here, ahead, strict=True):
            code = 5 * code + (bend < 0) + 2 * (later < bend) * (node in self.sudden)
        return code


def formula_of(node: Node, solved: Integrated) -> Formula | None:
    """With as few random leaves as can be.

    None if some leaf has no law that a block knows, or hides a sudden operation.
    """
    sudden = sudden_operations(solved, node, np.random.default_rng(0))[0]
    found = [
        _formula(node, solved.density, Formula(sudden), whole=whole) for whole in (False, True)
    ]
    usable = [
        formula
        for formula in found
        if formula and sudden.isdisjoint(ancestors(leaf.node for leaf in formula.leaves))
    ]
    return min(usable, key=lambda formula: len(formula.random), default=None)


def _formula(root: Node, density: Collapsed, formula: Formula, *, whole: bool) -> Formula | None:
    """With ``whole``, a sum of Gaussian unknowns is one leaf. Otherwise each unknown is."""
    places: dict[tuple[Node, bytes], int | None] = {}

    def owner(node: Node) -> Block | None:
        blocks = density.blocks_for(node.unknowns)
        return blocks[0] if len(blocks) == 1 and blocks[0].has_law(node) else None

    def visit(node: Node, index: Array, depth: int) -> int | None:
        if node.kind == "take":
            node, index = node.inputs[0], node.detail.ravel()[index]
        key = node, index.tobytes()
        if key not in places:
            step = made(node, index, depth + 1)
            places[key] = len(formula.steps) if step else None
            formula.steps += [step] if step else []
        return places[key]

    def made(node: Node, index: Array, depth: int) -> _Leaf | tuple[Node, list[int]] | None:
        is_end = not is_elementwise(node) or depth > DEEPEST
        if (is_end or whole) and (block := owner(node)):
            return _Leaf(node, index, block)
        if is_end:
            return None if density.blocks_for(node.unknowns) else _Leaf(node, index, None)
        inputs = node.inputs
        if whole and node.kind in ("lt", "le") and all(x.unknowns and x.is_float for x in inputs):
            gap = sub(*inputs)
            inputs = (gap, constant(0.0)) if owner(gap) else inputs
        found = [visit(x, source_index(node, x, index), depth) for x in inputs]
        return None if None in found else (node, [k for k in found if k is not None])

    return None if visit(root, np.arange(root.size), 0) is None else formula


def stretched(t: Array) -> tuple[Array, Array]:
    """The distance from the centre in sds, and its slope."""
    return BEND * np.sinh(t / BEND), np.cosh(t / BEND)


@dataclass(frozen=True)
class LineFunctions:
    """Functions of a line's number and a place on it: the formula's leaves, and the density."""

    leaves: Callable[[Array, Array], list[Array]]
    density: Callable[[Array, Array], Array]
    #: The density's relative error.
    error: Callable[[Array, Array], Array] = lambda _, t: np.zeros(len(t))


class Integrand:
    def __init__(self, density: Collapsed, formula: Formula) -> None:
        self._density, self._formula, self._random = density, formula, formula.random
        self._known = [leaf for leaf in formula.leaves if not leaf.block]
        self.program = Program(leaf.node for leaf in self._known)
        self.cost: float = _OVERHEAD + _STEP_COST * len(formula.steps)
        self.is_continuous = all(u.is_float for leaf in self._known for u in leaf.node.unknowns)

    def given(self, points: Array, states: Array, rows: Array, elements: Array) -> list[Array]:
        """The leaves that the outer unknowns decide, for some points' elements."""
        return [
            leaf.node.value.ravel()[leaf.index[elements]]
            if leaf.node.is_constant
            else by_point(value, len(points))[rows, leaf.index[elements]]
            for leaf, value in zip(
                self._known, self.program(self._density.outer(points, states)), strict=True
            )
        ]

    def of_points(self, points: Array, elements: Array) -> list[Array]:
        """The same, for one element at each point, where no leaf depends on a state."""
        parts = [
            self.given(
                points[at], self._density.states[:1], np.arange(len(points[at])), elements[at]
            )
            for at in chunks(len(points), self.program.width)
        ]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def merged(self, known: list[Array], random: list[Array]) -> list[Array]:
        sources = iter(known), iter(random)
        return [next(sources[leaf.block is not None]) for leaf in self._formula.leaves]

    def laws(self, points: Array, states: Array, node: Node | None = None) -> list[Law]:
        """Of the random leaves, or of another node in the first one's block."""
        wanted = [(leaf.block, node or leaf.node) for leaf in self._random if leaf.block]
        blocks = list(dict.fromkeys(block for block, _ in wanted))
        parts = [
            [batch.conditionals[block].law(each) for block, each in wanted]
            for batch in self._density.batches(points, states, blocks)
        ]
        return [first.followed_by(others) for first, *others in zip(*parts, strict=True)]

    def along(
        self, lines: LineFunctions, elements: Array, edges: Array, origin: Array, accuracy: Accuracy
    ) -> Array:
        def function(line: Array, t: Array) -> Array:
            weight = np.nan_to_num(lines.density(line, t))
            offset = self._formula(lines.leaves(line, t)) - origin[elements[line]]
            # A pole, or an overflow far out in a tail, is a point without mass.
            first = np.where(np.isfinite(offset * offset), offset, 0)
            terms = weight[:, None] * np.column_stack([~np.isnan(offset), first, first**2])
            return np.hstack([terms, np.abs(terms) * lines.error(line, t)[:, None]])

        def signs(line: Array, t: Array) -> Array:
            return self._formula.signs(partial(lines.leaves, line), t)

        return integrate(function, signs, elements, edges, accuracy)

    def are_independent(self, laws: list[Law]) -> bool:
        """Whether the random leaves are continuous, and independent given the outer unknowns."""
        return not any(isinstance(law, Finite) for law in laws) and all(
            a.block is not b.block
            or (not isinstance(law, Normal | LogBeta) and (a.index != b.index).all())
            for (a, law), (b, _) in combinations(zip(self._random, laws, strict=True), 2)
        )
