"""Each kind of structure, and mixes of them, against a plain sum or a formula."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import linalg, special, stats

from exactbayes.graph.reading.faults import HAS_FAULTS
from solver_cases import (
    Sum,
    assert_same_distribution,
    assert_within_error,
    gaussian_sum,
    grid,
    solved,
)

RNG = np.random.default_rng(1)
X, GROUP = RNG.normal(size=30), np.arange(30) % 5
Y = 1 + 2 * X + RNG.normal(size=5)[GROUP] + RNG.normal(size=30)
COUNTS = RNG.poisson(np.exp(0.7 + 0.8 * RNG.normal(size=5)[GROUP]))
EFFECTS, ERRORS = (
    np.array([28, 8, -3, 7, -1, 1, 18, 12.0]),
    np.array([15, 10, 16, 11, 9, 11, 10, 18.0]),
)


def test_conjugate_pairs_by_group_use_their_formulas():
    def write():
        rate = pm.Gamma("rate", 0.01, 2, shape=6)  # The last group has no data.
        pm.Poisson("counts", rate[pm.Data("group", GROUP)] * np.exp(X), observed=COUNTS)
        pm.Bernoulli("above", pm.Uniform("p", shape=6)[GROUP], observed=Y > 0)
        pm.Categorical("c", pm.Dirichlet("q", np.full((5, 3), 0.4))[GROUP], observed=COUNTS % 3)
        pm.Exponential("waits", pm.Gamma("hazard", 2, 1), observed=np.exp(X))

    def total(x):
        return np.bincount(GROUP, x, 6)

    solution = solved(write)
    marginals, table = solution.marginals(), 0.4 + np.eye(5)[GROUP].T @ np.eye(3)[COUNTS % 3]
    assert "quadrature" not in solution.method
    rate = stats.gamma(0.01 + total(COUNTS), scale=1 / (2 + total(np.exp(X))))
    assert_within_error(solution, {"rate": (rate.mean(), rate.std())})
    np.testing.assert_allclose(marginals["rate"].cdf(1e-40)[5], rate.cdf(1e-40)[5], atol=1e-5)
    assert_same_distribution(marginals["p"], stats.beta(1 + total(Y > 0), 1 + total(Y <= 0)))
    assert_same_distribution(marginals["q"], stats.beta(table, table.sum(1, keepdims=True) - table))
    assert_same_distribution(marginals["hazard"], stats.gamma(32, scale=1 / (1 + np.exp(X).sum())))


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools_through_the_funnel(centred):
    def write():
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)

    u, cell = grid((-25, 10, 700))
    tau, noise = np.exp(u), np.tile(ERRORS**2, (700, 1))
    priors = stats.halfcauchy.logpdf(tau, scale=5) + u + cell
    exact, means, variances = gaussian_sum(
        priors, 25 + tau[:, None, None] ** 2 * np.eye(8), np.eye(8), noise, EFFECTS
    )
    solution = solved(write)
    assert_within_error(
        solution, {"tau": exact.moments(tau), "theta": exact.moments(means, variances)}
    )
    assert solution.log_evidence == pytest.approx(exact.log_evidence, abs=1e-5)
    below = special.softmax(exact.log_masses) @ stats.norm.cdf(9, means, np.sqrt(variances))
    theta = solution.marginals()["theta"]
    assert (np.abs(theta.cdf(9) - below) <= theta.cdf_error).all()


def walk_as_distribution(step):
    return pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(0, 3), shape=30)


def walk_as_autoregression(step):
    return pm.AR("level", [1.0], tau=step**-2, init_dist=pm.Normal.dist(0, 3), shape=30)


def walk_as_sum(step):
    steps = pt.concatenate([pm.Normal("first", 0, 3)[None], step * pm.Normal("z", shape=29)])
    return pm.Deterministic("level", steps.cumsum())


def walk_as_scan(step):
    first, shocks = pm.Normal("first", 0, 3), pm.Normal("shocks", 0, step, shape=29)
    later = pytensor.scan(lambda e, x: x + e, shocks, first, return_updates=False)
    return pm.Deterministic("level", pt.concatenate([first[None], later]))


def walk_as_vector(step):
    return pm.MvNormal("level", np.zeros(30), 9 + step**2 * np.minimum.outer(*[np.arange(30)] * 2))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    "walk",
    [walk_as_distribution]
    + [
        pytest.param(walk, marks=pytest.mark.slow)
        for walk in [walk_as_autoregression, walk_as_sum, walk_as_scan, walk_as_vector]
    ],
)
def test_local_level_with_gaps_in_any_style(walk):
    y, seen = np.where(GROUP == 3, np.nan, X.cumsum()), GROUP != 3
    solution = solved(lambda: pm.Normal("y", walk(pm.Gamma("step", 3, 3)), 0.5, observed=y))
    u, cell = grid((-5, 3, 200))
    covariances = 9 + np.exp(2 * u)[:, None, None] * np.minimum.outer(*[np.arange(30)] * 2)
    priors = stats.gamma.logpdf(np.exp(u), 3, scale=1 / 3) + u + cell
    exact, means, variances = gaussian_sum(
        priors, covariances, np.eye(30)[seen], np.full(24, 0.25), y[seen]
    )
    gaps = exact.moments(means[:, ~seen], variances[:, ~seen] + 0.25)
    assert_within_error(solution, {"level": exact.moments(means, variances), "y_unobserved": gaps})
    assert solution.log_evidence == pytest.approx(exact.log_evidence, abs=1e-5)
    np.testing.assert_array_equal(solution.marginals()["y"].ppf(0.1)[seen], y[seen])


def test_zero_sum_effects():
    def write():
        a = pm.ZeroSumNormal("a", 1.5, shape=5)
        pm.Normal("y", a[GROUP] + pm.Normal("b", 0, 4) * X, tau=0.8, observed=Y)

    prior = linalg.block_diag(1.5**2 * (np.eye(5) - 0.2), 16)[None]
    design = np.column_stack([np.eye(5)[GROUP], X])
    exact, means, variances = gaussian_sum(0, prior, design, np.full(30, 1.25), Y)
    solution = solved(write)
    assert_within_error(solution, {"a": exact.moments(means[:, :5], variances[:, :5])})
    assert solution.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6)


@pytest.mark.parametrize("origin", [1990, 1e8])
def test_flat_priors_give_the_classical_intervals_however_collinear(origin):
    x = origin + X

    def write():
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, pt.exp(pm.Flat("log_sd")), observed=Y)

    solution, line = solved(write), stats.linregress(x - origin, Y)
    assert_same_distribution(solution.marginals()["b"], stats.t(28, line.slope, line.stderr))
    assert solution.log_evidence is None


def test_a_quadratic_potential_is_gaussian():
    precision, shift = np.array([[2, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 4]]), np.array([1, -2, 0.5])

    def write():
        x = pm.Flat("x", shape=3)
        pm.Potential("form", -0.5 * x @ precision @ x + shift @ x)
        pm.Deterministic("growth", pt.exp(x[0] - x[1]))

    covariance, contrast = np.linalg.inv(precision), np.array([1, -1, 0])
    marginals = solved(write).marginals()
    assert_same_distribution(
        marginals["x"], stats.norm(covariance @ shift, np.sqrt(covariance.diagonal()))
    )
    growth = stats.lognorm(
        np.sqrt(contrast @ covariance @ contrast), scale=np.exp(contrast @ covariance @ shift)
    )
    assert_same_distribution(marginals["growth"], growth)


@pytest.mark.parametrize(
    ("bend", "same"),
    [
        (lambda m: pt.switch(m > 2.5, 0, m), lambda m: np.where(m > 2.5, 0, m)),
        (pt.abs, np.abs),
        (lambda m: pt.clip(m, -1, 2), lambda m: np.clip(m, -1, 2)),
    ],
)
@pytest.mark.slow
def test_a_bend_away_from_the_mode_is_not_taken_for_gaussian(bend, same):
    solution = solved(lambda: pm.Normal("y", bend(pm.Normal("m", 0, 2)), 1, observed=1.0))
    m, cell = grid((-16, 16, 320_000))
    exact = Sum(stats.norm.logpdf(m, 0, 2) + stats.norm.logpdf(1, same(m)) + cell)
    assert_within_error(solution, {"m": exact.moments(m)}, 2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("centred", [True, False])
def test_one_effect_a_group(centred):
    def write():
        mu, tau = pm.Normal("mu", 0, 1), pm.Gamma("tau", 6, 8)
        if centred:
            effect = pm.Normal("effect", mu, tau, shape=5)
        else:
            effect = mu + tau * pm.Normal("z", shape=5)
        pm.Poisson("y", pm.Deterministic("rate", pt.exp(effect))[GROUP], observed=COUNTS)

    mu, u, cell = grid((-4, 5, 90), (-3.5, 1.7, 52))
    effect, width = grid((-8, 5, 650))
    likelihood = np.eye(5)[GROUP].T @ stats.poisson.logpmf(COUNTS[:, None], np.exp(effect))
    prior = stats.norm.pdf(effect, mu[:, None], np.exp(u)[:, None]) * np.exp(width)
    total, first, second = (prior @ np.exp(likelihood + k * effect).T + 1e-300 for k in range(3))
    logs = stats.norm.logpdf(mu) + stats.gamma.logpdf(np.exp(u), 6, scale=1 / 8) + u + cell
    exact, solution = Sum(logs + np.log(total).sum(axis=1)), solved(write)
    rate = exact.moments(first / total, second / total - (first / total) ** 2)
    assert_within_error(
        solution, {"mu": exact.moments(mu), "tau": exact.moments(np.exp(u)), "rate": rate}
    )
    assert solution.log_evidence == pytest.approx(exact.log_evidence, abs=1e-4)
    below = prior @ (np.exp(likelihood) * (effect < 0.8)).T / total
    rate = solution.marginals()["rate"]
    assert (
        np.abs(rate.cdf(np.exp(0.8)) - special.softmax(exact.log_masses) @ below) <= rate.cdf_error
    ).all()


@pytest.mark.slow
def test_hierarchical_rates():
    successes = np.array([0, 0, 1, 2, 4, 3, 7, 9, 1, 5])

    def write():
        mean, size = pm.Uniform("mean"), pm.Gamma("size", 2, 0.2)
        pm.Binomial(
            "y", 20, pm.Beta("p", mean * size, (1 - mean) * size, shape=10), observed=successes
        )

    v, u, cell = grid((-7, 5, 240), (-6, 6, 120))
    mean, size = special.expit(v)[:, None], np.exp(u)[:, None]
    logs = stats.betabinom.logpmf(successes, 20, mean * size, (1 - mean) * size).sum(axis=1)
    exact = Sum(
        logs + stats.logistic.logpdf(v) + stats.gamma.logpdf(size[:, 0], 2, scale=5) + u + cell
    )
    p, solution = (
        stats.beta(mean * size + successes, (1 - mean) * size + 20 - successes),
        solved(write),
    )
    assert_within_error(
        solution, {"size": exact.moments(size), "p": exact.moments(p.mean(), p.var())}
    )
    assert solution.log_evidence == pytest.approx(exact.log_evidence, abs=1e-5)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast:RuntimeWarning:pymc")
@pytest.mark.parametrize("gaps", [[], pytest.param([4, 22], marks=pytest.mark.slow)])
def test_change_point(gaps):
    y, t = np.r_[COUNTS[:12] + 2, COUNTS[12:]].astype(float), np.arange(30)
    y[gaps] = np.nan

    def write():
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        pm.Poisson(
            "y", pt.switch(t <= pm.DiscreteUniform("change", 0, 29), early, late), observed=y
        )

    seen, before = ~np.isnan(y), t <= t[:, None]
    shapes, rates = (
        [1 + side @ x for side in (before, ~before)] for x in (np.nan_to_num(y), 1.0 * seen)
    )
    logs = (special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0)
    exact, solution = Sum(logs - special.gammaln(y[seen] + 1).sum() - np.log(30)), solved(write)
    early = exact.moments(shapes[0] / rates[0], shapes[0] / rates[0] ** 2)
    assert_within_error(solution, {"change": exact.moments(t), "early": early})
    chances = special.softmax(logs)
    np.testing.assert_allclose(solution.marginals()["change"].pmf(t), chances, atol=1e-5)
    assert solution.log_evidence == pytest.approx(exact.log_evidence, abs=1e-5)
    if gaps:
        each = [stats.nbinom.pmf(3, a, b / (1 + b)) for a, b in zip(shapes, rates, strict=True)]
        expected = chances @ np.where(before[:, gaps], each[0][:, None], each[1][:, None])
        np.testing.assert_allclose(solution.marginals()["y_unobserved"].pmf(3), expected, atol=1e-5)


def test_a_count_with_no_upper_bound():
    y = np.array([160, 181, 172])
    solution = solved(
        lambda: pm.Binomial(
            "y", pm.NegativeBinomial("n", mu=40, alpha=1), pm.Beta("p", 2, 2), observed=y
        )
    )
    n = np.arange(181, 3000)
    logs = np.log(special.comb(n[:, None], y)).sum(axis=1) + special.betaln(
        2 + y.sum(), 2 + 3 * n - y.sum()
    )
    assert_within_error(solution, {"n": Sum(logs + stats.nbinom.logpmf(n, 1, 1 / 41)).moments(n)})


def test_an_indicator_for_each_row():
    def write():
        z = pm.Bernoulli("z", pm.Beta("share", 2, 5), shape=30)
        pm.Normal("y", pt.switch(z, 3, 0), 1.5, observed=Y)

    share, cell = grid((0, 1, 4000))
    parts = (
        share[:, None] * stats.norm.pdf(Y, 3, 1.5),
        (1 - share[:, None]) * stats.norm.pdf(Y, 0, 1.5),
    )
    exact = Sum(stats.beta.logpdf(share, 2, 5) + np.log(sum(parts)).sum(axis=1) + cell)
    solution = solved(write)
    assert_within_error(solution, {"share": exact.moments(share)})
    np.testing.assert_allclose(
        solution.marginals()["z"].pmf(1), exact.moments(parts[0] / sum(parts))[0], atol=1e-6
    )


@pytest.mark.slow
def test_lkj_prior_alone_has_its_known_marginals():
    def write():
        pm.LKJCholeskyCov("cov", n=2, eta=3, sd_dist=pm.Gamma.dist(4, 2))

    solution = solved(write)
    assert_same_distribution(solution.marginals()["cov_stds"], stats.gamma([4, 4], scale=0.5))
    corr = solution.marginals()["cov_corr"]
    np.testing.assert_allclose(corr.std(), np.sqrt(1 / 7) * (1 - np.eye(2)), atol=1e-5)
    assert solution.log_evidence == (None if HAS_FAULTS else pytest.approx(0, abs=1e-5))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The `pymc.dims` module is experimental")
def test_a_model_written_with_labelled_dimensions():
    import pymc.dims as pmd

    def labelled():
        pm.modelcontext(None).add_coords({"row": range(30), "group": list("abcde")})
        a = pmd.ZeroSumNormal("a", sigma=1.5, core_dims="group")
        mean = a.isel(group=pmd.Data("g", GROUP, dims="row")) + pmd.Normal("b", 0, 4)
        pmd.Normal("y", mean, pmd.HalfNormal("s", 2), observed=pmd.Data("data", Y, dims="row"))

    def plain():
        mean = pm.ZeroSumNormal("a", 1.5, shape=5)[GROUP] + pm.Normal("b", 0, 4)
        pm.Normal("y", mean, pm.HalfNormal("s", 2), observed=Y)

    np.testing.assert_allclose(solved(labelled).summary(), solved(plain).summary(), atol=1e-4)
