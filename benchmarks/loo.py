"""``Solution.loo`` beside brute force, and beside ArviZ's PSIS on the solution's own draws.

    python benchmarks/loo.py [MODEL ...]

Brute force builds the model again without each row, and solves it. Each model takes the rows that
it is to keep. They were written before ``loo`` was, and took no part in its tuning.
"""

import sys
import time
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

from exactbayes.solver.solve import solve_lazily

rng = np.random.default_rng(2026)
x, group = rng.normal(size=24), rng.integers(6, size=24)
# One row lies far from the rest, and one has a group to itself.
x[3], group[group == 5], group[0] = 4.5, 4, 5
heavy = 1 + x + rng.standard_t(2, 24)
grouped = rng.normal(0, 1, 6)[group] + 0.5 * x + rng.normal(0, 0.5, 24)
trials = rng.integers(5, 40, 14)
successes = rng.binomial(trials, rng.beta(2, 8, 14))
binary = rng.logistic(rng.normal(0, 1, 6)[group] + x) > 0
counts = np.r_[rng.poisson(6, 9), rng.poisson(1, 11)]
times = np.sort(rng.uniform(0, 6, 15))
wave = np.sin(times) + rng.normal(0, 0.2, 15)
sizes = 2 * (1 + rng.pareto(3, 12))
mixed = np.r_[rng.normal(-2, 1, 9), rng.normal(2, 1, 6), 7.0]
lives = np.minimum(rng.weibull(1.5, 18) * np.exp(0.4 * x[:18]), 1.6)
spread = rng.binomial(20, 1 / (1 + np.exp(-(0.5 * x[:16] + rng.normal(0, 1.2, 16)))))


def robust_regression(k):
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x[k]
    pm.StudentT("y", nu=3, mu=mean, sigma=pm.HalfNormal("s", 2), observed=heavy[k])


def varying_intercepts(k):
    z = pm.Normal("z", shape=6)
    mean = pm.Flat("a") + pm.HalfNormal("t", 1) * z[group[k]] + pm.Normal("b", 0, 2) * x[k]
    pm.Normal("y", mean, pm.Exponential("s", 1), observed=grouped[k])


def beta_binomial(k):
    m, c = pm.Beta("m", 1, 1), pm.Gamma("c", 2, 0.1)
    pm.Binomial(
        "y", trials[k], pm.Beta("p", m * c, (1 - m) * c, shape=14)[k], observed=successes[k]
    )


def logistic_mixed(k):
    u = pm.Normal("u", 0, pm.HalfNormal("t", 1), shape=6)
    logit = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * x[k] + u[group[k]]
    pm.Bernoulli("y", logit_p=logit, observed=binary[k])


def change_point(k):
    is_early = k < pm.DiscreteUniform("t", 0, 20)
    rate = pt.switch(is_early, pm.Exponential("a", 0.2), pm.Exponential("b", 0.2))
    pm.Poisson("y", rate, observed=counts[k])


def latent_gp(k):
    gp = pm.gp.Latent(cov_func=pm.gp.cov.Matern32(1, pm.Gamma("l", 4, 3)))
    pm.Normal("y", gp.prior("f", times[:, None])[k], pm.HalfNormal("s", 0.5), observed=wave[k])


def pareto(k):
    pm.Pareto("y", pm.Gamma("a", 2, 0.5), pm.LogNormal("m", 0, 1), observed=sizes[k])


def mixture(k):
    weights, means = pm.Dirichlet("w", [2.0, 2.0]), pm.Normal("m", [-1, 1], 3)
    pm.NormalMixture("y", weights, means, 1.0, observed=mixed[k])


def censored_weibull(k):
    life = pm.Weibull.dist(pm.Gamma("k", 3, 2), pt.exp(pm.Normal("a") + pm.Normal("b") * x[k]))
    pm.Censored("y", life, lower=None, upper=1.6, observed=lives[k])


def effect_for_each_row(k):
    effects = pm.Normal("e", shape=16) * pm.HalfNormal("t", 2)
    logit = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 1) * x[k] + effects[k]
    pm.Binomial("y", 20, logit_p=logit, observed=spread[k])


ROWS = {
    robust_regression: 24,
    varying_intercepts: 24,
    beta_binomial: 14,
    logistic_mixed: 24,
    change_point: 20,
    latent_gp: 15,
    pareto: 12,
    mixture: 16,
    censored_weibull: 18,
    effect_for_each_row: 16,
}


def solved(build, kept, seed):
    with pm.Model() as model:
        build(kept)
    solution = solve_lazily(model, time_limit=None, random_seed=seed, progressbar=False)
    # Not ``log_evidence``, which a flat prior does not have.
    return solution, solution._solved.integral.log_evidence, solution._solved.error


def compare(build):
    rows = np.arange(ROWS[build])
    solution, whole, own_error = solved(build, rows, 0)
    start = time.process_time()
    result = solution.loo()
    middle = time.process_time()
    without, errors = np.transpose([solved(build, np.delete(rows, i), 1)[1:] for i in rows])
    end, expected = time.process_time(), whole - without
    usual = az.loo(solution.draw(random_seed=0, log_likelihood=True), pointwise=True)
    gaps = np.abs(result.elpd_i.values - expected)
    beyond = np.sum(gaps > result.error_i.values + errors + own_error)
    print(
        f"| {build.__name__} | {len(rows)} | {result.n_refitted} | {gaps.max():.0e} | "
        f"{result.error_i.max():.0e} | {beyond} | {np.abs(usual.elpd_i - expected).max():.2f} | "
        f"{middle - start:.1f} | {end - middle:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Estimated shape parameter")
    print(
        "| Model | Rows | Refitted | Largest gap | Largest stated error | Rows beyond theirs | "
        "PSIS's largest gap | loo, s | Brute force, s |"
    )
    for build in ROWS:
        if build.__name__ in (sys.argv[1:] or [build.__name__]):
            compare(build)
