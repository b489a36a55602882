"""The base of a Dirichlet process: a SciPy distribution, with spikes where data have been seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.display import html_card
from .._core.docstrings import scipy_docstrings
from .._core.types import Data, Distribution, Floats, Seed
from .._core.value import Value, show
from .._numerics.distributions import Discrete, as_frozen, is_discrete
from .measure import Measure, count_atoms, merge_ties, read_levels, read_line

_NO_ATOMS = np.empty(0)


@scipy_docstrings
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SpikeAndSlab(Value, Discrete):
    """The distribution of a Dirichlet process's next value, as its ``predictive()`` gives it.

    It is slab_weight × slab + Σ weights[k] δ(atoms[k]): point masses (spikes) at the data, and the
    prior's base (the slab) for a new value. So it has no density.

    Attributes
    ----------
    slab : distribution
        The prior's base.
    atoms : numpy.ndarray
        The distinct observed values, in increasing order.

    Examples
    --------
    >>> from scipy import stats
    >>> import exactbayes as eb
    >>> process = eb.DirichletProcess(concentration=1, base=stats.norm(0, 1))
    >>> predictive = process.update([2, 2, 5]).predictive()
    >>> predictive.atoms, predictive.weights, predictive.slab_weight
    (array([2., 5.]), array([0.5 , 0.25]), 0.25)
    """

    slab: Distribution
    atoms: Floats
    # Masses are in observations. Whole counts add up exactly, where weights would be rounded.
    _slab_mass: float
    _masses: Floats

    @classmethod
    def _of(cls, base: Distribution, concentration: float) -> Self:
        """Any base, as masses that sum to ``concentration``."""
        if not isinstance(base, cls):
            return cls(slab=base, atoms=_NO_ATOMS, _slab_mass=concentration, _masses=_NO_ATOMS)
        if concentration == base._total:
            return base
        scale = concentration / base._total
        return cls(
            slab=base.slab,
            atoms=base.atoms,
            _slab_mass=scale * base._slab_mass,
            _masses=scale * base._masses,
        )

    def __post_init__(self) -> None:
        self._set(atoms=self.atoms, _masses=self._masses)

    @property
    def slab_weight(self) -> float:
        """The probability that the next value comes from the slab."""
        return self._slab_mass / self._total

    @property
    def weights(self) -> Floats:
        """Each atom's weight. With ``slab_weight`` they sum to one."""
        return self._masses / self._total

    def cdf(self, x: Data) -> Any:
        return self._mix("cdf", read_line(x))

    def sf(self, x: Data) -> Any:
        return self._mix("sf", read_line(x))

    def pmf(self, x: Data) -> Any:
        """The chance of exactly ``x``, to which a continuous slab adds nothing."""
        if is_discrete(self.slab):
            return self._mix("pmf", read_line(x))
        at_spikes = self._spikes.pmf(x) if self._spiked else np.zeros_like(read_line(x))
        return self._masses.sum() * at_spikes / self._total

    def mean(self) -> float:
        return float(self._mix("mean"))

    def var(self) -> float:
        within, mean = self._mix("var"), self.mean()
        if not self._spiked or not np.isfinite(within):
            return float(within)
        between = self.slab_weight * (self._slab.mean() - mean) ** 2
        return float(within + between + self.weights.sum() * (self._spikes.mean() - mean) ** 2)

    def ppf(self, q: Data) -> Any:
        """The smallest value at which the CDF reaches ``q``."""
        levels = read_levels(q)
        passed = np.searchsorted(self.cdf(self.atoms), levels)
        left_to_slab = levels * self._total - np.append(0, np.cumsum(self._masses))[passed]
        in_slab = self._slab.ppf(np.clip(left_to_slab / self._slab_mass, 0, 1))
        in_slab = np.where(left_to_slab > self._slab_mass, np.inf, in_slab)
        fences = np.concatenate([[-np.inf], self.atoms, [self._slab.ppf(1.0)]])
        return np.clip(in_slab, fences[passed], np.maximum(fences[passed], fences[passed + 1]))[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        rng = np.random.default_rng(random_state)
        from_slab = np.asarray(rng.random(size) < self.slab_weight)
        values = np.empty(from_slab.shape)
        values[from_slab] = self._slab.rvs(size=int(from_slab.sum()), random_state=rng)
        if not from_slab.all():
            values[~from_slab] = self._spikes.rvs(int((~from_slab).sum()), rng)
        return values[()]

    def __repr__(self) -> str:
        return (
            f"SpikeAndSlab({count_atoms(self.atoms)}, and {show(self.slab)} "
            f"with weight {self.slab_weight:.4g})"
        )

    def _repr_html_(self) -> str:
        return self._card(repr(self))

    def _card(self, heading: str) -> str:
        table = pd.DataFrame({"atom": self.atoms, "weight": self.weights}) if self._spiked else None
        # Atoms are the data themselves, and may differ only in a late digit.
        return html_card(heading, table, in_full=["atom"])

    def _observed(self, y: Floats) -> Self:
        seen, counts = np.unique(y, return_counts=True)
        atoms, masses = merge_ties(np.append(self.atoms, seen), np.append(self._masses, counts))
        return type(self)(slab=self.slab, atoms=atoms, _slab_mass=self._slab_mass, _masses=masses)

    def _cell_masses(self, edges: Floats) -> Floats:
        below, above = self._slab.cdf(edges), self._slab.sf(edges)
        # Each cell from its own tail, or a cell far to the right would round to nothing.
        from_left, from_right = np.diff([0, *below, 1]), np.diff([0, *above[::-1], 1])[::-1]
        of_slab = np.where(np.append(0, below) < 0.5, from_left, from_right).clip(min=0)
        of_spikes = np.bincount(np.searchsorted(edges, self.atoms), self._masses, len(edges) + 1)
        return self._slab_mass * of_slab + of_spikes

    def _mix(self, method: str, *points: Floats) -> Any:
        mass = self._slab_mass * getattr(self._slab, method)(*points)
        if self._spiked:
            mass = mass + self._masses.sum() * getattr(self._spikes, method)(*points)
        return mass / self._total

    @property
    def _spiked(self) -> bool:
        return len(self.atoms) > 0

    @cached_property
    def _total(self) -> float:
        return self._slab_mass + float(self._masses.sum())

    @cached_property
    def _spikes(self) -> Measure:
        return Measure(atoms=self.atoms, weights=self._masses / self._masses.sum())

    @property
    def _slab(self) -> Distribution:
        return as_frozen(self.slab)


def require_base(base: Distribution) -> None:
    try:
        median = as_frozen(base).ppf(0.5)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            "base must be a SciPy distribution of one variable with its parameters given, such as "
            f"scipy.stats.norm(0, 1); got {show(base)}."
        ) from error
    if np.ndim(median) > 0 or not np.isfinite(median):
        raise ValueError(f"base must be one distribution with valid parameters, got {show(base)}.")
