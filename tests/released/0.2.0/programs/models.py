"""The examples of models.md, as released."""

import exactbayes as eb

y = eb.datasets.newcomb()
prior = eb.NormalGamma(mean=0, kappa=0.01, shape=1, rate=10)

exact = prior.update(y)  # the exact posterior
model = eb.normal_gamma_model(y, prior)  # an ordinary pm.Model, for pm.sample
print(exact.summary(prob=0.9).round(3))

in_two_steps = prior.update(y[:30]).update(y[30:])
assert abs(in_two_steps.mean - exact.mean) < 1e-12

exact.marginals()["sigma"].interval(0.95)
exact.predictive().pdf([20, 30])

import numpy as np

early, late = prior.update(y[:33]), prior.update(y[33:])

rng = np.random.default_rng(1)
first = early.draw(random_seed=rng).posterior["mu"]
second = late.draw(random_seed=rng).posterior["mu"]
(second - first).quantile([0.025, 0.975])

exact_sd = np.hypot(early.marginals()["mu"].std(), late.marginals()["mu"].std())
assert abs((second - first).std() / exact_sd - 1) < 0.05

lower, upper = eb.NormalGamma.flat().update(y).marginals()["mu"].interval(0.95)
assert (round(lower, 1), round(upper, 1)) == (23.6, 28.9)

faithful = eb.datasets.faithful()
posterior = eb.NormalInverseWishart.for_data(faithful).update(faithful)
posterior.summary().loc["mu[waiting]"]
posterior.predictive().logpdf({"waiting": 80, "eruptions": 4.4})

sprays = eb.datasets.insect_sprays()
prior = eb.GammaPoisson(shape=1, rate=0.1)
apart = sum(prior.log_evidence(counts) for _, counts in sprays.groupby("spray")["count"])
assert apart - prior.log_evidence(sprays["count"]) > 100  # the sprays differ

coin = eb.BetaBinomial(a=1, b=1).update([7, 4], trials=[9, 5])
coin.predictive(trials=10).pmf(8)

robust = eb.StudentT(df=eb.Gamma(shape=2, rate=0.1), base=eb.NormalGamma.for_data(y))
posterior = robust.update(y)
assert sorted(y[posterior.expected_weights() < 0.25]) == [-44, -2]

import pymc as pm

with pm.Model() as both:
    for spray in "AC":
        eb.gamma_poisson_model(sprays.loc[sprays["spray"] == spray, "count"], name=spray)
    pm.Deterministic("ratio", both["A::lam"] / both["C::lam"])
