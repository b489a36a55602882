import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from exactbayes.solver.blocks.precision.cholesky import CholeskyFactor, Elimination


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    size=st.integers(1, 150),
    links=st.integers(0, 3),
    hubs=st.integers(0, 3),
    seed=st.integers(0, 99),
)
def test_sparse_factor_agrees_with_dense_algebra(size, links, hubs, seed):
    rng = np.random.default_rng(seed)
    pattern = np.eye(size, dtype=bool)
    pattern[:hubs] = True
    pattern[rng.integers(size, size=links * size), rng.integers(size, size=links * size)] = True
    pattern |= pattern.T
    stack = rng.normal(size=(2, size, size)) * pattern
    stack = stack + stack.mT
    stack += np.eye(size) * (np.abs(stack).sum(axis=-1, keepdims=True) + 0.1)
    order, (i, j) = Elimination(sparse.csr_array(pattern)), np.nonzero(pattern)
    entries = np.zeros((order.slot_count, 2))
    entries[order.slots(i, j)] = stack[:, i, j].T

    factor, b = CholeskyFactor(order, entries), rng.normal(size=(size, 3, 2))

    np.testing.assert_allclose(factor.log_determinant, np.linalg.slogdet(stack).logabsdet)
    solved = factor.backward(factor.forward(b)).transpose(2, 0, 1)
    np.testing.assert_allclose(solved, np.linalg.solve(stack, b.transpose(2, 0, 1)), atol=1e-12)
    inverse = np.linalg.inv(stack)
    np.testing.assert_allclose(
        factor.covariances[order.slots(i, j)], inverse[:, i, j].T, atol=1e-12
    )
