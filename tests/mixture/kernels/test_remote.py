"""Chains on an executor give what they give in this process."""

import os
import pickle
from concurrent.futures import Executor, ThreadPoolExecutor
from threading import Lock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import exactbayes as eb
from exactbayes.mixture.kernels import chains
from mixture_cases import GALAXY_PRIOR, standardised

pytestmark = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")

GALAXIES = standardised(eb.datasets.galaxies()).to_numpy()
OPTIONS = {"draws": 40, "tune": 20, "chains": 2, "random_seed": 1, "progressbar": False}


class Watched(Executor):
    """Notes whether each call held the data, and lets a test act before it."""

    def __init__(self, executor, before=lambda calls: None):
        self.executor, self.before, self.held_data = executor, before, []

    def submit(self, function, *arguments):
        self.before(len(self.held_data))
        message = pickle.dumps(arguments)
        self.held_data.append(GALAXIES.tobytes() in message)
        return self.executor.submit(function, *pickle.loads(message))


@pytest.fixture(autouse=True)
def short_calls(monkeypatch):
    monkeypatch.setattr(chains, "_VISITS_A_CALL", 1)


def assert_same(fit, other):
    assert_array_equal(fit.label_draws(), other.label_draws())
    assert fit.idata["posterior"].equals(other.idata["posterior"])


@pytest.mark.parametrize("prior", [GALAXY_PRIOR, None])
def test_an_executor_changes_no_draw(prior):
    y, here = GALAXIES.round(1), eb.fit_mixture(GALAXIES.round(1), prior, **OPTIONS)
    with ThreadPoolExecutor(2) as pool:
        there = eb.fit_mixture(y, prior, executor=Watched(pool), **OPTIONS)
        assert_same(there.extend(15, executor=Watched(pool)), here.extend(15))


@pytest.mark.parametrize("forgets", [False, True])
def test_the_data_are_sent_again_only_to_a_worker_that_lacks_them(forgets):
    with ThreadPoolExecutor(1) as pool:
        watched = Watched(pool, lambda calls: forgets and calls == 5 and chains._known.clear())
        eb.fit_mixture(GALAXIES, GALAXY_PRIOR, executor=watched, **OPTIONS | {"chains": 1})
    assert len(watched.held_data) > 6
    assert sum(watched.held_data) == 1 + forgets


def test_a_small_fit_compiles_nothing_of_the_large_sweep(monkeypatch):
    monkeypatch.setattr("exactbayes.mixture.kernels.uncollapsed.kernel.UncollapsedRunner.run", None)
    assert eb.fit_mixture(GALAXIES, **OPTIONS).n_clusters().mean() > 1


def test_what_is_no_executor_is_refused():
    with pytest.raises(TypeError, match=r"executor must be .* client.get_executor"):
        eb.fit_mixture(GALAXIES, executor=4)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_large_fit_though_it_loses_a_worker(dask_executor):
    y, options = np.tile(GALAXIES, 300) + np.linspace(0, 0.1, 82 * 300), OPTIONS | {"thin": 1}
    here, lost = eb.fit_mixture(y, GALAXY_PRIOR, **options), []
    client, once = dask_executor._client, Lock()

    def lose_a_worker(calls):
        # Each chain calls from its own thread, and only the first may ask the workers.
        if calls >= 16 and once.acquire(blocking=False):
            lost.append(min(client.run(os.getpid).values()))
            os.kill(lost[0], 9)

    there = eb.fit_mixture(
        y, GALAXY_PRIOR, executor=Watched(dask_executor, lose_a_worker), **options
    )
    assert_same(there, here)
    client.wait_for_workers(2, timeout=60)
    assert lost[0] not in client.run(os.getpid).values()
