"""The chances of several categories in PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._core.types import Data, Floats
from ..families.contract import family_of
from ..families.dirichlet_categorical import DirichletCategorical
from .parts.scaffold import Tensor, add_dim, add_obs_dim, hold, open_model, require_prior
from .parts.units import double

#: Below this a chance ranges over so many powers of ten that NUTS diverges on ``pm.Dirichlet``.
_SMALLEST_PLAIN_CONCENTRATION = 1.0


def dirichlet_categorical_model(
    y: Data, prior: DirichletCategorical | None = None, *, name: str | None = None
) -> pm.Model:
    """The PyMC model of the probabilities of some categories.

    p ~ Dirichlet(concentration), and y ~ Categorical(p). ``y_data`` holds each label's position
    among the categories.

    If a concentration is below 1, the same ``p`` is built by stick-breaking, which is easier to
    sample. The categories take Beta shares v in the order ``p_order``, and the free variable is
    ``p_sticks`` = −log v.

    Parameters
    ----------
    y : array-like
        Each row's label.
    prior : DirichletCategorical, optional
        By default, ``DirichletCategorical.for_data(y)``.
    name : str, optional
        Nest the model in the enclosing ``with`` block's model, with this prefix on its variables.
        By default the model is separate.

    Returns
    -------
    pymc.Model
        Not yet sampled. Its exact posterior is ``prior.update(y)``.

    Examples
    --------
    >>> import exactbayes as eb
    >>> eb.dirichlet_categorical_model(["yes", "no", "yes"]).coords["category"]
    ('no', 'yes')
    """
    prior = DirichletCategorical.for_data(y) if prior is None else prior
    require_prior(prior, DirichletCategorical, "dirichlet_categorical_model")
    family = family_of(prior)
    data = family.read(y)
    with open_model(name) as model:
        obs, category = add_obs_dim(data.index), add_dim("category", family.coords["category"])
        y_data = hold("y_data", data.y[:, 0], (obs,), whole=True)
        if prior.concentration.min() >= _SMALLEST_PLAIN_CONCENTRATION:
            p = pm.Dirichlet("p", double(prior.concentration), dims=category)
        else:
            chances = _from_sticks(prior.concentration, family.updated(data).prior.concentration)
            p = pm.Deterministic("p", chances, dims=category)
        pm.Categorical("y", p, observed=y_data, dims=obs)
    return model


def _from_sticks(concentration: Floats, posterior: Floats) -> Tensor:
    """Each category takes a Beta(its own concentration, the later ones') share of what is left."""
    # Any order gives the same law. With the heaviest last, no stick has a mode at each end.
    order = np.argsort(posterior, kind="stable")[np.count_nonzero(posterior == 0) :]
    if len(order) == 1:
        raise ValueError(
            f"All the mass is in category {order[0]}, so p is certain: there is nothing to sample."
        )
    held = hold("p_order", order, (add_dim("p_turn", len(order)),), whole=True)
    in_turn = double(concentration)[pt.specify_shape(held, len(order))]
    sticks = pm.CustomDist(
        "p_sticks",
        in_turn[:-1],
        pt.cumsum(in_turn[:0:-1])[::-1],
        dist=_minus_log_beta,
        logp=_minus_log_beta_logp,
        support_point=lambda value, *_: pt.ones_like(value),
        transform=pm.distributions.transforms.log,
        dims=add_dim("p_stick", len(order) - 1),
    )
    log_reached = pt.concatenate([[0], pt.cumsum(pt.log1mexp(-sticks))])
    log_taken = pt.concatenate([-sticks, [0]])
    return pt.zeros(len(concentration), "float64")[held].set(pt.exp(log_reached + log_taken))


def _minus_log_beta(own: Tensor, rest: Tensor, size: Tensor) -> Tensor:
    """From the logarithms of two Gammas, since the Beta itself would round to 0 or 1."""
    log_own, log_rest = (
        pt.log(pm.Gamma.dist(shape + 1, 1, size=size)) - pm.Exponential.dist(1, size=size) / shape
        for shape in (own, rest)
    )
    return pt.clip(pt.softplus(log_rest - log_own), double(1e-300), double(1e300))


def _minus_log_beta_logp(value: Tensor, own: Tensor, rest: Tensor) -> Tensor:
    # An observed category with no concentration has an improper prior, and no normaliser.
    proper = (own > 0) & (rest > 0)
    normaliser = pt.special.betaln(pt.switch(proper, own, 1), pt.switch(proper, rest, 1))
    density = (rest - 1) * pt.log1mexp(-value) - own * value - normaliser
    return pt.switch(value > 0, density, -np.inf)
