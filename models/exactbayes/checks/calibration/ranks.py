"""Where a true value stands among draws, and whether many such ranks are uniform."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from ..._core.convergence import effective_draws
from ..._core.types import Floats

LOG_LIKELIHOOD, LOG_PRIOR = "log_likelihood", "log_prior"

#: A true value, and its draws with the shape (chain, draw).
type Pair = tuple[float, Floats]

#: Values that agree in this many bits are tied: two routes to one number differ in the last few.
_BITS = 44
#: Sums of logarithms are compared to this many decimals: their terms' order moves the last ones.
_DECIMALS = 8
#: It stands for an infinite log density, and can still be squared.
_LARGEST = 1e150


class Rank(NamedTuple):
    #: The rank as a fraction, jittered within its step: Uniform(0, 1) if the draws are right.
    pit: float
    ess: float


class Ranked(NamedTuple):
    """What one simulation found."""

    ranks: dict[str, Rank]
    divergences: int = 0
    #: The sampler's name, where it was not the user who chose it.
    sampler: str | None = None
    #: The unknowns that the draws lack.
    lacking: tuple[str, ...] = ()


class Uniformity(NamedTuple):
    """Of the ranks as Normal scores, which are the truth's distance from the draws in their sds."""

    bias: float
    spread: float
    #: Of the tests of ``bias`` = 0, ``spread`` = 1 and the ranks' whole distribution.
    p_values: dict[str, float]


def log_density_pair(truth: float | Floats, draws: Floats) -> Pair:
    """A value that the density rules out, or at which it has a pole, ranks last or first."""
    finite = (np.nan_to_num(np.asarray(x, dtype=float), nan=-_LARGEST) for x in (truth, draws))
    level, values = (x.clip(-_LARGEST, _LARGEST).round(_DECIMALS) for x in finite)
    return level.item(), values


def rank_all(pairs: dict[str, Pair], rng: np.random.Generator) -> dict[str, Rank]:
    return {name: rank_among(draws, truth, rng) for name, (truth, draws) in pairs.items()}


def rank_among(draws: Floats, truth: float, rng: np.random.Generator) -> Rank:
    """``draws`` has the shape (chain, draw), and is thinned to its effective size."""
    draws, level = _rounded(draws), _rounded(np.asarray(truth))
    # The tails count too, since NUTS is often antithetic in the bulk alone.
    ess = min(effective_draws(draws, tails=True), draws.size)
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


def _rounded(values: Floats) -> Floats:
    fraction, exponent = np.frexp(values.astype(float))
    return np.ldexp(np.rint(np.ldexp(fraction, _BITS)), exponent - _BITS)
