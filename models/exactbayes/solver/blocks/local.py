"""A variable whose elements are independent given the rest: a quadrature or a sum for each."""

from functools import cached_property

import numpy as np

from ..graph.functions import weigh
from ..graph.model import ModelGraph
from ..graph.node import Array, Node, Program, Values, by_point, flat, split
from ..structure.concavity import is_concave
from ..structure.plan import LocalPart, touched
from .block import Block, Conditional
from .laws import Finite, Gridded, Law, Stretch

#: Ever finer and wider rules. The last serves only to test the others.
_RULES = [
    Stretch(33, 30, 2.5),
    Stretch(57, 200, 2),
    Stretch(129, 1e4, 2),
    Stretch(321, 1e6, 2),
    Stretch(1025, 1e8, 2),
    Stretch(4097, 1e10, 2),
]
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
_NARROWEST = 100 * np.finfo(float).eps


class LocalBlock(Block):
    """With ``is_normalised``, the variable's own density is all that depends on it."""

    def __init__(self, part: LocalPart, graph: ModelGraph, *, is_normalised: bool = False) -> None:
        self.variables, self._graph, self._is_normalised = part.variables, graph, is_normalised
        self._unknown = part.variables[0].unknown
        self._program = Program([*part.terms, *part.terms.values()])
        self._groups = [_Groups(owner) for owner in part.owners]
        #: The other unknowns that its density depends on.
        self.parents = touched(part) - {self._unknown}
        self._level = 0
        self.size = self._unknown.size
        lower, upper = self._unknown.bounds
        #: The number of values of a discrete variable, where all are summed.
        self._values = (
            0 if self._unknown.is_float or upper - lower > 1e4 else int(upper - lower) + 1
        )
        self.description = f"one {'quadrature' if self._unknown.is_float else 'sum'} an element"
        self._is_unimodal = is_concave(part.terms, self.unknowns)
        # A density that adds up to one, as it must, has no mass elsewhere.
        self.is_proved = bool(self._values) or self._is_unimodal or is_normalised
        #: Where the climb to the centre of each element's rule starts, and its first step.
        self._start = self._unknown.value.ravel().astype(float), np.ones(self.size)
        #: For a count, the share of the values summed that lie below the end of that climb.
        self._share_below = np.full(self.size, 0.5)
        self._is_placed = self._is_unimodal
        self._set_level(0)

    def _set_level(self, level: int) -> None:
        self._level, count = level, self._values or _RULES[level].count
        evaluations = count if self._values else count + 25
        cost, width = self._program.share(self.unknowns)
        self.cost, self.width = evaluations * (cost + 3 * width + 10 * self.size), count * width

    def has_law(self, node: Node) -> bool:
        return node is self._unknown

    def log_density(self, outer: Values, u: Array) -> Array:
        """Each element's own log density, for ``u`` of shape (points, variations, elements)."""
        results = self._program(outer | split(u, [self._unknown]))
        total = np.zeros(u.shape)
        for groups, term, weight in zip(
            self._groups, results, results[len(self._groups) :], strict=False
        ):
            groups.add(total, flat(term * weight if weight.all() else weigh(weight, term)))
        return np.where(np.isnan(total), -np.inf, total)

    def given(self, outer: Values, points: int) -> "_Local":
        return self._given(outer, points, _RULES[self._level])

    def _given(self, outer: Values, points: int, rule: Stretch) -> "_Local":
        if self._unknown.is_float:
            centre, scale = self._locate(outer, points)
            nodes = centre[:, None] + scale[:, None] * rule.offsets[:, None]
            log_widths = np.log(scale[:, None] * rule.widths[:, None])
        else:
            first = np.full((points, self.size), self._unknown.bounds.lower)
            if not self._values:
                first = self._first(self._locate(outer, points)[0], rule)
            first = np.clip(first, -1e15, 1e15).astype(int)
            nodes = first[:, None] + np.arange(self._values or rule.count)[:, None]
            log_widths = np.zeros(())
        logs = self.log_density(outer, nodes)
        best = logs.argmax(axis=1, keepdims=True)
        peak = np.take_along_axis(logs, best, axis=1)
        masses = np.exp(np.where(peak > -np.inf, logs - peak, 0) + log_widths)
        volumes = masses.sum(axis=1)
        chances = np.ascontiguousarray((masses / volumes[:, None]).mT)
        law: Finite | Gridded
        if self._unknown.is_float:
            law = Gridded(centre, scale, chances, rule)
            volumes[chances[..., [0, -1]].sum(axis=-1) > 0.02] = np.nan
        else:
            law = Finite(first, chances)
        return _Local(
            self, outer, law, np.take_along_axis(nodes, best, axis=1), peak, np.log(volumes)
        )

    def _first(self, centre: Array, rule: Stretch) -> Array:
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
        whole = not self._unknown.is_float
        centre, step = (
            np.array(np.broadcast_to(x, (points, self.size))) for x in start or self._start
        )
        found = np.zeros(centre.shape, dtype=bool)
        best, height = centre.copy(), np.full(centre.shape, -np.inf)
        rows = np.arange(points)
        for turn in range(150):
            c, s = centre[rows], step[rows]
            triple = c[:, None] + s[:, None] * np.array([[-1.0], [0.0], [1.0]])
            given = {node: value[rows] for node, value in outer.items()}
            if whole:
                triple = triple.round()
                inside = np.clip(triple, *np.clip(self._unknown.bounds, -1e15, 1e15))
                logs = np.where(
                    inside == triple, self.log_density(given, inside.astype(int)), -np.inf
                )
            else:
                logs = self.log_density(given, triple)
            below, middle, above = logs.transpose(1, 0, 2)
            fall = 2 * middle - below - above
            is_worse = middle < height[rows] - _SLIGHT
            best[rows] = np.where(middle > height[rows], c, best[rows])
            height[rows] = np.maximum(middle, height[rows])
            top = (middle >= np.maximum(below, above)) & (fall > 0) & ~is_worse
            settled = top & (
                ((fall > 0.3) & (fall < 3)) | (turn > 60) | (whole & (s <= 1) & (fall > 1))
            )
            uphill = np.nan_to_num(np.sign(above - below))
            shift = np.where(
                top, np.nan_to_num((above - below) / (2 * fall), posinf=0, neginf=0), uphill
            )
            # The limit on a change of step narrows, so that a cliff cannot keep it swinging.
            limit = 1.5 + 100 / (1 + turn / 4) ** 2
            factor = np.where(top, np.clip(fall**-0.5, 1 / limit, limit), 2.5)
            moving = ~found[rows]
            centre[rows] = np.where(moving, np.where(is_worse, best[rows], c + s * shift), c)
            step[rows] = np.where(moving & ~is_worse, np.maximum(s * factor, whole), s)
            # A peak that is narrower than the rounding of its place cannot be integrated.
            is_lost = (moving & top & (s < _NARROWEST * np.abs(c))) | np.isnan(c)
            centre[rows] = np.where(is_lost, np.nan, centre[rows])
            found[rows] |= settled | is_lost
            rows = rows[~found[rows].all(axis=1)]
            if not len(rows):
                break
        return np.where(found, centre, np.nan), step

    def refine(self, outer: Values, weights: Array) -> float:
        """Compare the rule with one that is two levels finer. The points are in random order."""
        if self._values:
            return 0.0
        count = int(np.clip(_REFINING / (self._program.cost * _SCAN.count), 3, _MOST_SCANNED))
        each = [_rows(outer, slice(i, i + 1)) for i in range(min(count, len(weights)))]
        peaks = [] if self._is_unimodal else [self._peaks(given) for given in each]
        if not self._is_placed:
            self._place(*peaks[0])
        while True:
            error = self._gap(outer, weights)
            error += max([0, *(self._unresolved(x, *p) for x, p in zip(each, peaks, strict=False))])
            error += max(map(self._shortfall, each)) if self._is_normalised else 0
            if error < _TOLERANCE or self._level == len(_RULES) - 2:
                return error
            self._set_level(self._level + 1)

    def _gap(self, outer: Values, weights: Array) -> float:
        rules = _RULES[self._level], _RULES[min(self._level + 2, len(_RULES) - 1)]
        count = int(max(4 * _REFINING / (self._program.cost * rules[1].count), 8))
        weights = weights[:count] * weights.sum() / weights[:count].sum()
        step = max(2**22 // (self._program.width * rules[1].count), 1)
        pieces = [slice(i, min(i + step, len(weights))) for i in range(0, len(weights), step)]
        found, best = (
            np.hstack(
                [self._given(_rows(outer, at), at.stop - at.start, rule).summary() for at in pieces]
            )
            for rule in rules
        )
        gaps = np.nan_to_num(found - best, nan=1.0)
        _, means, sds = np.nan_to_num(best)
        # Where a count is far out or widely spread, it matters more to the variance.
        squares = sds**2 + (means - weights @ means / weights.sum()) ** 2 + 0.01
        leverage = np.sqrt(squares / (weights @ squares)) if not self._unknown.is_float else 1
        moments = np.abs(gaps[1:]).max(axis=0) / np.fmax(sds, 0.1) * np.fmax(leverage, 1) ** 2
        return 2 * float((weights @ moments).max() + weights @ np.abs(gaps[0].sum(axis=1)))

    @cached_property
    def _prior(self) -> Node | None:
        return self._graph.prior_draw(self.variables[0], np.random.default_rng(0))

    def _peaks(self, outer: Values) -> tuple[Array, Array, Array]:
        """At one point, the places, widths and relative masses of each element's highest peaks."""
        whole = not self._unknown.is_float
        centre, scale = self._locate(outer, 1)
        centre = np.where(np.isnan(centre), self._start[0], centre)
        rows = [centre + np.fmin(scale, 1e100) * _SCAN.offsets[:, None], -centre, self._start[0]]
        if self._prior:
            starts = {v.unknown: v.unknown.example for v in self._graph.variables}
            chance = {self._graph.chance: np.zeros((_PRIOR_DRAWS, 1))}
            draws = by_point(Program([self._prior])(starts | outer | chance)[0], _PRIOR_DRAWS)
            rows.append(np.where(np.isfinite(draws), draws, centre))
        x = np.sort(np.vstack(rows), axis=0)
        x = np.clip(x.round(), *np.clip(self._unknown.bounds, -1e15, 1e15)) if whole else x
        logs = np.pad(self._heights(outer, x), [(1, 1), (0, 0)], constant_values=-np.inf)
        # Of equal points only the first counts, and it is compared with the next that differs.
        is_top = (logs[1:-1] > logs[:-2]) & (logs[1:-1] >= _next_unlike(x, logs[1:-1]))
        tops = np.argsort(np.where(is_top, -logs[1:-1], np.inf), axis=0)[:_MOST_PEAKS]
        tops = np.where(np.take_along_axis(is_top, tops, axis=0), tops, tops[0])
        at, beside = (np.take_along_axis(x, k, 0) for k in (tops, np.abs(tops - 1)))
        many = {node: np.repeat(value, len(at), axis=0) for node, value in outer.items()}
        steps = np.maximum(np.abs(at - beside), 1 if whole else 1e-6 * np.abs(at) + 1e-300)
        peaks, widths = self._locate(many, len(at), (at, steps))
        heights = np.where(np.isnan(peaks), -np.inf, self._heights(outer, np.nan_to_num(peaks)))
        log_masses = np.nan_to_num(heights + np.log(widths), nan=-np.inf, neginf=-np.inf)
        return peaks, widths, np.nan_to_num(np.exp(log_masses - log_masses.max(axis=0)))

    def _heights(self, outer: Values, x: Array) -> Array:
        return self.log_density(
            outer, (x if self._unknown.is_float else x.round().astype(int))[None]
        )[0]

    def _place(self, peaks: Array, widths: Array, masses: Array) -> None:
        """A rule is finest at its centre, so that goes to the narrowest peak that has any mass."""
        self._is_placed = True
        is_weighty = masses > _WEIGHTLESS
        narrowest = np.where(is_weighty, widths, np.inf).argmin(axis=0)[None]
        start, step = (np.take_along_axis(x, narrowest, axis=0)[0] for x in (peaks, widths))
        is_found = is_weighty.any(axis=0)
        self._start = np.where(is_found, start, self._start[0]), np.where(is_found, step, 1.0)
        below, above = (
            np.max(side * (peaks - start) + 8 * widths, axis=0, where=is_weighty, initial=1)
            for side in (-1, 1)
        )
        self._share_below = below / (below + above)

    def _unresolved(self, outer: Values, peaks: Array, widths: Array, masses: Array) -> float:
        """The error from peaks that lie beyond the rule, or would slip between its nodes."""
        rule, (centre, scale) = _RULES[self._level], self._locate(outer, 1)
        distance = np.abs(peaks - centre) / scale
        if self._unknown.is_float:
            spacing = np.interp(distance, rule.offsets, rule.widths, right=np.inf)
            missed = spacing * scale > np.where(distance > 2, 1.5, 3) * widths
        else:
            first = self._first(centre, rule)
            missed = (peaks < first) | (peaks >= first + rule.count)
        leverage = np.clip(distance, 1, 1e6) ** 2
        return float(np.max(np.minimum(masses * leverage, 1), where=missed, initial=0))

    def _shortfall(self, outer: Values) -> float:
        """How far from one the rule makes the total mass, at one point."""
        (variable,) = self.variables
        conditional = self.given(outer, 1)
        parts = Program([self._graph.factors[variable.name], variable.log_jacobian])
        height = sum(part.sum() for part in parts(outer | conditional.centre))
        return float(np.nan_to_num(np.abs(height + conditional.log_volume[0]), nan=1.0)) / self.size


def _rows(values: Values, rows: slice) -> Values:
    return {node: value[rows] for node, value in values.items()}


def _next_unlike(x: Array, logs: Array) -> Array:
    """For sorted columns, the height at the next point that is greater."""
    rows = np.arange(1, len(x) + 1)[:, None]
    is_step = np.diff(x, axis=0, append=np.inf) > 0
    following = np.minimum.accumulate(np.where(is_step, rows, len(x))[::-1], axis=0)[::-1]
    return np.take_along_axis(np.vstack([logs, np.full(x.shape[1], -np.inf)]), following, axis=0)


class _Groups:
    """Adds the elements of a term to the totals of the elements that own them."""

    def __init__(self, owner: Array) -> None:
        order = np.argsort(owner, kind="stable")[np.count_nonzero(owner < 0) :]
        self._owners, self._starts = np.unique(owner[order], return_index=True)
        self._order = None if np.array_equal(order, np.arange(len(owner))) else order

    def add(self, totals: Array, term: Array) -> None:
        if self._order is not None:
            term = np.take(term, self._order, axis=2)
        if len(self._starts) < term.shape[2]:
            term = np.add.reduceat(term, self._starts, axis=2)
        totals[..., slice(None) if len(self._owners) == totals.shape[2] else self._owners] += term


class _Local(Conditional):
    def __init__(
        self,
        block: LocalBlock,
        outer: Values,
        law: Finite | Gridded,
        centre: Array,
        peak: Array,
        log_volumes: Array,
    ) -> None:
        self._block, self._outer, self._law = block, outer, law
        self._peak, self._log_volumes = peak, log_volumes
        self.centre = split(centre, block.unknowns)
        self.log_volume = log_volumes.sum(axis=1)

    def draw(self, uniforms: Array) -> tuple[Values, Array]:
        u = self._law.ppf(uniforms)
        change = self._block.log_density(self._outer, u) - self._peak
        return split(u, self._block.unknowns), change.sum(axis=2)

    def law(self, node: Node) -> Law:
        return self._law

    def summary(self) -> Array:
        """Each element's log integral, and a mean and sd that always exist, at each point."""
        values, chances = self._law.rule()
        if isinstance(self._law, Gridded):
            values = np.clip(self._law.stretch.offsets, -300, 300)
        mean = np.vecdot(chances, values)
        sd = np.sqrt(np.vecdot(chances, (values - mean[..., None]) ** 2))
        return np.stack([self._peak[:, 0] + self._log_volumes, mean, sd])
