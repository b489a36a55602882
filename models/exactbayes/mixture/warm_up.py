"""Warm-up, which also settles how many sweeps go into a draw. Nothing adapts after it.

Work is counted in rows and clusters, never in seconds, so that a seed always gives the same draws.
"""

from typing import Any

import numpy as np

from .chains import Chains
from .diagnostics import effective_draws
from .draws import entropies
from .kernels import kernel_for
from .kernels.interface import SIZE
from .sampler.loop import Plan
from .sampler.runner import Run

#: The share of the progress bar that warm-up takes.
SHARE = 0.25

#: Large data are met a little at a time: clusters are found while sweeps are cheap.
_FIRST_ROWS = 1000
_GROWTH = 4
#: What one chain may spend on a thousand draws, in visits to a row among a few narrow clusters.
_VISITS = 12_000_000
_MOST_THIN = 200
#: Warm-up ends with a run this many times as long as the chains' memory.
_MEMORIES = 30


def warm_up(chains: Chains, tune: int | None, rng: np.random.Generator) -> Plan:
    """Returns the plan for sampling, in which a draw is worth about 0.4 independent ones."""
    problem = chains.problem
    n, plan = len(problem.rows), Plan(thin=1, proposals=8 if problem.base._width == 1 else 12)
    order, size = rng.permutation(n), n if n <= 2 * _FIRST_ROWS else _FIRST_ROWS
    chains.start(np.sort(order[:size]))
    while size < n:
        chains.run(plan, max(400_000 // size, 8), SHARE / 2 * size / n)
        size = min(n, _GROWTH * size)
        chains.grow(np.sort(order[:size]))

    runs = chains.run(plan, 8 if tune is None else min(tune, 8), SHARE / 2)
    clusters = max(run.most_clusters for run in runs)
    fields = kernel_for(problem.base, 0).n_fields
    affordable = _VISITS / (n * max(1, (1 + clusters / 8) * (30 + fields) / 200))
    most_thin = int(np.clip(affordable / 1000, 1, _MOST_THIN))
    if tune is None:
        length = int(np.clip(affordable / 8, 8, 400))
        while True:
            memory = _memory(chains.run(plan, length, SHARE * (1 - 0.5 / np.log2(length))))
            if length >= _MEMORIES * memory or 2 * length > min(affordable / 4, 60 * most_thin):
                break
            length *= 2
    else:
        memory = _memory(chains.run(plan, tune - 8, SHARE)) if tune > 8 else 1
    return plan._replace(thin=int(np.clip(np.ceil(memory / 2.5), 1, most_thin)))


def _memory(runs: list[Run]) -> float:
    """Sweeps to an effective draw, for the slowest quantity, in the last two thirds of the runs."""
    packed, n_clusters = np.concatenate([r.clusters for r in runs]), [r.n_clusters for r in runs]
    bases = packed[packed[:, SIZE] == 0]
    learnt = bases.T[np.ptp(bases, axis=0) > 0]
    # Of a learnt base, kappa comes first and a part of the scale last.
    quantities: list[Any] = [n_clusters, entropies(packed[:, SIZE]), *learnt[:2], *learnt[2:][-1:]]
    late = [np.reshape(each, (len(runs), -1))[:, len(n_clusters[0]) // 3 :] for each in quantities]
    return max(series.size / effective_draws(series) for series in late)
