from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import exactbayes as eb

compare = partial(eb.compare_densities, random_seed=1)
SPIKE = {"smooth": eb.KernelDensity, "spike": partial(eb.KernelDensity, bandwidth=1e-3)}


def test_leave_one_out_scores_match_ratios_of_evidence(rng):
    y = rng.normal(size=12)
    priors = {
        "far": eb.NormalMean(mean=4, sd=0.5, noise_sd=1),
        "near": eb.NormalGamma(mean=0.3, kappa=0.5, shape=2, rate=3),
    }
    far, near = (
        np.array([prior.log_evidence(y) - prior.log_evidence(np.delete(y, i)) for i in range(12)])
        for prior in priors.values()
    )
    table = compare(y, {"far": priors["far"].update, "near": priors["near"]}, folds=12)
    assert list(table.index) == ["near", "far"]
    expected = [
        [near.mean(), stats.sem(near), 0, 0, 0],
        [far.mean(), stats.sem(far), (far - near).mean(), stats.sem(far - near), 0],
    ]
    np.testing.assert_allclose(table, expected, rtol=1e-10)


def test_models_share_folds_that_hold_out_each_row_once_and_keep_its_labels(rng):
    y, seen = pd.Series(rng.normal(size=23), np.arange(23) * 10, name="size"), []

    def spy(training):
        pd.testing.assert_series_equal(training, y.loc[training.index])
        seen.append(y.index.difference(training.index).tolist())
        return stats.norm()

    compare(y, {"a": spy, "b": spy}, folds=4)
    assert seen[:4] == seen[4:]
    assert sorted(np.concatenate(seen[:4])) == list(y.index)
    assert sorted(map(len, seen[:4])) == [5, 6, 6, 6]


@pytest.mark.parametrize("columns", ["waiting", ["eruptions", "waiting"]])
def test_one_normal_gets_one_score_from_any_library(columns):
    models = {
        "estimator": GaussianMixture(reg_covar=0),
        "fitted": lambda y: GaussianMixture(reg_covar=0).fit(pd.DataFrame(y).iloc[:, ::-1]),
        "scipy": lambda y: stats.multivariate_normal(y.mean(), np.cov(y.T, ddof=0)),
    }
    np.testing.assert_allclose(
        compare(eb.datasets.faithful()[columns], models).difference, 0, atol=1e-9
    )


def test_one_kernel_estimate_gets_one_score_whatever_its_columns_order():
    def reversed_like_scipy(y):
        return eb.KernelDensity(y.iloc[:, ::-1], stats.gaussian_kde(y.T).covariance[::-1, ::-1])

    models = {"scipy": lambda y: stats.gaussian_kde(y.T), "ours": reversed_like_scipy}
    np.testing.assert_allclose(compare(eb.datasets.faithful(), models).difference, 0, atol=1e-9)


@pytest.mark.parametrize("kind", ["ratings", "one stray", "repeats", "few", "repeated pairs"])
def test_a_spike_on_ties_wins_only_if_ties_are_not_allowed_for(kind, rng):
    ratings = rng.integers(1, 8, 300)
    y = {
        "ratings": ratings,
        "one stray": np.append(ratings, 3.001),
        "repeats": np.repeat(rng.normal(size=40), 10),
        "few": np.repeat(rng.normal(size=15), 6),
        "repeated pairs": np.repeat(rng.normal(size=(40, 2)), 10, axis=0),
    }[kind]
    assert compare(y, SPIKE).index[0] == "smooth"
    assert compare(y, SPIKE, resolution=0).index[0] == "spike"


def test_a_heap_of_zeros_draws_a_warning_and_does_not_blur_the_other_rows(rng):
    y, fixed = np.append(np.zeros(120), rng.normal(100, 1, 80)), stats.norm(50, 5)
    with pytest.warns(eb.DataWarning, match="120 rows of y are exactly 0.*pass resolution"):
        table = compare(y, {"fixed": lambda y: fixed})
    assert table.log_score.item() == pytest.approx(fixed.logpdf(y).mean(), rel=1e-4)
    assert compare(y, SPIKE, resolution=1).index[0] == "smooth"


def test_repeats_of_a_row_do_not_shrink_the_standard_error(rng):
    y, models = rng.normal(size=(40, 2)), {"fixed": lambda y: stats.multivariate_normal([0, 0])}
    repeated = compare(np.repeat(y, 10, axis=0), models, resolution=1e-9)
    np.testing.assert_allclose(repeated, compare(y, models), rtol=1e-7)


