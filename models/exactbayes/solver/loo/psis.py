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
from ..integration import Integrated
from ..integrators.integral import REPLICATES
from .downdates.downdate import Downdate, NoFormulaError
from .downdates.local import LocalDowndate
from .given_outer import HELD_OUT, RowsGivenOuter
from .rows import ObservedRows
from .scores import RowScores
from .waiting import refit_cost, require_time

#: Above this Pareto shape, weights give no usable estimate (Vehtari et al. 2024).
GOOD_K = 0.7
#: Above this shape they have no variance, as for a Normal row whose leverage is over a half.
_FINITE_VARIANCE = 0.5
#: A share of p_loo. A Normal row's is at least −log(1 − leverage²) / 2, which is this at 0.63.
_INFLUENTIAL = 0.25
#: The first draws, and how many times as many are made for rows that need more.
DRAWS, _MORE = 340 * REPLICATES, 4
#: In nats: the largest error that a row may keep, which is four standard errors.
TOLERANCE = 0.1
#: The most log densities that are held at once.
_MOST_NUMBERS = 2e7
#: The draws at which the quadrature over an effect is tested.
_TELLING = 64
#: Log weights within this of each other have no tail to fit, only the noise of a quadrature.
_TIED = 1e-5
#: Operations to smooth one weight, as measured.
_SMOOTHING_COST = 150


def by_psis(
    solved: Integrated, summaries: Summaries, rows: ObservedRows, rng: np.random.Generator
) -> RowScores:
    density, scores = solved.density, RowScores.unknown(rows.logp.size)
    draws = posterior_draws(density, summaries, DRAWS, rng)

    def attempt(at: Array, downdates: list[Downdate], sets: Iterable[Values]) -> Array:
        logs, errors = _log_weights(density, rows, at, downdates, sets)
        scores.replace(at, _smoothed(density, logs, errors))
        return logs

    for at in _in_lots(np.arange(rows.logp.size), DRAWS):
        scores.fitted[at] = special.logsumexp(-attempt(at, [], [draws]), axis=1) - np.log(DRAWS)
    # By luck, a row's heavy tail may not show in its draws. Its influence is steadier.
    is_influential = scores.fitted - scores.held_out > _INFLUENTIAL
    for at in _in_lots(np.flatnonzero(_is_noisy(scores) | is_influential), DRAWS):
        if downdates := _own_effect(solved, rows, at, draws, DRAWS):
            attempt(at, downdates, [draws])
    for at in _in_lots(np.flatnonzero(_is_noisy(scores)), _MORE * DRAWS):
        more = (posterior_draws(density, summaries, DRAWS, rng) for _ in range(_MORE))
        attempt(at, _own_effect(solved, rows, at, draws, _MORE * DRAWS), more)
    scores.bound[is_influential & (scores.pareto_k > _FINITE_VARIANCE)] = np.inf
    return scores


def _is_noisy(scores: RowScores) -> Array:
    """If any row must be tried again, those that only just pass go with it."""
    errors = scores.errors
    return (errors > TOLERANCE / 2) & (errors.max() > TOLERANCE)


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


def _own_effect(
    solved: Integrated, rows: ObservedRows, at: Array, draws: Values, count: int
) -> list[Downdate]:
    """For the largest variable with independent elements, if that is quicker than refitting."""
    for variable in sorted(solved.density.graph.variables, key=lambda v: -v.unknown.size):
        if variable.unknown in rows.logp.unknowns and variable.unknown.size > 1:
            with suppress(NoFormulaError, TooDenseError):
                found = LocalDowndate(solved.density, variable, rows, at, [HELD_OUT])
                if found.depth and count * found.cost < len(at) * refit_cost(solved):
                    require_time(count * found.cost, f"integrate over {variable.name} at each draw")
                    found.refine(at_points(draws, slice(_TELLING)), np.full(_TELLING, 1 / _TELLING))
                    return [found]
    return []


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


def _smoothed(density: Collapsed, log_weights: Array, errors: Array) -> RowScores:
    scores = RowScores.unknown(len(log_weights))
    for row, logs in enumerate(log_weights):
        if not np.isfinite(logs).all():
            continue
        if np.ptp(logs) < _TIED:
            scores.held_out[row], scores.bound[row] = -logs[0], np.ptp(logs)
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
