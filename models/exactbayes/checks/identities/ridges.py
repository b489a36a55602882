"""Holds a few unknowns to their marginal distributions, by taking the others along as they step.

Given its effects, an intercept or a scale can hardly move, so a wrong prior on it barely shows in
its conditional. Where the effects can be integrated out, they are. Otherwise they follow the
unknown, or *anchor*, by their regression on it. Those of a scale also shrink and swell with it,
which is the way into a funnel's neck.

A regression on the draws that it is tested on would bias the test. So the draws are cut into five
folds, each of which follows the regression of the next two. No two folds then use each other, so
their errors are uncorrelated, which those of ordinary cross-fitting are not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..._core.types import Floats, Ints
from ..._numerics.chunks import chunks
from ...graph.reading.model import Variable
from .balance import flow_terms, imbalances, net_inflow, tested, tuned_steps
from .densities import RowDensity
from .sample import UnconstrainedDraws

_FOLDS = 5
#: The share at the start of a fold that is not learnt from, since it remembers the fold before.
_GAP = 0.05
#: The share of the draws in each tail whose inflow is tested.
_TAIL_SHARE = 0.025
#: A variable with more elements has slopes whose noise adds up, so they are shrunk.
_MANY_ELEMENTS = 100
#: An element of a large variable is an anchor only if that lengthens its step so many times.
_WORTHWHILE = 1.5
#: Fewer elements than this have no spread to speak of.
_FEWEST_TO_SWELL = 3


@dataclass(frozen=True)
class _Ridge:
    """A flow of the rows, in which the anchor moves at unit speed."""

    anchor: int
    #: The speed of each column, where the anchor is at ``origin``.
    slopes: Floats
    origin: float = 0.0
    #: Runs of columns, with the rate at which they spread about their own mean.
    rates: list[tuple[slice, float]] = field(default_factory=list)

    def moved(self, rows: Floats, step: float) -> tuple[Floats, float]:
        """The rows after a step, which the opposite step undoes, and the log Jacobian."""
        moved, log_jacobian = rows + step * self.slopes, 0.0
        for columns, rate in self.rates:
            level, drift = rows[:, columns].mean(axis=1, keepdims=True), self.slopes[columns].mean()
            spread = np.exp(rate * (rows[:, self.anchor, None] - self.origin))
            deviations = rows[:, columns] - level + step * (self.slopes[columns] - drift) * spread
            moved[:, columns] = level + step * drift + deviations * np.exp(rate * step)
            log_jacobian += (columns.stop - columns.start - 1) * rate * step
        return moved, log_jacobian


class _Regressions:
    """What each fold learns from the two after it, about the variables of a target."""

    def __init__(self, draws: UnconstrainedDraws, target: RowDensity) -> None:
        self._draws = draws
        self._runs = [draws.layout.columns[v] for v in target.variables if not v.is_discrete]
        self.folds = np.array_split(draws.tested, _FOLDS)
        later = [fold[int(_GAP * len(fold)) :] for fold in self.folds]
        self._learnt = [fold[draws.is_usable[fold]] for fold in later]
        self._log_spreads = {
            run.start: np.log(draws.rows[:, run].std(axis=1))
            for run in self._runs
            if run.stop - run.start >= _FEWEST_TO_SWELL
        }

    def halves(self, fold: int) -> list[Ints]:
        return [self._learnt[(fold + ahead) % _FOLDS] for ahead in (1, 2)]

    def ridge(self, anchor: int, kind: str, fold: int) -> _Ridge:
        """The others stay "still", "follow" by their regression, or also "swell"."""
        slopes, rates, origin = np.zeros(self._draws.layout.size), [], self._draws.centre[anchor]
        halves = self.halves(fold)
        for run in self._runs if kind != "still" else ():
            rate = 0.0
            if (
                kind == "swell"
                and run.start in self._log_spreads
                and not run.start <= anchor < run.stop
            ):
                both = np.concatenate(halves)
                rate = float(self._slopes(anchor, both, self._log_spreads[run.start][both]))
                rates.append((run, rate))
            first, second = (self._of_run(anchor, half, run, rate) for half in halves)
            slopes[run] = (first + second) / 2
            if run.stop - run.start > _MANY_ELEMENTS:
                slopes[run] = _shrunk(first, second, self._draws.sds[run])
        slopes[anchor] = 1
        return _Ridge(anchor, slopes, origin, rates)

    def _of_run(self, anchor: int, rows: Ints, run: slice, rate: float) -> Floats:
        values = self._draws.rows[rows, run]
        if rate:
            level = values.mean(axis=1, keepdims=True)
            offsets = self._draws.rows[rows, anchor, None] - self._draws.centre[anchor]
            values = level + (values - level) * np.exp(-rate * offsets)
        slopes = self._slopes(anchor, rows, values)
        if run.start <= anchor < run.stop and len(slopes) > _MANY_ELEMENTS:
            slopes[anchor - run.start] = 0
        return slopes

    def _slopes(self, anchor: int, rows: Ints, values: Floats) -> Floats:
        offsets = self._draws.rows[rows, anchor]
        offsets = offsets - offsets.sum() / max(len(rows), 1)
        return np.nan_to_num(offsets @ values / (offsets @ offsets), posinf=0, neginf=0)


def _shrunk(first: Floats, second: Floats, sds: Floats) -> Floats:
    """The mean of two estimates, drawn in to its own average as far as they disagree."""
    mean = (first + second) / 2
    a, b, both = ((each - each.mean()) / sds for each in (first, second, mean))
    return mean.mean() + np.clip(np.nan_to_num(a @ b / (both @ both)), 0, 1) * (mean - mean.mean())


def ridge_tests(
    targets: Sequence[RowDensity], draws: UnconstrainedDraws, variables: list[Variable], most: int
) -> list[pd.DataFrame]:
    """A table for each anchor, which is held to the first of the targets that has its variable.

    Each row has its ``share`` of the false alarms.
    """
    candidates, tables = list(_candidates(draws, variables, most)), []
    for target in targets:
        own = [each for each in candidates if each[0] in target.variables]
        candidates = [each for each in candidates if each not in own]
        if not own:
            continue
        regressions = _Regressions(draws, target)
        at_draws = target(draws.rows)
        at_draws = np.where(np.isfinite(at_draws) & draws.is_usable, at_draws, np.nan)
        for variable, anchor, is_needed in own:
            kinds = ["still", "follow", *["swell"] * (not variable.log_jacobian.is_constant)]
            steps = _steps(target, draws, [regressions.ridge(anchor, kind, 0) for kind in kinds])
            best = int(steps.argmax())
            if is_needed or steps[best] > _WORTHWHILE * steps[0]:
                step = steps[best] * draws.signs[anchor]
                table = _test(target, draws, regressions, anchor, kinds[best], step, at_draws)
                tables.append(table.assign(variable=variable.name, column=anchor))
    sizes = pd.Series([table["variable"].iloc[0] for table in tables]).value_counts()
    return [
        table.assign(share=1 / (len(table) * len(sizes) * sizes[table["variable"].iloc[0]]))
        for table in tables
    ]


def _candidates(
    draws: UnconstrainedDraws, variables: list[Variable], most: int
) -> list[tuple[Variable, int, bool]]:
    """The smallest variables whole, and then a few columns of each that is left."""
    ordered = sorted((v for v in variables if not v.is_discrete), key=lambda v: v.unknown.size)
    found: list[tuple[Variable, int, bool]] = []
    for k, variable in enumerate(ordered):
        columns, room = draws.layout.columns_of([variable]).tolist(), most - len(found)
        is_whole = len(columns) <= room
        count = len(columns) if is_whole else room // (len(ordered) - k)
        found += [(variable, columns[j * len(columns) // count], is_whole) for j in range(count)]
    return found


def _imbalances(
    target: RowDensity, rows: Floats, at_rows: Floats, moves: list[tuple[_Ridge, float]]
) -> Floats:
    """(move, row)."""
    moved, log_jacobians = zip(*(ridge.moved(rows, step) for ridge, step in moves), strict=True)
    logs = target(np.concatenate(moved)).reshape(len(moves), -1)
    return imbalances(logs - at_rows + np.array(log_jacobians)[:, None])


def _steps(target: RowDensity, draws: UnconstrainedDraws, ridges: list[_Ridge]) -> Floats:
    at_pilot = target(draws.pilot)

    def imbalances_at(steps: Floats) -> Floats:
        moves = [
            (r, sign * step) for r, step in zip(ridges, steps, strict=True) for sign in (1, -1)
        ]
        return _imbalances(target, draws.pilot, at_pilot, moves)

    return tuned_steps(imbalances_at, np.full(len(ridges), draws.sds[ridges[0].anchor]))


def _test(
    target: RowDensity,
    draws: UnconstrainedDraws,
    regressions: _Regressions,
    anchor: int,
    kind: str,
    step: float,
    at_draws: Floats,
) -> pd.DataFrame:
    parts, ends = [], []
    position = np.sign(step) * draws.rows[:, anchor]
    for k, fold in enumerate(regressions.folds):
        ridge = regressions.ridge(anchor, kind, k)
        for at in chunks(len(fold), draws.layout.size):
            rows = fold[at]
            moves = [(ridge, step), (ridge, -step)]
            parts.append(_imbalances(target, draws.rows[rows], at_draws[rows], moves))
        learnt = position[np.concatenate(regressions.halves(k))]
        quantiles = np.quantile(learnt if len(learnt) else 0, [_TAIL_SHARE, 1 - _TAIL_SHARE])
        ends.append(np.tile(quantiles, (len(fold), 1)))
    up, down = np.concatenate(parts, axis=1).reshape(2, 1, *draws.shape)
    low, high = np.concatenate(ends).T.reshape(2, 1, *draws.shape)
    above, below = (
        position[draws.tested].reshape(draws.shape) + s * abs(step) / 2 for s in (1, -1)
    )
    terms = {f"joint {name}": each for name, each in flow_terms(up[None], down[None]).items()}
    # Mass that would flow out of a tail is an excess there.
    terms["low tail"] = net_inflow(up, down, above < low, below < low)
    terms["high tail"] = net_inflow(down, up, below > high, above > high)
    tables = [
        tested(each, draws.ess[[anchor]]).assign(statistic=name) for name, each in terms.items()
    ]
    return pd.concat(tables, ignore_index=True)
