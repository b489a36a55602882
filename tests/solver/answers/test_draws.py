"""The groups beside the posterior in a solution's draws, held to PyMC's own."""

import threading

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc.exceptions import ImputationWarning
from scipy import special, stats

import exactbayes as eb
from exactbayes.solver.solve import solve_lazily
from solver_cases import solved

X = np.linspace(-1, 1, 6)
Y = np.array([0.1, -0.4, 0.3, 0.2, 1.1, 0.7])


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"row": list("abcdef"), "side": [10, 20]}) as model:
        x, noise = pm.Data("x", X, dims="row"), pm.Data("noise", 0.5)
        b = pm.Normal("b", dims="side")
        pm.Normal("y", b[0] + b[1] * x, noise, observed=pm.Data("seen", Y), dims="row")
        pm.MvNormal("pair", b, np.eye(2), observed=np.c_[X, Y], dims=("row", "side"))
        pm.Binomial("heads", 9, pm.Beta("p", 1, 1), observed=7)
        with pytest.warns(ImputationWarning):
            pm.Normal("gappy", b[0], 1, observed=[0.3, np.nan, 0.5])
        pm.Potential("lean", -(b[0] ** 2))
    return model


@pytest.fixture(scope="module")
def solution(model):
    return solve_lazily(model, random_seed=0)


def test_the_data_are_those_that_pymc_returns(model, solution):
    draws = solution.draw(5, random_seed=0)
    theirs = pm.to_inference_data(prior={"p": np.zeros((1, 1))}, model=model)
    assert set(draws.children) == {"posterior", "observed_data", "constant_data"}
    for group in ("observed_data", "constant_data"):
        xr.testing.assert_equal(draws[group].to_dataset(), theirs[group].to_dataset())
        assert draws[group].to_dataset().dtypes == theirs[group].to_dataset().dtypes
    draws["constant_data"]["x"].values[:] = 0
    np.testing.assert_array_equal(solution.draw(1)["constant_data"]["x"], X)


def test_the_log_likelihood_is_pymcs_and_leaves_the_draws_as_they_were(model, solution):
    draws = solution.draw(5, 2, random_seed=0, log_likelihood=True)
    plain = solution.draw(5, 2, random_seed=0)
    assert draws["posterior"].identical(plain["posterior"])
    quick = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    pm.compute_log_likelihood(plain, model=model, **quick)
    ours, theirs = (each["log_likelihood"].to_dataset() for each in (draws, plain))
    xr.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize("can_be_pickled", [True, False])
def test_the_data_are_those_that_were_solved_with(can_be_pickled):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("m") * pm.Data("x", X), 1, observed=pm.Data("seen", Y))
        model.lock = None if can_be_pickled else threading.Lock()
        solution = solve_lazily(model)
        pm.set_data({"x": [1.0], "seen": [9.0]})
    draws = solution.draw(3, 1, log_likelihood=True)
    np.testing.assert_array_equal(draws["observed_data"]["y"], Y)
    np.testing.assert_array_equal(draws["constant_data"]["x"], X)
    expected = stats.norm.logpdf(Y, draws["posterior"]["m"].values[..., None] * X)
    np.testing.assert_allclose(draws["log_likelihood"]["y"], expected)


def test_a_model_without_data_has_only_a_posterior():
    solution = solved(lambda: pm.Normal("m"))
    assert list(solution.draw(2).children) == ["posterior"]
    with pytest.raises(ValueError, match="no observed variable"):
        solution.draw(log_likelihood=True)
    with pytest.raises(ValueError, match="log_likelihood must be one of True, False"):
        solution.draw(log_likelihood="y")


def test_data_that_do_not_fit_their_dimension_get_their_own():
    with pm.Model(coords={"row": list("abcdef")}) as model:
        pm.Data("short", X[:2], dims="loose")
        pm.Data("long", X, dims="loose")
        pm.Normal("y", pm.Normal("m"), 1, observed=Y, dims="row")
    data = solve_lazily(model).draw(2)["constant_data"]
    assert (data["short"].dims, data["long"].dims) == (("loose",), ("long_dim_0",))


@pytest.mark.slow
def test_arviz_checks_and_compares_the_draws_of_a_field():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 45))
    y = rng.random(300) < special.expit(X[:, 0])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Data("X", X) @ pm.Normal("b", 0, 0.3, shape=45), observed=y)
    solution = eb.solve(model, random_seed=0, progressbar=False)
    assert "expectation propagation" in solution.method
    draws = solution.draw(250, random_seed=0, log_likelihood=True)
    assert draws["posterior"].identical(solution.draw(250, random_seed=0)["posterior"])
    expected = stats.bernoulli.logpmf(y, special.expit(draws["posterior"]["b"].values @ X.T))
    np.testing.assert_allclose(draws["log_likelihood"]["y"], expected)
    assert az.loo(draws).n_data_points == 300


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_a_predictive_check_needs_no_further_step(model, solution):
    draws = solution.draw(20, random_seed=0)
    quick = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    pm.sample_posterior_predictive(draws, model, extend_inferencedata=True, random_seed=0, **quick)
    az.plot_ppc_dist(draws, var_names="y", num_samples=5, backend="matplotlib")
    plt.close("all")
