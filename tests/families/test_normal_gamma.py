"""The one-column Gaussian families: published values, and what is particular to each."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import exactbayes as eb
from conjugate_cases import CASES, COLUMN

samples = st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=20)


def test_midge_wings():
    wings = [1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08]
    posterior = eb.NormalGamma(mean=1.9, kappa=1, shape=0.5, rate=0.005).update(wings)
    assert_allclose([posterior.mean, posterior.shape, posterior.rate], [1.814, 5, 0.07662])
    assert_allclose(posterior.marginals()["mu"].interval(0.95), [1.726777542, 1.901222458], 1e-9)


def test_newcomb_under_the_flat_prior():
    posterior = eb.NormalGamma.flat().update(eb.datasets.newcomb())
    assert_allclose(posterior.marginals()["mu"].interval(0.95), [23.57059068, 28.85365174], 1e-9)


def test_marginals_against_quadrature():
    mu, log_precision = np.linspace(-60, 60, 2401)[:, None], np.linspace(-14, 3, 341)
    precision, case = np.exp(log_precision), CASES["NormalGamma"]
    joint = (
        stats.gamma.pdf(precision, 2.5, scale=1 / 1.7)
        * stats.norm.pdf(mu, -1.5, (0.7 * precision) ** -0.5)
        * stats.norm.pdf(COLUMN[:, None, None], mu, precision**-0.5).prod(axis=0)
        * precision
    )
    total, marginals = joint.sum() * 0.05**2, case.posterior.marginals()
    assert_allclose(case.prior.log_evidence(COLUMN), np.log(total), rtol=1e-10)
    of_mu, of_log = joint.sum(axis=1) * 0.05 / total, joint.sum(axis=0) * 0.05 / total
    assert_allclose(marginals["mu"].pdf(mu[:, 0]), of_mu, atol=1e-11)
    assert_allclose(marginals["precision"].pdf(precision) * precision, of_log, atol=1e-11)
    sigma = precision**-0.5
    assert_allclose(marginals["sigma"].pdf(sigma) * sigma / 2, of_log, atol=1e-11)


@pytest.mark.parametrize("shape", [1.6, 40, 9e3, 2e4, 1e9])
def test_sigma_has_the_moments_of_its_quantiles(shape):
    sigma = eb.GammaPrecision(shape=shape, rate=3, known_mean=0).marginals()["sigma"]

    def expect(function):
        def integrand(u):
            return function(stats.gamma.ppf(u, shape, scale=1 / 3) ** -0.5)

        return integrate.tanhsinh(integrand, 0, 1, rtol=1e-9).integral

    mean = expect(lambda x: x)
    assert_allclose(sigma.mean(), mean, rtol=1e-8)
    assert_allclose(sigma.var(), expect(lambda x: (x - mean) ** 2), rtol=1e-5)
    assert_allclose(sigma.cdf(sigma.ppf([0.01, 0.7])), [0.01, 0.7], rtol=1e-8)


def test_a_gamma_shape_of_a_thousandth():
    prior = eb.NormalGamma(mean=2, kappa=0.5, shape=1e-3, rate=1e-3)
    assert prior.summary().loc["sigma", "mean"] == np.inf
    assert np.isfinite(prior.draw(random_seed=0).posterior.to_dataset().to_dataarray()).all()
    assert np.isfinite(prior.simulate(5, 0)[1]).all()
    assert_allclose(prior.log_evidence([3]), stats.t.logpdf(3, 2e-3, 2, np.sqrt(3)))


def test_the_spread_of_data_near_ten_million_keeps_its_digits():
    y = [10000000.2, *[10000000.1, 10000000.3] * 500]
    posterior = eb.NormalGamma.flat().update(y)
    assert_allclose(np.sqrt(posterior.rate / posterior.shape), 0.1, rtol=1e-8)
    assert_allclose(np.sqrt(eb.NormalGamma.for_data(y).rate), 0.1, rtol=1e-8)


@pytest.mark.parametrize("y", [[], [1.5], [-0.100865] * 5])
def test_the_flat_prior_stays_improper_without_two_different_values(y):
    improper = eb.NormalGamma.flat().update(y)
    for refused in (improper.marginals, improper.predictive, improper.draw, improper.summary):
        with pytest.raises(ValueError, match="improper"):
            refused()
    with pytest.raises(ValueError, match="no evidence"):
        improper.log_evidence([1, 2])
    assert "improper" in improper._repr_html_()
    chained, at_once = improper.update([4, 7]), eb.NormalGamma.flat().update([*y, 4, 7])
    assert_allclose(chained.summary(), at_once.summary())


@pytest.mark.parametrize("y", [[2.5], [-0.100865] * 5, [0.3, 0.1 + 0.2]])
def test_a_default_that_needs_spread_says_what_to_pass(y):
    with pytest.raises(ValueError, match=r"no spread in y.*Pass rate"):
        eb.NormalGamma.for_data(y)
    assert eb.NormalGamma.for_data(y, rate=2).rate == 2


def test_defaults_ask_for_what_data_cannot_tell():
    with pytest.raises(TypeError, match="noise_sd"):
        eb.NormalMean.for_data(COLUMN)
    with pytest.raises(TypeError, match="known_mean"):
        eb.GammaPrecision.for_data(COLUMN)
    with pytest.raises(ValueError, match="no spread in y around known_mean"):
        eb.GammaPrecision.for_data([2, 2], known_mean=2)
    with pytest.raises(ValueError, match="no observations"):
        eb.NormalGamma.for_data([])


def test_a_notebook_shows_the_digits_that_tell_an_intervals_ends_apart():
    shown = eb.NormalGamma.flat().update(eb.datasets.newcomb() + 1e8)._repr_html_()
    assert "100000023.57" in shown
    assert "100000028.85" in shown


def test_values_whose_squares_overflow_are_refused():
    with pytest.raises(ValueError, match=r"y reaches 1e\+200"):
        CASES["NormalGamma"].prior.update([1, -1e200])


def test_the_density_is_zero_at_an_impossible_precision():
    densities = CASES["NormalGamma"].prior.logpdf(mu=0, precision=[-1, 0, 1])
    assert np.isneginf(densities).tolist() == [True, True, False]


@given(samples)
def test_the_posterior_mean_lies_between_the_priors_and_the_datas(y):
    low, high = sorted([-1.5, np.mean(y)])
    for family in ("NormalMean", "NormalGamma"):
        assert low - 1e-9 <= CASES[family].prior.update(y).mean <= high + 1e-9


@given(samples)
def test_a_gamma_prior_is_worth_imaginary_observations(y):
    imaginary = [1 - 3, 1 + 3] * 2
    prior = eb.GammaPrecision(shape=2, rate=18, known_mean=1)
    assert (prior.effective_observations, prior.effective_variance) == (4, 9)
    pooled = np.mean((np.array([*imaginary, *y]) - 1) ** 2)
    assert_allclose(prior.update(y).effective_variance, pooled)
