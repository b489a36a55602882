"""The groups that a partition reports, made from the clusters of least expected loss.

Fragments are dissolved, and then the least distinct clusters are linked.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg, special
from scipy.spatial.distance import cdist

from ...._core.observations import Observations
from ...._core.types import Floats, Ints
from .features import Features
from .separation import PRIOR_ROWS, Separation, Space, n_parameters

_MOST_PASSES = 50
#: Keeps the border between two pieces of tied rows from being infinitely sharp.
_LEAST_VARIANCE = 1e-12
#: Rows so many sds away are no part of a group's tail, however few they are.
_REMOTE = 10.0
#: A group is compared with so many others: those with the nearest means.
_NEIGHBOURS = 6
#: A group that fragments have enlarged by this factor has its borders drawn again.
_GROWN = 1.05
#: The passes end when no row's chance of any group changes by more.
_SETTLED = 0.005
_FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class _Pieces:
    """By piece: the group that it is part of, its mean, and its variance across the cuts."""

    groups: Ints
    means: Floats
    variances: Floats

    @classmethod
    def cut(cls, points: Floats, groups: Ints, count: int, few: float) -> tuple[Self, Ints]:
        """The pieces, and each point's. The piece with the greatest scatter is halved each time."""
        labels, parents = groups.copy(), list(range(groups.max() + 1))
        while len(parents) < count:
            scatters = [_scatter(points[labels == piece]) for piece in range(len(parents))]
            if max(scatters) == 0:
                raise ValueError(
                    f"n_clusters is {count}, but the rows differ too little to make more than "
                    f"{len(parents)}."
                )
            widest = int(np.argmax(scatters))
            rows = np.flatnonzero(labels == widest)
            labels[rows[_upper_half(points[rows])]] = len(parents)
            parents.append(parents[widest])

        of_piece, variances = np.array(parents), np.ones(count)
        for group in np.flatnonzero(np.bincount(of_piece) > 1):
            pieces, rows = np.flatnonzero(of_piece == group), groups == group
            own = _k_means(points[rows], np.searchsorted(pieces, labels[rows]), few)
            labels[rows], variances[pieces] = pieces[own], _variance_across(points[rows], own)
        return cls(of_piece, _means(points, labels), variances), labels

    def shares(self, points: Floats) -> Floats:
        """(point, piece): the chance of the piece, given its group. Gaps are passed over."""
        squares = [np.nansum((points - mean) ** 2, axis=1) for mean in self.means]
        shares = -np.transpose(squares) / (2 * self.variances)
        for group in np.unique(self.groups):
            own = self.groups == group
            shares[:, own] = special.softmax(shares[:, own], axis=1)
        return shares


@dataclass(frozen=True, eq=False)
class Grouping:
    #: Each row's group, numbered from 0 for the largest.
    labels: Ints
    #: By group: the *whole* that it was cut from, or that it is. Drawn clusters stand for wholes.
    wholes: Ints
    #: Only if some whole was cut: the pieces, in the groups' order, and the space that they are in.
    cuts: tuple[_Pieces, Features] | None = None

    @classmethod
    def of(cls, labels: Ints) -> Self:
        labels = _largest_first(labels)
        return cls(labels, np.arange(labels.max() + 1))

    @classmethod
    def without_fragments(cls, data: Observations, clusters: Ints) -> Self:
        clusters = _largest_first(clusters)
        if clusters.max() == 0 or np.bincount(clusters).min() >= _ample(data):
            return cls.of(clusters)
        features = Features.of(data)
        space = Space.of(features.filled(data, clusters), clusters, features.least_variances)
        return cls.of(without_fragments(space, clusters, _ample(data)))

    @classmethod
    def into(cls, count: int, data: Observations, clusters: Ints) -> Self:
        """Exactly ``count`` groups."""
        if count > len(data):
            raise ValueError(f"n_clusters is {count}, but there are only {len(data)} rows.")
        features, clusters, n = Features.of(data), _largest_first(clusters), len(data)
        points = features.filled(data, clusters)
        # Outliers are few beside all the rows, and few beside an even share of them.
        few = min(np.sqrt(n) / 2, n / (4 * count))
        space = Space.of(points, clusters, features.least_variances)
        wholes, core = _joined_down_to(space, clusters, _ample(data), count, few)
        if wholes.max() + 1 == count:
            return cls.of(wholes)
        if len(np.unique(points[core], axis=0)) < count:
            core = np.arange(n)
        pieces, of_core = _Pieces.cut(points[core], wholes[core], count, few)
        labels = np.where(pieces.groups == wholes[:, None], pieces.shares(points), -1).argmax(
            axis=1
        )
        labels[core] = of_core
        ranked = _largest_first(labels)
        order = labels[np.unique(ranked, return_index=True)[1]]
        pieces = _Pieces(pieces.groups[order], pieces.means[order], pieces.variances[order])
        return cls(ranked, pieces.groups, (pieces, features))

    def shares(self, data: Observations) -> Floats:
        """(row, group): the chance of the group, given its whole."""
        if self.cuts is None:
            return np.broadcast_to(1.0, (len(data), len(self.wholes)))
        pieces, features = self.cuts
        return pieces.shares(features.points(data))


