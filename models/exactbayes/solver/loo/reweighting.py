"""Leave-one-out on the integral's own points, with the blocks integrated out.

    1 / p(row | the other rows) = E[1 / p(row | the other rows, outer) | all the rows]

(Gelfand 1996). So new weights turn the solution's rule into one for the posterior without a row.
That posterior may lie where the rule is coarse, or beyond its end, and each row's error shows it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from ..._numerics.chunks import chunks
from ...graph.node import Array
from ..collapsed import Collapsed, PointBatch
from ..integration import Integrated, spread_out
from ..integrators.integral import Integral, Method
from .given_outer import RowsGivenOuter
from .scores import RowScores

#: The points at which the blocks' own quadratures are tested.
_TELLING = 64
#: What lies beyond the end of a rule is taken to be so many times the mass at that end.
_BEYOND_EDGE = 10
#: Where a row's weight cannot be computed, it is taken to be so many times its mean. Arbitrary.
_UNSEEN_WEIGHT = 1e3
#: Replicates cannot measure the error of a sample in which one point has this share of the weight.
_DOMINANT = 0.01


def reweighting_cost(solved: Integrated, given: RowsGivenOuter) -> float:
    density = solved.density
    return len(solved.integral.points) * (density.cost + len(density.states) * given.cost)


def by_reweighting(
    solved: Integrated, given: RowsGivenOuter, rng: np.random.Generator
) -> RowScores:
    density, integral, nodes = solved.density, solved.integral, solved.nodes
    at, weights = spread_out(nodes.weights, _TELLING, rng)
    for downdate in given.downdates:
        downdate.refine(density.outer(nodes.points[at], nodes.states[at]), weights)
    sums = np.array([_of_replicate(integral, given, k) for k in range(integral.replicates)])
    mass, inverse, fitted, doubtful, unseen, _ = special.logsumexp(sums, axis=0)
    scores = RowScores.unknown(len(mass))
    scores.held_out[:], scores.fitted[:] = mass - inverse, fitted - mass
    scores.bound[:] = np.exp(doubtful - inverse) + _UNSEEN_WEIGHT * np.exp(unseen - mass)
    deviations = sums[:, 0] - sums[:, 1] - scores.held_out
    if integral.method is Method.SOBOL:
        scores.deviations[:] = deviations
        scores.bound[np.exp(sums[:, -1].max(axis=0) - inverse) > _DOMINANT] = np.inf
    else:
        scores.bound[:] += 2 * integral.method.error(deviations)
    return scores


def _of_replicate(integral: Integral, given: RowsGivenOuter, replicate: int) -> Array:
    """The results of ``_of_batch``, for all its points and states."""
    density, total = integral.density, np.array(-np.inf)
    for points, states, log_weights, is_edge in _with_states(integral, replicate):
        of_batch = partial(_of_batch, density, given, log_weights, is_edge)
        for sums in density.over_batches(of_batch, points, states, width=given.width):
            total = np.broadcast_to(total, sums.shape)
            total = np.vstack([np.logaddexp(total[:-1], sums[:-1]), np.fmax(total[-1], sums[-1])])
    return total


def _with_states(integral: Integral, replicate: int) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Points, states, their log weights, and whether each ends a tail.

    The solution's own nodes leave out unlikely states, which may be likely without some row.
    """
    density, space, states = integral.density, integral.density.space, integral.density.states
    is_last = ~space.holds(np.fmax(states - 1, space.lower), np.fmin(states + 1, space.upper))
    own = np.flatnonzero(integral.replicate == replicate)
    for at in (own[some] for some in chunks(len(own), len(states))):
        logs = integral.log_weights[at, None]
        if len(states) > 1:
            logs = logs + special.log_softmax(density.by_state(integral.points[at]), axis=1)
        i, j = np.nonzero(np.isfinite(logs))
        yield integral.points[at[i]], states[j], logs[i, j], integral.is_edge[at[i]] | is_last[j]


def _of_batch(
    density: Collapsed, given: RowsGivenOuter, log_weights: Array, is_edge: Array, batch: PointBatch
) -> Array:
    """For each row, the logs of five sums over the points, and of the second's largest term.

    They are of the weights: alone, over the row's density, times it, over it and times the doubt
    in that, and where it could not be computed.
    """
    (logs, errors), weights = given(batch), log_weights[batch.rows]
    density.report(batch.count * given.cost)
    is_known = logs < np.inf
    terms = np.where(is_known, logs + weights[:, None], -np.inf)
    tops = terms.max(axis=1)
    shares = np.exp(terms - np.nan_to_num(tops)[:, None])
    # Far out in a tail an error may be enormous. It counts for no more than its point's own share.
    doubts = np.fmin(errors[0], 1) + _BEYOND_EDGE * is_edge[batch.rows, None]
    inverse, fitted = tops + np.log(shares.sum(axis=1))
    doubtful = tops[0] + np.log((shares[0] * doubts).sum(axis=0))
    unseen = weights.max() + np.log(np.exp(weights - weights.max()) @ ~is_known[0])
    mass = np.full(len(inverse), special.logsumexp(weights))
    return np.array([mass, inverse, fitted, doubtful, unseen, tops[0]])
