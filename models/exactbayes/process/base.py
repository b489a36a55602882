"""The base of a Dirichlet process: a SciPy distribution, with spikes where data have been seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._display import html_card
from .._types import Data, Distribution, Floats, Seed
from .._value import Value, show
from .measure import Measure, count_atoms, merge_ties, read_levels, read_line

_NO_ATOMS = np.empty(0)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SpikeAndSlab(Value):
    """slab_weight × slab + Σ weights[k] δ(atoms[k]): the next value's distribution.

    It has no density. The atoms are distinct and in increasing order.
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
        return self._mix("pmf", read_line(x))

    def mean(self) -> float:
        return float(self._mix("mean"))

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
        values[from_slab] = self._slab.draw(int(from_slab.sum()), rng)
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
    def _slab(self) -> "Slab":
        return Slab(self.slab)


class Slab:
    """One face on SciPy's two kinds of distribution: ``stats.norm()`` and ``stats.Normal()``."""

    def __init__(self, distribution: Distribution) -> None:
        self._distribution, self._classic = distribution, hasattr(distribution, "rvs")
        self.mean = distribution.mean
        self.ppf = distribution.ppf if self._classic else distribution.icdf
        self.pmf = getattr(distribution, "pmf", np.zeros_like)

    def cdf(self, x: Floats) -> Floats:
        return self._distribution.cdf(self._stepped(x))

    def sf(self, x: Floats) -> Floats:
        survival = self._distribution.sf if self._classic else self._distribution.ccdf
        return survival(self._stepped(x))

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        if self._classic:
            return self._distribution.rvs(size=size, random_state=rng)
        return self._distribution.sample(size, rng=rng)

    def _stepped(self, x: Floats) -> Floats:
        """The newer discrete distributions interpolate their CDF between whole numbers."""
        return x if self._classic or self.pmf(self.ppf(0.5)) == 0 else np.floor(x)


def require_base(base: Distribution) -> None:
    try:
        median = Slab(base).ppf(0.5)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            "base must be a SciPy distribution of one variable with its parameters given, such as "
            f"scipy.stats.norm(0, 1); got {show(base)}."
        ) from error
    if np.ndim(median) > 0 or not np.isfinite(median):
        raise ValueError(f"base must be one distribution with valid parameters, got {show(base)}.")
