"""A weighted sum of terms, within each of which the blocks of columns are independent.

The columns are latent ones, and keep their positions in the whole table, whichever are left.

This is the one mixture density in NumPy. ``Components`` is its compiled twin, for exact values.

A value that is known only to lie in an interval is integrated out by the GHK simulator (Geweke
1991; Genz 1992). Each term takes one point of the interval, and is weighted by the interval's
probability. Heavy terms are first split into many, whose points spread as Sobol's sequence does.
A label that the numbers depend on, and that is not known, is drawn in the same way.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.stats import qmc

from ..._core.observations import RowData
from ..._core.types import Floats, Ints
from ..._numerics.chunks import chunks
from ..._numerics.special import log_or_minus_inf
from ...families.contract import family_of
from ...families.density_blocks import CategoryColumn, ColumnBlocks, Elliptical
from ..answers.components import Components
from ..cells.intervals import Intervals, normal_within
from ..cells.label_tables import LabelTable

TERMS_AT_ONCE = 500_000
#: The starts of terms that are all one mixture.
_WHOLE = np.zeros(1, dtype=int)
#: A mixture is split into about as many terms again as it has, and into no fewer than the first of
#: these. The second is for a conditional predictive: there is only one, where a band has hundreds.
FEWEST_SPLIT, FEWEST_FOR_PREDICTIVE = 64, 4096
#: The table of Sobol points. Longer runs of terms and columns go round it again.
_POINTS, _DIMENSIONS = 2**13, 128
#: A rounding step below this share of a term's scale changes its answers by under 0.1%.
SLIGHT_STEP = 0.1
#: A table whose labels are asked about takes this share of its draws evenly, so that a rare label
#: is not missed, and up to so many times the terms.
_EVEN_SHARE, _MOST_FOR_LABELS = 0.2, 8


@dataclass(frozen=True, eq=False)
class MixtureTerms:
    #: (distribution, term)
    log_weights: Floats
    blocks: ColumnBlocks
    #: (1, term): each term's point in the table, once the terms have been split.
    points: Ints | None = None

    @classmethod
    def of(cls, components: Components, row_data: RowData) -> Self:
        possible = np.isfinite(components.log_weights)
        blocks = family_of(components.posteriors(possible)).predictive_blocks(row_data)
        return cls(components.log_weights[None, possible], blocks)

    @property
    def count(self) -> int:
        return self.log_weights.shape[1]

    def some_terms(self, which: Any) -> Self:
        return self.mapped(lambda array: array[:, which])

    def some_distributions(self, which: Any) -> Self:
        """What all the distributions share stays as it is."""
        return self.mapped(lambda array: array if len(array) == 1 else array[which])

    def select(self, columns: list[int]) -> Self:
        """The marginal. Within each block, the columns come into this order."""
        blocks: ColumnBlocks = []
        for held, block in self.blocks:
            if kept := [column for column in columns if column in held]:
                positions = [held.index(column) for column in kept]
                chosen = block.select(positions) if isinstance(block, Elliptical) else block
                blocks.append((kept, chosen))
        return replace(self, blocks=blocks)

    def ready_for(
        self, known: Intervals, wanted: Collection[int] = (), fewest: int = FEWEST_SPLIT
    ) -> tuple[Self, Ints]:
        """Ordered and split for ``given``, and the position that each term had before."""
        columns = _columns_of(known)
        tables = self._tables_for(known, {*columns, *wanted})
        hidden = [at for table in tables for at in (*table.dummies, table.at)]
        terms = self.select([*hidden, *columns, *wanted])
        is_open = any(known.gaps[:, list(table.members)].any() for table in tables)
        if terms.points is not None or not (is_open or terms._needs_points(known)):
            return terms, np.arange(self.count)
        weights = np.exp(self.log_weights).mean(axis=0)
        cells = np.prod([len(t.cells) for t in tables if set(t.members) & set(wanted)], dtype=float)
        total = max(fewest, FEWEST_SPLIT * min(cells, _MOST_FOR_LABELS), self.count / weights.sum())
        wanted_copies = weights * total
        # Powers of two, the largest first, give each term a balanced run of Sobol's sequence.
        copies = 2 ** np.ceil(np.log2(wanted_copies.clip(1, _POINTS))).astype(int)
        ranks, sources = np.argsort(-copies, kind="stable"), np.arange(self.count).repeat(copies)
        firsts = np.empty_like(copies)
        firsts[ranks] = np.cumsum(copies[ranks]) - copies[ranks]
        points = np.arange(len(sources)) + (firsts - (np.cumsum(copies) - copies))[sources]
        terms = terms.some_terms(sources)
        log_weights = terms.log_weights - np.log(copies)[sources]
        return type(self)(log_weights, terms.blocks, points[None] % _POINTS), sources

    def given(self, known: Intervals, wanted: Collection[int] = ()) -> Self:
        """The ``wanted`` columns' distribution, given each row. It must be ``ready_for`` them."""
        joint = self._joined_with(known, wanted)
        with np.errstate(invalid="ignore"):
            log_weights = joint.log_weights - _log_sums(joint.log_weights, _WHOLE)
        return replace(joint, log_weights=log_weights)

    def log_density(
        self, known: Intervals, starts: Ints = _WHOLE, fewest: int = FEWEST_SPLIT
    ) -> Floats:
        """(row, mixture): a density in the exact values, its mean over each rounding step, and the
        probability of the wide intervals.

        The terms may be those of several mixtures, each from its start to the next.
        """
        logs, wide = np.zeros((len(known), len(starts))), known.wide
        # Rows that differ only in which labels or wide intervals they lack are taken together.
        pooled = wide.any(axis=0) & np.isnan(known.point).all(axis=0)
        members = [at for table in known.tables for at in table.members]
        pooled[members] = True
        lacking = [(each & pooled).any(axis=1) for each in (known.gaps, wide)]
        patterns = np.column_stack([(known.gaps + 2 * wide)[:, ~pooled], *lacking])
        is_one = (patterns == patterns[:1]).all()
        for pattern in patterns[:1] if is_one else np.unique(patterns, axis=0):
            rows = np.flatnonzero((patterns == pattern).all(axis=1))
            terms, sources = self.some_distributions(rows).ready_for(known[rows], (), fewest)
            labels = np.nan_to_num(known.point[np.ix_(rows, members)], nan=-1)
            if members and (labels == labels[0]).all():
                terms = terms._with_labels(known[rows], ())
            for part in chunks(len(rows), terms.count, TERMS_AT_ONCE):
                joint = terms.some_distributions(part)._joined_with(known[rows[part]], ())
                logs[rows[part]] = _log_sums(joint.log_weights, np.searchsorted(sources, starts))
        return logs

    def sample(self, width: int, count: int, rng: np.random.Generator) -> Floats:
        """From the first distribution. The columns that it lacks are NaN."""
        cumulative, z = np.cumsum(np.exp(self.log_weights[0])), np.full((count, width), np.nan)
        chosen = np.searchsorted(cumulative / cumulative[-1], rng.random(count))
        for held, block in self.blocks:
            z[:, held] = block.sample(chosen, rng)
        return z

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        blocks: ColumnBlocks = [(held, block.map(change)) for held, block in self.blocks]
        points = None if self.points is None else change(self.points)
        return type(self)(change(self.log_weights), blocks, points)

    def _tables_for(self, known: Intervals, columns: set[int]) -> list[LabelTable]:
        """Those that hold any of these columns, or on which they depend."""
        shifted = {at for held, _ in self.blocks if columns & set(held) for at in held}
        return [
            table
            for table in known.tables
            if any(held == [table.at] for held, _ in self.blocks)
            and (columns & set(table.members) or shifted & set(table.dummies))
        ]

    def _needs_points(self, known: Intervals) -> bool:
        """A block's last interval has a formula, and a slight rounding step needs nothing."""
        weights, steps = np.exp(self.log_weights), known.steps.max(axis=0, initial=0)
        lacks_point = np.isnan(known.point).any(axis=0) & ~known.gaps.all(axis=0)
        for held, block in self.blocks:
            if lacks_point[held[:-1]].any():
                return True
            for place in np.flatnonzero(steps[held]):
                assert isinstance(block, Elliptical)
                shares = steps[held[place]] / (block.spread * block.factor[..., place, place])
                if np.mean(weights * shares**2) > SLIGHT_STEP**2 * weights.mean():
                    return True
        return False

    def _with_labels(self, known: Intervals, wanted: Collection[int]) -> Self:
        """Each term with one cell of each table, and with its numbers shifted to match."""
        tables = {table.at: table for table in known.tables}
        log_weights, dummies, blocks = self.log_weights, dict[int, Floats](), list[Any]()
        for held, block in self.blocks:
            if not (isinstance(block, CategoryColumn) and (table := tables.get(held[0]))):
                continue
            allowed, (codes, design) = table.allowed(known.point), table.arrays
            if (allowed == allowed[:1]).all() and len(block.chances) == 1:
                allowed = allowed[:1]  # the rows can then share the work
            even = _EVEN_SHARE * bool(set(table.members) & set(wanted))
            cells, logs = self._cells(block.chances, table, allowed, even)
            log_weights = log_weights + logs
            dummies |= {at: design[cells, k] for k, at in enumerate(table.dummies)}
            for member, own in zip(table.members, codes.T, strict=True):
                if member in wanted:
                    chances = own[np.broadcast_to(cells, logs.shape), None] == np.unique(own)
                    blocks.append(([member], CategoryColumn(1.0 * chances)))
        for held, block in self.blocks:
            count = len(dummies.keys() & set(held))
            if isinstance(block, Elliptical) and 0 < count < len(held):
                values = np.stack(np.broadcast_arrays(*(dummies[at] for at in held[:count])), -1)
                blocks.append((held[count:], block.given_leading(values)))
            elif count == 0 and held[0] not in tables:
                blocks.append((held, block))
        return type(self)(log_weights, blocks, self.points)

    def _joined_with(self, known: Intervals, wanted: Collection[int]) -> Self:
        """Each term weighted by what is known. Those columns must lead their blocks."""
        terms = self._with_labels(known, wanted) if known.tables else self
        log_weights, blocks = terms.log_weights, []
        for held, block in terms.blocks:
            while held and held[0] not in wanted:
                column, held = held[0], held[1:]
                own = known[:, column, None]
                if not np.isnan(own.point).any():
                    x = own.point
                    if self.points is not None and own.steps.any():
                        x = own.lower + own.steps * self._uniforms(column)
                    log_weights = log_weights + block.log_density(x)
                elif held:
                    assert isinstance(block, Elliptical)
                    block = block.given_scale(self._uniforms(-1 - column))
                    x, log_mass = _point_within(block, own, self._uniforms(column))
                    log_weights = log_weights + log_mass
                else:
                    log_weights = log_weights + _log_mass(block, own)
                block = block.given_first(x) if isinstance(block, Elliptical) and held else block
            blocks += [(held, block)] * bool(held)
        shape = np.broadcast_shapes(log_weights.shape, (len(known), 1))
        return type(self)(np.broadcast_to(log_weights, shape), blocks, self.points)

    def _cells(
        self, chances: Floats, table: LabelTable, allowed: Any, even: float
    ) -> tuple[Ints, Floats]:
        """(row, term): a cell that the row's labels allow, and its log importance weight."""
        cells = allowed.argmax(axis=1)[:, None]
        logs = CategoryColumn(chances).log_density(cells.astype(float))
        if (is_open := allowed.sum(axis=1) > 1).any():
            cells = cells.repeat(self.count, axis=1)
        for mask in np.unique(allowed[is_open], axis=0):
            rows = np.flatnonzero((allowed == mask).all(axis=1))
            own = (chances if len(chances) == 1 else chances[rows])[..., mask]
            total = own.sum(axis=-1, keepdims=True).clip(min=np.finfo(float).tiny)
            shares = (1 - even) * own / total + even / mask.sum()
            passed = shares.cumsum(axis=-1)[..., :-1] < self._uniforms(table.at)[..., None]
            chosen = passed.sum(axis=-1, keepdims=True)
            cells[rows] = np.flatnonzero(mask)[chosen[..., 0]]
            with np.errstate(invalid="ignore"):
                ratios = np.take_along_axis(np.nan_to_num(own / shares), chosen, axis=-1)
            logs[rows] = log_or_minus_inf(ratios[..., 0])
        return cells, logs

    def _uniforms(self, column: int) -> Floats:
        """Columns from 0 up take the even dimensions, and those below 0 the odd ones."""
        return _sobol()[abs(2 * column + (column < 0)) % _DIMENSIONS][self.points]


