"""One interface to distributions of one variable: that of SciPy's frozen ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._core.docstrings import scipy_docstrings
from .._core.types import Distribution, Floats, Seed
from .special import log_or_minus_inf


@scipy_docstrings
class Marginal(Protocol):
    """The distribution of one continuous unknown, as ``marginals()`` gives it.

    It has the methods of a frozen SciPy distribution, and often is one. For a vector, they answer
    for each element. Use this name in type annotations.

    Examples
    --------
    >>> import exactbayes as eb
    >>> posterior = eb.NormalMean(mean=0, sd=2, noise_sd=2).update([3, 4, 5])
    >>> mu: eb.Marginal = posterior.marginals()["mu"]
    >>> print(mu.mean(), mu.std(), mu.sf(4).round(3))
    3.0 1.0 0.159
    """

    def pdf(self, x: Any) -> Any: ...
    def logpdf(self, x: Any) -> Any: ...
    def cdf(self, x: Any) -> Any: ...
    def sf(self, x: Any) -> Any: ...
    def ppf(self, q: Any) -> Any: ...
    def isf(self, q: Any) -> Any: ...
    def interval(self, confidence: float) -> tuple[Any, Any]: ...
    def support(self) -> tuple[Any, Any]: ...
    def median(self) -> Any: ...
    def mean(self) -> Any: ...
    def var(self) -> Any: ...
    def std(self) -> Any: ...
    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any: ...


@scipy_docstrings
class Univariate(ABC):
    """SciPy's methods that follow from a distribution function, its inverse and two moments.

    A subclass overrides those that it can give with more digits, such as ``sf`` in a far tail.
    """

    @abstractmethod
    def cdf(self, x: Any) -> Any: ...

    @abstractmethod
    def ppf(self, q: Any) -> Any: ...

    @abstractmethod
    def mean(self) -> Any: ...

    @abstractmethod
    def var(self) -> Any: ...

    def sf(self, x: Any) -> Any:
        return 1 - self.cdf(x)

    def logcdf(self, x: Any) -> Any:
        return log_or_minus_inf(self.cdf(x))

    def logsf(self, x: Any) -> Any:
        return log_or_minus_inf(self.sf(x))

    def isf(self, q: Any) -> Any:
        return self.ppf(1 - np.asarray(q))

    def median(self) -> Any:
        return self.ppf(0.5)

    def std(self) -> Any:
        return self.var() ** 0.5

    def interval(self, confidence: Any) -> tuple[Any, Any]:
        mass = np.asarray(confidence, dtype=float)
        if not ((mass >= 0) & (mass <= 1)).all():
            raise ValueError(f"confidence must lie between 0 and 1, got {confidence}.")
        return self.ppf((1 - mass) / 2), self.isf((1 - mass) / 2)

    def support(self) -> tuple[Any, Any]:
        return self.ppf(0.0), self.ppf(1.0)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        return self.ppf(np.random.default_rng(random_state).random(size))


@scipy_docstrings
class Continuous(Univariate):
    """A subclass supplies ``pdf`` or ``logpdf``."""

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def logpdf(self, x: Any) -> Any:
        return log_or_minus_inf(self.pdf(x))


@scipy_docstrings
class Discrete(Univariate):
    @abstractmethod
    def pmf(self, x: Any) -> Any: ...

    def logpmf(self, x: Any) -> Any:
        return log_or_minus_inf(self.pmf(x))


def as_frozen(distribution: Any) -> Distribution:
    """SciPy's newer objects, such as ``stats.Normal()``, adapted. Anything else as it is.

    >>> from scipy import stats
    >>> print(as_frozen(stats.Binomial(n=4, p=0.5)).ppf(0.5), as_frozen(stats.Normal()).std())
    2.0 1.0
    """
    # SciPy exports no base class for them.
    if isinstance(distribution, type) or not hasattr(distribution, "iccdf"):
        return distribution
    discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(distribution).__mro__)
    return (_AdaptedDiscrete if discrete else _AdaptedContinuous)(distribution)


def is_discrete(distribution: Any) -> bool:
    return hasattr(as_frozen(distribution), "pmf")


@dataclass(frozen=True, repr=False)
class _Adapted(Univariate):
    """The newer objects have both ``pdf`` and ``pmf``, and other names for most of the rest."""

    original: Any

    def cdf(self, x: Any) -> Any:
        return self.original.cdf(x)

    def sf(self, x: Any) -> Any:
        return self.original.ccdf(x)

    def ppf(self, q: Any) -> Any:
        return self.original.icdf(q)

    def isf(self, q: Any) -> Any:
        return self.original.iccdf(q)

    def support(self) -> tuple[Any, Any]:
        return self.original.support()

    def mean(self) -> Any:
        return self.original.mean()

    def var(self) -> Any:
        return self.original.variance()

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        # Their shape leaves out the parameters' own axes, which a frozen size includes.
        shape = () if size is None else tuple(np.atleast_1d(size).tolist())
        leading = shape[: len(shape) - np.ndim(self.support()[0])]
        return self.original.sample(leading, rng=np.random.default_rng(random_state))

    def __repr__(self) -> str:
        return str(self.original)


class _AdaptedContinuous(_Adapted):
    def pdf(self, x: Any) -> Any:
        return self.original.pdf(x)

    def logpdf(self, x: Any) -> Any:
        return self.original.logpdf(x)


class _AdaptedDiscrete(_Adapted):
    def cdf(self, x: Any) -> Any:
        return super().cdf(np.floor(x))  # between whole numbers, some of them interpolate

    def sf(self, x: Any) -> Any:
        return super().sf(np.floor(x))

    def pmf(self, x: Any) -> Any:
        return self.original.pmf(x)

    def logpmf(self, x: Any) -> Any:
        return self.original.logpmf(x)


class Empirical(Continuous):
    """The draws run along the first axis. With a second, all is elementwise."""

    def __init__(self, draws: Floats) -> None:
        self._sorted = np.sort(draws, axis=0)
        self._shares = np.linspace(0, 1, len(draws))

    def pdf(self, x: Any) -> Any:
        """The share of the draws in a box around x, as wide as a histogram's bin would be."""
        half = (self.ppf(0.75) - self.ppf(0.25)) / len(self._sorted) ** (1 / 3)
        return (self.cdf(np.asarray(x) + half) - self.cdf(np.asarray(x) - half)) / (2 * half)

    def cdf(self, x: Any) -> Any:
        return self._each(x, lambda x, draws: np.interp(x, draws, self._shares))

    def ppf(self, q: Any) -> Any:
        return self._each(q, lambda q, draws: np.interp(q, self._shares, draws, np.nan, np.nan))

    def mean(self) -> Any:
        return self._sorted.mean(axis=0)

    def var(self) -> Any:
        return self._sorted.var(axis=0)

    def __repr__(self) -> str:
        return f"Empirical({len(self._sorted)} draws)"

    def _each(self, values: Any, function: Any) -> Any:
        return np.vectorize(function, signature="(),(n)->()", otypes=[float])(
            values, self._sorted.T
        )[()]
