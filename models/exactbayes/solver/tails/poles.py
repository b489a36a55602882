"""Moments that do not exist because a divisor passes through zero.

A divisor that has both signs on a line through the posterior is zero between them, and bisection
finds where. If the quantity grows there as distance^−k and the density shrinks as distance^m, the
moment of order r exists only if rk − m < 1. A ratio such as sin(x)/x has k < 0, and keeps both.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...graph.node import Array, Node, Program, Values, flat
from ...graph.singularities import divisors
from ..collapsed import Collapsed
from .convergence import DISTANCES, Convergence
from .rays import Lines

#: In sds, where a divisor's sign is read.
_STOPS = np.r_[-0.3, 0.1, 0.5, 1, 2, DISTANCES]
#: Distances from a zero, as shares of its bracket. The last still leaves the divisor most digits.
_NEARER = 10.0 ** -np.arange(3, 9)
#: Exponents that agree this well over three decades are no effect of rounding.
_AGREEMENT = 0.02
#: Operations to spend on one divisor's zeros.
_EFFORT = 5e8
#: A few more than the bits of a double.
_HALVINGS = 56
#: A dip is at least this factor deep, which rounding is not. Its slope is read across this share
#: of its bracket. It is known to half a double's digits, so it is approached this much less
#: closely.
_DIP, _ACROSS, _BLUR = 1.01, 0.01, 1e3
#: A divisor that dips to this share of its size touches zero.
_TOUCHING = 1e-12
#: Each element has a line of its own in a variable up to this size.
_SMALL = 8
_ORDERS = np.array([1, 2])[:, None, None]

#: For some elements of a divisor: their zeros along a line, and the scale of the approach to each.
type _Locator = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Poles:
    """For each order of moment and each element."""

    verdict: Convergence
    #: For each element, its mean if that diverges at a pole: ±∞, or NaN if it goes both ways.
    mean: Array


def find_poles(density: Collapsed, node: Node, centre: Array, sds: Array, states: Array) -> Poles:
    """From a point of the outer unknowns, whose spread is ``sds``, in each of some states."""
    none = np.zeros((2, node.size), dtype=bool)
    verdict, mean = Convergence(none, none), np.zeros(node.size)
    for divisor in divisors(node):
        for state in states:
            lines, widths = Lines(density, centre, state), density.outer(sds[None], state[None])
            for block in density.blocks_for(divisor.unknowns):
                widths |= lines.widths(block)
            for found, each in _PoleSearch(lines, widths, node, divisor).poles():
                verdict, mean = verdict.joined(found), mean + each
    return Poles(verdict, mean)


class _PoleSearch:
    def __init__(self, lines: Lines, widths: Values, node: Node, divisor: Node) -> None:
        self._lines, self._node, self._divisor = lines, node, divisor
        self._programs = {x: Program([x]) for x in (node, divisor)}
        self._density = self._lines.log_density(None)
        moving = sorted((u for u in divisor.unknowns if u.is_float), key=lambda u: u.serial)
        self._widths = {u: widths[u].reshape(u.shape) for u in moving}

    def poles(self) -> Iterator[tuple[Convergence, Array]]:
        cost = _HALVINGS * self._programs[self._divisor].cost
        cost += 2 * len(_NEARER) * (self._programs[self._node].cost + self._density.program.cost)
        spare, is_pending = int(_EFFORT / cost) + 1, np.ones(self._divisor.size, dtype=bool)
        for way in self._directions():
            for elements, locate in self._candidates(way):
                pending = np.flatnonzero(is_pending & elements)
                chosen, spare = pending[: max(spare, 0)], spare - len(pending)
                if not len(chosen):
                    continue
                verdict, mean, is_found = self._near(way, *locate(chosen))
                is_pending[chosen[is_found]] = False
                # The zeros that are left unvisited may be poles too, if these were.
                others = (spare < 0) & verdict.diverges.any(axis=1, keepdims=True)
                yield Convergence(verdict.diverges, verdict.in_doubt | others), mean
            if spare <= 0 or not is_pending.any():
                return

    def _candidates(self, way: Values) -> Iterator[tuple[Array, _Locator]]:
        """The elements that change sign along a line, and then those that may only touch zero."""
        values = self._at(self._divisor, way, _STOPS)
        is_across = np.sign(values[1:]) * np.sign(values[0]) < 0
        yield is_across.any(axis=0), partial(self._crossings, way, is_across.argmax(axis=0) + 1)
        sizes = np.abs(values)
        is_dip = (sizes[1:-1] < sizes[:-2] / _DIP) & (sizes[1:-1] < sizes[2:])
        is_touching = is_dip.any(axis=0) & ~is_across.any(axis=0)
        yield is_touching, partial(self._dips, way, is_dip.argmax(axis=0) + 1)

    def _directions(self) -> Iterator[Values]:
        """Each variable as a whole, single elements, and a few at random, both ways."""
        widths, rng = self._widths, np.random.default_rng(0)
        ways = [{u: width} for u, width in widths.items()]
        for u in (u for u in widths if 1 < u.size <= _SMALL):
            ways += [{u: widths[u] * row.reshape(u.shape)} for row in np.eye(u.size)]
        if sum(u.size for u in widths) > 1:
            ways += [{u: x * rng.normal(size=u.shape) for u, x in widths.items()} for _ in range(4)]
        for way in ways:
            yield way
            yield {u: -move for u, move in way.items()}

    def _at(self, node: Node, way: Values, distances: Array) -> Array:
        (values,) = self._programs[node](self._lines.moved(way, distances))
        return np.broadcast_to(flat(values)[0], (len(distances), node.size)).astype(float)

    def _each_at(self, way: Values, elements: Array, distances: Array) -> Array:
        return self._at(self._divisor, way, distances)[np.arange(len(elements)), elements]

    def _crossings(self, way: Values, stops: Array, elements: Array) -> tuple[Array, Array]:
        low, high = _STOPS[stops[elements] - 1], _STOPS[stops[elements]]
        signs, scales = np.sign(self._each_at(way, elements, high)), np.maximum(high, 1)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_past = np.sign(self._each_at(way, elements, middle)) == signs
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        return high, scales

    def _dips(self, way: Values, stops: Array, elements: Array) -> tuple[Array, Array]:
        """NaN for a dip that stops short of zero."""
        low, high = _STOPS[stops[elements] - 1], _STOPS[stops[elements] + 1]
        depth, scales = np.abs(self._each_at(way, elements, low)), np.maximum(high, 1)
        for _ in range(_HALVINGS // 2):
            middle, gap = (low + high) / 2, (high - low) * _ACROSS
            left, right = (np.abs(self._each_at(way, elements, middle + x)) for x in (-gap, gap))
            is_past = left < right
            low, high = np.where(is_past, low, middle - gap), np.where(is_past, middle + gap, high)
        return np.where(left < _TOUCHING * depth, middle, np.nan), _BLUR * scales

    def _near(self, way: Values, zeros: Array, scales: Array) -> tuple[Convergence, Array, Array]:
        """The verdict from some zeros, the means that it implies, and which zeros have mass."""
        at = zeros + np.multiply.outer(np.outer(_NEARER, [-1, 1]), scales)
        values = self._at(self._node, way, at.ravel()).reshape(*at.shape, -1)
        logs = self._density(self._lines.moved(way, at[-2:].ravel()))[0]
        logs = np.resize(logs, at[-2:].shape)
        is_open = np.isfinite(logs).all(axis=0) & np.isfinite(zeros)
        # The mean of the two sides is free of the density's own slope.
        shrinks = np.where(is_open, logs[0] - logs[1], 0).sum(axis=0) / is_open.sum(axis=0)
        least = (1 + shrinks[:, None] / np.log(10) - _AGREEMENT) / _ORDERS[..., None]
        # Differences are free of whatever is added to the pole.
        exponents = np.diff(np.log10(np.abs(np.diff(values, axis=0))), axis=0)
        is_settled = np.ptp(exponents[-3:], axis=0) < _AGREEMENT
        diverges = is_settled & (exponents[-1] > least)
        # As of exp(1/x), which overflows.
        diverges |= np.isinf(values).all(axis=0) | (exponents > 2).all(axis=0)
        diverges &= is_open[..., None]
        in_doubt = is_open[..., None] & ~is_settled & (exponents[1:].min(axis=0) > least / 2)
        mean = np.where(diverges[0], np.inf * values[-1], 0).sum(axis=(0, 1))
        verdict = Convergence(diverges.any(axis=(1, 2)), in_doubt.any(axis=(1, 2)))
        return verdict, mean, is_open.any(axis=0)
