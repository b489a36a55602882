"""Works out each variable's moments and distribution when first asked, and keeps them."""

from dataclasses import astuple
from functools import cached_property

import numpy as np

from ..graph.node import Array, Node, Program, by_point
from ..integration.quadrature import Lattices
from ..integration.strategy import Integrated
from . import distributions, moments
from .moments import Moments
from .quantity import Quantity, quantities
from .refined import refined
from .sampling import Sample, weighted_draws
from .steepness import hidden_changes
from .tables import Steps, Table

#: Past this error, a second route is tried, and the better one is kept.
_POOR = 3e-3
#: A mean or an sd with a larger error is integrated again, on a rule of its own.
_AIM = 1e-4
#: No claim is made below this, where the end of a lattice and plain rounding begin to tell.
LEAST_ERROR = 1e-6


class Summaries:
    def __init__(self, solved: Integrated, nodes: dict[str, Node], seed: int) -> None:
        self._solved, self._seed = solved, seed
        self.integration_error = solved.error
        #: The part of it that all the replicates share, so that their spread does not show it.
        self.shared_error = solved.error - solved.integral.error
        self._free = {variable.name for variable in solved.density.graph.variables}
        self.quantities = {
            name: quantities(name, node, solved.density) for name, node in nodes.items()
        }
        self._moments: dict[Quantity, Moments] = {}
        self._changes: dict[Quantity, Array] = {}
        self._samples: dict[Quantity, Sample] = {}
        self._tables: dict[Quantity, Table] = {}

    @cached_property
    def _all(self) -> list[Quantity]:
        return [quantity for each in self.quantities.values() for quantity in each]

    @cached_property
    def _by_nodes(self) -> dict[Quantity, Moments]:
        return moments.by_nodes(
            self._solved, [q for q in self._all if q.node.unknowns and not q.needs_draws]
        )

    def _sample(self, quantity: Quantity) -> Sample:
        """The same draws each time. Those of small quantities are kept."""
        sample = self._samples.get(quantity) or weighted_draws(
            self._solved, quantity.node, self._seed
        )
        if sample.values.size + sum(kept.values.size for kept in self._samples.values()) < 4e6:
            self._samples[quantity] = sample
        return sample

    def _nodes_as_sample(self, quantity: Quantity) -> Sample:
        """Importance sampling's own points, or as many of each replicate's first as fit."""
        density, nodes, program = self._solved.density, self._solved.nodes, Program([quantity.node])
        place = np.arange(len(nodes.weights)) - np.searchsorted(nodes.replicate, nodes.replicate)
        rows = place < 2 ** int(np.clip(np.log2(4e5 / quantity.node.size), 9, 16))
        batches = density.batches(nodes.points[rows], nodes.states[rows], [], program.width)
        values = np.vstack([by_point(program(batch.outer)[0], batch.count) for batch in batches])
        return Sample(
            values.astype(float),
            nodes.weights[rows] / nodes.weights[rows].sum(),
            nodes.replicate[rows],
        )

    def _is_on_sobol_points(self, quantity: Quantity) -> bool:
        integral, density = self._solved.integral, self._solved.density
        return integral.replicates > 2 and not quantity.blocks and not density.discrete

    def _draws(self, quantity: Quantity) -> Sample:
        on_sobol = self._is_on_sobol_points(quantity)
        return self._nodes_as_sample(quantity) if on_sobol else self._sample(quantity)

    def _hidden(self, quantity: Quantity) -> Array:
        """How far each element may move between the nodes, or NaN if it is smooth."""
        if quantity not in self._changes:
            rng = np.random.default_rng(self._seed)
            self._changes[quantity] = hidden_changes(self._solved, quantity.node, rng)
        return self._changes[quantity]

    def moments(self, quantity: Quantity) -> Moments:
        if quantity not in self._moments:
            self._moments[quantity] = self._find_moments(quantity)
        return self._moments[quantity]

    def _find_moments(self, quantity: Quantity) -> Moments:
        if quantity.node.is_constant:
            none = np.zeros(quantity.node.size)
            return Moments(quantity.node.value.astype(float), none, none)
        hidden = self._hidden(quantity)
        is_steep, is_sampled = ~np.isnan(hidden), quantity.needs_draws
        if is_sampled:
            found = moments.by_sample(self._solved, quantity, self._sample(quantity))
        else:
            found = self._by_nodes[quantity]
            if is_sampled := self._is_on_sobol_points(quantity):
                sample = self._nodes_as_sample(quantity)
                found = moments.without_heavy_tails(quantity, found, sample.values, sample.weights)
            elif is_steep.any():
                # A fixed rule says little about a step or a kink: its halves may agree by luck.
                drawn = found.with_values_of(
                    moments.by_sample(self._solved, quantity, self._sample(quantity))
                )
                found, is_sampled = _either(is_steep, drawn, found), is_steep
        if np.any(is_sampled):
            found = _either(is_sampled, _with_rare(found, self._draws(quantity), hidden), found)
        least = max(self._solved.error, LEAST_ERROR)
        is_poor = ~(found.error <= max(_AIM, 3 * least)) & np.isfinite(found.sd)
        if (at := np.flatnonzero(is_poor)).size:
            found = _improved(found, at, refined(self._solved, quantity.node, at, found.mean[at]))
        # A moment that is known not to exist has no error, and one that is not known has no bound.
        unknown = np.where(np.isfinite(found.sd), np.inf, 0)
        error = np.where(np.isnan(found.error), unknown, found.error)
        return Moments(found.mean, found.sd, np.maximum(error, least * (found.sd != 0)))

    def table(self, quantity: Quantity) -> Table:
        if quantity not in self._tables:
            self._tables[quantity] = self._find_table(quantity)
        return self._tables[quantity]

    @cached_property
    def _free_mixtures(self) -> dict[Quantity, Table]:
        """The free variables share one pass over the blocks."""
        chosen = [q for q in self._all if q.name in self._free and q.link and q.node.is_float]
        return dict(zip(chosen, distributions.of_links(self._solved, chosen), strict=True))

    def _find_table(self, quantity: Quantity) -> Table:
        solved, table = self._solved, None
        lattices = solved.integral.proposal
        is_continuous = all(unknown.is_float for unknown in quantity.node.unknowns)
        if quantity.link and quantity.link.base.is_float:
            is_free = quantity.name in self._free
            table = (
                self._free_mixtures[quantity]
                if is_free
                else distributions.of_links(solved, [quantity])[0]
            )
        elif self._is_on_sobol_points(quantity):
            return distributions.of_sample(quantity, self._nodes_as_sample(quantity))
        elif isinstance(lattices, Lattices) and is_continuous and not quantity.blocks:
            affordable = quantity.node.size * len(solved.integral.points) < 4e6
            is_smooth = solved.integral.replicates == 2 and np.isnan(self._hidden(quantity)).all()
            if is_smooth and (affordable or quantity.name in self._free):
                table = distributions.of_lattices(solved, lattices, quantity)
        varies = self.moments(quantity).sd != 0
        if table and table.error.max(where=varies, initial=0) < max(_POOR, 2 * solved.error):
            return table
        drawn = distributions.of_sample(quantity, self._sample(quantity))
        return min(filter(None, [table, drawn]), key=lambda t: t.error.max(where=varies, initial=0))

    def steps(self, quantity: Quantity) -> tuple[Steps, Array]:
        """A discrete quantity's probabilities, and the error of each element's cdf."""
        node, elements = quantity.node, np.arange(quantity.node.size)
        if not quantity.needs_draws and not any(u.is_float for u in node.unknowns):
            error = np.full(node.size, self.integration_error / 2)
            return distributions.steps_of_nodes(self._solved, quantity), error
        if not node.is_float and node.bounds.upper - node.bounds.lower == 1:
            # Two values have the chances that the moments imply. The variance keeps the digits
            # of a small chance of the lower one.
            found = self.moments(quantity)
            high = found.mean - node.bounds.lower
            chances = np.array([np.where(high > 0.5, found.sd**2 / high, 1 - high), high])
            steps = Steps.gathered(elements, np.array(node.bounds)[:, None], chances)
            unseen = self._draws(quantity).unseen if np.isinf(found.error).any() else 0
            return steps, np.where(np.isinf(found.error), unseen, found.error * found.sd)
        return distributions.steps_of_sample(self._draws(quantity))


