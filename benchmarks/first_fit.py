"""Seconds from launch to an answer with nothing compiled yet, as in a new hosted notebook.

    python benchmarks/first_fit.py [--older CHECKOUT]

Each script runs in a new process, with empty caches for Numba and PyTensor. The peers are a first
``pm.sample`` of a small hierarchical model and, if it is given, an older checkout of this project.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

FIT = """
import exactbayes as eb

fit = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)
diagnostics = fit.diagnostics
"""
TABLE = """
import exactbayes as eb

y = eb.datasets.penguins().drop(columns="year")
diagnostics = eb.fit_mixture(y, missing="impute", random_seed=1).diagnostics
"""
COUNTS = """
import numpy as np
import exactbayes as eb

y = np.random.default_rng(1).poisson(np.repeat([1, 9], 50))
diagnostics = eb.fit_mixture(y, random_seed=1).diagnostics
"""
TOUR = """
import numpy as np
import exactbayes as eb

galaxies, faithful = eb.datasets.galaxies(), eb.datasets.faithful()
for y in (galaxies, faithful):
    fit = eb.fit_mixture(y, random_seed=1)
    fit.predictive().pdf(y), fit.partition(), fit.similarity(), fit.predict_proba(y), fit.loo()
    kernel = eb.KernelDensity(y)
    kernel.pdf(y), kernel.logpdf(y), kernel.grid()
    eb.KNNDensity(y).pdf(y)
base = eb.NormalGamma(mean=0, kappa=0.1, shape=2, rate=0.2)
eb.DPMixture(concentration=1, base=base).update(np.linspace(-2, 2, 10)).n_clusters()
diagnostics = fit.diagnostics
"""
PYMC = """
import arviz_stats
import numpy as np
import pymc as pm

rng = np.random.default_rng(1)
group = np.arange(80) % 8
y = rng.normal(size=8)[group] + rng.normal(size=80)
with pm.Model():
    means = pm.Normal("means", pm.Normal("centre", 0, 5), pm.HalfNormal("spread", 2), shape=8)
    pm.Normal("y", means[group], pm.HalfNormal("sigma", 2), observed=y)
    idata = pm.sample(chains=4, nuts_sampler="pymc", random_seed=1, progressbar=False)
diagnostics = arviz_stats.summary(idata, kind="diagnostics", round_to="none")
diagnostics = diagnostics.rename(columns={"ess_bulk": "ess"})
"""
REPORT = """
print(f"{diagnostics['ess'].min():.0f} | {diagnostics['r_hat'].max():.3f}")
"""


def cold(script, checkout):
    """Wall and CPU seconds, and the script's least ESS and largest R-hat."""
    with TemporaryDirectory() as caches:
        settings = {
            "PYTHONPATH": str(checkout.resolve() / "models"),
            "NUMBA_CACHE_DIR": f"{caches}/numba",
            "PYTENSOR_FLAGS": f"base_compiledir={caches}/pytensor",
        }
        start, before = time.perf_counter(), sum(os.times()[2:4])
        command = [sys.executable, "-c", script + REPORT]
        printed = subprocess.check_output(command, env=os.environ | settings, cwd=caches, text=True)
        return time.perf_counter() - start, sum(os.times()[2:4]) - before, printed.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--older", type=Path, metavar="CHECKOUT")
    older, here = parser.parse_args().older, Path(__file__).parents[1]
    ours = {"One column": FIT, "Counts": COUNTS, "Mixed table": TABLE, "Tour": TOUR}
    runs = {"`pm.sample`": (PYMC, here)} | {name: (each, here) for name, each in ours.items()}
    if older:
        runs |= {f"{name}, older": (each, older) for name, each in ours.items()}
    print("| From empty caches | Seconds | CPU seconds | Least ESS | R-hat |\n" + "|---" * 5 + "|")
    for name, run in runs.items():
        seconds, cpu, diagnostics = cold(*run)
        print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {diagnostics} |", flush=True)


if __name__ == "__main__":
    main()
