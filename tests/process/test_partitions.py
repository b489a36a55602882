"""Priors on partitions, where their parameters are extreme."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.process.concentration import UnknownConcentration
from exactbayes.process.finite import FiniteMixture
from exactbayes.process.partitions import KnownConcentration

COUNTS = np.arange(1, 7)


@pytest.mark.parametrize("discount", [0, 0.4])
@pytest.mark.parametrize("shape", [1e10, 1e13, 1e16, 1e40])
@pytest.mark.parametrize("mean", [0.01, 3.0, 1e6])
def test_a_sharp_gamma_is_a_known_concentration(mean, shape, discount):
    law = UnknownConcentration(prior=eb.Gamma(shape=shape, rate=shape / mean), discount=discount)
    known = KnownConcentration(concentration=mean, discount=discount)
    assert_allclose(law.log_v(6, 6)[1:], known.log_v(6, 6)[1:], atol=1e-6)
    marginal = law.marginals_given(6, np.full(6, 1 / 6))["concentration"]
    assert_allclose([marginal.mean(), marginal.median()], mean, rtol=1e-5)


@pytest.mark.parametrize("concentration", [1e9, 1e16, 1e100])
def test_a_huge_concentration_keeps_its_digits(concentration):
    law = KnownConcentration(concentration=concentration, discount=0)
    expected = (COUNTS - 1) * np.log(concentration) - np.log(concentration + COUNTS[:-1]).sum()
    assert_allclose(law.log_v(6, 6)[1:], expected, atol=1e-11)


@pytest.mark.parametrize("weight_concentration", [1e12, 1e16, 1e100])
def test_a_huge_weight_concentration_gives_equal_weights(weight_concentration):
    """Each of 3 labels is then equally likely, so a partition into k has 3!/(3 − k)! of 3⁶."""
    law = FiniteMixture.of(stats.randint(3, 4), weight_concentration)
    for sizes in [6], [4, 2], [3, 2, 1]:
        log_chance = law.log_v(6, 3)[len(sizes)] + law.log_cohesion(np.array(sizes)).sum()
        assert np.exp(log_chance) == pytest.approx(special.perm(3, len(sizes)) / 3**6, rel=1e-9)


def test_the_concentration_is_right_far_into_both_tails():
    """One row says nothing of the concentration, so its prior comes back.

    At 1e-40 the log tail curves by about 100 and nodes are 0.01 apart, so a chord misses by 1e-3.
    """
    law = UnknownConcentration(prior=eb.Gamma(shape=2.5, rate=2), discount=0)
    marginal = law.marginals_given(1, np.ones(1))["concentration"]
    expected, levels = stats.gamma(2.5, scale=0.5), np.array([1e-40, 1e-12, 0.01, 0.5])
    assert_allclose(marginal.cdf(expected.ppf(levels)), levels, rtol=5e-4)
    assert_allclose(marginal.sf(expected.isf(levels)), levels, rtol=2e-3)
    assert_allclose(marginal.ppf(levels), expected.ppf(levels), rtol=1e-4)
    assert_allclose(marginal.isf(levels), expected.isf(levels), rtol=1e-4)
    assert marginal.logpdf(1e4) == pytest.approx(expected.logpdf(1e4))
    assert_allclose(marginal.ppf([0, 1, 2]), [0, np.inf, np.nan])
    assert integrate.quad(marginal.pdf, 0, 1)[0] == pytest.approx(marginal.cdf(1), abs=1e-6)


class Uniform(stats.rv_discrete):
    def _pmf(self, k):
        return np.full(np.shape(k), 1 / (self.b - self.a + 1))


def test_like_looking_components_each_have_their_own_table():
    base = eb.NormalMean(mean=0, sd=1, noise_sd=1)
    for most in 3, 30:
        prior = eb.MixtureOfFiniteMixtures(components=Uniform(a=1, b=most), base=base)
        together = np.mean(2 / (np.arange(1, most + 1) + 1))
        assert prior.n_clusters(2).pmf(1) == pytest.approx(together)


def test_scipys_newer_distributions_serve_as_components():
    base = eb.NormalGamma(mean=0, kappa=1, shape=2, rate=2)
    newer, frozen = (
        eb.MixtureOfFiniteMixtures(components=components, base=base).update([0, 1, 9])
        for components in (stats.make_distribution(stats.zipf)(a=4.0), stats.zipf(4))
    )
    assert newer.log_evidence == pytest.approx(frozen.log_evidence)
    assert newer.n_components().mean() == pytest.approx(frozen.n_components().mean())


@pytest.mark.parametrize("discount", [0, 0.4])
def test_the_number_of_clusters_given_the_concentration_is_the_restaurants(discount):
    law = UnknownConcentration(prior=eb.Gamma(shape=1, rate=1), discount=discount)
    alpha = np.linspace(0.1, 9, len(COUNTS))
    expected = [
        eb.ChineseRestaurant(concentration=each, discount=discount).n_clusters(6).logpmf(k)
        for each, k in zip(alpha, COUNTS, strict=True)
    ]
    assert_allclose(law.log_chance_given(6, COUNTS, {"concentration": alpha}), expected)
