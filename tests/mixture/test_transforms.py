"""``transform`` and ``bounds``, against fits to values that were transformed by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

import exactbayes as eb
from exactbayes._core.data import read_table
from exactbayes.mixture.cells.kinds import Measurement
from exactbayes.mixture.transforms import read_transform
from mixture_cases import FAMILIES, Z_LIMIT, case, largest_z

pytestmark = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")

#: The way back from the modelled scale, and its slope.
BY_HAND = {
    (40, None): (lambda z: 40 + np.exp(z), np.exp),
    (-np.inf, 3): (lambda z: 3 - np.exp(-z), lambda z: np.exp(-z)),
    (-2, 5): (lambda z: 7 * special.expit(z) - 2, lambda z: 7 / (2 + 2 * np.cosh(z))),
}


def quick(y, prior=None, **options):
    return eb.fit_mixture(y, prior, draws=20, tune=8, chains=2, random_seed=1, **options)


@pytest.mark.parametrize("bounds", BY_HAND, ids=str)
def test_every_answer_is_in_the_datas_units(bounds):
    (back, slope), (prior, z, _) = BY_HAND[bounds], case("NormalGamma")
    fit, plain, at = quick(back(z), prior, bounds=bounds), quick(z, prior), np.array([-2, 0.4, 3])
    ours, theirs = fit.predictive(), plain.predictive()
    assert_allclose(ours.pdf(back(at)), theirs.pdf(at) / slope(at))
    assert_allclose(ours.band(back(at)), theirs.band(at) / slope(at))
    assert_allclose(ours.cdf(back(at)), theirs.cdf(at))
    assert_allclose(ours.ppf([0, 0.01, 0.7, 1]), back(theirs.ppf([0, 0.01, 0.7, 1])))
    assert_allclose(ours.rvs(5, 1), back(theirs.rvs(5, 1)))
    assert_allclose(fit.loo().elpd_i, plain.loo().elpd_i - np.log(slope(z)), rtol=1e-5)
    replicates = [each.replicate(3, 1)["posterior_predictive"]["y"] for each in (fit, plain)]
    assert_allclose(replicates[0], back(replicates[1]))
    lowest, highest = ours.support()
    assert_array_equal(ours.pdf([lowest - 1e-9, highest + 1e-9]), 0)
    assert_array_equal(ours.cdf([lowest - 1, highest + 1]), [0, 1])
    if np.isinf(highest - lowest):
        assert (ours.mean(), ours.std()) == (lowest + highest, np.inf)


@pytest.mark.slow
def test_between_two_bounds_the_density_is_whole_and_has_moments():
    prior, z, _ = case("NormalGamma")
    fit = quick(BY_HAND[-2, 5][0](z), prior, bounds=(-2, 5))
    # A drawn density has Normal tails. The predictive's reach to within a rounding of the bounds.
    x = np.linspace(-2, 5, 20_001)[1:-1]

    def errors(density):
        mass, mean, square = (integrate.trapezoid(x**k * density.pdf(x), x) for k in range(3))
        return mass - 1, mean - density.mean(), square - mean**2 - density.var()

    assert_allclose(np.median(fit.functional(errors, draws=5, random_seed=1), 0), 0, atol=1e-5)
    plain, back = quick(z, prior).predictive(), BY_HAND[-2, 5][0]
    mean, square = (
        integrate.quad(lambda t, k=k: back(t) ** k * plain.pdf(t), -np.inf, np.inf)[0]
        for k in (1, 2)
    )
    assert_allclose([fit.predictive().mean(), fit.predictive().var()], [mean, square - mean**2])


def test_columns_are_changed_by_name_and_the_others_are_left():
    y = (
        eb.datasets.iris().iloc[::5, :3].set_axis(["a", "b", "c"], axis=1)
        + np.linspace(0, 0.01, 30)[:, None]
    )
    fit = quick(y, transform={"c": "log"}, bounds={"a": (4, 8)})
    assert (fit.transform, fit.bounds) == ({"c": "log"}, {"a": (4, 8)})
    assert "with 1 logged column and 1 bounded column" in repr(fit)
    z = y.assign(a=special.logit((y["a"] - 4) / 4), c=np.log(y["c"]))
    assert_allclose(fit.prior.base.mean, z.mean())
    supports = [fit.predictive().marginal(name).support() for name in "abc"]
    assert supports == [(4, 8), (-np.inf, np.inf), (0, np.inf)]
    pd.testing.assert_frame_equal(fit.data, y)
    assert (quick(y, transform="log").transform, quick(y).transform) == ("log", None)


@pytest.mark.slow
def test_rounded_values_on_a_bound_keep_their_share(rng):
    """Like earthquakes' depths: whole numbers that are commonest at their known minimum."""
    y = np.rint(40 + rng.exponential(4, 300))
    fit = eb.fit_mixture(y, bounds=(40, None), draws=100, thin=1, tune=50, random_seed=1)
    predictive, share = fit.predictive(), np.mean(y == 40)
    assert predictive.cdf(40) == predictive.pdf(39.99) == 0
    assert predictive.cdf(40.5) == pytest.approx(share, abs=2 * np.sqrt(share / 300))
    assert np.isfinite([*predictive.logpdf(y), *fit.loo().elpd_i]).all()
    assert fit.predict_proba([40.0]).sum(axis=1).item() == pytest.approx(1)
    assert fit.replicate(20, 1)["posterior_predictive"]["y"].min() == 40
    line = eb.plot_density(fit).lines[-1]
    assert line.get_xdata().min() == 40
    assert np.isfinite(line.get_ydata()).all()


