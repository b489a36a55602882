"""Draws of the random measure G, given draws of the partition.

The clusters and "all else" get Dirichlet weights, and all else is then broken into sticks.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._types import Floats, Ints, Unknowns
from ..families.conjugate import Conjugate
from .components import Components
from .draws import Draws

#: Sticks are broken until less than this is left, or there are that many.
_LEFT_UNBROKEN = 1e-4
_MOST_STICKS = 200
_NUMBERS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Measures:
    """Several measures' atoms, one measure after another."""

    family: Conjugate
    starts: Ints
    weights: Floats
    atoms: Unknowns
    #: By measure: the mass after the last stick, which goes to the base's predictive.
    unbroken: Floats
    bases: Conjugate

    @classmethod
    def of(cls, draws: Draws, numbers: Ints, rng: np.random.Generator) -> Self:
        positions, owners = draws.positions(numbers)
        sizes, discount = draws.sizes[positions], draws.law.discount
        alpha = np.broadcast_to(draws.law.concentration_of(draws.of_law), draws.n_clusters.shape)
        opening = (alpha + discount * draws.n_clusters).ravel()[numbers]
        weights = _gamma(np.where(sizes > 0, sizes - discount, opening[owners]), rng)
        weights /= np.bincount(owners, weights)[owners]

        others = opening[:, None] + discount * np.arange(1, _MOST_STICKS + 1)
        taken = np.maximum(_gamma(np.full(others.shape, 1 - discount), rng), 1e-300)
        kept = 1 - taken / (taken + _gamma(others, rng))
        left = np.cumprod(np.column_stack([weights[sizes == 0], kept]), axis=1)
        broken = left[:, :-1] > _LEFT_UNBROKEN
        sticks, stick_owners = -np.diff(left)[broken], np.nonzero(broken)[0]

        of_bases, occupied = positions[sizes == 0], sizes > 0
        owners = np.concatenate([owners[occupied], stick_owners])
        order = np.argsort(owners, kind="stable")
        sources = np.concatenate([positions[occupied], of_bases[stick_owners]])[order]
        return cls(
            family=draws.base,
            starts=np.searchsorted(owners[order], np.arange(len(numbers))),
            weights=np.concatenate([weights[occupied], sticks])[order],
            atoms=draws.clusters._take(sources)._draw(sources.shape, rng),
            unbroken=left[np.arange(len(left)), broken.sum(axis=1)],
            bases=draws.clusters._take(of_bases),
        )

    def densities(self, rows: Floats) -> Floats:
        """(measure, row)"""
        count, atoms = len(self.starts), {name: a[:, None] for name, a in self.atoms.items()}
        each = np.exp(self.family._log_likelihood(atoms, rows)) * self.weights[:, None]
        bases = Components.of(self.family, self.bases, np.zeros(count), np.zeros(count))
        rest = np.exp(bases.log_sums(rows, np.arange(count), count)) * self.unbroken
        return np.add.reduceat(each, self.starts) + rest.T

    def quantiles(self, rows: Floats, shares: list[float]) -> Floats:
        """Of the densities: (share, row)."""
        parts = np.array_split(rows, 1 + rows.size * len(self.weights) // _NUMBERS_AT_ONCE)
        return np.hstack([np.quantile(self.densities(part), shares, axis=0) for part in parts])

    def sample(self, measure: int, facts: Floats, rng: np.random.Generator) -> Any:
        """A data set from one of the measures, with a row for each row of ``facts``."""
        start, stop = np.append(self.starts, len(self.weights))[measure : measure + 2]
        chosen = np.searchsorted(np.cumsum(self.weights[start:stop]), rng.random(len(facts)))
        beyond = chosen == stop - start
        fresh = self.bases._take(np.full(beyond.sum(), measure))._draw((int(beyond.sum()),), rng)
        by_row = {name: values[start + chosen - beyond] for name, values in self.atoms.items()}
        for name, values in by_row.items():
            values[beyond] = fresh[name]
        return self.family._sample(by_row, facts, rng)


def _gamma(shape: Floats, rng: np.random.Generator) -> Floats:
    """A finite mixture with no components to spare has the shape 0, give or take a rounding."""
    return rng.standard_gamma(np.maximum(shape, 0))
