"""Mixtures whose rows come with covariates, or with their own errors."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import exactbayes as eb
from exactbayes.families.contract import family_of
from exactbayes.mixture.hyperpriors import draw_base, learnt_values, scale_floor
from exactbayes.mixture.kernels.chain import ChainState, Target
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.latent import Latent
from exactbayes.mixture.prior import partition_law
from mixture_cases import WITH_ROW_DATA, Z_LIMIT, enumerated, largest_z, summaries

pytestmark = pytest.mark.slow

each_base = pytest.mark.parametrize("name", WITH_ROW_DATA)


def case(name):
    base, y, row_data = WITH_ROW_DATA[name]
    return eb.DPMixture(concentration=1.3, base=base), y, row_data


def some(row_data, rows):
    return {name: values[rows] for name, values in row_data.items()}


def crossing_lines(n=160):
    rng = np.random.default_rng(0)
    x, line = rng.uniform(0, 10, n), rng.integers(2, size=n)
    y = np.where(line, 1 + 0.8 * x, 9 - 0.8 * x) + 0.4 * rng.standard_normal(n)
    return pd.Series(y, name="yield"), pd.DataFrame({"year": 2000 + x}), line


@cache
def crossing_fit():
    y, X, _ = crossing_lines()
    return eb.fit_mixture(y, X=X, draws=500, random_seed=1)


@each_base
def test_the_exact_posterior_is_the_sum_over_partitions(name):
    prior, y, row_data = case(name)
    every, chances, evidence = enumerated(prior.base, "DP", y, row_data)
    exact = prior.update(y, **row_data)
    assert_allclose(exact.log_evidence, evidence, rtol=1e-12)
    assert_allclose(exact.similarity()[np.triu_indices(6, 1)], (chances @ summaries(every))[1:])
    earlier = prior.update(y[:5], **some(row_data, slice(5)))
    predictive = earlier.predictive(**some(row_data, 5))
    assert_allclose(predictive.logpdf(y[5]), evidence - earlier.log_evidence, rtol=1e-11)
    assert_allclose(predictive.cdf(1) - predictive.cdf(0), integrate.quad(predictive.pdf, 0, 1)[0])


@each_base
def test_the_sampler_agrees_with_enumeration(name):
    """A right sampler fails with a chance of 2e-4."""
    prior, y, row_data = case(name)
    drawn = summaries(eb.fit_mixture(y, prior, draws=4000, random_seed=1, **row_data).label_draws())
    for rows, right in ((slice(None), True), (slice(None, None, -1), False)):
        every, chances, _ = enumerated(prior.base, "DP", y, some(row_data, rows))
        assert (largest_z(drawn, chances @ summaries(every)) < Z_LIMIT) == right


@each_base
def test_a_gap_in_y_drops_out_and_is_predicted(name):
    prior, y, row_data = case(name)
    without, holed = prior.update(y[:5], **some(row_data, slice(5))), np.append(y[:5], np.nan)
    assert_allclose(prior.log_evidence(holed, missing="impute", **row_data), without.log_evidence)
    fit = eb.fit_mixture(holed, prior, missing="impute", random_seed=1, **row_data)
    predictive = without.predictive(**some(row_data, 5))
    # The mean is over 400 draws, so its error is under a twentieth of an sd.
    assert abs(fit.impute().iloc[5, 0] - predictive.mean()) < Z_LIMIT * predictive.std() / 20


def geweke(plant=lambda latent: latent, rounds=1600, step=1.2):
    """The largest z, for a learnt base and rounded values."""
    given, _, row_data = WITH_ROW_DATA["LinearRegression"]
    law = partition_law(eb.DPMixture(concentration=0.7, base=given))
    X, rng = row_data["X"], np.random.default_rng(3)

    def true_y(base, labels):
        atoms = family_of(base).draw((labels.max() + 1,), rng)
        return family_of(base).sample(some(atoms, labels), 6, row_data, rng)

    def statistics(base, labels, y):
        gaps = y - family_of(given).height(given.mean, X)
        close = np.exp(-np.abs(gaps[:, None] - gaps))[labels[:, None] == labels].sum()
        offset = np.mean(y / step - np.rint(y / step))
        learnt = np.log(list(learnt_values(base).values()))
        return [len(set(labels)), *learnt, close, offset, np.log(np.abs(gaps)).mean()]

    direct, chained = [], []
    for _ in range(rounds):
        base, labels = draw_base(given, step, rng), law.sample(6, rng)[1]
        direct.append(statistics(base, labels, true_y(base, labels)))
    latent = Latent(np.zeros((6, 1)), np.full((6, 1), step), scale_floor(given, step))
    target = Target(given, law, np.column_stack([np.zeros(6), X]), plant(latent))
    runner = Runner(target, ChainState.start(target, labels, rng))
    for _ in range(rounds):
        rows, labels = runner.seating.rows, runner.seating.labels
        rows[:, 0] = true_y(base, labels)
        latent.lower[:, 0] = (np.rint(rows[:, 0] / step) - 0.5) * step
        runner.set_labels(labels)
        run = runner.run(CollapsedPlan(thin=8, proposals=1), draws=1)
        base = family_of(runner.family.unpack(given, run.clusters[:1, 1:])).take(0).prior
        chained.append(statistics(base, runner.seating.labels, rows[:, 0]))
    batches = np.reshape(chained, (40, rounds // 40, -1)).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + np.var(direct, axis=0) / rounds)
    return np.max(np.abs(batches.mean(axis=0) - np.mean(direct, axis=0)) / error)


def test_gewekes_test_passes_the_sampler_and_catches_a_planted_error():
    """A right sampler fails with a chance of about 1e-4."""
    assert geweke() < Z_LIMIT
    assert geweke(lambda latent: latent._replace(floor=0.2 * latent.floor)) > Z_LIMIT


def test_the_default_finds_two_crossing_lines():
    (y, X, line), fit = crossing_lines(), crossing_fit()
    clear = (np.abs(X["year"] - 2005) > 2).to_numpy()
    rows = fit.row_summary()[clear]
    assert np.mean(np.abs(rows["beta[year]_mean"] - np.where(line, 0.8, -0.8)[clear]) < 0.1) > 0.95
    assert fit.partition().table["share"][:2].sum() > 0.95
    assert "rate" not in fit.partition().table
    peaks = fit.predictive(X={"year": 2000}).pdf([1, 5, 9])
    assert peaks[1] < 0.02 * peaks[[0, 2]].min()
    assert fit.predict_proba([1, 9], X=2000).idxmax(axis=1).nunique() == 2
    predictive = fit.predictive(X=X)
    assert predictive.logpdf(y[::-1]) == pytest.approx(predictive.logpdf(y)[::-1])


@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e20, 1e8)])
def test_the_default_does_not_depend_on_units_or_offsets(unit, offset):
    y, X, _ = crossing_lines(9)

    def evidence(X):
        return eb.DPMixture.for_data(y, X=X, learn_base=False).log_evidence(y, X=X)

    assert_allclose(evidence(unit * (X + offset)), evidence(X), atol=1e-6)


def test_wild_values_do_not_set_the_defaults_scales():
    y, X, _ = crossing_lines()
    X = X.assign(rare=1.0 * (X.index == 3))
    usual = eb.DPMixture.for_data(y, X=X).base
    wild = eb.DPMixture.for_data(y.replace(y.max(), 1.2e9), X=X.replace(X["year"].max(), 1e9)).base
    assert_allclose(family_of(wild).root, family_of(usual).root, rtol=0.02)
    assert_allclose(wild.rate, usual.rate, rtol=0.02)


def test_calibration_passes_the_sampler():
    """A right sampler fails with a chance of at most 0.01."""
    base = eb.LinearRegression(mean=0, kappa=0.3, shape=2, rate=0.5)
    prior, X = eb.DPMixture(concentration=1, base=base, learn_base=True), np.linspace(-1, 2, 12)

    def fit(y, X, random_seed):
        lengths = {"chains": 2, "cores": 1, "draws": 300, "tune": 50, "thin": 4}
        return eb.fit_mixture(y, prior, X=X, random_seed=random_seed, progressbar=False, **lengths)

    report = eb.calibrate(prior, 12, fit, X=X, simulations=60, random_seed=1, progressbar=False)
    assert report.verdict == "pass"


def test_a_fit_keeps_its_covariates_when_saved(tmp_path):
    (y, X, _), fit = crossing_lines(), crossing_fit()
    fit.save(tmp_path / "fit.nc")
    opened = eb.MixtureFit.load(tmp_path / "fit.nc")
    assert opened.prior == fit.prior
    assert_allclose(opened.predictive(X=X).logpdf(y), fit.predictive(X=X).logpdf(y), rtol=1e-9)
    assert_allclose(opened.row_summary(), fit.row_summary(), rtol=1e-9)
    assert_allclose(opened.idata["constant_data"]["X"].sel(covariate="year"), X["year"])
    assert np.array_equal(opened.extend(10).label_draws(), fit.extend(10).label_draws())


def test_draws_of_the_density_average_to_the_predictive():
    """Right draws fail with a chance of about 1e-4."""
    schools = eb.datasets.eight_schools()
    pooled = eb.fit_mixture(schools["effect"], se=schools["se"], random_seed=1)
    for fit, row in ((crossing_fit(), {"X": {"year": 2002}}), (pooled, {"se": 5})):
        predictive = fit.predictive(**row)
        chances = fit.functional(lambda density: density.sf(7), draws=400, random_seed=1, **row)
        densities = fit.density_draws([7], draws=400, random_seed=1, **row)
        expected = [predictive.sf(7), predictive.pdf(7)]
        assert largest_z(np.column_stack([chances, densities]), expected) < Z_LIMIT


def test_se_stands_in_for_noise_sd():
    _, y, row_data = case("NormalMean with se")
    known, open_ = (
        eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=2, noise_sd=noise))
        for noise in (0.5, None)
    )
    assert known.log_evidence(y, **row_data) == open_.log_evidence(y, **row_data)
    first, second = known.update(y), open_.update(y, se=0.5)
    for se in (0, 2):
        assert_allclose(first.predictive(se=se).pdf(y), second.predictive(se=se).pdf(y))
    assert_allclose(second.predictive(se=2).var(), second.predictive(se=0).var() + 4)


def test_a_mixture_of_lines_predicts_better_than_one():
    y, X, _ = crossing_lines()

    def mixture(y, X, random_seed):
        assert list(X) == ["year"]
        return eb.fit_mixture(y, X=X, draws=300, random_seed=random_seed)

    models = {"line": eb.LinearRegression.flat(), "mixture": mixture}
    table = eb.compare_densities(y, models, X=X[::-1], folds=2, random_seed=1)
    assert table.loc["line", "difference"] < -0.7


@each_base
def test_the_pymc_model_agrees_with_the_exact_posterior(name):
    """A right model and step fail with a chance of at most 0.01."""
    prior, y, row_data = case(name)
    with eb.dp_mixture_model(y, prior, truncation=16, **row_data) as model:
        options = {"chains": 2, "cores": 1, "tune": 20, "progressbar": False, "random_seed": 1}
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            idata = pm.sample(500, step=eb.MixtureGibbs(model), **options)
    fit = eb.mixture_from_pymc(idata, model, random_seed=1)
    assert eb.check(fit, prior.update(y, **row_data)).verdict == "pass"
