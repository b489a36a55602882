import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

TERMS = ["slope", "const"]
Q = np.array([[1.2, 0.8, 1.5, 1.1, 0.7], [-30, -31.5, -29, -30.2, -30.9]]).T
U = np.array([[0.09, 0.11, 0.1, 0.12, 0.08], [16, 15, 17.5, 14, 18]]).T
#: From pool.scalar(Q, U, n, k = 2) in R's mice 3.15.0, with n = Inf and 25, and the interval by qt.
MICE = {
    np.inf: {
        "estimate": [1.06, -30.32],
        "se": [0.47286361670148, 4.1444420613636],
        "df": [13.090813879201, 1018.5372196654],
        "lower": [0.039160189683716, -38.452621266591],
        "upper": [2.0808398103163, -22.187378733409],
        "fmi": [0.60836069802116, 0.064502522219862],
    },
    23: {
        "estimate": [1.06, -30.32],
        "se": [0.47286361670148, 4.1444420613636],
        "df": [5.5033263875732, 19.518929532276],
        "lower": [-0.12284592279159, -38.97883444243],
        "upper": [2.2428459227916, -21.66116555757],
        "fmi": [0.65796157143769, 0.14591579792494],
    },
}
PARAMS, SQUARES = ([pd.Series(row, TERMS) for row in rows] for rows in (Q, U))
COVS = [pd.DataFrame([[a, 0.2], [0.2, b]], TERMS, TERMS) for a, b in U]
SHUFFLED = [row[:: (-1) ** turn] for turn, row in enumerate(PARAMS)]


@pytest.mark.parametrize("df", MICE)
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_it_agrees_with_mice(df, unit):
    expected = pd.DataFrame(MICE[df]) * [unit, unit, 1, unit, unit, 1]
    pooled = eb.pool(Q * unit, U * unit**2, df=df)
    assert list(pooled) == list(expected)
    assert_allclose(pooled, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("estimates", "variances"),
    [
        (PARAMS, SQUARES),
        (SHUFFLED, [row[::-1] for row in SQUARES]),
        (PARAMS, U),
        (PARAMS, [cov.iloc[::-1] for cov in COVS]),
        (PARAMS, np.array(COVS)),
        ((row.to_dict() for row in PARAMS), COVS),
        (pd.DataFrame(PARAMS, index=list("abcde")), pd.DataFrame(SQUARES)[TERMS[::-1]]),
        (pl.DataFrame(Q, TERMS), dict(zip(TERMS, U.T, strict=True))),
    ],
)
def test_terms_are_matched_by_name(estimates, variances):
    pooled = eb.pool(estimates, variances, df=23)
    assert pooled.index.tolist() == TERMS
    assert_allclose(pooled, pd.DataFrame(MICE[23]), rtol=1e-10)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_one_number_for_each_table(form):
    assert_allclose(eb.pool(form(Q[:, 0]), form(U[:, 0])), pd.DataFrame(MICE[np.inf])[:1], 1e-10)


def test_two_columns_of_a_table_of_results_are_one_term():
    results = pd.DataFrame({"b": Q[:, 0], "v": U[:, 0]})
    assert_allclose(eb.pool(results["b"], results["v"]), eb.pool(Q, U)[:1])


def test_tables_that_agree_give_the_plain_interval():
    pooled = eb.pool([0.1] * 3, [4] * 3, prob=0.8).iloc[0]
    assert (pooled["df"], pooled["fmi"]) == (np.inf, 0)
    assert_allclose(pooled[["lower", "upper"]], stats.norm(0.1, 2).interval(0.8))
    assert eb.pool([1, 1], [0, 0]).iloc[0].tolist() == [1, 0, np.inf, 1, 1, 0]
    assert eb.pool([1, 2], [0, 0], df=9).iloc[0].tolist()[2:] == [0, -np.inf, np.inf, 1]


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        (Q[:1], U[:1], "at least two"),
        ([], [], "at least two"),
        (1.0, 1.0, "one entry for each imputed table"),
        (Q, U.T, r"shape \(5, 2\) and variances has shape \(2, 5\)"),
        (PARAMS[0], SQUARES[0], "look like terms"),
        (pd.concat(PARAMS, axis=1), pd.concat(SQUARES, axis=1), "look like terms"),
        (PARAMS[:2], COVS[0], "look like terms"),
        (Q[:2], COVS[0].to_numpy(), "single covariance matrix"),
        (SHUFFLED, U, "order changes"),
        ([*PARAMS[:4], PARAMS[4][:1]], SQUARES, "Entries 4 and 0.*'const'"),
        (PARAMS, [row.rename({"const": "c"}) for row in SQUARES], r"\['c', 'const'\]"),
        ([*PARAMS[:4], Q[4]], U, "some do not"),
        ([row.set_axis(["a", "a"]) for row in PARAMS], U, "more than one term named 'a'"),
        ([[1, 2], [1]], [[1, 2], [1]], "number of terms"),
        (COVS, COVS, "a vector is needed"),
        ([1, np.nan], [1, 1], "nan .* position 1"),
        (np.ma.array([1, 2], mask=[0, 1]), [1, 1], "nan .* position 1"),
        ([1, "2"], [1, 1], "'2'"),
        ([1, 2], [1, -1], "not negative"),
    ],
)
def test_what_is_unclear_is_refused(estimates, variances, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eb.pool(estimates, variances)


@pytest.mark.parametrize("option", [{"df": 0}, {"df": np.nan}, {"prob": 95}])
def test_options_are_checked(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        eb.pool(Q, U, **option)
