"""How often ``check`` fails right draws, and how often it catches wrong ones.

python benchmarks/check_error_rates.py [--runs 400] [--only TEXT]

Each run is also judged at a false-alarm rate of 0.2, where far fewer runs tell if the rate holds.
"""

import argparse
import sys
from collections import Counter
from functools import cache, partial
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
MANY = 200
#: What becomes of the Normal scores of one of the many unknowns, given those of another.
ONE_OF_MANY = {
    "mean + 0.15 sd": lambda own, other: own + 0.15,
    "sd x 1.1": lambda own, other: 1.1 * own,
    "a correlation of 0.15": lambda own, other: 0.15 * other + np.sqrt(1 - 0.15**2) * own,
}
#: The share of ``--runs`` that each kind of case gets, where it is not a twentieth.
SHARES = {
    "right": 1,
    "reference": 0.25,
    "schools": 0.1,
    "one of many": 0.0125,
    "long schools": 0.025,
}


def one_unknown(drawn, target, scores, rng):
    return {"x": chains.following(drawn, scores(rng))}, {"x": target}


def with_a_gap(target, scores, rng):
    return {"x": chains.following(target, chains.with_a_gap(scores(rng)))}, {"x": target}


def normal_gamma(scores, rng):
    return chains.normal_gamma_draws(NORMAL_GAMMA, scores(rng), scores(rng)), NORMAL_GAMMA


def against_a_run(target, ours, theirs, rng):
    """Two unknowns, so that their dependence is compared too."""

    def run(scores):
        first, second = scores(rng), scores(rng)
        return {"x": chains.following(target, first), "y": 0.9 * first + 0.44 * second}

    return run(ours), run(theirs)


@cache
def many_rates():
    """A model of 200 Poisson rates, solved, and its posterior by the conjugate formula."""
    import pymc as pm

    counts = np.random.default_rng(0).poisson(4, MANY)
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5, shape=MANY), observed=counts)
    return eb.solve(model, random_seed=1), stats.gamma(2 + counts, scale=1 / 1.5)


def many_unknowns(fault, rng):
    solution, posterior = many_rates()
    scores = chains.autoregressive((4, 1000, MANY), rng, 0.3)
    scores[..., 0] = fault(scores[..., 0], scores[..., 1])
    return {"rate": chains.following(posterior, scores)}, solution


def many_correlated(rng):
    """Each shares half its variance with all the others."""
    scores = chains.autoregressive((4, 1000, MANY + 1), rng, 0.3)
    exact = stats.multivariate_normal(cov=1 + np.eye(MANY))
    return {"x": scores[..., 1:] + scores[..., :1]}, {"x": exact}


@cache
def compiled_schools(centred):
    import nutpie

    from check_cases import eight_schools

    model = eight_schools(centred=centred)
    return nutpie.compile_pymc_model(model), eb.solve(model, random_seed=1)


def schools(centred, draws, target_accept, rng):
    import nutpie

    compiled, solution = compiled_schools(centred)
    options = {"chains": 4, "cores": 1, "seed": int(rng.integers(2**31)), "progress_bar": False}
    return nutpie.sample(compiled, draws=draws, target_accept=target_accept, **options), solution


def cases():
    for run, scores in RUNS.items():
        for name, target in TARGETS.items():
            yield f"right | {run} | {name}", partial(one_unknown, target, target, scores)
        yield f"right | {run} | Normal-Gamma", partial(normal_gamma, scores)
    for run, scores in SHORT_RUNS.items():
        target = TARGETS["Gamma(2)"]
        yield f"right | {run} | Gamma(2)", partial(one_unknown, target, target, scores)
    short, long = RUNS.values()
    for name, target in TARGETS.items():
        yield f"reference | as long | {name}", partial(against_a_run, target, short, short)
        yield f"reference | rho 0.9 | {name}", partial(against_a_run, target, short, long)
    yield f"many | {MANY} rates against a solution", partial(many_unknowns, lambda own, other: own)
    yield f"many | {MANY} correlated Normals", many_correlated
    for name, fault in ONE_OF_MANY.items():
        yield f"one of many | {name}", partial(many_unknowns, fault)
    yield "schools | non-centred | 4 x 1000", partial(schools, False, 1000, 0.8)
    yield "schools | centred | 4 x 1000", partial(schools, True, 1000, 0.8)
    yield (
        "long schools | centred | 4 x 10000, target_accept 0.95",
        partial(schools, True, 10_000, 0.95),
    )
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
    for run, scores in RUNS.items():
        for name in FAMILIES:
            yield f"gap | {run} | {name}", partial(with_a_gap, TARGETS[name], scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="costly cases get fewer")
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    options = parser.parse_args()
    print(f"{'':70} pass  fail  inconclusive  fail at 0.2")
    for seed, (name, case) in enumerate(cases()):
        if options.only in name:
            rng = np.random.default_rng(seed)
            runs = round(options.runs * SHARES.get(name.partition(" | ")[0], 0.05))
            seen = Counter()
            for _ in range(runs):
                report = eb.check(*case(rng))
                is_loose = report.table["p_value"].min() < 0.2 / len(report.table)
                seen.update(
                    [
                        report.verdict,
                        *["loose"] * int(is_loose and report.verdict != "inconclusive"),
                    ]
                )
            counts = f"{seen['pass']:5}{seen['fail']:6}{seen['inconclusive']:14}{seen['loose']:13}"
            print(f"{name:70}{counts}", flush=True)


if __name__ == "__main__":
    main()
