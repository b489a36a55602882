"""Default fits to tables as people hold them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import exactbayes as eb
from exactbayes.mixture.cells.intervals import Intervals
from exactbayes.mixture.cells.kinds import Grade
from exactbayes.mixture.fit import impute_new_rows
from mixture_cases import Z_LIMIT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning"),
]

SHORT = {"chains": 2, "draws": 200, "tune": 200, "thin": 2, "random_seed": 1, "progressbar": False}


def fitted(y, **options):
    return eb.fit_mixture(y, missing="impute", **SHORT | options)


@cache
def passengers(n=400):
    rng = np.random.default_rng(0)
    deck = rng.choice([1, 2, 3], n, p=[0.25, 0.2, 0.55])
    y = pd.DataFrame(
        {
            "age": rng.gamma(3, 14 - 2 * deck).round(1),
            "fare": rng.lognormal(4.8 - 0.8 * deck, 0.6).round(2),
            "deck": deck,
            "siblings": rng.poisson(0.5 * deck),
            "rating": np.digitize(rng.normal(deck), [1, 2, 2.5, 3.5]) + 1,
            "tips": np.where(rng.random(n) < deck / 4, 0, rng.lognormal(1 - deck / 2)),
            "port": np.where(rng.random(n) < deck / 4, "S", rng.choice(["C", "Q"], n)),
        }
    )
    return fitted(y.mask(rng.random(y.shape) < 0.1))


@cache
def simulated_passengers():
    return passengers().predictive().rvs(400_000, random_state=1)


CONDITIONS = {"deck": [1, 3], "siblings": [0, 3], "rating": [1, 3, 5], "tips": [0], "port": ["S"]}


@settings(max_examples=8)
@given(st.data())
def test_conditionals_agree_with_the_fits_own_draws(data):
    names = data.draw(
        st.lists(st.sampled_from(list(CONDITIONS)), min_size=1, max_size=3, unique=True)
    )
    assert_agrees_with_draws({name: data.draw(st.sampled_from(CONDITIONS[name])) for name in names})


def assert_agrees_with_draws(known):
    names = list(known)
    rows, predictive = simulated_passengers(), passengers().predictive()
    alike = rows[(rows[names] == pd.Series(known)).all(axis=1)]

    def assert_near(value, draws):
        # The fit's answer is an integral by a few thousand points, which is good to about 1%.
        error = Z_LIMIT * draws.std() / np.sqrt(len(draws)) + 0.01 * draws.abs().mean()
        assert abs(value - draws.mean()) <= error

    chance = np.ravel(predictive.marginal(names).pdf(pd.DataFrame([known])))[0]
    assert_near(chance, pd.Series(rows.index.isin(alike.index), dtype=float))
    for name in rows.columns.difference(names):
        own = predictive.given(known).marginal(name)
        if name == "port":
            assert_near(own.pmf("S"), 1.0 * (alike[name] == "S"))
        else:
            assert_near(own.mean(), alike[name])
            assert_near(own.cdf(middle := own.median()), 1.0 * (alike[name] <= middle))


def test_reading_a_grade_as_a_point_would_be_caught(monkeypatch):
    def at_its_middle(kind, y):
        return Intervals.exact(np.interp(y, np.arange(4) + 0.5, kind.thresholds)[:, None])

    simulated_passengers()
    monkeypatch.setattr(Grade, "intervals", at_its_middle)
    with pytest.raises(AssertionError):
        assert_agrees_with_draws({"rating": 1})


def test_imputations_and_replicates_hold_only_what_the_columns_can():
    fit = passengers()
    replicates = fit.replicate(30, 1)["posterior_predictive"]["y"].to_numpy().reshape(-1, 7)
    tables = [fit.impute(), impute_new_rows(fit, fit.data[:40]), *fit.impute(50, random_seed=1)]
    for rows in (pd.concat(tables), pd.DataFrame(replicates, columns=fit.data.columns).dropna()):
        assert (rows[["age", "fare"]] > 0).all(axis=None)
        assert (rows[["siblings", "tips"]] >= 0).all(axis=None)
        assert (rows["siblings"] % 1 == 0).all()
        assert_allclose(rows["age"], rows["age"].round(1))
        assert (set(rows["deck"]), set(rows["rating"])) == ({1, 2, 3}, {1, 2, 3, 4, 5})
        assert 0.4 < (rows["tips"] == 0).mean() < 0.7


def test_a_new_row_is_filled_alike_in_any_company():
    fit = passengers()
    rows = fit.data[fit.data.isna().any(axis=1)][:12]
    assert impute_new_rows(fit, rows[5:7]).equals(impute_new_rows(fit, rows)[5:7])


def test_a_saved_fit_keeps_its_kinds_its_censoring_and_its_copies(tmp_path):
    y = passengers().data[:120]
    y = pd.concat([y, y[:60]], ignore_index=True)
    with pytest.warns(eb.DataWarning, match="60 of the 180 rows repeat"):
        fit = fitted(y, censored={"fare": (None, 80)}, draws=30)
    fit.save(tmp_path / "fit.nc")
    again = eb.MixtureFit.load(tmp_path / "fit.nc")
    assert (again.prior, repr(again)) == (fit.prior, repr(fit))
    assert again.data.equals(y)
    assert again.impute().equals(fit.impute())
    longer = [each.extend(5, progressbar=False).label_draws() for each in (fit, again)]
    assert_array_equal(*longer)
    assert_array_equal(longer[0][..., 120:], longer[0][..., :60])


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("control", "treated")])
def test_the_effect_of_a_label_survives_imputation(labels, rng):
    x, g = rng.normal(size=(200, 3)), rng.integers(2, size=200)
    y, seen = x.sum(axis=1) + 0.8 * g + rng.normal(size=200), rng.random(200) > 0.4
    table = pd.DataFrame(x, columns=list("abc")).assign(
        g=np.take(labels, g), y=np.where(seen, y, np.nan)
    )
    fit, design = fitted(table), np.column_stack([g, x, np.ones(200)])
    # Where only the outcome is missing, least squares on the complete rows loses nothing.
    expected = np.linalg.lstsq(design[seen], y[seen])[0][0]
    means = fit.predictive().given({"a": 0, "b": 0, "c": 0, "g": list(labels)}).mean()
    imputed = [np.linalg.lstsq(design, each["y"])[0][0] for each in fit.impute(100, 1)]
    assert [np.diff(means)[0], np.mean(imputed)] == pytest.approx([expected] * 2, rel=0.1)


def test_a_rounded_value_is_given_as_its_whole_step(rng):
    g = rng.integers(2, size=200)
    y = pd.DataFrame({"g": g, "y": 0.8 * g + rng.normal(size=200)})
    with pytest.warns(eb.DataWarning, match="only 2 different values"):
        predictive = fitted(y, kinds={"g": "real"}).predictive()
    rows = pd.DataFrame(predictive.rvs(200_000, random_state=1), columns=y.columns)
    by_step = rows.groupby(rows["g"].round())["y"].agg(["mean", "sem"]).loc[[0, 1]]
    errors = predictive.given({"g": [0, 1]}).mean() - by_step["mean"]
    assert (errors.abs() < Z_LIMIT * by_step["sem"]).all()


def test_heights_on_a_mixed_grid_keep_their_difference(rng):
    group = np.arange(350) % 2
    true = rng.normal(150 + 11 * group, 5.5)
    y = np.where(rng.random(350) < 0.9, np.rint(true / 0.635) * 0.635, true.round(2))
    assert len(fitted(y).partition().table) <= 2
    gaps = fitted(y, groups=group).functional(lambda a, b: b.mean() - a.mean(), group=[0, 1])
    welch = stats.ttest_ind(y[1::2], y[::2], equal_var=False).confidence_interval()
    assert_allclose(np.quantile(gaps, [0.025, 0.975]), welch, atol=0.6)  # one standard error


@pytest.mark.filterwarnings("ignore:.*rows repeat an earlier row")
@pytest.mark.parametrize("nuisance", ["zeros", "held twice", "nested", "repeated", "telling"])
def test_a_nuisance_makes_no_groups_and_hides_none(nuisance, rng):
    group, code = np.arange(300) % 2, rng.integers(6, size=300)
    y = pd.DataFrame({"a": rng.normal(5 * group), "b": rng.normal(size=300), "truth": group})
    name = np.take(list("uvwxyz"), code)
    y = {
        "zeros": y.assign(c=np.where(code < 3, 0, rng.lognormal(size=300))),
        "held twice": y.assign(name=name, code=code),
        "nested": y.assign(town=name, country=code < 2),
        "repeated": y.loc[y.index.repeat(1 + code // 2)],
        "telling": y.assign(flag=group == 1),
    }[nuisance]
    labels = fitted(y.drop(columns="truth")).partition().labels
    assert adjusted_rand_score(y["truth"], labels) > 0.9


def test_the_mean_of_counts_is_near_the_t_interval(rng):
    y = rng.negative_binomial(1, 1 / 15, 70)
    means = fitted(y, bounds=(0, None)).functional(lambda density: density.mean(), random_seed=1)
    interval = stats.ttest_1samp(y, 0).confidence_interval()
    assert_allclose(np.quantile(means, [0.025, 0.975]), interval, atol=stats.sem(y))


#: Weeks in remission from leukaemia (Freireich et al. 1963), with + for a censored time.
REMISSIONS = {
    "6-MP": "6 6 6 6+ 7 9+ 10 10+ 11+ 13 16 17+ 19+ 20+ 22 23 25+ 32+ 32+ 34+ 35+",
    "placebo": "1 1 2 2 3 4 4 5 5 8 8 8 8 11 11 12 12 15 17 22 23",
}


def assert_like_kaplan_meier(curves, y, censored, times):
    estimate = stats.ecdf(stats.CensoredData.right_censored(y, censored)).sf
    low, high = (end.evaluate(times) for end in estimate.confidence_interval())
    lower, upper = np.quantile(curves, [0.025, 0.975], axis=0)
    assert ((low < curves.mean(axis=0)) & (curves.mean(axis=0) < high)).all()
    assert ((lower < estimate.evaluate(times)) & (estimate.evaluate(times) < upper)).all()


def test_a_survival_curve_agrees_with_kaplan_meier(rng):
    true, end, times = 10 * rng.weibull(1.5, 300), rng.uniform(0, 20, 300), [2, 5, 10, 15]
    y, censored = np.minimum(true, end), true > end
    curves = fitted(y, censored=censored).functional(lambda d: d.sf(times), random_seed=1)
    assert_like_kaplan_meier(curves, y, censored, times)
    ignoring = fitted(y).functional(lambda d: d.sf(times), random_seed=1)
    with pytest.raises(AssertionError):
        assert_like_kaplan_meier(ignoring, y, censored, times)


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_survival_curves_by_group_agree_with_kaplan_meier():
    cells = pd.Series({arm: text.split() for arm, text in REMISSIONS.items()}).explode()
    y, censored = cells.str.rstrip("+").to_numpy(int), cells.str.endswith("+").to_numpy(bool)
    fit = fitted(y, censored=censored, groups=cells.index)
    for arm, times in {"6-MP": [10, 16, 23], "placebo": [4, 8, 12]}.items():
        curves = fit.functional(lambda d, times=times: d.sf(times), group=arm)
        assert_like_kaplan_meier(curves, y[cells.index == arm], censored[cells.index == arm], times)
