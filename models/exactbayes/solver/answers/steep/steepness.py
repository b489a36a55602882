"""Where a quantity can change so suddenly that points which suit the posterior may not show it.

That takes a step or a kink, or a smooth function whose input ranges far beyond the width of its
bends. The graph says where those are, and a few draws say how far each input ranges.
"""

import numpy as np

from ...graph.node import Array, Node, Program, Values, ancestors
from ...integration.strategy import Integrated
from ...structure.smoothness import branches
from ..sampling import draws_at_nodes

#: The draws in all, and those of them that show how an input nears a bend.
_DRAWS, _NEAREST = 128, 8
#: These have no bend of their own.
_POLYNOMIAL = {"add", "sub", "neg", "mul", "weigh", "sqr", "float", "switch", "and", "or", "invert"}
_POLYNOMIAL |= {"take", "join", "pick", "linear", "sum", "prod", "cumsum", "cumprod", "matmul"}
_POLYNOMIAL |= {"all", "any", "isnan", "isinf", "matrix"}
_KINKS = {"abs", "maximum", "minimum", "max", "min"}
#: These bend only where one input, given here, nears zero.
_SINGULAR = {"div": 1, "log": 0, "sqrt": 0, "pow": 0, "gammaln": 0}
_FOLDS = {"sqr", "abs", "pow"}
#: Any other function bends over about one unit. A lattice with a step of half an sd integrates a
#: sigmoid to 1e-6 as long as its input has an sd below this.
_WIDEST = 3.0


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
        if step.kind not in _POLYNOMIAL and any(is_drawn or u.is_float for u in step.unknowns)
    }
    counts = [
        x
        for x in ancestors([node], free)
        if x in sources and is_drawn and x.unknowns and not x.is_float
    ]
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
    if step.kind in _SINGULAR:
        return _near_zero(step, values, free)
    value, inputs = values[step], [values[x] for x in step.inputs]
    ranges = [x.astype(float).std(axis=0).reshape(-1) for x in inputs]
    widest = sum(x.reshape(value.shape[1:]) if x.size == step.size else x.max() for x in ranges)
    if step.kind in _KINKS or not step.is_float or step in branches([step]):
        other = ~value if value.dtype == bool else value + (widest if step.kind in _KINKS else 1)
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


def _near_zero(step: Node, values: Values, free: set[Node]) -> tuple[Array, Array] | None:
    """For an operation that bends where an input nears zero, or the floor under its squares."""
    assert step.function
    source, inputs = step.inputs[_SINGULAR[step.kind]], [values[x] for x in step.inputs]
    earlier = ancestors([source], free)
    steps = [x for x in earlier if x.unknowns and x not in free]
    folded = {x: 0 * values[x] for x in steps if x.kind in _FOLDS and x.inputs[0].bounds.lower < 0}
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
    least = inputs[_SINGULAR[step.kind]] = np.where(has_floor, floor, size.min(axis=0))
    ratio = np.median(np.where(has_floor, size, size.max(axis=0)) / least, axis=0)
    return ratio > np.exp(_WIDEST), step.function(*inputs)
