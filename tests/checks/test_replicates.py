import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from exactbayes._core import progress
from exactbayes.checks.replicates import Failure, require_success, run_replicates


def numbered_jobs(count):
    return [lambda seed, i=i: (i, np.random.default_rng(seed).random()) for i in range(count)]


@pytest.fixture(params=["here", "threads", "dask"])
def executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(3) as pool:
            yield pool
    else:
        yield request.getfixturevalue("dask_executor") if request.param == "dask" else None


def test_one_seed_gives_the_same_results_in_order_anywhere(executor):
    results = run_replicates(numbered_jobs(12), random_seed=1, executor=executor, progressbar=True)
    assert results == run_replicates(numbered_jobs(12), random_seed=1)
    assert results != run_replicates(numbered_jobs(12), random_seed=2)
    positions, draws = zip(*results, strict=True)
    assert positions == tuple(range(12))
    assert len(set(draws)) == 12


def test_a_job_that_raises_is_reported_with_its_seed(executor):
    def broken(seed):
        raise ArithmeticError(f"given {seed}")

    outcomes = run_replicates([str, broken, str], random_seed=1, executor=executor)
    assert [type(outcome) for outcome in outcomes] == [str, Failure, str]
    seed = outcomes[1].seed
    assert outcomes[1].error == f"ArithmeticError: given {seed}"
    with pytest.raises(RuntimeError, match=f"1 of 3 runs failed:\n  b, with seed {seed}, Arith"):
        require_success(outcomes, "abc")
    assert require_success(outcomes[::2], "ac") == outcomes[::2]


def test_an_interrupt_cancels_the_jobs_that_wait():
    started, release = [], threading.Event()

    def interrupt(seed):
        raise KeyboardInterrupt

    def wait(seed):
        started.append(seed)
        release.wait()

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            run_replicates([interrupt] + [wait] * 9, random_seed=1, executor=pool)
        release.set()
    assert len(started) <= 1


def test_something_else_than_an_executor_is_refused():
    with pytest.raises(TypeError, match="get_executor"):
        run_replicates([str], random_seed=1, executor=4)


@pytest.mark.parametrize(
    ("seconds", "progressbar", "said"),
    [
        (4.5, True, "Fitting: 6 of 200 done. The rest will take about 15 minutes. Hurry.\n"),
        (100, True, "Fitting: 2 of 200 done. The rest will take about 6 hours. Hurry.\n"),
        (0.01, True, ""),
        (4.5, False, ""),
    ],
)
def test_a_long_run_says_once_how_long_it_will_take(
    seconds, progressbar, said, monkeypatch, capsys
):
    """The first job also compiles, for a minute."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)

    def job(seed):
        clock.now += seconds + 60 * (clock.now == 0)

    options = {"label": "Fitting", "progressbar": progressbar, "advice": "Hurry."}
    run_replicates([job] * 200, random_seed=1, **options)
    # Old releases of rich end a progress bar with an empty line.
    assert capsys.readouterr().err.strip() == said.strip()


def test_the_forecast_allows_for_jobs_that_end_in_waves(monkeypatch, capsys):
    """Eight workers take 10 s a job, and 20 s more to compile. So 800 jobs take 17 minutes."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    forecast = progress.Forecast("Fitting", 800, "", in_parallel=True)
    for job in range(800):
        clock.now = 30 + 10 * (job // 8) + job % 8 / 100
        forecast.one_more_done()
    assert 13 <= int(capsys.readouterr().err.split("about ")[1].split(" minutes")[0]) <= 19
