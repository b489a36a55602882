"""Holds an integral to the mass that another route has found."""

from dataclasses import dataclass

import numpy as np

from ..blocks.collapsed import Collapsed
from ..graph.node import Array
from .integral import Gauge, Integral

#: A point so many sds out counts for no more than this in a variance, as on the lattice.
MOST_LEVERAGE = 1e12


@dataclass(frozen=True)
class Witnesses:
    """Points and states, each with the log of the mass that it stands for."""

    points: Array
    states: Array
    log_masses: Array


def unseen(density: Collapsed, integral: Integral, witnesses: Witnesses) -> tuple[Array, float]:
    """The points whose mass the integral leaves out, weightiest first, and the error from them."""
    if integral.proposal is None or not len(witnesses.points):
        return witnesses.points[:0], 0.0
    points = witnesses.points
    excess = density.at(points, witnesses.states)[0] - integral.log_evidence
    excess -= integral.proposal.log_density(points)
    missed = excess > np.log(integral.largest_weight)
    if not missed.any():
        return points[:0], 0.0
    points, log_shares = points[missed], witnesses.log_masses[missed] - integral.log_evidence
    distances = np.abs(Gauge(density, integral.points, integral.weights).standardised(points))
    effects = log_shares + np.log(np.clip(distances.max(axis=1) ** 2, 1, MOST_LEVERAGE))
    return points[np.argsort(-effects)], float(np.exp(np.minimum(effects, 0)).sum())
