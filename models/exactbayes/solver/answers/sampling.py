"""Joint draws: the outer unknowns from the integral's proposal, and each block given them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..blocks.block import Block
from ..blocks.collapsed import Batch
from ..errors import listed, refusal
from ..graph.node import Array, Node, Program, Values, flat
from ..integration.importance import REPLICATES, sobol, uniforms
from ..integration.strategy import Integrated

#: Sobol points are no better than random ones in many more dimensions than this.
_SOBOL_DIMENSIONS = 48


def _random(rng: np.random.Generator, *shape: int) -> Array:
    """Uniforms that are never zero."""
    return np.maximum(rng.random(shape), 1e-300)


def proposed(solved: Integrated, shares: Array) -> tuple[Array, Array, Array]:
    """Points, states and their log weights, from one more uniform than the proposal takes."""
    density, proposal, nodes = solved.density, solved.integral.proposal, solved.nodes
    if proposal is None:
        at = np.searchsorted(nodes.weights.cumsum()[:-1], shares[:, 0])
        return nodes.points[at], nodes.states[at], np.zeros(len(at))
    points, logs = proposal.draw(shares[:, :-1])
    chosen, step = np.zeros(len(points), dtype=int), max(2**20 // len(density.states), 1)
    for rows in (slice(start, start + step) for start in range(0, len(points), step)):
        table = density.by_state(points[rows])
        total = special.logsumexp(table, axis=1)
        chances = np.exp(table - total[:, None]).cumsum(axis=1)[:, :-1]
        chosen[rows], logs[rows] = (chances < shares[rows, -1:]).sum(axis=1), total - logs[rows]
    return points, density.states[chosen], np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)


def outer_size(solved: Integrated) -> int:
    proposal = solved.integral.proposal
    return proposal.size + 1 if proposal else 1


def completed(batch: Batch, shares: Array) -> tuple[Values, Array]:
    """Every unknown, and how far the blocks' log density is below that at their centres."""
    values, change, start = dict(batch.outer), np.zeros(shares.shape[:2]), 0
    for block, conditional in batch.conditionals.items():
        drawn, fall = conditional.draw(shares[..., start : start + block.size])
        values, change, start = values | drawn, change + fall, start + block.size
    return values, change


def with_predicted(values: Values, blocks: list[Block], shares: Array) -> Values:
    """Add the variables that nothing depends on, each draw of the rest being a point of its own."""
    if not blocks:
        return values
    batch = shares.shape[:2]
    count = batch[0] * batch[1]
    given = {
        node: np.broadcast_to(value, batch + node.shape).reshape(count, 1, *node.shape)
        for node, value in values.items()
    }
    conditionals = {block: block.given(given, count) for block in blocks}
    drawn = completed(Batch(slice(count), count, {}, conditionals), shares.reshape(count, 1, -1))[0]
    return values | {node: value.reshape(batch + node.shape) for node, value in drawn.items()}


