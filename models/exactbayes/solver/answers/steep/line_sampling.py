"""Line sampling (Koutsourelakis, Pradlwarter and Schuëller 2004), for more than two coordinates.

Each draw is replaced by the whole line through it, in the direction that crosses the step. Every
line then meets a rare event, and its integral changes little from one draw to the next. The
coordinates are those of the random leaves or, if there is none, the outer unknowns.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from ....graph.node import Array, Node
from ....graph.operations.arrays import selected
from ...blocks.laws import Law
from ...integration import Integrated
from ...integrators.integral import REPLICATES, Method, power_of_two, sobol, sobol_points
from ..moments import MeanAndSd
from ..sampling import outer_size, proposed
from .adaptive import COLUMNS, Accuracy
from .formula import BUDGET, LAW_COST, Formula, Integrand, LineFunctions, formula_of, stretched
from .refined import moments_of

#: Cells on either side of the draw, out to 160 sds.
_EDGES = np.array([-14, -9, -6, -4, -2, 0, 2, 4, 6, 9, 14.0])
#: A cell's tolerance, roughly the evaluations of one line, and the least weight that gets one.
_TOLERANCE, _EVALUATIONS, _LEAST_WEIGHT = 1e-5, 250, 1e-15
#: The fewest and the most lines in a replicate.
_LINES = 16, 256
#: The least share of a bend's variance that must be linear in the coordinates.
_LINEAR_SHARE = 0.7
#: Sorted by one quantity, a function of it moves in rank by about the number of times it turns.
_MOST_TURNS = 5
#: A leaf's coordinate is drawn with heavier tails than any law gives it.
_LEAF = stats.t(5)

#: Takes the draw that each of some points belongs to, and the points' coordinates.
type _AtPoints[T] = Callable[[Array, Array], T]
#: The formula's leaves, the log density, and that density's relative error.
type _Functions = tuple[_AtPoints[list[Array]], _AtPoints[Array], _AtPoints[Array]]


def by_lines(
    solved: Integrated, node: Node, elements: Array, origin: Array, rng: np.random.Generator
) -> MeanAndSd | None:
    """None if it takes too many operations. ``origin`` is a guess at the mean."""
    rows = []
    for element, guess in zip(elements[:, None], np.nan_to_num(origin)[:, None], strict=True):
        formula = formula_of(selected(node, element), solved)
        found = formula and _Sampler(solved, formula, BUDGET / len(elements)).moments(guess, rng)
        if not found:
            return None
        rows.append([found.mean, found.sd, found.error])
    return MeanAndSd(*np.hstack(rows))


class _Sampler:
    def __init__(self, solved: Integrated, formula: Formula, budget: float) -> None:
        self._solved, self._formula, self._budget = solved, formula, budget
        self._integrand = Integrand(solved.density, formula)

    def moments(self, origin: Array, rng: np.random.Generator) -> MeanAndSd | None:
        density, integrand, random = self._solved.density, self._integrand, self._formula.random
        each = integrand.cost + (
            LAW_COST * len(random) or density.cost + 3 * integrand.program.cost
        )
        affordable = self._budget / REPLICATES / (_EVALUATIONS * each + 3 * density.cost)
        if affordable < _LINES[0] or not (
            integrand.is_continuous and (random or density.dimension)
        ):
            return None
        count, outer = power_of_two(affordable, *_LINES), outer_size(self._solved)
        uniforms = [sobol_points(sobol(outer + len(random), rng), count) for _ in range(REPLICATES)]
        points, states, logs = proposed(self._solved, np.vstack(uniforms)[:, :outer])
        kept = np.flatnonzero(np.isfinite(logs))
        points, states, logs = points[kept], states[kept], logs[kept]
        if random:
            laws = integrand.laws(points, states)
            if not integrand.are_independent(laws):
                return None
            starts = _LEAF.ppf(np.vstack(uniforms)[kept, outer:])
            leaves, log_density, error = self._of_leaves(points, states, laws)
            logs += log_density(np.arange(len(kept)), starts) - _LEAF.logpdf(starts).sum(axis=1)
        else:
            starts, (leaves, log_density, error) = points, self._of_outer()
        rows, weights = np.arange(len(kept)), special.softmax(logs)
        direction = _direction(starts, weights, self._formula, leaves(rows, starts))
        if direction is None:
            return None
        # A draw that has no weight may have no density either.
        rows = np.flatnonzero(weights > _LEAST_WEIGHT)
        peaks = log_density(rows, starts[rows])

        def place(line: Array, t: Array) -> tuple[Array, Array]:
            return rows[line], starts[rows[line]] + np.outer(stretched(t)[0], direction)

        lines = LineFunctions(
            lambda line, t: leaves(*place(line, t)),
            lambda line, t: np.exp(log_density(*place(line, t)) - peaks[line]) * stretched(t)[1],
            lambda line, t: error(*place(line, t)),
        )
        accuracy = Accuracy(_TOLERANCE, np.zeros((len(rows), 3)), 3 * self._budget / each)
        sums = integrand.along(
            lines, np.arange(len(rows)), _EDGES, origin.repeat(len(rows)), accuracy
        )
        sums *= (weights[rows] / sums[:, 0])[:, None]
        totals = np.zeros((REPLICATES, 1, COLUMNS))
        np.add.at(totals[:, 0], kept[rows] // count, sums)
        found = moments_of(totals, Method.SOBOL, origin)
        # Replicates cannot measure what rests on a few lines, and lines may all pass a region by.
        few = np.where(found.sd > 0, 3 * sums[:, 2].max() / found.sd**2, np.inf)
        return MeanAndSd(found.mean, found.sd, found.error + few)

    def _of_leaves(self, points: Array, states: Array, laws: list[Law]) -> _Functions:
        everywhere = np.arange(len(points))
        known = self._integrand.given(points, states, everywhere, 0 * everywhere)
        pairs = [(law, leaf.index) for law, leaf in zip(laws, self._formula.random, strict=True)]

        def leaves(rows: Array, z: Array) -> list[Array]:
            drawn = [law.value_at(rows, at, z[:, k]) for k, (law, at) in enumerate(pairs)]
            return self._integrand.merged([each[rows] for each in known], drawn)

        def log_density(rows: Array, z: Array) -> Array:
            densities = [law.density_at(rows, at, z[:, k]) for k, (law, at) in enumerate(pairs)]
            return np.log(densities).sum(axis=0)

        def error(rows: Array, z: Array) -> Array:
            return np.sum([law.error_at(rows, at, z[:, k]) for k, (law, at) in enumerate(pairs)], 0)

        return leaves, log_density, error

    def _of_outer(self) -> _Functions:
        return (
            lambda rows, points: self._integrand.of_points(points, 0 * rows),
            lambda _, points: self._solved.density(points),
            lambda rows, _: np.zeros(len(rows)),
        )


def _direction(
    starts: Array, weights: Array, formula: Formula, leaves: list[Array]
) -> Array | None:
    """How the coordinates move with one sd of a bend that is mostly linear in them.

    Every sudden operation must be a function of that bend, or the lines could pass one by.
    """
    x, bends = np.sqrt(weights)[:, None] * (starts - weights @ starts), formula.bends(leaves)
    basis = np.linalg.qr(x).Q
    for _, bend in bends[::-1]:
        y = np.sqrt(weights) * (bend - weights @ bend)
        y = np.nan_to_num(y / np.abs(y).max())
        fitted, order = basis @ (basis.T @ y), np.argsort(bend)
        sudden = (other for node, other in bends if node in formula.sudden)
        ranks = [other[order].argsort(kind="stable").argsort() for other in sudden]
        is_enough = all(np.abs(np.diff(each)).mean() < _MOST_TURNS for each in ranks)
        if is_enough and fitted @ fitted > _LINEAR_SHARE * (y @ y):
            return x.T @ fitted / np.linalg.norm(fitted)
    return None
