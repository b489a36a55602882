"""The posterior of each observation's latent weight."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from ..._core.docstrings import scipy_docstrings
from ..._core.types import Floats, Seed
from ..._numerics.distributions import Continuous
from ..._numerics.tabulated import invert
from .joint import pointwise
from .solution import GridPosterior

_DEGREE = 20


@scipy_docstrings
class StudentTWeights(Continuous):
    """The posterior of each observation's weight in a Student-t model.

    It is ``marginals()["weight"]`` of a ``StudentTPosterior``, and its methods answer for each
    observation. Given the other unknowns, weight ~ Gamma((df + 1)/2, (df + precision × (y −
    mu)²)/2).

    Examples
    --------
    >>> import exactbayes as eb
    >>> prior = eb.StudentT(df=4, base=eb.NormalMean(mean=0, sd=10, noise_sd=1))
    >>> prior.update([0.9, 1.0, 1.1, 30]).marginals()["weight"].mean().round(2)
    array([1.16, 1.17, 1.17, 0.01])
    """

    def __init__(self, solution: GridPosterior, y: Floats) -> None:
        self._nodes, self._offsets = solution.nodes, y - solution.location.centre
        self._shape = (self._nodes.df + 1) / 2
        self._precision = np.exp(self._nodes.log_precision)

    def pdf(self, x: Any) -> Any:
        return pointwise(self._pdf, x, self._offsets)

    def cdf(self, x: Any) -> Any:
        return pointwise(self._cdf, x, self._offsets)

    def ppf(self, q: Any) -> Any:
        def cdf(t: Floats, offsets: Floats, means: Floats) -> Floats:
            return pointwise(self._cdf, means * np.exp(np.sinh(t)), offsets)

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
        with np.errstate(over="ignore"):  # a wild value's weight underflows to zero
            return (self._nodes.df[chosen] + self._precision[chosen] * squares) / 2

    def _moment(self, factors: Floats, order: int) -> Floats:
        distinct, where = np.unique(self._offsets, return_inverse=True)

        def log_moment(offset: float) -> float:
            return float(np.log(factors @ (1 / self._rate(offset)) ** order))

        with np.errstate(divide="ignore", invalid="ignore"):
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


def _interpolated(function: Callable[[float], float], points: Floats) -> Floats:
    """A smooth, costly function at many sorted points, from polynomials through a few."""
    if len(points) <= 3 * _DEGREE:
        return pointwise(function, points)
    series = Chebyshev.interpolate(partial(pointwise, function), _DEGREE, points[[0, -1]])
    if np.abs(series.coef[-3:]).max() < 1e-10:
        return series(points)
    return np.concatenate([_interpolated(function, half) for half in np.array_split(points, 2)])
