"""A fit to groups: each answer against the exact posterior, and as users ask for it."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exactbayes as eb
from grouped_cases import UNKNOWN, grouped_prior, related_groups
from mixture_cases import Z_LIMIT, largest_z

pytestmark = pytest.mark.slow

PRIOR = grouped_prior(levels=UNKNOWN)
Y = pd.Series([-1.3, 2.4, -0.9, 0.4, 2.9, -1.6, 2.2, -1.1], list("stuvwxyz"), name="height")
#: The group "c" has one row.
SITES = pd.Series(list("abacbaba"), Y.index, name="$ite <b>")
X = np.array([-1.2, 0.5, 2.5])

fit_quietly = partial(eb.fit_mixture, cores=1, random_seed=1, progressbar=False)


def short(y=Y, prior=PRIOR, **options):
    with warnings.catch_warnings(action="ignore", category=eb.ConvergenceWarning):
        return fit_quietly(y, prior, **{"groups": SITES, "draws": 30, "tune": 20} | options)


@pytest.fixture(scope="module")
def exact():
    return PRIOR.update(Y, groups=SITES)


@pytest.fixture(scope="module")
def fit():
    return fit_quietly(Y, PRIOR, groups=SITES.iloc[::-1], draws=2000)


@pytest.fixture(scope="module")
def larger():
    """With the default prior: a fit, and each group's true weights on three Normals."""
    y, groups, weights = related_groups(12, 25, np.random.default_rng(0))
    return short(y, None, groups=groups, draws=250, tune=None), weights


def test_check_passes_it_and_fails_other_groups(fit, exact):
    eb.check(fit, exact).assert_passed()
    report = eb.check(fit, PRIOR.update(Y, groups=list("aabbccab")))
    assert report.verdict == "fail"
    assert "The fit has its rows in other groups." in report.notes


@pytest.mark.parametrize("group", ["a", "c", None])
def test_each_groups_density_is_the_exact_one(fit, exact, group):
    wanted, predictive = exact.predictive(group).pdf(X), fit.predictive(group)
    draws = fit.density_draws(X, group=group, draws=4000)
    lower, upper = predictive.band(X, 0.5, draws=4000)

    assert largest_z(draws[None], wanted) < Z_LIMIT
    assert largest_z(draws[None], exact.predictive("b").pdf(X)) > Z_LIMIT
    # It averages 2,000 conditional means, which vary less than the density does.
    assert (np.abs(predictive.pdf(X) - wanted) < Z_LIMIT * draws.std(axis=0) / 2000**0.5).all()
    assert ((draws > lower) & (draws < upper)).mean(axis=0) == pytest.approx([0.5] * 3, abs=0.06)
    assert repr(predictive).endswith("a new group" if group is None else f"group {group}")


@pytest.mark.parametrize("pair", [["c", "a"], ["c", None]])
def test_draws_of_two_groups_are_joint(fit, exact, pair):
    """The mean of a product of densities is the joint density of two new rows."""
    first = fit.density_draws(2.5, group=pair[0], draws=16_000)[:, None]
    second = fit.density_draws(X, group=pair[1], draws=16_000)
    later = PRIOR.update([*Y, 2.5], groups=[*SITES, pair[0]]).predictive(pair[1])
    wanted = exact.predictive(pair[0]).pdf(2.5) * later.pdf(X)
    assert largest_z((first * second)[None], wanted) < Z_LIMIT
    assert largest_z((first * second[::-1])[None], wanted) > Z_LIMIT


def test_a_functional_gets_the_same_joint_draws(fit):
    gaps = fit.functional(lambda a, b: a.pdf(X) - b.pdf(X), group=["a", "b"], draws=20)
    a, b = (fit.density_draws(X, group=each, draws=20) for each in "ab")
    assert_allclose(gaps, a - b, atol=1e-12)


