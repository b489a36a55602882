import numpy as np
import pytest
from numpy.testing import assert_allclose

from exactbayes.solver.modes.newton import climb


@pytest.mark.parametrize("seed", range(4))
def test_climbers_that_start_on_cliffs_do_not_stop_the_others(seed):
    """Log-Gamma variables in mixed units: a corner can fall 1e250 times more than a side."""
    rng = np.random.default_rng(seed)
    mixing = (np.eye(10) + rng.normal(0, 0.7, (10, 10))) * 10 ** rng.uniform(-4, 4, (10, 1))
    unmixing = np.linalg.inv(mixing)

    def density(x):
        z = x @ unmixing.T
        return (20 * z - np.exp(z)).sum(axis=-1)

    starts = np.vstack([np.zeros(10), rng.normal(0, 60, (100, 10))]) @ mixing.T
    with np.errstate(all="ignore"):
        peaks, logps, _ = climb(density, starts)
    assert_allclose(unmixing @ peaks[logps.argmax()], np.log(20), atol=0.01)
