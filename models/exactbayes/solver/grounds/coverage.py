"""Holds an integral to the mass that another route has found."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from ...graph.node import Array
from ..collapsed import Collapsed
from ..integrators.integral import Integral, Monitor, leverage

#: So many sds out, the lattice ends, and the rays in ``tails`` answer for what is left.
_FARTHEST = 1e10
#: The finer rule may itself be off by half of a gap that counts.
_MARGIN = 1.5
#: Missed mass or a gap is not pursued if it is below this, or below the integral's own error.
TOLERATED = 1e-6


@dataclass(frozen=True)
class Particles:
    """Points and states, each with the log of the mass that it stands for."""

    points: Array
    states: Array
    log_masses: Array

    def __getitem__(self, rows: Array | slice) -> "Particles":
        return Particles(self.points[rows], self.states[rows], self.log_masses[rows])

    def __add__(self, other: "Particles") -> "Particles":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Particles(*map(np.concatenate, pairs))


def unseen(density: Collapsed, integral: Integral, particles: Particles) -> tuple[Particles, float]:
    """The particles that the integral leaves out, weightiest first, and the error from them."""
    points, states = particles.points, particles.states
    missed = ~density.space.holds(states, states)
    if integral.proposal is not None:
        excess = density.at(points, states)[0] - integral.log_evidence
        missed |= excess - integral.proposal.log_density(points) > np.log(integral.largest_weight)
    if not missed.any():
        return particles[:0], 0.0
    particles = particles[missed]
    distances = _distances(density, integral, particles)
    log_shares = particles.log_masses - integral.log_evidence
    effects = log_shares + np.log(leverage(distances))
    effects = np.where(distances < _FARTHEST, effects, log_shares)
    return particles[np.argsort(-effects)], float(np.exp(np.minimum(effects, 0)).sum())


def disagreement(rules: list[Callable[[], Particles]], integral: Integral) -> float:
    """How far an integral is from a rule, where that rule's gap to a coarser one cannot explain it.

    Ever finer rules are tried while the distance matters: it shrinks if it is their own fault.
    """
    if not rules:
        return 0.0
    monitor, level = integral.monitor, integral.log_evidence
    own = Monitor.moments(monitor.features(integral.points), integral.weights)
    for coarse, fine in pairwise(
        Monitor.moments(monitor.features(rule.points), np.exp(rule.log_masses - level))
        for rule in (make() for make in rules)
    ):
        gap = Monitor.largest(own - fine, fine)
        if gap > 2 * Monitor.largest(coarse - fine, fine):
            return _MARGIN * gap
        if gap < max(integral.error, TOLERATED):
            break
    return 0.0


def _distances(density: Collapsed, integral: Integral, particles: Particles) -> Array:
    """From the middle of the posterior, in its sds."""
    heaviest = integral.points[[integral.log_weights.argmax()]]
    chances = special.softmax(density.by_state(heaviest)[0])
    mean = chances @ density.states
    sds = np.sqrt(chances @ (density.states - mean) ** 2)
    scores = np.abs(particles.states - mean) / np.maximum(sds, 1)
    return np.c_[scores, integral.monitor.distances(particles.points)].max(axis=1)