def _ample(data: Observations) -> int:
    """With as many rows as a Normal has parameters, a cluster vouches for itself."""
    return n_parameters(data.width - len(data.categories))


def _largest_first(labels: Ints) -> Ints:
    """Clusters of one size keep the order in which they first appear."""
    labels = pd.factorize(labels)[0]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _scatter(points: Floats) -> float:
    return float(np.var(points - points[0], axis=0).sum() * len(points))


def _upper_half(points: Floats) -> Ints:
    """Along the first principal axis. Tied points stay together."""
    centred = points - points.mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    places = np.sum(centred * axis * np.sign(axis[np.abs(axis).round(6).argmax()]), axis=1)
    middle = np.median(places)
    return np.flatnonzero(places > middle if middle < places.max() else places == middle)


def _means(points: Floats, labels: Ints) -> Floats:
    return np.array([points[labels == label].mean(axis=0) for label in range(labels.max() + 1)])


def _k_means(points: Floats, labels: Ints, few: float) -> Ints:
    """Lloyd's algorithm, which stops before a piece would shrink to a few points."""
    for _ in range(_MOST_PASSES):
        moved = cdist(points, _means(points, labels)).argmin(axis=1)
        if (moved == labels).all() or np.bincount(moved, minlength=labels.max() + 1).min() <= few:
            break
        labels = moved
    return labels


def _variance_across(points: Floats, labels: Ints) -> float:
    """Within the pieces, in the directions in which their means differ."""
    means = _means(points, labels)
    directions = means - means.mean(axis=0)
    spread = np.mean(((points - means[labels]) @ directions.T) ** 2, axis=0).sum()
    return max(spread / max(np.sum(directions**2), _LEAST_VARIANCE), _LEAST_VARIANCE)


def without_fragments(space: Space, clusters: Ints, ample: int) -> Ints:
    """Each row's group, once the rows of every fragment have gone to its neighbours.

    A cluster of ``ample`` rows or more is never a fragment.
    """
    groups = _Agglomeration(space, clusters)
    groups.dissolve_fragments(lambda rows: len(rows) < ample)
    return groups.labels()


def _joined_down_to(
    space: Space, clusters: Ints, ample: int, count: int, few: float
) -> tuple[Ints, Ints]:
    """Each row's group among at most ``count``, and the positions of the rows that are no outliers.

    What stays apart with no more than ``few`` rows is taken for outliers, and joins the nearest.
    """
    groups = _Agglomeration(space, clusters)

    def large() -> list[int]:
        return [group for group, rows in groups.members.items() if len(rows) > few]

    groups.dissolve_fragments(
        lambda rows: len(rows) < ample and (len(rows) <= few or len(large()) > count)
    )
    kept = large() or list(groups.members)
    core = np.concatenate([groups.members[group] for group in kept])
    outliers = [groups.members.pop(group) for group in sorted(groups.members.keys() - kept)]
    homes = [groups.nearest(rows, kept) for rows in outliers]
    linked, labels = groups.linked_down_to(count), np.empty(len(clusters), dtype=int)
    for group, rows in groups.members.items():
        labels[rows] = linked[group]
    for home, rows in zip(homes, outliers, strict=True):
        labels[rows] = linked[home]
    return np.unique(labels, return_inverse=True)[1], core


