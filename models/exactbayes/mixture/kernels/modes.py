"""Finding the modes of a learnt base during warm-up, and settling which of them have mass."""

from dataclasses import replace
from itertools import permutations
from typing import cast

import numpy as np

from ..._core.types import Floats
from ..clusters import compiled_family
from ..clusters.interface import SIZE, LearnableFamily
from .chain import ChainState, Plan
from .chains import Chains
from .jumps import BaseMode, Jumps, coordinates
from .starts import fine_starts

#: Two chains are in different modes if their bases are so many sds apart in some respect.
_APART = 3.0
#: A mode is dropped once a jump out of it has a log ratio above this. By Markov's inequality, that
#: befalls a mode with 1% of the other's mass in under one trial in 1,600.
_DECISIVE = 12.0
#: Until one mode is left or the jumps work, the chains run for so many times longer, in case some
#: are only slow, and then jumps are tried with these stages, anchored or not.
_ROUNDS = (
    (2, [(0, True), (8, False)]),
    (8, [(0, True), (8, False), (8, True), (64, False), (64, True)]),
)
_GOOD_ACCEPTANCE = 0.4
#: Summed over the ordered pairs of modes. Among many columns each chain may be a mode of its own,
#: and then long jumps would take most of the time, and still fail.
_MOST_STAGES = 384


def settle_modes(
    chains: Chains[ChainState], plan: Plan, length: int, until: float, rng: np.random.Generator
) -> Jumps | None:
    """Add chains from fine starts, and then keep as many as before, in the modes that have mass.

    If that is more than one mode, it returns the jumps between them.
    """
    wanted = len(chains.states)
    fewest = min(len(np.unique(state.labels)) for state in chains.states)
    chains.states += fine_starts(chains.target, max(4, 2 * fewest), rng)
    members = _find_modes(chains, plan, length, until)
    jumps, trials = None, int(np.clip(length // 16, 2, 8))
    for times, efforts in _ROUNDS:
        if len(members) == 1 or (jumps and jumps.acceptance >= _GOOD_ACCEPTANCE):
            break
        chains.states = [state for states in members.values() for state in states]
        members = _find_modes(chains, plan, times * length, until)
        jumps = _weigh(members, chains, plan, efforts, trials, rng)
    # From each mode in turn: its first chain, and then those from the finest starts.
    queues = [[first, *reversed(rest)] for first, *rest in members.values()]
    ranked = [queue[rank] for rank in range(wanted) for queue in queues if rank < len(queue)]
    chains.states = [
        replace(ranked[position % len(ranked)], rng=stream)
        for position, stream in enumerate(rng.spawn(wanted))
    ]
    return jumps


def _find_modes(
    chains: Chains[ChainState], plan: Plan, length: int, until: float
) -> dict[BaseMode, list[ChainState]]:
    """Run the chains, and group them by where their bases were in the second half."""
    runs = chains.run(plan, length, until, keep_every=-(-length // 64))
    learnt = cast(LearnableFamily, compiled_family(chains.target.base)).learnt()
    bases = np.array([run.clusters[run.clusters[:, SIZE] == 0] for run in runs])[:, length // 2 :]
    points, volumes = coordinates(learnt, bases), np.log(bases[..., learnt.scales]).sum(axis=-1)
    traits = np.dstack([points, volumes])
    means, variances = traits.mean(axis=1), traits.var(axis=1)
    apart = ((means[:, None] - means) ** 2 > _APART**2 * (variances[:, None] + variances)).any(-1)
    groups: dict[int, list[int]] = {}
    for chain in range(len(runs)):
        leader = next((leader for leader in groups if not apart[leader, chain]), chain)
        groups.setdefault(leader, []).append(chain)
    labels = [run.labels[len(run.labels) // 2 :] for run in runs]
    modes = (BaseMode.of(np.concatenate(points[group]), labels[i]) for i, group in groups.items())
    members = ([chains.states[i] for i in group] for group in groups.values())
    return dict(zip(modes, members, strict=True))


def _weigh(
    members: dict[BaseMode, list[ChainState]],
    chains: Chains[ChainState],
    plan: Plan,
    efforts: list[tuple[int, bool]],
    trials: int,
    rng: np.random.Generator,
) -> Jumps | None:
    """Try jumps without taking them, and delete the modes that they show to be negligible."""
    most_clusters = int(2 * max(mode.n_clusters for mode in members)) + 50
    tried: list[Jumps] = []
    for stages, anchored in efforts:
        if tried and len(members) * (len(members) - 1) * stages > _MOST_STAGES:
            continue
        chances: dict[tuple[BaseMode, BaseMode], float] = {}
        for home, goal in permutations(list(members), 2):
            if home in members and goal in members:
                jumps = Jumps([home, goal], stages, anchored, most_clusters)
                log_ratios = _try(jumps, members[home], chains, plan, trials, rng)
                chances[home, goal] = np.exp(np.minimum(log_ratios, 0)).mean()
                if log_ratios.max() > _DECISIVE:
                    del members[home]
        if len(members) == 1:
            return None
        acceptance = min(
            max(chances[a, b] + chances[b, a] for b in members if b is not a) for a in members
        )
        tried.append(Jumps(list(members), stages, anchored, most_clusters, acceptance))
        if acceptance >= _GOOD_ACCEPTANCE:
            break
    current = [jumps for jumps in tried if len(jumps.modes) == len(members)]
    return max(current, key=lambda jumps: jumps.acceptance / jumps.every)


def _try(
    jumps: Jumps,
    states: list[ChainState],
    chains: Chains[ChainState],
    plan: Plan,
    trials: int,
    rng: np.random.Generator,
) -> Floats:
    """The log ratios of jumps from the first mode to the second, up to one that is decisive."""
    log_ratios = []
    for trial in range(trials):
        state = replace(states[trial % len(states)], rng=rng.spawn(1)[0])
        state = chains.advance(state, chains.target, plan, 4)[0]
        log_ratios.append(jumps.propose(state, chains.target, jumps.modes[1], rng)[1])
        if log_ratios[-1] > _DECISIVE:
            break
    return np.array(log_ratios)
