"""Modes of a learnt base. A right sampler fails against enumeration with a chance of 3e-5."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score

import exactbayes as eb
from exactbayes.mixture.clusters import compiled_family
from exactbayes.mixture.clusters.normal_gamma import NormalGammaClusters
from exactbayes.mixture.clusters.store import empty_cluster
from exactbayes.mixture.kernels.chain import Run
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.jumps import BaseMode, Jumps, coordinates, seat_all
from exactbayes.mixture.kernels.starts import coarse_starts
from mixture_cases import (
    Z_LIMIT,
    blocks_of,
    chance_of_sizes,
    largest_z,
    prior_of,
    start_of,
)
from seatings import seatings

short_runs = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")

#: Three tight triples, or nine rows of one wide group: each reading has real mass.
TRIPLES = np.repeat([0, 1, 2], 3)
Y = np.array([-1, 0.1, 1.2])[TRIPLES] + 0.016 * np.array([-1, 0.2, 1, -1.3, 0, 0.8, -0.7, 0.1, 1.1])
#: A rate below this lies in the narrow mode.
NARROW = 8e-3
#: One base, as each learnable family writes it.
BASES = {
    "NormalGamma": eb.NormalGamma(mean=0, kappa=0.5, shape=1.5, rate=0.25),
    "DiagonalNormalGamma": eb.DiagonalNormalGamma(mean=[0], kappa=0.5, shape=1.5, rate=0.25),
    "NormalInverseWishart": eb.NormalInverseWishart(mean=[0], kappa=0.5, df=3, scale=[[0.5]]),
}


def learning(family="NormalGamma", law="DP"):
    return prior_of(family, law, base=BASES[family], learn_base=True)


@cache
def enumerated(law):
    """The narrow mode's mass and the mean number of clusters, over partitions and bases."""
    lowest = start_of(learning(), Y)[0].latent.floor[0] / 2
    edges = np.append(np.geomspace(lowest, NARROW, 25)[:-1], np.geomspace(NARROW, 6, 25))
    kappa, rate = np.geomspace(1e-9, 10, 36)[:, None], np.sqrt(edges[1:] * edges[:-1])
    log_prior = np.log(kappa * rate * np.diff(np.log(edges))) - kappa / 0.5 - rate / 0.25

    @cache
    def log_evidence(block):
        y = Y[list(block)]
        n, squares = len(y), len(y) * (y.var() + kappa / (kappa + len(y)) * y.mean() ** 2)
        gammas = special.gammaln(1.5 + n / 2) + 1.5 * np.log(rate) - special.gammaln(1.5)
        return gammas - (1.5 + n / 2) * np.log(rate + squares / 2) - np.log1p(n / kappa) / 2

    totals = np.zeros(3)
    for blocks in map(blocks_of, seatings(len(Y))):
        chance = chance_of_sizes(law, tuple(sorted(map(len, blocks))))
        mass = chance * np.exp(log_prior + sum(map(log_evidence, blocks))).sum(axis=0)
        totals += mass.sum(), mass[rate < NARROW].sum(), len(blocks) * mass.sum()
    assert 0.1 < totals[1] / totals[0] < 0.9
    return totals[1:] / totals[0]


def jumps_between_the_two(prior, stages, anchored):
    target, state = start_of(prior, Y[:, None], labels=TRIPLES)
    learnt, modes = compiled_family(target.base).learnt(), []
    for labels in (TRIPLES, 0 * TRIPLES):
        held = replace(state, labels=labels.astype(np.int32))
        _, run = Runner.advance(
            held, target, CollapsedPlan(10, 0, hold_labels=True), 200, keep_every=1
        )
        modes.append(BaseMode.of(coordinates(learnt, bases_of(run)[20:]), run.labels))
    # Any anchors are right. These are often together, and a jump must then be refused.
    modes[1] = replace(modes[1], anchors=np.array([0, 8]))
    return target, state, Jumps(modes, stages, anchored, most_clusters=len(Y))


def bases_of(run):
    return run.clusters[run.clusters[:, 0] == 0]


