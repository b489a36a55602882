import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.mixture.exact.posterior import mean_entropy
from mixture_cases import (
    FAMILIES,
    GALAXY_PRIOR,
    LAWS,
    blocks_of,
    case,
    chance_of_sizes,
    chance_with_components,
    enumerated,
    prior_of,
    standardised,
)
from mixture_tiers import by_family
from seatings import chance_of

NEAL = [-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78]


@pytest.mark.slow
def test_neals_points_give_the_published_posterior():
    prior = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=1, noise_sd=0.1))
    count = prior.update(NEAL).n_clusters()
    assert_allclose(
        count.pmf([3, 4, 5, 6]), [0.0639202, 0.4923127, 0.3582143, 0.0776194], atol=6e-8
    )
    assert count.mean() == pytest.approx(4.47145085, abs=1e-8)
    assert prior.log_evidence(NEAL) == pytest.approx(-13.19691393, abs=1e-8)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("family", by_family(FAMILIES))
def test_sum_over_subsets_is_the_sum_over_partitions(family, law):
    prior, y, row_data = case(family, law, slice(5))
    every, chances, log_evidence = enumerated(prior.base, law, y, row_data)
    exact = prior.update(y, **row_data)

    assert exact.log_evidence == pytest.approx(log_evidence, abs=1e-7)
    counts = np.bincount(every.max(axis=1), chances)
    assert_allclose(exact.n_clusters().pmf(range(1, 6)), counts, atol=1e-7)
    together = every[:, :, None] == every[:, None, :]
    assert_allclose(exact.similarity(), np.tensordot(chances, together, 1), atol=1e-7)
    entropies = [stats.entropy(np.bincount(seating)) for seating in every]
    assert mean_entropy(exact) == pytest.approx(chances @ entropies, abs=1e-7)

    _, longer, all_facts = case(family, law)
    predictive = exact.predictive(**{name: fact[5] for name, fact in all_facts.items()})
    log_density = predictive.logpmf if all_facts else predictive.logpdf
    gain = enumerated(prior.base, law, longer, all_facts)[2] - log_evidence
    assert log_density(longer[5]) == pytest.approx(gain, abs=1e-7)


@pytest.mark.parametrize("law", ["DP with Gamma", "Pitman-Yor with Gamma"])
def test_posterior_of_the_concentration(law):
    prior, y, _ = case("NormalGamma", law, slice(4))
    every, chances, _ = enumerated(prior.base, law, y, {})
    before = [chance_of_sizes(law, tuple(sorted(map(len, blocks_of(s))))) for s in every]
    gamma, discount = prior.concentration, getattr(prior, "discount", 0)

    def density(alpha):
        given = [chance_of(seating, alpha, discount) for seating in every.tolist()]
        return stats.gamma.pdf(alpha, gamma.shape, scale=1 / gamma.rate) * (
            chances / before @ given
        )

    marginal = prior.update(y).marginals()["concentration"]
    assert marginal.pdf(0.8) == pytest.approx(density(0.8), rel=1e-7)
    assert marginal.mean() == pytest.approx(integrate.quad(lambda a: a * density(a), 0, 40)[0])
    assert integrate.quad(density, 0, marginal.ppf(0.3))[0] == pytest.approx(0.3, abs=2e-6)
    assert marginal.cdf(marginal.ppf(0.9)) == pytest.approx(0.9)


def test_posterior_of_the_number_of_components():
    prior, y, _ = case("NormalGamma", "finite", slice(4))
    every, chances, _ = enumerated(prior.base, "finite", y, {})
    sizes = [tuple(sorted(map(len, blocks_of(seating)))) for seating in every]
    expected = [
        chances
        @ [chance_with_components("finite", s, k) / chance_of_sizes("finite", s) for s in sizes]
        for k in range(1, 9)
    ]
    assert_allclose(prior.update(y).n_components().pmf(range(1, 9)), expected, rtol=1e-10)
    with pytest.raises(ValueError, match="infinitely many components"):
        prior_of("NormalGamma").update(y).n_components()


