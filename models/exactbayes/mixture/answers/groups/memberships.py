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

    @property
    def n_groups(self) -> int:
        return self.chances.shape[1]

    def merged(self, into: Ints) -> Self:
        """Group g becomes part of the group ``into[g]``."""
        chances = self.chances @ np.eye(into.max() + 1)[into]
        return replace(self, chances=chances, groups=into[self.groups])


def some_of(components: Components, which: Ints, weight: float = 1.0) -> Components:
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
