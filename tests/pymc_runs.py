"""Reading a PyMC model's log density, and sampling it briefly."""

import numpy as np
import pymc as pm
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode

#: With every rewrite that sampling applies, since those can go wrong, but with nothing to compile.
INTERPRETED = Mode(linker="py", optimizer="fast_run")


def log_density(model):
    """A function of the free variables' own values."""
    compiled = remove_value_transforms(model).compile_logp(mode=INTERPRETED)
    return lambda **point: compiled({name: np.asarray(v, dtype=float) for name, v in point.items()})


def nuts(model, draws=1500):
    return pm.sample(
        draws,
        tune=500,
        chains=2,
        cores=1,
        model=model,
        nuts_sampler="pymc",
        random_seed=1,
        quiet=True,
        compute_convergence_checks=False,
    )
