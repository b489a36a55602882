"""Poisson clusters. A row is a count and its exposure."""

import math
from typing import NamedTuple, Self

import numpy as np

from ... import _lanes as lanes
from ..._lanes import Lanes
from ..._lanes_math import log, log_gamma
from ..._types import Floats
from ...families.gamma_poisson import GammaPoisson
from .interface import TRUSTED_SHARE

SHAPE, RATE, NORMALISER = range(1, 4)


class GammaPoissonKernel(NamedTuple):
    n_fields: int = 4

    @classmethod
    def build(cls, base: GammaPoisson, n: int) -> Self:
        return cls()

    def pack(self, posteriors: GammaPoisson) -> Floats:
        return np.column_stack([posteriors.shape, posteriors.rate])

    def unpack(self, base: GammaPoisson, states: Floats) -> GammaPoisson:
        return base._replace(shape=states[:, 0], rate=states[:, 1])

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        cluster[SHAPE] += sign * row[0]
        cluster[RATE] += sign * row[1]

    def refresh(self, cluster: Floats) -> None:
        cluster[NORMALISER] = math.lgamma(cluster[SHAPE]) - cluster[SHAPE] * np.log(cluster[RATE])

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        count, exposure, sign = lanes.load(batch, 0), lanes.load(batch, 1), 1.0 - 2.0 * own
        shape = cluster[SHAPE] + sign * count
        rate = cluster[RATE] + sign * exposure
        gain = sign * (log_gamma(shape) - shape * log(rate) - cluster[NORMALISER])
        lost = own * ((shape < TRUSTED_SHARE * count) + (rate < TRUSTED_SHARE * exposure))
        return lanes.where(lost, np.nan, gain)

    def log_row_term(self, row: Floats) -> float:
        return row[0] * np.log(row[1]) - math.lgamma(row[0] + 1)

    def log_normaliser(self, cluster: Floats) -> float:
        return cluster[NORMALISER]
