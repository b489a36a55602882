"""A default run goes on until it has converged, or until its time is up."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import exactbayes as eb
from exactbayes.mixture import converging, diagnostics
from exactbayes.mixture import draws as draws_module
from exactbayes.mixture.diagnostics import MixingVerdict, SeparateModes
from exactbayes.mixture.kernels import chains, choice
from mixture_cases import GALAXY_PRIOR, standardised

GALAXIES = standardised(eb.datasets.galaxies())
QUIETLY = {"random_seed": 1, "progressbar": False}


def assert_the_settings_repeat(fit, **more):
    arguments = {name: value for name, value in fit.settings.items() if name != "version"}
    again = eb.fit_mixture(fit.data, fit.prior, **arguments, **more)
    assert_array_equal(again.label_draws(), fit.label_draws())
    assert again.idata["posterior"].to_dataset().equals(fit.idata["posterior"].to_dataset())


@pytest.mark.parametrize(("needed", "is_thinned"), [(1500, False), (3000, True)])
def test_it_goes_on_until_it_has_converged(needed, is_thinned, monkeypatch):
    """At first the draws are worth about 1,000."""
    first = eb.fit_mixture(GALAXIES, **QUIETLY)
    assert first.diagnostics["ess"].min() < needed
    monkeypatch.setattr(diagnostics, "MIN_ESS", needed)
    fit = eb.fit_mixture(GALAXIES, time_limit=None, **QUIETLY)
    assert fit.diagnostics["ess"].min() >= needed
    assert "The chains agree." in repr(fit)
    assert fit.settings["draws"] <= 2000
    assert not is_thinned or fit.settings["thin"] > first.settings["thin"]
    assert_the_settings_repeat(fit)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")
@pytest.mark.parametrize("kernel", ["uncollapsed", "franchise"])
def test_a_run_that_became_warm_up_is_repeated_by_every_kernel(kernel, monkeypatch):
    legs = iter([converging._Leg(30, 3, is_fresh=True)])
    monkeypatch.setattr(converging, "_next_leg", lambda *_: next(legs, None))
    monkeypatch.setattr(converging, "_USUAL_DRAWS", 50)
    y, groups = GALAXIES, {"groups": np.arange(len(GALAXIES)) % 3}
    if kernel == "uncollapsed":
        y, groups = np.random.default_rng(1).normal(size=choice.MOST_COLLAPSED_ROWS + 1), {}
    fit = eb.fit_mixture(y, chains=2, **groups, **QUIETLY)
    assert (fit.settings["draws"], fit.settings["thin"]) == (30, 3)
    assert_the_settings_repeat(fit, **groups)


def test_the_time_limit_ends_it_with_the_time_that_it_needs(monkeypatch):
    """On this clock, a sweep of all the chains takes a hundredth of a second."""
    now, run = [0.0], chains.Chains.run

    def timed(self, plan, draws, *more, **named):
        runs = run(self, plan, draws, *more, **named)
        self.seconds_a_sweep, now[0] = 0.01, now[0] + 0.01 * draws * plan.thin
        return runs

    monkeypatch.setattr(chains.Chains, "run", timed)
    monkeypatch.setattr(converging, "_seconds", lambda: now[0])
    monkeypatch.setattr(diagnostics, "MIN_ESS", 20_000)
    with pytest.warns(eb.ConvergenceWarning, match="The time limit of 120 s ended") as caught:
        fit = eb.fit_mixture(GALAXIES, GALAXY_PRIOR, **QUIETLY)
    assert 100 < now[0] <= 120
    found = re.search(r"about (\d+) minutes more.*extend\(([\d_]+)\)", str(caught[0].message))
    minutes, more = map(int, found.groups())
    assert 60 * minutes == pytest.approx(0.01 * more * fit.settings["thin"], rel=0.2)


def test_with_no_time_at_all_there_is_still_a_fit_that_says_so():
    with pytest.warns(eb.ConvergenceWarning, match="time limit"):
        fit = eb.fit_mixture(GALAXIES, GALAXY_PRIOR, time_limit=1e-6, **QUIETLY)
    assert (fit.settings["draws"], fit.settings["thin"]) == (100, 1)


def test_draws_that_are_given_are_all_that_it_makes():
    with pytest.warns(eb.ConvergenceWarning, match="Run them for"):
        assert eb.fit_mixture(GALAXIES, GALAXY_PRIOR, draws=30, **QUIETLY).settings["draws"] == 30


def test_a_thin_that_is_given_is_kept(monkeypatch):
    monkeypatch.setattr(diagnostics, "MIN_ESS", 1500)
    fit = eb.fit_mixture(GALAXIES, thin=1, **QUIETLY)
    assert fit.settings["thin"] == 1
    assert fit.settings["draws"] > 2000


def test_a_run_that_ends_for_another_reason_does_not_blame_the_limit(monkeypatch):
    monkeypatch.setattr(diagnostics, "MIN_ESS", 20_000)
    monkeypatch.setattr(converging, "_MOST_UNTHINNED", 1200)
    with pytest.warns(eb.ConvergenceWarning, match="Run them for"):
        fit = eb.fit_mixture(GALAXIES, GALAXY_PRIOR, thin=1, **QUIETLY)
    assert fit.settings["draws"] == 1200


@pytest.mark.slow
def test_groups_whose_labels_are_too_few_to_judge_stop_at_once(monkeypatch):
    monkeypatch.setattr(draws_module, "_LABELS", 100 * len(GALAXIES))
    groups = np.arange(len(GALAXIES)) % 3
    with pytest.warns(eb.ConvergenceWarning, match="keep_labels=True"):
        fit = eb.fit_mixture(GALAXIES, groups=groups, time_limit=None, **QUIETLY)
    assert fit.settings["draws"] == 1000


def test_it_stops_before_the_labels_that_it_must_keep_pass_their_limit(monkeypatch):
    monkeypatch.setattr(diagnostics, "MIN_ESS", 20_000)
    monkeypatch.setattr(converging, "MOST_LABELS", 4 * 499 * len(GALAXIES))
    with pytest.warns(eb.ConvergenceWarning):
        fit = eb.fit_mixture(GALAXIES, GALAXY_PRIOR, keep_labels=True, **QUIETLY)
    assert fit.settings["draws"] == 1000


@pytest.mark.parametrize("limit", [0, -1, np.nan, "soon"])
def test_a_time_limit_must_be_positive(limit):
    with pytest.raises((ValueError, TypeError), match="time_limit"):
        eb.fit_mixture(GALAXIES, time_limit=limit)


def test_no_longer_run_is_advised_where_no_jump_is_to_be_expected():
    table = eb.fit_mixture(GALAXIES, GALAXY_PRIOR, **QUIETLY).diagnostics
    with pytest.warns(eb.ConvergenceWarning, match="learn_base=False.$"):
        MixingVerdict(table, 4, 1000, SeparateModes([20, 3], 1e-50)).warn_unless_converged()


@settings(max_examples=300)
@given(st.floats(1.001, 200), st.sampled_from([50, 1000]), st.integers(1, 200), st.floats(0, 1e8))
def test_chains_that_never_converge_use_their_time_and_no_more(shortfall, length, thin, sweeps):
    left, looks = sweeps, itertools.count()
    while leg := converging._next_leg(shortfall, length, thin, left, may_thin=True):
        length, thin = leg.draws + length * (not leg.is_fresh), leg.thin
        left -= leg.draws * thin
        assert left >= 0
        assert length <= 4000
        assert next(looks) < 60
    assert left <= (0.1 * length + 1) * thin or length > 4000 / 1.1
