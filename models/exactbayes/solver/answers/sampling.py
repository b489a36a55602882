"""Joint draws: the outer unknowns from the integral's proposal, and each block given them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._core.refusals import listed, refusal
from ..._numerics.chunks import AT_ONCE, chunks
from ..._numerics.rejection import LEFT_OUT, rejection_draws
from ...graph.bounds import TINY
from ...graph.node import Array, Node, Program, Values, flat
from ...graph.terms import as_log_density
from ..blocks.block import Block, BlockDraws
from ..collapsed import PointBatch
from ..integration import Integrated
from ..integrators.integral import REPLICATES, power_of_two, sobol, sobol_points

#: Sobol points are no better than random ones in many more dimensions than this.
_SOBOL_DIMENSIONS = 48
#: Independent draws may leave out this share of the solution's own error.
_SHARE_OF_ERROR = 0.1
#: Operations and numbers to spend on weighted draws, which is a second or two and little memory.
_EFFORT, _MOST_NUMBERS = 2e9, 2e7
#: Measured operations to keep a value, to draw a Normal, and to propose a point.
_VALUE_COST, _NORMAL_COST, _PROPOSAL_COST = 30, 60, 3000
#: The range of a replicate's draws, and the most that share one point. Arbitrary.
_DRAWS, _MOST_AT_A_POINT = (2**9, 2**15), 64
#: A region that holds so many draws' worth of the mass is missed once in 400 runs.
MISSABLE = 6
#: A block is probed at so many points, and may be off by this: in nats, in its rounding, and in
#: its own fall, which an interpolated draw gets roughly right. A false form is off by far more.
_PROBES, _SLACK = 8, (1e-3, 1e3, 0.02)


def _random(rng: np.random.Generator, *shape: int) -> Array:
    """Uniforms that are never zero."""
    return np.maximum(rng.random(shape), TINY)


def proposed(solved: Integrated, uniforms: Array) -> tuple[Array, Array, Array]:
    """Points, states and their log weights, from one more uniform than the proposal takes."""
    density, proposal, nodes = solved.density, solved.integral.proposal, solved.nodes
    if proposal is None:
        at = np.searchsorted(nodes.weights.cumsum()[:-1], uniforms[:, 0])
        return nodes.points[at], nodes.states[at], np.zeros(len(at))
    points, logs = proposal.draw(uniforms[:, :-1])
    chosen = np.zeros(len(points), dtype=int)
    for rows in chunks(len(points), len(density.states)):
        table = density.by_state(points[rows])
        total = special.logsumexp(table, axis=1)
        chances = np.exp(table - total[:, None]).cumsum(axis=1)[:, :-1]
        chosen[rows], logs[rows] = (chances < uniforms[rows, -1:]).sum(axis=1), total - logs[rows]
    return points, density.states[chosen], as_log_density(logs)


def outer_size(solved: Integrated) -> int:
    proposal = solved.integral.proposal
    return proposal.size + 1 if proposal else 1


def completed(batch: PointBatch, uniforms: Array) -> BlockDraws:
    """Every unknown, with the sums of the blocks' log ratios and log weights."""
    total, start = BlockDraws(dict(batch.outer), *np.zeros((2, *uniforms.shape[:2]))), 0
    for block, conditional in batch.conditionals.items():
        values, ratio, weights = conditional.draw(uniforms[..., start : start + block.size])
        total = BlockDraws(
            total.values | values, total.log_ratio + ratio, total.log_weights + weights
        )
        start += block.size
    return total


def with_predicted(values: Values, blocks: list[Block], uniforms: Array) -> Values:
    """Add the variables that nothing depends on, each draw of the rest being a point of its own."""
    if not blocks:
        return values
    batch = uniforms.shape[:2]
    count = batch[0] * batch[1]
    given = {
        node: np.broadcast_to(value, batch + node.shape).reshape(count, 1, *node.shape)
        for node, value in values.items()
    }
    conditionals = {block: block.given(given, count) for block in blocks}
    drawn = completed(
        PointBatch(slice(count), count, {}, conditionals), uniforms.reshape(count, 1, -1)
    )
    return values | {u: x.reshape(batch + u.shape) for u, x in drawn.values.items()}


def _evaluated(
    solved: Integrated,
    points: Array,
    states: Array,
    nodes: list[Node],
    rng: np.random.Generator,
    leading: Array | None = None,
    each: int = 1,
) -> list[Array]:
    """The nodes at each point, and last the log weights of the blocks' ``each`` draws there.

    ``leading`` holds the first columns of the blocks' uniforms. The rest are random.
    """
    density, program = solved.density, Program(nodes)
    blocks = density.blocks_for(frozenset().union(*(node.unknowns for node in nodes)))
    first = [block for block in blocks if block in density.blocks]
    last, size = blocks[len(first) :], sum(block.size for block in blocks)
    middle = sum(block.size for block in first)
    width = max([program.width, size, *(block.width for block in last)])
    results = [np.empty((len(points) * each, node.size), node.example.dtype) for node in nodes]
    log_weights = np.empty(len(points) * each)
    given = np.zeros((len(log_weights), 0)) if leading is None else leading

    def store(batch: PointBatch, rows: slice | Array, shape: tuple[int, int]) -> None:
        rest = _random(rng, shape[0] * shape[1], size - given.shape[1])
        uniforms = np.hstack([given[rows], rest]).reshape(*shape, size)
        drawn = completed(batch, uniforms)
        values = with_predicted(drawn.values, last, uniforms[..., middle:])
        log_weights[rows] = np.ravel(drawn.log_weights)
        for result, value in zip(results, program(values), strict=True):
            result[rows] = np.broadcast_to(flat(value), (*shape, result.shape[1])).reshape(
                -1, result.shape[1]
            )

    if density.dimension:
        for batch in density.batches(points, states, first, width * each):
            start = batch.rows.start * each
            store(batch, slice(start, start + batch.count * each), (batch.count, each))
        return [*results, log_weights]
    # Draws with one state share their blocks, which are then worked out once.
    distinct, which = np.unique(states, axis=0, return_inverse=True)
    for k, state in enumerate(distinct):
        (batch,) = density.batches(points[:1], state[None], first)
        mine = np.flatnonzero(which.ravel() == k)
        for at in chunks(len(mine), width, AT_ONCE / 2):
            store(batch, mine[at], (1, len(mine[at])))
    return [*results, log_weights]