def test_jitter_does_not_push_rows_out_of_bounds(rng):
    table = compare(rng.poisson(1, 100), {"kde": partial(eb.KernelDensity, bounds=(0, None))})
    assert np.isfinite(table.log_score).all()


@pytest.mark.filterwarnings("ignore:.*may rank the models")
def test_a_row_with_no_density_is_counted_and_ranks_its_model_last():
    models = {"box": partial(eb.KernelDensity, kernel="box"), "gaussian": eb.KernelDensity}
    table = compare([*np.linspace(0, 1, 30), 9], models)
    assert table.impossible.to_dict() == {"gaussian": 0, "box": 1}
    assert table.log_score.iloc[1] == table.difference.iloc[1] == -np.inf


def test_counts_are_scored_as_they_are_but_never_against_a_density():
    y, prior = np.array([0, 1, 1, 2, 2, 3, 5]), eb.GammaPoisson(shape=2, rate=0.5)
    scores = [prior.log_evidence(y) - prior.log_evidence(np.delete(y, i)) for i in range(7)]
    assert compare(y, {"poisson": prior}, folds=7).log_score.item() == pytest.approx(
        np.mean(scores)
    )
    with pytest.raises(ValueError, match="'poisson' gives probabilities of counts, and 'kde'"):
        compare(y, {"poisson": prior, "kde": eb.KernelDensity})


@pytest.mark.parametrize(
    ("prior", "fact"),
    [(eb.GammaPoisson(shape=2, rate=0.5), "exposure"), (eb.BetaBinomial(a=2, b=3), "trials")],
)
def test_facts_about_rows_follow_them_into_the_folds(prior, fact):
    y, sizes = np.array([0, 1, 4, 2, 9, 3]), np.array([2, 8, 5, 3, 12, 20])
    rests = [prior.log_evidence(np.delete(y, i), **{fact: np.delete(sizes, i)}) for i in range(6)]
    expected = prior.log_evidence(y, **{fact: sizes}) - np.mean(rests)
    table = compare(y, {"prior": prior, "function": prior.update}, folds=6, **{fact: sizes})
    np.testing.assert_allclose(table.log_score, expected, rtol=1e-10)


@pytest.mark.parametrize("model", [eb.KNNDensity, IsolationForest(n_estimators=2)])
def test_an_unnormalised_estimate_is_refused_with_the_reason(model):
    with pytest.raises(ValueError, match="'it' is not normalised: it does not integrate to one"):
        compare(eb.datasets.galaxies(), {"kde": eb.KernelDensity, "it": model})


def test_a_function_gets_a_seed_and_no_bar_unless_it_has_its_own_seed():
    calls = []

    def model(y, random_seed=None, progressbar=True):
        calls.append((random_seed, progressbar))
        return stats.norm()

    compare([1, 2, 3], {"free": model, "seeded": partial(model, random_seed=7)}, folds=3)
    seeds, bars = zip(*calls, strict=True)
    assert len({*seeds[:3]} - {None}) == 3
    assert seeds[3:] == (7, 7, 7)
    assert not any(bars)


@pytest.mark.slow
def test_one_seed_gives_one_table_here_on_threads_and_on_dask(dask_executor):
    def noisy(y, random_seed):
        return stats.norm(y.mean() + np.random.default_rng(random_seed).normal(), y.std())

    y = eb.datasets.faithful()["waiting"]
    models = {"kde": eb.KernelDensity, "noisy": noisy, "sklearn": GaussianMixture(3)}
    here = compare(y, models)
    with ThreadPoolExecutor(2) as threads:
        for executor in threads, dask_executor:
            there = compare(y, models, executor=executor)
            pd.testing.assert_frame_equal(there, here, check_exact=True)
    assert not here.equals(compare(y, models, random_seed=2))


@pytest.mark.slow
def test_a_fit_that_raises_on_dask_is_reported_with_its_fold_and_seed(dask_executor):
    def fragile(y, random_seed):
        if 3 not in y:
            raise LookupError(f"given {random_seed}")
        return stats.norm()

    report = r"1 of 5 runs failed:\n  'fragile' on fold \d, with seed (\d+), LookupError: given \1"
    with pytest.raises(RuntimeError, match=report):
        compare([1, 2, 3, 4, 5], {"fragile": fragile}, executor=dask_executor)


