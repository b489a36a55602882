"""Exponentials and logarithms of long arrays, eight numbers at a time.

Without AVX-512, NumPy takes them one at a time, which is several times slower.
"""

from collections.abc import Callable

import numpy as np

from ...._core.types import Floats
from ...._numerics import lanes, lanes_math
from ...._numerics.compile import compiled_lean

#: By name, the range in which each is right to a few roundings.
RANGES = {
    "exp": (-700.0, 700.0),
    "softplus": (-700.0, 700.0),
    "sigmoid": (-700.0, 700.0),
    "log": (1e-300, 1e300),
    "log1p": (-0.25, 1e300),
}
_EXP, _SOFTPLUS, _SIGMOID, _LOG = range(4)


def vectorised(name: str, plain: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    """One of ``RANGES``. It leaves to ``plain`` any array that is short or goes out of range."""
    which = list(RANGES).index(name)

    def function(x: Floats) -> Floats:
        if x.size < lanes.WIDTH or x.dtype != float:
            return plain(x)
        result, given = np.empty(x.shape), np.require(x, None, ["C", "W"]).reshape(-1)
        return result if _apply(result.reshape(-1), given, which, *RANGES[name]) else plain(x)

    return function


@compiled_lean
def _apply(result: Floats, given: Floats, which: int, low: float, high: float) -> bool:
    for start in range(0, len(given), lanes.WIDTH):
        # The last eight may overlap those before.
        at = min(start, len(given) - lanes.WIDTH)
        x = y = lanes.load(given, at)
        if lanes.count(x > low) + lanes.count(x < high) < 2 * lanes.WIDTH:
            return False
        if which < _LOG:
            y = lanes_math.exp(x)
        if which == _SIGMOID:
            y = y / (1.0 + y)
        elif which == _LOG:
            y = lanes_math.log(y)
        elif which != _EXP:
            y = lanes_math.log1p(y)
        lanes.store(result, at, y)
    return True
