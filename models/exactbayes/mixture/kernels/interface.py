"""What the sampler asks of a family.

A *cluster* is a vector of fields: its size, then its *state* (the hyperparameters of its
posterior), then whatever the family caches. Eight rows of data stand side by side as the columns
of a *batch*, so that all eight are scored against a cluster at once.

A kernel is a NamedTuple with these methods. Numba compiles a sweep once for each such type.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol

import numpy as np
from numba import types
from numba.extending import overload_method

from ... import _lanes as lanes
from ... import _lanes_math
from ..._compile import BARE, inlined
from ..._lanes import Lanes
from ..._types import Floats, Ints

#: The field that the sampler keeps. A family's own fields start at 1.
SIZE = 0

#: Taking a row out of a cluster by subtraction is trusted while this share of its scale remains.
TRUSTED_SHARE = 1e-6


class Kernel(Protocol):
    @property
    def n_fields(self) -> int: ...

    @classmethod
    def build(cls, base: Any, n: int) -> "Kernel": ...

    def pack(self, posteriors: Any) -> Floats:
        """The states of a family instance, batched or not, one a row."""

    def unpack(self, base: Any, states: Floats) -> Any:
        """The batched family instance that has these states."""

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        """Add a row to the state (sign 1), or take one out that is not the last (sign −1)."""

    def refresh(self, cluster: Floats) -> None:
        """Bring the cached fields up to date with the size and state."""

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        """log p(row | cluster) for each row of the batch. Where ``own`` is 1 the row is in the
        cluster, and must be left out.

        It is NaN where that would lose too many digits. The sampler then recounts the cluster.
        """

    def log_row_term(self, row: Floats) -> float:
        """What ``log_predictive`` left out, being the same for every cluster. 0 if absent."""

    def log_normaliser(self, cluster: Floats) -> float:
        """The log evidence, up to a constant and to terms that belong to single rows."""

    # Only for rounded data and a learnt base. A family without them leaves these three out.

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        """Draw the cluster's parameters into its cached fields."""

    def log_likelihood(self, cluster: Floats, row: Floats) -> float:
        """log p(row | the drawn parameters), up to a constant."""

    def learn(self, clusters: Floats, slots: Ints, floor: Floats, rng: np.random.Generator) -> None:
        """Redraw the base, which is the state of cluster 0, given the parameters in ``slots``."""


_IF_ABSENT: dict[str, Callable[..., Any]] = {
    "log_row_term": lambda self, row: 0.0,
    "draw": lambda self, cluster, rng: None,
    "log_likelihood": lambda self, cluster, row: 0.0,
    "learn": lambda self, clusters, slots, floor, rng: None,
}


def _compile_method(name: str, inline: bool) -> None:
    @wraps(getattr(Kernel, name))
    def choose(self: Any, *arguments: Any) -> Any:
        family = self.instance_class
        if not hasattr(family, "log_normaliser"):
            return None
        return getattr(family, name, None) or _IF_ABSENT[name]

    options = BARE | {"forceinline": inline}
    overload_method(types.BaseNamedTuple, name, jit_options=options, strict=False)(choose)


for _name in ("absorb", "refresh", "log_predictive", "log_normaliser", "log_likelihood"):
    _compile_method(_name, inline=True)
for _name in ("log_row_term", "draw", "learn"):
    _compile_method(_name, inline=False)


@inlined
def trusted_log(ratio: Lanes) -> Lanes:
    """The log of a scale's ratio with and without a row, or NaN if cancellation has eaten it."""
    return lanes.where(ratio > TRUSTED_SHARE, _lanes_math.log(ratio), np.nan)


@inlined
def times(product: tuple[float, float], factor: float) -> tuple[float, float]:
    """A running product as (mantissa, log of the rest): one log serves many factors."""
    mantissa, logged = product[0] * factor, product[1]
    if 1e-100 < mantissa < 1e100:
        return mantissa, logged
    return 1.0, logged + np.log(mantissa)


@inlined
def log_of(product: tuple[float, float]) -> float:
    return np.log(product[0]) + product[1]


@inlined
def gamma_above(shape: float, bound: float, rng: np.random.Generator) -> float:
    """A draw from Gamma(shape ≥ 1, 1), given that it exceeds ``bound``."""
    while bound <= shape:
        value = rng.standard_gamma(shape)
        if value > bound:
            return value
    # In the tail, the exponential that touches the density at the bound lies above it.
    rate = 1 - (shape - 1) / bound
    while True:
        excess = rng.standard_exponential() / rate / bound
        if rng.standard_exponential() > (shape - 1) * (excess - np.log1p(excess)):
            return bound * (1 + excess)
