"""Awkward data and points, for every kind of estimate."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import exactbayes as eb

VALUES = [1, 2, 4, 7, 8, 13]
ESTIMATES = {
    "default": eb.KernelDensity,
    "adaptive": partial(eb.KernelDensity, adaptive=True),
    "box": partial(eb.KernelDensity, kernel="box"),
    "bounded": partial(eb.KernelDensity, bounds=(0, None)),
    "neighbours": eb.KNNDensity,
}


@pytest.fixture(params=ESTIMATES)
def estimate(request):
    return ESTIMATES[request.param]


def test_every_container_gives_the_same(estimate):
    containers = [
        tuple,
        partial(np.array, dtype=np.float32),
        lambda values: np.repeat(values, 2)[::2],
        lambda values: np.array(values)[:, None],
        partial(pd.Series, dtype="Int64"),
        lambda values: pl.DataFrame({"a": values}),
        xr.DataArray,
    ]
    expected = estimate(VALUES).pdf(VALUES)
    for container in containers:
        np.testing.assert_array_equal(estimate(container(VALUES)).pdf(container(VALUES)), expected)


def test_later_changes_to_the_callers_array_change_nothing(estimate):
    y = np.array(VALUES, dtype=float)
    made = estimate(y)
    y[:] = 0
    assert made.pdf(3) == estimate(VALUES).pdf(3)
    assert not made.data.flags.writeable


def test_points_of_any_shape_order_and_distance(estimate):
    one, two = estimate(VALUES), estimate(eb.datasets.faithful())
    assert [np.shape(one.pdf(x)) for x in (3, [], [3], [9, 3])] == [(), (0,), (1,), (2,)]
    points = ([3, 70], [], [[3, 70]], np.ones((4, 3, 2)))
    assert [np.shape(two.pdf(x)) for x in points] == [(), (0,), (1,), (4, 3)]
    np.testing.assert_array_equal(one.pdf([9, 3]), one.pdf([3, 9])[::-1])
    np.testing.assert_allclose(one.pdf([-np.inf, np.inf, 1e308, -1e200]), 0, atol=1e-199)
    assert not two.pdf([[np.inf, 70], [1e308, 1e308], [1e308, -1e308]]).any()


def test_columns_are_kept_matched_by_name_and_shown_as_text(estimate):
    y = eb.datasets.faithful().set_axis(["<b>é", "$a/b$"], axis=1)
    made = estimate(y)
    assert made.columns == ("<b>é", "$a/b$")
    np.testing.assert_array_equal(made.data, y)
    np.testing.assert_array_equal(made.pdf(y.iloc[:, ::-1]), made.pdf(y.to_numpy()))
    assert "<b>" not in made._repr_html_()
    assert "272 rows × 2 columns" in repr(made)
    with pytest.raises(ValueError, match=r"shape \(4, 3\), but shape \(n, 2\)"):
        made.pdf(np.ones((4, 3)))


@pytest.mark.parametrize(
    "make", [eb.KernelDensity, eb.KNNDensity, partial(eb.region_density, lower=0, upper=1)]
)
@pytest.mark.parametrize(
    ("y", "message"),
    [([], "no observations"), ([1, None, np.inf], "2 missing.*position 1"), ([1, "n/a"], "'n/a'")],
)
def test_data_that_are_not_numbers_are_refused(make, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(y)


def test_a_zero_weight_drops_its_row_even_outside_the_bounds():
    kde = eb.KernelDensity([-5, 1, 2], 0.5, weights=[0, 3, 1], bounds=(0, None))
    repeated = eb.KernelDensity([1, 1, 1, 2], 0.5, bounds=(0, None))
    np.testing.assert_allclose(kde.grid(9), repeated.grid(9), rtol=1e-12)
    np.testing.assert_allclose(kde.weights, [0.75, 0.25])
