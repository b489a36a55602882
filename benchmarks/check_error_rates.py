"""How often ``check`` fails right draws, and how often it catches wrong ones.

python benchmarks/check_error_rates.py [--runs 1000] [--only TEXT]
"""

import argparse
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import exactbayes as eb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import made_up_chains as chains

TARGETS = {
    "Normal": stats.norm(3, 2),
    "Gamma(2)": stats.gamma(2),
    "t(3)": stats.t(3),
    "Poisson(3)": stats.poisson(3),
    "Bernoulli(0.002)": stats.bernoulli(0.002),
}
NORMAL_GAMMA = eb.NormalGamma(mean=1, kappa=6, shape=3.5, rate=9)
#: With ρ = 0.9, 19 draws are worth one. The short runs are near the threshold of 400.
RUNS = {
    "independent, 4 x 1000": partial(chains.independent, (4, 1000)),
    "independent, 4 x 125": partial(chains.independent, (4, 125)),
    "rho 0.9, 4 x 4000": partial(chains.autoregressive, (4, 4000)),
    "rho 0.9, 4 x 2200": partial(chains.autoregressive, (4, 2200)),
    "rho 0.9 by staying put, 4 x 3000": partial(chains.sticky, (4, 3000)),
}
WORTH_4000 = {
    "independent": partial(chains.independent, (4, 1000)),
    "rho 0.9": partial(chains.autoregressive, (4, 19_000)),
}


def one_unknown(target, scores, rng, shift=0.0, stretch=1.0):
    draws, middle = chains.following(target, scores(rng)), target.median()
    if shift:
        draws += shift * target.std()
    return {"x": middle + stretch * (draws - middle) if stretch != 1 else draws}, {"x": target}


def normal_gamma(scores, rng):
    return chains.normal_gamma_draws(NORMAL_GAMMA, scores(rng), scores(rng)), NORMAL_GAMMA


def cases():
    for run, scores in RUNS.items():
        for name, target in TARGETS.items():
            yield f"right | {run} | {name}", partial(one_unknown, target, scores)
        yield f"right | {run} | Normal-Gamma", partial(normal_gamma, scores)
    faults = {
        "mean + 0.1 sd": {"shift": 0.1},
        "spread x 1.1": {"stretch": 1.1},
        "spread x 0.9": {"stretch": 0.9},
    }
    for run, scores in WORTH_4000.items():
        for fault, options in faults.items():
            for name in ("Normal", "Gamma(2)", "t(3)"):
                case = partial(one_unknown, TARGETS[name], scores, **options)
                yield f"wrong | {run} | {name} | {fault}", case
    for slip in chains.common_slips(np.random.default_rng(0)):
        yield f"slip | {slip}", lambda rng, slip=slip: chains.common_slips(rng)[slip]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a tenth as many for wrong draws")
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    options = parser.parse_args()
    print(f"{'':70} pass  fail  inconclusive")
    for seed, (name, case) in enumerate(cases()):
        if options.only in name:
            rng = np.random.default_rng(seed)
            runs = options.runs if name.startswith("right") else options.runs // 10
            seen = Counter(eb.check(*case(rng)).verdict for _ in range(runs))
            print(f"{name:70}{seen['pass']:5}{seen['fail']:6}{seen['inconclusive']:14}", flush=True)


if __name__ == "__main__":
    main()