def _evaluated(
    solved: Integrated,
    points: Array,
    states: Array,
    nodes: list[Node],
    shares: "_Shares",
    each: int = 1,
) -> list[Array]:
    """The nodes at each point, with the blocks that they need drawn there ``each`` times."""
    density, program = solved.density, Program(nodes)
    blocks = density.blocks_for(frozenset().union(*(node.unknowns for node in nodes)))
    first = [block for block in blocks if block in density.blocks]
    last, size = blocks[len(first) :], sum(block.size for block in blocks)
    middle = sum(block.size for block in first)
    width = max([program.width, size, *(block.width for block in last)])
    results = [np.empty((len(points) * each, node.size), node.example.dtype) for node in nodes]

    def store(batch: Batch, rows: slice | Array, shape: tuple[int, int]) -> None:
        uniforms = shares.get(rows, shape[0] * shape[1], size).reshape(*shape, size)
        values = with_predicted(completed(batch, uniforms)[0], last, uniforms[..., middle:])
        for result, value in zip(results, program(values), strict=True):
            result[rows] = np.broadcast_to(flat(value), (*shape, result.shape[1])).reshape(
                -1, result.shape[1]
            )

    if density.dimension:
        for batch in density.batches(points, states, first, width * each):
            start = batch.rows.start * each
            store(batch, slice(start, start + batch.count * each), (batch.count, each))
        return results
    # Draws with one state share their blocks, which are then worked out once.
    distinct, which = np.unique(states, axis=0, return_inverse=True)
    for k, state in enumerate(distinct):
        (batch,) = density.batches(points[:1], state[None], first)
        mine = np.flatnonzero(which.ravel() == k)
        for rows in np.array_split(mine, min(len(mine) * width // 2**19 + 1, len(mine))):
            store(batch, rows, (1, len(rows)))
    return results


@dataclass(frozen=True)
class _Shares:
    """Uniforms for the blocks: the leading columns are given, and the rest are random."""

    leading: Array
    rng: np.random.Generator

    def get(self, rows: slice | Array, count: int, size: int) -> Array:
        return np.hstack(
            [self.leading[rows], _random(self.rng, count, size - self.leading.shape[1])]
        )


def independent_draws(
    solved: Integrated, nodes: list[Node], count: int, rng: np.random.Generator
) -> list[Array]:
    """Rejection sampling, with a bound that all but a ten-thousandth of the mass lies under."""
    size, parts = outer_size(solved), []
    wanted = count if solved.integral.proposal is None else max(3 * count // 2, 2000)
    while True:
        parts.append((*proposed(solved, _random(rng, wanted, size)), _random(rng, wanted)))
        points, states, logs, shares = map(np.concatenate, zip(*parts, strict=True))
        weights = np.exp(logs - logs.max())
        ranked = np.sort(weights)[::-1]
        excess = ranked.cumsum() - ranked * np.arange(1, len(ranked) + 1)
        bound = ranked[excess <= max(1e-4, solved.error / 10) * ranked.sum()][-1]
        kept = np.flatnonzero(shares * bound < weights)[:count]
        if len(kept) == count:
            return _evaluated(
                solved, points[kept], states[kept], nodes, _Shares(np.zeros((count, 0)), rng)
            )
        wanted = min(int(1.2 * len(logs) * (count / len(kept) - 1)) + 100, 10**6)


def draws_at_nodes(
    solved: Integrated, nodes: list[Node], count: int, rng: np.random.Generator
) -> list[Array]:
    """Draws whose outer unknowns are among the integral's own points, which costs no proposals."""
    known = solved.nodes
    rows = rng.choice(len(known.weights), count, p=known.weights)
    shares = _Shares(np.zeros((count, 0)), rng)
    return _evaluated(solved, known.points[rows], known.states[rows], nodes, shares)


@dataclass(frozen=True)
class Sample:
    """Weighted draws of one node, in replicates of equal length."""

    values: Array
    weights: Array
    replicate: Array

    @property
    def unseen(self) -> float:
        """The mass of a region that all the draws miss once in 400 runs."""
        return 6 * float(self.weights @ self.weights)


def weighted_draws(solved: Integrated, node: Node, seed: int) -> Sample:
    """As many draws on Sobol points as a second or two and a little memory allow."""
    density, rng = solved.density, np.random.default_rng(seed)
    blocks, outer = density.blocks_for(node.unknowns), outer_size(solved)
    size = sum(block.size for block in blocks)
    cost = Program([node]).cost + 30 * node.size + sum(60 * b.size * b.element_cost for b in blocks)
    cost += sum(block.cost for block in blocks if block in density.predicted)
    per_point = (2 * density.cost + 3000) * bool(density.dimension)
    # Where a point costs far more than a draw of the blocks there, it serves several.
    each = 2 ** int(np.clip(np.log2(per_point / cost + 1), 0, 6)) if blocks else 1
    affordable = min(2e9 / (cost + per_point / each), 2e7 / node.size) / REPLICATES
    count, parts = 2 ** int(np.clip(np.log2(affordable), 9, 15)), []
    for number in range(REPLICATES):
        shares = uniforms(sobol(min(outer + size, max(_SOBOL_DIMENSIONS, outer)), rng), count)
        for_points = (
            shares[:, :outer] if each == 1 else rng.permutation(shares[: count // each, :outer])
        )
        points, states, logs = proposed(solved, for_points)
        kept = np.isfinite(logs)
        for_blocks = _Shares(shares[np.repeat(kept, each), outer:], rng)
        (values,) = _evaluated(solved, points[kept], states[kept], [node], for_blocks, each)
        parts.append(
            (values.astype(float), np.repeat(logs[kept], each), np.full(len(values), number))
        )
    values, logs, replicate = map(np.concatenate, zip(*parts, strict=True))
    return Sample(values, special.softmax(logs), replicate)


def probe(solved: Integrated, rng: np.random.Generator) -> None:
    """Hold each block's account of the density to the whole model's."""
    density, nodes = solved.density, solved.nodes
    rows = rng.choice(len(nodes.weights), 8, p=nodes.weights)
    size = sum(block.size for block in density.blocks)
    for batch in density.batches(nodes.points[rows], nodes.states[rows]):
        values, expected = completed(batch, _random(rng, batch.count, 4, size))
        (there, rounding), (centre, _) = density.joint(values), density.joint(batch.at_centre)
        slack = 1e-3 + 1e3 * rounding + 0.02 * np.abs(expected)
        # At the edge of a support, an interpolated draw may fall just outside.
        wrong = np.isfinite(expected) & ~(np.abs(there - centre - expected) <= slack)
        if wrong.any():
            names = listed(v.name for block in density.blocks for v in block.variables)
            raise refusal(f"the density of {names} does not have the form that its graph implies")
