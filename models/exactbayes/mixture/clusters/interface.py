"""What the sampler asks of a family.

A *cluster* is a vector of fields: its size, its *state* (what a draw records, from which its
posterior follows), and a *cache* of whatever else the family keeps. Eight rows of data stand side
by side as the columns of a *batch*, so that all eight are scored against a cluster at once.

A compiled family is a NamedTuple with these methods. Numba compiles a sweep once for each type.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numba import types
from numba.extending import overload, overload_method

from ..._core.types import Floats, Ints
from ..._numerics.compile import BARE
from ..._numerics.lanes import WIDTH, Lanes, aligned_zeros

#: The one field that the sampler keeps itself.
SIZE = 0
#: No family's scratch is this long, unless it is a matrix of lanes.
_LONG_TABLE = 1_000_000


class Offsets(NamedTuple):
    """Where a family's part starts in a row and in a cluster, so that several can share them."""

    column: Any
    state: Any
    cache: Any

    @classmethod
    def of(cls, column: int = 0, state: int = SIZE + 1, *, cache: int) -> Self:
        # Unsigned, so that compiled code need not test its indices for a count from the end.
        return cls(np.uint32(column), np.uint32(state), np.uint32(cache))


class CompiledFamily(Protocol):
    """One thread may use an instance. Below, ``base`` as a vector is the cluster without rows."""

    @property
    def at(self) -> Offsets: ...

    @property
    def n_cache(self) -> int: ...

    @classmethod
    def build(cls, base: Any, n: int) -> Self:
        """For clusters of up to ``n`` rows."""

    def pack(self, posteriors: Any) -> Floats:
        """The states of a prior or of batched posteriors, one a row."""

    def unpack(self, base: Any, states: Floats) -> Any:
        """The batched posteriors that have these states."""

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        """Add a row (sign 1), or take one out that is not the last (sign −1)."""

    def merge(self, cluster: Floats, other: Floats, base: Floats) -> None:
        """Add all the rows of another cluster, from its statistics alone."""

    def refresh(self, cluster: Floats) -> None:
        """Prepare for ``log_predictive``, after the state has changed."""

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        """log p(row | cluster) for each row of the batch, less its ``log_row_term``.

        Where ``own`` is 1 the row is in the cluster, and must be left out. The result is NaN where
        that would lose too many digits, and the sampler then adds the cluster up afresh.
        """

    def log_evidence(self, cluster: Floats, base: Floats) -> float:
        """log p(the cluster's rows), less their ``log_row_term``."""

    def log_row_term(self, row: Floats) -> float:
        """The part of a row's log density that is the same in every cluster."""

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        """Draw the cluster's parameters into its cache."""

    def log_likelihood(self, cluster: Floats, batch: Floats) -> Lanes:
        """log p(row | the drawn parameters) for each row of the batch, with nothing left out."""


class Learnt(NamedTuple):
    """The fields of the base that are learnt, as positions in a cluster."""

    kappas: Ints
    #: One a column: how wide clusters are.
    scales: Ints
    #: Those that may have either sign.
    slopes: Ints


@runtime_checkable
class LearnableFamily(CompiledFamily, Protocol):
    """A family whose base can be learnt, under the priors in ``hyperpriors.py``."""

    def learn(self, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
        """Redraw the base, which is cluster 0, given the parameters of those that have rows."""

    def learnt(self) -> Learnt: ...

    def log_hyperprior(self, base: Floats, floor: Floats) -> float:
        """The log prior density of the learnt fields, up to a constant."""


class CollapsiblyLearnableFamily(LearnableFamily, Protocol):
    """A family that has a further move for its base. In any other, the call does nothing."""

    def learn_collapsed(self, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
        """Move the base given the clusters' rows alone, and keep them fit to ``draw``."""


class FamilyWithGaps(CompiledFamily, Protocol):
    """A family whose ``log_predictive`` and ``log_likelihood`` sum out any gaps (NaN)."""

    def draw_gaps(self, cluster: Floats, row: Floats, rng: np.random.Generator) -> None:
        """Fill in the gaps that ``absorb`` cannot leave out, given the drawn parameters."""


def for_one_thread(family: Any) -> Any:
    """A copy that shares only long tables. Its scratch lies on cache lines of its own."""
    if isinstance(family, tuple):
        parts = map(for_one_thread, family)
        return type(family)(*parts) if hasattr(family, "_fields") else tuple(parts)
    if not isinstance(family, np.ndarray) or family.dtype != float:
        return family
    if family.size < _LONG_TABLE or family.shape[-1] == WIDTH:
        copy = aligned_zeros(*family.shape)
        copy[...] = family
        return copy
    return family


def subroutine_for_gaps[F: Callable[..., Any]](function: F) -> F:
    """A subroutine of a ``FamilyWithGaps``. For other families only a refusal is compiled."""

    def refuse(*arguments: Any) -> None:
        raise TypeError("This family cannot draw gaps.")

    @overload(function, jit_options=BARE, strict=False)  # type: ignore[untyped-decorator]
    def choose(family: Any, *arguments: Any) -> Any:
        return function if hasattr(family.instance_class, "draw_gaps") else refuse

    return function


def _compile_method(method: Callable[..., Any], inline: bool) -> None:
    @wraps(method)
    def choose(self: Any, *arguments: Any) -> Any:
        family = self.instance_class
        return getattr(family, method.__name__, _DEFAULTS.get(method.__name__))

    options = BARE | {"forceinline": inline}
    overload_method(types.BaseNamedTuple, method.__name__, jit_options=options, strict=False)(
        choose
    )


def _refuse_to_learn(self: Any, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
    raise TypeError("This family's base cannot be learnt.")


def _refuse_gaps(self: Any, cluster: Floats, row: Floats, rng: np.random.Generator) -> None:
    raise TypeError("This family cannot draw gaps.")


def _keep_base(self: Any, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
    pass


_DEFAULTS = {"learn": _refuse_to_learn, "learn_collapsed": _keep_base, "draw_gaps": _refuse_gaps}
_compile_method(FamilyWithGaps.draw_gaps, inline=False)
for _name in ("absorb", "refresh", "log_predictive", "log_likelihood"):
    _compile_method(getattr(CompiledFamily, _name), inline=True)
for _name in ("merge", "log_evidence", "log_row_term", "draw", "learn", "learn_collapsed"):
    _compile_method(getattr(CollapsiblyLearnableFamily, _name), inline=False)
