"""The sites as a function of the outer unknowns, so that few points need a fit of their own.

They are fitted at some knots along each axis of a frame, and the changes along the axes are added.
Any sites at all give exact weights. Better ones only give more even weights.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ...._numerics.chunks import AT_ONCE, chunks
from ....graph.node import Array, Values
from ...collapsed import Collapsed
from ...threads import in_threads
from .approximation import Approximation, Sites
from .block import FieldBlock
from .proposal import Copula

#: In the frame's scores: the last knot, and past which a point gets sites of its own.
_LAST, _FAR = 4.4, 6.5
#: Knots lie about so far apart in scores, or in an unknown's own units, which are often logarithms.
_SCORE_STEP, _UNIT_STEP = 2.2, 1.3
#: The most knots to each side, and the most sweeps of expectation propagation at one.
_MOST_KNOTS, SWEEPS = 7, 20
#: The sweeps that it takes as a rule.
USUAL_SWEEPS = 4
#: The fewest pieces that the knots are fitted in, so that two cores share them.
_PIECES = 2


@dataclass(frozen=True)
class SiteModel:
    frame: Copula
    #: For each axis, the scores of its knots, zero among them.
    knots: list[Array]
    #: At the centre, and the change at each knot: the precision, and the slope at the predictors'
    #: mean, and that mean. Where ``is_logged``, the precision falls as a power of some scale.
    terms: tuple[Array, Array, Array]
    is_logged: Array
    centre: Sites
    #: The scores by which expectation propagation moves the peak of Laplace's approximation.
    bias: Array

    @classmethod
    def fitted(cls, density: Collapsed, block: FieldBlock, frame: Copula) -> Self:
        d, approximation = frame.size, block.approximation
        knots = [_knots(frame, k) for k in range(d)]
        scores = np.vstack([np.zeros(d), *(np.outer(x, np.eye(d)[k]) for k, x in enumerate(knots))])
        points = frame.at(scores)
        sites, logs = own_sites(density, block, points, SWEEPS)
        is_lost = ~np.isfinite(logs) | np.isnan(sites.shift).any(axis=(1, 2))
        sites.put(is_lost, sites.rows(slice(1)))
        means = []
        for at in chunks(len(points), approximation.width):
            outer = outer_values(density, approximation, points[at])
            mean = approximation.gaussian(outer, sites.rows(at)).mean
            means.append(approximation.design.predictors(approximation.effects(outer, mean))[:, 0])
        mean = np.concatenate(means)
        mean = np.where(np.isfinite(mean), mean, mean[0])
        slope = sites.shift - (sites.precision * mean[:, None]).sum(axis=2)
        is_logged = (sites.precision > 0).all(axis=0) & (mean.shape[1] == 1)
        precision = np.where(is_logged, np.log(np.abs(sites.precision)), sites.precision)
        a, b, c = (np.concatenate([x[:1], x[1:] - x[0]]) for x in (precision, slope, mean))
        near = ~is_lost & (np.abs(scores).max(axis=1, initial=0) < _LAST / 1.5)
        gaps = np.nan_to_num(logs[near] - density(points[near])) if d else np.zeros(1)
        bias = np.linalg.lstsq(np.c_[np.ones(len(gaps)), scores[near]], gaps)[0][1:]
        return cls(frame, knots, (a, b, c), is_logged, sites.rows(slice(1)), bias)

    @property
    def cost(self) -> float:
        """Operations for one point."""
        return sum(x.size / 8 + 4 * x[0].size for x in self.terms)

    def __call__(self, points: Array) -> tuple[Sites, Array]:
        """With which points are too far out to be served."""
        scores, shares = self.frame.scores(points)[0], [np.ones(len(points))]
        for k, knots in enumerate(self.knots):
            x, at = (self.frame.along(k, each) for each in (scores[:, k], knots))
            shares += [np.interp(x, at, row) for row in np.eye(len(knots))]
        precision, slope, mean = (np.tensordot(np.array(shares).T, x, 1) for x in self.terms)
        np.exp(precision, out=precision, where=self.is_logged)
        shift = slope + (precision * mean[:, None]).sum(axis=2)
        return Sites(precision, shift), (np.abs(scores) > _FAR).any(axis=1)


def _knots(frame: Copula, k: int) -> Array:
    sides = []
    for side in (-1, 1):
        scores = side * np.linspace(0, _LAST)
        moves = frame.along(k, scores)
        length = np.hypot(np.diff(scores) / _SCORE_STEP, np.diff(moves) / _UNIT_STEP).cumsum()
        count = min(int(np.ceil(length[-1])), _MOST_KNOTS)
        sides.append(np.interp(length[-1] * np.arange(1, count + 1) / count, length, scores[1:]))
    return np.r_[sides[0][::-1], 0, sides[1]]


def of_points(density: Collapsed, points: Array) -> Values:
    """A model with a field has no discrete outer unknown."""
    return density.outer(points, np.zeros((len(points), 0)))


def outer_values(density: Collapsed, approximation: Approximation, points: Array) -> Values:
    return approximation.completed(of_points(density, points))


def own_sites(
    density: Collapsed, block: FieldBlock, points: Array, sweeps: int
) -> tuple[Sites, Array]:
    """By Newton's method and then expectation propagation, with the log evidence."""
    most = min(AT_ONCE / block.width, -(-len(points) // _PIECES))
    pieces = (points[at] for at in chunks(len(points), 1, most))
    parts, logs = zip(*in_threads(partial(_fit, density, block, sweeps), pieces), strict=True)
    return Sites(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(logs)


def _fit(density: Collapsed, block: FieldBlock, sweeps: int, points: Array) -> tuple[Sites, Array]:
    approximation = block.approximation
    outer = outer_values(density, approximation, points)
    density.report(
        len(points) * (block.cost + approximation.sweep_cost * min(sweeps, USUAL_SWEEPS))
    )
    return approximation.propagated(outer, block.sites_at(outer, len(points)), sweeps)
