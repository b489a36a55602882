"""A weighted sum of terms, within each of which the blocks of columns are independent.

Columns keep their positions in the whole table, whichever of them are left.

This is the one mixture density in NumPy. ``Components`` is its compiled twin, for the predictive.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._core.observations import RowData
from ..._core.types import Floats, Ints
from ...families.contract import family_of
from ...families.density_blocks import ColumnBlocks, Elliptical
from ..answers.components import Components

#: The starts of terms that are all one mixture.
_WHOLE = np.zeros(1, dtype=int)


@dataclass(frozen=True, eq=False)
class MixtureTerms:
    #: (distribution, term)
    log_weights: Floats
    blocks: ColumnBlocks

    @classmethod
    def of(cls, components: Components, row_data: RowData) -> Self:
        possible = np.isfinite(components.log_weights)
        blocks = family_of(components.posteriors(possible)).predictive_blocks(row_data)
        return cls(components.log_weights[None, possible], blocks)

    @property
    def count(self) -> int:
        return self.log_weights.shape[1]

    def some_terms(self, which: Any) -> Self:
        return self._map(lambda array: array[:, which])

    def some_distributions(self, which: Any) -> Self:
        """What all the distributions share stays as it is."""
        return self._map(lambda array: array if len(array) == 1 else array[which])

    def select(self, columns: list[int]) -> Self:
        """The marginal. Within each block, the columns come into this order."""
        blocks: ColumnBlocks = []
        for held, block in self.blocks:
            if kept := [column for column in columns if column in held]:
                positions = [held.index(column) for column in kept]
                chosen = block.select(positions) if isinstance(block, Elliptical) else block
                blocks.append((kept, chosen))
        return type(self)(self.log_weights, blocks)

    def given(self, columns: list[int], values: Floats) -> Self:
        """The other columns' distribution, given each row of values."""
        joint = self._joined_with(columns, values)
        with np.errstate(invalid="ignore"):
            log_weights = joint.log_weights - _log_sums(joint.log_weights, _WHOLE)
        return type(self)(log_weights, joint.blocks)

    def _joined_with(self, columns: list[int], values: Floats) -> Self:
        """Each term weighted by its density at the values.

        The columns must lead their blocks, as ``select`` can arrange.
        """
        log_weights, blocks = self.log_weights, []
        for held, block in self.blocks:
            while held and held[0] in columns:
                x, held = values[:, columns.index(held[0]), None], held[1:]
                log_weights = log_weights + block.log_density(x)
                block = block.given_first(x) if isinstance(block, Elliptical) and held else block
            blocks += [(held, block)] * bool(held)
        return type(self)(log_weights, blocks)

    def log_density(self, columns: list[int], values: Floats, starts: Ints = _WHOLE) -> Floats:
        """(row, mixture): of each row's known cells, where NaN is a gap.

        The terms may be those of several mixtures, each from its start to the next.
        """
        known, logs = ~np.isnan(values), np.zeros((len(values), len(starts)))
        for pattern in known[:1] if known.all() else np.unique(known[known.any(axis=1)], axis=0):
            rows, kept = (known == pattern).all(axis=1), np.array(columns)[pattern].tolist()
            terms = self.some_distributions(rows).select(kept)
            joint = terms._joined_with(kept, values[rows][:, pattern])
            logs[rows] = _log_sums(joint.log_weights, starts)
        return logs

    def sample(self, columns: list[int], count: int, rng: np.random.Generator) -> Floats:
        """From the first distribution."""
        cumulative, y = np.cumsum(np.exp(self.log_weights[0])), np.empty((count, len(columns)))
        chosen = np.searchsorted(cumulative / cumulative[-1], rng.random(count))
        for held, block in self.blocks:
            y[:, [columns.index(column) for column in held]] = block.sample(chosen, rng)
        return y

    def _map(self, change: Callable[[Any], Any]) -> Self:
        blocks: ColumnBlocks = [(held, block.map(change)) for held, block in self.blocks]
        return type(self)(change(self.log_weights), blocks)


def _log_sums(logs: Floats, starts: Ints) -> Floats:
    peaks = np.maximum.reduceat(logs, starts, axis=1).clip(min=np.finfo(float).min)
    lengths = np.diff(starts, append=logs.shape[1])
    terms = np.exp(logs - (peaks if len(starts) == 1 else peaks.repeat(lengths, axis=1)))
    with np.errstate(divide="ignore"):
        return peaks + np.log(np.add.reduceat(terms, starts, axis=1))
