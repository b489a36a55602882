"""The labels of a mixture whose weights and parameters are known."""

import numpy as np

from .._types import Floats, Ints, Unknowns
from ..families.conjugate import Conjugate


def draw_labels(
    base: Conjugate, rows: Floats, log_weights: Floats, atoms: Unknowns, rng: np.random.Generator
) -> Ints:
    """Each row's component. The parameters have one leading axis, over the components."""
    scores = base._log_likelihood(atoms, rows[:, None]) + log_weights
    cumulative = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
    return np.argmax(cumulative > rng.random((len(rows), 1)) * cumulative[:, -1:], axis=1)
