"""Works out each variable's moments and distribution when first asked, and keeps them."""

from collections.abc import Callable
from dataclasses import astuple, replace
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from ...graph.bounds import SQUARABLE
from ...graph.node import Array, Node, Program, by_point, constant
from ...graph.operations.elementwise import mul
from .. import costs
from ..integration import Integrated
from ..integrators.integral import WORST_ERROR, Method, power_of_two
from ..integrators.quadrature import Lattices
from . import distributions, moments
from .moments import MeanAndSd
from .passes import Mixtures, outer_batches
from .quantity import Estimand, in_pieces, quantities
from .sampling import WeightedSample, draws_at_nodes, independent_draws, weighted_draws
from .steep.formula import sudden_operations
from .steep.line_sampling import by_lines
from .steep.refined import refined
from .tables import CdfTable, PmfTable

#: Past this error in a cdf, a second route is tried, and the better one is kept.
_POOR = 3e-3
#: A mean or an sd with a larger error is integrated again, on a rule of its own.
_AIM = 1e-4
#: No claim is made below this, where the end of a lattice and plain rounding begin to tell.
LEAST_ERROR = 1e-6
#: The most elements that are worked on at once: with a known law, and with thousands of draws each.
_LINKED_AT_ONCE, _DRAWN_AT_ONCE = 8000, 2000
#: The most knots of tables and values of draws that are kept, some tens of megabytes.
_KEPT_KNOTS, _KEPT_VALUES = 2e6, 4e6
#: Of importance sampling's own points: the values to use from a replicate, and the range of points.
_VALUES_A_REPLICATE, _POINTS_A_REPLICATE = 4e5, (2**9, 2**16)
#: A Deterministic gets a table from the lattices if its elements times the nodes, counted as at
#: least so many, are fewer than this.
_LEAST_NODES, _MOST_ON_LINES = 2e4, 4e6
#: Draws that show a quantity's order of magnitude.
_FEW_DRAWS = 16


class _Kept[T]:
    """A function of a quantity that keeps its latest result, and others while there is room."""

    def __init__(
        self, function: Callable[[Estimand], T], size: Callable[[T], int], room: float
    ) -> None:
        self._function, self._size, self._room = function, size, room
        self._kept: dict[Estimand, T] = {}
        self._latest: dict[Estimand, T] = {}

    def __call__(self, quantity: Estimand) -> T:
        if quantity in self._kept:
            return self._kept[quantity]
        if quantity not in self._latest:
            self._latest.clear()
            found = self._latest[quantity] = self._function(quantity)
            if self._size(found) <= self._room:
                self._kept[quantity], self._room = found, self._room - self._size(found)
        return self._latest[quantity]


