"""``check`` on right and wrong draws. Where one must pass, its false-alarm rate is 1 in 1,000."""

import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
import made_up_chains as chains
from conjugate_cases import CASES

SHAPE = (4, 1000)
NORMAL = stats.norm(3, 2)


def check_one(draws, target, false_alarm=0.001):
    return eb.check({"x": draws}, {"x": target}, false_alarm)


def off(report):
    assert report.verdict == "fail"
    return set(report.table.index[report.table["off"]])


@pytest.mark.parametrize(
    ("slip", "symptom"),
    [
        ("the noise variance for the prior's", ("mu", "mean")),
        ("an sd for a variance", ("mu", "mean")),
        ("a scale for a rate", ("precision", "mean")),
        ("shape + n for shape + n/2", ("precision", "mean")),
        ("the rate without its last term", ("precision", "mean")),
        ("mu drawn apart from the precision", ("mu given precision", "sd")),
    ],
)
def test_each_common_slip_is_caught(slip, symptom, rng):
    assert symptom in off(eb.check(*chains.common_slips(rng)[slip]))


@pytest.mark.parametrize("no_slip", ["none, Normal mean", "none, Normal-Gamma"])
def test_the_same_samplers_pass_without_their_slips(no_slip, rng):
    eb.check(*chains.common_slips(rng)[no_slip], 0.001).assert_passed()


def test_a_mean_drawn_apart_shows_only_in_the_joint(rng):
    draws, exact = chains.common_slips(rng)["mu drawn apart from the precision"]
    eb.check(draws, exact.marginals(), 0.001).assert_passed()
    assert not eb.check({"mu": draws["mu"], "sigma": draws["precision"] ** -0.5}, exact)


@pytest.mark.parametrize(
    ("scores", "shape"), [(chains.independent, SHAPE), (chains.autoregressive, (4, 19_000))]
)
@pytest.mark.parametrize(
    ("wrong", "finding"),
    [
        (stats.norm(3.2, 2), "x: the mean is too high"),
        (stats.norm(2.8, 2), "x: the mean is too low"),
        (stats.norm(3, 2.2), "x: the sd is too wide"),
        (stats.norm(3, 1.8), "x: the sd is too narrow"),
    ],
)
def test_a_tenth_off_is_caught_with_4000_effective_draws(scores, shape, wrong, finding, rng):
    """Each is missed about once in a thousand runs, or less."""
    report = check_one(chains.following(wrong, scores(shape, rng)), NORMAL, 0.01)
    assert finding in "\n".join(report.findings)


def test_a_wrong_shape_is_caught_though_mean_and_sd_are_right(rng):
    symptoms = off(check_one(rng.exponential(2, SHAPE) + 1, NORMAL))
    assert {("x", "5%"), ("x", "median")} <= symptoms
    assert ("x", "mean") not in symptoms


class TestBetweenTheQuantiles:
    """Faults that leave the moments, the three quantiles and the tails nearly as they should be."""

    @pytest.mark.parametrize("by_draws", [False, True])
    @pytest.mark.parametrize("scores", [chains.independent, partial(chains.sticky, rho=0.5)])
    def test_a_gap_is_found_and_placed(self, scores, by_draws, rng):
        exact = rng.normal(size=(4, 5000)) if by_draws else stats.norm()
        right = scores(SHAPE, rng)
        check_one(right, exact).assert_passed()
        report = check_one(chains.with_a_gap(right), exact)
        (label,) = [statistic for _, statistic in off(report) if statistic.startswith("share in")]
        ends = sorted(abs(float(end)) for end in re.findall(r"-?[\d.]+", label))
        assert_allclose(ends, [0.45, 0.95], atol=0.06)
        assert_allclose(
            report.table.loc[("x", label), "exact"], np.ptp(stats.norm.cdf(ends)), atol=0.02
        )

    @pytest.mark.parametrize("by_draws", [False, True])
    def test_draws_stored_to_six_digits_are_not_taken_for_heaps(self, by_draws, rng):
        law = stats.norm(1200, 0.3)
        exact = law.rvs((4, 5000), rng) if by_draws else law
        stored = law.rvs((4, 20_000), rng).round(2)
        table = check_one(stored, exact).table.loc["x"]
        assert table.filter(like="share in", axis=0)["p_value"].item() > 1e-3

    def test_a_heap_and_a_coarse_grid_are_found(self, rng):
        draws = rng.normal(size=SHAPE)
        heap = np.where(np.abs(draws - 1) < 0.1, 1 + (draws - 1) / 100, draws)
        for wrong in (heap, 0.05 + 0.1 * np.floor(10 * draws)):
            assert [name[:8] for _, name in off(check_one(wrong, stats.norm()))] == ["share in"]

    @pytest.mark.parametrize("by_draws", [False, True])
    def test_a_count_that_is_never_drawn_is_found(self, by_draws, rng):
        law = stats.poisson(50)
        exact, draws = law.rvs((4, 5000), rng) if by_draws else law, law.rvs(SHAPE, rng)
        check_one(draws, exact).assert_passed()
        draws = np.where(draws == 54, rng.choice([53, 55], SHAPE), draws)
        assert off(check_one(draws, exact)) == {("x", "share in (53, 54]")}


