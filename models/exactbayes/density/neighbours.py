"""Nearest-neighbour estimates: K/(NV) with the count fixed (Loftsgaarden and Quesenberry 1965)."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._core.arguments import one_of, whole
from .._core.data import Table, with_values
from .._core.display import html_card
from .._core.summaries.moments import centre, column_spreads
from .._core.summaries.outliers import tamed, warn_of_fill_values
from .._core.types import Data, Floats
from .._core.warnings import DataWarning, warn
from .estimate import Estimate
from .sample import read_observations
from .shapes import log_ball_volume

#: A column whose sd is this many times smaller than another's has no say in who is near.
_UNLIKE_SPREADS = 100


class KNNDensity(Estimate):
    """A k-nearest-neighbour density estimate.

    p(x) = k / (n V), where V is the volume of the ball around x that reaches the kth nearest row.

    **It is not normalised**: its tails fall as 1/V, so its integral is infinite, and it has no
    ``cdf``, draws or log score.

    Parameters
    ----------
    y : array-like
        The data. Rows are observations.
    k : int, optional
        By default √n, or one more than the largest number of equal rows, which keeps the estimate
        finite. A k above n is taken as n, with a warning. Where k rows coincide with x the estimate
        is infinite, with a warning.
    standardize : bool
        Measure each column in its own sds, taken without extreme outliers, so that units do not
        matter. Otherwise distance is Euclidean in the data's units. The density is in the data's
        units either way.

    Examples
    --------
    >>> import exactbayes as eb
    >>> knn = eb.KNNDensity([1, 2, 4, 8], k=2)
    >>> float(knn.radius(3)), round(float(knn.pdf(3)), 6)
    (1.0, 0.25)
    """

    def __init__(self, y: Data, k: int | None = None, *, standardize: bool = False) -> None:
        table = read_observations(y)
        super().__init__(table.values, table.columns)
        self._k = _default_k(table.values) if k is None else whole("k", k)
        if self._k > len(table):
            warn(f"k is {k}, but there are only {len(table)} rows: all are used.", DataWarning)
            self._k = len(table)
        self._standardize = one_of("standardize", standardize, (False, True))
        warn_of_fill_values(table)
        bulk = with_values(table, tamed(table.values))
        if standardize:
            self._origin = np.median(table.values, axis=0)
            self._units = column_spreads(bulk, "Pass standardize=False.")
        else:
            self._origin, self._units = np.zeros(table.width), np.ones(table.width)
            _warn_of_unlike_spreads(bulk)
        self._tree = KDTree((table.values - self._origin) / self._units)

    @property
    def k(self) -> int:
        """The number of neighbours in use."""
        return self._k

    def radius(self, x: Data) -> Any:
        """The distance to the kth nearest row.

        Parameters
        ----------
        x : array-like
            One point or many.

        Returns
        -------
        float or numpy.ndarray
            In the data's units, or in sds if ``standardize`` is on.
        """
        return self._at(x, self._radius)

    def _radius(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            points = (points - self._origin) / self._units
        finite = np.isfinite(points).all(axis=1)
        radius = np.full(len(points), np.inf)
        radius[finite] = self._tree.query(points[finite], k=[self._k])[0][:, 0]
        # Values a few roundings apart, such as 0.3 and 0.1 + 0.2, coincide.
        radius[finite] *= radius[finite] > 4 * np.spacing(np.abs(points[finite]).min(axis=1))
        return radius

    def _logpdf(self, points: Floats) -> Floats:
        radius = self._radius(points)
        if not radius.all():
            warn(
                f"The estimate is infinite at {np.sum(radius == 0)} point(s), where {self._k} or "
                "more rows coincide with x. Pass a larger k, or use KernelDensity.",
                DataWarning,
            )
        with np.errstate(divide="ignore"):
            log_volume = log_ball_volume(self._width) + self._width * np.log(radius)
        return np.log(self._k / len(self._values)) - log_volume - np.log(self._units).sum()

    def __repr__(self) -> str:
        return f"KNNDensity({self._size()}, k={self._k}{', standardize=True' * self._standardize})"

    def _repr_html_(self) -> str:
        return html_card(repr(self), None, "not normalised: its integral is infinite")


def _default_k(values: Floats) -> int:
    ordered = values[np.lexsort(values.T)]
    changes = np.flatnonzero((ordered[1:] != ordered[:-1]).any(axis=1))
    most_tied = np.diff(changes, prepend=-1, append=len(values) - 1).max()
    return int(min(max(round(len(values) ** 0.5), most_tied + 1), len(values)))


def _warn_of_unlike_spreads(table: Table) -> None:
    sds = centre(table.values)[1].std(axis=0)
    narrow, wide = int(np.where(sds > 0, sds, np.inf).argmin()), int(sds.argmax())
    if sds[wide] > _UNLIKE_SPREADS * sds[narrow]:
        warn(
            f"The sd of {table.describe(wide)} is {sds[wide] / sds[narrow]:.3g} times that of "
            f"{table.describe(narrow)}, so distances ignore the latter. Pass standardize=True.",
            DataWarning,
        )
