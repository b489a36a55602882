"""Discrete distributions on the line: what a Dirichlet process draws, and how it breaks a stick."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._core.data import read_points
from .._core.docstrings import scipy_docstrings
from .._core.types import Data, Floats, Seed
from .._core.value import Value
from .._numerics.distributions import Discrete
from .._numerics.shares import sum_of_later

MOST_STICKS = 20_000_000


@scipy_docstrings
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Measure(Value, Discrete):
    """A discrete distribution, G = Σ weights[k] δ(atoms[k]): one draw of a Dirichlet process.

    ``DirichletProcess.sample_measure`` makes it. Its methods have SciPy's names.

    Attributes
    ----------
    atoms : numpy.ndarray
        The values, distinct and in increasing order.
    weights : numpy.ndarray
        Their probabilities, which sum to one.

    Examples
    --------
    >>> from scipy import stats
    >>> import exactbayes as eb
    >>> process = eb.DirichletProcess(concentration=50, base=stats.bernoulli(0.5))
    >>> G = process.sample_measure(random_seed=1)
    >>> print(G.atoms, G.cdf(1).round(6))
    [0. 1.] 1.0
    """

    atoms: Floats
    weights: Floats

    def __post_init__(self) -> None:
        self._set(atoms=self.atoms, weights=self.weights)

    @classmethod
    def _merged(cls, atoms: Floats, weights: Floats) -> Self:
        atoms, weights = merge_ties(atoms, weights)
        return cls(atoms=atoms[weights > 0], weights=weights[weights > 0])

    def pmf(self, x: Data) -> Any:
        points = read_line(x)
        position = np.minimum(np.searchsorted(self.atoms, points), len(self.atoms) - 1)
        return np.where(self.atoms[position] == points, self.weights[position], 0.0)[()]

    def cdf(self, x: Data) -> Any:
        return self._below[np.searchsorted(self.atoms, read_line(x), side="right")]

    def sf(self, x: Data) -> Any:
        return self._above[np.searchsorted(self.atoms, read_line(x), side="right")]

    def ppf(self, q: Data) -> Any:
        """The smallest atom at which the CDF reaches ``q``."""
        return self.atoms[np.searchsorted(self._below[1:], read_levels(q))]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        levels = np.random.default_rng(random_state).random(size)
        return self.atoms[np.searchsorted(self._below[1:], levels, side="right")]

    def expect(self, func: Callable[[Floats], Any]) -> Any:
        """The mean of a function under this distribution.

        Parameters
        ----------
        func : callable
            It is called once, on the array of all the atoms.

        Returns
        -------
        float or numpy.ndarray
            Σ weights[k] func(atoms[k]).
        """
        return self.weights @ func(self.atoms)

    def mean(self) -> float:
        heaviest = self.atoms[self.weights.argmax()]
        return float(heaviest + self.expect(lambda x: x - heaviest))

    def var(self) -> float:
        return float(self.expect(lambda x: (x - self.mean()) ** 2))

    def __repr__(self) -> str:
        heaviest = self.weights.max()
        return f"Measure(on {count_atoms(self.atoms)}, the heaviest of weight {heaviest:.3g})"

    @cached_property
    def _below(self) -> Floats:
        cumulative = np.append(0.0, np.cumsum(self.weights))
        return cumulative / cumulative[-1]

    @cached_property
    def _above(self) -> Floats:
        return np.append(1.0, sum_of_later(self.weights))


def break_stick(
    length: float, concentration: float, tolerance: float, rng: np.random.Generator
) -> Floats:
    """Break off Beta(1, concentration) shares (Sethuraman 1994) until ``tolerance`` is left.

    The last piece takes that remainder too. On the scale of −log(what is left) the breaks are a
    Poisson process, so their number is drawn first and nothing is drawn in vain.
    """
    if length <= tolerance:
        return np.array([length])
    depth = np.log(length) - np.log(tolerance)
    if concentration * depth > MOST_STICKS:
        raise ValueError(
            f"A concentration of {concentration:g} needs about {concentration * depth:.2g} sticks "
            f"to reach a tolerance of {tolerance:g}, and the limit is {MOST_STICKS:,}. Raise "
            "tolerance, or use on_cells, cdf_band or urn, which need no sticks."
        )
    gaps = rng.standard_exponential(1 + rng.poisson(concentration * depth))
    gaps *= -depth / gaps.sum()
    pieces = length * np.exp(np.cumsum(gaps) - gaps)
    pieces[:-1] *= -np.expm1(gaps[:-1])
    return pieces


def merge_ties(atoms: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct atoms in order, each with its summed weight."""
    # A stable sort takes linear time over the atoms that are in order already.
    order = np.argsort(atoms, kind="stable")
    atoms = atoms[order]
    starts = np.flatnonzero(np.append(True, atoms[1:] != atoms[:-1]))
    return atoms[starts], np.add.reduceat(weights[order], starts)


def read_line(x: Data, name: str = "x") -> Floats:
    """Points on the line, in the shape that SciPy would return."""
    points, shape = read_points(x, 1, name=name)
    return points.reshape(shape)


def read_levels(q: Data) -> Floats:
    levels = read_line(q, "q")
    if ((levels < 0) | (levels > 1)).any():
        raise ValueError(f"q must lie between 0 and 1, got {levels}.")
    return levels


def count_atoms(atoms: Floats) -> str:
    return f"{len(atoms):,} atom{'s' * (len(atoms) != 1)}"
