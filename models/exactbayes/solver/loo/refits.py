"""Leave-one-out by solving the model again without a row.

p(row | the other rows) is the ratio of the two normalising constants. Whatever constant a prior
lacks cancels in it, so a flat prior is no obstacle while the posterior without the row is proper.
"""

import numpy as np

from ..._core.refusals import ImproperError, NotSolvableError, listed
from ..._core.warnings import warn
from ...graph.node import Array
from ..field.route import FieldIntegrated, field_cost
from ..integration import Integrated
from ..policy import estimated_cost
from ..progress import OPERATIONS_A_SECOND
from ..routes import by_best_route
from .rows import ObservedRows
from .scores import RowScores

#: In seconds of counted operations: refits that take longer are announced, and are refused.
LONG, TOO_LONG = 60, 1200
#: Operations to set up a solve, however small the model is.
_SETTING_UP = 3e7


def refit(
    solved: Integrated,
    rows: ObservedRows,
    distinct: Array,
    scores: RowScores,
    rng: np.random.Generator,
) -> None:
    """Replace the scores of some rows. The time is estimated first, and again after each refit."""
    density, progress = solved.density, solved.density.progress
    is_field = isinstance(solved, FieldIntegrated)
    each = field_cost(density) if is_field else estimated_cost(density)
    start, is_announced = progress.done, False
    for done, row in enumerate(distinct):
        each = (progress.done - start) / done if done else each + _SETTING_UP
        seconds = len(distinct) * each / OPERATIONS_A_SECOND
        if len(distinct) - done > 1 and seconds > TOO_LONG:
            raise NotSolvableError(
                f"{_forecast(rows, distinct, seconds)}, and its limit is {TOO_LONG // 60}. Compare "
                "the models by K-fold cross-validation, or by log_evidence."
            )
        if seconds > LONG and not is_announced:
            warn(f"{_forecast(rows, distinct, seconds)}. Ctrl-C stops it.", UserWarning)
            is_announced = True
        progress.require((len(distinct) - done) * each)
        without = _solved_without(solved, rows, row, rng)
        progress.report(_SETTING_UP)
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


def _forecast(rows: ObservedRows, distinct: Array, seconds: float) -> str:
    return (
        f"loo must solve the model {len(distinct):,} more times, once without each of "
        f"{listed(map(rows.place, distinct), 4)}. That takes about {seconds / 60:,.0f} min"
    )
