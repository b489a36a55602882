"""``check`` against a user's model. Where it must pass, its false-alarm rate is 1 in 1,000."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import exactbayes as eb
from check_cases import eight_schools, regression
from exactbayes.solver.solve import solve

check = partial(eb.check, false_alarm=0.001)
sample = partial(
    pm.sample, chains=4, cores=1, random_seed=1, quiet=True, compute_convergence_checks=False
)
SHAPE = (4, 500)
MODEL, MEAN, COV = regression()


@pytest.fixture(scope="module")
def solution():
    return solve(MODEL, random_seed=1)


@pytest.fixture
def right(rng):
    return rng.multivariate_normal(MEAN, COV, SHAPE)


def test_draws_by_the_formula_pass_against_the_model(right):
    report = check({"beta": right}, MODEL)
    report.assert_passed()
    exact = report.table["exact"]
    assert exact["beta[slope]", "mean"] == pytest.approx(MEAN[1], rel=1e-6)
    assert exact["beta[level]", "sd"] == pytest.approx(np.sqrt(COV[0, 0]), rel=1e-6)


def test_independent_draws_with_the_right_marginals_fail(solution, right):
    assert COV[0, 1] / np.sqrt(COV[0, 0] * COV[1, 1]) == pytest.approx(-0.96, abs=0.005)
    right[..., 1] = right[::-1, :, 1]
    report = check({"beta": right}, solution)
    assert report.verdict == "fail"
    assert report.table["off"]["beta[level] with beta[slope]", "rank correlation"]
    assert not report.table["off"][["beta[level]", "beta[slope]"]].any()
    assert "Likely cause" not in repr(report)


def test_one_draw_that_the_density_rules_out_fails(solution, right):
    """It lies within each unknown's own range, but far off their ridge."""
    right[1, 7] = MEAN + 2.5 * np.sqrt(np.diag(COV))
    assert "allows the draw: false in 1 of the draws" in repr(check({"beta": right}, solution))


def test_draws_far_from_the_mass_are_the_samplers_fault(solution, right):
    report = check({"beta": right + 8 * COV[0] / np.sqrt(COV[0, 0])}, solution)
    assert report.verdict == "fail"


def test_data_that_changed_since_sampling_are_named(solution):
    model = regression()[0]
    idata = solution.draw(500, random_seed=2)
    idata["constant_data"] = pm.to_inference_data(model=model, prior={"beta": MEAN[None]})[
        "constant_data"
    ]
    check(idata, model).assert_passed()
    model.set_data("x", np.linspace(0, 1, 40))
    assert "other data. The model's x changed" in repr(check(idata, model))


def test_an_unknown_that_the_draws_lack(rng):
    with pm.Model() as model:
        pm.Deterministic("rows", pm.Normal("a") * np.arange(500))
        pm.Exponential("b", 1)
    draws = {"a": rng.normal(size=SHAPE)}
    assert check(draws, model).verdict == "inconclusive"
    report = check(draws, model, var_names=["a"])
    assert repr(report).startswith("PASS: 4 chains of 500 draws against the model's solution, only")


@pytest.mark.parametrize("is_proved", [False, True])
def test_a_pass_says_if_the_modes_were_only_searched_for(is_proved, solution, right, monkeypatch):
    monkeypatch.setattr(solution, "is_proved", is_proved)
    report = check({"beta": right}, solution)
    report.assert_passed()
    for shown in (repr(report), report._repr_html_()):
        assert ("modes were searched for, not proved" in shown) != is_proved


@pytest.mark.slow
def test_discrete_unknowns_constants_and_atoms(rng):
    with pm.Model() as model:
        k, x = pm.DiscreteUniform("k", 0, 3), pm.Normal("x")
        pm.Normal("y", 0.5 * k, 1, observed=1.2)
        pm.Deterministic("tenths", 0.1 * k)
        pm.Deterministic("excess", pm.math.maximum(x, 0))
        pm.Deterministic("total", pm.ZeroSumNormal("effects", shape=3).sum())
    chances = stats.norm.pdf(1.2, 0.5 * np.arange(4))

    def draws(chances):
        k, x = rng.choice(4, SHAPE, p=chances / chances.sum()), rng.normal(size=SHAPE)
        effects = rng.normal(size=(*SHAPE, 3))
        effects -= effects.mean(axis=-1, keepdims=True)
        derived = {"tenths": k / 10, "excess": x.clip(0), "total": effects.sum(axis=-1)}
        return {"k": k, "x": x, "effects": effects} | derived

    exact = solve(model, random_seed=1)
    check(draws(chances), exact).assert_passed()
    assert check(draws(np.ones(4)), exact).verdict == "fail"


