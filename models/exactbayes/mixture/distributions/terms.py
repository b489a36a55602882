"""A weighted sum of terms, within each of which the blocks of columns are independent.

The columns are latent ones, and keep their positions in the whole table, whichever are left.

This is the one mixture density in NumPy. ``Components`` is its compiled twin, for exact values.

A value that is known only to lie in an interval is integrated out by the GHK simulator (Geweke
1991; Genz 1992). Each term takes one point of the interval, and is weighted by the interval's
probability. Heavy terms are first split into many, whose points spread as Sobol's sequence does.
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
from ...families.density_blocks import ColumnBlocks, Elliptical
from ..answers.components import Components
from ..cells.intervals import Intervals, normal_within

TERMS_AT_ONCE = 500_000
#: The starts of terms that are all one mixture.
_WHOLE = np.zeros(1, dtype=int)
#: A mixture is split into about as many terms again as it has, and into no fewer than this.
_FEWEST_SPLIT = 64
#: The table of Sobol points. Longer runs of terms and columns go round it again.
_POINTS, _DIMENSIONS = 2**12, 256
#: A rounding step below this share of a term's scale changes its answers by under 0.1%.
SLIGHT_STEP = 0.1
#: The scale of a value that is known, but must stay among the columns. Thresholds are near 1.
_PINNED = 1e-12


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
        self, columns: list[int], known: Intervals, wanted: Collection[int] = ()
    ) -> tuple[Self, Ints]:
        """Ordered and split for ``given``, and the position that each term had before."""
        has_point = ~np.isnan(known.point).any(axis=0)
        order = np.array(columns, dtype=int)[np.argsort(~has_point, kind="stable")].tolist()
        terms = self.select(list(dict.fromkeys([*order, *wanted])))
        if terms.points is not None or not terms._needs_points(columns, known, wanted):
            return terms, np.arange(self.count)
        weights = np.exp(self.log_weights).mean(axis=0)
        wanted_copies = weights * max(_FEWEST_SPLIT, self.count / weights.sum())
        # Powers of two, the largest first, give each term a balanced run of Sobol's sequence.
        copies = 2 ** np.ceil(np.log2(wanted_copies.clip(1, _POINTS))).astype(int)
        ranks, sources = np.argsort(-copies, kind="stable"), np.arange(self.count).repeat(copies)
        firsts = np.empty_like(copies)
        firsts[ranks] = np.cumsum(copies[ranks]) - copies[ranks]
        points = np.arange(len(sources)) + (firsts - (np.cumsum(copies) - copies))[sources]
        terms = terms.some_terms(sources)
        log_weights = terms.log_weights - np.log(copies)[sources]
        return type(self)(log_weights, terms.blocks, points[None] % _POINTS), sources

    def given(self, columns: list[int], known: Intervals, wanted: Collection[int] = ()) -> Self:
        """The other columns' distribution, given each row. It must be ``ready_for`` them."""
        joint = self._joined_with(columns, known, wanted)
        with np.errstate(invalid="ignore"):
            log_weights = joint.log_weights - _log_sums(joint.log_weights, _WHOLE)
        return replace(joint, log_weights=log_weights)

    def log_density(self, columns: list[int], known: Intervals, starts: Ints = _WHOLE) -> Floats:
        """(row, mixture): a density in the exact values, its mean over each rounding step, and the
        probability of the wide intervals.

        The terms may be those of several mixtures, each from its start to the next.
        """
        logs, gaps, wide = np.zeros((len(known), len(starts))), known.gaps, known.wide
        # A gap among wide intervals is the whole line, which saves on patterns.
        boxed = wide.any(axis=0) & np.isnan(known.point).all(axis=0)
        patterns = np.where(
            boxed, 2 * (wide & boxed).any(axis=1, keepdims=True), ~gaps * (1 + wide)
        )
        for pattern in (
            patterns[:1] if (patterns == patterns[:1]).all() else np.unique(patterns, axis=0)
        ):
            rows, at = np.flatnonzero((patterns == pattern).all(axis=1)), np.flatnonzero(pattern)
            if len(at) == 0:
                logs[rows] = _log_sums(self.some_distributions(rows).log_weights, starts)
                continue
            kept, own = np.array(columns)[at].tolist(), known[rows][:, at]
            terms, sources = self.some_distributions(rows).ready_for(kept, own)
            for part in chunks(len(rows), terms.count, TERMS_AT_ONCE):
                joint = terms.some_distributions(part)._joined_with(kept, own[part], ())
                logs[rows[part]] = _log_sums(joint.log_weights, np.searchsorted(sources, starts))
        return logs

    def sample(self, columns: list[int], count: int, rng: np.random.Generator) -> Floats:
        """From the first distribution."""
        cumulative, z = np.cumsum(np.exp(self.log_weights[0])), np.empty((count, len(columns)))
        chosen = np.searchsorted(cumulative / cumulative[-1], rng.random(count))
        for held, block in self.blocks:
            z[:, [columns.index(column) for column in held]] = block.sample(chosen, rng)
        return z

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        blocks: ColumnBlocks = [(held, block.map(change)) for held, block in self.blocks]
        points = None if self.points is None else change(self.points)
        return type(self)(change(self.log_weights), blocks, points)

    def _needs_points(self, columns: list[int], known: Intervals, wanted: Collection[int]) -> bool:
        """A block's last interval has a formula, and a slight rounding step needs nothing."""
        weights, steps = np.exp(self.log_weights), known.steps.max(axis=0, initial=0)
        for held, block in self.blocks:
            for place, column in enumerate(held if isinstance(block, Elliptical) else ()):
                if column not in columns:
                    break
                at, is_last = columns.index(column), place == len(held) - 1
                if np.isnan(known.point[:, at]).any() and (not is_last or column in wanted):
                    return True
                squares = (steps[at] / (block.spread * block.factor[..., place, place])) ** 2  # type: ignore[union-attr]
                if steps[at] and np.mean(weights * squares) > SLIGHT_STEP**2 * weights.mean():
                    return True
        return False

    def _joined_with(self, columns: list[int], known: Intervals, wanted: Collection[int]) -> Self:
        """Each term weighted by what is known. The columns must lead their blocks."""
        log_weights, blocks = self.log_weights, list[Any]()
        for held, block in self.blocks:
            while held and held[0] in columns:
                column, held = held[0], held[1:]
                own = known[:, columns.index(column), None]
                if not np.isnan(own.point).any():
                    x = own.point
                    if self.points is not None and own.steps.any():
                        x = own.lower + own.steps * self._uniforms(column)
                    log_weights = log_weights + block.log_density(x)
                elif held or column in wanted:
                    assert isinstance(block, Elliptical)
                    block = block.given_scale(self._uniforms(-1 - column))
                    x, log_mass = _point_within(block, own, self._uniforms(column))
                    log_weights = log_weights + log_mass
                else:
                    log_weights = log_weights + _log_mass(block, own)
                if column in wanted:
                    pinned = np.broadcast_to(x, log_weights.shape)
                    blocks.append(([column], _pinned(block, pinned)))
                block = block.given_first(x) if isinstance(block, Elliptical) and held else block
            blocks += [(held, block)] * bool(held)
        return type(self)(log_weights, blocks, self.points)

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


def _pinned(block: Any, x: Floats) -> Any:
    """A column that is given and also asked about, since two of the table's columns share it."""
    if isinstance(block, Elliptical):
        return Elliptical.in_one_column(None, x, _PINNED)
    return type(block)(1.0 * (x[..., None] == np.arange(block.chances.shape[-1])))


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