@pytest.mark.parametrize(
    ("scores", "shape"), [(chains.independent, (2, 500)), (chains.autoregressive, (4, 3000))]
)
@pytest.mark.slow
def test_right_draws_fail_no_more_often_than_stated(scores, shape, rng):
    """A coarse guard, itself wrong less than once in 1,000; benchmarks/ has the full count."""
    reports = [check_one(3 + 2 * scores(shape, rng), NORMAL, 0.1) for _ in range(150)]
    verdicts = pd.Series([report.verdict for report in reports])
    assert (verdicts == "fail").sum() <= stats.binom.isf(5e-4, 150, 0.1)
    assert (verdicts == "pass").sum() > 75
    # Nor are the errors overstated: z has unit variance.
    z = np.array([report.table.loc[("x", "mean"), "z"] for report in reports])
    assert stats.chi2.ppf(2e-4, 150) < z @ z < stats.chi2.isf(2e-4, 150)


def test_the_standard_error_is_that_of_the_autoregression(rng):
    """The estimate of the ESS is good to 4% here, so that of the error to 2%."""
    report = check_one(3 + 2 * chains.autoregressive((4, 50_000), rng), NORMAL)
    assert_allclose(report.table.loc[("x", "mean"), "mcse"], 2 * np.sqrt(19 / 200_000), rtol=0.08)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (stats.cauchy(1, 2), stats.cauchy(1, 2.5)),
        (stats.t(1.5), stats.t(1.5, 0.2)),
        (stats.invgamma(0.5), stats.invgamma(0.6)),
        (stats.lognorm(3), stats.lognorm(3.4)),
        (stats.gamma(1e-3), stats.gamma(2e-3)),
        (stats.beta(5, 0.01), stats.beta(5, 0.02)),
        (stats.poisson(3), stats.poisson(3.25)),
        (stats.zipf(2.5), stats.zipf(3)),
    ],
    ids=lambda law: f"{law.dist.name}{law.args}",
)
def test_heavy_tailed_crowded_and_discrete_targets(right, wrong, rng):
    check_one(right.rvs(SHAPE, rng), right).assert_passed()
    assert check_one(wrong.rvs(SHAPE, rng), right).verdict == "fail"


def test_a_rare_event_borrows_its_effective_draws(rng):
    """It cannot tell its own: it mixes like the rest or, alone, is worth only 400 draws."""
    exact = {"event": stats.bernoulli(0.002), "x": NORMAL}
    draws = {name: law.rvs(SHAPE, rng) for name, law in exact.items()}
    eb.check(draws, exact, 0.001).assert_passed()
    too_common = rng.random(SHAPE) < 0.01
    assert eb.check(draws | {"event": too_common}, exact).verdict == "fail"
    alone = check_one(too_common, exact["event"]).table.loc[("x", "P(<= 0)")]
    assert_allclose(alone["mcse"], np.sqrt(0.002 * 0.998 / 400))


def test_a_moment_that_does_not_exist_is_not_compared():
    exact = eb.NormalGamma.flat().update([1, 4])
    report = eb.check(exact.draw(random_seed=1), exact, 0.001)
    report.assert_passed()
    assert {"mean", "sd"}.isdisjoint(report.table.loc["mu"].index)
    assert "median" in repr(report)


@pytest.mark.parametrize("impossible", [-1, 2.5])
def test_one_impossible_draw_fails(impossible, rng):
    draws = rng.poisson(3, SHAPE).astype(float)
    draws[2, 17] = impossible
    assert off(check_one(draws, stats.poisson(3))) == {("x", "extreme")}


