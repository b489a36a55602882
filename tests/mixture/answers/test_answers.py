"""A fit's answers, against the exact posterior and against routes of their own."""

from dataclasses import replace
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import exactbayes as eb
from exactbayes.mixture.answers.measures import Measures
from mixture_cases import FAMILIES, GALAXY_PRIOR, Z_LIMIT, case, largest_z, standardised
from mixture_tiers import by_family


@cache
def fitted(family, law="DP"):
    prior, y, row_data = case(family, law)
    fit = eb.fit_mixture(y, prior, draws=2000, random_seed=1, **row_data)
    return fit, prior.update(y, **row_data)


@pytest.fixture(scope="module")
def faithful():
    y = eb.datasets.faithful().rename(columns={"waiting": "<b>$wait/é$"})
    return eb.fit_mixture(y.set_axis([f"day {i}" for i in y.index]), random_seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("law", ["DP with Gamma", "Pitman-Yor", "finite", "at most three"])
@pytest.mark.parametrize("family", ["NormalGamma", "NormalInverseWishart", "BetaBinomial"])
def test_predictive_and_random_measures_have_the_exact_mean(family, law, rng):
    fit, exact = fitted(family, law)
    eb.check(fit, exact, false_alarm=1e-4).assert_passed()
    data, numbers = fit._data[[0, 2, 4]], np.arange(8000)
    rows, points = data.packed(), fit._fitted_points[np.array([0, 2, 4])]
    expected = np.exp(exact._components.log_density(rows))
    batches = [fit._draws.components(part).log_density(rows) for part in numbers.reshape(40, -1)]
    assert largest_z(np.exp(batches), expected) < Z_LIMIT
    assert largest_z(np.exp(batches), 1.05 * expected) > Z_LIMIT

    densities = np.exp(Measures.of(fit._draws, numbers[::4], rng).log_densities(points))
    assert largest_z(densities, expected) < Z_LIMIT < largest_z(densities, 1.2 * expected)


def test_band_of_one_cluster_is_the_band_of_its_parameters():
    base, y, _ = FAMILIES["NormalGamma"]
    fit = eb.fit_mixture(y, eb.DPMixture(concentration=1e-9, base=base), random_seed=1)
    drawn = base.update(y).draw(50_000, random_seed=1)["posterior"]
    densities = stats.norm.pdf(0.5, drawn["mu"], drawn["sigma"])
    lower, upper = fit.predictive().band(0.5, prob=0.8, draws=4000)
    error = np.sqrt(0.1 * 0.9 / 4000)
    assert_allclose([np.mean(densities < lower), np.mean(densities > upper)], 0.1, atol=4 * error)


@pytest.mark.slow
def test_weights_of_a_measure_vary_as_the_dirichlet_says():
    base = eb.NormalMean(mean=0, sd=100, noise_sd=1)
    y = np.repeat([-50.0, 50.0], [6, 14])
    fit = eb.fit_mixture(y, eb.DPMixture(concentration=1e-9, base=base), random_seed=1)
    left = (fit.replicate(2000, 1)["posterior_predictive"]["y"].values[0] < 0).sum(axis=1)
    squares = ((left - 6.0) ** 2)[:, None]
    assert largest_z(squares, stats.betabinom(20, 6, 14).var()) < Z_LIMIT
    assert largest_z(squares, stats.binom(20, 0.3).var()) > Z_LIMIT


@pytest.mark.parametrize("family", by_family(["NormalMean", "GammaPrecision", "NormalGamma"]))
def test_density_cdf_and_draws_agree(family):
    predictive = fitted(family)[1].predictive()
    assert integrate.quad(predictive.pdf, -np.inf, 0.7)[0] == pytest.approx(predictive.cdf(0.7))
    draws = predictive.rvs(3000, random_state=1)
    assert stats.kstest(draws, predictive.cdf).pvalue > 1e-4
    assert stats.kstest(draws + 0.2, predictive.cdf).pvalue < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "row_data"), [("GammaPoisson", {"exposure": 0.5}), ("BetaBinomial", {"trials": 8})]
)
def test_counts_have_a_whole_pmf(family, row_data):
    predictive, counts = fitted(family)[0].predictive(**row_data), np.arange(80)
    assert predictive.pmf(counts).sum() == pytest.approx(1, abs=1e-9)
    assert_allclose(predictive.cdf(counts + 0.5), predictive.pmf(counts).cumsum(), atol=1e-9)
    assert predictive.pmf([-1, 1.5, np.inf]).tolist() == [0, 0, 0]
    assert predictive.cdf(-1) == 0
    draws = predictive.rvs(4000, random_state=1)[:, None]
    assert largest_z(draws, predictive.pmf(counts) @ counts) < Z_LIMIT


