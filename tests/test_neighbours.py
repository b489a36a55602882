"""Models written with pymc-extras, PreliZ and Bambi. ``python3 run.py floors`` has all three."""

import os
from importlib import import_module
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from solver_cases import assert_same_distribution, assert_within_error, grid, solved

Y = np.array([-1.2, 0.3, 2.1, 1.7])


def neighbour(name):
    if find_spec(name) is None and os.environ.get("EXACTBAYES_TEST_NEIGHBOURS") != "required":
        pytest.skip(f"{name} is not installed")
    return import_module(name)


def assert_is_the_sum(solution, name, x, logs):
    log_evidence = special.logsumexp(logs)
    weights = np.exp(logs - log_evidence)
    mean = weights @ x
    assert_within_error(solution, {name: (mean, np.sqrt(weights @ (x - mean) ** 2))})
    assert solution.log_evidence == pytest.approx(log_evidence, abs=1e-6)


def test_a_neighbour_that_is_required_is_never_skipped(monkeypatch):
    monkeypatch.setenv("EXACTBAYES_TEST_NEIGHBOURS", "required")
    with pytest.raises(ModuleNotFoundError):
        neighbour("no_such_neighbour")


def test_a_likelihood_from_pymc_extras():
    pmx = neighbour("pymc_extras")
    solution = solved(lambda: pmx.GenExtreme("y", pm.Normal("mu"), 1, 0.1, observed=Y))
    mu, log_cell = grid((-8, 8, 4000))
    logs = stats.norm.logpdf(mu) + stats.genextreme.logpdf(Y[:, None], -0.1, mu).sum(axis=0)
    assert_is_the_sum(solution, "mu", mu, logs + log_cell)


def test_a_model_that_pymc_extras_has_marginalised():
    pmx = neighbour("pymc_extras")
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("p", 2, 2), shape=4)
        pm.Normal("y", 2 * z, observed=Y)
    solution = eb.solve(pmx.marginalize(model, ["z"]), random_seed=0)
    nodes, widths = special.roots_sh_legendre(10)  # exact, for this polynomial
    rows = np.outer(stats.norm.pdf(Y, 2), nodes) + np.outer(stats.norm.pdf(Y), 1 - nodes)
    logs = np.log(widths * stats.beta.pdf(nodes, 2, 2) * rows.prod(axis=0))
    assert_is_the_sum(solution, "p", nodes, logs)


def test_a_hidden_chain_from_pymc_extras():
    pmx, moves = neighbour("pymc_extras"), np.array([[0.8, 0.2], [0.3, 0.7]])

    def write():
        first = pm.Categorical.dist([0.5, 0.5])
        state = pmx.DiscreteMarkovChain("state", P=moves, init_dist=first, shape=4)
        pm.Normal("y", 2 * state, observed=Y)

    solution, paths = solved(write), np.array(list(product([0, 1], repeat=4)))
    joint = moves[paths[:, :-1], paths[:, 1:]].prod(1) * stats.norm.pdf(Y, 2 * paths).prod(1) / 2
    assert_allclose(solution.marginals()["state"].mean(), joint @ paths / joint.sum(), rtol=1e-9)
    assert solution.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-9)


def test_a_prior_from_preliz():
    prior, counts = neighbour("preliz").Gamma(mu=4, sigma=2), [1, 4, 2]
    solution = solved(lambda: pm.Poisson("y", prior.to_pymc("rate"), observed=counts))
    assert_same_distribution(solution.marginals()["rate"], stats.gamma(4 + 7, scale=1 / (1 + 3)))


def test_a_model_from_bambi():
    bmb, x = neighbour("bambi"), np.array([-1.0, 0.0, 1.0, 2.0])
    priors = {"x": bmb.Prior("Normal", mu=0, sigma=1), "sigma": 1.0}
    model = bmb.Model("y ~ 0 + x", pd.DataFrame({"x": x, "y": Y}), priors=priors)
    exact = stats.norm(x @ Y / (1 + x @ x), (1 + x @ x) ** -0.5)
    assert_same_distribution(eb.solve(model, random_seed=0).marginals()["x"], exact)
