"""A right sampler fails each calibration here with a chance of at most 1e-3."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import exactbayes as eb
from conjugate_cases import CASES

calibrate = partial(eb.calibrate, false_alarm=1e-3, random_seed=1)

MEAN = eb.NormalMean(mean=1, sd=2, noise_sd=3)
BOTH = eb.NormalGamma(mean=1, kappa=0.5, shape=3, rate=2)


def exact(y, prior, random_seed, **row_data):
    return prior.update(y, **row_data).draw(50, 2, random_seed)


def distorted(distort):
    """A sampler of the mean whose standard Normal draws pass through ``distort``."""

    def fit(y, random_seed):
        posterior, rng = MEAN.update(y), np.random.default_rng(random_seed)
        return {"mu": posterior.mean + posterior.sd * distort(rng.standard_normal((2, 100)))}

    return fit


right = distorted(np.positive)


@pytest.fixture(scope="module")
def passed():
    return calibrate(BOTH, 10, exact, simulations=60)


@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_exact_draws_of_every_family_pass(case):
    report = calibrate(case.prior, 6, exact, simulations=50, **case.row_data)
    report.assert_passed()
    assert report.table.index[-1] == "log_likelihood"


@pytest.mark.parametrize("df", [4, eb.Gamma(shape=4, rate=0.5)], ids=["known", "unknown"])
def test_a_student_ts_log_prior_passes_draws_of_the_prior_and_its_likelihood_does_not(df):
    def from_the_prior(y, random_seed):
        drawn = BOTH.draw(30, 2, random_seed)["posterior"].to_dataset()
        return {**drawn, "df": np.random.default_rng([random_seed, 1]).gamma(4, 2, (2, 30))}

    report = calibrate(eb.StudentT(df=df, base=BOTH), 10, from_the_prior, simulations=20)
    assert report.table["p_value"]["log_prior"] > 1e-3
    assert report.table["verdict"]["log_likelihood"] == "fail"


@pytest.mark.slow
def test_labels_and_cells_pass_even_where_a_chance_is_tiny_or_zero():
    named = eb.DirichletCategorical(concentration={"a/b": 1e-3, "$c$": 2, "never": 0, "d": 1})
    report = calibrate(named, 8, exact, simulations=50)
    report.assert_passed()
    assert len(report.idata["prior_sbc"].data_vars) == 6

    def on_cells(y, prior, edges, random_seed):
        return prior.update(y).on_cells(edges).draw(50, 2, random_seed)

    process = eb.DirichletProcess(concentration=2, base=stats.norm(1, 2))
    report = calibrate(process, 8, on_cells, simulations=50, edges=[-12, 0.5])
    report.assert_passed()
    assert report.table.index[1] == "p[(-12, 0.5]]"


def test_a_mean_drawn_apart_from_its_precision_fails_on_the_log_prior():
    """With so strong a prior, one row's likelihood hardly sees the link."""
    prior = eb.NormalGamma(mean=0, kappa=100, shape=0.3, rate=1)

    def apart(y, random_seed):
        drawn = exact(y, prior, random_seed)["posterior"]
        return {"mu": drawn["mu"].values[::-1], "precision": drawn["precision"].values}

    verdicts = calibrate(prior, 1, apart).table["verdict"]
    assert verdicts[["mu", "precision", "log_prior"]].tolist() == ["pass", "pass", "fail"]


@pytest.mark.slow
def test_a_number_of_clusters_drawn_apart_from_the_concentration_fails_on_the_log_prior():
    """Draws from the prior have the right ranks in all but the likelihood, which a dict lacks."""
    prior = eb.DPMixture(concentration=eb.Gamma(shape=1, rate=0.2), base=MEAN)

    def fit(y, random_seed, order=1):
        rng = np.random.default_rng(random_seed)
        alpha = rng.exponential(5, (2, 30, 1))
        opens = rng.random((2, 30, len(y))) < alpha / (alpha + np.arange(len(y)))
        return {"concentration": alpha[..., 0], "n_clusters": opens.sum(axis=-1)[::order]}

    calibrate(prior, 20, fit, simulations=50).assert_passed()
    table = calibrate(prior, 20, partial(fit, order=-1), simulations=50).table
    assert table.index[table["verdict"] == "fail"].tolist() == ["log_prior[n_clusters]"]


def test_a_sampler_that_ignores_the_data_fails_on_the_log_likelihood_alone():
    report = calibrate(BOTH, 10, lambda y, random_seed: BOTH.draw(50, 2, random_seed))
    assert report.verdict == "fail"
    verdicts = {"mu": "pass", "precision": "pass", "log_prior": "pass", "log_likelihood": "fail"}
    assert report.table["verdict"].to_dict() == verdicts
    assert report.findings[0].startswith("log_likelihood: the draws are too low")


@pytest.mark.parametrize(
    ("distort", "fault"),
    [
        (lambda z: 0.7 * z, "too narrow"),
        (lambda z: 1.5 * z, "too wide"),
        (lambda z: z + 0.5, "too high"),
        (lambda z: z - 0.5, "too low"),
    ],
)
def test_a_distorted_sampler_fails_and_the_report_says_how(distort, fault):
    report = calibrate(MEAN, 10, distorted(distort))
    assert report.verdict == "fail"
    assert f"mu: the draws are {fault} (" in repr(report)


