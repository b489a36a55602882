"""A progress bar that leaves nothing behind, in a terminal, a notebook or a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: For each bar on show, its label, a function that changes it, and one that prints above it.
_bars: list[tuple[str, Callable[[str], None], Callable[[str], None]]] = []
#: A forecast waits for so many jobs after the first, or for fewer if they take so many seconds.
_JOBS_TIMED, _SECONDS_TIMED = 5, 20
#: In seconds. A shorter wait needs no warning.
_WORTH_SAYING = 10


@contextmanager
def progress_bar(label: str, total: int, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the amount done so far."""
    if not show:
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        task = bar.add_task(label, total=total)
        entry = (
            label,
            lambda text: bar.update(task, description=text, refresh=True),
            lambda text: console.print(text, markup=False, highlight=False, soft_wrap=True),
        )
        _bars.append(entry)
        try:
            yield lambda done: bar.update(task, completed=done)
        finally:
            _bars.remove(entry)


@contextmanager
def relabelled(text: str) -> Iterator[None]:
    """Meanwhile, the bars on show say why they stand still."""
    bars = _bars.copy()
    for _, relabel, _ in bars:
        relabel(text)
    try:
        yield
    finally:
        for label, relabel, _ in bars:
            relabel(label)


def forget_bars() -> None:
    """For a forked process, which must leave its parent's bars alone."""
    _bars.clear()


class Forecast:
    """Says once how long the rest of some like jobs will take. Unlike a bar, it shows in a log."""

    def __init__(self, label: str, total: int, advice: str, *, in_parallel: bool) -> None:
        self._label, self._total, self._advice = label, total, advice
        self._in_parallel, self._is_made = in_parallel, False
        self._started, self._ends = time.monotonic(), list[float]()

    def one_more_done(self) -> None:
        self._ends.append(time.monotonic() - self._started)
        if self._is_made or (pace := self._seconds_a_job()) is None:
            return
        left = self._total - len(self._ends)
        if pace * left >= _WORTH_SAYING:
            self._is_made = True
            say = _bars[-1][2] if _bars else lambda text: print(text, file=sys.stderr)
            say(
                f"{self._label}: {len(self._ends)} of {self._total} done. The rest will take "
                f"about {duration(pace * left)}. {self._advice}"
            )

    def _seconds_a_job(self) -> float | None:
        """None while it is too early to tell."""
        first, now, later = self._ends[0], self._ends[-1], len(self._ends) - 1
        if later < _JOBS_TIMED and now - first < _SECONDS_TIMED:
            return None
        if self._in_parallel:  # Jobs end in waves, and the first wave says nothing of the pace.
            waited = [end for end in self._ends if end > now - (now - first) / 2]
            return (now - first) / 2 / len(waited) if now - first >= 2 * first else None
        return (now - first) / later  # The first job also compiles.


def duration(seconds: float) -> str:
    """To two digits at most, since jobs differ."""
    seconds = max(seconds, 2)
    unit, length = next(
        each
        for each in (("hours", 3600), ("minutes", 60), ("seconds", 1))
        if seconds >= 2 * each[1]
    )
    return f"{float(f'{seconds / length:.2g}'):,.0f} {unit}"