def test_each_row_is_left_out_of_its_own_group(fit, exact):
    others = (PRIOR.log_evidence(Y.drop(row), groups=SITES.drop(row)) for row in Y.index)
    wanted = exact.log_evidence - np.fromiter(others, float)
    assert largest_z(np.exp(-fit._draws.held_out.astype(float)), np.exp(-wanted)) < Z_LIMIT
    assert_allclose(fit.loo().elpd_i, wanted, atol=0.05)


def test_replicates_follow_each_rows_own_group(fit, exact):
    y = fit.replicate(2000, random_seed=1)["posterior_predictive"]["y"].to_numpy()
    assert largest_z(y > 1, [exact.predictive(group).sf(1) for group in SITES]) < Z_LIMIT


def test_answers_about_rows_and_the_prior_know_of_the_groups(fit, exact):
    rows, wanted = fit.row_summary(), exact.row_summary()
    assert_allclose(rows["mu_mean"], wanted["mu_mean"], atol=0.05)
    assert_allclose(fit.n_clusters_table()["prior"], exact.n_clusters_table()["prior"], atol=0.005)
    pd.testing.assert_series_equal(fit.groups, SITES, check_dtype=False)
    assert "8 rows, in 3 groups" in repr(fit)
    assert "The chains agree." in fit._repr_html_()


def test_shares_find_each_groups_weights(larger):
    fit, weights = larger
    order = fit.partition(n_clusters=3).table["mean"].argsort().to_numpy()
    shares, draws = fit.shares(n_clusters=3), fit.share_draws(n_clusters=3, random_seed=1)
    lower, upper = np.quantile(draws[..., order], [0.025, 0.975], axis=0)

    assert_allclose(shares.sum(axis=1), 1)
    assert largest_z(draws.to_numpy().reshape(1, 1000, -1), shares.to_numpy().ravel()) < Z_LIMIT
    assert np.mean((lower < weights) & (weights < upper)) > 0.8
    assert np.abs(shares[order] - weights).to_numpy().mean() < 0.5 * weights.std(axis=0).mean()


def test_a_new_rows_cluster_depends_on_its_group(fit):
    low, high = fit.partition(n_clusters=2).labels[["s", "t"]]
    in_a, in_b = (fit.predict_proba([0.8], n_clusters=2, group=each).iloc[0] for each in "ab")
    assert in_a[low] > in_a[high]
    assert in_b[low] < in_b[high]


def test_pieces_of_clusters_are_weighted_by_the_groups_own_rows(fit):
    """By Bayes' rule, a group's odds are a new group's times the ratio of their weights."""
    labels = fit.partition(n_clusters=7).labels
    new, own = (fit.predict_proba([0.8], n_clusters=7, group=each).iloc[0] for each in (None, "c"))
    ratios = (own / new).drop("none")
    assert ratios.idxmax() == labels["v"]
    assert_allclose(ratios.drop(labels["v"]), ratios.min())


@pytest.mark.parametrize("prior", [PRIOR, grouped_prior(learn_base=True, resolution=0.1)])
@pytest.mark.filterwarnings(
    "ignore::exactbayes.ConvergenceWarning", "ignore::exactbayes.DataWarning"
)
def test_a_saved_fit_goes_on_as_a_longer_run_would(prior, tmp_path):
    days = pd.to_datetime(SITES.map({"a": "2020-01-01", "b": "2021-01-01", "c": "2022-01-01"}))
    first, whole = (short(prior=prior, groups=days, draws=draws) for draws in (30, 50))
    first.save(tmp_path / "fit.nc")
    opened = eb.MixtureFit.load(tmp_path / "fit.nc")

    assert (type(opened), opened.prior) == (eb.HierarchicalFit, prior)
    pd.testing.assert_frame_equal(opened.shares(), first.shares())
    for each in (first, opened):
        longer = each.extend(20, progressbar=False)
        assert_array_equal(longer.label_draws(), whole.label_draws())
        assert_allclose(*(fit.predictive(days["s"]).pdf(X) for fit in (longer, whole)))


