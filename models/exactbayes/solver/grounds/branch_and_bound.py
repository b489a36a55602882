"""A proof that no peak is hidden, by branch and bound (Moore 1966).

The space is cut into boxes, and each is cut further until its upper bound shows one of two things:
that it holds next to no mass, or that the density nowhere in it stands above a plane through its
middle. The boxes of the second kind then hold all the mass, and the integral must account for them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import permutations, product

import numpy as np
from scipy import special

from ..._numerics.chunks import IN_CACHE, chunks
from ...graph.affine import Enclosure, enclose
from ...graph.bounds import HUGE, TINY
from ...graph.node import Array, Node, Program, Values, ancestors, by_point, constant, split
from ...graph.operations import arrays
from ...graph.operations.elementwise import add, elementwise, mul, sub
from ...graph.reading.model import Variable
from ...graph.terms import WeightedTerms, all_terms
from ..blocks.gaussian import GaussianPart
from ..collapsed import POINT_COST, Collapsed
from ..integrators.integral import ONE_SD, Integral, leverage
from .coverage import Particles

#: The most continuous sides, and sides of any kind, that a box may have.
_MOST_CONTINUOUS, _MOST_SIDES = 2, 3
#: What an enclosure costs, beside a plain evaluation.
_ENCLOSURE_COST = 30
#: A precision is held to this many times its typical value, which only raises the bound, so that
#: a Gaussian block keeps its digits.
_MOST_PRECISION = 1e8
#: A box is dropped if it holds less than this share of the mass, and of each variance.
_NEGLIGIBLE = 1e-10
#: In log density: how far a plane may lie above a box's middle, by the number of continuous sides,
#: and how far it may rise from there.
_SLACK, _RISE = (0.0, 0.02, 0.5), 3.0
#: The first cuts, in sds from the middle of the posterior.
_CUTS = np.array([0, 2, 4, 8, 32, 1e3, 1e6])
#: The boxes reach this factor beyond the scales of the posterior and of the starting point.
_REACH = 1e15
#: Operations to spend at most where a proof is to be expected, and where it is only hoped for.
_BUDGET, _SMALL_BUDGET = 1.5e10, 1e9
#: A proof takes no more than this share of the time that is left, since a search can stand for it.
_TIME_SHARE = 1 / 2
#: The most boxes, and the fewest that a proof takes. A single side gets those at any cost.
_MOST_BOXES, _FEWEST_BOXES = 2e5, 600
#: The nodes along a side in ever finer rules, by the number of continuous sides.
_ORDERS = ((), (6, 8, 11, 16), (4, 5, 7, 10))
#: The most rounds of cutting, and the least relative width that rounding leaves a meaning.
_MOST_ROUNDS, _RESOLUTION = 150, 1e-13
#: A side is not cut while another is this many times as wide, so that every side is cut in time.
_SLIVER = 64
#: In log mass, the gain that is worth a cut across any side but the widest, and relative to
#: a huge log mass, the gain that is only rounding.
_GAIN, _TIE = 0.2, 1e-9
#: Operations that a round costs whatever its size, so that a few boxes may as well be cut finely.
_ROUND = 4e6
#: The most pieces that the cuts of one box make.
_MOST_PIECES = 16
#: Every so many rounds, the bound is tried on specks of this relative size. If it lies above them
#: by more than a nat and this share of the log density, no cutting can help.
_PATIENCE, _SPECK, _LOOSE = 8, 1e-7, 1e-3


class _UpperBound:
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
        self.cost, self.width = _ENCLOSURE_COST * (program.cost + POINT_COST), program.width

    def __call__(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """A bound on each box, and the height at its middle of a plane that lies above it."""
        totals = enclose(self._totals, self._boxes(lower, upper))
        ends = [[by_point(x, len(lower))[:, 0] for x in (t.upper, _plane_above(t))] for t in totals]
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


class _GaussianUpperBound(_UpperBound):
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
        logs = conditional.log_normaliser + conditional.rounding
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
        is_useful = (_plane_above(x) < x.upper) & (x.centre + x.reach < below)
        slopes = np.broadcast_to(x.slopes, (len(x.slopes), len(self.is_whole), *x.slopes.shape[2:]))
        plane = _plane_above(x) + np.einsum("cs,bs...->bc...", self._corners, slopes)
        return np.where(is_useful, plane, x.upper)


def _plane_above(x: Enclosure) -> Array:
    return x.centre + x.radius + 4 * np.finfo(float).eps * x.radius


def _upper_bound_for(density: Collapsed, typical: Values) -> _UpperBound | None:
    """With the fewest sides that will serve, or None if they are too many."""
    outer, parts = [*density.continuous, *density.discrete], density.plan.parts
    if len(parts) == 1 and isinstance(part := parts[0], GaussianPart) and _are_few(outer):
        (block,) = density.blocks
        if _has_fixed_squares(part, block.unknowns):
            terms = all_terms(density.terms, block.unknowns)
            rest = [_weighed(w, t) for t, w in terms.items() if not t.unknowns & block.unknowns]
            return _GaussianUpperBound(density, part, _total(rest), typical)
    variables = outer + [variable for each in parts for variable in each.variables]
    if not _are_few(variables):
        return None
    return _UpperBound(density, variables, [_total(density.terms), *_majorants(density)])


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
            slope = elementwise("psi", mul(0.5, add(p, q)))
            rest = [_weighed(w, t) for t, w in terms.items() if t not in (top, bottom)]
            found.append(reduce(add, rest, mul(mul(weight.item(), gap), arrays.reshape(slope, ()))))
    return found


def _are_few(variables: list[Variable]) -> bool:
    continuous = sum(v.unknown.size for v in variables if not v.is_discrete)
    return continuous <= _MOST_CONTINUOUS and sum(v.unknown.size for v in variables) <= _MOST_SIDES


def _has_fixed_squares(part: GaussianPart, own: frozenset[Node]) -> bool:
    return all(
        (weight.is_constant or (left is right and weight.bounds.upper <= 0))
        and left.unknowns | (right or left).unknowns <= own
        for weight, left, right in part.products
    )


def _weighed(weight: Node, term: Node) -> Node:
    return arrays.reduce("sum", elementwise("weigh", weight, term))


def _gathered(parts: list[Node]) -> WeightedTerms:
    return all_terms(parts, frozenset().union(*(part.unknowns for part in parts)))


def _total(parts: list[Node]) -> Node:
    """The sum, with like terms gathered so that they cancel exactly."""
    return reduce(add, (_weighed(w, term) for term, w in _gathered(parts).items()), constant(0.0))


@dataclass(frozen=True)
class _Covering:
    particles: Particles
    #: The share of the mass, and of each variance, that may lie in no particle's box. It is
    #: infinite if the proof was given up.
    remainder: float
    #: Gauss-Legendre rules on those boxes, each made when first called, if the proof is complete.
    rules: list[Callable[[], Particles]]


def cover(density: Collapsed, integral: Integral, typical: Values) -> _Covering | None:
    """None if the model has too many unknowns. ``typical`` holds some draws of each."""
    bound = _upper_bound_for(density, {node: value[:1] for node, value in typical.items()})
    if bound is None:
        return None
    search = _BranchAndBound(density, bound, integral, typical)
    return search.run() if search.most >= _FEWEST_BOXES else None


@dataclass(frozen=True)
class _Boxes:
    """Along a side of whole numbers, a box holds both its ends."""

    lower: Array
    upper: Array
    #: The upper bound, and that of a plane at the middle.
    highest: Array
    plane: Array

    def __getitem__(self, rows: Array) -> "_Boxes":
        return _Boxes(self.lower[rows], self.upper[rows], self.highest[rows], self.plane[rows])


class _BranchAndBound:
    def __init__(
        self, density: Collapsed, bound: _UpperBound, integral: Integral, typical: Values
    ) -> None:
        self._density, self._bound, self._whole = density, bound, bound.is_whole
        self._log_evidence, self._evaluated = integral.log_evidence, 0
        self._monitor = integral.monitor
        count = max(map(len, typical.values()))
        draws = np.hstack([by_point(typical[v.unknown], count) for v in bound.variables])
        low, self._centre, high = np.quantile(draws, ONE_SD, axis=0)
        self._scale = np.maximum((high - low) / 2, np.where(self._whole, 1, TINY))
        self._slack = _SLACK[np.count_nonzero(~self._whole)]
        self._limits = self._domain()
        # Along a wall, no box is planar, and a great many hold some mass.
        sides, points = len(self._whole), density.parted(draws)[0]
        is_plain = not isinstance(bound, _GaussianUpperBound)
        is_expected = sides == 1 or (sides == 2 and is_plain and density.is_smooth(points))
        share = 1 if is_expected else _SMALL_BUDGET / _BUDGET
        self.most = share * min(_BUDGET / bound.cost, _MOST_BOXES)
        self.most = max(self.most, _FEWEST_BOXES if sides == 1 else 0)
        self.most = min(self.most, _TIME_SHARE * density.progress.left / bound.cost)

    def run(self) -> _Covering:
        boxes = self._bounded(*self._first_boxes())
        found: list[tuple[Array, Array]] = []
        remainder, turn, planar = 0.0, 0, []
        while True:
            log_effects = self._log_effects(boxes)
            matters = ~(log_effects < np.log(_NEGLIGIBLE))
            remainder += np.exp(log_effects[~matters]).sum()
            boxes = boxes[matters & ~self._is_summed(boxes)]
            middles = self._middles(boxes)
            logps = self._logps(middles)
            is_planar = (boxes.plane < logps + self._slack) & (boxes.highest < logps + _RISE)
            is_planar &= ~((boxes.lower < boxes.upper) & self._whole).any(axis=1)
            is_planar |= self._is_point(boxes.lower, boxes.upper).all(axis=1)
            found.append((middles[is_planar], (logps + self._log_volumes(boxes))[is_planar]))
            planar.append((boxes.lower[is_planar], boxes.upper[is_planar]))
            boxes, middles, logps = boxes[~is_planar], middles[~is_planar], logps[~is_planar]
            if not len(middles):
                break
            is_dear = self._evaluated + 2 * middles.size > self.most or turn == _MOST_ROUNDS
            if is_dear or (turn % _PATIENCE == 0 and self._is_hopeless(boxes, middles, logps)):
                # What is left may still point to mass, as much as a box of one sd would hold.
                found.append((middles, logps + np.log(self._scale).sum()))
                remainder = np.inf
                break
            boxes, turn = self._cut(boxes), turn + 1
        rows, log_masses = map(np.concatenate, zip(*found, strict=True))
        kept = np.isfinite(log_masses)
        particles = Particles(*self._density.parted(rows[kept]), log_masses[kept])
        lower, upper = map(np.concatenate, zip(*planar, strict=True))
        has_rules = remainder < np.inf and self._density.dimension and len(lower)
        orders = _ORDERS[np.count_nonzero(~self._whole)] if has_rules else ()
        rules = (cache(partial(self._rule, lower, upper, order)) for order in orders)
        return _Covering(particles, remainder, list(rules))

    def _rule(self, lower: Array, upper: Array, order: int) -> Particles:
        rules = [
            ([0.0], [2.0]) if whole else special.roots_legendre(order) for whole in self._whole
        ]
        nodes, weights = (np.array(list(product(*part))) for part in zip(*rules, strict=True))
        rows = ((lower + upper)[:, None] + (upper - lower)[:, None] * nodes) / 2
        rows = rows.reshape(-1, len(self._whole))
        log_volumes = np.log(upper - lower + self._whole).sum(axis=1, keepdims=True)
        log_masses = self._logps(rows) + (log_volumes + np.log(weights / 2).sum(axis=1)).ravel()
        kept = np.isfinite(log_masses)
        return Particles(*self._density.parted(rows[kept]), log_masses[kept])

    def _logps(self, rows: Array) -> Array:
        return self._in_pieces(lambda some: (self._bound.log_density(some),), rows)[0]

    def _domain(self) -> Array:
        """The least and greatest value along each side."""
        variables = [v for v in self._bound.variables for _ in range(v.unknown.size)]
        start = np.concatenate([v.unknown.value.ravel() for v in self._bound.variables])
        is_logarithm = np.array([not v.log_jacobian.is_constant for v in variables])
        size = np.max(np.abs([start, self._centre, self._scale]), axis=0)
        reach = np.where(is_logarithm, np.log(_REACH), _REACH * np.where(self._whole, 1, size))
        ends = np.sort([start, self._centre], axis=0) + np.array([[-1], [1]]) * reach
        return np.clip(ends, *np.transpose([v.unknown.bounds for v in variables]))

    def _first_boxes(self) -> tuple[Array, Array]:
        """A cut at zero keeps each box to one side of most functions' poles and inflections."""
        sides = []
        for centre, scale, (low, high), whole in zip(
            self._centre, self._scale, self._limits.T, self._whole, strict=True
        ):
            cuts = np.r_[low, 0, centre - scale * _CUTS, centre + scale * _CUTS, high + whole]
            cuts = np.unique(np.clip(cuts.round() if whole else cuts, low, high + whole))
            sides.append((cuts[:-1], cuts[1:] - whole))
        lower, upper = (
            np.stack(np.meshgrid(*ends), axis=-1).reshape(-1, len(sides))
            for ends in zip(*sides, strict=True)
        )
        return lower, upper

    def _bounded(self, lower: Array, upper: Array) -> _Boxes:
        self._evaluated += len(lower)
        return _Boxes(lower, upper, *self._in_pieces(self._bound, lower, upper))

    def _in_pieces(
        self, function: Callable[..., tuple[Array, ...]], *columns: Array
    ) -> list[Array]:
        """So that the arrays stay in a processor's cache."""

        def of_piece(at: slice) -> tuple[Array, ...]:
            self._density.report((at.stop - at.start) * self._bound.cost / 2)
            return function(*(column[at] for column in columns))

        pieces = chunks(len(columns[0]), self._bound.width, IN_CACHE / 2)
        parts = list(self._density.mapped(of_piece, pieces))
        return [np.concatenate(part) for part in zip(*parts, strict=True)] or [np.zeros(0)] * 2

    def _log_volumes(self, boxes: _Boxes) -> Array:
        return np.log(boxes.upper - boxes.lower + self._whole).sum(axis=1)

    def _log_effects(self, boxes: _Boxes) -> Array:
        """A bound on each box's share of the mass, or of a variance if that is more."""
        farthest = np.zeros(len(boxes.lower))
        for ends in (boxes.lower, boxes.upper):
            points, states = self._density.parted(ends)
            counts = slice(points.shape[1], points.shape[1] + states.shape[1])
            scores = np.abs(states - self._centre[counts]) / self._scale[counts]
            farthest = np.c_[farthest, scores, self._monitor.distances(points)].max(axis=1)
        log_shares = boxes.highest + self._log_volumes(boxes) - self._log_evidence
        return log_shares + np.log(leverage(farthest))

    def _is_summed(self, boxes: _Boxes) -> Array:
        """With no point to integrate over, a box whose states are all summed needs no proof."""
        if self._density.dimension:
            return np.zeros(len(boxes.lower), dtype=bool)
        ends = (self._density.parted(end)[1] for end in (boxes.lower, boxes.upper))
        return self._density.space.holds(*ends)

    def _is_point(self, lower: Array, upper: Array) -> Array:
        """For each side, whether it is too short to cut, as around a step in the density."""
        return upper - lower <= np.where(self._whole, 0, _RESOLUTION * np.maximum(-lower, upper))

    def _middles(self, boxes: _Boxes) -> Array:
        middles = (boxes.lower + boxes.upper) / 2
        return np.where(self._whole, np.floor(middles), middles)

    def _is_hopeless(self, boxes: _Boxes, middles: Array, logps: Array) -> bool:
        """Whether the bound fails even on a speck of a box, so that no cutting can help."""
        half = np.where(self._whole, 0, _SPECK * (boxes.upper - boxes.lower))
        half = np.minimum(half, _SPECK * np.hypot(self._scale, middles - self._centre))
        specks = self._bounded(middles - half, middles + half)
        is_loose = ~(specks.plane < logps + 1 + _LOOSE * np.abs(logps))
        weighty = ~(
            specks.highest + np.log(self._scale).sum() < self._log_evidence + np.log(_NEGLIGIBLE)
        )
        return bool((is_loose & weighty).any())

    def _cut(self, boxes: _Boxes) -> _Boxes:
        """Across the side that most lowers the bound on the mass, unless that leaves slivers."""
        count, sides = boxes.lower.shape
        pieces = int(np.clip(_ROUND / self._bound.cost / count / sides, 2, _MOST_PIECES // sides))
        ends = np.arcsinh((np.array([boxes.lower, boxes.upper]) - self._centre) / self._scale)
        each = np.repeat(np.arange(count), sides)
        parts = self._pieces(boxes[each], ends[:, each], np.tile(np.arange(sides), count), pieces)
        is_empty = (parts.lower > parts.upper).any(axis=1)
        masses = np.where(is_empty, -np.inf, parts.highest + self._log_volumes(parts))
        masses = np.logaddexp.reduce(masses.reshape(count, sides, pieces), axis=2)
        masses = np.nan_to_num(masses, nan=HUGE, posinf=HUGE)
        is_open = ~self._is_point(boxes.lower, boxes.upper)
        widths = (ends[1] - ends[0]) * is_open
        is_wide = (widths * _SLIVER >= widths.max(axis=1, keepdims=True)) | self._whole
        # Where no cut gains much, as where every bound is infinite, the widest side is cut.
        masses = masses - (_GAIN + _TIE * np.abs(masses)) * (widths == widths.max(1, keepdims=True))
        masses = np.where(is_wide & is_open, np.fmax(masses, -2 * HUGE), np.inf)
        is_best = np.repeat(masses.argmin(axis=1)[:, None] == np.arange(sides), pieces)
        return parts[is_best & ~is_empty]

    def _pieces(self, boxes: _Boxes, ends: Array, side: Array, pieces: int) -> _Boxes:
        """Even steps near the posterior, and geometric ones far from it."""
        rows, whole = np.arange(len(side)), self._whole[side][:, None]
        low, high = boxes.lower[rows, side][:, None], boxes.upper[rows, side][:, None] + whole
        steps = np.linspace(ends[0, rows, side], ends[1, rows, side], pieces + 1, axis=1)
        cuts = self._centre[side][:, None] + self._scale[side][:, None] * np.sinh(steps)
        cuts = np.where(whole, np.maximum(np.ceil(cuts), low + 1), cuts)
        cuts = np.hstack([low, np.clip(cuts[:, 1:-1], low, np.maximum(high - whole, low)), high])
        lower, upper = (
            np.repeat(end[:, None], pieces, axis=1) for end in (boxes.lower, boxes.upper)
        )
        lower[rows, :, side], upper[rows, :, side] = cuts[:, :-1], cuts[:, 1:] - whole
        return self._bounded(*(end.reshape(-1, end.shape[2]) for end in (lower, upper)))
