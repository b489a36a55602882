"""The examples of calibration.md, as released."""

import exactbayes as eb
import numpy as np
import pymc as pm


def logp(y, mu, scale):
    return np.log(scale / 2) - scale * abs(y - mu)


def random(mu, scale, rng, size):
    return rng.laplace(mu, scale, size)


with pm.Model() as model:
    mu = pm.Normal("mu", 0, 5)
    scale = pm.LogNormal("scale", 0.5, 0.3)
    pm.CustomDist("y", mu, scale, logp=logp, random=random, observed=[3.1, 4.6, 2.2, 5.0, 3.9, 0.7])

report = eb.calibrate(model, simulations=50, random_seed=1)
assert report.verdict == "fail"
print(report)

eb.plot_calibration(report)
eb.plot_calibration(report, "mu", kind="histogram")


def advi(model, random_seed):
    return pm.fit(model=model, random_seed=random_seed, progressbar=False).sample(
        500, random_seed=random_seed
    )


prior = eb.NormalMean(mean=1, sd=2, noise_sd=3)


def my_sampler(y, random_seed):
    posterior = prior.update(y)
    too_narrow = eb.NormalMean(mean=posterior.mean, sd=0.7 * posterior.sd, noise_sd=3)
    return too_narrow.draw(100, chains=2, random_seed=random_seed)


report = eb.calibrate(prior, 30, my_sampler, random_seed=1)
assert "mu: the draws are too narrow" in str(report)

from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(2) as pool:
    shared = eb.calibrate(prior, 30, my_sampler, random_seed=1, executor=pool)
assert shared.ranks.equals(report.ranks)
