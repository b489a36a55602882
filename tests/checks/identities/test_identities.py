"""Draws by formula, right and wrong, as a user would check them."""

import re
from functools import cache, partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import exactbayes as eb
import made_up_chains as chains

check = partial(eb.check, method="identities")
RUN = (4, 1000)


def cause(report):
    assert report.verdict == "fail"
    return next((text for text in report.findings if text.startswith("Likely cause")), "")


@cache
def funnel(groups=12):
    """The likelihood is flat, but not in a way that lets the effects be integrated out."""
    with pm.Model(coords={"group": [f"g{k}" for k in range(groups)]}) as model:
        mu, tau = pm.Normal("mu", 0, 2), pm.LogNormal("tau", 0, 0.8)
        pm.StudentT("theta", 7, mu=mu, sigma=tau, dims="group")
    return model


def funnel_draws(rng, groups=12, mu=0.0, log_tau=None):
    mu = rng.normal(mu, 2, RUN)
    tau = np.exp(rng.normal(0, 0.8, RUN) if log_tau is None else log_tau)
    theta = mu[..., None] + tau[..., None] * rng.standard_t(7, (*RUN, groups))
    return {"mu": mu, "tau": tau, "theta": theta}


def test_right_draws_pass_and_the_first_line_says_how(rng):
    report = check(funnel_draws(rng), funnel())
    report.assert_passed()
    assert report.method == "identities"
    assert "identities, which cannot see a missed mode" in repr(report).splitlines()[0]
    assert {("theta[g3]", "skew"), ("theta[:]", "spread"), ("tau", "low tail")} <= {
        *report.table.index
    }
    assert eb.plot_check(report).get_title("left").startswith("Check: pass")


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda x: x + 0.2 * x.std(), "too high"), (lambda x: 1.1 * x, "too wide")],
)
def test_one_effect_that_is_off_is_named(change, words, rng):
    draws = funnel_draws(rng)
    draws["theta"][..., 3] = change(draws["theta"][..., 3])
    assert check(draws, funnel()).findings[0].startswith(f"theta[g3]: the draws are {words}")


def test_a_wrong_prior_shows_once_the_effects_move_with_their_mean(rng):
    report = check(funnel_draws(rng, mu=0.4), funnel())
    assert report.findings[0].startswith("mu: the draws are too high (z")
    assert "a wrong prior on mu" in cause(report)
    z = report.table.loc["mu", "z"]
    assert z["joint location"] > 2 * z["location"]


def test_a_missing_jacobian(rng):
    draws = funnel_draws(rng, log_tau=rng.normal(-(0.8**2), 0.8, RUN))
    assert cause(check(draws, funnel())).endswith("without that of the transform of tau.")


def test_a_missed_neck(rng):
    draws = funnel_draws(rng, 40, log_tau=0.8 * special.ndtri(rng.uniform(0.08, 1, RUN)))
    assert "neck of a funnel was missed. Where tau" in cause(check(draws, funnel(40)))


@cache
def regression(size=60):
    """Collinear, and wider than the number of moves that are made."""
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(80, size)) + rng.normal(size=(80, 1)), rng.normal(size=80)
    with pm.Model() as model:
        pm.Normal("y", pt.dot(x, pm.Normal("b", shape=size)), 1, observed=y)
    cov = np.linalg.inv(x.T @ x + np.eye(size))
    return model, cov @ x.T @ y, cov


def test_the_gradient_finds_the_one_fault_in_a_wide_regression(rng):
    model, mean, cov = regression()
    b = rng.multivariate_normal(mean, cov, RUN)
    report = check({"b": b}, model)
    report.assert_passed()
    assert any(note.startswith("Of 60 unknowns") for note in report.notes)
    b[..., 47] += 0.1 * np.sqrt(cov[47, 47])
    report = check({"b": b}, model)
    assert not any("go too" in finding for finding in report.findings)
    assert report.findings[0].startswith("b[47]: the draws are too high")
    assert "Normal approximation" not in cause(report)


def test_the_best_mean_field_fit_fails_though_it_meets_steins_first_two_identities(rng):
    model, mean, cov = regression()
    b = rng.normal(mean, np.diag(np.linalg.inv(cov)) ** -0.5, (*RUN, len(mean)))
    assert "mean-field" in cause(check({"b": b}, model))


def test_a_normal_with_the_right_moments_fails_on_a_skewed_posterior(rng):
    with pm.Model() as model:
        pm.Gamma("rate", 5, 1)
    logs = rng.normal(special.digamma(5), np.sqrt(special.polygamma(1, 5)), RUN)
    assert "a Normal approximation" in cause(check({"rate": np.exp(logs)}, model))
    check({"rate": rng.gamma(5, size=RUN)}, model).assert_passed()


