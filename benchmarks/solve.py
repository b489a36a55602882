"""``solve`` with its summary beside nutpie's default run, from cold and from warm.

    python benchmarks/solve.py FOLDER [MODEL ...]
    python benchmarks/solve.py --large [MODEL ...]

The models are seventeen from posteriordb and a dozen mixed models. FOLDER holds NAME.json for each
of the first, with its ``data`` and, where it has one, each unknown's ``reference`` mean and sd.

Every run is a process of its own, which has imported PyMC and done nothing else. A cold run has
empty compile caches, and a warm run has those that the cold one left. The clock starts once the
model is built, and stops when there is a summary or there are draws.

With ``--large``, it gives the time and memory of ``solve`` on large models, and at a quarter size.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

#: Seconds after which nutpie is stopped, so that the whole table takes minutes.
PATIENCE = 45
#: Seconds to wait for anything else. It is past the time at which ``solve`` refuses by itself.
LONGEST = 150
#: The ends of the summary's intervals, and the sds that stand for their distance if there is none.
ENDS, INTERVAL_SDS = [0.025, 0.975], 4
#: The fractions of a large model's size: one that fills the compile caches, and those measured.
SMALL, FRACTIONS = 0.01, (0.25, 1.0)
#: Bytes in a unit of ``ru_maxrss``.
RSS_UNIT = 1 if sys.platform == "darwin" else 1024
COLUMNS = [
    "Model", "solve cold, s", "solve warm, s", "Stated error: moments", "Stated error: ends",
    "Off the reference", "nutpie cold, s", "nutpie warm, s", "Largest MCSE", "Off the solution",
    "Least ESS", "Largest R-hat", "Divergences", "Ratio cold", "Ratio warm",
]  # fmt: skip


def build(name, source):
    """``source`` is the folder of posteriordb's data, or the fraction of a large model's size."""
    import solve_models
    from mixed_models import LARGE, MIXED

    if name in LARGE:
        return LARGE[name](source)
    if name in MIXED:
        return MIXED[name]()
    return solve_models.build(name, json.loads((source / f"{name}.json").read_text())["data"])


def run_solve(model):
    """Yields as the clock starts, then the time, and then the rest."""
    import exactbayes as eb

    solve = eb.solve  # It is imported on first use.
    yield {"before": peak_memory()}
    start = time.perf_counter()
    try:
        solution = solve(model, random_seed=0, progressbar=False)
    except eb.NotSolvableError as error:
        yield {"failure": f"refused in {time.perf_counter() - start:.1f}", "reason": str(error)}
        return
    summary = solution.summary()
    yield {"seconds": time.perf_counter() - start, "peak": peak_memory()}
    errors = np.max([stated_errors(each) for each in solution.marginals().values()], axis=0)
    yield {"errors": errors, "moments": summary[["mean", "sd"]].T.to_dict()}


def stated_errors(marginal):
    """The largest for a moment, and for an end of an interval, in posterior sds."""
    ends, sd = np.reshape(ENDS, (2, *[1] * len(marginal.shape))), marginal.std()
    unit = np.where(np.isfinite(sd), sd, np.ptp(marginal.ppf(ends), axis=0) / INTERVAL_SDS)
    return np.max(marginal.error), np.max(marginal.ppf_error(ends) / np.where(unit > 0, unit, 1))


def run_nutpie(model):
    """Yields as ``run_solve`` does."""
    import arviz as az
    import nutpie

    yield {}
    start = time.perf_counter()
    trace = nutpie.sample(nutpie.compile_pymc_model(model), seed=0, progress_bar=False)
    yield {"seconds": time.perf_counter() - start}
    names = [variable.name for variable in model.free_RVs + model.deterministics]
    with np.errstate(all="ignore"):
        summary = az.summary(trace, var_names=names, round_to="none")
    # The diagonal of a correlation matrix is constant, but for rounding.
    summary = summary[summary["sd"] > np.sqrt(np.finfo(float).eps) * summary["mean"].abs()]
    yield {
        "moments": summary[["mean", "sd"]].T.to_dict(),
        "mcse": (summary["mcse_mean"] / summary["sd"]).max(),
        "ess": summary["ess_bulk"].min(),
        "r_hat": summary["r_hat"].max(),
        "divergences": int(trace.sample_stats["diverging"].sum()),
    }


def peak_memory():
    """Of this process so far, in megabytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT / 1e6


def work(run, name, source, pipe):
    try:
        for found in run(build(name, source)):
            pipe.send(found)
    except Exception as error:  # Whatever a method raises is a row of the table.
        pipe.send({"failure": "failed", "reason": f"{type(error).__name__}: {error}"})


class Runner:
    """Starts processes that share one folder of compile caches."""

    def __init__(self, cache):
        self._cache = Path(cache)
        os.environ.update(PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache)
        # Importing takes seconds and is not measured, so each process is forked with that done.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["pymc", "arviz"])

    def __call__(self, run, name, source, patience=LONGEST, *, is_timed_only=False):
        """What ``run`` yields, with a ``failure`` if it did not finish."""
        ours, theirs = self._context.Pipe(duplex=False)
        process = self._context.Process(target=work, args=(run, name, source, theirs))
        process.start()
        theirs.close()
        found = {}
        try:
            for wait in [LONGEST, patience] + [LONGEST] * (not is_timed_only):
                found |= ours.recv() if ours.poll(wait) else {"failure": f"> {wait:g}"}
                if "failure" in found:
                    break
        except EOFError:
            found |= {"failure": "failed", "reason": "The process died."}
        finally:
            process.kill()
            process.join()
        return found

    def cold_and_warm(self, run, name, source, patience=LONGEST):
        for path in self._cache.rglob("*"):
            if path.is_file():
                path.unlink()
        cold = self(run, name, source, patience)
        if "failure" in cold:
            return cold, {}
        return cold, self(run, name, source, patience, is_timed_only=True)


