"""A table's sampler against enumeration, and by Geweke's test where gaps are drawn.

A right sampler passes ``Z_LIMIT`` with a chance of 1.2e-5 for each quantity, so it fails a test
here with a chance of 5e-4 at most.
"""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import exactbayes as eb
from exactbayes.families.contract import family_of
from exactbayes.mixture.gaps import gaps_to_draw
from exactbayes.mixture.hyperpriors import draw_base, learnt_values, scale_floor
from exactbayes.mixture.kernels.chain import ChainState, Target
from exactbayes.mixture.kernels.choice import target_of
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan, run_sweeps
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.latent import Latent
from exactbayes.mixture.prior import partition_law
from mixture_cases import FAMILIES, LAWS, Z_LIMIT, blocks_of, chance_of_sizes, largest_z, summaries
from seatings import seatings
from table_cases import BASE, BESIDE, TABLE, WITH_GAPS, evidence_by_block

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning"),
]

QUIETLY = {"missing": "impute", "tune": 50, "random_seed": 1, "cores": 1, "progressbar": False}


def enumerated(evidence, law, n=6):
    """Every partition, its posterior probability, and the log evidence."""
    every, evidence = seatings(n), cache(evidence)
    logs = [
        np.log(chance_of_sizes(law, tuple(sorted(map(len, blocks))))) + sum(map(evidence, blocks))
        for blocks in map(blocks_of, every)
    ]
    return np.array(every), special.softmax(logs), special.logsumexp(logs)


def prior_of(base, law="DP"):
    kind, fields = LAWS[law]
    return kind(base=base, **fields)


@pytest.mark.parametrize(("y", "law"), [(TABLE, "DP"), (WITH_GAPS, "Pitman-Yor")])
def test_the_exact_posterior_and_the_sampler_follow_enumeration(y, law):
    every, chances, evidence = enumerated(lambda rows: evidence_by_block(y, rows), law)
    prior, expected = prior_of(BASE, law), chances @ summaries(every)
    exact = prior.update(y, missing="impute", **BESIDE)
    assert exact.log_evidence == pytest.approx(evidence, abs=1e-9)
    assert_allclose(exact.similarity()[np.triu_indices(6, 1)], expected[1:], atol=1e-9)
    fit = eb.fit_mixture(y, prior, draws=4000, **QUIETLY, **BESIDE)
    assert largest_z(summaries(fit.label_draws()), expected) < Z_LIMIT
    assert eb.check(fit, exact).verdict == "pass"

    other = prior.update(y.assign(colour="green"), missing="impute", **BESIDE)
    assert eb.check(fit, other).verdict == "fail"


def test_latent_classes_follow_enumeration():
    base, y = BASE.blocks["colour"], TABLE["colour"]
    every, chances, _ = enumerated(lambda rows: base.log_evidence(y.iloc[list(rows)]), "DP")
    fit = eb.fit_mixture(y, prior_of(base), draws=4000, **QUIETLY)
    assert largest_z(summaries(fit.label_draws()), chances @ summaries(every)) < Z_LIMIT
    assert fit.predictive().pmf(["red", "green", "blue"]).sum() == pytest.approx(1)


# With gaps in its second column alone, a Normal block is its first column's times a regression's.
JOINT, PLANE, _ = FAMILIES["NormalInverseWishart"]
NESTED = np.where([[0, 1], [0, 0], [0, 0], [0, 1], [0, 0], [0, 0]], np.nan, PLANE)


def nested_evidence(rows):
    y, first = NESTED[list(rows)], family_of(JOINT).select([0]).prior
    whole = y[~np.isnan(y[:, 1])]
    regression = JOINT.log_evidence(whole) - first.log_evidence(whole[:, :1])
    return first.log_evidence(y[:, :1]) + regression


def nested_mean(rows):
    """Of the gap in row 0, if its cluster has these rows."""
    y = NESTED[list(rows)]
    seen = JOINT.update(y[~np.isnan(y[:, 1])])
    return seen.mean[1] + seen.scale[0, 1] / seen.scale[0, 0] * (NESTED[0, 0] - seen.mean[0])


@pytest.mark.parametrize("law", ["DP", "Pitman-Yor"])
def test_drawn_gaps_follow_enumeration(law):
    every, chances, evidence = enumerated(nested_evidence, law)
    fit = eb.fit_mixture(NESTED, prior_of(JOINT, law), draws=10_000, **QUIETLY)
    assert largest_z(summaries(fit.label_draws()), chances @ summaries(every)) < Z_LIMIT

    means = np.array([nested_mean(np.flatnonzero(labels == labels[0])) for labels in every])
    drawn = np.array([[table.iloc[0, 1]] for table in fit.impute(800, random_seed=1)])
    assert largest_z(drawn, chances @ means) < Z_LIMIT
    # The mean is over 400 draws, each less noisy than a drawn gap.
    assert abs(fit.impute().iloc[0, 1] - chances @ means) < Z_LIMIT * drawn.std() / 20

    without = enumerated(lambda rows: nested_evidence([row + 1 for row in rows]), law, 5)[2]
    inverses = np.exp(-fit._draws.held_out[..., :1].astype(float))
    assert largest_z(inverses, np.exp(without - evidence)) < Z_LIMIT
    assert largest_z(inverses, 1.05 * np.exp(without - evidence)) > Z_LIMIT


def test_a_planted_error_in_the_drawn_gaps_is_caught():
    """One gap is held at its first value."""
    every, chances, _ = enumerated(nested_evidence, "DP")
    target = target_of(prior_of(JOINT), family_of(JOINT).read(NESTED, missing="impute"))
    target.latent.gaps[0] = False
    runner = Runner(target, ChainState.start(target, np.zeros(6, int), np.random.default_rng(1)))
    labels = runner.run(CollapsedPlan(1, 1), 40_000, keep_every=1).labels
    assert largest_z(summaries(labels), chances @ summaries(every)) > Z_LIMIT


