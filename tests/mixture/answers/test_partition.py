from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import exactbayes as eb
from exactbayes._core.observations import Observations
from exactbayes.mixture.answers.partition import _describe
from mixture_cases import GALAXY_PRIOR, case
from mixture_tiers import by_family
from seatings import seatings


def expected_loss(labels, drawn, loss):
    """From the definitions, pair by pair."""
    ours, theirs = np.equal.outer(labels, labels), drawn[:, :, None] == drawn[:, None]
    if loss == "binder":
        return np.mean(ours != theirs)
    return np.mean(np.log(ours.sum(-1) * theirs.sum(-1) / (ours & theirs).sum(-1) ** 2))


@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("family", by_family(["NormalMean", "NormalGamma", "BetaBinomial"]))
def test_no_partition_has_a_smaller_expected_loss(family, loss):
    prior, y, row_data = case(family)
    fit = eb.fit_mixture(y, prior, draws=300, random_seed=1, **row_data)
    drawn = fit.label_draws().reshape(-1, 6)
    least = min(expected_loss(labels, drawn, loss) for labels in seatings(6))
    found = fit.partition(loss).labels.to_numpy()
    assert expected_loss(found, drawn, loss) == pytest.approx(least, abs=1e-12)


@pytest.fixture(scope="module")
def groups():
    """Two tight groups, and one row halfway between them."""
    y = pd.Series([*np.linspace(-3.3, -2.7, 10), *np.linspace(2.7, 3.3, 15), 0.0], name="depth")
    y.index = pd.date_range("2020-01-01", periods=26)
    prior = eb.DPMixture(concentration=0.01, base=eb.NormalMean(mean=0, sd=5, noise_sd=1))
    return y, eb.fit_mixture(y, prior, random_seed=1)


@pytest.mark.slow
def test_labels_and_table_are_in_the_users_terms(groups):
    y, fit = groups
    partition = fit.partition()
    assert partition.labels.index.equals(y.index)
    assert partition.uncertainty.index.equals(y.index)
    assert partition.labels.tolist() == [1] * 10 + [0] * 16
    assert partition.table["size"].tolist() == [16, 10]
    assert_allclose(partition.table["mean[depth]"], y.groupby(partition.labels).mean())
    assert_allclose(partition.table["sd[depth]"], y.groupby(partition.labels).std())
    partition.labels[:] = 7
    assert fit.partition().labels.max() == 1


def chances_given_the_groups(fit, parts, x):
    base = fit.prior.base
    logs = [np.log(len(part)) + base.update(part).predictive().logpdf(x) for part in parts]
    return special.softmax([*logs, np.log(0.01) + base.predictive().logpdf(x)])


@pytest.mark.slow
def test_uncertainty_is_the_chance_of_belonging_elsewhere(groups):
    y, fit = groups
    uncertainty = fit.partition().uncertainty
    elsewhere = 1 - chances_given_the_groups(fit, [y[10:25], y[:10]], 0.0)[0]
    assert uncertainty.iloc[-1] == pytest.approx(elsewhere, abs=4 * np.sqrt(0.25 / 2000))
    assert uncertainty[:-1].max() < 0.01


@pytest.mark.slow
def test_new_points_get_a_column_a_cluster_and_one_for_none(groups):
    _, fit = groups
    chances = fit.predict_proba(pd.Series([3.0, -3.0, 40.0], list("abc")))
    assert chances.columns.tolist() == [0, 1, "none"]
    assert chances.idxmax(axis=1).to_dict() == {"a": 0, "b": 1, "c": "none"}
    assert_allclose(chances.sum(axis=1), 1)
    assert fit.predict_proba([]).shape == (0, 3)
    with pytest.raises(ValueError, match="position 1 of x is impossible"):
        fit.predict_proba([0, np.inf])


