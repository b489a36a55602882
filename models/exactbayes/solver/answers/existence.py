"""Which of a quantity's first two moments exist, from tails far beyond the last node.

The rays over the outer unknowns carry the quantity's moments given the blocks, or a few draws of it
where those have no formula. The rays within a block carry its plain values.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np

from ..._numerics.chunks import chunks
from ...graph.node import Array, Program, Values, flat
from ...graph.singularities import log_size
from ..blocks.block import Block
from ..blocks.laws import LogGamma
from ..blocks.local import LocalBlock
from ..collapsed import PointBatch
from ..integration import Integrated
from ..tails.convergence import DISTANCES, FINE, Convergence, Ray
from ..tails.rays import Lines, Path
from .passes import batches_for
from .quantity import Estimand
from .sampling import completed, with_predicted

#: The order of each moment, along the first axis of a verdict.
_ORDERS = np.array([1, 2])[:, None, None]
#: Draws of the blocks at each step. They are at the same quantiles all along a ray.
_DRAWS = 4
#: A block's tails are also read with each outer unknown moved this far, since their form may
#: depend on it: a factor of 150 in a t distribution's degrees of freedom, for one.
_ASIDE = 5
#: Once one element of a block diverges, so many times the usual number are followed.
_FURTHER = 25
#: Past this, a count's log probability has no digits left.
_LARGEST_COUNT = 1e12
#: The quantiles between which the blocks are drawn, and the operations to judge one element.
_BULK, _ELEMENT_COST = (0.02, 0.98), 100


@dataclass(frozen=True, eq=False)
class Deviation:
    """A quantity's distance from ``origin``, in units of its ``usual`` distance."""

    quantity: Estimand
    origin: Array
    usual: Array

    @cached_property
    def _program(self) -> Program:
        return Program([self.quantity.node])

    @cached_property
    def _logarithm(self) -> Program:
        return Program([log_size(self.quantity.node)])

    def sizes(self, mean: Array, variance: Array | float) -> Array:
        """At each point, a quantity that grows as E|x − x₀| does, and √E(x − x₀)²."""
        offsets, sd = np.abs(mean - self.origin), np.sqrt(variance)
        root = np.hypot(offsets, sd)
        # A skewed quantity's sd can outgrow its mean, which alone decides if it has one sign.
        by_mean = np.isinf(variance) | np.isinf(self.quantity.side)
        return np.array([np.where(by_mean, offsets + np.fmin(sd, np.abs(mean)), root), root])

    def _logs(self, sizes: Array, overflowed: Callable[[], Array | float]) -> Array:
        """With one added, so that the rounding in a quantity that settles cannot seem to grow."""
        logs = _ORDERS * np.log1p(sizes / self.usual)
        if np.isfinite(logs).all():
            return logs
        instead = np.logaddexp(0, overflowed() - _ORDERS * np.log(self.usual))
        return np.where(np.isfinite(logs), logs, instead)

    def of_values(self, values: Values, shape: tuple[int, int]) -> Array:
        """Logs of the mean powers over the inner axis, by order, point and element."""

        def each(program: Program) -> Array:
            found = np.broadcast_to(flat(program(values)[0]), (*shape, len(self.origin)))
            return found.reshape(-1, len(self.origin))

        sizes = np.abs(each(self._program) - self.origin)
        logs = self._logs(sizes, lambda: _ORDERS * each(self._logarithm))
        return np.logaddexp.reduce(logs.reshape(2, *shape, -1), axis=2) - np.log(shape[1])

    def of_link(self, batch: PointBatch) -> tuple[Array, Array]:
        """Logs of the moments given the outer unknowns, and where a formula says there are none."""
        assert self.quantity.link is not None
        linked = self.quantity.link.at(batch)
        logs = self._logs(self.sizes(*linked.by_any_route()[:2]), linked.log_growth)
        law = linked.law
        if isinstance(law, LogGamma) and law.sign < 0 and linked.moments() is not None:
            return logs, law.shape < _ORDERS
        return logs, np.zeros(logs.shape, dtype=bool)

    def judge(self, ray: Ray, logs: Array) -> Convergence:
        units = (_ORDERS * np.log(self.usual)).ravel()
        return Convergence(*(x.reshape(2, -1) for x in ray.of_values(np.hstack(list(logs)), units)))


