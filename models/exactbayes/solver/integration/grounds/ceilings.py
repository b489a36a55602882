"""Upper bounds on the log density over boxes."""

from functools import reduce
from itertools import permutations, product

import numpy as np
from scipy import special

from ...blocks.collapsed import Collapsed
from ...graph import arrays
from ...graph.algebra import add, elementwise, mul, sub
from ...graph.model import Variable
from ...graph.node import Array, Node, Program, Values, ancestors, by_point, constant, split
from ...structure.enclosure import Enclosure, enclose
from ...structure.plan import GaussianPart
from ...structure.terms import Terms, all_terms

#: The most continuous sides, and sides of any kind, that a box may have.
MOST_CONTINUOUS, MOST_SIDES = 2, 3
#: What an enclosure costs, beside a plain evaluation.
_ENCLOSURE_COST = 30
#: A precision is held to this many times its typical value, which only raises the ceiling, so that
#: a Gaussian block keeps its digits.
_MOST_PRECISION = 1e8


class Ceiling:
    """For the joint density of some variables. A row lists the point, the state, and any others."""

    def __init__(self, density: Collapsed, variables: list[Variable], totals: list[Node]) -> None:
        """The first of ``totals`` is the log density, and any others are never below it."""
        self.variables, self._density, self._totals = variables, density, totals
        self._unknowns = [variable.unknown for variable in variables]
        self.is_whole = np.repeat(
            [v.is_discrete for v in variables], [u.size for u in self._unknowns]
        )
        self._corners = np.array(list(product((-1.0, 1.0), repeat=len(self.is_whole))))
        program = Program(totals)
        #: Operations for one box, and the size of the largest array there.
        self.cost, self.width = _ENCLOSURE_COST * (program.cost + 20), program.width

    def __call__(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """A bound on each box, and the height at its middle of a plane that lies above it."""
        totals = enclose(self._totals, self._boxes(lower, upper))
        ends = [[by_point(x, len(lower))[:, 0] for x in (t.upper, _roof(t))] for t in totals]
        highest, middle = np.min(ends, axis=0)
        return highest, np.minimum(middle, highest)

    def log_density(self, rows: Array) -> Array:
        values = {u: x.astype(u.example.dtype) for u, x in self._split(rows[:, None]).items()}
        return by_point(self._density.joint(values)[0], len(rows))[:, 0]

    def _split(self, columns: Array) -> Values:
        return split(columns, self._unknowns)

    def _boxes(self, lower: Array, upper: Array) -> dict[Node, Enclosure]:
        centre, half = (lower + upper)[:, None] / 2, (upper - lower)[:, None] / 2
        rounding = np.finfo(float).eps * (np.abs(centre) + half) * (half > 0)
        slopes = half * np.eye(lower.shape[1])
        parts = list(map(self._split, (lower[:, None], upper[:, None], centre, slopes, rounding)))
        return {u: Enclosure(*(part[u] for part in parts)) for u in self._unknowns}


class GaussianCeiling(Ceiling):
    """For the density with a Gaussian block integrated out, where only its precisions vary.

    The block's terms are weight × square, so raising a weight raises the integral, whose logarithm
    is also convex in the weights. Under planes that lie above the weights, the bound is therefore
    convex on the box, and is highest at a corner.
    """

    def __init__(self, density: Collapsed, part: GaussianPart, rest: Node, typical: Values) -> None:
        super().__init__(density, [*density.continuous, *density.discrete], [rest])
        self._products, (self._block,) = part.products, density.blocks
        self._weights = list({p.weight: 0 for p in part.products if not p.weight.is_constant})
        self._floors = [_MOST_PRECISION * x for x in Program(self._weights)(typical)]
        self._factors = Program(
            x for p in part.products for x in (p.weight, p.left, p.right or p.left)
        )
        self.cost += _ENCLOSURE_COST * Program(self._weights).cost / 4
        self.cost += len(self._corners) * density.cost / len(density.states)
        self.width = len(self._corners) * max(self.width, self._block.width)

    def __call__(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        rest, *weights = enclose([*self._totals, *self._weights], self._boxes(lower, upper))
        shape = len(lower), len(self._corners)
        count, given = shape[0] * shape[1], {}
        for node, weight, floor in zip(self._weights, weights, self._floors, strict=True):
            raised = np.maximum(self._at_corners(weight, below=0.0), floor)
            given[node] = np.broadcast_to(raised, shape + node.shape).reshape(count, 1, *node.shape)
        conditional = self._block.given(given, count)
        logs = conditional.log_volume + conditional.rounding
        values = [by_point(x, count) for x in self._factors(given | conditional.centre)]
        for k, (_, _, second) in enumerate(self._products):
            times, left, right = values[3 * k : 3 * k + 3]
            logs = logs + np.vecdot(times, left * right if second else left)
        logs = np.nan_to_num(logs.reshape(shape), nan=np.inf, posinf=np.inf)
        level = rest.upper[:, 0] + logs.max(axis=1)
        logs = logs + self._at_corners(rest, below=np.inf)
        return np.minimum(logs.max(axis=1), level), logs.mean(axis=1)

    def log_density(self, rows: Array) -> Array:
        return self._density.of_rows(rows)

    def _at_corners(self, x: Enclosure, below: float) -> Array:
        """The plane above a node, or its upper end where that is lower or the plane too high."""
        is_useful = (_roof(x) < x.upper) & (x.centre + x.reach < below)
        slopes = np.broadcast_to(x.slopes, (len(x.slopes), len(self.is_whole), *x.slopes.shape[2:]))
        plane = _roof(x) + np.einsum("cs,bs...->bc...", self._corners, slopes)
        return np.where(is_useful, plane, x.upper)


def _roof(x: Enclosure) -> Array:
    return x.centre + x.radius + 4 * np.finfo(float).eps * x.radius


def ceiling_for(density: Collapsed, typical: Values) -> Ceiling | None:
    """With the fewest sides that will serve, or None if they are too many."""
    outer, parts = [*density.continuous, *density.discrete], density.plan.parts
    if len(parts) == 1 and isinstance(part := parts[0], GaussianPart) and _are_few(outer):
        (block,) = density.blocks
        if _has_fixed_squares(part, block.unknowns):
            terms = all_terms(density.terms, block.unknowns)
            rest = [_weighed(w, t) for t, w in terms.items() if not t.unknowns & block.unknowns]
            return GaussianCeiling(density, part, _total(rest), typical)
    variables = outer + [variable for each in parts for variable in each.variables]
    if not _are_few(variables):
        return None
    return Ceiling(density, variables, [_total(density.terms), *_majorants(density)])


def _majorants(density: Collapsed) -> list[Node]:
    """Bounds that stay tight where log-gamma terms are huge, and all but cancel."""
    if not any(node.kind == "gammaln" for node in ancestors(density.terms)):
        return []
    terms = _gathered(density.terms)
    gammas = {t: w.value.ravel() for t, w in terms.items() if t.kind == "gammaln"}
    # The chance of discrete data is at most one.
    found = [_total([term for term in density.terms if term not in density.graph.log_chances])]
    for (top, weight), (bottom, other) in permutations(gammas.items(), 2):
        (p,), (q,) = top.inputs, bottom.inputs
        is_ratio = weight.min() >= 0 and np.array_equal(weight, -other)
        if not (is_ratio and p.size == q.size == 1 and q.bounds.lower >= 0):
            continue
        if (gap := _total([sub(p, q)])).bounds.lower >= 0:
            # log Γ(p) − log Γ(q) is the integral of ψ, which is concave.
            slope = elementwise("psi", mul(0.5, add(p, q)), function=special.psi)
            rest = [_weighed(w, t) for t, w in terms.items() if t not in (top, bottom)]
            found.append(reduce(add, rest, mul(mul(weight.item(), gap), arrays.reshape(slope, ()))))
    return found


def _are_few(variables: list[Variable]) -> bool:
    continuous = sum(v.unknown.size for v in variables if not v.is_discrete)
    return continuous <= MOST_CONTINUOUS and sum(v.unknown.size for v in variables) <= MOST_SIDES


def _has_fixed_squares(part: GaussianPart, own: frozenset[Node]) -> bool:
    return all(
        (weight.is_constant or (left is right and weight.bounds.upper <= 0))
        and left.unknowns | (right or left).unknowns <= own
        for weight, left, right in part.products
    )


def _weighed(weight: Node, term: Node) -> Node:
    return arrays.reduce("sum", elementwise("weigh", weight, term))


def _gathered(parts: list[Node]) -> Terms:
    return all_terms(parts, frozenset().union(*(part.unknowns for part in parts)))


def _total(parts: list[Node]) -> Node:
    """The sum, with like terms gathered so that they cancel exactly."""
    return reduce(add, (_weighed(w, term) for term, w in _gathered(parts).items()), constant(0.0))
