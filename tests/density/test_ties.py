import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exactbayes.density.ties import find_heap, jitter, label_repeats, usual_steps


def test_steps_follow_most_of_the_rows(rng):
    whole = rng.integers(1, 8, 200) * 1.0
    columns = [whole, [*whole[1:], 3.01], rng.normal(size=200), rng.normal(size=200).round(1)]
    np.testing.assert_allclose(usual_steps(np.column_stack(columns)), [1, 1, 0, 0.1])


def test_a_tie_among_outliers_does_not_widen_the_step(rng):
    y = np.append(rng.normal(size=200).round(3), [999, 999])
    assert usual_steps(y[:, None]) == pytest.approx(0.001)


def test_a_heap_far_from_the_rest_does_not_set_the_step(rng):
    y = np.append(np.zeros(600), rng.normal(100, 1, 400).round(2))
    assert usual_steps(y[:, None]) == pytest.approx(0.01)
    assert find_heap(y, 0.01) == 0
    assert find_heap(rng.poisson(0.1, 500), 1) is None


def test_only_rare_and_isolated_equal_rows_are_repeats():
    y = np.array([1.0, 1, 2, 9, 9, *[20] * 30])[:, None]
    assert label_repeats(y, np.ones(1)).tolist() == [0, 1, 2, 3, 3, *range(4, 34)]


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30))
def test_jitter_stays_within_the_step_and_the_data(values):
    y = np.array(values, dtype=float)[:, None]
    steps = usual_steps(y)
    moved = jitter(y, steps, np.random.default_rng(0))
    assert (np.abs(moved - y) <= steps / 2).all()
    assert y.min() <= moved.min() <= moved.max() <= y.max()
