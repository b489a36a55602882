"""The partitions of a mixture of finite mixtures (Miller and Harrison, 2018).

K components with Dirichlet(γ, ..., γ) weights are a restaurant with α = Kγ and the discount −γ.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._types import Distribution, Floats, Ints, Unknowns
from .._value import show
from ..families.whole_numbers import tabulated
from .partitions import PartitionLaw, log_rising

MOST_COMPONENTS = 10_000
_COMPONENTS = np.arange(1, MOST_COMPONENTS + 1)


def read_components(components: Distribution) -> Distribution:
    """Check a prior on the number of components, and freeze it if it takes no parameters."""
    if getattr(components, "numargs", None) == 0:
        components = components()
    if not hasattr(components, "logpmf") or not hasattr(components, "dist"):
        raise TypeError(
            "components must be a frozen discrete SciPy distribution on 1, 2, ..., such as "
            f"scipy.stats.geom(0.1); got {components!r}."
        )
    if np.ndim(components.pmf(1)) > 0 or np.isnan(components.pmf(1)):
        raise ValueError(f"components has invalid parameters: {show(components)}.")
    if (none := components.cdf(0)) > 0:
        raise ValueError(
            f"components must start at 1, but {show(components)} gives 0 or fewer the probability "
            f"{none:.3g}. Shift it with loc=."
        )
    if (missing := 1 - components.pmf(_COMPONENTS).sum()) > 1e-6:
        raise ValueError(
            f"components must lie on the whole numbers up to the limit of {MOST_COMPONENTS:,}, but "
            f"{show(components)} has the probability {missing:.3g} elsewhere. Use a lighter tail."
        )
    return components


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FiniteMixture(PartitionLaw):
    components: Distribution

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Unknowns, Ints]:
        count = int(rng.choice(_COMPONENTS, p=np.exp(_log_prior(self))))
        weights = rng.dirichlet(np.full(count, -self.discount))
        return {"n_components": count}, pd.factorize(rng.choice(count, n, p=weights))[0]

    def concentration_of(self, unknowns: Unknowns) -> Any:
        return -self.discount * unknowns["n_components"]

    def draw_given(self, n: int, k: Ints, rng: np.random.Generator) -> Unknowns:
        counts, drawn = np.unique(k), np.empty_like(k)
        for count, log_terms in zip(counts, self._log_terms(n, counts), strict=True):
            chances = special.softmax(log_terms)
            drawn[k == count] = rng.choice(_COMPONENTS[count - 1 :], np.sum(k == count), p=chances)
        return {"n_components": drawn}

    def marginals_given(self, n: int, chances: Floats) -> dict[str, Distribution]:
        counts, table = np.flatnonzero(chances) + 1, np.zeros(MOST_COMPONENTS)
        for count, log_terms in zip(counts, self._log_terms(n, counts), strict=True):
            table[count - 1 :] += chances[count - 1] * special.softmax(log_terms)
        return {"n_components": tabulated(np.trim_zeros(table, "b"), 1, "n_components")}

    def _log_v(self, n: int, k: Ints) -> Floats:
        return np.array([special.logsumexp(terms) for terms in self._log_terms(n, k)])

    def _log_terms(self, n: int, k: Ints) -> Any:
        """For each k in turn, the terms of Vₙ(k) from K = k components upwards."""
        gamma, log_factorial = -self.discount, special.gammaln(np.arange(1, MOST_COMPONENTS + 2))
        shared = _log_prior(self) + log_factorial[1:] - log_rising(gamma * _COMPONENTS, n)
        for count in k:
            unused = log_factorial[: MOST_COMPONENTS + 1 - count]
            yield shared[count - 1 :] - unused + count * np.log(gamma)


@lru_cache(maxsize=8)
def _log_prior(law: FiniteMixture) -> Floats:
    with np.errstate(divide="ignore"):
        return special.log_softmax(law.components.logpmf(_COMPONENTS))