@pytest.mark.slow
def test_new_points_follow_bayes_rule_when_the_partition_is_sure(groups):
    y, fit = groups
    parts = [y[10:25] + 4, y[:10] - 4]
    sure = eb.fit_mixture(pd.concat(parts), replace(fit.prior, concentration=1e-9), random_seed=1)
    expected = chances_given_the_groups(fit, parts, 0.1)[:2]
    assert sure.predict_proba(0.1).iloc[0, 0] / sure.predict_proba(0.1).iloc[0, 1] == pytest.approx(
        expected[0] / expected[1]
    )


@pytest.mark.slow
def test_counts_have_their_rate_in_the_table():
    fit = eb.fit_mixture([1, 2, 0, 48, 95], trials=[50, 100, 20, 50, 100], random_seed=1)
    assert_allclose(fit.partition().table["rate"], [3 / 170, 143 / 150])
    assert fit.predict_proba([1, 19], trials=20).idxmax(axis=1).tolist() == [0, 1]


def test_an_unknown_loss_is_named():
    with pytest.raises(ValueError, match="loss must be one of 'vi', 'binder'"):
        eb.fit_mixture([0.0], GALAXY_PRIOR).partition("rand")


@pytest.fixture(scope="module")
def flowers():
    iris = eb.datasets.iris()
    y = iris.select_dtypes("number")
    return y, iris["species"], eb.fit_mixture(y, random_seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("count", [None, 1, 2, 3, 7])
def test_groups_and_their_chances_agree(flowers, count):
    y, _, fit = flowers
    partition, chances = fit.partition(n_clusters=count), fit.predict_proba(y, n_clusters=count)
    assert chances.columns.tolist() == [*range(count or 3), "none"]
    assert_allclose(chances.sum(axis=1), 1)
    own = chances.to_numpy()[np.arange(150), partition.labels]
    if (count or 3) <= 3:  # more groups than there are can be cut in many ways
        assert np.mean(own > 0.5) > 0.9
    assert np.abs(1 - own - partition.uncertainty).mean() < 0.05


@pytest.mark.slow
def test_the_default_finds_the_species_and_only_it_joins_fragments(flowers):
    y, species, fit = flowers
    assert pd.crosstab(fit.partition().labels, species).max(axis=1).sum() >= 144
    plain = eb.fit_mixture(y, replace(fit.prior, join_fragments=False), random_seed=1)
    assert np.array_equal(plain.label_draws(), fit.label_draws())
    assert len(plain.partition().table) > len(fit.partition().table)
    assert not eb.DPMixture(concentration=1, base=fit.prior.base).join_fragments


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")
@pytest.mark.parametrize("width", [10, 31, 60, 200])
def test_three_correlated_groups_are_found_among_many_columns(width, rng):
    truth = np.arange(300) % 3
    y = 2 * rng.normal(size=(300, 1)) + rng.normal(size=(300, width))
    y += 6 * rng.normal(size=(3, width))[truth]
    fit = eb.fit_mixture(y, chains=1, draws=50, thin=1, tune=50, random_seed=1)
    assert fit.partition().labels.tolist() == truth.tolist()


@pytest.mark.parametrize("count", [0, 1.5, 2])
def test_an_impossible_number_of_groups_is_named(count):
    with pytest.raises((TypeError, ValueError), match="n_clusters"):
        eb.fit_mixture([0.0], GALAXY_PRIOR).partition(n_clusters=count)


def test_the_table_has_shares_for_categories_and_means_for_numbers():
    y = np.array([[0, 1.0, 1], [1, 3, 1], [np.nan, np.nan, 0], [1, 8, 0]])
    categories = {0: ("red", "blue"), 2: (False, True)}
    data = Observations(y, columns=("colour", "size", "flag"), categories=categories)
    assert _describe(data, np.array([0, 0, 0, 1])).loc[0].to_dict() == pytest.approx(
        {
            "size": 3,
            "share": 0.75,
            "mean[size]": 2,
            "sd[size]": 2**0.5,
            "mean[flag]": 2 / 3,
            "sd[flag]": 3**-0.5,
            "share[colour=red]": 0.5,
            "share[colour=blue]": 0.5,
            "share[flag=False]": 1 / 3,
            "share[flag=True]": 2 / 3,
        }
    )
