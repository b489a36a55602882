"""The passes along a chain, compiled once for every model. ``chain.py`` describes the arrays."""

import math

from ..._core.types import Floats, Ints
from ..._numerics.compile import compiled_lean

#: A running product stays between this and its inverse, so that few logarithms are taken.
_LARGE = 1e50


@compiled_lean
def sum_out(
    own: Floats,
    pair: Floats,
    order: Ints,
    parents: Ints,
    links: Ints,
    chances: Floats,
    path: Ints,
    log_chance: Floats,
    room: Floats,
) -> None:
    """Fill ``chances``, a likely ``path`` and the log of its chance, at each point.

    What the elements beyond one say of its state is held as factor × exp(log), with each state's
    own log. One scale for all states would lose a state that is far behind, and where transitions
    are forbidden that may later be the only one left. A NaN counts as impossible.
    """
    states, size = own.shape[1], own.shape[2]
    for p in range(own.shape[0]):
        is_infinite = False
        for t in range(size):
            for k in range(states):
                room[0, t, k], room[1, t, k] = own[p, k, t], 1.0
        for i in range(size):
            t = order[size - 1 - i]
            parent, link, level = parents[t], links[t], -math.inf
            for k in range(states):
                level = room[0, t, k] if room[0, t, k] > level else level
            for j in range(states if parent >= 0 else 1):
                top, total = -math.inf, 0.0
                for k in range(states):
                    log = room[0, t, k] - level + (pair[p, j, k, link] if parent >= 0 else 0.0)
                    chances[p, t, j, k] = log
                    top = log if log > top else top
                is_infinite |= level == math.inf or top == math.inf
                for k in range(states):
                    gap = chances[p, t, j, k] - top
                    # Where no state is possible, all get the same chance, which is never used.
                    share = 1.0 if gap == 0 or top == -math.inf else math.exp(gap)
                    share = share * room[1, t, k] if share > 0 else 0.0
                    chances[p, t, j, k] = share
                    total += share
                for k in range(states):
                    chances[p, t, j, k] /= total
                if parent >= 0:
                    total *= room[1, parent, j]
                    if total > _LARGE:
                        top, total = top + math.log(total), 1.0
                    room[0, parent, j] += top
                    room[1, parent, j] = total
        log, product = 0.0, 1.0
        for i in range(size):
            t, best = order[i], 0
            j = path[p, parents[t]] if parents[t] >= 0 else 0
            for k in range(states):
                best = k if chances[p, t, j, k] > chances[p, t, j, best] else best
            path[p, t] = best
            product *= chances[p, t, j, best]
            if product < 1 / _LARGE:
                log, product = log + math.log(product), 1.0
        log_chance[p] = math.nan if is_infinite else log + math.log(product)


@compiled_lean
def pass_on(chances: Floats, order: Ints, parents: Ints, marginals: Floats) -> None:
    """Add to ``marginals``, which start at zero, each element's chance of each state."""
    states = chances.shape[3]
    for p in range(chances.shape[0]):
        for i in range(order.shape[0]):
            t = order[i]
            for j in range(states if parents[t] >= 0 else 1):
                weight = marginals[p, parents[t], j] if parents[t] >= 0 else 1.0
                for k in range(states):
                    marginals[p, t, k] += weight * chances[p, t, j, k]


@compiled_lean
def draw_paths(
    chances: Floats, order: Ints, parents: Ints, uniforms: Floats, paths: Ints, logs: Floats
) -> None:
    """Fill ``paths`` from the uniforms, and ``logs`` with the logs of their chances."""
    for p in range(uniforms.shape[0]):
        for draw in range(uniforms.shape[1]):
            log, product = 0.0, 1.0
            for i in range(order.shape[0]):
                t, state = order[i], 0
                j = paths[p, draw, parents[t]] if parents[t] >= 0 else 0
                left = uniforms[p, draw, t]
                for k in range(chances.shape[3]):
                    # Rounding must not lead to a state that is impossible.
                    if left >= 0 and chances[p, t, j, k] > 0:
                        state = k
                    left -= chances[p, t, j, k]
                paths[p, draw, t] = state
                product *= chances[p, t, j, state]
                if product < 1 / _LARGE:
                    log, product = log + math.log(product), 1.0
            logs[p, draw] = log + math.log(product)
