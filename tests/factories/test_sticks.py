import numpy as np
import pymc as pm
import pytest
from scipy import stats

import exactbayes as eb
from seatings import FALSE_ALARM, follows_restaurant


def draw_weights(concentration, truncation, draws):
    with pm.Model():
        return pm.draw(eb.stick_breaking("w", concentration, truncation), draws, random_seed=1)


def test_each_stick_takes_a_beta_share_and_the_last_takes_the_rest():
    w = draw_weights(2.5, 4, 3000)
    np.testing.assert_allclose(w.sum(axis=1), 1, rtol=1e-14)
    shares = (w / np.cumsum(w[:, ::-1], axis=1)[:, ::-1])[:, :-1].ravel()
    assert stats.ks_1samp(shares, stats.beta(1, 2.5).cdf).pvalue > FALSE_ALARM
    assert stats.ks_1samp(shares, stats.beta(1, 2.2).cdf).pvalue < FALSE_ALARM


def test_weights_tie_labels_as_the_restaurant_does(rng):
    labels = [rng.choice(50, 4, p=w) for w in draw_weights(1.5, 50, 3000)]
    assert follows_restaurant(labels, 1.5)
    assert not follows_restaurant(labels, 2)


def test_draws_density_and_gradient_stay_finite_at_extreme_concentrations():
    with pm.Model() as model:
        alpha = pm.Data("alpha", 1.0)
        w = eb.stick_breaking("w", alpha, 50)
        pm.Normal("y", w @ np.arange(50), observed=1.0)
    draw = pm.pytensorf.compile([], [w, model["w_sticks"]], random_seed=1)
    logp, gradient = model.compile_logp(), model.compile_dlogp()
    for concentration in (0.05, 1e-6, 1e6):
        alpha.set_value(concentration)
        for weights, sticks in (draw() for _ in range(200)):
            point = {"w_sticks_log__": np.log(sticks)}
            assert weights.min() >= 0
            assert weights.sum() == pytest.approx(1, abs=1e-14)
            expected = stats.expon.logpdf(sticks).sum() + np.log(sticks).sum()
            assert logp(point) == pytest.approx(
                expected + stats.norm.logpdf(1, weights @ np.arange(50))
            )
            assert np.isfinite(gradient(point)).all()


def test_an_unknown_concentration_has_its_exact_posterior():
    counts = np.array([5, 0, 2, 1])
    with pm.Model():
        w = eb.stick_breaking("w", pm.Gamma("alpha", 3, 2), 4)
        pm.Multinomial("y", counts.sum(), w, observed=counts)
        idata = pm.sample(
            1500, tune=500, chains=2, cores=1, nuts_sampler="pymc", random_seed=1, quiet=True
        )
    edges = np.linspace(0, 20, 20_001)
    alpha = (edges[1:] + edges[:-1]) / 2
    prior = stats.gamma.pdf(alpha, 3, scale=1 / 2)
    # Each stick is a beta-binomial trial of those who reach it.
    likelihood = np.prod([stats.betabinom.pmf(k, n, 1, alpha) for k, n in [(5, 8), (0, 3), (2, 3)]], 0)
    exact, unlearnt = (stats.rv_histogram((h, edges))() for h in (prior * likelihood, prior))
    eb.check(idata, {"alpha": exact}).assert_passed()
    assert eb.check(idata, {"alpha": unlearnt}).verdict == "fail"


def test_dims_and_refusals():
    with pm.Model(coords={"group": list("abc")}) as model:
        eb.stick_breaking("w", 1, 3, dims="group")
        with pytest.raises(ValueError, match="truncation is 4, but 'group' has length 3"):
            eb.stick_breaking("u", 1, 4, dims="group")
        with pytest.raises(ValueError, match="truncation"):
            eb.stick_breaking("u", 1, 1)
        with pytest.raises(ValueError, match="concentration must be positive"):
            eb.stick_breaking("u", 0, 3)
        with pytest.raises(ValueError, match="scalar"):
            eb.stick_breaking("u", pm.Exponential("many", 1, shape=2), 3)
    assert model.named_vars_to_dims["w"] == ("group",)
