"""Seeded jobs, run in this process or on any executor, with the same results either way."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import closing
from dataclasses import dataclass
from traceback import format_exception

import numpy as np

from .._core.arguments import executor_or_none
from .._core.progress import Forecast, progress_bar
from .._core.types import Seed

#: A job takes its seed, and draws on no other randomness.
type Job[T] = Callable[[int], T]


@dataclass(frozen=True)
class Failure:
    """A simulation that raised an error, as listed in a ``CalibrationReport``'s ``failures``.

    It holds text, since not every exception can be sent back from a worker.

    Parameters
    ----------
    seed : int
        The simulation's seed.
    error : str
        The exception's type and message.
    traceback : str
        Where it was raised.

    Examples
    --------
    >>> import exactbayes as eb
    >>> print(eb.Failure(seed=7, error="ValueError: no draws", traceback=""))
    with seed 7, ValueError: no draws
    """

    seed: int
    error: str
    traceback: str

    def __str__(self) -> str:
        return f"with seed {self.seed}, {self.error}"


def run_replicates[T](
    jobs: Sequence[Job[T]],
    *,
    random_seed: Seed,
    executor: Executor | None = None,
    label: str = "Replicates",
    progressbar: bool = False,
    patience: int | None = None,
    advice: str | None = None,
) -> list[T | Failure]:
    """What each job returned, or how it failed, in the order of ``jobs``.

    If the first ``patience`` jobs all fail, the rest are given up, and only those are returned.
    With ``advice`` on how to go faster, a long run says early how long it will take.
    """
    executor = executor_or_none(executor)
    # All different, and small enough for scikit-learn.
    seeds = np.random.default_rng(random_seed).choice(2**32, len(jobs), replace=False).tolist()
    outcomes: dict[int, T | Failure] = {}
    forecast = Forecast(label, len(jobs), advice or "", in_parallel=executor is not None)
    with (
        progress_bar(label, len(jobs), progressbar) as show_done,
        closing(_as_finished(jobs, seeds, executor)) as finished,
    ):
        for position, outcome in finished:
            outcomes[position] = outcome
            show_done(len(outcomes))
            if progressbar and advice:
                forecast.one_more_done()
            if patience and all(isinstance(outcomes.get(i), Failure) for i in range(patience)):
                return [outcomes[position] for position in range(patience)]
    return [outcomes[position] for position in range(len(jobs))]


def require_success[T](outcomes: Sequence[T | Failure], names: Sequence[str]) -> list[T]:
    """The results, or an error that lists each failed job by its name and seed."""
    pairs = zip(names, outcomes, strict=True)
    failures = [(name, outcome) for name, outcome in pairs if isinstance(outcome, Failure)]
    if failures:
        lines = "".join(f"\n  {name}, {failure}" for name, failure in failures)
        error = RuntimeError(f"{len(failures)} of {len(outcomes)} runs failed:{lines}")
        error.add_note(f"\nThe first of them:\n{failures[0][1].traceback}")
        raise error
    return [outcome for outcome in outcomes if not isinstance(outcome, Failure)]


def _as_finished[T](
    jobs: Sequence[Job[T]], seeds: list[int], executor: Executor | None
) -> Generator[tuple[int, T | Failure]]:
    if executor is None:
        yield from enumerate(map(_attempt, jobs, seeds))
        return
    futures = {}
    try:
        for position, job in enumerate(jobs):
            futures[executor.submit(_attempt, job, seeds[position])] = position
        for future in as_completed(futures):
            position = futures[future]
            try:
                outcome = future.result()
            except Exception as error:  # the worker died, or the job could not be sent to it
                outcome = _failure(seeds[position], error)
            yield position, outcome
    finally:
        # After Ctrl-C, leave no queue behind on the user's cluster.
        for future in futures:
            future.cancel()


def _attempt[T](job: Job[T], seed: int) -> T | Failure:
    try:
        return job(seed)
    except Exception as error:
        return _failure(seed, error)


def _failure(seed: int, error: Exception) -> Failure:
    return Failure(seed, f"{type(error).__name__}: {error}", "".join(format_exception(error)))
