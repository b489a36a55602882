"""One compiled model, sampled on one data set after another."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pytensor.graph.traversal import ancestors

from .._posterior import as_tree

CHAINS = 2


class Resampler:
    """Runs the step methods that ``pm.sample`` would pick, which compiles anew at every call."""

    def __init__(self, model: pm.Model, *, mixture: bool) -> None:
        _require_swappable_data(model)
        self._model, self._mixture = model, mixture
        given = None
        if mixture:
            from .gibbs import MixtureGibbs

            given = MixtureGibbs(model)
        self._step = instantiate_steppers(model, *assign_step_methods(model, given))
        self._untuned = self._step.sampling_state
        self._start = make_initial_point_fn(
            model=model, jitter_rvs=set(model.free_RVs), return_transformed=True
        )
        recorded = model.unobserved_value_vars
        self._names = [variable.name for variable in recorded]
        self._record = model.compile_fn(recorded, inputs=model.value_vars, on_unused_input="ignore")

    def sample(self, twin: pm.Model, seed: int, draws: int = 250, tune: int = 250) -> Any:
        """Draws given the data of ``twin``, a model from the same factory."""
        if _constants(twin) != _constants(self._model):
            raise ValueError(
                "The model is compiled once and its pm.Data are swapped, but something else in it "
                "changes with y. Give it the prior that is calibrated rather than a default, keep "
                "what comes from y in pm.Data, or pass a function that samples and returns draws."
            )
        for data in twin.data_vars:
            self._model[data.name].set_value(data.get_value())
        *streams, spare = np.random.default_rng(seed).spawn(CHAINS + 1)
        chains = [self._chain(draws, tune, rng) for rng in streams]
        posterior = dict(zip(self._names, map(np.array, zip(*chains, strict=True)), strict=True))
        if not self._mixture:
            return posterior
        from .from_pymc import mixture_from_pymc

        dims = {
            name: tuple(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))
            for name, values in posterior.items()
        }
        idata = as_tree({"posterior": posterior}, dims)
        return mixture_from_pymc(idata, self._model, random_seed=spare)

    def _chain(self, draws: int, tune: int, rng: np.random.Generator) -> list[Any]:
        step, point = self._step, self._start(int(rng.integers(2**30)))
        step.sampling_state = self._untuned  # no chain may depend on those before it
        step.setup_chain(rng, tune, draws)
        step.tune = True
        if hasattr(step, "reset_tuning"):
            step.reset_tuning()
        for _ in range(tune):
            point = step.step(point)[0]
        step.stop_tuning()
        kept = []
        for _ in range(draws):
            point = step.step(point)[0]
            kept.append([np.array(value) for value in self._record(point)])
        return list(zip(*kept, strict=True))


def _require_swappable_data(model: pm.Model) -> None:
    observed = [model.rvs_to_values[variable] for variable in model.observed_RVs]
    fixed = [value for value in observed if set(model.data_vars).isdisjoint(ancestors([value]))]
    if fixed or not model.data_vars:
        raise ValueError(
            "The model is compiled once and its data are swapped, so they must sit in pm.Data, as "
            'in observed=pm.Data("y_data", y). Or pass a function that samples, and returns draws.'
        )


def _constants(model: pm.Model) -> list[Any]:
    graph = ancestors([*model.basic_RVs, *model.deterministics, *model.potentials])
    return [node.signature() for node in graph if isinstance(node, pt.TensorConstant)]
