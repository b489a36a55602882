"""From a raw table to clusters, a picture, imputations and a saved fit."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb
from exactbayes.mixture.fit import impute_new_rows
from table_cases import BASE, BESIDE, TABLE

pytestmark = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")
slow = pytest.mark.slow

QUIETLY = {"random_seed": 1, "cores": 1, "progressbar": False}
PENGUINS = eb.datasets.penguins()
FLAGGED = eb.datasets.faithful().assign(long=lambda y: y["waiting"] > 70)


@cache
def penguins_fit():
    return eb.fit_mixture(PENGUINS, missing="impute", draws=200, **QUIETLY)


def test_the_default_has_one_normal_block_and_a_table_for_associated_categories():
    prior = eb.DPMixture.for_data(PENGUINS.astype({"year": "category"}), missing="impute")
    numbers, *tables = prior.base.blocks
    assert numbers[-4:] == tuple(PENGUINS.columns[2:6])
    assert tables == ["species & island", "sex", "year"]
    assert_allclose(prior.resolution[prior.resolution > 0], [0.1, 0.1, 1, 25])
    assert "'sex': DirichletCategorical(concentration={'female'" in repr(prior)


def test_whole_numbers_can_be_taken_as_categories():
    prior = eb.DPMixture.for_data(np.eye(3, dtype=int), base=eb.DirichletCategorical)
    assert [block.categories for block in prior.base.blocks.values()] == [(0, 1)] * 3


def test_overrides_are_for_the_numbers_alone():
    base = eb.DPMixture.for_data(FLAGGED, mean=[3, 70]).base
    assert next(iter(base.blocks.values())).mean.tolist() == [3, 70]


def test_gaps_need_asking_for_and_a_column_needs_a_value():
    with pytest.raises(ValueError, match='missing="impute"'):
        eb.fit_mixture(PENGUINS)
    for y in (PENGUINS, eb.datasets.faithful()):
        with pytest.raises(ValueError, match="Every value of column 'notes' is missing"):
            eb.fit_mixture(y.assign(notes=None), missing="impute")


def test_closed_forms_are_compared_on_the_known_cells():
    y = PENGUINS[["sex", "body_mass_g", "island"]]
    prior = eb.Independent.for_data(y, missing="impute")
    options = {"missing": "impute", "resolution": 0, "progressbar": False}
    table = eb.compare_densities(y.iloc[:12], {"table": prior}, folds=12, **options)
    whole = prior.log_evidence(y.iloc[:12], missing="impute")
    rest = [prior.log_evidence(y.iloc[:12].drop(row), missing="impute") for row in range(12)]
    assert table.loc["table", "log_score"] == pytest.approx(whole - np.mean(rest))


@pytest.mark.slow
def test_check_passes_exact_draws_and_fails_blocks_that_depend_on_each_other():
    exact = BASE.update(TABLE, **BESIDE)
    draws = exact.draw(random_seed=1)
    assert eb.check(draws, exact).verdict == "pass"
    posterior = draws["posterior"].to_dataset()
    ranks = posterior["mu_c"].values.ravel().argsort().argsort()
    posterior["lam_visits"][:] = np.sort(posterior["lam_visits"], axis=None)[ranks].reshape(4, -1)
    assert eb.check(posterior, exact).verdict == "fail"


@slow
def test_the_penguins_clusters_keep_the_species_apart():
    fit = penguins_fit()
    partition = fit.partition()
    assert PENGUINS.groupby(partition.labels)["species"].nunique().max() == 1
    assert partition.table.loc[0, "share[species=Adelie]"] == 1
    assert eb.plot_partition(fit) is not None
    assert np.isfinite(fit.loo().elpd_i).all()


@slow
def test_a_fit_is_saved_and_extended_with_its_labels_and_gaps(tmp_path):
    fit = penguins_fit()
    fit.save(tmp_path / "fit.nc")
    loaded = eb.MixtureFit.load(tmp_path / "fit.nc")
    assert loaded.prior == fit.prior
    pd.testing.assert_frame_equal(loaded.data, PENGUINS)
    pd.testing.assert_frame_equal(loaded.impute(), fit.impute())
    longer = [each.extend(10, cores=1, progressbar=False).label_draws() for each in (fit, loaded)]
    assert np.array_equal(*longer)


@slow
def test_some_columns_classify_as_gaps_in_the_others_do():
    fit, x = penguins_fit(), PENGUINS.dropna().iloc[::40]
    for names in (["body_mass_g", "island"], ["sex"]):
        chances = fit.predict_proba(x[names])
        with_gaps = x[names].reindex(columns=PENGUINS.columns)
        pd.testing.assert_frame_equal(chances, fit.predict_proba(with_gaps, missing="impute"))
    assert fit.predict_proba({"species": "Adelie", "sex": "female"}).max(axis=None) > 0.9
    with pytest.raises(ValueError, match='missing="impute"'):
        fit.predict_proba(PENGUINS)
    with pytest.raises(ValueError, match=r"'Emperor'.*not one of the categories"):
        fit.predict_proba({"species": "Emperor"})


@slow
def test_new_rows_are_imputed_by_the_conditional_mean():
    fit, x = penguins_fit(), PENGUINS.dropna().iloc[::60]
    filled = impute_new_rows(fit, x.assign(body_mass_g=np.nan))["body_mass_g"]
    given = fit.predictive().given(x.drop(columns="body_mass_g"))
    assert_allclose(filled, given.mean(), rtol=0.01)
    assert impute_new_rows(fit, x.assign(species=None))["species"].tolist() == list(x["species"])


@slow
def test_impute_keeps_dtypes_the_index_and_every_known_cell():
    y = PENGUINS.iloc[::3].astype(
        {"sex": "category", "bill_depth_mm": "float32", "body_mass_g": "Int64", "island": object}
    )
    y = y.assign(year=(y["year"] > 2007).astype("boolean")).set_axis(["a", "b"] * 57 + ["c"])
    y.iloc[5] = np.nan
    fit = eb.fit_mixture(y, missing="impute", transform="log", draws=50, **QUIETLY)
    for table in [fit.impute(), *fit.impute(2, random_seed=1)]:
        assert table.notna().all(axis=None)
        pd.testing.assert_frame_equal(table.mask(y.isna().to_numpy()), y)
    assert 3500 < fit.impute()["body_mass_g"].iloc[5] < 5000


@slow
def test_a_boolean_column_answers_as_a_number_did():
    fit = eb.fit_mixture(FLAGGED, draws=50, **QUIETLY)
    predictive, share = fit.predictive(), FLAGGED["long"].mean()
    assert_allclose(predictive.logpdf(FLAGGED), predictive.logpdf(FLAGGED.to_numpy(float)))
    assert predictive.pdf([3, 70, 0.5]) == 0
    assert predictive.rvs(4, random_state=1).shape == (4, 3)
    assert np.less(*predictive.band([4.5, 80, 1], draws=50))
    flag = predictive.marginal("long")
    assert_allclose([flag.mean(), flag.sf(0.5), flag.pdf(1)], share, atol=0.01)
    assert (flag.ppf(0.9), flag.std()) == (1, pytest.approx(0.49, abs=0.01))
    assert set(flag.rvs(50, random_state=1)) == {0, 1}
    assert {"mean[long]", "sd[long]"} <= set(fit.partition().table)
    assert fit.replicate(2)["posterior_predictive"]["y"].shape == (1, 2, 272, 3)
    for columns in (["eruptions", "long"], ["long"]):
        assert eb.plot_density(fit, columns=columns) is not None


@slow
def test_tight_groups_are_found_beside_a_category_and_gaps(rng):
    groups = np.repeat(np.arange(25), 8)
    values = 10 * np.array(divmod(groups, 5)).T + 0.1 * rng.standard_normal((200, 2))
    y = pd.DataFrame(values, columns=["u", "v"]).assign(coin=rng.choice(["h", "t"], 200))
    y.loc[::9, "u"] = y.loc[::7, "coin"] = None
    fit = eb.fit_mixture(y, missing="impute", draws=50, **QUIETLY)
    assert 25 <= fit.n_clusters().median() <= 30


@slow
def test_a_mixture_of_tables_is_calibrated():
    """A right sampler fails with a chance of 0.001."""
    blocks = {key: BASE.blocks[key] for key in ["colour", ("a", "b"), "visits"]}
    prior = eb.DPMixture(concentration=1, base=eb.Independent(blocks=blocks))

    def fit(y, prior, random_seed):
        quietly = QUIETLY | {"random_seed": random_seed}
        return eb.fit_mixture(y, prior, draws=100, chains=2, tune=20, thin=3, **quietly)

    options = {"n_obs": 6, "fit": fit, "simulations": 60, "draws": 50, "false_alarm": 0.001}
    assert eb.calibrate(prior, **options, random_seed=1, progressbar=False).verdict == "pass"
