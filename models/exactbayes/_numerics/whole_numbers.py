"""A distribution on consecutive whole numbers, from a table of its probabilities."""

from typing import Any, Self

import numpy as np
from scipy import stats

from .._core.types import Distribution, Floats
from .shares import sum_of_later


def tabulated(probabilities: Floats, first: int = 0, name: str = "tabulated") -> Distribution:
    """A frozen SciPy distribution on ``first``, ``first + 1``, ..."""
    return _TabulatedCounts(probabilities / probabilities.sum(), first, name)()


class _TabulatedCounts(stats.rv_discrete):  # type: ignore[misc]
    """SciPy's own ``rv_discrete(values=...)`` compares every point with every value."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        return object.__new__(cls)

    def __init__(self, probabilities: Floats, first: int, name: str) -> None:
        self.xk, self.pk = first + np.arange(len(probabilities)), probabilities
        super().__init__(a=first, b=int(self.xk[-1]), name=name)

    def _updated_ctor_param(self) -> dict[str, Any]:
        return {"probabilities": self.pk, "first": self.a, "name": self.name}

    def _pmf(self, k: Floats) -> Floats:
        return self._look_up(self.pk, k)

    def _cdf(self, k: Floats) -> Floats:
        return self._look_up(np.cumsum(self.pk), k)

    def _sf(self, k: Floats) -> Floats:
        return self._look_up(sum_of_later(self.pk), k)

    def _ppf(self, q: Floats) -> Any:
        cumulative = np.cumsum(self.pk)
        return self.xk[np.searchsorted(cumulative / cumulative[-1], q)]

    def _stats(self) -> tuple[float, float, None, None]:
        mean = float(self.pk @ self.xk)
        return mean, float(self.pk @ (self.xk - mean) ** 2), None, None

    def _munp(self, n: int) -> float:
        return float(self.pk @ self.xk.astype(float) ** n)

    def _look_up(self, table: Floats, k: Floats) -> Floats:
        return table[(np.floor(k) - self.a).astype(int)]
