"""How well the default ``partition()`` finds known groups, untold and told their number.

    python benchmarks/mixture_groups.py [--development] [--held-out] [--generated] [--only NAME ...]
    python benchmarks/mixture_groups.py --calibration

The figure is the adjusted Rand index: 1 is perfect, and 0 is chance. R's ``Mclust`` runs beside it,
with its defaults. It needs R with mclust, MASS, mlbench, gclus, rrcov and dslabs, which Debian has
as r-cran-*. Each table's source is on its help page in R, or in ``exactbayes.datasets``.

The public tables were split before the method was written. Iris, penguins, crabs and wine had been
seen already. The others went to the two halves in turn, in alphabetical order. Whoever changes the
method after seeing the held-out half needs a new one.
"""

import argparse
import io
import subprocess
import time
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

import exactbayes as eb
from sklearn import datasets

#: By name: R's package and data set, and expressions in that ``d`` for the columns and the labels.
DEVELOPMENT = {
    "iris": ("datasets", "iris", "d[1:4]", "d$Species"),
    "crabs": ("MASS", "crabs", "d[4:8]", "paste(d$sp, d$sex)"),
    "wine": ("gclus", "wine", "d[-1]", "d$Class"),
    "body": ("gclus", "body", "d[1:24]", "d$Gender"),
    "fish": ("rrcov", "fish", "d[1:6]", "d$Species"),
    "hemophilia": ("rrcov", "hemophilia", "d[1:2]", "d$gr"),
    "olitos": ("rrcov", "olitos", "d[1:25]", "d$grp"),
    "pottery": ("rrcov", "pottery", "d[1:6]", "d$origin"),
    "satellite": ("mlbench", "Satellite", "d[17:20]", "d$classes"),
    "vehicle": ("mlbench", "Vehicle", "d[1:18]", "d$Class"),
}
HELD_OUT = {
    "cats": ("MASS", "cats", "d[2:3]", "d$Sex"),
    "glass": ("mlbench", "Glass", "d[1:9]", "d$Type"),
    "ionosphere": ("mlbench", "Ionosphere", "d[3:34]", "d$Class"),
    "olive": ("dslabs", "olive", "d[3:10]", "d$area"),
    "salmon": ("rrcov", "salmon", "d[2:3]", "d$Origin"),
    "synth": ("MASS", "synth.tr", "d[1:2]", "d$yc"),
    "vowel": ("mlbench", "Vowel", "d[2:10]", "d$Class"),
}
#: Of a longer table, evenly spaced rows are taken.
MOST_ROWS = 1000
#: On more columns, mclust takes many minutes, and is left out.
MOST_COLUMNS = 40
#: The edges of the bins in which ``uncertainty`` is compared with the share of wrong labels.
BINS = [0, 0.01, 0.05, 0.2, 0.35, 1]


def run_r(program, table=None):
    """The table that an R program prints. It can read ``table`` as ``y``."""
    if table is not None:
        program = f"y <- read.csv(file('stdin')); {program}"
    text = None if table is None else pd.DataFrame(table).to_csv(index=False)
    done = subprocess.run(
        ["Rscript", "-e", program], input=text, capture_output=True, text=True, check=True
    )
    return pd.read_csv(io.StringIO(done.stdout))


