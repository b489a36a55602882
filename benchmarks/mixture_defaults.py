"""How well ``fit_mixture(y)`` does with no prior: held-out scores, species, and convergence.

    python benchmarks/mixture_defaults.py [FOLDER]

FOLDER may hold enzyme.csv, stamps.csv and penguins.csv, which do not ship with the package.
Scores are five-fold, in nats a point, with test points jittered within their rounding step.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import exactbayes as eb

PEERS = {
    "gaussian_kde": lambda y: stats.gaussian_kde(np.transpose(y)),
    "BayesianGaussianMixture": BayesianGaussianMixture(
        n_components=20, max_iter=1000, random_state=0
    ),
}


def real(folder):
    """By name: the measurements, and the species if there are any."""
    iris = eb.datasets.iris()
    sets = {
        "galaxies": (eb.datasets.galaxies(), None),
        "faithful": (eb.datasets.faithful(), None),
        "iris": (iris.select_dtypes("number"), iris["species"]),
    }
    if folder:
        sets |= {
            name: (pd.read_csv(Path(folder, f"{name}.csv")), None) for name in ("enzyme", "stamps")
        }
        penguins = pd.read_csv(Path(folder, "penguins.csv"))
        lengths = penguins.select_dtypes("number").drop(columns="year").dropna()
        sets["penguins"] = lengths, penguins["species"][lengths.index]
    return sets


def generated(n=300):
    rng = np.random.default_rng(1)
    spikes = rng.choice([-1, 0, 1], n) + 0.03 * rng.standard_normal(n)
    return {
        "skewed": (rng.lognormal(size=n), None),
        "heavy-tailed": (rng.standard_t(2, n), None),
        "spiky": (np.where(rng.random(n) < 0.5, spikes, rng.standard_normal(n)), None),
        "ratings": (rng.choice(7, n, p=[0.05, 0.05, 0.1, 0.2, 0.3, 0.2, 0.1]) + 1, None),
    }


def measure(y, species):
    scores = eb.compare_densities(y, {"ours": eb.fit_mixture} | PEERS, folds=5, random_seed=1)
    scores = scores["log_score"]
    start = time.perf_counter()
    fit = eb.fit_mixture(y, random_seed=1, progressbar=False)
    return {
        "seconds": time.perf_counter() - start,
        "ess": fit.diagnostics["ess"].min(),
        "r_hat": fit.diagnostics["r_hat"].max(),
        "lead": scores["ours"] - scores[list(PEERS)].max(),
        "rand": np.nan if species is None else adjusted_rand_score(species, fit.partition().labels),
    }


def main(folder=None):
    warnings.simplefilter("ignore")
    for title, sets in (("real", real(folder)), ("generated", generated())):
        table = pd.DataFrame({name: measure(*each) for name, each in sets.items()}).T
        print(
            f"{table.round(3)}\nmean lead on {title} data: {table['lead'].mean():.3f}\n", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
