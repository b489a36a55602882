"""Posteriors of awkward shape: several modes, ridges, walls and heavy tails."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from solver_cases import Sum, assert_same_distribution, assert_within_error, grid, solved

RNG = np.random.default_rng(2)
X = RNG.normal(size=40)


def test_narrow_modes_far_apart():
    w, m, s = np.array([0.6, 0.39, 0.01]), np.array([-300, 2, 5000]), np.array([0.01, 1, 30])
    solution = solved(lambda: pm.NormalMixture("x", w, m, s))
    assert_within_error(solution, {"x": (w @ m, np.sqrt(w @ (s**2 + m**2) - (w @ m) ** 2))})
    at, x = np.array([-300.01, -100, 2.5, 1000, 5010]), solution.marginals()["x"]
    np.testing.assert_allclose(x.cdf(at), stats.norm.cdf(at[:, None], m, s) @ w, atol=x.cdf_error)


@pytest.mark.slow
@pytest.mark.parametrize("components", [2, 3])
def test_labels_that_switch_leave_every_component_alike(components):
    centres = 6.0 * np.arange(components)
    y = 0.5 * X[:30] + np.resize(centres, 30)
    w = np.ones(components) / components
    solution = solved(
        lambda: pm.NormalMixture("y", w, pm.Normal("m", 5, 10, shape=components), 0.5, observed=y)
    )
    variance = 1 / (30 / components / 0.25 + 0.01)
    means = variance * (y.reshape(-1, components).sum(axis=0) / 0.25 + 0.05)
    assert_within_error(solution, {"m": (means.mean(), np.sqrt(means.var() + variance))})


@pytest.mark.slow
def test_mirrored_modes_of_independent_elements():
    solution = solved(
        lambda: pm.Normal("y", pm.Normal("z", 0.4, 1, shape=4) ** 2, 0.001, observed=np.ones(4))
    )
    z, _ = grid((-1.01, 1.01, 40_000))
    exact = Sum(stats.norm.logpdf(z, 0.4) + stats.norm.logpdf(1, z**2, 0.001))
    assert_within_error(solution, {"z": exact.moments(z)})


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1, 3])
def test_the_many_modes_of_a_frequency(noise):
    y = np.sin(85 * X) + noise * X[::-1]
    solution = solved(
        lambda: pm.Normal("y", pt.sin(pm.Uniform("w", 0, 300) * X), noise, observed=y)
    )
    w, _ = grid((0, 300, 120_000))
    exact = Sum(stats.norm.logpdf(y, np.sin(np.outer(w, X)), noise).sum(axis=1))
    assert_within_error(solution, {"w": exact.moments(w)}, 3e-3)


def test_a_ridge_with_a_correlation_of_nearly_minus_one():
    year, y = 2000 + 3 * X, RNG.poisson(np.exp(1 + 0.3 * X))
    solution = solved(
        lambda: pm.Poisson("y", pt.exp(pm.Flat("a") + pm.Flat("b") * year), observed=y)
    )
    level, b, _ = grid((-0.5, 2.5, 150), (-0.3, 0.5, 150))
    exact = Sum(stats.poisson.logpmf(y, np.exp(level[:, None] + np.outer(b, 3 * X))).sum(axis=1))
    assert_within_error(solution, {"a": exact.moments(level - 2000 * b), "b": exact.moments(b)})
    draws = solution.draw(random_seed=0).posterior
    assert np.corrcoef(draws["a"].values.ravel(), draws["b"].values.ravel())[0, 1] < -0.99999


@pytest.mark.slow
def test_a_curved_ridge():
    solution = solved(
        lambda: pm.Logistic(
            "y", pm.Logistic("a", 0, 0.5) ** 2 + pm.Logistic("b", 0, 0.5), 0.05, observed=1.0
        )
    )
    a, gap, _ = grid((-6, 6, 600), (-1.5, 1.5, 300))
    b = 1 - a**2 + gap
    exact = Sum(stats.logistic.logpdf([a, b, gap], scale=[[0.5], [0.5], [0.05]]).sum(axis=0))
    assert_within_error(solution, {"a": exact.moments(a), "b": exact.moments(b)})


@pytest.mark.slow
def test_a_wall_that_the_data_put_up():
    y = np.array([0.3, 2.9, 1.4, 2.2, 0.8])
    solution = solved(lambda: pm.Uniform("y", 0, pm.Pareto("top", 3, 1), observed=y))
    assert_same_distribution(solution.marginals()["top"], stats.pareto(8, scale=2.9), 1e-3)


@pytest.mark.slow
def test_a_wall_across_two_unknowns():
    def write():
        a, b = pm.Uniform("a"), pm.Uniform("b")
        pm.Potential("inside", pt.switch(a + b < 1, pt.log(a), -np.inf))

    marginals = solved(write).marginals()
    assert_same_distribution(marginals["a"], stats.beta(2, 2), 1e-3)
    assert_same_distribution(marginals["b"], stats.beta(1, 3), 1e-3)


def test_an_ordered_pair_has_no_evidence():
    ordered = pm.distributions.transforms.ordered
    solution = solved(
        lambda: pm.Normal("x", shape=2, transform=ordered, initval=np.array([-1.0, 1.0]))
    )
    assert_within_error(
        solution, {"x": (np.array([-1, 1]) / np.sqrt(np.pi), np.sqrt(1 - 1 / np.pi))}
    )
    assert solution.log_evidence is None


@pytest.mark.parametrize(("n", "moments"), [(3, 0), (4, 1), (5, 2)])
def test_only_the_moments_that_exist_are_finite(n, moments):
    y = X[:n]
    marginals = solved(
        lambda: pm.Normal("y", pm.Flat("m"), pm.HalfFlat("s"), observed=y)
    ).marginals()
    exact = stats.t(n - 2, y.mean(), np.sqrt(y.var() / (n - 2)))
    for name in "ms":
        assert np.isfinite([marginals[name].mean(), marginals[name].std()]).tolist() == [
            moments > 0,
            moments > 1,
        ]
    assert moments > 0 or marginals["s"].mean() == np.inf
    np.testing.assert_allclose(marginals["m"].interval(0.95), exact.interval(0.95), rtol=2e-4)


def test_a_moment_that_diverges_far_beyond_the_last_node():
    def write():
        pm.Deterministic("growth", pt.exp(pm.StudentT("x", nu=30, sigma=0.1)))

    growth = solved(write).marginals()["growth"]
    assert growth.mean() == growth.std() == np.inf
    assert growth.ppf(0.9) == pytest.approx(np.exp(stats.t.ppf(0.9, 30, scale=0.1)), rel=1e-5)


@pytest.mark.slow
def test_a_ratio_of_normals_has_quantiles_and_no_mean():
    ratio = solved(lambda: pm.Deterministic("r", pm.Normal("a") / pm.Normal("b"))).marginals()["r"]
    assert np.isnan([ratio.mean(), ratio.std()]).all()
    assert (
        np.abs(ratio.cdf([-3, 0.5]) - stats.cauchy.cdf([-3, 0.5])).max() <= ratio.cdf_error < 3e-3
    )


@pytest.mark.slow
def test_functions_of_two_rates():
    def write():
        a, b = pm.Beta("a", 13, 89), pm.Beta("b", 17, 65)
        pm.Deterministic("lift", b / a)
        pm.Deterministic("wins", b > a)

    solution, (a, cell) = solved(write), grid((0, 1, 20_000))
    mean = 17 / 82 * 101 / 12
    assert_within_error(
        solution,
        {"lift": (mean, np.sqrt(17 * 18 / (82 * 83) * 101 * 100 / (12 * 11) - mean**2))},
        3e-3,
    )
    wins = solution.marginals()["wins"]
    assert (
        abs(wins.pmf(1) - stats.beta.pdf(a, 13, 89) @ stats.beta.sf(a, 17, 65) * np.exp(cell))
        <= wins.cdf_error
        < 1e-3
    )


@pytest.mark.slow
def test_twenty_four_coefficients_by_importance_sampling(monkeypatch):
    """A rotation hides that each coefficient is a log-Gamma, whose moments are known."""
    monkeypatch.setattr("exactbayes.solver.routes.field_plan", lambda _: None)
    rotation = stats.ortho_group.rvs(24, random_state=0)
    y = RNG.poisson(30, 24)
    solution = solved(
        lambda: pm.Poisson("y", pt.exp(rotation @ pm.Flat("b", shape=24)), observed=y)
    )
    expected = rotation.T @ special.digamma(y), np.sqrt(rotation.T**2 @ special.polygamma(1, y))
    assert "importance sampling" in solution.method
    assert_within_error(solution, {"b": expected}, 5e-3)