@pytest.mark.parametrize("family", by_family(["DiagonalNormalGamma", "NormalInverseWishart"]))
def test_marginal_integrates_the_other_column_out(family):
    predictive = fitted(family)[1].predictive()
    summed = integrate.quad(lambda first: predictive.pdf([first, 6.0]), -np.inf, np.inf)[0]
    assert predictive.marginal(1).pdf(6.0) == pytest.approx(summed)
    assert predictive.marginal([1, 0]).pdf([6.0, 0.2]) == pytest.approx(predictive.pdf([0.2, 6.0]))
    assert stats.kstest(predictive.rvs(2000, 1)[:, 1], predictive.marginal(1).cdf).pvalue > 1e-4


def test_points_are_read_as_scipy_reads_them(faithful):
    predictive, y = (
        faithful.predictive(),
        eb.datasets.faithful()[:3].set_axis(faithful._data.columns, axis=1),
    )
    assert_allclose(predictive.pdf(y.iloc[:, ::-1]), predictive.pdf(y.to_numpy()))
    assert predictive.pdf([3.0, 70.0]).shape == ()
    assert predictive.pdf(np.empty((0, 2))).shape == (0,)
    assert predictive.logpdf([np.inf, 70.0]) == -np.inf
    assert predictive.rvs((2, 3)).shape == (2, 3, 2)
    lower, upper = predictive.marginal("eruptions").band([2.0, 4.4])
    assert (lower < predictive.marginal("eruptions").pdf([2.0, 4.4])).all()
    assert (upper < 2 * lower).all()
    with pytest.raises(ValueError, match="columns must be some of"):
        predictive.marginal("depth")
    with pytest.raises(ValueError, match=r"with .marginal"):
        predictive.cdf([3.0, 70.0])


def test_log_transform_answers_in_the_original_units():
    prior, logs, _ = case("NormalGamma")
    plain, x = fitted("NormalGamma")[0], np.array([0.2, 1.0, 7.0])
    fit = eb.fit_mixture(np.exp(logs), prior, transform="log", draws=2000, random_seed=1)
    assert_allclose(fit.predictive().pdf(x), plain.predictive().pdf(np.log(x)) / x)
    assert_allclose(fit.predictive().cdf(x), plain.predictive().cdf(np.log(x)))
    assert_allclose(fit.predictive().band(x), plain.predictive().band(np.log(x)) / x)
    assert_allclose(fit.predictive().rvs(5, 1), np.exp(plain.predictive().rvs(5, 1)))
    assert fit.loo().elpd == pytest.approx(plain.loo().elpd - logs.sum())
    assert (
        fit.predictive().pdf([-1, 0]).tolist() == fit.predictive().cdf([-1, 0]).tolist() == [0, 0]
    )
    assert fit.partition().table["mean"].min() > 0


