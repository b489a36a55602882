"""The integral of a model with a latent field.

1. Laplace's approximation finds the modes of the outer unknowns, and follows their tails.
2. Trials fit the sites by expectation propagation, and the proposal for the outer unknowns.
3. Importance sampling of all the unknowns goes on until its replicates agree.
4. A second search, from the prior, looks for mass that the proposal left out.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...graph.node import Array, ancestors, split
from ...graph.reading.model import ModelGraph
from ..collapsed import Collapsed
from ..grounds import smc
from ..grounds.coverage import Particles, unseen
from ..grounds.examination import CONCAVE, SEARCHED, Grounds
from ..integration import Integrated, WeightedPoints, spread_out
from ..integrators.integral import REPLICATES, WORST_ERROR, Integral, leverage
from ..modes.newton import evaluations
from ..modes.prior import PriorCover
from ..modes.search import Mode, find_modes, with_modes_at
from ..plan import BlockPlan, leaves_of
from ..tails.rays import proper_rays
from .fit.block import FieldBlock, FieldPart
from .fit.site_model import SWEEPS, USUAL_SWEEPS, of_points, own_sites
from .sampling.reach import require_one_peak
from .sampling.rounds import FIRST_POINTS, Counted, counted
from .sampling.run import FieldRun
from .sampling.tuning import too_far_from_normal, tuned
from .structure import candidates

#: The most outer unknowns beside a field.
MOST_SCALES = 16
#: For each outer unknown, the usual points on the rays, and the usual knots of the sites.
_RAY_POINTS, _KNOTS = 60, 6
#: The usual draws at a point, and the outer unknowns up to which each doubles the points.
_USUAL_DRAWS, _DOUBLING = 4, 5
#: Points that are tried for a first set of sites, and at which missed mass is looked into.
_STARTS = 8
#: The draws at which the rules of missing data are tested.
_TELLING = 64
_CLIMBED = Grounds(False, "The field's modes were searched for, which is no proof.")


@dataclass(frozen=True)
class FieldIntegrated(Integrated):
    run: FieldRun
    counted: Counted
    #: The part of the error that no replicate shows.
    shared_error: float


def field_plan(graph: ModelGraph) -> BlockPlan | None:
    """A plan whose one block is a field, if the model has one."""
    predicted = leaves_of(graph)
    left_out = [part.variables[0] for part in predicted]
    variables = [v for v in graph.variables if v not in left_out]
    if not variables or any(variable.is_discrete for variable in variables):
        return None
    factors = graph.terms_without(left_out)
    for chosen in candidates(variables, factors):
        outer = [variable for variable in variables if variable not in chosen]
        is_few = sum(variable.unknown.size for variable in outer) <= MOST_SCALES
        part = FieldPart.of_factors(chosen, factors) if is_few else None
        # A recursion ties all its rows together, so that they are one large row.
        if part and not any(node.kind == "loop" for node in ancestors(part.field.rows)):
            return BlockPlan([part], outer, predicted)
    return None


def _block(density: Collapsed) -> FieldBlock:
    (block,) = density.blocks
    assert isinstance(block, FieldBlock)
    return block


def is_mixture(density: Collapsed) -> bool:
    """Whether all of a field meets in one row, as components' means do, and may have many peaks.

    Such a field has no structure to gain by, and the search for modes among blocks is the wider.
    """
    block = _block(density)
    return 1 < block.size <= block.approximation.field.eta.shape[0] and not density.is_log_concave


def field_cost(density: Collapsed) -> float:
    """The fewest operations with which a field is solved, as a rule."""
    d, block = density.dimension, _block(density)
    approximation = block.approximation
    search = (evaluations(d) + _RAY_POINTS * d) * density.cost if d else 0
    if d and not density.is_log_concave:
        search += smc.cost(_frozen(density))
    sites = (_KNOTS * d + 2) * (block.cost + USUAL_SWEEPS * approximation.sweep_cost)
    points = REPLICATES * FIRST_POINTS[0] * 2 ** min(d, _DOUBLING)
    each = approximation.point_cost + _USUAL_DRAWS * approximation.draw_cost
    return search + sites + points * (each if d else 2 * approximation.draw_cost)


def integrate_field(density: Collapsed, rng: np.random.Generator) -> FieldIntegrated:
    block = _block(density)
    density.progress.require(field_cost(density), block.work)
    prior = PriorCover(density, rng) if density.dimension else None
    modes = _modes(density, prior, rng)
    with block.keeping_peaks():
        rays = proper_rays(density, modes[0] if prior else None)
    for is_last in (False, True):
        run, missing = FieldRun(tuned(density, block, modes, rng), rng), 0.0
        if not block.is_proved:
            require_one_peak(run.sampler, rng)
        found = counted(run)
        integral = found.integral
        if prior is None or density.is_log_concave:
            break
        missed, missing = _missed(density, integral, prior, rng)
        if missing < integral.error / 2 or is_last:
            break
        modes = with_modes_at(density, modes, missed.points, force=True)
    states = np.zeros((len(integral.points), 0), int)
    nodes = WeightedPoints(
        integral.points, states, integral.weights, integral.replicate, integral.is_edge
    )
    shared = missing + run.tuned.beyond + _refine_predicted(run, rng)
    if not shared <= WORST_ERROR:
        raise too_far_from_normal(block)
    error = integral.error + shared
    return FieldIntegrated(
        density, integral, nodes, rays, error, _grounds(density), run, found, shared
    )


def _refine_predicted(run: FieldRun, rng: np.random.Generator) -> float:
    """At weighted draws, since the Gaussian's own may lie where the model has no density."""
    trial, density = run.tuned.trial, run.sampler.density
    if not density.predicted:
        return 0.0
    rows, weights = spread_out(special.softmax(trial.log_weights.ravel()), _TELLING, rng)
    point, draw = np.unravel_index(rows, trial.log_weights.shape)
    values = of_points(density, trial.points[point])
    values |= split(trial.x[point, draw, None], _block(density).approximation.unknowns)
    return sum(block.refine(values, weights / weights.sum()) for block in density.predicted)


