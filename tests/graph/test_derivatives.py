"""Gradients, and gradients of gradients, against differences."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from scipy import integrate, special, stats

from exactbayes.graph.concavity import is_concave
from exactbayes.graph.derivatives import gradient
from exactbayes.graph.duplicates import merged
from exactbayes.graph.node import constant, unknown
from exactbayes.graph.operations import arrays, functions, matrices
from exactbayes.graph.operations.elementwise import ELEMENTWISE, Elementwise, elementwise, slopes
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.graph.terms import weighted_terms
from graph_cases import ROWS, SEEDS, differences, smooth_rows, total, value
from solver_cases import misdescribe

BINARY = ["add", "sub", "mul", "weigh", "chain", "div", "pow", "maximum", "minimum", "mod"]
BINARY += ["intdiv", "lt", "le", "eq"]
OTHERS = ["switch", "polygamma", "and", "or", "invert"]
UNARY = [name for name in ELEMENTWISE if name not in BINARY + OTHERS]


def gradient_of_sum(node, x):
    return gradient({node: constant(np.ones(node.shape))}, x)


def worst_error(node, x, at):
    """Of a weighted sum's gradient, and of the gradient of a weighted sum of that."""
    errors = []
    for _ in range(2):
        terms = {node: constant(np.cos(np.arange(node.size)).reshape(node.shape))}
        node = gradient(terms, x)
        expected = differences(lambda y, terms=terms: total(terms, {x: y}), at)
        assert node.shape == x.shape
        errors.append(np.abs(value(node, {x: at}) - expected) / (1 + np.abs(expected)))
    return np.max(errors)


@pytest.mark.parametrize("name", UNARY)
def test_each_function_of_one_number(name):
    at = np.array([-2.3, -0.7, -0.35, 0.3, 0.8, 2.2])
    with np.errstate(all="ignore"):
        at = at[np.isfinite(ELEMENTWISE[name].value(at))]
    x = unknown("x", at)
    assert worst_error(elementwise(name, x), x, at) < 1e-6


@pytest.mark.parametrize("name", BINARY)
def test_each_function_of_two_numbers_with_broadcasting(name):
    at = np.array([0.4, 1.5, 2.9, 0.9, 1.7])
    x = unknown("x", at)
    node = elementwise(name, arrays.take(x, [[0], [1], [2]]), arrays.take(x, [3, 4]))
    assert worst_error(node, x, at) < 1e-6


def test_every_smooth_record_but_the_last_of_a_family_has_a_rule():
    without = {name for name, op in ELEMENTWISE.items() if not (op.derivative or op.adjoint)}
    assert {name for name in without if ELEMENTWISE[name].smoothness in ("smooth", "kink")} == {
        "i1",
        "i1e",
    }


def test_a_wrong_rule_is_caught(monkeypatch):
    misdescribe(monkeypatch, "tanh", derivative=slopes(lambda y, _: elementwise("sub", 1, y)))
    x = unknown("x", [0.5])
    assert worst_error(elementwise("tanh", x), x, x.value) > 0.1


@pytest.mark.parametrize("axes", [[0], [2], [0, 2], [2, 1], None])
@pytest.mark.parametrize("kind", ["sum", "prod", "logsumexp", "max", "min", "log_softmax"])
def test_each_reduction(kind, axes):
    # No two are near enough for a difference to cross a kink. One is zero, to try the product.
    at = (np.arange(12) * 5 % 12 - 4).reshape(2, 3, 2) / 5
    x = unknown("x", at)
    node = arrays.log_softmax(x, axes) if kind == "log_softmax" else arrays.reduce(kind, x, axes)
    assert worst_error(node, x, at) < 1e-8


@given(SEEDS)
@settings(max_examples=30)
def test_generated_expressions(seed):
    rng, x = np.random.default_rng(seed), unknown("x", np.zeros(3))
    node = smooth_rows(rng, x, 3)
    assert node.size == ROWS
    assert worst_error(node, x, rng.normal(size=3)) < 1e-6


def test_an_operation_without_a_rule_is_differenced_even_near_the_end_of_its_domain():
    at = np.array([1e-8, 0.01, 1.0, 1e6])
    x = unknown("x", at)
    first = gradient_of_sum(elementwise(Elementwise("own log", np.log), x), x)
    np.testing.assert_allclose(value(first, {x: at}), 1 / at, rtol=1e-7)
    np.testing.assert_allclose(value(gradient_of_sum(first, x), {x: at}), -(at**-2), rtol=1e-6)


def test_an_operation_on_arrays_without_a_rule_is_refused():
    x = unknown("x", np.eye(2))
    with pytest.raises(NotImplementedError, match="matrix"):
        gradient_of_sum(matrices.of_matrix(matrices.inverse, x), x)


def test_an_unused_branch_that_is_undefined_does_no_harm():
    at = np.array([-4.0, 0.0, 4.0])
    x = unknown("x", at)
    root = elementwise("exp", elementwise("sqrt", x))
    node = elementwise("switch", elementwise("lt", 1, x), root, elementwise("sqr", x))
    first = gradient_of_sum(node, x)
    np.testing.assert_allclose(value(first, {x: at}), [-8, 0, np.exp(2) / 4])
    np.testing.assert_allclose(value(gradient_of_sum(first, x), {x: at}), [2, 2, np.exp(2) / 32])


