"""Numba, set up once: a disk cache that notices all compiled source, and no hidden costs."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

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