def independent_draws(
    solved: Integrated, nodes: list[Node], count: int, rng: np.random.Generator
) -> list[Array]:
    blocks = solved.density.blocks_for(frozenset().union(*(node.unknowns for node in nodes)))
    # Exact blocks are drawn only at the points that are kept. Weighted ones have a say in that.
    is_weighted = any(block.is_weighted for block in blocks)

    def propose(wanted: int) -> list[Array]:
        points, states, logs = proposed(solved, _random(rng, wanted, outer_size(solved)))
        if not is_weighted:
            return [points, states, logs]
        *values, more = _evaluated(solved, points, states, nodes, rng)
        return [*values, as_log_density(logs + more)]

    kept = rejection_draws(propose, count, rng, max(LEFT_OUT, _SHARE_OF_ERROR * solved.error))
    return kept if is_weighted else _evaluated(solved, kept[0], kept[1], nodes, rng)[:-1]


def draws_at_nodes(
    solved: Integrated, nodes: list[Node], count: int, rng: np.random.Generator
) -> list[Array]:
    """Typical values, at the integral's own points. Any weights of the blocks are left out."""
    known = solved.nodes
    rows = rng.choice(len(known.weights), count, p=known.weights)
    return _evaluated(solved, known.points[rows], known.states[rows], nodes, rng)[:-1]


@dataclass(frozen=True)
class WeightedSample:
    """Weighted draws of one node, in replicates of equal length."""

    values: Array
    weights: Array
    replicate: Array
    #: So many draws may share all but a part, and then count as one in what they can have missed.
    repeats: int = 1

    @property
    def unseen(self) -> float:
        """The mass of a region that all the draws may have missed."""
        return MISSABLE * self.repeats * float(self.weights @ self.weights)


def weighted_draws(solved: Integrated, node: Node, seed: int) -> WeightedSample:
    """As many draws on Sobol points as can be afforded."""
    density, rng = solved.density, np.random.default_rng(seed)
    blocks, outer = density.blocks_for(node.unknowns), outer_size(solved)
    size = sum(block.size for block in blocks)
    cost = Program([node]).cost + _VALUE_COST * node.size
    cost += sum(_NORMAL_COST * block.size * block.element_cost for block in blocks)
    cost += sum(block.cost for block in blocks if block in density.predicted)
    per_point = (2 * density.cost + _PROPOSAL_COST) * bool(density.dimension)
    # Where a point costs far more than a draw of the blocks there, it serves several.
    each = power_of_two(per_point / cost + 1, 1, _MOST_AT_A_POINT) if blocks else 1
    affordable = min(_EFFORT / (cost + per_point / each), _MOST_NUMBERS / node.size) / REPLICATES
    count, parts = power_of_two(affordable, *_DRAWS), []
    for number in range(REPLICATES):
        uniforms = sobol_points(sobol(min(outer + size, max(_SOBOL_DIMENSIONS, outer)), rng), count)
        for_points = (
            uniforms[:, :outer] if each == 1 else rng.permutation(uniforms[: count // each, :outer])
        )
        points, states, logs = proposed(solved, for_points)
        kept = np.isfinite(logs)
        for_blocks = uniforms[np.repeat(kept, each), outer:]
        values, more = _evaluated(solved, points[kept], states[kept], [node], rng, for_blocks, each)
        logs = as_log_density(np.repeat(logs[kept], each) + more)
        parts.append((values.astype(float), logs, np.full(len(values), number)))
    values, logs, replicate = map(np.concatenate, zip(*parts, strict=True))
    return WeightedSample(values, special.softmax(logs), replicate)


def probe(solved: Integrated, rng: np.random.Generator) -> None:
    """Hold each block's account of the density to the whole model's."""
    density, nodes = solved.density, solved.nodes
    rows = rng.choice(len(nodes.weights), _PROBES, p=nodes.weights)
    size = sum(block.size for block in density.blocks)
    for batch in density.batches(nodes.points[rows], nodes.states[rows]):
        values, expected, _ = completed(batch, _random(rng, batch.count, 4, size))
        (there, rounding), (centre, _) = density.joint(values), density.joint(batch.at_centre)
        slack = _SLACK[0] + _SLACK[1] * rounding + _SLACK[2] * np.abs(expected)
        # At the edge of a support, an interpolated draw may fall just outside.
        wrong = np.isfinite(expected) & ~(np.abs(there - centre - expected) <= slack)
        if wrong.any():
            names = listed(v.name for block in density.blocks for v in block.variables)
            raise refusal(f"the density of {names} does not have the form that its graph implies")
