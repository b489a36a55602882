"""Effective draws a second on the galaxy and faithful benchmarks, beside nutpie and NIMBLE.

    python benchmarks/mixture_speed.py [galaxies] [faithful]

The figure is the smaller mean-ESS of the number of clusters and of the entropy of their shares,
over CPU seconds on one core. Compilation is left out, and so is warm-up, except for fit_mixture,
whose whole call is timed. No chain is thinned.

A peer that is not installed is skipped: nutpie is in the benchmarks extra, and NIMBLE needs an
Rscript on the PATH that has it (r-nimble on conda-forge).
"""

import importlib.util
import logging
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from scipy import special

import exactbayes as eb

BASES = {
    "galaxies": eb.NormalGamma(mean=0, kappa=0.1, shape=2, rate=0.2),
    "faithful": eb.NormalInverseWishart(mean=[0, 0], kappa=0.1, df=5, scale=0.4 * np.eye(2)),
}
STICKS = 20


def with_fit_mixture(y, prior):
    eb.fit_mixture(y, prior, draws=10, tune=10, progressbar=False)
    start = time.process_time()
    options = {"thin": 1, "cores": 1, "random_seed": 1, "progressbar": False}
    fit = eb.fit_mixture(y, prior, draws=20_000, **options)
    return fit.label_draws(), time.process_time() - start


def with_mixture_gibbs(y, prior):
    model, clock = eb.dp_mixture_model(y, prior, truncation=STICKS), {}

    def note_time(trace, draw):
        if not draw.tuning:
            clock.setdefault(draw.chain, []).append(time.process_time())

    step = eb.MixtureGibbs(model)
    options = {"chains": 4, "cores": 1, "random_seed": 1, "progressbar": False}
    idata = pm.sample(2000, model=model, step=step, callback=note_time, **options)
    return labels_of(idata, model), sum(times[-1] - times[0] for times in clock.values())


def with_nutpie(y, prior):
    if importlib.util.find_spec("nutpie") is None or y.ndim > 1:
        return None
    import nutpie

    model = eb.dp_mixture_model(y, prior, truncation=STICKS)
    compiled, start = nutpie.compile_pymc_model(model), time.process_time()
    idata = nutpie.sample(
        compiled, draws=2000, tune=1000, chains=4, cores=1, seed=1, progress_bar=False
    )
    seconds = time.process_time() - start
    after, before = (
        int(idata[g]["n_steps"].sum()) for g in ("sample_stats", "warmup_sample_stats")
    )
    return labels_of(idata, model), seconds * after / (after + before)


def with_nimble(y, prior):
    if shutil.which("Rscript") is None:
        return None
    with TemporaryDirectory() as folder:
        data, labels = Path(folder, "y.csv"), Path(folder, "labels.txt")
        y.to_csv(data, header=False, index=False)
        command = ["Rscript", Path(__file__).with_name("nimble.R"), data, "30000", labels]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return np.loadtxt(labels, dtype=int)[None], float(printed.split()[-1])


def labels_of(idata, model):
    return eb.mixture_from_pymc(idata, model, random_seed=1).label_draws()


def figures(labels, seconds):
    sizes = np.stack([(labels == label).sum(axis=-1) for label in range(labels.max() + 1)], -1)
    k, entropy = (sizes > 0).sum(axis=-1), special.entr(sizes / labels.shape[-1]).sum(axis=-1)
    ess = min(float(array_stats.ess(series, method="mean")) for series in (k, entropy))
    return {
        "k": k.mean(),
        "entropy": entropy.mean(),
        "ess": ess,
        "seconds": seconds,
        "ess/s": ess / seconds,
    }


SAMPLERS = {
    "fit_mixture": with_fit_mixture,
    "MixtureGibbs": with_mixture_gibbs,
    "nutpie": with_nutpie,
    "NIMBLE": with_nimble,
}


def main(names):
    warnings.simplefilter("ignore", eb.ConvergenceWarning)
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for name in names:
        y = getattr(eb.datasets, name)()
        y, prior = (y - y.mean()) / y.std(), eb.DPMixture(concentration=1, base=BASES[name])
        runs = {sampler: run(y, prior) for sampler, run in SAMPLERS.items()}
        table = pd.DataFrame({sampler: figures(*run) for sampler, run in runs.items() if run}).T
        for peer in table.index.intersection(["nutpie", "NIMBLE"]):
            table[f"× {peer}"] = table["ess/s"] / table.loc[peer, "ess/s"]
        print(f"\n{name}\n{table.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(BASES))
