"""A quantity's distribution function, by the most exact route that its form allows."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from ..graph.bounds import BELOW_ONE, HUGE, TINY
from ..graph.node import Array, Program, by_point
from ..integration.integral import spread
from ..integration.quadrature import Lattices
from ..integration.strategy import Integrated, Nodes
from .lines import segments, steepest_axes
from .quantity import Linked, Quantity
from .sampling import Sample
from .tables import ATOM, Curves, Scale, Steps, Table, tabulate

#: How far a table's last knots may move it, from the cheapest table to the dearest.
_TOLERANCE = 2e-6, 4e-4
#: The least error that is claimed for a table from a lattice's lines. Random models show it.
_LEAST_ON_LINES = 1.5e-5
#: Up to so many rows, it is quicker to search each for every value.
_FEW_ROWS = 8


def _scale(quantity: Quantity, draws: Array, weights: Array) -> Scale:
    """The graph's bounds are open, and say "finite" and "above zero" by the ends of a double."""
    closed = {-HUGE: -np.inf, HUGE: np.inf, -TINY: 0, TINY: 0, -BELOW_ONE: -1, BELOW_ONE: 1}
    lower, upper = (closed.get(end, end) for end in quantity.node.bounds)
    return Scale.fitted(lower, upper, draws, weights)


def _by_replicate(weights: Array, replicate: Array) -> Array:
    """(replicates, points): each replicate's own normalised weights."""
    table = weights * (replicate == np.arange(replicate.max() + 1)[:, None])
    return table / table.sum(axis=1, keepdims=True)


def thinned(nodes: Nodes, most: int) -> Nodes:
    """Fewer nodes, reweighted so that low-order moments of the points are still exact."""
    if len(nodes.weights) <= most:
        return nodes
    x = np.hstack([nodes.points, nodes.states])
    x = x - nodes.weights @ x
    x /= np.sqrt(nodes.weights @ x**2) + 1e-300
    values, vectors = np.linalg.eigh((nodes.weights * x.T) @ x)
    x = np.tanh(x @ (vectors / np.sqrt(np.maximum(values, 1e-12))) / 4)
    replicates, rng = nodes.replicate.max() + 1, np.random.default_rng(0)
    count, d = most // replicates, x.shape[1]
    degree = max(k for k in range(9) if special.comb(d + k, k) <= max(min(count / 6, 130), 1))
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
            (features * rough) @ features.T, exact - features @ rough, rcond=1e-13
        )[0]
        rows.append(mine[taken])
        weights.append(rough * (1 + shift @ features))
    at = np.concatenate(rows)
    return Nodes(
        nodes.points[at],
        nodes.states[at],
        np.concatenate(weights),
        nodes.replicate[at],
        nodes.is_edge[at],
    )


def of_links(solved: Integrated, quantities: list[Quantity]) -> list[Table]:
    """Mixtures, over the nodes, of the distributions that the blocks know."""
    density, links = solved.density, [q.link for q in quantities if q.link]
    blocks = list(dict.fromkeys(link.block for link in links))
    dearest = max(block.element_cost for block in blocks)
    size = sum(quantity.node.size for quantity in quantities)
    fewest = 100 * solved.integral.replicates
    nodes = thinned(solved.nodes, int(np.clip(2e5 / (size * dearest), fewest, 12_000)))
    parts = [
        [link.at(batch) for link in links]
        for batch in density.batches(nodes.points, nodes.states, blocks)
    ]
    mixtures = [first.followed_by(others) for first, *others in zip(*parts, strict=True)]
    least = np.clip(len(nodes.weights) * size * dearest / 4e9, *_TOLERANCE)
    return [
        _of_mixture(quantity, mixture, nodes, least, _beyond(solved))
        for quantity, mixture in zip(quantities, mixtures, strict=True)
    ]


def _beyond(solved: Integrated) -> float:
    """The mass past the last nodes, which is no more than theirs."""
    return float(solved.nodes.weights[solved.nodes.is_edge].sum())


