"""Finds rows without which the posterior has mass where the solution has none.

Weights can only move mass about. They look perfect, and are wrong, if a row sets a wall of the
support, as the largest value of a Uniform sample does, or if it alone rules out another mode.
"""

import numpy as np

from ..._numerics.chunks import chunks
from ...graph.node import Array, Node, Program, Values, at_points, by_point
from ..integration import Integrated
from ..modes.newton import climb
from ..modes.prior import PriorCover
from .given_outer import RowsGivenOuter
from .rows import ObservedRows

#: Rays from posterior draws, their length in sds, and the halvings that find a wall on one.
RAYS, _REACH, _HALVINGS = 1024, 6, 24
#: Climbs from the prior's draws, beside those from the mirror images of the highest point.
_CLIMBS = 12
#: A peak that is so far below the highest, in log density, may have no points around it.
_LEFT_OUT = 12
#: Such a peak is taken to be up to so many times as wide as the highest. Arbitrary.
_WIDER = 100


def at_walls(
    rows: ObservedRows, draws: Values, moved: list[Node], rng: np.random.Generator
) -> Array:
    """Whether each row is the only one to become impossible, on some ray from a draw."""
    program, found = Program([rows.logp]), np.zeros(rows.logp.size, bool)
    steps = {}
    for u in moved:
        # A count that has one likely value must move too.
        spread = draws[u] - rng.permutation(draws[u])
        steps[u] = _REACH * (spread + (0 if u.is_float else rng.normal(size=spread.shape)))

    def is_impossible(at: Array, share: Array) -> Array:
        values = at_points(draws, at)
        for u, step in steps.items():
            x = values[u] + share.reshape(-1, *[1] * (step.ndim - 1)) * step[at]
            values[u] = x if u.is_float else np.clip(x.round(), *u.bounds).astype(int)
        return ~(by_point(program(values)[0], len(at)) > -np.inf)

    for at in (np.arange(RAYS)[some] for some in chunks(RAYS, program.width)):
        at = at[is_impossible(at, np.ones(len(at))).any(axis=1)]  # noqa: PLW2901
        if not len(at):
            continue
        beyond = np.ones(len(at))
        for halving in range(1, _HALVINGS):
            nearer = beyond - 0.5**halving
            beyond = np.where(is_impossible(at, nearer).any(axis=1), nearer, beyond)
        failed = is_impossible(at, beyond)
        found |= failed[failed @ rows.counts == 1].any(axis=0)
    return found


def in_other_modes(
    solved: Integrated, given: RowsGivenOuter, held_out: Array, rng: np.random.Generator
) -> Array:
    """Roughly the mass that each row's absence gives to peaks which are negligible with it."""
    density, nodes = solved.density, solved.nodes
    best = nodes.points[nodes.weights.argmax()]
    signs = np.vstack([1 - 2 * np.eye(len(best)), np.ones(len(best)), -np.ones(len(best))])
    starts = np.vstack([best * signs, PriorCover(density, rng).draws[:_CLIMBS, : len(best)]])
    peaks, logps, _ = climb(density, starts)
    top, masses = logps.max(), np.zeros(len(held_out))
    peaks = peaks[np.isfinite(logps) & (logps < top - _LEFT_OUT)]
    logs = density.by_state(peaks) - top
    for batch in density.batches(peaks, density.states[logs.argmax(axis=1)], width=given.width):
        shares = given(batch).logs[0] + logs.max(axis=1)[batch.rows, None] + held_out
        masses = np.fmax(masses, _WIDER * np.exp(np.fmax.reduce(shares, axis=0)))
    return masses
