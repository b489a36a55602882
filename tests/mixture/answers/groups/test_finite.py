"""The posterior of a mixture with exactly k components, and the pooling of its chains."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import exactbayes as eb
from exactbayes.mixture.answers.groups import finite
from exactbayes.mixture.answers.groups.memberships import Memberships, likeliest
from mixture_cases import Z_LIMIT, largest_z
from seatings import seatings

Y = np.array([-1.6, -1.3, -1.1, -0.8, -0.7, 0.1, 1.4])
X = np.array([-1.0, 0.3, 1.5])
BASE = eb.NormalMean(mean=0, sd=2, noise_sd=0.5)


def enumerated():
    """Over all the partitions into two: the density at X, and which rows are with the first."""
    logs, answers = [], []
    for labels in (each for each in map(np.array, seatings(len(Y))) if each.max() == 1):
        parts = [Y[labels == label] for label in (0, 1)]
        logs.append(sum(special.gammaln(4 + len(part)) + BASE.log_evidence(part) for part in parts))
        terms = [(4 + len(part)) * BASE.update(part).predictive().pdf(X) for part in parts]
        answers.append([*sum(terms) / (8 + len(Y)), *(labels == labels[0])[-3:-1]])
    return special.softmax(logs) @ np.array(answers)


def sampled(rng):
    """The same, from each of several runs."""
    fit = eb.fit_mixture(Y, eb.DPMixture(concentration=1, base=BASE), random_seed=1)
    target, points = fit._target, fit._fitted_points
    base, answers = finite.ChainState.start(target, np.zeros(7, int), rng).base, []
    for _ in range(80):
        found = finite.finite_mixture(target, points, 2, [np.arange(7) % 2], base, rng)
        density = np.exp(found.components.log_density(X[:, None]))
        answers.append([*density, *found.chances[-3:-1, found.labels[0]]])
    return np.array(answers)[None]


@pytest.mark.slow
def test_it_samples_the_posterior_of_exactly_two_components(rng, monkeypatch):
    exact = enumerated()
    assert largest_z(sampled(rng), exact) < Z_LIMIT
    monkeypatch.setattr(finite, "WEIGHT_CONCENTRATION", 1.0)
    assert largest_z(sampled(rng), exact) > Z_LIMIT


@pytest.mark.parametrize("lead", [0, 1, 6])
def test_a_chains_weight_is_the_chance_that_its_lead_is_real(lead, rng):
    """A lead of so many standard errors. It is hundreds of nats, which alone would be decisive."""
    differences = 10 * (stats.zscore(rng.normal(size=400)) + lead / 20)
    weights = finite.chain_weights(np.column_stack([np.zeros(400), differences]), rng)
    chance = stats.norm.cdf(lead)
    assert weights[1] == pytest.approx(chance, abs=Z_LIMIT * np.sqrt(chance * (1 - chance) / 200))


def test_draws_that_differ_only_in_their_numbering_agree():
    labels = np.array([[0, 0, 1, 1, 2, 2], [2, 2, 0, 0, 1, 1], [1, 1, 2, 0, 0, 0]])
    chances, groups = finite.relabelled(labels, np.array([0.5, 0.3, 0.2]), 3)
    assert_array_equal(groups, [[0, 1, 2], [1, 2, 0], [2, 0, 1]])
    assert_allclose(chances[np.arange(6), labels[0]], [1, 1, 1, 0.8, 1, 1])


def test_every_group_gets_the_row_that_costs_least():
    assert likeliest(np.array([[0.9, 0.1], [0.6, 0.4], [0.7, 0.3]])).tolist() == [0, 1, 0]


def test_one_mode_gives_the_labels_where_their_average_would_all_but_empty_a_group():
    first, second = np.eye(3)[[0, 0, 2, 2, 1, 1, 1, 1]], np.eye(3)[[0, 0, 0, 0, 1, 1, 2, 2]]
    pooled = 0.4 * first + 0.3 * second + 0.3 * np.eye(3)[[2, 2, 0, 0, 1, 1, 1, 1]]
    assert_array_equal(Memberships(pooled, None, None, first).labels, first.argmax(axis=1))
    assert_array_equal(Memberships(second, None, None, first).labels, second.argmax(axis=1))
