"""Over generated models, the stated error covers the true one."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from solver_cases import solved, true_error

pytestmark = pytest.mark.slow


def generated(rng, dimension, kinds):
    """Independent variables of known shape, seen through a random linear map in random units."""
    parts = []
    for kind in rng.choice(kinds, dimension):
        a, b = rng.uniform(*((1, 8) if dimension < 5 else (15, 60)), 2)
        parts.append(
            {
                "skewed": (stats.loggamma(a), lambda z, a=a: a * z - pt.exp(z)),
                "heavy": (stats.t(a + 4), lambda z, a=a: pm.logp(pm.StudentT.dist(a + 4), z)),
                "kinked": (stats.laplace(), lambda z: -pt.abs(z)),
                "walled": (
                    stats.truncnorm(-b / 4, np.inf),
                    lambda z, b=b: pt.switch(z > -b / 4, -(z**2) / 2, -np.inf),
                ),
                "split": (
                    stats.Mixture(
                        [stats.Normal(mu=0, sigma=1), stats.Normal(mu=2 * a, sigma=b / 4)],
                        weights=[0.7, 0.3],
                    ),
                    lambda z, a=a, b=b: pm.logp(
                        pm.NormalMixture.dist([0.7, 0.3], [0, 2 * a], [1, b / 4]), z
                    ),
                ),
            }[kind]
        )
    mixing = (np.eye(dimension) + rng.normal(0, 0.7, (dimension,) * 2)) * 10 ** rng.uniform(
        -4, 4, (dimension, 1)
    )

    def write():
        z = np.linalg.inv(mixing) @ pm.Flat("x", shape=dimension)
        pm.Potential("density", sum(logp(z[i]) for i, (_, logp) in enumerate(parts)))

    means = [law.mean() for law, _ in parts]
    variances = [
        law.variance() if isinstance(law, stats.Mixture) else law.var() for law, _ in parts
    ]
    return write, mixing @ means, np.sqrt(mixing**2 @ variances)


SMOOTH, ROUGH = ["skewed", "heavy", "split"], ["skewed", "kinked", "walled"]


@pytest.mark.parametrize(
    ("dimension", "kinds", "models", "most"),
    [
        (1, SMOOTH, 10, 1e-4),
        (2, SMOOTH, 10, 1e-4),
        (3, SMOOTH, 5, 1e-4),
        (4, SMOOTH[:2], 3, 1e-4),
        (1, ROUGH, 6, 2e-4),
        (2, ROUGH, 4, 1e-3),
        (3, ROUGH, 2, 3e-3),
        (5, SMOOTH[:2], 2, 3e-3),
        (10, SMOOTH[:2], 3, 3e-3),
    ],
)
def test_stated_error_covers_the_true_error(dimension, kinds, models, most):
    """A sampled answer exceeds its bound at most once in 500, so about 1 run in 50 would alarm."""
    rng = np.random.default_rng(dimension)
    for _ in range(models):
        write, mean, sd = generated(rng, dimension, kinds)
        solution = solved(write)
        x = solution.marginals()["x"]
        assert true_error(x, mean, sd) <= x.error.max() <= min(most, solution.error)
