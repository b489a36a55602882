"""Moments are finite where they exist and nowhere else, and so is the posterior's mass."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import exactbayes as eb
from solver_cases import assert_within_error, solved

INF, NAN = np.inf, np.nan
CAUCHY_ROWS = np.random.default_rng(0).standard_cauchy(3000)


def rates():
    return pm.Beta("p0", 11, 91), pm.Beta("p1", 19, 83)


def outer(x):
    """An unknown that no formula integrates."""
    pm.StudentT("y", nu=4, mu=x, observed=0.6)
    return x


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def marginal_of(make):
    return solved(lambda: pm.Deterministic("q", make())).marginals()["q"]


def with_unknown_freedom():
    nu = pm.Gamma("nu", 20, 1)
    pm.StudentT("y", nu=nu, observed=[0.1, -1.0])
    return pm.StudentT("new", nu=nu)


def switched_in():
    z = pm.Bernoulli("z", 0.1)
    pm.Normal("y", z, 1, observed=0.1)
    return z * pm.HalfCauchy("x", 1)


@pytest.mark.parametrize(
    ("make", "mean", "sd"),
    [
        (lambda: 1 / (outer(pm.Normal("x")) - 30), NAN, NAN),
        (lambda: pt.tan(outer(pm.Normal("x", 0, 0.1))), NAN, NAN),
        (lambda: 1 / (1 - pt.cos(outer(pm.Normal("x")))), INF, INF),
        (lambda: 1 / pm.Beta("p", 1, 100), INF, INF),
        (lambda: -pt.exp(pm.LogNormal("x", 0, 0.01)), -INF, INF),
        (lambda: pm.Cauchy("x", 0, 1, shape=30), NAN, INF),
        slow(lambda: 1 / pt.sub(*rates()), NAN, NAN),
        slow(lambda: pm.Beta("a", 5, 5) / pm.Beta("b", 1, 100), INF, INF),
        slow(lambda: pm.Normal("a") / pm.Normal("b", 50), NAN, NAN),
        slow(lambda: pt.linalg.inv(pm.Normal("x", 2 * np.eye(2)))[0, 0], NAN, NAN),
        slow(with_unknown_freedom, NAN, INF),
        slow(switched_in, INF, INF),
    ],
)
def test_a_mean_that_does_not_exist_is_shown_not_to(make, mean, sd):
    marginal = marginal_of(make)
    np.testing.assert_array_equal(marginal.mean(), mean)
    np.testing.assert_array_equal(marginal.std(), sd)
    assert np.max(marginal.error) < 0.02


@pytest.mark.parametrize(
    ("make", "mean"),
    [(lambda: 1 / pm.Beta("p", 2, 100), 101), (lambda: pt.exp(pm.Gamma("x", 2, 1.5)), 9)],
)
def test_a_mean_can_exist_without_an_sd(make, mean):
    marginal = marginal_of(make)
    assert marginal.std() == INF
    assert abs(marginal.mean() / mean - 1) <= marginal.error < 1e-3


@pytest.mark.parametrize(
    ("link", "value"), [(pt.softplus, special.softplus), (pt.sigmoid, special.expit)]
)
def test_a_mean_that_underflows_does_not_cut_off_a_heavy_tail(link, value):
    def write():
        mu = link(pm.StudentT("a", nu=2, sigma=2.5))
        pm.NegativeBinomial("y", mu=mu, alpha=1.4, observed=[0, 0])

    def moment(power):
        def integrand(a):
            return a**power * stats.t.pdf(a, 2, 0, 2.5) * (1 + value(a) / 1.4) ** -2.8

        return integrate.quad(integrand, -np.inf, 0)[0] + integrate.quad(integrand, 0, np.inf)[0]

    marginal = solved(write).marginals()["a"]
    assert marginal.mean() == pytest.approx(moment(1) / moment(0), abs=1e-5)
    assert marginal.std() == np.inf


def test_a_tail_with_no_peak_is_shown_to_be_improper():
    with pytest.raises(eb.NotSolvableError, match=r"is improper.*culprit"):
        solved(lambda: pm.Normal("y", pm.Flat("m"), pm.HalfFlat("culprit"), observed=[1.0] * 4))


def test_a_zero_that_is_no_pole_costs_no_moment():
    def write():
        x = pm.Uniform("x", -1, 2)
        pm.Deterministic("ratio", pt.expm1(x) / x)
        pm.Deterministic("behind_a_wall", 1 / (x * x - 2 * x - 8))
        pm.Deterministic("log", pt.log(pm.Beta("p", 1, 100)))

    def moments(f):
        mean, square = (stats.uniform(-1, 3).expect(lambda x, k=k: f(x) ** k) for k in (1, 2))
        return mean, np.sqrt(square - mean**2)

    of_log = [np.subtract(*special.polygamma(k, [1, 101])) for k in (0, 1)]
    expected = {
        "ratio": moments(special.exprel),
        "behind_a_wall": moments(lambda x: 1 / (x * x - 2 * x - 8)),
        "log": (of_log[0], np.sqrt(of_log[1])),
    }
    assert_within_error(solved(write), expected, 3e-3)


def overflowing():
    x = outer(pm.Cauchy("x", 0, 1))
    return pt.cosh(x) / (pt.cosh(x) + 1)


@pytest.mark.parametrize("make", [lambda: 1 / (outer(pm.Uniform("x", 1, 2)) - 1), overflowing])
def test_a_moment_that_floating_point_hides_has_no_error_bound(make):
    marginal = marginal_of(make)
    assert np.isnan([marginal.mean(), marginal.std()]).all()
    assert marginal.error == INF


@pytest.mark.parametrize(
    "write",
    [
        lambda: pm.StudentT("y", nu=pm.HalfFlat("culprit"), observed=CAUCHY_ROWS),
        slow(lambda: pm.StudentT("y", nu=pm.HalfFlat("culprit"), observed=CAUCHY_ROWS**3)),
        lambda: pm.Weibull("y", pm.HalfFlat("k"), pm.HalfFlat("culprit"), observed=np.r_[1:20.0]),
        lambda: pm.NegativeBinomial("y", 9, pm.HalfFlat("culprit"), observed=[0, 0, 1, 900] * 9),
        lambda: pm.StudentT(
            "y", nu=9, mu=pm.Bernoulli("z", 0.5) * pm.Flat("culprit"), observed=[20] * 200
        ),
    ],
)
def test_a_tail_that_levels_off_far_below_the_mode_is_improper(write):
    with pytest.raises(eb.NotSolvableError, match=r"improper.*culprit"):
        solved(write)
