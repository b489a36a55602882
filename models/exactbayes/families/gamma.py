"""The Gamma distribution: as a hyperprior, and as the law of a precision."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from .._arguments import positive
from .._types import Distribution, Floats
from .._value import Value

#: Half the draws of a Gamma with shape 1e-3 are too small for a double. They become this, whose
#: reciprocal can still be squared.
SMALLEST_DRAW = 1e-150


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Gamma(Value):
    """A Gamma prior, with mean ``shape / rate``, in place of a number that is unknown.

    >>> import exactbayes as eb
    >>> eb.Gamma(shape=2, rate=0.1)
    Gamma(shape=2, rate=0.1)
    """

    shape: float
    rate: float

    def __post_init__(self) -> None:
        self._set(shape=positive("shape", self.shape), rate=positive("rate", self.rate))


def positive_or_gamma(name: str, value: Any) -> float | Gamma:
    return value if isinstance(value, Gamma) else positive(name, value)


def gamma(shape: Any, rate: Any) -> Distribution:
    return stats.gamma(shape, scale=1 / rate)


def draw_gamma(shape: Any, rate: Any, size: tuple[int, ...], rng: np.random.Generator) -> Any:
    return np.maximum(rng.standard_gamma(shape, size), SMALLEST_DRAW) / rate


def gamma_log_normaliser(shape: Any, rate: Any) -> Any:
    return special.gammaln(shape) - shape * np.log(rate)


def precision_marginals(shape: Any, rate: Any) -> dict[str, Distribution]:
    return {"precision": gamma(shape, rate), "sigma": _inverse_root(shape, scale=np.sqrt(rate))}


def normal_logpdf(y: Any, mean: Any, precision: Any) -> Floats:
    return 0.5 * (np.log(precision / (2 * np.pi)) - precision * (y - mean) ** 2)


class _InverseRoot(stats.rv_continuous):  # type: ignore[misc]
    """The law of 1/√λ for λ ~ Gamma(a, 1). SciPy's gengamma reports moments that do not exist."""

    def _logpdf(self, x: Floats, a: Floats) -> Floats:
        return np.log(2) - special.gammaln(a) - (2 * a + 1) * np.log(x) - x**-2.0

    def _pdf(self, x: Floats, a: Floats) -> Floats:
        return np.exp(self._logpdf(x, a))

    def _cdf(self, x: Floats, a: Floats) -> Floats:
        return special.gammaincc(a, x**-2.0)

    def _sf(self, x: Floats, a: Floats) -> Floats:
        return special.gammainc(a, x**-2.0)

    def _ppf(self, q: Floats, a: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return special.gammainccinv(a, q) ** -0.5

    def _munp(self, n: int, a: Floats) -> Floats:
        return np.where(a > n / 2, special.poch(a, -n / 2), np.inf)

    def _stats(self, a: Floats) -> tuple[Floats, Floats, None, None]:
        mean = self._munp(1, a)
        with np.errstate(invalid="ignore"):
            variance = np.where(a > 1, self._munp(2, a) - mean**2, np.inf)
        # That difference loses its digits for a large shape, where this series is exact.
        return mean, np.where(a > 1e4, (1 + 15 / (8 * a)) / (4 * a**2), variance), None, None

    def _support_mask(self, x: Floats, *args: Any) -> Any:
        return x > 0


_inverse_root = _InverseRoot(a=0, name="inverse_root_gamma")