def test_an_executor_changes_no_draw():
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(short(executor=executor).label_draws(), short().label_draws())


def test_answers_hold_when_few_draws_keep_their_labels(monkeypatch, exact):
    monkeypatch.setattr("exactbayes.mixture.draws._LABELS", 22_000)
    fit = fit_quietly(Y, PRIOR, groups=SITES, draws=2000)
    draws = fit.density_draws(X, group="b", draws=2000)
    assert fit.label_draws().shape == (4, 667, 8)
    assert largest_z(draws[None], exact.predictive("b").pdf(X)) < Z_LIMIT
    assert fit.shares().loc["b"].idxmax() == fit.partition().labels["t"]


def test_a_short_run_is_not_said_to_agree():
    with pytest.warns(eb.ConvergenceWarning, match="have not converged"):
        fit = fit_quietly(Y, PRIOR, groups=SITES, draws=20)
    assert "groups" in fit.diagnostics.index


def test_calibration_passes_it_and_fails_a_fit_to_other_groups(monkeypatch):
    # Each fit's own diagnostics would take most of the time.
    monkeypatch.setattr(eb.HierarchicalFit, "_warn_unless_converged", lambda fit: None)
    groups = np.repeat([0, 1, 2], [8, 6, 1])
    prior = grouped_prior(concentration=eb.Gamma(shape=2, rate=4))

    def sampler(y, random_seed, order):
        options = {"draws": 100, "tune": 30, "thin": 3, "chains": 2, "random_seed": random_seed}
        return fit_quietly(y, prior, groups=groups[order], **options)

    def verdict(order):
        options = {"simulations": 50, "random_seed": 1, "progressbar": False, "groups": groups}
        return eb.calibrate(prior, 15, partial(sampler, order=order), **options).verdict

    assert verdict(np.arange(15)) == "pass"
    assert verdict(np.arange(15) * 4 % 15) == "fail"


def test_each_group_is_drawn_over_its_own_rows(fit, exact):
    ax = eb.plot_density(fit, group=["a", "c"], x=X)
    curves = [line for line in ax.lines if line.get_marker() != "|"]
    rugs = [line.get_xdata() for line in ax.lines if line.get_marker() == "|"]
    for group, curve in zip("ac", curves, strict=True):
        assert_allclose(curve.get_ydata(), fit.predictive(group).pdf(X))
        assert curve.get_label().endswith(f"<b> = {group}")
    assert [sorted(rug) for rug in rugs] == [[-1.1, -0.9], [0.4]]
    assert len(ax.collections) == 2
    others = set(ax.get_legend_handles_labels()[1]) - {curve.get_label() for curve in curves}
    assert [name.partition(" = ")[2] for name in others] == ["a: data (2 out of view)"]
    ax.figure.canvas.draw()
    assert "a new group" in eb.plot_density(exact).get_legend_handles_labels()[1]
    assert eb.plot_posterior(exact, "n_clusters", prior=PRIOR).get_legend() is not None
    plt.close("all")


def test_what_has_no_meaning_is_refused(fit, tmp_path):
    pooled = short(prior=eb.DPMixture(concentration=1, base=PRIOR.base), groups=None)
    pooled.save(tmp_path / "pooled.nc")
    with pytest.raises(ValueError, match="holds a fit without groups"):
        eb.HierarchicalFit.load(tmp_path / "pooled.nc")
    with pytest.raises(TypeError, match="group is only for a mixture that was given groups="):
        eb.plot_density(pooled, group="a")
    with pytest.raises(TypeError, match="group"):
        pooled.predictive(group="a")
    with pytest.raises(ValueError, match="at least one group, and each once"):
        fit.functional(lambda a, b: 0, group=["a", "a"])
    with pytest.raises(ValueError, match="the pieces have no weights of their own"):
        fit.shares(n_clusters=7)
    with pytest.raises(TypeError, match="DPMixture"):
        eb.dp_mixture_model(Y, PRIOR)
