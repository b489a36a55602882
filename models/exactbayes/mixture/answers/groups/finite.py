"""The posterior of a mixture with exactly k components, from the collapsed Gibbs sampler.

Such a posterior has modes that no chain passes between. So chains start from many partitions, and
each is weighted by the probability that it predicts best. Where the data do not choose between two
modes, the rows on which they differ are then in doubt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats
from scipy.optimize import linear_sum_assignment

from ...._core.types import Floats, Ints
from ....process.finite import FiniteMixture
from ...clusters.interface import SIZE
from ...draws import Draws, evenly
from ...driver import affordable_sweeps
from ...kernels.chain import ChainState, Target, compacted
from ...kernels.collapsed.kernel import CollapsedKernel
from ...kernels.collapsed.loop import CollapsedPlan
from ..components import Components
from ..points import Points
from .memberships import Memberships, all_of, some_of

#: The weights are Dirichlet with this parameter, which keeps them from zero (Frühwirth-Schnatter
#: 2006).
WEIGHT_CONCENTRATION = 4.0
#: The log prior odds against a component being empty.
_NEVER_EMPTY = 1e4
#: A chain makes so many draws, after a warm-up of half as many. A few of them give its density.
_DRAWS, _DENSITY_DRAWS = 50, 25
#: A chain may cost this share of what one of a fit's does, within a limit on the sweeps to a draw.
_SHARE_OF_A_FIT, _MOST_THIN = 0.01, 5
_BOOTSTRAP_DRAWS = 200
#: Each pass matches every draw to the rows' probabilities, as the pass before left them.
_RELABELLING_PASSES = 2


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _AllOccupied(FiniteMixture):
    """A finite mixture, given that each of its components has a row."""

    def _log_v(self, n: int, k: Ints) -> Floats:
        return super()._log_v(n, k) + _NEVER_EMPTY * k


def with_components(target: Target, count: int) -> Target:
    """The same rows and base, in exactly so many clusters."""
    law = _AllOccupied.of(stats.randint(count, count + 1), WEIGHT_CONCENTRATION)
    return replace(target.without_tables(), law=law, most_clusters=count, all_rows=None)


def finite_mixture(
    target: Target,
    points: Points,
    count: int,
    starts: Sequence[Ints],
    base: Floats,
    rng: np.random.Generator,
) -> Memberships:
    """``points`` are the target's rows. A chain runs from each start, and from the packed ``base``.

    A start has at most ``count`` clusters, and may leave rows unseated.
    """
    target = with_components(target, count)
    chains = [_run(target, _cut_into(count, labels, rng), base, rng) for labels in starts]
    numbers = evenly(_DRAWS, _DENSITY_DRAWS)
    densities = [_without_base(chain.components(numbers)) for chain in chains]
    # The scores are those of the recorded cells, since each chain has latent values of its own.
    owners = np.repeat(np.arange(len(chains)), len(numbers) * count)
    weights = chain_weights(points.log_sums(all_of(densities), owners, len(chains)), rng)

    kept = np.flatnonzero(weights)[np.argsort(-weights[weights > 0], kind="stable")]
    labels = np.concatenate([chains[chain].labels[0] for chain in kept])
    chances, groups = relabelled(labels, np.repeat(weights[kept] / _DRAWS, _DRAWS), count)
    components = all_of([some_of(densities[c], slice(None), weights[c]) for c in kept])
    heaviest = np.take_along_axis(groups[:_DRAWS], labels[:_DRAWS].astype(int), axis=1)
    in_one_mode = np.stack([np.mean(heaviest == group, axis=0) for group in range(count)], axis=1)
    groups = groups.reshape(-1, _DRAWS, count)[:, numbers].ravel()
    return Memberships(chances, components, groups, in_one_mode)


def chain_weights(scores: Floats, rng: np.random.Generator) -> Floats:
    """From log densities with the shape (row, chain): pseudo-BMA+ weights (Yao et al. 2018).

    The rows are reweighted by the Bayesian bootstrap, so a lead counts only as far as it is large
    beside its own standard error. A weight too small to show in a probability becomes zero.
    """
    resampled = rng.dirichlet(np.ones(len(scores)), _BOOTSTRAP_DRAWS) * len(scores)
    weights = special.softmax(resampled @ (scores - scores[:, :1]), axis=1).mean(axis=0)
    weights[weights < 0.5 / _BOOTSTRAP_DRAWS] = 0
    return weights / weights.sum()


def relabelled(labels: Ints, weights: Floats, count: int) -> tuple[Floats, Ints]:
    """Each row's probability of each group, and the group of each draw's components.

    Components have no fixed numbering. So each draw's are matched one to one with the groups, so as
    to agree on the most rows (Papastamoulis and Iliopoulos 2010), starting from the first draw.
    """
    indicators, groups = np.eye(count), np.empty((len(labels), count), dtype=int)
    chances = indicators[labels[0]]
    for _ in range(_RELABELLING_PASSES):
        pivot, chances = chances, np.zeros_like(chances)
        for draw, weight, matched in zip(labels, weights, groups, strict=True):
            matched[:] = linear_sum_assignment(indicators[draw].T @ pivot, maximize=True)[1]
            chances[np.arange(len(draw)), matched[draw]] += weight
    return chances, groups


def _run(target: Target, labels: Ints, base: Floats, rng: np.random.Generator) -> Draws:
    sweeps = _SHARE_OF_A_FIT * affordable_sweeps(len(labels), labels.max() + 1, len(base))
    # A split or a merge would change the number of components, so none is proposed.
    plan = CollapsedPlan(thin=int(np.clip(sweeps / _DRAWS, 1, _MOST_THIN)), proposals=0)
    state = ChainState.start(target, labels, rng.spawn(1)[0], base)
    state = CollapsedKernel.advance(state, target, plan, _DRAWS // 2)[0]
    run = CollapsedKernel.advance(state, target, plan, _DRAWS, keep_every=1)[1]
    return Draws.of(target.base, target.law, [run], keep_every=1)


def _cut_into(count: int, labels: Ints, rng: np.random.Generator) -> Ints:
    """Until there are so many clusters, the largest is halved at random."""
    labels = compacted(labels)
    for new in range(labels.max() + 1, count):
        rows = np.flatnonzero(labels == np.bincount(labels[labels >= 0]).argmax())
        labels[rng.permutation(rows)[: len(rows) // 2]] = new
    return labels


def _without_base(components: Components) -> Components:
    return some_of(components, np.flatnonzero(components.clusters[:, SIZE]))