def from_r(package, name, columns, labels):
    table = run_r(
        f"data({name}, package='{package}'); d <- {name}; "
        f"write.csv(na.omit(data.frame({columns}, label={labels})), row.names=FALSE)"
    )
    table = table.iloc[:: -(-len(table) // MOST_ROWS)].reset_index(drop=True)
    return table.drop(columns="label"), table["label"]


def development():
    """By name: the measurements, and each row's group."""
    penguins = eb.datasets.penguins()
    lengths = penguins.select_dtypes("number").drop(columns="year").dropna()
    tables = {name: from_r(*source) for name, source in DEVELOPMENT.items()}
    return {"penguins": (lengths, penguins["species"][lengths.index])} | tables


def held_out():
    return {name: from_r(*source) for name, source in HELD_OUT.items()}


def generated(n=300):
    rng, group = np.random.default_rng(1), np.arange(n) % 3
    corners, tails = np.eye(6)[group], np.sqrt(rng.chisquare(3, (n, 1)) / 3)
    tables = {
        "one Normal": (rng.normal(size=(n, 8)) @ rng.normal(size=(8, 8)), 0 * group),
        "30 tight": datasets.make_blobs(n, 4, centers=30, cluster_std=0.3, random_state=1),
        "skewed": (rng.exponential(size=(n, 6)) + 6 * corners, group),
        "heavy-tailed": (rng.normal(size=(n, 6)) / tails + 6 * corners, group),
        "moons": datasets.make_moons(n, noise=0.07, random_state=1),
    }
    for width in (10, 31, 60, 200):
        shared = rng.normal(size=(n, 2)) @ rng.normal(size=(2, width))
        y = shared + rng.normal(size=(n, width)) + 6 * rng.normal(size=(3, width))[group]
        tables[f"{width} columns"] = y, group
    uneven = np.searchsorted([0.7 * n, 0.9 * n], np.arange(n), "right")
    spreads, centres = np.array([1, 3, 2])[uneven, None], np.array([0, 5, -4])[uneven, None]
    wild = rng.normal(size=(n, 3)) + 5 * corners[:, :3]
    wild[:4] = 1000 * rng.normal(size=(4, 3))
    return tables | {
        "uneven": (spreads * rng.normal(size=(n, 4)) + centres, uneven),
        "log-normal": (np.exp(0.5 * (rng.normal(size=(n, 6)) + 4 * corners)), group),
        "wild rows": (wild, group),
        "rings": datasets.make_circles(n, noise=0.05, factor=0.5, random_state=1),
    }


def mclust(y, count):
    """Its labels, untold and told. Where it can fit no model, all the rows are in one group."""
    return run_r(
        "suppressMessages(library(mclust)); set.seed(1); "
        "labels <- function(...) { fit <- Mclust(y, ..., verbose=FALSE); "
        "if (is.null(fit)) rep(1, nrow(y)) else fit$classification }; "
        f"write.csv(data.frame(untold=labels(), told=labels(G={count})), row.names=FALSE)",
        y,
    )


def measure(y, truth):
    count, times = len(set(truth)), [time.process_time()]
    fit = eb.fit_mixture(y, random_seed=1, cores=1, progressbar=False)
    times.append(time.process_time())
    untold = fit.partition().labels
    times.append(time.process_time())
    told = fit.partition(n_clusters=count).labels
    seconds = np.diff([*times, time.process_time()])
    peer = mclust(y, count) if y.shape[1] <= MOST_COLUMNS else {}
    theirs = {name: adjusted_rand_score(truth, labels) for name, labels in peer.items()}
    return {
        "rows": len(y),
        "columns": y.shape[1],
        "groups": count,
        "found": untold.nunique(),
        "untold": adjusted_rand_score(truth, untold),
        "mclust untold": theirs.get("untold", np.nan),
        "told": adjusted_rand_score(truth, told),
        "mclust told": theirs.get("told", np.nan),
    } | dict(zip(["s fit", "s untold", "s told"], seconds, strict=True))


def overlapping(kind, rng, n=200):
    """Two to four groups of unlike sizes and shapes, in two to six columns."""
    count, width = rng.integers(2, 5), rng.integers(2, 7)
    group = rng.choice(count, n, p=rng.dirichlet(np.full(count, 10)))
    noise = {
        "Normal": rng.normal(size=(n, width)),
        "heavy-tailed": rng.normal(size=(n, width)) / np.sqrt(rng.chisquare(5, (n, 1)) / 3),
        "skewed": (rng.gamma(4, size=(n, width)) - 4) / 2,
    }[kind]
    shapes = np.eye(width) + 0.3 * rng.normal(size=(count, width, width)) / np.sqrt(width)
    centres = rng.normal(size=(count, width))
    centres *= rng.uniform(3, 4.5) / pdist(centres).min()
    return centres[group] + np.einsum("nij,nj->ni", shapes[group], noise), group


def calibration(tables=30):
    """How often a label is wrong, beside its ``uncertainty``, once groups are matched one to one.

    Untold, a table counts only if the right number of groups was found.
    """
    rng, parts = np.random.default_rng(2), []
    for kind in np.repeat(["Normal", "heavy-tailed", "skewed"], tables):
        y, truth = overlapping(kind, rng)
        fit = eb.fit_mixture(y, draws=250, random_seed=1, cores=1, progressbar=False)
        for told, count in (("told", truth.max() + 1), ("untold", None)):
            found = fit.partition(n_clusters=count)
            if len(found.table) == truth.max() + 1:
                matched = linear_sum_assignment(pd.crosstab(found.labels, truth), maximize=True)[1]
                cells = {"stated": found.uncertainty, "wrong": matched[found.labels] != truth}
                parts.append(pd.DataFrame(cells).assign(kind=kind, told=told, table=len(parts)))
    rows = pd.concat(parts, ignore_index=True)
    rows["bin"] = pd.cut(rows["stated"], BINS, include_lowest=True)
    summary = {name: (name, "mean") for name in ("stated", "wrong")}
    summary |= {"rows": ("wrong", "size"), "tables": ("table", "nunique")}
    for keys in (["told", "kind"], ["told", "bin"], ["told", "kind", "bin"]):
        print(rows.groupby(keys, observed=True).agg(**summary).round(4), end="\n\n")


def main():
    parts = {"development": development, "held-out": held_out, "generated": generated}
    parser = argparse.ArgumentParser(description=__doc__)
    for part in parts:
        parser.add_argument(f"--{part}", action="append_const", const=part, dest="parts")
    parser.add_argument("--only", nargs="+", help="the tables to measure")
    parser.add_argument("--calibration", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.calibration:
        calibration()
        return
    for part in arguments.parts or ["development", "generated"]:
        rows = {}
        for name, each in parts[part]().items():
            if name in (arguments.only or [name]):
                rows[name] = measure(*each)
                print(name, *(f"{k} {value:.3g}" for k, value in rows[name].items()), flush=True)
        table = pd.DataFrame(rows).T
        table.loc["mean"] = table.filter(like="told").mean()
        print(f"\n{part}\n{table.round(3).to_string(na_rep='')}\n")


if __name__ == "__main__":
    main()
