"""The field as a block, so that modes are searched for and tails followed as for any other model.

Its integral is Laplace's approximation. That places the importance sampler, and shows the form of
the tails, but no answer is taken from it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ...._core.refusals import listed, refusal
from ....graph.concavity import is_concave
from ....graph.dependence import TooDenseError
from ....graph.node import Array, Node, Values, at_points, by_point, constant, split
from ....graph.reading.model import ModelGraph, Variable
from ....graph.terms import WeightedTerms
from ...blocks.block import Block, BlockDraws, Conditional, Part
from ...blocks.laws import Law
from ..structure import LatentField
from .approximation import Approximation, Sites

#: Steps of Newton's method: at most from the model's start, at most from nearby, and as a rule.
_FIRST_STEPS, _LATER_STEPS, _USUAL_STEPS = 200, 25, 4
#: What the derivatives and the line search of a step cost, in draws.
_STEP_DRAWS = 5


@dataclass(frozen=True)
class FieldPart(Part):
    """Its ``terms`` are whole factors, since a row's likelihood must be kept in one piece."""

    field: LatentField

    @classmethod
    def recognise(cls, variables: list[Variable], terms: WeightedTerms) -> Self | None:
        field = LatentField.of(variables, list(terms))
        active = frozenset(variable.unknown for variable in variables)
        touched = {term: weight for term, weight in terms.items() if term.unknowns & active}
        return cls(variables, touched, field) if field else None

    @classmethod
    def of_factors(cls, variables: list[Variable], factors: list[Node]) -> Self | None:
        return cls.recognise(variables, dict.fromkeys(factors, constant(1.0)))

    @property
    def is_formula(self) -> bool:  # type: ignore[override]
        """Under proper Gaussian priors its tails are a formula's, and need no test."""
        return self.field.has_gaussian_priors and all(v.normalised for v in self.variables)

    @property
    def is_quadrature(self) -> bool:
        return False

    def block(self, graph: ModelGraph) -> "FieldBlock":
        try:
            return FieldBlock(self, Approximation(self.field))
        except (NotImplementedError, TooDenseError) as error:
            names = listed(variable.name for variable in self.variables)
            raise refusal(
                f"the likelihood of {names} is too large, or has no derivative"
            ) from error


class FieldBlock(Block):
    """With ``is_frozen`` it keeps the sites that it is given, which is rougher and far quicker."""

    description = "expectation propagation, corrected by importance weights"
    element_cost, is_weighted = 1, True

    def __init__(
        self, part: FieldPart, approximation: Approximation, *, is_frozen: bool = False
    ) -> None:
        super().__init__(part)
        self.approximation, self._is_frozen = approximation, is_frozen
        #: Those of one typical point, from which each climb starts.
        self.sites: Sites | None = None
        self._outer = sorted(self.parents, key=lambda node: node.serial)
        self._peaks: dict[bytes, Array] = {}
        self._is_kept = False
        step = approximation.point_cost + _STEP_DRAWS * approximation.draw_cost
        self.cost = approximation.point_cost + (0 if is_frozen else _USUAL_STEPS * step)
        self.width = approximation.width
        # A Gaussian part that is not concave would have no finite integral.
        self.is_proved = is_concave(part.field.rows, frozenset([part.field.eta]))

    @property
    def work(self) -> str:
        """For a refusal that says what would take too long."""
        return f"integrating over {listed(variable.name for variable in self.variables)}"

    def frozen(self) -> "FieldBlock":
        assert isinstance(self.part, FieldPart)
        block = FieldBlock(self.part, self.approximation, is_frozen=True)
        block.sites = self.sites
        return block

    def has_law(self, node: Node) -> bool:
        return self.approximation.block.has_law(node)

    def sites_at(self, outer: Values, points: int) -> Sites:
        known = self.sites and self.sites.repeated(points)
        if known and self._is_frozen:
            return known
        # The rays' points are met again for each variable whose moments are judged.
        rows = np.hstack(
            [np.zeros((points, 0)), *(by_point(outer[u], points) for u in self._outer)]
        )
        keys = [row.tobytes() for row in rows]
        x, new = (
            np.empty((points, 1, self.size)),
            np.array([key not in self._peaks for key in keys]),
        )
        if new.any():
            given, steps = at_points(outer, new), _LATER_STEPS if known else _FIRST_STEPS
            start = self.approximation.start(given, new.sum(), known and known.rows(new))
            x[new] = self.approximation.peak(given, start, steps)
        for key, peak, is_new in zip(keys, x, new, strict=True):
            if not is_new:
                peak[:] = self._peaks[key]
            elif self._is_kept:
                self._peaks[key] = peak
        return self.approximation.laplace(outer, x)

    @contextmanager
    def keeping_peaks(self) -> Iterator[None]:
        self._is_kept = True
        yield
        self._is_kept = False

    def given(self, outer: Values, points: int) -> Conditional:
        outer = self.approximation.completed(outer)
        return _FieldConditional(self.approximation, outer, self.sites_at(outer, points))


class _FieldConditional(Conditional):
    def __init__(self, approximation: Approximation, outer: Values, sites: Sites) -> None:
        self._approximation, self._outer = approximation, outer
        self._gaussian = gaussian = approximation.gaussian(outer, sites)
        self.centre, self.rounding = gaussian.centre, gaussian.rounding
        self.log_normaliser = gaussian.log_normaliser

    @cached_property
    def _peak(self) -> Array:
        return self._approximation.log_density(self._outer, self._gaussian.mean)

    def draw(self, uniforms: Array) -> BlockDraws:
        z = special.ndtri(uniforms)
        x = self._gaussian.at(z)
        log_ratio = self._approximation.log_density(self._outer, x) - self._peak
        values = split(x, self._approximation.unknowns)
        return BlockDraws(values, log_ratio, log_ratio + np.vecdot(z, z) / 2)

    def law(self, node: Node) -> Law:
        return self._gaussian.law(node)
