"""One simulation of a user's PyMC model: simulate, fit, and rank the truth among the draws."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.exceptions import TruncationError
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import ancestors

from ..._core.types import Floats, Unknowns
from ...factories.steps.variable.blueprint import VariableBlueprint
from ...graph.reading.bambi import as_pymc, stand_ins
from ..compare.bambi import completed, implied_by
from ..compare.draws import count_divergences, distinct, element_names, posterior_of, require_shape
from ..compare.variables import ModelVariables
from ..replicates import Failure
from .ranks import LOG_LIKELIHOOD, LOG_PRIOR, Pair, Ranked, log_density_pair, rank_all
from .refit import PerWorker, without_routine_warnings
from .resampler import Resampler, resampler_for
from .simulator import Simulator, name_missing_simulator
from .template import Template
from .vague_priors import PriorScreen


class _LogDensities:
    """Compiled once, it reads the model's data at each call.

    The likelihood ties the unknowns to the data, and the prior ties them to each other. The term of
    a variable whose prior depends on other unknowns is also kept apart, since among many terms one
    broken link would be lost.

    ``ranked`` are the unknowns and Deterministics that the user chose. The prior's terms in any
    other unknown are left out with it: it may depend on how a mixture's components are numbered.
    """

    def __init__(self, model: pm.Model, ranked: Sequence[str]) -> None:
        unknowns = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        values = unknowns | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        terms = conditional_logp(values)

        def total(variables: Sequence[Any]) -> Any:
            sums = (terms[values[rv]].sum() for rv in variables)
            return pt.sum(
                [np.float64(0), *(pt.as_tensor(x, allow_xtensor_conversion=True) for x in sums)]
            )

        def parents(rv: Any) -> set[Any]:
            known = [*unknowns, *model.observed_RVs]
            return unknowns.keys() & ancestors(rv.owner.inputs, blockers=known)

        chosen = {rv for rv in unknowns if rv.name in ranked}
        kept = [rv for rv in unknowns if rv in chosen and parents(rv) <= chosen]
        derived = [each for each in model.deterministics if each.name in ranked]
        densities = {LOG_PRIOR: total(kept)} if kept else {}
        densities |= {f"{LOG_PRIOR}[{rv.name}]": total([rv]) for rv in kept if parents(rv)}
        densities[LOG_LIKELIHOOD] = total(model.observed_RVs)
        self._densities, self._derived = list(densities), [each.name for each in derived]
        self._dtypes = {rv.name: rv.dtype for rv in model.free_RVs}
        self._evaluate = model.compile_fn(
            [*densities.values(), *replace_rvs_by_values(derived, rvs_to_values=values)],
            inputs=list(unknowns.values()),
            on_unused_input="ignore",
            point_fn=False,
        )

    def __call__(self, draws: Mapping[str, Any]) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The log densities, and the derived variables. All have the shape (chain, draw, ...)."""
        arrays = [np.asarray(draws[name], dtype) for name, dtype in self._dtypes.items()]
        shape = arrays[0].shape[:2]
        with np.errstate(all="ignore"):
            results = [
                # Copies, since the compiled function may reuse what it returns.
                [np.array(value) for value in self._evaluate(*(a[*at, ...].copy() for a in arrays))]
                for at in np.ndindex(shape)
            ]
        stacked = (np.reshape(each, shape + each[0].shape) for each in zip(*results, strict=True))
        densities = {name: next(stacked) for name in self._densities}
        return densities, dict(zip(self._derived, stacked, strict=True))


@dataclass(frozen=True)
class _Compiled:
    """One worker's copy of the model, and what it has compiled from that."""

    model: pm.Model
    variables: ModelVariables
    simulate: Simulator
    log_densities: _LogDensities
    sampler: Resampler | None


