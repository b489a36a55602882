"""The examples of mixtures.md, as released."""

import exactbayes as eb

y = eb.datasets.faithful()
fit = eb.fit_mixture(y, random_seed=1)

print(fit.partition().table[["size", "mean[eruptions]", "mean[waiting]"]].head(2).round(1))
print(fit.predictive().given({"eruptions": [2.0, 4.5]}).mean().round())

fit = fit.extend(500)  # now 1,500 draws in each chain

bounded = eb.fit_mixture(
    y, transform={"eruptions": "log"}, bounds={"waiting": (40, None)}, random_seed=1
)
bounded.predictive().marginal("waiting").cdf(40)  # 0

finite = eb.fit_mixture(y, eb.MixtureOfFiniteMixtures.for_data(y), random_seed=1)
finite.n_components().pmf([2, 3, 4])  # this counts empty components too

counts = eb.datasets.insect_sprays()["count"]
poissons = eb.DPMixture.for_data(counts, base=eb.GammaPoisson)
eb.fit_mixture(counts, poissons, random_seed=1).predictive().pmf([0, 5, 15])

few = eb.datasets.galaxies().iloc[::7]
prior = eb.DPMixture.for_data(few, learn_base=False, resolution=None)
exact = prior.update(few)
eb.check(eb.fit_mixture(few, prior, random_seed=1), exact).assert_passed()

import pymc as pm

model = eb.dp_mixture_model(few, prior)
idata = pm.sample(400, model=model, step=eb.MixtureGibbs(model), chains=2, cores=1, random_seed=1)
eb.check(idata, exact).assert_passed()
eb.mixture_from_pymc(idata, model, random_seed=1).partition()
