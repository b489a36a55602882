import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import exactbayes as eb
from exactbayes.sklearn import DPMixtureClusterer, DPMixtureImputer

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning"),
]

SHORT = {"draws": 50, "tune": 30, "chains": 2, "random_state": 1}


@pytest.fixture
def groups(rng):
    """Three groups 10 sd apart, in each of which y follows x to within 0.3."""
    labels = np.repeat([0, 1, 2], [60, 40, 20])
    x = rng.normal(size=120)
    y = x + 0.3 * rng.normal(size=120) + np.array([0, 15, -5])[labels]
    return pd.DataFrame({"x": x + 10 * labels, "y": y}, index=np.arange(120) * 3), labels


@parametrize_with_checks(
    [kind(draws=10, tune=10, chains=1) for kind in (DPMixtureClusterer, DPMixtureImputer)]
)
@pytest.mark.filterwarnings("ignore::exactbayes.DataWarning")  # the checks' data are often digits
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_pipeline_finds_the_groups_and_samples_from_them(groups):
    table, labels = groups
    pipeline = make_pipeline(StandardScaler(), DPMixtureClusterer(**SHORT))
    pipeline[0].set_output(transform="pandas")
    assert_array_equal(pipeline.fit_predict(table), labels)
    assert_array_equal(pipeline.predict(table), labels)
    assert_allclose(pipeline.predict_proba(table * 1e3).sum(axis=1), 1)

    rows, drawn = pipeline[-1].sample(2000)
    nearest = np.digitize(pipeline[0].inverse_transform(rows)[:, 0], [5, 15])
    assert adjusted_rand_score(nearest, drawn) > 0.9
    # The shares' Monte Carlo error is at most 0.011, and a new cluster takes about 0.005.
    assert_allclose(np.bincount(drawn) / 2000, [1 / 2, 1 / 3, 1 / 6], atol=0.05)


def test_a_number_of_clusters_is_kept_until_the_next_fit(groups):
    clusterer = DPMixtureClusterer(2, **SHORT).fit(groups[0])
    assert clusterer.n_clusters_ == 2
    assert clusterer.set_params(n_clusters=3).predict_proba(groups[0]).shape == (120, 2)


def test_cross_validation_scores_near_the_true_model(groups):
    folds = KFold(3, shuffle=True, random_state=1)
    ours, told = (
        cross_val_score(model, groups[0], cv=folds).mean()
        for model in (DPMixtureClusterer(**SHORT), GaussianMixture(3, random_state=1))
    )
    assert ours == pytest.approx(told, abs=0.2)


def test_gaps_follow_their_own_groups_line(groups):
    table, labels = groups
    holed = table.assign(y=table["y"].mask(np.arange(120) % 4 == 0))
    filled = DPMixtureImputer(**SHORT).set_output(transform="pandas").fit_transform(holed)
    pd.testing.assert_frame_equal(filled.where(holed.notna()), holed)
    errors = (filled - table)["y"][holed["y"].isna()]
    assert np.sqrt(np.mean(errors**2)) < 0.45  # the noise is 0.3, and a group's mean would give 1

    folds = KFold(2, shuffle=True, random_state=1)  # so that each fit meets all three groups
    ours, by_means = (
        cross_val_score(make_pipeline(imputer, LogisticRegression()), holed, labels == 1, cv=folds)
        for imputer in (DPMixtureImputer(**SHORT), SimpleImputer())
    )
    assert ours.mean() == 1 > by_means.mean()


def test_a_table_of_categories_and_gaps_goes_in_as_it_is():
    penguins = eb.datasets.penguins().drop(columns="year").iloc[::3]
    filled = DPMixtureImputer(**SHORT).fit_transform(penguins)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.where(penguins.notna()), penguins)

    clusterer = DPMixtureClusterer(3, **SHORT).fit(penguins)
    assert adjusted_rand_score(clusterer.predict(penguins), penguins["species"]) > 0.9
    assert np.isfinite(clusterer.score_samples(penguins)).all()
    assert set(clusterer.sample(50)[0]["sex"]) == {"female", "male"}


MIXED = {
    "x": [0.1, 0.4, None, 5.2, 5.9, 5.5, 0.3, 5.0],
    "kind": ["a", "a", "a", "b", None, "b", "a", "b"],
    "flag": [True, True, False, None, False, False, True, False],
}


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(MIXED).astype({"kind": "category", "flag": "boolean", "x": "Float64"}),
        pd.DataFrame(MIXED).assign(**{"Unnamed: 3": np.nan}),
        pd.DataFrame(MIXED).set_axis(["x", 1, "flag"], axis=1),
        pd.DataFrame(MIXED).to_numpy().tolist(),
        pl.DataFrame(MIXED),
        pl.DataFrame(MIXED).cast({"kind": pl.Enum(["a", "b"])}),
        MIXED,
    ],
)
def test_any_table_that_can_be_fitted_goes_in(table):
    run = SHORT | {"draws": 10, "tune": 10}
    for kind, method in [(DPMixtureClusterer, "score_samples"), (DPMixtureImputer, "transform")]:
        fitted, plain = (kind(**run).fit(y) for y in (table, pd.DataFrame(MIXED)))
        assert fitted.n_features_in_ == 3
        assert_array_equal(
            np.array(getattr(fitted, method)(table)), getattr(plain, method)(pd.DataFrame(MIXED))
        )


def test_a_new_row_may_have_no_label_at_all():
    imputer = DPMixtureImputer(**SHORT).fit(pl.DataFrame(MIXED))
    row = pl.DataFrame({"x": [5.4], "kind": [None], "flag": [None]})
    assert imputer.transform(row).iloc[0].tolist() == [5.4, "b", False]
