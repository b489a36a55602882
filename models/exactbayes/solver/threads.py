"""NumPy's loops, and compiled ones, release the GIL, so threads can share them among the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from itertools import chain, islice
from typing import Any

from threadpoolctl import ThreadpoolController

from ..graph.node import Node, ancestors

#: Between NumPy's calls a thread needs the GIL, so more than this many mostly wait for it.
_MOST_THREADS = 4
_NAME = "exactbayes"


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like ``map``, with the caller's ``np.errstate``. Few results are held at once.

    Within one of its own threads it is ``map`` itself.
    """
    items, count = iter(items), min(os.cpu_count() or 1, _MOST_THREADS)
    first = list(islice(items, 2))
    if len(first) < 2 or count == 1 or threading.current_thread().name.startswith(_NAME):
        yield from map(function, chain(first, items))
        return
    running: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(count, _NAME)
    try:
        with one_blas_thread():
            for item in chain(first, items):
                running.append(pool.submit(copy_context().run, function, item))
                if len(running) > 2 * count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def runs_users_code(nodes: Iterable[Node]) -> bool:
    """Whether they need an opaque operation, which may not be safe in threads."""
    # A loop does not show what is in it, but an opaque operation there makes it jump.
    return any(
        node.kind in ("opaque", "loop") and node.op.smoothness == "jump"
        for node in ancestors(nodes)
    )


def one_blas_thread() -> Any:
    """A context for many small products, on which BLAS's own threads would only spin."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded.

    return ThreadpoolController()
