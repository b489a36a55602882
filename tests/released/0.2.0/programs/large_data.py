"""The examples of large-data.md, as released."""

import warnings

import numpy as np
import exactbayes as eb

warnings.simplefilter("always", eb.ConvergenceWarning)  # these short runs warn: see below

rng = np.random.default_rng(1)
y = rng.choice([-4, 0, 5], 30_000, p=[0.2, 0.5, 0.3]) + rng.normal(size=30_000)

fit = eb.fit_mixture(y, draws=100, thin=1, tune=20, random_seed=1)  # a short first look
fit.predictive().pdf([-4, 0, 5])  # near 0.08, 0.20 and 0.12
fit.diagnostics.loc[["density", "large_clusters"]]
fit = fit.extend(100)

from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(2) as executor:
    longer = fit.extend(20, executor=executor)
