"""Normal clusters with independent columns: one column or many, the mean known or not."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from ... import _lanes as lanes
from ..._compile import inlined
from ..._lanes import Lanes
from ..._types import Floats, Ints
from ...families.gamma_precision import GammaPrecision
from .interface import SIZE, gamma_above, log_of, times, trusted_log

# Column j has its state at 1 + 4j, and its cache four times the width later.
KAPPA, MEAN, SHAPE, RATE = range(4)
JOIN_WEIGHT, OWN_WEIGHT, DRAWN_MU, DRAWN_PRECISION = range(4)
# Two fields follow the last column's cache.
JOIN_CONSTANT, OWN_CONSTANT = range(2)

#: A known mean is one worth this many observations.
KNOWN = 1e40


@inlined
def _offsets(width: int, column: int) -> tuple[int, int]:
    return 1 + 4 * column, 1 + 4 * (width + column)


class NormalGammaKernel(NamedTuple):
    width: int
    #: By cluster size: the sum over columns of log Γ(shape).
    log_gamma: Floats
    #: The base as it was given, a row a column. The hyperpriors are centred on it.
    centre: Floats
    n_fields: int

    @classmethod
    def build(cls, base: Any, n: int) -> Self:
        centre = _states(base).reshape(-1, 4)
        log_gamma = np.zeros(n + 2)
        for shape, columns in zip(*np.unique(centre[:, SHAPE], return_counts=True), strict=True):
            log_gamma += columns * special.gammaln(shape + np.arange(n + 2) / 2)
        return cls(len(centre), log_gamma, centre, 3 + 8 * len(centre))

    def pack(self, posteriors: Any) -> Floats:
        return _states(posteriors).reshape(-1, 4 * self.width)

    def unpack(self, base: Any, states: Floats) -> Any:
        by_column = states.reshape(len(states), -1, 4) if base._multivariate else states
        kappa, mean, shape, rate = np.moveaxis(by_column, -1, 0)
        if isinstance(base, GammaPrecision):
            return base._replace(
                shape=shape, rate=rate, known_mean=np.full_like(mean, base.known_mean)
            )
        return base._replace(mean=mean, kappa=kappa, shape=shape, rate=rate)

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        for column in range(self.width):
            at, _ = _offsets(self.width, column)
            kappa, gap = cluster[at + KAPPA], row[column] - cluster[at + MEAN]
            step = sign / (kappa + sign) * gap
            cluster[at + KAPPA] = kappa + sign
            cluster[at + MEAN] += step
            cluster[at + SHAPE] += 0.5 * sign
            cluster[at + RATE] += 0.5 * kappa * step * gap

    def refresh(self, cluster: Floats) -> None:
        join = own = (1.0, 0.0)
        for column in range(self.width):
            at, cache = _offsets(self.width, column)
            kappa, half_precision = cluster[at + KAPPA], 0.5 / cluster[at + RATE]
            cluster[cache + JOIN_WEIGHT] = kappa / (kappa + 1) * half_precision
            cluster[cache + OWN_WEIGHT] = kappa / (1 - kappa) * half_precision
            join = times(join, cluster[cache + JOIN_WEIGHT] * (1 / np.pi))
            own = times(own, abs(kappa - 1) / kappa * half_precision * (1 / np.pi))
        size, last = int(cluster[SIZE]), 1 + 8 * self.width
        here = self.log_gamma[size]
        cluster[last + JOIN_CONSTANT] = self.log_gamma[size + 1] - here + log_of(join) / 2
        cluster[last + OWN_CONSTANT] = here - self.log_gamma[size - 1] + log_of(own) / 2

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        last = 1 + 8 * self.width
        score = lanes.where(own, cluster[last + OWN_CONSTANT], cluster[last + JOIN_CONSTANT])
        for column in range(self.width):
            at, cache = _offsets(self.width, column)
            gap = lanes.load(batch, column) - cluster[at + MEAN]
            shape = cluster[at + SHAPE]
            weight = lanes.where(own, cluster[cache + OWN_WEIGHT], cluster[cache + JOIN_WEIGHT])
            power = lanes.where(own, 0.5 - shape, 0.5 + shape)
            score -= power * trusted_log(1.0 + weight * gap * gap)
        return score

    def log_normaliser(self, cluster: Floats) -> float:
        total = self.log_gamma[int(cluster[SIZE])]
        for column in range(self.width):
            at, _ = _offsets(self.width, column)
            total -= cluster[at + SHAPE] * np.log(cluster[at + RATE])
            total -= np.log(cluster[at + KAPPA]) / 2
        return total

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        for column in range(self.width):
            at, cache = _offsets(self.width, column)
            precision = rng.standard_gamma(cluster[at + SHAPE]) / cluster[at + RATE]
            sd = 1 / np.sqrt(cluster[at + KAPPA] * precision)
            cluster[cache + DRAWN_PRECISION] = precision
            cluster[cache + DRAWN_MU] = cluster[at + MEAN] + sd * rng.standard_normal()

    def log_likelihood(self, cluster: Floats, row: Floats) -> float:
        total = 0.0
        for column in range(self.width):
            _, cache = _offsets(self.width, column)
            gap = row[column] - cluster[cache + DRAWN_MU]
            total -= 0.5 * cluster[cache + DRAWN_PRECISION] * gap * gap
        return total

    def learn(self, clusters: Floats, slots: Ints, floor: Floats, rng: np.random.Generator) -> None:
        empty = clusters[0]
        for column in range(self.width):
            at, cache = _offsets(self.width, column)
            for_kappa, for_rate = 1 / self.centre[column, KAPPA], 1 / self.centre[column, RATE]
            for slot in slots:
                cluster = clusters[slot]
                precision = cluster[cache + DRAWN_PRECISION]
                for_kappa += precision * (cluster[cache + DRAWN_MU] - empty[at + MEAN]) ** 2 / 2
                for_rate += precision
            empty[at + KAPPA] = rng.standard_gamma(1 + len(slots) / 2) / for_kappa
            shape, bound = 1 + len(slots) * empty[at + SHAPE], floor[column] / 2 * for_rate
            empty[at + RATE] = gamma_above(shape, bound, rng) / for_rate


def _states(family: Any) -> Floats:
    known = isinstance(family, GammaPrecision)
    kappa, mean = (KNOWN, family.known_mean) if known else (family.kappa, family.mean)
    return np.stack(np.broadcast_arrays(kappa, mean, family.shape, family.rate), axis=-1)
