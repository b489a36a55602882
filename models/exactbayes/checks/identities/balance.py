"""The identity: under the right distribution, as much mass would step one way as steps back.

Let T be a bijection, and r = log p(Tx) − log p(x) + log |T'(x)|. Barker's (1965) rule would take
the step with chance a = 1 / (1 + exp(−r)), and then the flows from x to Tx and back are equal. So
for any weight w of the pair {x, Tx}, the average over right draws of

    w(x, T⁻¹x) a(x → T⁻¹x) − w(x, Tx) a(x → Tx)

is zero. This is Stein's identity for an exchangeable pair (Stein 1986), and as the step shrinks it
becomes the one for the gradient (Gorham and Mackey 2015). Unlike that, it holds at walls, at kinks
and for whole numbers, and its terms are bounded, which is what keeps false alarms rare.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from ..._core.types import Floats
from ..compare.statistics.standard_errors import DRAWS_A_DEGREE
from .mixing import ess_of_means

#: The statistics that every step gives.
SHAPES = ("location", "spread", "skew")
#: Steps are tuned until tanh²(r / 2) has this mean, which for a Normal takes 1.4 sds. There the
#: location, spread and skew keep 99%, 95% and 85% of the z that a known mean and sd would give.
_IMBALANCE = 0.32
#: Takes the location out of the skew, for a Normal at that step.
_LOCATION_IN_SKEW = 0.18
#: Steps are sought between these multiples of the unknown's own sd, to within a tenth.
_SHORTEST, _LONGEST, _BISECTIONS = 1e-6, 8.0, 7
#: Below this a z cannot matter, and is left as the Normal approximation gives it.
_PLAIN_Z = 2.0
#: Halvings in the search for the empirical likelihood's multiplier.
_HALVINGS = 14


@dataclass(frozen=True)
class FlowTerms:
    """Each draw's term in an identity, as (series, chain, draw). NaN where it was not computed."""

    values: Floats
    #: What a draw that was never made could have added, at the least and at the most.
    lower: float = -1.0
    upper: float = 1.0


def imbalances(log_ratios: Floats) -> Floats:
    """2a − 1, which single precision holds well enough."""
    return np.tanh(log_ratios / 2).astype(np.float32)


def flow_terms(up: Floats, down: Floats) -> dict[str, FlowTerms]:
    """From the ``imbalances`` of steps either way, as (series, step, chain, draw).

    The weights are functions of r itself, which measures how far out a draw lies *given the other
    unknowns*. Each term is positive on average if the draws are too high, wide or right-skewed.
    """
    rises, falls = (1 + up) / 2, (1 + down) / 2
    location = (falls - rises).mean(axis=1)
    spread = (falls * down + rises * up).mean(axis=1)
    skew = (falls * down**2 - rises * up**2).mean(axis=1) - _LOCATION_IN_SKEW * location
    return {
        "location": FlowTerms(location),
        "spread": FlowTerms(spread, lower=-0.25),
        "skew": FlowTerms(skew),
    }


def net_inflow(up: Floats, down: Floats, above: Floats, below: Floats) -> FlowTerms:
    """The upward flow, where the step up (``above``) or down (``below``) lies in some region."""
    return FlowTerms((above * (1 + up) - below * (1 + down)) / 2)


def tuned_steps(imbalances_at: Callable[[Floats], Floats], sds: Floats) -> Floats:
    """A step for each move. The function gives an array whose first axis is the moves'."""
    low, high = np.log(_SHORTEST * sds), np.log(_LONGEST * sds)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        squares = np.nan_to_num(imbalances_at(np.exp(middle)) ** 2, nan=_IMBALANCE)
        is_long = squares.reshape(len(sds), -1).mean(axis=1) > _IMBALANCE
        low, high = np.where(is_long, low, middle), np.where(is_long, middle, high)
    return np.exp((low + high) / 2)


def tested(terms: FlowTerms, ess: Floats) -> pd.DataFrame:
    """Whether each series averages zero. ``ess`` is that of the unknown which was moved.

    The z is the signed root of the empirical likelihood ratio (Owen 2001), which allows for skew.
    It also lets mass lie unseen at the terms' bounds (Honda and Takemura 2010), so that a rare
    event which no draw happened to meet is no evidence.
    """
    is_lost = np.isnan(terms.values)
    values = np.where(is_lost, 0, terms.values)
    means = values.mean(axis=(1, 2), dtype=float)
    # The draws that could not be computed may have held whatever balances the rest.
    allowed = np.minimum(np.abs(means), is_lost.mean(axis=(1, 2)))
    values -= (np.sign(means) * allowed).astype(values.dtype)[:, None, None]
    means -= np.sign(means) * allowed

    size = values[0].size
    own_ess = np.minimum(np.nan_to_num(ess_of_means(values), nan=size), size)
    flat = values.reshape(len(values), -1)
    mcse = np.sqrt(np.square(flat).mean(axis=1, dtype=float) / own_ess)
    z = np.divide(means, mcse, out=np.zeros_like(means), where=mcse > 0)
    far = np.flatnonzero(np.abs(z) > _PLAIN_Z)
    # Draws that were missed would have come in runs, as long as the unknown's own.
    runs = np.maximum(own_ess[far] / ess[far], 1)
    bounds = runs * np.where(z[far] > 0, -terms.lower, terms.upper)
    ratios = _log_likelihood_ratios(np.sign(z[far, None]) * flat[far], bounds)
    z[far] = np.sign(z[far]) * np.sqrt(2 * own_ess[far] * ratios)
    p_value = 2 * special.stdtr(np.maximum(own_ess / DRAWS_A_DEGREE, 1), -np.abs(z))
    return pd.DataFrame({"sampled": means, "exact": 0.0, "mcse": mcse, "z": z, "p_value": p_value})


def _log_likelihood_ratios(values: Floats, bounds: Floats) -> Floats:
    """The most that mean log(1 + λx) can be, for 0 ≤ λ < 1 / bound. The means are positive."""
    low, high = np.zeros(len(values)), 1 / np.maximum(bounds, -values.min(axis=1, initial=0))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_rising = (values / (1 + middle[:, None] * values)).mean(axis=1) > 0
        low, high = np.where(is_rising, middle, low), np.where(is_rising, high, middle)
    return np.maximum(np.log1p(low[:, None] * values).mean(axis=1), 0)
