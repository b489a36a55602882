"""Leave-one-out by solving the model again without a row.

p(row | the other rows) is the ratio of the two normalising constants. Whatever constant a prior
lacks cancels in it, so a flat prior is no obstacle while the posterior without the row is proper.
"""

import numpy as np

from ..._core.refusals import ImproperError, NotSolvableError, listed
from ...graph.node import Array
from ..integration import Integrated
from ..routes import by_best_route
from .rows import ObservedRows
from .scores import RowScores
from .waiting import SETTING_UP, refit_cost, require_time

#: The rows that a message names.
_NAMED = 3


def refit(
    solved: Integrated,
    rows: ObservedRows,
    distinct: Array,
    scores: RowScores,
    rng: np.random.Generator,
) -> None:
    """Replace the scores of some rows. The time is estimated first, and again after each refit."""
    progress, each, is_announced = solved.density.progress, refit_cost(solved), False
    start = progress.done
    for done, row in enumerate(distinct):
        left = distinct[done:]
        places = listed(map(rows.place, left[:_NAMED])) + (", among others" * (len(left) > _NAMED))
        work = f"refit the model for {len(left):,} of its rows ({places})"
        is_announced = require_time(len(left) * each, work, is_announced=is_announced)
        progress.require(len(left) * each)
        without = _solved_without(solved, rows, row, rng)
        progress.report(SETTING_UP)
        each = (progress.done - start) / (done + 1)
        scores.held_out[row] = solved.integral.log_evidence - without.integral.log_evidence
        scores.bound[row] = solved.error + without.error
        scores.deviations[:, row], scores.pareto_k[row] = 0, np.nan


def _solved_without(
    solved: Integrated, rows: ObservedRows, row: int, rng: np.random.Generator
) -> Integrated:
    try:
        return by_best_route(rows.reweighted(np.array([row]), 0), solved.density.progress, rng)
    except ImproperError as error:
        raise ImproperError(
            f"The other rows give no prediction of {rows.place(row)}. Without it: {error}"
        ) from None
    except NotSolvableError as error:
        raise NotSolvableError(
            f"loo must solve the model again without {rows.place(row)}. {error}"
        ) from None
