"""Where a true value stands among draws, and whether many such ranks are uniform."""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats

from .._types import Floats

#: Values that agree in this many bits are tied: two routes to one number differ in the last few.
_BITS = 44
_FEWEST_DRAWS_FOR_ESS = 8


class Rank(NamedTuple):
    #: The rank as a fraction, jittered within its step: Uniform(0, 1) if the draws are right.
    pit: float
    ess: float


class Uniformity(NamedTuple):
    """Of the ranks as Normal scores, which are the truth's distance from the draws in their sds."""

    bias: float
    spread: float
    #: Of the tests of ``bias`` = 0, ``spread`` = 1 and the ranks' whole distribution.
    p_values: dict[str, float]


def rank_among(draws: Floats, truth: float, rng: np.random.Generator) -> Rank:
    """``draws`` has the shape (chain, draw), and is thinned to its effective size."""
    draws, level = _rounded(draws), _rounded(np.asarray(truth))
    ess = _effective_size(draws)
    count = max(int(ess), 1)
    kept = draws.ravel()[((np.arange(count) + 0.5) * draws.size / count).astype(int)]
    below, tied = np.count_nonzero(kept < level), np.count_nonzero(kept == level)
    return Rank((below + rng.random() * (tied + 1)) / (count + 1), ess)


def uniformity(pit: Floats) -> Uniformity:
    """All three tests are exact, for any number of ranks."""
    scores, n = special.ndtri(pit), len(pit)
    squares = np.sum((scores - scores.mean()) ** 2)
    tail = min(stats.chi2.cdf(squares, n - 1), stats.chi2.sf(squares, n - 1)) if n > 1 else 0.5
    p_values = {
        "bias": 2 * special.ndtr(-abs(scores.mean()) * np.sqrt(n)),
        "spread": 2 * tail,
        "shape": stats.ks_1samp(pit, stats.uniform.cdf).pvalue,
    }
    return Uniformity(float(scores.mean()), float(np.sqrt(squares / max(n - 1, 1))), p_values)


def _effective_size(draws: Floats) -> float:
    """The smaller for location and for spread, since NUTS is often antithetic in location alone."""
    if draws.shape[1] < _FEWEST_DRAWS_FOR_ESS:
        return float(len(draws))
    scores = special.ndtri((stats.rankdata(draws).reshape(draws.shape) - 0.5) / draws.size)
    sizes = [array_stats.ess(s, method="mean") for s in (scores, scores**2) if np.ptp(s) > 1e-9]
    return float(min([draws.size, *sizes]))


def _rounded(values: Floats) -> Floats:
    fraction, exponent = np.frexp(values.astype(float))
    return np.ldexp(np.rint(np.ldexp(fraction, _BITS)), exponent - _BITS)
