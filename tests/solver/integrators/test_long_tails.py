"""A posterior that is nearly Normal, but for a long tail that bends away from its axes."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

from exactbayes.graph.reading.model import ModelGraph
from exactbayes.solver.collapsed import Collapsed
from exactbayes.solver.integrators import importance, long_tails
from exactbayes.solver.modes.search import Mode
from exactbayes.solver.plan import BlockPlan
from exactbayes.solver.policy import BUDGET
from exactbayes.solver.progress import Progress
from solver_cases import Sum, grid

SIZE, CHANCE, TAIL_MEAN, TAIL_SD, BEND, POINTS = 6, 0.004, 5.0, 3.0, 4.0, 50_000


def bent():
    with pm.Model() as model:
        x = pm.Flat("x", shape=SIZE)
        first = pm.NormalMixture.dist([1 - CHANCE, CHANCE], [0, TAIL_MEAN], [1, TAIL_SD])
        rest = x[1:] - BEND * pt.sigmoid(x[0] - TAIL_MEAN) * (np.arange(1, SIZE) < 3)
        pm.Potential("density", pm.logp(first, x[0]) - (rest**2).sum() / 2)
    graph = ModelGraph(model)
    return Collapsed(graph, BlockPlan([], graph.variables), Progress(False))


def exact_moments():
    x, _ = grid((-30, 40, 7000))
    masses = (1 - CHANCE) * stats.norm.pdf(x) + CHANCE * stats.norm.pdf(x, TAIL_MEAN, TAIL_SD)
    shifts = np.outer(BEND * stats.logistic.cdf(x - TAIL_MEAN), np.arange(1, SIZE) < 3)
    return Sum(np.log(masses)).moments(np.c_[x, shifts], np.arange(SIZE) > 0)


def normal(sd):
    frame = Mode(np.zeros(SIZE), sd * np.eye(SIZE), 0.0)
    return importance.StudentTMixture([frame], np.ones(1), 24)


def sampled(density, proposal, rng, second=None):
    budget = POINTS * importance.point_cost(density)
    return importance.integrate(density, proposal, 2e-3, budget, budget, rng, second=second)


def true_error(integral):
    (mean, sd), found = exact_moments(), Sum(integral.log_weights).moments(integral.points)
    return np.max(np.abs(np.subtract(found, [mean, sd])) / sd)


def test_a_proposal_is_extended_along_a_bent_tail(rng):
    """Sampling's error is exceeded once in 500 runs."""
    density = bent()
    with density.progress:
        extended = long_tails.extended(density, normal(1), BUDGET, rng)
        alone, helped = (sampled(density, proposal, rng) for proposal in (normal(1), extended))
    assert true_error(helped) < helped.error < 0.02 < true_error(alone)


def test_the_better_of_two_proposals_is_kept(rng):
    density, narrow, wide = bent(), normal(0.6), normal(30)
    with density.progress:
        good = long_tails.extended(density, normal(1), BUDGET, rng)
        assert sampled(density, narrow, rng, lambda: good).proposal is good
        assert sampled(density, good, rng, lambda: wide).proposal is good
        assert sampled(density, narrow, rng, lambda: None).proposal is narrow
