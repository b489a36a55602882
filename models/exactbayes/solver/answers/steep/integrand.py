"""A formula as the integrand on some lines: its leaves' values and laws, and its moments there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from ...blocks.collapsed import Collapsed
from ...blocks.laws import Finite, Law, LogBeta, Normal
from ...graph.node import Array, Node, Program, by_point
from .adaptive import Accuracy, integrate
from .formula import Formula

#: Operations on one number: what a variable may cost, and what the rule spends on one evaluation.
BUDGET, _OVERHEAD = 4e9, 200


def stretched(t: Array) -> tuple[Array, Array]:
    """The distance from the centre in sds, and its slope."""
    return 3 * np.sinh(t / 3), np.cosh(t / 3)


@dataclass(frozen=True)
class Lines:
    """Functions of a line's number and a place on it: the formula's leaves, and the density."""

    leaves: Callable[[Array, Array], list[Array]]
    density: Callable[[Array, Array], Array]
    #: The density's relative error.
    error: Callable[[Array, Array], Array] = lambda _, t: np.zeros(len(t))


def chunks(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


class Integrand:
    def __init__(self, density: Collapsed, formula: Formula) -> None:
        self._density, self._formula, self._random = density, formula, formula.random
        self._known = [leaf for leaf in formula.leaves if not leaf.block]
        self.program = Program(leaf.node for leaf in self._known)
        self.cost: float = _OVERHEAD + 5 * len(formula.steps)
        self.is_continuous = all(u.is_float for leaf in self._known for u in leaf.node.unknowns)

    def given(self, points: Array, states: Array, rows: Array, elements: Array) -> list[Array]:
        """The leaves that the outer unknowns decide, for some points' elements."""
        return [
            leaf.node.value.ravel()[leaf.index[elements]]
            if leaf.node.is_constant
            else by_point(value, len(points))[rows, leaf.index[elements]]
            for leaf, value in zip(
                self._known, self.program(self._density.outer(points, states)), strict=True
            )
        ]

    def of_points(self, points: Array, elements: Array) -> list[Array]:
        """The same, for one element at each point, where no leaf depends on a state."""
        parts = [
            self.given(
                points[at], self._density.states[:1], np.arange(len(points[at])), elements[at]
            )
            for at in chunks(len(points), 2**20 // self.program.width + 1)
        ]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def merged(self, known: list[Array], random: list[Array]) -> list[Array]:
        sources = iter(known), iter(random)
        return [next(sources[leaf.block is not None]) for leaf in self._formula.leaves]

    def laws(self, points: Array, states: Array, node: Node | None = None) -> list[Law]:
        """Of the random leaves, or of another node in the first one's block."""
        wanted = [(leaf.block, node or leaf.node) for leaf in self._random if leaf.block]
        blocks = list(dict.fromkeys(block for block, _ in wanted))
        parts = [
            [batch.conditionals[block].law(each) for block, each in wanted]
            for batch in self._density.batches(points, states, blocks)
        ]
        return [first.followed_by(others) for first, *others in zip(*parts, strict=True)]

    def along(
        self, lines: Lines, elements: Array, edges: Array, origin: Array, accuracy: Accuracy
    ) -> Array:
        def function(line: Array, t: Array) -> Array:
            weight = np.nan_to_num(lines.density(line, t))
            offset = self._formula(lines.leaves(line, t)) - origin[elements[line]]
            # A pole, or an overflow far out in a tail, is a point without mass.
            first = np.where(np.isfinite(offset * offset), offset, 0)
            terms = weight[:, None] * np.column_stack([~np.isnan(offset), first, first**2])
            return np.hstack([terms, np.abs(terms) * lines.error(line, t)[:, None]])

        def signs(line: Array, t: Array) -> Array:
            return self._formula.signs(partial(lines.leaves, line), t)

        return integrate(function, signs, elements, edges, accuracy)

    def are_independent(self, laws: list[Law]) -> bool:
        """Whether the random leaves are continuous, and independent given the outer unknowns."""
        return not any(isinstance(law, Finite) for law in laws) and all(
            a.block is not b.block
            or (not isinstance(law, Normal | LogBeta) and (a.index != b.index).all())
            for (a, law), (b, _) in combinations(zip(self._random, laws, strict=True), 2)
        )