@pytest.mark.slow
def test_draws_that_repeat_are_thinned_and_too_few_are_inconclusive():
    sticky = calibrate(MEAN, 10, distorted(lambda z: np.repeat(z[:, :30], 20, axis=1)))
    sticky.assert_passed()
    assert 30 < sticky.table.loc["mu", "ess"] < 80

    stuck = distorted(lambda z: np.repeat(z[:, :4], 100, axis=1))
    report = calibrate(MEAN, 10, stuck, simulations=50)
    assert report.verdict == "inconclusive"
    assert "fewer than 20 effective draws" in report.findings[0]
    assert calibrate(MEAN, 10, right, simulations=20).verdict == "inconclusive"


def test_sigma_stands_in_for_the_precision_and_a_missing_unknown_withholds_the_pass():
    def keeping(*names, **options):
        def fit(y, random_seed):
            return exact(y, BOTH, random_seed)["posterior"].to_dataset()[list(names)]

        return calibrate(BOTH, 10, fit, simulations=50, **options)

    report = keeping("mu", "sigma")
    report.assert_passed()
    assert report.table.index.tolist() == ["mu", "sigma", "log_prior", "log_likelihood"]
    report = keeping("mu")
    assert report.verdict == "inconclusive"
    assert "not ranked: precision." in report.findings[0]
    report = keeping("mu", var_names=["mu"])
    report.assert_passed()
    assert "a sampler that ignores the data could pass" in repr(report)


@pytest.mark.slow
def test_arviz_plots_the_ranks(passed):
    assert passed.ranks.shape == (60, 4)
    plot = az.plot_ecdf_pit(passed.idata)
    assert list(plot.data.data_vars) == ["mu", "precision", "log_prior", "log_likelihood"]
    np.testing.assert_array_equal(plot.data["mu"].squeeze(), passed.ranks["mu"])
    assert all(ax.lines for ax in plt.gcf().axes)
    plt.close()


@pytest.mark.parametrize("progressbar", [True, False])
def test_it_shows_progress_on_a_terminal(progressbar, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    calibrate(MEAN, 3, right, simulations=3, progressbar=progressbar)
    assert ("Calibrating" in capsys.readouterr().err) == progressbar


@pytest.fixture(params=["threads", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("dask_executor")
    else:
        with ThreadPoolExecutor(3) as pool:
            yield pool


@pytest.mark.slow
def test_one_seed_gives_one_report_anywhere_with_each_failure_and_its_seed(executor):
    def fragile(y, prior, random_seed):
        if y.mean() > 4:
            raise ArithmeticError(f"mean {y.mean()}")
        return prior.update(y).draw(50, 2, random_seed)

    here, there = (
        calibrate(MEAN, 5, fragile, simulations=70, executor=e) for e in (None, executor)
    )
    pd.testing.assert_frame_equal(here.ranks, there.ranks, check_exact=True)
    assert repr(here) == repr(there)
    assert len(there.ranks) + len(there.failures) == 70
    assert there.verdict != "pass"
    assert f"with seed {there.failures[0].seed}, ArithmeticError" in there.findings[0]
    for failure in there.failures:
        y = MEAN.simulate(5, random_seed=failure.seed)[1]
        assert failure.error == f"ArithmeticError: mean {y.mean()}"
        assert "in fragile" in failure.traceback


def test_another_seed_gives_other_ranks(passed):
    assert not passed.ranks.equals(calibrate(BOTH, 10, exact, simulations=60, random_seed=2).ranks)


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"theta": np.ones((2, 9))}, "nothing to rank: the draws hold ['theta']"),
        ({"mu": np.ones((2, 9, 3))}, "mu has shape (2, 9, 3), but (chain, draw) is needed"),
        ({"mu": np.full((2, 9), np.nan)}, "mu has missing or infinite values"),
        (None, "must be a DataTree"),
    ],
)
def test_a_fit_that_never_works_is_given_up_early(draws, message):
    calls = []
    with pytest.raises(RuntimeError, match=re.escape(message)):
        calibrate(MEAN, 5, lambda y: calls.append(y) or draws)
    assert len(calls) == 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: calibrate(stats.norm(), 5, right), "one of the package's priors"),
        (lambda: calibrate(eb.NormalGamma.flat(), 5, exact), "improper"),
        (lambda: calibrate(MEAN, 0, right), "n_obs"),
        (lambda: calibrate(MEAN, 5, right, simulations=0.5), "simulations"),
        (lambda: calibrate(MEAN, 5, MEAN), "fit must be a factory"),
        (lambda: calibrate(MEAN, 5, lambda y, z: None), "missing a required argument: 'z'"),
        (lambda: calibrate(MEAN, 5, right, trials=3), "no keyword 'trials'"),
        (lambda: calibrate(eb.DirichletProcess.for_data([0, 1]), 5, right), "needs edges="),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
