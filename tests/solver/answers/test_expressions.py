"""The marginal of an expression, held to formulas and to quadrature."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.exceptions import ImputationWarning
from scipy import special, stats

import exactbayes as eb
from exactbayes.graph.reading import translate
from exactbayes.solver.field.sampling import run
from exactbayes.solver.solve import solve_lazily
from solver_cases import assert_same_distribution, true_error

sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))

import generated_fields as fields

X = np.array([[1, -1], [1, 0.5], [1, 2.0]])
Y = np.array([0.2, 0.9, 1.1])
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(2))
MEAN = COVARIANCE @ X.T @ Y


def regression(sd=1, terms=("one", "x"), design=X):
    with pm.Model(coords={"term": terms}) as model:
        b = pm.Normal("b", 0, sd, dims="term")
        mu = pm.Deterministic("mu", pm.Data("X", design) @ b)
        pm.Normal("y", mu, 1, observed=Y)
        pm.Poisson("count", pm.Gamma("mean", 2, 1), observed=3)
        pm.Data("unused", 2.0)
    return model


def along(weights):
    return stats.norm(weights @ MEAN, np.sqrt(weights @ COVARIANCE @ weights))


@pytest.fixture(scope="module")
def model():
    return regression()


@pytest.fixture(scope="module")
def solution(model):
    return solve_lazily(model, random_seed=0)


@pytest.mark.parametrize(
    ("write", "name", "exact"),
    [
        (lambda m: m["b"][0] - m["b"][1], "b[0] - b[1]", along(np.array([1, -1]))),
        (lambda m: m["b"][1], "b[1]", along(np.array([0, 1]))),
        (lambda m: "b[x]", "b[x]", along(np.array([0, 1]))),
        # PyTensor names this "mean", as the model does a variable.
        (lambda m: m["mu"].mean(), "f(mu)", along(X.mean(axis=0))),
        (lambda m: m["X"][2] @ m["b"], "f(X, b)", along(X[2])),
        (lambda m: m["unused"] / m["mean"], "unused / mean", stats.invgamma(5, scale=4)),
    ],
)
def test_an_expression_has_its_known_distribution(model, solution, write, name, exact):
    found = solution.marginal(write(model))
    assert_same_distribution(found, exact)
    assert repr(found) == f"<posterior of {name}>"


def test_a_variable_is_its_own_marginal(model, solution):
    assert solution.marginal("mu") is solution.marginal(model["mu"]) is solution.marginals()["mu"]


def test_an_elementwise_expression_keeps_its_labels(model, solution):
    found = solution.marginal(pt.exp(model["b"]))["x"]
    assert found.median() == pytest.approx(np.exp(MEAN[1]), rel=1e-5)
    with pytest.raises(IndexError, match="not a position"):
        solution.marginal(pt.exp(model["b"][::-1]))["x"]


def test_an_event_has_its_chance(model, solution):
    found, chance = solution.marginal(model["b"][0] > model["b"][1]), along(np.r_[1, -1]).sf(0)
    assert abs(found.pmf(1) - chance) <= found.cdf_error < 1e-4
    assert true_error(found, chance, np.sqrt(chance * (1 - chance))) <= found.error


def test_moments_that_do_not_exist_are_found(model, solution):
    assert np.isnan(solution.marginal(model["b"][0] / model["b"][1]).mean())
    heavy = solution.marginal(model["mean"] ** -3)
    assert (heavy.mean(), heavy.std()) == (pytest.approx(8 / 24), np.inf)


def test_it_leaves_the_solution_as_it_was(model, solution):
    summary, error = solution.summary(), solution.error
    solution.marginal(model["b"].prod())
    assert solution.summary().equals(summary)
    assert solution.error == error


def test_it_uses_the_data_as_they_were_solved_even_after_a_pickle():
    model = regression()
    solution = solve_lazily(model, random_seed=0)
    pm.set_data({"X": np.zeros((5, 2)), "unused": 9.0}, model=model)
    with model:
        later = pm.Deterministic("later", model["unused"] * model["X"][2] @ model["b"])
    for each in (solution, pickle.loads(pickle.dumps(solution))):
        assert_same_distribution(each.marginal(later), along(2 * X[2]))
        assert_same_distribution(each.marginal(model["mu"][-1]), along(X[2]))


@pytest.mark.parametrize("copy", [regression, lambda: regression().copy()])
def test_a_model_that_is_written_again_serves(solution, copy):
    again = copy()
    assert_same_distribution(solution.marginal(again["mu"][0] + again["X"][0, 0] - 1), along(X[0]))


def test_another_models_deterministic_is_not_taken_for_its_namesake(solution):
    with pm.Model(coords={"term": ["one", "x"]}):
        mu = pm.Deterministic("mu", pm.Normal("b", 0, 1, dims="term") * 3)
    np.testing.assert_allclose(solution.marginal(mu).mean(), 3 * MEAN)


def stranger(name):
    with pm.Model():
        return pm.Normal(name)


@pytest.mark.parametrize(
    ("write", "error", "message"),
    [
        (lambda m: m["b"] + stranger("c"), ValueError, "c is not one of its variables"),
        (lambda m: stranger("mu"), ValueError, "mu is not one of its variables"),
        (lambda m: regression(sd=2)["mu"], ValueError, "b has another distribution or shape"),
        (lambda m: regression(terms=[*"abc"])["b"][0], ValueError, "another distribution or shape"),
        (lambda m: regression(design=2 * X)["mu"], ValueError, "X holds other values"),
        (lambda m: regression(design=2 * X)["X"] @ m["b"], ValueError, "X holds other values"),
        (lambda m: m["b"] * pytensor.shared(2.0), ValueError, "not one of its variables or data"),
        (lambda m: m.rvs_to_values[m["mean"]], ValueError, "mean_log__ is not one of"),
        (lambda m: m["y"] - m["mu"], ValueError, "y is observed"),
        (lambda m: pm.Normal.dist(m["mu"]).mean(), ValueError, "random draw of its own"),
        (lambda m: m["b"][:0], ValueError, "at least one element"),
        (lambda m: m["mu"][7], eb.NotSolvableError, r"^The expression .* out of bounds.*3\)\.$"),
        (lambda m: "b[0]", ValueError, "names no variable"),
        (lambda m: m["b"] == 1, TypeError, "pm.math.eq"),
        (lambda m: [m["b"]], TypeError, "pm.math.stack"),
    ],
)
def test_refusals(model, solution, write, error, message):
    with pytest.raises(error, match=message):
        solution.marginal(write(model))


def test_a_deterministic_may_hold_observations_but_no_draw():
    with pm.Model() as model, pytest.warns(ImputationWarning):
        y = pm.Normal("y", pm.Normal("m"), 1, observed=[2.0, np.nan])
    noisy = pm.Deterministic("noisy", model["m"] + pm.Normal.dist(), model=model)
    solution = solve_lazily(model, random_seed=0)
    assert solution.marginal(2 * y[1] - y[0]).std() == pytest.approx(2 * np.sqrt(1.5), rel=1e-4)
    with pytest.raises(ValueError, match="random draw of its own"):
        solution.marginal(noisy)


def test_a_misreading_of_the_expression_is_caught(model, solution, monkeypatch):
    monkeypatch.setitem(translate.REWRITTEN, "tanh", lambda x: x)
    with pytest.raises(eb.NotSolvableError, match="is not PyMC's"):
        solution.marginal(pt.tanh(model["b"]))


def test_labelled_dimensions():
    with pm.Model(coords={"side": ["l", "r"]}) as model:
        x = pmd.Data("x", np.array([1.0, 2.0]), dims="side")
        b = pmd.Normal("b", 3, 1, dims="side")
    solution = pickle.loads(pickle.dumps(solve_lazily(model)))
    assert_same_distribution(solution.marginal(b * x)["r"], stats.norm(6, 2))


@pytest.mark.slow
def test_a_field_agrees_with_quadrature(monkeypatch):
    """Given a, the groups are independent, so each needs an integral in one dimension."""
    y = np.arange(30) % 7
    with pm.Model(), fields.by_field():
        a, e = pm.Normal("a"), pm.Normal("e", shape=30)
        pm.Poisson("y", pt.exp(a + e), observed=y)
        solution = eb.solve(random_seed=0, progressbar=False)
    assert "expectation propagation" in solution.method
    points, z = np.linspace(-1, 2.5, 141), np.linspace(-8, 8, 801)
    table = stats.poisson.pmf(np.c_[:7][..., None], np.exp(points[:, None] + z)) * stats.norm.pdf(z)
    weights = special.softmax(np.log(table.sum(axis=2))[y].sum(axis=0) - points**2 / 2)
    given = table / table.sum(axis=2, keepdims=True)
    first, second, rate = given @ z, given @ z**2, np.exp(points[:, None] + z)
    above = (given[2] * (given[1].cumsum(axis=1) - given[1] / 2)).sum(axis=1)
    cases = [
        (pt.exp(a + e[0]), *((given[0] * rate**k).sum(axis=1) for k in (1, 2))),
        (e[6] - e[0], first[6] - first[0], second[6] + second[0] - 2 * first[6] * first[0]),
        (e[2] > e[1], above, above),
    ]
    monkeypatch.setattr(run, "_REPLAYING", 1e9)
    summary, draws = solution.summary(quantiles=0.5), solution.draw(5, random_seed=0)
    for expression, means, squares in cases:
        found, mean = solution.marginal(expression), weights @ means
        assert true_error(found, mean, np.sqrt(weights @ squares - mean**2)) <= found.error < 0.03
    assert np.isnan(solution.marginal(a / e[2]).mean())
    assert solution.marginals()["e"][3].median() == summary.loc["e[3]", "50%"]
    assert solution.draw(5, random_seed=0).identical(draws)


@pytest.mark.slow
def test_bambis_variables_mean_what_they_do_in_its_draws():
    bmb, pd = pytest.importorskip("bambi"), pytest.importorskip("pandas")
    x = np.arange(8.0)
    model = bmb.Model("y ~ x", pd.DataFrame({"x": x, "y": x + np.sin(5 * x)}))
    model.build()
    solution, own = solve_lazily(model, random_seed=0), model.backend.model
    means = solution.summary()["mean"]
    found = solution.marginal((own["Intercept"] + own["x"] * x[:3]).mean())
    assert found.mean() == pytest.approx(means["Intercept"] + means["x"], abs=1e-4)
    with pytest.raises(ValueError, match="Bambi makes mu from an intercept for centred"):
        solution.marginal(own["mu"][0])
