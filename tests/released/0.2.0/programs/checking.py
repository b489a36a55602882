"""The examples of checking.md, as released."""

import exactbayes as eb
import numpy as np
import pymc as pm

effects = [28, 8, -3, 7, -1, 1, 18, 12]
errors = [15, 10, 16, 11, 9, 11, 10, 18]

with pm.Model() as model:
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, shape=8)
    pm.Normal("y", theta, errors, observed=effects)
    idata = pm.sample(chains=4, random_seed=1, quiet=True)

report = eb.check(idata, model)
assert not report
print(report)

exact = eb.solve(model)
eb.plot_posterior(exact, "tau", draws=idata)
eb.plot_check(report)

from scipy import stats

rng = np.random.default_rng(1)
apart = {"a": rng.normal(size=(4, 1000)), "b": rng.normal(size=(4, 1000))}
joint = stats.multivariate_normal([0, 0], [[1, -0.96], [-0.96, 1]])

assert eb.check(apart, {"a": stats.norm(), "b": stats.Normal()})  # each is right alone
assert not eb.check(apart, {("a", "b"): joint})  # but they are not correlated
