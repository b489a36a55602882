"""``fit_mixture`` on large data, and from a new process. It takes about ten minutes.

    python benchmarks/mixture_scale.py [peer] [sweeps] [ten_million] [launch]

The data are ten Normal groups in two columns, some of which overlap. Times leave out compilation.
Memory is the peak of a process of its own. No warning is hidden.
"""

import resource
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np

import exactbayes as eb
from exactbayes.families.contract import family_of
from exactbayes.mixture.driver import Launch, warm_up
from exactbayes.mixture.kernels.chains import Workers
from exactbayes.mixture.kernels.choice import target_of
from exactbayes.mixture.kernels.uncollapsed.kernel import UncollapsedKernel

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


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def fit(y, **options):
    return eb.fit_mixture(y, random_seed=1, progressbar=False, **options)


def show(heading, fitted):
    print(f"\n{heading}\n{fitted.diagnostics.round({'ess': 0, 'r_hat': 3})}", flush=True)


def peer():
    """Default fits beside scikit-learn's: with twice its time, and with the usual limit."""
    from sklearn.mixture import BayesianGaussianMixture

    y, test = groups(100_000, 1), groups(20_000, 2)
    theirs, their_seconds = timed(BayesianGaussianMixture(n_components=20, random_state=0).fit, y)
    for limit in ({"time_limit": 2 * their_seconds}, {}):
        ours, seconds = timed(fit, y, **limit)
        gains = ours.predictive().logpdf(test) - theirs.score_samples(test)
        show(
            f"100,000 rows: {seconds:.1f} s, {seconds / their_seconds:.2f} of scikit-learn's "
            f"{their_seconds:.1f} s (converged: {theirs.converged_}). The lead is "
            f"{gains.mean():.4f} ± {gains.std() / np.sqrt(len(test)):.4f} nats a point.",
            ours,
        )


def sweeps():
    """The cost of one chain's sweep after warm-up, on one core and on two."""
    for n, count in ((100_000, 400), (1_000_000, 60), (10_000_000, 12)):
        y, rng = groups(n, 1), np.random.default_rng(1)
        prior = eb.DPMixture.for_data(y[:10_000])
        target = target_of(prior, family_of(prior.base).read(y))
        chains, plan, _ = warm_up(
            UncollapsedKernel(target), Launch(1, 2, Workers(cores=2), lambda _: None, rng)
        )
        one, two = (
            timed(replace(chains, workers=Workers(cores)).run, plan._replace(thin=1), count, 1.0)[1]
            for cores in (1, 2)
        )
        print(
            f"\nn = {n:,}: {1e9 * one / (count * n):.0f} ns a row in a sweep on one core, "
            f"and {one / two:.2f} times as fast on two",
            flush=True,
        )


def ten_million():
    subprocess.run([sys.executable, __file__, "ten_million_alone"], check=True)


def ten_million_alone():
    y = np.concatenate([groups(1_000_000, seed) for seed in range(1, 11)])
    # Fewer draws than the default 50, for time's sake. They keep as many labels.
    ours, seconds = timed(fit, y, draws=20)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    show(
        f"10,000,000 rows, 4 chains of 20 draws: {seconds:.0f} s, with a peak of {peak:.2f} GB",
        ours,
    )


def launch():
    for name, script in (("launch and fit the galaxies", LAUNCH), ("the imports alone", IMPORTS)):
        runs = [timed(subprocess.run, [sys.executable, "-c", script], check=True) for _ in range(3)]
        print(f"\n{name}: {min(seconds for _, seconds in runs):.1f} s", flush=True)


if __name__ == "__main__":
    print("Compiling, with a fit that is too short to converge.", flush=True)
    fit(groups(30_000, 1), chains=1, tune=1, draws=10, thin=1).predictive().logpdf([0, 0])
    jobs = {job.__name__: job for job in (peer, sweeps, ten_million, ten_million_alone, launch)}
    for name in sys.argv[1:] or ["peer", "sweeps", "ten_million", "launch"]:
        jobs[name]()
