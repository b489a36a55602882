"""Quantities as monotone functions of a block's elements, and the graph's account of growth."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from exactbayes.graph.node import Program
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.graph.singularities import divisors, log_size
from exactbayes.solver.answers.quantity import quantities
from exactbayes.solver.collapsed import Collapsed
from exactbayes.solver.plan import make_plan
from exactbayes.solver.progress import Progress


def graph_of(function, prior=lambda: pm.Normal("x")):
    with pm.Model() as model:
        pm.Deterministic("q", function(prior()))
    graph = ModelGraph(model)
    return graph, graph.deterministics["q"]


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda x: 1 / x, stats.invgamma(5, scale=2)),
        (lambda x: 3 * x - 1, stats.gamma(5, -1, 1.5)),
        (lambda x: x**0.5, stats.gengamma(5, 2, scale=0.5**0.5)),
        (lambda x: pt.log(2 * x), stats.loggamma(5)),
    ],
)
def test_a_link_has_the_distribution_of_its_function(function, exact):
    graph, node = graph_of(function, lambda: pm.Gamma("x", 5, 2))
    density = Collapsed(graph, make_plan(graph), Progress(False))
    (quantity,) = quantities("q", node, density)
    (batch,) = density.batches(np.zeros((1, 0)), density.states, quantity.blocks)
    linked, q = quantity.link.at(batch), np.array([0.01, 0.4, 0.99])
    with np.errstate(all="ignore"):
        mean, variance, _ = linked.by_any_route()
    assert [mean.item(), variance.item()] == pytest.approx(exact.stats(), rel=1e-7)
    assert linked.cdf(exact.ppf(q), np.zeros(3, dtype=int))[0] == pytest.approx(q)


def test_a_size_is_known_beyond_the_range_of_a_double():
    graph, node = graph_of(lambda x: (3 * pt.exp(x) - 1) ** 2 / pt.exp(x / 2))
    (found,) = Program([log_size(node)])({graph.variables[0].unknown: np.array([[1000.0]])})
    assert found.item() == pytest.approx(1500 + np.log(9))


def test_divisors_are_taken_apart_until_they_change_sign():
    graph, node = graph_of(lambda x: 1 / ((x - 1) ** 2 * abs(x - 2) * pt.exp(x)) + 1 / (1 + x**2))
    values = Program(divisors(node))({graph.variables[0].unknown: np.array([[0.0]])})
    assert sorted(value.item() for value in values) == [-2, -1]
