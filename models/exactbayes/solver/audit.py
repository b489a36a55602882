"""Holds the solver's graph to PyMC's own, so that what was solved is the user's model.

Both are evaluated at draws from the solution, where an error would move the answer, and far from
them, where it could hide mass. They may differ only by the rounding error in PyTensor's own result.
That is costly to bound, so it is found only where they differ at all.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.refusals import listed, refusal
from ..graph.node import Array, Node, Program, Values, split
from ..graph.reading.model import ModelGraph
from ..graph.reading.reference import PlainEvaluator, Result, distance
from .answers.sampling import draws_at_nodes
from .integration import Integrated

#: Draws at which the graphs are compared, and draws in all. Both are arbitrary.
_COMPARED, _DRAWS = 2, 16
#: Differences too small to move an answer: in a log density, and beside any value's own size.
_NATS, _RELATIVE = 1e-6, 1e-9
#: The solver's formulas round too, and the bound on PyTensor's rounding is itself measured.
_MARGIN = 100
#: A log density below this is as good as −∞, and on its way to overflowing.
_LOWEST = -1e100


@dataclass(frozen=True)
class _Counterparts:
    """One quantity in both graphs."""

    description: str
    ours: Node
    theirs: Any
    is_log_density: bool


def audit(solved: Integrated, rng: np.random.Generator) -> None:
    """Refuse the model unless its density and its Deterministics are PyMC's."""
    graph = solved.density.graph
    unknowns = [v.unknown for v in graph.variables]
    rows = draws_at_nodes(solved, unknowns, _DRAWS, rng)
    draws = [
        {u: x[i].reshape(u.example.shape) for u, x in zip(unknowns, rows, strict=True)}
        for i in range(_DRAWS)
    ]
    _require_assertions(solved, draws)
    _require_possible(solved, draws)
    comparison = GraphComparison(graph)
    for draw in draws[:_COMPARED]:
        comparison.require_same(draw, is_draw=True)
    far = list(_far_points(draws, rng))
    for point in far:
        comparison.require_same(point)
    _require_same_sum(solved, [*draws[:_COMPARED], *far])


def _require_assertions(solved: Integrated, draws: list[Values]) -> None:
    """Where one fails, PyMC has no density to compare with. The graph leaves them all out."""
    density, nodes = solved.density, solved.nodes
    discrete = [v.unknown for v in density.discrete]
    states = np.unique(nodes.states[nodes.weights > _RELATIVE], axis=0)
    for test in dict.fromkeys(density.graph.identities):
        points = [split(states[:, None], discrete)] if test.unknowns <= set(discrete) else draws
        program = Program([test])
        if density.graph.chance not in test.unknowns and not all(
            program(point)[0].all() for point in points
        ):
            names = listed(sorted(u.detail for u in test.unknowns) or density.graph.factors)
            raise refusal(
                f"a constraint that PyMC asserts on {names}, such as a sum of one or an index in "
                "range, fails"
            )


def _require_possible(solved: Integrated, draws: list[Values]) -> None:
    """A variable that was left out of the integral must have a density where it is drawn."""
    factors = solved.density.graph.factors
    for variable in (v for block in solved.density.predicted for v in block.variables):
        program = Program([factors[variable.name]])
        # At the edge of a support, an interpolated draw may once in a while fall just outside.
        if sum(_is_zero(*program(draw)) for draw in draws) > 1:
            raise refusal(f"{variable.name} has no density at some likely values of its parameters")


def _far_points(draws: list[Values], rng: np.random.Generator) -> Iterator[Values]:
    """Far by three measures: the posterior's spread, the unit scale, and each value's own size."""
    steps: list[Values] = [{}, {}, {}]
    for u, centre in draws[0].items():
        spread = np.ptp([draw[u] for draw in draws], axis=0)
        reaches = [3 * spread, 2, 1 + np.abs(centre)]
        for point, start, reach in zip(steps, [centre, u.example, centre], reaches, strict=True):
            moved = start + reach * rng.normal(size=centre.shape)
            point[u] = moved if u.is_float else np.clip(moved.round(), *u.bounds).astype(np.int64)
    yield from steps
    # Among many values far from their modes, one is often impossible, and would hide all the rest.
    if not all(u.is_float for u in draws[0]):
        yield {u: x if u.is_float else draws[0][u] for u, x in steps[1].items()}


