"""The Dirichlet process and learning paths at size, each beside a peer in the same run.

    python benchmarks/process.py                    # every row
    python benchmarks/process.py restaurant path    # some of them

Times are the best of a few runs. A cost that is linear in n shows as a constant time a point.
"""

import argparse
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import exactbayes as eb

SIZES = (10**4, 10**5, 10**6)


def seconds(work: Callable, repeat: int = 3) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeat))


def restaurant(rng):
    """The whole law of the number of clusters, beside one probability by SciPy's poisson_binom."""
    for n, concentration in [(10**4, 1), (10**5, 1), (10**5, 3e4), (10**5, 1e6), (10**6, 1)]:
        work = partial(eb.ChineseRestaurant(concentration=concentration).n_clusters, n)
        row = {"n": n, "concentration": concentration, "ms": 1e3 * seconds(work)}
        if n <= 10**4:  # the peer's time grows as n²
            peer = stats.poisson_binom(concentration / (concentration + np.arange(n)))
            median = work().median()
            row["SciPy ms"] = 1e3 * seconds(partial(peer.pmf, median), 1)
            row["relative error"] = abs(work().pmf(median) / peer.pmf(median) - 1)
        yield row


def discount(rng):
    """The same law with a discount, at a concentration of 1."""
    for value in (0.1, 0.5, 0.8):
        law = eb.ChineseRestaurant(concentration=1, discount=value).n_clusters
        times = {f"n = {n:,}, ms": 1e3 * seconds(partial(law, n), 1) for n in SIZES[:2]}
        yield {"discount": value} | times


def measure(rng):
    """One posterior measure, beside NumPy's Dirichlet weights for as many points."""
    prior = eb.DirichletProcess(concentration=2, base=stats.norm())
    for n in SIZES:
        y = rng.normal(size=n)
        time = seconds(partial(prior.update(y).sample_measure, random_seed=rng))
        yield {
            "n": n,
            "update ms": 1e3 * seconds(partial(prior.update, y)),
            "draw ms": 1e3 * time,
            "ns a point": 1e9 * time / n,
            "times NumPy's": time / seconds(partial(rng.dirichlet, np.ones(n))),
        }


def path(rng):
    """A learning path, beside a loop of update and summary over 100 observations."""

    def loop(posterior, y):
        for value in y:
            posterior = posterior.update([value])
            posterior.summary()

    priors = eb.NormalMean(mean=0, sd=1, noise_sd=2), eb.NormalGamma.for_data([0, 1])
    for prior in priors:
        a_step = seconds(partial(loop, prior, rng.normal(size=100)), 1) / 100
        for n in SIZES:
            time = seconds(partial(eb.learning_path, prior, rng.normal(size=n)), 2) / n
            row = {"prior": type(prior).__name__, "n": n}
            yield row | {"µs a point": 1e6 * time, "times faster": a_step / time}


ROWS = {row.__name__: row for row in (restaurant, discount, measure, path)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", choices=list(ROWS), help="all by default")
    for name in parser.parse_args().rows or ROWS:
        table = pd.DataFrame(ROWS[name](np.random.default_rng(1)))
        print(f"\n{name}: {ROWS[name].__doc__}")
        print(table.to_string(index=False, float_format="{:.3g}".format, na_rep=""), flush=True)
