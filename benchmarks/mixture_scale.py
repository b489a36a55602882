"""``fit_mixture`` on large data, and from a new process.

    python benchmarks/mixture_scale.py [peer] [million] [launch]

The data are ten Normal groups in two columns. Times leave out compilation. Memory is the peak of a
process of its own.
"""

import resource
import subprocess
import sys
import time
import warnings

import numpy as np

import exactbayes as eb

LAUNCH = """
import sys, exactbayes as eb
eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)
assert "pymc" not in sys.modules
"""
IMPORTS = "import pandas, scipy.stats, numba, arviz_stats.base"


def groups(n, seed):
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    centres, factors = (
        fixed.uniform(-10, 10, (10, 2)),
        fixed.normal(0, 0.35, (10, 2, 2)) + np.eye(2),
    )
    labels = rng.choice(10, n, p=fixed.dirichlet(np.full(10, 5)))
    return centres[labels] + np.matvec(factors[labels], rng.standard_normal((n, 2)))


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def fit(y, **options):
    return eb.fit_mixture(y, random_seed=1, progressbar=False, **options)


def peer():
    from sklearn.mixture import BayesianGaussianMixture

    y, test = groups(100_000, 1), groups(20_000, 2)
    ours, seconds = timed(lambda: fit(y, chains=1))
    theirs, their_seconds = timed(
        lambda: BayesianGaussianMixture(n_components=20, random_state=0).fit(y)
    )
    gains = ours.predictive().logpdf(test) - theirs.score_samples(test)
    ratio = their_seconds / seconds
    print(f"100,000 rows: {seconds:.1f} s against {their_seconds:.1f} s, {ratio:.1f} ×")
    print(f"lead {gains.mean():.4f} ± {gains.std() / np.sqrt(len(test)):.4f} nats a point")


def million():
    subprocess.run([sys.executable, __file__, "million_alone"], check=True)
    for n in (10_000, 100_000, 1_000_000):
        y, sweeps = groups(n, 1), 10_000_000 // n
        spent = [
            timed(lambda y=y, d=d: fit(y, chains=1, tune=4, draws=d, thin=1))[1]
            for d in (1, 1 + sweeps)
        ]
        print(f"n = {n:,}: {1e9 * (spent[1] - spent[0]) / (sweeps * n):.0f} ns a row in a sweep")


def million_alone():
    y = groups(1_000_000, 1)
    ours, fitting = timed(lambda: fit(y))
    partition, parting = timed(ours.partition)
    _, predicting = timed(lambda: (ours.predict_proba(y), ours.predictive().logpdf(y)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"1e6 rows: fit {fitting:.0f} s, partition {parting:.0f} s, answers {predicting:.0f} s")
    print(f"peak {peak:.2f} GB; cluster sizes {partition.table['size'].tolist()}", flush=True)


def launch():
    for name, script in (("launch and fit the galaxies", LAUNCH), ("the imports alone", IMPORTS)):
        runs = [
            timed(lambda s=script: subprocess.run([sys.executable, "-c", s], check=True))
            for _ in range(4)
        ]
        print(f"{name}: {min(seconds for _, seconds in runs):.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", eb.ConvergenceWarning)
    fit(groups(100, 1), draws=10).predict_proba([0, 0])
    for name in sys.argv[1:] or ["peer", "million", "launch"]:
        {job.__name__: job for job in (peer, million, million_alone, launch)}[name]()