def z_of_jumps(family, law, stages, anchored):
    target, state, jumps = jumps_between_the_two(learning(family, law), stages, anchored)
    draws = []
    for _ in range(2400):
        state, run = Runner.advance(jumps.jump(state, target), target, CollapsedPlan(1, 0), 1)
        rate = bases_of(run)[0, -1] / (2 if family == "NormalInverseWishart" else 1)
        draws.append([rate < NARROW, run.n_clusters[0]])
    assert np.count_nonzero(np.diff(np.array(draws)[:, 0])) > 150
    return largest_z(np.array(draws), enumerated(law))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "law", "stages", "anchored"),
    [
        ("NormalGamma", "DP with Gamma", 0, False),
        ("NormalGamma", "DP", 2, True),
        ("DiagonalNormalGamma", "finite", 2, False),
        ("NormalInverseWishart", "Pitman-Yor with Gamma", 0, True),
    ],
)
def test_jumps_give_each_mode_its_mass(family, law, stages, anchored):
    assert z_of_jumps(family, law, stages, anchored) < Z_LIMIT


@pytest.mark.slow
def test_a_wrong_hyperprior_in_jumps_is_caught(monkeypatch):
    right = NormalGammaClusters.log_hyperprior

    def wrong(self, base, floor):
        return right(self, base, floor) + 0.25 * np.log(base[self.learnt().scales[0]])

    monkeypatch.setattr(NormalGammaClusters, "log_hyperprior", wrong)
    assert z_of_jumps("NormalGamma", "DP", 0, anchored=False) > Z_LIMIT


def test_anchors_have_the_weight_of_clusters_of_their_own(rng):
    target, state = start_of(prior_of("NormalGamma"), Y)
    labels, log_weight = seat_all(target, state.base, np.arange(9), 0, rng)
    assert len(set(labels)) == 9
    assert_allclose(log_weight, 8 * np.log(1.3) + sum(target.base.log_evidence([y]) for y in Y))


@pytest.mark.slow
@short_runs
@pytest.mark.parametrize("law", ["DP with Gamma", "finite"])
def test_a_fit_gives_each_mode_its_mass(law):
    posterior = eb.fit_mixture(Y, learning(law=law), random_seed=1).idata["posterior"]
    draws = np.stack([posterior["rate"] < NARROW, posterior["n_clusters"]], axis=-1)
    assert largest_z(draws, enumerated(law)) < Z_LIMIT


@pytest.mark.slow
def test_running_on_is_running_longer_with_jumps():
    target, start, jumps = jumps_between_the_two(learning(), 2, anchored=True)
    whole = jumps.advance(Runner.advance, start, target, CollapsedPlan(1, 1), 50, keep_every=4)[1]
    state, first = jumps.advance(
        Runner.advance, start, target, CollapsedPlan(1, 1), 19, keep_every=4
    )
    jumps, state = pickle.loads(pickle.dumps((jumps, state)))
    parts = Run.joined(
        [
            first,
            jumps.advance(Runner.advance, state, target, CollapsedPlan(1, 1), 31, keep_every=4)[1],
        ]
    )
    assert_array_equal(parts.clusters, whole.clusters)
    assert_array_equal(parts.labels, whole.labels)


def test_the_hyperprior_of_a_factored_scale_is_the_wishart(rng):
    given = eb.NormalInverseWishart(mean=[0] * 3, kappa=0.3, df=5, scale=np.eye(3) + 0.4)
    family, wishart, gaps = compiled_family(given), stats.wishart(4, given.scale / 4), []
    for scale in wishart.rvs(4, random_state=rng):
        kappa = rng.exponential()
        base = empty_cluster(family, replace(given, kappa=kappa, scale=scale))
        steps = 1e-6 * np.eye(len(base))[np.append(*family.learnt()[1:])]
        moved = family.unpack(given, (base + steps)[:, 1 : family.at.cache]).scale
        log_jacobian = np.linalg.slogdet((moved - scale)[:, *np.tril_indices(3)] / 1e-6)[1]
        expected = stats.expon(scale=0.3).logpdf(kappa) + wishart.logpdf(scale) + log_jacobian
        gaps.append(family.log_hyperprior(base, np.zeros(3)) - expected)
    assert_allclose(gaps, gaps[0], atol=1e-4)


