"""Whether an integral along a ray converges, from its integrand at ever longer distances.

A ray is followed for as long as the density keeps its digits, however far it has fallen, and its
last steps show the form of the tail. An integral diverges only if they have settled, to within
their rounding, into an exponential or a power that does. It converges if they fall and show no
sign of levelling off, or if the prior alone keeps it finite. Anything else is in doubt.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ...graph.node import Array
from ...graph.terms import RELATIVE_ROUNDING, has_digits

#: In sds. Steps are short while a log scale is still within a double's range, since its digits
#: may run out at any of them, and then long, out to 1e12.
DISTANCES = 3 * np.cumprod(np.r_[1, np.full(31, 1.3), np.full(13, 4.0)])
#: Rounding in a log density that still lets a slow fall be told from none.
FINE = 5e-5
#: A log density that changes by less than this over a ray's whole length is level. The vaguest
#: prior in use, Gamma(0.001, 0.001), falls ten times as much along the shortest ray.
_LEVEL = 1e-3
#: A slope has settled if its last change is worth less than this over the ray's whole length.
#: Lesser terms die away exponentially, so the next change is far smaller.
SETTLED = 0.2
#: A fall is steady if its rate changes by less than this share. One that is on its way to a limit
#: speeds up and slows down many times faster.
_STEADY = 0.02
#: A likelihood that has risen by less than this since the mode is taken as bounded. Arbitrary.
_BOUNDED = 10
#: The square of the largest double is exp(1420). No tail is thin enough to bring an integrand of
#: twice that exponent back into range, so its integral is infinite as a double, whatever follows.
_BEYOND_RANGE = 3000
#: No integration has nodes so far below the mode's log density.
_OUT_OF_SIGHT = -80
#: The rounding of a logarithm, relative to its size, after a long chain of operations.
_ROUNDING = 1e-13
#: A power has settled if it changes by less than this.
_SETTLED_POWER = _LEVEL / 10
#: Of the first steps every other one is judged, and of the rest every fourth.
_FIRST_STEPS = 8


def is_lost(logs: Array, rounding: Array) -> Array:
    return np.isfinite(logs) & ~has_digits(logs, rounding)


def bridged(logs: Array, *others: Array) -> list[Array]:
    """A ray's columns, interpolated across any gap in the support that has mass beyond it."""
    reached = np.cumprod(logs < np.inf).astype(bool)
    is_gap = np.isneginf(logs) & (np.cumsum((reached & (logs > -_BEYOND_RANGE))[::-1])[::-1] > 0)
    if not is_gap.any():
        return [logs, *others]
    x = np.log(DISTANCES)
    return [np.where(is_gap, np.interp(x, x[~is_gap], y[~is_gap]), y) for y in (logs, *others)]


def tail_length(logs: Array) -> int:
    """The number of steps that could be computed. Zero if too few, or if they end at a wall."""
    count = int(np.cumprod(np.isfinite(logs)).sum())
    is_walled = np.isneginf(logs[count : count + 1]).any()
    return 0 if count < 3 or (is_walled and logs[count - 1] > -_BEYOND_RANGE) else count


class Convergence(NamedTuple):
    """For each of some integrals. One that is neither converges."""

    diverges: Array
    in_doubt: Array

    def joined(self, other: "Convergence") -> "Convergence":
        """For the sum of two integrals of positive functions."""
        return Convergence(self.diverges | other.diverges, self.in_doubt | other.in_doubt)


