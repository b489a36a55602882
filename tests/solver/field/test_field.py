"""Latent fields, held to oracles that share no code with the solver."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes.solver import threads
from exactbayes.solver.field.sampling import rounds, sampler, tally
from solver_cases import Sum, grid

sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))

import generated_fields as fields

pytestmark = pytest.mark.slow


def solved(model, **settings):
    with fields.by_field():
        solution = eb.solve(model, random_seed=0, progressbar=False, **settings)
    assert "expectation propagation" in solution.method
    return solution


def assert_agrees(solution, expected):
    """Each number may be a fault once in 500, but never by much."""
    table = fields.compared(solution, expected)
    assert fields.faults(table).sum() <= 1 + table[..., 0].size // 100
    assert not (table[..., 0] > 2 * np.hypot(table[..., 1], table[..., 2])).any()


@pytest.fixture(scope="module")
def sparse_groups():
    """Two binary rows in each group, which is where Gaussian approximations are worst."""
    return fields.groups(np.random.default_rng(0), "logit", count=100, each=2, sd=1.5)


@pytest.fixture(scope="module")
def solution(sparse_groups):
    return solved(sparse_groups[0])


def test_many_small_groups_agree_with_quadrature(sparse_groups, solution):
    assert_agrees(solution, sparse_groups[1])
    assert max(np.max(each.error) for each in solution.marginals().values()) < 0.012
    assert not solution.is_proved


def test_an_uncorrected_approximation_is_caught(sparse_groups, monkeypatch):
    def none(self, outer, sites, effects, rule):
        return np.zeros((*effects.shape[:2], rule.columns))

    monkeypatch.setattr(sampler.FieldSampler, "residuals", none)
    monkeypatch.setattr(rounds, "_BUDGET", 0)
    with pytest.raises(AssertionError):
        assert_agrees(solved(sparse_groups[0]), sparse_groups[1])


def test_a_control_with_the_wrong_mean_is_caught(sparse_groups, monkeypatch):
    quadrature = tally._quadrature

    def widened(*arguments):
        scores, chances = quadrature(*arguments)
        return 1.03 * scores, chances

    monkeypatch.setattr(tally, "_quadrature", widened)
    with pytest.raises(AssertionError):
        assert_agrees(solved(sparse_groups[0]), sparse_groups[1])


def test_draws_are_independent_and_have_the_right_moments(sparse_groups, solution):
    draws = solution.draw(1000, random_seed=1)["posterior"]
    for name, truth in sparse_groups[1].items():
        x = draws[name].to_numpy().reshape(4000, -1)
        z = (x - truth.rows[:, 0]) / truth.rows[:, 1]
        for terms in (z, z**2 - 1, z[1:] * z[:-1]):
            assert (np.abs(terms.mean(axis=0)) < 4.5 * stats.sem(terms)).all(), name


def test_check_passes_right_draws_and_fails_shifted_ones(solution):
    draws = solution.draw(500, random_seed=2)
    assert eb.check(draws, solution)
    draws["posterior"]["mu"] = draws["posterior"]["mu"] + 0.3 * solution.marginals()["mu"].std()
    assert not eb.check(draws, solution)


def test_one_thread_and_a_pickle_give_the_same_answer(solution, monkeypatch):
    monkeypatch.setattr(threads, "_MOST_THREADS", 1)
    with fields.by_field():
        again = pickle.loads(pickle.dumps(solution))
    assert again.summary().equals(solution.summary())


@pytest.mark.parametrize(
    ("structure", "likelihood"),
    [("crossed", "ordinal"), ("slopes", "poisson"), ("process", "logit"), ("walk", "volatility")],
)
def test_each_structure_agrees_with_plain_importance_sampling(structure, likelihood):
    model, expected = fields.small(np.random.default_rng(1), structure, likelihood)
    assert_agrees(solved(model), expected)


def test_rows_with_two_predictors_and_the_evidence():
    y = np.repeat([0, 1, 2], [7, 2, 4])
    with pm.Model() as model:
        logits = pm.Normal("logits", 0, 2, shape=2)
        pm.Categorical("y", logit_p=pt.concatenate([[0], logits]), observed=y)
    a, b, log_cell = grid((-10, 8, 400), (-10, 8, 400))
    chances = special.log_softmax([0 * a, a, b], axis=0)
    truth = Sum(chances[y].sum(axis=0) + stats.norm.logpdf([a, b], 0, 2).sum(axis=0) + log_cell)
    found = solved(model)
    marginal, (mean, sd) = found.marginals()["logits"], truth.moments(np.c_[a, b])
    assert (np.abs([marginal.mean() - mean, marginal.std() - sd]) <= marginal.error * sd).all()
    assert abs(found.log_evidence - truth.log_evidence) < 0.01
    assert found.is_proved


def test_missing_rows_an_event_and_a_wall():
    """With an identity link, PyMC's check of the rate cuts the posterior off."""
    x, y = np.array([0.0, 0.5, 1, 1, 0.5]), np.ma.masked_less([0, 2, 5, 4, -1], 0)
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):  # noqa: PT031
        b = pm.Normal("b", [1.5, 3], [0.5, 1], shape=2)
        pm.Deterministic("steep", b[1] > 3.5)
        pm.Poisson("y", b[0] + b[1] * x, observed=y)
    first, second, _ = grid((0, 4, 400), (-2, 9, 440))
    rates = first[:, None] + second[:, None] * x
    logs = stats.poisson.logpmf(y.data[:4], np.maximum(rates[:, :4], 1e-300)).sum(axis=1)
    truth = Sum(logs + stats.norm.logpdf(first, 1.5, 0.5) + stats.norm.logpdf(second, 3, 1))
    expected = {
        "b": truth.moments(np.c_[first, second]),
        "steep": truth.moments(1.0 * (second > 3.5)),
        "y_unobserved": truth.moments(rates[:, 4], np.maximum(rates[:, 4], 0)),
    }
    marginals = solved(model).marginals()
    for name, (mean, sd) in expected.items():
        found = marginals[name]
        assert (np.abs([found.mean() - mean, found.std() - sd]) <= found.error * sd).all(), name
        assert np.max(found.error) < 0.1