def _either(is_first: Array | bool, first: Moments, second: Moments) -> Moments:
    return Moments(*np.where(is_first, astuple(first), astuple(second)))


def _with_rare(found: Moments, sample: Sample, hidden: Array) -> Moments:
    """Replicates cannot measure what rests on a few draws, or on a region that none has met."""
    scores = (sample.values - found.mean) / found.sd
    few = 3 * np.nan_to_num((sample.weights[:, None] * scores**2).max(axis=0))
    change = np.where(np.isnan(hidden), 0, np.where(found.sd > 0, hidden / found.sd, np.inf))
    error = found.error + few + sample.unseen * (change + change**2 / 2)
    return Moments(found.mean, found.sd, np.where(np.isfinite(found.sd), error, found.error))


def _improved(found: Moments, at: Array, other: Moments | None) -> Moments:
    """The better of two estimates for some elements. If they disagree, neither error holds."""
    if other is None:
        return found
    table = np.array(astuple(found))
    first, second = Moments(*table[:, at]), other
    gap = np.maximum(np.abs(first.mean - second.mean), np.abs(first.sd - second.sd))
    gap /= np.maximum(first.sd, second.sd)
    best = _either(first.error < second.error, first, second)
    error = np.where(gap > 2 * (first.error + second.error), gap + best.error, best.error)
    table[:, at] = best.mean, best.sd, error
    return Moments(*table)
