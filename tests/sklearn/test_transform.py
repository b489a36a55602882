import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from exactbayes.sklearn import DPMixtureClusterer

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning"),
]


def test_the_groups_probabilities_are_features_in_the_middle_of_a_pipeline(rng):
    labels = np.repeat([0, 1, 2], [60, 40, 20])
    table = pd.DataFrame(rng.normal(size=(120, 2)) + 10 * labels[:, None], np.arange(120) * 3)
    table.columns, outcome = ["x", "y"], np.array([1.0, 7, 2])[labels]
    clusterer = DPMixtureClusterer(draws=50, tune=30, chains=2, random_state=1)
    with pytest.raises(NotFittedError):
        clusterer.get_feature_names_out()

    pipeline = make_pipeline(clusterer, LinearRegression()).set_output(transform="pandas")
    assert_allclose(pipeline.fit(table, outcome).predict(table), outcome, atol=0.01)
    features = clusterer.transform(table)
    assert features.index.equals(table.index)
    assert features.columns.tolist() == [f"dpmixtureclusterer{label}" for label in range(3)]
    assert pipeline[-1].feature_names_in_.tolist() == clusterer.get_feature_names_out().tolist()
    assert_allclose(features, clusterer.predict_proba(table))
    pd.testing.assert_frame_equal(clusterer.fit_transform(table), features)
