"""What is labelled as equal is equal, and merging it leaves a sum as it was."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from scipy import special

from exactbayes.graph import duplicates
from exactbayes.graph.duplicates import group_labels, labels, merged, row_labels
from exactbayes.graph.node import Program, ancestors, constant, unknown
from exactbayes.graph.operations import arrays, functions
from exactbayes.graph.operations.elementwise import elementwise
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.graph.terms import TermSum, weighted_terms
from graph_cases import ROWS, SEEDS, smooth_rows, total, value


def numbered(keys):
    seen = {}
    return [seen.setdefault(key, len(seen)) for key in keys]


@given(SEEDS)
@settings(max_examples=60)
def test_elements_with_one_label_have_one_value(seed):
    rng, x = np.random.default_rng(seed), unknown("x", np.zeros(2))
    node = smooth_rows(rng, x, 3)
    found, values = labels(node), value(node, {x: rng.normal(size=2)})
    assert list(found) == numbered(found)
    np.testing.assert_allclose(values[duplicates.first_of_each(found)][found], values, atol=1e-13)


@given(SEEDS)
@settings(max_examples=30)
def test_merging_leaves_the_sum_as_it_was(seed):
    rng, x, y = np.random.default_rng(seed), unknown("x", np.zeros(2)), unknown("y", np.zeros(2))
    counts = [constant(rng.integers(-1, 3, ROWS).astype(float)) for _ in range(3)]
    weights = counts[0], *(elementwise("mul", n, smooth_rows(rng, y, 1)) for n in counts[1:])
    terms = {smooth_rows(rng, x, 2): weight for weight in weights}
    fewer, point = merged(terms), {x: rng.normal(size=2), y: rng.normal(size=2)}
    assert total(fewer, point) == pytest.approx(total(terms, point), abs=1e-12)
    assert all(term.shape == weight.shape for term, weight in fewer.items())
    assert sum(term.size for term in fewer) <= sum(len(set(labels(term))) for term in terms)


def test_equal_values_at_the_example_prove_nothing():
    x = unknown("x", np.zeros(2))
    assert list(labels(elementwise("exp", x))) == [0, 1]
    scaled = elementwise("mul", constant([1.0, 2.0, 1.0]), arrays.take(x, [0, 0, 0]))
    assert list(labels(scaled)) == [0, 1, 0]
    assert list(labels(constant([0.0, -0.0, np.nan, 0.0]))) == [0, 1, 2, 0]


def test_rows_whose_hashes_collide_are_told_apart(monkeypatch, rng):
    rows = rng.integers(3, size=(50, 3))
    assert list(row_labels(rows)) == numbered(map(tuple, rows))
    monkeypatch.setattr(duplicates, "_SCATTER", np.uint64(0))
    assert list(row_labels(rows)) == numbered(map(tuple, rows))


def test_groups_are_equal_if_they_hold_the_same_in_any_order(rng):
    members, groups = rng.integers(2, size=90), rng.integers(40, size=90)
    expected = numbered(tuple(sorted(members[groups == k])) for k in range(41))
    assert list(group_labels(members, groups, 41)) == expected


def test_a_regression_computes_each_distinct_row_once(rng):
    design, y = rng.integers(2, size=(5000, 3)), rng.integers(2, size=5000)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=design @ pm.Flat("b", shape=3), observed=y)
    graph, at = ModelGraph(model), rng.normal(size=3)
    b = graph.variables[0].unknown
    density = TermSum(graph.terms, frozenset([b]))
    assert density.program.width == 8
    expected = special.log_expit((2 * y - 1) * (design @ at)).sum()
    assert density({b: at[None, None]})[0].item() == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("grades", [2, 3, 7])
def test_an_ordinal_likelihood_needs_two_cutpoints_a_row_and_keeps_its_tails(grades, rng):
    y, cuts = np.arange(40) % grades, np.linspace(-1, 2, grades - 1)
    with pm.Model() as model:
        pm.OrderedLogistic(
            "y", pm.Flat("eta", shape=40), pm.Flat("c", shape=grades - 1), observed=y
        )
    graph = ModelGraph(model)
    eta, c = (variable.unknown for variable in graph.variables)
    terms = merged(weighted_terms([graph.factors["y"]], frozenset([eta])))
    assert sum(node.size for node in ancestors(terms) if node.kind == "softplus") <= 2 * len(y)
    at, edges = rng.normal(0, 40, 40), np.r_[-np.inf, cuts, np.inf]
    upper, lower = edges[y + 1] - at, edges[y] - at
    # The logistic is symmetric, so each difference can be taken in the tail where it has digits.
    side = np.where(lower > 0, -1, 1)
    expected = np.log(side * (special.expit(side * upper) - special.expit(side * lower))).sum()
    assert value(graph.factors["y"], {eta: at, c: cuts}).sum() == pytest.approx(expected, rel=1e-12)
    if grades > 2:
        assert not value(graph.factors["y"], {eta: at, c: cuts[::-1]}).sum() > -np.inf


def test_terms_that_each_need_most_of_a_product_share_it(rng):
    b = unknown("b", np.zeros((50, 1)))
    eta = arrays.matmul(constant(rng.normal(size=(100, 50))), b)
    masks = 1.0 - np.eye(100)[:2, :, None]
    terms = {elementwise(f, eta): constant(w) for f, w in zip(["exp", "tanh"], masks, strict=True)}
    assert Program(merged(terms)).cost < 1.5 * Program(terms).cost
    assert [node for node in ancestors(merged(terms)) if node.kind == "matmul"] == [eta]


def test_the_quick_functions_agree_with_numpys_at_the_ends_of_a_double():
    x = np.array([-np.inf, -1e300, -800, -700, -40, -1e-9, 0, 1, 40, 709, 710, np.inf, np.nan])
    pairs = unknown("pairs", np.stack(np.meshgrid(x, x), axis=-1))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(functions.softplus(x), np.logaddexp(0, x), rtol=4e-16)
        expected = np.logaddexp.reduce(pairs.value, axis=-1)
    found = arrays.reduce("logsumexp", pairs, [2]).value
    np.testing.assert_allclose(found, expected, rtol=4e-16, atol=3e-16)
