"""A family from outside the package, by the recipe in docs/maintainers/architecture.md.

lam ~ Gamma(shape, rate), and a waiting time y ~ Exponential(lam × dose).
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special, stats

from exactbayes._core.data import read_per_row
from exactbayes._core.observations import Observations
from exactbayes._core.value import with_fields
from exactbayes._numerics import lanes
from exactbayes._numerics.lanes_math import log
from exactbayes.families.conjugate import Conjugate
from exactbayes.families.contract import Family, family_of
from exactbayes.families.density_blocks import one_column
from exactbayes.families.statistics import Sums
from exactbayes.mixture.clusters import register
from exactbayes.mixture.clusters.arithmetic import log_of_gamma_draw
from exactbayes.mixture.clusters.interface import Offsets


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GammaExponential(Conjugate):
    shape: float
    rate: float

    @classmethod
    def for_data(cls, y, dose=1.0, **overrides):
        return cls(**{"shape": 3.0, "rate": 2 * float(np.mean(y * dose))} | overrides)


@family_of.register(GammaExponential)
class GammaExponentialFamily(Family[GammaExponential]):
    unknowns: ClassVar = {"lam": ()}
    row_data_names, chosen_by, mixture_base = ("dose",), "dose", True

    def read(self, y, **row_data):
        table = super().read(y, **row_data).table
        return Observations.of(table, dose=read_per_row(row_data.get("dose", 1), table, "dose"))

    def statistics(self, data):
        return Sums.of(data.y[..., 0] * data.row_data["dose"], np.ones(data.y.shape[:-1]))

    def posterior(self, seen):
        return self.replace(shape=self.prior.shape + seen.count, rate=self.prior.rate + seen.total)

    def log_evidence(self, data):
        before, after = self.prior, self.posterior(self.statistics(data)).prior
        logs = [special.gammaln(p.shape) - p.shape * np.log(p.rate) for p in (before, after)]
        return logs[1] - logs[0] + np.log(data.row_data["dose"]).sum()

    def log_likelihood(self, unknowns, data):
        return stats.expon.logpdf(
            data.y[..., 0], scale=1 / (unknowns["lam"] * data.row_data["dose"])
        )

    def likelihood_blocks(self, unknowns, row_data):
        return one_column(stats.expon(scale=1 / (unknowns["lam"] * row_data.get("dose", 1))))

    def logpdf(self, unknowns):
        return self.marginals()["lam"].logpdf(unknowns["lam"])

    def marginals(self):
        return {"lam": stats.gamma(self.prior.shape, scale=1 / self.prior.rate)}

    def predictive(self, dose=1.0):
        return stats.lomax(self.prior.shape, scale=self.prior.rate / dose)

    def draw(self, size, rng):
        return {"lam": rng.gamma(self.prior.shape, 1 / self.prior.rate, size)}

    def sample(self, unknowns, n, row_data, rng):
        return rng.exponential(1 / (unknowns["lam"] * row_data["dose"]), n)


class GammaExponentialClusters(NamedTuple):
    """The state is the shape and the rate. The cache is the drawn ``lam``."""

    at: Offsets = Offsets.of(cache=3)
    n_cache: int = 1

    @classmethod
    def build(cls, base, n):
        return cls()

    def pack(self, posteriors):
        return np.column_stack([posteriors.shape, posteriors.rate])

    def unpack(self, base, states):
        return with_fields(base, shape=states[:, 0], rate=states[:, 1])

    def absorb(self, cluster, row, sign):
        column, state, _ = self.at
        if not np.isnan(row[column]):
            cluster[state] += sign
            cluster[state + 1] += sign * row[column] * row[column + 1]

    def merge(self, cluster, other, base):
        for field in range(self.at.state, self.at.cache):
            cluster[field] += other[field] - base[field]

    def refresh(self, cluster):
        pass

    def log_predictive(self, cluster, batch, own):
        column, state, _ = self.at
        y, dose = lanes.load(batch, column), lanes.load(batch, column + 1)
        shape, rate = cluster[state] - own, cluster[state + 1] - own * y * dose
        score = log(shape) + shape * log(rate) - (shape + 1) * log(rate + y * dose)
        return lanes.where(y == y, score, 0.0)

    def log_evidence(self, cluster, base):
        state = self.at.state
        after = math.lgamma(cluster[state]) - cluster[state] * np.log(cluster[state + 1])
        return after - math.lgamma(base[state]) + base[state] * np.log(base[state + 1])

    def log_row_term(self, row):
        return 0.0 if np.isnan(row[self.at.column]) else np.log(row[self.at.column + 1])

    def draw(self, cluster, rng):
        _, state, cache = self.at
        cluster[cache] = np.exp(log_of_gamma_draw(cluster[state], rng)) / cluster[state + 1]

    def log_likelihood(self, cluster, batch):
        y, dose = lanes.load(batch, self.at.column), lanes.load(batch, self.at.column + 1)
        lam = cluster[self.at.cache] * dose
        return lanes.where(y == y, log(lam) - lam * y, 0.0)


register(GammaExponential, GammaExponentialClusters)
