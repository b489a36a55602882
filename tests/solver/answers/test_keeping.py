"""What a solution works out, what it keeps, and how it is stored."""

import pickle

import numpy as np
import pymc as pm
import pytest

from exactbayes.solver.answers import distributions, passes, summaries
from exactbayes.solver.blocks.gaussian import GaussianBlock
from solver_cases import solved

X = np.linspace(-1, 1, 12)


def regression():
    mu = pm.Deterministic("mu", pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * X)
    pm.Normal("y", mu, pm.HalfNormal("sd"), observed=X + np.sin(40 * X))


@pytest.fixture(scope="module")
def solution():
    return solved(regression)


def test_a_large_variable_is_worked_on_in_pieces_and_only_when_asked(solution, monkeypatch):
    sizes, mixtures_of = [], summaries.distributions.mixtures_of

    def counted(solved, quantities):
        sizes.extend(quantity.node.size for quantity in quantities)
        return mixtures_of(solved, quantities)

    whole = solution.summary()
    monkeypatch.setattr(summaries, "_LINKED_AT_ONCE", 5)
    monkeypatch.setattr(summaries.distributions, "mixtures_of", counted)
    pieces = solved(regression)
    assert "See summary() and error." in repr(pieces)
    assert not sizes
    assert (pieces.summary() - whole).abs().div(whole["sd"], axis=0).max(axis=None) <= pieces.error
    assert sorted(sizes) == [1, 1, 4, 4, 4]
    assert "Error below" in repr(pieces)


def test_the_tables_reuse_the_pass_for_the_moments_if_there_is_room(monkeypatch):
    points, given = [], GaussianBlock.given
    monkeypatch.setattr(GaussianBlock, "given", lambda *a: points.append(a[2]) or given(*a))
    found = []
    for room in (passes._MOST_KEPT, 0):
        monkeypatch.setattr(passes, "_MOST_KEPT", room)
        marginal = solved(regression).marginals()["mu"]
        marginal.mean()
        points.clear()
        found.append(marginal.ppf(0.1))
        assert bool(points) == (not room)
    np.testing.assert_allclose(*found, rtol=1e-12)
    held = marginal._summaries
    with np.errstate(all="ignore"):
        (table,) = distributions.of_links(held._solved, held.quantities["mu"])
    np.testing.assert_allclose(table.curves.z, held.table(*held.quantities["mu"]).curves.z)


def test_results_are_kept_only_while_there_is_room():
    calls = []
    kept = summaries._Kept(lambda key: calls.append(key) or key, len, 3)
    assert [kept(key) for key in ["ab", "cd", "cd", "ef", "ab", "cd"]][-2:] == ["ab", "cd"]
    assert calls == ["ab", "cd", "ef", "cd"]


def test_a_solution_pickles(solution):
    again = pickle.loads(pickle.dumps(solution))
    assert (again.summary() - solution.summary()).abs().max(axis=None) <= solution.error
    assert again.log_evidence == pytest.approx(solution.log_evidence)


@pytest.mark.parametrize("name", ["draw", "chain", "x_dim_0"])
def test_draws_refuse_a_variable_that_is_named_like_a_dimension(name):
    def write():
        pm.Normal("x", shape=2)
        pm.Normal(name)

    solution = solved(write)
    assert solution.summary().loc[name, "sd"] == pytest.approx(1)
    with pytest.raises(ValueError, match=f"named '{name}'"):
        solution.draw()
