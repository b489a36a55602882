"""Leave-one-out by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017).

It uses the solution's independent draws. Weights fail for a row that has an effect of its own, so
for such rows that effect is integrated out at each draw (Li et al. 2016). Rows that are still
noisy get more draws.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from ..._numerics.chunks import IN_CACHE, chunks
from ...graph.dependence import TooDenseError
from ...graph.node import Array, Values, at_points
from ...graph.operations.arrays import selected
from ..answers.summaries import Summaries
from ..collapsed import Collapsed, PointBatch
from ..integrators.integral import REPLICATES
from .given_outer import HELD_OUT, Downdate, LocalDowndate, NoFormulaError, RowsGivenOuter
from .rows import ObservedRows
from .scores import RowScores

#: Above this Pareto shape, weights give no usable estimate (Vehtari et al. 2024).
GOOD_K = 0.7
#: The first draws, and how many times as many are made for rows that need more.
DRAWS, _MORE = 340 * REPLICATES, 4
#: In nats: a row with a larger error is tried again.
_AIM = 0.05
#: The most log densities that are held at once.
_MOST_NUMBERS = 2e7
#: An effect is integrated out if no more rows than this need it, in any one element.
_DEEPEST = 8
#: The draws at which the quadrature over that effect is tested.
_TELLING = 64
#: Log weights that differ by less than this are equal, and have no tail to fit.
_TIED = 1e-9
#: Operations to smooth one weight, as measured.
_SMOOTHING_COST = 150


def by_psis(
    density: Collapsed, summaries: Summaries, rows: ObservedRows, rng: np.random.Generator
) -> RowScores:
    size, draws = rows.logp.size, posterior_draws(density, summaries, DRAWS, rng)
    scores = RowScores.unknown(size)
    for at in _in_lots(np.arange(size), DRAWS):
        logs = _log_weights(density, rows, at, [], [draws])[0]
        scores.fitted[at] = special.logsumexp(-logs, axis=1) - np.log(DRAWS)
        scores.improve(at, _smoothed(density, logs))
    for at in _in_lots(np.flatnonzero(scores.errors > _AIM), DRAWS):
        if downdate := _own_effect(density, rows, at):
            downdate.refine(at_points(draws, slice(_TELLING)), np.full(_TELLING, 1 / _TELLING))
            scores.improve(
                at, _smoothed(density, *_log_weights(density, rows, at, [downdate], [draws]))
            )
    for at in _in_lots(np.flatnonzero(scores.errors > _AIM), _MORE * DRAWS):
        more = (posterior_draws(density, summaries, DRAWS, rng) for _ in range(_MORE))
        scores.improve(at, _smoothed(density, *_log_weights(density, rows, at, [], more)))
    return scores


def posterior_draws(
    density: Collapsed, summaries: Summaries, count: int, rng: np.random.Generator
) -> Values:
    """Of all the unknowns that a row can depend on."""
    left_out = {u for block in density.predicted for u in block.unknowns}
    unknowns = [v.unknown for v in density.graph.variables if v.unknown not in left_out]
    drawn = summaries.independent_draws(unknowns, count, rng)
    return {u: x.reshape(count, 1, *u.shape) for u, x in zip(unknowns, drawn, strict=True)}


def _in_lots(distinct: Array, draws: int) -> list[Array]:
    return [distinct[at] for at in chunks(len(distinct), draws, _MOST_NUMBERS)]


def _own_effect(density: Collapsed, rows: ObservedRows, at: Array) -> Downdate | None:
    """For the largest variable that has independent elements, each in a few of the rows."""
    for variable in sorted(density.graph.variables, key=lambda v: -v.unknown.size):
        if variable.unknown in rows.logp.unknowns and variable.unknown.size > 1:
            with suppress(NoFormulaError, TooDenseError):
                found = LocalDowndate(density, variable, rows, at, [HELD_OUT])
                if 0 < found.depth <= _DEEPEST:
                    return found
    return None


def _log_weights(
    density: Collapsed,
    rows: ObservedRows,
    at: Array,
    downdates: list[Downdate],
    draws: Iterable[Values],
) -> tuple[Array, Array]:
    """(rows, draws), from sets of ``DRAWS``. Beside them is each row's error of quadrature."""
    given = RowsGivenOuter(selected(rows.logp, at), [HELD_OUT], downdates)
    logs, errors = [], np.zeros(len(at))
    for values in draws:
        for some in chunks(DRAWS, given.width, 4 * IN_CACHE):
            count = some.stop - some.start
            gains = given(PointBatch(some, count, at_points(values, some), {}))
            logs.append(gains.logs[0].T)
            errors = np.maximum(errors, gains.errors[0].max(axis=0))
            density.report(count * given.cost)
    return np.hstack(logs), errors


def _smoothed(density: Collapsed, log_weights: Array, errors: Array | float = 0) -> RowScores:
    scores = RowScores.unknown(len(log_weights))
    for row, logs in enumerate(log_weights):
        if not np.isfinite(logs).all():
            continue
        if np.ptp(logs) < _TIED:
            scores.held_out[row], scores.bound[row] = -logs[0], 0
            continue
        try:
            smoothed, k = array_stats.psislw(-logs)
        except ValueError:  # The largest are all equal, which says nothing of what lies beyond.
            continue
        scores.held_out[row], scores.pareto_k[row] = special.logsumexp(smoothed - logs), k
        scores.bound[row] = 0 if k <= GOOD_K else np.inf
        scores.deviations[:, row] = 1 - REPLICATES * np.exp(smoothed).reshape(REPLICATES, -1).sum(1)
        density.report(_SMOOTHING_COST * len(logs))
    scores.bound[:] += errors
    return scores
