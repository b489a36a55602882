"""Latent Normal values that are known only to lie in intervals, given a cluster's drawn parameters.

``ends`` has the shape (column, 2) for a row: the ends of each value's interval, or NaN where the
value stays as it is. A row is a table's own copy, in which each block's columns stand together.
"""

import math

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics.compile import inlined, subroutine
from .arithmetic import LOG_2_PI
from .normal_gaps import JointClusters
from .normal_inverse_wishart import KAPPA, _parts, below, first_number

#: An interval that holds the mean and is this many sds wide is hit by half of all plain draws.
_WIDE = 2.5
#: Beyond so many sds ``erfc`` underflows, and Mills's ratio takes over.
_FAR = 30.0
#: Beyond so many, a square could overflow.
_HUGE = 1e100


@subroutine
def truncated_normal(lower: float, upper: float, rng: np.random.Generator) -> float:
    """A standard Normal draw between the ends, by rejection (Robert 1995)."""
    sign = -1.0 if upper < -lower else 1.0
    near, far = (lower, upper) if sign > 0 else (-upper, -lower)
    if not near < far:
        return lower
    while near <= 0 and far - near > _WIDE:
        value = rng.standard_normal()
        if near < value < far:
            return sign * value
    peak = max(near, 0.0)
    rate = (peak + np.sqrt(peak * peak + 4)) / 2 if peak < _HUGE else peak
    while near > 0 and (far - near) * rate > 1:
        excess = rng.standard_exponential() / rate
        if near + excess <= far and rng.standard_exponential() > (excess - 1 / rate) ** 2 / 2:
            return sign * (near + excess)
    while True:
        value = near + (far - near) * rng.random()
        if rng.standard_exponential() > (value - peak) * (value + peak) / 2:
            return sign * value


@inlined
def _log_upper_tail(x: float) -> float:
    if x > _FAR:
        return -(x * x + LOG_2_PI) / 2 - np.log(x + 1 / (x + 2 / x))
    return np.log(math.erfc(x * 0.5**0.5) / 2)


@subroutine
def log_normal_mass(lower: float, upper: float) -> float:
    near, far = (-upper, -lower) if upper < -lower else (lower, upper)
    if near == -np.inf:
        return 0.0
    whole = _log_upper_tail(near)
    return whole if far == np.inf else whole + np.log(-np.expm1(_log_upper_tail(far) - whole))


@inlined
def visit(
    mean: float, root: float, value: float, ends: Floats, redraw: bool, rng: np.random.Generator
) -> tuple[float, float]:
    """A value in the interval, from the Normal whose sd is 1 / ``root``, and its log density."""
    lower, upper = (ends[0] - mean) * root, (ends[1] - mean) * root
    white = truncated_normal(lower, upper, rng) if redraw else (value - mean) * root
    log_density = np.log(root) - (white * white + LOG_2_PI) / 2 - log_normal_mass(lower, upper)
    return (mean + white / root if redraw else value), log_density


@subroutine
def gibbs_within(
    joint: JointClusters,
    cluster: Floats,
    row: Floats,
    order: Ints,
    ends: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw each value in turn from its truncated conditional, given all the others."""
    parts, first, white = _parts(joint.at, joint.width), joint.at.column, joint.direction
    top = first_number(joint)
    while top < len(white) and np.isnan(ends[order[first + top], 0]):
        top += 1
    for r in range(top, len(white)):
        total = 0.0
        for j in range(r + 1):
            gap = row[np.uintp(first + j)] - cluster[np.uintp(parts.drawn_mu + j)]
            total += cluster[np.uintp(parts.drawn_whitener + below(r) + j)] * gap
        white[r] = total
    for j in range(top, len(white)):
        lower, upper = ends[order[first + j], 0], ends[order[first + j], 1]
        if np.isnan(lower):
            continue
        precision = pull = 0.0
        for r in range(j, len(white)):
            entry = cluster[parts.drawn_whitener + below(r) + j]
            precision, pull = precision + entry * entry, pull + entry * white[r]
        mean, root = row[first + j] - pull / precision, np.sqrt(precision)
        value = mean + truncated_normal((lower - mean) * root, (upper - mean) * root, rng) / root
        for r in range(j, len(white)):
            white[r] += cluster[parts.drawn_whitener + below(r) + j] * (value - row[first + j])
        row[first + j] = value


@subroutine
def visit_in_turn(
    joint: JointClusters,
    cluster: Floats,
    row: Floats,
    order: Ints,
    ends: Floats,
    redraw: bool,
    rng: np.random.Generator,
) -> float:
    """The log density of the GHK proposal, in which each value is given only those before it.

    It is named for Geweke (1991), Hajivassiliou and McFadden (1998), and Keane (1994).
    """
    parts, first, total = _parts(joint.at, joint.width), joint.at.column, 0.0
    for r in range(len(joint.direction)):
        own, whitener = ends[order[first + r]], cluster[parts.drawn_whitener + below(r) :]
        if not np.isnan(own[0]):
            pull = 0.0
            for j in range(r):
                pull += whitener[j] * (row[first + j] - cluster[parts.drawn_mu + j])
            mean = cluster[parts.drawn_mu + r] - pull / whitener[r]
            row[first + r], log = visit(mean, whitener[r], row[first + r], own, redraw, rng)
            total += log
    return total


@subroutine
def draw_shift(
    joint: JointClusters,
    cluster: Floats,
    base: Floats,
    j: int,
    least: float,
    most: float,
    rng: np.random.Generator,
) -> float:
    """Move column j's mean, by a step that all the cluster's values must then take too.

    Their likelihood stays as it is, so the step follows the mean's prior.
    """
    parts, precision, pull = _parts(joint.at, joint.width), 0.0, 0.0
    for r in range(j, len(joint.direction)):
        whitener = cluster[parts.drawn_whitener + below(r) :]
        precision += whitener[j] * whitener[j]
        for t in range(r + 1):
            pull += whitener[j] * whitener[t] * (cluster[parts.drawn_mu + t] - base[parts.mean + t])
    mean, root = -pull / precision, np.sqrt(base[joint.at.state + KAPPA] * precision)
    step = mean + truncated_normal((least - mean) * root, (most - mean) * root, rng) / root
    cluster[parts.drawn_mu + j] += step
    return step
