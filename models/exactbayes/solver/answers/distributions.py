"""A quantity's distribution function, by the most exact route that its form allows.

A lattice's nodes alone would give a distribution function in coarse steps. But the density along a
line of nodes is smooth, so it can be interpolated as finely as is wanted, with no further
evaluations.
"""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement

import numpy as np
from scipy import fft, signal, special

from ..._numerics.chunks import IN_CACHE, chunks
from ...graph.bounds import BELOW_ONE, HUGE, TINY
from ...graph.node import Array, Program, by_point
from ..integration import Integrated, WeightedPoints
from ..integrators.integral import DECILES, Method
from ..integrators.quadrature import Lattice, Lattices
from .passes import Mixtures, batches_for
from .quantity import Estimand
from .sampling import WeightedSample
from .tables import ATOM, CdfTable, PmfTable, Scale, ScoreCurves, tabulate

#: How far a table's last knots may move it, from the cheapest table to the dearest.
_TOLERANCE = 2e-6, 4e-4
#: The least error that is claimed for a table from a lattice's lines. Random models show it.
_LEAST_ON_LINES = 1.5e-5
#: Up to so many rows, it is quicker to search each for every value.
_FEW_ROWS = 8
#: Evaluations of a cdf to spend at each knot, the fewest nodes that keeps in each replicate, and
#: the most in all. A table's tolerance is this share of its evaluations. All are arbitrary.
_EFFORT, _FEWEST_NODES, _MOST_NODES, _LOOSENING = 2e5, 100, 12_000, 1 / 4e9
#: Thinning matches moments up to this degree, and at most so many, with so many nodes for each.
_MOST_DEGREE, _MOST_MOMENTS, _NODES_A_MOMENT = 8, 130, 6
#: Relative to the largest, an eigenvalue that is only rounding.
_SINGULAR = 1e-12
#: A table's scale is fitted at so many nodes of a mixture, or to about so many draws or nodes.
_PILOT_NODES, _PILOT_DRAWS = 24, 1000
#: The most segments for one element, and values for all of them.
_MOST_SEGMENTS, _MOST_VALUES = 2.5e5, 1e6
#: In v, the least length of a segment, over which a point mass is spread.
_LEAST_LENGTH = 1e-9
#: In cycles a step, of which a lattice can show up to a half.
_QUICK = 0.4
#: The shares of the mass at which the steepest axis is judged.
_TYPICAL = np.linspace(0.01, 0.99, 64)
#: A node or a segment with less mass lies beyond the end of any table.
_LEAST_NODE, _LEAST_SEGMENT = 1e-14, 1e-15
#: A step is cut in at most 2^this pieces.
_MOST_HALVINGS = 8
#: The error in a cdf from straight segments, over their squared length in sds: about 1 / 24.
_STRAIGHTNESS = 0.04

type Function = Callable[[Array], Array]


def scale_of(quantity: Estimand, draws: Array, weights: Array) -> Scale:
    """The graph's bounds are open, and say "finite" and "above zero" by the ends of a double."""
    closed = {-HUGE: -np.inf, HUGE: np.inf, -TINY: 0, TINY: 0, -BELOW_ONE: -1, BELOW_ONE: 1}
    lower, upper = (closed.get(end, end) for end in quantity.node.bounds)
    return Scale.fitted(lower, upper, draws, weights)


def _by_replicate(weights: Array, replicate: Array) -> Array:
    """(replicates, points): each replicate's own normalised weights."""
    table = weights * (replicate == np.arange(replicate.max() + 1)[:, None])
    return table / table.sum(axis=1, keepdims=True)


def thinned(nodes: WeightedPoints, most: int) -> WeightedPoints:
    """Fewer nodes, reweighted so that low-order moments of the points are still exact."""
    return _thinned(nodes, most)[1]


