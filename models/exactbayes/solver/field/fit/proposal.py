"""A proposal for a field's scales: a copula, with a skewed marginal for each (Sklar 1959).

The logarithm of a scale has a long tail toward zero and a short one the other way, which no t
distribution follows. The map from uniforms is smooth, which suits Sobol points.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import integrate, interpolate, linalg, optimize, special

from ....graph.bounds import SQUARABLE, TINY
from ....graph.node import Array, Program, by_point
from ....graph.terms import as_log_density
from ...blocks.laws import SinhRule
from ...collapsed import Collapsed
from ...modes.prior import broken_line
from ...modes.search import Mode

#: An independent score is this × sinh(z / this), for a Normal z, which outlasts any exponential.
_BEND = 2.8
#: The correlated scores at which each marginal's quantile is kept, and those at which its slope is
#: fitted. Beyond the last of those the slope stays as it is.
_GRID, _BENDS = np.linspace(-12, 12, 481), np.linspace(-2.4, 2.4, 5)
_SLOPES = np.array([np.interp(_GRID, _BENDS, row) for row in np.eye(len(_BENDS))])
_BASIS = integrate.cumulative_trapezoid(_SLOPES, _GRID, initial=0)
#: Effective draws that count as much as the old proposal: for each unknown, and beside those.
_STEADYING = 4, 12
#: In sds, where each marginal is first scanned, and how finely that is then interpolated.
_SCAN, _FINE = SinhRule(27, 40, 2.5), SinhRule(801, 40, 2.5)
#: A scan is trusted out to this Normal score. Beyond it the tail goes on at its last slope.
#: The tilt is followed out to the second.
_TRUSTED, _SEEN = 4.0, 7.0
#: In sds for each unit of the score. It keeps the map rising at a wall.
_LEAST_SLOPE = 0.01
#: A value that lies more than the root of this many sds out is drawn more often than its mass asks,
#: for the variance's sake. That takes at most the inverse of this of the points.
_TAIL = 6


@dataclass(frozen=True)
class Copula:
    #: For each coordinate, its values at ``_GRID``.
    quantiles: Array
    #: The Cholesky factor of the scores' correlations.
    lower: Array
    #: For each coordinate, some values, and the log of how much more often they are drawn.
    tilts: Array

    @classmethod
    def around(cls, density: Collapsed, mode: Mode) -> Self:
        """Each marginal from a scan of the density, along which the other coordinates follow it."""
        sds = np.linalg.norm(mode.axes, axis=0)
        lower = np.linalg.qr(mode.axes / sds, mode="r").T
        ways = lower @ lower.T * sds
        scans = as_log_density(density(mode.centre + _SCAN.offsets[:, None] * ways[:, None]))
        owners = [(v, j) for v in density.continuous for j in range(v.unknown.size)]
        quantiles, tilts = np.empty((len(sds), len(_GRID))), np.empty((len(sds), 2, _FINE.count))
        for k, (scan, (variable, j)) in enumerate(zip(scans, owners, strict=True)):
            points = mode.centre + _FINE.offsets[:, None] * ways[k]
            given = density.outer(points, np.zeros((len(points), 0)))
            shown = by_point(Program([variable.value])(given)[0], len(points))[:, j]
            scores, tilt = _normal_scores(scan - scan.max(), shown)
            quantiles[k] = mode.centre[k] + sds[k] * _through(scores, _FINE.offsets)
            tilts[k] = points[:, k], tilt
        return cls(quantiles, lower * np.sign(lower.diagonal()), tilts)

    @property
    def size(self) -> int:
        return len(self.lower)

    def at(self, scores: Array) -> Array:
        """The points with some independent scores."""
        points = scores @ self.lower.T
        for y, table in zip(points.T, self.quantiles, strict=True):
            y[:] = broken_line(y, _GRID, table)[0]
        return points

    def along(self, k: int, scores: Array) -> Array:
        """The k-th coordinate, where only its own independent score moves."""
        return broken_line(self.lower[k, k] * scores, _GRID, self.quantiles[k])[0]

    def scores(self, points: Array) -> tuple[Array, Array]:
        """The independent scores, and the log Jacobian of the map to them."""
        y, slopes = np.empty((2, *points.T.shape))
        for k, table in enumerate(self.quantiles):
            y[k], slopes[k] = broken_line(points[:, k], table, _GRID)
        scores = linalg.solve_triangular(self.lower, y, lower=True, check_finite=False).T
        return scores, np.log(slopes).sum(axis=0) - np.log(self.lower.diagonal()).sum()

    def draw(self, uniforms: Array) -> tuple[Array, Array]:
        points = self.at(_BEND * np.sinh(special.ndtri(uniforms) / _BEND))
        return points, self.log_density(points)

    def log_density(self, points: Array) -> Array:
        scores, log_jacobian = self.scores(points)
        return _log_kernel(scores) - self.size * np.log(2 * np.pi) / 2 + log_jacobian

    def log_tilt(self, points: Array) -> Array:
        """How much more often some points are meant to be drawn than their mass asks."""
        pairs = zip(points.T, self.tilts, strict=True)
        return sum((np.interp(x, *table) for x, table in pairs), np.zeros(len(points)))

    @staticmethod
    def normal_ratio(scores: Array) -> Array:
        """The tilted weights that some scores would have if the fit were perfect."""
        return np.exp(np.vecdot(scores, scores) / -2 - _log_kernel(scores))

    def moved(self, scores: Array) -> "Copula":
        """With its centre at some scores."""
        start, end = self.at(np.array([0 * scores, scores]))
        move = (end - start)[:, None]
        tilts = self.tilts + move[:, None] * [[1], [0]]
        return replace(self, quantiles=self.quantiles + move, tilts=tilts)

    def fitted(self, points: Array, log_weights: Array) -> "Copula":
        """To weighted draws. Each coordinate's old score is regressed on its new one."""
        points, log_weights = (x[np.isfinite(log_weights)] for x in (points, log_weights))
        # Truncated, so that one point cannot take the whole fit (Ionides 2008).
        weights = np.minimum(
            special.softmax(log_weights + self.log_tilt(points)), len(points) ** -0.5
        )
        weights /= weights.sum()
        old = (_STEADYING[0] * self.size + _STEADYING[1]) * (weights @ weights)
        old /= 1 + old
        scores, tables, roots = self.scores(points)[0] @ self.lower.T, [], np.sqrt(weights)
        for y, table in zip(scores.T, self.quantiles, strict=True):
            x, order = y.copy(), np.argsort(y)
            below = weights[order].cumsum() - weights[order] / 2
            y[order] = special.ndtri(below.clip(0, 1)).clip(_GRID[0], _GRID[-1])
            basis = np.column_stack([np.interp(y, _GRID, row) for row in _BASIS])
            centre, level = weights @ basis, weights @ x
            slopes = optimize.nnls((basis - centre) * roots[:, None], (x - level) * roots)[0]
            # Few draws lie in the tails, which therefore stay, or change as their neighbours do.
            inner = slopes[[1, -2]]
            slopes[[0, -1]] = slopes[[0, -1]].clip(np.minimum(inner, 1), np.maximum(inner, 1))
            moved = old * _GRID + (1 - old) * (level + slopes @ (_BASIS - centre[:, None]))
            tables.append(broken_line(moved, _GRID, table)[0])
        spread = (1 - old) * (weights * scores.T) @ scores + old * self.lower @ self.lower.T
        lower = np.linalg.cholesky(spread) / np.sqrt(spread.diagonal())[:, None]
        return replace(self, quantiles=np.array(tables), lower=lower)


