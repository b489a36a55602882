"""A weighted sum of kernels on the whole space. It picks the way to add them up."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics.chunks import chunks
from ..sample import Sample
from ..shapes import Bandwidth, Box, Gaussian, Kernel
from . import blocks, direct, series

#: What a point costs in the tree of series, counted in directly summed terms.
_SERIES_COST = 500
#: Kernel terms in one piece: a few milliseconds of work.
_PIECE = 4_000_000


@dataclass(frozen=True, eq=False)
class KernelSum:
    """What evaluation needs is built on first use, so that making one costs nothing."""

    sample: Sample
    kernel: Kernel
    bandwidth: Bandwidth
    cores: int = 1
    #: Each row's own multiple of the bandwidth, in an adaptive estimate.
    stretches: Floats | None = None

    @property
    def is_plain_gaussian(self) -> bool:
        return isinstance(self.kernel, Gaussian) and self.stretches is None

    @property
    def extent(self) -> Floats:
        """How far along each column the widest row's bandwidth carries."""
        widest = 1.0 if self.stretches is None else self.stretches.max()
        return widest * self.kernel.extent(self.bandwidth)

    @property
    def reach(self) -> float:
        """In one column: how far from its row any kernel has mass."""
        return float(self.kernel.support * self.extent[0])

    @property
    def row_widths(self) -> Floats:
        """In one column: each row's own bandwidth."""
        return self.bandwidth.widths[0] * self._stretches

    @cached_property
    def negated(self) -> "KernelSum":
        """The distribution of −Y, whose ``cdf`` keeps the digits of this one's upper tail."""
        return replace(self, sample=replace(self.sample, values=-self.sample.values))

    @property
    def thinnest_sds(self) -> Floats:
        """The narrowest kernel's sd along each column, with the other columns held."""
        held = 1 / np.linalg.norm(np.linalg.inv(self.bandwidth.matrix), axis=0)
        narrowest = 1.0 if self.stretches is None else self.stretches.min()
        return narrowest * self.kernel.sd(self.sample.width) * held

    @property
    def log_ceiling(self) -> float:
        """The log density if all rows were at one point."""
        if self.stretches is None:
            return self._log_peak
        return self._log_peak - self.sample.width * np.log(self.stretches.min())

    def logpdf(self, points: Floats) -> Floats:
        """At finite points."""
        if self.is_plain_gaussian and self.sample.width == 1:
            tree, x = self._tree, points[:, 0].copy()
            sums = _in_pieces(
                lambda at: series.log_sums(tree, x[at]), len(x), _SERIES_COST, self.cores
            )
            return self._log_peak + sums
        return self._log_peak + self._direct(points, np.full(len(points), -1))

    def leave_one_out(self) -> Floats:
        """For a Gaussian: at each row, the log of what all the other rows add to the density."""
        return self._log_peak + self._direct(self.sample.values, np.argsort(self._order))

    def cdf(self, x: Floats) -> Floats:
        """In one column."""
        if not self.is_plain_gaussian:
            return self._direct_cdf(x)
        tree = self._tree
        return _in_pieces(lambda at: series.cdf(tree, x[at]), len(x), _SERIES_COST, self.cores)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        rows = rng.choice(len(self.sample), size, p=self.sample.unequal_weights)
        noise = self.kernel.draw(size, self.sample.width, rng) @ self.bandwidth.matrix.T
        return self.sample.values[rows] + self._stretches[rows, None] * noise

    def _direct_cdf(self, x: Floats) -> Floats:
        """Rows beyond the kernel's support count in full, or not at all."""
        values, weights = self.sample.values[self._order, 0], self.sample.weights[self._order]
        widths = self.row_widths[self._order]
        below = np.concatenate([[0], np.cumsum(weights)])
        reach, order = self.reach, np.argsort(x)

        def evaluate(piece: slice) -> Floats:
            points = x[order[piece]]
            start = np.searchsorted(values, points.min(initial=np.inf) - reach, "left")
            near = slice(
                start, np.searchsorted(values, points.max(initial=-np.inf) + reach, "right")
            )
            with np.errstate(over="ignore"):
                shares = self.kernel.cdf((points[:, None] - values[near]) / widths[near])
            return below[start] + shares @ weights[near]

        result = np.empty(len(x))
        result[order] = _in_pieces(evaluate, len(x), 16 * len(values), self.cores)
        return result

    def _direct(self, points: Floats, left_out: Ints) -> Floats:
        arranged, points = self._blocks, self._upright(points)
        quadratics = self._quadratics if isinstance(self.kernel, Gaussian) else None

        def evaluate(piece: slice) -> Floats:
            out = np.empty(len(points[piece]))
            if quadratics is None:
                direct.compact_log_sums(arranged, points[piece], isinstance(self.kernel, Box), out)
            else:
                direct.gaussian_log_sums(arranged, quadratics, points[piece], left_out[piece], out)
            return out

        return _in_pieces(evaluate, len(points), len(arranged.heights), self.cores)

    def _upright(self, points: Floats) -> Floats:
        """A fresh copy of the points, in coordinates where the kernel has no correlation."""
        if self.bandwidth.shear is None:
            return np.array(points, order="C")
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (points - self._centre) / self.bandwidth.widths
            upright = scaled @ np.linalg.inv(self.bandwidth.shear)
        upright[np.isnan(upright)] = np.inf
        return upright

    @property
    def _upright_widths(self) -> Floats:
        sheared = self.bandwidth.shear is not None
        return np.ones(self.sample.width) if sheared else self.bandwidth.widths.copy()

    @property
    def _log_peak(self) -> float:
        return self.kernel.log_peak(self.sample.width) - self.bandwidth.log_volume

    @property
    def _stretches(self) -> Floats:
        return np.broadcast_to(1.0, len(self.sample)) if self.stretches is None else self.stretches

    @cached_property
    def _centre(self) -> Floats:
        return np.median(self.sample.values[:: len(self.sample) // 500 + 1], axis=0)

    @cached_property
    def _upright_rows(self) -> Floats:
        return self._upright(self.sample.values)

    @cached_property
    def _order(self) -> Ints:
        return blocks.neighbours_together(self._upright_rows, self._upright_widths)

    @cached_property
    def _blocks(self) -> blocks.BlockedPoints:
        log_heights = np.log(self.sample.weights) - self.sample.width * np.log(self._stretches)
        rows, widths = self._upright_rows, self._upright_widths
        return blocks.arrange(rows, widths, log_heights, self._stretches, self._order)

    @cached_property
    def _quadratics(self) -> direct.Quadratics:
        return direct.expand(self._blocks)

    @cached_property
    def _tree(self) -> series.Tree:
        ordered = self.sample.sorted_column(0)
        return series.grow(ordered.values[:, 0], ordered.weights, self.bandwidth.widths[0])


def _in_pieces(evaluate: Callable[[slice], Floats], count: int, cost: int, cores: int) -> Floats:
    """``evaluate`` on all of ``count`` points, each of which costs about ``cost`` terms."""
    pieces = chunks(count, cost, _PIECE) or [slice(0)]
    if cores == 1 or len(pieces) == 1:
        return np.concatenate([evaluate(piece) for piece in pieces])
    with ThreadPoolExecutor(cores) as pool:
        return np.concatenate(list(pool.map(evaluate, pieces)))
