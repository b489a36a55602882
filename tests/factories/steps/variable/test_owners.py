"""What is read from the graph is held to moving each element in turn."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_array_equal

import exactbayes as eb
from exactbayes.factories.steps.variable.blueprint import VariableBlueprint
from exactbayes.factories.steps.variable.markov_blanket import MarkovBlanket
from mixture_cases import prior_of
from uncompiled import uncompiled

pytestmark = pytest.mark.slow

GROUP = np.array([2, 0, 0, 1])
POINT = {"b": np.array([0.3, -0.8, 1.1]), "k": np.array(1)}


def around(mean):
    with pm.Model() as model:
        b = eb.mixture_variable("b", prior_of("NormalGamma"), shape=3, truncation=2)
        pm.Normal("y", mean(b), observed=np.arange(4.0))
    return MarkovBlanket(model, *VariableBlueprint.all_in(model))


@pytest.mark.parametrize(
    "mean",
    [
        lambda b: pt.exp(b)[pm.Data("group", GROUP)],
        lambda b: (b[:, None] * np.array([1.0, 2.0])).sum(axis=1)[::-1][GROUP],
        lambda b: pt.concatenate([b[1:], [0.0], b[:1]]),
        lambda b: np.eye(3)[GROUP] @ b,
    ],
)
@uncompiled
def test_each_term_has_the_element_that_moves_it(mean):
    blanket, expected = around(mean), np.full(4, 3)
    for element, step in enumerate(np.eye(3)):
        moved = blanket.likelihood(POINT | {"b": POINT["b"] + step})
        expected[moved != blanket.likelihood(POINT)] = element
    assert blanket.owners(POINT).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "mean",
    [
        lambda b: (b - b.mean())[GROUP],
        lambda b: b[GROUP] - b[GROUP[::-1]],
        lambda b: b.cumsum()[GROUP],
        lambda b: pt.sort(b)[GROUP],
        lambda b: b[pm.Categorical("k", [0.2, 0.3, 0.5])],
    ],
)
@uncompiled
def test_terms_that_may_join_elements_are_seen(mean):
    assert around(mean).owners(POINT) is None


@uncompiled
def test_a_check_on_all_the_elements_does_not_join_them_and_new_data_are_read():
    with pm.Model() as model:
        b = eb.mixture_variable("b", prior_of("NormalGamma"), shape=3, truncation=2)
        pm.Poisson("y", b[pm.Data("group", GROUP)] + 5, observed=np.arange(4))
    blanket = MarkovBlanket(model, *VariableBlueprint.all_in(model))
    assert_array_equal(blanket.owners(POINT), GROUP)
    pm.set_data({"group": GROUP[::-1]}, model)
    assert_array_equal(blanket.owners(POINT), GROUP[::-1])
