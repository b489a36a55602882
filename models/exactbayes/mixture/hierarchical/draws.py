"""What a run over groups leaves, and the random measures that follow from it.

Given the tables, G₀ is a Dirichlet process posterior in which each table counts as one row. Given
G₀, group j's weights on its atoms are Dirichlet(α × their weights + the group's rows there).
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ..._core.observations import Observations
from ..._core.types import Floats, Ints
from ...families.contract import family_of
from ...process.franchise import Franchise
from ..answers.components import Components
from ..answers.measures import Measures, measures_of
from ..answers.points import Points
from ..cells.coding import Coding
from ..draws import Draws
from .groups import NEW, Groups

#: In place of a group's code: each of the fitted rows follows its own group.
OWN = -2


@dataclass(frozen=True, eq=False)
class GroupedDraws(Draws):
    """Its ``law`` is the top level's, and ``of_law`` holds whichever concentrations are unknown."""

    franchise: Franchise
    groups: Groups
    #: Beside ``sizes``: each cluster's tables.
    tables: Ints
    #: The group that the next row, and the random measure, belong to.
    code: int = NEW

    @classmethod
    def around(cls, draws: Draws, franchise: Franchise, groups: Groups, tables: Ints) -> Self:
        shared = {field.name: getattr(draws, field.name) for field in fields(Draws)}
        return cls(**shared, franchise=franchise, groups=groups, tables=tables)

    def concentration(self, name: str = "concentration") -> Floats:
        """By the number of the draw, known or not."""
        values = self.of_law.get(name, getattr(self.franchise, name))
        return np.broadcast_to(values, self.n_clusters.shape).ravel()

    def labelled(self) -> Self:
        if self.keep_every == 1:
            return self
        return replace(super().labelled(), tables=self.tables[self.positions(self.kept)[0]])

    def counts(self, numbers: Ints, starts: Ints, length: int) -> Ints:
        """The group's rows in each cluster, where each draw's first cluster is at its start."""
        if self.code == NEW:
            return np.zeros(length, dtype=int)
        assert self.keep_every == 1
        labels = self.labels.reshape(-1, self.n_rows)[
            np.ix_(numbers, self.groups.rows_of(self.code))
        ]
        return np.bincount((labels + starts[:, None]).ravel(), minlength=length)

    def pulls(self, numbers: Ints) -> Floats:
        """Beside ``positions``: each cluster's tables, and γ for the base."""
        positions, owners = self.positions(numbers)
        gamma = self.concentration("top_concentration")[numbers]
        return np.where(self.sizes[positions] > 0, self.tables[positions], gamma[owners])

    def components(self, numbers: Ints) -> Components:
        (positions, owners), top = self.positions(numbers), self.pulls(numbers)
        sizes, alpha = self.sizes[positions], self.concentration()[numbers]
        weights = top * (alpha / np.bincount(owners, top))[owners]
        weights += self.counts(numbers, np.flatnonzero(sizes == 0) + 1, len(sizes))
        weights /= np.bincount(owners, weights)[owners] * len(numbers)
        posteriors = family_of(self.clusters).take(positions).prior
        return Components.of(self.base, posteriors, sizes, np.log(weights))

    def log_weights_without(self, rows: Ints) -> Floats:
        numbers = np.arange(self.n_clusters.size)
        owners, top = self.positions(numbers)[1], self.pulls(numbers)
        shared = self.concentration()[owners] * draw_dirichlet(
            top, self.starts, np.random.default_rng(0)
        )
        codes, of_row = np.unique(self.groups.codes[rows], return_inverse=True)
        counts = [replace(self, code=c).counts(numbers, self.starts + 1, len(top)) for c in codes]
        weights = np.array(counts)[of_row] - self.own_clusters(rows) + shared
        return np.log(weights / np.add.reduceat(weights, self.starts, axis=1)[:, owners])

    def followed_by(self, later: Self) -> Self:
        by_chain = [
            np.split(each.tables, np.cumsum((each.n_clusters + 1).sum(axis=1))[:-1])
            for each in (self, later)
        ]
        tables = np.concatenate([part for pair in zip(*by_chain, strict=True) for part in pair])
        return replace(super().followed_by(later), tables=tables)


@measures_of.register(GroupedDraws)
def _grouped_measures(draws: GroupedDraws, numbers: Ints, rng: np.random.Generator) -> Measures:
    """From one state of ``rng``, all the groups get the same G₀, and so joint draws."""
    gamma = draws.concentration("top_concentration").reshape(draws.n_clusters.shape)
    top = Measures.of(
        replace(draws, sizes=draws.tables, of_law={"concentration": gamma}), numbers, rng
    )
    owners = np.repeat(np.arange(len(numbers)), np.diff(top.starts, append=len(top.weights)))
    shared, seed = draws.concentration()[numbers][owners] * top.weights, int(rng.integers(2**63))

    def of_group(code: int) -> Measures:
        counts = replace(draws, code=code).counts(numbers, top.starts, len(shared))
        stream = np.random.default_rng([seed, code - NEW])
        return replace(top, weights=draw_dirichlet(shared + counts, top.starts, stream))

    if draws.code != OWN:
        return of_group(draws.code)
    codes = range(len(draws.groups.labels))
    each = [(draws.groups.rows_of(code), of_group(code)) for code in codes]
    return _EveryGroup(top.family, top.starts, top.weights, top.atoms, each)


def draw_dirichlet(shapes: Floats, starts: Ints, rng: np.random.Generator) -> Floats:
    """One draw for each stretch of the shapes. It is made in logarithms, since they may be tiny."""
    lengths = np.diff(starts, append=len(shapes))
    logs = np.log(rng.standard_gamma(shapes + 1))
    logs -= rng.standard_exponential(len(shapes)) / np.maximum(shapes, 1e-290)
    weights = np.exp(logs - np.repeat(np.maximum.reduceat(logs, starts), lengths))
    return weights / np.repeat(np.add.reduceat(weights, starts), lengths)


@dataclass(frozen=True, eq=False)
class _EveryGroup(Measures):
    """For data sets with the fitted rows."""

    #: Each group's rows and measures.
    each: Sequence[tuple[Ints, Measures]]

    def log_densities(self, points: Points) -> Floats:
        logs = np.empty((len(self.starts), len(points.data)))
        for rows, measures in self.each:
            logs[:, rows] = measures.log_densities(points[rows])
        return logs

    def sample(
        self, measure: int, like: Observations, coding: Coding, rng: np.random.Generator
    ) -> Floats:
        start, stop = np.append(self.starts, len(self.weights))[measure : measure + 2]
        chosen, uniforms = np.empty(len(like), dtype=int), rng.random(len(like))
        for rows, measures in self.each:
            cumulative = measures.weights[start:stop].cumsum()
            chosen[rows] = start + cumulative.searchsorted(uniforms[rows] * cumulative[-1])
        by_row = {name: values[chosen] for name, values in self.atoms.items()}
        return coding.sampled(self.family, by_row, len(like), like.row_data, rng)
