"""The sweeps against enumeration. A right one fails a test with a chance of 1e-3 at most."""

import inspect

import numba
import numpy as np
import pytest
from scipy import stats

import exactbayes as eb
from exactbayes.mixture.kernels.collapsed import split_merge
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.collapsed.split_merge import EarlyRejection
from mixture_cases import (
    FAMILIES,
    GALAXY_PRIOR,
    LAWS,
    Z_LIMIT,
    case,
    enumerated,
    largest_z,
    standardised,
    start_of,
    summaries,
)
from mixture_tiers import by_family


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("family", by_family(FAMILIES))
def test_fit_mixture_follows_enumeration(family, law):
    prior, y, row_data = case(family, law)
    every, chances, _ = enumerated(prior.base, law, y, row_data)
    fit = eb.fit_mixture(y, prior, draws=4000, tune=50, random_seed=1, cores=1, **row_data)
    assert largest_z(summaries(fit.label_draws()), chances @ summaries(every)) < Z_LIMIT


def draws_of(prior, y, plan, draws=20_000, plant=lambda tables: tables):
    runner = Runner(*start_of(prior, y))
    runner.seating = runner.seating._replace(prior=plant(runner.seating.prior))
    runner.run(plan, 50)
    return summaries(runner.run(plan, draws, keep_every=1).labels)


def z_against_exact(prior, y, plan, **options):
    exact = prior.update(y)
    pairs = exact.similarity()[np.triu_indices(len(y), 1)]
    return largest_z(draws_of(prior, y, plan, **options), [exact.n_clusters().mean(), *pairs])


#: Enough rows to fill a second block of clusters, and several batches of a split.
MANY = np.linspace(-1.5, 1.5, 14) ** 3 / 3
PLANS = {
    "Gibbs alone": CollapsedPlan(1, 0),
    "backwards": CollapsedPlan(1, 2, backwards=True),
    "mostly split-merge": CollapsedPlan(1, 30),
    "impatient": CollapsedPlan(1, 30, patience=3),
    "reviewed": CollapsedPlan(1, 30, first_review=4),
}


@pytest.mark.parametrize("concentration", [0.3, 12])
@pytest.mark.parametrize("plan", PLANS)
def test_each_move_keeps_the_posterior(plan, concentration):
    prior = eb.DPMixture(concentration=concentration, base=GALAXY_PRIOR.base)
    assert z_against_exact(prior, MANY, PLANS[plan]) < Z_LIMIT


def test_a_wrong_weight_in_gibbs_is_caught():
    def plant(tables):
        return tables._replace(log_join=0.9 * tables.log_join)

    assert z_against_exact(GALAXY_PRIOR, MANY, PLANS["Gibbs alone"], plant=plant) > Z_LIMIT


def test_a_wrong_ratio_in_split_merge_is_caught():
    def plant(tables):
        return tables._replace(log_cohesion=0.95 * tables.log_cohesion)

    assert z_against_exact(GALAXY_PRIOR, MANY, PLANS["mostly split-merge"], plant=plant) > Z_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plan", "right", "wrong"),
    [
        ("reviewed", "", ""),
        ("reviewed", "if (log_s if splitting else log_m) <", "if splitting and log_s <"),
        ("impatient", "while log_allocation + log_s >= lowest", "while log_allocation >= lowest"),
    ],
    ids=["right", "merges never given up", "splits given up unallowed for"],
)
def test_giving_up_is_exact_only_if_it_is_allowed_for(plan, right, wrong):
    """Among so few rows the usual review seldom bites, so this one is far harsher."""
    source = inspect.getsource(split_merge._allocate)
    assert right in source
    exec(source.replace(right, wrong), planted := vars(split_merge) | {"_DOUBT": -3.0})
    # Numba keeps what it has compiled of a function, so each caller is made anew as well.
    for caller in (split_merge._split_or_merge, split_merge.split_and_merge):
        exec(inspect.getsource(caller), planted)
    propose, (target, state) = planted["split_and_merge"], start_of(GALAXY_PRIOR, MANY)
    runner, early_rejection = (
        Runner(target, state),
        EarlyRejection(PLANS[plan].patience, PLANS[plan].first_review),
    )

    @numba.njit
    def make_proposals(family, seating, scratch, rng):
        propose(family, seating, scratch, 300, early_rejection, rng)

    counts = []
    for _ in range(4000):
        runner.run(CollapsedPlan(1, 0), 1)
        scratch = runner.scratch.split_merge
        make_proposals(runner.family, runner.seating, scratch, runner.rng)
        counts.append([len(set(runner.seating.labels))])
    z = largest_z(np.array(counts), GALAXY_PRIOR.update(MANY).n_clusters().mean())
    assert (z > Z_LIMIT) == (right != wrong)


@pytest.mark.parametrize("family", by_family(["NormalMean", "NormalGamma", "NormalInverseWishart"]))
def test_a_far_outlier_costs_no_digits(family):
    prior, y, _ = case(family)
    y = y.copy()
    y[2] = 1e6
    assert z_against_exact(prior, y, CollapsedPlan(1, 1)) < Z_LIMIT


def test_equal_weights_are_the_limit_of_a_huge_weight_concentration():
    def prior(gamma):
        base = eb.NormalGamma(mean=0, kappa=1, shape=2, rate=2)
        return eb.MixtureOfFiniteMixtures(
            components=stats.geom(0.3), weight_concentration=gamma, base=base
        )

    y = [-3, -2.5, 0, 4, 5]
    counts = draws_of(prior(1e16), y, CollapsedPlan(1, 8))[:, :1]
    assert largest_z(counts, prior(1e6).update(y).n_clusters().mean()) < Z_LIMIT


@pytest.mark.slow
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
