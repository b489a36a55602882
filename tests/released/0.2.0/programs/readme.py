"""The examples of README.md, as released."""

import pymc as pm

import exactbayes as eb

schools = eb.datasets.eight_schools()

with pm.Model() as model:  # your own model, written the ordinary way
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    theta = pm.Normal("theta", mu, tau, shape=8)
    pm.Normal("y", theta, schools["se"], observed=schools["effect"])
    idata = pm.sample(chains=4, random_seed=1)

print(eb.check(idata, model))  # no pass: small values of tau were missed, in the neck of a funnel
eb.solve(model).summary()  # the posterior, without MCMC

fit = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)  # no tuning, no truncation
eb.plot_density(fit)
