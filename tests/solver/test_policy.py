"""The table that chooses the method of integration."""

import numpy as np
import pymc as pm
import pytest

from exactbayes.solver.integrators.integral import Method
from exactbayes.solver.policy import MOST_DIMENSIONS, ROUTES, route_for
from solver_cases import solved


def test_every_model_has_a_row_and_every_row_a_model():
    dimensions = range(1, MOST_DIMENSIONS + 1)
    assert {route_for(d, smooth) for d in dimensions for smooth in (True, False)} == set(ROUTES)


@pytest.mark.parametrize(
    ("size", "method"), [(0, Method.SUM), (2, Method.LATTICE), (7, Method.SOBOL)]
)
def test_an_integral_names_its_method(size, method):
    def write():
        slopes = pm.Normal("b", shape=size) if size else np.zeros(0)
        pm.Bernoulli("y", logit_p=slopes.sum() + pm.Bernoulli("k", 0.5), observed=1)

    assert solved(write)._solved.integral.method is method