def test_a_discount_of_zero_is_the_dirichlet_process():
    prior, y, _ = case("NormalGamma")
    same = eb.PitmanYorMixture(concentration=1.3, discount=0, base=prior.base)
    assert same.log_evidence(y) == prior.log_evidence(y)


def test_seventeen_rows_chain_by_the_predictive():
    y = standardised(eb.datasets.galaxies()).to_numpy()[::5]
    before = GALAXY_PRIOR.update(y[1:])
    gain = GALAXY_PRIOR.log_evidence(y) - before.log_evidence
    assert before.predictive().logpdf(y[0]) == pytest.approx(gain, abs=1e-10)


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=11), st.randoms())
def test_order_does_not_matter_and_the_predictive_is_whole(y, random):
    order = random.sample(range(len(y)), len(y))
    exact, shuffled = GALAXY_PRIOR.update(y), GALAXY_PRIOR.update(np.take(y, order))
    assert shuffled.log_evidence == pytest.approx(exact.log_evidence, abs=1e-9)
    assert_allclose(shuffled.similarity(), exact.similarity()[np.ix_(order, order)], atol=1e-9)
    assert exact.predictive().cdf(np.inf) == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("concentration", [1e-6, 1e6])
def test_extreme_concentrations(concentration):
    base, y, _ = FAMILIES["NormalGamma"]
    exact = eb.DPMixture(concentration=concentration, base=base).update(y)
    together, apart = base.log_evidence(y), sum(base.log_evidence([value]) for value in y)
    assert exact.log_evidence == pytest.approx(together if concentration < 1 else apart, abs=1e-3)


def test_a_gamma_with_a_tiny_shape_loses_no_mass():
    vague = eb.Gamma(shape=1e-3, rate=1e-3)
    prior = prior_of("NormalGamma", concentration=vague)
    density = stats.gamma(1e-3, scale=1e3).pdf
    apart = sum(
        integrate.quad(lambda a: density(a) * a / (1 + a), *ends)[0]
        for ends in [(0, 1), (1, 100), (100, 5e4)]
    )
    table = prior.update([0.1, 5.0]).n_clusters_table()
    assert_allclose(table["prior"], [1 - apart, apart], rtol=1e-7)


@pytest.mark.slow
def test_far_outlier_is_forced_into_a_cluster_when_only_one_is_allowed():
    base, y = eb.NormalMean(mean=0, sd=1e3, noise_sd=1), [0.1, -0.4, 1e6, 0.3]
    prior = eb.MixtureOfFiniteMixtures(components=stats.randint(1, 2), base=base)
    assert prior.log_evidence(y) == pytest.approx(base.log_evidence(y), rel=1e-13)


@pytest.mark.slow
def test_far_tail_keeps_its_true_log_density():
    prior, y, _ = case("NormalMean", rows=slice(1))
    each = [prior.base.update(y).predictive().logpdf(1e6), prior.base.predictive().logpdf(1e6)]
    expected = special.logsumexp(each, b=[1 / 2.3, 1.3 / 2.3])
    assert prior.update(y).predictive().logpdf(1e6) == pytest.approx(expected, rel=1e-13)


def test_no_rows_leave_the_prior():
    assert GALAXY_PRIOR.update([]) is GALAXY_PRIOR
    assert GALAXY_PRIOR.log_evidence([]) == 0


def test_refusals_say_what_to_do(rng):
    with pytest.raises(ValueError, match=r"limit is 20 rows.*82.*fit_mixture"):
        GALAXY_PRIOR.update(eb.datasets.galaxies())
    wide = eb.NormalInverseWishart(mean=np.zeros(40), kappa=1, df=45, scale=np.eye(40))
    with pytest.raises(ValueError, match="limit in 40 columns is 15 rows"):
        eb.DPMixture(concentration=1, base=wide).update(rng.normal(size=(18, 40)))
    for option in [{"learn_base": True}, {"resolution": 0.1}]:
        with pytest.raises(ValueError, match="learn_base=False and resolution=None"):
            prior_of("NormalGamma", **option).update([1.0, 2.0])
    with pytest.raises(ValueError, match="fit_mixture"):
        GALAXY_PRIOR.update([1.0]).predictive().band(0.0)
