"""Which rows are left out, what the result holds, and what is refused."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.exceptions import ImputationWarning
from scipy import stats

import exactbayes as eb
from exactbayes.solver.loo import refits, waiting

Y = np.array([1.0, 2, 4, 3])


def predicted(y, others=()):
    """For unit Normals around a mean that is a unit Normal itself."""
    count = np.size(y) + len(others)
    return stats.norm.logpdf(y, (np.sum(y) + sum(others) - y) / count, np.sqrt(1 + 1 / count))


def test_the_result_has_the_models_labels_and_says_how_it_was_found():
    y = Y.reshape(2, 2)
    with pm.Model(coords={"site": ["a", "b"], "day": [5, 6]}) as model:
        pm.Normal("y", pm.Normal("mu"), observed=y, dims=("site", "day"))
    result, expected = pickle.loads(pickle.dumps(eb.solve(model).loo())), predicted(y)
    assert result.elpd_i.dims == result.error_i.dims == ("site", "day")
    assert result.elpd_i.sel(site="b").values == pytest.approx(expected[1])
    assert (result.kind, result.n_data_points, result.warning) == ("loo", 4, False)
    assert (result.elpd, result.se) == pytest.approx((expected.sum(), 2 * expected.std()))
    assert "0 by refitting" in repr(result)
    assert "error below 1e-06" in repr(result)


def test_other_variables_and_potentials_stay_in():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, observed=Y)
        pm.Normal("twin", mu, observed=Y)
        pm.Normal("one", mu, observed=2.0)
        pm.Potential("more", -((mu - 5) ** 2) / 2)
    solution = eb.solve(model)
    assert solution.loo("y").elpd_i.values == pytest.approx(predicted(Y, [*Y, 2, 5]))
    assert solution.loo("one").elpd == pytest.approx(predicted(2.0, [*Y, *Y, 5]))
    with pytest.raises(ValueError, match=r"observes y, twin and one\. Give loo one as var_name"):
        solution.loo()
    with pytest.raises(ValueError, match="'mu', but the model observes only"):
        solution.loo("mu")


def test_missing_rows_are_not_scored():
    with pm.Model() as model, pytest.warns(ImputationWarning):
        pm.Normal("y", pm.Normal("mu"), observed=np.insert(Y, 2, np.nan))
    scores = eb.solve(model).loo("y").elpd_i
    assert scores.dims == ("y_observed_dim_0",)  # As PyMC's log likelihood has.
    assert scores.values == pytest.approx(predicted(Y))


def test_a_density_of_the_users_own():
    with pm.Model() as model:
        pm.CustomDist(
            "y", pm.Normal("mu"), logp=lambda y, mu: pm.logp(pm.Normal.dist(mu), y), observed=Y
        )
    assert eb.solve(model).loo().elpd_i.values == pytest.approx(predicted(Y))


def lagged(y, slope):
    return pm.logp(pm.Normal.dist(slope * pt.concatenate([[0.0], y[:-1]])), y)


REFUSED = {
    "needs an observed variable": lambda a: pm.Potential("y", -(a**2)),
    "has no rows": lambda a: pm.Normal("y", a, observed=Y[:0]),
    "also used by z": lambda a: pm.Normal("z", pm.Normal("y", a, observed=Y), observed=Y),
    "4 values are one event": lambda a: pm.AR("y", [a], init_dist=pm.Normal.dist(), observed=Y),
    "depends on other rows": lambda a: pm.CustomDist("y", a, logp=lagged, observed=Y),
    "partly missing": lambda a: pm.MvNormal("y", [a, a], np.eye(2), observed=[[1, np.nan], [2, 3]]),
    r"no prediction of y\[3\].*improper": lambda a: pm.Normal(
        "y", pm.Flat("b", shape=2)[[0, 0, 0, 1]], observed=Y
    ),
    r"no prediction of y\[2\].*improper": lambda a: pm.Poisson(
        "y", pt.exp(pm.Flat("b")), observed=[0, 0, 3]
    ),
}


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("reason", REFUSED)
def test_what_has_no_leave_one_out_is_refused(reason):
    with pm.Model() as model:
        REFUSED[reason](pm.Normal("a"))
    solution = eb.solve(model, random_seed=0)
    with pytest.raises(ValueError, match=reason):
        solution.loo("y")


@pytest.fixture
def refitted(monkeypatch):
    """A solution in which every row needs a refit, and the refits that are made."""
    with pm.Model() as model:
        y = np.tile([[0.0], [1.0]], (3, 40))
        pm.MvNormal("y", pm.Normal("mu", shape=40), np.eye(40), observed=y)
    made, solve = [], refits.by_best_route
    monkeypatch.setattr(refits, "by_best_route", lambda *x: made.append(x) or solve(*x))
    return eb.solve(model, random_seed=0), made


def test_equal_rows_share_a_refit_and_a_long_wait_is_announced_once(refitted, monkeypatch):
    solution, made = refitted
    monkeypatch.setattr(refits, "refit_cost", lambda _: 90 * waiting.OPERATIONS_A_SECOND)
    with pytest.warns(UserWarning, match=r"\(y\[0\] and y\[1\]\).*about 3 min") as caught:
        result = solution.loo()
    assert (len(caught), len(made), result.n_refitted) == (1, 2, 6)
    assert result.elpd_i.values == pytest.approx(40 * predicted(np.tile([0.0, 1], 3)))


def test_too_long_a_wait_is_refused_before_any_refit(refitted, monkeypatch):
    solution, made = refitted
    monkeypatch.setattr(refits, "refit_cost", lambda _: 900 * waiting.OPERATIONS_A_SECOND)
    with pytest.raises(eb.NotSolvableError, match="about 30 min, and the limit is 20"):
        solution.loo()
    assert not made
