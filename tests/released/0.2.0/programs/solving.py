"""The examples of solving.md, as released."""

import exactbayes as eb
import pymc as pm

effects = [28, 8, -3, 7, -1, 1, 18, 12]
errors = [15, 10, 16, 11, 9, 11, 10, 18]

with pm.Model() as model:
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, shape=8)
    pm.Normal("y", theta, errors, observed=effects)

exact = eb.solve(model, random_seed=0)
print(exact.summary().head(3).round(2))
print(exact)
