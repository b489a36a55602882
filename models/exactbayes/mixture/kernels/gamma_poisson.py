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

    def log_predictive(self, block: Floats, row: Floats, own: Lanes) -> Lanes:
        count, exposure, sign = row[0], row[1], 1.0 - 2.0 * own
        shape = lanes.load(block, SHAPE) + sign * count
        rate = lanes.load(block, RATE) + sign * exposure
        gain = sign * (log_gamma(shape) - shape * log(rate) - lanes.load(block, NORMALISER))
        lost = own * ((shape < TRUSTED_SHARE * count) + (rate < TRUSTED_SHARE * exposure))
        return lanes.where(lost, np.nan, gain + (count * np.log(exposure) - math.lgamma(count + 1)))

    def log_normaliser(self, cluster: Floats) -> float:
        return cluster[NORMALISER]