def test_walls_kinks_flat_priors_and_upper_bounds(rng):
    with pm.Model() as model:
        x = pm.Flat("x", shape=2, initval=[0.5, 0.5])
        pm.Potential("box", pt.switch((x > 0) & (x < 1), 2 * x, -np.inf))
        pm.Laplace("kinked", 0, 1)
        pm.TruncatedNormal("capped", upper=0.5)
        pm.Gamma("steep", 0.05, 1)
    draws = {
        "x": np.log1p(rng.random((*RUN, 2)) * np.expm1(2)) / 2,
        "kinked": rng.laplace(size=RUN),
        "capped": stats.truncnorm(-np.inf, 0.5).rvs(RUN, rng),
        "steep": rng.gamma(0.05, size=RUN),
    }
    check(draws, model).assert_passed()
    flat = check(draws | {"x": rng.random((*RUN, 2))}, model)
    assert re.match(r"x\[.\]: the draws are too low", flat.findings[0])
    lower = check(draws | {"capped": stats.truncnorm(-np.inf, 1, -0.5).rvs(RUN, rng)}, model)
    assert lower.findings[0].startswith("capped: the draws are too low")
    draws["x"][0, 500, 1] = 1.2
    assert check(draws, model).findings[0].startswith("0.025% of the draws are impossible")


def test_whole_numbers(rng):
    chances = np.array([0.5, 1e-9, 0.5 - 1e-9])
    with pm.Model() as model:
        pm.Categorical("label", chances, shape=5)
        pm.Poisson("count", 400)
        pm.Bernoulli("rare", 1e-5, shape=50)
    draws = {
        "label": rng.choice(3, (*RUN, 5), p=chances),
        "count": rng.poisson(400, RUN),
        "rare": np.zeros((*RUN, 50), int),
    }
    check(draws, model).assert_passed()
    for name, wrong in (
        ("label", rng.choice(3, (*RUN, 5), p=[0.55, 0, 0.45])),
        ("count", rng.poisson(404, RUN)),
        ("count", draws["count"] + 0.5),
        ("rare", 1 * (rng.random((*RUN, 50)) < 0.01)),
    ):
        assert check(draws | {name: wrong}, model).verdict == "fail"


def test_right_marginals_with_a_false_dependence(rng):
    with pm.Model() as model:
        pm.Normal("x", shape=400)
    report = check({"x": np.repeat(rng.normal(size=(*RUN, 1)), 400, axis=2)}, model)
    assert "the draws go too much with x[" in " ".join(report.findings)
    with pm.Model() as model:
        pm.Normal("a")
        pm.Bernoulli("b", 0.5)
    a = rng.normal(size=RUN)
    report = check({"a": a, "b": 1 * (rng.normal(size=RUN) > a / 3)}, model)
    assert re.match("[ab]: the draws go too little with [ab]", report.findings[0])


def test_regions_that_no_short_step_joins_must_have_their_shares(rng):
    with pm.Model() as model:
        pm.Normal("x", 20 * pm.Bernoulli("side", 0.3))

    def draws(chance):
        side = 1 * (rng.random(RUN) < chance)
        return {"side": side, "x": rng.normal(20 * side)}

    check(draws(0.3), model).assert_passed()
    assert "favour the high values" in check(draws(0.45), model).findings[0]


def test_counts_with_a_fixed_sum_are_judged_by_jumps_or_not_at_all(rng):
    for size, right in ((4, "pass"), (30, "inconclusive")):
        with pm.Model() as model:
            pm.Multinomial("n", 100, np.full(size, 1 / size))
        even, uneven = np.ones(size), np.r_[1.5, np.ones(size - 1)]
        assert check({"n": rng.multinomial(100, even / size, RUN)}, model).verdict == right
        assert not check({"n": rng.multinomial(100, uneven / uneven.sum(), RUN)}, model)
        assert not check({"n": np.tile(rng.multinomial(100, even / size), (*RUN, 1))}, model)


def test_an_empty_variable_and_an_undefined_deterministic_are_left_out(rng):
    with pm.Model() as model:
        pm.Normal("none", shape=0)
        pm.Deterministic("logarithm", pt.log(pm.Normal("x")))
    x = rng.normal(size=RUN)
    draws = {"x": x, "logarithm": np.log(np.where(x > 0, x, np.nan)), "none": np.zeros((*RUN, 0))}
    for method in ("solution", "identities"):
        report = check(draws, model, method=method)
        report.assert_passed()
        assert "not compared: logarithm" in repr(report)


def test_labels_are_summed_out_for_the_tests_of_their_weight(rng):
    with pm.Model() as model:
        pm.Bernoulli("z", pm.Beta("p", 4, 4), shape=100)

    def draws(a):
        p = rng.beta(a, 4, RUN)
        return {"p": p, "z": 1 * (rng.random((*RUN, 100)) < p[..., None])}

    report = check(draws(4), model)
    report.assert_passed()
    assert "integrate out z." in " ".join(report.notes)
    assert check(draws(4.5), model).findings[0].startswith("p: the draws are too high (z")


