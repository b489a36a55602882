"""Holds an integral to the mass that another route has found."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...blocks.collapsed import Collapsed
from ...graph.node import Array
from ..integral import Gauge, Integral
from ..modes import MOST_LEVERAGE

#: So many sds out, the lattice ends, and the rays in ``tails`` answer for what is left.
_FARTHEST = 1e10


@dataclass(frozen=True)
class Witnesses:
    """Points and states, each with the log of the mass that it stands for."""

    points: Array
    states: Array
    log_masses: Array

    def __getitem__(self, rows: Array | slice) -> "Witnesses":
        return Witnesses(self.points[rows], self.states[rows], self.log_masses[rows])

    def __add__(self, other: "Witnesses") -> "Witnesses":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Witnesses(*map(np.concatenate, pairs))


def unseen(density: Collapsed, integral: Integral, witnesses: Witnesses) -> tuple[Witnesses, float]:
    """The witnesses that the integral leaves out, weightiest first, and the error from them."""
    points, states = witnesses.points, witnesses.states
    missed = ~density.space.holds(states, states)
    if integral.proposal is not None:
        excess = density.at(points, states)[0] - integral.log_evidence
        missed |= excess - integral.proposal.log_density(points) > np.log(integral.largest_weight)
    if not missed.any():
        return witnesses[:0], 0.0
    witnesses = witnesses[missed]
    distances = _distances(density, integral, witnesses)
    log_shares = witnesses.log_masses - integral.log_evidence
    effects = log_shares + np.log(np.clip(distances**2, 1, MOST_LEVERAGE))
    effects = np.where(distances < _FARTHEST, effects, log_shares)
    return witnesses[np.argsort(-effects)], float(np.exp(np.minimum(effects, 0)).sum())


def disagreement(density: Collapsed, rules: list[Witnesses], integral: Integral) -> float:
    """How far an integral is from the first of two rules, where their own gap cannot explain it."""
    if not rules:
        return 0.0
    gauge, level = Gauge(density, integral.points, integral.weights), integral.log_evidence
    own = Gauge.readings(gauge.features(integral.points), integral.weights)
    fine, coarse = (
        Gauge.readings(gauge.features(rule.points), np.exp(rule.log_masses - level))
        for rule in rules
    )
    gap = Gauge.largest(own - fine, fine)
    return 1.5 * gap if gap > 2 * Gauge.largest(coarse - fine, fine) else 0.0


def _distances(density: Collapsed, integral: Integral, witnesses: Witnesses) -> Array:
    """From the middle of the posterior, in its sds."""
    heaviest = integral.points[[integral.log_weights.argmax()]]
    chances = special.softmax(density.by_state(heaviest)[0])
    mean = chances @ density.states
    sds = np.sqrt(chances @ (density.states - mean) ** 2)
    columns = [(witnesses.states - mean) / np.maximum(sds, 1)]
    if density.dimension:
        gauge = Gauge(density, integral.points, integral.weights)
        columns.append(gauge.standardised(witnesses.points))
    return np.abs(np.hstack(columns)).max(axis=1)
