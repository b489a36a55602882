"""Extending a fit, and the advice to do so."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb
from exactbayes.mixture import draws as draws_module
from exactbayes.mixture.kernels.jumps import Jumps
from mixture_cases import GALAXY_PRIOR, case, standardised

pytestmark = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")

GALAXIES = standardised(eb.datasets.galaxies())
CASES = {
    "fixed base": (GALAXIES, GALAXY_PRIOR, {}),
    "finite": (GALAXIES, case("NormalGamma", "finite")[0], {}),
    "learnt and rounded": (eb.datasets.faithful()[:30], None, {"bounds": {"waiting": (47, 99)}}),
}


def assert_same_draws(fit, other):
    assert fit.settings == other.settings
    assert_array_equal(fit.label_draws(), other.label_draws())
    for name, values in other.idata["posterior"].data_vars.items():
        assert_allclose(fit.idata["posterior"][name], values, rtol=1e-8)
    assert_allclose(fit.predictive().logpdf(fit.data), other.predictive().logpdf(fit.data))
    assert_allclose(fit._draws.held_out, other._draws.held_out, atol=3e-4)


@pytest.mark.parametrize("name", CASES)
def test_running_on_equals_running_longer_after_loading_too(name, tmp_path):
    y, prior, options = CASES[name]
    short, long = (
        eb.fit_mixture(y, prior, draws=draws, tune=8, chains=2, random_seed=1, **options)
        for draws in (13, 60)
    )
    assert_same_draws(short.extend(20).extend(27, cores=1), long)
    short.save(tmp_path / "fit.nc")
    assert_same_draws(eb.MixtureFit.load(tmp_path / "fit.nc").extend(47), long)
    assert short.settings["draws"] == 13


@pytest.mark.slow
def test_chains_that_jump_between_modes_go_on_jumping_after_loading(monkeypatch, rng, tmp_path):
    """Jumps that always fail keep both modes, and still use up random numbers."""
    monkeypatch.setattr(Jumps, "propose", lambda self, state, *_: (state, -np.inf))
    y = np.repeat(30 * np.arange(20), 10) + rng.normal(size=200)
    short, long = (eb.fit_mixture(y, draws=draws, tune=8, random_seed=1) for draws in (13, 60))
    assert short._sampling.jumps
    short.save(tmp_path / "fit.nc")
    assert_same_draws(eb.MixtureFit.load(tmp_path / "fit.nc").extend(47), long)


def test_labels_thin_out_as_in_a_longer_run(monkeypatch):
    monkeypatch.setattr(draws_module, "_LABELS", 2 * 10 * len(GALAXIES))
    short, long = (
        eb.fit_mixture(GALAXIES, GALAXY_PRIOR, draws=draws, tune=8, chains=2, random_seed=1)
        for draws in (15, 40)
    )
    assert (short.label_draws().shape[1], long.label_draws().shape[1]) == (8, 10)
    assert_same_draws(short.extend(25), long)


def test_the_settings_repeat_a_fit_that_was_given_no_seed():
    fit = eb.fit_mixture(GALAXIES, GALAXY_PRIOR, draws=10, tune=8)
    settings = fit.settings
    assert settings.pop("version") == eb.__version__
    assert_same_draws(eb.fit_mixture(fit.data, fit.prior, **settings), fit)


@pytest.mark.slow
@pytest.mark.parametrize(
    "path", ["mixture/saved/format-1-faithful.nc", "released/0.1.0/fits/from-pymc.nc"]
)
def test_a_file_of_format_1_goes_on_from_its_last_labels(path, tmp_path):
    old = eb.MixtureFit.load(Path(__file__).parents[1] / path)
    chains, draws, _ = old.label_draws().shape
    assert old.settings == {"chains": chains, "draws": draws}
    longer = old.extend(30)
    assert_array_equal(longer.label_draws()[:, :draws], old.label_draws())
    assert longer.settings == {"chains": chains, "draws": draws + 30}
    longer.save(tmp_path / "fit.nc")
    assert_same_draws(eb.MixtureFit.load(tmp_path / "fit.nc").extend(5), longer.extend(5))


@pytest.mark.slow
@pytest.mark.parametrize("law", ["DP with Gamma", "finite"])
def test_draws_that_were_made_elsewhere_go_on_to_the_exact_posterior(law):
    prior, y, _ = case("NormalGamma", law)
    short = eb.fit_mixture(y, prior, draws=2, tune=0, random_seed=1)
    foreign = eb.MixtureFit(prior, short._data, None, short._draws)
    eb.check(foreign.extend(3000), prior.update(y), false_alarm=1e-4).assert_passed()


def advice(make):
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = make()
    found = [re.search(r"fit = fit\.extend\(([\d_]+)\)", str(each.message)) for each in caught]
    return fit, next((int(match[1]) for match in found if match), None)


@pytest.mark.slow
def test_following_the_advice_ends_the_warning_without_waste():
    """If one round fell short in 1 fit in 20, this would fail less than once in 100."""
    outcomes = []
    for seed in range(8):
        options = {"draws": 100, "thin": 1, "random_seed": seed}
        fit, more = advice(lambda o=options: eb.fit_mixture(GALAXIES, GALAXY_PRIOR, **o))
        longer, again = advice(lambda fit=fit, more=more: fit.extend(more))
        outcomes.append((again is None, longer.diagnostics["ess"].min()))
    ended, ess = np.transpose(outcomes)
    assert ended.sum() >= 6
    assert np.median(ess) < 10 * 400
