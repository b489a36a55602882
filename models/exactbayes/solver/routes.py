"""Chooses between blocks and a latent field, and tries another route if the first refuses.

Blocks with quadrature are the more exact, so they go first wherever they are quick. A field costs
far less as the unknowns and the rows grow.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from .._core.refusals import ImproperError, NotSolvableError
from ..graph.reading.model import ModelGraph
from .answers.sampling import probe
from .collapsed import Collapsed
from .field.route import field_cost, field_plan, integrate_field, is_mixture
from .integration import Integrated, integrate
from .plan import BlockPlan, make_plan
from .policy import MOST_DIMENSIONS, estimated_cost
from .progress import OPERATIONS_A_SECOND, Progress, TimeLimitError

#: The operations up to which blocks are used without a look for a field.
QUICK = 4 * OPERATIONS_A_SECOND
#: A field usually takes so many times its least cost.
_USUAL = 3
#: Past so many outer unknowns, blocks need a posterior near Normal, and a scale's is not.
_ON_LATTICES = 6

type _Integrator = Callable[[Collapsed, np.random.Generator], Integrated]


def by_best_route(graph: ModelGraph, progress: Progress, rng: np.random.Generator) -> Integrated:
    routes = _Routes(graph, progress)
    for method, density in routes:
        try:
            solved = method(density, rng)
            probe(solved, rng)
        except ImproperError:
            raise
        except NotSolvableError as refused:
            routes.refusals.append(refused)
        else:
            return solved
    # More time might help one route, where nothing would help another.
    raise next(iter(routes.late or routes.refusals))


class _Routes:
    """Each route is planned only when it is needed."""

    def __init__(self, graph: ModelGraph, progress: Progress) -> None:
        self._graph, self._progress, self._plan = graph, progress, make_plan(graph)
        self.refusals: list[NotSolvableError] = []

    @property
    def late(self) -> list[NotSolvableError]:
        return [each for each in self.refusals if isinstance(each, TimeLimitError)]

    def _collapsed(self, plan: BlockPlan) -> Collapsed | None:
        try:
            return Collapsed(self._graph, plan, self._progress)
        except NotSolvableError as refused:
            self.refusals.append(refused)
            return None

    @cached_property
    def _field(self) -> Collapsed | None:
        """One that cannot be set up is as none, so that the blocks' own refusal is given."""
        with suppress(NotSolvableError):
            if plan := field_plan(self._graph):
                return Collapsed(self._graph, plan, self._progress)
        return None

    def __iter__(self) -> Iterator[tuple[_Integrator, Collapsed]]:
        blocks = self._collapsed(self._plan)
        cost = estimated_cost(blocks) if blocks else np.inf
        field = self._field if cost > QUICK or self._plan.dimension > _ON_LATTICES else None
        is_first = (
            field is not None
            and not is_mixture(field)
            and (
                (cost > QUICK and _USUAL * field_cost(field) < cost)
                or 0 < field.dimension < self._plan.dimension - _ON_LATTICES
            )
        )
        if field and is_first:
            yield integrate_field, field
        if blocks and not self.late:
            yield integrate, blocks
        if not is_first and self._field:
            yield integrate_field, self._field
        if self.late or is_first:
            return
        # Elements that their own small rules cannot handle may yield to integration together.
        together = make_plan(self._graph, predict=False).with_outer(MOST_DIMENSIONS)
        if together.outer != self._plan.outer and (density := self._collapsed(together)):
            yield integrate, density
