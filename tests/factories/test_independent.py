"""The default prior of a table with Booleans or numbered labels, made plain, serves PyMC."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb
from mixture_cases import Z_LIMIT, largest_z
from uncompiled import uncompiled

pytestmark = pytest.mark.slow

TABLE = pd.DataFrame(
    {
        "flag": [True, False, True, True, False, True],
        "x": [0.31, -1.2, 0.83, 2.1, -0.47, 1.6],
        "year": pd.Categorical([2010, 2007, 2010, 2008, 2010, 2007]),
        "z": [1.3, 0.2, -0.8, 0.4, 2.2, 0.9],
    }
)


def plain(table):
    return eb.DPMixture.for_data(table, concentration=0.5, learn_base=False, resolution=None)


@uncompiled
def test_rows_are_scored_and_drawn_block_by_block(rng):
    """Right draws fail with a chance of 4e-5."""
    model = eb.dp_mixture_model(TABLE, plain(TABLE), truncation=3)
    assert_array_equal(model["y_data"].get_value(), TABLE.astype(float))
    w, mu, cov = np.array([0.5, 0.3, 0.2]), rng.normal(size=(3, 2)), [np.eye(2) + 0.5] * 3
    flag, year = rng.dirichlet([1, 1], 3), rng.dirichlet([1, 1, 1], 3)
    given = pm.do(model, {"w": w, "mu": mu, "cov": np.array(cov), "p_flag": flag, "p_year": year})

    normal = np.array([stats.multivariate_normal(m, cov[0]).pdf(TABLE[["x", "z"]]) for m in mu])
    expected = w @ (normal * flag[:, TABLE["flag"] * 1] * year[:, TABLE["year"].cat.codes])
    rows = TABLE.to_numpy(float)
    assert_allclose(np.exp(pm.logp(given["y"], rows).eval()), expected)
    assert np.isneginf(pm.logp(given["y"], rows + np.array([0, 0, 0.5, 0])).eval()).all()

    drawn = pm.draw(given["y"], 500, random_seed=1).reshape(-1, 4)
    seen = np.column_stack([drawn[:, 0], drawn[:, 1], drawn[:, 0] * (drawn[:, 2] == 2010)])
    means = w @ np.column_stack([flag[:, 1], mu[:, 0], flag[:, 1] * year[:, 2]])
    assert largest_z(seen, means) < Z_LIMIT


@pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")
def test_mixture_gibbs_finds_the_exact_posterior():
    prior = plain(TABLE)
    model = eb.dp_mixture_model(TABLE, prior)
    settings = {"chains": 2, "cores": 1, "progressbar": False, "compute_convergence_checks": False}
    with model:
        idata = pm.sample(600, tune=50, step=eb.MixtureGibbs(), random_seed=1, **settings)
    fit = eb.mixture_from_pymc(idata, model, random_seed=1)
    assert eb.check(fit, prior.update(TABLE)).verdict == "pass"


@pytest.mark.parametrize("prior", [plain, eb.Independent.for_data])
def test_text_and_several_normal_blocks_are_refused(prior):
    table = TABLE.assign(flag=list("ababab")) if prior is plain else TABLE
    mixture = plain(table) if prior is plain else eb.DPMixture(concentration=1, base=prior(table))
    with pytest.raises(TypeError, match="use fit_mixture"):
        eb.dp_mixture_model(table, mixture)
