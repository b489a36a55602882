"""Calibration of users' own models. A right one fails each time with a chance of at most 1e-3."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import exactbayes as eb
from exactbayes.checks.calibration import of_model
from exactbayes.checks.calibration.simulator import Simulator
from exactbayes.checks.calibration.template import Template
from uncompiled import uncompiled

calibrate = partial(eb.calibrate, simulations=50, false_alarm=1e-3, random_seed=1)
Y = np.array([3.1, 4.6, 2.2, 5.0, 3.9])


def normal_mean(observed=lambda: Y):
    with pm.Model() as model:
        mu = pm.Normal("mu", 1, 2, initval=0.5)
        pm.Deterministic("twice", 2 * mu)
        pm.Normal("y", mu, 3, observed=observed())
    return model


def by_formula(model, random_seed, noise_sd=3):
    y = model.rvs_to_values[model["y"]].eval()
    exact = eb.NormalMean(mean=1, sd=2, noise_sd=noise_sd).update(y)
    return exact.draw(50, 2, random_seed)


def simulations(model, count):
    simulate, rng = Simulator(Template(model).copy()), np.random.default_rng(1)
    drawn = [truth | data for truth, data in (simulate(rng) for _ in range(count))]
    return {name: np.array([each[name] for each in drawn]) for name in drawn[0]}


@pytest.mark.slow
@uncompiled
def test_fit_gets_the_model_with_its_data_replaced_and_the_users_is_unchanged():
    model, seen = normal_mean(lambda: pm.Data("y_data", Y)), []

    def fit(model, random_seed):
        seen.append(model["y_data"].get_value())
        np.testing.assert_array_equal(seen[-1], model.rvs_to_values[model["y"]].eval())
        pm.Deterministic("added", model["mu"] + 1)
        return by_formula(model, random_seed)

    report = calibrate(model, fit=fit, var_names=["mu", "twice"])
    report.assert_passed()
    assert report.table.index.tolist() == ["mu", "twice", "log_likelihood"]
    assert len(np.unique(seen)) == 250
    np.testing.assert_array_equal(model.rvs_to_values[model["y"]].eval(), Y)
    assert list(model.named_vars) == ["mu", "twice", "y_data", "y"]


@pytest.mark.slow
@uncompiled
@pytest.mark.parametrize(
    "observed",
    [lambda: Y, lambda: pm.Data("y_data", [3, 4, 2, 5, 3]), lambda: pm.Data("y_data", Y) - 1],
    ids=["constant", "whole numbers", "expression"],
)
def test_data_may_be_held_in_any_way(observed):
    calibrate(normal_mean(observed), fit=by_formula).assert_passed()


@pytest.mark.slow
@uncompiled
def test_wrong_fits_fail():
    narrow = calibrate(normal_mean(), fit=partial(by_formula, noise_sd=1))
    assert "mu: the draws are too narrow" in repr(narrow)
    blind = calibrate(normal_mean(), fit=partial(by_formula, noise_sd=1e9), simulations=200)
    assert blind.table["verdict"].to_dict() == {"mu": "pass", "log_likelihood": "fail"}
    with pytest.raises(RuntimeError, match=r"lack the unknowns \['mu'\]"):
        calibrate(normal_mean(), fit=lambda model: {"m": np.ones((2, 9))})


@uncompiled
def test_a_broken_link_between_unknowns_fails_on_the_log_prior():
    """In mu → t → y the likelihood does not see mu, whose correlation with t is 0.98."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("t", pm.Normal("mu", 0, 1), 0.15), 1, observed=0.0)
    cov = np.linalg.inv(np.array([[1, -1], [-1, 1]]) / 0.15**2 + np.eye(2))

    def fit(model, random_seed, order=1):
        mean = cov[1] * model.rvs_to_values[model["y"]].get_value()
        drawn = np.random.default_rng(random_seed).multivariate_normal(mean, cov, (2, 25))
        return {"mu": drawn[::order, :, 0], "t": drawn[..., 1]}

    assert calibrate(model, fit=fit).table["p_value"].min() > 1e-3 / 5
    table = calibrate(model, fit=partial(fit, order=-1)).table
    assert table.index[table["verdict"] == "fail"].tolist() == ["log_prior", "log_prior[t]"]
    table = calibrate(model, fit=partial(fit, order=-1), var_names=["t"], simulations=2).table
    assert table.index.tolist() == ["t", "log_likelihood"]


