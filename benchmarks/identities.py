"""How often the identities fail right draws, how often they catch wrong ones, and in what time.

python benchmarks/identities.py FOLDER PART [--only MODEL ...]

The parts are right, solved, one-unknown, approximations, other-models, set-aside and time.
The samplers' runs are kept in FOLDER. Making them takes about an hour on one core.
"""

import argparse
import pickle
import time
import warnings
from collections import Counter
from pathlib import Path

import identity_models as models
import numpy as np
import pymc as pm
from identity_models import MODELS, SET_ASIDE, build
from identity_runs import Sampler
from pymc.blocking import DictToArrayBijection, RaveledVars
from scipy import optimize

import exactbayes as eb
from exactbayes.solver.solve import solve_quickly

#: Runs of each model, for each that it has in a hundred, and runs of each fault on each model.
SCALE, FAULT_RUNS = 4.5, 10
#: The share of the posterior that lies in the part of a funnel's neck that is left out.
NECK = 0.1
#: Variables whose elements cannot be changed one at a time.
TIED = {"w", "chol", "cuts", "effects", "x", "top"}


def check(draws, model):
    return eb.check(draws, model, method="identities")


def runs_of(fill, folder, count=None, model=None, label=""):
    kinds, share = (MODELS | SET_ASIDE).get(fill, (("nutpie",), 0))
    sampler = Sampler(model or build(fill), folder, fill.__name__ + label)
    for seed in range(count or int(SCALE * share)):
        yield sampler.run(kinds[seed % len(kinds)] if model is None else "nutpie", seed)[0]


def right(folder, fills, by_solution=False):
    """With ``by_solution``, only the models that ``method="auto"`` would solve."""
    print("| Model | Unknowns | Runs | Passed | Inconclusive | Failed | Failed at 0.2 |")
    for fill in fills:
        model, counts = build(fill), Counter()
        if by_solution and eb.check(next(runs_of(fill, folder)), model).method != "solution":
            continue
        solution = by_solution and solve_quickly(model)
        for draws in runs_of(fill, folder):
            report = eb.check(draws, solution) if solution else check(draws, model)
            least = report.table["p_value"].min() * (len(report.table) if solution else 1)
            counts[report.verdict] += 1
            counts["loose"] += report.verdict != "inconclusive" and least < 0.2
            if report.verdict == "fail":
                print("   ", report.findings[:2])
        unknowns = sum(each[0, 0].size for each in draws.values())
        found = [counts[key] for key in ("pass", "inconclusive", "fail")]
        print(
            "|",
            *(f"{x} |" for x in (fill.__name__, unknowns, sum(found), *found, counts["loose"])),
            flush=True,
        )


def tally(title, fill, cases):
    """Each case is some wrong draws, with the words that should begin or be in the findings."""
    model, counts = build(fill), Counter()
    for draws, unknown, cause in cases:
        report = check(draws, model)
        named = [text for text in report.findings if "(z = " in text]
        counts[report.verdict] += 1
        counts["named"] += bool(named) and named[0].startswith(unknown)
        counts["cause"] += any(cause in text for text in report.findings if "Likely cause" in text)
    print(f"| {title} | {fill.__name__} |", dict(sorted(counts.items())), flush=True)


def with_one_unknown_off(runs, shift, stretch):
    """A variable is picked at random, and then an element. It is changed on its free scale."""
    for seed, draws in enumerate(runs):
        rng = np.random.default_rng(seed)
        name = rng.choice([n for n in draws if draws[n].dtype.kind == "f" and n not in TIED])
        values = draws[name].copy()
        at = (slice(None), slice(None), *rng.integers(values.shape[2:]))
        is_positive = values.min() > 0
        x = np.log(values[at]) if is_positive else values[at]
        sign = rng.choice([-1, 1])
        x = x.mean() + (x - x.mean()) * (1 + sign * stretch) + sign * shift * x.std()
        values[at] = np.exp(x) if is_positive else x
        yield draws | {name: values}, name, ""


def normal_fit(fill, method):
    """The mean and the covariance on the free scale, and the variables' names and shapes there."""
    model = build(fill)
    with warnings.catch_warnings(action="ignore"):
        if method == "laplace":
            start = DictToArrayBijection.map(model.initial_point())

            def negated(function):
                info = start.point_map_info
                return lambda x: -function(DictToArrayBijection.rmap(RaveledVars(x, info)))

            depth, slope = negated(model.compile_logp()), negated(model.compile_dlogp())
            mean = optimize.minimize(depth, start.data, jac=slope).x
            cov = np.linalg.inv(optimize.approx_fprime(mean, slope, 1e-6))
            info = [(name, shape) for name, shape, *_ in start.point_map_info]
        else:
            fit = pm.fit(
                20_000, method, model=model, random_seed=1, progressbar=False,
                obj_optimizer=pm.adam(learning_rate=0.003),
            )  # fmt: skip
            mean, cov = fit.mean.eval(), fit.cov.eval()
            info = [(name, shape) for name, _, shape, _ in fit.ordering.values()]
    return mean, cov, info


