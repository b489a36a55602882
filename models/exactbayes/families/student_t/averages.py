"""What is averaged over the Student-t posterior: the next observation, and each latent weight."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from ..._types import Floats, Seed
from ..gamma import Gamma
from ..tabulated import Continuous, invert
from .joint import t_log_height
from .solution import Nodes, Solution, solve

#: Where less than this much mass is near a point, the grid's own error would show in its density.
_FAR_TAIL = 1e-7
_DEGREE = 20


class NextObservation(Continuous):
    def __init__(self, solution: Solution, y: Floats) -> None:
        self._solution, self._y, self._location = solution, y, solution.location

    def logpdf(self, x: Any) -> Any:
        return _each(self._logpdf, x)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        return _each(self._cdf, np.asarray(x) - self._location.centre)

    def ppf(self, q: Any) -> Any:
        def cdf(t: Floats) -> Floats:
            return _each(self._cdf, self._location.offset(np.sinh(t)))

        t = invert(cdf, q, (-6.0, 6.0))  # stretched twice, which reaches 1e87 widths
        return (self._location.centre + self._location.offset(np.sinh(t)))[()]

    def mean(self) -> Any:
        marginals, df = self._solution.marginals, self._solution.joint.df
        if isinstance(df, Gamma) or df <= 1 or self._solution.tails["sigma"].index <= 1:
            return np.nan
        return marginals["mu"].mean() if "mu" in marginals else self._location.centre

    def var(self) -> Any:
        marginals, df = self._solution.marginals, self._solution.joint.df
        if isinstance(df, Gamma) or df <= 2:
            return np.inf
        if "sigma" in marginals:
            square = marginals["sigma"].var() + np.nan_to_num(marginals["sigma"].mean() ** 2)
        else:
            square = np.exp(-self._solution.nodes.log_precision[0])
        return square * df / (df - 2) + (marginals["mu"].var() if "mu" in marginals else 0)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        rng, nodes = np.random.default_rng(random_state), self._solution.nodes
        drawn = rng.choice(len(nodes.mass), size, p=nodes.mass)
        noise = rng.standard_t(nodes.df[drawn]) * np.exp(-nodes.log_precision[drawn] / 2)
        return self._location.centre + (nodes.offset[drawn] + noise)

    def __repr__(self) -> str:
        return f"Student-t after {len(self._y)} observations"

    def _logpdf(self, x: float) -> float:
        if np.isinf(x):
            return -np.inf
        solution, offset = self._solution, x - self._location.centre
        nodes = self._nodes_for(offset)
        heights, ratio = self._shapes if nodes is solution.nodes else _shapes(nodes)
        with np.errstate(over="ignore"):
            misfit = np.log1p(ratio * (offset - nodes.offset) ** 2)
        density = heights @ np.exp(-(nodes.df + 1) / 2 * misfit)
        if density * np.hypot(offset, self._location.width) > _FAR_TAIL:
            return float(np.log(density))
        # The scales that explain such a point lie off this grid: take a ratio of two evidences.
        with_x = solve(solution.joint.base, solution.joint.df, np.append(self._y, x))
        return with_x.grid.log_integral - solution.grid.log_integral

    def _cdf(self, offset: float) -> float:
        if np.isinf(offset):
            return float(offset > 0)
        nodes = self._nodes_for(offset)
        scores = (offset - nodes.offset) * np.exp(nodes.log_precision / 2)
        return min(float(nodes.mass @ special.stdtr(nodes.df, scores)), 1.0)

    def _nodes_for(self, offset: float) -> Nodes:
        """After few data, mu's nodes may be too far apart for a t around this point."""
        axis, t = self._solution.grid.axes[0], np.arcsinh(offset / self._location.width)
        panel = np.searchsorted(axis.edges, t) - 1
        if not 0 <= panel < len(axis.edges) - 1:
            return self._solution.nodes
        ends = self._location.offset(axis.edges[panel : panel + 2])
        nodes, reach = self._solution.nodes, self._reach
        inside = slice(*np.searchsorted(nodes.offset, ends))
        sharp = reach[inside] < np.ptp(ends) / 4
        if nodes.mass[inside] @ sharp < 1e-9:
            return nodes
        finest = reach[inside].min()
        steps = finest * 3.0 ** np.arange(np.log(3 * np.ptp(ends) / finest) / np.log(3))
        edges = np.arcsinh((offset + np.append(-steps, steps)) / self._location.width)
        return self._solution.nodes_with(edges)

    @cached_property
    def _reach(self) -> Floats:
        """The distance over which each node's t changes."""
        nodes = self._solution.nodes
        return np.exp(-nodes.log_precision / 2) * np.sqrt(np.minimum(nodes.df, 4))

    @cached_property
    def _shapes(self) -> tuple[Floats, Floats]:
        return _shapes(self._solution.nodes)