class TestTwoModes:
    """The modes are Normal, at 0 and far from it, and the second has 30% of the mass."""

    @staticmethod
    def model(far):
        with pm.Model() as model:
            x = pm.Flat("x")
            pm.Potential(
                "modes", pm.math.logaddexp(np.log(0.7) - x**2 / 2, np.log(0.3) - (x - far) ** 2 / 2)
            )
        return model

    def test_a_mode_that_the_sampler_missed_is_named(self, rng):
        report = check({"x": rng.normal(size=SHAPE)}, self.model(9))
        assert report.verdict == "fail"
        assert "Likely cause: a missed mode" in repr(report)

    def test_a_mode_that_the_solution_missed_is_its_own_fault(self, rng, monkeypatch):
        """The fault is planted: the solution is that of the first mode alone."""
        with pm.Model() as first_mode:
            pm.Normal("x")
        monkeypatch.setattr(
            "exactbayes.checks.compare.answers.solution.model_of", lambda _: self.model(1000)
        )
        draws = rng.normal(size=SHAPE) + 1000 * (rng.random(SHAPE) < 0.3)
        report = check({"x": draws}, solve(first_mode))
        assert report.verdict == "inconclusive"
        assert report.findings[0].startswith("The solution is in doubt")


@pytest.mark.slow
def test_draws_that_break_an_ordering_are_the_samplers_fault(rng):
    with pm.Model() as model:
        x = pm.Normal(
            "x", 0, 10, shape=2, transform=pm.distributions.transforms.ordered, initval=[0, 1]
        )
        pm.Normal("y", x**2, 1, observed=[25, 25])
        pm.Normal("sum", x.sum(), 1, observed=0)
    assert check({"x": rng.normal([5, -5], 0.1, (*SHAPE, 2))}, model).verdict == "fail"


def test_a_missing_jacobian_is_named(rng):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 4])
    assert "missing Jacobian" in repr(check({"rate": rng.gamma(14 - 1, 1 / 4, (4, 1000))}, model))


def test_the_plots_take_a_model_and_its_solution(solution, right):
    for exact in (MODEL, solution):
        ax = eb.plot_posterior(exact, "beta[slope]", draws={"beta": right})
        x, heights = ax.lines[0].get_data()
        expected = stats.norm(MEAN[1], np.sqrt(COV[1, 1])).pdf(x)
        np.testing.assert_allclose(heights, expected, atol=expected.max() / 300)  # a pixel
    assert eb.plot_check(check({"beta": right}, solution)).get_title("left") == "Check: pass"


@pytest.mark.slow
def test_non_centred_eight_schools_passes():
    model = eight_schools(centred=False)
    report = check(sample(model=model, target_accept=0.9), model)
    report.assert_passed()
    assert "theta[H]" in report.table.index


@pytest.mark.slow
def test_centred_eight_schools_does_not_and_is_told_why():
    """benchmarks/check_error_rates.py counts this over many seeds."""
    model = eight_schools(centred=True)
    report = check(sample(model=model), model)
    assert not report
    assert "tau: no draw falls below" in repr(report)
    assert "neck of a funnel" in repr(report)


@pytest.mark.slow
def test_mean_field_advi_fails_and_is_told_why(solution):
    optimiser = pm.adam(learning_rate=0.01)
    fit = pm.fit(20_000, model=MODEL, random_seed=1, progressbar=False, obj_optimizer=optimiser)
    report = check(fit.sample(2000, random_seed=1), solution)
    assert report.verdict == "fail"
    assert "mean-field variational fit" in repr(report)
