"""Booleans, and categories of numbers, answer the calls that any numbers do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb

pytestmark = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")

TABLE = pd.DataFrame(
    {
        "x": [0.31, -1.2, 0.83, 2.1, -0.47, 1.6],
        "flag": [True, False, True, True, False, True],
        "year": pd.Categorical([2010, 2007, 2010, 2008, 2010, 2007], [2010, 2007, 2008]),
    }
)
NUMBERS = TABLE.astype(float)
PLAIN = {"learn_base": False, "resolution": None}


@pytest.fixture(scope="module")
def fit():
    """Of one cluster, so that each share is a Dirichlet's mean."""
    prior = eb.DPMixture.for_data(TABLE, concentration=1e-12)
    settings = {"draws": 20, "tune": 20, "thin": 1, "chains": 2, "cores": 1}
    return eb.fit_mixture(TABLE, prior, random_seed=1, progressbar=False, **settings)


@pytest.mark.parametrize(
    "overrides",
    [{}, PLAIN, {"base": eb.DiagonalNormalGamma}, {"base": eb.Independent}, {"missing": "impute"}],
)
def test_they_are_categories_whatever_else_is_given(overrides):
    base = eb.DPMixture.for_data(TABLE, **overrides).base
    assert base.blocks["flag"].categories == (False, True)
    assert base.blocks["year"].categories == (2007, 2008, 2010)


def test_one_column_of_them_is_a_category_unless_a_base_reads_it():
    assert eb.DPMixture.for_data(TABLE["flag"]).base.categories == (False, True)
    counts = eb.DPMixture.for_data(TABLE["flag"], base=eb.BetaBinomial)
    assert counts == eb.DPMixture.for_data(NUMBERS["flag"], base=eb.BetaBinomial)


def test_many_different_numbers_are_measurements():
    y = pd.DataFrame({"u": np.arange(201.0), "v": np.sin(np.arange(201))})
    assert eb.DPMixture.for_data(y.astype({"u": "category"})) == eb.DPMixture.for_data(y)
    with pytest.raises(ValueError, match="201 categories"):
        eb.DPMixture.for_data(y, base=eb.DirichletCategorical)


def test_simulated_rows_are_an_array_of_the_labels():
    parameters, y = eb.DPMixture.for_data(TABLE).simulate(500, random_seed=1)
    assert (y.dtype, y.shape) == (float, (500, 3))
    assert set(y[:, 2]) <= {2007, 2008, 2010}
    assert {"mu", "cov", "kappa", "scale"} <= set(parameters)


@pytest.mark.slow
def test_the_plain_default_has_a_pymc_model_of_the_numbers():
    model = eb.dp_mixture_model(TABLE, eb.DPMixture.for_data(TABLE, **PLAIN), truncation=3)
    assert_array_equal(model["y_data"].get_value(), NUMBERS)


@pytest.mark.slow
def test_a_category_of_numbers_has_a_cdf_and_quantiles(fit):
    counts = fit.prior.base.blocks["year"].concentration + np.array([2, 1, 3])
    first, second, _ = np.cumsum(counts) / counts.sum()
    year = fit.predictive().marginal("year")
    assert_allclose(year.cdf([0, 2007, 2009, 2010]), [0, first, second, 1], atol=1e-9)
    assert_allclose(year.pdf([0, 2007, 2009]), [0, first, 0], atol=1e-9)
    assert_array_equal(year.ppf([first / 2, (first + second) / 2, 0.99]), [2007, 2008, 2010])


@pytest.mark.slow
def test_answers_hold_the_numbers_and_not_their_codes(fit):
    assert_allclose(fit.predictive().logpdf(NUMBERS.to_numpy()), fit.predictive().logpdf(TABLE))
    assert fit.partition().table.loc[0, "mean[year]"] == pytest.approx(NUMBERS["year"].mean())
    assert_array_equal(fit.idata["observed_data"]["y"].sel(feature="year"), NUMBERS["year"])
    assert {"kappa", "scale[x]"} <= set(fit.summary().index)
    replicated = fit.replicate(20, random_seed=1)["posterior_predictive"]["y"].sel(feature="year")
    alone = fit.replicate(20, random_seed=1, column="year")["posterior_predictive"]["y"]
    for years in (replicated, alone, fit.predictive().rvs(100, random_state=1)[:, 2]):
        assert set(np.ravel(years)) == {2007, 2008, 2010}
    assert eb.plot_density(fit, columns="year").get_xlim()[0] > 2000


@pytest.mark.slow
def test_another_number_is_a_gap_to_predict_proba(fit):
    with pytest.warns(eb.DataWarning, match="taken as missing"):
        chances = fit.predict_proba([[0.5, 0.5, 2009]])
    assert_allclose(chances, fit.predict_proba({"x": [0.5]}), rtol=1e-9)
