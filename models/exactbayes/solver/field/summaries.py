"""A field's moments and distributions, all from its weighted draws.

The rules that other models fall back on would integrate the Gaussian approximation, so none is
used here. It serves only to show which moments exist.
"""

from functools import cache, cached_property

import numpy as np

from ...graph.node import Array, Node
from ...graph.terms import is_affine
from ..answers import distributions, moments
from ..answers.moments import MeanAndSd
from ..answers.quantity import Estimand
from ..answers.sampling import MISSABLE, WeightedSample
from ..answers.steep.formula import sudden_operations
from ..answers.summaries import LEAST_ERROR, Summaries, with_rare, with_unseen
from ..answers.tables import CdfTable
from .route import FieldIntegrated
from .sampling.rounds import pieces_of
from .sampling.tally import Tally, is_smooth

#: Operations to spend on each piece of a Deterministic that was not counted during the run.
_LATER = 1e9
#: Independent draws may leave out this share of the solution's own error.
_SHARE_OF_ERROR = 0.1


class FieldSummaries(Summaries):
    def __init__(self, solved: FieldIntegrated, nodes: dict[str, Node], seed: int) -> None:
        self._field, self._run = solved.counted, solved.run
        super().__init__(solved, nodes, seed)
        self.shared_error = solved.shared_error
        self._later = cache(self._tallied_later)

    @cached_property
    def deferred(self) -> list[str]:
        return self._field.deferred

    def _pieces(self, name: str, node: Node) -> list[Estimand]:
        """Those that the run has counted, if it knew the node."""
        return self._field.quantities.get((name, node)) or pieces_of(self._run, name, node)

    @cached_property
    def _unseen(self) -> float:
        """The mass of a region that all the run's points may have missed."""
        weights = self._solved.nodes.weights
        if not self._solved.density.dimension:
            weights = self._run.weights.weights.ravel() / self._run.weights.weights.sum()
        return MISSABLE * float(weights @ weights)

    def _sudden(self, quantity: Estimand) -> Array:
        rng = np.random.default_rng(self._seed)
        return sudden_operations(self._solved, quantity.node, rng, is_drawn=True)[1]

    def _is_of_outer(self, quantity: Estimand) -> bool:
        return bool(quantity.node.unknowns) and not quantity.blocks and is_smooth(quantity.node)

    @cached_property
    def _tallied(self) -> dict[Estimand, tuple[MeanAndSd, CdfTable]]:
        pieces = [q for each in self.quantities.values() for q in each]
        early = [q for q in pieces if q.name not in self._field.deferred and self._is_of_outer(q)]
        counted = [self._field.tallies[q] for q in pieces if q in self._field.tallies]
        return self._answers([*counted, *map(self._run.tally_of_outer, early)])

    def _tallied_later(self, quantity: Estimand) -> tuple[MeanAndSd, CdfTable]:
        run = self._run
        if self._is_of_outer(quantity):
            return self._answers([run.tally_of_outer(quantity)])[quantity]
        tallies = [run.tally(quantity)]
        run.add_to(tallies, slice(run.rounds_within(_LATER / run.cost_of(tallies))))
        return self._answers(tallies)[quantity]

    def _answers(self, tallies: list[Tally]) -> dict[Estimand, tuple[MeanAndSd, CdfTable]]:
        sums = {tally.quantity: (tally.origin, tally.unit, tally.sums()) for tally in tallies}
        found = moments.by_sums(self._solved, sums)
        return {tally.quantity: (found[tally.quantity], tally.table()) for tally in tallies}

    def _answer(self, quantity: Estimand) -> tuple[MeanAndSd, CdfTable] | None:
        if quantity in self._tallied:
            return self._tallied[quantity]
        is_tallied = self._is_of_outer(quantity) or self._run.has_tally(quantity)
        return self._later(quantity) if is_tallied else None

    def _find_draws(self, quantity: Estimand) -> WeightedSample:
        """The run has spent more on the Deterministics that it knew to need draws."""
        is_known = any(quantity in each for each in self._field.quantities.values())
        return (self._run if is_known else self._run.further).sample(quantity.node)

    def _find_moments(self, quantity: Estimand) -> MeanAndSd:
        if quantity.node.is_constant:
            return super()._find_moments(quantity)
        if answer := self._answer(quantity):
            found, field = answer[0], self._run.sampler.block.unknowns
            # A linear function of the field has nothing to hide, unless its slope is hidden too.
            if not (quantity.blocks and is_affine(quantity.node, field) and found.sd.all()):
                found = with_unseen(found, self._unseen, self._sudden(quantity))
        else:
            sample = self._draws(quantity)
            found = moments.by_sample(self._solved, quantity, sample)
            found = with_rare(found, sample, self._sudden(quantity))
            found = moments.without_heavy_tails(quantity, found, sample.values, sample.weights)
        unknown = np.where(np.isfinite(found.sd), np.inf, 0)
        error = np.where(np.isnan(found.error), unknown, found.error)
        return MeanAndSd(
            found.mean, found.sd, error + (self.shared_error + LEAST_ERROR) * (found.sd != 0)
        )

    def _find_table(self, quantity: Estimand) -> CdfTable:
        answer = self._answer(quantity)
        return answer[1] if answer else distributions.of_sample(quantity, self._draws(quantity))

    def independent_draws(
        self, nodes: list[Node], count: int, rng: np.random.Generator
    ) -> list[Array]:
        return self._run.independent_draws(nodes, count, _SHARE_OF_ERROR * self._solved.error, rng)
