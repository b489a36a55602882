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
}
NORMAL_GAMMA = eb.NormalGamma(mean=1, kappa=6, shape=3.5, rate=9)
#: With ρ = 0.9, 19 draws are worth one.
RUNS = {
    "independent, 4 x 1000": partial(chains.independent, (4, 1000)),
    "rho 0.9, 4 x 4000": partial(chains.autoregressive, (4, 4000)),
}
#: Near the threshold of 400 effective draws, where a skewed target is hardest.
SHORT_RUNS = {
    "independent, 4 x 125": partial(chains.independent, (4, 125)),
    "rho 0.9 by staying put, 4 x 3000": partial(chains.sticky, (4, 3000)),
}
WORTH_4000 = {
    "independent": partial(chains.independent, (4, 1000)),
    "rho 0.9": partial(chains.autoregressive, (4, 19_000)),
}
#: How far the mean is off, in sds, and by what factor the sd.
FAULTS = {"mean + 0.1 sd": (0.1, 1), "sd x 1.1": (0, 1.1), "sd x 0.9": (0, 0.9)}
#: Each family by its mean and sd, so that a wrong draw is never an impossible one.
FAMILIES = {
    "Normal": stats.norm,
    "Gamma(2)": lambda mean, sd: stats.gamma((mean / sd) ** 2, scale=sd**2 / mean),
    "t(3)": lambda mean, sd: stats.t(3, mean, sd / np.sqrt(3)),
}


def one_unknown(drawn, target, scores, rng):
    return {"x": chains.following(drawn, scores(rng))}, {"x": target}


def normal_gamma(scores, rng):
    return chains.normal_gamma_draws(NORMAL_GAMMA, scores(rng), scores(rng)), NORMAL_GAMMA


def nuts(rng):
    import pymc as pm

    y = eb.datasets.insect_sprays()["count"]
    model, exact = eb.gamma_poisson_model(y), eb.GammaPoisson.for_data(y).update(y)
    options = {"chains": 4, "cores": 1, "tune": 300, "compute_convergence_checks": False}
    return pm.sample(
        model=model, nuts_sampler="pymc", random_seed=rng, quiet=True, **options
    ), exact


def cases():
    for run, scores in RUNS.items():
        for name, target in TARGETS.items():
            yield f"right | {run} | {name}", partial(one_unknown, target, target, scores)
        yield f"right | {run} | Normal-Gamma", partial(normal_gamma, scores)
    for run, scores in SHORT_RUNS.items():
        target = TARGETS["Gamma(2)"]
        yield f"right | {run} | Gamma(2)", partial(one_unknown, target, target, scores)
    yield "NUTS | 4 x 1000 | Gamma-Poisson", nuts
    for run, scores in WORTH_4000.items():
        for name, family in FAMILIES.items():
            mean, sd = TARGETS[name].mean(), TARGETS[name].std()
            for fault, (shift, stretch) in FAULTS.items():
                drawn = family(mean + shift * sd, stretch * sd)
                case = partial(one_unknown, drawn, TARGETS[name], scores)
                yield f"wrong | {run} | {name} | {fault}", case
    for slip in chains.common_slips(np.random.default_rng(0)):
        if not slip.startswith("none"):
            yield f"slip | {slip}", lambda rng, slip=slip: chains.common_slips(rng)[slip]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=1000, help="a tenth as many for NUTS and faults"
    )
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
