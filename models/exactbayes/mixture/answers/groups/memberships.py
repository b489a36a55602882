"""What any model of groups leaves: each row's probabilities, and densities for other rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from ...._core.types import Floats, Ints
from ..components import Components


@dataclass(frozen=True, eq=False)
class Memberships:
    #: (row, group): posterior probabilities. What a row lacks of one is that of being in no group.
    chances: Floats
    #: The posterior predictive distribution, and the group of each of its terms.
    components: Components
    groups: Ints
    #: Where the posterior has several modes: the probabilities in the heaviest alone.
    in_one_mode: Floats | None = None

    @property
    def labels(self) -> Ints:
        """Each row's likeliest group, unless that would leave one with under half of its rows.

        So it would if the modes differ on which group to cut in two, and one mode then decides.
        """
        sizes = np.bincount(self.chances.argmax(axis=1), minlength=self.n_groups)
        if self.in_one_mode is None or (sizes >= self.chances.sum(axis=0) / 2).all():
            return likeliest(self.chances)
        return likeliest(self.in_one_mode)

    @property
    def n_groups(self) -> int:
        return self.chances.shape[1]

    def merged(self, into: Ints) -> Self:
        """Group g becomes part of the group ``into[g]``."""
        sums = np.eye(into.max() + 1)[into]
        in_one_mode = None if self.in_one_mode is None else self.in_one_mode @ sums
        return type(self)(self.chances @ sums, self.components, into[self.groups], in_one_mode)


def some_of(components: Components, which: Ints | slice, weight: float = 1.0) -> Components:
    log_weights = components.log_weights[which] + np.log(weight)
    return replace(components, clusters=components.clusters[which], log_weights=log_weights)


def all_of(parts: Sequence[Components]) -> Components:
    clusters = np.vstack([part.clusters for part in parts])
    log_weights = np.concatenate([part.log_weights for part in parts])
    return replace(parts[0], clusters=clusters, log_weights=log_weights)


def likeliest(chances: Floats) -> Ints:
    """Each row's likeliest group, except that every group gets a row, at the least cost."""
    labels = chances.argmax(axis=1)
    if len(np.unique(labels)) < chances.shape[1]:
        rows, groups = linear_sum_assignment(chances.max(axis=1, keepdims=True) - chances)
        labels[rows] = groups
    return labels


def largest_first(labels: Ints) -> Ints:
    """Groups of one size keep the order in which they first appear."""
    labels = pd.factorize(labels)[0]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
