"""Means and sds with their errors.

A moment that is shown not to exist is infinite, or NaN if it has no sign. One that may not exist,
or that lies out of reach, is NaN with an infinite error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...graph.node import Array, Program, by_point
from ..collapsed import PointBatch
from ..integration import Integrated
from ..integrators.importance import pareto_shape
from ..integrators.integral import Method
from ..tails.convergence import Convergence
from ..tails.poles import find_poles
from .existence import Deviation, judge_tails
from .passes import Mixtures, batches_for, keep
from .quantity import Estimand, Linked
from .sampling import WeightedSample

#: A moment that leans this much on the far end of a tail is out of reach.
_MOST_AT_EDGE = 3e-3
#: What lies past an edge, over what lies at it: as a rule, and where the edge is ``_FAR`` sds out.
#: Only the slowest tails have terms left there, such as that of 1 / (x log² x).
_BEYOND, _FAR = np.array([3, 100])[:, None, None], 1e5
#: The largest terms of a sum that has no limit have a Pareto shape of one or more. Estimates from
#: draws are good to about a tenth.
_HEAVIEST = 0.75
#: Draws that place an origin well within an sd of the middle.
_PILOT = 1001


@dataclass(frozen=True)
class MeanAndSd:
    """For each element. Where only the mean exists, its error is in mean absolute deviations."""

    mean: Array
    sd: Array
    error: Array

    def with_values_of(self, other: "MeanAndSd") -> "MeanAndSd":
        """Another estimate, except of the moments that this one found not to exist."""
        has_sd = np.isfinite(self.sd)
        return MeanAndSd(
            np.where(np.isfinite(self.mean), other.mean, self.mean),
            np.where(has_sd, other.sd, self.sd),
            np.where(has_sd, other.error, self.error),
        )


class _MomentSums:
    """Σ w, Σ w (x − x₀) and Σ w (x − x₀)² by replicate, with x₀ near the mean for precision."""

    def __init__(self, quantity: Estimand, origin: Array, method: Method, replicates: int) -> None:
        self._error = method.error
        self._quantity, self.origin = quantity, np.where(np.isfinite(origin), origin, 0.0)
        self._is_defined = ~np.isnan(origin)
        self.sums = np.zeros((3, replicates, len(origin)))
        #: E|x − x₀|, roughly.
        self.typical = np.zeros(len(origin))
        #: The parts of E|x − x₀| and E(x − x₀)² at the ends of tails: near ones, and far ones.
        self.at_edge = np.zeros((2, 2, len(origin)))
        self.inner_error = np.zeros(len(origin))
        #: Whether a rule gave any of the terms, whose infinities may then be overflows.
        self.is_by_rule = False

    @property
    def deviation(self) -> Deviation:
        usual = np.where(np.isfinite(self.typical) & (self.typical > 0), self.typical, 1)
        return Deviation(self._quantity, self.origin, usual)

    def add(self, weights: Array, replicate: Array, mean: Array, variance: Array | float) -> None:
        offsets = mean - self.origin
        squares = offsets**2 + variance
        for number in range(replicate[0], replicate[-1] + 1):
            rows = slice(*np.searchsorted(replicate, [number, number + 1]))
            self.sums[0, number] += weights[rows].sum()
            self.sums[1, number] += weights[rows] @ offsets[rows]
            self.sums[2, number] += weights[rows] @ squares[rows]

    def moments(self, tails: Convergence | None) -> MeanAndSd:
        """``tails`` is None if every moment is known to exist."""
        quantity, totals = self._quantity, self.sums.sum(axis=1)
        (mean, sd), (means, sds) = (
            (first / total, np.sqrt(np.maximum(second / total - (first / total) ** 2, 0)))
            for total, first, second in (totals, self.sums)
        )
        rounding = 4 * np.finfo(float).eps * np.abs(self.origin)
        is_fixed, typical = sd <= 2 * rounding, np.fmin(sd, self.typical)
        edges = np.nan_to_num(self.at_edge / [typical, sd**2], nan=0.0)
        edges, beyond = edges.sum(axis=0), (_BEYOND * edges).sum(axis=0)
        error = (np.maximum(self._error(means), self._error(sds)) + rounding) / sd + beyond[1]
        error = np.where(is_fixed, 0, error + self.inner_error)
        found = MeanAndSd(self.origin + mean, np.where(is_fixed, 0, sd), error)
        if tails is None:
            return found
        # Only a formula or a plain sum is infinite in its own right.
        is_exact = bool(quantity.link) and not self.is_by_rule
        is_exact |= not any(unknown.is_float for unknown in quantity.node.unknowns)
        overflows = np.isinf(totals[1:]) | np.isinf(self.typical)
        diverges = (tails.diverges | (overflows & is_exact)) & ~is_fixed
        # As of ∞ / ∞, far out. An element that is undefined throughout is plain NaN.
        overflows |= np.isnan(totals[1:]) & self._is_defined
        in_doubt = (tails.in_doubt | overflows | (edges > _MOST_AT_EDGE)) & ~is_fixed
        found = _in_doubt(found, in_doubt)
        no_mean, no_sd = diverges[0], diverges.any(axis=0)
        of_mean = (self._error(means) + rounding) / typical + beyond[0]
        return MeanAndSd(
            np.where(no_mean, quantity.side, found.mean),
            np.where(no_sd, np.inf, found.sd),
            np.select([no_mean, no_sd & ~in_doubt[0]], [0, of_mean], found.error),
        )


def _finished(solved: Integrated, sums: dict[Estimand, _MomentSums]) -> dict[Estimand, MeanAndSd]:
    """A moment can diverge far beyond the last node, or at a pole between two."""
    unbounded = [q for q in sums if not q.is_bounded]
    verdicts = judge_tails(solved, [sums[q].deviation for q in unbounded]) if unbounded else []
    found = {q: each.moments(None) for q, each in sums.items() if q.is_bounded}
    nodes, rays = solved.nodes, solved.rays
    sds = np.sqrt(nodes.weights @ (nodes.points - rays.centre) ** 2)
    for quantity, tails in zip(unbounded, verdicts, strict=True):
        poles = find_poles(solved.density, quantity.node, rays.centre, sds, rays.states)
        each = sums[quantity].moments(tails.joined(poles.verdict))
        is_pole = (poles.mean != 0) & (each.sd != 0)
        mean = poles.mean + np.where(tails.diverges[0], quantity.side, 0)
        found[quantity] = MeanAndSd(
            np.where(is_pole, mean, each.mean), np.where(is_pole, np.abs(mean), each.sd), each.error
        )
    return found


def _in_doubt(found: MeanAndSd, in_doubt: Array) -> MeanAndSd:
    """Without the moments that may not exist, which is said for each order and element."""
    no_mean, no_sd = in_doubt[0], in_doubt.any(axis=0)
    return MeanAndSd(
        np.where(no_mean, np.nan, found.mean),
        np.where(no_sd, np.nan, found.sd),
        np.where(no_sd, np.inf, found.error),
    )


def _given(
    linked: Linked | None, program: Program, batch: PointBatch
) -> tuple[Array, Array, Array | None]:
    """At each point: the mean, the variance and the shortcomings of any rule that gave them."""
    if linked:
        return linked.by_any_route()
    values = by_point(program(batch.outer)[0], batch.count).astype(float)
    return values, np.zeros((batch.count, 1)), None


def by_nodes(
    solved: Integrated, quantities: list[Estimand], mixtures: Sequence[Mixtures] = ()
) -> dict[Estimand, MeanAndSd]:
    """For quantities that are known at each node, or whose distribution there is.

    The ``mixtures`` are given those distributions along the way.
    """
    density, nodes = solved.density, solved.nodes
    programs = {quantity: Program([quantity.node]) for quantity in quantities}
    blocks = density.blocks_for(frozenset().union(*(q.node.unknowns for q in quantities)))
    width = max([1, *(quantity.width for quantity in quantities)])
    top = [np.argmax(nodes.weights)]
    (batch,) = density.batches(nodes.points[top], nodes.states[top], blocks)
    linked = {q: q.link.at(batch) for q in quantities if q.link}
    origins = {q: _given(linked.get(q), programs[q], batch)[0][0] for q in quantities}
    method, replicates = solved.integral.method, solved.integral.replicates
    sums = {q: _MomentSums(q, origin, method, replicates) for q, origin in origins.items()}
    distances = np.zeros(len(nodes.weights))
    if nodes.is_edge.any():
        distances[nodes.is_edge] = solved.integral.monitor.distances(nodes.points[nodes.is_edge])
    together = Program(quantity.node for quantity in quantities if not quantity.link)
    for batch in batches_for(density, nodes.points, nodes.states, blocks, together, width):
        linked = {q: q.link.at(batch) for q in quantities if q.link}
        keep(mixtures, batch.rows, linked)
        weights, is_edge = nodes.weights[batch.rows], nodes.is_edge[batch.rows]
        is_far = is_edge & (distances[batch.rows] > _FAR)
        for quantity, each in sums.items():
            mean, variance, faults = _given(linked.get(quantity), programs[quantity], batch)
            each.add(weights, nodes.replicate[batch.rows], mean, variance)
            first, root = each.deviation.sizes(mean, variance)
            each.typical += weights @ first
            for part, at in zip(each.at_edge, (is_edge & ~is_far, is_far), strict=True):
                part += [weights[at] @ first[at], weights[at] @ root[at] ** 2]
            if faults is not None:
                each.is_by_rule = True
                each.inner_error += weights @ faults[0]
                each.at_edge[0] += weights @ faults[1:]
    return _finished(solved, sums)


def by_sample(solved: Integrated, quantity: Estimand, sample: WeightedSample) -> MeanAndSd:
    values, weights = sample.values, sample.weights
    sums = _MomentSums(quantity, _middle(values), Method.SOBOL, sample.replicate[-1] + 1)
    sums.add(weights, sample.replicate, values, 0.0)
    sums.typical = weights @ np.abs(values - sums.origin)
    return _finished(solved, {quantity: sums})[quantity]


def by_sums(
    solved: Integrated, sums: dict[Estimand, tuple[Array, Array, Array]]
) -> dict[Estimand, MeanAndSd]:
    """From an origin, a unit, and Σ w, Σ w u and Σ w u² by replicate, with u in those units."""
    found = {}
    for quantity, (origin, unit, powers) in sums.items():
        each = found[quantity] = _MomentSums(quantity, origin, Method.SOBOL, powers.shape[1])
        each.sums, each.typical = powers * unit ** np.arange(3)[:, None, None], unit
    return _finished(solved, found)


def _middle(values: Array) -> Array:
    """The median of the first draws, with any NaN among them counted as the greatest."""
    first = np.sort(values[:_PILOT], axis=0)
    return first[len(first) // 2]


def without_heavy_tails(
    quantity: Estimand, found: MeanAndSd, values: Array, weights: Array
) -> MeanAndSd:
    """Draws cannot show a moment whose largest terms fall off too slowly."""
    if not quantity.node.is_float or quantity.is_bounded:
        return found
    offsets = np.abs(values - _middle(values))
    shapes = np.array([pareto_shape(weights[:, None] * offsets**k) for k in (1, 2)])
    is_shown = np.isfinite([found.mean, found.sd])
    return _in_doubt(found, (shapes > _HEAVIEST) & is_shown & (found.sd > 0))
