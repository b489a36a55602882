"""Another library, a stray space or a trailing separator changes nothing."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import exactbayes as eb
from exactbayes._core.categories import find_categories
from exactbayes._core.data import read_table
from exactbayes._core.labels import as_series

CSV = "x,who\n1.5,Zo\u00eb\n2.1,Al\n0.2,Zo\u00eb\n3.3,\n0.9,Al\n"
UNTIDY = "x,who\n1.5, Zo\u00eb\n2.1,Al\u00a0\n0.2,Zoe\u0308\n3.3,\n0.9,Al\n"
TRAILING = CSV.replace("\n", ",\n")


def read(y):
    return read_table(y, categories=find_categories(y), missing="impute")


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def assert_same(y, clean):
    table, expected = read(y), read(clean)
    assert (table.columns, table.categories) == (expected.columns, expected.categories)
    assert_array_equal(table.values, expected.values)
    # In pandas 2, a gap among text may be None or NaN.
    assert_frame_equal(*(each.mask(each.isna()) for each in (table.source, expected.source)))


def test_polars_columns_keep_their_kind():
    other = pl.Series(["shares the levels of every plain Categorical"], dtype=pl.Categorical)
    cells, levels = ["low", "high", None], ["low", "unused", "high"]
    own = pl.Series([*cells, "unused"], dtype=pl.Categorical(pl.Categories.random()))[:3]
    y = {
        "enum": pl.Series(cells, dtype=pl.Enum(levels)),
        "categorical": pl.Series(cells, dtype=other.dtype),
        "own": own,
        "flag": [True, None, False],
        "small": pl.Series([1, None, 3], dtype=pl.UInt8),
        "large": [2**62 + 1, None, 0],
    }
    expected = {
        "enum": pd.Categorical(cells, levels, ordered=True),
        "categorical": pd.Categorical(cells),
        "own": pd.Categorical(cells, sorted(levels)),
        "flag": pd.array(y["flag"], "boolean"),
        "small": pd.array([1, None, 3], "UInt8"),
        "large": pd.array(y["large"], "Int64"),
    }
    assert_same(pl.DataFrame(y), pd.DataFrame(expected))
    assert_series_equal(as_series(y["enum"], "groups"), pd.Series(expected["enum"]))
    assert eb.DirichletCategorical.for_data(y["enum"][:2]).categories == tuple(levels)


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
def test_outer_spaces_and_unicode_form_change_nothing(dtype):
    options = {"dtype": dtype and {"who": dtype}}
    assert_same(csv(UNTIDY, **options), csv(CSV, **options))


def test_ordered_levels_keep_their_order_when_they_are_joined():
    y = pd.Categorical(["low ", "low", "high"], ["low ", "low", " high", "high"], ordered=True)
    assert_same(y, pd.Categorical(["low", "low", "high"], ["low", "high"], ordered=True))


@pytest.mark.parametrize(
    "y",
    [
        csv(TRAILING),
        csv(CSV.replace("\n", ",,\n")),
        csv(CSV.replace("\n", ", \n")),
        pl.read_csv(io.StringIO(CSV.replace("\n", ",,\n"))),
    ],
)
def test_a_trailing_separator_changes_nothing(y):
    assert_same(y, csv(CSV))


@pytest.mark.parametrize("text", [UNTIDY, TRAILING])
def test_new_rows_are_read_in_the_same_way(text):
    prior = eb.Independent.for_data(csv(CSV), missing="impute")
    logpdf, rows = prior.predictive().logpdf, csv(text)
    expected = logpdf(csv(CSV), missing="impute")
    assert_array_equal(logpdf(rows, missing="impute"), expected)
    assert logpdf(rows.iloc[0]) == expected[0]
    assert eb.DPMixture.for_data(rows, missing="impute") == eb.DPMixture.for_data(
        csv(CSV), missing="impute"
    )


def test_a_prior_may_tell_such_labels_apart_or_have_only_untidy_ones():
    prior = eb.DirichletCategorical(concentration={"a": 1, " a": 2, "b ": 3})
    assert prior.update([" a", "b", "a "]).concentration.tolist() == [2, 3, 4]


def test_an_empty_column_stays_if_it_has_a_name_or_was_fitted():
    assert read(csv(CSV).assign(z=np.nan)).width == 3
    assert read(np.array([[1.0, np.nan]])).width == 2
    assert read(csv(TRAILING).assign(**{"Unnamed: 2": 1.0})).width == 3
    rows, names = csv("x,\n1,\n"), ("x", "Unnamed: 1")
    assert read_table(rows, width=2, columns=names, missing="impute").columns == names
