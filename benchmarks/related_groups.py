"""Groups that share clusters: the held-out score against pooled and separate fits, and the cost.

    python benchmarks/related_groups.py [score] [scaling] [calibration]

Every fit has the default prior and settings. Compilation is left out of the times.
"""

import sys
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import exactbayes as eb

GROUPS, ROWS, HELD_OUT, DATA_SETS = 20, 15, 200, 5
MEANS, SDS = np.array([-4.0, -1.0, 1.5, 5.0]), np.array([0.6, 1.0, 0.5, 1.2])

fit_mixture = partial(eb.fit_mixture, cores=1, progressbar=False)


def shared_clusters(n_groups, size, rng, concentration=3.0):
    """(group, row): four Normals, which each group weighs in its own way."""
    weights = rng.dirichlet(np.full(4, concentration / 4), n_groups)
    labels = np.array([rng.choice(4, size, p=each) for each in weights])
    return rng.normal(MEANS[labels], SDS[labels])


def shifted(n_groups, size, rng):
    """One skewed shape, moved by a different amount in each group. No cluster is truly shared."""
    return rng.gamma(3, size=(n_groups, size)) + rng.normal(0, 1.5, (n_groups, 1))


CASES = {
    "shared clusters": shared_clusters,
    "shifted copies": shifted,
    "all alike": partial(shared_clusters, concentration=1e9),
}


def gains(simulate, seed):
    y, new = np.split(simulate(GROUPS, ROWS + HELD_OUT, np.random.default_rng(seed)), [ROWS], 1)
    grouped = fit_mixture(y.ravel(), groups=np.repeat(range(GROUPS), ROWS), random_seed=seed)
    pooled = fit_mixture(y.ravel(), random_seed=seed)
    separate = [fit_mixture(rows, random_seed=seed) for rows in y]
    ours = np.mean([grouped.predictive(group).logpdf(rows) for group, rows in enumerate(new)])
    apart = [fit.predictive().logpdf(rows) for fit, rows in zip(separate, new, strict=True)]
    return {
        "over pooled": ours - pooled.predictive().logpdf(new.ravel()).mean(),
        "over separate": ours - np.mean(apart),
        "ess": grouped.diagnostics["ess"].min(),
        "r_hat": grouped.diagnostics["r_hat"].max(),
    }


def score():
    """The gain in nats a held-out row, with its standard error over the data sets."""
    summary = {"over pooled": ["mean", "sem"], "over separate": ["mean", "sem"]}
    runs = pd.DataFrame(
        {"case": name} | gains(simulate, seed)
        for name, simulate in CASES.items()
        for seed in range(DATA_SETS)
    )
    return runs.groupby("case", sort=False).agg(summary | {"ess": "min", "r_hat": "max"})


def scaling():
    """Seconds to a default fit of groups of 20 rows, on every core."""
    table = {}
    for name, n_groups in [("shared clusters", 10), *product(CASES, [100])]:
        y = CASES[name](n_groups, 20, np.random.default_rng(0)).ravel()
        options = {"groups": np.repeat(range(n_groups), 20), "random_seed": 1, "cores": None}
        fit_mixture(y, draws=1, tune=1, **options)  # compiles
        start = time.perf_counter()
        diagnostics = fit_mixture(y, **options).diagnostics
        table[name, n_groups] = {
            "seconds": time.perf_counter() - start,
            "ess": diagnostics["ess"].min(),
            "r_hat": diagnostics["r_hat"].max(),
        }
    return pd.DataFrame(table).T


def calibration():
    """The whole of a fit, with a learnt base and rounding, on groups of 1 to 20 rows."""
    base = eb.NormalGamma(mean=0, kappa=0.2, shape=2, rate=1)
    prior = eb.HierarchicalDPMixture.for_data([0, 1], base=base, learn_base=True, resolution=0.1)
    groups = np.repeat(range(5), [20, 10, 6, 3, 1])
    fit = partial(fit_mixture, draws=200, chains=2)
    options = {"simulations": 100, "random_seed": 1, "progressbar": False}
    return eb.calibrate(prior, len(groups), fit, groups=groups, **options).table


if __name__ == "__main__":
    warnings.simplefilter("ignore", eb.ConvergenceWarning)  # the diagnostics are in the tables
    for part in (score, scaling, calibration):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(part.__doc__, part().round(3).to_string(), "", sep="\n", flush=True)
