"""Mixed rounding: some of a column's values sit on a coarser grid than the others.

Heights to a quarter of an inch among others to 0.01 cm do, and so do ages that heap at each five
years. Read at the finer step, each heap would be a cluster (Heitjan and Rubin 1990).
"""

import numpy as np
from scipy import stats

from ..._core.types import Floats

#: (step, origin, slack): a value within the slack of origin + k × step is on the grid.
type RoundingGrid = tuple[float, float, float]

#: A grid is guessed from so many of the commonest values. Fewer heaps could be real groups.
_COMMONEST = 6, 12, 24
#: A grid's points must hold more than so many times the rows of the points beside them,
_HEAP = 2
#: and chance must do that less often than this.
_CHANCE = 1e-4


def coarser_grids(y: Floats, step: float) -> tuple[RoundingGrid, ...]:
    """For known values that are rounded to ``step`` at least. The finest comes first."""
    grids: list[RoundingGrid] = []
    while step and (grid := _coarser(y, step, grids[0][2] if grids else step / 2)):
        grids.append(grid)
        y, step = y[_distances(y, grid) <= grid[2]], grid[0]
    return tuple(grids)


def _coarser(y: Floats, step: float, slack: float) -> RoundingGrid | None:
    levels, counts = np.unique(y, return_counts=True)
    commonest = levels[np.argsort(-counts, kind="stable")[: np.sum(counts > 1)]]
    heaps = (np.sort(commonest[:count]) for count in _COMMONEST if len(commonest) >= _COMMONEST[0])
    # The finer rounding may move a grid's points by up to half of its own step.
    guesses = [_through(each, step, slack * (1 + 1e-6)) for each in heaps]
    grids = [grid for grid in guesses if grid and _is_heaped(y, grid, step)]
    return min(grids, default=None)


def _through(heaps: Floats, step: float, slack: float) -> RoundingGrid | None:
    """The grid through most of these values, at the smallest gap that recurs between them."""
    gaps = np.diff(heaps)
    gaps = gaps[gaps > 1.5 * step]
    alike = np.abs(gaps[:, None] - gaps) <= np.minimum(2 * slack, gaps / 8)
    if not (recurs := alike.sum(axis=1) > 1).any():
        return None
    usual = gaps[alike[np.argmin(np.where(recurs, gaps, np.inf))]].mean()
    turns = np.exp(2j * np.pi * (heaps - heaps[0]) / usual)
    # Each heap is judged against the heaps nearby, since the step is still rough.
    nearby = np.exp(-np.abs(heaps[:, None] - heaps) / (4 * usual)) @ turns - turns
    heaps = heaps[np.abs(np.angle(turns / np.where(nearby == 0, turns, nearby))) < np.pi / 4]
    if len(heaps) < _COMMONEST[0] - 1:
        return None
    places = np.append(0, np.rint(np.diff(heaps) / usual).cumsum())
    width, start = np.polyfit(places, heaps - heaps[0], 1) if places[-1] else (0, 0)
    misfit = np.abs(heaps - heaps[0] - start - width * places).max()
    if width < 1.5 * step or misfit > 2 * slack:
        return None
    return float(width), float(heaps[0] + start), float(slack + misfit)


def _is_heaped(y: Floats, grid: RoundingGrid, step: float) -> bool:
    """Whether its points stand out from their next neighbours, the few tallest aside."""
    distances, places = _distances(y, grid), np.rint((y - grid[1]) / grid[0])
    on = distances <= grid[2]
    beside = np.sum(~on & (distances <= grid[2] + step))
    heaps = np.sort(np.unique(places[on], return_counts=True)[1])
    if len(heaps) < _COMMONEST[0] or (count := heaps.clip(max=heaps[-3]).sum()) < 2 * len(heaps):
        return False
    sides = 1 if grid[0] < 2.5 * step else 2
    return bool(stats.binom.sf(count - 1, count + beside, _HEAP / (_HEAP + sides)) < _CHANCE)


def _distances(y: Floats, grid: RoundingGrid) -> Floats:
    step, origin, _ = grid
    return np.abs((y - origin + step / 2) % step - step / 2)
