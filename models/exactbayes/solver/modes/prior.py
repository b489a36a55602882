"""The outer unknowns as rows of numbers, and a distribution over them that resembles the prior."""

import numpy as np
from scipy import stats

from ...graph.node import Array, Program, ancestors, by_point
from ...graph.reading.model import ModelGraph, Variable
from ..collapsed import Collapsed

#: Enough draws to place a part of the prior that holds a few hundredths of it.
_DRAWS = 200
#: The draws are summed up by 41 quantiles, some five draws apart. The tails beyond them are those
#: of Student's t with two degrees of freedom, whose quantiles have a formula.
_KNOTS = stats.t.ppf(np.linspace(0, 1, 43)[1:-1], 2)
#: Keeps a uniform off zero, where the quantile is infinite.
_LEAST_UNIFORM = 1e-12
#: A flat prior is spread evenly over the orders of magnitude up to this, or to its logarithm.
_FLAT_REACH = 1e6
#: A parent with more elements is held at its starting value, which is quicker than drawing it.
_LARGEST_PARENT = 50


class PriorCover:
    """Independent coordinates, each with the quantiles of the prior's draws and heavy tails.

    A row holds a point and then a state. A whole number stands for the unit interval around it.
    """

    def __init__(self, density: Collapsed, rng: np.random.Generator) -> None:
        variables = [*density.continuous, *density.discrete]
        draws = prior_draws(density.graph, variables, _DRAWS, rng)
        self.start = np.concatenate([v.unknown.value.ravel() for v in variables]).astype(float)
        #: Joint draws, which keep what the coordinates have in common.
        self.draws = np.where(np.isfinite(rows := np.hstack(draws)), rows, self.start)
        #: For each coordinate, its values at ``_KNOTS``.
        self.quantiles: list[Array] = []
        for variable, columns in zip(variables, draws, strict=True):
            for start, column in zip(variable.unknown.value.ravel(), columns.T, strict=True):
                column = column[np.isfinite(column)]
                if variable.is_discrete and np.ptp(variable.unknown.bounds) < _DRAWS:
                    column = np.linspace(*variable.unknown.bounds, _DRAWS).round()
                if variable.is_discrete:
                    column = column + rng.uniform(-0.5, 0.5, len(column))
                if len(np.unique(column)) < len(_KNOTS):
                    is_logarithm = not variable.log_jacobian.is_constant
                    reach = np.arcsinh(np.log(_FLAT_REACH) if is_logarithm else _FLAT_REACH)
                    column = start + np.sinh(np.linspace(-reach, reach, _DRAWS))
                self.quantiles.append(
                    np.quantile(np.unique(column), np.linspace(0, 1, len(_KNOTS)))
                )

    def ppf(self, uniforms: Array) -> Array:
        """Rows, from uniforms of the same shape."""
        scores = (2 * uniforms - 1) / np.sqrt(
            2 * uniforms * (1 - uniforms)
        )  # The quantiles of that t.
        columns = zip(scores.T, self.quantiles, strict=True)
        return np.column_stack([broken_line(t, _KNOTS, values)[0] for t, values in columns])

    def rvs(self, count: int, rng: np.random.Generator) -> Array:
        return self.ppf(rng.uniform(_LEAST_UNIFORM, 1, (count, len(self.start))))

    def log_densities(self, rows: Array) -> Array:
        """Of each coordinate."""
        logs = np.empty(rows.shape)
        for column, values in enumerate(self.quantiles):
            t, slope = broken_line(rows[:, column], values, _KNOTS)
            logs[:, column] = np.log(slope) - 3 / 2 * np.log(2 + t**2)
        return logs


def prior_draws(
    graph: ModelGraph, variables: list[Variable], count: int, rng: np.random.Generator
) -> list[Array]:
    """Draws of each variable's unknown, with NaN where the prior gives none."""
    wanted, nodes = {variable.unknown for variable in variables}, {}
    for variable in reversed(graph.variables):
        if variable.unknown in wanted and (node := graph.prior_draw(variable, rng)):
            nodes[variable.unknown] = node
            wanted |= {parent for parent in ancestors([node]) if parent.size <= _LARGEST_PARENT}
    values = {v.unknown: v.unknown.example for v in graph.variables}
    values[graph.chance], draws = np.zeros((count, 1)), {}
    for unknown, node in reversed(nodes.items()):
        (draws[unknown],) = Program([node])(values)
        values[unknown] = np.where(np.isfinite(draws[unknown]), draws[unknown], unknown.example)
        values[unknown] = values[unknown].astype(unknown.example.dtype)
    return [by_point(draws.get(v.unknown, v.unknown.example * np.nan), count) for v in variables]


def broken_line(at: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The values and slopes of the line through some knots, which goes on at its mean slope."""
    overall = np.ptp(y) / np.ptp(x)
    piece = np.searchsorted(x, at)
    slope, knot = np.r_[overall, np.diff(y) / np.diff(x), overall][piece], np.maximum(piece - 1, 0)
    return y[knot] + slope * (at - x[knot]), slope
