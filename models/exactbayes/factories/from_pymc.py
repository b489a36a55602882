"""A PyMC run of ``dp_mixture_model`` as a ``MixtureFit``."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from .._types import Floats, Ints, Seed, Unknowns
from ..mixture.diagnostics import warn_unless_converged
from ..mixture.draws import Draws, keep_every_for
from ..mixture.fit import MixtureFit
from ..mixture.kernels import kernel_for
from ..mixture.labels import draw_labels
from ..mixture.sampler.loop import Plan
from ..mixture.sampler.runner import Run, Runner
from ..mixture.sampler.state import Seating
from .blueprint import Blueprint
from .truncation import LAST_STICK_SHARE, warn_of_last_stick


def mixture_from_pymc(idata: Any, model: pm.Model, random_seed: Seed = None) -> MixtureFit:
    """The answers of ``fit_mixture``, from any sampler's draws of a ``dp_mixture_model``.

    The model has its labels summed out, so each draw's are drawn here, given its components.
    """
    blueprint = Blueprint.of(model, "mixture_from_pymc")
    prior, (table, rows) = blueprint.prior, blueprint.read_data(model)
    base, n, rng = (
        prior.base._replace(columns=table.columns),
        len(rows),
        np.random.default_rng(random_seed),
    )
    of_law = ["concentration"] * (blueprint.prefix + "concentration" in blueprint.free_names)
    variables = _read(idata, blueprint, ["w", *base._unknowns, *of_law], table.values)
    chains, draws, truncation = variables["w"].shape
    keep_every = keep_every_for(chains * draws * n)

    seating = Seating.of(0.0, prior._law.log_v(n, min(n, truncation + 1)), n)
    runner = Runner(kernel_for(base, n), base, rows, np.zeros(n, dtype=int), seating, rng)
    runs, on_last = [], 0
    for chain in range(chains):
        each = []
        for draw in range(draws):
            atoms = {name: variables[name][chain, draw] for name in base._unknowns}
            with np.errstate(divide="ignore"):
                labels = draw_labels(base, rows, np.log(variables["w"][chain, draw]), atoms, rng)
            on_last += labels.max() == truncation - 1
            each.append(_record(runner, labels, keep=draw % keep_every == 0))
        runs.append(Run.joined(each))
    if on_last > LAST_STICK_SHARE * chains * draws:
        warn_of_last_stick(truncation)

    made = Draws.of(base, prior._law, runs, keep_every)
    fit = MixtureFit(
        prior, table, rows, None, replace(made, of_law={k: variables[k] for k in of_law})
    )
    warn_unless_converged(fit.diagnostics, "Sample for longer, with step=MixtureGibbs(model).")
    return fit


def _record(runner: Runner, labels: Ints, keep: bool) -> Run:
    runner.chain.set_labels(labels)
    run = runner.run(Plan(0, 0), draws=1, keep_every=int(keep))
    # The leave-one-out terms come out of a sweep, whose labels are then dropped.
    return replace(run, held_out=runner.run(Plan(1, 0), 1, keep_every=1).held_out) if keep else run


def _read(idata: Any, blueprint: Blueprint, names: list[str], y: Floats) -> Unknowns:
    groups = getattr(idata, "children", {})
    if "posterior" not in groups:
        raise TypeError("idata must be the DataTree that pm.sample returned, with its posterior.")
    posterior, prefix = groups["posterior"].to_dataset(), blueprint.prefix
    if absent := [prefix + name for name in names if prefix + name not in posterior]:
        raise ValueError(
            f"The posterior lacks {absent}. Sample this model, and keep all its variables."
        )
    variables = {
        name: np.array(posterior[prefix + name].transpose("chain", "draw", ...), dtype=float)
        for name in names
    }
    seen = (
        groups["observed_data"].data_vars.get(prefix + "y") if "observed_data" in groups else None
    )
    other_data = seen is not None and not np.array_equal(np.ravel(seen), y.ravel())
    if other_data or variables["w"].shape[2:] != (blueprint.truncation,):
        raise ValueError(
            "idata was sampled with other data, or another truncation, than this model's."
        )
    return variables