class GraphComparison:
    """Each prior, likelihood, Potential, Jacobian, variable and Deterministic, in both graphs."""

    def __init__(self, graph: ModelGraph) -> None:
        source, variables = graph.source, {v.name: v for v in graph.variables}
        values = {name: v.value for name, v in variables.items()} | graph.deterministics
        self._pairs = [
            _Counterparts(f"the value of {name}", values[name], theirs, is_log_density=False)
            for name, theirs in source.values.items()
            if values[name].size and graph.chance not in values[name].unknowns
        ]
        self._pairs += [
            _Counterparts(
                f"the log density of {name}", graph.factors[name], theirs, is_log_density=True
            )
            for name, theirs in source.factors.items()
        ]
        self._pairs += [
            _Counterparts(
                f"the Jacobian of {name}", variables[name].log_jacobian, x, is_log_density=True
            )
            for name, x in source.log_jacobians.items()
            if name in variables
        ]
        self._inputs, self._program = source.unknowns, Program(pair.ours for pair in self._pairs)
        self._plain = PlainEvaluator(source)
        self._careful = PlainEvaluator(source, with_errors=True)

    def require_same(self, point: Values, *, is_draw: bool = False) -> None:
        """Away from the draws, a quantity on which PyTensor raises an error is passed over."""
        ours = {p: x[0, 0, ...] for p, x in zip(self._pairs, self._program(point), strict=True)}
        given = {
            x: np.array(point.get(u, u.example)[0, 0], x.dtype) for u, x in self._inputs.items()
        }
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            results = self._plain((pair.theirs for pair in ours), given)
            theirs = dict(zip(ours, results, strict=True))
            densities = [p for p in ours if p.is_log_density and not theirs[p].failed]
            if any(_is_zero(ours[p]) and _is_zero(theirs[p].value) for p in densities):
                return  # Both rule the point out, so nothing else about it matters.
            for pair, result in theirs.items():
                if result.failed and is_draw:
                    reason = f"{type(result.value).__name__}: {result.value}".partition("\n")[0]
                    raise refusal(f"PyMC itself cannot compute {pair.description} ({reason})")
            doubtful = [p for p, x in theirs.items() if not x.failed and _gap(p, ours[p], x)]
            results = self._careful((pair.theirs for pair in doubtful), given)
            for pair, result in zip(doubtful, results, strict=True):
                if not result.failed and (gap := _gap(pair, ours[pair], result)):
                    raise refusal(
                        f"the solver's reading of {pair.description} is not PyMC's ({gap})"
                    )


def _is_zero(log_density: Any) -> bool:
    """Samplers reject a NaN just as they do −∞."""
    with np.errstate(all="ignore"):
        return not np.sum(log_density, dtype=float) > _LOWEST


def _gap(pair: _Counterparts, ours: Array, result: Result) -> str:
    """In words, a difference that rounding does not explain. If there is none, it is empty."""
    theirs = result.value.toarray() if hasattr(result.value, "toarray") else result.value
    theirs, error = np.asarray(theirs, float), 0.0 if result.error is None else result.error
    if pair.is_log_density and (ours.shape != theirs.shape or _is_zero(ours) or _is_zero(theirs)):
        error = np.broadcast_to(error, theirs.shape).sum()
        ours, theirs = (np.fmax(x.sum(), _LOWEST) for x in (ours, theirs))
    if ours.shape != theirs.shape:
        return f"the shape {ours.shape} against {theirs.shape}"
    size = np.where(np.isfinite(theirs), np.abs(theirs), 0.0)
    allowed = _MARGIN * error + _RELATIVE * size + _NATS * pair.is_log_density
    if not (wrong := distance(ours, theirs) > allowed).any():
        return ""
    a, b = (float(x[wrong][0]) for x in (ours, theirs))
    return " against ".join(f"{-np.inf if x == _LOWEST else x:.9g}" for x in (a, b))


def _require_same_sum(solved: Integrated, points: list[Values]) -> None:
    """What is integrated is the terms regrouped, less the variables that nothing depends on."""
    density, graph = solved.density, solved.density.graph
    predicted = [variable for block in density.predicted for variable in block.variables]
    program = Program(graph.terms_without(predicted))
    for point in points:
        with np.errstate(all="ignore"):
            terms, (total, rounding) = program(point), density.joint(point)
            expected, size = sum(x.sum() for x in terms), sum(np.abs(x).sum() for x in terms)
        if np.isfinite(total) and size < -_LOWEST:
            is_same = abs(total - expected) <= _NATS * (1 + size) + _MARGIN * rounding
        else:
            is_same = not size < -_LOWEST
        if not is_same:
            names = listed(graph.factors)
            raise refusal(f"the log densities of {names} lose their sum when they are regrouped")
