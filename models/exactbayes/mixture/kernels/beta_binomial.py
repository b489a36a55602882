"""Binomial clusters. A row is a count and its number of trials."""

import math
from typing import NamedTuple, Self

import numpy as np

from ... import _lanes as lanes
from ..._lanes import Lanes
from ..._lanes_math import log_gamma
from ..._types import Floats
from ...families.beta_binomial import BetaBinomial
from .interface import TRUSTED_SHARE

A, B, NORMALISER = range(1, 4)


class BetaBinomialKernel(NamedTuple):
    n_fields: int = 4

    @classmethod
    def build(cls, base: BetaBinomial, n: int) -> Self:
        return cls()

    def pack(self, posteriors: BetaBinomial) -> Floats:
        return np.column_stack([posteriors.a, posteriors.b])

    def unpack(self, base: BetaBinomial, states: Floats) -> BetaBinomial:
        return base._replace(a=states[:, 0], b=states[:, 1])

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        cluster[A] += sign * row[0]
        cluster[B] += sign * (row[1] - row[0])

    def refresh(self, cluster: Floats) -> None:
        a, b = cluster[A], cluster[B]
        cluster[NORMALISER] = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        successes, sign = lanes.load(batch, 0), 1.0 - 2.0 * own
        failures = lanes.load(batch, 1) - successes
        a = cluster[A] + sign * successes
        b = cluster[B] + sign * failures
        gain = sign * (log_gamma(a) + log_gamma(b) - log_gamma(a + b) - cluster[NORMALISER])
        lost = own * ((a < TRUSTED_SHARE * successes) + (b < TRUSTED_SHARE * failures))
        return lanes.where(lost, np.nan, gain)

    def log_row_term(self, row: Floats) -> float:
        return math.lgamma(row[1] + 1) - math.lgamma(row[0] + 1) - math.lgamma(row[1] - row[0] + 1)

    def log_normaliser(self, cluster: Floats) -> float:
        return cluster[NORMALISER]