@pytest.mark.parametrize("law", ["DP with Gamma", "Pitman-Yor", "finite"])
def test_loo_is_the_exact_leave_one_out_with_an_outlier(law):
    prior, y, _ = case("NormalGamma", law)
    y = np.append(y, 40.0)
    exact = [prior.log_evidence(y) - prior.log_evidence(np.delete(y, i)) for i in range(len(y))]
    fit = eb.fit_mixture(y, prior, draws=5000, random_seed=1)
    weights = np.exp(-fit._draws.held_out.astype(float))
    assert_allclose(fit.loo().elpd_i, -np.log(weights.mean(axis=(0, 1))))
    assert largest_z(weights, np.exp(np.negative(exact))) < Z_LIMIT
    assert largest_z(weights, np.exp(0.05 - np.array(exact))) > Z_LIMIT


def test_arviz_reads_the_fit_its_replicates_and_its_loo():
    y = standardised(eb.datasets.galaxies())
    fit = eb.fit_mixture(y, GALAXY_PRIOR, random_seed=1)
    single = eb.fit_mixture(y, replace(GALAXY_PRIOR, concentration=1e-30), random_seed=1)
    assert list(az.summary(fit.idata).index) == ["n_clusters", "entropy"]
    assert az.compare({"single": single.loo(), "mixture": fit.loo()}).index[0] == "mixture"
    replicates = fit.replicate(random_seed=1)
    assert replicates["posterior_predictive"]["y"].shape == (1, 200, 82)
    figure = az.plot_ppc_dist(replicates, backend="none")
    assert "predictive_dist" in figure.viz


def test_learnt_hyperparameters_are_summarised_by_column(faithful):
    names = ["n_clusters", "entropy", "concentration", "kappa", "scale[eruptions]"]
    assert list(faithful.summary().index) == [*names, "scale[<b>$wait/é$]"]
    draws = np.linalg.diagonal(faithful.idata["posterior"]["scale"].values).reshape(-1, 2)
    assert_allclose(faithful.marginals()["scale"].ppf(0.3), np.quantile(draws, 0.3, axis=0))
    assert_allclose(faithful.marginals()["scale"].cdf(np.median(draws, axis=0)), 0.5)
    for shown in (faithful, faithful.partition()):
        assert "<b>" not in shown._repr_html_()
        assert "&lt;b&gt;" in shown._repr_html_()


def test_what_is_shown_keeps_its_digits_in_any_units():
    y = 1 + 1e-6 * np.repeat([2.0, 52.0], 20) + 1e-6 * np.tile(np.linspace(-1, 1, 20), 2)
    fit = eb.fit_mixture(y, random_seed=1)
    for show in (repr, lambda shown: shown._repr_html_()):
        assert f"{fit.summary().loc['rate', 'mean']:.4g}" in show(fit)
        assert "1.000002" in show(fit.partition())
        assert "1.000052" in show(fit.partition())


def test_replicates_are_rounded_as_the_data_are(faithful):
    waits = faithful.replicate(3, random_seed=1)["posterior_predictive"]["y"].values[..., 1]
    assert_allclose(waits, np.rint(waits))


def test_number_of_clusters_stands_beside_its_prior():
    fit = fitted("NormalGamma")[0]
    table = fit.n_clusters_table()
    assert_allclose(
        table["prior"], eb.ChineseRestaurant(concentration=1.3).n_clusters(6).pmf(table.index)
    )
    counts = pd.Series(fit.idata["posterior"]["n_clusters"].values.ravel()).value_counts(
        normalize=True
    )
    assert_allclose(table["posterior"], counts.reindex(table.index, fill_value=0))
    labels = fit.label_draws().reshape(-1, 6)
    assert_allclose(fit.similarity(), (labels[:, :, None] == labels[:, None]).mean(axis=0))


def test_loo_warns_when_a_few_draws_carry_it(rng):
    fit = fitted("NormalGamma")[0]
    wild = replace(fit._draws, held_out=-2 * rng.exponential(size=(4, 2000, 6)))
    with pytest.warns(eb.ConvergenceWarning, match="a few draws dominate"):
        assert eb.MixtureFit(fit.prior, fit._data, None, wild).loo().warning
