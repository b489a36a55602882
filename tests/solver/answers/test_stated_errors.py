"""Steep quantities, rare events and odd units, against quadrature that shares no code with them."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import exactbayes as eb
from solver_cases import assert_within_error, solved, true_error


def by_quadrature(density, function, cuts):
    """The mean and sd, with the range cut wherever the function changes suddenly."""
    mass, first, second = (
        sum(
            integrate.quad(lambda x, k=k: density(x) * function(x) ** k, *ends, epsabs=0)[0]
            for ends in pairwise(cuts)
        )
        for k in range(3)
    )
    return first / mass, np.sqrt(second / mass - (first / mass) ** 2)


def test_steps_and_bumps_between_the_nodes_are_integrated():
    def write():
        a = pm.Normal("a")
        pm.StudentT("y", nu=4, mu=a, sigma=1, observed=0.6)
        pm.Deterministic("step", pm.math.invprobit((a - 0.7) / 0.005))
        pm.Deterministic("bump", a + 100 * pt.exp(-(((a - 0.7) / 1e-4) ** 2)))
        pm.Deterministic("saturated", pt.sigmoid(pm.Normal("wide", 3, 100)))

    def density(a):
        return np.exp(-(a**2) / 2) * (1 + (a - 0.6) ** 2 / 4) ** -2.5

    cuts = [-10, 0.65, 0.699, 0.701, 0.75, 10]
    expected = {
        "step": by_quadrature(density, lambda a: special.ndtr((a - 0.7) / 0.005), cuts),
        "bump": by_quadrature(density, lambda a: a + 100 * np.exp(-1e8 * (a - 0.7) ** 2), cuts),
        "saturated": by_quadrature(
            lambda x: np.exp(-(((x - 3) / 100) ** 2) / 2), special.expit, [-1e3, -40, 40, 1e3]
        ),
    }
    assert_within_error(solved(write), expected)


@pytest.fixture(scope="module")
def two_rates():
    def write():
        a, b = pm.Beta("a", 1, 1), pm.Beta("b", 1, 1)
        pm.Binomial("y", 1000, a, observed=100)
        pm.Binomial("z", 1000, b, observed=180)
        pm.Deterministic("worse", b < a)
        pm.Deterministic("better", b > a)

    return solved(write)


def test_a_rare_event_has_its_chance_on_either_side(two_rates):
    def integrand(x):
        return stats.beta.pdf(x, 101, 901) * stats.beta.cdf(x, 181, 821)

    chance = integrate.quad(integrand, 0.05, 0.25, epsabs=0)[0]
    sd, marginals = np.sqrt(chance * (1 - chance)), two_rates.marginals()
    assert_within_error(two_rates, {"worse": (chance, sd), "better": (1 - chance, sd)})
    assert marginals["worse"].pmf(1) == pytest.approx(chance, rel=1e-4)
    assert marginals["better"].pmf(0) == pytest.approx(chance, rel=1e-4)
    assert list(two_rates.summary().columns) == ["mean", "sd", "lower", "upper"]


def test_right_draws_pass_though_none_meets_a_rare_event(two_rates):
    rng = np.random.default_rng(0)
    a, b = rng.beta(101, 901, (4, 500)), rng.beta(181, 821, (4, 500))
    assert eb.check({"a": a, "b": b, "worse": b < a}, two_rates).verdict == "pass"
    assert eb.check({"a": a, "b": b, "worse": b < a + 0.06}, two_rates).verdict == "fail"


def test_an_event_that_no_draw_meets_is_marked_and_not_judged():
    def write():
        rates = pm.Gamma("rates", [4, 5, 6], 1)
        pm.Poisson("y", rates, observed=[2, 2, 2])
        pm.Deterministic("rare", rates.sum() > 30)
        pm.Deterministic("jump", rates[0] + 1e5 * (rates.sum() > 30))

    solution, chance = solved(write), stats.gamma.sf(30, 21, scale=0.5)
    marginals, summary = solution.marginals(), solution.summary()
    assert abs(marginals["rare"].pmf(1) - chance) <= marginals["rare"].cdf_error < 1e-4
    assert (summary.loc[["rare", "jump"], "error"] > 1).all()
    assert summary.loc["rates[0]", "error"] < 1e-4
    assert solution.error == np.inf
    assert "Not accurate for rare and jump" in repr(solution)

    rates = np.random.default_rng(0).gamma([6, 7, 8], 0.5, (4, 500, 3))
    report = eb.check({"rates": rates, "jump": rates[..., 0]}, solution)
    assert report.verdict == "pass"
    assert "Not judged" in str(report)


def test_every_number_is_the_same_in_any_units():
    units = np.array([1, 1e-150, 1e220])

    def write():
        pm.Deterministic("scaled", pm.Uniform("h", 6e-34, 7e-34) * units)

    solution, exact = solved(write), stats.uniform(6, 1)
    rows = solution.summary().to_numpy() / np.r_[1, units][:, None] / 1e-34
    wanted = [exact.mean(), exact.std(), *exact.interval(0.95)]
    assert np.abs(rows - wanted).max() / exact.std() <= solution.error < 1e-4


def test_the_error_covers_an_interval_that_comes_from_draws():
    def write():
        rates = pm.Gamma("rates", [4, 5, 6], 1)
        pm.Poisson("y", rates, observed=[2, 2, 2])
        pm.Deterministic("total", rates.sum())

    solution, exact = solved(write), stats.gamma(21, scale=0.5)
    total, q = solution.marginals()["total"], np.array([1e-7, 1e-4, 0.025, 0.5, 0.975, 1 - 1e-7])
    assert (np.abs(total.ppf(q) - exact.ppf(q)) <= total.ppf_error(q)).all()
    assert np.abs(total.cdf(exact.ppf(q)) - q).max() <= total.cdf_error < 3e-3
    ends = solution.summary().loc["total", ["lower", "upper"]].to_numpy()
    missed = np.abs(ends - exact.interval(0.95)).max() / exact.std()
    assert true_error(total, exact.mean(), exact.std()) <= total.error < missed <= solution.error
    assert solution.error < 0.05
    assert solution.summary(prob=1 - 1e-7).loc["total", "error"] > 1


def test_a_rare_event_in_three_unknowns_is_integrated_along_lines():
    def write():
        a, b, c = (pm.Gamma(name, 4, 1) for name in "abc")
        for rate in (a, b, c):
            pm.Poisson(f"y_{rate.name}", rate, observed=3)
        pm.Deterministic("rare", a + b + c > 28)
        pm.Deterministic("either", (a > 15) | (b + c > 22))

    marginals, chance = solved(write).marginals(), stats.gamma.sf(28, 21, scale=0.5)
    rare, either = marginals["rare"], marginals["either"]
    assert true_error(rare, chance, np.sqrt(chance)) <= rare.error < 0.01
    # No one direction crosses both of these.
    assert either.error > 1


def test_a_rare_count_is_summed_or_else_marked():
    def write():
        count = pm.Poisson("count", 3)
        pm.Deterministic("many", count > 15)
        pm.Deterministic("loss", pm.Normal("usual") + 1e6 * pm.Bernoulli("ruin", 1e-9))

    solution, chance = solved(write), stats.poisson.sf(15, 3)
    assert_within_error(solution, {"many": (chance, np.sqrt(chance))})
    assert solution.marginals()["loss"].error > 1


def _switched_normal(chance):
    z = pm.Bernoulli("z", chance)
    pm.Normal("halfway", z, observed=0.5)  # It leaves the chance as it is.
    return z * pm.Normal("a"), stats.norm


def _switched_cauchy(chance):
    return pm.Bernoulli("z", chance) * pm.Cauchy("a", 0, 1), stats.cauchy


def _soft_threshold(chance):
    # A Laplace variable's excess over a threshold is Laplace again.
    a = pm.Laplace("a", 0, 1)
    return pt.sign(a) * pt.maximum(abs(a) + np.log(chance), 0), stats.laplace


@pytest.mark.parametrize("unit", [1, 1e120])
@pytest.mark.parametrize("chance", [0.06, 4e-4])
@pytest.mark.parametrize("sparse", [_switched_normal, _switched_cauchy, _soft_threshold])
def test_an_effect_that_is_nearly_always_zero_keeps_its_other_values(sparse, chance, unit):
    with pm.Model() as model:
        effect, slab = sparse(chance)
        pm.Deterministic("effect", effect * np.array(unit, float))
        pm.Normal("y", pm.Normal("other"), observed=0.5)
    found = eb.solve(model, random_seed=0).marginals()["effect"]
    x = np.array([-2, -0.3, 0, 0.3, 2])
    expected = chance * slab.cdf(x) + (1 - chance) * (x >= 0)
    assert np.abs(found.cdf(unit * x) - expected).max() <= found.cdf_error < 1e-3
    q = chance / 4
    assert abs(found.ppf(q) - unit * slab.ppf(1 / 4)) <= found.ppf_error(q)
