"""Each row's score is held to the ratio of two evidences, which SciPy works out from scratch."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import exactbayes as eb
from exactbayes.solver.loo import leave_one_out, psis

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 12))
GROUP = np.arange(12) % 4
COUNTS = np.array([0, 0, 1, 2, 2, 3, 5, 6, 9, 14, 30, 75])
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def loo(model):
    return eb.solve(model, random_seed=0).loo()


def by_refits(log_evidence, count):
    """``log_evidence`` takes the rows that are kept."""
    rows = np.arange(count)
    return log_evidence(rows) - np.array([log_evidence(np.delete(rows, i)) for i in rows])


def on_grid(log_prior, log_likelihoods):
    """For unknowns on an even grid, with the rows along the last axis."""
    table = log_likelihoods.reshape(np.size(log_prior), -1)
    return by_refits(
        lambda k: special.logsumexp(np.ravel(log_prior) + table[:, k].sum(axis=1)), table.shape[1]
    )


def assert_right(result, expected, stated):
    gaps = result.elpd_i.values - expected
    assert (np.abs(gaps) <= result.error_i.values).all()
    assert abs(gaps.sum()) <= result.error
    assert result.error_i.max() <= stated


@pytest.mark.parametrize("is_centred", [True, False])
def test_eight_schools(is_centred):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = pm.Normal("theta", mu, tau, shape=8) if is_centred else None
        theta = theta if is_centred else mu + tau * pm.Normal("z", shape=8)
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)

    def log_evidence(k):
        def joint(tau):
            covariance = 25 + np.diag(ERRORS[k] ** 2 + tau**2)
            return stats.multivariate_normal.pdf(EFFECTS[k], cov=covariance) / (25 + tau**2)

        return np.log(integrate.quad(joint, 0, np.inf, epsabs=0, epsrel=1e-9)[0])

    result = loo(model)
    assert_right(result, by_refits(log_evidence, 8), 1e-6)
    assert result.n_refitted == 0


@pytest.mark.parametrize(("shift", "refitted"), [(0, 0), (300, 1)])
def test_a_regression_with_flat_priors_refits_only_an_outlier(shift, refitted):
    y, design = X + NOISE + shift * (np.arange(12) == 4), np.c_[np.ones(12), X]
    with pm.Model() as model:
        sd = pt.exp(pm.Flat("log_sd"))
        pm.Normal("y", design @ pm.Flat("b", shape=2), sd, observed=y)

    def predicted(i, k):
        b, (squares,), *_ = np.linalg.lstsq(design[k], y[k])
        spread = 1 + design[i] @ np.linalg.solve(design[k].T @ design[k], design[i])
        df = k.sum() - 2
        return stats.t.logpdf(y[i], df, design[i] @ b, np.sqrt(squares / df * spread))

    result, rows = loo(model), np.arange(12)
    expected = [predicted(i, rows != i) for i in rows]
    assert_right(result, expected, 1e-5)
    assert result.n_refitted == refitted
    fitted = sum(predicted(i, rows >= 0) for i in rows)
    assert result.p == pytest.approx(fitted - sum(expected), abs=1e-5)


@pytest.mark.parametrize(("length", "refitted"), [(3, 0), (40, 3)])
def test_a_vector_is_one_row(length, refitted, rng):
    y, covariance = rng.normal(size=(3, length)), np.eye(length) + 0.5
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 2, shape=length), covariance, observed=y)

    def log_evidence(k):
        whole = np.kron(np.eye(len(k)), covariance) + np.tile(4 * np.eye(length), (len(k),) * 2)
        return stats.multivariate_normal.logpdf(y[k].ravel(), cov=whole)

    result = loo(model)
    assert_right(result, by_refits(log_evidence, 3), 1e-6)
    assert result.n_refitted == refitted


def test_a_leverage_that_rounds_to_one_is_not_trusted():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1e9, shape=3), 1, observed=X[:3])
    assert_right(loo(model), stats.norm.logpdf(X[:3], 0, 1e9), 1e-6)


def in_group(values):
    """The sum over the other rows of each row's group."""
    return (GROUP[:, None] == GROUP) @ values - values


def gamma():
    exposure = np.exp(X)
    pm.Poisson("y", pm.Gamma("rate", 2, 0.5, shape=4)[GROUP] * exposure, observed=COUNTS)
    rate = 0.5 + in_group(exposure)
    return stats.nbinom.logpmf(COUNTS, 2 + in_group(COUNTS), rate / (rate + exposure))


def beta():
    pm.Binomial("y", 80, pm.Beta("p", 1, 3, shape=4)[GROUP], observed=COUNTS)
    return stats.betabinom.logpmf(COUNTS, 80, 1 + in_group(COUNTS), 3 + in_group(80 - COUNTS))


