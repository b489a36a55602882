"""The mathematics of ``Independent``: each answer is a sum, or a union, over its blocks."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.data import column_labels
from ..._core.labels import Categories, are_numbers, decode_labels, with_numbers
from ..._core.observations import Observations, RowData
from ..._core.types import Columns, Data, Distribution, Floats, Unknowns
from ..._core.value import fields_of
from ..contract import ColumnPart, Family, Shape, family_of
from ..density_blocks import ColumnBlocks
from ..statistics import Statistics
from .prior import Blocks, Independent, columns_in, key_of


@dataclass(frozen=True, eq=False)
class BlockStatistics(Statistics):
    by_block: list[Statistics]

    def merge(self, other: Self) -> Self:
        pairs = zip(self.by_block, other.by_block, strict=True)
        return type(self)(self.count + other.count, [a.merge(b) for a, b in pairs])


@family_of.register(Independent)
class IndependentFamily(Family[Independent]):
    """What other families declare for their class, this one takes from its blocks."""

    multivariate = takes_gaps = True
    column_dim = "column"

    @cached_property
    def parts(self) -> list[ColumnPart]:
        position = {name: at for at, name in enumerate(self.prior.columns or ())}
        return [
            ([position[name] for name in columns_in(key)], family_of(prior))
            for key, prior in self.prior.blocks.items()
        ]

    @property
    def width(self) -> int:
        return len(self.prior.columns or ())

    @property
    def proper(self) -> bool:
        return all(block.proper for block in self._blocks)

    @property
    def mixture_base(self) -> bool:  # type: ignore[override]
        return all(block.mixture_base for block in self._blocks)

    @property
    def takes_rounding(self) -> bool:  # type: ignore[override]
        return any(block.takes_rounding for block in self._blocks)

    @property
    def learnable(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.joined([dict.fromkeys(block.learnable) for block in self._blocks]))

    @property
    def row_data_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(sorted({name for block in self._blocks for name in block.row_data_names}))

    @property
    def unknowns(self) -> dict[str, tuple[str, ...]]:  # type: ignore[override]
        return self._with_own_axes([block.unknowns for block in self._blocks])

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return self._with_own_axes([block.dims for block in self._blocks])

    @property
    def coords(self) -> dict[str, list[Hashable]]:
        columns: list[Hashable] = [str(name) for name in self.prior.columns or ()]
        return self.joined([block.coords for block in self._blocks]) | {self.column_dim: columns}

    @property
    def categories(self) -> Categories:
        found = {at[0]: block.categories[0] for at, block in self.parts if block.categories}
        return dict(sorted(found.items()))

    @property
    def measured(self) -> NDArray[np.bool_]:
        positions = [each for at, block in self.parts for each in np.compress(block.measured, at)]
        return np.isin(np.arange(self.width), positions)

    @property
    def ordered(self) -> bool:
        return all(block.ordered for block in self._blocks)

    # From the blocks' names to the table's, and back.

    def joined(self, by_part: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        pairs = zip(self._suffixes, by_part, strict=True)
        return {name + suffix: value for suffix, own in pairs for name, value in own.items()}

    def split(self, named: Mapping[str, Any]) -> list[dict[str, Any]]:
        return [
            {
                name: named[name + suffix]
                for name in (*block.dims, *fields_of(block.prior))
                if name + suffix in named
            }
            for suffix, block in zip(self._suffixes, self._blocks, strict=True)
        ]

    def array_dims(self, name: str) -> tuple[str, ...]:
        suffix = self._suffixes[[bool(own) for own in self.split({name: None})].index(True)]
        return "feature" + suffix, "feature_bis" + suffix

    def with_parts(self, families: Sequence[Family[Any]]) -> Self:
        pairs = zip(self.prior.blocks, families, strict=True)
        return self.replace(blocks=Blocks({key: family.prior for key, family in pairs}))

    def named(self, columns: Columns) -> Self:
        return self

    def select(self, positions: list[int]) -> Any:
        """Columns that all lie in one block have that block's own family."""
        names, blocks = column_labels(self.prior.columns, self.width), {}
        for at, block in self.parts:
            if chosen := [position for position in positions if position in at]:
                selected = block.select([at.index(position) for position in chosen])
                if len(chosen) == len(positions):
                    return selected
                blocks[key_of([names[position] for position in chosen])] = selected.prior
        return self.replace(blocks=Blocks(blocks), columns=tuple(names[at] for at in positions))

    def elementwise(self) -> Family[Any]:
        raise TypeError(
            "This function takes one block at a time. Pass one of prior.blocks, with that "
            "block's columns of the data."
        )

    # Data.

    def read(self, y: Data, **row_data: Data) -> Observations:
        data, known = super().read(y, **row_data), dict[str, Floats]()
        for (first, *_), block in self.parts:
            if block.row_data_names:  # its own checks, of the counts and of what stands beside them
                name = column_labels(data.columns, data.width)[first]
                column = pd.Series(data.y[:, first], data.index, name=name)
                counts = column if data.indexed else {name: column.to_numpy()}
                known |= block.read(counts, missing="impute", **_own(row_data, block)).row_data
        return replace(data, row_data=dict(sorted(known.items())))

    def read_row_data(self, n: int, **row_data: Data) -> RowData:
        self.refuse_other_row_data(row_data)
        known: RowData = {}
        for block in self._blocks:
            known |= block.read_row_data(n, **_own(row_data, block))
        return dict(sorted(known.items()))

    def decode(self, y: Any) -> Any:
        """Rows with text are a DataFrame, and any other shape is an array of objects."""
        if all(map(are_numbers, self.categories.values())):
            return with_numbers(y, self.categories)
        if np.ndim(y) == 2:
            return Observations(y, columns=self.prior.columns, categories=self.categories).frame()
        cells = np.array(y, dtype=object)
        for at, labels in self.categories.items():
            cells[..., at] = decode_labels(y[..., at], labels)
        return cells

    def possible(self, data: Observations) -> NDArray[np.bool_]:
        return np.all([block.possible(own) for block, own in self._by_block(data)], axis=0)

    def informative(self, data: Observations) -> Observations:
        for block, own in self._by_block(data):
            block.informative(own)
        return super().informative(data)

    # The formulas.

    def statistics(self, data: Observations) -> BlockStatistics:
        each = [block.statistics(block.informative(own)) for block, own in self._by_block(data)]
        return BlockStatistics(np.asarray(float(len(data))), each)

    def posterior(self, statistics: BlockStatistics) -> Self:
        pairs = zip(self._blocks, statistics.by_block, strict=True)
        return self.with_parts([b.posterior(seen) if seen.count.any() else b for b, seen in pairs])

    def log_evidence(self, data: Observations) -> float:
        return sum(block.evidence_of(own) for block, own in self._by_block(data))

    def log_likelihood(self, unknowns: Unknowns, data: Observations) -> Floats:
        total = np.zeros(())
        for (block, own), theta in zip(self._by_block(data), self.split(unknowns), strict=True):
            empty = own.gaps.all(axis=-1)
            logs = block.log_likelihood(theta, own.with_y(np.where(empty[..., None], 0, own.y)))
            total = total + np.where(empty, 0, logs)
        return total

    def logpdf(self, unknowns: Unknowns) -> Floats:
        pairs = zip(self._blocks, self.split(unknowns), strict=True)
        return np.asarray(sum(block.logpdf(own) for block, own in pairs))

    def marginals(self) -> dict[str, Distribution]:
        return self.joined([block.marginals() for block in self._blocks])

    def predictive(self, **row_data: Any) -> Distribution:
        return _TablePredictive(self, row_data)

    def draw(self, size: Shape, rng: np.random.Generator) -> Unknowns:
        return self.joined([block.draw(size, rng) for block in self._blocks])

    def with_derived(self, unknowns: Unknowns) -> Unknowns:
        pairs = zip(self._blocks, self.split(unknowns), strict=True)
        return self.joined([block.with_derived(own) for block, own in pairs])

    def sample(
        self, unknowns: Unknowns, n: int, row_data: RowData, rng: np.random.Generator
    ) -> Floats:
        y = np.empty((n, self.width))
        for (at, block), own in zip(self.parts, self.split(unknowns), strict=True):
            y[:, at] = block.sample(own, n, row_data, rng).reshape(n, len(at))
        return y

    def likelihood_blocks(self, unknowns: Unknowns, row_data: RowData) -> ColumnBlocks:
        pairs = zip(self.parts, self.split(unknowns), strict=True)
        return self._in_table([part.likelihood_blocks(own, row_data) for (_, part), own in pairs])

    def predictive_blocks(self, row_data: RowData) -> ColumnBlocks:
        return self._in_table([part.predictive_blocks(row_data) for _, part in self.parts])

    def _in_table(self, by_part: list[ColumnBlocks]) -> ColumnBlocks:
        return [
            ([positions[at] for at in held], block)
            for (positions, _), blocks in zip(self.parts, by_part, strict=True)
            for held, block in blocks
        ]

    @property
    def _blocks(self) -> list[Family[Any]]:
        return [block for _, block in self.parts]

    @cached_property
    def _suffixes(self) -> list[str]:
        keys = list(self.prior.blocks)
        plain = next((key for key in keys if isinstance(key, tuple)), ())
        # netCDF takes a slash for a path, and "_bis" marks a matrix's second axis.
        names = ["" if key == plain else f"_{columns_in(key)[0]}".replace("/", "_") for key in keys]
        clash = len(set(names)) < len(names) or any(name.startswith("_bis") for name in names)
        return [f"_{number}" for number in range(len(keys))] if clash else names

    def _with_own_axes(self, by_part: Sequence[Mapping[str, tuple[str, ...]]]) -> dict[str, Any]:
        pairs = zip(self._suffixes, by_part, strict=True)
        return self.joined(
            [{k: tuple(dim + end for dim in dims) for k, dims in own.items()} for end, own in pairs]
        )

    def _by_block(self, data: Observations) -> Iterator[tuple[Family[Any], Observations]]:
        for at, block in self.parts:
            yield block, Observations(data.y[..., at], _own(data.row_data, block))


