"""The time limit is kept by counting operations. No test here reads the real clock."""

import pickle
import re
from itertools import count
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pandas.testing import assert_frame_equal
from scipy import special

import exactbayes as eb
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.solver import collapsed, costs, policy, progress
from exactbayes.solver.answers.marginals import SolvedMarginal
from exactbayes.solver.collapsed import Collapsed
from exactbayes.solver.integration import integrate
from exactbayes.solver.plan import BlockPlan, make_plan
from exactbayes.solver.progress import OPERATIONS_A_SECOND, Progress
from exactbayes.solver.solve import solve_lazily

RNG = np.random.default_rng(7)
X = RNG.normal(size=(200, 7))
OUTCOMES = RNG.random(200) < special.expit(X[:, 0])


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """It stands still, unless a test sets its ``monotonic``."""
    stopped = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(progress, "time", stopped)
    return stopped


def hasten(clock):
    """Each look at the clock takes a minute."""
    clock.monotonic = count(0, 60).__next__


def modelled(write, *arguments):
    with pm.Model() as model:
        write(*arguments)
    return model


def density_of(model, time_limit, plan=make_plan):
    graph = ModelGraph(model)
    return Collapsed(graph, plan(graph), Progress(False, time_limit))


def all_outer(graph):
    return BlockPlan([], graph.variables)


def integrated(density):
    with density.progress:
        return integrate(density, np.random.default_rng(0))


def location_and_scale():
    pm.Normal("y", pm.Normal("m", 0, 5), pm.HalfNormal("s", 2), observed=X[:20, 0])


def with_curve(points):
    location_and_scale()
    pm.Deterministic("curve", pm.modelcontext(None)["m"] + np.linspace(0, 1, points))


def logistic():
    pm.Bernoulli("y", logit_p=X @ pm.Normal("b", shape=7), observed=OUTCOMES)


def robust(rows):
    y = np.random.default_rng(2).standard_t(5, rows)
    pm.StudentT(
        "y", pm.Gamma("nu", 2, 0.1), mu=pm.Normal("m"), sigma=pm.HalfNormal("s"), observed=y
    )


def crossed(is_centred):
    rng, eta = np.random.default_rng(1), pm.Normal("m")
    for name, levels in [("u", 50), ("v", 12)]:
        sd = pm.HalfNormal(f"sd_{name}")
        effects = pm.Normal(name, 0, sd if is_centred else 1, shape=levels)
        eta += (1 if is_centred else sd) * effects[rng.integers(levels, size=3000)]
    pm.Poisson("y", pt.exp(eta), observed=rng.poisson(2, 3000))


def estimate_in(error):
    return float(re.search(r"about ([\d,.]+) s", str(error.value))[1].replace(",", ""))


@pytest.mark.parametrize(
    ("limit", "error"),
    [
        (0, ValueError), (-1, ValueError), (np.nan, ValueError), (np.inf, ValueError),
        ("60", TypeError), (True, TypeError), ([60], TypeError),
    ],
)  # fmt: skip
def test_the_limit_must_be_a_positive_number(limit, error):
    with pytest.raises(error, match="time_limit"):
        eb.solve(modelled(location_and_scale), time_limit=limit)


def test_what_is_left_falls_with_the_work_and_ends_with_the_solve():
    counter = Progress(False, 10)
    with counter:
        counter.report(4 * OPERATIONS_A_SECOND)
        assert counter.left == 6 * OPERATIONS_A_SECOND
        counter.require(counter.left)
        with pytest.raises(eb.NotSolvableError, match="about 11 s, and time_limit is 10 s"):
            counter.require(counter.left + 1)
    assert counter.left == Progress(False, None).left == np.inf


@pytest.mark.parametrize("is_centred", [True, False])
def test_crossed_effects_are_not_integrated_for_minutes(is_centred):
    density = density_of(modelled(crossed, is_centred), 120)
    assert costs.has_funnel(density)
    with pytest.raises(eb.NotSolvableError, match=r"sd_u.*time_limit is 120 s") as error:
        integrated(density)
    assert density.progress.done == 0
    assert estimate_in(error) > 120


@pytest.mark.parametrize("write", [logistic, lambda: robust(100)])
def test_a_plain_regression_is_not_taken_for_a_funnel(write):
    assert not costs.has_funnel(density_of(modelled(write), None, all_outer))


def test_a_refusal_gives_an_estimate_that_grows_with_the_data():
    estimates = []
    for rows in (10_000, 40_000):
        with pytest.raises(eb.NotSolvableError, match=r"time_limit is 0\.01 s") as error:
            eb.solve(modelled(robust, rows), time_limit=0.01)
        estimates.append(estimate_in(error))
    assert 2 < estimates[1] / estimates[0] < 5


