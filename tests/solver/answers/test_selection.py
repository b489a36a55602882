"""Choosing a solution's variables, quantiles and elements."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

from exactbayes.solver.solve import solve_lazily

MEANS = np.arange(6.0).reshape(3, 2)
COORDS = {
    "site": ["north", "south", "west"],
    "year": [2020, 2021],
    "rank": [1, 2, 3],
    "twice": ["a", "a", "b"],
    "day": pd.date_range("2020-01-01", periods=3),
    "pair": [("a", 1), ("a", 2), ("b", 1)],
}


@pytest.fixture(scope="module")
def solution():
    with pm.Model(coords=COORDS) as model:
        pm.Normal("b", MEANS, 1, dims=("site", "year"))
        for dim in ("rank", "twice", "day", "pair"):
            pm.Normal(f"by_{dim}", [0, 1, 2], 1, dims=dim)
        rate = pm.Gamma("rate", 2, 1)
        pm.Deterministic("joined", pm.math.stack([rate, 7.0, model["by_rank"][2]]))
        pm.Poisson("count", [1, 4])
    return solve_lazily(model, random_seed=0)


@pytest.mark.parametrize(
    ("name", "key", "means"),
    [
        ("b", 1, MEANS[1]),
        ("b", (-1, 0), MEANS[-1, 0]),
        ("b", np.s_[::-2, 1:], MEANS[::-2, 1:]),
        ("b", np.s_[..., 2021], MEANS[:, 1]),
        ("b", ("west", 2020), MEANS[2, 0]),
        ("b", (["west", 0], 1), MEANS[[2, 0], 1]),
        ("b", np.array([True, False, True]), MEANS[::2]),
        ("b", np.s_[:0], MEANS[:0]),
        ("by_rank", 0, 0),
        ("by_rank", 3, 2),
        ("by_twice", "b", 2),
        ("by_day", "2020-01-02", 1),
        ("by_pair", ("b", 1), 2),
    ],
)
def test_some_elements_have_their_own_distribution(solution, name, key, means):
    found, exact = solution.marginals()[name][key], stats.norm(means)
    x = np.reshape([0.5, 2.5], (2, *[1] * np.ndim(means)))
    assert found.shape == np.shape(found.error) == np.shape(found.rvs()) == np.shape(means)
    np.testing.assert_allclose(found.mean(), means, atol=1e-9)
    np.testing.assert_allclose(found.cdf(x), exact.cdf(x), atol=1e-5)


def test_a_part_keeps_its_labels_and_can_be_unpacked(solution):
    marginals = solution.marginals()
    part = marginals["b"][::-1]
    assert repr(part["north"][2021]) == "<posterior of b[north, 2021]>"
    assert repr(part[1:]) == "<posterior of part of b, shape (2, 2)>"
    assert [each.mean() for each in marginals["by_rank"]] == pytest.approx([0, 1, 2])
    assert [each.mean() for each in marginals["joined"]] == pytest.approx([2, 7, 2])
    assert marginals["count"][1].pmf(3) == pytest.approx(stats.poisson.pmf(3, 4))
    assert marginals["by_rank"][-2].mean() == solution.marginal("by_rank[2]").mean()
    with pytest.raises(TypeError, match="rate is one number"):
        iter(marginals["rate"])


@pytest.mark.parametrize(
    ("name", "key", "message"),
    [
        ("by_rank", 1, "both a position along rank and the label of another"),
        ("by_twice", "a", "2 elements of twice have the label 'a'"),
        ("b", "east", "not a position or a label along site"),
        ("b", 3, "which has 3 elements"),
        ("b", True, "not a position"),
        ("b", np.s_[:, 2020:2021], "A slice is by position"),
        ("b", np.s_["north":], "A slice is by position"),
        ("b", ([0, 1], [0, 1]), "one axis at a time"),
        ("b", [True], "The mask has 1 entries"),
        ("rate", 0, "Too many indices"),
    ],
)
def test_an_index_that_is_wrong_or_ambiguous_is_refused(solution, name, key, message):
    with pytest.raises(IndexError, match=message):
        solution.marginals()[name][key]


def test_a_summary_of_some_variables_with_quantiles(solution):
    table = solution.summary(0.5, var_names=["rate", "by_rank", "rate"], quantiles=[0.5, 0.001])
    assert list(table.index) == ["rate", "by_rank[1]", "by_rank[2]", "by_rank[3]"]
    assert list(table.columns) == ["mean", "sd", "lower", "upper", "50%", "0.1%"]
    exact = stats.gamma(2)
    gaps = np.abs(table.loc["rate"].iloc[2:] - exact.ppf([0.25, 0.75, 0.5, 0.001])) / exact.std()
    assert gaps.max() <= solution.error
    assert solution.summary(var_names="rate", quantiles=0.5).shape == (1, 5)


def test_the_error_counts_a_quantile_that_is_out_of_reach():
    with pm.Model() as model:
        pm.Normal("m")
    solution = solve_lazily(model)
    assert solution.error < 1e-3
    row = solution.summary(quantiles=1e-30).loc["m"]
    assert abs(row["1e-28%"] - stats.norm.ppf(1e-30)) <= row["error"] == solution.error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"var_names": ["rate", "y"]}, "var_names must be among 'b', .* got 'y'"),
        ({"quantiles": [50]}, "quantiles must lie strictly between 0 and 1"),
    ],
)
def test_a_summary_refuses(solution, arguments, message):
    with pytest.raises(ValueError, match=message):
        solution.summary(**arguments)
