"""A progress bar that appears only once a computation has run for a while."""

import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from .._core.progress import progress_bar

#: Seconds before it appears, and the steps of the bar.
_PATIENCE, _STEPS = 1.5, 1000
#: The operations at which the bar is half full. How many a solve needs is not known beforehand.
_HALF_WAY = 4e9


class Progress:
    """A context in which work is reported, and in which NumPy does not warn of far tails."""

    def __init__(self, show: bool) -> None:
        self._show = show
        self._contexts: list[ExitStack] = []
        self._update: Callable[[int], None] | None = None
        self._started, self._done = 0.0, 0.0

    def __enter__(self) -> None:
        if not self._contexts:
            self._started, self._done, self._update = time.monotonic(), 0.0, None
        self._contexts.append(ExitStack())
        self._contexts[-1].enter_context(np.errstate(all="ignore"))

    def __exit__(self, *_: object) -> None:
        self._contexts.pop().close()

    def report(self, operations: float) -> None:
        if not (self._contexts and self._show):
            return
        self._done += operations
        if self._update is None and time.monotonic() > self._started + _PATIENCE:
            self._update = self._contexts[0].enter_context(progress_bar("Solving", _STEPS))
        if self._update is not None:
            self._update(int(_STEPS * self._done / (self._done + _HALF_WAY)))
