"""The next observation: a t, averaged over the posterior of its parameters."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..._core.types import Floats, Seed
from ..._numerics.distributions import Continuous
from ..._numerics.tabulated import invert
from ..gamma import Gamma
from .joint import pointwise, t_log_height
from .solution import GridNodes, GridPosterior, solve

#: Where less than this much mass is near a point, the grid's own error would show in its density.
_FAR_TAIL = 1e-7


class NextObservation(Continuous):
    def __init__(self, solution: GridPosterior, y: Floats) -> None:
        self._solution, self._y, self._location = solution, y, solution.location

    def logpdf(self, x: Any) -> Any:
        return pointwise(self._logpdf, x)

    def cdf(self, x: Any) -> Any:
        return pointwise(self._cdf, np.asarray(x) - self._location.centre)

    def ppf(self, q: Any) -> Any:
        def cdf(t: Floats) -> Floats:
            return pointwise(self._cdf, self._location.offset(np.sinh(t)))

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

    def _nodes_for(self, offset: float) -> GridNodes:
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


def _shapes(nodes: GridNodes) -> tuple[Floats, Floats]:
    """Each node's weighted height, and its precision / df."""
    heights = nodes.mass * np.exp(t_log_height(nodes.log_precision, nodes.df))
    return heights, np.exp(nodes.log_precision) / nodes.df
