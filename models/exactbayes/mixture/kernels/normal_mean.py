"""Normal clusters whose noise is known."""

from typing import NamedTuple, Self

import numpy as np

from ... import _lanes as lanes
from ..._lanes import Lanes
from ..._types import Floats
from ...families.normal_mean import NormalMean

# The state. WORTH is the mean's precision in observations. MISFIT is what the rows have cost in
# squared noise sds, kept as they come because a sum of squares would cancel.
WORTH, MEAN, MISFIT = range(1, 4)
JOIN_CONSTANT, OWN_CONSTANT, DRAWN_MU = range(4, 7)


class NormalMeanKernel(NamedTuple):
    noise_precision: float
    n_fields: int = 7

    @classmethod
    def build(cls, base: NormalMean, n: int) -> Self:
        return cls(base.noise_sd**-2)

    def pack(self, posteriors: NormalMean) -> Floats:
        worth = (posteriors.noise_sd / posteriors.sd) ** 2
        return np.column_stack([worth, posteriors.mean, np.zeros_like(worth)])

    def unpack(self, base: NormalMean, states: Floats) -> NormalMean:
        worth, mean, _ = states.T
        noise_sd = np.full(len(states), base.noise_sd)
        return base._replace(mean=mean, sd=noise_sd / np.sqrt(worth), noise_sd=noise_sd)

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        gap, worth = row[0] - cluster[MEAN], cluster[WORTH] + sign
        cluster[MISFIT] += sign * cluster[WORTH] / worth * gap * gap * self.noise_precision
        cluster[MEAN] += sign * gap / worth
        cluster[WORTH] = worth

    def refresh(self, cluster: Floats) -> None:
        worth, peak = cluster[WORTH], self.noise_precision / (2 * np.pi)
        cluster[JOIN_CONSTANT] = np.log(peak * worth / (worth + 1)) / 2
        cluster[OWN_CONSTANT] = np.log(peak * abs(worth - 1) / worth) / 2

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        gap, worth = lanes.load(batch, 0) - cluster[MEAN], cluster[WORTH]
        weight = lanes.where(own, worth / (worth - 1), worth / (worth + 1)) * self.noise_precision
        misfit = weight * gap * gap
        # A row this far from its own cluster would take all the digits of MISFIT with it.
        misfit = lanes.where(own * (misfit > 1e6), np.nan, misfit)
        constant = lanes.where(own, cluster[OWN_CONSTANT], cluster[JOIN_CONSTANT])
        return constant - 0.5 * misfit

    def log_normaliser(self, cluster: Floats) -> float:
        return -(np.log(cluster[WORTH]) + cluster[MISFIT]) / 2

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        sd = 1 / np.sqrt(cluster[WORTH] * self.noise_precision)
        cluster[DRAWN_MU] = cluster[MEAN] + sd * rng.standard_normal()

    def log_likelihood(self, cluster: Floats, row: Floats) -> float:
        return -self.noise_precision * (row[0] - cluster[DRAWN_MU]) ** 2 / 2
