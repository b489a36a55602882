"""What has no posterior is an error, and what is out of reach is refused by name."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import exactbayes as eb
from exactbayes.graph.node import LINEAR
from solver_cases import misdescribe, solved

X, GROUP = np.random.default_rng(0).normal(size=24), np.arange(24) % 6


def separated():
    pm.Bernoulli("y", logit_p=pm.Flat("culprit") * X, observed=X > 0)


def separated_with_overflow():
    odds = pt.exp(pm.Flat("culprit") * X)
    pm.Bernoulli("y", odds / (1 + odds), observed=X > 0)


def collinear():
    pm.Normal(
        "y", pm.Flat("a") * X + pm.Flat("culprit") * X / 3, pm.HalfNormal("s"), observed=X + GROUP
    )


def collinear_counts():
    pm.Poisson("y", pt.exp(pm.Flat("a") + pm.Flat("culprit")), observed=GROUP)


def flat_on_a_log_scale():
    """The density levels off as the scale goes to zero, far below its peak."""
    effects = pm.Normal("effects", 0, pt.exp(pm.Flat("culprit")), shape=6)
    pm.Normal("y", effects[GROUP], 1, observed=X + GROUP)


def too_few_points():
    pm.Normal("y", pm.Flat("m"), pm.HalfFlat("culprit"), observed=[1.0, 2.0])


def unused():
    pm.Normal("y", pm.Normal("m"), 1, observed=X)
    pm.HalfFlat("culprit")


def a_group_of_zeros():
    pm.Poisson("y", pt.exp(pm.Flat("culprit", shape=6))[GROUP], observed=GROUP)


def a_group_of_failures():
    pm.Bernoulli(
        "y", pm.math.invprobit(pm.Flat("culprit", shape=6))[GROUP], observed=(X > 0) & (GROUP > 0)
    )


@pytest.mark.parametrize(
    "write",
    [
        separated, separated_with_overflow, collinear, collinear_counts, flat_on_a_log_scale,
        too_few_points, unused, a_group_of_zeros, a_group_of_failures,
    ],
)  # fmt: skip
def test_an_improper_posterior_is_an_error(write):
    with pytest.raises(eb.NotSolvableError, match=r"improper.*culprit"):
        solved(write)


def volatility():
    walk = pm.GaussianRandomWalk("culprit", init_dist=pm.Normal.dist(), shape=500)
    pm.Normal("y", 0, pt.exp(walk), observed=np.resize(X, 500))


def many_switches():
    pm.Normal("y", pm.Bernoulli("culprit", 0.5, shape=24) @ X, 1, observed=1.0)


def wide_regression():
    pm.Normal("y", pm.Normal("culprit", shape=5000).sum(), 1, observed=1.0)


def slices_of_unknown_length():
    pm.Potential("culprit", pt.as_tensor(X)[: pm.DiscreteUniform("k", 1, 20)].sum())


def impossible_data():
    pm.Poisson("culprit", pm.LogNormal("rate"), observed=[2, -1])


def minibatches():
    pm.Normal("culprit", pm.Normal("m"), 1, observed=pm.Minibatch(X, batch_size=4), total_size=24)


@pytest.mark.parametrize(
    "write",
    [
        volatility,
        many_switches,
        wide_regression,
        slices_of_unknown_length,
        impossible_data,
        minibatches,
    ],
)
def test_a_refusal_names_the_variable_and_the_alternative(write):
    with pytest.raises(eb.NotSolvableError, match=r"culprit.*calibrate"):
        solved(write)


def test_only_a_model_with_unknowns_is_taken():
    with pytest.raises(TypeError, match=r"pm\.Model"):
        eb.solve(X)
    with pytest.raises(ValueError, match="no free variables"):
        solved(lambda: pm.Normal("y", observed=X))


def test_the_probe_catches_a_false_proof(monkeypatch):
    misdescribe(monkeypatch, "abs", linear_given=LINEAR)
    with pytest.raises(eb.NotSolvableError, match="does not have the form"):
        solved(lambda: pm.Normal("y", pt.abs(pm.Normal("m")), 1, observed=0.2))
