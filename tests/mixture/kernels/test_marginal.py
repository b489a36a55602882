"""The moves with labels summed out, with no other move beside them, against enumeration.

A right move fails one of these with a chance of 1e-3 at most.
"""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb
from exactbayes.mixture.kernels.collapsed.loop import RECOUNT
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.uncollapsed.births import birth_or_death
from exactbayes.mixture.kernels.uncollapsed.components import JointBase
from exactbayes.mixture.kernels.uncollapsed.langevin import langevin_move
from mixture_cases import (
    GALAXY_PRIOR,
    LAWS,
    Z_LIMIT,
    case,
    enumerated,
    largest_z,
    start_of,
    summaries,
)

pytestmark = pytest.mark.slow


def labels_after(prior, y, moves, rounds, plant=lambda base, tables: (base, tables), labels=None):
    runner = Runner(*start_of(prior, y, labels=labels))
    runner.run(RECOUNT, 1)
    base, tables = plant(JointBase.of(prior.base), runner.seating.prior)
    seating, pinned, drawn = runner.seating._replace(prior=tables), np.zeros(len(y), np.int8), []
    for _ in range(rounds):
        for move in moves:
            move(base, seating, runner.scratch.split_merge, pinned, runner.rng)
        drawn.append(np.unique(seating.labels, return_inverse=True)[1])
    assert not pinned.any()
    return np.array(drawn[rounds // 20 :])


def z_of_births(family, law, **options):
    prior, y, _ = case(family, law)
    every, chances, _ = enumerated(prior.base, law, y, {})
    tries = 32 if family == "NormalInverseWishart" else 8  # fewer succeed in two columns
    labels = labels_after(prior, y, [birth_or_death] * tries, 12_000, **options)
    return largest_z(summaries(labels), chances @ summaries(every))


@pytest.mark.parametrize(
    ("family", "law"),
    [("NormalGamma", law) for law in LAWS] + [("NormalInverseWishart", "Pitman-Yor with Gamma")],
)
def test_births_and_deaths_follow_enumeration(family, law):
    assert z_of_births(family, law) < Z_LIMIT


def without_discount(base, tables):
    return base, tables._replace(discount=0.0)


def with_twice_the_df(base, tables):
    return base._replace(df=2 * base.df), tables


@pytest.mark.parametrize("plant", [without_discount, with_twice_the_df])
def test_a_planted_error_in_births_is_caught(plant):
    assert z_of_births("NormalInverseWishart", "Pitman-Yor with Gamma", plant=plant) > Z_LIMIT


def z_of_langevin(base, y, rows_a_parameter=300, **options):
    """It cannot change the number of clusters, so the prior is one that allows only two."""
    prior = eb.MixtureOfFiniteMixtures(
        components=stats.randint(2, 3), weight_concentration=3, base=base
    )
    exact, start = prior.update(y), np.arange(len(y)) % 2
    one, pairs = exact.n_clusters().pmf(1), exact.similarity()[np.triu_indices(len(y), 1)]
    move = partial(langevin_move, rows_a_parameter=rows_a_parameter)
    labels = labels_after(prior, y, [move] * 4, 24_000, labels=start, **options)
    return largest_z(summaries(labels)[:, 1:], (pairs - one) / (1 - one))


def two_columns():
    base = case("NormalInverseWishart")[0].base
    return base, np.random.default_rng(4).normal(base.mean, [1, 2], size=(16, 2))


def test_the_langevin_move_follows_enumeration():
    assert z_of_langevin(GALAXY_PRIOR.base, np.linspace(-1.5, 1.5, 14) ** 3 / 3) < Z_LIMIT
    assert z_of_langevin(*two_columns()) < Z_LIMIT


def test_it_still_does_with_a_metric_from_a_quarter_of_the_rows():
    assert (
        z_of_langevin(GALAXY_PRIOR.base, np.linspace(-1.5, 1.5, 16), rows_a_parameter=1) < Z_LIMIT
    )


@pytest.mark.parametrize("plant", [without_discount, with_twice_the_df])
def test_a_planted_error_in_the_langevin_move_is_caught(plant):
    assert z_of_langevin(*two_columns(), plant=plant) > Z_LIMIT
