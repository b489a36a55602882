"""Normal clusters with a full covariance.

The scale matrix is held as L diag(pivots) Lᵀ with L unit lower triangular. A row then costs D²
steps and no square root, and a far outlier cannot make the matrix indefinite.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ... import _lanes as lanes
from ..._compile import inlined
from ..._lanes import Lanes
from ..._types import Floats, Ints
from ...families.normal_inverse_wishart import NormalInverseWishart
from .interface import SIZE, log_of, times, trusted_log
from .wishart import below, draw_scale, draw_whitener

# The state: kappa, df, the mean, and a packed triangle with the pivots on L's diagonal.
KAPPA, DF, MEAN = range(1, 4)
# The cache follows it: these, the reciprocal pivots, the drawn mu, the drawn whitener.
JOIN_CONSTANT, OWN_CONSTANT, JOIN_WEIGHT, OWN_WEIGHT, RECIPROCALS = range(5)


@inlined
def _offsets(width: int) -> tuple[int, int, int, int]:
    """Where the triangle, the cache, the drawn mu and the drawn whitener start."""
    cache = MEAN + width + below(width)
    return MEAN + width, cache, cache + RECIPROCALS + width, cache + RECIPROCALS + 2 * width


class NormalInverseWishartKernel(NamedTuple):
    width: int
    #: By cluster size: the multivariate log Γ(df / 2).
    log_gamma: Floats
    #: The rates of the hyperpriors on kappa and on the scale.
    kappa_rate: float
    scale_rate: Floats
    work: Floats
    matrix: Floats
    n_fields: int

    @classmethod
    def build(cls, base: NormalInverseWishart, n: int) -> Self:
        width = base._width
        halves = special.gammaln((base.df + np.arange(1 - width, n + 2)) / 2)
        log_gamma = np.convolve(halves, np.ones(width), mode="valid")
        inverse_factor = np.linalg.inv(np.linalg.cholesky(base.scale))
        scale_rate = (width + 1) * inverse_factor.T @ inverse_factor
        work, matrix = np.zeros((width, lanes.WIDTH)), np.zeros((width, width))
        n_fields = _offsets(width)[3] + below(width)
        return cls(width, log_gamma, 1 / base.kappa, scale_rate, work, matrix, n_fields)

    def pack(self, posteriors: NormalInverseWishart) -> Floats:
        factor = np.linalg.cholesky(posteriors.scale).reshape(-1, self.width, self.width)
        roots = np.diagonal(factor, axis1=1, axis2=2)[:, None]
        packed = np.where(np.eye(self.width), roots**2, factor / roots)
        triangle = packed[:, *np.tril_indices(self.width)]
        return np.column_stack(
            [posteriors.kappa, posteriors.df, np.atleast_2d(posteriors.mean), triangle]
        )

    def unpack(self, base: NormalInverseWishart, states: Floats) -> NormalInverseWishart:
        packed = np.zeros((len(states), self.width, self.width))
        packed[:, *np.tril_indices(self.width)] = states[:, 2 + self.width :]
        roots = np.sqrt(np.diagonal(packed, axis1=1, axis2=2))[:, None]
        factor = np.where(np.eye(self.width), roots, packed * roots)
        mean = states[:, 2 : 2 + self.width].copy()
        kappa, df = states[:, :2].T.copy()
        # A few roundings on the diagonal keep a far outlier's matrix positive definite.
        scale = factor @ factor.mT * (1 + 1e-15 * self.width * np.eye(self.width))
        return base._replace(mean=mean, kappa=kappa, df=df, scale=scale)

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        triangle, gaps = MEAN + self.width, self.matrix[0]
        step = sign / (cluster[KAPPA] + sign)
        weight = cluster[KAPPA] * step
        cluster[KAPPA] += sign
        cluster[DF] += sign
        for j in range(self.width):
            gaps[j] = row[j] - cluster[MEAN + j]
            cluster[MEAN + j] += step * gaps[j]
        # Add weight × gaps gapsᵀ to the factored matrix (Gill, Golub, Murray and Saunders, 1974).
        for j in range(self.width):
            gap, old = gaps[j], cluster[triangle + below(j) + j]
            pivot = old + weight * gap * gap
            cluster[triangle + below(j) + j] = pivot
            share = weight / pivot
            weight = share * old
            for r in range(j + 1, self.width):
                gaps[r] -= gap * cluster[triangle + below(r) + j]
                cluster[triangle + below(r) + j] += share * gap * gaps[r]

    def refresh(self, cluster: Floats) -> None:
        triangle, cache, _, _ = _offsets(self.width)
        kappa, size = cluster[KAPPA], int(cluster[SIZE])
        joining, leaving = kappa / (kappa + 1), abs(kappa - 1) / kappa
        cluster[cache + JOIN_WEIGHT] = joining
        cluster[cache + OWN_WEIGHT] = -1 / leaving
        join = own = (1.0, 0.0)
        for j in range(self.width):
            reciprocal = 1 / cluster[triangle + below(j) + j]
            cluster[cache + RECIPROCALS + j] = reciprocal
            join = times(join, joining * (1 / np.pi) * reciprocal)
            own = times(own, leaving * (1 / np.pi) * reciprocal)
        here = self.log_gamma[size]
        cluster[cache + JOIN_CONSTANT] = self.log_gamma[size + 1] - here + log_of(join) / 2
        cluster[cache + OWN_CONSTANT] = here - self.log_gamma[size - 1] + log_of(own) / 2

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        triangle, cache, _, _ = _offsets(self.width)
        distance = lanes.splat(0.0)
        for r in range(self.width):
            gap = lanes.load(batch, r) - cluster[MEAN + r]
            for j in range(r):
                gap -= cluster[triangle + below(r) + j] * lanes.load(self.work, j)
            lanes.store(self.work, r, gap)
            distance += gap * gap * cluster[cache + RECIPROCALS + r]
        weight = lanes.where(own, cluster[cache + OWN_WEIGHT], cluster[cache + JOIN_WEIGHT])
        constant = lanes.where(own, cluster[cache + OWN_CONSTANT], cluster[cache + JOIN_CONSTANT])
        power = lanes.where(own, 0.5 - 0.5 * cluster[DF], 0.5 + 0.5 * cluster[DF])
        return constant - power * trusted_log(1.0 + weight * distance)

    def log_normaliser(self, cluster: Floats) -> float:
        determinant = (1.0, 0.0)
        for j in range(self.width):
            determinant = times(determinant, cluster[MEAN + self.width + below(j) + j])
        spread = cluster[DF] * log_of(determinant) + self.width * np.log(cluster[KAPPA])
        return self.log_gamma[int(cluster[SIZE])] - spread / 2

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        triangle, _, mu, whitener = _offsets(self.width)
        draw_whitener(cluster[whitener:], cluster[triangle:], cluster[DF], self.width, rng)
        for r in range(self.width):
            offset = rng.standard_normal() / np.sqrt(cluster[KAPPA])
            for j in range(r):
                offset -= cluster[whitener + below(r) + j] * (cluster[mu + j] - cluster[MEAN + j])
            cluster[mu + r] = cluster[MEAN + r] + offset / cluster[whitener + below(r) + r]

    def log_likelihood(self, cluster: Floats, row: Floats) -> float:
        _, _, mu, whitener = _offsets(self.width)
        total = 0.0
        for r in range(self.width):
            white = 0.0
            for j in range(r + 1):
                white += cluster[whitener + below(r) + j] * (row[j] - cluster[mu + j])
            total -= 0.5 * white * white
        return total

    def learn(self, clusters: Floats, slots: Ints, floor: Floats, rng: np.random.Generator) -> None:
        empty, (triangle, _, _, whitener) = clusters[0], _offsets(self.width)
        kappa_rate, scale_rate = self.kappa_rate, self.matrix
        for r in range(self.width):
            for j in range(r + 1):
                scale_rate[r, j] = self.scale_rate[r, j]
        for slot in slots:
            cluster = clusters[slot]
            kappa_rate -= self.log_likelihood(cluster, empty[MEAN:])
            for t in range(self.width):
                white = cluster[whitener + below(t) :]
                for r in range(t + 1):
                    for j in range(r + 1):
                        scale_rate[r, j] += white[r] * white[j]
        empty[KAPPA] = rng.standard_gamma(1 + len(slots) * self.width / 2) / kappa_rate
        df = self.width + 1 + len(slots) * empty[DF]
        draw_scale(empty[triangle:], scale_rate, df, floor, rng)