def _thinned(nodes: WeightedPoints, most: int) -> tuple[Array, WeightedPoints]:
    """The rows that are kept, and the nodes there.

    This is the calibration estimator of Deville and Särndal (1992).
    """
    if len(nodes.weights) <= most:
        return np.arange(len(nodes.weights)), nodes
    x = np.hstack([nodes.points, nodes.states])
    x = x - nodes.weights @ x
    x /= np.sqrt(nodes.weights @ x**2) + TINY
    values, vectors = np.linalg.eigh((nodes.weights * x.T) @ x)
    x = np.tanh(x @ (vectors / np.sqrt(np.maximum(values, _SINGULAR))) / 4)
    replicates, rng = nodes.replicate.max() + 1, np.random.default_rng(0)
    count, d = most // replicates, x.shape[1]
    room = np.clip(count / _NODES_A_MOMENT, 1, _MOST_MOMENTS)
    degree = max(k for k in range(_MOST_DEGREE + 1) if special.comb(d + k, k) <= room)
    powers = [
        list(p) for k in range(degree + 1) for p in combinations_with_replacement(range(d), k)
    ]
    rows, weights = [], []
    for number in range(replicates):
        mine = np.flatnonzero(nodes.replicate == number)
        w = nodes.weights[mine]
        chances = np.minimum(count * np.sqrt(w) / np.sqrt(w).sum(), 1)
        taken = np.diff(np.floor(np.r_[0, chances.cumsum()] + rng.random())) > 0
        columns = np.ascontiguousarray(x[mine].T)
        exact = np.array([w @ columns[p].prod(axis=0) for p in powers])
        features = np.array([columns[:, taken][p].prod(axis=0) for p in powers])
        rough = w[taken] / chances[taken]
        shift = np.linalg.lstsq(
            (features * rough) @ features.T, exact - features @ rough, rcond=_SINGULAR
        )[0]
        rows.append(mine[taken])
        weights.append(rough * (1 + shift @ features))
    at = np.concatenate(rows)
    points, states, replicate = nodes.points[at], nodes.states[at], nodes.replicate[at]
    return at, WeightedPoints(points, states, np.concatenate(weights), replicate, nodes.is_edge[at])


def of_links(solved: Integrated, quantities: list[Estimand]) -> list[CdfTable]:
    """Mixtures, over the nodes, of the distributions that the blocks know."""
    mixtures = mixtures_of(solved, quantities)
    return [of_mixture(solved, quantity, mixtures) for quantity in quantities]


def mixtures_of(solved: Integrated, quantities: list[Estimand]) -> Mixtures:
    """Over as many of the nodes as some linked quantities can afford between them."""
    dearest = max(q.link.block.element_cost for q in quantities if q.link)
    cost = dearest * sum(quantity.node.size for quantity in quantities)
    fewest = _FEWEST_NODES * solved.integral.replicates
    rows, nodes = _thinned(solved.nodes, int(np.clip(_EFFORT / cost, fewest, _MOST_NODES)))
    tolerance = np.clip(len(rows) * cost * _LOOSENING, *_TOLERANCE)
    return Mixtures(solved.density, quantities, rows, nodes, tolerance)


def _beyond(solved: Integrated) -> float:
    """The mass past the last nodes, which is no more than theirs."""
    return float(solved.nodes.weights[solved.nodes.is_edge].sum())


def of_mixture(solved: Integrated, quantity: Estimand, mixtures: Mixtures) -> CdfTable:
    mixture, nodes, least = mixtures.pop(quantity), mixtures.nodes, mixtures.tolerance
    size, weights = quantity.node.size, _by_replicate(nodes.weights, nodes.replicate)
    rng, sizes = np.random.default_rng(0), np.abs(nodes.weights)
    values, chances = mixture.rows(
        rng.choice(len(sizes), _PILOT_NODES, p=sizes / sizes.sum())
    ).rule()
    picks = (chances.cumsum(axis=-1)[..., None, :-1] < np.c_[DECILES]).sum(axis=-1)
    pilot = np.take_along_axis(values, picks, axis=-1).transpose(0, 2, 1).reshape(-1, size)
    scale = scale_of(quantity, pilot, np.ones(len(pilot)))

    def each(v: Array, elements: Array) -> Array:
        x, pieces = scale.value(v, elements), chunks(len(v), len(sizes), IN_CACHE)
        return np.hstack([weights @ mixture.cdf(x[at], elements[at]) for at in pieces])

    found = tabulate(each, solved.integral.method, size, least)
    return CdfTable(scale, *found, mixture.law.cdf_error + _beyond(solved))


