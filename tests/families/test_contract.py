"""What every family owes the rest of the package."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import exactbayes as eb
from conjugate_cases import CASES, TABLE
from exactbayes._core.observations import Observations
from exactbayes._core.value import fields_of
from exactbayes.families.contract import family_of
from exactbayes.families.statistics import Moments, stacked
from exactbayes.mixture.storage.encoding import encode

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def assert_same(first, second):
    for name, value in fields_of(first).items():
        assert_allclose(value, getattr(second, name), rtol=1e-12, err_msg=name)


@every_case
@pytest.mark.parametrize("cut", [0, 2, 6])
def test_merged_statistics_are_those_of_all_the_rows(case, cut):
    family = family_of(case.prior)
    data = family.read(case.y, **case.row_data)
    merged = family.statistics(data[:cut]).merge(family.statistics(data[cut:]))
    assert_same(family.posterior(merged).prior, case.posterior)


@every_case
def test_a_batch_of_statistics_gives_a_batch_of_posteriors(case):
    family, groups = family_of(case.prior), np.array([[0, 3], [1, 4], [2, 5]])
    data = family.read(case.y, **case.row_data)
    apart = stacked([family.statistics(data[rows]) for rows in groups.T])
    for statistics in (family.statistics(data[groups]), apart):
        for name, marginal in family.posterior(statistics).marginals().items():
            each = [case.prior.update(**case.rows(rows)).marginals()[name] for rows in groups.T]
            assert_allclose(marginal.ppf(0.9), [one.ppf(0.9) for one in each], rtol=1e-12)


@given(st.lists(st.integers(-50, 50), max_size=40))
def test_running_moments_keep_their_digits_far_from_zero(values):
    y = np.array(values, dtype=float)
    running = Moments.of(y[None] + 1e14).running()
    assert running.count.tolist() == list(range(len(y) + 1))
    expected = [n * y[:n].var() for n in range(1, len(y) + 1)]
    assert_allclose(running.scatter[1:], expected, atol=1e-9)


def test_gaps_are_summed_out_or_refused():
    prior, y = CASES["DiagonalNormalGamma"].prior, TABLE.copy()
    y[1, 0] = y[:, 2] = np.nan
    family, data = family_of(prior), Observations(y)
    columns = [(family.select([i]).prior, y[~np.isnan(y[:, i]), i]) for i in range(3)]
    for i, (alone, seen) in enumerate(columns):
        assert_same(family.updated(data).select([i]).prior, alone.update(seen))
    evidence = sum(alone.log_evidence(seen) for alone, seen in columns)
    assert family.log_evidence(data) == pytest.approx(evidence)
    at = {"mu": np.ones(3), "precision": np.ones(3)}
    by_bayes = family.logpdf(at) + family.log_likelihood(at, data).sum() - evidence
    assert family.updated(data).logpdf(at) == pytest.approx(by_bayes)
    with pytest.raises(ValueError, match="NormalInverseWishart cannot take data with gaps"):
        family_of(CASES["NormalInverseWishart"].prior).updated(data)


@every_case
def test_a_subclass_has_its_parents_mathematics(case):
    mine = type("Mine", (type(case.prior),), {})(**fields_of(case.prior))
    posterior = mine.update(case.y, **case.row_data)
    assert type(posterior) is type(mine)
    assert encode(posterior)["value"] == type(case.prior).__name__
    assert_same(posterior, case.posterior)
    paths = [eb.learning_path(prior, case.y, **case.row_data) for prior in (mine, case.prior)]
    assert paths[0].equals(paths[1])


@every_case
def test_a_predictive_shows_its_methods(case):
    predictive, family = case.prior.predictive(), family_of(case.prior)
    density = ["pmf", "logpmf"] if family.discrete else ["pdf", "logpdf"]
    assert {*density, "cdf", "sf", "ppf", "interval", "mean", "std", "rvs"} <= {*dir(predictive)}
    if family.multivariate:
        with pytest.raises(ValueError, match="ppf needs one column, and there are 3"):
            predictive.ppf(0.5)
        assert not hasattr(predictive, "mean")
    else:
        assert predictive.moment(1) == pytest.approx(predictive.mean())
        assert predictive.sf(0) == pytest.approx(1 - predictive.cdf(0))
        assert predictive.interval(0.8) == pytest.approx(predictive.ppf([0.1, 0.9]))
        assert predictive.moment(1) == pytest.approx(predictive.mean())


def test_a_predictive_prints_its_values():
    alone = eb.NormalInverseWishart(mean=[1], kappa=1, df=2, scale=[[4]])
    assert repr(alone.predictive()) == "Predictive(t(2, 1, 2))"
    counts = eb.BetaBinomial(a=1, b=2).predictive(trials=3)
    assert repr(counts) == "Predictive(betabinom(3, 1, 2))"


@pytest.mark.parametrize("name", ["NormalGamma", "NormalInverseWishart"])
def test_a_subclass_is_checked_as_its_parent_is(name):
    posterior = CASES[name].posterior
    mine = type("Mine", (type(posterior),), {})(**fields_of(posterior))
    draws = posterior.draw(200, 2, random_seed=1)
    assert eb.check(draws, mine).table.equals(eb.check(draws, posterior).table)
