"""Leave-one-out by importance sampling, on the collapsed p(row | the other rows and their labels).

Weights from p(row | G) are far too hopeful at outliers. The collapsed ones are tame, since a row
can always open a cluster of its own, and they are often tied. So they are used without smoothing.

The sampler records that density as it goes. A wide interval's probability is worked out afterwards.
"""

from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO
from scipy import special

from ..._core.types import Floats
from ..._core.warnings import ConvergenceWarning, warn
from ..._numerics.chunks import chunks
from ...families.contract import family_of
from ..distributions.terms import MixtureTerms
from ..draws import Draws
from ..driver import MarkovKernel, Sampling, resumed
from ..kernels.chains import Workers
from .components import without_each
from .points import Points

_FEWEST_DRAWS = 40
#: Bounded weights can look heavy-tailed, so a high Pareto k counts only with this much noise too.
_MOST_ERROR = 0.1
#: Wide intervals are scored at as many states as keep cells × clusters × states near this, within
#: bounds.
_WORK, _MOST_STATES = 1_000_000, 400
#: Those states lie so many draws apart.
_SPACING = 2
#: A term's weight sets how finely it is split. A row's own cluster is given this one.
_LOG_OWN_WEIGHT = np.log(0.25)


def held_out_intervals(
    kernel: MarkovKernel[Any, Any, Any], made: Draws, sampling: Sampling, points: Points
) -> Floats:
    """As ``Draws.held_out``, but the probability of each row's cells, not its latent density.

    Taking a row out of its cluster needs its latent values, which a fit does not keep. So the
    chains are run a little further.
    """
    chains, plan, rng = resumed(kernel, made, sampling, Workers.of(None, None), lambda _: None)
    n, plan = made.n_rows, plan._replace(thin=_SPACING * plan.thin)
    work = int(points.intervals.point.size * made.n_clusters.mean())
    steps = -(-np.clip(_WORK // work, _FEWEST_DRAWS, _MOST_STATES) // len(chains.states))
    runs, values = [], []
    for _ in range(steps):
        runs += chains.run(plan, 1, 1.0, keep_every=1)
        values += [state.rows for state in chains.states]
    draws, logs = kernel.draws(runs, 1, rng), np.empty((n, len(runs)))
    components = draws.components(np.arange(len(runs)))
    width, every = family_of(made.base).width, np.arange(len(draws.sizes))
    usual = np.maximum(components.log_weights + np.log(len(runs)), -np.log(n))
    for part in chunks(n, len(runs) * width**2):
        rows = np.arange(n)[part]
        own, known, data = draws.own_clusters(rows), points.intervals[rows], points.data[rows]
        blocks = family_of(draws.clusters).predictive_blocks(data[:, None].row_data)
        scores = MixtureTerms(usual[None], blocks).log_density(known, every) - usual

        latent = (
            np.array([each[rows] for each in values]).swapaxes(0, 1).reshape(-1, values[0].shape[1])
        )
        positions = np.nonzero(own)[1]
        bases = draws.starts[np.searchsorted(draws.starts, positions) - 1]
        others = family_of(without_each(components, positions, bases, latent))
        row_data = {name: each.repeat(len(runs)) for name, each in data.row_data.items()}
        terms = MixtureTerms(
            np.full((1, len(latent)), _LOG_OWN_WEIGHT), others.predictive_blocks(row_data)
        )
        terms = terms.mapped(lambda a: a.reshape(-1, len(runs), *a.shape[2:]))
        scores[own] = terms.log_density(known, every[: len(runs)]).ravel() - _LOG_OWN_WEIGHT
        logs[rows] = np.logaddexp.reduceat(
            scores + draws.log_weights_without(rows), draws.starts, 1
        )
    return logs.T[None]


def leave_one_out(held_out: Floats, log_jacobian: Floats, obs: Any) -> ELPDDataLOO:
    """From log densities with the shape (chain, draw, row)."""
    by_row = held_out.reshape(-1, held_out.shape[-1]).T
    n, n_draws = by_row.shape
    if n_draws < _FEWEST_DRAWS:
        raise ValueError(
            f"loo needs at least {_FEWEST_DRAWS} draws with labels, and this fit has {n_draws}. "
            "Fit again with more draws, and with keep_labels=True if there are many rows."
        )
    elpd, within, error, pareto_k = np.transpose([_of_row(logs.astype(float)) for logs in by_row])
    good_k = min(1 - 1 / np.log10(n_draws), 0.7)
    if doubtful := int(np.sum((pareto_k > good_k) & (error > _MOST_ERROR))):
        warn(
            f"For {doubtful} of the {n} rows, the leave-one-out estimate is unreliable, because a "
            f"few draws dominate it (Pareto k above {good_k:.2f}). Fit again with more draws, or "
            "use compare_densities.",
            ConvergenceWarning,
        )
    pointwise = xr.DataArray(elpd + log_jacobian, {"obs": obs}, ["obs"])
    return ELPDDataLOO(
        elpd=float(pointwise.sum()),
        se=float(np.sqrt(n * pointwise.var())),
        p=float(np.sum(within - elpd)),
        n_samples=n_draws,
        n_data_points=n,
        scale="log",
        warning=bool(doubtful),
        good_k=good_k,
        elpd_i=pointwise,
        pareto_k=pointwise.copy(data=pareto_k),
    )


def _of_row(logs: Floats) -> tuple[float, float, float, float]:
    """The log of the harmonic mean and of the mean, the first's error, and its Pareto k."""
    weights = np.exp(logs.min() - logs)
    elpd = logs.min() - np.log(weights.mean())
    error = weights.std() / weights.mean() / np.sqrt(len(logs))
    return elpd, special.logsumexp(logs) - np.log(len(logs)), error, _pareto_k(weights)


def _pareto_k(weights: Floats) -> float:
    """NaN where the largest weights have many ties: they have no tail to fit."""
    tail = np.sort(weights)[-int(min(0.2 * len(weights), 3 * np.sqrt(len(weights)))) - 1 :]
    if np.unique(tail, return_counts=True)[1].max() > 1 + 0.1 * len(tail):
        return np.nan
    return float(array_stats.pareto_khat(weights[None], r_eff=1, tail="right"))
