"""Normal clusters with independent columns: one column or many, the mean known or not.

Each column counts its own values, so a gap (NaN) drops out of it.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ..._core.types import Floats, Ints
from ..._core.value import with_fields
from ..._numerics import lanes
from ..._numerics.compile import inlined
from ..._numerics.lanes import Lanes
from ...families.gamma_precision import GammaPrecision
from .arithmetic import (
    LOG_2_PI,
    gamma_above,
    log_growth,
    log_half_steps,
    pool_means,
    trusted_log1p,
    two_logs,
)
from .interface import SIZE, Learnt, Offsets

# Each column's state. Its posterior's shape is the base's, and a half for each value counted.
KAPPA, MEAN, COUNT, RATE = range(4)
# Each column's cache. GAIN is what the rows have added to the rate.
GAIN, JOIN_WEIGHT, OWN_WEIGHT, JOIN_CONSTANT, OWN_CONSTANT = range(5)
DRAWN_MU, DRAWN_PRECISION, DRAWN_CONSTANT = range(5, 8)

#: A known mean is one worth this many observations.
_KNOWN = 1e40


@inlined
def _of_column(at: Offsets, column: Any) -> tuple[Any, Any]:
    """Where a column's state and cache start."""
    return at.state + 4 * column, at.cache + 8 * column


@inlined
def drawn_normal(at: Offsets, cluster: Floats, column: int) -> tuple[float, float]:
    """A column's drawn mean, and the root of its drawn precision."""
    _, cache = _of_column(at, column)
    return cluster[cache + DRAWN_MU], np.sqrt(cluster[cache + DRAWN_PRECISION])


