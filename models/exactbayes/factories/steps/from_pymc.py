"""A PyMC run of ``dp_mixture_model``, or of a ``mixture_variable``, as a ``MixtureFit``."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pymc as pm
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from ..._core.labels import with_numbers
from ..._core.observations import Observations
from ..._core.types import Floats, Ints, Seed, Unknowns
from ...families.contract import family_of
from ...mixture.answers.labels import draw_labels
from ...mixture.draws import Draws, keep_every_for
from ...mixture.fit import MixtureFit, verdict_of
from ...mixture.kernels.chain import ChainState, Run, Target
from ...mixture.kernels.collapsed.loop import RECOUNT, CollapsedPlan
from ...mixture.kernels.collapsed.runner import Runner
from ...mixture.prior import partition_law
from ...mixture.priors import DPMixture
from ..parts.normal_mixture import Parameters
from ..parts.sticks import LAST_STICK_SHARE, warn_of_last_stick
from .blueprint import Blueprint
from .variable.blueprint import VariableBlueprint, mixtures_in

_OTHER_DATA = "idata was sampled with other data, or another truncation, than this model's."


def mixture_from_pymc(
    idata: Any, model: pm.Model, random_seed: Seed = None, *, var_name: str | None = None
) -> MixtureFit:
    """The answers of ``fit_mixture``, from any sampler's draws of a mixture in a PyMC model.

    The model has its labels summed out, so each draw's are drawn here, given its components.

    Parameters
    ----------
    idata : xarray.DataTree
        What ``pm.sample`` returned, with all the model's variables.
    model : pymc.Model
        A ``dp_mixture_model``, or a model with a ``mixture_variable``. Its ``pm.Data`` must hold
        what they held when it was sampled.
    random_seed : int or numpy.random.Generator, optional
        Seeds the labels.
    var_name : str, optional
        The variable that follows the mixture. It is needed only if the model has several.

    Returns
    -------
    MixtureFit
        For a mixture variable, the rows are its elements less ``loc``. Unless those are known,
        ``data`` holds their posterior means, and ``extend``, ``loo``, ``replicate`` and ``save``
        are refused.

    Examples
    --------
    >>> import exactbayes as eb, pymc as pm
    >>> model = eb.dp_mixture_model(eb.datasets.galaxies())
    >>> idata = pm.sample(model=model, step=eb.MixtureGibbs(model))  # doctest: +SKIP
    >>> eb.mixture_from_pymc(idata, model).partition()  # doctest: +SKIP
    """
    blueprint, rng = _chosen(model, var_name), np.random.default_rng(random_seed)
    prior, prefix = blueprint.prior, blueprint.prefix
    of_law = ["concentration"] * (prefix + "concentration" in blueprint.free_names)
    names = [prefix + name for name in ("w", *family_of(prior.base).unknowns, *of_law)]
    variables = {name.removeprefix(prefix): a for name, a in _posterior_draws(idata, names).items()}
    if variables["w"].shape[2:] != (blueprint.truncation,):
        raise ValueError(_OTHER_DATA)

    rows = None
    if isinstance(blueprint, Blueprint):
        data = blueprint.read_data(model)
        numbers = with_numbers(data.y, family_of(prior.base).categories)
        _require_same_data(idata, blueprint.name, numbers)
    else:
        rows = _drawn_rows(idata, model, blueprint)
        data = blueprint.as_data(model, rows.mean(axis=(0, 1)))
        rows = rows if rows.shape[:2] == variables["w"].shape[:2] else None

    made = replace(
        _draws(prior, data, rows, variables, rng), of_law={k: variables[k] for k in of_law}
    )
    fit = (MixtureFit if rows is None else _VariableFit)(prior, data, None, made)
    verdict_of(fit).warn_unless_converged("Sample for longer, with step=MixtureGibbs(model).")
    return fit


def _chosen(model: pm.Model, name: str | None) -> Blueprint | VariableBlueprint:
    found = {each.name: each for each in mixtures_in(model, "mixture_from_pymc")}
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        raise ValueError(f"var_name must be one of this model's mixtures, {list(found)}.")
    return found[name]


def _draws(
    prior: DPMixture,
    data: Observations,
    rows: Floats | None,
    variables: Unknowns,
    rng: np.random.Generator,
) -> Draws:
    """``rows`` take the place of the data in each draw, if they are given."""
    family, n = family_of(prior.base).named(data.columns), len(data)
    chains, draws, truncation = variables["w"].shape
    keep_every = keep_every_for(chains * draws * n)
    packed = data.packed().copy()
    target = Target(family.prior, partition_law(prior), packed, most_clusters=truncation + 1)
    runner = Runner(target, ChainState.start(target, np.zeros(n, dtype=int), rng))
    runs, on_last = [], 0
    for chain in range(chains):
        each = []
        for draw in range(draws):
            if rows is not None:
                data = data.with_y(rows[chain, draw])
                packed[:] = data.y
            atoms = {name: variables[name][chain, draw] for name in family.unknowns}
            with np.errstate(divide="ignore"):
                labels = draw_labels(family, data, np.log(variables["w"][chain, draw]), atoms, rng)
            on_last += labels.max() == truncation - 1
            each.append(_record(runner, labels, draw % keep_every == 0, held_out=rows is None))
        runs.append(Run.joined(each))
    if on_last > LAST_STICK_SHARE * chains * draws:
        warn_of_last_stick(truncation)
    return Draws.of(target.base, target.law, runs, keep_every)


def _record(runner: Runner, labels: Ints, keep: bool, held_out: bool) -> Run:
    runner.set_labels(labels)
    run = runner.run(RECOUNT, draws=1, keep_every=int(keep))
    if keep and held_out:  # these terms come out of a sweep, whose labels are then dropped
        return replace(run, held_out=runner.run(CollapsedPlan(1, 0), 1, keep_every=1).held_out)
    return run


class _VariableFit(MixtureFit):
    """Its ``data`` are the rows' posterior means. What would take them for data is refused."""

    def extend(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("extend", "Call pm.sample again, with more draws.")

    def replicate(self, *_: Any, **__: Any) -> NoReturn:
        _refuse("replicate", "Use pm.sample_posterior_predictive.")

    def loo(self) -> NoReturn:
        _refuse("loo", "Use pm.compute_log_likelihood and arviz.loo.")

    def save(self, path: Any) -> NoReturn:
        _refuse("save", "Save what pm.sample returned, and call mixture_from_pymc on it again.")


def _refuse(method: str, remedy: str) -> NoReturn:
    raise ValueError(
        f"{method} needs the whole model, since the rows of a mixture variable depend on its other "
        f"unknowns. {remedy}"
    )


def _drawn_rows(idata: Any, model: pm.Model, blueprint: VariableBlueprint) -> Floats:
    """The variable less ``loc``: (chain, draw, row, column). The first two are 1 if it is fixed."""
    model = model.root
    rv = model[blueprint.name]
    observed = {each: model.rvs_to_values[each] for each in model.observed_RVs}
    centred = rv - Parameters.of(rv).loc
    sources = set(ancestors([centred], blockers=model.basic_RVs))
    held = {each: value for each, value in observed.items() if each in sources}
    sources |= set(ancestors(held.values()))
    for each, value in held.items():
        _require_same_data(idata, each.name, value.eval(mode="FAST_COMPILE"))
    for data in sources.intersection(model.data_vars):
        _require_same_data(idata, data.name, data.get_value())

    free = [each for each in model.free_RVs if each in sources]
    inputs = [each.type() for each in free]
    centred = clone_replace(centred, held | dict(zip(free, inputs, strict=True)))
    evaluate = model.compile_fn(centred, inputs=inputs, point_fn=False, mode="FAST_COMPILE")
    draws = _posterior_draws(idata, [each.name for each in free])
    columns = [draws[each.name].astype(each.dtype) for each in free]
    size = columns[0].shape[:2] if free else (1, 1)
    try:
        rows = np.array([evaluate(*(each[at] for each in columns)) for at in np.ndindex(size)])
    except (TypeError, ValueError) as error:  # the shapes do not fit
        raise ValueError(_OTHER_DATA) from error
    return rows.reshape(*size, -1, blueprint.family.width).astype(float)


def _posterior_draws(idata: Any, names: list[str]) -> Unknowns:
    """By name: (chain, draw, ...)."""
    if "posterior" not in getattr(idata, "children", {}):
        raise TypeError("idata must be the DataTree that pm.sample returned, with its posterior.")
    posterior = idata["posterior"].to_dataset()
    if absent := [name for name in names if name not in posterior]:
        raise ValueError(
            f"The posterior lacks {absent}. Sample this model, and keep all its variables."
        )
    return {
        name: np.array(posterior[name].transpose("chain", "draw", ...), dtype=float)
        for name in names
    }


def _require_same_data(idata: Any, name: str, values: Any) -> None:
    """Where ``idata`` recorded data of this name, they must be these."""
    for group in ("observed_data", "constant_data"):
        seen = idata[group].data_vars.get(name) if group in idata.children else None
        if seen is not None and not np.array_equal(np.ravel(seen), np.ravel(values)):
            raise ValueError(f"{_OTHER_DATA} The values of {name} differ.")
