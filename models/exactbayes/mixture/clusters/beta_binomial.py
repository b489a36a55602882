"""Binomial clusters. A row is a count and its number of trials."""

import math
from typing import NamedTuple, Self

import numpy as np

from ..._core.types import Floats
from ..._core.value import with_fields
from ..._numerics import lanes
from ..._numerics.compile import subroutine
from ..._numerics.lanes import Lanes
from ..._numerics.lanes_math import log_rising
from ...families.beta_binomial import BetaBinomial
from .arithmetic import TRUSTED_SHARE, log_of_gamma_draw
from .interface import Offsets

A, B = range(2)
# The cache starts with the rows' totals, in the order of the state that they add to.
SUCCESSES, FAILURES, DRAWN_LOG_P, DRAWN_LOG_Q = range(4)


class BetaBinomialClusters(NamedTuple):
    at: Offsets = Offsets.of(cache=3)
    n_cache: int = 4

    @classmethod
    def build(cls, base: BetaBinomial, n: int) -> Self:
        return cls()

    def pack(self, posteriors: BetaBinomial) -> Floats:
        return np.column_stack([posteriors.a, posteriors.b])

    def unpack(self, base: BetaBinomial, states: Floats) -> BetaBinomial:
        return with_fields(base, a=states[:, A], b=states[:, B])

    def absorb(self, cluster: Floats, row: Floats, sign: float) -> None:
        column, state, cache = self.at
        for start in (state, cache):
            cluster[start + A] += sign * row[column]
            cluster[start + B] += sign * (row[column + 1] - row[column])

    def merge(self, cluster: Floats, other: Floats, base: Floats) -> None:
        _, state, cache = self.at
        for start in (state, cache):
            cluster[start + A] += other[cache + SUCCESSES]
            cluster[start + B] += other[cache + FAILURES]

    def refresh(self, cluster: Floats) -> None:
        pass

    def log_predictive(self, cluster: Floats, batch: Floats, own: Lanes) -> Lanes:
        column, state, _ = self.at
        successes = lanes.load(batch, column)
        failures = lanes.load(batch, column + 1) - successes
        a, b = cluster[state + A] - own * successes, cluster[state + B] - own * failures
        lost = own * ((a < TRUSTED_SHARE * successes) + (b < TRUSTED_SHARE * failures))
        return lanes.where(lost, np.nan, _log_sequence(a, b, successes, failures))

    def log_evidence(self, cluster: Floats, base: Floats) -> float:
        _, state, cache = self.at
        a, b = lanes.splat(base[state + A]), lanes.splat(base[state + B])
        successes, failures = cluster[cache + SUCCESSES], cluster[cache + FAILURES]
        return lanes.lane(_log_sequence(a, b, lanes.splat(successes), lanes.splat(failures)), 0)

    def log_row_term(self, row: Floats) -> float:
        count, trials = row[self.at.column], row[self.at.column + 1]
        return math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)

    def draw(self, cluster: Floats, rng: np.random.Generator) -> None:
        _, state, cache = self.at
        a = log_of_gamma_draw(cluster[state + A], rng)
        b = log_of_gamma_draw(cluster[state + B], rng)
        cluster[cache + DRAWN_LOG_P] = -np.logaddexp(0.0, b - a)
        cluster[cache + DRAWN_LOG_Q] = -np.logaddexp(0.0, a - b)

    def log_likelihood(self, cluster: Floats, batch: Floats) -> Lanes:
        column, _, cache = self.at
        successes = lanes.load(batch, column)
        failures = lanes.load(batch, column + 1) - successes
        ways = log_rising(failures + 1.0, successes) - log_rising(lanes.splat(1.0), successes)
        log_p, log_q = cluster[cache + DRAWN_LOG_P], cluster[cache + DRAWN_LOG_Q]
        return ways + successes * log_p + failures * log_q


@subroutine
def _log_sequence(a: Lanes, b: Lanes, successes: Lanes, failures: Lanes) -> Lanes:
    """log B(a + successes, b + failures) / B(a, b): the chance of one order of the outcomes."""
    return (
        log_rising(a, successes) + log_rising(b, failures) - log_rising(a + b, successes + failures)
    )
