"""Seconds to a converged default fit of raw public tables, which R supplies.

    python benchmarks/ordinary_tables.py [--aside] [--time-limit 120] [--only NAME ...]

Each table is as R holds it, less any column that names its rows. The peer is ``Mclust`` if all its
columns are numbers and none has a gap, and ``mice``, with its default five imputations, if it has
gaps. Neither gives a posterior or checks its own convergence. Compilation is left out, and every
core may be used. The sampler was tuned on ``TABLES``, and ``--aside`` runs others that it was not.
"""

import argparse
import subprocess
import time
import warnings

import pandas as pd
from r_packages import r_has
from tables import fetched

import exactbayes as eb

#: From R's packages datasets, MASS (Venables and Ripley 2002), survival (Therneau 2024), mclust
#: (Scrucca and others 2023) and mice (van Buuren and Groothuis-Oudshoorn 2011).
TABLES = {
    "quine": "MASS::quine",
    "airquality": "airquality",
    "birthwt": "MASS::birthwt",
    "crabs": "MASS::crabs[-3]",
    "Melanoma": "MASS::Melanoma",
    "fgl": "MASS::fgl",
    "thyroid": "mclust::thyroid",
    "lung": "survival::lung",
    "survey": "MASS::survey",
    "Pima.tr2": "MASS::Pima.tr2",
    "pbc": "survival::pbc[-1]",
    "Boston": "MASS::Boston",
    "biopsy": "MASS::biopsy[-1]",
    "boys": "mice::boys",
    "quakes": "quakes",
}
ASIDE = {
    "veteran": "survival::veteran",
    "cats": "MASS::cats",
    "diabetes": "mclust::diabetes",
    "attenu": "attenu[-3]",
    "banknote": "mclust::banknote",
    "infert": "infert[1:6]",
    "Pima.te": "MASS::Pima.te",
    "ChickWeight": "ChickWeight[-3]",
    "gbsg": "survival::gbsg[-1]",
    "walking": "mice::walking",
    "synth.te": "MASS::synth.te",
    "mgus2": "survival::mgus2[-1]",
}
PEERS = {"mclust": "Mclust(y, verbose = FALSE)", "mice": "mice(y, printFlag = FALSE, seed = 1)"}


def peer_of(table):
    if table.isna().any(axis=None):
        return "mice"
    return "mclust" if table.select_dtypes(exclude="number").columns.empty else None


def peer_seconds(peer, expression):
    if peer is None or not r_has(peer):
        return None
    script = f"library({peer}); y <- {expression}; cat(system.time({PEERS[peer]})[['elapsed']])"
    run = subprocess.run(["Rscript", "-e", script], check=True, capture_output=True, text=True)
    return float(run.stdout)


def measure(expression, time_limit):
    table, options = fetched(expression), {"missing": "impute", "progressbar": False}
    eb.fit_mixture(table, draws=10, tune=10, thin=1, random_seed=2, **options)
    start = time.perf_counter()
    fit = eb.fit_mixture(table, time_limit=time_limit, random_seed=1, **options)
    seconds, peer = time.perf_counter() - start, peer_of(table)
    return {
        "rows": len(table),
        "columns": table.shape[1],
        "seconds": seconds,
        "converged": "The chains agree" in repr(fit),
        "ess": fit.diagnostics["ess"].min(),
        "r_hat": fit.diagnostics["r_hat"].max(),
        "peer": peer,
        "its seconds": peer_seconds(peer, expression),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--aside", action="store_true")
    parser.add_argument("--time-limit", type=float, default=120)
    parser.add_argument("--only", nargs="+")
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore")  # the diagnostics are in the table
    for name in options.only or (ASIDE if options.aside else TABLES):
        rows[name] = measure((TABLES | ASIDE)[name], options.time_limit)
        print(name, rows[name], flush=True)
    results = pd.DataFrame.from_dict(rows, orient="index")
    ratios = (results["seconds"] / results["its seconds"]).groupby(results["peer"]).median()
    print(f"\n{results.round(3).to_string()}\n\n{results['converged'].sum()} converged.")
    print(f"The median took {results['seconds'].median():.1f} s. Median ratios to the peers:")
    print(ratios.round(1).to_string())


if __name__ == "__main__":
    main()
