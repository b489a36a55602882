"""The examples of groups.md, as released."""

import numpy as np

import exactbayes as eb

penguins = eb.datasets.penguins().dropna()
flipper, island = penguins["flipper_length_mm"], penguins["island"]
fit = eb.fit_mixture(flipper, groups=island, random_seed=1)

print(fit.partition().table[["size", "mean[flipper_length_mm]"]].round())
print(fit.shares().round(1))
eb.plot_density(fit, group=["Biscoe", "Dream", "Torgersen"])

x = np.linspace(170, 235, 50)
dream = fit.predictive(group="Dream")
dream.pdf(x), dream.band(x), dream.interval(0.9)
fit.predictive().band(x)  # for another island

gap = fit.functional(lambda a, b: a.mean() - b.mean(), group=["Biscoe", "Dream"])
print(np.quantile(gap, [0.025, 0.975]).round(1))

import arviz as az

pooled = eb.fit_mixture(flipper, random_seed=1)
az.compare({"by island": fit.loo(), "pooled": pooled.loo()})

few = flipper.iloc[::42]
prior = eb.HierarchicalDPMixture.for_data(few, learn_base=False, resolution=None)
exact = prior.update(few, groups=island[few.index])
small = eb.fit_mixture(few, prior, groups=island[few.index], random_seed=1)
eb.check(small, exact).assert_passed()
