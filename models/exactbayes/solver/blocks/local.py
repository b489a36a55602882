"""A variable whose elements are independent given the rest: a quadrature or a sum for each.

Elements with the same terms, such as groups with equal data, have the same distribution. One of
each class is integrated, and stands for the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._numerics.chunks import chunks
from ...graph.bounds import SQUARABLE, TINY
from ...graph.concavity import is_concave
from ...graph.dependence import owners
from ...graph.duplicates import first_of_each
from ...graph.node import Array, Node, Program, Values, at_points, by_point, split
from ...graph.reading.model import ModelGraph, Variable
from ...graph.terms import WeightedTerms, as_log_density
from .block import MOST_LEVERAGE, Block, BlockDraws, Conditional, Part
from .elements import ElementDensities, classes_of, members_of, of_each_class
from .laws import Finite, Gridded, Law, SinhRule

#: Ever finer and wider rules. The first gives a Normal 1e-6. The last only tests the others.
_RULES = [
    SinhRule(33, 30, 2.5),
    SinhRule(57, 200, 2),
    SinhRule(129, 1e4, 2),
    SinhRule(321, 1e6, 2),
    SinhRule(1025, 1e8, 2),
    SinhRule(4097, 1e10, 2),
]
#: In sds: a fifth of what the outer quadrature aims at.
_TOLERANCE = 2e-5
#: The search for each element's peaks looks along this rule and at so many draws from the prior,
#: and climbs from so many of the local maxima there.
_SCAN, _PRIOR_DRAWS, _MOST_PEAKS = _RULES[-2], 128, 6
#: Operations to spend on that search, and the most points at which it is made.
_REFINING, _MOST_SCANNED = 5e7, 8
#: A peak with less than this share of an element's mass cannot become the centre of its rule.
_WEIGHTLESS = 1e-9
#: In log density, a loss that a climb need not take back.
_SLIGHT = 1.0
#: Relative to its place, a peak's least width: a hundred roundings.
_NARROWEST = 100 * np.finfo(float).eps
#: A count with up to so many values is summed whole. Any other is summed near its peaks, which
#: are taken to reach so many of their widths, and to lie where a float still holds whole numbers.
_MOST_VALUES, _PEAK_REACH, _LARGEST_COUNT = 1e4, 8, 1e15
#: Evaluations that a climb usually takes, and the operations to tidy up after each.
_CLIMBING, _ELEMENT_COST = 25, 10
#: A climb's most turns, enough to cross a double's range, and those after which any top will do.
_MOST_TURNS, _IMPATIENT = 150, 60
#: Uphill, a step grows by the first factor. At a top it changes by at most the second, which
#: narrows with each turn, so that a cliff cannot keep it swinging.
_GROWTH, _MOST_CHANGE = 2.5, 100
#: A step is about one sd long if the second difference of the log density lies between these.
_LEAST_FALL, _MOST_FALL = 0.3, 3
#: A climb looks at its centre, and a step to each side.
_SIDES = np.array([[-1.0], [0.0], [1.0]])
#: A rule whose two last nodes hold more than this share of the mass has not reached the tails.
_MOST_AT_ENDS = 0.02
#: A peak slips between nodes that are so many of its widths apart: near the centre, and farther.
_SPACING_NEAR, _SPACING_FAR = 3, 1.5
#: A count's errors are measured in at least this sd, since a sure count has none.
_LEAST_SD = 0.1
#: In widths. Farther nodes are drawn in, so that the moments by which rules are compared exist.
_CLIPPED = 300
#: The fewest points at which two rules are compared, and a climb's least relative first step.
_FEWEST_COMPARED, _LEAST_STEP = 8, 1e-6


@dataclass(frozen=True)
class LocalPart(Part):
    """A variable whose elements are independent of each other."""

    #: For each element of each term, the one element of the variable that it depends on.
    owners: list[Array]
    is_formula = False

    @classmethod
    def recognise(cls, variables: list[Variable], terms: WeightedTerms) -> Self | None:
        found = owners(list(terms), variables[0].unknown)
        return None if found is None else cls(variables, terms, found)

    def block(self, graph: ModelGraph) -> Block:
        return LocalBlock(self, graph)


class LocalBlock(Block):
    """With ``is_normalised``, the variable's own density is all that depends on it."""

    def __init__(self, part: LocalPart, graph: ModelGraph, *, is_normalised: bool = False) -> None:
        super().__init__(part)
        self._graph, self._is_normalised = graph, is_normalised
        self._unknown = part.variables[0].unknown
        #: For each element, its class of elements that have the same density.
        self.classes = classes_of(part.terms, part.owners, self._unknown)
        self._firsts, self.counts = first_of_each(self.classes), np.bincount(self.classes)
        self._densities = of_each_class(part.terms, part.owners, self._unknown, self.classes)
        #: An unknown with one element for each class. A conditional has its law too.
        self.distinct = self._densities.unknown
        self._program, self._size = self._densities.program, self.distinct.size
        lower, upper = self._unknown.bounds
        #: The number of values of a discrete variable, where all are summed.
        self._values = (
            0 if self._unknown.is_float or upper - lower > _MOST_VALUES else int(upper - lower) + 1
        )
        self.description = f"one {'quadrature' if self._unknown.is_float else 'sum'} an element"
        self._is_unimodal = is_concave(part.terms, self.unknowns)
        # A density that adds up to one, as it must, has no mass elsewhere.
        self.is_proved = bool(self._values) or self._is_unimodal or is_normalised
        #: Where the climb to the centre of each element's rule starts, and its first step.
        self._start = self.distinct.value.ravel().astype(float), np.ones(self._size)
        #: For a count, the share of the values summed that lie below the end of that climb.
        self._share_below = np.full(self._size, 0.5)
        self._is_placed = False
        self._set_level(0)

    def _set_level(self, level: int) -> None:
        self._level, count = level, self._values or _RULES[level].count
        evaluations = count if self._values else count + _CLIMBING
        cost, width = self._program.part(frozenset([self.distinct]))
        self.cost = evaluations * (cost + 3 * width + _ELEMENT_COST * self._size) + self.size
        self.width = max(count * width, self.size)

    def has_law(self, node: Node) -> bool:
        return node is self._unknown

    @cached_property
    def densities(self) -> ElementDensities:
        """Of every element, as draws need them."""
        if self.distinct is self._unknown:
            return self._densities
        return ElementDensities(self.part.terms, self._unknown)

    @cached_property
    def members(self) -> list[tuple[Array, Array]]:
        return members_of(self.classes)

    def given(self, outer: Values, points: int) -> "_LocalConditional":
        return self._given(outer, points, _RULES[self._level])

    def _given(self, outer: Values, points: int, rule: SinhRule) -> "_LocalConditional":
        if self._unknown.is_float:
            centre, scale = self._locate(outer, points)
            nodes = centre[:, None] + scale[:, None] * rule.offsets[:, None]
            widths = rule.widths
        else:
            first = np.full((points, self._size), self._unknown.bounds.lower)
            if not self._values:
                first = self._first(self._locate(outer, points)[0], rule)
            first = np.clip(first, -_LARGEST_COUNT, _LARGEST_COUNT).astype(int)
            nodes = first[:, None] + np.arange(self._values or rule.count)[:, None]
            widths = np.ones(nodes.shape[1])
        logs = self._densities(outer, nodes)
        best = logs.argmax(axis=1, keepdims=True)
        peak = np.take_along_axis(logs, best, axis=1)
        masses = np.subtract(logs.mT, peak.mT, order="C")
        masses[np.isneginf(peak[:, 0])] = 0
        np.exp(masses, out=masses)
        masses *= widths
        integrals = masses.sum(axis=-1)
        chances = np.divide(masses, integrals[..., None], out=masses)
        law: Finite | Gridded
        if self._unknown.is_float:
            law = Gridded(centre, scale, chances, rule)
            integrals *= scale
            integrals[chances[..., [0, -1]].sum(axis=-1) > _MOST_AT_ENDS] = np.nan
        else:
            law = Finite(first, chances)
        return _LocalConditional(
            self, outer, law, np.take_along_axis(nodes, best, axis=1), peak, np.log(integrals)
        )

    def _first(self, centre: Array, rule: SinhRule) -> Array:
        """The least of the whole numbers that are summed."""
        lower, upper = self._unknown.bounds
        first = (np.nan_to_num(centre) - self._share_below * (rule.count - 1)).round()
        return np.clip(first, lower, upper - rule.count + 1)

    def _locate(
        self, outer: Values, points: int, start: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """Each element's mode, and the step over which its log density falls by about a half.

        Three points walk uphill with doubling steps until the middle one is highest, and then
        close in on the top of their parabola. A move downhill, as from a parabola through a cliff,
        is taken back. An element whose density rises for ever gets NaN.
        """
        centre, step = (
            np.array(np.broadcast_to(x, (points, self._size)), float, order="C")
            for x in start or self._start
        )
        climbs = _Climbs(centre, step, is_whole=not self._unknown.is_float)
        for turn in range(_MOST_TURNS):
            if not len(rows := climbs.rows):
                break
            triple = centre[rows, None] + step[rows, None] * _SIDES
            given = at_points(outer, rows)
            if self._unknown.is_float:
                logs = self._densities(given, triple)
            else:
                triple = triple.round()
                limits = np.clip(self._unknown.bounds, -_LARGEST_COUNT, _LARGEST_COUNT)
                inside = np.clip(triple, *limits)
                logs = self._densities(given, inside.astype(int))
                logs[inside != triple] = -np.inf
            climbs.advance(logs, turn)
        centre.flat[climbs.moving] = np.nan
        return centre, step

    def refine(self, outer: Values, weights: Array) -> float:
        """Compare the rule with one that is two levels finer. The points are in random order."""
        if self._values:
            return 0.0
        count = int(np.clip(_REFINING / (self._program.cost * _SCAN.count), 3, _MOST_SCANNED))
        each = [at_points(outer, slice(i, i + 1)) for i in range(min(count, len(weights)))]
        peaks = [] if self._is_unimodal else [self._peaks(given) for given in each]
        if not self._is_placed:
            # A climb from a typical mode is several times shorter.
            self._place(*(peaks[0] if peaks else (*self._locate(each[0], 1), np.ones((1, 1)))))
        while True:
            error = self._gap(outer, weights)
            error += max([0, *(self._unresolved(x, *p) for x, p in zip(each, peaks, strict=False))])
            error += max(map(self._shortfall, each)) if self._is_normalised else 0
            if error < _TOLERANCE or self._level == len(_RULES) - 2:
                return error
            self._set_level(self._level + 1)

    def _gap(self, outer: Values, weights: Array) -> float:
        rules = _RULES[self._level], _RULES[min(self._level + 2, len(_RULES) - 1)]
        count = int(max(4 * _REFINING / (self._program.cost * rules[1].count), _FEWEST_COMPARED))
        weights = weights[:count] * weights.sum() / weights[:count].sum()
        pieces = chunks(len(weights), self._program.width * rules[1].count)
        found, best = (
            np.hstack(
                [
                    self._given(at_points(outer, at), at.stop - at.start, rule).summary()
                    for at in pieces
                ]
            )
            for rule in rules
        )
        gaps = np.nan_to_num(found - best, nan=1.0)
        _, means, sds = np.nan_to_num(best)
        # Where a count is far out or widely spread, it matters more to the variance.
        squares = sds**2 + (means - weights @ means / weights.sum()) ** 2 + _LEAST_SD**2
        leverage = np.sqrt(squares / (weights @ squares)) if not self._unknown.is_float else 1
        moments = np.abs(gaps[1:]).max(axis=0) / np.fmax(sds, _LEAST_SD) * np.fmax(leverage, 1) ** 2
        return 2 * float((weights @ moments).max() + weights @ np.abs(gaps[0] @ self.counts))

    @cached_property
    def _prior(self) -> Node | None:
        return self._graph.prior_draw(self.variables[0], np.random.default_rng(0))

    def _peaks(self, outer: Values) -> tuple[Array, Array, Array]:
        """At one point, the places, widths and relative masses of each element's highest peaks."""
        whole = not self._unknown.is_float
        centre, scale = self._locate(outer, 1)
        centre = np.where(np.isnan(centre), self._start[0], centre)
        rows = [
            centre + np.fmin(scale, SQUARABLE) * _SCAN.offsets[:, None],
            -centre,
            self._start[0],
        ]
        if self._prior:
            starts = {v.unknown: v.unknown.example for v in self._graph.variables}
            chance = {self._graph.chance: np.zeros((_PRIOR_DRAWS, 1))}
            draws = by_point(Program([self._prior])(starts | outer | chance)[0], _PRIOR_DRAWS)
            draws = draws[:, self._firsts]
            rows.append(np.where(np.isfinite(draws), draws, centre))
        x = np.sort(np.vstack(rows), axis=0)
        if whole:
            x = np.clip(x.round(), *np.clip(self._unknown.bounds, -_LARGEST_COUNT, _LARGEST_COUNT))
        logs = np.pad(self._logps(outer, x), [(1, 1), (0, 0)], constant_values=-np.inf)
        # Of equal points only the first counts, and it is compared with the next that differs.
        is_top = (logs[1:-1] > logs[:-2]) & (logs[1:-1] >= _next_unlike(x, logs[1:-1]))
        tops = np.argsort(np.where(is_top, -logs[1:-1], np.inf), axis=0)[:_MOST_PEAKS]
        tops = np.where(np.take_along_axis(is_top, tops, axis=0), tops, tops[0])
        at, beside = (np.take_along_axis(x, k, 0) for k in (tops, np.abs(tops - 1)))
        many = {node: np.repeat(value, len(at), axis=0) for node, value in outer.items()}
        steps = np.maximum(np.abs(at - beside), 1 if whole else _LEAST_STEP * np.abs(at) + TINY)
        peaks, widths = self._locate(many, len(at), (at, steps))
        logps = np.where(np.isnan(peaks), -np.inf, self._logps(outer, np.nan_to_num(peaks)))
        log_masses = as_log_density(logps + np.log(widths))
        return peaks, widths, np.nan_to_num(np.exp(log_masses - log_masses.max(axis=0)))

    def _logps(self, outer: Values, x: Array) -> Array:
        return self._densities(
            outer, (x if self._unknown.is_float else x.round().astype(int))[None]
        )[0]

    def _place(self, peaks: Array, widths: Array, masses: Array) -> None:
        """A rule is finest at its centre, so that goes to the narrowest peak that has any mass."""
        self._is_placed = True
        is_weighty = (masses > _WEIGHTLESS) & ~np.isnan(peaks)
        narrowest = np.where(is_weighty, widths, np.inf).argmin(axis=0)[None]
        start, step = (np.take_along_axis(x, narrowest, axis=0)[0] for x in (peaks, widths))
        is_found = is_weighty.any(axis=0)
        self._start = np.where(is_found, start, self._start[0]), np.where(is_found, step, 1.0)
        reaches = (side * (peaks - start) + _PEAK_REACH * widths for side in (-1, 1))
        below, above = (np.max(reach, axis=0, where=is_weighty, initial=1) for reach in reaches)
        self._share_below = below / (below + above)

    def _unresolved(self, outer: Values, peaks: Array, widths: Array, masses: Array) -> float:
        """The error from peaks that lie beyond the rule, or would slip between its nodes."""
        rule, (centre, scale) = _RULES[self._level], self._locate(outer, 1)
        distance = np.abs(peaks - centre) / scale
        if self._unknown.is_float:
            spacing = np.interp(distance, rule.offsets, rule.widths, right=np.inf)
            missed = spacing * scale > np.where(distance > 2, _SPACING_FAR, _SPACING_NEAR) * widths
        else:
            first = self._first(centre, rule)
            missed = (peaks < first) | (peaks >= first + rule.count)
        leverage = np.clip(distance**2, 1, MOST_LEVERAGE)
        return float(np.max(np.minimum(masses * leverage, 1), where=missed, initial=0))

    def _shortfall(self, outer: Values) -> float:
        """How far from one the rule makes the total mass, at one point."""
        (variable,) = self.variables
        conditional = self.given(outer, 1)
        parts = Program([self._graph.factors[variable.name], variable.log_jacobian])
        logp = sum(part.sum() for part in parts(outer | conditional.centre))
        return (
            float(np.nan_to_num(np.abs(logp + conditional.log_normaliser[0]), nan=1.0)) / self.size
        )


class _Climbs:
    """The climbs of ``_locate``. It moves ``centre`` and ``step`` in place."""

    def __init__(self, centre: Array, step: Array, *, is_whole: bool) -> None:
        self._centre, self._step = centre.reshape(-1), step.reshape(-1)
        self._size, self._is_whole = centre.shape[1], is_whole
        #: The flat places of the climbs that go on, and the points that have any.
        self.moving, self.rows = np.arange(centre.size), np.arange(len(centre))
        #: For each of those climbs: its place among the rows' log densities, and its best so far.
        self._places = self.moving + self.moving // self._size * 2 * self._size
        self._best, self._logp = centre.flatten(), np.full(centre.size, -np.inf)

    def advance(self, logs: Array, turn: int) -> None:
        """From the log densities at the ``rows``, of shape (rows, 3, elements)."""
        c, s = self._centre[self.moving], self._step[self.moving]
        below, middle, above = (logs.ravel()[k * self._size :][self._places] for k in range(3))
        fall, rise = 2 * middle - below - above, above - below
        is_worse = middle < self._logp - _SLIGHT
        np.copyto(self._best, c, where=middle > self._logp)
        np.maximum(middle, self._logp, out=self._logp)
        top = (middle >= np.maximum(below, above)) & (fall > 0) & ~is_worse
        is_shortest = self._is_whole & (s <= 1)
        is_about_an_sd = (fall > _LEAST_FALL) & ((fall < _MOST_FALL) | is_shortest)
        shift = np.where(top, rise / (2 * fall), np.sign(rise))
        shift[~np.isfinite(shift)] = 0
        limit = 1 + _MOST_CHANGE / (1 + turn)
        factor = np.where(top, (1 / np.sqrt(fall)).clip(1 / limit, limit), _GROWTH)
        # A peak that is narrower than the rounding of its place cannot be integrated.
        is_lost = (top & (s < _NARROWEST * np.abs(c))) | np.isnan(c)
        moved = np.where(is_worse, self._best, c + s * shift)
        moved[is_lost] = np.nan
        self._centre[self.moving] = moved
        self._step[self.moving] = np.where(is_worse, s, np.maximum(s * factor, self._is_whole))
        has_ended = is_lost | (top if turn > _IMPATIENT else top & is_about_an_sd)
        if has_ended.any():
            self._keep(np.flatnonzero(~has_ended))

    def _keep(self, at: Array) -> None:
        self.moving, self._best, self._logp = self.moving[at], self._best[at], self._logp[at]
        row = self.moving // self._size
        is_first = np.ones(len(row), dtype=bool)
        is_first[1:] = row[1:] > row[:-1]
        self.rows = row[is_first]
        self._places = self.moving + (3 * (is_first.cumsum() - 1) - row) * self._size


def _next_unlike(x: Array, logs: Array) -> Array:
    """For sorted columns, the log density at the next point that is greater."""
    rows = np.arange(1, len(x) + 1)[:, None]
    is_step = np.diff(x, axis=0, append=np.inf) > 0
    following = np.minimum.accumulate(np.where(is_step, rows, len(x))[::-1], axis=0)[::-1]
    return np.take_along_axis(np.vstack([logs, np.full(x.shape[1], -np.inf)]), following, axis=0)


class _LocalConditional(Conditional):
    """Its arrays have an element for each class."""

    def __init__(
        self,
        block: LocalBlock,
        outer: Values,
        law: Finite | Gridded,
        centre: Array,
        peak: Array,
        log_integrals: Array,
    ) -> None:
        self._block, self._outer, self._law = block, outer, law
        self._peak, self._log_integrals = peak, log_integrals
        self.centre = split(centre[..., block.classes], block.unknowns)
        self.log_normaliser = log_integrals @ block.counts

    def draw(self, uniforms: Array) -> BlockDraws:
        block = self._block
        u = self._law.ppf(uniforms) if block.distinct in block.unknowns else self._ppf(uniforms)
        change = block.densities(self._outer, u) - self._peak[..., block.classes]
        return BlockDraws(split(u, block.unknowns), change.sum(axis=2))

    def _ppf(self, q: Array) -> Array:
        """The members of a class become further inner values, so that its law is not copied."""
        if (q == q[..., :1]).all():
            return self._law.ppf(q[..., : self._block.distinct.size])[..., self._block.classes]
        u = np.empty(q.shape, self._block.distinct.example.dtype)
        for classes, members in self._block.members:
            found = self._law.select(classes).ppf(q[..., members].reshape(len(q), -1, len(classes)))
            u[..., members] = found.reshape(*q.shape[:2], *members.shape)
        return u

    def law(self, node: Node) -> Law:
        return self._law if node is self._block.distinct else self._law.select(self._block.classes)

    def rule_errors(self) -> Array:
        law = self._law
        assert isinstance(law, Gridded)
        # Nodes merge when their spacing nears the rounding of their centre.
        blur = np.finfo(float).eps * np.abs(law.centre) / law.scale
        errors = blur + law.ripple**2 + law.chances[..., [0, -1]].sum(axis=-1)
        return errors[:, self._block.classes]

    def summary(self) -> Array:
        """Each element's log integral, and a mean and sd that always exist, at each point."""
        values, chances = self._law.rule()
        if isinstance(self._law, Gridded):
            values = np.clip(self._law.nodes.offsets, -_CLIPPED, _CLIPPED)
        mean = np.vecdot(chances, values)
        sd = np.sqrt(np.vecdot(chances, (values - mean[..., None]) ** 2))
        return np.stack([self._peak[:, 0] + self._log_integrals, mean, sd])
