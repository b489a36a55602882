import _thread
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import exactbayes as eb
from exactbayes.mixture import draws as draws_module
from mixture_cases import GALAXY_PRIOR, Z_LIMIT, case, largest_z, prior_of, standardised

GALAXIES = standardised(eb.datasets.galaxies())
short_runs = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")


def quick(y, prior=None, **options):
    return eb.fit_mixture(
        y, prior, **{"draws": 60, "tune": 40, "thin": 1, "random_seed": 1} | options
    )


@short_runs
def test_one_seed_gives_the_same_draws_on_any_cores():
    one, three = (eb.fit_mixture(GALAXIES, draws=50, cores=c, random_seed=7) for c in (1, 3))
    assert one.idata.equals(three.idata)
    assert_array_equal(one.label_draws(), three.label_draws())
    assert not one.idata.equals(quick(GALAXIES, draws=50, random_seed=8).idata)
    assert not np.array_equal(*one.label_draws()[:2])


@short_runs
def test_ctrl_c_stops_the_chains():
    quick(GALAXIES, GALAXY_PRIOR)
    threads = threading.active_count()
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        eb.fit_mixture(GALAXIES, GALAXY_PRIOR, tune=0, thin=10**9)  # days of work
    time.sleep(0.05)
    assert threading.active_count() <= threads


def test_a_short_run_warns_and_says_what_to_do():
    with pytest.warns(eb.ConvergenceWarning, match="effective draws.*fit.extend") as caught:
        fit = quick(GALAXIES)
    assert caught[0].filename == __file__
    assert "Not converged" in repr(fit)


@pytest.mark.slow
def test_default_run_converges_and_finds_the_species():
    iris = eb.datasets.iris()
    fit = eb.fit_mixture(iris.drop(columns="species"), random_seed=1)
    assert fit.diagnostics["ess"].min() >= 400
    assert fit.diagnostics["r_hat"].max() <= 1.01
    assert adjusted_rand_score(iris["species"], fit.partition().labels) >= 0.8


@short_runs
@pytest.mark.parametrize("family", [eb.NormalInverseWishart, eb.DiagonalNormalGamma])
@pytest.mark.slow
def test_two_groups_in_twenty_dimensions_from_one_cluster(family, rng):
    groups = np.arange(200) % 2
    y = rng.normal(size=(200, 20)) + 3 * groups[:, None]
    fit = eb.fit_mixture(
        y, eb.DPMixture.for_data(y, base=family), chains=1, draws=100, random_seed=1
    )
    assert adjusted_rand_score(groups, fit.partition().labels) > 0.95


@short_runs
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), ([1, 1e9], 0), (1, 1e8)])
@pytest.mark.slow
def test_units_and_offsets_do_not_matter(factor, shift):
    y = eb.datasets.faithful()[:60]
    plain, moved = quick(y), quick(y * factor + shift)
    assert_array_equal(moved.label_draws(), plain.label_draws())
    densities = moved.predictive().pdf(y * factor + shift) * np.prod(np.ones(2) * factor)
    assert_allclose(densities, plain.predictive().pdf(y), rtol=1e-4)


@short_runs
def test_containers_do_not_matter_and_are_not_held():
    y = np.array([1, 2, 4, 8, 9, 15, 16.0])
    fit = quick(y, GALAXY_PRIOR)
    for same in (y.astype(int).tolist(), y[:, None], pd.Series(y, dtype="Int64"), y.astype("f4")):
        assert_array_equal(quick(same, GALAXY_PRIOR).label_draws(), fit.label_draws())
    y[:] = 0
    assert fit.idata["observed_data"]["y"].values[-1] == 16


@pytest.mark.parametrize("y", [[0.3], [-0.100865] * 5])
def test_one_row_or_only_ties_work_with_a_prior(y):
    fit = eb.fit_mixture(y, GALAXY_PRIOR, random_seed=1)
    exact = GALAXY_PRIOR.update(y).n_clusters().mean()
    assert largest_z(fit.idata["posterior"]["n_clusters"].values[..., None], exact) < Z_LIMIT
    assert fit.partition().labels.tolist() == [0] * len(y)
    assert np.isfinite(fit.predictive().logpdf(0.0))


