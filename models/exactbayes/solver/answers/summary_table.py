"""The rows of a solution's summary, which are worked out when first asked, and their accuracy."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from ..._core.refusals import listed
from ...graph.node import Array
from ..integrators.integral import WORST_ERROR
from ..progress import Progress
from .marginals import SolvedMarginal, selection_of
from .summaries import LEAST_ERROR

#: The mass of the intervals that are shown by default.
USUAL_PROB = 0.95
COLUMNS = ["mean", "sd", "lower", "upper"]
#: In posterior sds, the errors of the moments and of a quantile past which a row is marked. The
#: same draws give a quantile several times less exactly.
_ACCURATE = np.array([WORST_ERROR, 5 * WORST_ERROR])

#: The probabilities at which quantiles are shown, of which the first two end an interval.
type _Levels = tuple[float, ...]


class SummaryTable:
    def __init__(self, marginals: Mapping[str, SolvedMarginal], progress: Progress) -> None:
        self._marginals, self._progress = marginals, progress
        #: By name and levels, the rows, with their two errors as the last columns.
        self._rows: dict[tuple[str, _Levels], Array] = {}

    def rows(self, name: str, prob: float = USUAL_PROB, quantiles: Sequence[float] = ()) -> Array:
        levels = _levels(prob, quantiles)
        if (name, levels) not in self._rows:
            with self._progress:
                self._rows[name, levels] = self._marginals[name].summary_rows(levels)
        return self._rows[name, levels]

    def has_usual_rows(self, name: str) -> bool:
        return (name, _levels(USUAL_PROB)) in self._rows

    def frame(
        self, names: list[str], prob: float = USUAL_PROB, quantiles: Sequence[float] = ()
    ) -> pd.DataFrame:
        index = [row for name in names for row in selection_of(self._marginals[name]).names]
        columns = [*COLUMNS, *(f"{100 * q:.12g}%" for q in quantiles)]
        none = np.zeros((0, len(columns) + len(_ACCURATE)))
        rows = np.vstack([none, *(self.rows(name, prob, quantiles) for name in names)])
        table = pd.DataFrame(rows[:, :-2], index=index, columns=columns)
        is_poor = (_largest([rows]) > _ACCURATE).any()
        return table.assign(error=rows[:, -2:].max(axis=1)) if is_poor else table

    @property
    def error(self) -> float:
        """The largest in any row that has been worked out."""
        return float(_largest(self._rows.values()).max())

    def accuracy(self, names: Iterable[str]) -> str:
        """In a sentence or two, the errors of those rows of some variables."""
        errors = {
            name: _largest(rows for (owner, _), rows in self._rows.items() if owner == name)
            for name in names
        }
        poor = [name for name, error in errors.items() if (error > _ACCURATE).any()]
        rest = [error for name, error in errors.items() if name not in poor]
        of_moments, of_ends = np.max([_largest([]), *rest], axis=0)
        bound = f"below {rounded_up(of_moments)} posterior sds"
        if of_ends > of_moments:
            bound += f", and {rounded_up(of_ends)} at the ends of intervals"
        if not poor:
            return f"Error {bound}."
        worst = np.max(list(errors.values()))
        size = f"up to {rounded_up(worst)} posterior sds" if worst < np.inf else "unknown"
        others = f" Elsewhere it is {bound}." if rest else ""
        return f"Not accurate for {listed(poor)}, where the error is {size}.{others}"


def rounded_up(error: float) -> str:
    """A bound to one digit, which rounding must not lower."""
    if not 0 < error < np.inf:
        return f"{error:g}"
    unit = 10 ** np.floor(np.log10(error))
    return f"{np.ceil(error / unit - 1e-9) * unit:.1g}"


def _levels(prob: float, quantiles: Sequence[float] = ()) -> _Levels:
    return (1 - prob) / 2, (1 + prob) / 2, *quantiles


def _largest(tables: Iterable[Array]) -> Array:
    """The largest error of a moment, and of a quantile."""
    return np.vstack([np.full(2, LEAST_ERROR), *(rows[:, -2:] for rows in tables)]).max(axis=0)
