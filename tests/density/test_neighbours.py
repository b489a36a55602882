import numpy as np
import pytest

import exactbayes as eb


@pytest.mark.parametrize(("width", "ball"), [(1, 2), (2, np.pi), (3, 4 * np.pi / 3)])
@pytest.mark.parametrize("k", [1, 7, 50])
def test_the_estimate_is_k_over_n_times_the_balls_volume(width, ball, k, rng):
    y, x = rng.normal(size=(2, 50, width))
    radius = np.sort(np.linalg.norm(x[:, None] - y, axis=-1))[:, k - 1]
    knn = eb.KNNDensity(y, k)
    np.testing.assert_allclose(knn.radius(x), radius, rtol=1e-13)
    np.testing.assert_allclose(knn.pdf(x), k / (50 * ball * radius**width), rtol=1e-12)


def test_the_default_k_is_root_n_but_more_than_any_tie(rng):
    assert eb.KNNDensity(rng.normal(size=400)).k == 20
    ratings = np.repeat([1, 2, 3], [10, 70, 20])
    knn = eb.KNNDensity(ratings)
    assert knn.k == 71
    assert np.isfinite(knn.logpdf(ratings)).all()


def test_ties_make_it_infinite_with_a_warning():
    with pytest.warns(eb.DataWarning, match="infinite at 1 point.*larger k"):
        density = eb.KNNDensity([1, 1, 1, 5], k=3).pdf([1, 2])
    np.testing.assert_allclose(density, [np.inf, 3 / 8])


def test_values_a_rounding_apart_are_tied():
    with pytest.warns(eb.DataWarning, match="infinite at 1 point"):
        assert eb.KNNDensity([0.3, 0.1 + 0.2, 5], k=2).pdf(0.3) == np.inf


def test_a_k_above_n_is_n_with_a_warning():
    with pytest.warns(eb.DataWarning, match="k is 9, but there are only 2 rows"):
        knn = eb.KNNDensity([0, 4], k=9)
    assert (knn.k, knn.pdf(1)) == (2, pytest.approx(1 / 6))
    assert eb.KNNDensity([3.0]).pdf(5) == pytest.approx(1 / 4)


@pytest.mark.parametrize("k", [0, 2.5, np.nan])
def test_a_wrong_k_is_refused(k):
    with pytest.raises(ValueError, match="k must be"):
        eb.KNNDensity([1, 2, 3], k)


def test_standardized_columns_are_free_of_units_and_others_warn():
    y, units = eb.datasets.faithful(), np.array([1e-9, 1e3])
    expected = eb.KNNDensity(y / y.std()).pdf(y / y.std()) / y.std().prod()
    density = eb.KNNDensity(y * units, standardize=True).pdf(y * units)
    np.testing.assert_allclose(density * units.prod(), expected, rtol=1e-10)
    with pytest.warns(eb.DataWarning, match="column 'waiting'.*standardize=True"):
        eb.KNNDensity(y * units)


def test_it_says_that_it_is_not_normalised():
    knn = eb.KNNDensity([1, 2, 4])
    assert "not normalised" in knn._repr_html_()
    assert not any(hasattr(knn, name) for name in ("cdf", "rvs"))
