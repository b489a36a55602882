"""Mixed rounding: some of a column's values sit on a coarser grid than the others.

Heights to a quarter of an inch among others to 0.01 cm do, and so do ages that heap at each five
years. Read at the finer step, each heap would be a cluster (Heitjan and Rubin 1990).

A grid shows as a peak in the periodogram of the values. It is accepted if its points hold far more
rows than the values next to them.
"""

import numpy as np
import pandas as pd
from scipy import signal, stats

from ..._core.types import Floats, Ints

#: (step, origin, slack): a value within the slack of origin + k × step is on the grid.
type RoundingGrid = tuple[float, float, float]

#: Fewer heaps than this could be real groups, and more across the bulk would be too low to matter.
_FEWEST_HEAPS, _MOST_HEAPS = 6, 1000
#: The bins across the bulk of the values, and the frequencies tried for each that they resolve.
_BINS, _OVERSAMPLING = 2**13, 8
#: A peak is tried if it is so many times as high as noise, and so many peaks are tried at most.
_ABOVE_NOISE, _PEAKS = 3.0, 8
#: A grid's points must hold more than so many times the rows of the values beside them,
_HEAP = 1.5
#: and chance must do that less often than this.
_CHANCE = 1e-4
#: As shares of the finer step: how far its rounding, and a fit's error, may move a grid's point.
_SLACK = 0.65


def coarser_grids(y: Floats, step: float) -> tuple[RoundingGrid, ...]:
    """For known values that are rounded to ``step`` at least. The finest comes first."""
    grids: list[RoundingGrid] = []
    while step and (grid := _coarsest(y, step)):
        y = y[distances_from(grid, y) > grid[2]]
        if grids and np.isclose(grid[0], grids[-1][0], rtol=0.01):  # as the fives between the tens
            grid = grids[-1][0] / 2, grids[-1][1], grid[2]
        grids.append(grid)
    return tuple(sorted(grids))


def distances_from(grid: RoundingGrid, y: Floats) -> Floats:
    step, origin, _ = grid
    with np.errstate(invalid="ignore"):
        return np.abs((y - origin + step / 2) % step - step / 2)


def _coarsest(y: Floats, step: float) -> RoundingGrid | None:
    if len(y) - len(np.unique(y)) < _FEWEST_HEAPS:
        return None
    start, end = np.quantile(y, [0.02, 0.98], method="nearest")
    levels, counts = np.unique(y[(y >= start) & (y <= end)], return_counts=True)
    if len(levels) <= _FEWEST_HEAPS:
        return None
    span = end - start
    counts = counts.clip(max=np.sort(counts)[-3])  # one or two tall heaps are no grid
    binned = np.bincount(np.rint((levels - start) / span * _BINS).astype(int), counts)
    most = int(_OVERSAMPLING * min(_MOST_HEAPS, span / (1.5 * step)))
    waves = np.fft.rfft(binned, _BINS * _OVERSAMPLING)[:most]
    peaks = signal.find_peaks(np.abs(waves), _ABOVE_NOISE * np.sqrt(counts.sum()))[0]
    peaks = peaks[peaks >= _OVERSAMPLING * (_FEWEST_HEAPS - 2)]
    # A side lobe is lower than a peak nearby.
    peaks = peaks[
        [np.abs(waves[int(0.7 * at) : int(1.4 * at)]).max() == np.abs(waves[at]) for at in peaks]
    ]
    for peak in peaks[:_PEAKS]:
        width = span * _OVERSAMPLING / peak
        origin = start - np.angle(waves[peak]) / (2 * np.pi) * width
        grid = _fitted(levels, counts, width, origin, step)
        if grid and _is_heaped(y, grid, step):
            return grid
    return None


def _fitted(
    levels: Floats, counts: Ints, width: float, origin: float, step: float
) -> RoundingGrid | None:
    """From a rough grid, the line through the commonest value near each of its points."""
    places, slack = np.rint((levels - origin) / width), max(_SLACK * step, 1e-6 * width)
    near = (distances_from((width, origin, 0), levels) < width / 3) & (counts > 1)
    heaps = pd.Series(counts)[near].groupby(places[near]).idxmax().to_numpy(int)
    while len(heaps) >= _FEWEST_HEAPS - 1:
        width, start = np.polyfit(places[heaps], levels[heaps] - origin, 1, w=counts[heaps] ** 0.5)
        misfits = np.abs(levels[heaps] - origin - start - width * places[heaps])
        if misfits.max() <= slack:
            return (
                float(width),
                float(origin + start),
                float(max(misfits.max(), slack / _SLACK / 2)),
            )
        heaps = np.delete(heaps, np.argmax(misfits / counts[heaps] ** 0.5 * (misfits > slack)))
    return None


def _is_heaped(y: Floats, grid: RoundingGrid, step: float) -> bool:
    """Whether its points stand out from their next neighbours, the few tallest aside."""
    (width, origin, slack), distances = grid, distances_from(grid, y)
    on, beside = distances <= slack, (distances > slack) & (distances <= slack + step)
    heaps = np.sort(np.unique(np.rint((y[on] - origin) / width), return_counts=True)[1])
    length = min(width - 2 * slack, 2 * step)
    if len(heaps) < _FEWEST_HEAPS or length < step / 2:
        return False
    # Without heaps, each stretch would hold rows in proportion to its length.
    count, odds = heaps.clip(max=heaps[-3]).sum(), _HEAP * 2 * slack / length
    return bool(stats.binom.sf(count - 1, count + beside.sum(), odds / (odds + 1)) < _CHANCE)