Y, CUTS = np.array([0, 1, 2, 3, 0, 1, 2, 3]), np.array([-1.0, 0.2, 1.5])
exp, expit = pm.math.exp, special.expit


def ordinal(cdf):
    edges = np.r_[-np.inf, CUTS, np.inf]
    return lambda eta: np.log(cdf(edges[Y + 1] - eta) - cdf(edges[Y] - eta))


def inflated(logpmf):
    return lambda eta: np.log(0.7 * np.exp(logpmf(eta)) + 0.3 * (Y == 0))


def negative_binomial(eta):
    return stats.nbinom.logpmf(Y, 2, 2 / (2 + np.exp(eta)))


#: Each has a predictor, and a positive parameter that is 2.
LIKELIHOODS = {
    "logit": (
        lambda eta, a: pm.Bernoulli("y", logit_p=eta, observed=Y % 2),
        lambda eta: stats.bernoulli.logpmf(Y % 2, expit(eta)),
    ),
    "probit": (
        lambda eta, a: pm.Bernoulli("y", pm.math.invprobit(eta), observed=Y % 2),
        lambda eta: stats.bernoulli.logpmf(Y % 2, special.ndtr(eta)),
    ),
    "binomial": (
        lambda eta, a: pm.Binomial("y", 3, logit_p=eta, observed=Y),
        lambda eta: stats.binom.logpmf(Y, 3, expit(eta)),
    ),
    "poisson": (
        lambda eta, a: pm.Poisson("y", exp(eta), observed=Y),
        lambda eta: stats.poisson.logpmf(Y, np.exp(eta)),
    ),
    "negative binomial": (
        lambda eta, a: pm.NegativeBinomial("y", mu=exp(eta), alpha=a, observed=Y),
        negative_binomial,
    ),
    "ordered logistic": (
        lambda eta, a: pm.OrderedLogistic("y", eta, CUTS * a / 2, observed=Y),
        ordinal(expit),
    ),
    "ordered probit": (
        lambda eta, a: pm.OrderedProbit("y", eta, CUTS * a / 2, observed=Y),
        ordinal(special.ndtr),
    ),
    "t": (
        lambda eta, a: pm.StudentT("y", nu=a, mu=eta, observed=Y),
        lambda eta: stats.t.logpdf(Y, 2, eta),
    ),
    "gamma": (
        lambda eta, a: pm.Gamma("y", a, a / exp(eta), observed=Y + 1),
        lambda eta: stats.gamma.logpdf(Y + 1, 2, scale=np.exp(eta) / 2),
    ),
    "beta": (
        lambda eta, a: pm.Beta("y", mu=pm.math.sigmoid(eta), nu=a, observed=(Y + 1) / 5),
        lambda eta: stats.beta.logpdf((Y + 1) / 5, 2 * expit(eta), 2 * expit(-eta)),
    ),
    "inflated poisson": (
        lambda eta, a: pm.ZeroInflatedPoisson("y", 0.7, exp(eta), observed=Y),
        inflated(lambda eta: stats.poisson.logpmf(Y, np.exp(eta))),
    ),
    "inflated negative binomial": (
        lambda eta, a: pm.ZeroInflatedNegativeBinomial("y", 0.7, exp(eta), a, observed=Y),
        inflated(negative_binomial),
    ),
}
CONCAVE = {"logit", "probit", "binomial", "poisson", "negative binomial", "ordered logistic"}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_the_rows_of_pymcs_likelihoods(name):
    write, rows = LIKELIHOODS[name]
    with pm.Model() as model:
        write(pm.Flat("eta", shape=len(Y)), pm.HalfFlat("a"))
    graph = ModelGraph(model)
    eta, a = (variable.unknown for variable in graph.variables)
    terms = merged(weighted_terms([graph.factors["y"]], frozenset([eta])))
    first = gradient(terms, eta)
    second = gradient_of_sum(first, eta)
    # At zero the Beta's shapes are one, where PyMC has a special case.
    at, step = np.array([0, 0, 1.2, -0.4, -1.5, 2, -2, 0.6]), 1e-4
    below, middle, above = (rows(at + k * step) for k in (-1, 0, 1))
    found = [value(node, {eta: at, a: np.log(2)}) for node in (first, second)]
    np.testing.assert_allclose(found[0], (above - below) / (2 * step), atol=1e-6)
    np.testing.assert_allclose(found[1], (above - 2 * middle + below) / step**2, atol=1e-5)
    far = {eta: np.repeat([-300.0, 300.0], 4), a: np.log(2)}
    assert np.isfinite([value(first, far), value(second, far)]).all()
    assert name not in CONCAVE or is_concave(terms, frozenset([eta]))


@pytest.mark.parametrize("x", [-5.0, 0.0, 9.9, 10.1, 40.0, 1e4, 1e9])
def test_the_mean_excess_keeps_its_digits(x):
    rate = max(x, 1)
    mass, first = (
        integrate.quad(lambda t, k=k: t**k * np.exp(-x * t / rate - (t / rate) ** 2 / 2), 0, 60)[0]
        for k in (0, 1)
    )
    assert functions.mean_excess(np.array([x])) == pytest.approx(first / mass / rate, 1e-11, 0)