class _Agglomeration:
    """The positions of each group's rows, and their mean."""

    def __init__(self, space: Space, clusters: Ints) -> None:
        self.space = space
        rows = np.split(np.argsort(clusters, kind="stable"), np.bincount(clusters).cumsum()[:-1])
        self.members = dict(enumerate(rows))
        self.means = np.array([self.space.rows[each].mean(axis=0) for each in rows])

    def labels(self) -> Ints:
        labels = np.empty(len(self.space.rows), dtype=int)
        for label, rows in enumerate(self.members.values()):
            labels[rows] = label
        return labels

    def nearest(self, rows: Ints, among: list[int]) -> Ints:
        """For each of these rows, the group with the nearest mean."""
        return np.array(among)[cdist(self.space.rows[rows], self.means[among]).argmin(axis=1)]

    def dissolve_fragments(self, may_go: Callable[[Ints], bool]) -> None:
        """Smallest first. A group is looked at again whenever a neighbour has grown."""
        waiting, before = set(self.members), {g: len(rows) for g, rows in self.members.items()}
        while waiting:
            group = min(waiting, key=lambda each: (len(self.members[each]), -each))
            waiting.remove(group)
            if not (may_go(self.members[group]) and (hosts := self._hosts(group))):
                continue
            rows = self.members.pop(group)
            homes = self.nearest(rows, hosts)
            for host in np.unique(homes).tolist():
                self.members[host] = np.append(self.members[host], rows[homes == host])
                self.means[host] = self.space.rows[self.members[host]].mean(axis=0)
                waiting |= {host, *self._neighbours(host)}
        grown = [g for g, rows in self.members.items() if len(rows) > _GROWN * before[g]]
        self._settle(sorted({*grown, *(other for g in grown for other in self._neighbours(g))}))

    def linked_down_to(self, count: int) -> Ints:
        """By group, a label among ``count``.

        Linking costs the rows of the smaller side, times the separation of the two sides' closest
        parts. So a curved group holds together, and a large one is not lost for a small one.
        """
        labels, sizes = np.arange(len(self.means)), np.zeros(len(self.means))
        sizes[list(self.members)] = [len(rows) for rows in self.members.values()]
        strengths: dict[tuple[int, int], float] = {}
        reach = _NEIGHBOURS
        while np.count_nonzero(sizes) > count:
            if links := [pair for pair in strengths if labels[pair[0]] != labels[pair[1]]]:
                costs = sizes[labels[links]].min(axis=1) * [strengths[pair] for pair in links]
                kept, gone = labels[list(links[costs.argmin()])]
                labels[labels == gone] = kept
                sizes[kept], sizes[gone] = sizes[[kept, gone]].sum(), 0
                continue
            strengths = {
                (group, other): sum(self._separation(group, other))
                for group in self.members
                for other in self._neighbours(group, reach)
                if labels[group] != labels[other]
            }
            reach *= 2
        return labels

    def _settle(self, groups: list[int]) -> None:
        """Redraw the borders between these groups, as if each were one Normal distribution."""
        groups = [group for group in groups if len(self.members[group]) >= _FEWEST_ROWS]
        if len(groups) < 2:
            return
        rows = np.concatenate([self.members[group] for group in groups])
        sizes = [len(self.members[group]) for group in groups]
        labels = settled(self.space.rows[rows], np.repeat(np.arange(len(groups)), sizes))
        for label, group in enumerate(groups):
            self.members[group] = rows[labels == label]
            self.means[group] = self.space.rows[self.members[group]].mean(axis=0)

    def _hosts(self, group: int) -> list[int]:
        """The neighbours, no smaller than this group, of which it may be a fragment.

        It is none if a great distance or a valley parts the two, or if one Normal misfits them.
        """
        rows = self.members[group]
        larger = [each for each in self._neighbours(group) if len(self.members[each]) >= len(rows)]
        return [
            other
            for other in larger
            if (apart := self._separation(group, other)).distance < _REMOTE
            # The BIC's price for a valley's two parameters, its place and its depth.
            and apart.valley < np.log(len(rows) + len(self.members[other]))
            and not self.space.needs_two_normals(rows, self.members[other])
        ]

    def _separation(self, group: int, other: int) -> Separation:
        return self.space.separation(self.members[group], self.members[other])

    def _neighbours(self, group: int, most: int = _NEIGHBOURS) -> list[int]:
        others = np.array([other for other in self.members if other != group], dtype=int)
        distances = np.sum((self.means[others] - self.means[group]) ** 2, axis=1)
        return others[np.argsort(distances, kind="stable")[:most]].tolist()


def settled(rows: Floats, labels: Ints) -> Ints:
    """Labels after each row has been shared out, again and again, as the groups predict it.

    The rows must be on a scale near 1. Every group has, and keeps, ``_FEWEST_ROWS`` or more.
    """
    (n, width), count = rows.shape, labels.max() + 1
    shares = np.eye(count)[:, labels]
    for _ in range(_MOST_PASSES):
        means = shares @ rows / shares.sum(axis=1, keepdims=True)
        scatters = [(rows - m).T * own @ (rows - m) for m, own in zip(means, shares, strict=True)]
        pooled = (sum(scatters) + width * np.eye(width)) / (n - count + width)
        scores = [
            _scores(rows - mean, own, scatter + PRIOR_ROWS * width * pooled)
            for mean, own, scatter in zip(means, shares, scatters, strict=True)
        ]
        before, shares = shares, special.softmax(scores, axis=0)
        sizes = np.bincount(shares.argmax(axis=0), minlength=count)
        if np.minimum(sizes, shares.sum(axis=1) + 1).min() < _FEWEST_ROWS:
            break
        labels = shares.argmax(axis=0)
        if np.abs(shares - before).max() < _SETTLED:
            break
    return labels


def _scores(residuals: Floats, own: Floats, scale: Floats) -> Floats:
    """log (size × the Student-t predictive density) of each row, given the group's other rows.

    ``own`` is the group's share of each row, and ``scale`` that of its inverse-Wishart posterior.
    """
    width, size, factor = len(scale), own.sum(), np.linalg.cholesky(scale)
    squares = np.sum(linalg.solve_triangular(factor, residuals.T, lower=True) ** 2, axis=0)
    others = size - own
    # Without the row, the scale's determinant shrinks by this factor, and the row lies farther out.
    shrinkage = 1 - own * size / others * squares
    squares *= (size / others) ** 2 / shrinkage
    volume = (
        np.log(factor.diagonal()).sum() + (np.log(shrinkage) + width * np.log1p(1 / others)) / 2
    )
    half_df = ((PRIOR_ROWS + 1) * width + 1 + others) / 2
    peak = special.gammaln(half_df) - special.gammaln(half_df - width / 2) - volume
    return np.log(others) + peak - half_df * np.log1p(others / (others + 1) * squares)