@dataclass(frozen=True)
class Ray:
    """Arrays with a row for each step. Logs are measured from their values at the ray's start."""

    distances: Array
    logs: Array
    rounding: Array
    #: The part of ``logs`` that is the unknowns' own prior, or zeros.
    prior: Array
    #: Whether the density steepens beyond the last step, where not all of it can be computed.
    is_cut_off: bool = False
    #: Whether the next step is lost because huge terms cancel, as they do on the way to a limit:
    #: that of a t distribution in its degrees of freedom, for one.
    ends_by_cancelling: bool = False
    #: Whether the direction is an estimate. Such a ray drifts across the tail that it follows, and
    #: can rise for a long way before it falls.
    is_tilted: bool = False

    def only(self, steps: Array) -> Self:
        arrays = ("distances", "logs", "rounding", "prior")
        return replace(self, **{name: getattr(self, name)[steps] for name in arrays})

    def telling_steps(self) -> Array:
        """The last steps, the last that have fine digits, and a few of those before."""
        count, fine = len(self.logs), int(np.cumprod(self.rounding < FINE).sum())
        earlier = np.r_[0 : min(count, _FIRST_STEPS) : 2, _FIRST_STEPS:count:4]
        steps = np.r_[earlier, fine - 3 : fine, count - 3 : count]
        return np.unique(steps[steps >= 0])

    def of_mass(self) -> Convergence:
        return Convergence(*(x[0] for x in self._by_form(np.zeros((len(self.logs), 1)))))

    def of_values(self, log_values: Array, log_units: Array) -> Convergence:
        """For the means of some positive values, of shape (steps, columns).

        They are given in units of their usual sizes, and NaN or +∞ if they could not be computed.
        """
        diverges, in_doubt = self._by_form(log_values)
        slack = self.rounding + RELATIVE_ROUNDING * np.abs(self.logs)
        terms = (self.logs - slack)[:, None] + np.where(log_values < np.inf, log_values, -np.inf)
        diverges |= (terms + log_units > _BEYOND_RANGE).any(axis=0)
        in_doubt |= (terms[self.logs < _OUT_OF_SIGHT] > 0).any(axis=0)
        return Convergence(diverges, in_doubt & ~diverges)

    def _by_form(self, log_values: Array) -> Convergence:
        computed = np.cumprod(log_values < np.inf, axis=0).astype(bool)
        fine = computed & (self.rounding[:, None] + _ROUNDING * np.abs(log_values) < FINE)
        rises, falls, at = self._trend(log_values, computed)
        rises |= self._trend(log_values, fine)[0] & ~falls
        # Under a bounded likelihood, an integral that the prior keeps finite stays so.
        prior = Ray(self.distances, self.prior, np.zeros(len(self.logs)), self.prior)
        is_held = prior._trend(log_values, computed)[1]
        is_held &= ((self.logs - self.prior)[at] < _BOUNDED).all(axis=0)
        # Mass that is cut off out of sight is finite. The integration counts it as lost.
        is_open = (computed.sum(axis=0) >= 3) & ~is_held & ~(self.is_cut_off & computed[-1])
        # Values that overflow say nothing of what the density does to them further out.
        diverges = is_open & rises & computed[-1]
        return Convergence(diverges, is_open & ~diverges & ~falls & (not self.is_tilted))

    @np.errstate(all="ignore")
    def _trend(self, log_values: Array, usable: Array) -> tuple[Array, Array, Array]:
        """Whether each column's last three usable steps diverge, or converge; and those steps."""
        count = np.cumprod(usable, axis=0).sum(axis=0)
        at = np.maximum(count - np.array([[3], [2], [1]]), 0)
        values, distances = np.take_along_axis(log_values, at, axis=0), self.distances[at]
        rounding = self.rounding[at] + _ROUNDING * np.abs(values)
        # A divisor that is about to round to zero has next to no digits left.
        rounding[2] += ~(log_values[-1] < np.inf)
        changes, noise = np.diff(self.logs[at] + values, axis=0), rounding[1:] + rounding[:-1]
        # The integrand as exp(rate × distance / last distance), and as distance^(power − 1).
        lengths = np.diff(distances, axis=0) / distances[2]
        ratios = np.diff(np.log(distances), 1, 0)
        (before, rate), rate_noise = changes / lengths, (noise / lengths).sum(axis=0)
        (earlier, power), power_noise = changes / ratios + 1, (noise / ratios).sum(axis=0)
        rate_drift = np.abs(rate - before) + rate_noise
        is_exponential = rate_drift < (_LEVEL if self.is_tilted else SETTLED)
        is_power = np.abs(power - earlier) + power_noise < _SETTLED_POWER
        rises = (is_exponential & (rate - rate_noise > -_LEVEL)) | (is_power & (power > -_LEVEL))
        # A fall that is slowing must outlast one more such change.
        falls = power + np.maximum(power - earlier, 0) + 2 * power_noise < -_LEVEL
        if self.ends_by_cancelling:
            falls &= (rate_drift < _STEADY * np.abs(rate)) | is_power
        falls |= is_exponential & (rate + rate_drift < -_LEVEL)
        return rises & (count >= 3), falls & ~rises & (count >= 3), at