class ModelSimulation:
    """Called with a seed. It can be sent to other processes."""

    def __init__(
        self,
        model: Any,
        fit: Callable[..., Any] | None,
        var_names: Sequence[str] | None,
        lengths: dict[str, int],
        nuts_options: dict[str, Any],
    ) -> None:
        model = as_pymc(model)
        self._template, self._fit = Template(model), fit
        self._lengths, self._nuts_options = lengths, nuts_options
        self._free = [rv.name for rv in model.free_RVs]
        derived = [variable.name for variable in model.deterministics]
        if fit is None and (taken := [n for n in ("chain", "draw") if n in model.named_vars]):
            raise ValueError(
                f"The model has a variable named {taken[0]!r}, which is also the name of a "
                "dimension of a sampler's draws. Rename it."
            )
        unknowns = [stand_ins(model).get(name, name) for name in self._free]
        numbered, in_their_place = _components_of_mixtures(model)
        unknowns = [name for name in unknowns if name not in numbered]
        chosen = unknowns + in_their_place if var_names is None else var_names
        self._ranked = list(dict.fromkeys(chosen))
        #: With the unknowns behind Bambi's variables, whose priors count but which get no row.
        self._covered = list(dict.fromkeys([*self._ranked, *implied_by(self._ranked, model)]))
        if unknown := [name for name in self._ranked if name not in [*self._free, *derived]]:
            raise ValueError(f"var_names has {unknown}, but the model {[*self._free, *derived]}.")
        self._labels = {
            name: [model.coords.get(dim) for dim in model.named_vars_to_dims.get(name, ())]
            for name in self._ranked
        }
        self._compiled: PerWorker[_Compiled] = PerWorker()
        self.n_obs = self._template.n_obs
        self.notes = [
            f"{name} is observed, and also used elsewhere in the model. There it keeps its real "
            "values, as a covariate would."
            for name in self._template.reused
        ]
        if var_names is not None and (rest := [n for n in unknowns if n not in self._ranked]):
            self.notes.append(f"Not in var_names, so not ranked: {', '.join(rest)}.")
        self._screen().require_usable()

    def __call__(self, seed: int) -> Ranked:
        rng, compiled = np.random.default_rng(seed), self._compiled.get(self._compile)
        truth, data = compiled.simulate(rng)
        try:
            self._template.set_data(compiled.model, data)
            with without_routine_warnings():
                result = self._refit(compiled, data, seed ^ 1)
            pairs = self._pairs(compiled, truth, _read(result, compiled.variables))
        except Exception as error:
            error.add_note(f"The data were simulated from {truth}.")
            raise
        sampler = compiled.sampler.name if compiled.sampler else None
        return Ranked(rank_all(pairs, rng), count_divergences(result), sampler)

    def notes_on(self, failures: Sequence[Failure]) -> list[str]:
        """Names any prior that made those simulations raise an error."""
        cause = self._screen().cause_of_failures([failure.seed for failure in failures])
        return [f"Where simulations raised an error: {cause}"] * bool(cause)

    def _screen(self) -> PriorScreen:
        model = self._template.copy()
        # MixtureGibbs, and perhaps a sampler of the user's, can do with a weight that rounds to 0.
        by_density = self._fit is None and not VariableBlueprint.all_in(model)
        return PriorScreen(model, _workable_simulator(model), by_density=by_density)

    def _compile(self) -> _Compiled:
        model = self._template.copy()
        variables = ModelVariables(model)
        variables.shape(self._free[0])  # compiled now, while no other thread compiles
        return _Compiled(
            model,
            variables,
            Simulator(model),
            _LogDensities(model, self._covered),
            None if self._fit else resampler_for(model, **self._nuts_options),
        )

    def _refit(self, compiled: _Compiled, data: Unknowns, seed: int) -> Any:
        if self._fit is None:
            assert compiled.sampler
            return compiled.sampler.sample(seed, **self._lengths)
        model = self._template.copy()  # a fresh one, since fit may add to it
        self._template.set_data(model, data)
        taken = inspect.signature(self._fit).parameters
        offered = self._lengths | {"random_seed": seed, "progressbar": False}
        keywords = {name: value for name, value in offered.items() if name in taken}
        with model:
            if "model" in taken and taken["model"].kind is not inspect.Parameter.POSITIONAL_ONLY:
                return self._fit(model=model, **keywords)  # pm.sample does not take it first
            return self._fit(model, **keywords)

    def _pairs(self, compiled: _Compiled, truth: Unknowns, draws: Unknowns) -> dict[str, Pair]:
        """The Deterministics come from the unknowns, for the truth and the draws alike."""
        truth = {name: values[None, None] for name, values in truth.items()}
        (true_densities, true_derived), (densities, derived) = map(
            compiled.log_densities, (truth, draws)
        )
        if sum(truth[name].size for name in self._covered if name in truth) == 1:
            # Its own rank says as much as its prior's.
            densities = {LOG_LIKELIHOOD: densities[LOG_LIKELIHOOD]}
        truth, draws = truth | true_derived, draws | derived
        pairs = [
            (label, (float(truth[name][0, 0, *index]), draws[name][:, :, *index]))
            for name in self._ranked
            for label, index in element_names(
                name, truth[name].shape[2:], self._labels[name]
            ).items()
        ]
        pairs += [(n, log_density_pair(true_densities[n], each)) for n, each in densities.items()]
        # The user's variables come first, and so keep their names.
        labels = distinct(label for label, _ in pairs)
        return {label: pair for label, (_, pair) in zip(labels, pairs, strict=True)}


def _components_of_mixtures(model: pm.Model) -> tuple[set[str], list[str]]:
    """The unknowns of each ``mixture_variable`` that swap places from draw to draw, and so have
    no ranks; and the Deterministics that describe its density whatever their order.
    """
    numbered, whole = set(), []
    for each in VariableBlueprint.all_in(model):
        numbered |= each.fingerprints.keys() - {f"{each.prefix}concentration"}
        whole += [f"{each.prefix}mean", f"{each.prefix}sd"]
    return numbered, whole


def _workable_simulator(model: pm.Model) -> Simulator:
    simulate, rng = Simulator(model), np.random.default_rng(0)
    try:
        simulate.require_allowed_values(rng)
        # Other errors depend on the values drawn, and are reported with their simulations.
        with suppress(ValueError, ArithmeticError, TruncationError):
            simulate(rng)
    except NotImplementedError as error:
        raise ValueError(
            f"{name_missing_simulator(model)} has a density but cannot be simulated. Give a "
            "CustomDist its random= or dist=, or try check(idata, model)."
        ) from error
    return simulate


def _read(result: Any, variables: ModelVariables) -> Unknowns:
    everything = completed(posterior_of(result), variables, result)
    if lacking := [name for name in variables.free if name not in everything]:
        raise ValueError(f"The draws hold {list(everything)}, and lack the unknowns {lacking}.")
    draws = variables.read(everything, variables.free)
    for name, values in draws.items():
        require_shape(name, values, variables.shape(name))
    return draws
