"""Each row's predictive density given the outer unknowns, with the blocks integrated out.

With ℓ for a row's log density, and x for a block, whose distribution is that given all the rows,

    1 / p(row | the other rows, outer) = E exp(−ℓ(x)),    p(row | all rows, outer) = E exp(ℓ(x)).

So each kind of block finds log E exp(power × (ℓ(x) − ℓ(centre))), which is called its *gain*.
Blocks are independent given the outer unknowns, so their gains add up.
"""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...graph.dependence import Dependence, TooDenseError
from ...graph.node import Array, Node, Program, Values, by_point, flat, positions, split, unknown
from ...graph.node import constant as constant_node
from ...graph.operations import arrays
from ...graph.operations.elementwise import add, elementwise, sub
from ...graph.reading.model import Variable
from ...graph.terms import WeightedTerms, is_affine, weighted_terms
from ..blocks.block import Block, Conditional
from ..blocks.chain import ChainPart
from ..blocks.conjugate import ConjugatePart
from ..blocks.gaussian import GaussianPart
from ..blocks.local import LocalBlock, LocalPart
from ..blocks.precision.jacobian import Jacobian
from ..blocks.precision.products import summing
from ..collapsed import Collapsed, PointBatch
from .rows import ObservedRows

#: The powers for a row that is left out, and for one that is counted once more.
HELD_OUT, FITTED = -1, 1
#: A few roundings.
_ROUNDING = 8 * float(np.finfo(float).eps)
#: The most residuals in a row of a Gaussian block. Their covariances cost the square of this.
_LONGEST_EVENT = 32
#: Operations for one number in a formula, roughly.
_NUMBER_COST = 30
#: A chance that underflowed was no more than this.
_LEAST_CHANCE = 1e-300


class Gains(NamedTuple):
    """Of shape (powers, points, rows). NaN where they are infinite, or could not be computed."""

    logs: Array
    errors: Array


class NoFormulaError(Exception):
    """The rows do not have the form that a kind of block needs."""


class Downdate(ABC):
    """Takes each row out of a block, or puts it in again."""

    #: Operations for each point, and the size of the largest array there.
    cost: float
    width: int

    @abstractmethod
    def __call__(self, batch: PointBatch) -> Gains: ...

    def refine(self, outer: Values, weights: Array) -> None:  # noqa: B027
        """Make any quadrature fine enough for some weighted points."""


class RowsGivenOuter:
    """log E exp(power × ℓ) for each power, point and row."""

    def __init__(self, logp: Node, powers: list[int], downdates: list[Downdate]) -> None:
        self._program, self._powers, self.downdates = Program([logp]), powers, downdates
        self._own_cost = self._program.cost + _NUMBER_COST * logp.size * len(powers)

    @property
    def cost(self) -> float:
        return self._own_cost + sum(each.cost for each in self.downdates)

    @property
    def width(self) -> int:
        return max([self._program.width, *(each.width for each in self.downdates)])

    def __call__(self, batch: PointBatch) -> Gains:
        at_centre = by_point(self._program(batch.at_centre)[0], batch.count)
        logs = np.multiply.outer(self._powers, at_centre)
        errors = np.zeros(logs.shape)
        for downdate in self.downdates:
            gains = downdate(batch)
            logs, errors = logs + gains.logs, errors + gains.errors
        return Gains(logs, errors)


def rows_given_outer(density: Collapsed, rows: ObservedRows) -> RowsGivenOuter | None:
    """For both powers. None unless every block that the rows depend on can be integrated out."""
    powers, downdates = [HELD_OUT, FITTED], list[Downdate]()
    try:
        for block in (block for block in density.blocks if block.unknowns & rows.logp.unknowns):
            match block.part:
                case GaussianPart():
                    downdates.append(_GaussianDowndate(block, rows.logp, powers))
                case ConjugatePart() as part:
                    downdates.append(_ConjugateDowndate(block, part, rows.logp, powers))
                case ChainPart() as part:
                    downdates.append(_ChainDowndate(block, part.states, rows.logp, powers))
                case LocalPart(variables=[variable]):
                    every = np.arange(rows.logp.size)
                    downdates.append(LocalDowndate(density, variable, rows, every, powers))
                case _:
                    return None
    except (NoFormulaError, TooDenseError):
        return None
    return RowsGivenOuter(rows.logp, powers, downdates)


