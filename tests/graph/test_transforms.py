"""The solver's own map onto ordered positive numbers, held to their order statistics."""

import numpy as np
import pymc as pm
import pytest
from pymc.distributions import transforms

from solver_cases import assert_within_error, solved

ORDERINGS = {
    "positive": {"default_transform": transforms.Ordered(positive=True)},
    "after a logarithm": {"transform": transforms.ordered},
    "falling": {"default_transform": transforms.Ordered(positive=True, ascending=False)},
}


@pytest.mark.parametrize("name", ORDERINGS)
def test_two_ordered_exponentials_are_sums_of_independent_gaps(name):
    order = slice(None, None, -1 if name == "falling" else 1)
    start = np.array([1.0, 2.0])[order]
    solution = solved(lambda: pm.Exponential("x", 1, shape=2, initval=start, **ORDERINGS[name]))
    # The least is exponential with the rate 2, and the gap with the rate 1 (Rényi 1953).
    assert_within_error(
        solution, {"x": (np.array([0.5, 1.5])[order], np.sqrt([0.25, 1.25])[order])}
    )
