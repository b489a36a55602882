"""Draws of the random measure G, given draws of the partition (Pitman 1996).

The clusters and "all else" get Dirichlet weights, and all else is then broken into sticks.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, Self

import numpy as np

from ..._core.arguments import whole
from ..._core.observations import Observations, RowData
from ..._core.types import Data, Floats, Ints, Seed, Unknowns
from ..._numerics.special import log_or_minus_inf
from ...families.contract import Family, family_of
from ..cells.coding import Coding
from ..distributions.terms import MixtureTerms
from ..draws import Draws
from .points import Points, one_row

#: Sticks are broken until less than this is left, or there are that many. The rest is shared
#: equally among further atoms, as many as make each that light but no more than that many.
_LEFT_UNBROKEN = 1e-4
_MOST_STICKS = 200
_NUMBERS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Measures:
    """Several measures' atoms, one measure after another."""

    family: Family[Any]
    starts: Ints
    weights: Floats
    atoms: Unknowns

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
        unbroken = left[np.arange(len(left)), broken.sum(axis=1)]
        pieces = np.ceil(unbroken / _LEFT_UNBROKEN).clip(max=_MOST_STICKS).astype(int)
        sticks = np.append(-np.diff(left)[broken], np.repeat(unbroken / pieces.clip(1), pieces))
        stick_owners = np.append(np.nonzero(broken)[0], np.repeat(np.arange(len(left)), pieces))

        of_bases, occupied = positions[sizes == 0], sizes > 0
        owners = np.concatenate([owners[occupied], stick_owners])
        order = np.argsort(owners, kind="stable")
        sources = np.concatenate([positions[occupied], of_bases[stick_owners]])[order]
        return cls(
            family=family_of(draws.base),
            starts=np.searchsorted(owners[order], np.arange(len(numbers))),
            weights=np.concatenate([weights[occupied], sticks])[order],
            atoms=family_of(draws.clusters).take(sources).draw(sources.shape, rng),
        )

    def terms(self, row_data: dict[str, Data], columns: list[int]) -> Iterator[MixtureTerms]:
        """Each measure's density in these columns, for a row with these row data."""
        every = self._terms(one_row(self.family, row_data)).select(columns)
        for start, stop in zip(self.starts, [*self.starts[1:], None], strict=True):
            yield every.some_terms(slice(start, stop))

    def log_densities(self, points: Points) -> Floats:
        """(measure, point), on the latent scale."""
        return np.hstack(list(self._by_parts(points)))

    def quantiles(self, points: Points, shares: list[float]) -> Floats:
        """Of the densities: (share, point)."""
        return np.hstack([np.quantile(np.exp(logs), shares, 0) for logs in self._by_parts(points)])

    def sample(
        self, measure: int, like: Observations, coding: Coding, rng: np.random.Generator
    ) -> Floats:
        """Latent rows from one of the measures, with the rows and row data of ``like``."""
        start, stop = np.append(self.starts, len(self.weights))[measure : measure + 2]
        cumulative = np.cumsum(self.weights[start:stop])
        chosen = start + np.searchsorted(cumulative / cumulative[-1], rng.random(len(like)))
        by_row = {name: values[chosen] for name, values in self.atoms.items()}
        return coding.sampled(self.family, by_row, len(like), like.row_data, rng)

    def _terms(self, row_data: RowData) -> MixtureTerms:
        log_weights = log_or_minus_inf(self.weights)[None]
        return MixtureTerms(log_weights, self.family.likelihood_blocks(self.atoms, row_data))

    def _by_parts(self, points: Points) -> Iterator[Floats]:
        data, known = points.data, points.intervals
        size = len(data) * (
            known.point.shape[1] * len(self.weights) if data.row_data else len(self.starts)
        )
        count = min(size // _NUMBERS_AT_ONCE + 1, max(len(data), 1))
        shared = None if data.row_data else self._terms({})
        for rows in np.array_split(np.arange(len(data)), count):
            terms = shared or self._terms(data[rows][:, None].row_data)
            yield terms.log_density(known[rows], self.starts).T


@singledispatch
def measures_of(draws: Draws, numbers: Ints, rng: np.random.Generator) -> Measures:
    """One for each of these draws. Draws of another kind, such as a group's, register their own."""
    return Measures.of(draws, numbers, rng)


def measures_for_band(draws: Draws | None, count: int, random_seed: Seed) -> Measures:
    if draws is None:
        raise ValueError(
            "The exact posterior has no credible bands, since they need draws of the density. "
            "Use fit_mixture(y, prior)."
        )
    numbers = np.arange(count := whole("draws", count)) * draws.n_clusters.size // count
    return measures_of(draws, numbers, np.random.default_rng(random_seed))


def shuffled_measures(draws: Draws, y: Floats, count: int, random_seed: Seed) -> Measures:
    """In random order. The stream depends on the fit as well as on the seed: if two fits shared
    one, the difference of their draws would vary too little.
    """
    fingerprint = [zlib.crc32(np.ascontiguousarray(each).data) for each in (y, draws.held_out[0])]
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    rng = np.random.default_rng([seed, *fingerprint])
    count = whole("draws", count)
    return measures_of(draws, rng.permutation(count) * draws.n_clusters.size // count, rng)


def _gamma(shape: Floats, rng: np.random.Generator) -> Floats:
    """A finite mixture with no components to spare has the shape 0, give or take a rounding."""
    return rng.standard_gamma(np.maximum(shape, 0))
