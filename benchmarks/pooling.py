"""Multiple imputation, judged by the regression that is fitted to it, beside R's mice.

    python benchmarks/pooling.py [--tables 120] [--rows 200 1000] [--no-mice]

Each generated table loses 40% of one column at random, given the others. Both methods impute it
20 times. Least squares is fitted to each copy, and pooled by Rubin's rules. The table shows, for
the coefficient that fares worst and over them all, the bias as a share of the true value, and how
often the 95% interval holds that value. The two-level covariate is coded as integers, Booleans and
text in turn. To save time, a fit has two chains of 100 draws.
"""

import argparse
import subprocess
import warnings
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import special

import exactbayes as eb

COPIES, SHARE_MISSING = 20, 0.4
CODINGS = [0, 1], [False, True], ["control", "treated"]
#: The design, and the column with gaps.
CASES = [
    ("one covariate", "y"),
    ("four covariates", "y"),
    ("four covariates", "g"),
    ("four covariates", "a"),
    ("skewed", "y"),
    ("skewed", "a"),
]
MICE = """
for (path in commandArgs(TRUE)) {
  y <- read.csv(path, stringsAsFactors = TRUE)
  y$g <- factor(y$g)
  imputed <- mice::mice(y, m = %d, printFlag = FALSE, seed = 1)
  write.csv(mice::complete(imputed, "long")[names(y)], path, row.names = FALSE)
}
"""


def generated(design, holed, n, rng):
    """A table with gaps, and the true coefficients."""
    a, b = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], n).T
    g = rng.random(n) < special.expit(0.5 * a)
    table, truth = pd.DataFrame({"g": 1.0 * g}), {"g": 0.8}
    if design == "four covariates":
        table, truth = table.assign(a=a, b=b, c=rng.normal(size=n)), truth | dict.fromkeys("abc", 1)
    elif design == "skewed":
        table = table.assign(a=np.exp(0.6 * a), b=rng.poisson(np.exp(0.5 + 0.4 * b)))
        truth |= {"a": 1, "b": 0.5}
    table["y"] = table[list(truth)] @ list(truth.values()) + rng.normal(size=n)
    cause = table["y" if holed != "y" else "a" if "a" in table else "g"]
    odds = special.expit(0.8 * (cause - cause.mean()) / cause.std())
    table.loc[rng.random(n) < odds * SHARE_MISSING / odds.mean(), holed] = np.nan
    return table, pd.Series(truth)


def pooled(copies, truth):
    """By coefficient: the relative error, and whether the interval holds the truth."""
    estimates, variances = [], []
    for copy in copies:
        x = np.column_stack([copy[truth.index].astype(float), np.ones(len(copy))])
        coefficients, (squares,), *_ = np.linalg.lstsq(x, copy["y"])
        estimates.append(coefficients[:-1])
        variances.append(np.diag(np.linalg.inv(x.T @ x))[:-1] * squares / (len(x) - x.shape[1]))
    table = eb.pool(estimates, variances, df=len(x) - x.shape[1]).set_axis(truth.index)
    return table["estimate"] / truth - 1, (table["lower"] < truth) & (truth < table["upper"])


def by_mixture(table, number):
    labels = CODINGS[number % len(CODINGS)]
    y = table.assign(g=table["g"].map(dict(enumerate(labels))))
    options = {"chains": 2, "draws": 100, "tune": 100, "cores": 1, "progressbar": False}
    fit = eb.fit_mixture(y, missing="impute", random_seed=number, **options)
    return [copy.assign(g=copy["g"] == labels[1]) for copy in fit.impute(COPIES, number)]


def by_mice(tables):
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.csv") for number in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            table.to_csv(path, index=False)
        (script := Path(folder, "impute.R")).write_text(MICE % COPIES)
        subprocess.run(["Rscript", script, *paths], check=True, capture_output=True)
        stacks = [pd.read_csv(path) for path in paths]
    return [[copy for _, copy in x.groupby(x.index // len(tables[0]))] for x in stacks]


def figures(every_copies, truth):
    errors, covered = (
        np.mean(x, axis=0) for x in zip(*(pooled(c, truth) for c in every_copies), strict=True)
    )
    return {
        "worst bias": errors[np.abs(errors).argmax()],
        "lowest cover": covered.min(),
        "highest cover": covered.max(),
        "mean cover": covered.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=int, default=120)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-mice", action="store_true")
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for n, (number, (design, holed)) in product(options.rows, enumerate(CASES)):
        rng = np.random.default_rng([options.seed, n, number])
        tables, truths = zip(
            *(generated(design, holed, n, rng) for _ in range(options.tables)), strict=True
        )
        methods = {"mixture": [by_mixture(table, at) for at, table in enumerate(tables)]}
        methods |= {} if options.no_mice else {"mice": by_mice(tables)}
        for method, copies in methods.items():
            rows[n, design, holed, method] = found = figures(copies, truths[0])
            print(n, design, holed, method, *(f"{x:.3f}" for x in found.values()), flush=True)
    print(f"\n{pd.DataFrame(rows).T.round(3).to_string()}")


if __name__ == "__main__":
    main()