def distance(moments, reference):
    """The largest difference in a mean or an sd, in the reference's sds."""
    return max(
        abs(moments[name][moment] - expected[moment]) / expected["sd"]
        for name, expected in reference.items()
        for moment in ("mean", "sd")
        if name in moments and 0 < expected["sd"] < np.inf
    )


def reference_of(path):
    """posteriordb counts from one."""
    published = json.loads(path.read_text()).get("reference", {}) if path.exists() else {}
    return {
        re.sub(r"\[(\d+)\]", lambda found: f"[{int(found[1]) - 1}]", name): moments
        for name, moments in published.items()
    }


def timing(found):
    return f"{found['seconds']:.1f}" if "seconds" in found else found.get("failure", "")


def show(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def show_heading(columns):
    show(columns)
    print("|---|" + "--:|" * (len(columns) - 1), flush=True)


def accuracy_of_solve(ours, reference):
    if "moments" not in ours:
        return [""] * 3
    off = f"{distance(ours['moments'], reference):.3f}" if reference else ""
    return [*(f"{error:.0e}" for error in ours["errors"]), off]


def accuracy_of_nutpie(theirs, ours):
    if "moments" not in theirs:
        return [""] * 5
    off = f"{distance(theirs['moments'], ours['moments']):.3f}" if "moments" in ours else ""
    diagnostics = f"{theirs['ess']:.0f}", f"{theirs['r_hat']:.2f}", str(theirs["divergences"])
    return [f"{theirs['mcse']:.3f}", off, *diagnostics]


def compare(runner, folder, names, patience):
    show_heading(COLUMNS)
    ratios, notes = {"cold": {}, "warm": {}}, []
    for name in names:
        ours = runner.cold_and_warm(run_solve, name, folder)
        theirs = runner.cold_and_warm(run_nutpie, name, folder, patience)
        cells = [name, *map(timing, ours)]
        cells += accuracy_of_solve(ours[0], reference_of(folder / f"{name}.json"))
        cells += [*map(timing, theirs), *accuracy_of_nutpie(theirs[0], ours[0])]
        for found, mine, other in zip(ratios.values(), ours, theirs, strict=True):
            is_stopped = "seconds" not in other and other.get("failure") == f"> {patience:g}"
            if "seconds" in mine and ("seconds" in other or is_stopped):
                found[name] = other.get("seconds", patience) / mine["seconds"]
            cells.append(f"{'> ' * is_stopped}{found[name]:.1f}" if name in found else "")
        show(cells)
        notes += [f"{name}: {each['reason']}" for each in (*ours, *theirs) if "reason" in each]
    print("\nErrors are in posterior sds. MCSE is the Monte Carlo standard error of a mean.")
    print(
        f"A ratio is nutpie's time over solve's. A run that was stopped counts as {patience:g} s."
    )
    for kind, found in ratios.items():
        if found:
            least = min(found, key=found.get)
            print(
                f"From {kind}, on {len(found)} of {len(names)} models: the median ratio is "
                f"{np.median(list(found.values())):.1f}, the least {found[least]:.1f} ({least})."
            )
    print("", *notes, sep="\n")


def scale(runner, names):
    show_heading(
        ["Model", "Size", "solve, s", "Peak memory, MB", "Before solve, MB", *COLUMNS[3:5]]
    )
    notes = []
    for name in names:
        runner(run_solve, name, SMALL, is_timed_only=True)
        for fraction in FRACTIONS:
            found = runner(run_solve, name, fraction)
            memory = [f"{found[key]:,.0f}" if key in found else "" for key in ("peak", "before")]
            show([name, f"{fraction:g}", timing(found), *memory, *accuracy_of_solve(found, {})[:2]])
            notes += [f"{name}, {fraction:g}: {found['reason']}"] if "reason" in found else []
    print("\nThe compile caches are warm. Memory is the whole process's.", *notes, sep="\n")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("arguments", nargs="*", help="the folder, unless --large; then any models")
    parser.add_argument("--large", action="store_true", help="measure the large models")
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds for nutpie")
    options = parser.parse_args()
    from mixed_models import LARGE, MIXED
    from solve_models import MODELS

    known = list(LARGE) if options.large else [*MODELS, *MIXED]
    names = options.arguments[not options.large :]
    if not (options.large or (options.arguments and Path(options.arguments[0]).is_dir())):
        parser.error("give the folder of posteriordb's data")
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no model {', '.join(unknown)}; choose from {', '.join(known)}")
    with tempfile.TemporaryDirectory() as cache:
        if options.large:
            scale(Runner(cache), names or known)
        else:
            compare(Runner(cache), Path(options.arguments[0]), names or known, options.patience)


if __name__ == "__main__":
    main()
