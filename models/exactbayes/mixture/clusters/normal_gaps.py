"""Gaps (NaN) in the rows of a Normal cluster with a full covariance: summed out, or drawn.

Whitened, a row's deviation is r + A x, where x holds the gaps' deviations. Least squares gives all
that is needed. With A = Q U, for orthogonal columns Q and a unit triangle U, the residual is the
known cells' Mahalanobis distance, and |Qᵀ Q| turns the determinant into theirs. Given those cells,
x is Normal around the solution, with precision Uᵀ Qᵀ Q U.

Eight rows are solved at once, each for its own gaps. A's columns are zero above the first gap,
which is never among the dummy variables.
"""

import numpy as np

from ..._core.types import Floats
from ..._numerics import lanes
from ..._numerics.compile import inlined, subroutine
from ..._numerics.lanes import WIDTH, Lanes, aligned_zeros
from ..._numerics.lanes_math import log, log_rising
from .arithmetic import trusted_log1p
from .normal_inverse_wishart import (
    COUNT,
    DRAWN_CONSTANT,
    JOIN_CONSTANT,
    KAPPA,
    OWN_CONSTANT,
    NormalInverseWishartClusters,
    _parts,
    below,
    fall,
    first_number,
)

type JointClusters = NormalInverseWishartClusters


def gap_scratch(width: int) -> Floats:
    """Room for the columns of A and then r. See ``_start``."""
    return aligned_zeros(2 * width * width + 1, WIDTH)


@inlined
def count_gaps(joint: JointClusters, batch: Floats) -> Lanes:
    gaps = lanes.splat(len(joint.direction))
    for j in range(len(joint.direction)):
        cells = lanes.load(batch, joint.at.column + j)
        gaps -= cells == cells
    return gaps


@subroutine
def log_predictive_of_known(
    joint: JointClusters, cluster: Floats, batch: Floats, own: Lanes, scratch: Floats
) -> Lanes:
    """As ``log_predictive``. A row's known cells follow a smaller Normal-inverse-Wishart."""
    state, cache, gaps = joint.at.state, joint.at.cache, count_gaps(joint, batch)
    log_volume, distance, of_dummies = _least_squares(joint, cluster, batch, gaps, False, scratch)
    # Without the row: its kappa, and the shape of its predictive.
    kappa = cluster[state + KAPPA] - own
    shape = 0.5 * (joint.df + (cluster[state + COUNT] + 1 - own - gaps))
    shrink = kappa / (kappa + 1.0)
    peak = lanes.where(own, cluster[cache + OWN_CONSTANT], cluster[cache + JOIN_CONSTANT])
    peak -= log_rising(shape, 0.5 * gaps) + 0.5 * (log_volume + gaps * log(shrink * (1 / np.pi)))
    growth = trusted_log1p((distance + of_dummies) * lanes.where(own, -1.0 / shrink, shrink))
    if joint.dummies > 0:
        peak += fall(joint, cluster, own, of_dummies, joint.width - joint.dummies)
    scores = peak - lanes.where(own, 0.5 - shape, shape) * growth
    return lanes.where(gaps < len(joint.direction), scores, 0.0)


@subroutine
def log_likelihood_of_known(
    joint: JointClusters, cluster: Floats, batch: Floats, scratch: Floats
) -> Lanes:
    gaps = count_gaps(joint, batch)
    log_volume, distance, _ = _least_squares(joint, cluster, batch, gaps, True, scratch)
    peak = cluster[joint.at.cache + DRAWN_CONSTANT] + 0.5 * (gaps * np.log(2 * np.pi) - log_volume)
    return lanes.where(gaps < len(joint.direction), peak - 0.5 * distance, 0.0)


@subroutine
def fill_in(
    joint: JointClusters, cluster: Floats, batch: Floats, scratch: Floats, rng: np.random.Generator
) -> None:
    """Draw the first row's gaps given the drawn parameters, unless it has no known cell."""
    gaps = k = int(lanes.lane(count_gaps(joint, batch), 0))
    width = len(joint.direction)
    if not 0 < gaps < width:
        return
    _least_squares(joint, cluster, batch, lanes.splat(gaps), True, scratch)
    mu, solution = _parts(joint.at, joint.width).drawn_mu, joint.direction
    for j in range(width - 1, -1, -1):
        if np.isnan(batch[joint.at.column + j, 0]):
            k -= 1
            value = rng.standard_normal() / np.sqrt(scratch[_start(k, width) + width + k, 0])
            value -= scratch[_start(gaps, width) + width + k, 0]
            for later in range(k + 1, gaps):
                value -= scratch[_start(later, width) + width + k, 0] * solution[later]
            solution[k] = value
            batch[joint.at.column + j, 0] = cluster[mu + j] + value