@pytest.mark.slow
def test_the_score_of_a_lone_rounded_value_is_its_cells_chance():
    base = FAMILIES["NormalGamma"][0]
    prior = eb.DPMixture(concentration=1, base=base, resolution=1)
    fit = eb.fit_mixture([2.0], prior, bounds=(0, 5), draws=5000, random_seed=1)
    chance = np.diff(base.predictive().cdf(special.logit([0.3, 0.5])))[0]
    weights = np.exp(-fit._draws.held_out.astype(float))
    weights *= np.exp(-fit.loo().elpd) / weights.mean()
    assert largest_z(weights, 1 / chance) < Z_LIMIT < largest_z(weights, 1.02 / chance)


def test_unrounded_values_on_a_bound_lie_just_inside_and_a_pile_is_named(rng):
    y = np.append(rng.uniform(0, 1, 40), [0, 1])
    predictive = quick(y, bounds=(0, 1)).predictive()
    assert 0.1 < predictive.pdf([0, 1]).min() <= predictive.pdf([0, 1]).max() < 10
    with pytest.warns(eb.DataWarning, match="7 values of y sit exactly on a bound"):
        quick(np.append(y, np.zeros(5)), bounds=(0, 1))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 20), min_size=1, max_size=5),
    st.sampled_from([None, 0, -0.3]),
    st.sampled_from([None, 20, 20.3]),
    st.sampled_from([0.0, 1.0, 50.0]),
)
def test_each_value_lies_in_a_finite_cell_within_the_bounds(y, lower, upper, step):
    table = read_table(y)
    transform = read_transform(None, (lower, upper), table, resolution=step)
    link, values = transform.link(0), table.values[:, 0]
    z, start, end = Measurement(name="real", at=(0,), link=link, step=step).intervals(values).parts
    assert np.isfinite([start, end]).all()
    assert ((start <= z) & (z <= end) & ((end > start) == (step > 0))).all()
    assert_allclose(link.backward(z[:, 0]), link.off_bounds(values), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"a": (2, None)}}, "column 'a' has 1 value.s. outside the bounds"),
        ({"bounds": {"c": (0, 1)}}, "bounds names 'c'"),
        ({"bounds": {"a": (9, 0)}}, "lower end below"),
        ({"bounds": {"a": 0}}, r"must be \(lower, upper\)"),
        ({"transform": {"c": "log"}}, "transform names 'c'"),
        ({"transform": {"a": "logit"}}, "transform must be one of"),
        ({"transform": {"b": "log"}}, "first is 0, at position 1 of column 'b'"),
        ({"transform": {"a": "log"}, "bounds": {"a": (0, 9)}}, "both a transform and bounds"),
    ],
)
def test_what_does_not_suit_the_data_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        eb.fit_mixture({"a": [1, 2, 4, 8], "b": [3, 0, 1, 7]}, **options)
