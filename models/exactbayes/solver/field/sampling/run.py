"""The importance sampler's run: Sobol points of the outer unknowns, and draws of the field at each.

Only the points, the seeds and the weights are kept. What is asked later draws the same field again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from operator import attrgetter

import numpy as np
from scipy import special

from ...._numerics.chunks import AT_ONCE, chunks
from ...._numerics.rejection import rejection_bound
from ....graph.bounds import TINY
from ....graph.node import Array, Node, Program, Values, flat, split
from ...answers.quantity import Estimand
from ...answers.sampling import WeightedSample, with_predicted
from ...blocks.block import Block
from ...integrators.integral import REPLICATES, power_of_two, sobol
from ...threads import in_threads
from ..fit.site_model import of_points
from .outer import ControlledPoints
from .sampler import FieldDraws
from .tally import Control, DrawWeights, NodeWeights, Tally, is_smooth, quadrature_nodes
from .tuning import Tuned, proposed

#: The most numbers in the joint draws that are kept, and in those of one quantity.
_MOST_NUMBERS = 2e7
#: The draws of the trial that place a tally's bins.
_PILOT = 1024
#: Operations to spend on drawing the field again, where its first round costs less.
_REPLAYING = 4e9
#: A replicate's points at which only a fit is evaluated: for each real one, and their range.
_CHEAP_FACTOR, _CHEAP_POINTS = 8, (2**11, 2**14)
#: A further run stops at so many draws, whose mean has four standard errors of 0.008 sds.
_ENOUGH_DRAWS = 2**18
#: The most times that it chooses the groups' nodes in each draw. Arbitrary.
_MOST_REPEATS = 8


@dataclass
class Lot:
    """Some points of one replicate."""

    points: Array
    log_proposal: Array
    #: The weight that each would have if the proposal's fit were perfect.
    usual: Array
    seed: np.random.SeedSequence
    log_ratios: Array = field(init=False)
    shares: Array = field(init=False)


class FieldRun:
    def __init__(self, tuned: Tuned, rng: np.random.Generator) -> None:
        self.tuned, self.sampler, self._density = tuned, tuned.sampler, tuned.sampler.density
        self._engines = [sobol(tuned.proposal.size, rng) for _ in range(REPLICATES)]
        self._seeds = np.random.SeedSequence(rng.integers(2**63))
        self._cheap_seed, self._joint_seed = self._seeds.spawn(2)
        #: By round and replicate.
        self._rounds: list[list[list[Lot]]] = []
        #: A replicate's points up to the end of each round.
        self.counts: list[int] = []
        self._nodes = quadrature_nodes(self.sampler)
        self._cheap = np.zeros((REPLICATES, 0, 0))
        #: The joint draws that are made of each draw, by choosing among its groups' nodes.
        self._repeats = 1
        self._controls: dict[Node, Control | None] = {}
        logs = tuned.trial.log_weights
        #: Weights are measured in this, so that they are near one.
        self.log_unit = float(special.logsumexp(logs) - np.log(logs.size))

    def extend(self, count: int, tallies: list[Tally]) -> None:
        """One more round, of so many points in each replicate."""
        self._place(count)
        self.add_to(tallies, slice(-1, None))

    def _place(self, count: int) -> None:
        """The points of a round, whose draws wait for the first visit."""
        lots = []
        for engine in self._engines:
            points, logs = proposed(self.tuned.proposal, engine, count)
            runs = self.sampler.lots(count)
            seeds = self._seeds.spawn(len(runs))
            frame = self.tuned.frame
            usual = frame.normal_ratio(frame.scores(points)[0]) / np.exp(frame.log_tilt(points))
            lots.append(
                [Lot(points[at], logs[at], usual[at], s) for at, s in zip(runs, seeds, strict=True)]
            )
        self._rounds.append(lots)
        vars(self).pop("controlled", None)
        self.counts.append(count + sum(self.counts[-1:]))

    @cached_property
    def further(self) -> "FieldRun":
        """Another run from the same proposal, as long as can be afforded, for ``sample`` alone.

        This one stopped when its tallies were exact enough, and plain draws need many more points.
        """
        run = FieldRun(self.tuned, np.random.default_rng(self._joint_seed.spawn(1)[0]))
        most = min(self._affordable, _ENOUGH_DRAWS / self.sampler.draws) / REPLICATES
        run._place(self.counts[0])
        while (left := most - run.counts[-1]) >= self.counts[0]:
            run._place(power_of_two(left, 1, run.counts[-1]))
        if self.sampler.rule.groups:
            draws = REPLICATES * run.counts[-1] * self.sampler.draws
            room = min(_MOST_NUMBERS / self.sampler.block.size, 2 * _ENOUGH_DRAWS)
            run._repeats = int(np.clip(room / draws, 1, _MOST_REPEATS))
        return run

    def add_to(self, tallies: list[Tally], rounds: slice) -> None:
        cost = self.cost_of(tallies)

        def visit(
            replicate: int, drawn: FieldDraws, weights: DrawWeights, rng: np.random.Generator
        ) -> None:
            counted = NodeWeights.of(drawn, weights, self._nodes, rng)
            for tally in tallies:
                tally.add(replicate, drawn, counted)
            self._density.report(len(drawn.x) * cost)

        self._visit(visit, rounds)

    def cost_of(self, tallies: list[Tally]) -> float:
        """Operations for one point."""
        values = self.sampler.draws * self.sampler.rule.size + self._nodes
        return values * sum(tally.cost for tally in tallies)

    def _visit[T](
        self,
        function: Callable[[int, FieldDraws, DrawWeights, np.random.Generator], T],
        rounds: slice,
    ) -> list[list[T]]:
        """By replicate, a function of each lot's draws and weights."""

        def each(replicate: int) -> list[T]:
            results = []
            for lot in (lot for lots in self._rounds[rounds] for lot in lots[replicate]):
                rng = np.random.default_rng(lot.seed)
                drawn = self.sampler(lot.points, rng, vars(lot).get("log_ratios"))
                lot.log_ratios, lot.shares = drawn.log_ratios, drawn.shares
                weights = DrawWeights.of(self._ratios(lot), lot.shares, lot.usual)
                results.append(function(replicate, drawn, weights, rng))
            return results

        return list(in_threads(each, range(REPLICATES)))

    def _gathered(self, function: Callable[[Lot], Array]) -> Array:
        lots = ([lot for lots in self._rounds for lot in lots[k]] for k in range(REPLICATES))
        return np.array([np.concatenate(list(map(function, mine))) for mine in lots])

    @property
    def points(self) -> Array:
        """(replicates, points, outer unknowns)."""
        return self._gathered(lambda lot: lot.points)

    def _ratios(self, lot: Lot) -> Array:
        return np.exp(lot.log_ratios - lot.log_proposal[:, None] - self.log_unit)

    @property
    def weights(self) -> DrawWeights:
        """(replicates, points, draws)."""
        shares, usual = (self._gathered(attrgetter(name)) for name in ("shares", "usual"))
        return DrawWeights.of(self._gathered(self._ratios), shares, usual)

    def rounds_within(self, points: float) -> int:
        """How many rounds, and at least one, have no more than so many points in all."""
        return max(int(np.searchsorted(self.counts, points / REPLICATES, side="right")), 1)

    def _control(self, node: Node) -> Control | None:
        if node not in self._controls:
            approximation = self.sampler.block.approximation
            self._controls[node] = Control.of(node, approximation, self.sampler.rule)
        return self._controls[node]

    def has_tally(self, quantity: Estimand) -> bool:
        """Whether it is a smooth function of the field, in a way that has a control."""
        is_of_field = quantity.blocks == [self.sampler.block]
        return (
            is_of_field
            and is_smooth(quantity.node, self.sampler.block.unknowns)
            and self._control(quantity.node) is not None
        )

    def tally(self, quantity: Estimand) -> Tally:
        """An empty one."""
        control = self._control(quantity.node)
        assert control is not None
        trial, rng = self.tuned.trial, np.random.default_rng(0)
        some = slice(max(_PILOT // trial.x.shape[1], 1))
        (values,) = self._evaluated([quantity.node], trial.points[some], trial.x[some], rng)
        return Tally(quantity, control, values, special.softmax(trial.log_weights[some].ravel()))

    def tally_of_outer(self, quantity: Estimand) -> Tally:
        """A full one, for a function of the outer unknowns. A fit to the weights is its control."""
        density, found, program = self._density, self.controlled, Program([quantity.node])
        real = slice(self.counts[-1])
        pilot = flat(program(of_points(density, found.points[0, real]))[0])[:, 0]
        control = Control([], np.zeros(quantity.node.size, int), is_clipped=True)
        tally = Tally(quantity, control, pilot, np.maximum(found.weights[0, real], 0))
        for k, (points, *weights) in enumerate(zip(*vars(found).values(), strict=True)):
            tally.count(k, of_points(density, points), *(x[:, None, None] for x in weights))
        return tally

    @cached_property
    def controlled(self) -> ControlledPoints:
        proposal, rng = self.tuned.proposal, np.random.default_rng(self._cheap_seed)
        weights = self.weights.totals
        count = power_of_two(_CHEAP_FACTOR * self.counts[-1], *_CHEAP_POINTS)
        if self._cheap.shape[1] < count:
            engines = [sobol(proposal.size, rng) for _ in weights]
            self._cheap = np.array(
                list(in_threads(lambda x: proposed(proposal, x, count)[0], engines))
            )
        return ControlledPoints.of(self.points, weights, self._cheap, self.tuned.frame)

    def _evaluated(
        self, nodes: list[Node], points: Array, x: Array, rng: np.random.Generator
    ) -> list[Array]:
        """A row for each draw, from draws of the field of shape (points, draws, size)."""
        density, program = self._density, Program(nodes)
        wanted = frozenset().union(*(node.unknowns for node in nodes))
        last: list[Block] = [block for block in density.predicted if block.unknowns & wanted]
        width, parts = max([program.width, *(block.width for block in last)]), []
        for at in chunks(len(points), x.shape[1] * width):
            values: Values = of_points(density, points[at])
            values |= split(x[at], self.sampler.block.approximation.unknowns)
            shape = (*x[at].shape[:2], sum(block.size for block in last))
            values = with_predicted(values, last, np.maximum(rng.random(shape), TINY))
            found = (flat(value) for value in program(values))
            parts.append(
                [
                    np.broadcast_to(v, (*shape[:2], v.shape[2])).reshape(-1, v.shape[2])
                    for v in found
                ]
            )
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    @property
    def _affordable(self) -> float:
        """The points whose joint draws can be made and kept."""
        numbers = self.sampler.draws * self.sampler.block.size
        return min(_MOST_NUMBERS / numbers, _REPLAYING / self.sampler.cost)

    @cached_property
    def _joint(self) -> tuple[Array, Array]:
        """The field's draws from the first rounds, and their weights, by replicate and point."""

        def visit(
            _: int, drawn: FieldDraws, weights: DrawWeights, rng: np.random.Generator
        ) -> tuple[Array, Array]:
            x = np.hstack([drawn.joint(rng) for _ in range(self._repeats)])
            return x, np.tile(weights.weights, self._repeats)

        found = self._visit(visit, slice(self.rounds_within(self._affordable)))
        x, weights = (
            np.array([np.concatenate([lot[k] for lot in mine]) for mine in found]) for k in (0, 1)
        )
        return x, weights

    def sample(self, node: Node) -> WeightedSample:
        """Weighted draws of any node, the same each time."""
        (x, weights), rng = self._joint, np.random.default_rng(self._joint_seed)
        rounds = self.rounds_within(_MOST_NUMBERS / x.shape[2] / node.size)
        kept = slice(min(self.counts[rounds - 1], x.shape[1]))
        points, x, weights = (np.concatenate(each[:, kept]) for each in (self.points, x, weights))
        (values,), weights = self._evaluated([node], points, x, rng), weights.ravel()
        replicate, is_used = np.arange(len(weights)) * REPLICATES // len(weights), weights > 0
        values, weights = values[is_used].astype(float), weights[is_used] / weights.sum()
        return WeightedSample(values, weights, replicate[is_used], self._repeats)

    def independent_draws(
        self, nodes: list[Node], wanted: int, left_out: float, rng: np.random.Generator
    ) -> list[Array]:
        """By rejection, with a bound from the run's own weights. Each draw has its own point."""
        proposal = self.tuned.proposal
        bound = rejection_bound(self.weights.weights.ravel(), left_out)
        sampler = replace(self.sampler, draws=1) if proposal.size else self.sampler
        size = sampler.lots(AT_ONCE)[0].stop

        def kept(rng: np.random.Generator) -> list[Array]:
            points, logs = np.zeros((size, 0)), np.zeros(size)
            if proposal.size:
                points, logs = proposal.draw(np.maximum(rng.random((size, proposal.size)), TINY))
            drawn = sampler(points, rng)
            weights = np.exp(drawn.log_weights - logs[:, None] - self.log_unit)
            at = np.nonzero(rng.random(weights.shape) * bound < weights)
            return [points[at[0]], drawn.joint(rng)[at][:, None]]

        def generators(source: np.random.Generator) -> Iterator[np.random.Generator]:
            return (source.spawn(1)[0] for _ in count())

        parts, total = [], 0
        for part in in_threads(kept, generators(np.random.default_rng(rng.integers(2**63)))):
            parts.append(part)
            if (total := total + len(part[0])) >= wanted:
                break
        points, x = (np.concatenate(each)[:wanted] for each in zip(*parts, strict=True))
        return self._evaluated(nodes, points, x, rng)
