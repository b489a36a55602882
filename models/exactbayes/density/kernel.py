"""Kernel density estimates: K/(NV) with the volume fixed."""

import math
from dataclasses import replace
from typing import Any

import numba
import numpy as np
import pandas as pd

from .._arguments import one_of, whole
from .._data import column_labels, read_points
from .._display import html_card
from .._types import Data, Floats, Seed
from .._value import show
from .bandwidth import read_bandwidth
from .bounds import read_bounds, require_within
from .estimate import Estimate
from .grid import binned_density, grid_points, read_size
from .sample import read_observations, read_sample
from .shapes import KERNELS
from .sums import KernelSum

#: A mirror image is left out if it cannot add exp(−this) to the density, relatively.
_NEGLIGIBLE = 32.0
_WIDEST_STRETCH = 100.0


class KernelDensity(Estimate):
    """p(x) = Σ wᵢ K((x − yᵢ)/h) / hᴰ, for D columns and weights w that sum to one.

    Parameters
    ----------
    y
        The data. Rows are observations.
    bandwidth
        A number h, one a column, the kernel's covariance matrix, or a rule: ``"sheather-jones"``,
        ``"silverman"``, ``"scott"`` or ``"cv"``. In one column the first three are R's ``bw.SJ``,
        ``bw.nrd0`` and ``bw.nrd``; SciPy's rules of those names differ. A rule gives every kernel
        the same variance. The default is Sheather-Jones in one column, and in more ``"cv"`` with
        far outliers pulled in. It keeps the kernel's sd above half the data's rounding step.
    kernel
        ``"gaussian"`` (h is its sd), ``"box"`` (its side) or ``"epanechnikov"`` (its radius).
    weights
        One a row. Only their ratios matter, and a zero drops the row. Rules count the rows by
        Kish's effective size, so to a rule a weight of 3 is not three observations.
    bounds
        ``(lower, upper)``, a list of such pairs, or a dict of them by column name, with None for
        no bound. Mass outside them is reflected back in.
    adaptive
        Widen each row's kernel where it has few neighbours, by Abramson's square-root law.
    cores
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
        self._bounds = read_bounds(bounds, table)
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
        """A number for one column; else one a column, or a covariance matrix if correlated.

        Passing it as ``bandwidth`` gives the same estimate.
        """
        bandwidth = self._sum.bandwidth
        if bandwidth.shear is None:
            return float(bandwidth.widths[0]) if self._width == 1 else bandwidth.widths.copy()
        root = bandwidth.matrix * self._sum.kernel.sd(self._width)
        return root @ root.T

    @property
    def kernel(self) -> str:
        return self._sum.kernel.name

    @property
    def weights(self) -> Floats:
        """One for each row of ``data``. They sum to one."""
        return self._sum.sample.weights

    def cdf(self, x: Data) -> Any:
        """P(Y ≤ x), in one column."""
        if self._width > 1:
            raise ValueError(f"cdf needs one column, and there are {self._width}.")
        points, shape = read_points(x, 1, self.columns)
        reach = self._sum.kernel.support * self._sum.extent[0]
        return self._bounds.fold_cdf(self._sum.cdf, points[:, 0], reach).reshape(shape)[()]

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Independent draws. With several columns, the last axis holds them."""
        sizes = () if size is None else size if isinstance(size, tuple | list) else (size,)
        shape = [whole("size", count, minimum=0) for count in sizes]
        draws = self._sum.draw(math.prod(shape), np.random.default_rng(random_state))
        columns = [self._width] if self._width > 1 else []
        return self._bounds.fold(draws).reshape(shape + columns)[()]

    def grid(self, size: int | tuple[int, ...] | None = None) -> tuple[Floats, Floats]:
        """``(points, density)`` on a regular grid over the estimate, with ``size`` points a column.

        With several columns the last axis of ``points`` holds them, as ``pdf`` takes them. From
        10,000 rows on, a fixed Gaussian in one or two columns is binned, and is off by at most 3e-5
        or 1.2e-2 of the density's peak (on smooth data, far less). All else equals ``pdf(points)``.
        """
        points = grid_points(self._sum, self._bounds, read_size(size, self._width))
        density = binned_density(self._sum, self._bounds, points)
        if density is None:
            density = np.exp(self._logpdf(points.reshape(-1, self._width)))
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
