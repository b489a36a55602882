"""The sweeps against enumeration. A right one fails a test with a chance of 1e-3 at most."""

import numpy as np
import pytest

import exactbayes as eb
from exactbayes.mixture.kernels import kernel_for
from exactbayes.mixture.sampler.loop import Plan
from exactbayes.mixture.sampler.runner import Runner
from exactbayes.mixture.sampler.state import Seating
from mixture_cases import (
    FAMILIES,
    GALAXY_PRIOR,
    LAWS,
    Z_LIMIT,
    case,
    enumerated,
    largest_z,
    standardised,
    summaries,
)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("family", FAMILIES)
def test_fit_mixture_follows_enumeration(family, law):
    prior, y, facts = case(family, law)
    every, chances, _ = enumerated(prior.base, law, y, facts)
    fit = eb.fit_mixture(y, prior, draws=4000, tune=50, random_seed=1, cores=1, **facts)
    assert largest_z(summaries(fit.label_draws()), chances @ summaries(every)) < Z_LIMIT


def draws_of(prior, y, plan, draws=20_000, plant=lambda seating: seating):
    n, rows = len(y), prior.base._read(y)[1]
    seating = plant(Seating.of(prior._law.discount, prior._law.log_v(n, n), n))
    rng = np.random.default_rng(2)
    runner = Runner(kernel_for(prior.base, n), prior.base, rows, np.zeros(n), seating, rng)
    runner.run(plan, 50)
    return summaries(runner.run(plan, draws, keep_every=1).labels)


def z_against_exact(prior, y, plan, **options):
    exact = prior.update(y)
    pairs = exact.similarity()[np.triu_indices(len(y), 1)]
    return largest_z(draws_of(prior, y, plan, **options), [exact.n_clusters().mean(), *pairs])


#: Enough rows to fill a second block of clusters, and several batches of a split.
MANY = np.linspace(-1.5, 1.5, 14) ** 3 / 3
PLANS = {
    "Gibbs alone": Plan(1, 0),
    "backwards": Plan(1, 2, backwards=True),
    "mostly split-merge": Plan(1, 30),
}


@pytest.mark.parametrize("concentration", [0.3, 12])
@pytest.mark.parametrize("plan", PLANS)
def test_each_move_keeps_the_posterior(plan, concentration):
    prior = eb.DPMixture(concentration=concentration, base=GALAXY_PRIOR.base)
    assert z_against_exact(prior, MANY, PLANS[plan]) < Z_LIMIT


def test_a_wrong_weight_in_gibbs_is_caught():
    def plant(seating):
        return seating._replace(log_join=0.9 * seating.log_join)

    assert z_against_exact(GALAXY_PRIOR, MANY, PLANS["Gibbs alone"], plant=plant) > Z_LIMIT


def test_a_wrong_ratio_in_split_merge_is_caught():
    def plant(seating):
        return seating._replace(log_cohesion=0.95 * seating.log_cohesion)

    assert z_against_exact(GALAXY_PRIOR, MANY, PLANS["mostly split-merge"], plant=plant) > Z_LIMIT


@pytest.mark.parametrize("family", ["NormalMean", "NormalGamma", "NormalInverseWishart"])
def test_a_far_outlier_costs_no_digits(family):
    prior, y, _ = case(family)
    y = y.copy()
    y[2] = 1e6
    assert z_against_exact(prior, y, Plan(1, 1)) < Z_LIMIT


def test_the_benchmarks_reach_their_published_means():
    fit = eb.fit_mixture(standardised(eb.datasets.galaxies()), GALAXY_PRIOR, random_seed=1)
    posterior, root_ess = fit.idata["posterior"], np.sqrt(fit.diagnostics["ess"])
    for name, published, rounding in [("n_clusters", 7.0, 0.05), ("entropy", 1.38, 0.005)]:
        error = float(posterior[name].std()) / root_ess[name]
        assert abs(posterior[name].mean() - published) < rounding + 4 * error

    base = eb.NormalInverseWishart(mean=[0, 0], kappa=0.1, df=5, scale=0.4 * np.eye(2))
    prior = eb.DPMixture(concentration=1, base=base)
    fit = eb.fit_mixture(standardised(eb.datasets.faithful()), prior, random_seed=1)
    error = fit.n_clusters().std() / np.sqrt(fit.diagnostics["ess"]["n_clusters"])
    assert abs(fit.n_clusters().mean() - 5.1) < 0.1 + 4 * error
