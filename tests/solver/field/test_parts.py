"""The pieces of the route for latent fields, each against plain NumPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special

import exactbayes as eb
from exactbayes.graph.reading.model import ModelGraph
from exactbayes.solver.blocks.precision import products
from exactbayes.solver.collapsed import Collapsed
from exactbayes.solver.field.fit.vector_math import vectorised
from exactbayes.solver.field.kernels import SparseMap
from exactbayes.solver.field.route import field_plan, is_mixture
from exactbayes.solver.field.sampling.groups import IndependentGroups
from exactbayes.solver.progress import Progress

PLAIN = {
    "exp": np.exp,
    "softplus": lambda x: np.logaddexp(0, x),
    "sigmoid": special.expit,
    "log": np.log,
    "log1p": np.log1p,
}
quick = settings(max_examples=40, derandomize=True, deadline=None)


@quick
@given(st.sampled_from(list(PLAIN)), st.lists(st.floats() | st.floats(0.01, 50), max_size=20))
def test_vectorised_functions_are_numpys(name, values):
    with np.errstate(all="ignore"):
        for x in (np.array(values), np.abs(np.nan_to_num(np.resize([*values, 1], 11))) % 60):
            found = vectorised(name, PLAIN[name])(x)
            np.testing.assert_allclose(found, PLAIN[name](x), rtol=1e-14, atol=1e-300)


@quick
@given(st.integers(0, 999), st.integers(1, 9))
def test_a_sparse_map_is_its_matrix(seed, count):
    rng = np.random.default_rng(seed)
    matrix, x = sparse.random_array((5, 7), density=0.4, rng=rng), rng.normal(size=(count, 7))
    np.testing.assert_allclose(SparseMap(matrix)(x), x @ matrix.toarray().T, atol=1e-14)


@pytest.mark.parametrize("count", [30, 3000])
@pytest.mark.parametrize("points", [1, 5])
def test_sums_of_products_compiled_or_not(count, points, rng):
    target, first, second = rng.integers(6, size=(3, count))
    a, b, expected = rng.normal(size=(6, points)), rng.normal(size=(6, 2, 5)), np.zeros((6, 2, 5))
    np.add.at(expected, target, -2 * a[first, None] * b[second])
    found = products.Products(target, first, second, -2).add(np.zeros((6, 2, 5)), a, b)
    np.testing.assert_allclose(found, expected, atol=1e-11)


def mixed(rng, has_slopes=False, rows=400):
    g, x = rng.integers(40, size=rows), rng.integers(3, size=rows)
    with pm.Model() as model:
        factor = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist())[0]
        u = factor @ pm.Normal("z", shape=(2, 40)) if has_slopes else None
        effects = (
            u[0, g] + u[1, g] * x if has_slopes else factor[0, 0] * pm.Normal("z", shape=40)[g]
        )
        eta = pm.StudentT("mu", nu=3) + pm.Normal("b") * x + effects
        pm.NegativeBinomial(
            "y", pt.exp(eta), pm.Exponential("alpha", 1), observed=rng.poisson(2, rows)
        )
    return model, g, x


def test_scales_stay_outside_the_field_and_equal_rows_are_one(rng):
    model, g, x = mixed(rng)
    plan = field_plan(ModelGraph(model))
    assert {v.name for v in plan.parts[0].variables} == {"z", "mu", "b"}
    # The prior of mu is a row too.
    assert plan.parts[0].field.eta.shape == (1, len(set(zip(g, x, strict=True))) + 1)


@pytest.mark.parametrize("has_slopes", [False, True])
def test_each_rule_of_a_group_is_unbiased(has_slopes, rng):
    graph = ModelGraph(mixed(rng, has_slopes)[0])
    approximation = field_plan(graph).parts[0].block(graph).approximation
    groups = IndependentGroups(approximation)
    assert np.bincount(groups.labels)[1:].tolist() == [1 + has_slopes] * 40
    local = np.flatnonzero(groups.labels)
    for rule in groups.rules[1:3]:
        z, chances = rule.nodes(rng.normal(size=(1, 500, approximation.size)), rng)
        z, chances = z[..., local], chances[..., groups.labels[local]]
        for values, mean in [(z**2, 1), (np.exp(z), np.exp(0.5)), (z > 1.3, special.ndtr(-1.3))]:
            each = (values * chances).sum(axis=2).mean(axis=2)[0]
            assert abs(each.mean() - mean) < 4 * each.std() / np.sqrt(len(each))


def test_a_mixtures_means_are_left_to_the_blocks(rng):
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], pm.Normal("mu", shape=2), 1, observed=rng.normal(size=9))
    for each, expected in [(model, True), (mixed(rng)[0], False)]:
        graph = ModelGraph(each)
        assert is_mixture(Collapsed(graph, field_plan(graph), Progress(False))) == expected


def test_a_field_that_would_take_too_long_is_refused_with_its_time(rng):
    with pytest.raises(eb.NotSolvableError, match=r"would take about .* s, and time_limit is 1 s"):
        eb.solve(mixed(rng, has_slopes=True, rows=4000)[0], time_limit=1, progressbar=False)
