"""Held-out scores and imputations on raw public tables, which R supplies.

    python benchmarks/tables.py [--folds 3] [--draws 250]

It uses only calls that older releases have too, so that it can compare two releases. A row's score
is the log probability of its cells: a label, or a number's rounding step. Where a model has a
density, that is averaged over the step. Each fold's rows are held out in turn. They are then scored
again with one cell hidden, which gives that cell's log probability given the rest of its row. The
error is that of the hidden numbers' imputed values, in sds of their columns.

A row that a model rules out would make every mean infinite. So no cell's score counts as less than
FLOOR, and no row's as less than the median row's plus FLOOR.
"""

import argparse
import io
import subprocess
import time
import warnings

import numpy as np
import pandas as pd

import exactbayes as eb
from exactbayes.mixture.fit import impute_new_rows

#: From R's packages datasets, MASS (Venables and Ripley 2002) and survival (Therneau 2024).
TABLES = {
    "airquality": "airquality[1:5]",
    "mtcars": "mtcars[c(1, 2, 4, 6, 9, 10)]",
    "ToothGrowth": "ToothGrowth",
    "infert": "infert[1:6]",
    "birthwt": "MASS::birthwt[-1]",
    "survey": "MASS::survey",
    "quine": "MASS::quine",
    "Cars93": "MASS::Cars93[c(3, 5, 7, 10, 12, 13, 18, 24, 25, 26)]",
    "Boston": "MASS::Boston[seq(1, 506, 2), c(1, 2, 4, 6, 8, 9, 13, 14)]",
    "Pima": "MASS::Pima.tr2",
    "lung": "survival::lung[-1]",
    "pbc": "survival::pbc[c(5:7, 10:13, 15, 20)]",
}
POINTS, FLOOR = 8, -20.0


def fetched(expression):
    command = ["Rscript", "-e", f"write.csv({expression}, row.names = FALSE)"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    table = pd.read_csv(io.StringIO(text), keep_default_na=False, na_values="NA")
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def scores(fit, rows, steps, rng):
    """A column with a probability of its own is left as it is."""
    kinds, predictive = dict(getattr(fit.prior, "kinds", None) or {}), fit.predictive()
    spread = rows[steps.index].notna()
    for name in steps.index:
        if kinds.get(name) == "zero-inflated":
            spread[name] &= rows[name] != 0
        spread[name] &= kinds.get(name) not in ("ordinal", "count")
    logs, offsets = [], rng.random((POINTS, len(steps))).argsort(axis=0)
    for offset in (offsets + 0.5) / POINTS - 0.5:
        moved = rows.assign(**dict((rows[steps.index] + spread * steps * offset).items()))
        logs.append(predictive.logpdf(moved, missing="impute"))
    return np.logaddexp.reduce(logs) - np.log(POINTS) + spread.to_numpy() @ np.log(steps)


def measure(table, folds, draws):
    rng, numbers = np.random.default_rng(0), table.select_dtypes("number")
    steps = numbers.apply(lambda x: np.diff(np.unique(x.dropna())).min())
    fold_of, results = rng.permutation(len(table)) % folds, []
    hidden = (rng.random(table.shape) * table.notna()).rank(axis=1) == table.shape[1]
    for fold in range(folds):
        train, test, start = table[fold_of != fold], table[fold_of == fold], time.process_time()
        fit = eb.fit_mixture(train, missing="impute", draws=draws, random_seed=1, progressbar=False)
        seconds, holed = time.process_time() - start, test.mask(hidden)
        whole, rest = (scores(fit, x, steps, np.random.default_rng(1)) for x in (test, holed))
        errors = (impute_new_rows(fit, holed)[steps.index] - test[steps.index]) / numbers.std()
        with np.errstate(invalid="ignore"):
            cell = np.fmax(whole - rest, FLOOR)
        squares = (errors**2).where(hidden).mean(axis=1)
        results.append(
            pd.DataFrame(
                {
                    "row": np.fmax(whole, np.median(whole) + FLOOR),
                    "cell": cell,
                    "error": squares,
                    "ruled out": np.isinf(whole),
                    "seconds": seconds,
                }
            )
        )
    means = pd.concat(results).mean()
    return means.mask(means.index == "error", np.sqrt(means["error"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=250)
    parser.add_argument("--only", nargs="+", default=list(TABLES))
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for name in options.only:
        rows[name] = measure(fetched(TABLES[name]), options.folds, options.draws)
        print(name, *(f"{key} {x:.3f}" for key, x in rows[name].items()), flush=True)
    table = pd.DataFrame(rows).T
    print(f"\n{pd.concat([table, table.mean().to_frame('mean').T]).round(3).to_string()}")


if __name__ == "__main__":
    main()
