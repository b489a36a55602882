"""Run by test_extending.py, in a process of its own, since it registers a family for good."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import exactbayes as eb
from seatings import chance_of, seatings
from toy_family import GammaExponential

Y, DOSE = np.array([0.1, 0.2, 6.0, 9.0, np.nan]), np.array([1.0, 2.0, 1.0, 0.5, 2.0])
SHAPE, RATE = 3.0, 2.0
PRIOR = eb.DPMixture(concentration=1, base=GammaExponential(shape=SHAPE, rate=RATE))


def integral(rows, power=0):
    """Of lam^power × the prior × the likelihood, by quadrature."""

    def integrand(lam):
        each = stats.expon.pdf(Y[rows], scale=1 / (lam * DOSE[rows]))
        return lam**power * stats.gamma.pdf(lam, SHAPE, scale=1 / RATE) * np.nanprod(each)

    return integrate.quad(integrand, 0, np.inf)[0]


@pytest.fixture(scope="module")
def enumerated():
    """The chances that two rows share a cluster, and the mean of the missing time."""
    every = np.array(list(seatings(len(Y))))
    chances = np.array(
        [chance_of(tuple(x), 1) * np.prod([integral(x == k) for k in set(x)]) for x in every]
    )
    chances /= chances.sum()
    means = [integral(x == x[-1], -1) / integral(x == x[-1]) / DOSE[-1] for x in every]
    return np.tensordot(chances, every[:, None] == every[..., None], 1), chances @ means


@pytest.fixture(scope="module")
def fit():
    return eb.fit_mixture(Y, PRIOR, dose=DOSE, missing="impute", draws=5000, random_seed=1)


def test_it_fits(fit, enumerated):
    assert_allclose(PRIOR.update(Y, dose=DOSE, missing="impute").similarity(), enumerated[0], 1e-6)
    assert_allclose(fit.similarity(), enumerated[0], atol=4 * 0.5 / np.sqrt(5000))
    wrong = eb.fit_mixture(Y, PRIOR, dose=1, missing="impute", draws=5000, random_seed=1)
    assert np.abs(wrong.similarity() - enumerated[0]).max() > 4 * 0.5 / np.sqrt(5000)


def test_it_imputes(fit, enumerated):
    drawn = np.array([table.iloc[-1, 0] for table in fit.impute(2000, random_seed=1)])
    assert drawn.min() > 0
    assert abs(drawn.mean() - enumerated[1]) < 4 * stats.sem(drawn)
    assert abs(fit.impute().iloc[-1, 0] - enumerated[1]) < 4 * stats.sem(drawn)


def test_it_answers_with_its_own_shape_of_density(fit):
    predictive = fit.predictive(dose=2)
    assert_allclose(predictive.cdf(1.5), integrate.quad(predictive.pdf, 0, 1.5)[0])
    assert_allclose(predictive.cdf(predictive.ppf([1e-4, 0.5, 0.99])), [1e-4, 0.5, 0.99])
    assert predictive.support() == (0, np.inf)
    tails = fit.functional(lambda density: density.sf(1.5), dose=2, random_seed=1)
    assert abs(tails.mean() - predictive.sf(1.5)) < 4 * stats.sem(tails)


def test_it_is_saved_and_runs_on(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    again = eb.MixtureFit.load(tmp_path / "fit.nc")
    assert again.prior == fit.prior
    assert_array_equal(again.extend(10).label_draws(), fit.extend(10).label_draws())


def test_its_row_data_choose_it_and_its_default():
    y, dose = Y[:4], DOSE[:4]
    base = eb.fit_mixture(y, dose=dose, random_seed=1).prior.base
    assert base == GammaExponential.for_data(y, dose)
