import re

import numpy as np
import pandas as pd
import pytest

import exactbayes as eb
from exactbayes._core.observations import Observations
from exactbayes.plots.mixture import _telling_columns, plot_shares

PRIOR = eb.DPMixture(concentration=1, base=eb.NormalMean(mean=0, sd=1, noise_sd=0.1))
NEAL = [-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78]


@pytest.mark.slow
def test_the_number_of_clusters_beside_its_prior(drawn):
    ax = eb.plot_n_clusters(PRIOR.update(NEAL))
    bars = {round(bar.get_center()[0]): bar.get_height() for bar in drawn(ax, "posterior")}
    np.testing.assert_allclose([bars[3], bars[4], bars[5]], [0.0639202, 0.4923127, 0.3582143], 1e-5)
    np.testing.assert_allclose(drawn(ax, "prior").get_xydata()[0], [1, 1 / 9])


def test_each_row_is_drawn_once_and_hollow_if_unsure(iris_fit):
    names, partition = ["petal_width", "sepal_length"], iris_fit.partition()
    ax, points = eb.plot_partition(iris_fit, columns=names), eb.datasets.iris()[names]
    assert len(partition.table) <= 6
    for cluster in partition.table.index:
        members, unsure = partition.labels == cluster, partition.uncertainty > 0.2
        filled, hollow = ax.lines[2 * cluster : 2 * cluster + 2]
        np.testing.assert_array_equal(filled.get_xydata(), points[members & ~unsure])
        np.testing.assert_array_equal(hollow.get_xydata(), points[members & unsure])
        assert hollow.get_fillstyle() == "none"
        assert filled.get_label().startswith(f"{cluster}: {members.sum()} row")


def test_one_column_stands_against_the_uncertainty_and_small_clusters_share_a_mark(drawn):
    y = np.repeat(100.0 * np.arange(9), 2) + np.tile([0, 0.1], 9)
    base = eb.NormalGamma(mean=400, kappa=1e-6, shape=100, rate=1)
    fit = eb.fit_mixture(y, eb.DPMixture(concentration=1, base=base), random_seed=1)
    rest = drawn(eb.plot_partition(fit), "6 to 8: 6 rows")
    np.testing.assert_allclose(rest.get_data(), [y[12:], fit.partition().uncertainty[12:]])


@pytest.mark.slow
def test_one_column_is_sorted_by_its_values(rng):
    ax = eb.plot_similarity(PRIOR.update(rng.permutation(NEAL)))
    np.testing.assert_allclose(ax.images[0].get_array(), PRIOR.update(NEAL).similarity())
    assert [float(label.get_text()) for label in ax.get_xticklabels()] == NEAL


def test_more_columns_are_sorted_into_blocks():
    y = pd.DataFrame([[0, 9], [0.1, -9], [0.2, 9.1], [0.3, -9.1]], index=["a1", "b1", "a2", "b2"])
    base = eb.NormalInverseWishart(mean=[0, 0], kappa=0.01, df=10, scale=np.eye(2))
    ax = eb.plot_similarity(eb.DPMixture(concentration=1, base=base).update(y))
    assert "".join(label.get_text()[0] for label in ax.get_yticklabels()) in ("aabb", "bbaa")
    np.testing.assert_array_equal(
        ax.images[0].get_array().round(), np.kron(np.eye(2), np.ones((2, 2)))
    )


@pytest.mark.slow
def test_bars_of_two_posteriors_stand_side_by_side(drawn):
    ax = eb.plot_n_clusters(PRIOR.update(NEAL), label="all")
    eb.plot_n_clusters(PRIOR.update(NEAL[:5]), label="five", ax=ax)
    first, second = drawn(ax, "all")[2], drawn(ax, "five")[2]
    np.testing.assert_allclose([first.get_x(), second.get_x(), second.get_width()], [2.6, 3, 0.4])


@pytest.mark.slow
def test_counts_are_drawn_as_rates(drawn):
    fit = eb.fit_mixture([1, 2, 0, 48, 95], trials=[50, 100, 20, 50, 100], random_seed=1)
    ax = eb.plot_partition(fit)
    np.testing.assert_allclose(drawn(ax, "1: 2 rows").get_xdata(), [0.96, 0.95])
    assert ax.get_xlabel() == "y / trials"


def test_a_wild_row_is_counted_and_left_out_of_view(rng):
    prior = eb.DPMixture(concentration=0.1, base=eb.NormalGamma(mean=0, kappa=1, shape=2, rate=2))
    ax = eb.plot_partition(eb.fit_mixture([*rng.normal(size=30), 1e6], prior, random_seed=1))
    assert ax.get_xlim()[1] < 5
    assert "1: 1 row (1 out of view)" in ax.get_legend_handles_labels()[1]


def test_a_given_number_of_groups_is_drawn(iris_fit):
    names = eb.plot_partition(iris_fit, n_clusters=2).get_legend_handles_labels()[1]
    assert names[:2] == ["0: 100 rows", "1: 50 rows"]


def test_by_default_the_columns_that_separate_the_groups_are_drawn(iris_fit):
    ax = eb.plot_partition(iris_fit)
    assert "petal" in ax.get_xlabel() + ax.get_ylabel()


def test_categories_are_chosen_if_the_numbers_say_nothing(rng):
    labels = np.arange(100) % 2
    y = np.column_stack([rng.normal(size=(100, 2)), rng.integers(2, size=100), labels])
    data = Observations(y, categories=dict.fromkeys([2, 3], ("no", "yes")))
    assert _telling_columns(data, labels) == [3, 2]
    assert _telling_columns(data, (y[:, 1] > 0).astype(int)) == [0, 1]


def test_categories_are_drawn_as_their_shares():
    y = np.array([[0, 5.0], [1, 5], [1, 5], [np.nan, 5], [0, 5]])
    data = Observations(y, columns=("colour", "size"), categories={0: ("red", "blue")})
    ax = plot_shares(data, [0], np.array([0, 0, 0, 0, 1]), None, None)
    np.testing.assert_allclose(ax.images[0].get_array(), [[1 / 3, 1], [2 / 3, 0]])
    assert [each.get_text() for each in ax.get_yticklabels()] == ["colour=red", "colour=blue"]


@pytest.mark.slow
def test_rows_with_gaps_are_counted_apart_from_wild_rows():
    y = eb.datasets.iris()[["petal_length", "petal_width", "sepal_length"]]
    y.iloc[:3, 0] = np.nan
    y.iloc[3:8, 2] = np.nan  # in a column that is not drawn
    y.iloc[8, 1] = 100
    fit = eb.fit_mixture(y, missing="impute", random_seed=1)
    ax = eb.plot_partition(fit, columns=["petal_length", "petal_width"])
    legend = " ".join(ax.get_legend_handles_labels()[1])
    assert sum(map(int, re.findall(r"(\d+) with gaps", legend))) == 3
    assert sum(map(int, re.findall(r"(\d+) out of view", legend))) == 1
    assert sum(len(line.get_xdata()) for line in ax.lines) == 146