def _point_within(normal: Elliptical, own: Intervals, uniforms: Floats) -> tuple[Floats, Floats]:
    """In each term, a point of the first column's interval and that interval's log probability."""
    (loc, scale), (lower, upper) = normal.place(), own.open_ends()
    white, log_mass = normal_within((lower - loc) / scale, (upper - loc) / scale, uniforms)
    if np.isnan(own.point).all():
        return loc + scale * white, log_mass
    x = np.where(np.isnan(own.point), loc + scale * white, own.point)
    return x, np.where(np.isnan(own.point), log_mass, normal.log_density(x))


def _log_mass(block: Any, own: Intervals) -> Floats:
    (loc, scale), (lower, upper) = block.place(), own.open_ends()
    if block.df is None:
        logs = normal_within((lower - loc) / scale, (upper - loc) / scale, np.array(0.5))[1]
    else:  # from the tail on the interval's own side
        lower, upper = lower - loc, upper - loc
        near, far = np.where(lower > -upper, [-lower, -upper], [upper, lower]) + loc
        logs = log_or_minus_inf((block.tail(near, False) - block.tail(far, False)).clip(min=0))
    if np.isnan(own.point).all():
        return logs
    return np.where(np.isnan(own.point), logs, block.log_density(own.point))


def _columns_of(known: Intervals) -> list[int]:
    """Those that any row knows: first the exact and the rounded, and then the wide."""
    columns = np.flatnonzero(~known.gaps.all(axis=0))
    return columns[
        np.argsort(np.isnan(known.point[:, columns]).any(axis=0), kind="stable")
    ].tolist()


@cache
def _sobol() -> Floats:
    points = qmc.Sobol(_DIMENSIONS, rng=0).random(_POINTS)
    return np.ascontiguousarray(points.T).clip(1e-9, 1 - 1e-9)


def _log_sums(logs: Floats, starts: Ints) -> Floats:
    peaks = np.maximum.reduceat(logs, starts, axis=1).clip(min=np.finfo(float).min)
    lengths = np.diff(starts, append=logs.shape[1])
    terms = np.exp(logs - (peaks if len(starts) == 1 else peaks.repeat(lengths, axis=1)))
    with np.errstate(divide="ignore"):
        return peaks + np.log(np.add.reduceat(terms, starts, axis=1))
