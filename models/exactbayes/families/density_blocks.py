"""A block of columns' distribution in each term of a mixture: a t or Normal, or any other.

Every array starts with the axes (distribution, term). The first has the length 1 unless the block
differs from row to row, by their row data or by what it is conditioned on.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special, stats

from .._core.types import Floats, Ints
from .._numerics.special import log_rising

type ColumnBlock = Elliptical | SciPyColumn | CategoryColumn
#: Each block with the positions of its columns.
type ColumnBlocks = list[tuple[list[int], ColumnBlock]]


@dataclass(frozen=True, eq=False)
class Elliptical:
    """A Student-t whose shape matrix has the Cholesky factor ``spread × factor``."""

    #: None for a Normal.
    df: Floats | None
    loc: Floats
    factor: Floats
    spread: Floats
    is_discrete, support = False, (-np.inf, np.inf)

    @classmethod
    def of(cls, df: Any, loc: Floats, shape: Floats) -> Self:
        ones = np.ones((1, len(loc)))
        df = None if df is None else df * ones
        return cls(df, loc[None], np.linalg.cholesky(shape)[None], ones)

    @classmethod
    def in_one_column(cls, df: Any, loc: Any, scale: Any) -> Self:
        loc, scale, _ = np.atleast_2d(*np.broadcast_arrays(loc, scale, 0 if df is None else df))
        ones = np.ones(loc.shape)
        return cls(None if df is None else df * ones, loc[..., None], ones[..., None, None], scale)

    def map(self, change: Callable[[Any], Any]) -> Self:
        df = None if self.df is None else change(self.df)
        return type(self)(df, change(self.loc), change(self.factor), change(self.spread))

    def select(self, positions: list[int]) -> Self:
        if positions == list(range(self.loc.shape[-1])):
            return self
        # Leading columns that stay where they are keep their part of the factor.
        kept = int(np.cumprod(np.equal(positions, range(len(positions)))).sum())
        rows = self.factor[..., positions, :]
        factor = rows[..., : len(positions)].copy()
        if kept < len(positions):
            rest = np.linalg.qr(rows[..., kept:, kept:].mT, mode="r").mT
            factor[..., kept:, kept:] = rest * np.sign(np.linalg.diagonal(rest))[..., None, :]
        return replace(self, loc=self.loc[..., positions], factor=factor)

    def given_first(self, x: Floats) -> Self:
        """The other columns. At z scales from its centre, the first one moves them along the
        regression line, and a t gains a degree of freedom and √((df + z²) / (df + 1)) in spread.
        """
        step = (x - self.loc[..., 0]) / self.factor[..., 0, 0]
        loc = self.loc[..., 1:] + step[..., None] * self.factor[..., 1:, 0]
        df, spread = self.df, self.spread
        if df is not None:
            df, spread = df + 1, np.hypot(np.sqrt(df) * spread, step) / np.sqrt(df + 1)
        return type(self)(df, loc, self.factor[..., 1:, 1:], spread)

    def given_leading(self, x: Floats) -> Self:
        """As ``given_first``, for as many columns at once as the last axis of ``x`` holds."""
        count = x.shape[-1]
        steps = x - self.loc[..., :count]
        for j in range(count):
            steps[..., j] -= np.vecdot(self.factor[..., j, :j], steps[..., :j])
            steps[..., j] /= self.factor[..., j, j]
        loc = self.loc[..., count:] + np.matvec(self.factor[..., count:, :count], steps)
        df, spread = self.df, self.spread
        if df is not None:
            df, spread = (
                df + count,
                np.sqrt((df * spread**2 + np.vecdot(steps, steps)) / (df + count)),
            )
        return type(self)(df, loc, self.factor[..., count:, count:], spread)

    def given_scale(self, uniforms: Floats) -> Self:
        """A t is a Normal with a random scale. This is the Normal at these quantiles of that."""
        if self.df is None:
            return self
        precision = special.gammaincinv(self.df / 2, uniforms) / (self.df / 2)
        return replace(self, df=None, spread=self.spread / np.sqrt(precision))

    def sample(self, terms: Ints, rng: np.random.Generator) -> Floats:
        noise = np.matvec(self.factor[0, terms], rng.standard_normal(self.loc[0, terms].shape))
        spread = self.spread[0, terms]
        if self.df is not None:
            spread = spread / np.sqrt(rng.chisquare(self.df[0, terms]) / self.df[0, terms])
        return self.loc[0, terms] + spread[:, None] * noise

    # Of the first column.

    @cached_property
    def scale(self) -> Floats:
        return self.spread * self.factor[..., 0, 0]

    def place(self) -> tuple[Floats, Floats]:
        """Each term's middle and rough width."""
        return self.loc[..., 0], self.scale

    def log_density(self, x: Floats) -> Floats:
        return self.log_standard((x - self.loc[..., 0]) / self.scale) - np.log(self.scale)

    def log_standard(self, z: Any) -> Floats:
        with np.errstate(over="ignore"):
            if self.df is None:
                return -(z**2 + np.log(2 * np.pi)) / 2
            return self._log_peak - (self.df + 1) / 2 * np.log1p(z**2 / self.df)

    def tail(self, x: Floats, upper: bool) -> Floats:
        z = (x - self.loc[..., 0]) / (-self.scale if upper else self.scale)
        return special.ndtr(z) if self.df is None else special.stdtr(self.df, z)

    def moments(self) -> tuple[Floats, Floats]:
        if self.df is None:
            return self.loc[..., 0], self.scale**2
        inflation = np.divide(
            self.df, self.df - 2, np.full(self.df.shape, np.inf), where=self.df > 2
        )
        return np.where(self.df > 1, self.loc[..., 0], np.inf), self.scale**2 * inflation

    @cached_property
    def _log_peak(self) -> Floats:
        df: Any = self.df
        return log_rising(df / 2, 0.5) - np.log(df * np.pi) / 2


