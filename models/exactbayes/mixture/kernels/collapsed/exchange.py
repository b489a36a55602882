"""Two clusters exchange all their rows that have some label.

Where labels shift the means, each cluster has a shift of its own. So one cluster may hold the men
of a group and the women of another, nearly as well as if it held one group. Rows that move one by
one would have to pass through states in which neither shift fits.

The label is that of a random row, in a random dummy variable. The clusters are those of two random
rows without it. These stay, so the same choices undo the move, and no cluster empties.
"""

from typing import Any

import numpy as np

from ...._core.types import Floats
from ...clusters.interface import SIZE, subroutine_for_gaps
from ...clusters.store import CLUSTERS, EMPTY, add_row, copy_cluster
from ...clusters.table_layout import joint_at
from .seating import Seating

#: A sweep makes a proposal, and one more for every so many clusters, which are then smaller.
_CLUSTERS_A_PROPOSAL = 2


@subroutine_for_gaps
def exchange_labelled(
    table: Any, seating: Seating, trial: Floats, rng: np.random.Generator
) -> None:
    """``trial`` has room for two clusters. Those that change are left in need of a ``refresh``."""
    rows, labels, (clusters, counts), prior, _ = seating
    n, dummies = len(rows), joint_at(table.joints, 0).dummies
    for _ in range(1 + counts[CLUSTERS] // _CLUSTERS_A_PROPOSAL):
        dummy = rows[:, table.order[int(dummies * rng.random())]]
        label, i, j = dummy[int(n * rng.random())], int(n * rng.random()), int(n * rng.random())
        pair = labels[i], labels[j]
        if pair[0] == pair[1] or dummy[i] == label or dummy[j] == label:
            continue
        log_ratio = 0.0
        for side in range(2):
            copy_cluster(trial[side], clusters[EMPTY])
            for row in range(n):
                if labels[row] == pair[side ^ (dummy[row] == label)]:
                    add_row(table, trial[side], rows[row], 1.0)
            for cluster, sign in ((trial[side], 1), (clusters[pair[side]], -1)):
                log_prior = prior.log_cohesion[int(cluster[SIZE])]
                log_ratio += sign * (log_prior + table.log_evidence(cluster, clusters[EMPTY]))
        if log_ratio > -rng.standard_exponential():
            for row in range(n):
                if dummy[row] == label and (labels[row] == pair[0] or labels[row] == pair[1]):
                    labels[row] = pair[0] + pair[1] - labels[row]
            for side in range(2):
                copy_cluster(clusters[pair[side]], trial[side])
