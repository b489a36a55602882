"""A weighted sum of clusters' predictive distributions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .. import _lanes as lanes
from .._compile import compiled
from .._lanes import WIDTH
from .._lanes_math import exp
from .._types import Floats, Ints
from ..families.conjugate import Conjugate
from .kernels import kernel_for
from .kernels.interface import SIZE, Kernel
from .sampler.state import aligned_zeros

#: Rows × clusters in one compiled call, so that Python can interrupt between calls.
_TERMS_A_CALL = 30_000_000


@dataclass(frozen=True, eq=False)
class Components:
    base: Conjugate
    #: One row a cluster: its size, then its state as the base's kernel packs it.
    clusters: Floats
    log_weights: Floats

    @classmethod
    def of(cls, base: Conjugate, posteriors: Conjugate, sizes: Any, log_weights: Floats) -> Self:
        states = kernel_for(base, 0).pack(posteriors)
        return cls(base, np.column_stack([sizes, states]), log_weights)

    def posteriors(self, which: Any = slice(None)) -> Conjugate:
        """As one batched instance of the family."""
        return kernel_for(self.base, 0).unpack(self.base, self.clusters[which, 1:])

    def select(self, positions: list[int]) -> "Components":
        """The same mixture, on some of its columns."""
        if not self.base._multivariate:
            return self
        base, posteriors = self.base._select(positions), self.posteriors()._select(positions)
        return self.of(base, posteriors, self.clusters[:, SIZE], self.log_weights)

    def heaviest(self, left_out: float) -> Self:
        """Without the lightest clusters, up to a total weight of ``left_out``."""
        order = np.argsort(self.log_weights)
        kept = order[np.cumsum(np.exp(self.log_weights[order])) > left_out]
        return replace(self, clusters=self.clusters[kept], log_weights=self.log_weights[kept])

    def log_density(self, rows: Floats) -> Floats:
        return self.log_sums(rows, np.zeros(len(self.clusters), dtype=int), 1)[:, 0]

    def log_sums(self, rows: Floats, groups: Ints, n_groups: int) -> Floats:
        """log Σ weight × p(row | cluster) over each group of clusters: (rows, groups)."""
        kernel = kernel_for(self.base, int(self.clusters[:, SIZE].max()))
        # Each group fills whole blocks. Spare lanes repeat a cluster, without weight.
        counts = np.bincount(groups, minlength=n_groups)
        edges, order = np.cumsum([0, *-(-counts // WIDTH)]), np.argsort(groups, kind="stable")
        first_slots = WIDTH * edges[:-1] - (np.cumsum(counts) - counts)
        slots = np.arange(len(order)) + first_slots[groups[order]]
        chosen, log_weights = np.zeros(WIDTH * edges[-1], int), np.full(WIDTH * edges[-1], -np.inf)
        chosen[slots], log_weights[slots] = order, self.log_weights[order]
        blocks = aligned_zeros(edges[-1], kernel.n_fields, WIDTH)
        blocks[:, : self.clusters.shape[1]] = self.clusters[chosen.reshape(-1, WIDTH)].mT

        rows, sums = np.array(rows, order="C"), np.empty((len(rows), n_groups))
        step = 1 + _TERMS_A_CALL // len(chosen)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            _add_up(kernel, blocks, log_weights, edges, rows[part], sums[part])
        return sums


@compiled
def _add_up(
    kernel: Kernel, blocks: Floats, log_weights: Floats, edges: Ints, rows: Floats, sums: Floats
) -> None:
    terms = np.empty(len(log_weights))
    for slot in range(len(log_weights)):
        kernel.refresh(blocks[slot // WIDTH, :, slot % WIDTH])
    for i in range(len(rows)):
        for group in range(len(edges) - 1):
            peaks, totals = lanes.splat(-1e300), lanes.splat(0.0)
            for block in range(edges[group], edges[group + 1]):
                scores = kernel.log_predictive(blocks[block], rows[i], lanes.splat(0.0))
                scores += lanes.load(log_weights, block * WIDTH)
                lanes.store(terms, block * WIDTH, scores)
                peaks = lanes.maximum(peaks, scores)
            peak = lanes.largest(peaks)
            for block in range(edges[group], edges[group + 1]):
                totals += exp(lanes.load(terms, block * WIDTH) - peak)
            sums[i, group] = peak + np.log(lanes.total(totals))