@dataclass(frozen=True, eq=False)
class SciPyColumn:
    """One column that follows any of SciPy's distributions."""

    kind: Any
    arguments: dict[str, Floats]

    def map(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(self.kind, {name: change(x) for name, x in self.arguments.items()})

    def sample(self, terms: Ints, rng: np.random.Generator) -> Floats:
        arguments = {name: x[0, terms] for name, x in self.arguments.items()}
        return self.kind.rvs(**arguments, size=len(terms), random_state=rng)[:, None]

    def log_density(self, x: Floats) -> Floats:
        return (self.kind.logpmf if self.is_discrete else self.kind.logpdf)(x, **self.arguments)

    def tail(self, x: Floats, upper: bool) -> Floats:
        return (self.kind.sf if upper else self.kind.cdf)(x, **self.arguments)

    def moments(self) -> tuple[Floats, Floats]:
        return self.kind.stats(**self.arguments, moments="mv")

    def place(self) -> tuple[Floats, Floats]:
        low, middle, high = (self.kind.ppf(q, **self.arguments) for q in (0.25, 0.5, 0.75))
        return middle, high - low

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.kind, stats.rv_discrete)

    @property
    def support(self) -> tuple[float, float]:
        """That of the first term, which all share."""
        return self.kind.support(**{name: x[0, 0] for name, x in self.arguments.items()})


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """One column of codes 0, 1, 2, ...."""

    #: (distribution, term, category)
    chances: Floats
    is_discrete = True

    def map(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(change(self.chances))

    def sample(self, terms: Ints, rng: np.random.Generator) -> Floats:
        return rng.multinomial(1, self.chances[0, terms]).argmax(axis=1)[:, None].astype(float)

    def log_density(self, x: Floats) -> Floats:
        rows = np.arange(len(x)) % len(self.chances)
        return special.xlogy(1, self.chances[rows, :, x[:, 0].astype(int)])

    def tail(self, x: Floats, upper: bool) -> Floats:
        return ((np.arange(self.chances.shape[-1]) > x) == upper) @ self.chances[0].T

    def moments(self) -> tuple[Floats, Floats]:
        codes = np.arange(self.chances.shape[-1])
        return self.chances @ codes, self.chances @ codes**2 - (self.chances @ codes) ** 2

    @property
    def support(self) -> tuple[float, float]:
        return 0, self.chances.shape[-1] - 1


def one_column(frozen: Any) -> ColumnBlocks:
    """From a frozen SciPy distribution whose parameters have an entry for each term."""
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    if frozen.dist.name in ("norm", "t"):
        loc, scale = given.get("loc", 0.0), given.get("scale", 1.0)
        return [([0], Elliptical.in_one_column(given.get("df"), loc, scale))]
    arrays = map(np.atleast_2d, np.broadcast_arrays(*given.values()))
    return [([0], SciPyColumn(frozen.dist, dict(zip(given, arrays, strict=True))))]
