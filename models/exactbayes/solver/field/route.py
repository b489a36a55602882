"""The integral of a model with a latent field.

1. Laplace's approximation finds the modes of the outer unknowns, and follows their tails.
2. Trials fit the proposal, and the sites by expectation propagation.
3. Importance sampling of all the unknowns goes on until its replicates agree.
4. A second search, from the prior, looks for mass that the proposal left out.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..._core.refusals import listed
from ..._numerics.threads import one_blas_thread
from ...graph.bounds import TINY
from ...graph.node import Array
from ...graph.operations.arrays import selected
from ...graph.reading.model import ModelGraph
from ..answers.quantity import Estimand, quantities
from ..collapsed import Collapsed
from ..grounds import smc
from ..grounds.coverage import Particles, unseen
from ..grounds.examination import CONCAVE, SEARCHED, Grounds, with_blocks
from ..integration import Integrated, WeightedPoints, _refine_predicted
from ..integrators import importance
from ..integrators.integral import REPLICATES, WORST_ERROR, Integral, Method, Monitor, power_of_two
from ..modes.newton import evaluations
from ..modes.prior import PriorCover
from ..modes.search import Mode, find_modes, raise_for_no_density, with_modes_at
from ..plan import BlockPlan, _Planner
from ..tails.rays import proper_rays
from .block import FieldBlock, FieldPart
from .reach import require_one_peak
from .run import FieldRun
from .site_model import own_sites
from .structure import candidates
from .tally import Tally
from .tuning import FEWEST_DRAWS, too_far_from_normal, tuned

#: The error that is aimed at, for every mean and sd of a free variable.
AIM = 0.01
#: The most outer unknowns beside a field.
MOST_SCALES = 16
#: Operations: for the first round, to reach the aim, and on each large Deterministic.
_FIRST, _BUDGET, _DETERMINISTIC = 1e9, 1.2e10, 3e9
#: The range of a replicate's first points. A costly model earns a budget of the last number.
_FIRST_POINTS, _EARNED = (16, 256), 64
#: The most elements of one tally, and of one quantity that is summarised from plain draws.
_TALLIED_AT_ONCE, _DRAWN_AT_ONCE = 25_000, 2000
#: Points on the rays, for each outer unknown, and points for a first set of sites.
_RAY_POINTS, _STARTS = 60, 8
#: As for any replicates: an error is so many standard errors.
_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class FieldIntegrated(Integrated):
    run: FieldRun
    #: By name, each variable's pieces, and the tallies of those that were counted during the run.
    quantities: dict[str, list[Estimand]]
    tallies: dict[Estimand, Tally]
    #: Deterministics that were too large to count.
    deferred: list[str]
    #: The part of the error that no replicate shows.
    shared_error: float


def field_plan(graph: ModelGraph) -> BlockPlan | None:
    """A plan whose one block is a field, if the model has one."""
    planner = _Planner(graph, [])
    predicted = [part for v in graph.variables if (part := planner.leaf(v))]
    left_out = [part.variables[0] for part in predicted]
    variables = [v for v in graph.variables if v not in left_out]
    if not variables or any(variable.is_discrete for variable in variables):
        return None
    factors = graph.terms_without(left_out)
    for chosen in candidates(variables, factors):
        outer = [variable for variable in variables if variable not in chosen]
        is_few = sum(variable.unknown.size for variable in outer) <= MOST_SCALES
        if is_few and (part := FieldPart.of_factors(chosen, factors)):
            return BlockPlan([part], outer, predicted)
    return None


def field_cost(density: Collapsed) -> float:
    """The fewest operations with which a field is solved, as a rule."""
    d, (block,) = density.dimension, density.blocks
    assert isinstance(block, FieldBlock)
    approximation = block.approximation
    search = (evaluations(d) + _RAY_POINTS * d) * density.cost if d else 0
    if d and not density.is_log_concave:
        search += smc.cost(_frozen(density, block))
    sites = (6 * d + 2) * (block.cost + 6 * approximation.sweep_cost)
    points = REPLICATES * _FIRST_POINTS[0] * 2 ** min(d, 5)
    each = approximation.point_cost + 2 * FEWEST_DRAWS * approximation.draw_cost if d else 0
    return search + sites + points * (each or 2 * approximation.draw_cost)


def integrate_field(density: Collapsed, rng: np.random.Generator) -> FieldIntegrated:
    with one_blas_thread():
        return _integrated(density, rng)


def _integrated(density: Collapsed, rng: np.random.Generator) -> FieldIntegrated:
    (block,) = density.blocks
    assert isinstance(block, FieldBlock)
    density.progress.require(field_cost(density), _work(block))
    prior = PriorCover(density, rng) if density.dimension else None
    modes = _modes(density, block, prior, rng)
    with block.keeping_peaks():
        rays = proper_rays(density, modes[0] if prior else None)
    for is_last in (False, True):
        trial = tuned(density, block, modes, rng)
        if not block.is_proved:
            require_one_peak(trial.sampler, rng)
        run = FieldRun(trial, rng)
        pieces, tallies, deferred, error = _sampled(run)
        integral = _integral(run, error)
        if prior is None or density.is_log_concave:
            missing = 0.0
            break
        missed, missing = _missed(density, block, integral, prior, rng)
        if missing < error / 2 or is_last:
            break
        modes = with_modes_at(density, modes, missed.points[:_STARTS], force=True)
    count = len(integral.points)
    states, no_edge = np.zeros((count, 0), int), integral.is_edge
    nodes = WeightedPoints(integral.points, states, integral.weights, integral.replicate, no_edge)
    shared = missing + trial.beyond + _refine_predicted(density, nodes, rng)
    if not max(error, shared) <= WORST_ERROR:
        raise too_far_from_normal(block, f" (the best was {max(error, shared):.2g})")
    found = density, integral, nodes, rays, error + shared, with_blocks(density, _grounds(density))
    return FieldIntegrated(*found, run, pieces, tallies, deferred, shared)


def _work(block: FieldBlock) -> str:
    return f"integrating over {listed(variable.name for variable in block.variables)}"


def _grounds(density: Collapsed) -> Grounds:
    return CONCAVE if density.is_log_concave or not density.dimension else SEARCHED


def _frozen(density: Collapsed, block: FieldBlock) -> Collapsed:
    """The same density, but with the sites that the block has now, at every point."""
    frozen, quick = copy(density), block.frozen()
    frozen.blocks = [quick]
    return frozen


def _modes(
    density: Collapsed, block: FieldBlock, prior: PriorCover | None, rng: np.random.Generator
) -> list[Mode]:
    """One climb with Laplace's approximation, then a wide search with the sites at its end."""
    starts = np.vstack([prior.start, prior.draws[:_STARTS]]) if prior else np.zeros((1, 0))
    start = next((x for x in starts[:, None] if _anchor(density, block, x)), None)
    if start is None:
        raise_for_no_density(density, starts)
    assert start is not None
    if prior is None:
        return [Mode(start[0], np.zeros((0, 0)), 0.0)]
    modes = with_modes_at(density, [], start, force=False)
    _anchor(density, block, modes[0].centre[None])
    if density.is_log_concave:
        return modes
    frozen = _frozen(density, block)
    others = find_modes(frozen, prior, rng)
    leads = [x.centre for x in others if np.linalg.norm(modes[0].standardised(x.centre)) > 1]
    if leads:
        modes = with_modes_at(density, modes, np.array(leads), force=False)
        _anchor(density, block, modes[0].centre[None])
    return modes


