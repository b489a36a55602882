import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import exactbayes as eb

PRIOR = eb.DirichletCategorical(concentration=[2, 1.5, 3])
NAMED = eb.DirichletCategorical(concentration={"<b>": 2, ("a", 1): 1.5, 7: 3})
labels = st.lists(st.integers(0, 2), max_size=20)


def test_evidence_and_posterior_match_quadrature():
    def integral(f):
        def integrand(q, p):
            density = stats.dirichlet.pdf([p, q, 1 - p - q], [2, 2, 3])
            return f(p) * density * p * (1 - p - q) ** 2

        return integrate.dblquad(integrand, 0, 1, 0, lambda p: 1 - p)[0]

    prior, y = eb.DirichletCategorical(concentration=[2, 2, 3]), [2, 0, 2]
    evidence = integral(lambda p: 1)
    assert prior.log_evidence(y) == pytest.approx(np.log(evidence))
    mean = integral(lambda p: p) / evidence
    assert prior.update(y).marginals()["p"].mean()[0] == pytest.approx(mean)
    assert prior.update(y).predictive().pmf(0) == pytest.approx(mean)


@given(labels, labels, st.sampled_from([1e-6, 1, 1e6]))
def test_updates_and_evidence_chain(first, second, scale):
    prior = eb.DirichletCategorical(concentration=scale * PRIOR.concentration)
    chained = prior.update(first).update_counts(np.bincount(second, minlength=3))
    np.testing.assert_allclose(chained.concentration, prior.update(first + second).concentration)
    parts = prior.log_evidence(first) + prior.update(first).log_evidence(second)
    assert prior.log_evidence(first + second) == pytest.approx(parts, abs=1e-7)


@pytest.mark.parametrize(
    "y",
    [
        (2.0, 0.0, 2.0),
        np.array([[2], [0], [2]], dtype="float32"),
        pd.Series([2, 0, 2], dtype="Int64"),
        pd.DataFrame({"k": pd.Categorical([2, 0, 2])}),
        pl.Series("k", [2, 0, 2]),
        xr.DataArray([2, 0, 2]),
    ],
)
def test_any_container(y):
    assert PRIOR.update(y).concentration.tolist() == [3, 1.5, 5]


def test_booleans_are_zero_and_one():
    coin = eb.DirichletCategorical(concentration=[1, 1])
    assert coin.update(np.array([True, True, False])).concentration.tolist() == [2, 3]


def test_counts_are_matched_by_label_and_not_by_position():
    y = pd.Series([2, 2, 2, 0])
    assert PRIOR.update_counts(y.value_counts()) == PRIOR.update(y)
    assert NAMED.update_counts({7: 2, ("a", 1): 1}) == NAMED.update([7, ("a", 1), 7])


def test_named_categories(rng):
    assert NAMED != PRIOR
    assert NAMED.summary().index.tolist() == ["p[<b>]", "p[('a', 1)]", "p[7]"]
    assert "<b>" not in NAMED._repr_html_()
    assert NAMED.predictive().pmf(("a", 1)) == pytest.approx(1.5 / 6.5)
    np.testing.assert_allclose(NAMED.predictive().pmf([7, "<b>"]), [3 / 6.5, 2 / 6.5])
    assert set(NAMED.predictive().rvs(200, rng)) == set(NAMED.categories)
    assert NAMED.update(NAMED.simulate(5, rng)[1]).concentration.sum() == 11.5


def test_the_default_prior_is_uniform_on_the_categories():
    assert eb.DirichletCategorical.for_data([5, 1, 5]).categories == (1, 5)
    y = pd.Series(pd.Categorical(["low"], categories=["low", "high"]))
    expected = eb.DirichletCategorical(concentration={"low": 0.5, "high": 0.5})
    assert eb.DirichletCategorical.for_data(y, concentration=0.5) == expected


def test_density_draws_and_simulation(rng):
    p = PRIOR.draw(random_seed=rng)["posterior"]["p"].values.reshape(-1, 3)
    np.testing.assert_allclose(PRIOR.logpdf(p=p), stats.dirichlet.logpdf(p.T, [2, 1.5, 3]))
    assert PRIOR.logpdf(p=[0.5, 0.6, 0.1]) == -np.inf
    assert stats.ks_1samp(p[:, 0] + p[:, 2], stats.beta(5, 1.5).cdf).pvalue > 1e-4
    assert stats.ks_1samp(p[:, 0] + p[:, 2], stats.beta(5, 2).cdf).pvalue < 1e-4
    truth, y = PRIOR.simulate(5000, rng)
    assert stats.chisquare(np.bincount(y), 5000 * truth["p"]).pvalue > 1e-4


def test_tiny_concentrations_do_not_underflow_early(rng):
    p = eb.DirichletCategorical(concentration=[0.02, 0.03]).draw(random_seed=rng)["posterior"]["p"]
    share, exact = float((p[..., 0] < 1e-30).mean()), stats.beta.cdf(1e-30, 0.02, 0.03)
    assert abs(share - exact) < 4 * np.sqrt(exact / 4000)


def test_a_category_with_no_concentration_has_no_chance_until_it_is_seen(rng):
    prior = eb.DirichletCategorical(concentration=[0, 2, 3])
    assert not prior.draw(random_seed=rng)["posterior"]["p"][..., 0].any()
    assert prior.logpdf(p=[0, 0.4, 0.6]) == pytest.approx(stats.beta.logpdf(0.4, 2, 3))
    np.testing.assert_allclose(prior.marginals()["p"].cdf(0.3)[:2], [1, stats.beta.cdf(0.3, 2, 3)])
    assert prior.log_evidence([0, 1]) == -np.inf
    assert prior.update([0]).summary().loc["p[0]", "mean"] == pytest.approx(1 / 6)
    certain = eb.DirichletCategorical(concentration=[0, 2]).summary()
    assert certain.to_numpy().tolist() == [[0, 0, 0, 0], [1, 0, 1, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *[
            (lambda bad=bad: eb.DirichletCategorical(concentration=bad), "concentration")
            for bad in (1, [], [[1, 2]], [1, -1], [0, 0], [1, np.nan], {"a": "b"})
        ],
        (lambda: PRIOR.update([0, 3]), "3 at position 1, which is not one of .* 0, 1, 2"),
        (lambda: PRIOR.update([0.5]), "0.5 at position 0"),
        (lambda: PRIOR.update([-1]), "-1 at position 0"),
        (lambda: PRIOR.update(pd.Series(["n/a"], name="k")), "column 'k', holds 'n/a'"),
        (lambda: PRIOR.update([0, pd.NA]), "1 missing .* position 1"),
        (lambda: PRIOR.update(np.eye(3)), r"\(3, 3\)"),
        (lambda: PRIOR.update_counts([1, 2]), r"\(2,\), but \(3,\)"),
        (lambda: PRIOR.update_counts([1, 2, 0.5]), "fraction"),
        (lambda: NAMED.update_counts({"c": 1}), "'c'"),
        (lambda: eb.DirichletCategorical.for_data([]), "no observations"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