@pytest.mark.parametrize(
    ("weight", "sd", "verdict"),
    [(0.8, 1, "fail"), (0.3, 1, "inconclusive"), (1e-6, 0.1, "pass")],
    ids=["higher", "lower", "higher with no mass"],
)
def test_a_missed_mode_counts_by_its_mass(weight, sd, verdict, rng):
    with pm.Model() as model:
        x = pm.Flat("x", shape=10)
        peaks = [pm.logp(pm.Normal.dist(at, s), x).sum() for at, s in ((-4, 1), (4, sd))]
        pm.Potential("modes", pt.logaddexp(np.log1p(-weight) + peaks[0], np.log(weight) + peaks[1]))
    report = check({"x": rng.normal(-4, 1, (*RUN, 10))}, model)
    assert report.verdict == verdict
    if verdict != "pass":
        assert "= 4, with roughly" in report.findings[0]
        both = rng.normal(np.where(rng.random((*RUN, 1)) < weight, 4, -4), 1, (*RUN, 10))
        check({"x": both}, model).assert_passed()


def test_deterministics_and_constraints_must_hold(rng):
    with pm.Model() as model:
        pm.Deterministic("twice", 2 * pm.Dirichlet("p", [2.0, 3, 4]))
    p = rng.dirichlet([2, 3, 4], RUN)
    check({"p": p.round(6), "twice": (2 * p).round(5)}, model).assert_passed()
    assert check({"p": p, "twice": 2.1 * p}, model).findings[0].startswith("twice[")
    assert check({"p": 1.05 * p}, model).findings[0].startswith("p[")


def test_what_cannot_be_judged_never_passes(rng):
    draws = funnel_draws(rng)
    with pm.Model() as normal:
        pm.Normal("x")
    with pm.Model() as crowded:
        pm.Beta("x", 1, 0.02)
    for wrong, model, words in (
        ({"mu": draws["mu"], "tau": draws["tau"]}, funnel(), "the draws lack theta"),
        ({"x": rng.normal(size=(4, 30))}, normal, "Too few draws"),
        ({"x": chains.autoregressive(RUN, rng, 0.98)}, normal, "have not converged"),
        ({"x": np.zeros(RUN)}, normal, "stuck"),
        ({"x": rng.beta(1, 0.02, RUN)}, crowded, "rounded onto the end"),
    ):
        report = check(wrong, model)
        assert report.verdict == "inconclusive"
        assert words in repr(report)


def test_var_names_says_what_it_leaves_out(rng):
    with pm.Model() as model:
        pm.Normal("a")
        pm.Normal("b")
    draws = {"a": rng.normal(size=RUN), "b": rng.normal(1, size=RUN)}
    assert "only in part (not b)" in check(draws, model, var_names=["a"]).title
    assert check(draws, model, var_names=["a"])
    assert not check(draws, model)


def test_auto_solves_what_is_quick_and_else_uses_the_identities(rng):
    with pm.Model() as small:
        pm.Normal("x")
    assert eb.check({"x": rng.normal(size=RUN)}, small).method == "solution"
    with pm.Model() as hard:
        pm.StudentT("steps", 5, mu=0, sigma=1, shape=50)
        pm.Cauchy("y", hard["steps"].cumsum(), 1e6, observed=np.zeros(50))
        pm.Potential("kink", -1e-6 * abs(hard["steps"].prod()) ** 0.01)
    draws = {"steps": rng.standard_t(5, (*RUN, 50))}
    report = eb.check(draws, hard)
    assert (report.method, report.verdict) == ("identities", "pass")
    with pytest.raises(eb.NotSolvableError):
        eb.check(draws, hard, method="solution")
    with pytest.raises(ValueError, match="need a model"):
        check({"x": rng.normal(size=RUN)}, {"x": stats.norm()})


def test_an_improper_posterior_gets_a_report_that_says_so(rng):
    with pm.Model() as model:
        pm.Flat("x")
    report = eb.check({"x": rng.normal(size=RUN)}, model)
    assert not report
    assert "improper" in report.findings[0]


@pytest.mark.slow
def test_false_alarms_in_a_funnel_with_correlated_draws():
    rng, least = np.random.default_rng(3), []
    for _ in range(40):
        scores = chains.autoregressive((4 * 14, 1000), rng, 0.4).reshape(14, *RUN)
        mu, tau = 2 * scores[0], np.exp(0.8 * scores[1])
        theta = mu + tau * chains.following(stats.t(7), scores[2:])
        draws = {"mu": mu, "tau": tau, "theta": np.moveaxis(theta, 0, -1)}
        least.append(check(draws, funnel()).table["p_value"].min())
    # At a rate of 0.2, more than 15 of 40 has a chance of 0.003.
    assert (np.array(least) < 0.2).sum() <= 15