@dataclass(frozen=True, eq=False)
class _TablePredictive:
    """The blocks' predictives as one distribution: a density of numbers, times chances."""

    family: IndependentFamily
    row_data: dict[str, Any]

    def logpdf(self, x: Floats) -> Floats:
        x, total = x[..., None] if self.family.width == 1 else x, np.zeros(())
        for at, block in self.family.parts:
            frozen = block.predictive(**_own(self.row_data, block))
            if len(at) > 1:
                total = total + frozen.logpdf(x[..., at])
                continue
            column = x[..., at[0]]
            finite = np.where(np.isfinite(column), column, 0)
            logs = frozen.logpmf(finite) if block.discrete else frozen.logpdf(finite)
            total = total + np.select([np.isnan(column), np.isinf(column)], [0, -np.inf], logs)
        return total

    def rvs(self, size: Any, random_state: np.random.Generator) -> Any:
        by_row = np.broadcast_shapes(*map(np.shape, self.row_data.values()))
        shape = by_row if size is None else tuple(np.atleast_1d(size))
        y = np.empty((*shape, self.family.width))
        for at, block in self.family.parts:
            frozen = block.predictive(**_own(self.row_data, block))
            y[..., at] = np.reshape(frozen.rvs(shape, random_state=random_state), (*shape, len(at)))
        return self.family.decode(y)

    def __repr__(self) -> str:
        return f"{len(self.family.parts)} independent blocks"


def _own(row_data: Mapping[str, Any], block: Family[Any]) -> dict[str, Any]:
    return {name: row_data[name] for name in block.row_data_names if name in row_data}