def _of_mixture(
    quantity: Quantity, mixture: Linked, nodes: Nodes, least: float, beyond: float
) -> Table:
    size, weights = quantity.node.size, _by_replicate(nodes.weights, nodes.replicate)
    rng, sizes = np.random.default_rng(0), np.abs(nodes.weights)
    values, chances = mixture.rows(rng.choice(len(sizes), 24, p=sizes / sizes.sum())).rule()
    picks = (chances.cumsum(axis=-1)[..., None, :-1] < np.array([[0.1], [0.5], [0.9]])).sum(axis=-1)
    pilot = np.take_along_axis(values, picks, axis=-1).transpose(0, 2, 1).reshape(-1, size)
    scale = _scale(quantity, pilot, np.ones(len(pilot)))

    def each(v: Array, elements: Array) -> Array:
        x, step = scale.value(v, elements), max(2**16 // len(sizes), 1)
        chunks = (slice(start, start + step) for start in range(0, len(v), step))
        return np.hstack([weights @ mixture.cdf(x[at], elements[at]) for at in chunks])

    return Table(scale, *tabulate(each, size, least), mixture.law.cdf_error + beyond)


def of_sample(quantity: Quantity, sample: Sample) -> Table:
    some = slice(None, None, len(sample.weights) // 1000 + 1)
    scale, size = _scale(quantity, sample.values[some], sample.weights[some]), quantity.node.size
    replicates = []
    for number in np.unique(sample.replicate):
        mine = sample.replicate == number
        v = np.nan_to_num(scale.coordinate(sample.values[mine].T, np.arange(size)[:, None]))
        order = np.argsort(v, axis=1)
        below = np.c_[np.zeros(size), sample.weights[mine][order].cumsum(axis=1)]
        replicates.append((np.take_along_axis(v, order, axis=1) - ATOM, below / below[:, -1:]))

    def each(v: Array, elements: Array) -> Array:
        return np.array([below[elements, _rank(at, elements, v)] for at, below in replicates])

    return Table(scale, *tabulate(each, size, 2 * sample.unseen), sample.unseen)


def _rank(table: Array, rows: Array, x: Array) -> Array:
    """How many in its own sorted row each x exceeds."""
    if len(table) <= _FEW_ROWS:
        return np.choose(rows, [np.searchsorted(row, x) for row in table])
    count, length = np.zeros(len(x), dtype=int), table.shape[1]
    for step in 2 ** np.arange(length.bit_length())[::-1]:
        ahead = np.minimum(count + step, length)
        count = np.where(table[rows, ahead - 1] < x, ahead, count)
    return count


def _of_segments(parts: list[list[tuple[Array, ...]]], least: float) -> tuple[Curves, Array]:
    """One element's curve and errors, from each replicate's segments."""
    ramps = [_ramps(*map(np.concatenate, zip(*each, strict=True))) for each in parts]
    return tabulate(lambda v, _: np.array([np.interp(v, *ramp) for ramp in ramps]), 1, least)


def _ramps(start: Array, end: Array, masses: Array) -> tuple[Array, Array]:
    """The corners of a cdf whose masses are spread evenly between pairs of coordinates."""
    high = np.maximum(start, end)
    low = np.minimum(np.minimum(start, end), high - 1e-9)
    knots, slopes = np.r_[low, high], masses / masses.sum() / (high - low)
    order = np.argsort(knots)
    knots, density = knots[order], np.r_[slopes, -slopes][order].cumsum()
    # Where no segment is open, what is left of the sum is rounding error.
    density *= np.r_[np.ones(len(low)), -np.ones(len(low))][order].cumsum() > 0
    below = np.r_[0, (np.maximum(density[:-1], 0) * np.diff(knots)).cumsum()]
    return knots, below / below[-1]


def of_lattices(solved: Integrated, lattices: Lattices, quantity: Quantity) -> Table:
    """For a function of the continuous outer unknowns alone."""
    density, nodes, program = solved.density, solved.nodes, Program([quantity.node])

    def function(points: Array) -> Array:
        step = max(2**20 // program.width, 1)
        chunks = [points[start : start + step] for start in range(0, len(points), step)]
        values = [
            by_point(program(density.outer(x, density.states[:1]))[0], len(x)) for x in chunks
        ]
        return np.vstack([np.zeros((0, quantity.node.size)), *values])

    pilot = np.searchsorted(nodes.weights.cumsum(), np.linspace(0.001, 0.999, 500))
    scale = _scale(quantity, function(nodes.points[pilot]), np.ones(len(pilot)))
    log_total = solved.integral.log_evidence + np.log(2)
    most = min(2.5e5, 1e6 / quantity.node.size) / (2 * len(lattices.modes))
    found: list[list[list[tuple[Array, ...]]]] = [[[], []] for _ in range(quantity.node.size)]
    extra = np.zeros((quantity.node.size, 2))
    for number, each in enumerate(lattices.replicates):
        for lattice in (lattice for lattice in each if np.isfinite(lattice.log_masses).any()):
            axes = steepest_axes(lattice, function)
            for axis in np.unique(axes):
                for start, end, masses, error in segments(lattice, axis, function, log_total, most):
                    extra[axes == axis] += error
                    for element in np.flatnonzero(axes == axis):
                        ends = (
                            np.nan_to_num(scale.coordinate(x[:, element], np.array(element)))
                            for x in (start, end)
                        )
                        found[element][number].append((*ends, masses))
    least = np.maximum(4 * extra[:, 0], _TOLERANCE[0])
    curves, errors = zip(*map(_of_segments, found, least), strict=True)
    elements = np.repeat(np.arange(len(curves)), [len(each.v) for each in curves])
    v, z = (np.concatenate([getattr(each, name) for each in curves]) for name in "vz")
    floor = _beyond(solved) + 3 * extra[:, 1].max()
    return Table(scale, Curves(elements, v, z), np.vstack(errors) + _LEAST_ON_LINES, floor)


def _discrete_parts(solved: Integrated, quantity: Quantity) -> Iterator[tuple[Array, Array]]:
    nodes, program = solved.nodes, Program([quantity.node])
    for batch in solved.density.batches(nodes.points, nodes.states, quantity.blocks, program.width):
        weights = nodes.weights[batch.rows, None, None]
        if quantity.link is None:
            yield by_point(program(batch.outer)[0], batch.count)[..., None], weights
            continue
        values, chances = quantity.link.at(batch).rule()
        if (values == values[0]).all():
            yield values[:1], (weights * chances).sum(axis=0, keepdims=True)
        else:
            yield values, weights * chances


def steps_of_nodes(solved: Integrated, quantity: Quantity) -> Steps:
    """For a function of discrete unknowns alone."""
    elements = np.arange(quantity.node.size)[:, None]
    parts = [Steps.gathered(elements, *part) for part in _discrete_parts(solved, quantity)]
    return Steps.gathered(
        *(
            np.concatenate([getattr(p, name) for p in parts])
            for name in ("elements", "values", "chances")
        )
    )


def steps_of_sample(sample: Sample) -> tuple[Steps, Array]:
    """With the error of each element's cdf, from the replicates at each of its values."""
    elements = np.arange(sample.values.shape[1])
    steps = Steps.gathered(elements, sample.values, sample.weights[:, None])
    each = [
        Steps.gathered(elements, sample.values[mine], sample.weights[mine, None])
        for mine in (sample.replicate == number for number in np.unique(sample.replicate))
    ]
    error = np.zeros(len(elements))
    spreads = spread(np.array([one.cdf(steps.values, steps.elements) for one in each]))
    np.maximum.at(error, steps.elements, spreads)
    return steps, error + sample.unseen
