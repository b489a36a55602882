"""Numba, set up once: a disk cache that notices all compiled source, and no hidden costs."""

import hashlib
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

from .._core.progress import forget_bars
from .._core.warnings import warn
from .compile_once import (
    AS_SUBROUTINE,
    EntryCompiler,
    LeanEntryCompiler,
    checks_bounds,
    machine_code,
    types_of,
)

#: Division by zero gives inf rather than a branch, and a*b + c may be one instruction.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
BARE: dict[str, Any] = OPTIONS | AS_SUBROUTINE
#: Seconds for which a forked compiler is waited for, and between looks at it. Both are arbitrary.
_PATIENCE, _POLL = 30, 0.01


def compiled[F: Callable[..., Any]](function: F) -> F:
    """An entry point: called from Python, cached on disk, and free of the GIL."""
    return _entry_point(function, EntryCompiler)


def compiled_lean[F: Callable[..., Any]](function: F) -> F:
    """An entry point whose loops are neither unrolled nor vectorised.

    Where the loops are short, or in lanes already, it both compiles and runs faster.
    """
    return _entry_point(function, LeanEntryCompiler)


def _entry_point[F: Callable[..., Any]](function: F, pipeline: type[EntryCompiler]) -> F:
    """Compile on the first call, or load from the cache.

    Numba watches only the entry point's own file, and would run stale code after a change to a
    function that it calls. So the cache's name carries a digest of the layer's compiled code.
    Code with bounds checks has a name of its own too, which Numba would not give it.
    """
    function.__qualname__ += "_" + _digest(function.__module__.split(".")[1])
    function.__qualname__ += "_checked" * checks_bounds()
    dispatcher = numba.njit(
        function, nogil=True, no_cfunc_wrapper=True, pipeline_class=pipeline, **OPTIONS
    )
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        _warn_of_no_cache()
    return cast(F, dispatcher)


def address_of(entry: Any, *arguments: Any) -> int:
    """Where the machine code for such arguments starts. See ``compile_once.call_at``."""
    signature = types_of(entry, *arguments)
    if signature not in entry.overloads:
        entry.compile(signature)
    return machine_code(entry, signature)


def compile_beside(call: tuple[Any, ...], other: tuple[Any, ...]) -> None:
    """Compile an entry point, and meanwhile another. Each is given with arguments for it.

    Numba compiles one thing at a time. So if the first is not in the disk cache, a forked process
    puts the other there. Whatever becomes of that process, the other compiles when it is needed.
    """
    entry, signature = call[0], types_of(*call)
    if signature in entry.overloads:
        return
    fork = _ForkOnce(lambda: address_of(*other))
    try:
        with event.install_listener("numba:compile", fork):
            entry.compile(signature)
        fork.wait(_PATIENCE)
    finally:
        fork.stop()


class _ForkOnce(event.Listener):  # type: ignore[misc]
    """Starts a job in another process when this thread starts to compile."""

    def __init__(self, job: Callable[[], Any]) -> None:
        self._job, self._thread, self._child = job, threading.get_ident(), 0
        # Elsewhere there is no fork, or system libraries do not survive one.
        self._is_due = sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1

    def on_start(self, started: Any) -> None:
        if not self._is_due or threading.get_ident() != self._thread:
            return
        self._is_due = False
        # Python warns of locks that other threads may hold. This one holds Numba's, and no progress
        # bar is touched.
        with suppress(OSError), warnings.catch_warnings(action="ignore"):
            self._child = os.fork()
            if self._child == 0:
                try:
                    forget_bars()
                    self._job()
                finally:
                    os._exit(0)

    def on_end(self, ended: Any) -> None:
        pass

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._is_running() and time.monotonic() < deadline:
            time.sleep(_POLL)

    def stop(self) -> None:
        if self._is_running():
            os.kill(self._child, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(self._child, 0)

    def _is_running(self) -> bool:
        with suppress(ChildProcessError):  # the program may reap its children itself
            if self._child and os.waitpid(self._child, os.WNOHANG)[0] == 0:
                return True
        self._child = 0
        return False


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """A function for compiled callers, which allocates nothing."""
    return cast(F, numba.extending.register_jitable(**BARE)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A subroutine so small or hot that it is always inlined."""
    return cast(F, numba.extending.register_jitable(forceinline=True, **BARE)(function))


@cache
def _warn_of_no_cache() -> None:
    warn(
        "There is no folder in which compiled code can be kept, so each new Python process will "
        "compile it again. Set the environment variable NUMBA_CACHE_DIR to a writable folder.",
        RuntimeWarning,
    )


@cache
def _digest(layer: str) -> str:
    folder = Path(__file__).parents[1] / layer
    ground_floor = [
        *Path(__file__).parent.glob("compile*.py"),
        *Path(__file__).parent.glob("lanes*.py"),
    ]
    sources = [path.read_bytes() for path in sorted([*ground_floor, *folder.rglob("*.py")])]
    imports_numba = re.compile(rb"^(from|import) .*(compile import|lanes|numba)", re.MULTILINE)
    for_numba = filter(imports_numba.search, sources)
    return hashlib.sha256(b"".join(for_numba)).hexdigest()[:12]
