"""No mass is missed, and ``is_proved`` says why not."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes.solver import integration
from solver_cases import Sum, assert_within_error, grid, solved

RNG = np.random.default_rng(0)
X = RNG.normal(size=60)
SQUARES = np.array([9.2, 8.7, 9.4, 8.9])


def squared_mean():
    pm.Normal("y", pm.Normal("mu", 2, 2) ** 2, 0.7, observed=SQUARES)


def squared_mean_by_grid():
    mu, _ = grid((-5, 5, 4000))
    logs = stats.norm.logpdf(mu, 2, 2) + stats.norm.logpdf(SQUARES, mu[:, None] ** 2, 0.7).sum(1)
    return Sum(logs).moments(mu)


def test_both_roots_of_a_square_are_kept():
    solution = solved(squared_mean)
    assert solution.is_proved
    assert_within_error(solution, {"mu": squared_mean_by_grid()})


@pytest.mark.parametrize("is_provable", [True, False])
def test_a_mode_that_the_search_loses_is_found_by_the_second_route(monkeypatch, is_provable):
    search = integration.find_modes
    monkeypatch.setattr(integration, "find_modes", lambda *a, **k: search(*a, **k)[:1])
    if not is_provable:
        monkeypatch.setattr("exactbayes.solver.grounds.examination.cover", lambda *_: None)
    solution = solved(squared_mean)
    assert solution.is_proved == is_provable
    assert ("searched for" in solution.method) != is_provable
    assert_within_error(solution, {"mu": squared_mean_by_grid()})


def test_a_narrow_spike_far_from_the_prior_is_found():
    def write():
        x = pm.Normal("x")
        pm.Potential("spike", pt.logaddexp(0, 40 - ((x - 7.3) / 1e-6) ** 2 / 2))

    share = special.expit(40 + np.log(1e-6) - 7.3**2 / 2)
    solution = solved(write)
    assert solution.is_proved
    sd = np.sqrt(1 - share + share * (1 - share) * 7.3**2)
    assert_within_error(solution, {"x": (7.3 * share, sd)}, most=1e-3)


def test_a_low_bump_between_the_nodes_counts():
    y, chances, sds = np.array([0.37, 1.0]), [0.999, 0.001], [1, 0.001]

    def write():
        mu = pm.Normal("mu")
        pm.NormalMixture("y", chances, pt.stack([mu, mu]), sds, observed=y)

    mu, _ = grid((-5, 6, 60_000))
    each = stats.norm.pdf(y[:, None], mu[:, None, None], sds) @ chances
    expected = Sum(stats.norm.logpdf(mu) + np.log(each).sum(axis=1)).moments(mu)
    assert_within_error(solved(write), {"mu": expected})


def spike_and_slab_moments(y, chances, sds):
    shares = chances * stats.norm.pdf(y[:, None], 0, np.hypot(sds, 1))
    shares /= shares.sum(axis=1, keepdims=True)
    kept = sds**2 / (sds**2 + 1)
    mean = y * (shares @ kept)
    return mean, np.sqrt(shares @ kept + y**2 * (shares @ kept**2) - mean**2)


@pytest.mark.parametrize("far", [-5.2, -5.4, -5.6])
def test_a_faint_spike_in_a_far_tail_counts(far):
    y, chances, sds = np.array([0.9, far]), np.array([0.1, 0.9]), np.array([0.025, 3])

    def write():
        pm.Normal("y", pm.NormalMixture("t", chances, [0, 0], sds, shape=2), 1, observed=y)

    solution = solved(write)
    assert solution.is_proved
    assert_within_error(solution, {"t": spike_and_slab_moments(y, chances, sds)})


@pytest.mark.slow
def test_a_summary_keeps_a_spike_that_only_the_sobol_points_hold():
    y, chances, sds = np.array([4.4336, -1.588]), np.array([0.2032, 0.7968]), np.array([0.0107, 3])

    def write():
        pm.Normal("y", pm.NormalMixture("t", chances, [0, 0], sds, shape=2), 1, observed=y)

    solution = solved(write)
    assert "Sobol points" in solution.method
    assert_within_error(solution, {"t": spike_and_slab_moments(y, chances, sds)}, most=0.01)


def test_the_stronger_of_two_periods_wins_among_thousands_of_peaks():
    hours = np.arange(2160.0)
    y = 3 * np.sin(2 * np.pi * hours / 24 + 1) + np.sin(2 * np.pi * hours / 168)
    y += np.random.default_rng(0).normal(size=len(hours))
    with pm.Model() as model:
        angle = 2 * np.pi * hours / pm.Uniform("T", 2, 500)
        wave = pm.Normal("a", 0, 5) * pt.sin(angle) + pm.Normal("b", 0, 5) * pt.cos(angle)
        pm.Normal("y", wave, 1, observed=y)
    periods, _ = grid((23.98, 24.02, 200))
    angles = 2 * np.pi * hours / periods[:, None]
    design = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    precision, pull = design @ design.mT + np.eye(2) / 25, design @ y
    fit = np.vecdot(pull, np.linalg.solve(precision, pull[..., None])[..., 0])
    expected = Sum((fit - np.linalg.slogdet(precision).logabsdet) / 2).moments(periods)
    assert_within_error(eb.solve(model, random_seed=0, progressbar=False), {"T": expected})


def test_a_count_is_summed_around_each_of_its_peaks():
    def write():
        count = pm.Poisson("N", pt.switch(pm.Bernoulli("z", 0.1), 500, 5))
        pm.Binomial("y", count, pm.Beta("p", 1, 20), observed=4)

    z, count = (x.ravel() for x in np.meshgrid([0, 1], np.arange(4, 900)))
    logs = stats.bernoulli.logpmf(z, 0.1) + stats.poisson.logpmf(count, np.where(z, 500, 5))
    exact = Sum(logs + stats.betabinom.logpmf(4, count, 1, 20))
    solution = solved(write)
    assert solution.is_proved
    assert_within_error(solution, {"z": exact.moments(z), "N": exact.moments(count)})


@pytest.mark.parametrize("mean", [500, 50_000, np.array([5, 500, 50])])
def test_a_heap_at_zero_does_not_hide_the_rest_of_a_count(mean):
    solution = solved(lambda: pm.ZeroInflatedPoisson("x", 0.1, mean))
    assert_within_error(solution, {"x": (0.1 * mean, np.sqrt(0.1 * mean + 0.09 * mean**2))})


def test_each_element_keeps_its_spike_and_its_slab():
    y, chances, sds = np.array([0.2, 4, 5, -0.5, -4.5]), np.array([0.9, 0.1]), np.array([0.001, 3])

    def write():
        pm.Normal("y", pm.NormalMixture("t", chances, [0, 0], sds, shape=5), 1, observed=y)

    solution = solved(write)
    assert not solution.is_proved
    assert "modes of t were searched for" in solution.method
    assert_within_error(solution, {"t": spike_and_slab_moments(y, chances, sds)}, most=1e-3)


def line():
    b = pm.Normal("b", 0, 10, shape=3)
    return b[0] + b[1] * X + b[2] * X**2


def scale(name="sigma"):
    return pm.HalfNormal(name, 3)


PROVABLE = {
    "linear": lambda: pm.Normal("y", line(), scale(), observed=X + np.sin(9 * X)),
    "logistic": lambda: pm.Bernoulli("y", logit_p=line(), observed=X + np.sin(9 * X) > 0),
    "probit": lambda: pm.Bernoulli("y", pm.math.invprobit(line()), observed=X + np.sin(9 * X) > 0),
    "Poisson": lambda: pm.Poisson("y", pt.exp(line()), observed=np.round(np.exp(X))),
    "Cauchy": lambda: pm.Cauchy("y", pm.Flat("mu"), 1, observed=[-5, 5.5]),
    "Student": lambda: pm.StudentT("y", 4, mu=pm.Normal("mu"), sigma=scale(), observed=X),
    "Beta": lambda: pm.Beta("y", scale("a"), scale("b"), observed=special.expit(X)),
}


@pytest.mark.parametrize("name", PROVABLE)
def test_regressions_and_models_of_two_unknowns_are_proved(name):
    solution = solved(PROVABLE[name])
    assert solution.is_proved
    assert "searched" not in solution.method


def test_a_robust_regression_is_only_cross_checked():
    solution = solved(lambda: pm.StudentT("y", 4, mu=line(), sigma=1, observed=X + np.sin(9 * X)))
    assert not solution.is_proved
    assert "searched for" in solution.method


def test_a_narrow_term_of_a_sum_is_found_under_a_wide_one_among_five_unknowns():
    centres, sds = np.array([[0.0] * 5, [3, -2, 1, 4, -3]]), np.array([[1.0], [0.02]])

    def write():
        x = pm.Normal("x", 0, 4, shape=5)
        pm.Potential("hills", pt.logsumexp(pm.logp(pm.Normal.dist(centres, sds), x).sum(axis=1)))

    kept = 16 / (16 + sds**2)
    exact = Sum(stats.norm.logpdf(centres, 0, np.hypot(4, sds)).sum(axis=1))
    assert_within_error(solved(write), {"x": exact.moments(centres * kept, sds**2 * kept)}, 0.02)


def test_a_step_in_the_density_does_not_stop_the_proof():
    y = X + np.sin(9 * X) > -0.5

    def write():
        a = pm.Normal("a")
        pm.Bernoulli("y", logit_p=X + pt.switch(a < 0.3, a, a + 0.5), observed=y)

    a, _ = grid((-4.7, 5.3, 20_000))
    chances = special.expit(X + np.where(a < 0.3, a, a + 0.5)[:, None])
    exact = Sum(stats.norm.logpdf(a) + stats.bernoulli.logpmf(y, chances).sum(axis=1))
    solution = solved(write)
    assert solution.is_proved
    assert_within_error(solution, {"a": exact.moments(a)}, most=1e-3)
