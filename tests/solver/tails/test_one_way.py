"""The one-way model, whose blocks lose their digits as a scale goes to zero or infinity."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from solver_cases import Sum, assert_within_error, grid, solved

GROUPS, ROWS = 10, 5
PRIORS = {
    "HalfNormal": (lambda name: pm.HalfNormal(name, 5), stats.halfnorm(scale=5).logpdf),
    "HalfFlat": (pm.HalfFlat, np.zeros_like),
}


def exact_moments(y, log_priors):
    """With a flat prior on mu, given the scales the groups' means are independent Normals."""
    means, noise = y.mean(axis=1), np.log(y.std(axis=1).mean())
    u, v, _ = grid((-20, 25, 600), (noise - 1.5, noise + 2, 80))
    tau, sigma = np.exp(u), np.exp(v)
    within, between = ((y - means[:, None]) ** 2).sum(), GROUPS * means.var()
    variance = tau**2 + sigma**2 / ROWS
    logs = log_priors[0](tau) + log_priors[1](sigma) + u + v
    logs -= GROUPS * (ROWS - 1) * v + within / (2 * sigma**2)
    exact = Sum(logs - (GROUPS - 1) / 2 * np.log(variance) - between / (2 * variance))
    own = (tau**2 / variance)[:, None]
    spread = own * sigma[:, None] ** 2 / ROWS + (1 - own) ** 2 * variance[:, None] / GROUPS
    return {
        "tau": exact.moments(tau),
        "sigma": exact.moments(sigma),
        "mu": exact.moments(means.mean() + 0 * tau, variance / GROUPS),
        "a": exact.moments(means.mean() + own * (means - means.mean()), spread),
    }


@pytest.mark.parametrize(
    ("priors", "is_centred", "group_sd", "noise"),
    [
        (("HalfNormal", "HalfNormal"), True, 2.5, 1.4),
        (("HalfFlat", "HalfFlat"), True, 2.5, 1.4),
        pytest.param(("HalfNormal", "HalfFlat"), True, 0, 1e7, marks=pytest.mark.slow),
        pytest.param(("HalfFlat", "HalfFlat"), False, 1e7, 1, marks=pytest.mark.slow),
    ],
)
def test_normal_groups(priors, is_centred, group_sd, noise):
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(10, group_sd, (GROUPS, 1)), noise, (GROUPS, ROWS))

    def write():
        mu, tau, sigma = pm.Flat("mu"), PRIORS[priors[0]][0]("tau"), PRIORS[priors[1]][0]("sigma")
        if is_centred:
            a = pm.Normal("a", mu, tau, shape=GROUPS)
        else:
            a = pm.Deterministic("a", mu + tau * pm.Normal("z", shape=GROUPS))
        pm.Normal("y", a[:, None], sigma, observed=y)

    assert_within_error(solved(write), exact_moments(y, [PRIORS[p][1] for p in priors]), 1e-3)


@pytest.mark.slow
def test_binomial_groups():
    y = np.array([9, 10, 7, 10, 4, 2, 8, 5])

    def write():
        a = pm.Normal("a", pm.Normal("a_bar", 0, 1.5), pm.Exponential("sigma", 1), shape=8)
        pm.Binomial("y", 10, pm.math.invlogit(a), observed=y)

    (a_bar, u, _), (z, _) = grid((-6, 7, 60), (-12, 3, 100)), grid((-8, 8, 320))
    p = special.expit(a_bar[:, None] + np.exp(u)[:, None] * z)
    logs = sum(np.log((p**k * (1 - p) ** (10 - k)) @ stats.norm.pdf(z)) for k in y)
    exact = Sum(logs + stats.norm(0, 1.5).logpdf(a_bar) + u - np.exp(u))
    solution = solved(write)
    assert_within_error(
        solution, {"a_bar": exact.moments(a_bar), "sigma": exact.moments(np.exp(u))}, 1e-3
    )
    assert np.isfinite(solution.marginals()["a"].std()).all()
