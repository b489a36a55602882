"""The examples of answers.md, as released."""

import numpy as np

import exactbayes as eb

fit = eb.fit_mixture(eb.datasets.mcycle(), random_seed=1)
accel = fit.predictive().given({"times": [10, 20, 30]})

print(accel.mean().round(), accel.std().round())
print(np.round(accel.interval(0.9)))  # where a new reading will fall
print(np.round(accel.mean_band(0.9)))  # where the true mean lies
eb.plot_conditional(fit, "accel", given="times")

low = fit.functional(lambda density: density.marginal("accel").ppf(0.05), random_seed=1)
np.quantile(low, [0.025, 0.975])  # a 95% interval for the 5% quantile

iris = eb.datasets.iris().groupby("species")["sepal_length"]
first, second = (
    eb.fit_mixture(iris.get_group(name), random_seed=1).density_draws([5.5, 6.5], random_seed=1)
    for name in ("versicolor", "virginica")
)
np.quantile(first - second, [0.025, 0.975], axis=0)  # for the difference of two densities

times = eb.fit_mixture(eb.datasets.newcomb(), random_seed=1)
scores = -times.loo().elpd_i.to_series()  # minus each row's log density, given the others
times.data.loc[scores.nlargest(2).index]  # -44 and -2

predictive = times.predictive()
usual = -predictive.logpdf(predictive.rvs(2000, random_state=1))
np.mean(usual >= -predictive.logpdf(-10))  # the chance of a new row as odd as -10

import arviz as az

az.plot_loo_pit(fit.replicate(column="accel", random_seed=1))
az.plot_ppc_dist(times.replicate(random_seed=1))

single = eb.DPMixture.for_data(times.data, concentration=1e-30)
az.compare({"mixture": times.loo(), "Normal": eb.fit_mixture(times.data, single).loo()})
