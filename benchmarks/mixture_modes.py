"""Whether ``fit_mixture(y)`` finds many tight groups, where a few wide clusters are a rival mode.

    python benchmarks/mixture_modes.py [CASES] [SEED] [DRAWS]

Each case is drawn at random: 5 to 100 groups of 4 to 30 rows, 6 to 100 sd apart, in 1 to 5 columns.
The figure is log p(y, true partition) at its best base, less the log mass of the mode that the fit
is in. It is 0 or less if all is well. A fit is wrong if that is over 10 and yet it gave no warning.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy import optimize, special

import exactbayes as eb
from exactbayes._core.value import with_fields
from exactbayes.families.contract import family_of
from exactbayes.mixture.clusters import compiled_family
from exactbayes.mixture.clusters.store import empty_cluster
from exactbayes.mixture.kernels.chain import Target
from exactbayes.mixture.kernels.jumps import seat_all
from exactbayes.mixture.prior import partition_law

LAYOUTS = ("one column", "diagonal", "grid", "scattered")
FAR_LESS_PROBABLE = 10


def groups(count, rows, apart, columns, layout, uneven, rng):
    """The data, and their true labels. ``uneven`` varies the groups' sizes and the gaps."""
    steps = apart * (1 + uneven * rng.exponential(size=count))
    centres = np.zeros((count, columns))
    if layout == "one column" or columns == 1:
        centres[:, 0] = steps.cumsum()
    elif layout == "diagonal":
        centres += steps.cumsum()[:, None] / np.sqrt(columns)
    else:
        axes = 2 if layout == "grid" else columns
        side = int(np.ceil(count ** (1 / axes))) * (1 if layout == "grid" else 2)
        cells = np.unravel_index(rng.choice(side**axes, count, replace=False), [side] * axes)
        centres[:, :axes] = steps.cumsum()[np.column_stack(cells)]
    sizes = (
        rng.integers(4, 2 * rows - 3, count).clip(max=max(rows, 30)) if uneven else [rows] * count
    )
    labels = rng.permutation(np.repeat(np.arange(count), sizes))
    return centres[labels] + rng.normal(size=(len(labels), columns)), labels


def log_joint(y, labels):
    """log p(y, labels) under a DP mixture, at the best concentration, kappa and diagonal scale."""
    (n, width), sizes = y.shape, np.bincount(labels)
    y, df, each = y - y.mean(axis=0), width + 2, np.eye(len(sizes))[labels]
    means = each.T @ y / sizes[:, None]
    scatter = np.einsum("ik,ia,ib->kab", each, y - means[labels], y - means[labels], optimize=True)

    def loss(logs):
        alpha, kappa, scale = np.exp(logs[0]), np.exp(logs[1]), np.diag(np.exp(logs[2:]))
        pull = (kappa * sizes / (kappa + sizes))[:, None, None]
        after = np.linalg.slogdet(scale + scatter + pull * means[:, None] * means[..., None])[1]
        evidence = df * logs[2:].sum() - (df + sizes) * after - width * np.log1p(sizes / kappa)
        seating = len(sizes) * logs[0] + special.gammaln(alpha) - special.gammaln(alpha + n) - alpha
        return -evidence.sum() / 2 - seating

    within = np.einsum("kaa->a", scatter) / n
    start = np.log([1, np.min(within / y.var(axis=0)), *within])
    best = optimize.minimize(loss, start, method="L-BFGS-B", bounds=[(-25, 25)] * len(start))
    gammas = special.multigammaln((df + sizes) / 2, width) - special.multigammaln(df / 2, width)
    return np.sum(gammas + special.gammaln(sizes)) - best.fun - y.size / 2 * np.log(np.pi)


def log_mass(y, fit):
    """A lower bound: the mass of one of the fit's partitions, or its mean base's evidence.

    Wide clusters overlap, so their mode's mass is spread over very many partitions.
    """
    means, law = fit.idata["posterior"].mean(["chain", "draw"]), partition_law(fit.prior)
    learnt = {name: means[name].values[()] for name in family_of(fit.prior.base).learnable}
    base = with_fields(fit.prior.base, **learnt)
    target, rng = Target(base, law, y, most_clusters=500), np.random.default_rng(1)
    evidence = seat_all(target, empty_cluster(compiled_family(base), base), np.arange(0), 64, rng)[
        1
    ]
    partitions = [np.asarray(fit.partition().labels), *fit.label_draws()[:, -1].astype(int)]
    return max(evidence + law.log_v(len(y), 1)[1], *(log_joint(y, each) for each in partitions))


def measure(y, labels, **options):
    start = time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", eb.ConvergenceWarning)
        fit = eb.fit_mixture(y, random_seed=1, progressbar=False, **options)
    seconds, said = time.process_time() - start, " ".join(str(each.message) for each in caught)
    return {
        "clusters": fit.n_clusters().mean(),
        "behind": log_joint(y, labels) - log_mass(y, fit),
        "warning": "modes" if "modes" in said else "slow" if "converged" in said else "",
        "seconds": seconds,
    }


def main(cases=40, seed=0, draws=1000):
    rng, results = np.random.default_rng(int(seed)), []
    print("groups rows apart columns layout uneven clusters behind warning seconds")
    for _ in range(int(cases)):
        count, rows, apart = np.exp(rng.uniform(np.log([5, 4, 6]), np.log([100, 30, 100]))).round()
        case = {"count": int(count), "rows": int(rows), "apart": apart}
        case |= {"columns": int(rng.integers(1, 6)), "layout": str(rng.choice(LAYOUTS))}
        case |= {"uneven": bool(rng.integers(2))}
        results.append(case | measure(*groups(**case, rng=rng), draws=int(draws)))
        print(*pd.DataFrame(results[-1:]).round(1).iloc[0], sep="\t", flush=True)
    table = pd.DataFrame(results)
    missed = table["behind"] > FAR_LESS_PROBABLE
    print(f"\n{missed.sum()} of {len(table)} missed the groups,")
    print(f"{(missed & (table['warning'] == '')).sum()} of them without a warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
