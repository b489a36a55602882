"""The chances of the intervals between cutpoints, as in an ordered logistic likelihood.

PyMC writes them as differences of sigmoids, padded with a one and a zero. Far in a tail such a
difference rounds to zero, and its log is concave in no way that a rule can read. But

    σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)),

and a − b is a difference of cutpoints, in which the predictor cancels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..node import Array, Node, constant, positions
from . import arrays

#: In place of a position: the end is infinite.
_OPEN = -1


@dataclass(frozen=True)
class GradeChances:
    """σ(ends[upper]) − σ(ends[lower]). ``make`` gives an elementwise node, by its name."""

    make: Callable[..., Node]
    ends: Node
    upper: Array
    lower: Array

    @classmethod
    def recognise(cls, make: Callable[..., Node], chances: Node) -> Self | None:
        if chances.kind != "sub":
            return None
        above, below = (_padded(x, pad) for x, pad in zip(chances.inputs, (1, 0), strict=True))
        if not above or not below or above[0] is not below[0] or not above[0].bounds.finite:
            return None
        return cls(make, above[0], *np.broadcast_arrays(above[1], below[1]))

    def logs(self) -> Node:
        f, ends = self.make, self.ends
        below, above = (f("log", f("sigmoid", x)) for x in (ends, f("neg", ends)))
        sides = f("add", _or_else(below, self.upper, 0.0), _or_else(above, self.lower, 0.0))
        gaps, index = self._gaps()
        return f("add", sides, _or_else(f("log1mexp", gaps), index, 0.0))

    def are_not_negative(self) -> Node:
        gaps, index = self._gaps()
        return _or_else(self.make("le", gaps, 0), index, True)

    def _gaps(self) -> tuple[Node, Array]:
        """Each distinct lower end less its upper end, and which of them each interval has."""
        x, is_closed = self.ends, (self.upper != _OPEN) & (self.lower != _OPEN)
        pairs = np.array([self.lower[is_closed], self.upper[is_closed]])
        if x.kind in ("add", "sub"):
            sources = [np.broadcast_to(positions(y.shape), x.shape).ravel() for y in x.inputs]
            for k in (0, 1):
                if np.array_equal(*sources[1 - k][pairs]):
                    x, pairs = (
                        x.inputs[k],
                        sources[k][pairs[::-1] if k and x.kind == "sub" else pairs],
                    )
                    break
        keys, which = np.unique(pairs[0] * x.size + pairs[1], return_inverse=True)
        index = np.full(is_closed.shape, _OPEN)
        index[is_closed] = which
        return self.make("sub", *(arrays.take(x, at) for at in np.divmod(keys, x.size))), index


def _padded(x: Node, pad: float) -> tuple[Node, Array] | None:
    """The z and index for which x is σ(z)[index], and equal to ``pad`` where that is open."""
    if x.kind != "take" or (joined := x.inputs[0]).kind != "join":
        return None
    varying = [k for k, part in enumerate(joined.inputs) if not part.equals(pad)]
    if len(varying) != 1 or (part := joined.inputs[varying[0]]).kind != "sigmoid":
        return None
    index = x.detail - joined.detail[varying[0]]
    return part.inputs[0], np.where((index >= 0) & (index < part.size), index, _OPEN)


def _or_else(x: Node, index: Array, fill: float) -> Node:
    """x[index], and ``fill`` where that is open."""
    return arrays.take(arrays.join([x, constant([fill])]), np.where(index == _OPEN, x.size, index))
