"""The examples of own-model.md, as released."""

import exactbayes as eb
import numpy as np
import pymc as pm
from scipy import special

rng = np.random.default_rng(1)
clinic, dose = np.repeat(np.arange(60), 20), rng.normal(size=1200)
true_effect = rng.choice([-1.5, 1.5], 60) + rng.normal(0, 0.3, 60)
cured = rng.binomial(1, special.expit(0.8 * dose + true_effect[clinic]))

base = eb.NormalGamma(mean=0, kappa=0.1, shape=2, rate=0.5)
prior = eb.DPMixture(concentration=1, base=base)

with pm.Model(coords={"clinic": range(60)}) as model:
    slope = pm.Normal("slope", 0, 2)
    effect = eb.mixture_variable("effect", prior, dims="clinic")
    pm.Bernoulli("cured", logit_p=slope * dose + effect[clinic], observed=cured)

x = rng.normal(size=150)
y = 0.8 * x + rng.lognormal(0, 0.7, 150)

with pm.Model() as regression:
    line = pm.Normal("slope", 0, 2) * pm.Data("x", x)
    eb.mixture_variable("y", prior, loc=line, observed=y, shape=line.shape)
