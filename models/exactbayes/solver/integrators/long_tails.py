"""Extends a proposal along the thin, bent tails that hold little mass and much of a variance.

This is incremental mixture importance sampling (Raftery and Bao 2010): each round adds a component
at the draw that is covered worst. Draws of all the rounds are weighted together (Cornuet et al.
2012), and wider copies of the components guard what none has met yet (Hesterberg 1995).
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ...graph.node import Array
from ...graph.terms import as_log_density
from ..collapsed import Collapsed
from .importance import EM_COST, StudentTMixture, point_cost
from .integral import Monitor, power_of_two, sobol, sobol_points

#: These decide only the efficiency. They did best on a hidden Markov model and a mixed model.
#: The rounds, the range of the draws in each, and the share of the budget that each may take.
_ROUNDS, _ROUND_POINTS, _ROUND_SHARE = 6, (2**9, 2**12), 1 / 40
#: The most degrees of freedom, and the weight with which a new component starts.
_MOST_DF, _NEW_WEIGHT = 12, 0.03
#: How many times wider the copies are, and their weight: during the fit, and in the result.
_WIDER, _EXPLORING, _GUARDING = 2, 1 / 2, 1 / 4
#: In sds. Between these, a draw counts by its squared distance, as it does in a variance.
_DISTANCES = (2, 30)
#: The steps of EM in a round, and its draws for each of the round's.
_EM_STEPS, _EM_DRAWS = 5, 2


def cost(density: Collapsed, budget: float) -> float:
    return _ROUNDS * _round_points(density, budget) * point_cost(density)


def _round_points(density: Collapsed, budget: float) -> int:
    return power_of_two(_ROUND_SHARE * budget / density.cost, *_ROUND_POINTS)


def extended(
    density: Collapsed, mixture: StudentTMixture, budget: float, rng: np.random.Generator
) -> StudentTMixture:
    count, mixture = _round_points(density, budget), replace(mixture, df=min(mixture.df, _MOST_DF))
    points, logps, drawn_from = np.zeros((0, density.dimension)), np.zeros(0), np.zeros(0)
    used: list[StudentTMixture] = []
    for _ in range(_ROUNDS):
        used.append(_with_wider(mixture, _EXPLORING))
        fresh = used[-1].draw(sobol_points(sobol(mixture.size, rng), count))[0]
        drawn_from = np.r_[
            np.logaddexp(drawn_from, used[-1].log_density(points)),
            special.logsumexp([each.log_density(fresh) for each in used], axis=0),
        ]
        points, logps = np.vstack([points, fresh]), np.r_[logps, as_log_density(density(fresh))]
        if not np.isfinite(logps).any():
            continue
        monitor = Monitor(density, points, special.softmax(logps - drawn_from))
        wanted = logps + 2 * np.log(monitor.distances(points).clip(*_DISTANCES))
        worst = points[np.argmax(2 * wanted - drawn_from - mixture.log_density(points))]
        mixture = _with_component(mixture, worst)
        # Draws are taken by the root of their weight, so that the light ones in a tail are seen.
        roots = special.softmax((wanted - drawn_from) / 2)
        evenly = (np.arange(_EM_DRAWS * count) + 0.5) / (_EM_DRAWS * count)
        rows = np.searchsorted(roots.cumsum()[:-1], evenly)
        for _ in range(_EM_STEPS):
            mixture = mixture.fitted(points[rows], roots[rows] / roots[rows].sum())
        density.report(_EM_STEPS * len(mixture.frames) * points[rows].size * EM_COST)
    return _with_wider(mixture, _GUARDING)


def _with_component(mixture: StudentTMixture, centre: Array) -> StudentTMixture:
    """It has the shape of the component that is nearest."""
    nearest = max(mixture.frames, key=lambda frame: frame.log_student(centre, mixture.df))
    weights = np.r_[(1 - _NEW_WEIGHT) * mixture.weights, _NEW_WEIGHT]
    return StudentTMixture([*mixture.frames, replace(nearest, centre=centre)], weights, mixture.df)


def _with_wider(mixture: StudentTMixture, share: float) -> StudentTMixture:
    copies = [replace(frame, axes=_WIDER * frame.axes) for frame in mixture.frames]
    weights = np.r_[(1 - share) * mixture.weights, np.full(len(copies), share / len(copies))]
    return StudentTMixture(mixture.frames + copies, weights, mixture.df)
