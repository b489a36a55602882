"""The interval whose share of the draws is furthest from its share of the mass: a scan statistic.

Moments and three quantiles say nothing of what lies between them, such as a gap or a heap. So
the line is cut into cells of equal mass, and every run of neighbouring cells is screened. The worst
is judged like any other event, and its p-value is multiplied by the number screened (Bonferroni).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...._core.display import show_to_error
from ...._core.types import Floats
from .standard_errors import Gap

#: How the name of its row begins.
INTERVAL = "share in"
#: With fewer effective draws than this in a cell, even an empty one could be chance.
_DRAWS_A_CELL = 20
#: The intervals number half the square of the cells, so finer ones cost more than they show.
_FEWEST_CELLS, _MOST_CELLS = 4, 128
#: The largest relative step between numbers of six digits, which CmdStan has long written.
_STORED_STEP = 1e-5


def cell_edges(ess: float) -> Floats:
    """As shares of the mass."""
    cells = int(np.clip(ess / _DRAWS_A_CELL, _FEWEST_CELLS, _MOST_CELLS))
    return np.arange(1, cells) / cells


def between_rounded(draws: Floats, cuts: Floats) -> Floats:
    """The cuts, moved half way between two draws wherever rounding may be all that parts those.

    Rounding carries no draw across such a point, so it leaves the shares as they were.
    """
    ordered = np.sort(draws, axis=None)
    after = np.searchsorted(ordered, cuts, "right").clip(1, len(ordered) - 1)
    lower, upper = ordered[after - 1], ordered[after]
    is_step = (lower <= cuts) & (cuts < upper) & (upper - lower <= _STORED_STEP * np.abs(cuts))
    return np.where(is_step, (lower + upper) / 2, cuts)


def furthest_interval(
    draws: Floats, cuts: Floats, below: Floats, judge: Callable[[float, float, float], Gap]
) -> dict[str, Gap]:
    """``below`` is the mass up to each of the sorted ``cuts``.

    ``judge`` takes an interval's two ends and its mass.
    """
    drawn = np.searchsorted(np.sort(draws, axis=None), cuts, "right") / draws.size
    cuts, below, drawn = np.r_[-np.inf, cuts, np.inf], np.r_[0, below, 1], np.r_[0, drawn, 1]
    first, last = np.triu_indices(len(cuts), 1)
    mass = below[last] - below[first]
    # Beside an atom, a cell may hold next to nothing.
    testable = np.minimum(mass, 1 - mass) > 0.5 / _MOST_CELLS
    first, last, mass = first[testable], last[testable], mass[testable]
    if not len(mass):
        return {}
    worst = np.argmax((drawn[last] - drawn[first] - mass) ** 2 / (mass * (1 - mass)))
    lower, upper = cuts[first[worst]], cuts[last[worst]]
    gap = judge(lower, upper, mass[worst])
    p_value = min(gap.p_value * len(mass), 1.0)
    # The largest of so many z is always large, and is shown only if it is evidence of anything.
    gap = replace(gap, p_value=p_value, z=gap.z if p_value < 1 else np.nan)
    step = np.diff(cuts[1:-1]).min() if len(cuts) > 3 else 0
    return {f"{INTERVAL} ({show_to_error(lower, step)}, {show_to_error(upper, step)}]": gap}


def within(values: Floats, lower: float, upper: float) -> NDArray[Any]:
    return 1.0 * ((lower < values) & (values <= upper))