def normal_draws(fill, method, folder):
    """One fit, and then fresh draws from it."""
    path = folder / f"{fill.__name__}.{method}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(normal_fit(fill, method)))
    mean, cov, info = pickle.loads(path.read_bytes())
    for seed in range(FAULT_RUNS):
        rows = np.random.default_rng(seed).multivariate_normal(mean, (cov + cov.T) / 2, (4, 1000))
        parts = np.split(rows, np.cumsum([int(np.prod(shape)) for _, shape in info])[:-1], axis=2)
        draws = {}
        for (name, shape), part in zip(info, parts, strict=True):
            values = np.exp(part) if name.endswith("_log__") else part
            draws[name.removesuffix("_log__")] = values.reshape(4, 1000, *shape)
        yield draws, "", "ADVI's"


def without_jacobian(fill, name, folder):
    with build(fill) as model:
        pm.Potential("lost", -pm.math.log(model[name]).sum())
    return ((d, name, "Jacobian") for d in runs_of(fill, folder, FAULT_RUNS, model, f".{name}"))


def with_wrong_prior(fill, name, folder, **change):
    runs = runs_of(fill, folder, FAULT_RUNS, build(fill, **change), ".prior")
    return ((draws, name, "wrong prior") for draws in runs)


def without_neck(fill, folder):
    """Right draws of the non-centred form, as the centred one's, less the smallest scales."""
    for draws in runs_of(fill, folder, FAULT_RUNS):
        is_kept = draws["tau"] > np.quantile(draws["tau"], NECK)
        length = is_kept.sum(axis=1).min()
        kept = {
            n: np.array([c[k][:length] for c, k in zip(x, is_kept, strict=True)])
            for n, x in draws.items()
        }
        theta = kept["mu"][..., None] + kept["tau"][..., None] * kept.pop("z")
        yield kept | {"theta": theta}, "tau", "funnel"


def one_unknown(folder, fills, count=FAULT_RUNS):
    for title, change in (("0.2 sd", (0.2, 0)), ("10%", (0, 0.1))):
        for fill in fills:
            runs = list(
                runs_of(fill, folder, min(count, int(SCALE * (MODELS | SET_ASIDE)[fill][1])))
            )
            if any(n not in TIED for n in runs[0]):
                tally(title, fill, with_one_unknown_off(runs, *change))


def approximations(folder):
    for method in ("advi", "fullrank_advi", "laplace"):
        for fill in (models.schools, models.small_shapes, models.collinear):
            tally(method, fill, normal_draws(fill, method, folder))


def other_models(folder):
    for fill, name in (
        (models.rates_of_ten, "spread"),
        (models.lasso, "width"),
        (models.latent_gp, "length"),
    ):
        tally("no Jacobian", fill, without_jacobian(fill, name, folder))
    for fill, name, change in (
        (models.schools, "tau", {"tau_scale": 2.5}),
        (models.collinear, "slopes", {"prior_sd": 1.0}),
        (models.crossed, "level", {"level_sd": 0.7}),
    ):
        tally("wrong prior", fill, with_wrong_prior(fill, name, folder, **change))
    for centred, plain in (
        (models.centred_schools, models.schools),
        (models.centred_binary, models.binary),
    ):
        tally("neck cut off", centred, without_neck(plain, folder))
        tally(
            "centred NUTS",
            centred,
            ((d, "", "funnel") for d in runs_of(centred, folder, FAULT_RUNS)),
        )


def times(fills):
    """Wall seconds of a default ``pm.sample``, with its compiling, and of checks of its draws."""
    print("| Model | `pm.sample` | Worst R-hat | Least ESS | Identities | Auto | Auto's method |")
    for fill in fills:
        model, seconds = build(fill), [time.perf_counter()]
        with warnings.catch_warnings(action="ignore"):
            idata = pm.sample(
                model=model, chains=4, random_seed=1, quiet=True, compute_convergence_checks=False
            )
        seconds.append(time.perf_counter())
        table = check(idata, model).table
        seconds.append(time.perf_counter())
        method = eb.check(idata, model).method
        sampling, identities, auto = np.diff([*seconds, time.perf_counter()])
        print(
            f"| {fill.__name__} | {sampling:.1f} s | {table['r_hat'].max():.3f} "
            f"| {table['ess'].min():.0f} | {identities / sampling:.2f} × | {auto / sampling:.2f} × "
            f"| {method} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "part",
        choices=[
            "right",
            "solved",
            "one-unknown",
            "approximations",
            "other-models",
            "set-aside",
            "time",
        ],
    )
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    fills = SET_ASIDE if given.part == "set-aside" else MODELS
    fills = [fill for fill in fills if fill.__name__ in (given.only or [fill.__name__])]
    if given.part in ("right", "set-aside"):
        right(given.folder, fills)
    if given.part == "solved":
        right(given.folder, fills, by_solution=True)
    if given.part in ("one-unknown", "set-aside"):
        one_unknown(given.folder, fills)
    if given.part == "approximations":
        approximations(given.folder)
    if given.part == "other-models":
        other_models(given.folder)
    if given.part == "time":
        times(fills)


if __name__ == "__main__":
    main()