class Summaries:
    """Of some nodes, by name. A latent field has a subclass."""

    def __init__(self, solved: Integrated, nodes: dict[str, Node], seed: int) -> None:
        self._solved, self._seed = solved, seed
        self.integration_error = solved.error
        #: The part of it that all the replicates may share, so that their spread does not show it.
        #: Two lattices can miss the same thing, which random points do not.
        self._is_sampled = solved.integral.method is Method.SOBOL
        self.shared_error = solved.error - solved.integral.error * self._is_sampled
        self._free = {variable.name for variable in solved.density.graph.variables}
        self.quantities = {name: self._pieces(name, node) for name, node in nodes.items()}
        self._large = {
            name
            for name, pieces in self.quantities.items()
            if sum(piece.node.size for piece in pieces) > _LINKED_AT_ONCE
        }
        self._mixtures: dict[Estimand, Mixtures] = {}
        self.moments, self.steps = cache(self._find_moments), cache(self._find_steps)
        self._by_nodes, self._hidden = cache(self._find_by_nodes), cache(self._find_hidden)
        self.table = _Kept(self._find_table, lambda table: table.curves.v.size, _KEPT_KNOTS)
        self._draws = _Kept(self._find_draws, lambda sample: sample.values.size, _KEPT_VALUES)

    def of(self, nodes: dict[str, Node]) -> Self:
        """Those of other nodes, from the same integral. They leave these as they are."""
        return type(self)(self._solved, nodes, self._seed)

    @cached_property
    def deferred(self) -> list[str]:
        """The Deterministics that would dominate the time of a solve, and so wait until asked."""
        return costs.deferred(self._solved.density)

    def _pieces(self, name: str, node: Node) -> list[Estimand]:
        density, found = self._solved.density, list[Estimand]()
        for whole in quantities(name, node, density):
            most = _LINKED_AT_ONCE if whole.link else _DRAWN_AT_ONCE
            found += in_pieces(whole, most, density, merge_alike=True)
        return found

    def independent_draws(
        self, nodes: list[Node], count: int, rng: np.random.Generator
    ) -> list[Array]:
        return independent_draws(self._solved, nodes, count, rng)

    def _group(self, large: str | None) -> list[Estimand]:
        """Small variables share one pass over the nodes. A large one waits until it is asked."""
        names = [large] if large else [name for name in self.quantities if name not in self._large]
        return [quantity for name in names for quantity in self.quantities[name]]

    def _find_by_nodes(self, large: str | None) -> dict[Estimand, MeanAndSd]:
        known = [q for q in self._group(large) if q.node.unknowns and not q.needs_draws]
        # Their tables need the same distributions at some of the nodes, so those are kept.
        smooth = [q for q in known if q.link and q.link.base.is_float]
        shared = [q for q in smooth if q.name in self._free and not large]
        groups = [group for group in [shared, *([q] for q in smooth if q not in shared)] if group]
        mixtures = [distributions.mixtures_of(self._solved, group) for group in groups]
        self._mixtures |= {q: each for each in mixtures for q in each.quantities}
        return moments.by_nodes(self._solved, known, mixtures)

    def _find_draws(self, quantity: Estimand) -> WeightedSample:
        """The same draws each time."""
        if self._is_on_sobol_points(quantity):
            return self._nodes_as_sample(quantity)
        return weighted_draws(self._solved, quantity.node, self._seed)

    def _nodes_as_sample(self, quantity: Estimand) -> WeightedSample:
        """Importance sampling's own points, or as many of each replicate's first as fit."""
        density, nodes, program = self._solved.density, self._solved.nodes, Program([quantity.node])
        place = np.arange(len(nodes.weights)) - np.searchsorted(nodes.replicate, nodes.replicate)
        rows = place < power_of_two(_VALUES_A_REPLICATE / quantity.node.size, *_POINTS_A_REPLICATE)
        batches = outer_batches(density, nodes.points[rows], nodes.states[rows], program)
        values = np.vstack([by_point(program(batch.outer)[0], batch.count) for batch in batches])
        weights = nodes.weights[rows] / nodes.weights[rows].sum()
        return WeightedSample(values.astype(float), weights, nodes.replicate[rows])

    def _is_on_sobol_points(self, quantity: Estimand) -> bool:
        return self._is_sampled and not quantity.blocks and not self._solved.density.discrete

    def _find_hidden(self, quantity: Estimand) -> Array:
        """How far each element may move between the nodes, or NaN if it is smooth."""
        return sudden_operations(self._solved, quantity.node, np.random.default_rng(self._seed))[1]

    def _find_moments(self, quantity: Estimand) -> MeanAndSd:
        if quantity.node.is_constant:
            none = np.zeros(quantity.node.size)
            return MeanAndSd(quantity.node.value.astype(float), none, none)
        found, is_drawn = self._first_moments(quantity)
        if (rescaled := self._in_other_units(quantity, found)) is not None:
            return rescaled
        shown, is_smooth = found, np.array(True)
        if is_drawn.any():
            sample = self._draws(quantity)
            rng = np.random.default_rng(self._seed)
            hidden = sudden_operations(self._solved, quantity.node, rng, is_drawn=True)[1]
            drawn, is_smooth = with_rare(found, sample, hidden), np.isnan(hidden)
            drawn = moments.without_heavy_tails(quantity, drawn, sample.values, sample.weights)
            shown = _either(is_drawn, drawn, found)
        # To draws, a rare jump looks like a heavy tail. A rule of its own can tell them apart.
        found = _either(is_smooth, shown, replace(found, error=shown.error))
        least = max(self._solved.error, LEAST_ERROR)
        sampled = partial(by_lines, rng=np.random.default_rng(self._seed))
        # For a smooth function of the outer unknowns, no rule reaches further than the nodes.
        may_gain = np.isfinite(found.sd) & (is_drawn | bool(quantity.blocks))
        # Sobol points serve where a lattice failed, as on a spike, which a new rule may also miss.
        is_held = is_smooth & self._is_on_sobol_points(quantity)
        wanted = np.where(is_held, WORST_ERROR, max(_AIM, 3 * least))
        for route, aim in ((refined, wanted), (sampled, WORST_ERROR)):
            if (at := np.flatnonzero(~(found.error <= aim) & may_gain)).size:
                found = _improved(found, at, route(self._solved, quantity.node, at, found.mean[at]))
        found = _either(np.isnan(shown.sd) & ~(found.error <= WORST_ERROR), shown, found)
        # A moment that is known not to exist has no error, and one that is not known has no bound.
        unknown = np.where(np.isfinite(found.sd), np.inf, 0)
        error = np.where(np.isnan(found.error), unknown, found.error)
        density, lost = self._solved.density, self._solved.nodes.dropped
        is_of_states = quantity.node.unknowns & {v.unknown for v in density.discrete}
        if lost and is_of_states and not quantity.node.is_float:
            # The nodes leave out the least likely states, on which a tiny sd of a count rests.
            may_vary = (found.sd > 0) | density.space.is_open.any()
            error = error + np.where(may_vary, lost / found.sd**2, 0)
        return MeanAndSd(found.mean, found.sd, np.maximum(error, least * (found.sd != 0)))

    def _first_moments(self, quantity: Estimand) -> tuple[MeanAndSd, Array]:
        """From the nodes where those can show it, or else from draws. Says which rest on draws."""
        if quantity.needs_draws:
            return moments.by_sample(self._solved, quantity, self._draws(quantity)), np.array(True)
        found = self._by_nodes(quantity.name if quantity.name in self._large else None)[quantity]
        is_steep = ~np.isnan(self._hidden(quantity))
        if self._is_on_sobol_points(quantity) or not is_steep.any():
            return found, np.array(self._is_on_sobol_points(quantity))
        # A fixed rule says little about a step or a kink: its halves may agree by luck.
        drawn = moments.by_sample(self._solved, quantity, self._draws(quantity))
        return _either(is_steep, found.with_values_of(drawn), found), is_steep

    def _in_other_units(self, quantity: Estimand, found: MeanAndSd) -> MeanAndSd | None:
        """The moments again, if the values are so large or small that their squares are lost."""
        if not quantity.node.is_float or (np.abs(np.log(found.sd)) < np.log(SQUARABLE)).all():
            return None
        (drawn,) = draws_at_nodes(
            self._solved, [quantity.node], _FEW_DRAWS, np.random.default_rng(0)
        )
        size = np.abs(drawn).max(axis=0)
        is_extreme = (size >= np.finfo(float).tiny) & np.isfinite(size)
        is_extreme &= np.abs(np.log(size)) > np.log(SQUARABLE)
        if not is_extreme.any():
            return None
        unit = np.where(is_extreme, 2 ** np.floor(np.log2(size)), 1)
        scaled = self.of({"": mul(quantity.node, constant(1 / unit))})
        table = np.empty((3, len(unit)))
        for piece in scaled.quantities[""]:
            there, own = piece.places
            table[:, there] = np.array(astuple(scaled.moments(piece)))[:, own]
        return MeanAndSd(table[0] * unit, table[1] * unit, table[2])

    def _find_table(self, quantity: Estimand) -> CdfTable:
        solved, table = self._solved, None
        lattices = solved.integral.proposal
        is_continuous = all(unknown.is_float for unknown in quantity.node.unknowns)
        varies = self.moments(quantity).sd != 0
        if quantity.link and quantity.link.base.is_float:
            mixtures = self._mixtures.get(quantity) or distributions.mixtures_of(solved, [quantity])
            table = distributions.of_mixture(solved, quantity, mixtures)
        elif self._is_on_sobol_points(quantity):
            return distributions.of_sample(quantity, self._draws(quantity))
        elif solved.integral.method is Method.LATTICE and is_continuous and not quantity.blocks:
            assert isinstance(lattices, Lattices)
            work = quantity.node.size * max(len(solved.integral.points), _LEAST_NODES)
            is_smooth = np.isnan(self._hidden(quantity)).all()
            if is_smooth and (work < _MOST_ON_LINES or quantity.name in self._free):
                table = distributions.of_lattices(solved, lattices, quantity)
        if table and table.error.max(where=varies, initial=0) < max(_POOR, 2 * solved.error):
            return table
        drawn = distributions.of_sample(quantity, self._draws(quantity))
        return min(filter(None, [table, drawn]), key=lambda t: t.error.max(where=varies, initial=0))

    def _find_steps(self, quantity: Estimand) -> tuple[PmfTable, Array]:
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
            steps = PmfTable.gathered(elements, np.array(node.bounds)[:, None], chances)
            unseen = self._draws(quantity).unseen if np.isinf(found.error).any() else 0
            return steps, np.where(np.isinf(found.error), unseen, found.error * found.sd)
        return distributions.steps_of_sample(self._draws(quantity))


