"""Rejection sampling (von Neumann 1951), with a bound that is found from the proposals."""

from collections.abc import Callable
from typing import Any

import numpy as np

#: The most proposals in a round, and a margin on the number that is expected to suffice.
_MOST_PROPOSED, _MARGIN = 10**6, 1.2
#: So many proposals show the bound to a few parts in a thousand of the mass.
_FEWEST_PROPOSED = 2000
#: The share of the mass that may lie above the bound, unless the density is itself less exact.
LEFT_OUT = 1e-4


def rejection_draws(
    propose: Callable[[int], list[Any]],
    count: int,
    rng: np.random.Generator,
    left_out: float = LEFT_OUT,
) -> list[Any]:
    """``propose(n)`` gives arrays with a row for each proposal, and last their log weights."""
    parts, wanted = [], max(3 * count // 2, _FEWEST_PROPOSED)
    while True:
        parts.append((*propose(wanted), rng.random(wanted)))
        *columns, logs, uniforms = map(np.concatenate, zip(*parts, strict=True))
        weights = np.exp(logs - logs.max())
        kept = np.flatnonzero(uniforms * rejection_bound(weights, left_out) < weights)[:count]
        if len(kept) == count:
            return [column[kept] for column in columns]
        wanted = min(int(len(logs) * (_MARGIN * count / len(kept) - 1)) + 1, _MOST_PROPOSED)


def rejection_bound(weights: Any, left_out: float) -> float:
    """The least of some weights above which no more than a share of their total lies."""
    ranked = np.sort(weights)[::-1]
    excess = ranked.cumsum() - ranked * np.arange(1, len(ranked) + 1)
    return float(ranked[excess <= left_out * ranked.sum()][-1])
