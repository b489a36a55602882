"""posteriordb's hmm_drive (BSD 3-Clause, Stan Developers), in the two ways that users write it."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def _parameters(data):
    """The transition matrix, and each state's two rates."""
    rows = [pm.Dirichlet(f"theta{k + 1}", alpha) for k, alpha in enumerate(data["alpha"])]
    ordered = pm.distributions.transforms.Ordered(positive=True)
    phi, lam = (
        pm.Normal(name, [0, 3], 1, transform=ordered, initval=np.array([1.0, 3.0]))
        for name in ("phi", "lambda")
    )
    return pt.stack(rows), phi, lam


def hmm_drive(data):
    """The states are summed out by the forward algorithm, as in Stan."""
    transitions, phi, lam = _parameters(data)
    emissions = pm.logp(pm.Exponential.dist(phi), data["u"][:, None])
    emissions += pm.logp(pm.Exponential.dist(lam), data["v"][:, None])
    forward = pytensor.scan(
        lambda emission, last, logs: pt.logsumexp(last[:, None] + logs, axis=0) + emission,
        sequences=emissions[1:],
        outputs_info=emissions[0],
        non_sequences=pt.log(transitions),
        return_updates=False,
    )
    pm.Potential("likelihood", pt.logsumexp(forward[-1]))


def hmm_drive_states(data):
    """The states are unknowns of the model."""
    transitions, phi, lam = _parameters(data)
    state = pm.Categorical("state", np.full(data["K"], 1 / data["K"]), shape=data["N"])
    pm.Potential("chain", pt.log(transitions[state[:-1], state[1:]]))
    pm.Exponential("u", phi[state], observed=data["u"])
    pm.Exponential("v", lam[state], observed=data["v"])
