"""Counts a solve's work, holds it to its time limit, and shows a bar once it has run for a while.

What fits within the limit is decided from counts of operations, so that a seed gives one answer
however busy the machine is. The clock can only stop a solve.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from .._core.progress import progress_bar
from .._core.refusals import NotSolvableError, refusal
from .threads import one_blas_thread

#: Counted operations on one number that a core gets through, as measured on the benchmark's models.
OPERATIONS_A_SECOND = 6e8
#: Seconds before the bar appears, and its steps.
_PATIENCE, _STEPS = 1.5, 1000
#: The operations at which the bar is half full, unless more are known to be needed.
_HALF_WAY = 4e9


class TimeLimitError(NotSolvableError):
    """With a longer ``time_limit``, the model might be solved."""


class Progress:
    """A context in which work is reported, and in which NumPy does not warn of far tails.

    The limit covers its first use, which is the solve. What is asked of a solution later has none.
    The clock stops the solve at ``deadline``, which by default is the limit too.
    """

    def __init__(
        self, show: bool, time_limit: float | None = None, *, deadline: float | None = None
    ) -> None:
        self._show, self._limit = show, np.inf if time_limit is None else time_limit
        self._deadline = self._limit if deadline is None else deadline
        self._contexts: list[ExitStack] = []
        self._update: Callable[[int], None] | None = None
        self._started, self._half_way = 0.0, _HALF_WAY
        self._lock = threading.Lock()
        #: Operations so far. A whole number, so that the order in which threads add is no matter.
        self.done = 0

    def __enter__(self) -> None:
        if not self._contexts:
            self._started, self._half_way = time.monotonic(), _HALF_WAY
            self.done, self._update = 0, None
        self._contexts.append(ExitStack())
        self._contexts[-1].enter_context(np.errstate(all="ignore"))
        # The solver shares out the cores itself. On a busy machine BLAS's threads wait for each
        # other, and make a small product a hundred times slower.
        self._contexts[-1].enter_context(one_blas_thread())

    def __exit__(self, *_: object) -> None:
        self._contexts.pop().close()
        if not self._contexts:
            self._limit = self._deadline = np.inf

    @property
    def left(self) -> float:
        """The operations that still fit within the limit."""
        return max(self._limit * OPERATIONS_A_SECOND - self.done, 0.0)

    def require(self, operations: float, work: str = "solving it") -> None:
        """Refuse the model unless so many more operations fit. ``work`` says what they are for."""
        if operations > self.left:
            seconds = (self.done + operations) / OPERATIONS_A_SECOND
            raise _out_of_time(
                f"{work} would take about {_rounded_up(seconds)} s, and time_limit is "
                f"{self._limit:g} s"
            )
        self._half_way = max(self._half_way, (self.done + operations) / 2)

    def report(self, operations: float) -> None:
        """Count work that was done. Any thread may call it."""
        with self._lock:
            self.done += round(operations)
            if not self._contexts:
                return
            seconds = time.monotonic() - self._started
            if seconds > self._deadline:
                raise _out_of_time(f"it was not finished at its time_limit of {self._limit:g} s")
            if self._show and self._update is None and seconds > _PATIENCE:
                self._update = self._contexts[0].enter_context(progress_bar("Solving", _STEPS))
            if self._update is not None:
                self._update(int(_STEPS * self.done / (self.done + self._half_way)))


def _out_of_time(reason: str) -> TimeLimitError:
    return TimeLimitError(*refusal(f"{reason}. Give solve a longer time_limit, or None").args)


def _rounded_up(seconds: float) -> str:
    """To two digits, so that the estimate is never printed as the limit that it exceeds."""
    unit = 10 ** (np.floor(np.log10(seconds)) - 1)
    return f"{np.ceil(seconds / unit) * unit:,.12g}"
