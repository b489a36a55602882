from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb

FAITHFUL = eb.datasets.faithful()


def test_defaults_stand_on_the_datas_scale():
    y = eb.datasets.faithful()
    prior = eb.DPMixture.for_data(y)
    assert prior.learn_base
    assert_allclose(prior.base.mean, y.mean())
    assert_allclose(prior.base.scale, np.diag(0.8 * y.var()))
    assert_allclose(prior.resolution, [0.016, 1])  # whole seconds, in minutes to three places
    named = eb.DPMixture.for_data(y, resolution=pd.Series({"waiting": 5, "eruptions": 0}))
    assert named.resolution.tolist() == [0, 5]
    assert eb.DPMixture.for_data(y, transform="log").base.mean == pytest.approx(np.log(y).mean())


def test_defaults_choose_the_family(rng):
    def family(y, **overrides):
        return type(eb.DPMixture.for_data(y, **overrides).base)

    assert family([1, 2, 4]) is eb.NormalGamma
    assert family([1, 2, 4], trials=9) is eb.BetaBinomial
    assert family([1, 2, 4], exposure=2) is family([1, 2], base=eb.GammaPoisson) is eb.GammaPoisson
    assert family(rng.normal(size=(10, 31))) is eb.DiagonalNormalGamma


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([], "no observations"),
        ([-0.100865] * 5, "no spread in y.*base of your own"),
        (pd.DataFrame({"a": [1, 2, 4, 7], "b": 3}), "no spread in column 'b'"),
        (pd.DataFrame({"a": [1, 2, 4, 7], "b": [2, 4, 8, 14]}), "'b'.*collinear.*Diagonal"),
        (np.eye(3), "need more rows"),
        ([1, np.nan, 2], "1 missing"),
    ],
)
def test_defaults_say_what_they_lack(y, message):
    with pytest.raises(ValueError, match=message):
        eb.fit_mixture(y)


@pytest.mark.parametrize("kind", [eb.DPMixture, eb.PitmanYorMixture, eb.MixtureOfFiniteMixtures])
@pytest.mark.parametrize("y", [FAITHFUL, FAITHFUL["waiting"]], ids=["table", "column"])
def test_a_field_of_the_base_is_an_override(kind, y):
    plain, changed = kind.for_data(y), kind.for_data(y, kappa=0.01)
    assert changed == replace(plain, base=replace(plain.base, kappa=0.01))
    assert kind.for_data(y, base=plain.base, kappa=0.01) == replace(changed, kinds=None)


def test_each_kind_of_base_takes_its_own_fields():
    def base(y=(1, 2, 4), **overrides):
        return eb.DPMixture.for_data(y, **overrides).base

    assert base(trials=9, a=2, b=3) == eb.BetaBinomial(a=2, b=3)
    assert base(exposure=1, shape=7) == eb.GammaPoisson(shape=7, rate=3)
    assert base(noise_sd=2, mean=0, sd=5) == eb.NormalMean(mean=0, sd=5, noise_sd=2)
    assert base([5, 5], rate=2).rate == 2  # no spread is needed then
    assert base(FAITHFUL, mean=pd.Series({"waiting": 70, "eruptions": 3})).mean.tolist() == [3, 70]


def test_a_firmer_base_expects_clusters_of_the_same_width():
    table, column = (
        eb.DPMixture.for_data(FAITHFUL, df=50).base,
        eb.DPMixture.for_data(FAITHFUL["waiting"], shape=25).base,
    )
    assert_allclose(np.diag(table.scale) / 50, FAITHFUL.var() / 5)
    assert_allclose(column.rate / 25, FAITHFUL["waiting"].var() / 5)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"kappa": -1}, "kappa must be positive"),
        ({"df": np.nan}, "df must be finite"),
        ({"kapa": 1}, "kapa"),
        ({"base": eb.BetaBinomial}, "takes one column, and y has 2. Fit one column at a time"),
    ],
)
def test_wrong_overrides_are_named(overrides, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eb.DPMixture.for_data(FAITHFUL, **overrides)


def fit(y, *prior, **options):
    return eb.fit_mixture(
        y, *prior, chains=2, draws=200, random_seed=1, progressbar=False, **options
    )


def sizes(fitted):
    return sorted(np.unique(fitted.partition().labels, return_counts=True)[1].tolist())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*code for a missing value")
@pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")
class TestFits:
    def test_the_advice_on_few_values_works_when_followed(self, rng):
        table = pd.DataFrame({"size": rng.normal(size=90), "count": rng.binomial(4, 0.5, 90)})
        with pytest.warns(eb.DataWarning, match="give it the kind .*'count'"):
            fit(table, kinds="real")
        found = fit(table, kinds={"count": "count"}).predictive().marginal("count")
        assert found.pmf(range(30)) @ range(30) == pytest.approx(table["count"].mean(), abs=0.1)

    def test_the_advice_on_collinear_columns_works_when_followed(self, rng):
        y = (rng.normal(size=(60, 1)) + 50 * (np.arange(60) < 20)[:, None]) * [1, 2]
        with pytest.raises(ValueError, match=r"DPMixture.for_data\(y, base=DiagonalNormalGamma\)"):
            fit(y)
        labels = np.asarray(
            fit(y, eb.DPMixture.for_data(y, base=eb.DiagonalNormalGamma)).partition().labels
        )
        assert set(labels[:20]).isdisjoint(labels[20:])

    def test_mostly_zeros_and_one_code(self, rng):
        y = [*np.zeros(160), *rng.normal(50, 1, 20), *rng.normal(200, 1, 20), 99999999]
        assert sizes(fit(y)) == [1, 20, 20, 160]

    @pytest.mark.parametrize("wild", [1e3, 1e9, 1e20, -9.96921e36, 1e150])
    @pytest.mark.parametrize(("width", "spoilt"), [(1, 1), (3, 1), (3, 3)])
    def test_one_wild_value_leaves_the_other_rows_groups(self, wild, width, spoilt, rng):
        y = rng.normal(size=(201, width)) + 12 * (np.arange(201) < 100)[:, None]
        y[200, :spoilt] = wild
        fitted = fit(y)
        assert sizes(fitted) == [1, 100, 100]
        clean = fit(y[:200]).predictive().logpdf(y[:200])
        assert np.abs(fitted.predictive().logpdf(y[:200]) - clean).mean() < 0.1