class NormalGammaClusters(NamedTuple):
    at: Offsets
    n_cache: int
    #: By column, of the base as it was given. The hyperpriors are centred on it.
    kappa: Floats
    shape: Floats
    rate: Floats
    #: log Γ(shape + count / 2) / Γ(shape) at [table, count], and the table of each column.
    log_gamma: Floats
    table: Ints

    @classmethod
    def build(cls, base: Any, n: int) -> Self:
        kappa, _, shape, rate = _hyperparameters(base).reshape(-1, 4).T.copy()
        shapes, table = np.unique(shape, return_inverse=True)
        log_gamma = np.array([np.append(0, log_half_steps(a, n + 1).cumsum()) for a in shapes])
        at = Offsets.of(cache=1 + 4 * len(shape))
        return cls(at, 8 * len(shape), kappa, shape, rate, log_gamma, table.astype(np.uint32))

    def pack(self, posteriors: Any) -> Floats:
        states = _hyperparameters(posteriors).reshape(-1, len(self.shape), 4)
        states[..., COUNT] = np.rint(2 * (states[..., COUNT] - self.shape))
        return states.reshape(len(states), -1)

    def unpack(self, base: Any, states: Floats) -> Any:
        by_column = states.reshape(len(states), *np.shape(base.shape), 4)
        kappa, mean, count, rate = np.moveaxis(by_column, -1, 0)
        shape = base.shape + count / 2
        if isinstance(base, GammaPrecision):
            return with_fields(
                base, shape=shape, rate=rate, known_mean=np.full_like(mean, base.known_mean)
            )
        return with_fields(base, mean=mean, kappa=kappa, shape=shape, rate=rate)

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        for column in range(len(self.shape)):
            state, cache = _of_column(self.at, column)
            kappa = cluster[state + KAPPA]
            gap = row[self.at.column + column] - cluster[state + MEAN]
            if np.isnan(gap):
                continue
            step = sign / (kappa + sign) * gap
            cluster[state + KAPPA] = kappa + sign
            cluster[state + MEAN] += step
            cluster[state + COUNT] += sign
            cluster[state + RATE] += 0.5 * kappa * step * gap
            cluster[cache + GAIN] += 0.5 * kappa * step * gap

    def merge(self, cluster: Floats, other: Floats, base: Floats) -> None:
        for column in range(len(self.shape)):
            state, cache = _of_column(self.at, column)
            kappa, mean = state + KAPPA, state + MEAN
            cluster[mean], squares = pool_means(
                (cluster[kappa], other[kappa], base[kappa]),
                (cluster[mean], other[mean], base[mean]),
            )
            cluster[kappa] += other[state + COUNT]
            cluster[state + COUNT] += other[state + COUNT]
            cluster[cache + GAIN] += other[cache + GAIN] + squares / 2
            cluster[state + RATE] = base[state + RATE] + cluster[cache + GAIN]

    def refresh(self, cluster: Floats) -> None:
        for column in range(len(self.shape)):
            state, cache = _of_column(self.at, column)
            kappa, half_precision = cluster[state + KAPPA], 0.5 / cluster[state + RATE]
            join = kappa / (kappa + 1) * half_precision
            own = abs(kappa - 1) / kappa * half_precision
            cluster[cache + JOIN_WEIGHT] = join
            cluster[cache + OWN_WEIGHT] = kappa / (1 - kappa) * half_precision
            # A count read back from a huge shape is rounded, and may be past the table's end.
            log_gamma = self.log_gamma[self.table[column]]
            count = min(int(cluster[state + COUNT]), len(log_gamma) - 2)
            rise = log_gamma[count + 1] - log_gamma[count]
            fall = log_gamma[count] - log_gamma[count - 1]
            log_join, log_own = two_logs(join * (1 / np.pi), own * (1 / np.pi))
            cluster[cache + JOIN_CONSTANT] = rise + log_join / 2
            cluster[cache + OWN_CONSTANT] = fall + log_own / 2

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        total = lanes.splat(0.0)
        for column in range(len(self.shape)):
            state, cache = _of_column(self.at, column)
            gap = lanes.load(batch, self.at.column + column) - cluster[state + MEAN]
            shape = self.shape[column] + 0.5 * cluster[state + COUNT]
            weight = lanes.where(own, cluster[cache + OWN_WEIGHT], cluster[cache + JOIN_WEIGHT])
            peak = lanes.where(own, cluster[cache + OWN_CONSTANT], cluster[cache + JOIN_CONSTANT])
            power = lanes.where(own, 0.5 - shape, 0.5 + shape)
            total += lanes.where(gap == gap, peak - power * trusted_log1p(weight * gap * gap), 0.0)
        return total

    def log_evidence(self, cluster: Floats, base: Floats) -> float:
        total = 0.0
        for column in range(len(self.shape)):
            state, cache = _of_column(self.at, column)
            count = cluster[state + COUNT]
            total += self.log_gamma[self.table[column], int(count)]
            total -= self.shape[column] * log_growth(base[state + RATE], cluster[cache + GAIN])
            of_rate, of_mean = two_logs(
                cluster[state + RATE], cluster[state + KAPPA] / base[state + KAPPA]
            )
            total -= (count * (LOG_2_PI + of_rate) + of_mean) / 2
        return total

    def log_row_term(self, row: Floats) -> float:
        return 0.0

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        for column in range(len(self.shape)):
            state, cache = _of_column(self.at, column)
            shape = self.shape[column] + 0.5 * cluster[state + COUNT]
            precision = rng.standard_gamma(shape) / cluster[state + RATE]
            sd = 1 / np.sqrt(cluster[state + KAPPA] * precision)
            cluster[cache + DRAWN_MU] = cluster[state + MEAN] + sd * rng.standard_normal()
            cluster[cache + DRAWN_PRECISION] = precision
            cluster[cache + DRAWN_CONSTANT] = (np.log(precision) - LOG_2_PI) / 2

    def log_likelihood(self, cluster: Floats, batch: Floats) -> Lanes:
        total = lanes.splat(0.0)
        for column in range(len(self.shape)):
            _, cache = _of_column(self.at, column)
            gap = lanes.load(batch, self.at.column + column) - cluster[cache + DRAWN_MU]
            misfit = 0.5 * cluster[cache + DRAWN_PRECISION] * gap * gap
            total += lanes.where(gap == gap, cluster[cache + DRAWN_CONSTANT] - misfit, 0.0)
        return total

    def learn(self, clusters: Floats, floor: Floats, rng: np.random.Generator) -> None:
        base = clusters[0]
        for column in range(len(self.shape)):
            state, cache = _of_column(self.at, column)
            count, for_kappa, for_rate = 0, 1 / self.kappa[column], 1 / self.rate[column]
            for slot in range(1, len(clusters)):
                if clusters[slot, SIZE] > 0:
                    precision = clusters[slot, cache + DRAWN_PRECISION]
                    gap = clusters[slot, cache + DRAWN_MU] - base[state + MEAN]
                    for_kappa += precision * gap * gap / 2
                    for_rate += precision
                    count += 1
            base[state + KAPPA] = rng.standard_gamma(1 + count / 2) / for_kappa
            shape, bound = 1 + count * self.shape[column], floor[column] / 2 * for_rate
            base[state + RATE] = gamma_above(shape, bound, rng) / for_rate

    def learnt(self) -> Learnt:
        states, _ = _of_column(self.at, np.arange(len(self.shape)))
        return Learnt(states + KAPPA, states + RATE, np.arange(0))

    def log_hyperprior(self, base: Floats, floor: Floats) -> float:
        kappa, rate, _ = (base[fields] for fields in self.learnt())
        if (2 * rate < floor).any():
            return -np.inf
        return -float(np.sum(kappa / self.kappa + rate / self.rate))


def _hyperparameters(family: Any) -> Floats:
    known = isinstance(family, GammaPrecision)
    kappa, mean = (_KNOWN, family.known_mean) if known else (family.kappa, family.mean)
    return np.stack(np.broadcast_arrays(kappa, mean, family.shape, family.rate), -1, dtype=float)