@pytest.mark.parametrize(
    ("models", "options", "error", "message"),
    [
        ({}, {}, TypeError, "at least one"),
        ({"m": eb.KernelDensity([0], 1)}, {}, TypeError, "'m' is a KernelDensity.*Pass a function"),
        ({"m": np.mean}, {}, RuntimeError, "none of predictive"),
        ({"m": lambda y: stats.norm(0, -1)}, {}, RuntimeError, "got the score nan"),
        ({"m": lambda y: stats.norm([0, 1])}, {}, RuntimeError, r"scores of shape \(2,\)"),
        ({"m": make_pipeline(StandardScaler(), GaussianMixture())}, {}, RuntimeError, "units"),
        (SPIKE, {"folds": 1}, ValueError, "folds must be"),
        (SPIKE, {"folds": 6}, ValueError, "only 5 row"),
        (SPIKE, {"resolution": -1}, ValueError, "resolution must not be negative"),
    ],
)
def test_what_cannot_be_scored_is_refused(models, options, error, message):
    with pytest.raises(error, match=message):
        compare([1, 2, 3, 4, 5], models, **options)


@pytest.mark.slow
class TestMixtures:
    y = np.array([-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78])
    base = eb.NormalGamma(mean=0.2, kappa=0.1, shape=2, rate=0.2)

    def prior(self, concentration):
        return eb.DPMixture(concentration=concentration, base=self.base)

    def test_the_exact_posteriors_scores_match_ratios_of_evidence(self):
        evidence = self.prior(0.7).log_evidence
        expected = evidence(self.y) - np.mean([evidence(np.delete(self.y, i)) for i in range(9)])
        table = compare(self.y, {"exact": self.prior(0.7)}, folds=9)
        assert table.log_score.item() == pytest.approx(expected, rel=1e-10)

    def test_fits_score_as_the_exact_posterior_does_and_not_as_another(self):
        # Each copy gets seeds of its own, so their spread is the Monte Carlo error.
        fits = dict.fromkeys(range(8), partial(eb.fit_mixture, prior=self.prior(0.7)))
        exact = {"right": self.prior(0.7), "wrong": self.prior(0.9)}
        scores = compare(self.y, fits | exact, folds=2).log_score
        right, wrong = (stats.ttest_1samp(scores.drop(exact), scores[name]) for name in exact)
        false_alarm = 1e-4
        assert wrong.pvalue < false_alarm < right.pvalue

    def test_a_default_fit_to_rounded_groups_beats_one_normal_on_threads_too(self):
        y = eb.datasets.faithful()["waiting"][:100]
        models = {"normal": eb.NormalGamma.flat(), "dp": eb.fit_mixture}
        here = compare(y, models, folds=2)
        assert here.index[0] == "dp"
        with ThreadPoolExecutor(2) as threads:
            assert compare(y, models, folds=2, executor=threads).equals(here)


def test_a_spike_gains_nothing_from_near_copies(rng):
    y = rng.normal(size=300)
    scores = compare(np.append(y, y.astype(np.float32)), SPIKE).log_score
    assert scores["smooth"] == pytest.approx(stats.norm.logpdf(y).mean(), abs=0.05)
    assert scores["spike"] < -10
    twice = {"spike": partial(eb.KernelDensity, bandwidth=1e-5)}
    as_they_are = compare(np.append(y[:15], y[:15] + 1e-9), twice, folds=30, resolution=0)
    assert as_they_are.log_score["spike"] == pytest.approx(
        stats.norm.logpdf(0, 0, 1e-5) - np.log(29)
    )


def test_a_wild_row_that_decides_the_ranking_is_named(rng):
    y, models = rng.normal(size=100), {"normal": lambda y: stats.norm(), "t": lambda y: stats.t(1)}
    assert compare(y, models).index[0] == "normal"
    with pytest.warns(eb.DataWarning, match="The value 500 in y .* may rank the models"):
        assert compare([*y, 500], models).index[0] == "t"


@pytest.mark.slow
def test_a_short_run_in_another_process_is_reported_here(dask_executor):
    models = {"short": partial(eb.fit_mixture, draws=5, tune=5), "kernel": eb.KernelDensity}
    with pytest.warns(eb.ConvergenceWarning, match="'short' did not converge on 2 of the folds"):
        compare(eb.datasets.galaxies(), models, folds=2, executor=dask_executor)
