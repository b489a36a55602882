"""Compiling the two halves of a sweep at once, on two cores.

Numba compiles one thing at a time. So if the first half is not in the disk cache, a forked process
puts the other there. Whatever becomes of that process, the other compiles when it is needed.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ...._core.progress import forget_bars
from ...._numerics.compile_once import before_compiling, counted_as_compiling, types_of

#: Seconds for which the forked process is waited for, and between looks at it. Both are arbitrary.
_PATIENCE, _POLL = 30, 0.01


def compile_beside(call: tuple[Any, ...], *jobs: Callable[[], Any]) -> None:
    """``call`` is an entry point, followed by arguments for it. The ``jobs`` compile others."""
    entry, signature = call[0], types_of(*call)
    if signature in entry.overloads or not _may_fork() or entry.stats.cache_path is None:
        return
    child = _Child(jobs)
    try:
        with before_compiling(child.start):
            entry.compile(signature)
        with counted_as_compiling():
            child.wait(_PATIENCE)
    finally:
        child.stop()


def _may_fork() -> bool:
    """Elsewhere than on Linux there is no fork, or system libraries do not survive one.

    Any thread but the main one is likely one of a pool, and a fork can hang those that are in BLAS.
    """
    is_main = threading.current_thread() is threading.main_thread()
    return sys.platform == "linux" and is_main and len(os.sched_getaffinity(0)) > 1


class _Child:
    def __init__(self, jobs: Sequence[Callable[[], Any]]) -> None:
        self._jobs, self._pid = jobs, 0

    def start(self) -> None:
        # Python warns of locks that other threads may hold. This one holds Numba's, and the child
        # touches no progress bar.
        with suppress(OSError), warnings.catch_warnings(action="ignore"):
            self._pid = os.fork()
            if self._pid == 0:
                try:
                    forget_bars()
                    for job in self._jobs:
                        job()
                finally:
                    os._exit(0)

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._is_running() and time.monotonic() < deadline:
            time.sleep(_POLL)

    def stop(self) -> None:
        if self._is_running():
            os.kill(self._pid, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)

    def _is_running(self) -> bool:
        with suppress(ChildProcessError):  # the program may reap its children itself
            if self._pid and os.waitpid(self._pid, os.WNOHANG)[0] == 0:
                return True
        self._pid = 0
        return False
