"""How far apart two sets of rows lie on Fisher's discriminant, the direction that best parts them.

Among many columns, some direction parts any two sets. So each row is placed by the discriminant of
the other rows.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from ...._core.types import Floats, Ints

#: A cluster is compared with so many others: those with the nearest means.
_NEIGHBOURS = 8
#: Clusters with means so many sds apart need no closer look, which would lose its digits.
_FAR = 1e4
#: Stands for a spread of zero, as a share of the whole range.
_TINY = 1e-9


def separations(values: Floats, labels: Ints) -> Floats:
    """A matrix of the ``separation`` of each two clusters, which is huge if they are no neighbours.

    Without columns, nothing shows that any are apart.
    """
    count = labels.max() + 1
    if values.size == 0:
        return np.zeros((count, count))
    rows = _standardised(values, labels)
    sets = [rows[labels == label] for label in range(count)]
    means = [each.mean(axis=0) for each in sets]
    distances = np.nan_to_num(cdist(means, means))
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : _NEIGHBOURS + 1]
    apart = (_FAR + distances) * (1 - np.eye(count))
    pairs = {(min(a, b), max(a, b)) for a in range(count) for b in nearest[a] if a != b}
    for a, b in pairs:
        if distances[a, b] < _FAR:
            apart[a, b] = apart[b, a] = separation(sets[a], sets[b])
    return apart


def separation(first: Floats, second: Floats) -> float:
    """The distance between two sets of standardised rows in sds, less its standard error.

    The halves of a Normal distribution are 3.0 apart, and those of a flat one √12 = 3.46. A tail
    that points away from the other set says little of the gap between them. So this is the mean of
    two distances: by the whole sets, and by their halves that face each other.
    """
    sizes = np.array([len(first), len(second)])
    if sizes.min() < 2:
        return 0.0
    near, far = places(first, second)
    start, end = np.median(near), np.median(far)
    sds = np.array([near.std(ddof=1), far.std(ddof=1)]) + _TINY
    inner = [np.sqrt(2 * np.mean(each.clip(0) ** 2)) for each in (near - start, end - far)]
    distance = (far.mean() - near.mean()) / sds.sum() + (end - start) / (sum(inner) + _TINY)
    # By the delta method, as if both sets were Normal.
    error = np.sqrt((4 + distance**2 / 2) * np.sum(sds**2 / sizes)) / sds.sum()
    return float(distance - error)


def places(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Of two sets of standardised rows, on a line on which their means are at most about 1 apart.

    The discriminant is the regression of a row's set on its values (Fisher 1936). So the hat matrix
    gives each row's place with that row left out.
    """
    rows, sides = np.vstack([first, second]), np.repeat([0.0, 1.0], [len(first), len(second)])
    rows, sides, (n, width) = rows - rows.mean(axis=0), sides - sides.mean(), rows.shape
    # By this ridge, correlations are believed as far as there are rows to show them.
    solved = np.linalg.solve(rows.T @ rows + width**2 / n * np.eye(width), rows.T)
    leverages = 1 / n + np.einsum("ij,ji->i", rows, solved)
    left_out = (rows @ (solved @ sides) - leverages * sides) / np.maximum(1 - leverages, _TINY)
    return left_out[: len(first)], left_out[len(first) :]


def _standardised(values: Floats, labels: Ints) -> Floats:
    """In units of each column's spread within the clusters."""
    values = values - np.median(values, axis=0)
    residuals = values - pd.DataFrame(values).groupby(labels).transform("median").to_numpy()
    units = np.sqrt(np.mean(residuals**2, axis=0))
    units = np.where(units > 0, units, _TINY * np.ptp(values, axis=0))
    return values / np.where(units > 0, units, 1)