@uncompiled
def test_variables_keep_names_that_the_report_also_uses():
    with pm.Model() as model:
        pm.Normal("a", shape=1), pm.Normal("a[0]"), pm.Normal("draw")
        pm.Deterministic("log_prior", pm.Normal("log_likelihood") + 1)

    def too_high(model, random_seed):
        names = ["a", "a[0]", "draw", "log_likelihood"]
        drawn = dict(
            zip(names, np.random.default_rng(random_seed).normal(size=(4, 2, 10)), strict=True)
        )
        return drawn | {"a": drawn["a"][..., None], "log_likelihood": drawn["log_likelihood"] + 9}

    ranked = ["a", "a[0]", "draw", "log_likelihood", "log_prior"]
    report = calibrate(model, fit=too_high, var_names=ranked, simulations=15)
    names = [
        "a[0]",
        "a[0] (2)",
        "draw",
        "log_likelihood",
        "log_prior",
        "log_prior (2)",
        "log_likelihood (2)",
    ]
    assert report.table.index.tolist() == names
    assert report.table.index[report.table["verdict"] == "fail"].tolist() == names[3:6]
    assert len(report.idata["prior_sbc"].data_vars) == len(names)
    with pytest.raises(ValueError, match="a variable named 'draw'"):
        calibrate(model)


def test_a_fit_may_return_draws_without_chains_or_element_by_element():
    prior = eb.DirichletCategorical(concentration=[1, 2, 3])

    def fit(y, random_seed, form):
        return form(prior.update(y).draw(30, 1, random_seed).posterior["p"].values[0])

    forms = (
        lambda p: {"p": p[None]},
        lambda p: {"p": p},
        lambda p: pd.DataFrame({f"p.{k}": p[:, k - 1] for k in (3, 1, 2)}),
    )
    plain, *others = (calibrate(prior, 9, partial(fit, form=f), simulations=3) for f in forms)
    assert all(report.ranks.equals(plain.ranks) for report in others)


def test_data_that_also_inform_the_model_keep_their_real_values_there():
    with pm.Model() as model:
        y = pm.Data("y_data", Y)
        pm.Normal("y", pm.Normal("mu", y.mean(), 1), 1, observed=y)
    template = Template(model)
    copy = template.copy()
    template.set_data(copy, {"y": Y + 100})
    assert template.reused == ["y_data"]
    np.testing.assert_array_equal(copy["y_data"].get_value(), Y)
    np.testing.assert_array_equal(copy.rvs_to_values[copy["y"]].get_value(), Y + 100)


def test_a_transform_cuts_the_prior_down_as_it_does_for_the_sampler():
    """The larger of two standard Normals has the CDF Φ². Each test fails 1 run in 1,000."""
    transforms = pm.distributions.transforms
    with pm.Model() as model:
        cuts = pm.Normal("cuts", shape=2, transform=transforms.ordered, initval=[-1, 1])
        slope = pm.Normal("slope", transform=transforms.log, initval=1)
        pm.OrderedLogistic("y", slope, cuts, observed=[0, 2, 1], compute_p=False)
    drawn = simulations(model, 150)
    assert stats.kstest(drawn["cuts"][:, 1], lambda x: stats.norm.cdf(x) ** 2).pvalue > 1e-3
    assert stats.kstest(drawn["slope"], stats.halfnorm.cdf).pvalue > 1e-3


def flat():
    pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=Y)


def flat_start():
    pm.Normal("y", pm.GaussianRandomWalk("walk", init_dist=pm.Flat.dist(), shape=5), observed=Y)


def potential():
    pm.Potential("penalty", -(pm.Normal("mu") ** 4))


def no_simulator():
    pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -((y - mu) ** 2), observed=Y)


def impossible_transform():
    pm.Normal("shares", shape=3, transform=pm.distributions.transforms.simplex)


