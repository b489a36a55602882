"""Verdicts on integrands whose form is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exactbayes.solver.tails.convergence import DISTANCES, Ray, tail_length

SHORT = DISTANCES[:12]


def verdict(logs, *, rounding=0.0, prior=0.0, **flags):
    distances = DISTANCES[: len(logs)]
    ray = Ray(distances, logs, rounding + 0 * logs, prior + 0 * logs, **flags)
    diverges, in_doubt = ray.of_mass()
    return "diverges" if diverges else "in doubt" if in_doubt else "converges"


@pytest.mark.parametrize(
    ("logs", "expected"),
    [
        (-(DISTANCES**2), "converges"),
        (-1.01 * np.log(DISTANCES), "converges"),
        (-np.log(DISTANCES), "diverges"),
        (-0.001 * SHORT, "converges"),
        (1e6 * np.expm1(-SHORT), "diverges"),
        (SHORT - 1e6, "diverges"),
        (SHORT**1.5 - 1e6, "in doubt"),
        (1e6 * np.expm1(-SHORT / 5), "in doubt"),
    ],
)
def test_only_a_settled_tail_diverges(logs, expected):
    assert verdict(logs) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(1e-3, 1), st.floats(-8, 2), st.lists(st.floats(-1, 1), min_size=12, max_size=12))
def test_rounding_fakes_neither_verdict(rate, log_rounding, shares):
    rounding = 10**log_rounding * SHORT / SHORT[-1]
    noise = rounding * shares
    assert verdict(noise - rate * SHORT, rounding=rounding) != "diverges"
    assert verdict(noise + rate * SHORT, rounding=rounding) != "converges"


def test_a_likelihood_that_stays_below_its_peak_cannot_undo_the_prior():
    assert verdict(SHORT - 500, prior=-SHORT) == "converges"
    assert verdict(SHORT, prior=-SHORT) == "diverges"


def test_a_fall_on_the_way_to_a_limit_shows_nothing():
    assert verdict(-(SHORT**2), ends_by_cancelling=True) == "in doubt"
    assert verdict(-SHORT, ends_by_cancelling=True) == "converges"


def test_a_ray_ends_at_its_first_gap_and_a_wall_is_no_tail():
    assert tail_length(np.array([-1, -2, -3, np.nan, -5])) == 3
    assert tail_length(np.array([-1, -2, -3, -np.inf])) == 0
    assert tail_length(np.array([-1, -1e3, -1e300, -np.inf])) == 3
