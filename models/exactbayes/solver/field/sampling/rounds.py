"""Adds rounds of points until the replicates agree, and counts each variable along the way."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ....graph.bounds import TINY
from ....graph.node import Array, Node, Program, by_point
from ...answers.quantity import Estimand, in_pieces, quantities
from ...integrators import importance
from ...integrators.integral import (
    DECILE_RANGE,
    DECILES,
    REPLICATES,
    STANDARD_ERRORS,
    WORST_ERROR,
    Integral,
    Method,
    Monitor,
    power_of_two,
)
from ..fit.site_model import of_points
from .run import FieldRun
from .tally import Tally
from .tuning import too_far_from_normal

#: The error that is aimed at, for every mean and sd of a free variable.
AIM = 0.01
#: Operations: for the first round, to reach the aim, and on the large Deterministics.
_FIRST, _BUDGET, _DETERMINISTICS = 1e9, 1.2e10, 3e9
#: The least that is spent if some quantity has no control variate, and so needs many more draws.
_PLAIN = 1.5e9
#: The range of a replicate's first points, and the same with no outer unknown.
FIRST_POINTS, _FIRST_LOTS = (16, 256), (1, 16)
#: A costly model earns a budget of so many points in each replicate.
_EARNED = 32
#: Past this share of the budget, an error says how much more is needed. One that is still so many
#: times too large comes of weights that have no variance.
_TELLING, _HOPELESS = 1 / 4, 10
#: The most elements of one tally, and of one quantity that is summarised from plain draws.
_TALLIED_AT_ONCE, _DRAWN_AT_ONCE = 25_000, 2000
#: Above this Pareto shape, weights give no usable estimate (Vehtari et al. 2024).
_HEAVIEST = 0.7
#: In sds. The run as a whole is judged on values that are drawn in beyond this. What a heavy tail
#: adds to the error of a moment shows in that moment's own row.
_SQUEEZE = 3


@dataclass(frozen=True)
class Counted:
    integral: Integral
    #: By name and node, each variable's pieces, and the tallies of those that the run counted.
    quantities: dict[tuple[str, Node], list[Estimand]]
    tallies: dict[Estimand, Tally]
    #: Deterministics that were too large to count.
    deferred: list[str]


def counted(run: FieldRun) -> Counted:
    graph = run.sampler.density.graph
    free = {variable.name: variable.value for variable in graph.variables}
    nodes = free | graph.deterministics
    nodes = {name: x for name, x in nodes.items() if x.size and graph.chance not in x.unknowns}
    pieces = {(name, node): pieces_of(run, name, node) for name, node in nodes.items()}
    size = sum(node.size for node in free.values())
    deferred = [name for name, x in nodes.items() if x.size > max(size, _TALLIED_AT_ONCE)]
    tallies = {
        quantity: run.tally(quantity)
        for (name, _), each in pieces.items()
        for quantity in each
        if name not in deferred and run.has_tally(quantity)
    }
    # Effects count in every round. A value for each row counts while its own budget lasts.
    main = [tally for quantity, tally in tallies.items() if nodes[quantity.name].size <= size]
    others = [tally for tally in tallies.values() if tally not in main]
    is_drawn = any(x.blocks and not run.has_tally(x) for each in pieces.values() for x in each)
    error = _extended(run, main, others, _PLAIN * is_drawn)
    return Counted(_integral(run, error), pieces, tallies, deferred)


def pieces_of(run: FieldRun, name: str, node: Node) -> list[Estimand]:
    density, found = run.sampler.density, []
    for whole in quantities(name, node, density):
        most = _TALLIED_AT_ONCE if run.has_tally(whole) else _DRAWN_AT_ONCE
        parts = in_pieces(whole, most, density, merge_alike=False)
        # Without a tally, a link would lead to the Gaussian's own law, which is not corrected.
        found += [each if run.has_tally(each) else replace(each, link=None) for each in parts]
    return found


def _extended(run: FieldRun, main: list[Tally], others: list[Tally], least: float) -> float:
    """Until the aim is met and ``least`` is spent, or the budget is. Returns the error."""
    block, progress = run.sampler.block, run.sampler.density.progress
    each, extra = (
        REPLICATES * x for x in (run.sampler.cost + run.cost_of(main), run.cost_of(others))
    )
    first = FIRST_POINTS if run.sampler.density.dimension else _FIRST_LOTS
    step, budget = power_of_two(_FIRST / (each + extra), *first), max(_BUDGET, _EARNED * each)
    progress.require(step * (each + extra), block.work)
    while True:
        run.extend(step, main + others)
        count, error = run.counts[-1], _error(run)
        worst = max([error, *(np.nanmax(tally.errors(), initial=0) for tally in main)])
        # An error falls as the square root of the points, and on Sobol points faster.
        ratio = worst / AIM if error <= WORST_ERROR else error / WORST_ERROR
        wanted = count * (min(ratio, _HOPELESS) ** 2 - 1) / 2
        step = power_of_two(wanted, max(count // 4, 1), count)
        if (count + step) * extra > max(_DETERMINISTICS, count * each / 2):
            others, extra = [], 0
        more = step * (each + extra)
        if error <= WORST_ERROR:
            is_met = worst <= AIM and count * each >= least
            if is_met or (count + step) * each > budget or 2 * more > progress.left:
                return error
        elif count * each < _TELLING * budget:
            progress.require(more, block.work)
        elif ratio < _HOPELESS:
            progress.require(max(more, wanted * each), block.work)
        else:
            raise too_far_from_normal(block)


def _error(run: FieldRun) -> float:
    """Of the evidence, of the outer unknowns' moments, and of a typical element of the field."""
    drawn, totals = run.weights, _totals(run)
    if not (np.isfinite(totals) & (totals > 0)).all():
        return np.inf
    weights = drawn.weights.ravel() / drawn.weights.sum()
    if weights.max() > importance.DOMINANT and importance.pareto_shape(weights) > _HEAVIEST:
        return np.inf
    noise = STANDARD_ERRORS * np.linalg.norm(drawn.excess.ravel()) / drawn.weights.sum()
    of_outer = _error_of_outer(run) if run.sampler.density.dimension else 0
    return float(max(noise, Method.SOBOL.error(totals / totals.mean()), of_outer))


