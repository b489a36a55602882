"""A proof that no peak is hidden, by branch and bound (Moore 1966).

The space is cut into boxes, and each is cut further until its ceiling shows one of two things: that
it holds next to no mass, or that the density nowhere in it stands above a plane through its middle.
The boxes of the second kind then witness all the mass, and the integral must account for them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from ...blocks.collapsed import Collapsed
from ...graph.node import Array, Values, by_point
from ..integral import Gauge, Integral
from ..modes import MOST_LEVERAGE
from .ceilings import Ceiling, GaussianCeiling, ceiling_for
from .coverage import Witnesses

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
#: The most boxes, and the fewest that a proof takes. A single side gets those at any cost.
_MOST_BOXES, _FEWEST_BOXES = 2e5, 600
#: The nodes along a side in the two rules, by the number of continuous sides.
_ORDERS = ((), (8, 6), (5, 4))
#: The most rounds of cutting, and the least relative width that rounding leaves a meaning.
_MOST_ROUNDS, _RESOLUTION = 150, 1e-13
#: A side is not cut while another is this many times as wide, so that every side is cut in time.
_SLIVER = 64
#: In log mass, the gain that is worth a cut across any side but the widest.
_GAIN = 0.2
#: Operations that a round costs whatever its size, so that a few boxes may as well be cut finely.
_ROUND = 4e6


@dataclass(frozen=True)
class Survey:
    witnesses: Witnesses
    #: The share of the mass, and of each variance, that may lie in no witness's box. It is infinite
    #: if the proof was given up.
    remainder: float
    #: A finer and a coarser Gauss-Legendre rule on those boxes, if the proof is complete.
    rules: list[Witnesses]


def survey(density: Collapsed, integral: Integral, typical: Values) -> Survey | None:
    """None if the model has too many unknowns. ``typical`` holds some draws of each."""
    ceiling = ceiling_for(density, {node: value[:1] for node, value in typical.items()})
    if ceiling is None:
        return None
    search = _Search(density, ceiling, integral, typical)
    return search.run() if search.most >= _FEWEST_BOXES else None


@dataclass(frozen=True)
class _Boxes:
    """Along a side of whole numbers, a box holds both its ends."""

    lower: Array
    upper: Array
    #: The ceiling's bound, and its plane at the middle.
    highest: Array
    plane: Array

    def __getitem__(self, rows: Array) -> "_Boxes":
        return _Boxes(self.lower[rows], self.upper[rows], self.highest[rows], self.plane[rows])


class _Search:
    def __init__(
        self, density: Collapsed, ceiling: Ceiling, integral: Integral, typical: Values
    ) -> None:
        self._density, self._ceiling, self._whole = density, ceiling, ceiling.is_whole
        self._log_evidence, self._evaluated = integral.log_evidence, 0
        self._gauge = (
            Gauge(density, integral.points, integral.weights) if density.dimension else None
        )
        count = max(map(len, typical.values()))
        draws = np.hstack([by_point(typical[v.unknown], count) for v in ceiling.variables])
        low, self._centre, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
        self._scale = np.maximum((high - low) / 2, np.where(self._whole, 1, 1e-300))
        self._slack = _SLACK[np.count_nonzero(~self._whole)]
        self._limits = self._domain()
        # Along a wall, no box is planar, and a great many hold some mass.
        sides, points = len(self._whole), density.parted(draws)[0]
        is_plain = not isinstance(ceiling, GaussianCeiling)
        is_expected = sides == 1 or (sides == 2 and is_plain and density.is_smooth(points))
        share = 1 if is_expected else _SMALL_BUDGET / _BUDGET
        self.most = share * min(_BUDGET / ceiling.cost, _MOST_BOXES)
        self.most = max(self.most, _FEWEST_BOXES if sides == 1 else 0)

    def run(self) -> Survey:
        boxes = self._bounded(*self._first_boxes())
        found: list[tuple[Array, Array]] = []
        remainder, turn, planar = 0.0, 0, []
        while True:
            log_effects = self._log_effects(boxes)
            matters = ~(log_effects < np.log(_NEGLIGIBLE))
            remainder += np.exp(log_effects[~matters]).sum()
            boxes = boxes[matters & ~self._is_summed(boxes)]
            middles = self._middles(boxes)
            heights = self._heights(middles)
            is_planar = (boxes.plane < heights + self._slack) & (boxes.highest < heights + _RISE)
            is_planar &= ~((boxes.lower < boxes.upper) & self._whole).any(axis=1)
            is_planar |= self._is_point(boxes.lower, boxes.upper).all(axis=1)
            found.append((middles[is_planar], (heights + self._log_volumes(boxes))[is_planar]))
            planar.append((boxes.lower[is_planar], boxes.upper[is_planar]))
            boxes, middles, heights = boxes[~is_planar], middles[~is_planar], heights[~is_planar]
            if not len(middles):
                break
            is_dear = self._evaluated + 2 * middles.size > self.most or turn == _MOST_ROUNDS
            if is_dear or (turn % 8 == 0 and self._is_hopeless(boxes, middles, heights)):
                # What is left may still point to mass, as much as a box of one sd would hold.
                found.append((middles, heights + np.log(self._scale).sum()))
                remainder = np.inf
                break
            boxes, turn = self._cut(boxes), turn + 1
        rows, log_masses = map(np.concatenate, zip(*found, strict=True))
        kept = np.isfinite(log_masses)
        witnesses = Witnesses(*self._density.parted(rows[kept]), log_masses[kept])
        lower, upper = map(np.concatenate, zip(*planar, strict=True))
        has_rules = remainder < np.inf and self._density.dimension and len(lower)
        orders = _ORDERS[np.count_nonzero(~self._whole)] if has_rules else ()
        return Survey(witnesses, remainder, [self._rule(lower, upper, n) for n in orders])

    def _rule(self, lower: Array, upper: Array, order: int) -> Witnesses:
        rules = [
            ([0.0], [2.0]) if whole else special.roots_legendre(order) for whole in self._whole
        ]
        nodes, weights = (np.array(list(product(*part))) for part in zip(*rules, strict=True))
        rows = ((lower + upper)[:, None] + (upper - lower)[:, None] * nodes) / 2
        rows = rows.reshape(-1, len(self._whole))
        log_volumes = np.log(upper - lower + self._whole).sum(axis=1, keepdims=True)
        log_masses = self._heights(rows) + (log_volumes + np.log(weights / 2).sum(axis=1)).ravel()
        kept = np.isfinite(log_masses)
        return Witnesses(*self._density.parted(rows[kept]), log_masses[kept])

    def _heights(self, rows: Array) -> Array:
        return self._in_pieces(lambda some: (self._ceiling.log_density(some),), rows)[0]

    def _domain(self) -> Array:
        """The least and greatest value along each side."""
        variables = [v for v in self._ceiling.variables for _ in range(v.unknown.size)]
        start = np.concatenate([v.unknown.value.ravel() for v in self._ceiling.variables])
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
        return _Boxes(lower, upper, *self._in_pieces(self._ceiling, lower, upper))

    def _in_pieces(
        self, function: Callable[..., tuple[Array, ...]], *columns: Array
    ) -> list[Array]:
        """So that the arrays stay in a processor's cache."""
        step, parts = max(2**15 // self._ceiling.width, 1), []
        for start in range(0, len(columns[0]), step):
            parts.append(function(*(column[start : start + step] for column in columns)))
            self._density.report(len(parts[-1][0]) * self._ceiling.cost / 2)
        return [np.concatenate(part) for part in zip(*parts, strict=True)] or [np.zeros(0)] * 2

    def _log_volumes(self, boxes: _Boxes) -> Array:
        return np.log(boxes.upper - boxes.lower + self._whole).sum(axis=1)

    def _log_effects(self, boxes: _Boxes) -> Array:
        """A bound on each box's share of the mass, or of a variance if that is more."""
        leverage = np.ones(len(boxes.lower))
        for ends in (boxes.lower, boxes.upper):
            points, states = self._density.parted(ends)
            counts = slice(points.shape[1], points.shape[1] + states.shape[1])
            distances = [(states - self._centre[counts]) / self._scale[counts]]
            distances += [self._gauge.standardised(points)] if self._gauge else []
            leverage = np.maximum(leverage, (np.hstack(distances) ** 2).max(axis=1))
        log_shares = boxes.highest + self._log_volumes(boxes) - self._log_evidence
        return log_shares + np.log(np.minimum(leverage, MOST_LEVERAGE))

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

    def _is_hopeless(self, boxes: _Boxes, middles: Array, heights: Array) -> bool:
        """Whether the ceiling fails even on a speck of a box, so that no cutting can help."""
        half = np.where(self._whole, 0, 1e-7 * (boxes.upper - boxes.lower))
        half = np.minimum(half, 1e-7 * np.hypot(self._scale, middles - self._centre))
        specks = self._bounded(middles - half, middles + half)
        is_loose = ~(specks.plane < heights + 1 + 1e-3 * np.abs(heights))
        weighty = ~(
            specks.highest + np.log(self._scale).sum() < self._log_evidence + np.log(_NEGLIGIBLE)
        )
        return bool((is_loose & weighty).any())

    def _cut(self, boxes: _Boxes) -> _Boxes:
        """Across the side that most lowers the bound on the mass, unless that leaves slivers."""
        count, sides = boxes.lower.shape
        pieces = int(np.clip(_ROUND / self._ceiling.cost / count / sides, 2, 16 // sides))
        ends = np.arcsinh((np.array([boxes.lower, boxes.upper]) - self._centre) / self._scale)
        each = np.repeat(np.arange(count), sides)
        parts = self._pieces(boxes[each], ends[:, each], np.tile(np.arange(sides), count), pieces)
        is_empty = (parts.lower > parts.upper).any(axis=1)
        masses = np.where(is_empty, -np.inf, parts.highest + self._log_volumes(parts))
        masses = np.logaddexp.reduce(masses.reshape(count, sides, pieces), axis=2)
        masses = np.nan_to_num(masses, nan=1e300, posinf=1e300)
        is_open = ~self._is_point(boxes.lower, boxes.upper)
        widths = (ends[1] - ends[0]) * is_open
        is_wide = (widths * _SLIVER >= widths.max(axis=1, keepdims=True)) | self._whole
        # Where no cut gains much, as where every bound is infinite, the widest side is cut.
        masses = masses - (_GAIN + 1e-9 * np.abs(masses)) * (widths == widths.max(1, keepdims=True))
        masses = np.where(is_wide & is_open, np.fmax(masses, -1e301), np.inf)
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