@short_runs
@pytest.mark.slow
def test_ties_do_not_collapse_in_a_long_chain(rng):
    y = np.round(rng.normal(size=300), 1)
    fit = quick(y, draws=500, thin=20, chains=1)
    on_grid, between = fit.predictive().pdf([[0.0], [0.05]])
    assert on_grid == pytest.approx(between, rel=0.05)
    assert on_grid == pytest.approx(stats.norm.pdf(0), rel=0.25)


@short_runs
@pytest.mark.slow
def test_a_measurement_with_few_values_warns(rng):
    y = pd.DataFrame({"mass": rng.normal(size=40), "year": rng.integers(2007, 2010, 40)})
    with pytest.warns(eb.DataWarning, match="only 3 different values in column 'year'"):
        quick(y, kinds="real")


@short_runs
def test_more_clusters_than_the_first_tables_hold(rng):
    prior = prior_of("NormalGamma", concentration=1e6)
    fit = quick(rng.normal(size=400), prior, draws=10, tune=5, chains=1)
    assert fit.n_clusters().mean() > 398


@short_runs
@pytest.mark.slow
def test_many_rows_keep_few_labels_unless_asked(monkeypatch, rng):
    monkeypatch.setattr(draws_module, "_LABELS", 100_000)
    groups = np.arange(5000) % 3
    y = 8 * groups + rng.normal(size=5000)
    fit = quick(y, chains=2, tune=None, draws=40)
    assert fit.label_draws().shape == (2, 10, 5000)
    partition = fit.partition()
    assert adjusted_rand_score(groups, partition.labels) > 0.99
    assert partition.uncertainty.between(0, 1).all()
    with pytest.raises(ValueError, match="keep_labels=True"):
        fit.loo()
    assert quick(y, chains=1, draws=30, keep_labels=True).label_draws().shape == (1, 30, 5000)


@short_runs
def test_similarity_refuses_many_rows(rng):
    with pytest.raises(ValueError, match="limit of 5,000 rows"):
        quick(rng.normal(size=5001), GALAXY_PRIOR, draws=2, tune=1, chains=1).similarity()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([], {"prior": GALAXY_PRIOR}, "no observations"),
        ([1, 2], {"prior": GALAXY_PRIOR.base}, "prior must be a mixture"),
        ([1, 0, 2], {"transform": "log"}, "positive data.*first is 0, at position 1"),
        ([1, 2], {"transform": "sqrt"}, "transform must be one of"),
        ([1, 2], {"prior": case("GammaPoisson")[0], "transform": "log"}, "must be None"),
        ([1, 2.5], {"prior": case("GammaPoisson")[0]}, r"2\.5 at position 1 is a fraction"),
        ([1, 12], {"trials": 9}, "above its trials"),
        ([1, 2], {"draws": 0}, "draws must be"),
        ([1, 2], {"n_init": 3}, "no keyword 'n_init'"),
        ([1, 2], {"keep_labels": True, "draws": 10**9}, "past the limit"),
        (np.ones((4, 2)), {"prior": GALAXY_PRIOR}, r"shape \(4, 2\)"),
    ],
)
def test_wrong_arguments_are_named(y, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eb.fit_mixture(y, **options)


@short_runs
@pytest.mark.parametrize(
    "prior",
    [
        prior_of("NormalGamma", "DP with Gamma", learn_base=True, resolution=0.3),
        prior_of("NormalGamma", "Pitman-Yor"),
        prior_of("GammaPoisson", "finite"),
    ],
    ids=lambda prior: type(prior).__name__,
)
@pytest.mark.slow
def test_calibration_passes(prior):
    options = {"simulations": 60, "false_alarm": 1e-3, "random_seed": 1, "progressbar": False}
    eb.calibrate(prior, 25, calibrated_fit(None), **options).assert_passed()


@short_runs
@pytest.mark.slow
def test_calibration_catches_a_wrong_prior():
    fit = calibrated_fit(prior_of("NormalGamma", concentration=5))
    report = eb.calibrate(prior_of("NormalGamma"), 25, fit, simulations=60, random_seed=1)
    assert report.table["verdict"]["n_clusters"] == "fail"


def calibrated_fit(planted):
    def fit(y, prior, random_seed, draws=150):
        options = {"draws": draws, "tune": 8, "thin": 8, "chains": 2, "cores": 1}
        return eb.fit_mixture(y, planted or prior, random_seed=random_seed, **options)

    return fit