def _totals(run: FieldRun) -> Array:
    """Each replicate's estimate of the evidence, in the run's unit."""
    if not run.sampler.density.dimension:
        return run.weights.totals.mean(axis=1)
    return (run.controlled.weights - run.controlled.controls).sum(axis=1) / run.counts[-1]


def _error_of_outer(run: FieldRun) -> float:
    """Of the variables themselves, since the far tail of a logarithm shows in no answer."""
    density, found, real = run.sampler.density, run.controlled, slice(run.counts[-1])
    program = Program(variable.value for variable in density.continuous)
    values = [
        np.hstack([by_point(x, len(points)) for x in program(of_points(density, points))])
        for points in found.points
    ]
    pilot = np.maximum(found.weights[0, real], TINY)
    low, centre, high = np.quantile(
        values[0][real], DECILES, axis=0, weights=pilot, method="inverted_cdf"
    )
    reach = _SQUEEZE * np.where(high > low, (high - low) / DECILE_RANGE, np.inf)
    moments = np.array(
        [
            Monitor.moments(np.arcsinh(np.nan_to_num((x - centre) / reach)), weights)
            for x, weights in zip(values, found.weights - found.controls, strict=True)
        ]
    )
    return Monitor.largest(Method.SOBOL.error(moments), moments.mean(axis=0))


def _integral(run: FieldRun, error: float) -> Integral:
    density, totals = run.sampler.density, np.maximum(run.weights.totals, 0)
    logs = np.log(totals * (_totals(run) / totals.sum(axis=1))[:, None]) + run.log_unit
    kept = np.isfinite(logs)
    nodes = run.points[kept], logs[kept], np.nonzero(kept)[0], np.zeros(kept.sum(), bool)
    words = f"{Method.SOBOL.value} on {logs.size:,} Sobol points"
    proposal = run.tuned.proposal if density.dimension else None
    # A region that holds ``error`` of the mass gets a point or more, unless its weights pass this.
    largest = logs.size * max(error, special.softmax(logs).max())
    return Integral(Method.SOBOL, density, *nodes, proposal, words, error, largest)