def _anchor(density: Collapsed, block: FieldBlock, point: Array) -> bool:
    """Let the block start from the sites at one point, if it has any."""
    sites, log_evidence = own_sites(density, block, point, 2)
    if is_found := bool(np.isfinite(log_evidence).all()):
        block.sites = sites
    return is_found


def pieces_of(run: FieldRun, name: str, node: "object") -> list[Estimand]:
    density, found = run.sampler.density, []
    for whole in quantities(name, node, density):
        is_tallied = run.has_tally(whole)
        step = _TALLIED_AT_ONCE if is_tallied else _DRAWN_AT_ONCE
        parts = [whole]
        if whole.node.size > step:
            runs = np.array_split(np.arange(whole.node.size), -(-whole.node.size // step))
            parts = [
                replace(piece, elements=whole.elements[at][piece.elements])
                for at in runs
                for piece in quantities(name, selected(whole.node, at), density)
            ]
        # A link would lead to the Gaussian's own law, which is not corrected.
        found += [each if is_tallied else replace(each, link=None) for each in parts]
    return found


def _sampled(
    run: FieldRun,
) -> tuple[dict[str, list[Estimand]], dict[Estimand, Tally], list[str], float]:
    """Rounds of points, until the aim is met or the budget spent. Returns the integral's error."""
    sampler, density = run.sampler, run.sampler.density
    graph, progress = density.graph, density.progress
    free = {variable.name: variable.value for variable in graph.variables}
    nodes = free | graph.deterministics
    nodes = {name: x for name, x in nodes.items() if x.size and graph.chance not in x.unknowns}
    pieces = {name: pieces_of(run, name, node) for name, node in nodes.items()}
    size = sum(node.size for node in free.values())
    deferred = [name for name, x in nodes.items() if x.size > max(size, _TALLIED_AT_ONCE)]
    tallies = {
        quantity: run.tally(quantity)
        for name in nodes
        for quantity in pieces[name]
        if name not in deferred and run.has_tally(quantity)
    }
    # Effects count in every round. A value for each row counts while its own budget lasts.
    main = [tally for quantity, tally in tallies.items() if nodes[quantity.name].size <= size]
    others = [tally for tally in tallies.values() if tally not in main]
    each = REPLICATES * (sampler.cost + run.cost_of(main))
    count = power_of_two(_FIRST / each, *(_FIRST_POINTS if density.dimension else (1, 16)))
    budget, step = max(_BUDGET, _EARNED * each), count
    progress.require(count * (each + REPLICATES * run.cost_of(others)), _work(sampler.block))
    while True:
        run.extend(step, main + others)
        count = run.counts[-1]
        step = power_of_two(count / 2, run.counts[0], count)
        error = _error(run)
        worst = max([error, *(np.nanmax(t.errors(), initial=0) for t in main)])
        if (count + step) * REPLICATES * run.cost_of(others) > max(
            _DETERMINISTIC, count * each / 2
        ):
            others = []
        more = step * (each + REPLICATES * run.cost_of(others))
        if error + run.tuned.beyond <= WORST_ERROR:
            if worst <= AIM or (count + step) * each > budget or 2 * more > progress.left:
                return pieces, tallies, deferred, error
            continue
        # An error falls as the square root of the points, or faster.
        needed = count * each * ((min(error, 1) / WORST_ERROR) ** 2 - 1)
        if count * each > budget / 4 and not error < 10 * WORST_ERROR:
            raise too_far_from_normal(sampler.block)
        progress.require(
            max(more, needed / 2) if count * each > budget / 4 else more, _work(sampler.block)
        )


def _error(run: FieldRun) -> float:
    """Of the outer unknowns' moments and the evidence, and of a typical element of the field."""
    drawn, density = run.weights, run.sampler.density
    weights, totals = drawn.weights / drawn.weights.sum(), drawn.totals.mean(axis=1)
    if not (np.isfinite(totals) & (totals > 0)).all():
        return np.inf
    if weights.max() > importance._DOMINANT and importance.pareto_shape(weights.ravel()) > 0.7:
        return np.inf
    noise = np.linalg.norm(drawn.excess.ravel()) / drawn.weights.sum()
    error = max(_STANDARD_ERRORS * noise, Method.SOBOL.error(totals / totals.mean()))
    if not density.dimension:
        return float(error)
    found, real = run.controlled, slice(run.counts[-1])
    monitor = Monitor(density, found.points[0, real], np.maximum(found.weights[0, real], TINY))
    # Of the variables themselves, which come last. The far tail of a logarithm shows in no answer.
    shown = [v.unknown.size if v.value is v.unknown else 0 for v in density.continuous]
    is_shown = np.repeat(np.array(shown) > 0, [v.unknown.size for v in density.continuous])
    columns = np.r_[
        np.flatnonzero(is_shown), len(is_shown) : monitor.features(found.points[0, :1]).size
    ]
    moments = np.array(
        [
            Monitor.moments(monitor.features(x)[:, columns], w)
            for x, w in zip(found.points, found.weights - found.controls, strict=True)
        ]
    )
    return float(max(error, Monitor.largest(Method.SOBOL.error(moments), moments.mean(axis=0))))


def _integral(run: FieldRun, error: float) -> Integral:
    totals, sampler = run.weights.totals, run.sampler
    by_point = np.log(np.maximum(totals, 0) / totals.shape[1]) + run.log_unit
    kept = np.isfinite(by_point)
    nodes = run.points[kept], by_point[kept], np.nonzero(kept)[0], np.zeros(kept.sum(), bool)
    words = f"{Method.SOBOL.value} on {by_point.size:,} Sobol points"
    proposal = run.tuned.proposal if sampler.density.dimension else None
    # A region that holds ``error`` of the mass gets a point or more, unless its weights pass this.
    largest = by_point.size * max(error, special.softmax(by_point).max())
    return Integral(Method.SOBOL, sampler.density, *nodes, proposal, words, error, largest)


def _missed(
    density: Collapsed,
    block: FieldBlock,
    integral: Integral,
    prior: PriorCover,
    rng: np.random.Generator,
) -> tuple[Particles, float]:
    """Fixed sites propose where mass was missed, and each point's own sites decide."""
    frozen = _frozen(density, block)
    typical = rng.choice(integral.points, _STARTS, p=integral.weights)
    assert integral.proposal is not None
    level = integral.proposal.log_density(typical) + integral.log_evidence

    def on_scale_of(rough: Collapsed) -> Integral:
        bias = np.nanmedian(rough(typical) - level)
        return replace(integral, log_weights=integral.log_weights + bias)

    found, missing = unseen(frozen, on_scale_of(frozen), smc.temper(frozen, prior, rng))
    if not missing:
        return found, missing
    change = np.nan_to_num(density(found.points) - frozen(found.points), nan=-np.inf)
    return unseen(
        density, on_scale_of(density), replace(found, log_masses=found.log_masses + change)
    )