@pytest.mark.parametrize("label", [0, 1])
def test_a_wild_drawn_gap_does_not_hold_its_row(label):
    """Whether it starts among the others or alone, the row soon has a gap like their values."""
    target = target_of(prior_of(JOINT), family_of(JOINT).read(NESTED, missing="impute"))
    target.rows[0, 1] = 1e9
    labels = np.array([label, 0, 0, 0, 0, 0])
    state = ChainState.start(target, labels, np.random.default_rng(1))
    gaps = [
        (state := Runner.advance(state, target, CollapsedPlan(1, 1), 1)[0]).rows[0, 1]
        for _ in range(40)
    ]
    assert np.median(np.abs(gaps)) < 10 * np.abs(PLANE).max()


def test_a_row_with_gaps_is_scored_by_the_marginal_of_its_known_cells():
    exact = prior_of(BASE).update(TABLE, **BESIDE)
    x, known = TABLE.iloc[:3].astype(object), ["colour", "b", "visits", "d"]
    x[x.columns.difference(known)] = None
    scores = exact.predictive().logpdf(x, missing="impute")
    assert_allclose(scores, exact.predictive().marginal(known).logpdf(x[known]), rtol=1e-11)

    row = {name: values[5] for name, values in BESIDE.items()}
    before = {name: values[:5] for name, values in BESIDE.items()}
    earlier = prior_of(BASE).update(TABLE.iloc[:5], **before)
    score = earlier.predictive(**row).logpdf(TABLE.iloc[5])
    assert score == pytest.approx(exact.log_evidence - earlier.log_evidence)


def test_a_new_mix_of_columns_compiles_nothing():
    eb.fit_mixture(TABLE, prior_of(BASE), draws=10, **QUIETLY, **BESIDE)
    before = len(run_sweeps.signatures)
    for columns in (["flag", "colour"], ["a", "colour"], ["a", "b", "c", "flag"]):
        eb.fit_mixture(WITH_GAPS[columns], draws=10, **QUIETLY)
    assert len(run_sweeps.signatures) == before


N, ROUNDS = 5, 3000
GIVEN = family_of(BASE).select([TABLE.columns.get_loc(n) for n in ["d", "colour", "c", "f", "e"]])
STEPS = np.array([0.8, 0, 1.2, 0, 0.5])
GAPS = np.array([[1, 0, 0, 0, 0], [0, 1, 0, 1, 1], [1, 0, 1, 1, 1], [0, 0, 0, 1, 0], [0] * 5], bool)


def true_rows(base, labels, rng):
    atoms = family_of(base).draw((labels.max() + 1,), rng)
    return family_of(base).sample({k: values[labels] for k, values in atoms.items()}, N, {}, rng)


def statistics(base, labels, rows):
    """They tie the drawn gaps to the labels, to the rest of their row and to the base."""
    learnt = np.arcsinh(np.concatenate([np.ravel(v) for v in learnt_values(base).values()]))
    same, apart = labels[:, None] == labels, np.abs(rows[:, None] - rows)
    close = np.nansum(np.exp(-2 * apart)[same], axis=0)
    steps = rows[[0, 1, 3]] - rows[4]
    tilts = np.tanh(steps[:, [0, 3, 4]] * steps[:, [3, 4, 0]]).ravel()
    return [len(set(labels)), *same[:4, 4], same[0, 1], *learnt, *close, *tilts]


def geweke_z(plant=lambda runner: None):
    given, rng = GIVEN.prior, np.random.default_rng(3)
    law = partition_law(eb.PitmanYorMixture(concentration=0.1, discount=0.4, base=given))
    drawn = gaps_to_draw(GIVEN, np.where(GAPS, np.nan, 0))

    def simulate(base, labels):
        return np.where(GAPS & ~drawn, np.nan, true_rows(base, labels, rng))

    direct = []
    for _ in range(ROUNDS):
        base, labels = draw_base(given, STEPS, rng), law.sample(N, rng)[1]
        direct.append(statistics(base, labels, simulate(base, labels)))

    latent = Latent(np.zeros(GAPS.shape), STEPS * ~GAPS, scale_floor(given, STEPS), drawn)
    target = Target(given, law, latent.lower, latent, has_gaps=True)
    runner, chained = Runner(target, ChainState.start(target, labels, rng)), []
    runner.seating.store.clusters[0, 1 : runner.family.at.cache] = runner.family.pack(base)[0]
    plant(runner)
    for _ in range(ROUNDS):
        rows, labels = runner.seating.rows, runner.seating.labels
        rows[:] = simulate(base, labels)
        latent.lower[:] = (np.rint(rows / np.where(STEPS, STEPS, 1)) - 0.5) * STEPS
        runner.set_labels(labels)
        run = runner.run(CollapsedPlan(thin=8, proposals=1), draws=1)
        base = family_of(runner.family.unpack(given, run.clusters[:1, 1:])).take(0).prior
        chained.append(statistics(base, runner.seating.labels, rows))

    batches = np.reshape(chained, (40, ROUNDS // 40, -1)).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + np.var(direct, axis=0) / ROUNDS)
    return np.max(np.abs(batches.mean(axis=0) - np.mean(direct, axis=0)) / error)


def test_gaps_rounding_and_a_learnt_base_keep_the_joint_distribution():
    assert geweke_z() < Z_LIMIT


def wrong_floor(runner):
    runner.target.latent.floor[:] = runner.target.latent.floor[[3, 1, 0, 2, 4]]


def test_a_planted_error_breaks_the_joint_distribution():
    assert geweke_z(wrong_floor) > Z_LIMIT