def judge_tails(solved: Integrated, deviations: list[Deviation]) -> list[Convergence]:
    """For each deviation, a verdict with a row for each order of moment."""
    found = {m: Convergence(*np.zeros((2, 2, len(m.origin)), dtype=bool)) for m in deviations}
    for deviation, verdict in _along_paths(solved, deviations):
        found[deviation] = found[deviation].joined(verdict)
    for deviation, verdict in _within_blocks(solved, deviations):
        found[deviation] = found[deviation].joined(verdict)
    return list(found.values())


def _quantiles(blocks: list[Block], points: int, draws: int) -> Array:
    size = sum(block.size for block in blocks)
    uniforms = np.random.default_rng(0).uniform(*_BULK, (draws, size))
    return np.broadcast_to(uniforms, (points, draws, size))


def _along_paths(
    solved: Integrated, deviations: list[Deviation]
) -> Iterator[tuple[Deviation, Convergence]]:
    """Several paths share a pass over the blocks, as many as the memory allows."""
    paths, size = solved.rays.paths, sum(len(m.origin) for m in deviations)
    for at in chunks(len(paths), len(DISTANCES) * size) if deviations else ():
        yield from _along(solved, paths[at], deviations)


def _along(
    solved: Integrated, paths: list[Path], deviations: list[Deviation]
) -> Iterator[tuple[Deviation, Convergence]]:
    density, steps = solved.density, [path.ray.telling_steps() for path in paths]
    points = np.vstack([path.points[at] for path, at in zip(paths, steps, strict=True)])
    states = np.vstack([path.states[at] for path, at in zip(paths, steps, strict=True)])
    linked = [m.quantity.link.block for m in deviations if m.quantity.link]
    drawn = [b for m in deviations if m.quantity.needs_draws for b in m.quantity.blocks]
    blocks = [b for b in density.blocks if b in linked + drawn]
    blocks += [b for b in density.predicted if b in linked]
    width = _DRAWS * max(m.quantity.width for m in deviations)
    logs: dict[Deviation, list[Array]] = {m: [] for m in deviations}
    plain = Program(m.quantity.node for m in deviations if not m.quantity.link)
    for batch in batches_for(density, points, states, blocks, plain, width):
        for deviation, parts in logs.items():
            if deviation.quantity.link:
                part, has_none = deviation.of_link(batch)
                yield deviation, Convergence(has_none.any(axis=1), np.zeros_like(has_none[:, 0]))
            else:
                part = _of_draws(solved, deviation, batch)
            parts.append(part)
    ends = np.cumsum([len(at) for at in steps])[:-1]
    for deviation, parts in logs.items():
        by_path = np.split(np.concatenate(parts, axis=1), ends, axis=1)
        for path, at, each in zip(paths, steps, by_path, strict=True):
            yield deviation, deviation.judge(path.ray.only(at), each)


def _of_draws(solved: Integrated, deviation: Deviation, batch: PointBatch) -> Array:
    blocks = deviation.quantity.blocks
    if not blocks:
        return deviation.of_values(batch.outer, (batch.count, 1))
    first = {b: batch.conditionals[b] for b in blocks if b in solved.density.blocks}
    uniforms = _quantiles(list(first), batch.count, _DRAWS)
    values = completed(PointBatch(batch.rows, batch.count, batch.outer, first), uniforms).values
    values, is_lost = _with_children(solved, values, blocks[len(first) :], (batch.count, _DRAWS))
    return np.where(is_lost[:, None], np.nan, deviation.of_values(values, (batch.count, _DRAWS)))


def _with_children(
    solved: Integrated, values: Values, blocks: list[Block], shape: tuple[int, int]
) -> tuple[Values, Array]:
    """With the variables that nothing depends on, and the points where those are out of range."""
    values = with_predicted(values, blocks, _quantiles(blocks, *shape))
    is_lost = np.zeros(shape[0], dtype=bool)
    for variable in (block.variables[0] for block in blocks):
        count, factor = variable.unknown, solved.density.graph.factors[variable.name]
        if count.is_float or np.isfinite(count.bounds.closure.upper) or factor.shape != count.shape:
            continue
        # A count is drawn from a window of fixed length. Its true spread is about 1 / probability.
        far = values[count] + np.exp(-Program([factor])(values)[0])
        is_lost |= ~(flat(far) < _LARGEST_COUNT).all(axis=(1, 2))
        values = values | {count: np.fmin(far, _LARGEST_COUNT).astype(int)}
    return values, is_lost