def dirichlet():
    table = np.c_[COUNTS, COUNTS[::-1], 100 - COUNTS - COUNTS[::-1]]
    pm.Multinomial("y", 100, pm.Dirichlet("p", np.ones((4, 3)))[GROUP], observed=table)
    return stats.dirichlet_multinomial.logpmf(table, 1 + in_group(table), 100)


def inverse_gamma():
    pm.Exponential("y", 1 / pm.InverseGamma("scale", 2, 3, shape=4)[GROUP], observed=X**2)
    return stats.lomax.logpdf(X**2, 4, scale=3 + in_group(X**2))


@pytest.mark.parametrize("family", [gamma, beta, dirichlet, inverse_gamma])
def test_conjugate_blocks(family):
    with pm.Model() as model:
        expected = family()
    solution = eb.solve(model)
    result = solution.loo()
    assert family.__name__.replace("_", " ") in solution.method.lower()
    assert_right(result, expected, 1e-6)
    assert result.n_refitted == 0


def poisson_lognormal(means, sd):
    """log p(count) with the row's effect integrated out, and the rows along the last axis."""
    u = np.linspace(-14, 8, 441)[:, None]
    masses = stats.norm.pdf(u, means[..., None, :], sd) * stats.poisson.pmf(COUNTS, np.exp(u))
    return np.log(masses.sum(axis=-2) * (u[1] - u[0]))


@pytest.mark.slow
def test_an_effect_for_each_row_is_exact_where_psis_fails():
    import arviz as az

    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mean", 0, 2), 1.5, shape=12)
        pm.Poisson("y", pt.exp(effects), observed=COUNTS)
    means = np.linspace(-3, 6, 91)
    expected = on_grid(stats.norm.logpdf(means, 0, 2), poisson_lognormal(means[:, None], 1.5))
    solution = eb.solve(model, random_seed=0)
    result = solution.loo()
    assert_right(result, expected, 1e-4)
    assert result.n_refitted == 0
    with pytest.warns(UserWarning, match="shape parameter of Pareto"):
        usual = az.loo(solution.draw(random_seed=0, log_likelihood=True), pointwise=True)
    assert usual.elpd > expected.sum() + 3
    table = az.compare({"exact": result, "draws": usual}, round_to="none")
    assert table.loc["exact", "elpd_diff"] == pytest.approx(result.elpd - usual.elpd)
    assert table.loc["exact", "diag_elpd"] == ""


def grouped_counts():
    u = np.linspace(-6, 8, 1401)
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(pm.Normal("u", 1, 1, shape=4))[GROUP], observed=COUNTS)
    expected, table = np.empty(12), stats.poisson.logpmf(COUNTS, np.exp(u[:, None]))
    for group in range(4):
        expected[group == GROUP] = on_grid(stats.norm.logpdf(u, 1), table[:, group == GROUP])
    return model, expected


def test_rows_that_share_an_effect():
    model, expected = grouped_counts()
    assert_right(loo(model), expected, 1e-4)


def test_draws_are_used_where_groups_are_too_large_for_that(monkeypatch):
    monkeypatch.setattr(leave_one_out, "_AFFORDABLE", 0)
    model, expected = grouped_counts()
    result = loo(model)
    assert "Pareto" in result.method
    assert_right(result, expected, psis.TOLERANCE)


@pytest.mark.slow
def test_a_field_integrates_each_rows_effect_and_refits_what_is_left(monkeypatch):
    monkeypatch.setattr("exactbayes.solver.routes.QUICK", 0)
    x = np.r_[-5, X[1:]]  # The first row alone holds the slope near zero.
    with pm.Model() as model:
        slope, effects = pm.Normal("slope", 0, 2), pm.Normal("effects", 1.5, 1, shape=12)
        pm.Poisson("y", pt.exp(effects + pm.Normal("shift") + slope * x), observed=COUNTS)
    shifts, slopes = np.meshgrid(np.linspace(-3, 3, 31), np.linspace(-2.4, 2.4, 49))
    table = poisson_lognormal(1.5 + shifts[..., None] + slopes[..., None] * x, 1)
    expected = on_grid(stats.norm.logpdf(shifts) + stats.norm.logpdf(slopes, 0, 2), table)
    result = loo(model)
    assert "Pareto" in result.method
    assert result.n_refitted <= 2
    assert_right(result, expected, psis.TOLERANCE)


@pytest.mark.slow
def test_sobol_points_are_reweighted(monkeypatch):
    monkeypatch.setattr("exactbayes.solver.policy._tries_lattices", lambda *_: False)
    y = X + NOISE > 0
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * X, observed=y)
    a, b = np.meshgrid(*[np.linspace(-12, 12, 161)] * 2)
    table = special.log_expit((2 * y - 1) * (a[..., None] + b[..., None] * X))
    solution = eb.solve(model, random_seed=0)
    assert "Sobol" in solution.method
    assert_right(solution.loo(), on_grid(-(a**2 + b**2) / 8, table), 0.03)


