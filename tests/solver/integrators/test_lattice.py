"""The lattice and the search for modes, on densities whose answers are known."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from exactbayes.graph.reading.model import ModelGraph
from exactbayes.solver.collapsed import Collapsed
from exactbayes.solver.grounds.smc import temper
from exactbayes.solver.integrators import quadrature
from exactbayes.solver.integrators.quadrature import LatticeMap, TooManyNodesError, fill
from exactbayes.solver.modes.prior import PriorCover
from exactbayes.solver.modes.search import Mode, find_modes
from exactbayes.solver.plan import BlockPlan
from exactbayes.solver.progress import Progress

CENTRES = np.array([[-4.0, 1.0], [3.0, 3.0], [0.0, -6.0]])
SDS, CHANCES = np.array([0.5, 0.05, 1.0]), np.array([0.6, 0.3, 0.1])


@pytest.fixture(autouse=True)
def _far_tails_do_not_warn():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="module")
def three_hills():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 5, shape=2)
        each = pm.logp(pm.Normal.dist(CENTRES, SDS[:, None]), x).sum(axis=1) + np.log(CHANCES)
        pm.Potential("hills", pt.logsumexp(each) - pm.logp(pm.Normal.dist(0, 5), x).sum())
    graph = ModelGraph(model)
    return Collapsed(graph, BlockPlan([], graph.variables), Progress(False))


def modes_of(density, seed=0):
    rng = np.random.default_rng(seed)
    return find_modes(density, PriorCover(density, rng), rng)


def banana(points):
    x, y = points.T
    return stats.norm.logpdf(x) + stats.norm.logpdf(y, x**2 / 2)


def lattice_of(step, most=1e6):
    grid = LatticeMap(Mode(np.zeros(2), np.eye(2), 0.0), np.full(2, step), np.full(2, 0.13))
    return fill(grid, np.zeros((1, 2)), banana, lambda _, log_masses: log_masses > -30, most)


def test_the_nodes_follow_a_curved_ridge_and_converge_geometrically():
    coarse, fine = (abs(special.logsumexp(lattice_of(step).log_masses)) for step in (0.8, 0.2))
    assert fine < 1e-8 < coarse < 0.01
    lattice = lattice_of(0.2)
    mean = np.exp(lattice.log_masses) @ lattice.grid.points(lattice.index)
    assert np.allclose(mean, [0, 0.5], atol=1e-7)


def test_a_lattice_stops_at_its_budget():
    with pytest.raises(TooManyNodesError):
        lattice_of(0.2, most=100)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_each_hill_with_its_width_and_mass(three_hills, seed):
    modes = sorted(modes_of(three_hills, seed), key=lambda mode: -mode.log_mass)
    assert np.allclose([mode.centre for mode in modes], CENTRES, atol=0.02)
    assert np.allclose([mode.axes.diagonal() for mode in modes], SDS[:, None], rtol=0.05)
    assert np.allclose(special.softmax([mode.log_mass for mode in modes]), CHANCES, rtol=0.1)


def test_lattices_share_the_hills_and_propose_with_the_density_that_they_state(three_hills):
    integral = quadrature.integrate(three_hills, modes_of(three_hills), True, 1e9, 1e9, lambda _: 0)
    assert abs(integral.log_evidence) <= integral.error < 1e-4
    assert np.allclose(integral.weights @ integral.points, CHANCES @ CENTRES, atol=1e-4)
    points, _ = integral.proposal.draw(stats.qmc.Sobol(3, rng=0).random(2**13))
    weights = np.exp(three_hills(points) - integral.proposal.log_density(points))
    assert weights.mean() == pytest.approx(1, abs=0.01)
    assert weights.max() < integral.largest_weight


def test_tempering_weighs_the_hills_without_climbing(three_hills):
    rng = np.random.default_rng(0)
    found = temper(three_hills, PriorCover(three_hills, rng), rng)
    nearest = np.linalg.norm(found.points[:, None] - CENTRES, axis=2).argmin(axis=1)
    masses = np.bincount(nearest, np.exp(found.log_masses))
    # It need only show where mass lies, and that to within a few times.
    assert np.abs(np.log(masses[[0, 2]] / CHANCES[[0, 2]])).max() < 1
