"""The sampler for groups: each move against enumeration, and the whole by Geweke's test."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import exactbayes as eb
from exactbayes.families.contract import family_of
from exactbayes.mixture.hierarchical.franchise.kernel import FranchiseKernel, GroupedState, advance
from exactbayes.mixture.hierarchical.franchise.seating import GroupLayout
from exactbayes.mixture.hierarchical.franchise.sweep import FranchisePlan
from exactbayes.mixture.hierarchical.groups import Groups
from exactbayes.mixture.hierarchical.prior import franchise_of
from exactbayes.mixture.hyperpriors import draw_base, learnt_values, scale_floor
from exactbayes.mixture.kernels.chain import ChainState
from exactbayes.mixture.kernels.latent import Latent
from grouped_cases import GROUPS, KNOWN, UNKNOWN, enumerated, grouped_prior
from mixture_cases import FAMILIES, Z_LIMIT, largest_z, summaries

pytestmark = pytest.mark.slow

NORMAL, Y, _ = FAMILIES["NormalGamma"]
#: Moves of whole tables cannot reach every partition alone.
MOVES = {
    "rows": FranchisePlan(1, 0, tables=False),
    "split-merge": FranchisePlan(1, 3, rows=False, tables=False),
    "tables": FranchisePlan(2, 1, rows=False),
    "all": FranchisePlan(1, 2),
}


def start_of(prior, y=Y, groups=GROUPS, **row_data):
    data = family_of(prior.base).read(y, **row_data)
    target = FranchiseKernel.of(prior, data, Groups.read(groups, len(y))).target
    pooled = ChainState.start(target, np.zeros(len(y), dtype=int), np.random.default_rng(2))
    return target, GroupedState.like(pooled, target, (1, 1))


def z_against_enumeration(levels, moves, plant=lambda target: target, y=Y, groups=GROUPS):
    every, chances, _, means = enumerated(NORMAL, y, {}, groups, levels)
    target, state = start_of(grouped_prior(levels=levels), y, groups)
    run = advance(advance(state, target, moves, 100)[0], plant(target), moves, 80000, 1)[1]
    values = np.column_stack([summaries(run.labels), run.concentrations])
    return largest_z(values[None], [*chances @ summaries(every), *means])


@pytest.mark.parametrize("levels", [KNOWN, UNKNOWN], ids=["known", "unknown"])
@pytest.mark.parametrize("moves", MOVES)
def test_each_move_keeps_the_posterior(levels, moves):
    assert z_against_enumeration(levels, MOVES[moves]) < Z_LIMIT


@pytest.mark.parametrize("moves", MOVES)
@pytest.mark.parametrize(
    "error",
    [
        {"layout": GroupLayout.of(np.array([0, 1, 0, 2, 1, 1]))},
        {"concentrations": (UNKNOWN["concentration"], eb.Gamma(shape=3, rate=2.2))},
    ],
    ids=["a row in another group", "a rate 10% off"],
)
def test_a_planted_error_is_caught(moves, error):
    z = z_against_enumeration(UNKNOWN, MOVES[moves], lambda target: replace(target, **error))
    assert z > Z_LIMIT


def test_ten_rows_fill_more_than_one_batch():
    y, groups = np.append(Y, [2.2, -1.1, 0.3, 2.9]), [*GROUPS, *"aaba"]
    prior = grouped_prior(levels=UNKNOWN)
    exact, (target, state) = prior.update(y, groups=groups), start_of(prior, y, groups)
    wanted = [exact.n_clusters().mean(), *exact.similarity()[np.triu_indices(10, 1)]]
    for moves in MOVES.values():
        labels = advance(state, target, moves, 40100, 1)[1].labels[100:]
        assert largest_z(summaries(labels)[None], wanted) < Z_LIMIT


def test_a_vague_prior_on_the_concentration_keeps_its_long_tail():
    """Nine tenths of this prior lie below 1e-40, and much of it below the smallest double."""
    prior = grouped_prior(concentration=eb.Gamma(shape=1e-3, rate=1e-3))
    exact, (target, state) = prior.update(Y, groups=GROUPS), start_of(prior)
    run, limits = advance(state, target, MOVES["all"], 400000)[1], np.array([1e-90, 1e-20, 1])
    below = run.concentrations[None, :, :1] < limits
    assert largest_z(below, exact.marginals()["concentration"].cdf(limits)) < Z_LIMIT


def test_a_wild_row_leaves_its_cluster_whole():
    y = np.append(Y[:5], 1e13)
    assert z_against_enumeration(KNOWN, MOVES["rows"], y=y) < Z_LIMIT


def test_gaps_among_correlated_columns_are_summed_out():
    """A gap in the last column leaves the evidence of the first, and of a regression on it."""
    base, plane, _ = FAMILIES["NormalInverseWishart"]
    table = pd.DataFrame(plane).mask(np.isin(np.arange(12).reshape(6, 2), [1, 5]))
    prior, first = grouped_prior(base=base), family_of(base).select([0]).prior

    class WithGap:
        @staticmethod
        def log_evidence(y):
            whole = y[~np.isnan(y[:, 1])]
            regression = base.log_evidence(whole) - first.log_evidence(whole[:, :1])
            return first.log_evidence(y[:, :1]) + regression

    every, chances, log_evidence, _ = enumerated(WithGap, table, {}, GROUPS, KNOWN)
    target, state = start_of(prior, table, missing="impute")
    run = advance(state, target, MOVES["all"], 40100, 1)[1]
    assert len(target.latent.gaps) == 6
    assert largest_z(summaries(run.labels[100:])[None], chances @ summaries(every)) < Z_LIMIT

    without_first = enumerated(WithGap, table[1:], {}, GROUPS[1:], KNOWN)[2]
    inverse = np.exp(-run.held_out[None, 100:, :1].astype(float))
    assert largest_z(inverse, np.exp(without_first - log_evidence)) < Z_LIMIT


def test_two_advances_are_one_longer_one():
    prior = grouped_prior(levels=UNKNOWN, learn_base=True, resolution=0.1)
    target, state = start_of(prior)
    middle, first = advance(state, target, MOVES["all"], 7, 3)
    second = advance(pickle.loads(pickle.dumps(middle)), target, MOVES["all"], 13, 3)[1]
    whole = advance(state, target, MOVES["all"], 20, 3)[1]
    for name, values in vars(first.joined([first, second])).items():
        np.testing.assert_array_equal(values, getattr(whole, name))


def geweke(plant=lambda latent: latent, rounds=2400):
    """A sweep given the data, then new data given the rest, must keep the joint distribution.

    The base is learnt and the rows are rounded. A right sampler fails with a chance of about 1e-4.
    """
    prior, step, rng = grouped_prior(levels=UNKNOWN), 1.2, np.random.default_rng(3)
    target, state = start_of(prior)
    codes = target.layout.groups

    def true_rows(base, labels):
        atoms = family_of(base).draw((labels.max() + 1,), rng)
        return family_of(base).sample({k: v[labels] for k, v in atoms.items()}, 6, {}, rng)[:, None]

    def statistics(base, labels, rows, concentrations):
        same = labels[:, None] == labels
        close = np.exp(-3 * np.abs(rows - rows.T) / step)[same].sum()
        mates = same[codes[:, None] == codes].sum()
        logs = np.log([*learnt_values(base).values(), *concentrations])
        return [len(set(labels)), mates, close, np.mean(rows / step - np.rint(rows / step)), *logs]

    direct, chained = [], []
    for _ in range(rounds):
        base, (drawn, labels) = draw_base(NORMAL, step, rng), franchise_of(prior).sample(codes, rng)
        direct.append(statistics(base, labels, true_rows(base, labels), drawn.values()))
    latent = Latent(np.zeros((6, 1)), np.full((6, 1), step), scale_floor(NORMAL, step))
    target, base = replace(target, latent=plant(latent)), NORMAL
    for _ in range(rounds):
        rows = true_rows(base, state.labels)
        latent.lower[:] = (np.rint(rows / step) - 0.5) * step
        state, run = advance(replace(state, rows=rows), target, FranchisePlan(6, 2), 1)
        base = family_of(target.compiled(6).unpack(NORMAL, run.clusters[:1, 1:])).take(0).prior
        chained.append(statistics(base, state.labels, state.rows, state.concentrations))

    batches = np.reshape(chained, (40, rounds // 40, -1)).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + np.var(direct, axis=0) / rounds)
    return np.max(np.abs(batches.mean(axis=0) - np.mean(direct, axis=0)) / error)


def test_the_joint_distribution_is_kept():
    assert geweke() < Z_LIMIT


def test_gewekes_test_catches_a_planted_error():
    assert geweke(lambda latent: latent._replace(width=0.4 * latent.width), 1200) > Z_LIMIT
