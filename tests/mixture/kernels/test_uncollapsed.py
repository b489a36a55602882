"""The sweep for large data, on a few rows in small blocks, and then through ``fit_mixture``.

A right sweep fails a test against enumeration with a chance of 1e-3 at most.
"""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb
from exactbayes.families.contract import family_of
from exactbayes.mixture.kernels import chain
from exactbayes.mixture.kernels.chain import ChainState, Run
from exactbayes.mixture.kernels.chains import Chains, Workers
from exactbayes.mixture.kernels.choice import target_of
from exactbayes.mixture.kernels.uncollapsed import kernel, sweep
from exactbayes.mixture.kernels.uncollapsed.kernel import (
    UncollapsedKernel,
    UncollapsedPlan,
    UncollapsedRunner,
)
from mixture_cases import (
    GALAXY_PRIOR,
    LAWS,
    Z_LIMIT,
    case,
    enumerated,
    largest_z,
    prior_of,
    standardised,
    start_of,
    summaries,
)
from table_cases import BASE, BESIDE, TABLE, evidence_by_block

pytestmark = pytest.mark.slow

GALAXIES = standardised(eb.datasets.galaxies())
PLAN = UncollapsedPlan(1, held=2, proposal_rate=0.2)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(kernel, "_BLOCK", 3)


def draws_of(prior, y, plan=PLAN, draws=2400, **row_data):
    target = target_of(prior, family_of(prior.base).read(y, **row_data))
    state = ChainState.start(target, np.zeros(len(y), dtype=int), np.random.default_rng(2))
    return UncollapsedRunner.advance(
        UncollapsedRunner.advance(state, target, plan, 50)[0], target, plan, draws, keep_every=1
    )[1]


def z_against_enumeration(family, law, plan=PLAN):
    prior, y, row_data = case(family, law)
    every, chances, _ = enumerated(prior.base, law, y, row_data)
    labels = draws_of(prior, y, plan, **row_data).labels
    return largest_z(summaries(labels), chances @ summaries(every))


@pytest.mark.parametrize(
    ("family", "law"),
    [("NormalGamma", law) for law in LAWS]
    + [(family, "Pitman-Yor with Gamma") for family in ("GammaPrecision", "NormalInverseWishart")],
)
def test_it_follows_enumeration(family, law, small_blocks):
    assert z_against_enumeration(family, law) < Z_LIMIT


def test_a_table_of_every_kind_of_block_follows_enumeration_with_gaps(small_blocks):
    y = TABLE.assign(b=TABLE["b"].mask(TABLE.index.isin(list("uwx"))))
    of_a = eb.NormalGamma(mean=0.3, kappa=0.3, shape=3.5 / 2, rate=1.5 / 2)

    def log_evidence(rows):
        # Only b has gaps, so p(a, b) = p(a) p(b | a), and the second needs only the whole rows.
        a, whole = y["a"].iloc[rows], y["b"].iloc[rows].notna()
        return evidence_by_block(y, rows) + of_a.log_evidence(a) - of_a.log_evidence(a[whole])

    exact = SimpleNamespace(log_evidence=log_evidence)
    every, chances, _ = enumerated(exact, "DP", np.arange(6), {})
    prior = eb.DPMixture(concentration=1.3, base=BASE)
    labels = draws_of(prior, y, draws=6000, missing="impute", **BESIDE).labels
    assert largest_z(summaries(labels), chances @ summaries(every)) < Z_LIMIT


#: Two batches, in which the head has several clusters and a move within it is the usual one.
MANY = np.linspace(-1.5, 1.5, 14) ** 3 / 3
PITMAN_YOR = eb.PitmanYorMixture(concentration=0.1, discount=0.5, base=GALAXY_PRIOR.base)


def z_against_exact(prior, y, draws=4000):
    exact, labels = (
        prior.update(y),
        draws_of(prior, y, UncollapsedPlan(1, held=5, proposal_rate=0.0), draws).labels,
    )
    pairs = exact.similarity()[np.triu_indices(len(y), 1)]
    return largest_z(summaries(labels), [exact.n_clusters().mean(), *pairs])


def test_it_needs_no_split_merge_to_be_right():
    assert z_against_exact(PITMAN_YOR, MANY, draws=8000) < Z_LIMIT


def test_weights_that_forget_the_discount_are_caught(monkeypatch):
    def planted(family, seating, *rest, draw_head=sweep.draw_head):
        return draw_head(
            family, seating._replace(prior=seating.prior._replace(discount=-0.5)), *rest
        )

    monkeypatch.setattr(kernel, "draw_head", planted)
    assert z_against_exact(PITMAN_YOR, MANY) > Z_LIMIT


def test_offers_that_forget_their_chance_are_caught(monkeypatch):
    def planted(*arguments):
        sums, offers = sweep.sweep_block(*arguments)
        offers[:, sweep.LOG_WEIGHT] += 0.3
        return sums, offers

    monkeypatch.setattr(kernel, "sweep_block", planted)
    assert z_against_exact(PITMAN_YOR, MANY) > Z_LIMIT