def _either(is_first: Array | bool, first: MeanAndSd, second: MeanAndSd) -> MeanAndSd:
    return MeanAndSd(*np.where(is_first, astuple(first), astuple(second)))


def with_rare(found: MeanAndSd, sample: WeightedSample, hidden: Array) -> MeanAndSd:
    """Replicates cannot measure what rests on a few draws, or on a region that none has met."""
    squares = sample.repeats * sample.weights[:, None] * (sample.values - found.mean) ** 2
    few = 3 * np.where(found.sd > 0, np.nan_to_num(squares.max(axis=0) / found.sd**2), 0)
    return with_unseen(found, sample.unseen, hidden, few)


def with_unseen(found: MeanAndSd, mass: float, hidden: Array, more: Array | float = 0) -> MeanAndSd:
    """With the error from some mass that no draw has met, where the values may be far off."""
    change = np.where(np.isnan(hidden), 0, np.where(found.sd > 0, hidden / found.sd, np.inf))
    error = found.error + more + mass * (change + change**2 / 2)
    return MeanAndSd(found.mean, found.sd, np.where(np.isfinite(found.sd), error, found.error))


def _improved(found: MeanAndSd, at: Array, other: MeanAndSd | None) -> MeanAndSd:
    """The better of two estimates for some elements. If they disagree, neither error holds."""
    if other is None:
        return found
    table = np.array(astuple(found))
    first, second = MeanAndSd(*table[:, at]), other
    gap = np.maximum(np.abs(first.mean - second.mean), np.abs(first.sd - second.sd))
    gap /= np.maximum(first.sd, second.sd)
    best = _either(first.error < second.error, first, second)
    error = np.where(gap > 2 * (first.error + second.error), gap + best.error, best.error)
    table[:, at] = best.mean, best.sd, error
    return MeanAndSd(*table)
