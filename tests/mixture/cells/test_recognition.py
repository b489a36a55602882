"""What is read from a raw table. Nothing here is sampled or compiled."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
from exactbayes._core.data import read_table
from exactbayes.mixture.cells import knees
from exactbayes.mixture.cells.coding import Coding
from exactbayes.mixture.cells.grids import coarser_grids
from exactbayes.mixture.cells.intervals import normal_within
from exactbayes.mixture.cells.links import LinkFunction
from exactbayes.mixture.cells.rows import find_copies, read_censoring

N = 400


def raw_table(rng):
    levels = ["low", "mid", "high"]
    return pd.DataFrame(
        {
            "height": rng.normal(170, 8, N).round(),
            "change": rng.normal(size=N),
            "fare": rng.lognormal(3, 1, N).round(2),
            "siblings": rng.negative_binomial(0.7, 0.55, N),
            "visits": rng.poisson(7, N),
            "deck": rng.integers(1, 4, N),
            "rating": rng.integers(1, 8, N),
            "size": pd.Categorical(rng.choice(levels, N), levels, ordered=True),
            "port": rng.choice(list("CQS"), N),
            "alone": rng.random(N) < 0.3,
            "claim": np.where(rng.random(N) < 0.5, 0, rng.lognormal(size=N)),
            "catch": np.where(rng.random(N) < 0.5, 0, rng.poisson(14, N)),
        }
    )


KINDS = ["real", "real", "positive", *["count"] * 2, *["ordinal"] * 3, *["category"] * 2]


def test_kinds_are_recognised_and_shown_by_name(rng):
    y = raw_table(rng)
    prior = eb.DPMixture.for_data(y)
    assert prior.kinds == dict(zip(y, [*KINDS, "zero-inflated", "zero-inflated"], strict=True))
    assert "'fare': 'positive'" in repr(prior)
    assert pickle.loads(pickle.dumps(prior)) == prior

    told = {"visits": "real", "deck": "category", "alone": "real", "height": "positive"}
    assert eb.DPMixture.for_data(y, kinds=told).kinds == dict(prior.kinds) | told


def test_empty_rows_and_copies_change_no_default(rng):
    y = raw_table(rng).drop(columns="alone")
    prior = eb.DPMixture.for_data(y)
    assert eb.DPMixture.for_data(y.reindex(range(-9, N)), missing="impute") == prior
    assert eb.DPMixture.for_data(y.loc[y.index.repeat(1 + y.index % 3)]) == prior


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": {"nope": "real"}}, "kinds names 'nope'"),
        ({"kinds": {"fare": "money"}}, "kinds must be one of"),
        ({"kinds": {"fare": "count"}}, "column 'fare' holds .*, so its kind cannot be 'count'"),
        ({"kinds": {"change": "positive"}}, "column 'change' holds -"),
        ({"kinds": {"port": "real"}}, "column 'port' holds text"),
        ({"kinds": {"port": "ordinal"}}, "have no order"),
        ({"kinds": {"change": "category"}}, "past the limit of 200"),
        ({"kinds": {"deck": "count"}, "transform": {"deck": "log"}}, "takes no transform"),
        ({"censored": np.zeros(N, bool)}, "must say which are censored"),
        ({"censored": {"port": np.zeros(N, bool)}}, "holds labels"),
        ({"censored": {"fare": np.arange(N) % 2 + 1}}, "such as status == 1"),
        ({"censored": {"fare": np.zeros(3, bool)}}, "there are 400 rows"),
        ({"censored": {"fare": (9, 1)}}, "lower the smaller"),
        ({"censored": {"fare": (np.zeros(N), None)}}, "both must be single limits"),
        ({"censored": {"fare": (np.zeros(N), np.ones(N))}}, "is not in the interval"),
    ],
)
def test_what_cannot_be_meant_is_refused(options, message, rng):
    with pytest.raises((TypeError, ValueError), match=message):
        eb.fit_mixture(raw_table(rng), **options)


def test_kinds_belong_to_the_prior():
    with pytest.raises(ValueError, match=r"for_data\(y, kinds"):
        eb.fit_mixture([1, 2, 4], eb.DPMixture.for_data([1, 2, 4]), kinds="count")
    with pytest.raises(ValueError, match="cannot be censored"):
        eb.fit_mixture([1, 2, 4], exposure=1, censored=[True, False, False])


def test_each_form_of_censoring_gives_its_intervals():
    table, nan, inf = read_table(pd.Series([1.0, 5, 9], list("abc"))), np.nan, np.inf

    def ends(censored):
        return read_censoring(censored, table)[:, 0]

    flags = pd.Series([True, False, False], list("cba"))
    assert_allclose(ends(flags), [[nan, nan], [nan, nan], [9, inf]])
    assert_allclose(ends((2, 9)), [[-inf, 2], [nan, nan], [9, inf]])
    assert_allclose(ends(([nan, 5, 8], [1, 5, 10])), [[-inf, 1], [nan, nan], [8, 10]])


@given(st.sampled_from([0.635, 0.5, 1, 2.54]), st.floats(0.4, 0.95), st.integers(0, 999))
def test_a_coarser_grid_is_found_where_there_is_one(step, share, seed):
    rng = np.random.default_rng(seed)
    true = rng.normal(155, 8, 350)
    heaped = np.where(rng.random(350) < share, np.rint(true / step) * step, true).round(2)
    assert [grid[0] for grid in coarser_grids(heaped, 0.01)] == pytest.approx([step], rel=0.01)
    assert coarser_grids(true.round(1), 0.1) == coarser_grids(true.round(), 1) == ()


def test_a_few_tight_groups_are_no_grid(rng):
    assert coarser_grids(rng.normal(10 * (np.arange(400) % 4), 0.1).round(1), 0.1) == ()


@given(st.integers(1, 4), st.sampled_from([0, 1]), st.sampled_from([300, 3000]), st.integers(0, 99))
def test_rows_that_tie_by_rounding_are_no_copies(width, digits, n, seed):
    y = np.random.default_rng(seed).lognormal(1.5, 0.7, (n, width)).round(digits)
    assert find_copies(y, []) is None


@given(st.floats(0.1, 50), st.booleans(), st.floats(1e-3, 200))
def test_a_link_has_its_inverse_and_its_slope(knee, keeps_units, depth):
    link, y = LinkFunction(lower=-0.5, knee=knee, keeps_units=keeps_units), np.array([depth - 0.5])
    assert_allclose(link.backward(link.forward(y)), y, atol=1e-9)
    rise = link.forward(y + 1e-7) - link.forward(y - 1e-7)
    assert_allclose(np.exp(link.log_slopes(y)), rise / 2e-7, rtol=1e-4)


@given(st.floats(-60, 60), st.sampled_from([0.01, 1, np.inf]), st.floats(0.01, 0.99))
def test_a_truncated_normal_is_scipys(lower, width, share):
    lower, upper = np.array([lower]), np.array([lower + width])
    x, log_mass = normal_within(lower, upper, np.array(share))
    assert_allclose(x, stats.truncnorm(lower, upper).ppf(share), atol=1e-8)
    assert_allclose(
        stats.norm.logpdf(x) - log_mass, stats.truncnorm(lower, upper).logpdf(x), atol=1e-7
    )


def test_simulated_rows_hold_only_what_their_columns_can(rng):
    y = raw_table(rng)
    prior = eb.DPMixture.for_data(y)
    rows = pd.concat([prior.simulate(50, seed)[1] for seed in range(4)])
    assert (rows[["fare", "siblings", "visits", "claim", "catch"]] >= 0).all(axis=None)
    assert (rows[["siblings", "visits", "catch"]] % 1 == 0).all(axis=None)
    for name in ("deck", "rating", "size", "port", "alone"):
        assert set(rows[name]) <= set(y[name])
    coding = Coding.of(prior.kinds)
    assert coding.intervals(coding.table.read(rows).y).possible.all()


@pytest.mark.parametrize("name", ["Unnamed: 0", "", "index", "rownames", "ID"])
def test_a_column_of_row_numbers_is_refused_unless_it_is_given_a_kind(name, rng):
    y = pd.DataFrame({name: rng.permutation(40) + 1, "x": rng.normal(size=40)})
    with pytest.raises(ValueError, match="looks like the rows' numbers"):
        eb.DPMixture.for_data(y)
    assert eb.DPMixture.for_data(y, kinds={name: "real"}).kinds[name] == "real"
    assert "day" in eb.DPMixture.for_data(y.rename(columns={name: "day"})).kinds
    assert name in eb.DPMixture.for_data(y.assign(**{name: np.arange(40) % 20})).kinds


def test_a_measurement_may_be_called_index(rng):
    y = {"index": 2000 + rng.permutation(900)[:30], "x": rng.normal(size=30)}
    assert eb.DPMixture.for_data(y).kinds["index"] == "real"


def test_a_censored_columns_likelihood_is_scipys(rng):
    true, end = rng.normal(2, 1.5, 120), rng.uniform(0, 5, 120)
    z, is_seen = np.minimum(true, end), true <= end
    normal = stats.norm(*stats.norm.fit(stats.CensoredData.right_censored(z, ~is_seen)))
    expected = np.where(is_seen, normal.logpdf(z) + np.log(2 * np.pi) / 2, normal.logsf(z)).sum()
    limits = np.stack([z[~is_seen], np.full((~is_seen).sum(), np.inf)])[..., None]
    found = knees._log_likelihoods(z[:, None], is_seen, limits, np.ones((120, 1)))
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("is_skewed", [True, False])
def test_a_censored_column_gets_the_scale_of_its_true_values(is_skewed, rng):
    """The ends of follow-up make skewed times look level."""
    x, noise, end = rng.normal(size=400), rng.normal(size=400), rng.uniform(6, 48, 400)
    true = 24 * np.exp(0.6 * x + 0.6 * noise) if is_skewed else 30 + 6 * x + 3 * noise
    y = pd.DataFrame({"x": x, "t": np.minimum(true, end)})
    knee = eb.DPMixture.for_data(y, censored={"t": true > end}).kinds.columns[1].link.knee
    assert (knee > y["t"].median()) == is_skewed