def _marked_terms(logp: Node, block: Block) -> tuple[Node, WeightedTerms]:
    """A multiplier for each row, and the block's terms in Σ multiplier × row."""
    marks = unknown("a multiplier for each row", np.ones(logp.size))
    return marks, weighted_terms([elementwise("weigh", marks, logp)], block.unknowns)


def _shares(marks: Node, weights: list[Node]) -> Jacobian:
    """Each row's share in each element of some weights, which are linear in the multipliers.

    One element may be shared by all the rows, while a row has few. So the weights are transposed
    first, and a few evaluations then give the whole sparse matrix.
    """
    stand_ins = [unknown("a term", np.zeros(weight.shape)) for weight in weights]
    parts = [elementwise("weigh", x, w) for x, w in zip(stand_ins, weights, strict=True)]
    by_row = weighted_terms(parts, frozenset([marks]))
    if list(by_row) != [marks] or not is_affine(by_row[marks], frozenset(stand_ins)):
        raise NoFormulaError
    return Jacobian(by_row[marks], stand_ins, Dependence(stand_ins))


def _ranks(groups: Array) -> Array:
    """For each member, how many of its group come before it."""
    order, ranks = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _owners(logp: Node, unknowns: list[Node]) -> Array:
    """For each row, the one element that it depends on, or −1."""
    pattern = Dependence(unknowns)(logp)
    counts, found = np.diff(pattern.indptr), np.full(logp.size, -1)
    if counts.max() > 1:
        raise NoFormulaError
    found[counts == 1] = pattern.indices
    return found


class _GaussianDowndate(Downdate):
    """A row is Σ a r², for residuals r that are jointly Normal.

    For one with mean m and variance v, E exp(a r²) = exp(a m² / d) / √d, where d = 1 − 2 a v. For a
    row that is left out, d is one less its leverage (Cook and Weisberg 1982, section 2.2). The
    residuals of a vector are taken in turn, and each changes the distribution of the rest.
    """

    def __init__(self, block: Block, logp: Node, powers: list[int]) -> None:
        marks, terms = _marked_terms(logp, block)
        part = GaussianPart.recognise(block.variables, terms)
        if part is None or any(right is not left for _, left, right in part.products):
            raise NoFormulaError
        self._block, self._powers = block, powers
        self._shares = shares = _shares(
            marks, [arrays.broadcast(weight, left.shape) for weight, left, _ in part.products]
        )
        self._ranks = _ranks(shares.rows)
        if (length := int(self._ranks.max()) + 1) > _LONGEST_EVENT:
            raise NoFormulaError
        # A row with fewer residuals is filled up with some that have no weight.
        places = np.full((length, logp.size), shares.columns[0])
        places[self._ranks, shares.rows] = shares.columns
        joined = arrays.join([product.left for product in part.products])
        self._residuals = [arrays.take(joined, at) for at in places]
        self._pairs = {
            (j, k): (add(a, b), sub(a, b))
            for (j, a), (k, b) in combinations(enumerate(self._residuals), 2)
        }
        self.width = max(shares.width, logp.size * length**2)
        self.cost = shares.cost + length**2 * (block.cost + _NUMBER_COST * logp.size * length)

    def _moments(self, conditional: Conditional) -> tuple[Array, Array]:
        """The residuals' means and covariances, with the points and the rows as last axes."""
        means, variances = zip(
            *(conditional.law(node).moments() for node in self._residuals), strict=True
        )
        covariances = np.zeros((len(means), len(means), *means[0].shape))
        covariances[np.diag_indices(len(means))] = variances
        for (j, k), nodes in self._pairs.items():
            of_sum, of_difference = (conditional.law(node).moments()[1] for node in nodes)
            covariances[j, k] = covariances[k, j] = (of_sum - of_difference) / 4
        return np.array(means), covariances

    def __call__(self, batch: PointBatch) -> Gains:
        conditional = batch.conditionals[self._block]
        means, covariances = self._moments(conditional)
        weights = np.zeros(means.shape)
        weights[self._ranks, :, self._shares.rows] = self._shares.entries(batch.outer)
        rounding = _ROUNDING + np.reshape(conditional.rounding, (-1, 1))
        logs, errors = np.zeros((2, len(self._powers), *means.shape[1:]))
        for log, error, power in zip(logs, errors, self._powers, strict=True):
            m, v = means, covariances
            for a, at_centre in zip(power * weights, means, strict=True):
                d = np.maximum(1 - 2 * a * v[0, 0], rounding)
                log += a * (m[0] ** 2 / d - at_centre**2) - np.log(d) / 2
                error += (1 + np.abs(a) * m[0] ** 2 / d) * rounding / d
                step = 2 * a / d * v[0, 1:]
                m, v = m[1:] + step * m[0], v[1:, 1:] + step[:, None] * v[0, 1:]
        return Gains(logs, errors)


