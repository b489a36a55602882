"""A prior's total mass and its point masses, and models that once could not be read."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import sparse, stats

import exactbayes as eb
from exactbayes.graph.reading.faults import HAS_FAULTS
from exactbayes.graph.reading.model import ModelGraph
from solver_cases import Sum, assert_within_error, grid, solved

transforms = pm.distributions.transforms
IMPUTES = pytest.mark.filterwarnings(
    "ignore::pymc.exceptions.ImputationWarning", "ignore:invalid value encountered in cast"
)


def graph_of(write):
    with pm.Model() as model:
        write()
    return ModelGraph(model)


@IMPUTES
@pytest.mark.slow
def test_a_missing_row_rules_out_parameters_that_are_invalid_for_it():
    def write():
        chances = 0.1 + pm.Uniform("b", 0, 1) * np.array([0.5, 0.8, 1.5])
        pm.Bernoulli("y", chances, observed=np.array([1, 1, np.nan]))

    b, log_cell = grid((0, 0.6, 4000))
    exact = Sum(np.log((0.1 + 0.5 * b) * (0.1 + 0.8 * b)) + log_cell)
    assert_within_error(solved(write), {"b": exact.moments(b)}, most=1e-3)


@pytest.mark.parametrize(
    "leaf",
    [
        lambda b: pm.Normal("z", 0, b),
        lambda b: pm.Normal("z", pt.clip(pt.sqrt(b - 0.5), 0, 1)),
        lambda b: pm.DiscreteUniform("z", 1, b),
        lambda b: pm.Geometric("z", pt.clip(b / 4, 0, 1)),
        lambda b: pm.Truncated("z", pm.Poisson.dist(1), upper=b - 1),
    ],
)
def test_a_variable_that_nothing_depends_on_keeps_its_zero_density(leaf):
    solution = solved(lambda: leaf(pm.DiscreteUniform("b", -1, 3)))
    assert_within_error(solution, {"b": (2, np.std([1, 2, 3]))}, most=1e-3)


def test_a_variable_that_is_always_valid_hides_no_structure():
    graph = graph_of(lambda: pm.TruncatedNormal("z", pt.arctan(pm.Normal("b")), 1, lower=0))
    assert graph.log_mass(graph.variables[1]) == []


def spike(value, w):
    return pt.switch(pt.eq(value, 0), pt.log(w), pt.log1p(-w) + pm.logp(pm.Normal.dist(), value))


@IMPUTES
@pytest.mark.parametrize(
    "write",
    [
        lambda w: pm.HurdleGamma("t", w, 2, 1, observed=np.array([0, 1.4, np.nan])),
        lambda w: pm.Censored("t", pm.Normal.dist(w), 0, None),
        lambda w: pm.Mixture("t", [w, 1 - w], [pm.DiracDelta.dist(0.0), pm.Normal.dist()]),
        lambda w: pm.CustomDist("t", w, dist=lambda w, size: pm.Normal.dist(w, size=size).floor()),
        lambda w: pm.CustomDist("t", w, logp=spike),
        lambda w: pm.Truncated("t", pm.Geometric.dist(w), upper=5),
    ],
)
def test_floats_with_point_masses_are_refused(write):
    with pytest.raises(eb.NotSolvableError, match=r": t\w* holds floats.*single points"):
        solved(lambda: write(pm.Beta("w", 1, 1)))


@IMPUTES
def test_whole_numbers_with_point_masses_are_summed_over():
    counts = np.array([0, 0, 0, 1, np.nan])
    solution = solved(lambda: pm.HurdlePoisson("y", pm.Beta("psi", 1, 1), 2, observed=counts))
    assert_within_error(solution, {"psi": (stats.beta(2, 4).mean(), stats.beta(2, 4).std())})


def shifted(inner):
    return pm.CustomDist("w", 1.0, dist=lambda a, size: a + inner.dist(size=size))


@pytest.mark.parametrize(
    ("is_normalised", "write"),
    [
        (False, lambda: pm.GaussianRandomWalk("w", init_dist=pm.Flat.dist(), shape=3)),
        (True, lambda: pm.GaussianRandomWalk("w", init_dist=pm.Normal.dist(), shape=3)),
        (False, lambda: pm.Mixture("w", [0.5, 0.5], [pm.Flat.dist(), pm.Normal.dist()])),
        (False, lambda: shifted(pm.Flat)),
        (True, lambda: shifted(pm.Normal)),
        (False, lambda: pm.Uniform("w", 0, 1, default_transform=transforms.Interval(0, 0.5))),
        (True, lambda: pm.Uniform("w", 0, 1, default_transform=transforms.Interval(0, 1))),
        (False, lambda: pm.Normal("w", transform=transforms.circular)),
        (True, lambda: pm.VonMises("w", 0, 1)),
        (False, lambda: pm.LKJCholeskyCov("w", n=2, eta=2, sd_dist=pm.Normal.dist(1))),
        (
            not HAS_FAULTS,
            lambda: pm.LKJCholeskyCov("w", n=5, eta=2, sd_dist=pm.Exponential.dist(1)),
        ),
    ],
)
def test_a_prior_is_normalised_only_if_all_of_it_is(is_normalised, write):
    assert graph_of(write).variables[0].normalised == is_normalised


def test_there_is_no_evidence_under_a_flat_start():
    def write():
        walk = pm.GaussianRandomWalk("w", init_dist=pm.Flat.dist(), shape=3)
        pm.Normal("y", walk, observed=[0, 1, 2])

    assert solved(write).log_evidence is None


def test_an_interval_in_tiny_units_is_as_in_any_other():
    marginal = solved(lambda: pm.Uniform("h", 6e-34, 7e-34)).marginals()["h"]
    np.testing.assert_allclose(marginal.interval(0.5), [6.25e-34, 6.75e-34], rtol=1e-5)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_a_conditional_autoregression(form):
    ring = np.roll(np.eye(5), 1, axis=0) + np.roll(np.eye(5), -1, axis=0)
    y = np.array([0.3, -1.0, 2.0, 0.5, 0.1])
    solution = solved(
        lambda: pm.Normal("y", pm.CAR("w", np.zeros(5), form(ring), 0.8, 1.5), 1, observed=y[None])
    )
    covariance = np.linalg.inv(1.5 * (2 * np.eye(5) - 0.8 * ring) + np.eye(5))
    assert_within_error(solution, {"w": (covariance @ y, np.sqrt(covariance.diagonal()))})
    assert solution.log_evidence is None  # PyMC leaves out the constant.


def test_the_sum_of_a_scalar_and_an_empty_variable():
    def write():
        total = pm.Normal("a").sum(axis=-1) + pm.Normal("none", shape=0).sum()
        pm.Normal("y", total * pm.Dirichlet("one", [2.0]), 1, observed=[1])

    assert_within_error(solved(write), {"a": (0.5, np.sqrt(0.5))})


def test_an_operation_that_raises_is_refused_by_name():
    @pytensor.wrap_py([pt.dscalar], [pt.dscalar])
    def looked_up(x):
        return np.array({0: 1.0}[int(x)])

    with pytest.raises(eb.NotSolvableError, match=r"culprit.*KeyError"):
        solved(lambda: pm.Normal("y", looked_up(pm.Normal("culprit")), 1, observed=0))
