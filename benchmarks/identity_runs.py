"""Runs of a sampler, which are kept in a folder, since they take far longer than their checks."""

import logging
import pickle
import time
import warnings
from functools import cached_property

import numpy as np
import nutpie
import pymc as pm

#: Samplers that move one unknown at a time need more draws to pass the tests of convergence.
DRAWS = {"nutpie": 1000, "pymc": 1000, "compound": 2000, "slice": 1000}
TARGET_ACCEPT = 0.9


class Sampler:
    """Compiles once. Each run has four chains, one after another."""

    def __init__(self, model, folder, label):
        self.model, self._folder, self._label = model, folder, label

    def run(self, kind, seed):
        """The draws of the free variables, and the CPU seconds that they took once compiled."""
        path = self._folder / f"{self._label}-{kind}-{seed}.pickle"
        if not path.exists():
            logging.getLogger("pymc").setLevel(logging.CRITICAL)
            with warnings.catch_warnings(action="ignore"):
                sample = getattr(self, f"_{kind}")
                started = time.process_time()
                posterior = sample(DRAWS[kind], seed)["posterior"]
            draws = {rv.name: posterior[rv.name].to_numpy() for rv in self.model.free_RVs}
            path.write_bytes(pickle.dumps((draws, time.process_time() - started)))
        return pickle.loads(path.read_bytes())

    @cached_property
    def _nutpie(self):
        compiled = nutpie.compile_pymc_model(self.model)
        return lambda draws, seed: nutpie.sample(
            compiled, draws=draws, chains=4, cores=1, seed=seed, progress_bar=False,
            save_warmup=False, target_accept=TARGET_ACCEPT,
        )  # fmt: skip

    @cached_property
    def _pymc(self):
        return self._by([pm.NUTS(model=self.model, target_accept=TARGET_ACCEPT)])

    @cached_property
    def _slice(self):
        return self._by([pm.Slice(model=self.model)])

    @cached_property
    def _compound(self):
        with self.model:
            discrete = [rv for rv in self.model.free_RVs if "int" in rv.dtype]
            methods = {
                "bernoulli": pm.BinaryGibbsMetropolis,
                "categorical": pm.CategoricalGibbsMetropolis,
            }
            steps = [methods.get(rv.owner.op.name, pm.Metropolis)([rv]) for rv in discrete]
            return self._by([*steps, pm.NUTS(self.model.continuous_value_vars)])

    def _by(self, steps):
        return lambda draws, seed: pm.sample(
            draws, tune=400, chains=4, cores=1, step=steps, model=self.model, quiet=True,
            random_seed=np.random.default_rng(seed), compute_convergence_checks=False,
        )  # fmt: skip