def no_unknowns():
    pm.Normal("y", observed=Y)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (flat, "flat prior of mu, sigma"),
        (flat_start, "flat prior of walk"),
        (potential, "Potential penalty changes the density"),
        (no_simulator, "y has a density but cannot be simulated"),
        pytest.param(impossible_transform, "shares allows none", marks=pytest.mark.slow),
        (no_unknowns, "no unknowns"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_the_reason(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(ValueError, match=message):
        calibrate(model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_obs": 5}, "leave out n_obs"),
        ({"trials": 5}, "leave out trials"),
        ({"fit": by_formula, "target_accept": 0.9}, "leave out target_accept"),
        ({"nuts_sampler": "stan"}, "nuts_sampler must be one of"),
        ({"var_names": ["y"]}, r"var_names has \['y'\]"),
    ],
)
def test_arguments_without_a_meaning_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        calibrate(normal_mean(), **arguments)


@pytest.mark.slow
def test_several_observed_variables_with_gaps_pass_and_are_compiled_once(monkeypatch):
    pytest.importorskip("nutpie")
    compiled, resampler_for = [], of_model.resampler_for
    monkeypatch.setattr(
        of_model, "resampler_for", lambda *a, **k: compiled.append(1) or resampler_for(*a, **k)
    )
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        beta, sigma = pm.Normal("beta", dims="term"), pm.LogNormal("sigma", 0, 0.3)
        line = beta[0] + beta[1] * pm.Data("x", np.linspace(-1, 1, 5))
        with pytest.warns(pm.exceptions.ImputationWarning):
            pm.Normal("y", line, sigma, observed=np.where(Y > 4.8, np.nan, Y))
        pm.Poisson("count", np.exp(beta[0]), observed=pm.Data("counts", [1, 0, 3]))
    report = calibrate(model)
    report.assert_passed()
    assert "by nutpie" in report.title
    assert {"beta[slope]", "y_unobserved[0]"} < set(report.table.index)
    assert len(compiled) == 1


@pytest.mark.slow
def test_discrete_unknowns_get_pymcs_step_methods():
    with pm.Model() as model:
        shifted, mu = pm.Bernoulli("shifted", 0.3), pm.Normal("mu")
        pm.Normal("y", mu + shifted, 2, observed=Y)
    report = calibrate(model, draws=150, tune=50)
    report.assert_passed()
    assert "PyMC's step methods" in report.title


def custom(simulated_sd):
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("mu"),
            logp=lambda y, mu: pm.logp(pm.Normal.dist(mu, 1), y),
            random=lambda mu, rng, size: rng.normal(mu, simulated_sd, size),
            observed=Y,
        )
    return model


@pytest.mark.slow
def test_a_density_that_disagrees_with_its_simulator_is_found():
    calibrate(custom(1), draws=100, tune=100).assert_passed()
    assert "mu: the draws are too narrow" in repr(calibrate(custom(2), draws=100, tune=100))


@pytest.mark.slow
@pytest.mark.parametrize(
    "pool",
    [
        ThreadPoolExecutor,
        partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
    ],
    ids=["threads", "processes"],
)
def test_one_seed_gives_one_report_on_any_executor(pool):
    work = partial(calibrate, custom(1), simulations=6, draws=30, tune=30)
    with pool(2) as executor:
        there = work(executor=executor)
    assert not there.failures
    assert there.ranks.equals(work().ranks)


@pytest.mark.slow
@pytest.mark.parametrize("nuts_sampler", ["pymc", None])
def test_divergences_are_reported(nuts_sampler):
    with pm.Model() as funnel:
        theta = pm.Normal("theta", 0, pm.LogNormal("tau", 0, 3), shape=5)
        pm.Normal("y", theta, 10, observed=Y)
    # Steps so long that divergences do not hang on one machine's rounding.
    report = calibrate(
        funnel, simulations=8, draws=60, tune=60, nuts_sampler=nuts_sampler, target_accept=0.1
    )
    assert report.divergences.sum() > 0
    assert f"with divergences in {(report.divergences > 0).sum()} of them" in report.title
