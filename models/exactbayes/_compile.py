"""Numba, set up once: a disk cache that notices every kernel's source, and no hidden costs."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba

#: Division by zero gives inf rather than a branch, and a*b + c may be one instruction.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
#: Without Numba's runtime nothing can be allocated, and no array is reference-counted.
BARE: dict[str, Any] = OPTIONS | {"_nrt": False, "no_cfunc_wrapper": True}


def compiled[F: Callable[..., Any]](function: F) -> F:
    """An entry point: called from Python, cached on disk, and free of the GIL.

    Numba watches only the entry point's own file, and would run stale code after a change to a
    function that it calls. So the cache's name carries a digest of the layer's compiled code.
    """
    function.__qualname__ += "_" + _digest(function.__module__.split(".")[1])
    return cast(F, numba.njit(cache=True, nogil=True, **OPTIONS)(function))


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """A function for compiled callers, which allocates nothing."""
    return cast(F, numba.extending.register_jitable(**BARE)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A subroutine so small or hot that it is always inlined."""
    return cast(F, numba.extending.register_jitable(forceinline=True, **BARE)(function))


def view[F: Callable[..., Any]](function: F) -> F:
    """A subroutine that returns part of an array, which Numba allows only once it is pasted in."""
    return cast(F, numba.njit(inline="always")(function))


@cache
def _digest(layer: str) -> str:
    folder = Path(__file__).parent / layer
    ground_floor = [Path(__file__), *Path(__file__).parent.glob("_lanes*.py")]
    sources = [path.read_bytes() for path in sorted([*ground_floor, *folder.rglob("*.py")])]
    for_numba = [source for source in sources if re.search(rb"_compile|_lanes|numba", source)]
    return hashlib.sha256(b"".join(for_numba)).hexdigest()[:12]