def test_a_steep_function_of_a_far_tail_is_not_called_exact():
    with pm.Model() as model:
        b = pm.Normal("b", shape=2)
        pm.Deterministic("far", pm.math.invprobit((b[0] - 7) / 1e-3))
        pm.Bernoulli("y", logit_p=b, observed=[1, 0])
    marginals = solved(model).marginals()
    assert marginals["far"].error > 1 > 100 * marginals["b"].error.max()


def test_a_likelihood_with_no_curvature_is_refused(rng):
    g, h = rng.integers([50, 12], size=(600, 2)).T
    with pm.Model() as model:
        a, c = (pm.Normal(f"a{n}", 0, pm.HalfNormal(f"s{n}"), shape=n) for n in (50, 12))
        pm.Laplace("y", a[g] + c[h], pm.HalfNormal("b"), observed=rng.laplace(size=600))
    with pytest.raises(eb.NotSolvableError):
        eb.solve(model, time_limit=10, random_seed=0, progressbar=False)


def test_a_field_with_two_peaks_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.1, 2, shape=50) ** 2, 0.5, observed=np.full(50, 9.0))
        pm.Normal("sum", model["x"].sum(), 500, observed=0)
    with pytest.raises(eb.NotSolvableError):
        solved(model)


def test_a_scale_without_moments_has_none_and_a_flat_one_is_improper():
    def model(prior):
        with pm.Model() as made:
            effects = pm.Normal("a", 0, prior(), shape=2)
            pm.Poisson("y", pt.exp(effects + pm.Flat("mu")), observed=[30, 55])
        return made

    with fields.by_field():
        found = eb.solve(model(lambda: pm.HalfCauchy("s", 1)), random_seed=0, progressbar=False)
        assert not np.isfinite(found.marginals()["s"].std())
        with pytest.raises(eb.NotSolvableError, match="improper"):
            eb.solve(model(lambda: pm.HalfFlat("s")), random_seed=0, progressbar=False)