def _log_kernel(scores: Array) -> Array:
    z = _BEND * np.arcsinh(scores / _BEND)
    return (z**2 + np.log1p((scores / _BEND) ** 2)).sum(axis=1) / -2


def _normal_scores(scan: Array, values: Array) -> tuple[Array, Array]:
    """At the fine steps of a scan, given the variable's values there, and the tilt within them."""
    # The root of the fall is straight for a Normal, and has no spike to overshoot.
    roots = np.sqrt(-np.maximum(scan, np.log(TINY))) * np.sign(
        _SCAN.offsets - _SCAN.offsets[scan.argmax()]
    )
    logs = -(interpolate.pchip_interpolate(_SCAN.offsets, roots, _FINE.offsets) ** 2)
    masses = special.softmax(logs + np.log(_FINE.widths))
    first, last = np.flatnonzero(masses > special.ndtr(-_SEEN))[[0, -1]]
    values = np.nan_to_num(values[np.arange(len(values)).clip(first, last)])
    squares = (values - masses @ values).clip(-SQUARABLE, SQUARABLE) ** 2
    tilt = np.fmax(squares / (_TAIL * masses @ squares), 1)
    masses *= tilt / (masses @ tilt)
    return special.ndtri((masses.cumsum() - masses / 2).clip(0, 1)), np.log(tilt)


def _through(scores: Array, x: Array) -> Array:
    """The values at ``_GRID``, along a line through those that are trusted."""
    knots = np.linspace(-_TRUSTED, _TRUSTED, 17)
    known = np.interp(knots, scores.clip(_GRID[0], _GRID[-1]), x) + _LEAST_SLOPE * knots
    curve = interpolate.PchipInterpolator(knots, known)
    near = _GRID.clip(-_TRUSTED, _TRUSTED)
    ends = np.diff(known)[[0, -1]] / (knots[1] - knots[0])
    return curve(near) + (_GRID - near) * ends[(_GRID > 0) * 1]
