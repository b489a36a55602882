"""A weighted sum of clusters' predictive distributions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics import lanes
from ..._numerics.compile import compiled_lean
from ..._numerics.lanes import WIDTH
from ..._numerics.lanes_math import exp
from ...families.conjugate import Conjugate
from ...families.contract import family_of
from ..clusters import compiled_family
from ..clusters.interface import SIZE, CompiledFamily
from ..clusters.store import add_row, put_in_batch

#: Rows × clusters in one compiled call, so that Python can interrupt between calls.
_TERMS_A_CALL = 30_000_000
_CLUSTERS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Components:
    base: Conjugate
    #: One row a cluster: its size, then its state as the compiled family packs it.
    clusters: Floats
    log_weights: Floats

    @classmethod
    def of(cls, base: Conjugate, posteriors: Conjugate, sizes: Any, log_weights: Floats) -> Self:
        states = compiled_family(base).pack(posteriors)
        return cls(base, np.column_stack([sizes, states]), log_weights)

    def posteriors(self, which: Any = slice(None)) -> Conjugate:
        """As one batched instance of the family."""
        return compiled_family(self.base).unpack(self.base, self.clusters[which, 1:])

    def select(self, positions: list[int]) -> "Components":
        """The same mixture, on some of its columns."""
        if not family_of(self.base).multivariate:
            return self
        base, posteriors = (
            family_of(each).select(positions).prior for each in (self.base, self.posteriors())
        )
        return self.of(base, posteriors, self.clusters[:, SIZE], self.log_weights)

    def heaviest(self, left_out: float) -> Self:
        """Without the lightest clusters, up to a total weight of ``left_out``."""
        order = np.argsort(self.log_weights)
        kept = order[np.cumsum(np.exp(self.log_weights[order])) > left_out]
        return replace(self, clusters=self.clusters[kept], log_weights=self.log_weights[kept])

    def log_density(self, rows: Floats) -> Floats:
        return self.log_sums(rows, np.zeros(len(self.clusters), dtype=int), 1)[:, 0]

    def log_sums(self, rows: Floats, groups: Ints, n_groups: int) -> Floats:
        """log Σ weight × p(row | cluster) over each group of clusters: (rows, groups).

        Gaps in the rows are summed out.
        """
        largest, has_gaps = int(self.clusters[:, SIZE].max()), bool(np.isnan(rows).any())
        family = compiled_family(self.base, largest, has_gaps)
        order = np.argsort(groups, kind="stable")
        edges = np.searchsorted(groups[order], np.arange(n_groups + 1))
        clusters = np.zeros((len(order), family.at.cache + family.n_cache))
        clusters[:, : self.clusters.shape[1]] = self.clusters[order]
        log_weights = self.log_weights[order]

        rows, sums = np.array(rows, order="C"), np.empty((len(rows), n_groups))
        step = WIDTH * (1 + _TERMS_A_CALL // (WIDTH * len(order)))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            _add_up(family, clusters, log_weights, edges, rows[part], sums[part])
        return sums


def compile_densities(family: CompiledFamily) -> None:
    """Ahead of the diagnostics, which every fit needs."""
    nothing = np.empty((0, 1))
    _add_up(family, nothing, np.empty(0), np.zeros(1, dtype=np.intp), nothing, nothing)


def without_each(components: Components, positions: Ints, bases: Ints, rows: Floats) -> Conjugate:
    """The cluster at each position without one of its rows, or its base if that was the last."""
    family = compiled_family(components.base, gaps=True)
    alone = components.clusters[positions, SIZE] == 1
    states = components.clusters[np.where(alone, bases, positions)]
    clusters = np.pad(states, [(0, 0), (0, family.n_cache)])
    _take_out(family, clusters, np.ascontiguousarray(rows))
    return family.unpack(components.base, clusters[:, SIZE + 1 : states.shape[1]])


@compiled_lean
def _take_out(family: CompiledFamily, clusters: Floats, rows: Floats) -> None:
    for i in range(len(rows)):
        if clusters[i, SIZE] > 0:
            add_row(family, clusters[i], rows[i], -1.0)


@compiled_lean
def _add_up(
    family: CompiledFamily,
    clusters: Floats,
    log_weights: Floats,
    edges: Ints,
    rows: Floats,
    sums: Floats,
) -> None:
    batch, terms = np.zeros((rows.shape[1], WIDTH)), np.empty((_CLUSTERS_AT_ONCE, WIDTH))
    for cluster in range(len(clusters)):
        family.refresh(clusters[cluster])
    for start in range(0, len(rows), WIDTH):
        count = min(WIDTH, len(rows) - start)
        for lane in range(count):
            put_in_batch(batch, lane, rows[start + lane])
        for group in range(len(edges) - 1):
            peaks, totals = lanes.splat(-1e300), lanes.splat(0.0)
            for first in range(edges[group], edges[group + 1], len(terms)):
                size, before = min(len(terms), edges[group + 1] - first), peaks
                for term in range(size):
                    scores = family.log_predictive(clusters[first + term], batch, lanes.splat(0.0))
                    scores += log_weights[first + term]
                    lanes.store(terms, term, scores)
                    peaks = lanes.maximum(peaks, scores)
                totals *= exp(before - peaks)
                for term in range(size):
                    totals += exp(lanes.load(terms, term) - peaks)
            for lane in range(count):
                total = lanes.lane(peaks, lane) + np.log(lanes.lane(totals, lane))
                sums[start + lane, group] = total + family.log_row_term(rows[start + lane])
