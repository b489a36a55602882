"""Kernel density estimates: K/(NV) with the volume fixed (Parzen 1962)."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import numba
import numpy as np
import pandas as pd

from .._core.arguments import one_of, whole
from .._core.data import column_labels
from .._core.display import html_card
from .._core.docstrings import scipy_docstrings
from .._core.types import Data, Floats, Seed
from .._core.value import show
from .._numerics.distributions import Continuous
from .._numerics.tabulated import invert
from .bandwidth.rules import read_bandwidth
from .bounds import ColumnBounds, read_bounds, require_within
from .estimate import Estimate
from .grid import binned_density, grid_points, read_size, warn_if_too_coarse
from .sample import read_observations, read_sample
from .shapes import KERNELS
from .sums.kernel_sum import KernelSum

#: A mirror image is left out if it cannot add exp(−this) to the density, relatively.
_NEGLIGIBLE = 32.0
_WIDEST_STRETCH = 100.0


@scipy_docstrings
class KernelDensity(Estimate, Continuous):
    """A kernel density estimate, in any number of columns.

    p(x) = Σ wᵢ K((x − yᵢ)/h) / hᴰ, for D columns and weights w that sum to one. In one column it
    has the methods of a frozen SciPy distribution, such as ``ppf`` and ``mean``.

    Parameters
    ----------
    y : array-like
        The data. Rows are observations.
    bandwidth : float, array-like or str, optional
        A number h, one for each column, the kernel's covariance matrix, or a rule:
        ``"sheather-jones"``, ``"silverman"``, ``"scott"`` or ``"cv"``. In one column the first
        three are R's ``bw.SJ``, ``bw.nrd0`` and ``bw.nrd``; SciPy's rules of those names differ. A
        rule gives each kind of kernel the same variance. The default is Sheather-Jones in one
        column. In more it is cross-validation, which chooses the kernel's shape as well as its
        size. It ignores extreme outliers, and keeps the kernel's sd above half the data's rounding
        step.
    kernel : str
        ``"gaussian"`` (h is its sd), ``"box"`` (its side) or ``"epanechnikov"`` (its radius).
    weights : array-like, optional
        One for each row. Only their ratios matter, and a zero drops the row. Rules count the rows
        by Kish's effective sample size, so a weight of 3 is not three observations.
    bounds : tuple, list or dict, optional
        ``(lower, upper)``, a list of such pairs, or a dict of them by column name, with None for no
        bound. Mass outside them is reflected back in.
    adaptive : bool
        Widen each row's kernel where it has few neighbours, by Abramson's square-root law.
    cores : int, optional
        The most threads to use, all by default. Results do not depend on it.

    Examples
    --------
    >>> import exactbayes as eb
    >>> kde = eb.KernelDensity(eb.datasets.faithful()["eruptions"])
    >>> round(kde.bandwidth, 4)
    0.1397
    >>> eb.KernelDensity([1, 2, 2, 6], bandwidth=2, kernel="box").pdf([1.5, 4, 6])
    array([0.375, 0.   , 0.125])
    """

    def __init__(
        self,
        y: Data,
        bandwidth: Any = None,
        *,
        kernel: str = "gaussian",
        weights: Data = None,
        bounds: Any = None,
        adaptive: bool = False,
        cores: int | None = None,
    ) -> None:
        shape = KERNELS[one_of("kernel", kernel, KERNELS)]
        one_of("adaptive", adaptive, (False, True))
        cores = numba.config.NUMBA_NUM_THREADS if cores is None else whole("cores", cores)
        table = read_observations(y)
        sample = read_sample(table, weights)
        super().__init__(sample.values, table.columns)
        self._bounds = read_bounds(bounds, table.columns, table.width)
        require_within(self._bounds, sample.values, table)
        widths = read_bandwidth(bandwidth, table, sample, shape, cores)
        self._use(KernelSum(sample, shape, widths, cores))
        if adaptive:
            pilot = self._logpdf(sample.values)
            stretches = np.exp((sample.weights @ pilot - pilot) / 2)
            self._use(replace(self._sum, stretches=np.minimum(stretches, _WIDEST_STRETCH)))

    def _use(self, kernels: KernelSum) -> None:
        reach = kernels.kernel.reach(np.array(_NEGLIGIBLE))
        self._bounds.require_few_images(reach * kernels.extent)
        self._sum = kernels

    @property
    def bandwidth(self) -> Any:
        """The bandwidth in use. Passing it as ``bandwidth`` gives the same estimate.

        It is a number for one column. For more, it is one for each column, or a covariance matrix
        if the kernel is correlated.
        """
        bandwidth = self._sum.bandwidth
        if bandwidth.shear is None:
            return float(bandwidth.widths[0]) if self._width == 1 else bandwidth.widths.copy()
        root = bandwidth.matrix * self._sum.kernel.sd(self._width)
        return root @ root.T

    @property
    def kernel(self) -> str:
        """The kernel's name."""
        return self._sum.kernel.name

    @property
    def weights(self) -> Floats:
        """The weight of each row of ``data``. They sum to one."""
        return self._sum.sample.weights

    def cdf(self, x: Data) -> Any:
        """P(Y ≤ x), in one column."""
        self._require_one_column("cdf")
        kernels, bounds = self._sum, self._bounds
        return self._at(x, lambda at: bounds.fold_cdf(kernels.cdf, at[:, 0], kernels.reach))

    def sf(self, x: Data) -> Any:
        """P(Y > x), in one column."""
        self._require_one_column("sf")
        kernels, bounds = self._sum.negated, ColumnBounds(-self._bounds.upper, -self._bounds.lower)
        return self._at(x, lambda at: bounds.fold_cdf(kernels.cdf, -at[:, 0], kernels.reach))

    def ppf(self, q: Any) -> Any:
        """The value below which the share ``q`` of the mass lies, in one column."""
        self._require_one_column("ppf")
        levels = np.asarray(q, dtype=float)
        found = quantiles(self._sum, self.cdf, levels.ravel())
        return found.clip(*self.support()).reshape(levels.shape)[()]

    def support(self) -> tuple[float, float]:
        """The ends of the mass, in one column. A Gaussian's are its bounds, or else infinite."""
        self._require_one_column("support")
        y, kernel = self._values[:, 0], self._sum.kernel
        reach = np.inf if kernel.name == "gaussian" else kernel.support * self._sum.row_widths
        ends = np.clip(
            [np.min(y - reach), np.max(y + reach)], self._bounds.lower, self._bounds.upper
        )
        return float(ends[0]), float(ends[1])

    def mean(self) -> float:
        """The estimate's own mean, in one column. Only bounds move it from the data's."""
        self._require_one_column("mean")
        return _mean_and_variance(self._sum, self._bounds)[0]

    def var(self) -> float:
        """The variance, in one column. Without bounds, it is the data's plus the kernel's."""
        self._require_one_column("A variance or sd")
        return _mean_and_variance(self._sum, self._bounds)[1]

    def _require_one_column(self, subject: str) -> None:
        if self._width > 1:
            raise ValueError(f"{subject} needs one column, and there are {self._width}.")

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Independent draws. With several columns, the last axis holds them."""
        sizes = () if size is None else size if isinstance(size, tuple | list) else (size,)
        shape = [whole("size", count, minimum=0) for count in sizes]
        draws = self._sum.draw(math.prod(shape), np.random.default_rng(random_state))
        columns = [self._width] if self._width > 1 else []
        return self._bounds.fold(draws).reshape(shape + columns)[()]

    def grid(
        self, size: int | tuple[int, ...] | None = None, *, limits: Any = None
    ) -> tuple[Floats, Floats]:
        """The density on a regular grid, for plotting.

        From 10,000 rows on, a Gaussian estimate in one or two columns is binned, unless it is
        adaptive or has ``limits``. Its error is then at most 3e-5 of the density's peak in one
        column, and 1.2e-2 in two; on smooth data it is far less. Any other grid equals
        ``pdf(points)``.

        Parameters
        ----------
        size : int or tuple of int, optional
            The number of points along each column.
        limits : tuple, list or dict, optional
            The grid's ends, in any form that ``bounds`` takes. By default the grid spans all the
            data, with a warning if outliers stretch it until it misses the mass.

        Returns
        -------
        tuple of numpy.ndarray
            ``(points, density)``. With several columns, the last axis of ``points`` holds them.
        """
        ends = read_bounds(limits, self.columns, self._width, "limits")
        points = grid_points(self._sum, self._bounds, ends, read_size(size, self._width))
        # Binning needs every row on the grid.
        density = None if ends.columns else binned_density(self._sum, self._bounds, points)
        if density is None:
            density = np.exp(self._logpdf(points.reshape(-1, self._width)))
        if not ends.columns:
            warn_if_too_coarse(self._sum, points, density.reshape(points.shape[:-1]))
        return points[:, 0] if self._width == 1 else points, density.reshape(points.shape[:-1])

    def _logpdf(self, points: Floats) -> Floats:
        inside = self._bounds.contain(points)
        points = points[inside]
        total = self._sum.logpdf(points)
        if self._bounds.columns:
            reach = self._sum.kernel.reach(self._sum.log_ceiling - total + _NEGLIGIBLE)
            for rows, images in self._bounds.images(points, np.outer(reach, self._sum.extent)):
                total[rows] = np.logaddexp(total[rows], self._sum.logpdf(images))
        result = np.full(len(inside), -np.inf)
        result[inside] = total
        return result

    def __repr__(self) -> str:
        adaptive = "" if self._sum.stretches is None else ", adaptive=True"
        pairs = np.column_stack([self._bounds.lower, self._bounds.upper])
        bounds = f", bounds={show(pairs.squeeze())}" if self._bounds.columns else ""
        return (
            f"KernelDensity({self._size()}, bandwidth={show(self.bandwidth)}, "
            f"kernel={self.kernel!r}{bounds}{adaptive})"
        )

    def _repr_html_(self) -> str:
        sds = self._sum.bandwidth.widths * self._sum.kernel.sd(self._width)
        table = pd.DataFrame({"kernel sd": sds}, index=column_labels(self.columns, self._width))
        return html_card(repr(self), table)


def quantiles(estimate: KernelSum, cdf: Callable[[Floats], Floats], q: Floats) -> Floats:
    """Each lies within a kernel's reach of the data's own quantile, which brackets the search."""
    sample, reach = estimate.sample, estimate.reach
    of_data = np.quantile(
        sample.values[:, 0],
        np.nan_to_num(q).clip(0, 1),
        weights=sample.weights,
        method="inverted_cdf",
    )

    def bracketed(t: Floats, centre: Floats) -> Floats:
        return np.where(np.abs(t) < 1, cdf(np.nan_to_num(centre + t * reach)), t > 0)

    return of_data + reach * invert(bracketed, q, (-1.0, 1.0), of_data)


def _mean_and_variance(estimate: KernelSum, bounds: ColumnBounds) -> tuple[float, float]:
    """Exact: each row and each of its mirror images adds the part of its kernel within bounds."""
    sample, kernel, widths = estimate.sample, estimate.kernel, estimate.row_widths
    origin = sample.values[0, 0] + sample.weights @ (sample.values[:, 0] - sample.values[0, 0])
    mirrored = bounds.images(sample.values, kernel.support * widths[:, None])
    mean = square = 0.0
    for rows, centres in chain([(np.arange(len(sample)), sample.values)], mirrored):
        h, offsets = widths[rows], centres[:, 0] - origin
        ends = (np.array([bounds.lower, bounds.upper]) - centres[:, 0]) / h
        ends = ends.clip(-kernel.support, kernel.support)
        mass, first, second = np.diff([kernel.cdf(ends), *kernel.partial_moments(ends)], axis=1)[
            :, 0
        ]
        mean += sample.weights[rows] @ (offsets * mass + h * first)
        square += sample.weights[rows] @ (
            offsets**2 * mass + 2 * offsets * h * first + h**2 * second
        )
    return float(origin + mean), float(square - mean**2)
