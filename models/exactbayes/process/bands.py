"""Credible bands for the CDF of a Dirichlet process."""

import numpy as np
from scipy import special, stats

from .._core.types import Distribution, Floats
from .._numerics.chunks import chunks
from .._numerics.shares import draw_shares, share, sum_of_later

#: Draws of a CDF that come this close to 0 or 1 are not told apart from it.
_RESOLUTION = 1e-12
_FEWEST_DRAWS_OUTSIDE = 10
#: With both parameters above this a Beta is Normal to 1e-5 of its sd, and SciPy's loses its digits.
_NEARLY_NORMAL = 1e11


def pointwise_band(masses: Floats, prob: float) -> Floats:
    """The lower and upper bounds at each edge between cells with these Dirichlet parameters."""
    return _between_tails(masses, (1 - prob) / 2)


def simultaneous_band(masses: Floats, prob: float, draws: int, rng: np.random.Generator) -> Floats:
    """The pointwise band whose level is raised until ``prob`` of whole CDFs lie inside it."""
    needed = round(_FEWEST_DRAWS_OUTSIDE / (1 - prob))
    if draws < needed:
        raise ValueError(
            f"A simultaneous band with prob={prob:g} needs draws of at least {needed}."
        )
    tails = [_smallest_tails(masses, at.stop - at.start, rng) for at in chunks(draws, len(masses))]
    tail = np.quantile(np.concatenate(tails), 1 - prob, method="weibull")
    lower, upper = _between_tails(masses, min(tail, (1 - prob) / 2))
    below, above = _either_side(masses)
    margin = _RESOLUTION * ((below > 0) & (above > 0))
    return np.clip([lower - margin, upper + margin], 0, 1)


def _either_side(masses: Floats) -> tuple[Floats, Floats]:
    """A mass too small to move any bound counts as none, since SciPy's Beta overflows on it."""
    sides = np.array([np.cumsum(masses)[:-1], sum_of_later(masses)[:-1]])
    below, above = np.where(sides < 1e-30 * min(1, masses.sum()), 0, sides)
    return below, above


def _between_tails(masses: Floats, tail: float) -> Floats:
    below, above = _either_side(masses)
    bounds, levels = np.empty((2, len(below))), [[tail], [1 - tail]]
    huge = np.minimum(below, above) > _NEARLY_NORMAL
    bounds[:, huge] = _normal_like(below[huge], above[huge]).ppf(levels)
    bounds[:, ~huge] = share(below[~huge], above[~huge]).ppf(levels)
    return bounds


def _normal_like(below: Floats, above: Floats) -> Distribution:
    total = below + above
    return stats.norm(below / total, np.sqrt(below / total * (above / total) / total))


def _smallest_tails(masses: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """For each drawn CDF, how far into a pointwise tail it goes at its most extreme."""
    below, above = _either_side(masses)
    uncertain = (below > 0) & (above > 0)
    cdf = np.cumsum(draw_shares(masses, (draws,), rng), axis=1)[:, :-1][:, uncertain]
    below, above, level = below[uncertain], above[uncertain], cdf.clip(_RESOLUTION, 1 - _RESOLUTION)
    huge = np.minimum(below, above) > _NEARLY_NORMAL
    level[:, huge] = _normal_like(below[huge], above[huge]).cdf(level[:, huge])
    level[:, ~huge] = special.betainc(below[~huge], above[~huge], level[:, ~huge])
    lower_tail = np.where(cdf < 1 - _RESOLUTION, level, 1)
    upper_tail = np.where(cdf > _RESOLUTION, 1 - level, 1)
    return np.minimum(lower_tail, upper_tail).min(axis=1, initial=1)
