"""Sends some draws far out along one effect each, since the model's tails outlast a Gaussian's.

Left to the Gaussian, a tail would be met in a few draws with huge weights, or in none. The proposal
is instead a defensive mixture (Hesterberg 1995) of the Gaussian and its shifted copies. Each weight
is multiplied by the Gaussian's share of that mixture, so the answer is still exact.
"""

import numpy as np

from ....graph.node import Array, Values
from ...blocks.gaussian import GaussianConditional
from ..fit.approximation import Approximation

#: The share of the draws that are shifted, and by how many sds to either side.
_SHARE, _SHIFT = 0.25, 3.7


class Shifts:
    """Along some of the effects, for the Gaussians at some points."""

    def __init__(
        self, approximation: Approximation, outer: Values, gaussian: GaussianConditional, at: Array
    ) -> None:
        self._approximation, self._gaussian, self._at = approximation, gaussian, at
        if not len(at):
            return
        self._mean = approximation.effects(outer, gaussian.mean)[..., at]
        sds = np.sqrt(approximation.effect_variances(gaussian)[:, None, at])
        # An effect that does not vary is not shifted.
        self._per_sd = np.where(sds > 0, 1 / sds, 0)

    def applied(self, z: Array, rng: np.random.Generator) -> Array:
        """Standard scores of shape (points, draws, size), as draws from the mixture."""
        if not len(self._at):
            return z
        points, draws, _ = z.shape
        which = rng.integers(len(self._at), size=(points, draws))
        sides = rng.choice([0, -1, 1], which.shape, p=[1 - _SHARE, _SHARE / 2, _SHARE / 2])
        lengths = _SHIFT * sides * np.take_along_axis(self._per_sd[:, 0], which, axis=1)
        slopes = self._approximation.effect_slopes(self._gaussian, self._at[which], lengths)
        return z + self._gaussian.factor.forward(slopes).T

    def shares(self, effects: Array) -> Array:
        """The Gaussian's density over the mixture's, at each draw's effects."""
        if not len(self._at):
            return np.ones(effects.shape[:2])
        rises = np.exp(_SHIFT * self._per_sd * (effects[..., self._at] - self._mean))
        each = np.where(self._per_sd > 0, (rises + 1 / rises) * np.exp(_SHIFT**2 / -2) / 2, 1)
        return 1 / (1 - _SHARE + _SHARE * each.mean(axis=2))
