"""The mean and sd of a steep function, or the chance of a rare event, on a rule of its own.

The solution's nodes suit its density, and know nothing of a step in a Deterministic. Here each
element is integrated adaptively over at most two coordinates, which are outer unknowns or values
whose law a block knows: along lines in one coordinate, and across the lines in the other. Any more
outer unknowns are summed at the solution's nodes, once the line has smoothed the step away.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ...._numerics.chunks import AT_ONCE, chunks
from ....graph.node import Array, Node, constant
from ....graph.operations import arrays
from ....graph.operations.arrays import selected
from ....graph.operations.elementwise import add, div
from ...blocks.laws import Finite, Gridded, Law, Normal
from ...integration import Integrated
from ...integrators.integral import DECILE_RANGE, DECILES, Method
from ...integrators.quadrature import BEND
from ..moments import MeanAndSd
from .adaptive import COLUMNS, Accuracy, integrate
from .formula import BUDGET, LAW_COST, Formula, Integrand, LineFunctions, formula_of, stretched

#: A coordinate t stands for 3 sinh(t / 3) sds, so these cells reach 30,000 sds from the centre. A
#: Normal density is below the least double from t = 10.
_EDGES = np.array([-30, -20, -14, -10, -8, -6, -4, -2, 0, 2, 4, 6, 8, 10, 14, 20, 30.0]) + 0.013
#: By the number of coordinates: a cell's tolerance, and roughly the evaluations of one integral.
_TOLERANCE, _EVALUATIONS = {1: 3e-8, 2: 1e-6}, {1: 400, 2: 1e5}
#: An integral that needs more is chasing rounding, as among numbers that underflow.
_MOST_TIMES_USUAL = 300
#: The square of anything smaller has lost digits.
_TINIEST = 1e-150
#: Lines that are integrated together, which bounds the memory.
_LINES_AT_ONCE = 1000
#: What lies past the values of a count that are summed is taken as so many times the last term.
_PAST_THE_END = 10
#: The quantiles within which a slope is fitted, so that heavy tails have no say in it.
_TRIMMED = [0.01, 0.5, 0.99]
#: By dimension, the shares of the nodes at which cells get further edges.
_MORE_EDGES = {1: np.linspace(0.001, 0.999, 40), 2: np.linspace(0.001, 0.999, 10)}
#: In t, how far past all of those the outermost cells lie.
_OUTERMOST = np.array([10, 20])


def refined(solved: Integrated, node: Node, elements: Array, origin: Array) -> MeanAndSd | None:
    """None if it takes too many coordinates or operations. ``origin`` is a guess at the mean."""
    node = selected(node, elements)
    formula = formula_of(node, solved)
    if formula is None or len(formula.random) > 2:
        return None
    rule = _AdaptiveRule(solved, formula, node.size)
    origin = np.where(np.isfinite(origin), origin, 0.0)
    # A variance keeps its digits only about an origin that is near the mean.
    for _ in range(3):
        sums = rule.sums(origin)
        if sums is None:
            return None
        found = moments_of(sums, solved.integral.method if len(sums) > 1 else Method.SUM, origin)
        if not (np.abs(found.mean - origin) > 3 * found.sd).any():
            break
        origin = found.mean
    return found


def moments_of(sums: Array, method: Method, origin: Array) -> MeanAndSd:
    """From each replicate's sums and their errors. The mass of all of them should be one."""
    both = np.concatenate([sums.sum(axis=0)[None], sums])
    means, squares = both[..., 1] / both[..., 0], both[..., 2] / both[..., 0]
    spreads = np.sqrt(np.abs(squares - means**2))
    shift, shifts, sd, sds = means[0], means[1:], spreads[0], spreads[1:]
    mass, _, second, *errors = sums.sum(axis=0).T
    error = errors[1] / sd + errors[2] / sd**2 + errors[0] * second / sd**2
    error += np.maximum(method.error(shifts), method.error(sds)) / sd
    rounding = 4 * np.finfo(float).eps * np.abs(origin + shift)
    is_fixed = sd <= 2 * rounding
    error = np.where(is_fixed, 0, error + rounding / sd) + 3 * np.abs(mass - 1)
    has_underflowed = (origin + shift != 0) & (np.hypot(origin + shift, sd) < _TINIEST)
    error[np.isnan(error + sd) | has_underflowed] = np.inf
    return MeanAndSd(origin + shift, np.where(is_fixed, 0, sd), error)