def _within_blocks(
    solved: Integrated, deviations: list[Deviation]
) -> Iterator[tuple[Deviation, Convergence]]:
    density, rays = solved.density, solved.rays
    deviations = [
        m for m in deviations if m.quantity.blocks and not _has_formula(solved, m.quantity)
    ]
    blocks = dict.fromkeys(block for m in deviations for block in m.quantity.blocks)
    if not blocks:
        return
    lines = Lines(density, rays.centre, rays.states[0])
    aside = list(_aside(solved)) if any(not b.part.is_formula for b in blocks) else []
    for block in blocks:
        mine = [m for m in deviations if block in m.quantity.blocks]
        children: list[Block] = [
            b for b in density.predicted if b in blocks and b.parents & block.unknowns
        ]
        cost = sum(_ELEMENT_COST * m.quantity.node.size for m in mine) + sum(
            b.cost for b in children
        )
        follow = partial(_on_lines, solved, block, children, mine)
        yield from follow(lines, lines.affordable(block, cost), is_at_mode=True)
        # Away from the mode, one element shows whether the form of the tails has changed.
        for start in aside if not block.part.is_formula else ():
            for deviation, verdict in follow(start, 1):
                has_changed = verdict.diverges.any(axis=1, keepdims=True)
                yield deviation, Convergence(verdict.diverges, verdict.in_doubt & has_changed)


def _on_lines(
    solved: Integrated,
    block: Block,
    children: list[Block],
    deviations: list[Deviation],
    lines: Lines,
    count: int,
    *,
    is_at_mode: bool = False,
) -> Iterator[tuple[Deviation, Convergence]]:
    """Along the ``count`` widest elements, and along more if any of those diverges."""
    orders = {m: np.zeros((2, 1), dtype=bool) for m in deviations}
    has_moved = {m: np.zeros(len(m.origin), dtype=bool) for m in deviations}
    first = chain(lines.rays(block, slice(count)), lines.diagonals(block) if is_at_mode else ())
    for rays in (first, lines.rays(block, slice(count, _FURTHER * count))):
        for ray, values in rays:
            steps = ray.telling_steps()
            moved = {u: x[0, steps, None] if x.shape[1] > 1 else x for u, x in values.items()}
            moved, is_lost = _with_children(solved, moved, children, (len(steps), 1))
            for deviation in deviations:
                logs = deviation.of_values(_by_class(deviation.quantity, moved), (len(steps), 1))
                verdict = deviation.judge(ray.only(steps), np.where(is_lost[:, None], np.nan, logs))
                orders[deviation] |= verdict.diverges.any(axis=1, keepdims=True)
                has_moved[deviation] |= (logs[0] != logs[0, 0]).any(axis=0) & (not ray.is_tilted)
                yield deviation, verdict
        if not any(each.any() for each in orders.values()):
            return
    for deviation in deviations if block.size > _FURTHER * count else ():
        unvisited = orders[deviation] & ~has_moved[deviation]
        yield deviation, Convergence(np.zeros_like(unvisited), unvisited)


def _by_class(quantity: Estimand, moved: Values) -> Values:
    """An element that stands for its whole class must move whichever member a ray follows."""
    link = quantity.link
    if quantity.copies is None or link is None or not isinstance(link.block, LocalBlock):
        return moved
    (unknown,), classes = link.block.unknowns, link.block.classes
    x = flat(moved[unknown])
    followed, movers = np.full(link.base.size, -1), np.flatnonzero((x != x[0]).any(axis=(0, 1)))
    followed[classes[movers]] = movers
    source = np.where(followed[classes] < 0, np.arange(len(classes)), followed[classes])
    return moved | {unknown: x[..., source].reshape(moved[unknown].shape)}


def _has_formula(solved: Integrated, quantity: Estimand) -> bool:
    """Whether its moments given the outer unknowns need no rule."""
    if quantity.link is None or not quantity.link.block.part.is_formula:
        return False
    rays = solved.rays
    (batch,) = solved.density.batches(rays.centre[None], rays.states[:1], quantity.blocks)
    return quantity.link.at(batch).moments() is not None


def _aside(solved: Integrated) -> Iterator[Lines]:
    for ray, points, states, _ in solved.rays.paths:
        moves = np.abs(points[: len(ray.logs)] - solved.rays.centre).max(axis=1, initial=0)
        step = np.cumprod((moves < _ASIDE) & (ray.rounding < FINE)).sum() - 1
        if step >= 0 and moves[0] and not ray.is_tilted:
            yield Lines(solved.density, points[step], states[step])
