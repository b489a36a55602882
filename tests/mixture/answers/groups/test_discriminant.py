import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from exactbayes.mixture.answers.groups.discriminant import places, separation, separations


def quantiles(law, n=20_000):
    return law.ppf((np.arange(n) + 0.5) / n)[:, None]


def test_each_row_is_placed_by_a_regression_on_the_others(rng):
    rows, sides = rng.normal(size=(12, 5)), np.repeat([-5 / 12, 7 / 12], [7, 5])
    design, ridge = np.column_stack([np.ones(12), rows]), np.diag([0, *[25 / 12] * 5])
    expected = []
    for row in range(12):
        x, y = np.delete(design, row, axis=0), np.delete(sides, row)
        expected.append(design[row] @ np.linalg.solve(x.T @ x + ridge, x.T @ y))
    assert_allclose(np.concatenate(places(rows[:7], rows[7:])), expected)


def test_two_normals_are_their_distance_apart_and_flat_halves_the_root_of_twelve():
    normal, flat = quantiles(stats.norm), quantiles(stats.uniform)
    # Each loses its standard error, which is √((4 + distance² / 2) / 40,000).
    assert separation(normal, normal + 5) == pytest.approx(5 - 0.02, abs=0.005)
    assert separation(flat, flat + 1) == pytest.approx(12**0.5 - 0.016, abs=0.005)


def test_many_columns_do_not_part_sets_that_are_alike(rng):
    assert separations(rng.normal(size=(60, 200)), np.arange(60) % 2)[0, 1] < 1


def test_units_and_a_remote_cluster_change_nothing(rng):
    labels = np.arange(90) // 30
    values = rng.normal(size=(90, 3)) + 4 * labels[:, None]
    values[60:] = 100
    apart = separations(values, labels)[0, 1]
    values[60:] = 2.0**70
    assert separations(values * [1e-9, 1, 1e9], labels)[0, 1] == pytest.approx(apart)
