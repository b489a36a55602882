"""Columns of labels, as contingency tables whose cells shift the means of the numbers.

Within a cluster, a table's cells have a Dirichlet prior, and different tables are independent. So
columns that are associated share a table: otherwise only clusters could relate them, and a
category that is held twice would make a group of each label.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any, Self

import numpy as np
from scipy import special

from ..._core.types import Floats, Ints
from ..._core.value import Value, fields_of

#: Associated columns share a table of up to so many cells, if there are so many rows for each.
_MOST_CELLS, _ROWS_A_CELL = 32, 8
#: Columns that share over half of their information may have so many cells. If one fixes the other
#: there is no limit, but a larger table holds only the cells that were seen.
_MOST_CELLS_IF_CLOSE = 400


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LabelTable(Value):
    #: The base's column that holds a cell's number.
    at: int
    #: The latent columns of the labels. They come after all of the base's own.
    members: tuple[int, ...]
    #: By cell: each member's code.
    cells: tuple[tuple[int, ...], ...]
    #: The base's columns of dummy variables, and their values by cell.
    dummies: tuple[int, ...]
    design: tuple[tuple[float, ...], ...]

    @cached_property
    def arrays(self) -> tuple[Ints, Floats]:
        """``cells`` and ``design``."""
        return np.array(self.cells), np.reshape(self.design, (len(self.cells), len(self.dummies)))

    def allowed(self, z: Floats) -> Any:
        """(row, cell): whether the cell agrees with the row's known labels."""
        codes = z[:, None, list(self.members)]
        return np.all((codes == self.arrays[0]) | np.isnan(codes), axis=-1)

    def _key(self) -> tuple[Any, ...]:
        return tuple(fields_of(self).values())


@dataclass(frozen=True, eq=False)
class Crossing:
    """Some columns of labels, taken together."""

    members: tuple[int, ...]
    #: (cell, member)
    cells: Ints
    #: By row: its cell, or −1 if any of its labels is missing.
    of_rows: Ints
    #: By cell: its share if the members were independent.
    chance: Floats

    @classmethod
    def of(cls, member: int, codes: Floats, count: int) -> Self:
        of_rows = np.nan_to_num(codes, nan=-1).astype(int)
        shares = 1 + np.bincount(of_rows[of_rows >= 0], minlength=count)
        return cls((member,), np.arange(count)[:, None], of_rows, shares / shares.sum())

    @property
    def counts(self) -> Ints:
        return np.bincount(self.of_rows[self.of_rows >= 0], minlength=len(self.cells))

    def concentration(self) -> list[float]:
        """Worth a row for each cell that is likely, and centred on the whole table's shares."""
        if len(self.members) == 1:
            shares, worth = self.chance, float(len(self.cells))
        else:
            shares = self.counts + np.sum(self.cells.max(axis=0) + 1) * self.chance
            worth = max(float(np.count_nonzero(self.counts)), 1.0)
        return [float(f"{each:.2g}") for each in worth * shares / shares.sum()]

    def design(self) -> Floats:
        """By cell: an effect for each label, centred, in as few columns as tell the rows apart."""
        labels = np.hstack([codes[:, None] == np.arange(codes.max() + 1) for codes in self.cells.T])
        centred = labels - self.counts @ labels / max(self.counts.sum(), 1)
        _, sizes, axes = np.linalg.svd(centred * (self.counts > 0)[:, None], full_matrices=False)
        return (centred @ axes[sizes > 1e-9].T).round(12)

    def joined(self, other: Self) -> Self:
        pairs = np.array(list(product(range(len(self.cells)), range(len(other.cells)))))
        of_rows = self.of_rows * len(other.cells) + other.of_rows
        of_rows[(self.of_rows < 0) | (other.of_rows < 0)] = -1
        if len(pairs) > _MOST_CELLS_IF_CLOSE:
            seen = np.unique(of_rows[of_rows >= 0])
            # A label that was never seen beside the other's may go with any of them.
            alone = [~np.isin(codes, codes[seen]) for codes in pairs.T]
            kept = np.union1d(seen, np.flatnonzero(alone[0] | alone[1]))
            pairs, of_rows = pairs[kept], np.where(of_rows < 0, -1, np.searchsorted(kept, of_rows))
        first, second = pairs.T
        cells = np.hstack([self.cells[first], other.cells[second]])
        chance = self.chance[first] * other.chance[second]
        return type(self)(self.members + other.members, cells, of_rows, chance / chance.sum())


def cross(columns: list[Crossing], only_if_fixed: set[int]) -> list[Crossing]:
    """Join the most clearly associated pair, for as long as the AIC gains and the table is small.

    The members in ``only_if_fixed`` are joined only where one column fixes the other.
    """
    tables = list(columns)
    gains = {pair: _gain(*pair, only_if_fixed) for pair in combinations(tables, 2)}
    while gains and gains[best := max(gains, key=gains.__getitem__)] > 0:
        joint, tables = best[0].joined(best[1]), [each for each in tables if each not in best]
        gains = {pair: gain for pair, gain in gains.items() if not set(pair) & set(best)}
        gains |= {(each, joint): _gain(each, joint, only_if_fixed) for each in tables}
        tables.append(joint)
    return sorted(tables, key=lambda each: min(each.members))


def _gain(first: Crossing, second: Crossing, only_if_fixed: set[int]) -> float:
    """In log likelihood, less one for each further parameter."""
    both, shape = (
        (first.of_rows >= 0) & (second.of_rows >= 0),
        (len(first.cells), len(second.cells)),
    )
    cells, counts = np.unique(
        first.of_rows[both] * shape[1] + second.of_rows[both], return_counts=True
    )
    margins = [np.bincount(codes, counts) for codes in np.divmod(cells, shape[1])]
    n, sizes = counts.sum(), [np.count_nonzero(each) for each in margins]
    if min(sizes) < 2:
        return 0.0
    entropies = [n * special.entr(each / n).sum() for each in (*margins, counts)]
    shared = entropies[0] + entropies[1] - entropies[2]
    if len(cells) == max(sizes):  # one fixes the other, which chance seldom does in many rows
        return float(shared - len(cells) - np.log(n))
    is_close = shared > min(entropies[:2]) / 2
    most = _MOST_CELLS_IF_CLOSE if is_close else min(_MOST_CELLS, n / _ROWS_A_CELL)
    if shape[0] * shape[1] > most or only_if_fixed & {*first.members, *second.members}:
        return 0.0
    return float(shared - (sizes[0] - 1) * (sizes[1] - 1))
