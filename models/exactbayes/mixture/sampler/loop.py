"""The sweep, and the compiled loop that repeats it and records draws."""

from typing import NamedTuple

import numpy as np

from ..._compile import compiled, subroutine
from ..._types import Floats, Ints
from ..kernels.interface import Kernel
from .gibbs import gibbs_sweep
from .split_merge import split_or_merge
from .state import CLUSTERS, EMPTY, SLOTS, Chain, copy_cluster, occupied, recount
from .uncollapsed import Latent, update_latent

#: Positions in ``Record.progress``: draws made, rows of ``clusters`` filled, most clusters seen.
DRAWS, FILLED, MOST_CLUSTERS = range(3)

_SWEEPS_BETWEEN_RECOUNTS = 32


class Plan(NamedTuple):
    #: Sweeps to a draw.
    thin: int
    #: Split-merge proposals to a sweep.
    proposals: int
    #: Run each sweep's moves on the partition in reverse, which gives the adjoint kernel.
    backwards: bool = False


class Record(NamedTuple):
    #: For each draw in turn, the size and state of the empty cluster and then of each other one.
    clusters: Floats
    n_clusters: Ints
    #: Every ``keep_every``-th draw also leaves its labels, and each log p(row | all else).
    keep_every: int
    labels: Ints
    held_out: Floats
    progress: Ints
    #: Set from another thread to end the run.
    stop: Ints


@subroutine
def sweep(
    kernel: Kernel,
    chain: Chain,
    latent: Latent,
    plan: Plan,
    held_out: Floats,
    stop: Ints,
    rng: np.random.Generator,
) -> None:
    """Each move leaves the posterior exactly invariant."""
    turn_of_gibbs = plan.proposals if plan.backwards else 0
    for turn in range(plan.proposals + 1):
        if stop[0]:
            return
        if turn == turn_of_gibbs:
            gibbs_sweep(kernel, chain, plan.backwards, held_out, stop, rng)
        else:
            split_or_merge(kernel, chain, rng)
    if (len(latent.lower) > 0 or len(latent.floor) > 0) and not stop[0]:
        update_latent(kernel, chain, latent, rng)


@compiled
def advance(
    kernel: Kernel,
    chain: Chain,
    latent: Latent,
    plan: Plan,
    record: Record,
    rng: np.random.Generator,
) -> None:
    """Go on from the chain's labels until the record is complete, out of room, or stopped."""
    progress, sweeps = record.progress, 0
    recount(kernel, chain)
    most_rows = len(chain.seating.log_open)
    while progress[DRAWS] < len(record.n_clusters):
        if progress[FILLED] + most_rows > len(record.clusters) or record.stop[0]:
            return
        kept, skipped = divmod(progress[DRAWS], record.keep_every)
        keeping = skipped == 0 and kept < len(record.labels)
        for left in range(plan.thin, 0, -1):
            wanted = len(chain.labels) if keeping and left == 1 else 0
            held_out = record.held_out[kept if keeping else 0, :wanted]
            sweep(kernel, chain, latent, plan, held_out, record.stop, rng)
            if record.stop[0]:
                return
            sweeps += 1
            n_clusters = chain.counts[CLUSTERS]
            progress[MOST_CLUSTERS] = max(progress[MOST_CLUSTERS], n_clusters)
            if chain.counts[SLOTS] > 2 * n_clusters + 4 or sweeps % _SWEEPS_BETWEEN_RECOUNTS == 0:
                recount(kernel, chain)
        _note(chain, record, kept if keeping else -1)


@subroutine
def _note(chain: Chain, record: Record, kept: int) -> None:
    progress, slots = record.progress, occupied(chain)
    copy_cluster(record.clusters[progress[FILLED]], chain.clusters[EMPTY])
    for rank in range(len(slots)):
        copy_cluster(record.clusters[progress[FILLED] + 1 + rank], chain.clusters[slots[rank]])
        chain.weights[slots[rank], 0] = rank
    if kept >= 0:
        for i in range(len(chain.labels)):
            record.labels[kept, i] = chain.weights[chain.labels[i], 0]
    record.n_clusters[progress[DRAWS]] = len(slots)
    progress[FILLED] += len(slots) + 1
    progress[DRAWS] += 1
