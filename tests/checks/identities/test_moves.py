"""The steps are what the identities take them for."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from exactbayes.checks.identities.conditionals import _OwnTerms
from exactbayes.checks.identities.densities import JointDensity
from exactbayes.checks.identities.peaks import _climb
from exactbayes.checks.identities.ridges import _Ridge
from exactbayes.graph.node import Program
from exactbayes.graph.reading.inverse import unconstrained
from exactbayes.graph.reading.model import ModelGraph


def test_elements_that_step_at_once_get_the_ratios_that_pymc_gives_one_at_a_time(rng):
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("walk", 0, 1, init_dist=pm.Normal.dist(), steps=5)
        label = pm.Categorical("label", [0.2, 0.3, 0.5], shape=4)
        means, scale = pm.Normal("means", shape=3), pm.HalfNormal("scale")
        pm.Normal("y", means[label] + walk[:4], scale, observed=[1.0, -1, 0.5, 2])
        pm.Potential("wall", pt.switch(walk > -1, 0, -np.inf).sum())
    joint, logp = JointDensity(ModelGraph(model)), model.compile_logp(mode="FAST_COMPILE")
    rows = rng.uniform(-0.9, 1, (3, joint.layout.size))
    rows[:, 6:10] = rng.integers(3, size=(3, 4))

    def density(row):
        if not 0 <= row[6:10].min() <= row[6:10].max() <= 2:
            return -np.inf
        values = row[:6], row[6:10].astype(int), row[10:13], row[13]
        return logp(dict(zip(["walk", "label", "means", "scale_log__"], values, strict=True)))

    counts = []
    for variable, columns in joint.layout.columns.items():
        own = _OwnTerms(joint, variable)
        colours = own.colours()
        counts.append(len(colours))
        order = columns.start + np.concatenate([colour.elements for colour in colours])
        with np.errstate(all="ignore"):
            found = own.imbalances(rows, np.arange(3), colours, np.outer([1, -1], order * 0 + 1))
        for (k, side, row), value in np.ndenumerate(found):
            moved = rows[row] + (1 - 2 * side) * np.eye(joint.layout.size)[order[k]]
            assert value == pytest.approx(
                np.tanh((density(moved) - density(rows[row])) / 2), abs=1e-6
            )
    assert counts == [2, 1, 3, 1]


@given(st.integers(0, 1000), st.floats(-1.5, 1.5), st.floats(-1, 1))
def test_a_step_along_a_ridge_is_undone_by_its_opposite_and_knows_its_jacobian(seed, rate, step):
    rng = np.random.default_rng(seed)
    ridge = _Ridge(0, np.r_[1, rng.normal(size=5)], 0.3, [(slice(2, 6), rate)])
    row = rng.normal(size=(1, 6))
    moved, log_jacobian = ridge.moved(row, step)
    np.testing.assert_allclose(ridge.moved(moved, -step)[0], row, atol=1e-9)
    above, below = (ridge.moved(row + h * np.eye(6), step)[0] for h in (1e-5, -1e-5))
    assert np.linalg.slogdet((above - below) / 2e-5)[1] == pytest.approx(log_jacobian, abs=1e-5)


def test_draws_go_to_the_unknowns_and_back(rng):
    with pm.Model() as model:
        top = pm.Gamma("top", 3, 1)
        pm.Uniform("below", 0, top, shape=2)
        pm.TruncatedNormal("capped", upper=1)
        pm.Dirichlet("shares", np.ones(3))
        pm.ZeroSumNormal("effects", shape=4)
        pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1), compute_corr=False)
        pm.Poisson("count", 3)
    effects = rng.normal(size=(5, 4))
    draws = {
        "top": rng.uniform(1, 2, 5),
        "below": rng.random((5, 2)),
        "capped": rng.uniform(-2, 1, 5),
        "shares": rng.dirichlet(np.ones(3), 5),
        "effects": effects - effects.mean(axis=1, keepdims=True),
        "chol": rng.uniform(0.1, 1, (5, 6)),
        "count": rng.poisson(3, 5),
    }
    joint = JointDensity(graph := ModelGraph(model))
    values = joint.layout.values(np.hstack([x for _, x in unconstrained(model, graph, draws)]))
    for variable in graph.variables:
        back = Program([variable.value])(values)[0][:, 0]
        np.testing.assert_allclose(back, draws[variable.name], atol=1e-9)


def test_climbs_reach_the_top_of_rosenbrocks_valley(rng):
    with np.errstate(all="ignore"):
        peaks, _ = _climb(
            lambda x: -optimize.rosen(x.T),
            lambda x: -optimize.rosen_der(x.T).T,
            rng.normal(size=(8, 2)),
            200,
        )
    np.testing.assert_allclose(peaks, 1, atol=0.05)
