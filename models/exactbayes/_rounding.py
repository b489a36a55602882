"""To what step were the data rounded?"""

import numpy as np

from ._types import Floats


def rounding_steps(values: Floats) -> Floats:
    """Each column's smallest gap between different values, or 0 where it has no ties."""
    return np.array([_step(column) for column in values.T])


def _step(column: Floats) -> float:
    if len(column) < 2:
        return 0.0
    gaps = np.diff(np.sort(column))
    # Arithmetic leaves equal values a few roundings apart, as 0.3 and 0.1 + 0.2 are.
    tied = gaps <= 4 * np.spacing(np.abs(column).max())
    return float(gaps[~tied].min()) if tied.any() and not tied.all() else 0.0
