"""Says beforehand if leave-one-out will take long, and refuses if it would take too long.

As in a solve, times are counts of operations, so that a busy machine changes no answer.
"""

from ..._core.refusals import NotSolvableError
from ..._core.warnings import warn
from ..field.route import FieldIntegrated, field_cost
from ..integration import Integrated
from ..policy import estimated_cost
from ..progress import OPERATIONS_A_SECOND

#: In minutes: a stage that takes longer is announced, and is refused.
_LONG, _TOO_LONG = 1, 20
#: Operations to set up a solve, however small the model is.
SETTING_UP = 3e7
#: A field usually takes so many times its least cost.
_USUAL = 3


def refit_cost(solved: Integrated) -> float:
    if isinstance(solved, FieldIntegrated):
        return SETTING_UP + _USUAL * field_cost(solved.density)
    return SETTING_UP + estimated_cost(solved.density)


def require_time(operations: float, work: str, *, is_announced: bool = False) -> bool:
    """``work`` follows "loo must". Returns whether it has now been announced."""
    minutes = operations / OPERATIONS_A_SECOND / 60
    forecast = f"loo must {work}. That takes about {minutes:,.0f} min"
    if minutes > _TOO_LONG:
        raise NotSolvableError(
            f"{forecast}, and the limit is {_TOO_LONG:g}. Compare the models by K-fold "
            "cross-validation, or by log_evidence."
        )
    if minutes > _LONG and not is_announced:
        warn(f"{forecast}. Ctrl-C stops it.", UserWarning)
    return is_announced or minutes > _LONG
