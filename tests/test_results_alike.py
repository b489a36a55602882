"""Exact posteriors, and distributions, answer the same calls whatever made them."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
from solver_cases import solved

Y = np.array([0.9, 1.4, 0.2, 1.1, 6.0])
BASE = eb.NormalGamma(mean=0, kappa=0.5, shape=3, rate=2)
POSTERIORS = {
    "conjugate": lambda: BASE.update(Y),
    "mixture": lambda: eb.DPMixture(concentration=1, base=BASE).update(Y),
    "Student-t": lambda: eb.StudentT(df=4, base=BASE).update(Y),
    "solution": lambda: solved(lambda: pm.Cauchy("y", pm.Normal("mu"), 1, observed=Y)),
}


@pytest.mark.parametrize("make", POSTERIORS.values(), ids=POSTERIORS)
def test_each_has_a_summary_marginals_and_draws_that_agree(make):
    exact = make()
    table, drawn = exact.summary(), exact.draw(500, random_seed=1)["posterior"]
    assert list(table) == ["mean", "sd", "lower", "upper"]
    for name, row in table.iterrows():
        assert drawn[name].shape == (4, 500)
        assert abs(drawn[name].mean() - row["mean"]) < 4 * row["sd"] / np.sqrt(2000)
        marginal = exact.marginals()[name]
        assert_allclose(marginal.logcdf(row["lower"]), np.log(marginal.cdf(row["lower"])))
        assert_allclose(marginal.logsf(row["lower"]), np.log(marginal.sf(row["lower"])))


@pytest.mark.parametrize("name", ["conjugate", "mixture", "Student-t"])
def test_each_predictive_has_the_logs_of_its_tails(name):
    predictive = POSTERIORS[name]().predictive()
    assert_allclose(
        np.logaddexp(predictive.logcdf([-1, 2]), predictive.logsf([-1, 2])), 0, atol=1e-9
    )


def test_a_solution_says_where_predictions_come_from():
    with pytest.raises(ValueError, match="sample_posterior_predictive"):
        POSTERIORS["solution"]().predictive()


@pytest.mark.parametrize(
    ("df", "base"),
    [
        (4, BASE),
        (eb.Gamma(shape=2, rate=0.1), BASE),
        (1, eb.NormalMean(mean=0, sd=10, noise_sd=0.1)),
        (3, eb.GammaPrecision(known_mean=1, shape=2, rate=1)),
    ],
)
def test_student_t_draws_follow_the_marginals(df, base):
    prior = eb.StudentT(df=df, base=base)
    exact, other = prior.update(Y), prior.update(1.2 * Y)
    drawn = exact.draw(10_000, random_seed=1)["posterior"]

    def least_p(posterior):
        cdfs = {name: each.cdf for name, each in posterior.marginals().items()}
        return min(stats.kstest(drawn[name].values.ravel(), cdfs[name]).pvalue for name in drawn)

    assert least_p(exact) > 1e-3 > least_p(other)
    assert exact.log_evidence == prior.log_evidence(Y)


def test_student_t_draws_have_the_dependence_that_the_solver_finds():
    def write():
        precision = pm.Gamma("precision", 3, 2)
        mu = pm.Normal("mu", 0, tau=0.5 * precision)
        pm.StudentT("y", 4, mu=mu, lam=precision, observed=Y)
        pm.Deterministic("product", mu**2 * precision)

    drawn = POSTERIORS["Student-t"]().draw(10_000, random_seed=1)["posterior"]
    mu, precision = (drawn[name].values.ravel() for name in ("mu", "precision"))
    expected = solved(write).marginals()["product"].mean()
    assert stats.ttest_1samp(mu**2 * precision, expected).pvalue > 1e-3
    assert stats.ttest_1samp(mu**2 * precision[::-1], expected).pvalue < 1e-3
