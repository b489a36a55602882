"""Normal clusters with a full covariance.

The scale matrix is held as L diag(pivots) Lᵀ with L unit lower triangular. A row then costs D²
steps and no square root, and a far outlier cannot make the matrix indefinite.

A ``GeneralLocation`` has leading dummy variables, which are given. Each density is then the joint
one divided by the dummies' own, which comes of the same triangle's first rows.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._core.types import Floats
from ..._core.value import with_fields
from ..._numerics import lanes
from ..._numerics.compile import inlined, subroutine
from ..._numerics.lanes import Lanes
from ...families.general_location import dummies_of
from ...families.normal_inverse_wishart import NormalInverseWishart
from .arithmetic import (
    LOG_2_PI,
    gamma_above,
    log_growth,
    log_half_steps,
    log_of,
    times,
    trusted_log1p,
    two_logs,
)
from .interface import SIZE, Learnt, Offsets

# The state: kappa, the rows counted, the mean, and a packed triangle: L, with the pivots for ones.
KAPPA, COUNT, _MEAN = range(3)
# The cache: these numbers, then the vectors of ``_Parts``.
JOIN_CONSTANT, OWN_CONSTANT, _JOIN_WEIGHT, _OWN_WEIGHT, DRAWN_CONSTANT, _VECTORS = range(6)
#: Pivots that have gained less than this share gain additively, to within rounding.
_SLIGHT = 1e-8
#: A pivot's Metropolis steps, and their length in posterior sds (Roberts, Gelman and Gilks 1997).
_PIVOT_STEPS, _STEP_LENGTH = 3, 2.4
#: So many matrices are unpacked together, which keeps them in the processor's cache.
_AT_ONCE = 512


@inlined
def below(row: int) -> int:
    """Where a row of a packed triangle starts."""
    return row * (row + 1) >> 1


@inlined
def _add_outer(
    cluster: Floats, triangle: int, gains: int, weight: float, vector: Floats, first: int = 0
) -> None:
    """Add weight × vector vectorᵀ to a factored matrix (Gill, Golub, Murray and Saunders, 1974).

    ``triangle`` and ``gains`` are where it and its pivots' gains start. ``vector`` is overwritten.
    Its entries before ``first`` count as zero, and so change nothing.
    """
    for j in range(first, len(vector)):
        entry, diagonal = vector[j], np.uintp(triangle + below(j) + j)
        old = cluster[diagonal]
        pivot = old + weight * entry * entry
        cluster[diagonal] = pivot
        cluster[np.uintp(gains + j)] += weight * entry * entry
        share, kept = weight / pivot, old / pivot
        weight = share * old
        beneath = diagonal
        for r in range(j + 1, len(vector)):
            beneath += np.uintp(r)
            # From the vector before elimination, so that nothing cancels beside a wild value.
            slope = cluster[beneath]
            cluster[beneath] = kept * slope + share * entry * vector[np.uintp(r)]
            vector[np.uintp(r)] -= entry * slope


@subroutine
def _draw_whitener(
    whitener: Floats, scale: Floats, df: float, first: int, width: int, rng: np.random.Generator
) -> None:
    """The lower triangular W with Wᵀ W = cov⁻¹, for cov ~ InverseWishart(df, factored scale).

    Each row is a column's regression on those before it. Rows before the ``first`` are not drawn.
    """
    for r in range(first, width):
        for j in range(r, -1, -1):
            if j == r:
                entry = np.sqrt(2 * rng.standard_gamma((df - width + 1 + r) / 2))
            else:
                entry = rng.standard_normal()
            entry /= np.sqrt(scale[below(j) + j])
            for t in range(j + 1, r + 1):
                entry -= whitener[below(r) + t] * scale[below(t) + j]
            whitener[below(r) + j] = entry


@subroutine
def _draw_scale(
    scale: Floats, rate: Floats, first: int, df: float, floor: Floats, rng: np.random.Generator
) -> None:
    """A factored Wishart(df, rate⁻¹) matrix, given that its pivots exceed ``floor``.

    Each pivot is one of Bartlett's chi-squares, rescaled, so the bounds can be met one by one.
    The lower triangle of ``rate`` is overwritten. Columns before the ``first`` are no part of it.
    """
    width = len(rate)
    # rate = Gᵀ G, with G lower triangular.
    for r in range(width - 1, first - 1, -1):
        for j in range(r, first - 1, -1):
            for t in range(r + 1, width):
                rate[r, j] -= rate[t, r] * rate[t, j]
            rate[r, j] = np.sqrt(rate[r, r]) if j == r else rate[r, j] / rate[r, r]
    # Column j of the Cholesky factor G⁻¹ T, divided by its diagonal entry.
    for j in range(first, width):
        chi_square = 2 * gamma_above((df - (j - first)) / 2, floor[j] * rate[j, j] ** 2 / 2, rng)
        root = np.sqrt(chi_square) / rate[j, j]
        scale[below(j) + j] = root * root
        for r in range(j + 1, width):
            entry = rng.standard_normal() / root - rate[r, j]
            for t in range(j + 1, r):
                entry -= rate[r, t] * scale[below(t) + j]
            scale[below(r) + j] = entry / rate[r, r]


class _Parts(NamedTuple):
    """Where each vector starts in a cluster."""

    mean: Any
    triangle: Any
    #: What the rows have added to each pivot.
    gains: Any
    reciprocals: Any
    drawn_mu: Any
    drawn_whitener: Any


class NormalInverseWishartClusters(NamedTuple):
    at: Offsets
    n_cache: int
    width: Any
    dummies: Any
    df: float
    #: By count: the multivariate log Γ((df + count) / 2) / Γ(df / 2).
    log_gamma: Floats
    #: The rates of the hyperpriors on kappa and on the scale.
    kappa_rate: float
    scale_rate: Floats
    # Scratch: the vector for ``_add_outer``, a batch's residuals, and the scale's posterior rate.
    direction: Floats
    residuals: Floats
    posterior_rate: Floats

    @classmethod
    def build(cls, base: NormalInverseWishart, n: int) -> Self:
        width, dummies = len(base.mean), dummies_of(base)
        own, scale_rate = width - dummies, np.zeros((width, width))
        steps = np.convolve(log_half_steps((base.df + 1 - own) / 2, n + own), np.ones(own), "valid")
        inverse_factor = np.linalg.inv(np.linalg.cholesky(base.scale[dummies:, dummies:]))
        scale_rate[dummies:, dummies:] = (own + 1) * inverse_factor.T @ inverse_factor
        return cls(
            at=Offsets.of(cache=1 + _MEAN + width + below(width)),
            n_cache=_VECTORS + 3 * width + below(width),
            width=np.uint32(width),
            dummies=np.uint32(dummies),
            df=float(base.df),
            log_gamma=np.append(0, steps.cumsum()),
            kappa_rate=1 / base.kappa,
            scale_rate=scale_rate,
            direction=np.zeros(width),
            residuals=np.zeros((width, lanes.WIDTH)),
            posterior_rate=np.zeros((width, width)),
        )

    def pack(self, posteriors: NormalInverseWishart) -> Floats:
        factor = np.linalg.cholesky(posteriors.scale).reshape(-1, self.width, self.width)
        roots = np.diagonal(factor, axis1=1, axis2=2)[:, None]
        packed = np.where(np.eye(self.width), roots**2, factor / roots)
        triangle, count = packed[:, *np.tril_indices(self.width)], np.rint(posteriors.df - self.df)
        return np.column_stack([posteriors.kappa, count, np.atleast_2d(posteriors.mean), triangle])

    def unpack(self, base: NormalInverseWishart, states: Floats) -> NormalInverseWishart:
        scale, diagonal = np.empty((len(states), self.width, self.width)), np.arange(self.width)
        for start in range(0, len(states), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            factor = np.zeros_like(scale[part])
            factor[:, *np.tril_indices(self.width)] = states[part, _MEAN + self.width :]
            roots, factor[:, diagonal, diagonal] = np.sqrt(factor[:, diagonal, diagonal]), 1
            factor *= roots[:, None]
            np.matmul(factor, factor.mT, out=scale[part])
        mean = states[:, _MEAN : _MEAN + self.width].copy()
        kappa, count = states[:, :_MEAN].T.copy()
        # A few roundings on the diagonal keep a far outlier's matrix positive definite.
        scale[:, diagonal, diagonal] *= 1 + 1e-15 * self.width
        return with_fields(base, mean=mean, kappa=kappa, df=self.df + count, scale=scale)

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        state, parts = self.at.state, _parts(self.at, self.width)
        step = sign / (cluster[state + KAPPA] + sign)
        weight = cluster[state + KAPPA] * step
        cluster[state + KAPPA] += sign
        cluster[state + COUNT] += sign
        for j in range(len(self.direction)):
            self.direction[j] = row[self.at.column + j] - cluster[parts.mean + j]
            cluster[parts.mean + j] += step * self.direction[j]
        _add_outer(cluster, parts.triangle, parts.gains, weight, self.direction)

    def merge(self, cluster: Floats, other: Floats, base: Floats) -> None:
        # With e a mean less the united one, the scales and each kappa e eᵀ add up, less the base's.
        state, parts, width = self.at.state, _parts(self.at, self.width), len(self.direction)
        kappa, slight = cluster[state + KAPPA] + other[state + COUNT], True
        for j in range(width):
            mean, gain = cluster[parts.mean + j], cluster[parts.gains + j] + other[parts.gains + j]
            pull = other[state + KAPPA] * (other[parts.mean + j] - mean)
            self.direction[j] = (pull - base[state + KAPPA] * (base[parts.mean + j] - mean)) / kappa
            cluster[parts.mean + j] += self.direction[j]
            slight &= gain < _SLIGHT * base[parts.triangle + below(j) + j]
        _add_outer(cluster, parts.triangle, parts.gains, cluster[state + KAPPA], self.direction)
        cluster[state + KAPPA] = kappa
        cluster[state + COUNT] += other[state + COUNT]
        for source, sign in ((other, 1.0), (base, -1.0)):
            for j in range(width):
                self.direction[j] = source[parts.mean + j] - cluster[parts.mean + j]
            weight = sign * source[state + KAPPA]
            _add_outer(cluster, parts.triangle, parts.gains, weight, self.direction)
            for j in range(width):
                if slight:
                    cluster[parts.gains + j] += source[parts.gains + j]
                    cluster[parts.triangle + below(j) + j] += source[parts.gains + j]
                    continue
                _put_column(self.direction, source, parts.triangle, j)
                weight = sign * source[parts.triangle + below(j) + j]
                _add_outer(cluster, parts.triangle, parts.gains, weight, self.direction, j)

    def refresh(self, cluster: Floats) -> None:
        state, cache, parts = self.at.state, self.at.cache, _parts(self.at, self.width)
        kappa = cluster[state + KAPPA]
        joining, leaving = kappa / (kappa + 1), abs(kappa - 1) / kappa
        cluster[cache + _JOIN_WEIGHT] = joining
        cluster[cache + _OWN_WEIGHT] = -1 / leaving
        join = own = (1.0, 0.0)
        for j in range(len(self.direction)):
            reciprocal = 1 / cluster[parts.triangle + below(j) + j]
            cluster[parts.reciprocals + j] = reciprocal
            if j >= self.dummies:
                join = times(join, joining * (1 / np.pi) * reciprocal)
                own = times(own, leaving * (1 / np.pi) * reciprocal)
        # A count read back from a huge df is rounded, and may be past the table's end.
        count = min(int(cluster[state + COUNT]), len(self.log_gamma) - 2)
        here = self.log_gamma[count]
        log_join, log_own = two_logs(join[0], own[0])
        cluster[cache + JOIN_CONSTANT] = self.log_gamma[count + 1] - here + (log_join + join[1]) / 2
        cluster[cache + OWN_CONSTANT] = here - self.log_gamma[count - 1] + (log_own + own[1]) / 2

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        cache, distance = self.at.cache, lanes.splat(0.0)
        peak = lanes.where(own, cluster[cache + OWN_CONSTANT], cluster[cache + JOIN_CONSTANT])
        if self.dummies > 0:
            distance = _distance(self, cluster, batch, 0, self.dummies)
            peak += fall(self, cluster, own, distance, self.width - self.dummies)
        distance += _distance(self, cluster, batch, self.dummies, len(self.direction))
        return peak - fall(self, cluster, own, distance, 0)

    def log_evidence(self, cluster: Floats, base: Floats) -> float:
        state, parts, own = self.at.state, _parts(self.at, self.width), self.width - self.dummies
        count, growth, of_dummies, determinant = cluster[state + COUNT], 0.0, 0.0, (1.0, 0.0)
        for j in range(len(self.direction)):
            pivot = parts.triangle + below(j) + j
            gain = log_growth(base[pivot], cluster[parts.gains + j])
            if j < self.dummies:
                of_dummies += gain
            else:
                growth, determinant = growth + gain, times(determinant, np.pi * cluster[pivot])
        of_mean = own * (np.log(cluster[state + KAPPA] / base[state + KAPPA]) + of_dummies)
        spread = self.df * growth + count * log_of(determinant) + of_mean
        return self.log_gamma[int(count)] - spread / 2

    def log_row_term(self, row: Floats) -> float:
        return 0.0

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        state, parts, width = self.at.state, _parts(self.at, self.width), len(self.direction)
        whitener, determinant = cluster[parts.drawn_whitener :], (1.0, 0.0)
        first, df = first_number(self), self.df + cluster[state + COUNT]
        _draw_whitener(whitener, cluster[parts.triangle :], df, first, width, rng)
        for r in range(first):  # the dummies' own mean would cancel from every regression
            cluster[parts.drawn_mu + r] = cluster[parts.mean + r]
        for r in range(first, width):
            offset = rng.standard_normal() / np.sqrt(cluster[state + KAPPA])
            for j in range(r):
                offset -= whitener[below(r) + j] * (
                    cluster[parts.drawn_mu + j] - cluster[parts.mean + j]
                )
            cluster[parts.drawn_mu + r] = cluster[parts.mean + r] + offset / whitener[below(r) + r]
            determinant = times(determinant, whitener[below(r) + r])
        own = self.width - self.dummies
        cluster[self.at.cache + DRAWN_CONSTANT] = log_of(determinant) - own * LOG_2_PI / 2

    def log_likelihood(self, cluster: Floats, batch: Floats) -> Lanes:
        parts, squares = _parts(self.at, self.width), lanes.splat(0.0)
        for r in range(len(self.direction)):
            gap = lanes.load(batch, self.at.column + r) - cluster[parts.drawn_mu + r]
            lanes.store(self.residuals, r, gap)
            if r >= self.dummies:
                white = lanes.splat(0.0)
                for j in range(r + 1):
                    entry = cluster[np.uintp(parts.drawn_whitener + below(r) + j)]
                    white += entry * lanes.load(self.residuals, j)
                squares += white * white
        return cluster[self.at.cache + DRAWN_CONSTANT] - 0.5 * squares

    def learn_collapsed(self, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
        for j in range(first_number(self), len(self.direction)):
            _redraw_pivot(self, clusters, j, floor[j], rng)

    def learn(self, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
        base, parts, width = clusters[0], _parts(self.at, self.width), len(self.direction)
        count, kappa_rate, first = 0, self.kappa_rate, first_number(self)
        for r in range(width):
            for j in range(r + 1):
                self.posterior_rate[r, j] = self.scale_rate[r, j]
        for slot in range(1, len(clusters)):
            if clusters[slot, SIZE] == 0:
                continue
            count += 1
            for t in range(first, width):
                white, distance, size = clusters[slot, parts.drawn_whitener + below(t) :], 0.0, 0.0
                for r in range(t + 1):
                    term = white[r] * (clusters[slot, parts.drawn_mu + r] - base[parts.mean + r])
                    distance, size = distance + term, size + abs(term)
                    for j in range(first, r + 1):
                        self.posterior_rate[r, j] += white[r] * white[j]
                # In a wild value's cluster huge terms cancel, and leave only their rounding.
                if abs(distance) > 1e-13 * size:
                    kappa_rate += distance * distance / 2
        base[self.at.state + KAPPA] = (
            rng.standard_gamma(1 + count * (width - first) / 2) / kappa_rate
        )
        df = width - first + 1 + count * self.df
        _draw_scale(base[parts.triangle :], self.posterior_rate, first, df, floor, rng)

    def learnt(self) -> Learnt:
        row, column = np.tril_indices(self.width)
        triangle = _parts(self.at, self.width).triangle + np.arange(len(row))
        pivots, slopes = (
            triangle[(column >= self.dummies) & x] for x in (row == column, row > column)
        )
        return Learnt(self.at.state + np.array([KAPPA]), pivots, slopes)

    def log_hyperprior(self, base: Floats, floor: Floats) -> float:
        (kappa,), pivots, slopes = (base[fields] for fields in self.learnt())
        if (pivots < floor[self.dummies :]).any():
            return -np.inf
        unit = np.eye(len(pivots))
        unit[np.tril_indices_from(unit, -1)] = slopes
        # The Wishart's density is exp(−tr(rate × scale) / 2). The last term is for the factoring.
        rate = self.scale_rate[self.dummies :, self.dummies :]
        trace = np.sum(rate * ((unit * pivots) @ unit.T))
        return -self.kappa_rate * kappa - trace / 2 + np.arange(len(pivots))[::-1] @ np.log(pivots)


@subroutine
def _redraw_pivot(
    joint: NormalInverseWishartClusters,
    clusters: Floats,
    j: int,
    floor: float,
    rng: np.random.Generator,
) -> None:
    """Metropolis for the base's pivot j, with the clusters' parameters integrated out.

    Given those parameters it could hardly move, if the clusters are many and small. Multiplying it
    by eᵗ adds a matrix of rank one to every cluster's scale, and so multiplies that scale's
    determinant by 1 + (eᵗ − 1) × a *share*, which is kept where the cluster's next draw will go.
    """
    base, triangle = clusters[0], _parts(joint.at, joint.width).triangle
    width, vector, share = len(joint.direction), joint.direction, joint.at.cache + DRAWN_CONSTANT
    pivot, power, information, rate = base[triangle + below(j) + j], 1.0 * (width - j), 1.0, 0.0
    _put_column(vector, base, triangle, j)
    for r in range(j, width):
        for t in range(j, width):
            rate += 0.5 * pivot * vector[r] * joint.scale_rate[r, t] * vector[t]
    for slot in range(1, len(clusters)):
        if clusters[slot, SIZE] > 0:
            cluster, count = clusters[slot], clusters[slot, joint.at.state + COUNT]
            _put_column(vector, base, triangle, j)
            cluster[share] = 0
            for r in range(j, width):
                for t in range(j, r):
                    vector[r] -= cluster[np.uintp(triangle + below(r) + t)] * vector[np.uintp(t)]
                cluster[share] += pivot / cluster[triangle + below(r) + r] * vector[r] * vector[r]
            power += joint.df / 2
            information += joint.df * count / (joint.df + count) / 2

    here = log_here = 0.0
    for _ in range(_PIVOT_STEPS):
        there = here + _STEP_LENGTH / np.sqrt(information) * rng.standard_normal()
        change = np.exp(there) - 1
        log_there = power * there - rate * change
        for slot in range(1, len(clusters)):
            if clusters[slot, SIZE] > 0:
                shape = (joint.df + clusters[slot, joint.at.state + COUNT]) / 2
                log_there -= shape * np.log1p(change * clusters[slot, share])
        if log_there - log_here > -rng.standard_exponential() and pivot * (1 + change) > floor:
            here, log_here = there, log_there
    weight, gains = pivot * (np.exp(here) - 1), _parts(joint.at, joint.width).gains
    for slot in range(1, len(clusters)):
        if clusters[slot, SIZE] > 0:
            _put_column(vector, base, triangle, j)
            _add_outer(clusters[slot], triangle, gains, weight, vector, j)
    base[triangle + below(j) + j] += weight


@inlined
def first_number(joint: NormalInverseWishartClusters) -> Any:
    """The first column after the dummies, as a signed number."""
    return np.intp(joint.dummies)


@inlined
def _put_column(vector: Floats, cluster: Floats, triangle: int, j: int) -> None:
    """Column j of L, from its diagonal down."""
    vector[j] = 1
    for r in range(j + 1, len(vector)):
        vector[r] = cluster[triangle + below(r) + j]


@inlined
def _distance(
    joint: NormalInverseWishartClusters, cluster: Floats, batch: Floats, first: int, end: int
) -> Lanes:
    """These columns' part of the squared Mahalanobis distance, under the scale matrix.

    The earlier columns' residuals must be in the scratch.
    """
    parts, distance = _parts(joint.at, joint.width), lanes.splat(0.0)
    for r in range(np.intp(first), np.intp(end)):
        gap = lanes.load(batch, joint.at.column + r) - cluster[parts.mean + r]
        for j in range(r):
            entry = cluster[np.uintp(parts.triangle + below(r) + j)]
            gap -= entry * lanes.load(joint.residuals, j)
        lanes.store(joint.residuals, r, gap)
        distance += gap * gap * cluster[parts.reciprocals + r]
    return distance


@inlined
def fall(
    joint: NormalInverseWishartClusters, cluster: Floats, own: Lanes, distance: Lanes, fewer: int
) -> Lanes:
    """Of the log predictive from its peak, in the marginal that has so many ``fewer`` columns."""
    cache, shape = joint.at.cache, 0.5 * (joint.df + cluster[joint.at.state + COUNT] - fewer)
    weight = lanes.where(own, cluster[cache + _OWN_WEIGHT], cluster[cache + _JOIN_WEIGHT])
    return lanes.where(own, 0.5 - shape, 0.5 + shape) * trusted_log1p(weight * distance)


@inlined
def _parts(at: Offsets, width: int) -> _Parts:
    mean, gains = at.state + _MEAN, at.cache + _VECTORS
    return _Parts(mean, mean + width, gains, gains + width, gains + 2 * width, gains + 3 * width)
