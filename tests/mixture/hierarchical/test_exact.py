"""The exact posterior of groups, against seating the rows one at a time."""

import numpy as np
import pytest
from scipy import stats

import exactbayes as eb
from grouped_cases import GROUPS, KNOWN, UNKNOWN, enumerated, grouped_prior
from mixture_cases import FAMILIES, WITH_ROW_DATA, Z_LIMIT, largest_z, summaries
from mixture_tiers import by_family
from table_cases import BASE, BESIDE, WITH_GAPS

BASES = FAMILIES | WITH_ROW_DATA
NORMAL, Y, _ = FAMILIES["NormalGamma"]
both_levels = pytest.mark.parametrize("levels", [KNOWN, UNKNOWN], ids=["known", "unknown"])


@pytest.mark.parametrize("family", by_family(BASES))
def test_every_base_has_the_enumerated_posterior(family):
    base, y, row_data = BASES[family]
    every, chances, log_evidence, _ = enumerated(base, y, row_data, GROUPS, KNOWN)
    exact = grouped_prior(base=base).update(y, groups=GROUPS, **row_data)
    count, *pairs = chances @ summaries(every)

    assert exact.log_evidence == pytest.approx(log_evidence, abs=1e-10)
    assert exact.n_clusters().mean() == pytest.approx(count, abs=1e-10)
    assert exact.similarity()[np.triu_indices(6, 1)] == pytest.approx(pairs, abs=1e-10)


def test_unknown_concentrations_are_integrated_out():
    _, _, log_evidence, means = enumerated(NORMAL, Y, {}, GROUPS, UNKNOWN)
    exact = grouped_prior(levels=UNKNOWN).update(Y, groups=GROUPS)
    assert exact.log_evidence == pytest.approx(log_evidence, abs=1e-7)
    assert [exact.marginals()[name].mean() for name in UNKNOWN] == pytest.approx(means, rel=1e-6)


@both_levels
@pytest.mark.parametrize("group", ["a", "c", None])
def test_the_predictive_is_a_ratio_of_evidences(levels, group):
    y, groups = Y[:4], GROUPS[:4]
    before = enumerated(NORMAL, y, {}, groups, levels)[2]
    after = enumerated(NORMAL, [*y, 0.7], {}, [*groups, group], levels)[2]
    predictive = grouped_prior(levels=levels).update(y, groups=groups).predictive(group=group)
    assert predictive.logpdf(0.7) == pytest.approx(after - before, abs=1e-7)


def test_its_limits_are_one_pooled_mixture_and_one_cluster_a_group():
    pooled = eb.DPMixture(concentration=1.7, base=NORMAL).log_evidence(Y)
    apart = sum(NORMAL.log_evidence(Y[np.equal(GROUPS, group)]) for group in "abc")
    alike = grouped_prior(concentration=1e12)
    unlike = grouped_prior(concentration=1e-12, top_concentration=1e12)

    assert alike.log_evidence(Y, groups=GROUPS) == pytest.approx(pooled)
    assert grouped_prior().log_evidence(Y, groups=range(6)) == pytest.approx(pooled)
    assert unlike.log_evidence(Y, groups=GROUPS) == pytest.approx(apart)


@pytest.mark.slow
def test_a_table_with_gaps_pools_as_it_should():
    given = {"missing": "impute"} | BESIDE
    pooled = eb.DPMixture(concentration=1.7, base=BASE).log_evidence(WITH_GAPS, **given)
    alike = grouped_prior(concentration=1e12, base=BASE)
    assert alike.log_evidence(WITH_GAPS, groups=GROUPS, **given) == pytest.approx(pooled)


@pytest.mark.slow
def test_its_draws_follow_it():
    every, chances, _, means = enumerated(NORMAL, Y, {}, GROUPS, UNKNOWN)
    exact = grouped_prior(levels=UNKNOWN).update(Y, groups=GROUPS)
    drawn = exact.draw(5000, random_seed=1)["posterior"]
    values = np.dstack([summaries(drawn["labels"]), *(drawn[name] for name in UNKNOWN)])
    assert largest_z(values, [*chances @ summaries(every), *means]) < Z_LIMIT


@pytest.mark.slow
def test_simulations_follow_the_prior(rng):
    """A right simulator fails with a chance of 2e-4."""
    prior, groups = grouped_prior(levels=UNKNOWN), GROUPS[:5]
    flat = eb.NormalMean(mean=0, sd=1e-9, noise_sd=1)
    every, chances, _, _ = enumerated(flat, np.zeros(5), {}, groups, UNKNOWN)
    drawn = [tuple(prior.simulate(5, rng, groups=groups)[0]["labels"]) for _ in range(2500)]
    seen = [drawn.count(tuple(each)) for each in every]
    by_count = np.bincount(every.max(axis=1), chances)

    assert stats.chisquare(seen, 2500 * chances).pvalue > 1e-4
    assert prior.n_clusters(5, groups=groups).pmf(range(1, 6)) == pytest.approx(by_count, abs=0.005)
    table = prior.update(Y[:5], groups=groups).n_clusters_table()
    assert table["prior"].to_numpy() == pytest.approx(by_count, abs=1e-7)


def test_what_it_cannot_do_is_refused():
    with pytest.raises(ValueError, match="its limit is 10 rows, and there are 11"):
        grouped_prior().update(np.arange(11), groups=[0] * 11)
    with pytest.raises(ValueError, match="cannot learn the base"):
        grouped_prior(learn_base=True).update(Y, groups=GROUPS)
    with pytest.raises(TypeError, match="needs groups="):
        grouped_prior().update(Y)
    assert grouped_prior().update([], groups=[]) == grouped_prior()
