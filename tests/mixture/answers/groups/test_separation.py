"""The leave-one-out formulas, against leaving each row out."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from exactbayes.mixture.answers.groups.grouping import _scores
from exactbayes.mixture.answers.groups.separation import Space


def scatter(rows):
    return len(rows) * np.cov(rows.T, bias=True)


def test_each_row_is_placed_by_the_discriminant_of_the_others(rng):
    first, second = rng.normal(size=(7, 3)), 1 + rng.normal(size=(5, 3))
    expected = []
    for i, row in enumerate(np.vstack([first, second])):
        a, b = (np.delete(first, i, 0), second) if i < 7 else (first, np.delete(second, i - 7, 0))
        cov = (6 * np.eye(3) + scatter(a) + scatter(b)) / 16
        gap, middle = b.mean(axis=0) - a.mean(axis=0), (a.mean(axis=0) + b.mean(axis=0)) / 2
        direction = np.linalg.solve(cov, gap)
        expected.append((row - middle) @ direction / np.sqrt(gap @ direction))
    assert_allclose(np.append(*Space(first, influence=0)._places(first, second)), expected)


def test_each_row_is_scored_by_the_predictive_of_the_groups_other_rows(rng):
    rows, own, pooled = rng.normal(size=(9, 2)), np.arange(9) < 6, np.array([[2, 0.5], [0.5, 1]])
    expected = []
    for i, row in enumerate(rows):
        others = rows[own & (np.arange(9) != i)]
        n, df = len(others), 4 + len(others) + 1
        shape = (4 * pooled + scatter(others)) * (n + 1) / (n * df)
        expected.append(
            np.log(n * np.pi) + stats.multivariate_t(others.mean(0), shape, df).logpdf(row)
        )
    assert_allclose(
        _scores(rows - rows[own].mean(axis=0), own, 4 * pooled + scatter(rows[own])), expected
    )
