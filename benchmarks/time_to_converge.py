"""Seconds to a converged default fit, beside scikit-learn and R's mclust.

    python benchmarks/time_to_converge.py

Compilation is left out, and every core may be used. The peers give one point estimate and no
posterior: ``BayesianGaussianMixture`` with 30 components, and ``Mclust``, which chooses among 14
shapes and up to 9 clusters by BIC, or 20 if there are more groups. Each is scored by its adjusted
Rand index (ARI) against the true groups. mclust is skipped unless Rscript has it.
"""

import subprocess
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from r_packages import r_has
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import exactbayes as eb

#: Rows, columns, groups, and the degrees of freedom of each group's tails.
CASES = [
    (200, 1, 3, np.inf),
    (200, 10, 3, np.inf),
    (1000, 2, 5, 8),
    (1000, 5, 5, np.inf),
    (5000, 1, 3, np.inf),
    (5000, 2, 17, 8),
    (10_000, 2, 5, np.inf),
]
#: mclust is stopped after so many seconds.
PATIENCE = 20
MCLUST = """
suppressMessages(library(mclust))
y <- read.table(commandArgs(TRUE)[1])
seconds <- system.time(fit <- Mclust(y, G = 1:as.integer(commandArgs(TRUE)[2]), verbose = FALSE))
cat(seconds[["elapsed"]], fit$classification)
"""


def generated(n, width, groups, df, rng):
    """Groups of unit scale, near the points of a lattice with a spacing of 7."""
    side = int(np.ceil(groups ** (1 / width)))
    centres = 7 * (np.arange(groups)[:, None] // side ** np.arange(width) % side)
    centres = centres + rng.normal(size=centres.shape)
    labels = rng.integers(groups, size=n)
    noise = rng.standard_t(df, (n, width)) if np.isfinite(df) else rng.normal(size=(n, width))
    return centres[labels] + noise, labels


def with_fit_mixture(y, labels):
    eb.fit_mixture(y[:100], draws=10, tune=10, progressbar=False)
    start = time.perf_counter()
    fit = eb.fit_mixture(y, random_seed=1, progressbar=False)
    seconds, table = time.perf_counter() - start, fit.diagnostics
    return [
        f"{seconds:.1f}" + " (not converged)" * ("Not converged" in repr(fit)),
        f"{fit.settings['draws']:,}",
        f"{table['ess'].min():,.0f}",
        f"{table['r_hat'].max():.3f}",
        f"{adjusted_rand_score(labels, fit.partition().labels):.2f}",
    ]


def with_scikit_learn(y, labels):
    start = time.perf_counter()
    fit = BayesianGaussianMixture(n_components=30, max_iter=1000, random_state=1).fit(y)
    seconds = f"{time.perf_counter() - start:.1f}" + " (not converged)" * (not fit.converged_)
    return [seconds, f"{adjusted_rand_score(labels, fit.predict(y)):.2f}"]


def with_mclust(y, labels):
    if not r_has("mclust"):
        return ["not run", ""]
    with TemporaryDirectory() as folder:
        np.savetxt(data := Path(folder, "y.txt"), y)
        command = ["Rscript", "-e", MCLUST, data, "9" if labels.max() < 9 else "20"]
        try:
            run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return [f"over {PATIENCE}", ""]
    run.check_returncode()
    seconds, *found = run.stdout.split()
    return [f"{float(seconds):.1f}", f"{adjusted_rand_score(labels, found):.2f}"]


def main():
    warnings.simplefilter("ignore")
    heading = "Data, Seconds, Draws, Least ESS, R-hat, ARI, scikit-learn, ARI, mclust, ARI"
    print("|", heading.replace(",", " |"), "|\n" + "|---" * 10 + "|")
    for seed, (n, width, groups, df) in enumerate(CASES):
        data = generated(n, width, groups, df, np.random.default_rng(seed))
        name = f"{n:,} × {width}, {groups} {f't({df})' if np.isfinite(df) else 'Normal'} groups"
        cells = [*with_fit_mixture(*data), *with_scikit_learn(*data), *with_mclust(*data)]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