def line_of_groups(count, rows, apart, rng):
    labels = np.repeat(np.arange(count), rows)
    return apart * labels + rng.normal(size=len(labels)), labels


def test_chains_start_apart_in_labels_and_in_base(rng):
    y = line_of_groups(20, 10, 30, rng)[0]
    target = start_of(eb.DPMixture.for_data(y), y)[0]
    states = coarse_starts(target, rng.spawn(4))
    assert [len(set(state.labels)) for state in states][:3] == [1, 3, 8]
    assert len(set(states[3].labels)) > 20
    rate = compiled_family(target.base).learnt().scales
    assert states[0].base[rate] > 10 * states[3].base[rate]


def test_twenty_tight_groups_are_found_and_the_chains_agree(rng):
    y, labels = line_of_groups(20, 10, 30, rng)
    assert adjusted_rand_score(labels, eb.fit_mixture(y, random_seed=1).partition().labels) == 1


@pytest.mark.slow
@short_runs
@pytest.mark.parametrize(
    ("count", "rows", "apart", "options"),
    [
        (5, 4, 100, {}),
        (15, 10, 30, {"chains": 1, "tune": 0}),
        (50, 10, 30, {}),
        (100, 4, 100, {}),
        (100, 60, 100, {"draws": 20}),  # warm-up starts on a subset, and Ward's tree is of one too
    ],
)
def test_groups_on_a_line_are_found_with_their_own_width(count, rows, apart, options, rng):
    y, labels = line_of_groups(count, rows, apart, rng)
    fit = eb.fit_mixture(y, random_seed=1, **{"draws": 100} | options)
    assert adjusted_rand_score(labels, fit.partition().labels) > 0.97
    # Clusters of variance 1 have a rate near their shape, so the floor is not in the way.
    assert 0.3 < fit.idata["posterior"]["rate"].median() < 4


@pytest.mark.slow
@short_runs
@pytest.mark.parametrize("kind", [eb.DPMixture, eb.PitmanYorMixture, eb.MixtureOfFiniteMixtures])
@pytest.mark.parametrize("base", [eb.NormalInverseWishart, eb.DiagonalNormalGamma])
def test_an_uneven_grid_is_found_under_every_prior(kind, base, rng):
    labels, places = (
        np.repeat(np.arange(49), rng.integers(4, 13, 49)),
        rng.uniform(30, 60, 7).cumsum(),
    )
    y = places[np.column_stack(np.divmod(labels, 7))] + rng.normal(size=(len(labels), 2))
    fit = eb.fit_mixture(y, kind.for_data(y, base=base), draws=100, random_seed=1)
    assert adjusted_rand_score(labels, fit.partition().labels) > 0.97


@pytest.mark.slow
@short_runs
def test_groups_in_one_column_among_three_are_found(rng):
    line, labels = line_of_groups(40, 15, 60, rng)
    y = np.column_stack([rng.normal(size=(len(line), 2)), line])
    assert (
        adjusted_rand_score(labels, eb.fit_mixture(y, draws=100, random_seed=1).partition().labels)
        == 1
    )


@pytest.mark.slow
@short_runs
@pytest.mark.parametrize("shape", [(30, 1), (300, 1), (300, 3)])
def test_one_normal_group_stays_one(shape, rng):
    labels = eb.fit_mixture(rng.normal(size=shape), draws=200, random_seed=1).partition().labels
    assert np.bincount(labels).max() == shape[0]


@pytest.mark.slow
@pytest.mark.parametrize("chains", [1, 4])
def test_modes_that_cannot_be_crossed_or_weighed_are_named(chains, monkeypatch, rng, tmp_path):
    monkeypatch.setattr(Jumps, "propose", lambda self, state, *_: (state, -np.inf))
    with pytest.warns(
        eb.ConvergenceWarning, match=r"separate modes, with about \d and 2\d clusters"
    ):
        fit = eb.fit_mixture(line_of_groups(20, 10, 30, rng)[0], chains=chains, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, eb.MixtureFit.load(tmp_path / "fit.nc")):
        assert "Not converged" in repr(each)
        assert "separate modes" in each._repr_html_()
