"""How far apart two sets of rows lie on Fisher's discriminant, the direction that best parts them.

Among many columns, some direction parts any two sets. So each row is placed by the discriminant of
the other rows.
"""

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.spatial.distance import cdist

from ...._core.types import Floats, Ints

#: In units of the distance between two sets' middles: no set is taken to be narrower.
_LEAST_SD = 1e-6
#: A cluster is compared with so many others: those with the nearest means.
_NEIGHBOURS = 8
#: Clusters with means so many sds apart need no closer look, which would lose its digits.
_FAR = 1e4


def separations(values: Floats, labels: Ints) -> Floats:
    """A matrix of the ``separation`` of each two clusters, which is huge if they are no neighbours.

    Without columns, nothing shows that any are apart.
    """
    count = labels.max() + 1
    if values.size == 0:
        return np.zeros((count, count))
    rows = whitened(values, labels)
    sets = [rows[labels == label] for label in range(count)]
    means = [each.mean(axis=0) for each in sets]
    distances = cdist(means, means)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : _NEIGHBOURS + 1]
    pairs = {(min(a, b), max(a, b)) for a in range(count) for b in nearest[a] if a != b}
    apart = (_FAR + np.nan_to_num(distances)) * (1 - np.eye(count))
    for a, b in pairs:
        if distances[a, b] < _FAR:
            apart[a, b] = apart[b, a] = separation(sets[a], sets[b])
    return apart


def whitened(values: Floats, labels: Ints) -> Floats:
    """In units in which the covariance within the clusters is about the identity."""
    values = values - np.median(values, axis=0)
    residuals = values - pd.DataFrame(values).groupby(labels).transform("median").to_numpy()
    degrees, width = max(len(values) - len(np.unique(labels)), 1), values.shape[1]
    units = np.sqrt(np.sum(residuals**2, axis=0) / degrees)
    # A column that is constant in each cluster, or in them all, still needs a unit.
    units = np.where(units > 0, units, _LEAST_SD * np.ptp(values, axis=0))
    values, residuals = (each / np.where(units > 0, units, 1) for each in (values, residuals))
    # Correlations are believed as far as there are rows to show them.
    factor = np.linalg.cholesky(
        (residuals.T @ residuals + width * np.eye(width)) / (degrees + width)
    )
    return linalg.solve_triangular(factor, values.T, lower=True).T


def places(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Of two sets of whitened rows, on a line on which their middles are about 1 apart.

    The discriminant is the regression of a row's set on its values (Hastie, Tibshirani and Friedman
    2009, section 4.3). So the hat matrix gives each row's place with that row left out.
    """
    rows, sides = np.vstack([first, second]), np.repeat([0.0, 1.0], [len(first), len(second)])
    rows, sides, (n, width) = rows - rows.mean(axis=0), sides - sides.mean(), rows.shape
    # A ridge, worth as many rows as there are columns.
    solved = np.linalg.solve(rows.T @ rows + width * np.eye(width), rows.T)
    leverages = 1 / n + np.einsum("ij,ji->i", rows, solved)
    left_out = (rows @ (solved @ sides) - leverages * sides) / np.maximum(1 - leverages, _LEAST_SD)
    return left_out[: len(first)], left_out[len(first) :]


def separation(first: Floats, second: Floats) -> float:
    """The distance between two sets of whitened rows in sds, less its standard error.

    The halves of a Normal distribution are about 3 apart, and those of a flat one √12 = 3.46
    (Sneath 1977). A tail that points away from the other set says little of the gap between them,
    so this is the mean of two distances: by the whole sets, and by the halves that face each other.
    """
    sizes = np.array([len(first), len(second)])
    if sizes.min() < 2:
        return 0.0
    near, far = places(first, second)
    start, end = np.median(near), np.median(far)
    sds = np.array([near.std(ddof=1), far.std(ddof=1)]) + _LEAST_SD
    inner = [np.sqrt(2 * np.mean(each.clip(0) ** 2)) for each in (near - start, end - far)]
    distance = (far.mean() - near.mean()) / sds.sum() + (end - start) / (sum(inner) + _LEAST_SD)
    # By the delta method, as if both sets were Normal.
    error = np.sqrt((4 + distance**2 / 2) * np.sum(sds**2 / sizes)) / sds.sum()
    return float(distance - error)
