"""The marginal of an expression, which is summarised just as a Deterministic would have been."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from ..._core.refusals import NotSolvableError, listed, refusal
from ...graph.node import Array
from ...graph.reading.expression import ExpressionReader, ReadExpression
from ..audit import audit
from ..integration import Integrated
from .axes import ModelAxes
from .marginals import SolvedMarginal, element_at, marginal, selection_of
from .pointwise import pointwise
from .selection import Recipe, Selection
from .summaries import Summaries


class Expressions:
    """Make it before the model's data can change."""

    def __init__(
        self,
        model: Any,
        solved: Integrated,
        summaries: Summaries,
        marginals: Mapping[str, SolvedMarginal],
    ) -> None:
        self._read, self._axes = ExpressionReader(model, solved.density.graph), ModelAxes(model)
        self._solved, self._summaries, self._marginals = solved, summaries, marginals

    def __call__(self, expression: Any) -> SolvedMarginal:
        if isinstance(expression, str):
            return self._by_name(expression)
        if not isinstance(expression, Variable) or not hasattr(expression, "dtype"):
            hint = " Use pm.math.eq in place of ==." * isinstance(expression, bool)
            hint += " Join several with pm.math.stack." * isinstance(expression, list | tuple)
            raise TypeError(
                "expression must be made of the model's variables, as model['a'] - model['b'] is, "
                f"or be a name; got {type(expression).__name__}.{hint}"
            )
        try:
            read = self._read(expression)
            if read.is_variable:
                return self._marginals[read.name]
            return self._summarised(
                read, getattr(expression.type, "dims", None) or self._dims(read)
            )
        except NotSolvableError as refused:
            message = f"The expression has no exact distribution: {_reason(refused)}."
            raise NotSolvableError(message) from refused

    def _by_name(self, name: str) -> SolvedMarginal:
        if name in self._marginals:
            return self._marginals[name]
        for variable, each in self._marginals.items():
            rows = selection_of(each).names if name.startswith(f"{variable}[") else []
            if rows.count(name) == 1:
                return element_at(each, rows.index(name))
        raise ValueError(
            f"{name!r} names no variable of the solution, nor one row of its summary. It has "
            f"{listed(map(repr, self._marginals))}."
        )

    def _dims(self, read: ReadExpression) -> list[str | None]:
        """Along each axis, the one dimension with coords that it follows, if there is one."""
        each = [self._axes.of(name, read.node.shape) for name in read.followed]
        named = [{x.name for x in axes if x.has_coords} for axes in zip(*each, strict=True)]
        return [dims.pop() if len(dims) == 1 else None for dims in named] or [None]

    def _summarised(self, read: ReadExpression, dims: Any) -> SolvedMarginal:
        name, node, density = read.name, read.node, copy(self._solved.density)
        density.graph = read.graph
        audit(replace(self._solved, density=density), np.random.default_rng(0))

        def at_draws(draws: Mapping[str, Array], count: int) -> Array:
            given = {x: draws[each].astype(x.example.dtype) for each, x in read.inputs.items()}
            return pointwise({name: read.of_inputs()}, given, count)[name]

        inputs = {each: self._axes.of(each, x.shape) for each, x in read.inputs.items()}
        axes, recipe = self._axes.of(name, node.shape, dims), Recipe(inputs, at_draws)
        found = marginal(
            Selection.whole(name, axes, recipe), node, self._summaries.of({name: node})
        )
        found.mean()  # Now, while progress is shown.
        return found


def _reason(refused: NotSolvableError) -> str:
    """Without the words around it, which speak of a whole model."""
    before, after = str(refusal("|")).split("|")
    return str(refused).removeprefix(before).removesuffix(after)
