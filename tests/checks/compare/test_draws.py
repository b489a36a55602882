"""The forms in which draws and exact answers reach ``check``."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
from conjugate_cases import CASES, TABLE

EXACT = CASES["NormalMean"].posterior
TREE = EXACT.draw(500, random_seed=1)
MU = TREE.posterior["mu"].values
EXPECTED = eb.check(TREE, EXACT).table

FORMS = {
    "dict": {"mu": MU},
    "lists": {"mu": MU.tolist()},
    "float32": {"mu": MU.astype(np.float32)},
    "group": TREE.posterior,
    "Dataset": TREE.posterior.to_dataset(),
    "draws first": TREE.posterior.to_dataset().transpose("draw", "chain"),
    "other variables": {"mu": MU, "label": "text", "lp": MU * np.nan},
    "nested": {"inner::mu": MU},
}


@pytest.mark.parametrize("draws", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_table(draws):
    assert_allclose(eb.check(draws, EXACT).table["z"], EXPECTED["z"], atol=1e-4)


def test_a_vector_is_one_chain():
    report = eb.check({"mu": MU.ravel()}, EXACT)
    assert report.title.startswith("1 chain of 2000 draws")
    assert "missed mode" in repr(report)


def test_a_name_picks_one_of_several_models():
    draws = {"right::mu": MU, "wrong::mu": MU + 1}
    assert eb.check(draws, EXACT, name="right").table.equals(EXPECTED)
    assert eb.check(draws, EXACT, name="wrong").verdict == "fail"
    with pytest.raises(ValueError, match="name='right' or name='wrong'"):
        eb.check(draws, EXACT)


@pytest.mark.parametrize("family", [eb.NormalInverseWishart, eb.DiagonalNormalGamma])
def test_labelled_axes_are_matched_by_name(family):
    frame = pd.DataFrame(TABLE, columns=list("abc"))
    exact = family.for_data(frame).update(frame)
    draws = exact.draw(200, random_seed=1).posterior.to_dataset()
    turned = draws.isel(feature=[2, 0, 1], feature_bis=[1, 0, 2], missing_dims="ignore")
    assert eb.check(turned, exact).table.equals(eb.check(draws, exact).table)


def test_a_users_distribution_serves_each_element_or_all(rng):
    draws = {"x": rng.normal([0, 5], 1, (4, 500, 2))}
    eb.check(draws, {"x": stats.norm([0, 5])}, 0.001).assert_passed()
    findings = eb.check(draws, {"x": stats.norm()}, 0.001).findings
    assert {finding[:4] for finding in findings} == {"x[1]"}


def test_what_was_left_out_and_divergences_are_noted():
    exact = CASES["NormalGamma"].posterior
    mu = exact.draw(500, random_seed=1).posterior["mu"].values
    draws = az.from_dict({"posterior": {"mu": mu}, "sample_stats": {"diverging": mu == mu.max()}})
    report = eb.check(draws, exact)
    assert "Not in the draws, so not compared: precision, sigma." in report.findings
    assert "The sampler reported 1 divergence." in report.notes


@pytest.mark.parametrize("exact", [{"a": stats.norm([0, 0]), "b": stats.norm()}, None])
@pytest.mark.parametrize("form", ["a[{}]", "a.{}", "a_{}", "alpha{}", "a{}_log__"])
def test_no_pass_leaves_out_an_unknown_unasked(form, exact, rng):
    exact = exact or {"a": rng.normal(size=(4, 500, 2)), "b": rng.normal(size=(4, 500))}
    draws = {form.format(i): rng.normal(5, 1, (4, 200)) for i in (1, 2)}
    draws["b"] = rng.normal(size=(4, 200))
    report = eb.check(draws, exact, 0.001)
    assert report.verdict == ("fail" if form[1] in "[." else "inconclusive")
    assert ("stack them" in report.findings[0]) == (form[1] == "_")
    eb.check(draws, exact, 0.001, var_names=["b"]).assert_passed()


def test_a_precision_stands_for_sigma_only_if_it_is_its_own(rng):
    exact = eb.NormalGamma(mean=0, kappa=1, shape=3, rate=2).marginals()
    draws = {name: exact[name].rvs((4, 500), rng) for name in ("mu", "precision")}
    eb.check(draws, exact, 0.001).assert_passed()
    assert eb.check(draws, exact | {"sigma": stats.halfnorm()}, 0.001).verdict == "inconclusive"


def test_a_variable_with_the_name_of_an_element_is_judged_apart(rng):
    draws = {"a": rng.normal(size=(4, 200, 2)), "a[0]": rng.normal(1, 1, (4, 200))}
    for exact in (
        dict.fromkeys(draws, stats.norm()),
        {n: rng.normal(size=v.shape) for n, v in draws.items()},
    ):
        off = eb.check(draws, exact, 0.001).table["off"]
        assert (off["a[0]"].any(), off["a[0] (2)"].any()) == (False, True)


@pytest.mark.parametrize(
    ("draws", "exact", "message"),
    [
        ({"theta": MU}, EXACT, r"nothing to compare.*\['theta'\].*\['mu'\]"),
        ({"mu[2]": MU}, EXACT, "nothing to compare.*stack them"),
        ({"mu[1]": MU, "mu[2]": MU}, EXACT, r"needs \(chain, draw\)"),
        ({"mu": MU}, {}, "nothing to compare"),
        (MU, EXACT, "draws must be a DataTree"),
        (EXACT, TREE, "draws must be a DataTree"),
        (xr.DataTree.from_dict({"prior": TREE.posterior.to_dataset()}), EXACT, "no posterior"),
        (TREE, stats.norm(), "exact must be a posterior"),
        (TREE, eb.StudentT(df=3, base=EXACT), r"prior.update\(y\)"),
        (TREE, eb.NormalGamma.flat(), "improper"),
        (TREE, {"mu": "normal"}, "must be a frozen SciPy distribution"),
        (TREE, {"mu": stats.gamma}, "must be a frozen SciPy distribution"),
        (TREE, {"mu": stats.norm}, "must be a frozen SciPy distribution"),
        (TREE, {"mu": stats.norm(0, -1)}, "invalid parameters"),
        ({"mu": np.where(MU.max() == MU, np.nan, MU)}, EXACT, r"mu has missing .*\(1 of them\)"),
        ({"mu": np.ma.masked_equal(MU, MU.max())}, EXACT, "mu has missing"),
        ({"mu": MU.astype(str)}, EXACT, "must be real numbers"),
        ({"mu": MU[:, :0]}, EXACT, r"shape \(4, 0\)"),
        ({"mu": np.dstack([MU, MU])}, EXACT, r"needs \(chain, draw\)"),
        ({"a": MU, "b": MU[:2]}, {"a": 1, "b": 1}, "differ in their numbers of chains"),
    ],
)
def test_what_cannot_be_compared_is_an_error(draws, exact, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eb.check(draws, exact)


@pytest.mark.parametrize("false_alarm", [0, 1, 5, np.nan])
def test_the_false_alarm_rate_is_a_probability(false_alarm):
    with pytest.raises(ValueError, match="false_alarm"):
        eb.check(TREE, EXACT, false_alarm)


class TestUnknownsWithoutDraws:
    exact = CASES["NormalGamma"].posterior
    draws = exact.draw(500, random_seed=1).posterior
    mu, precision = draws["mu"], draws["precision"]

    def test_a_variable_left_over_in_its_shape_withholds_the_pass(self):
        draws = {"mu": self.mu, "tau": 1000 * self.precision}
        report = eb.check(draws, self.exact, 0.001)
        assert report.verdict == "inconclusive"
        assert 'names={"tau": "precision"}' in report.findings[0]
        assert eb.check(draws, self.exact, names={"tau": "precision"}).verdict == "fail"
        assert eb.check(draws | {"mu": self.mu + 9}, self.exact).verdict == "fail"

    def test_a_renamed_variable_is_compared_in_full(self):
        draws = {"a::mu": self.mu, "a::tau": self.precision, "a::other": self.mu}
        report = eb.check(draws, self.exact, 0.001, names={"tau": "precision"})
        assert repr(report).startswith("PASS: 4 chains of 500 draws against the exact posterior\n")
        assert ("mu given precision", "sd") in report.table.index

    @pytest.mark.parametrize("var_names", ["mu", ["mu"]])
    def test_a_partial_pass_says_so_in_its_first_line(self, var_names):
        draws = {"mu": self.mu, "precision": 1000 * self.precision}
        first_line = repr(eb.check(draws, self.exact, 0.001, var_names=var_names)).split("\n")[0]
        assert first_line.startswith("PASS")
        assert first_line.endswith("only in part (not precision, sigma)")

    @pytest.mark.parametrize(
        ("keywords", "message"),
        [
            ({"names": {"precision": "tau"}}, r"the draws hold \['mu', 'tau'\] and not"),
            ({"names": {"tau": "lam"}}, r"\['lam'\], which is not in the answer"),
            ({"names": {"tau": "mu", "mu": "mu"}}, "the same name"),
            ({"names": ["tau"]}, "names must be a dict"),
            ({"var_names": ["tau"]}, "not in the answer"),
            ({"var_names": ["precision"]}, "not in the draws"),
            ({"var_names": []}, "is empty"),
        ],
    )
    def test_names_that_match_nothing_are_errors(self, keywords, message):
        with pytest.raises((TypeError, ValueError), match=message):
            eb.check({"mu": self.mu, "tau": self.precision}, self.exact, **keywords)


@pytest.mark.parametrize(
    ("new", "frozen"),
    [
        (stats.Normal(mu=[1, 5], sigma=2), stats.norm([1, 5], 2)),
        (stats.truncate(stats.Normal(), lb=0), stats.halfnorm()),
        (stats.Binomial(n=9, p=0.3), stats.binom(9, 0.3)),
    ],
    ids=["vector", "truncated", "discrete"],
)
def test_scipys_new_distributions_give_the_table_of_its_frozen_ones(new, frozen, rng):
    draws = {"x": frozen.rvs((2, 300, 2), rng)}
    table, expected = (eb.check(draws, {"x": law}).table for law in (new, frozen))
    assert_allclose(table[["z", "p_value"]], expected[["z", "p_value"]], atol=1e-5)
