import io

import pandas as pd
import pytest

import exactbayes as eb
from exactbayes._core.categories import find_categories


def column(*labels):
    return pd.DataFrame({"answer": list(labels) * 3})


def test_text_booleans_and_categoricals_are_categories():
    y = pd.DataFrame(
        {
            "number": [1, 2, 2],
            "text": ["b", None, "a"],
            "flag": [True, None, True],
            "year": pd.Categorical([2008, 2008, 2008], categories=[2008, 2007]),
        }
    )
    assert find_categories(y) == {1: ("a", "b"), 2: (False, True), 3: (2008, 2007)}


@pytest.mark.parametrize(
    "labels",
    [
        ("1st", "2nd", "Crew"),
        ("18-24", "25 to 64", "65+"),
        ("Q1", "Q2"),
        ("A", "A+", "A-"),
        ("May", "June"),
    ],
)
def test_labels_may_hold_digits(labels):
    assert find_categories(column(*labels)) == {0: tuple(sorted(labels))}


@pytest.mark.parametrize(
    "cells",
    [
        ("3,6", "1,8"),
        ("3.6", "1.8", "#DIV/0!"),
        ("3.6;79", "1.8;54"),
        ("$12", "$15"),
        ("12 kg", "15 kg"),
        ("2020-01-31", "2020-02-01"),
        ("Fri, Jan 5", "Sat, Jan 6"),
        ("x", "x", "x", "x", 1, 2),
    ],
)
def test_numbers_and_dates_as_text_are_refused_by_name(cells):
    with pytest.raises(TypeError, match=r"'answer'.*mostly numbers or dates"):
        find_categories(column(*cells))
    assert find_categories(column(*cells).astype("category"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\nx;u\ny;u\nx;u", "several columns in one"),
        ("a,b\nx,u\na,b\nx,u", "looks like a header"),
        ("Title,\na,b\nx,u\nx,u", "looks like a header"),
        ("name\nAda\nBo\nCy\nDi\nAda", "names rows"),
        ("sex\nmale\nMale\nmale", "'male' and 'Male'"),
        ("n,sex\n1,male\n2, Male\n3,male", "'male' and 'Male'"),
        ("sex\nmale\n**male**\nmale.", "'male' and '..male..'"),
        ("area\nm\u00b2\nm2", "differ only in"),
        ("Title\nid,n,sex\n1,5,f\n2,6,f", "looks like a header"),
        ("sex,n\nf,1\nf,2\nTotal,3", "row of totals"),
        ("sex,n\nmale,1\n ,2\nmale,3", "blank label"),
    ],
)
def test_a_misread_file_is_refused(text, message):
    with pytest.raises((TypeError, ValueError), match=message):
        find_categories(pd.read_csv(io.StringIO(text)))


def test_a_mark_for_a_gap_gives_a_warning():
    with pytest.warns(eb.DataWarning, match=r"na_values=\['\?'\]"):
        find_categories(column("yes", "no", "?"))


def test_too_many_categories_are_refused():
    with pytest.raises(ValueError, match="201 categories"):
        find_categories(pd.Series([f"c{i}" for i in range(201)], dtype="category"))