def _grounds(density: Collapsed) -> Grounds:
    if density.is_log_concave:
        return CONCAVE
    return SEARCHED if density.dimension else _CLIMBED


def _frozen(density: Collapsed) -> Collapsed:
    """The same density, but with the sites that the block has now, at every point."""
    frozen = copy(density)
    frozen.blocks = [_block(density).frozen()]
    return frozen


def _modes(density: Collapsed, prior: PriorCover | None, rng: np.random.Generator) -> list[Mode]:
    """One climb with Laplace's approximation, then a wide search with the sites at its end."""
    starts = np.vstack([prior.start, prior.draws[:_STARTS]]) if prior else np.zeros((1, 0))
    start = next((x for x in starts[:, None] if _anchor(density, x)), None)
    if start is None:
        raise too_far_from_normal(_block(density))
    if prior is None:
        return [Mode(start[0], np.zeros((0, 0)), 0.0)]
    modes = with_modes_at(density, [], start, force=False)
    _anchor(density, modes[0].centre[None])
    if density.is_log_concave:
        return modes
    others = find_modes(_frozen(density), prior, rng)
    leads = [x.centre for x in others if np.linalg.norm(modes[0].standardised(x.centre)) > 1]
    if leads:
        modes = with_modes_at(density, modes, np.array(leads), force=False)
        _anchor(density, modes[0].centre[None])
    return modes


def _anchor(density: Collapsed, point: Array) -> bool:
    """Let the block start from the sites at one point, if it has any."""
    sites, log_evidence = own_sites(density, _block(density), point, USUAL_SWEEPS)
    if not np.isfinite(log_evidence).all():
        return False
    _block(density).sites = sites
    return not density.dimension or bool(np.isfinite(density(point)).all())


def _missed(
    density: Collapsed, integral: Integral, prior: PriorCover, rng: np.random.Generator
) -> tuple[Particles, float]:
    """Fixed sites propose where mass was missed, and some points' own sites decide."""
    frozen, proposal = _frozen(density), integral.proposal
    assert proposal is not None
    typical = rng.choice(integral.points, _STARTS, p=integral.weights)
    level = proposal.log_density(typical) + integral.log_evidence
    rough = replace(
        integral, log_weights=integral.log_weights + np.nanmedian(frozen(typical) - level)
    )
    found, missing = unseen(frozen, rough, smc.temper(frozen, prior, rng))
    if not missing:
        return found, missing
    count = len(found.points)
    some = found[np.linspace(0, count - 1, min(count, _STARTS)).astype(int)]
    logs = own_sites(density, _block(density), some.points, SWEEPS)[1]
    excess = logs - integral.log_evidence - proposal.log_density(some.points)
    is_missed = excess > np.log(integral.largest_weight)
    shares = some.log_masses + logs - frozen(some.points) - integral.log_evidence
    effects = np.exp(np.fmin(shares, 0)) * leverage(integral.monitor.distances(some.points))
    return some[is_missed], float(effects[is_missed].sum() * count / len(some.points))
