"""Groups with equal data are integrated once, and give what they gave one at a time."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from exactbayes.solver.blocks import local
from exactbayes.solver.tails.rays import Lines
from solver_cases import solved

GROUP = np.r_[np.repeat(np.arange(7), 2), 7]
#: The totals are 3, 3, 0, 5, 3, 0 and 5, and the last group has a total of 3 from one row.
COUNTS = np.array([1, 2, 3, 0, 0, 0, 4, 1, 2, 1, 0, 0, 2, 3, 3])
ANSWERS = np.array([[0, 1], [1, 0], [1, 1], [0, 1], [0, 0], [1, 1]])


def counts():
    b = pm.Normal("b", pm.Normal("mu"), 0.7, shape=8)
    rate = pm.Deterministic("rate", pm.math.exp(b))
    pm.Deterministic("shifted", b + np.arange(8) % 2)
    pm.Poisson("y", rate[GROUP], observed=COUNTS)


def answers():
    ability = pm.Normal("ability", shape=6)
    pm.Bernoulli("y", logit_p=ability[:, None] - pm.Normal("d") * [1, 2], observed=ANSWERS)


def labels():
    z = pm.Bernoulli("z", pm.Beta("p", 2, 2), shape=(2, 3))
    pm.Normal("y", 2.0 * z, observed=[[0.5, 1.5, 0.5], [1.5, 0.5, 3.0]])


@pytest.mark.parametrize(
    ("write", "classes"),
    [
        (counts, [0, 0, 1, 2, 0, 1, 2, 3]),
        (answers, [0, 0, 1, 0, 2, 1]),
        (labels, [0, 1, 0, 1, 0, 2]),
    ],
)
def test_the_answers_are_those_without_merging(write, classes, monkeypatch):
    together = solved(write)
    (block,) = together._summaries._solved.density.blocks
    assert list(block.classes) == classes
    monkeypatch.setattr(local, "classes_of", lambda _, owned, unknown: np.arange(unknown.size))
    apart = solved(write)
    assert together.log_evidence == pytest.approx(apart.log_evidence, abs=1e-6)
    for name, first in together.marginals().items():
        second = apart.marginals()[name]
        allowed = (first.error + second.error) * second.std()
        assert (np.abs(first.mean() - second.mean()) <= allowed).all(), name
        assert (np.abs(first.std() - second.std()) <= allowed).all(), name
        gap = first.cdf(second.mean()) - second.cdf(second.mean())
        assert (np.abs(gap) <= first.cdf_error + second.cdf_error).all(), name


def test_equal_groups_are_summarised_once_and_drawn_independently():
    def write():
        b = pm.Normal("b", shape=8)
        pm.Deterministic("sums", b[np.array([0, 0, 0])] + b[np.array([0, 1, 0])])
        pm.Poisson("y", pm.math.exp(b)[GROUP], observed=COUNTS)

    solution = solved(write)
    # Twice one element is not the sum of two, though all have the same distribution.
    pieces = solution._summaries.quantities
    assert [[q.node.size for q in pieces[name]] for name in ("b", "sums")] == [[4], [2]]
    draws = solution.draw(random_seed=0).posterior["b"].to_numpy().reshape(-1, 8)
    limit = 4 / np.sqrt(len(draws))
    assert np.abs(np.corrcoef(draws.T) - np.eye(8)).max() < limit
    x = np.linspace(-8, 5, 2001)[:, None]
    masses = stats.norm.pdf(x) * np.exp(
        np.bincount(GROUP, COUNTS) * x - np.bincount(GROUP) * np.exp(x)
    )
    means = (x * masses).sum(axis=0) / masses.sum(axis=0)
    np.testing.assert_allclose(solution.marginals()["b"].mean(), means, atol=1e-5)
    assert (np.abs(draws.mean(axis=0) - means) / draws.std(axis=0)).max() < limit


def test_a_moment_is_infinite_for_a_whole_class_whichever_member_is_followed(monkeypatch):
    def write():
        x = pm.StudentT("x", nu=5, shape=60)
        pm.Deterministic("grown", pm.math.exp(x))
        pm.Bernoulli("y", logit_p=x, observed=np.ones(60))

    solution = solved(write)
    # The rays then follow the last elements, and it is the first that stands for all.
    monkeypatch.setattr(Lines, "diagonals", lambda *_: ())
    monkeypatch.setattr(Lines, "affordable", lambda *_: 1)
    monkeypatch.setattr(
        Lines, "widths", lambda _, b: {u: np.linspace(1, 2, 60) for u in b.unknowns}
    )
    assert np.isposinf(solution.marginals()["grown"].mean()).all()
