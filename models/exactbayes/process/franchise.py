"""The Chinese restaurant franchise (Teh et al. 2006): the prior on partitions of grouped rows.

Each group's rows sit at tables, by a Dirichlet process with the concentration α. The tables of all
the groups then form clusters, by one with the concentration γ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.types import Distribution, Floats, Ints, Unknowns
from .._numerics.special import log_rising
from .._numerics.whole_numbers import tabulated
from ..families.gamma import Gamma, draw_gamma
from .concentration import UnknownConcentration
from .restaurant import ChineseRestaurant

#: Restaurants that share a concentration: their number of tables in all, and each one's customers.
type Case = tuple[int, tuple[int, ...]]

#: The prior number of clusters is counted in as many simulations as seat about so many rows.
_ROWS_SIMULATED = 20_000_000
_FEWEST_SIMULATIONS, _MOST_SIMULATIONS = 400, 200_000


@dataclass(frozen=True)
class Franchise:
    concentration: float | Gamma
    top_concentration: float | Gamma

    def sample(self, groups: Ints, rng: np.random.Generator) -> tuple[Unknowns, Ints]:
        """The unknown concentrations, and labels in order of first appearance."""
        drawn = {name: float(_draw(given, (), rng)) for name, given in vars(self).items()}
        within, top = (ChineseRestaurant(concentration=each) for each in drawn.values())
        tables, opened = np.zeros(len(groups), dtype=int), 0
        for rows in np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))):
            tables[rows] = opened + within.sample(len(rows), rng)
            opened = int(tables[rows].max(initial=opened - 1)) + 1
        clusters = top.sample(opened, rng)[tables]
        firsts = np.unique(clusters, return_index=True)[1]
        unknown = {name: drawn[name] for name, v in vars(self).items() if isinstance(v, Gamma)}
        return unknown, np.argsort(np.argsort(firsts))[clusters]

    def n_clusters(self, sizes: Ints) -> Distribution:
        """The law of the number of clusters in groups of these sizes, counted in simulations."""
        count = int(np.clip(_ROWS_SIMULATED // sizes.sum(), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS))
        rng = np.random.default_rng(0)
        alpha, gamma = (_draw(given, (count,), rng) for given in vars(self).values())
        # Whoever comes after so many others opens a table with the chance α / (α + earlier).
        tables, clusters = np.zeros((2, count), dtype=int)
        for earlier, arriving in enumerate(len(sizes) - np.cumsum(np.bincount(sizes))[:-1]):
            tables += rng.binomial(arriving, alpha / (alpha + earlier))
        for earlier in range(tables.max()):
            clusters += (earlier < tables) & (rng.random(count) * (gamma + earlier) < gamma)
        return tabulated(np.bincount(clusters)[1:].astype(float), 1, "n_clusters")


@dataclass(frozen=True)
class Level:
    """One of the two concentrations, a, in each of several cases.

    A case has the factor a^tables × ∏ Γ(a) / Γ(a + customers) in the chance of a seating.
    """

    name: str
    concentration: float | Gamma
    cases: tuple[Case, ...]

    def log_factors(self) -> Floats:
        """By case, with an unknown concentration summed out."""
        if isinstance(self.concentration, Gamma):
            return self._unknown.log_v(0, len(self.cases))[1:]
        return _log_factors(self.cases, np.log(self.concentration), np.arange(len(self.cases)))

    def marginals_given(self, chances: Floats) -> dict[str, Distribution]:
        """The concentration, if it is unknown, when the cases have these probabilities."""
        if not isinstance(self.concentration, Gamma):
            return {}
        return {self.name: self._unknown.marginals_given(0, chances)["concentration"]}

    def draw_given(self, positions: Ints, rng: np.random.Generator) -> Unknowns:
        """A draw of the concentration, if it is unknown, for each of these cases."""
        if not isinstance(self.concentration, Gamma):
            return {}
        return {self.name: self._unknown.draw_given(0, positions + 1, rng)["concentration"]}

    @property
    def _unknown(self) -> "_ByCase":
        assert isinstance(self.concentration, Gamma)
        return _ByCase(prior=self.concentration, discount=0.0, cases=self.cases)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _ByCase(UnknownConcentration):
    """The same quadrature, where k counts the cases from 1 and n plays no part."""

    cases: tuple[Case, ...]

    def _key(self) -> tuple[Any, ...]:
        return type(self), self.prior, self.cases

    def _log_joint(self, t: Floats, n: int, k: Any) -> Floats:
        return self._log_prior(t) + _log_factors(self.cases, t, k - 1)


def _log_factors(cases: tuple[Case, ...], t: Any, which: Any) -> Floats:
    """At t = log a. Each restaurant's first customer is left out, who is sure to open a table."""
    tables, customers = (np.array(each)[which] for each in zip(*cases, strict=True))
    later = log_rising(np.exp(np.minimum(t, 200))[..., None] + 1, customers - 1).sum(axis=-1)
    return (tables - customers.shape[-1]) * np.minimum(t, 200) - later


def _draw(given: float | Gamma, size: tuple[int, ...], rng: np.random.Generator) -> Any:
    if isinstance(given, Gamma):
        return draw_gamma(given.shape, given.rate, size, rng)
    return np.full(size, given)