@pytest.mark.parametrize("family", ["NormalGamma", "NormalInverseWishart"])
def test_a_far_outlier_costs_no_digits(family, small_blocks):
    prior, y, _ = case(family)
    y = y.copy()
    y[2] = 1e6
    assert z_against_exact(prior, y, draws=2400) < Z_LIMIT


def test_held_out_scores_are_ratios_of_evidences():
    prior, y, _ = case("NormalGamma", "Pitman-Yor")
    alpha, discount, evidence = prior.concentration, prior.discount, prior.base.log_evidence
    run = draws_of(prior, y, draws=6)
    for labels, scores in zip(run.labels, run.held_out, strict=True):
        for i, score in enumerate(scores):
            rest, others = np.delete(y, i), np.delete(labels, i)
            mates = [rest[others == label] for label in set(others)]
            total = (alpha + discount * len(mates)) * np.exp(evidence([y[i]])) + sum(
                (len(each) - discount) * np.exp(evidence([*each, y[i]]) - evidence(each))
                for each in mates
            )
            assert_allclose(score, np.log(total / (alpha + len(rest))), rtol=1e-6)


def assert_same(run, other):
    for name, values in vars(run).items():
        assert_array_equal(values, getattr(other, name), err_msg=name)


@pytest.mark.parametrize("latent", [{}, {"learn_base": True, "resolution": 0.1}])
def test_running_on_and_more_threads_change_no_bit(latent, small_blocks):
    target, start = start_of(replace(GALAXY_PRIOR, **latent), GALAXIES)
    plan = UncollapsedPlan(2, held=8, proposal_rate=2.0)
    whole, state, parts = (
        UncollapsedRunner.advance(start, target, plan, 30, keep_every=7)[1],
        start,
        [],
    )
    for draws, threads in [(1, 2), (0, 1), (8, 3), (21, 2)]:
        target, state = pickle.loads(pickle.dumps((target, state)))
        state, run = UncollapsedRunner.advance(state, target, plan, draws, 7, chain.Watch(threads))
        parts.append(run)
    assert len(whole.labels) == 5
    assert_same(Run.joined(parts), whole)


def test_running_out_of_room_changes_no_draw(monkeypatch):
    def run(rooms):
        monkeypatch.setattr(chain, "_ROOMS", rooms)
        target, start = start_of(prior_of("NormalGamma", concentration=500), GALAXIES)
        return UncollapsedRunner.advance(start, target, PLAN, 20, keep_every=1)

    (cramped, first), (_, second) = run((20, 40, 100)), run((100,))
    assert cramped.room == 100
    assert_same(first, second)


def test_ctrl_c_stops_a_run_that_would_take_hours():
    def interrupt(_):
        raise KeyboardInterrupt

    target, start = start_of(GALAXY_PRIOR, np.tile(GALAXIES, 2000))
    chains = Chains(target, [start, start], UncollapsedKernel.advance, Workers(cores=4), interrupt)
    with pytest.raises(KeyboardInterrupt):
        chains.run(UncollapsedPlan(10**7, held=1000, proposal_rate=0.0), 1, 1.0)


def three_groups(n):
    rng = np.random.default_rng(5)
    return np.array([-6.0, 0.0, 3.0])[rng.choice(3, n, p=[0.2, 0.5, 0.3])] + rng.normal(size=n)


@pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")
class TestLargeFits:
    def test_one_seed_gives_one_fit_that_can_be_saved_and_extended(self, tmp_path):
        y, options = three_groups(70_000), {"chains": 1, "thin": 1, "random_seed": 1}
        whole = eb.fit_mixture(y, draws=60, cores=1, **options)
        first = eb.fit_mixture(y, draws=40, cores=2, **options)
        first.save(tmp_path / "fit.nc")
        for shorter in (first, eb.MixtureFit.load(tmp_path / "fit.nc")):
            assert_array_equal(shorter.extend(20).label_draws(), whole.label_draws())

        x = np.array([-6.0, -1.0, 0.0, 1.5, 3.0])
        truth = stats.norm.pdf(x[:, None], [-6, 0, 3]) @ [0.2, 0.5, 0.3]
        # A bin of half an sd holds over 2,500 rows at each point, so its error would be under 2%.
        assert_allclose(whole.predictive().pdf(x), truth, rtol=0.05)

    def test_many_tight_groups_are_found(self):
        rng = np.random.default_rng(6)
        groups = rng.integers(40, size=30_000)
        y = 30.0 * groups + rng.normal(size=len(groups))
        fit = eb.fit_mixture(y, draws=10, tune=10, thin=1, chains=2, random_seed=1)
        for labels in fit.label_draws()[:, -1]:
            assert np.count_nonzero(np.bincount(labels) > 400) == 40