@pytest.mark.parametrize(
    ("sd", "lag", "refitted"), [(0.7, 0, 0), (0.05, 0, 7), (0.7, 1, 7)], ids=str
)
@pytest.mark.slow
def test_a_hidden_chain(sd, lag, refitted):
    """A state 60 sds from a row has a chance that underflows, and a lag has no formula."""
    y, moves = np.array([0.1, 0, 3, 3.1, 2.9, 0.2, 3]), np.log([[0.9, 0.1], [0.3, 0.7]])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=8)
        pm.Potential("moves", pt.as_tensor(moves)[z[:-1], z[1:]])
        pm.Normal("y", 3 * z[1:] + z[:-1] if lag else 3 * z[1:], sd, observed=y)
    z = np.array(list(product([0, 1], repeat=8)))
    table = stats.norm.logpdf(y, 3 * z[:, 1:] + lag * z[:, :-1], sd)
    solution = eb.solve(model, random_seed=0)
    result = solution.loo()
    assert "forward-backward" in solution.method
    assert_right(result, on_grid(moves[z[:, :-1], z[:, 1:]].sum(axis=1), table), 1e-6)
    assert result.n_refitted == refitted


@pytest.mark.parametrize("owner", [np.arange(12), GROUP], ids=["rows", "groups"])
def test_indicators(owner):
    y, size = X + 9 * (GROUP == 0), len(set(owner))
    with pm.Model() as model:
        pm.Normal("y", 9 * pm.Bernoulli("z", 0.3, shape=size)[owner], observed=y)
    z = np.array(list(product([0, 1], repeat=size)))
    prior = stats.bernoulli.logpmf(z, 0.3).sum(axis=1)
    result = loo(model)
    assert_right(result, on_grid(prior, stats.norm.logpdf(y, 9 * z[:, owner])), 1e-6)
    assert result.n_refitted == 0


def test_a_state_that_only_one_row_makes_unlikely():
    y = np.array([0.0, 0.1, -0.1, 5, 5.1, 4.9])
    with pm.Model() as model:
        change = pm.DiscreteUniform("change", 0, 6)
        pm.Normal("y", 5.0 * (np.arange(6) >= change), 0.3, observed=y)
    table = stats.norm.logpdf(y, 5 * (np.arange(6) >= np.arange(7)[:, None]), 0.3)
    assert_right(loo(model), on_grid(np.zeros(7), table), 1e-6)


def test_a_row_that_sets_a_wall_is_refitted():
    y, sizes = np.array([5, 7, 9, 6, 11, 8]), np.arange(41)
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("size", 0, 40), 0.7, observed=y)
    result = loo(model)
    assert_right(result, on_grid(np.zeros(41), stats.binom.logpmf(y, sizes[:, None], 0.7)), 1e-6)
    assert result.n_refitted == 1


def test_a_row_that_sets_a_wall_through_a_block():
    y, sizes = np.array([2, 3, 6, 3]), np.arange(1, 16)
    with pm.Model() as model:
        present = pm.Binomial("present", pm.DiscreteUniform("size", 1, 15), 0.8, shape=4)
        pm.Binomial("y", present, 0.8, observed=y)
    table = stats.binom.logpmf(y, sizes[:, None], 0.64)
    assert_right(loo(model), on_grid(np.zeros(15), table), 1e-6)


def test_a_row_that_alone_rules_out_a_mode_is_refitted():
    y, power, t = np.r_[2, 4 + NOISE[:5] / 5], np.arange(6) > 0, np.linspace(-3, 3, 1201)[:, None]
    with pm.Model() as model:
        root = pm.Normal("root", 0, 3)
        pm.Normal("y", pt.switch(power, root**2, root), 0.2, observed=y)
    result = loo(model)
    table = stats.norm.logpdf(y, np.where(power, t**2, t), 0.2)
    assert_right(result, on_grid(stats.norm.logpdf(t, 0, 3), table), 1e-5)
    assert result.n_refitted == 1


def test_an_influential_row_is_not_left_to_weights_that_look_tame(monkeypatch):
    """With a leverage of 0.9 they have no variance, though a few rows' draws hide that."""
    monkeypatch.setattr(leave_one_out, "rows_given_outer", lambda *_: None)
    monkeypatch.setattr(leave_one_out, "_AFFORDABLE", 0)
    monkeypatch.setattr(psis, "_is_noisy", lambda scores: scores.errors < 0)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 3, shape=12), observed=X)
    result = loo(model)
    assert_right(result, stats.norm.logpdf(X, 0, np.sqrt(10)), 1e-4)
    assert result.n_refitted == 0


def test_a_row_whose_absence_moves_a_count_beyond_its_sum_is_refitted():
    y, sizes = np.array([900.0, 903, 1500]), np.arange(3000)
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("size", 1000), 4, observed=y)
    table = stats.norm.logpdf(y, sizes[:, None], 4)
    assert_right(loo(model), on_grid(stats.poisson.logpmf(sizes, 1000), table), 1e-6)
