"""Draws from the Gaussian approximation, with the weights that make them exact.

The weight of a draw is the model's density over that of the proposal. All but the rows cancels, so
it is the Gaussian's own evidence times exp Σ (ℓ − site).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...._numerics.chunks import AT_ONCE, IN_CACHE, chunks
from ....graph.bounds import TINY
from ....graph.node import Array, Node, Values, at_points, split
from ....graph.terms import as_log_density
from ...blocks.gaussian import GaussianConditional
from ...blocks.laws import Normal
from ...collapsed import Collapsed
from ..fit.approximation import Approximation, Sites
from ..fit.block import FieldBlock
from ..fit.site_model import SiteModel, outer_values, own_sites
from .defensive import Shifts
from .groups import GroupRule

#: Sweeps of expectation propagation, for a point that needs sites of its own.
_OWN_SWEEPS = 3
#: The operations in one lot of points, beside which the calls to NumPy cost little.
_LOT_COST = 4e7
#: Operations to propose a point and keep its weight, and for the calls to NumPy in one lot. With no
#: outer unknown, each point is a lot.
_POINT_COST, _CALLS_COST = 5e3, 1e6
#: Measured operations to draw one score, and to weigh one node of a group.
_SCORE_COST, _NODE_COST = 25, 25


@dataclass(frozen=True)
class FieldDraws:
    """At each of some points, some draws, each with its nodes."""

    approximation: Approximation
    rule: GroupRule
    outer: Values
    gaussian: GaussianConditional
    #: (points, draws, nodes, size).
    x: Array
    #: (points, draws, nodes, groups): the chances of a group's nodes under the Gaussian, and under
    #: the model.
    proposed: Array
    chances: Array
    #: (points, draws): the model's density over the Gaussian's, with the groups integrated out.
    log_ratios: Array
    #: (points, draws): the Gaussian's density over that of the mixture that was drawn from.
    shares: Array

    @property
    def log_weights(self) -> Array:
        return self.log_ratios + np.log(self.shares)

    @cached_property
    def values(self) -> Values:
        """With the draws and their nodes along the inner axis."""
        x = self.x.reshape(len(self.x), -1, self.x.shape[-1])
        return self.outer | split(x, self.approximation.unknowns)

    def joint(self, rng: np.random.Generator) -> Array:
        """(points, draws, size): one node of each group, by its chance."""
        if self.rule.groups is None:
            return self.x[:, :, 0]
        below = self.chances.cumsum(axis=2)
        chosen = (below[:, :, :-1] < rng.random(below[:, :, :1].shape)).sum(axis=2, keepdims=True)
        return np.take_along_axis(self.x, chosen[..., self.rule.groups.labels], axis=2)[:, :, 0]

    def law(self, node: Node) -> Normal:
        """Of a node that is affine in the field, under the Gaussian."""
        field = self.approximation.field
        if node not in field.predictors:
            return self.gaussian.law(node)
        return self._predictors.select(field.predictors[node].ravel())

    @cached_property
    def _predictors(self) -> Normal:
        mean, covariance = self.approximation.marginals(self.outer, self.gaussian)
        variance = np.maximum(np.einsum("paar->par", covariance), 0)
        return Normal(*(x.reshape(len(x), -1) for x in (mean, np.sqrt(variance))))


@dataclass(frozen=True)
class FieldSampler:
    density: Collapsed
    block: FieldBlock
    sites: SiteModel
    rule: GroupRule
    #: At each point.
    draws: int
    #: Whether some of them are shifted into the tails.
    is_defended: bool = False

    @property
    def draw_cost(self) -> float:
        approximation = self.block.approximation
        node = approximation.draw_cost + _NODE_COST * self.rule.columns
        return (
            _SCORE_COST * approximation.size
            + approximation.block.order.solving_cost
            + self.rule.size * node
        )

    @property
    def point_cost(self) -> float:
        """Without the draws. With no outer unknown there is only one Gaussian."""
        approximation = self.block.approximation
        own = approximation.point_cost + approximation.design.cost + self.sites.cost
        return _POINT_COST + own if self.density.dimension else _CALLS_COST

    @property
    def cost(self) -> float:
        return self.point_cost + self.draws * self.draw_cost

    def lots(self, count: int) -> list[slice]:
        """Runs of points that are worked on together."""
        approximation = self.block.approximation
        width = max(approximation.width / 2, self.draws * self.rule.size * approximation.size)
        most = min(_LOT_COST / self.cost, AT_ONCE / width) if self.density.dimension else 1
        return chunks(count, 1, most)

    def _gaussian(self, points: Array) -> tuple[Values, Sites, GaussianConditional, Array]:
        approximation = self.block.approximation
        outer = outer_values(self.density, approximation, points)
        sites, is_far = self.sites(points)
        gaussian = approximation.gaussian(outer, sites)
        if (at := np.flatnonzero(is_far | np.isnan(gaussian.log_normaliser))).size:
            own, _ = own_sites(self.density, self.block, points[at], _OWN_SWEEPS)
            is_found = ~np.isnan(own.shift).any(axis=(1, 2))
            sites.put(at[is_found], own.rows(is_found))
            gaussian = approximation.gaussian(outer, sites)
        return outer, sites, gaussian, approximation.log_evidence(outer, sites, gaussian)

    @cached_property
    def _only_gaussian(self) -> tuple[Values, Sites, GaussianConditional, Array]:
        return self._gaussian(np.zeros((1, 0)))

    def __call__(
        self, points: Array, rng: np.random.Generator, known: Array | None = None
    ) -> FieldDraws:
        """``known`` are the log ratios that the same points and generator gave before."""
        approximation, rule, count = self.block.approximation, self.rule, len(points)
        found = self._gaussian(points) if points.size else self._only_gaussian
        outer, sites, gaussian, log_evidence = found
        shifts = Shifts(
            approximation, outer, gaussian, rule.others[: None if self.is_defended else 0]
        )
        z = shifts.applied(rng.standard_normal((count, self.draws, approximation.size)), rng)
        z, proposed = rule.nodes(z, rng)
        x = gaussian.at(z.reshape(count, -1, approximation.size))
        effects = approximation.effects(outer, x)
        chances = proposed
        if known is None or rule.groups:
            logs = self.residuals(outer, sites, effects, rule).reshape(proposed.shape)
            top = logs.max(axis=2, keepdims=True)
            chances = proposed * np.exp(logs - np.where(top > -np.inf, top, 0))
            totals = chances.sum(axis=2, keepdims=True)
            chances /= np.maximum(totals, TINY)
            known = log_evidence[:, None] + (top + np.log(totals)).sum(axis=(2, 3))
        self.density.report(count * self.cost)
        drawn = x.reshape(z.shape), proposed, chances
        weights = as_log_density(known), np.nan_to_num(shifts.shares(effects[:, :: rule.size]))
        return FieldDraws(approximation, rule, outer, gaussian, *drawn, *weights)

    def residuals(self, outer: Values, sites: Sites, effects: Array, rule: GroupRule) -> Array:
        """(points, inner, groups): Σ (ℓ − site) over each group's rows."""
        approximation, likelihood = self.block.approximation, self.block.approximation.likelihood
        result, ends = (np.empty((*effects.shape[:2], n)) for n in (rule.columns, 2))
        for is_checked in (False, True):
            for at in _pieces(len(effects), effects.shape[1], likelihood.width):
                eta = approximation.design.predictors(effects[at])
                rows = likelihood(at_points(outer, at[0]), eta, is_checked=is_checked)
                rows -= sites.rows(at[0])(eta)
                result[at] = rule.totals(rows)
                if likelihood.has_checks:
                    ends[at] = np.stack([eta.min(axis=(2, 3)), eta.max(axis=(2, 3))], axis=2)
            if not likelihood.has_checks or likelihood.passes(outer, ends):
                break
        return as_log_density(result)


def _pieces(points: int, inner: int, width: int) -> Iterator[tuple[slice, slice]]:
    """Small enough to stay in the cache."""
    for some in chunks(points, inner * width, 2 * IN_CACHE):
        for part in chunks(inner, width, 2 * IN_CACHE):
            yield some, part
