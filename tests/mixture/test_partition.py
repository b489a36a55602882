import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import exactbayes as eb
from mixture_cases import GALAXY_PRIOR, case
from seatings import seatings


def expected_loss(labels, drawn, loss):
    """From the definitions, pair by pair."""
    ours, theirs = np.equal.outer(labels, labels), drawn[:, :, None] == drawn[:, None]
    if loss == "binder":
        return np.mean(ours != theirs)
    return np.mean(np.log(ours.sum(-1) * theirs.sum(-1) / (ours & theirs).sum(-1) ** 2))


@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("family", ["NormalMean", "NormalGamma", "BetaBinomial"])
def test_no_partition_has_a_smaller_expected_loss(family, loss):
    prior, y, facts = case(family)
    fit = eb.fit_mixture(y, prior, draws=300, random_seed=1, **facts)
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


def test_uncertainty_is_the_chance_of_belonging_elsewhere(groups):
    y, fit = groups
    uncertainty = fit.partition().uncertainty
    elsewhere = 1 - chances_given_the_groups(fit, [y[10:25], y[:10]], 0.0)[0]
    assert uncertainty.iloc[-1] == pytest.approx(elsewhere, abs=4 * np.sqrt(0.25 / 2000))
    assert uncertainty[:-1].max() < 0.01


def test_new_points_get_a_column_a_cluster_and_one_for_none(groups):
    _, fit = groups
    chances = fit.predict_proba(pd.Series([3.0, -3.0, 40.0], list("abc")))
    assert chances.columns.tolist() == [0, 1, "none"]
    assert chances.idxmax(axis=1).to_dict() == {"a": 0, "b": 1, "c": "none"}
    assert_allclose(chances.sum(axis=1), 1)
    assert fit.predict_proba([]).shape == (0, 3)
    with pytest.raises(ValueError, match="position 1 of x is impossible"):
        fit.predict_proba([0, np.inf])


def test_new_points_follow_bayes_rule_when_the_partition_is_sure(groups):
    y, fit = groups
    parts = [y[10:25] + 4, y[:10] - 4]
    sure = eb.fit_mixture(pd.concat(parts), fit.prior._replace(concentration=1e-9), random_seed=1)
    expected = chances_given_the_groups(fit, parts, 0.1)[:2]
    assert sure.predict_proba(0.1).iloc[0, 0] / sure.predict_proba(0.1).iloc[0, 1] == pytest.approx(
        expected[0] / expected[1]
    )


def test_counts_have_their_rate_in_the_table():
    fit = eb.fit_mixture([1, 2, 0, 48, 95], trials=[50, 100, 20, 50, 100], random_seed=1)
    assert_allclose(fit.partition().table["rate"], [3 / 170, 143 / 150])
    assert fit.predict_proba([1, 19], trials=20).idxmax(axis=1).tolist() == [0, 1]


def test_an_unknown_loss_is_named():
    with pytest.raises(ValueError, match="loss must be one of 'vi', 'binder'"):
        eb.fit_mixture([0.0], GALAXY_PRIOR).partition("rand")
