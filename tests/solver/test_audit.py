"""A graph that is not PyMC's is refused by name, and rounding in PyMC's formulas is not."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import exactbayes as eb
from exactbayes.graph import terms
from exactbayes.graph.node import Program
from exactbayes.graph.operations.elementwise import add
from exactbayes.graph.reading import model, transforms
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.solver.audit import GraphComparison
from solver_cases import misdescribe, solved


def in_a_likelihood():
    pm.Normal("culprit", pt.tanh(pm.Normal("a")), 1, observed=0.3)


def in_a_deterministic():
    pm.Deterministic("culprit", pt.tanh(pm.Normal("a")))


def in_a_prediction():
    pm.Poisson("culprit", 2 + pt.tanh(pm.Normal("a")))


def in_a_loop():
    steps = pytensor.scan(pt.tanh, outputs_info=pm.Normal("a"), n_steps=2, return_updates=False)
    pm.Deterministic("culprit", steps)


@pytest.mark.parametrize("write", [in_a_likelihood, in_a_deterministic, in_a_prediction, in_a_loop])
def test_a_slightly_wrong_operation_is_refused(write, monkeypatch):
    misdescribe(monkeypatch, "tanh", value=lambda x: 0.9999 * np.tanh(x))
    with pytest.raises(eb.NotSolvableError, match="of culprit is not PyMC's"):
        solved(write)


def test_an_operation_that_is_wrong_only_far_from_the_posterior_is_refused(monkeypatch):
    misdescribe(monkeypatch, "tanh", value=lambda x: np.tanh(x.clip(-0.01, 0.01)))
    with pytest.raises(eb.NotSolvableError, match="of culprit is not PyMC's"):
        solved(lambda: pm.Normal("culprit", pt.tanh(pm.Normal("a", 0, 1e-4)), 1, observed=0.3))


def test_a_wrong_jacobian_is_refused(monkeypatch):
    right = transforms.interval

    def too_wide(u, lower, upper):
        return right(u, lower, upper)[0], right(u, lower, add(upper, 1))[1]

    monkeypatch.setattr(transforms, "interval", too_wide)
    with pytest.raises(eb.NotSolvableError, match="Jacobian of culprit"):
        solved(lambda: pm.Normal("y", pm.Uniform("culprit", -9, 9), 0.1, observed=0))


def test_a_term_that_is_lost_in_regrouping_is_refused(monkeypatch):
    right = terms._with_softplus_merged
    monkeypatch.setattr(
        terms,
        "_with_softplus_merged",
        lambda *given: {term: w for term, w in right(*given).items() if term.kind != "tanh"},
    )
    with pytest.raises(eb.NotSolvableError, match="culprit lose their sum"):
        solved(lambda: pm.Potential("culprit", pt.tanh(pm.Normal("a"))))


def test_a_prediction_that_is_impossible_where_it_is_drawn_is_refused(monkeypatch):
    monkeypatch.setattr(model, "log_mass", lambda *_: [])
    with pytest.raises(eb.NotSolvableError, match="culprit"):
        solved(lambda: pm.Bernoulli("culprit", 2 * pm.Beta("a", 1, 1)))


def test_an_index_that_is_rarely_out_of_range_is_refused():
    with pytest.raises(eb.NotSolvableError, match=r"on culprit.*index in range"):
        solved(lambda: pm.Normal("y", pt.arange(7)[pm.Poisson("culprit", 1)], 9, observed=0))


def test_a_reported_log_density_is_minus_infinity_where_pymcs_is():
    with pm.Model() as reporting:
        pm.Deterministic("d", pm.logp(pm.Normal.dist(0, pm.Normal("a")), 1.0))
    graph = ModelGraph(reporting)
    point = {graph.variables[0].unknown: np.full((1, 1), -1.0)}
    assert Program(graph.deterministics.values())(point)[0] == -np.inf


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_formulas_that_lose_their_digits_in_pytensor_are_not_refused(precision):
    with pytensor.config.change_flags(floatX=precision), pm.Model() as lossy:
        a, s, p = pm.Normal("a"), pm.HalfNormal("s"), pm.Beta("p", 2, 3)
        pm.Bernoulli("y", 1 / (1 + pt.exp(-a * np.arange(1, 4))), observed=[0, 1, 0])
        pm.Binomial("z", 3, pm.math.invprobit(a), observed=1)
        pm.NormalMixture("m", [p, 1 - p], [a, -a], s, observed=[0.1, 2.0])
        pm.Deterministic("d", pt.log(1 + pt.exp(-s)) + pt.log(1 - p))
        pm.Deterministic("beside_integers", pt.log(np.ones(2, "int8") - p))
    graph = ModelGraph(lossy)
    comparison = GraphComparison(graph)
    for x in [-800, -120, -37, -9, 0.3, 9, 17, 37, 120, 800]:
        for moved in graph.variables:
            point = {v.unknown: np.full((1, 1), x if v is moved else 0.5) for v in graph.variables}
            comparison.require_same({u: value.astype(float) for u, value in point.items()})
    # The same comparison still sees a small error.
    graph.source.factors["a"] = graph.source.factors["a"] + 0.01
    with pytest.raises(eb.NotSolvableError, match="log density of a"):
        GraphComparison(graph).require_same({v.unknown: v.unknown.example for v in graph.variables})
