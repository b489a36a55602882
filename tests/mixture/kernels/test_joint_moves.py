"""The moves that free a base from its clusters, gaps from their parameters, and labels from rows.

Each is run with no other move that could make up for it. A right one fails a test with a chance of
1e-3 at most. Geweke's tests run them all together.
"""

from dataclasses import replace

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import exactbayes as eb
from exactbayes._core.convergence import effective_draws
from exactbayes._numerics.compile import OPTIONS
from exactbayes.families.contract import family_of
from exactbayes.mixture.kernels.chain import ChainState
from exactbayes.mixture.kernels.choice import target_of
from exactbayes.mixture.kernels.collapsed.exchange import exchange_labelled
from exactbayes.mixture.kernels.collapsed.loop import RECOUNT, CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.prior import reader_of
from mixture_cases import Z_LIMIT, largest_z, start_of

pytestmark = pytest.mark.slow

BASE = eb.NormalInverseWishart(mean=[0.3, 1], kappa=0.3, df=4.5, scale=[[1.5, 0.8], [0.8, 3]])


@numba.njit(**OPTIONS)
def draw_pivots(family, clusters, floor, fields, drawn, rng):
    for draw in range(len(drawn)):
        family.learn_collapsed(clusters, floor, rng)
        for at in range(len(fields)):
            drawn[draw, at] = clusters[0, fields[at]]


@pytest.mark.parametrize("planted", [None, "df", "scale_rate"])
def test_the_pivots_follow_quadrature(planted, rng):
    y, labels, floor = rng.normal(size=(9, 2)), np.array([0, 0, 0, 0, 0, 1, 1, 1, 2]), [0.4, 0.1]
    runner = Runner(*start_of(eb.DPMixture(concentration=1, base=BASE), y, labels=labels))
    runner.run(RECOUNT, 1)
    family, drawn = runner.family, np.empty((20_000, 2))
    if planted:
        family = family._replace(**{planted: 1.3 * getattr(family, planted)})
    clusters = runner.seating.store.in_use()
    draw_pivots(family, clusters, np.array(floor), family.learnt().scales, drawn, rng)

    unit, hyperprior = np.array([[1, 0], [0.8 / 1.5, 1]]), stats.wishart(3, BASE.scale / 3)

    def log_density(logs):
        base = replace(BASE, scale=unit * np.exp(logs) @ unit.T)
        evidence = sum(base.log_evidence(y[labels == k]) for k in range(3))
        return evidence + hyperprior.logpdf(base.scale) + logs @ [2, 1]  # the Jacobian

    nodes, weights = np.polynomial.legendre.leggauss(24)
    axes = [np.log(least) + (3.5 - np.log(least)) * (nodes + 1) / 2 for least in floor]
    grid = np.dstack(np.meshgrid(*axes)).reshape(-1, 2)
    logs = [log_density(point) for point in grid] + np.log(np.outer(weights, weights).ravel())
    z = largest_z(np.log(drawn), special.softmax(logs) @ grid)
    assert (z > Z_LIMIT) == bool(planted)


def test_a_column_that_most_rows_lack_mixes_at_once_and_follows_its_regression(rng):
    """Gap by gap, these 2,000 draws would be worth about 40."""
    y = rng.normal(size=(200, 2))
    y[4:, 1] = np.nan
    prior = eb.DPMixture(concentration=1, base=BASE)
    target = target_of(prior, family_of(BASE).read(y, missing="impute"))
    runner, drawn = Runner(target, ChainState.start(target, np.zeros(200, int), rng)), []
    for _ in range(2000):
        runner.run(CollapsedPlan(1, 0, hold_labels=True), 1)
        drawn.append(runner.seating.rows[4:, 1].copy())

    seen, x = BASE.update(y[:4]), y[4:, 0]
    slope = seen.scale[1, 0] / seen.scale[0, 0]
    variance = (seen.scale[1, 1] - slope * seen.scale[1, 0]) / (seen.df - 2)
    leverage = 1 / seen.kappa + (x.mean() - seen.mean[0]) ** 2 / seen.scale[0, 0] + 1 / len(x)
    means = np.mean(drawn, axis=1) - seen.mean[1] - slope * (x.mean() - seen.mean[0])
    assert effective_draws(means[None]) > 1000
    white = stats.norm.ppf(
        stats.t.cdf(means / np.sqrt(variance * leverage * (1 - 2 / seen.df)), seen.df)
    )
    moments = np.column_stack([white, white**2])
    assert largest_z(moments, [0, 1]) < Z_LIMIT < largest_z(moments, [0, 1.3])


@numba.njit(**OPTIONS)
def exchange(table, seating, drawn, rng):
    trial = np.empty((2, seating.store.clusters.shape[1]))
    for draw in range(len(drawn)):
        exchange_labelled(table, seating, trial, rng)
        drawn[draw] = seating.labels[-1] == seating.labels[0]


@pytest.mark.parametrize("is_planted", [False, True])
def test_an_exchange_visits_its_two_partitions_by_their_odds(is_planted, rng):
    """Only the men can move: they share a cluster, so no two of them can stay in two."""
    table = pd.DataFrame({"man": rng.random(200) < 0.5, "x": rng.normal(size=200)})
    found = eb.DPMixture.for_data(table)
    prior = eb.DPMixture(concentration=1, base=found.base, kinds=found.kinds)
    y = pd.DataFrame({"man": [False] * 4 + [True] * 2, "x": [0.3, -0.2, 0.1, 1.0, 0.9, 1.2]})
    target, starts = (
        target_of(prior, reader_of(prior).read(y)),
        np.array([[0, 0, 0, 1, 0, 0], [0, 0, 0, 1, 1, 1]]),
    )
    runner = Runner(target, ChainState.start(target, starts[0], rng))
    runner.run(RECOUNT, 1)
    seating, drawn = runner.seating, np.empty(40_000)
    if is_planted:
        tables = seating.prior._replace(log_cohesion=0.7 * seating.prior.log_cohesion)
        seating = seating._replace(prior=tables)
    exchange(runner.family, seating, drawn, rng)

    normal, shares = prior.base.blocks.values()

    def log_weight(rows):
        dummy, x, cells = target.rows[rows].T
        shape = np.eye(len(x)) + 1 / normal.kappa + np.outer(dummy, dummy) / normal.scale[0, 0]
        numbers = stats.multivariate_t(
            normal.mean[1] + 0 * x, shape * normal.scale[1, 1] / normal.df, normal.df
        )
        worth, counts = np.array(shares.concentration), np.bincount(cells.astype(int), minlength=2)
        labels = special.poch(worth, counts).prod() / special.poch(worth.sum(), len(x))
        return special.gammaln(len(x)) + numbers.logpdf(x) + np.log(labels)

    odds = special.softmax([log_weight(each == 0) + log_weight(each == 1) for each in starts])
    assert (largest_z(drawn[:, None], odds[0]) > Z_LIMIT) == is_planted