class _ConjugateDowndate(Downdate):
    """A row adds to the parameters of a few elements, so the gain is a ratio of normalisers."""

    def __init__(self, block: Block, part: ConjugatePart, logp: Node, powers: list[int]) -> None:
        (marks, terms), statistics = _marked_terms(logp, block), part.statistics
        if not set(terms) <= set(statistics):
            raise NoFormulaError
        own, whole = (
            [each.get(x) or constant_node(np.zeros(x.shape)) for x in statistics]
            for each in (terms, part.terms)
        )
        self._family, self._powers, self._shares = part.family, powers, _shares(marks, own)
        self._program = Program([arrays.join(whole), arrays.join(statistics)])
        # For each element, which may be a whole Dirichlet vector, the places of its statistics.
        places = positions((len(statistics), statistics[0].size)).T
        if part.family == "Dirichlet":
            places = places.reshape(-1, statistics[0].shape[-1])
        element, self._statistic = np.divmod(
            np.argsort(places, axis=None)[self._shares.columns], places.shape[1]
        )
        pairs, self._pair = np.unique([self._shares.rows, element], axis=1, return_inverse=True)
        self._places, self._by_row = places[pairs[1]], summing(pairs[0], logp.size)
        self.width = max(self._shares.width, self._program.width, self._places.size)
        self.cost = self._shares.cost + self._program.cost + 10 * _NUMBER_COST * self._places.size

    def _log_normaliser(self, weights: Array) -> tuple[Array, Array]:
        """From the weights of the statistics. It comes with the family's usual parameters."""
        first, second = weights[..., 0], weights[..., -1]
        if self._family.endswith("Gamma"):
            shape, rate = first if self._family == "Gamma" else -first, -second
            return special.gammaln(shape) - shape * np.log(rate), np.stack([shape, rate], axis=-1)
        counts = np.stack([first, -second - first], -1) if self._family == "Beta" else weights
        return special.gammaln(counts).sum(axis=-1) - special.gammaln(counts.sum(axis=-1)), counts

    def __call__(self, batch: PointBatch) -> Gains:
        weights, at_centre = (
            by_point(x, batch.count)[:, self._places] for x in self._program(batch.at_centre)
        )
        own = np.zeros(weights.shape)
        own[:, self._pair.ravel(), self._statistic] = self._shares.entries(batch.outer).T
        (before, old), found = self._log_normaliser(weights), []
        for power in self._powers:
            after, new = self._log_normaliser(weights + power * own)
            logs = after - before - power * np.vecdot(own, at_centre)
            # A parameter that was nearly all the row's own has lost its digits.
            lost = (old / new).sum(axis=-1) * (1 + new.max(axis=-1))
            pair = np.where((new > 0).all(axis=-1), logs, np.nan), _ROUNDING * (lost + abs(before))
            found.append([(self._by_row @ x.T).T for x in pair])
        return Gains(*np.swapaxes(found, 0, 1))


