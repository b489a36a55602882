"""Known groups of several kinds, through ``partition``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import exactbayes as eb
from exactbayes.mixture.answers.groups import choice, finite

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning"),
]

HALVES = np.arange(200) % 2


def fitted(y, **options):
    return eb.fit_mixture(y, chains=2, draws=100, thin=1, tune=100, random_seed=1, **options)


def test_told_half_moons_are_each_followed_along_their_length():
    y, truth = make_moons(300, noise=0.07, random_state=1)
    assert adjusted_rand_score(truth, fitted(y).partition(n_clusters=2).labels) == 1


def test_skewed_groups_take_many_clusters_and_are_three(rng):
    truth = np.arange(300) % 3
    fit = fitted(rng.exponential(size=(300, 6)) + 6 * np.eye(6)[truth])
    assert fit.n_clusters().mean() > 6
    for count in (None, 3):
        assert adjusted_rand_score(truth, fit.partition(n_clusters=count).labels) > 0.95


def test_uncertainty_and_new_rows_follow_bayes_rule_for_overlapping_groups(rng):
    truth = np.arange(2000) % 2
    y = rng.normal(size=(2000, 2)) + np.outer(truth, [3.5, 0])
    fit = fitted(y)
    partition = fit.partition()
    assert len(partition.table) == 2
    upper = partition.table["mean[0]"].idxmax()
    of_upper = special.expit(3.5 * (y[:, 0] - 1.75))
    wanted = np.where(partition.labels == upper, 1 - of_upper, of_upper)
    # The border's place has an sd of about 0.04, which moves the mean chance by 0.003.
    assert np.abs(partition.uncertainty - wanted).mean() < 0.012
    assert np.abs(fit.predict_proba(y)[upper] - of_upper).mean() < 0.012
    assert wanted.mean() > 2 * 0.012  # so that no uncertainty at all would fail


def test_modes_that_predict_alike_leave_the_rows_in_doubt(rng, monkeypatch):
    """By symmetry, the four corners of a square make two groups in more than one way."""
    corner = rng.normal(size=(40, 2)) + 6
    y = np.vstack([corner, corner[:, ::-1] * [-1, 1], -corner, corner[:, ::-1] * [1, -1]])
    fit = fitted(y)
    assert fit.partition(n_clusters=2).uncertainty.mean() > 0.1
    fit._consensus.clear()
    monkeypatch.setattr(finite, "chain_weights", lambda scores, _: np.eye(scores.shape[1])[0])
    assert fit.partition(n_clusters=2).uncertainty.mean() < 0.01


def test_wild_rows_are_a_group_only_if_the_number_is_free(rng):
    y = rng.normal(size=(200, 2)) + 8 * HALVES[:, None]
    fit = fitted(np.vstack([y, 500 + rng.normal(size=(4, 2))]))
    told = fit.partition(n_clusters=2)
    assert adjusted_rand_score(HALVES, told.labels[:200]) == 1
    assert told.uncertainty[200:].min() > 0.999
    assert fit.predict_proba([[500, 500]], n_clusters=2).idxmax(axis=1).item() == "none"
    assert fit.partition().table["size"].tolist() == [100, 100, 4]
    assert fit.predict_proba([[500, 500]]).idxmax(axis=1).item() == 2


def test_one_normal_group_is_cut_only_if_told(rng):
    fit = fitted(rng.normal(size=(40, 2)))
    assert len(fit.partition().table) == 1
    for count in (2, 5, 40):
        sizes = fit.partition(n_clusters=count).table["size"]
        assert len(sizes) == count
        assert sizes.is_monotonic_decreasing


def test_a_fit_has_one_answer_in_any_units_and_once_saved(rng, tmp_path):
    y = pd.DataFrame(rng.normal(size=(200, 2)) + 2.5 * HALVES[:, None])
    fit = fitted(y)
    fit.save(tmp_path / "fit.nc")
    for other in (eb.MixtureFit.load(tmp_path / "fit.nc"), fitted(y * [2.0**-30, 2.0**30])):
        for count in (3, None):
            ours, theirs = (each.partition(n_clusters=count) for each in (fit, other))
            assert_array_equal(ours.labels, theirs.labels)
            assert_allclose(ours.uncertainty, theirs.uncertainty, atol=1e-6)


def test_rows_outside_the_sample_are_labelled_too(rng, monkeypatch):
    monkeypatch.setattr(choice, "_MOST_ROWS", 60)
    truth = np.arange(600) % 2
    partition = fitted(rng.normal(size=(600, 2)) + 7 * truth[:, None]).partition(n_clusters=2)
    assert adjusted_rand_score(truth, partition.labels) == 1


def test_islands_are_labelled_by_their_densities_if_few_draws_keep_labels(rng, monkeypatch):
    monkeypatch.setattr("exactbayes.mixture.draws._LABELS", 4000)
    partition = fitted(rng.normal(size=(200, 2)) + 8 * HALVES[:, None]).partition()
    assert adjusted_rand_score(HALVES, partition.labels) == 1
    assert 0 < partition.uncertainty.min() < partition.uncertainty.median() < 0.01


def test_counts_and_regressions_are_grouped_as_their_true_model_groups_them(rng):
    counts, x = rng.poisson(5 + 15 * HALVES), rng.uniform(-3, 3, 200)
    y = 2 * x * (2 * HALVES - 1) + 0.3 * rng.normal(size=200)
    for fit, best in [
        (fitted(counts, exposure=1), stats.poisson.pmf(counts, 20) > stats.poisson.pmf(counts, 5)),
        (fitted(y, X=x), x * y > 0),
    ]:
        partition = fit.partition(n_clusters=2)
        sure = partition.uncertainty < 0.1
        assert sure.mean() > 0.8
        assert adjusted_rand_score(best[sure], partition.labels[sure]) == 1
