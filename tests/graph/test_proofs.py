"""Enclosures hold every value, and what is called concave is, over generated expressions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exactbayes.graph.affine import Enclosure, enclose
from exactbayes.graph.concavity import is_concave
from exactbayes.graph.node import Program, constant, unknown
from exactbayes.graph.operations import arrays
from exactbayes.graph.operations.elementwise import ELEMENTWISE, elementwise
from exactbayes.graph.terms import weighted_terms
from solver_cases import misdescribe

CURVES = [name for name, op in ELEMENTWISE.items() if op.curve]
UNARY = [*CURVES, "neg", "sin", "cos", "sign", "floor"]
BINARY = ["add", "sub", "mul", "div", "maximum", "minimum"]
SEEDS = st.integers(0, 2**32 - 1)


def expression(rng, x, depth):
    """A random node of shape (3,), in the two elements of x."""
    if not depth:
        slopes = constant(rng.normal(size=(3, 2)).round(1))
        sums = arrays.reduce("sum", elementwise("mul", slopes, x), [1])
        return elementwise("add", sums, constant(rng.normal(size=3)))
    a, b = (expression(rng, x, rng.integers(depth)) for _ in range(2))
    a = expression(rng, x, depth - 1) if rng.random() < 0.5 else a
    match rng.integers(10):
        case 0:
            return elementwise("pow", a, rng.choice([-2, -1, 0.5, 1.5, 3, 4]))
        case 1:
            return elementwise("switch", elementwise("lt", a, b), b, elementwise("sqr", a))
        case 2:
            return arrays.broadcast(arrays.reduce("logsumexp", a, [0]), (3,))
        case 3:
            return arrays.log_softmax(a, [0])
        case 4 | 5:
            return elementwise(rng.choice(BINARY), a, b)
    return elementwise(rng.choice(UNARY), a)


def box_of(centre, half):
    centre, half = centre[:, None], half[:, None]
    return Enclosure(centre - half, centre + half, centre, half * np.eye(2), 0 * centre)


def escapes(node, x, rng):
    """How far some values lie outside the interval or the slab, beside what rounding allows."""
    centre = rng.normal(0, 2, (20, 2))
    half = 10 ** rng.uniform(-3, 1, (20, 1)) * rng.uniform(0.2, 1, (20, 2))
    steps = np.clip(rng.uniform(-1.3, 1.3, (20, 40, 2)), -1, 1)
    (values,) = Program([node])({x: centre[:, None] + half[:, None] * steps})
    (held,) = enclose([node], {x: box_of(centre, half)})
    plane = held.centre + steps @ np.broadcast_to(held.slopes, (20, 2, 3))
    beyond = np.maximum(held.lower - values, values - held.upper)
    beyond = np.maximum(beyond, np.abs(values - plane) - held.radius)
    return np.max(beyond / (1e-9 + 1e-9 * np.abs(values)), where=np.abs(values) < 1e100, initial=0)


@given(SEEDS)
@settings(max_examples=200)
def test_an_enclosure_holds_every_value_in_its_box(seed):
    rng, x = np.random.default_rng(seed), unknown("x", np.zeros(2))
    with np.errstate(all="ignore"):
        assert escapes(expression(rng, x, 3), x, rng) < 1


def test_a_curve_that_is_wrongly_described_is_caught(monkeypatch):
    misdescribe(monkeypatch, "tanh", curve=ELEMENTWISE["exp"].curve)
    rng, x = np.random.default_rng(0), unknown("x", np.zeros(2))
    assert escapes(elementwise("tanh", expression(rng, x, 0)), x, rng) > 1


def test_the_slab_narrows_as_the_square_of_the_box():
    x = unknown("x", np.zeros(2))
    node = elementwise("sub", elementwise("exp", x), elementwise("softplus", x))
    (held,) = enclose([node], {x: box_of(np.ones((2, 2)), np.array([[0.1] * 2, [0.01] * 2]))})
    assert np.allclose(held.radius[0] / held.radius[1], 100, rtol=0.02)


def test_what_is_called_concave_lies_above_its_chords():
    rng, x, proved = np.random.default_rng(0), unknown("x", np.zeros(2)), 0
    for _ in range(500):
        with np.errstate(all="ignore"):
            node = elementwise("mul", rng.choice([-1.0, 1.0]), expression(rng, x, 2))
            terms = weighted_terms([node], frozenset([x]))
            if not (terms and is_concave(terms, frozenset([x]))):
                continue
            ends = rng.normal(0, 2, (200, 2, 2))
            (values,) = Program([node])({x: np.hstack([ends, ends.mean(axis=1, keepdims=True)])})
            left, right, middle = values.sum(axis=2).T
            assert not (middle < (left + right) / 2 - 1e-9 * (1 + np.abs(middle))).any()
        proved += 1
    assert proved > 30


@pytest.mark.parametrize("size", [1e3, 6e11, 1e15, 1e100])
def test_an_enclosure_of_large_tied_terms_reaches_their_least_sum(size):
    x, centre = unknown("x", np.zeros(1)), np.full((1, 1, 1), size)
    node = arrays.reduce("logsumexp", arrays.broadcast(x, (3,)), [0])
    (held,) = enclose([node], {x: Enclosure(0 * centre, 2 * centre, centre, centre, 0 * centre)})
    assert held.lower.item() == pytest.approx(np.log(3))


def test_an_interval_from_minus_zero_stays_on_this_side_of_a_pole():
    x, one = unknown("x", np.zeros(1)), np.ones((1, 1, 1))
    (held,) = enclose(
        [elementwise("psi", x)], {x: Enclosure(-0.0 * one, 2 * one, one, one, 0 * one)}
    )
    assert held.lower.item() < -1e100
    assert held.upper.item() == pytest.approx(1 - np.euler_gamma)


def fits(function, curve):
    """Whether differences on a grid show the direction, the bend and the bound that it claims."""
    x, step = np.linspace(*np.clip(curve.domain, -5, 5), 2001, retstep=True)
    x = x[1:-1]
    slopes, bends = np.diff(function(x)) / step, np.diff(function(x), 2) / step**2
    direction = curve.direction or np.sign((x[1:] + x[:-1]) / 2 - curve.lowest)
    bend = curve.bend * (1 if curve.inflection is None else np.sign(x[1:-1]))
    is_bounded = np.abs(bends).max() <= (curve.inflection or np.inf)
    return is_bounded and (direction * slopes).min() > -1e-9 and (bend * bends).min() > -1e-7


@pytest.mark.parametrize("name", CURVES)
def test_each_curve_has_the_shape_that_its_record_claims_and_no_other(name):
    function, curve = ELEMENTWISE[name].value, ELEMENTWISE[name].curve
    assert fits(function, curve)
    assert not fits(function, replace(curve, bend=-curve.bend))
    assert not fits(function, replace(curve, direction=-curve.direction or 1))
