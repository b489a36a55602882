"""From a column's own scale, which may have ends, to the latent scale, which has none."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..._core.types import Floats
from ..._core.value import Value


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LinkFunction(Value):
    """log(y − lower) − log(upper − y), without the term of a bound that is absent.

    So it is the logit between two bounds, and with none it changes nothing. A gap stays a gap.
    """

    lower: float = -np.inf
    upper: float = np.inf
    #: How far inside each bound a value that sits on it is taken to lie.
    insets: tuple[float, float] = (0.0, 0.0)
    #: At this distance from a lone bound, the logarithm goes on as its tangent. Otherwise a wide
    #: cluster's far tail would outweigh all the data in a mean.
    knee: float = np.inf
    #: Scale and shift the result, so that beyond the knee it is the distance itself.
    keeps_units: bool = False

    def __bool__(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).any())

    @property
    def is_logit(self) -> bool:
        return bool(np.isfinite(self.upper - self.lower))

    @property
    def starts_at_zero(self) -> bool:
        """Whether it is for ``bounds=(0, None)``, which counts and heaps at zero keep anyway."""
        return (self.lower, self.upper) == (0, np.inf) and any(self.insets)

    def off_bounds(self, y: Floats) -> Floats:
        y = np.where(y == self.lower, self.lower + self.insets[0], y)
        return np.where(y == self.upper, self.upper - self.insets[1], y)

    @np.errstate(divide="ignore", invalid="ignore")
    def forward(self, y: Floats) -> Floats:
        """What is on or past a bound becomes infinite."""
        if not self:
            return y
        if self.is_logit:
            return np.log(np.maximum(y - self.lower, 0)) - np.log(np.maximum(self.upper - y, 0))
        (end, inwards), knee = self.end, self.knee
        depth = np.maximum(inwards * (y - end), 0)
        if self.keeps_units:
            return inwards * np.where(depth > knee, depth, knee * (1 + np.log(depth / knee)))
        return inwards * np.where(depth > knee, np.log(knee) + depth / knee - 1, np.log(depth))

    @np.errstate(over="ignore", invalid="ignore")
    def backward(self, z: Any) -> Floats:
        if not self:
            return z
        if self.is_logit:
            nearer = (self.upper - self.lower) * special.expit(-np.abs(z))
            return np.where(z < 0, self.lower + nearer, self.upper - nearer)
        (end, inwards), knee = self.end, self.knee
        if np.isinf(knee):
            return end + inwards * np.exp(inwards * z)
        past = inwards * z / knee - 1 if self.keeps_units else inwards * z - np.log(knee)
        return end + inwards * knee * np.where(past > 0, 1 + past, np.exp(past))

    @np.errstate(divide="ignore", invalid="ignore")
    def log_slopes(self, y: Floats) -> Floats:
        """Of ``forward``. A gap has 0, as has a value that is not within the bounds."""
        if not self:
            return np.zeros(np.shape(y))
        if self.is_logit:
            logs = np.log(self.upper - self.lower) - np.log(y - self.lower) - np.log(self.upper - y)
        else:
            end, inwards = self.end
            depth = np.minimum(inwards * (y - end), self.knee)
            logs = -np.log(depth / self.knee if self.keeps_units else depth)
        return np.where(np.isfinite(logs), logs, 0)

    @property
    def end(self) -> tuple[float, int]:
        """A lone bound, and the direction in which the values lie from it."""
        return (self.lower, 1) if np.isfinite(self.lower) else (self.upper, -1)