class Weights(Continuous):
    """Elementwise. Given the rest, weight ~ Gamma((df + 1)/2, (df + precision × (y − mu)²)/2)."""

    def __init__(self, solution: Solution, y: Floats) -> None:
        self._nodes, self._offsets = solution.nodes, y - solution.location.centre
        self._shape = (self._nodes.df + 1) / 2
        self._precision = np.exp(self._nodes.log_precision)

    def pdf(self, x: Any) -> Any:
        return _each(self._pdf, x, self._offsets)

    def cdf(self, x: Any) -> Any:
        return _each(self._cdf, x, self._offsets)

    def ppf(self, q: Any) -> Any:
        def cdf(t: Floats, offsets: Floats, means: Floats) -> Floats:
            return _each(self._cdf, means * np.exp(np.sinh(t)), offsets)

        means = self.mean()
        return means * np.exp(np.sinh(invert(cdf, q, (-6.0, 5.0), self._offsets, means)))

    def mean(self) -> Any:
        return self._moment(self._nodes.mass * self._shape, 1)

    def var(self) -> Any:
        factors = self._nodes.mass * self._shape * (self._shape + 1)
        return self._moment(factors, 2) - self.mean() ** 2

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        rng, nodes = np.random.default_rng(random_state), self._nodes
        drawn = rng.choice(
            len(nodes.mass), len(self._offsets) if size is None else size, p=nodes.mass
        )
        return rng.gamma(self._shape[drawn], 1 / self._rate(self._offsets, drawn))

    def __repr__(self) -> str:
        return f"the weights of {len(self._offsets)} observations"

    def _rate(self, offset: Any, chosen: Any = ...) -> Floats:
        squares = (offset - self._nodes.offset[chosen]) ** 2
        return (self._nodes.df[chosen] + self._precision[chosen] * squares) / 2

    def _moment(self, factors: Floats, order: int) -> Floats:
        distinct, where = np.unique(self._offsets, return_inverse=True)

        def log_moment(offset: float) -> float:
            return float(np.log(factors @ (1 / self._rate(offset)) ** order))

        return np.exp(_interpolated(log_moment, distinct))[where]

    def _pdf(self, x: float, offset: float) -> float:
        if x <= 0 or x == np.inf:
            return 0.0
        scaled = x * self._rate(offset)
        log_terms = self._shape * np.log(scaled) - scaled - special.gammaln(self._shape)
        return float(self._nodes.mass @ np.exp(log_terms) / x)

    def _cdf(self, x: float, offset: float) -> float:
        below = special.gammainc(self._shape, max(x, 0) * self._rate(offset))
        return min(float(self._nodes.mass @ below), 1.0)


def _shapes(nodes: Nodes) -> tuple[Floats, Floats]:
    """Each node's weighted height, and its precision / df."""
    heights = nodes.mass * np.exp(t_log_height(nodes.log_precision, nodes.df))
    return heights, np.exp(nodes.log_precision) / nodes.df


def _interpolated(function: Callable[[float], float], points: Floats) -> Floats:
    """A smooth, costly function at many sorted points, from polynomials through a few."""
    if len(points) <= 3 * _DEGREE:
        return _each(function, points)
    series = Chebyshev.interpolate(partial(_each, function), _DEGREE, points[[0, -1]])
    if np.abs(series.coef[-3:]).max() < 1e-10:
        return series(points)
    return np.concatenate([_interpolated(function, half) for half in np.array_split(points, 2)])


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    """One distinct point at a time, so that memory stays that of the nodes."""
    function = cache(function)
    points = np.broadcast(*(np.asarray(array, dtype=float) for array in arrays))
    return np.reshape([function(*point) for point in points], points.shape).astype(float)[()]