def test_the_estimate_fits_exactly_when_the_model_is_taken():
    model, verdicts = modelled(logistic), set()
    for limit in np.geomspace(0.01, 100, 9):
        density = density_of(model, limit)
        fits = policy.estimated_cost(density) <= density.progress.left
        verdicts.add(fits)
        if fits:
            policy.require_affordable(density)
        else:
            with pytest.raises(eb.NotSolvableError, match="time_limit"):
                policy.require_affordable(density)
    assert verdicts == {True, False}


@pytest.mark.parametrize("write", [logistic, lambda: robust(300)])
def test_the_estimate_is_near_the_work_that_is_then_counted(write):
    density = density_of(modelled(write), 1.5)
    estimate = policy.estimated_cost(density)
    integrated(density)
    assert 1 / 3 < estimate / density.progress.done < 3


def test_optional_effort_is_cut_to_fit_and_the_error_says_so():
    model, limit = modelled(logistic), 0.2
    short, full = (integrated(density_of(model, each)) for each in (limit, 0.8))
    assert short.density.progress.done < limit * OPERATIONS_A_SECOND < full.density.progress.done
    assert full.error < short.error < 0.02
    mean, rough = (x.nodes.weights @ x.nodes.points for x in (full, short))
    sd = np.sqrt(full.nodes.weights @ (full.nodes.points - mean) ** 2)
    assert np.abs((rough - mean) / sd).max() < short.error + full.error


def test_the_clock_stops_a_solve_that_passes_its_limit(clock):
    hasten(clock)
    model = modelled(location_and_scale)
    with pytest.raises(eb.NotSolvableError, match="not finished at its time_limit of 120 s"):
        eb.solve(model, progressbar=False)
    assert eb.solve(model, time_limit=None, progressbar=False).error < 0.01


def test_what_is_asked_later_has_no_limit(clock):
    solution = eb.solve(modelled(location_and_scale), random_seed=0, progressbar=False)
    hasten(clock)
    assert solution.draw(10, random_seed=0).posterior["m"].shape == (4, 10)
    assert solution.summary(prob=0.5).shape == (2, 4)


def test_a_pickle_loads_to_the_same_answer_however_slow_the_machine(rng, clock):
    solution = eb.solve(modelled(logistic), time_limit=0.3, random_seed=rng, progressbar=False)
    pickled = pickle.dumps(solution)
    hasten(clock)
    again = pickle.loads(pickled)
    assert_frame_equal(again.summary(), solution.summary(), check_exact=True)
    assert (again.method, again.log_evidence) == (solution.method, solution.log_evidence)
    # Pickles that are already stored name it.
    assert b"exactbayes.solver.solve:solve_again" in pickled


@pytest.fixture
def summarised(monkeypatch):
    """The size of each variable whose rows are worked out."""
    sizes, summary_rows = [], SolvedMarginal.summary_rows

    def counted(marginal, *arguments):
        sizes.append(int(np.prod(marginal.shape)))
        return summary_rows(marginal, *arguments)

    monkeypatch.setattr(SolvedMarginal, "summary_rows", counted)
    return sizes


def test_solve_works_out_the_summary_and_leaves_nothing_for_later(summarised):
    solution = eb.solve(modelled(with_curve, 3), random_seed=0)
    assert summarised == [1, 1, 3]
    assert "Error below" in repr(solution)
    assert len(solution.summary()) == 5
    assert solution.error < 0.1
    assert summarised == [1, 1, 3]


def test_a_deterministic_that_would_dominate_waits_and_the_solution_says_so(summarised):
    solution = eb.solve(modelled(with_curve, 100_000), random_seed=0)
    assert re.search(r"Error below.*Too large to summarise.*curve", repr(solution))
    assert summarised == [1, 1]


def test_a_caller_that_needs_no_summary_pays_for_none(summarised):
    model = modelled(with_curve, 3)
    lazy = solve_lazily(model, random_seed=0)
    assert not summarised
    assert_frame_equal(lazy.summary(), eb.solve(model, random_seed=0).summary(), check_exact=True)


def test_threads_change_neither_the_density_nor_the_count(monkeypatch):
    density = density_of(modelled(robust, 1400), None, all_outer)
    # The far points overflow, which warns unless the threads inherit NumPy's error state.
    points = np.random.default_rng(0).normal(size=(1000, 3)) * np.geomspace(1, 1e3, 1000)[:, None]
    results = []
    for mapper in (collapsed.in_threads, map):
        monkeypatch.setattr(collapsed, "in_threads", mapper)
        with density.progress:
            assert len(list(density.batches(points, np.zeros((1000, 0), int)))) > 2
            results.append((density(points), density.progress.done))
    np.testing.assert_equal(*results)
    assert np.isnan(results[0][0]).any()
