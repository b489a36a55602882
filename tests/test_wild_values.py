"""One wild value, of any size and either sign, hardly changes any default's answer for the rest."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import exactbayes as eb

pytestmark = pytest.mark.filterwarnings("ignore:.*code for a missing value")

KINDS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "two groups": lambda rng, size: rng.normal(size=size) + 8 * (np.arange(size[0]) % 2)[:, None],
    "rounded": lambda rng, size: rng.normal(5, 2, size).round(),
    "skewed": lambda rng, size: rng.gamma(2, size=size),
    "mostly zeros": lambda rng, size: rng.normal(size=size) * (rng.random(size) < 0.2),
    "small units": lambda rng, size: 1e-9 * rng.normal(size=size),
}


@st.composite
def spoilt(draw, widths=(1, 2, 3)):
    """Clean rows, and the same with a last row that has a wild value in one or all columns."""
    rng, width = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from(widths))
    rows = KINDS[draw(st.sampled_from(list(KINDS)))](rng, (101, width))
    y, row = rows[:100], rows[100]
    size = draw(st.just(1e150) | st.floats(1.7, 160).map(lambda e: np.abs(y).max() * 10**e))
    row[: draw(st.sampled_from([1, width]))] = draw(st.sampled_from([-1, 1])) * min(size, 1e150)
    return y, np.vstack([y, row])


@given(spoilt())
def test_the_mixtures_default_prior(pair):
    clean, wild = (eb.DPMixture.for_data(y, kinds="real") for y in pair)
    assert wild.base == clean.base
    steps = [0 if prior.resolution is None else prior.resolution for prior in (wild, clean)]
    assert_allclose(*steps, atol=0.02 * pair[0].std())


@pytest.mark.parametrize("options", [{"exposure": 2}, {"noise_sd": 1}])
def test_the_default_prior_of_a_mixture_that_learns_no_base(options, rng):
    y = rng.poisson(6, 100)
    assert eb.DPMixture.for_data([*y, 1e12], **options) == eb.DPMixture.for_data(y, **options)


@pytest.mark.slow
@given(spoilt())
def test_kernel_estimates(pair):
    clean, wild = (eb.KernelDensity(y).logpdf(pair[0]) for y in pair)
    assert_allclose(wild, clean + np.log(100 / 101), atol=1e-6)


@given(spoilt())
def test_neighbour_estimates(pair):
    clean, wild = (eb.KNNDensity(y, 95, standardize=True).radius(pair[0]) for y in pair)
    assert_allclose(wild, clean, rtol=1e-12)


@pytest.mark.slow
@settings(max_examples=15)
@given(spoilt(widths=[1]), st.sampled_from([{}, {"known_mean": 0}]))
def test_the_student_t(pair, options):
    clean, wild = (eb.StudentT.for_data(y, df=4, **options).update(y).summary() for y in pair)
    # However far off, one row raises the scale by as much as a few ordinary ones do.
    moved = (wild["mean"] - clean["mean"]).abs() / clean["sd"]
    assert moved.get("mu", 0) < 0.25
    assert moved["sigma"] < 1.5


@pytest.mark.slow
@settings(max_examples=10)
@given(spoilt())
def test_held_out_scores(pair):
    """The wild row's own score is rightly terrible, so the others' are read as they are made."""
    clean, wild = (scores_of_the_first_rows(y) for y in pair)
    # The folds differ too, which moves the score of any 100 rows by a few hundredths a column.
    assert np.median(wild) == pytest.approx(np.median(clean), abs=0.25 * pair[0].shape[1])


def scores_of_the_first_rows(y):
    scores, ordinary = [], 2 * np.abs(y[:100]).max()

    class Recorded(eb.KernelDensity):
        def logpdf(self, x):
            found = super().logpdf(x)
            scores.extend(found[np.abs(x).reshape(len(x), -1).max(axis=1) < ordinary])
            return found

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(more than rounding explains|may rank the models)")
        eb.compare_densities(y, {"kernel": Recorded}, random_seed=1, progressbar=False)
    assert len(scores) == 100
    return scores


def test_mostly_zeros_and_one_code(rng):
    y = np.concatenate([np.zeros(160), rng.normal(50, 1, 20), rng.normal(200, 1, 20)])
    for rule in (None, "silverman", "scott", "sheather-jones"):
        wild = eb.KernelDensity([*y, 99999999], rule)
        assert wild.bandwidth == pytest.approx(eb.KernelDensity(y, rule).bandwidth, rel=0.01)
    y = [*np.zeros(40), *rng.normal(size=10), 99999999]
    mu = eb.StudentT.for_data(y, df=4).update(y).summary().loc["mu"]
    assert abs(mu["mean"]) < 0.02
    assert 0.005 < mu["sd"] < 0.04
