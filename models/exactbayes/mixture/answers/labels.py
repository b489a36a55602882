"""Labels: those of a mixture whose parameters are known, and how often two rows share one."""

from typing import Any

import numpy as np

from ..._core.observations import Observations
from ..._core.types import Floats, Ints, Unknowns
from ..._numerics.compile import compiled
from ...families.contract import Family

MOST_ROWS = 5000


def draw_labels(
    family: Family[Any],
    data: Observations,
    log_weights: Floats,
    atoms: Unknowns,
    rng: np.random.Generator,
) -> Ints:
    """Each row's component. The parameters have one leading axis, over the components."""
    scores = family.log_likelihood(atoms, data[:, None]) + log_weights
    cumulative = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
    return np.argmax(cumulative > rng.random((len(data), 1)) * cumulative[:, -1:], axis=1)


def similarity_of(labels: Ints) -> Floats:
    """From labels with the shape (draw, row)."""
    n = labels.shape[1]
    if n > MOST_ROWS:
        raise ValueError(
            f"An n × n matrix has a limit of {MOST_ROWS:,} rows, and there are {n:,}. "
            "Use partition(), or compare the rows that you need in label_draws()."
        )
    shares, by_row = np.empty((n, n)), np.array(labels.T, order="C")
    for row in range(n):
        _compare_with_earlier(by_row, row, shares)
    return shares


@compiled
def _compare_with_earlier(by_row: Ints, row: int, shares: Floats) -> None:
    for other in range(row + 1):
        together = 0
        for draw in range(by_row.shape[1]):
            together += by_row[row, draw] == by_row[other, draw]
        shares[row, other] = shares[other, row] = together / by_row.shape[1]
