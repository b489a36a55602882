"""Finds rows without which the posterior has mass where the solution has none.

Weights can only move mass about. They look perfect, and are wrong, if a row sets a wall of the
support, as the largest value of a Uniform sample does, or if it alone rules out another mode.
"""

import numpy as np

from ..._numerics.chunks import chunks
from ...graph.node import Array, Program, at_points, by_point
from ..answers.summaries import Summaries
from ..blocks.block import Block
from ..collapsed import Collapsed
from ..integration import Integrated
from ..modes.newton import climb, evaluations
from ..modes.prior import PriorCover
from .given_outer import RowsGivenOuter
from .psis import posterior_draws
from .rows import ObservedRows

#: Rays from posterior draws, their length in sds, and the halvings that find a wall on one.
_RAYS, _REACH, _HALVINGS = 1024, 6, 24
#: Climbs start from so many of the prior's draws, and from mirror images of the weightiest point.
_PRIOR_DRAWS = 12
#: Operations to spend on them, and the fewest that are made.
_CLIMBING, _FEWEST_CLIMBS = 1e9, 3
#: A peak that is so far below that point, in log density, may have no points around it.
_LEFT_OUT = 12
#: Such a peak is taken to be up to so many times as wide as the one there. Arbitrary.
_WIDER = 100


def at_walls(
    density: Collapsed,
    summaries: Summaries,
    rows: ObservedRows,
    integrated: list[Block],
    rng: np.random.Generator,
) -> Array:
    """Whether each row is the only one to become impossible, on some ray from a draw.

    A block that is ``integrated`` anew without the row needs no ray, unless its own prior has a
    wall, through which the row can bound an outer unknown.
    """
    program, found = Program([rows.logp]), np.zeros(rows.logp.size, bool)
    factors = density.graph.factors
    walled = [
        x.unknowns for name, x in factors.items() if name != rows.name and not x.bounds.finite
    ]
    held = [
        block.unknowns
        for block in integrated
        if not any(each & block.unknowns and each & block.parents for each in walled)
    ]
    moved = sorted(rows.logp.unknowns.difference(*held), key=lambda u: u.serial)
    if rows.logp.bounds.finite or not moved:
        return found
    draws = posterior_draws(density, summaries, _RAYS, rng)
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

    for at in (np.arange(_RAYS)[some] for some in chunks(_RAYS, program.width)):
        at = at[is_impossible(at, np.ones(len(at))).any(axis=1)]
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
    if not density.dimension or density.is_log_concave:
        return np.zeros(len(held_out))
    best = nodes.points[nodes.weights.argmax()]
    signs = np.vstack([1 - 2 * np.eye(len(best)), -np.ones(len(best))])
    starts = np.vstack([best * signs, PriorCover(density, rng).draws[:_PRIOR_DRAWS, : len(best)]])
    count = max(int(_CLIMBING / density.cost / evaluations(len(best))), _FEWEST_CLIMBS)
    peaks, logps, _ = climb(density, starts[np.argsort(-density(starts))[:count]])
    top, masses = density(best), np.zeros(len(held_out))
    peaks = peaks[np.isfinite(logps) & (logps < top - _LEFT_OUT)]
    logs = density.by_state(peaks) - top
    for batch in density.batches(peaks, density.states[logs.argmax(axis=1)], width=given.width):
        shares = given(batch).logs[0] + logs.max(axis=1)[batch.rows, None] + held_out
        masses = np.fmax(masses, _WIDER * np.exp(np.fmax.reduce(shares, axis=0)))
    return masses
