"""A chain's state is a value: how a run is cut up, or where it runs, changes no bit of it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import exactbayes as eb
from exactbayes.mixture.kernels import chain
from exactbayes.mixture.kernels.chain import Run
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from mixture_cases import GALAXY_PRIOR, prior_of, standardised, start_of

GALAXIES = standardised(eb.datasets.galaxies())
PLAN = CollapsedPlan(thin=3, proposals=4)


def assert_same(run, other):
    for name, values in vars(run).items():
        assert_array_equal(values, getattr(other, name), err_msg=name)


@pytest.mark.parametrize("latent", [{}, {"learn_base": True, "resolution": 0.1}])
def test_running_on_is_running_longer(latent):
    target, start = start_of(replace(GALAXY_PRIOR, **latent), GALAXIES)
    end, whole = Runner.advance(start, target, PLAN, 60, keep_every=7)
    state, parts = start, []
    for draws in (1, 0, 17, 42):
        target, state = pickle.loads(pickle.dumps((target, state)))  # as to a worker, or a file
        state, run = Runner.advance(state, target, PLAN, draws, keep_every=7)
        parts.append(run)
    assert len(whole.labels) == 9
    assert_same(Run.joined(parts), whole)
    assert_same(Runner.advance(state, target, PLAN, 5)[1], Runner.advance(end, target, PLAN, 5)[1])


def test_running_out_of_room_changes_no_draw(monkeypatch):
    def run(rooms):
        monkeypatch.setattr(chain, "_ROOMS", rooms)
        target, start = start_of(prior_of("NormalGamma", concentration=500), GALAXIES)
        return Runner.advance(start, target, PLAN, 20, keep_every=1)

    # The first scan alone outgrows the first two rooms.
    (cramped, first), (_, second) = run((20, 40, 100)), run((100,))
    assert cramped.room == 100
    assert_same(first, second)
    with pytest.raises(ValueError, match="nearly reached the limit of 40 clusters"):
        run((20, 40))


def test_unrounding_leaves_the_row_data_alone():
    target, _ = start_of(replace(GALAXY_PRIOR, resolution=0.5), GALAXIES)
    target = replace(target, rows=np.column_stack([GALAXIES, np.arange(82.0)]))
    start = chain.ChainState.start(target, np.zeros(82, dtype=int), np.random.default_rng(1))
    moved = Runner.advance(start, target, PLAN, 20)[0].rows - target.rows
    assert not moved[:, 1].any()
    assert moved[:, 0].all()
    assert np.abs(moved).max() <= 0.25


def test_a_base_that_cannot_be_learnt_is_refused():
    target, start = start_of(prior_of("NormalMean"), [0.0, 1.0])
    with pytest.raises(TypeError, match="NormalMean base cannot be learnt"):
        Runner.advance(
            start, replace(target, latent=target.latent._replace(floor=np.ones(1))), PLAN, 1
        )
