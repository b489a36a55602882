"""The rules behind the answers, each against a formula."""

import numpy as np
import pytest
from scipy import special, stats

from exactbayes.graph.node import Program, constant, unknown
from exactbayes.graph.operations import arrays
from exactbayes.graph.operations.arrays import selected
from exactbayes.graph.operations.elementwise import add, exp, mul
from exactbayes.solver.answers.steep.adaptive import Accuracy, integrate
from exactbayes.solver.answers.tables import CdfTable, PmfTable, Scale, tabulate
from exactbayes.solver.blocks.laws import LogGamma, LogitBeta
from exactbayes.solver.integrators.integral import Method

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _far_tails_may_overflow():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("evaluations", [1e6, 0])
def test_adaptive_rule_covers_its_error_at_a_step_however_little_it_may_spend(evaluations):
    steps = np.linspace(-3, 7, 21) + 0.01

    def function(line, t):
        return stats.norm.pdf(t)[:, None] * (t > steps[line])[:, None] ** np.arange(3)

    accuracy = Accuracy(1e-9, np.zeros((21, 3)), evaluations)
    edges = np.linspace(-12, 12, 13)
    sums = integrate(function, lambda line, t: t > steps[line], np.arange(21), edges, accuracy)
    exact = stats.norm.sf(steps)
    assert (np.abs(sums[:, 2] - exact) <= sums[:, 5] + 1e-14 * exact).all()
    assert (sums[:, 5] < 1e-7 * exact).all() == (evaluations > 0)


@pytest.mark.parametrize("tolerance", [1e-3, 2e-6])
def test_a_table_is_within_its_error_in_the_tails_too(tolerance):
    shapes, elements = np.geomspace(0.3, 300, 20), np.arange(20)
    pilot = stats.gamma.ppf([[0.1], [0.5], [0.9]], shapes)
    scale = Scale.fitted(0, np.inf, pilot, np.ones(3))

    def cdf(v, elements):
        return special.gammainc(shapes[elements], scale.value(v, elements))[None]

    table = CdfTable(scale, *tabulate(cdf, Method.SUM, 20, tolerance), 0.0)
    q, elements = np.broadcast_arrays(special.ndtr(np.linspace(-5, 5, 301))[:, None], elements)
    v = scale.coordinate(stats.gamma.ppf(q, shapes), elements)
    missed = np.abs(special.ndtr(table.curves.at(v, elements)[0]) - q)
    assert (missed <= table.error_at(q, elements)).all()
    assert (missed <= table.error).all()
    assert table.error.max() < tolerance


def test_a_table_reports_replicates_that_differ_only_in_a_tail():
    def cdf(v, _):
        return special.ndtr([v, np.where(v > 2.5, v + (v - 2.5) / 5, v)])

    curves, errors = tabulate(cdf, Method.SUM, 1, 1e-6)
    table = CdfTable(Scale.fitted(-np.inf, np.inf, np.eye(2, 1), np.ones(2)), curves, errors, 0.0)
    low, high = table.error_at(special.ndtr(np.array([-3, 3])), np.zeros(2, dtype=int))
    assert low < 1e-6 < special.ndtr(3.1) - special.ndtr(3) < high


def test_steps_gather_repeated_values_by_element():
    steps = PmfTable.gathered(
        np.arange(2), np.array([[3, 0], [1, 0], [3, 0]]), np.c_[[0.2, 0.5, 0.3]]
    )
    first = np.zeros(3, dtype=int)
    np.testing.assert_allclose(steps.pmf(np.array([1, 2, 3]), first), [0.5, 0, 0.5])
    np.testing.assert_allclose(steps.cdf(np.array([-1, 0, 2]), first + 1), [0, 1, 1])
    np.testing.assert_array_equal(steps.ppf(np.array([0.1, 0.5, 0.6]), first), [1, 1, 3])


@pytest.mark.parametrize(
    ("law", "exact", "natural"),
    [
        (LogGamma(np.array([[2.5]]), np.array([[4.0]]), 1), stats.gamma(2.5, scale=0.25), np.exp),
        (LogitBeta(np.array([[0.7]]), np.array([[30.0]])), stats.beta(0.7, 30), special.expit),
    ],
)
def test_a_laws_coordinate_has_the_density_that_it_states(law, exact, natural):
    z, step = np.linspace(-3, 3, 7), 1e-5
    low, high = (exact.cdf(natural(law.value_at(0, 0, z + side))) for side in (-step, step))
    np.testing.assert_allclose(law.density_at(0, 0, z), (high - low) / (2 * step), 1e-5, 1e-10)


def test_selected_elements_equal_those_of_the_whole_and_cost_less():
    x = unknown("x", np.ones((3, 2)))
    product = arrays.matmul(constant(RNG.normal(size=(50, 3))), x)
    rows = arrays.reduce("sum", mul(exp(product), constant([1.0, -2.0])), [1])
    whole = arrays.join([add(rows, constant(RNG.normal(size=50))), arrays.reshape(x, (6,))])
    index, given = np.array([52, 7, 30, 7, 50]), {x: RNG.normal(size=(4, 1, 3, 2))}
    part = Program([selected(whole, index)])
    np.testing.assert_allclose(part(given)[0], Program([whole])(given)[0][..., index])
    assert part.width < 10
