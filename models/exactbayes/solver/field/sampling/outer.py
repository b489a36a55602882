"""A control variate for the outer unknowns, whose every point costs a Gaussian and its draws.

Their weights are a smooth function of the point, plus a little noise. So a polynomial is fitted to
them, and integrated on many more points, which cost next to nothing. The real points are then left
with only what the fit misses.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy import special

from ....graph.node import Array
from ..fit.proposal import Copula

#: The highest degree of the fit, its most terms, and the fewest effective points for each.
_MOST_DEGREE, _MOST_TERMS, _POINTS_A_TERM = 6, 90, 20
#: Scores are drawn in beyond about this, so that no polynomial runs away.
_SQUEEZE = 3
#: Relative to the largest, a singular value that is only rounding.
_SINGULAR = 1e-12


@dataclass(frozen=True)
class ControlledPoints:
    """By replicate and point. Any expectation is Σ (weight − control) f over their sum."""

    points: Array
    weights: Array
    controls: Array

    @classmethod
    def of(cls, points: Array, weights: Array, cheap: Array, frame: Copula) -> Self:
        """``cheap`` are further points from the same proposal, for each replicate.

        Each replicate's fit is to the others, so it does not depend on the weights that it serves.
        """
        d, count = frame.size, points.shape[1]
        room = min(weights.sum() ** 2 / (weights**2).sum() / _POINTS_A_TERM, _MOST_TERMS)
        degree = max(k for k in range(_MOST_DEGREE + 1) if not k or special.comb(d + k, k) <= room)
        designs = [_terms(frame, at, degree) for at in points]
        tilts = np.exp([frame.log_tilt(at) for at in points])
        squares = np.array([x @ x.T for x in designs])
        products = np.array([x @ w for x, w in zip(designs, weights * tilts, strict=True)])
        controls = []
        for k, design in enumerate(designs):
            others = squares.sum(axis=0) - squares[k], products.sum(axis=0) - products[k]
            fit = np.linalg.lstsq(*others, rcond=_SINGULAR)[0]
            further = fit @ _terms(frame, cheap[k], degree) * count / cheap.shape[1]
            controls.append(
                np.r_[fit @ design / tilts[k], -further / np.exp(frame.log_tilt(cheap[k]))]
            )
        padded = np.hstack([weights, np.zeros(cheap.shape[:2])])
        return cls(np.hstack([points, cheap]), padded, np.array(controls))


def _terms(frame: Copula, points: Array, degree: int) -> Array:
    """Monomials in the scores, times the weight that a perfect proposal would leave."""
    scores = frame.scores(points)[0]
    squeezed = np.tanh(scores.T / _SQUEEZE)
    terms: dict[tuple[int, ...], Array] = {(): frame.normal_ratio(scores)}
    for order in range(1, degree + 1):
        for power in combinations_with_replacement(range(frame.size), order):
            terms[power] = terms[power[:-1]] * squeezed[power[-1]]
    return np.array(list(terms.values()))
