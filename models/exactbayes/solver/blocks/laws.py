"""Distributions on the real line, one for each point and element: arrays of (points, elements)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import signal, special

from ...graph.node import Array
from ...graph.operations.functions import softplus


@dataclass(frozen=True)
class SinhRule:
    """Even steps t, placed at bend × sinh(t / bend): even near zero, geometric in the tails.

    The trapezoid rule in t converges geometrically (Takahasi and Mori 1974).
    """

    count: int
    reach: float
    bend: float

    @property
    def steps(self) -> Array:
        end = self.bend * np.arcsinh(self.reach / self.bend)
        return np.linspace(-end, end, self.count)

    @property
    def offsets(self) -> Array:
        return self.bend * np.sinh(self.steps / self.bend)

    @property
    def widths(self) -> Array:
        return np.cosh(self.steps / self.bend) * (self.steps[1] - self.steps[0])

    def position(self, offsets: Array) -> Array:
        """In steps from the first."""
        steps = self.steps
        return (self.bend * np.arcsinh(offsets / self.bend) - steps[0]) / (steps[1] - steps[0])


@dataclass(frozen=True)
class Law:
    #: The functions which, applied in turn, give the quantity that ``moments`` describes.
    natural: ClassVar[tuple[str, ...] | None] = None

    @property
    def cdf_error(self) -> float:
        return 0.0

    def rule(self) -> tuple[Array, Array]:
        """A quadrature rule: values and probabilities, of shape (points, elements, nodes)."""
        chances = special.softmax(self._log_kernel(*self._all) + np.log(_WIDE.widths), axis=-1)
        return self.value_at(*self._all), chances

    def cdf(self, x: Array, elements: Array) -> Array:
        """P(element ≤ x), for ``x`` of shape (points, len(elements))."""
        raise NotImplementedError

    def moments(self) -> tuple[Array, Array]:
        """The mean and variance on the natural scale."""
        raise NotImplementedError

    def value_at(self, points: Array, elements: Array, z: Array) -> Array:
        """For a continuous law, the value at a coordinate z that is roughly a standard score."""
        raise NotImplementedError

    def density_at(self, points: Array, elements: Array, z: Array) -> Array:
        """The density of that coordinate."""
        return np.exp(self._log_kernel(points, elements, z) - self._log_total[points, elements])

    def error_at(self, points: Array, elements: Array, z: Array) -> Array:
        """The relative error of that density."""
        return np.zeros(len(z))

    def _log_kernel(self, points: Array, elements: Array, z: Array) -> Array:
        """The log density of the coordinate, up to a constant."""
        raise NotImplementedError

    @cached_property
    def _log_total(self) -> Array:
        return special.logsumexp(self._log_kernel(*self._all), axis=-1, b=_WIDE.widths)

    @property
    def _all(self) -> tuple[Array, Array, Array]:
        """Every point and element, at every node of a wide rule."""
        points, elements = np.indices(next(iter(self._arrays().values())).shape[:2])[..., None]
        return points, elements, _WIDE.offsets

    def select(self, elements: Array) -> Self:
        return replace(self, **{name: array[:, elements] for name, array in self._arrays().items()})

    def rows(self, points: Array) -> Self:
        return replace(self, **{name: array[points] for name, array in self._arrays().items()})

    def followed_by(self, others: Sequence[Self]) -> Self:
        """The laws at more points."""
        arrays = {
            name: np.concatenate([array, *(getattr(other, name) for other in others)])
            for name, array in self._arrays().items()
        }
        return replace(self, **arrays)

    def _arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


#: For a law without a rule of its own. It reaches far into tails that fall only exponentially.
_WIDE = SinhRule(201, 3e4, 1.5)
#: For a Normal: steps of 0.3 sds, out to where a log-Normal's moments have their mass too.
_NORMAL_SCORES = np.linspace(-12, 12, 81)
#: The nodes that a density is interpolated through, and the halvings that invert a cell's cdf.
_STENCIL, _HALVINGS = 6, 24
#: The error of Hermite's cubic, over the fourth power of the largest node's mass, for a Normal.
_CUBIC_ERROR = 0.1
#: In log density. A larger error says no more, and its exponential might overflow.
_USELESS = 10
#: NumPy is slow along a last axis up to this long, unless it lies outermost in memory.
_FEW_VALUES = 8


@dataclass(frozen=True)
class Normal(Law):
    mean: Array
    sd: Array
    natural = ()

    def rule(self) -> tuple[Array, Array]:
        z = _NORMAL_SCORES
        values = self.mean[..., None] + self.sd[..., None] * z
        return values, np.broadcast_to(special.softmax(-(z**2) / 2), values.shape)

    def cdf(self, x: Array, elements: Array) -> Array:
        return special.ndtr((x - self.mean[:, elements]) / self.sd[:, elements])

    def moments(self) -> tuple[Array, Array]:
        return self.mean, self.sd**2

    def value_at(self, points: Array, elements: Array, z: Array) -> Array:
        return self.mean[points, elements] + self.sd[points, elements] * z

    def density_at(self, points: Array, elements: Array, z: Array) -> Array:
        return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class LogGamma(Law):
    """``sign`` × log x, for x ~ Gamma(shape, rate)."""

    shape: Array
    rate: Array
    sign: int
    natural = ("exp",)

    def _log_ratio(self, points: Array, elements: Array, z: Array) -> Array:
        """Of x to its mean."""
        shape = self.shape[points, elements]
        centre = np.maximum(shape, 1)
        return np.log(centre / shape) + z / np.sqrt(centre)

    def value_at(self, points: Array, elements: Array, z: Array) -> Array:
        log_mean = np.log(self.shape[points, elements] / self.rate[points, elements])
        return self.sign * (self._log_ratio(points, elements, z) + log_mean)

    def _log_kernel(self, points: Array, elements: Array, z: Array) -> Array:
        t = self._log_ratio(points, elements, z)
        return self.shape[points, elements] * (t - np.expm1(t))

    def cdf(self, x: Array, elements: Array) -> Array:
        tail = special.gammainc if self.sign > 0 else special.gammaincc
        return tail(self.shape[:, elements], self.rate[:, elements] * np.exp(self.sign * x))

    def moments(self) -> tuple[Array, Array]:
        if self.sign > 0:
            return self.shape / self.rate, self.shape / self.rate**2
        mean = self.rate / np.maximum(self.shape - 1, 0)
        return mean, mean**2 / np.maximum(self.shape - 2, 0)


@dataclass(frozen=True)
class LogitBeta(Law):
    """logit x, for x ~ Beta(a, b)."""

    a: Array
    b: Array
    natural: ClassVar[tuple[str, ...]] = ("sigmoid",)

    def _logit(self, points: Array, elements: Array, z: Array) -> Array:
        a, b = (np.maximum(count[points, elements], 1) for count in (self.a, self.b))
        return np.log(a / b) + np.sqrt(1 / a + 1 / b) * z

    def value_at(self, points: Array, elements: Array, z: Array) -> Array:
        return self._logit(points, elements, z)

    def _log_kernel(self, points: Array, elements: Array, z: Array) -> Array:
        u = self._logit(points, elements, z)
        return -self.a[points, elements] * softplus(-u) - self.b[points, elements] * softplus(u)

    def cdf(self, x: Array, elements: Array) -> Array:
        return special.betainc(self.a[:, elements], self.b[:, elements], special.expit(x))

    def moments(self) -> tuple[Array, Array]:
        total = self.a + self.b
        return self.a / total, (self.a / total) * (self.b / total) / (total + 1)


@dataclass(frozen=True)
class LogBeta(LogitBeta):
    """log x, for x ~ Beta(a, b)."""

    natural = ("exp",)

    def value_at(self, points: Array, elements: Array, z: Array) -> Array:
        return -softplus(-self._logit(points, elements, z))

    def cdf(self, x: Array, elements: Array) -> Array:
        return special.betainc(self.a[:, elements], self.b[:, elements], np.exp(np.minimum(x, 0)))


@dataclass(frozen=True)
class Finite(Law):
    """Whole numbers, counted up from ``first``."""

    first: Array
    chances: Array

    def rule(self) -> tuple[Array, Array]:
        steps = np.arange(self.chances.shape[-1])
        if len(steps) > _FEW_VALUES:
            return self.first[..., None] + steps, self.chances
        values = np.add(steps[:, None, None], self.first, order="C")
        chances = np.ascontiguousarray(np.moveaxis(self.chances, -1, 0))
        return np.moveaxis(values, 0, -1), np.moveaxis(chances, 0, -1)

    def select(self, elements: Array) -> Self:
        is_whole = np.array_equal(elements, np.arange(self.first.shape[1]))
        return self if is_whole else super().select(elements)

    def ppf(self, q: Array) -> Array:
        """For ``q`` of shape (points, inner, elements)."""
        return self.first[:, None] + _cell(self.chances.cumsum(axis=-1)[..., :-1], q)


@dataclass(frozen=True)
class Gridded(Law):
    """A smooth density, known by its mass at the nodes centre + scale × ``nodes.offsets``."""

    centre: Array
    scale: Array
    chances: Array
    nodes: SinhRule

    @property
    def ripple(self) -> Array:
        """The size of the highest frequency that the nodes show."""
        return np.abs(self.chances @ (-1.0) ** np.arange(self.nodes.count))

    @property
    def cdf_error(self) -> float:
        largest = np.median(self.chances.max(axis=-1), axis=0).max()
        return float(np.median(self.ripple, axis=0).max() + _CUBIC_ERROR * largest**4)

    def rule(self) -> tuple[Array, Array]:
        return self.centre[..., None] + self.scale[..., None] * self.nodes.offsets, self.chances

    def value_at(self, points: Array, elements: Array, z: Array) -> Array:
        return self.centre[points, elements] + self.scale[points, elements] * z

    def density_at(self, points: Array, elements: Array, z: Array) -> Array:
        inside = np.abs(z) <= self.nodes.offsets[-1]
        return np.where(inside, np.exp(self._interpolated(points, elements, z)[0]), 0)

    def error_at(self, points: Array, elements: Array, z: Array) -> Array:
        """What lies past the last node is taken to be no more than its own cell holds."""
        change = np.expm1(np.fmin(self._interpolated(points, elements, z)[1], _USELESS))
        return change + (np.abs(z) > self.nodes.offsets[-2])

    def _interpolated(self, points: Array, elements: Array, z: Array) -> tuple[Array, Array]:
        """The log density through the nearest nodes, and how far the last of them moved it."""
        first = np.clip(
            np.searchsorted(self.nodes.offsets, z) - _STENCIL // 2, 0, self.nodes.count - _STENCIL
        )
        near = first + np.arange(_STENCIL)[:, None]
        chances = np.maximum(self.chances[points, elements, near], np.finfo(float).tiny)
        logs, nodes = np.log(chances / self.nodes.widths[near]), self.nodes.offsets[near]
        # Where the nodes are far apart, the polynomial may swing far above all of them.
        most = logs.max(axis=0) + 1
        for order in range(1, _STENCIL):  # Neville's scheme
            left, right, before = nodes[:-order], nodes[order:], logs
            logs = (logs[:-1] * (right - z) + logs[1:] * (z - left)) / (right - left)
        return np.minimum(logs[0], most), np.abs(before - logs).max(axis=0)

    @cached_property
    def _below(self) -> Array:
        """The mass below each node, by sinc integration (Stenger 1993)."""
        lags = np.arange(1 - self.nodes.count, self.nodes.count)
        kernel = 0.5 + special.sici(np.pi * lags)[0] / np.pi - (lags >= 0)
        correction = signal.fftconvolve(self.chances, kernel[None, None], mode="valid", axes=-1)
        above = self.chances[..., ::-1].cumsum(axis=-1)[..., ::-1]
        below = self.chances.cumsum(axis=-1)
        # Ripples from the bulk must not swamp a tail: each node's own cell holds the answer.
        correction = np.clip(correction, -self.chances, 0)
        return np.where(below < 0.5, below + correction, 1 - above + self.chances + correction)

    def cdf(self, x: Array, elements: Array) -> Array:
        position = self.nodes.position((x - self.centre[:, elements]) / self.scale[:, elements])
        position = np.clip(np.nan_to_num(position), 0, self.nodes.count - 1)
        cell = np.minimum(position.astype(int), self.nodes.count - 2)
        within = self._within(np.arange(len(cell))[:, None], elements, cell, position - cell)
        return np.where(position <= 0, 0, np.where(position >= self.nodes.count - 1, 1, within))

    def ppf(self, q: Array) -> Array:
        """For ``q`` of shape (points, inner, elements)."""
        cell = _cell(self._below[..., 1:-1], q)
        points, elements = np.arange(len(q))[:, None, None], np.arange(q.shape[2])
        share = np.full(q.shape, 0.5)
        for halving in range(2, _HALVINGS):
            share += np.where(self._within(points, elements, cell, share) < q, 1, -1) / 2**halving
        steps, bend = self.nodes.steps, self.nodes.bend
        offsets = bend * np.sinh((steps[cell] + share * (steps[1] - steps[0])) / bend)
        return self.centre[:, None] + self.scale[:, None] * offsets

    def _within(self, points: Array, elements: Array, cell: Array, t: Array) -> Array:
        """Hermite's cubic through the cdf and the density at both ends of a cell."""
        start, end = (self._below[points, elements, cell + k] for k in (0, 1))
        mass = end - start
        left, right = (
            np.minimum(self.chances[points, elements, cell + k], 3 * mass) for k in (0, 1)
        )
        return start + t * mass + t * (1 - t) * ((left - mass) * (1 - t) - (right - mass) * t)


def _cell(edges: Array, q: Array) -> Array:
    """How many of its own edges each q exceeds."""
    count = np.zeros(q.shape, dtype=int)
    for edge in np.moveaxis(edges, -1, 0):
        count += edge[:, None] < q
    return count