def of_sample(quantity: Estimand, sample: WeightedSample) -> CdfTable:
    some = slice(None, None, len(sample.weights) // _PILOT_DRAWS + 1)
    scale, size = scale_of(quantity, sample.values[some], sample.weights[some]), quantity.node.size
    replicates = []
    for number in np.unique(sample.replicate):
        mine = sample.replicate == number
        v = np.nan_to_num(scale.coordinate(sample.values[mine].T, np.arange(size)[:, None]))
        order = np.argsort(v, axis=1)
        below = np.c_[np.zeros(size), sample.weights[mine][order].cumsum(axis=1)]
        replicates.append((np.take_along_axis(v, order, axis=1) - ATOM, below / below[:, -1:]))

    def each(v: Array, elements: Array) -> Array:
        return np.array([below[elements, _rank(at, elements, v)] for at, below in replicates])

    return CdfTable(scale, *tabulate(each, Method.SOBOL, size, 2 * sample.unseen), sample.unseen)


def _rank(table: Array, rows: Array, x: Array) -> Array:
    """How many in its own sorted row each x exceeds."""
    if len(table) <= _FEW_ROWS:
        return np.choose(rows, [np.searchsorted(row, x) for row in table])
    count, length = np.zeros(len(x), dtype=int), table.shape[1]
    for step in 2 ** np.arange(length.bit_length())[::-1]:
        ahead = np.minimum(count + step, length)
        count = np.where(table[rows, ahead - 1] < x, ahead, count)
    return count


def _of_segments(parts: list[list[tuple[Array, ...]]], least: float) -> tuple[ScoreCurves, Array]:
    """One element's curve and errors, from each replicate's segments."""
    ramps = [_ramps(*map(np.concatenate, zip(*each, strict=True))) for each in parts]
    return tabulate(
        lambda v, _: np.array([np.interp(v, *ramp) for ramp in ramps]), Method.LATTICE, 1, least
    )


def _ramps(start: Array, end: Array, masses: Array) -> tuple[Array, Array]:
    """The corners of a cdf whose masses are spread evenly between pairs of coordinates."""
    high = np.maximum(start, end)
    low = np.minimum(np.minimum(start, end), high - _LEAST_LENGTH)
    knots, slopes = np.r_[low, high], masses / masses.sum() / (high - low)
    order = np.argsort(knots)
    knots, density = knots[order], np.r_[slopes, -slopes][order].cumsum()
    # Where no segment is open, what is left of the sum is rounding error.
    density *= np.r_[np.ones(len(low)), -np.ones(len(low))][order].cumsum() > 0
    below = np.r_[0, (np.maximum(density[:-1], 0) * np.diff(knots)).cumsum()]
    return knots, below / below[-1]


def of_lattices(solved: Integrated, lattices: Lattices, quantity: Estimand) -> CdfTable:
    """For a function of the continuous outer unknowns alone."""
    density, nodes, program = solved.density, solved.nodes, Program([quantity.node])

    def function(points: Array) -> Array:
        pieces = (points[at] for at in chunks(len(points), program.width))
        values = [
            by_point(program(density.outer(x, density.states[:1]))[0], len(x)) for x in pieces
        ]
        return np.vstack([np.zeros((0, quantity.node.size)), *values])

    pilot = np.searchsorted(nodes.weights.cumsum(), np.arange(1, _PILOT_DRAWS, 2) / _PILOT_DRAWS)
    scale = scale_of(quantity, function(nodes.points[pilot]), np.ones(len(pilot)))
    log_total = solved.integral.log_evidence + np.log(2)
    most = min(_MOST_SEGMENTS, _MOST_VALUES / quantity.node.size) / (2 * len(lattices.modes))
    found: list[list[list[tuple[Array, ...]]]] = [[[], []] for _ in range(quantity.node.size)]
    extra = np.zeros((quantity.node.size, 2))
    for number, each in enumerate(lattices.replicates):
        for lattice in (lattice for lattice in each if np.isfinite(lattice.log_masses).any()):
            axes = _steepest_axes(lattice, function)
            for axis in np.unique(axes):
                for ends, first, masses, error in _segments(lattice, axis, log_total, most):
                    extra[axes == axis] += error
                    values = function(ends)
                    for element in np.flatnonzero(axes == axis):
                        v = np.nan_to_num(scale.coordinate(values[:, element], np.array(element)))
                        found[element][number].append((v[first], v[first + 1], masses))
    least = np.maximum(4 * extra[:, 0], _TOLERANCE[0])
    curves, errors = zip(*map(_of_segments, found, least), strict=True)
    elements = np.repeat(np.arange(len(curves)), [len(each.v) for each in curves])
    v, z = (np.concatenate([getattr(each, name) for each in curves]) for name in "vz")
    floor = _beyond(solved) + 3 * extra[:, 1].max()
    return CdfTable(scale, ScoreCurves(elements, v, z), np.vstack(errors) + _LEAST_ON_LINES, floor)


def _discrete_parts(solved: Integrated, quantity: Estimand) -> Iterator[tuple[Array, Array]]:
    nodes, program = solved.nodes, Program([quantity.node])
    for batch in batches_for(solved.density, nodes.points, nodes.states, quantity.blocks, program):
        weights = nodes.weights[batch.rows, None, None]
        if quantity.link is None:
            yield by_point(program(batch.outer)[0], batch.count)[..., None], weights
            continue
        values, chances = quantity.link.at(batch).rule()
        if (values == values[0]).all():
            yield values[:1], (weights * chances).sum(axis=0, keepdims=True)
        else:
            yield values, weights * chances


def steps_of_nodes(solved: Integrated, quantity: Estimand) -> PmfTable:
    """For a function of discrete unknowns alone."""
    elements = np.arange(quantity.node.size)[:, None]
    parts = [PmfTable.gathered(elements, *part) for part in _discrete_parts(solved, quantity)]
    columns = zip(*((part.elements, part.values, part.chances) for part in parts), strict=True)
    return PmfTable.gathered(*map(np.concatenate, columns))


def steps_of_sample(sample: WeightedSample) -> tuple[PmfTable, Array]:
    """With the error of each element's cdf, from the replicates at each of its values."""
    elements = np.arange(sample.values.shape[1])
    steps = PmfTable.gathered(elements, sample.values, sample.weights[:, None])
    each = [
        PmfTable.gathered(elements, sample.values[mine], sample.weights[mine, None])
        for mine in (sample.replicate == number for number in np.unique(sample.replicate))
    ]
    error = np.zeros(len(elements))
    spreads = Method.SOBOL.error(np.array([one.cdf(steps.values, steps.elements) for one in each]))
    np.maximum.at(error, steps.elements, spreads)
    return steps, error + sample.unseen


def _steepest_axes(lattice: Lattice, function: Function) -> Array:
    """For each of the function's columns, the axis along which it changes most."""
    masses = np.nan_to_num(np.exp(lattice.log_masses - np.nanmax(lattice.log_masses))).cumsum()
    index = lattice.index[np.searchsorted(masses, _TYPICAL * masses[-1])]
    here = function(lattice.grid.points(index))
    moves = np.eye(index.shape[1])
    changes = [np.abs(function(lattice.grid.points(index + move)) - here) for move in moves]
    return np.argmax(np.nan_to_num(changes).mean(axis=1), axis=0)


def _segments(
    lattice: Lattice, axis: int, log_total: float, most: float
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Points, the first of the two that end each segment, its mass, and two errors in the cdf.

    One error is from straightness, and shrinks in the tails. The other is ``_unresolved``.
    """
    masses = np.nan_to_num(np.exp(lattice.log_masses - log_total))
    index, masses = lattice.index[masses > _LEAST_NODE], masses[masses > _LEAST_NODE]
    if not len(masses):
        return
    along = index[:, axis] - index[:, axis].min() + 2
    others = index - index.min(axis=0)
    others[:, axis] = 0
    codes = np.ravel_multi_index(tuple(others.T), others.max(axis=0) + 1)
    _, first, line = np.unique(codes, return_index=True, return_inverse=True)
    table = np.zeros((len(first), along.max() + 3))
    table[line, along] = masses
    starts = index[first].astype(float)
    starts[:, axis] = index[:, axis].min() - 2
    # A line's error is its mass over the square of its pieces, least in all if pieces ∝ mass^⅓.
    totals, lengths = table.sum(axis=1), np.count_nonzero(table, axis=1)
    ideal = most * np.cbrt(totals) / (np.cbrt(totals) @ lengths)
    # With an odd number, two lattices half a step apart cut at different places, and so disagree
    # wherever the function is not straight enough.
    pieces = 2 ** np.clip(np.log2(ideal).round(), 0, _MOST_HALVINGS).astype(int) | 1
    for count in np.unique(pieces):
        mine = pieces == count
        # The square root is smoother than the density, and its square cannot ripple below zero.
        fine = signal.resample(np.sqrt(table[mine]), count * table.shape[1], axis=1) ** 2
        fine *= np.repeat(table[mine] + np.roll(table[mine], -1, axis=1) > 0, count, axis=1)
        fine *= (totals[mine] / fine.sum(axis=1))[:, None]
        is_kept = np.pad(fine > _LEAST_SEGMENT, [(0, 0), (1, 1)])
        rows, steps = np.nonzero(is_kept[:, 1:] | is_kept[:, :-1])
        # The map works axis by axis, so a point is its line's start plus a move that all share.
        way = np.repeat(starts[:1], fine.shape[1] + 1, axis=0)
        way[:, axis] += (np.arange(len(way)) - 0.5) / count
        along, across = (lattice.grid.standardised(x) for x in (way, starts[mine]))
        across[:, axis], frame = 0, lattice.grid.frame
        ends = (frame.centre + across @ frame.axes).take(rows, axis=0)
        ends += np.outer(along[:, axis], frame.axes[axis]).take(steps, axis=0)
        first, weights = np.flatnonzero(is_kept[rows, steps + 1]), fine[is_kept[:, 1:-1]]
        error = _STRAIGHTNESS * totals[mine].sum() * (lattice.grid.step[axis] / count) ** 2
        yield ends, first, weights, np.array([error, _unresolved(table[mine])])


def _unresolved(masses: Array) -> float:
    """The mass in the quickest waves along some lines, which stands for those too quick to show.

    Many lines can average such waves out of an integral. They still bend each interpolation, and
    alike in both lattices, so that the difference between those does not reveal them.
    """
    power = np.abs(fft.fft(np.sqrt(masses), 4 * masses.shape[1], norm="ortho")) ** 2
    return float(power[:, np.abs(fft.fftfreq(power.shape[1])) > _QUICK].sum())
