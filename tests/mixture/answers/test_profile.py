import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from exactbayes._core.observations import Observations
from exactbayes.mixture.answers.partition import partition_of
from exactbayes.mixture.answers.profile import best_pair

LABELS = np.arange(90) % 3


def profile(columns, categories=None, **row_data):
    y = np.column_stack(list(columns.values())).astype(float)
    data = Observations(y, row_data, tuple(columns), categories=categories or {})
    return partition_of(data, LABELS, np.zeros(90)).profile()


def test_columns_of_every_kind_come_most_telling_first(rng):
    columns = {
        "noise": rng.normal(size=90),
        "size": LABELS + rng.normal(size=90),
        "grade": (LABELS == 0) * rng.integers(1, 3, 90),
        "colour": LABELS,
        "age": np.where((LABELS == 2) & (np.arange(90) < 70), np.nan, rng.normal(size=90)),
    }
    table = profile(columns, {2: (1, 2, 5), 3: ("red", "green", "blue")})
    assert table.columns.tolist() == [0, 1, 2, "all", "explained"]
    order = table.index.get_level_values("column").unique().tolist()
    assert (order[0], order[-1]) == ("colour", "noise")
    assert order.index("age") < order.index("size")
    assert table.loc[("colour", "share of green"), :].tolist() == pytest.approx([0, 1, 0, 1 / 3, 1])
    assert table.loc[("age", "share missing"), :].tolist()[:3] == pytest.approx([0, 0, 23 / 30])
    assert table.loc[("grade", "mean"), :][0] == np.array([1, 2, 5])[columns["grade"][::3]].mean()

    groups = [columns["size"][label == LABELS] for label in range(3)]
    f = stats.f_oneway(*groups).statistic
    expected = [*map(np.median, groups), np.median(columns["size"]), 2 * f / (2 * f + 87)]
    assert_allclose(table.loc[("size", "median"), :], expected)


def test_a_spread_shows_where_only_it_differs_and_a_wild_value_hides_nothing(rng):
    wild = np.append(1e150, (5 * LABELS + rng.normal(size=90))[1:])
    table = profile({"flat": np.ones(90), "halo": rng.normal(size=90) * 4**LABELS, "wild": wild})
    assert table.index.tolist() == [
        ("wild", "median"),
        ("halo", "median"),
        ("halo", "median deviation"),
        ("flat", "median"),
    ]


def test_counts_are_shown_as_rates():
    trials = 10.0 * (1 + np.arange(90))
    table = profile({"y": trials * LABELS / 10}, trials=trials)
    assert table.loc[("y", "median rate"), :].tolist() == pytest.approx([0, 0.1, 0.2, 0.1, 1])


def test_the_best_pair_passes_over_a_column_that_repeats_another(rng):
    first, second = rng.normal([9 * (LABELS == 0), 3 * (LABELS == 1)])
    y = pd.DataFrame([rng.normal(size=90), first, 2 * first, np.ones(90), second]).T.to_numpy()
    assert best_pair(Observations(y), list(range(5)), LABELS) == [1, 4]
    assert best_pair(Observations(y), list(range(5)), 0 * LABELS) == [0, 1]