class _AdaptiveRule:
    def __init__(self, solved: Integrated, formula: Formula, size: int) -> None:
        self._solved, self._density, self._formula = solved, solved.density, formula
        self._size, self._random = size, formula.random
        self._integrand = Integrand(solved.density, formula)

    def sums(self, origin: Array) -> Array | None:
        """(replicates, elements, 6), as ``integrate`` gives them."""
        density, nodes, count = self._density, self._solved.nodes, len(self._random)
        cost = self._integrand.cost
        if not count:
            if density.dimension not in (1, 2) or not self._integrand.is_continuous:
                return None
            first, *others = self._edges()
            cost = cost + density.cost + 3 * self._integrand.program.cost
            across = first if others else None
            return self._integral(self._of_outer, across, [first, *others][-1], origin, cost)
        top = [np.argmax(nodes.weights)]
        laws = self._integrand.laws(nodes.points[top], nodes.states[top])
        if count == 1 and isinstance(laws[0], Finite):
            return self._summed(laws[0].chances.shape[-1], origin, cost)
        is_usable = all(isinstance(law, Normal) for law in laws) or self._integrand.are_independent(
            laws
        )
        if not is_usable or (count == 2 and len(nodes.weights) > 1):
            return None
        edges = _EDGES[2:-2] if all(isinstance(law, Normal) for law in laws) else _EDGES
        cost += LAW_COST * sum(isinstance(law, Gridded) for law in laws)
        if count == 2:
            return self._integral(self._of_two_laws(laws), edges, edges, origin, cost)
        if density.dimension == 1 and len(density.states) == 1:
            cost += 3 * density.cost / _EVALUATIONS[1]
            found = self._integral(self._of_law_and_outer, self._edges()[0], edges, origin, cost)
            if found is not None:
                return found
        return self._at_nodes(edges, origin, cost)

    def _integral(
        self,
        lines_at: Callable[[Array, Array], LineFunctions],
        across: Array | None,
        along: Array,
        origin: Array,
        cost: float,
    ) -> Array | None:
        dimension, elements = 1 if across is None else 2, np.arange(self._size)
        usual = self._size * _EVALUATIONS[dimension]
        if usual * cost > BUDGET:
            return None
        most = min(3 * BUDGET / cost, _MOST_TIMES_USUAL * usual)
        inner = Accuracy(_TOLERANCE[dimension], np.zeros((self._size, 3)), most)

        def on_lines(elements: Array, s: Array) -> Array:
            parts = [
                self._integrand.along(
                    lines_at(elements[at], s[at]), elements[at], along, origin, inner
                )
                for at in chunks(len(s), most=_LINES_AT_ONCE)
            ]
            # The lines' evaluations are the cost of both levels.
            outer.evaluations = inner.evaluations / _EVALUATIONS[1]
            return np.vstack(parts)

        def signs(elements: Array, s: Array) -> Array:
            centres = np.arange(len(s)), np.zeros(len(s))
            return self._formula.signs(lambda s: lines_at(elements, s).leaves(*centres), s)

        outer = Accuracy(inner.tolerance, np.zeros((self._size, 3)), np.inf)
        if across is None:
            return on_lines(elements, np.zeros(self._size))[None]
        return integrate(on_lines, signs, elements, across, outer)[None]

    def _at_nodes(self, edges: Array, origin: Array, cost: float) -> Array | None:
        nodes, size = self._solved.nodes, self._size
        work = len(nodes.weights) * (size * _EVALUATIONS[1] * cost + self._density.cost)
        if work > BUDGET:
            return None
        accuracy = Accuracy(_TOLERANCE[1], np.zeros((size, 3)), 3 * BUDGET / cost)
        sums = np.zeros((nodes.replicate.max() + 1, size, COLUMNS))
        for at in chunks(len(nodes.weights) * size, most=_LINES_AT_ONCE):
            rows, elements = np.divmod(np.arange(at.start, at.stop), size)
            used, which = np.unique(rows, return_inverse=True)
            points, states = nodes.points[used], nodes.states[used]
            lines = self._of_law(points, states, which, elements, partial(nodes.weights.take, rows))
            found = self._integrand.along(lines, elements, edges, origin, accuracy)
            np.add.at(sums, (nodes.replicate[rows], elements), found)
        return sums

    def _summed(self, values: int, origin: Array, cost: float) -> Array | None:
        """Over the values of one count, where no step lies in an outer unknown."""
        nodes, size, (leaf,) = self._solved.nodes, self._size, self._random
        work = len(nodes.weights) * (size * values * cost / 4 + self._density.cost)
        if work > BUDGET or self._formula.sudden:
            return None
        sums = np.zeros((nodes.replicate.max() + 1, size, COLUMNS))
        for at in chunks(len(nodes.weights), size * values, AT_ONCE / 4):
            (law,) = self._integrand.laws(nodes.points[at], nodes.states[at])
            x, chances = law.select(leaf.index).rule()
            rows, elements, _ = np.indices(x.shape).reshape(3, -1)
            known = self._integrand.given(nodes.points[at], nodes.states[at], rows, elements)
            found = self._formula(self._integrand.merged(known, [x.ravel()])).reshape(x.shape)
            terms = chances[..., None] * (found - origin[:, None])[..., None] ** np.arange(3)
            is_cut = (x[..., [0, -1]] != leaf.node.bounds)[..., None]
            ends = (np.abs(terms[:, :, [0, -1]]) * is_cut).sum(axis=2)
            each = np.concatenate([terms.sum(axis=2), _PAST_THE_END * ends], axis=-1)
            np.add.at(sums, nodes.replicate[at], nodes.weights[at, None, None] * each)
        return sums

    def _frame(self) -> tuple[Array, Array, float]:
        """The outer unknowns' centres and widths, after the second's slope on the first is out."""
        nodes, slope = self._solved.nodes, 0.0
        quantile = partial(np.quantile, axis=0, weights=nodes.weights, method="inverted_cdf")
        points = nodes.points.copy()
        if points.shape[1] == 2:
            low, centre, high = quantile(points, _TRIMMED)
            x, y = (np.clip(points, low, high) - centre).T
            covariance = np.cov(x, y, aweights=nodes.weights, bias=True)
            slope = float(np.nan_to_num(covariance[0, 1] / covariance[0, 0]))
            points[:, 1] -= slope * points[:, 0]
        low, centre, high = quantile(points, DECILES)
        return centre, (high - low) / DECILE_RANGE, slope

    def _edges(self) -> list[Array]:
        """For each outer unknown, the usual cells, and more wherever the nodes lie crowded."""
        self._centre, self._width, self._slope = self._frame()
        nodes = self._solved.nodes
        points = nodes.points.copy()
        points[:, 1:] -= self._slope * points[:, :1]
        t = BEND * np.arcsinh((points - self._centre) / self._width / BEND)
        # The root of the weights gives a small mode its share of the edges.
        shares, weights = _MORE_EDGES[t.shape[1]], nodes.weights ** (1 / 4)
        more = np.quantile(t, shares, axis=0, weights=weights, method="inverted_cdf")
        far = np.outer([-1, 1], np.abs(more).max() + _OUTERMOST).ravel()
        return [np.unique(np.r_[far, _EDGES[:4], _EDGES[-4:], each]) for each in more.T]

    def _points(self, *t: Array) -> Array:
        points = self._centre + self._width * stretched(np.column_stack(t))[0]
        points[:, 1:] += self._slope * points[:, :1]
        return points

    def _posterior(self, *t: Array) -> Array:
        slopes = (self._width * stretched(np.column_stack(t))[1]).prod(axis=1)
        return np.exp(self._density(self._points(*t)) - self._solved.integral.log_evidence) * slopes

    def _of_outer(self, elements: Array, s: Array) -> LineFunctions:
        def place(line: Array, t: Array) -> list[Array]:
            return [s[line], t][-self._density.dimension :]

        def leaves(line: Array, t: Array) -> list[Array]:
            return self._integrand.of_points(self._points(*place(line, t)), elements[line])

        return LineFunctions(leaves, lambda line, t: self._posterior(*place(line, t)))

    def _of_law(
        self,
        points: Array,
        states: Array,
        rows: Array,
        elements: Array,
        densities: Callable[[], Array],
    ) -> LineFunctions:
        (law,), index = self._integrand.laws(points, states), self._random[0].index[elements]
        known, densities = self._integrand.given(points, states, rows, elements), cache(densities)

        def leaves(line: Array, t: Array) -> list[Array]:
            x = law.value_at(rows[line], index[line], stretched(t)[0])
            return self._integrand.merged([each[line] for each in known], [x])

        def density(line: Array, t: Array) -> Array:
            z, slope = stretched(t)
            return densities()[line] * law.density_at(rows[line], index[line], z) * slope

        return LineFunctions(
            leaves, density, lambda line, t: law.error_at(rows[line], index[line], stretched(t)[0])
        )

    def _of_law_and_outer(self, elements: Array, s: Array) -> LineFunctions:
        s, rows = np.unique(s, return_inverse=True)
        states = np.repeat(self._density.states, len(s), axis=0)
        return self._of_law(
            self._points(s), states, rows, elements, lambda: self._posterior(s)[rows]
        )

    def _of_two_laws(self, laws: list[Law]) -> Callable[[Array, Array], LineFunctions]:
        nodes, (first, second) = self._solved.nodes, self._random
        correlation = self._correlation(laws)

        def lines_at(elements: Array, s: Array) -> LineFunctions:
            rows, (across, slope) = np.zeros(len(s), dtype=int), stretched(s)
            known = self._integrand.given(nodes.points, nodes.states, rows, elements)
            x = laws[0].value_at(rows, first.index[elements], across)
            densities = laws[0].density_at(rows, first.index[elements], across) * slope
            errors = laws[0].error_at(rows, first.index[elements], across)
            index, rho = second.index[elements], correlation[elements]

            def leaves(line: Array, t: Array) -> list[Array]:
                z = rho[line] * across[line] + np.sqrt(1 - rho[line] ** 2) * stretched(t)[0]
                y = laws[1].value_at(rows[line], index[line], z)
                return self._integrand.merged([each[line] for each in known], [x[line], y])

            def density(line: Array, t: Array) -> Array:
                z, slope = stretched(t)
                return densities[line] * laws[1].density_at(rows[line], index[line], z) * slope

            def error(line: Array, t: Array) -> Array:
                return errors[line] + laws[1].error_at(rows[line], index[line], stretched(t)[0])

            return LineFunctions(leaves, density, error)

        return lines_at

    def _correlation(self, laws: list[Law]) -> Array:
        """Of two leaves in one Gaussian block, from the variance of their standardised sum."""
        nodes, (first, second) = self._solved.nodes, self._random
        if first.block is not second.block or not isinstance(laws[0], Normal):
            return np.zeros(self._size)
        sds = [np.sqrt(law.moments()[1][0]) for law in laws]
        terms = [
            div(arrays.take(leaf.node, leaf.index), constant(np.where(sd > 0, sd, 1)[leaf.index]))
            for leaf, sd in zip(self._random, sds, strict=True)
        ]
        variance = self._integrand.laws(nodes.points, nodes.states, add(*terms))[0].moments()[1][0]
        return np.clip(variance / 2 - 1, -1, 1)
