"""Works out each variable's moments and distribution when first asked, and keeps them."""

from functools import cached_property

import numpy as np

from ..graph.node import Array, Node, Program, by_point
from ..integration.integral import spread
from ..integration.quadrature import Lattices
from ..integration.strategy import Integrated
from ..structure.smoothness import branches
from . import distributions, moments
from .distributions import Table
from .moments import Moments
from .quantity import Quantity, quantities
from .sampling import Sample, weighted_draws
from .tables import Steps

#: Past this error, a second route is tried, and the better one is kept.
_POOR = 3e-3
#: No claim is made below this, where the end of a lattice and plain rounding begin to tell.
LEAST_ERROR = 1e-6


class Summaries:
    def __init__(self, solved: Integrated, nodes: dict[str, Node], seed: int) -> None:
        self._solved, self._seed = solved, seed
        self.integration_error = solved.error
        self._free = {variable.name for variable in solved.density.graph.variables}
        self.quantities = {
            name: quantities(name, node, solved.density) for name, node in nodes.items()
        }
        self._moments: dict[Quantity, Moments] = {}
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

    def _is_rough(self, quantity: Quantity) -> bool:
        """Whether a step or a kink lies within the posterior's bulk."""
        nodes, program = self._solved.nodes, Program(branches([quantity.node]))
        if quantity.name in self._free or quantity.blocks or not program.cost:
            return False
        rows = np.flatnonzero(nodes.weights > 1e-10)
        rows = rows[:: len(rows) * program.width // 10**7 + 1]
        values = program(self._solved.density.outer(nodes.points[rows], nodes.states[rows]))
        return any((value != value[0]).any() for value in values)

    def moments(self, quantity: Quantity) -> Moments:
        if quantity not in self._moments:
            self._moments[quantity] = self._find_moments(quantity)
        return self._moments[quantity]

    def _find_moments(self, quantity: Quantity) -> Moments:
        if quantity.node.is_constant:
            none = np.zeros(quantity.node.size)
            return Moments(quantity.node.value.astype(float), none, none)
        if quantity.needs_draws:
            found = moments.by_sample(quantity, self._sample(quantity))
        else:
            found = self._by_nodes[quantity]
            if self._is_on_sobol_points(quantity):
                sample = self._nodes_as_sample(quantity)
                found = moments.without_heavy_tails(quantity, found, sample.values, sample.weights)
            elif self._solved.integral.replicates == 2 and self._is_rough(quantity):
                # A lattice says little about a step or kink: its halves may agree by luck.
                found = found.with_values_of(moments.by_sample(quantity, self._sample(quantity)))
        floor = np.where(found.sd == 0, 0, max(self._solved.error, LEAST_ERROR))
        # A moment that is known not to exist has no error, and one that is not known has no bound.
        unknown = np.where(np.isfinite(found.sd), np.inf, 0)
        error = np.where(np.isnan(found.error), unknown, found.error)
        return Moments(found.mean, found.sd, np.maximum(error, floor))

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
            if solved.integral.replicates == 2 and (affordable or quantity.name in self._free):
                table = distributions.of_lattices(solved, lattices, quantity)
        varies = self.moments(quantity).sd != 0
        if table and table.error.max(where=varies, initial=0) < max(_POOR, 2 * solved.error):
            return table
        drawn = distributions.of_sample(quantity, self._sample(quantity))
        return min(filter(None, [table, drawn]), key=lambda t: t.error.max(where=varies, initial=0))

    def steps(self, quantity: Quantity) -> tuple[Steps, Array]:
        """A discrete quantity's probabilities, and their error."""
        size = quantity.node.size
        if not quantity.needs_draws and not any(u.is_float for u in quantity.node.unknowns):
            return distributions.steps_of_nodes(self._solved, quantity), self.moments(
                quantity
            ).error
        sample = self._sample(quantity)
        below = sample.weights[:, None] * (sample.values <= sample.weights @ sample.values)
        starts = np.searchsorted(sample.replicate, np.arange(sample.replicate[-1] + 1))
        each = np.add.reduceat(below, starts) / np.add.reduceat(sample.weights, starts)[:, None]
        return Steps.gathered(
            np.arange(size), sample.values, sample.weights[:, None]
        ), 1.5 * spread(each)