def test_constants(rng):
    draws = {"x": NORMAL.rvs(SHAPE, rng), "c": np.full(SHAPE, 0.1 + 0.2)}
    eb.check(draws, {"x": NORMAL, "c": 0.3}, 0.001).assert_passed()
    check_one(np.ones(SHAPE), stats.bernoulli(1)).assert_passed()
    report = eb.check(draws, {"x": NORMAL, "c": 0.31}, 0.001)
    assert report.findings == ("c: it should always be 0.31, but a draw is 0.3.",)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda rng: rng.normal(size=(4, 99)), "Too few draws"),
        (lambda rng: rng.normal(size=(1, 1)), "Too few draws"),
        (lambda rng: chains.autoregressive(SHAPE, rng, 0.95), "effective draws, below 400"),
        (lambda rng: rng.normal(size=SHAPE) + np.c_[[0, 0, 0, 1]], "above 1.01"),
        (lambda rng: rng.normal(size=SHAPE) * np.c_[[1, 1, 1, 0.3]], "above 1.01"),
        (lambda rng: rng.normal(size=4000) + np.linspace(-1, 1, 4000), "above 1.01"),
        (lambda rng: np.zeros(SHAPE), "stuck"),
        (lambda rng: np.zeros(SHAPE) + rng.normal(size=(4, 1)), "not converged"),
    ],
)
def test_draws_that_cannot_be_judged_are_inconclusive(make, reason, rng):
    report = check_one(make(rng), stats.norm())
    assert report.verdict == "inconclusive"
    assert reason in "\n".join(report.findings)
    assert not report.table["off"].any()
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        report.assert_passed()


@pytest.mark.parametrize(("unit", "shift"), [(1e-20, 0), (1e-9, 0), (1e9, 0), (1, 1e8)])
def test_units_do_not_matter(unit, shift, rng):
    scores = chains.autoregressive(SHAPE, rng, 0.5)
    moved = check_one(scores * unit + shift, stats.norm(shift, unit))
    assert_allclose(moved.table["z"], check_one(scores, stats.norm()).table["z"], atol=1e-4)


@settings(max_examples=10)
@given(st.permutations(range(4)), st.integers(0, 2**32))
def test_the_order_of_the_chains_does_not_matter(order, seed):
    draws = NORMAL.rvs((4, 200), np.random.default_rng(seed))
    pd.testing.assert_frame_equal(
        check_one(draws[order], NORMAL).table, check_one(draws, NORMAL).table
    )


class TestSeveralColumns:
    """Shuffling one part against the rest leaves its marginal right."""

    @staticmethod
    def draws_of(exact):
        return {name: v.values for name, v in exact.draw(random_seed=1).posterior.items()}

    def test_means_that_ignore_the_correlation(self):
        exact = CASES["NormalInverseWishart"].posterior
        mu = self.draws_of(exact)["mu"]
        mu[..., 1] = mu[::-1, :, 1]
        assert ("mu[1] given mu[0]", "sd") in off(eb.check({"mu": mu}, exact))

    def test_a_mean_drawn_apart_from_its_covariance(self):
        exact = CASES["NormalInverseWishart"].posterior
        draws = self.draws_of(exact)
        symptoms = off(eb.check(draws | {"mu": draws["mu"][::-1]}, exact))
        assert ("squared distance of mu given cov", "mean") in symptoms

    def test_a_covariance_that_is_wrong_off_its_diagonal(self):
        exact = CASES["NormalInverseWishart"].posterior
        cov = self.draws_of(exact)["cov"]
        symptoms = off(eb.check({"cov": cov * (0.9 + 0.1 * np.eye(3))}, exact))
        assert ("cov[0, 1] / cov[0]", "mean") in symptoms
        cov[1, 5, 0, 1] += 1
        assert "positive definite" in "".join(eb.check({"cov": cov}, exact).findings)

    def test_independent_columns_that_share_their_noise(self):
        exact = CASES["DiagonalNormalGamma"].posterior
        mu = self.draws_of(exact)["mu"]
        mu[..., 1] = exact.marginals()["mu"].ppf(exact.marginals()["mu"].cdf(mu)[..., :1])[..., 1]
        assert ("mu[0] with mu[1]", "rank correlation") in off(eb.check({"mu": mu}, exact))


def test_any_fit_that_has_an_idata_is_read():
    exact = eb.NormalMean(mean=0, sd=2, noise_sd=1)
    idata = exact.draw(random_seed=1)
    assert eb.check(SimpleNamespace(idata=idata), exact).table.equals(eb.check(idata, exact).table)