class _ChainDowndate(Downdate):
    """A row depends on one element of a chain, so the mean is a sum over that element's states."""

    def __init__(self, block: Block, states: int, logp: Node, powers: list[int]) -> None:
        self._block, self._powers, self._program = block, powers, Program([logp])
        self._nodes = [variable.unknown for variable in block.variables]
        self._owners, self._states = _owners(logp, self._nodes), states
        self.width = states * max(self._program.width, block.size)
        self.cost = states * (self._program.cost + 3 * _NUMBER_COST * logp.size)

    def __call__(self, batch: PointBatch) -> Gains:
        conditional, centre, steps = batch.conditionals[self._block], batch.at_centre, self._states
        paths, chances = [], []
        for node in self._nodes:
            values, own = conditional.law(node).rule()
            padding = [(0, 0), (0, 0), (0, steps - own.shape[-1])]
            paths.append(np.pad(values[:1], padding, mode="edge"))
            chances.append(np.pad(own, padding))
        (at_states,) = self._program(centre | split(np.hstack(paths).mT, self._nodes))
        change = flat(at_states) - flat(self._program(centre)[0])
        table = np.hstack(chances)[:, self._owners].mT
        powered = np.multiply.outer(self._powers, np.nan_to_num(change, nan=-np.inf))
        logs = special.logsumexp(np.where(table > 0, powered + np.log(table), -np.inf), axis=2)
        # A state that the row itself all but rules out may be likely without it.
        return Gains(logs, np.exp(powered.max(axis=2) + np.log(_LEAST_CHANCE) - logs))


class LocalDowndate(Downdate):
    """A ratio of two integrals over the element that a row depends on.

    The integral without the row gets a rule of its own, since it may lie far from that with it.
    Elements are independent, so one block serves a *layer* of rows, one from each element.
    """

    def __init__(
        self,
        density: Collapsed,
        variable: Variable,
        rows: ObservedRows,
        chosen: Array,
        powers: list[int],
    ) -> None:
        self._density, self._variable, self._rows = density, variable, rows
        self._chosen, self._powers = chosen, powers
        self._whole = self._block(chosen[:0], 1)
        self._owners = _owners(rows.logp, [variable.unknown])[chosen]
        self._layers = np.where(self._owners < 0, -1, _ranks(self._owners))
        #: The most rows that share an element.
        self.depth = int(self._layers.max()) + 1
        self._blocks: dict[tuple[int, int], tuple[LocalBlock, float]] = {}
        self.width = self._whole.width
        self.cost = self._whole.cost * (1 + self.depth * len(powers))

    def _block(self, distinct: Array, weight: float) -> LocalBlock:
        graph = self._rows.reweighted(distinct, weight)
        parts = graph.terms_without(block.variables[0] for block in self._density.predicted)
        terms = weighted_terms(parts, frozenset([self._variable.unknown]))
        if (part := LocalPart.recognise([self._variable], terms)) is None:
            raise NoFormulaError
        return LocalBlock(part, graph)

    def refine(self, outer: Values, weights: Array) -> None:
        """The blocks wait until now, so that their cost can be judged first."""
        shared = self._whole.refine(outer, weights)
        for layer, k in np.ndindex(self.depth, len(self._powers)):
            block = self._block(self._chosen[self._layers == layer], 1 + self._powers[k])
            self._blocks[layer, k] = block, shared + block.refine(outer, weights)
        blocks = [self._whole, *(block for block, _ in self._blocks.values())]
        self.cost, self.width = sum(x.cost for x in blocks), max(x.width for x in blocks)

    def _log_normalisers(self, block: LocalBlock, batch: PointBatch) -> Any:
        """Each element's log integral, beside its density at the batch's centre."""
        at_centre = block.densities(batch.outer, flat(batch.at_centre[self._variable.unknown]))
        integrals = block.given(batch.outer, batch.count).summary()[0]
        return integrals[:, block.classes] - at_centre[:, 0]

    def __call__(self, batch: PointBatch) -> Gains:
        logs, errors = np.zeros((2, len(self._powers), batch.count, len(self._chosen)))
        whole = self._log_normalisers(self._whole, batch)
        for (layer, k), (block, error) in self._blocks.items():
            at = self._layers == layer
            logs[k][:, at] = (self._log_normalisers(block, batch) - whole)[:, self._owners[at]]
            errors[k][:, at] = error
        return Gains(logs, errors)