@subroutine
def _least_squares(
    joint: JointClusters, cluster: Floats, batch: Floats, gaps: Lanes, drawn: bool, scratch: Floats
) -> tuple[Lanes, Lanes, Lanes]:
    """log |Qᵀ Q|, and the numbers' and the dummies' squared residual, by modified Gram-Schmidt.

    A row with fewer gaps than another has columns of zeros, which change nothing.
    """
    parts, width, dummies = _parts(joint.at, joint.width), len(joint.direction), first_number(joint)
    most = int(lanes.largest(lanes.where(gaps < width, gaps, 0.0)))
    centre, top = parts.drawn_mu if drawn else parts.mean, dummies
    while top < width - 1:
        cells = lanes.load(batch, joint.at.column + top)
        if lanes.count(lanes.where(cells == cells, 0.0, gaps < width)) > 0:
            break
        top += 1
    log_volume = square = lanes.splat(0.0)
    for k in range(most + 1):
        vector, passed, first = _start(k, width), lanes.splat(0.0), 0 if k == most else top
        for j in range(first, width):
            cells = lanes.load(batch, joint.at.column + j)
            if k == most:
                entry = lanes.where(cells == cells, cells - cluster[np.uintp(centre + j)], 0.0)
            else:
                entry = lanes.where(cells == cells, 0.0, passed == k)
                passed += 1.0 - (cells == cells)
            lanes.store(scratch, vector + j, entry)
        _whiten(joint, cluster, scratch, vector, first, drawn)
        for m in range(k):
            earlier = _start(m, width)
            overlap = _dot(joint, cluster, scratch, earlier, vector, (top, width), drawn)
            overlap = overlap / lanes.load(scratch, earlier + width + m)
            lanes.store(scratch, vector + width + m, overlap)
            for j in range(top, width):
                along = overlap * lanes.load(scratch, earlier + j)
                lanes.store(scratch, vector + j, lanes.load(scratch, vector + j) - along)
        numbers = dummies if k == most else top, width
        square = _dot(joint, cluster, scratch, vector, vector, numbers, drawn)
        if k < most:
            square = lanes.where(gaps > k, square, 1.0)
            lanes.store(scratch, vector + width + k, square)
            log_volume += log(square)
    last = _start(most, width)
    return log_volume, square, _dot(joint, cluster, scratch, last, last, (0, dummies), drawn)


@inlined
def _start(k: int, width: int) -> int:
    """Of vector k in the scratch. After it comes its column of U, with |Qₖ|² in place of the 1."""
    return 2 * width * k


@inlined
def _whiten(
    joint: JointClusters, cluster: Floats, scratch: Floats, vector: int, first: int, drawn: bool
) -> None:
    """In place: by the drawn covariance, or else by the scale matrix, but for its pivots.

    Entries before the ``first`` count as zero.
    """
    parts, width = _parts(joint.at, joint.width), len(joint.direction)
    if drawn:
        for r in range(width - 1, max(first, first_number(joint)) - 1, -1):
            row, total = parts.drawn_whitener + below(r), lanes.splat(0.0)
            for j in range(first, r + 1):
                total += cluster[np.uintp(row + j)] * lanes.load(scratch, vector + j)
            lanes.store(scratch, vector + r, total)
    else:
        for r in range(first + 1, width):
            row, total = parts.triangle + below(r), lanes.load(scratch, vector + r)
            for j in range(first, r):
                total -= cluster[np.uintp(row + j)] * lanes.load(scratch, vector + j)
            lanes.store(scratch, vector + r, total)


@inlined
def _dot(
    joint: JointClusters,
    cluster: Floats,
    scratch: Floats,
    first: int,
    second: int,
    span: tuple[int, int],
    drawn: bool,
) -> Lanes:
    """Of two whitened vectors, over a span of entries. The pivots come in here."""
    reciprocals, total = _parts(joint.at, joint.width).reciprocals, lanes.splat(0.0)
    for j in range(span[0], span[1]):
        weight = 1.0 if drawn else cluster[np.uintp(reciprocals + j)]
        total += weight * lanes.load(scratch, first + j) * lanes.load(scratch, second + j)
    return total
