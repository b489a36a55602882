"""The truncated stick-breaking Dirichlet process mixture in PyMC."""

import pymc as pm

from .._arguments import probability, whole
from .._types import Data
from ..families.gamma import Gamma
from ..mixture.priors import DPMixture
from . import (  # noqa: F401 (each registers its family's variables)
    beta_binomial,
    diagonal_normal_gamma,
    gamma_poisson,
    gamma_precision,
    normal_gamma,
    normal_inverse_wishart,
    normal_mean,
)
from .blueprint import Blueprint
from .frame import add_dim, open_model, require_prior
from .sticks import stick_breaking
from .truncation import MOST_STICKS, sticks_for
from .units import double
from .variables import variables_for


def dp_mixture_model(
    y: Data,
    prior: DPMixture | None = None,
    *,
    truncation: int | None = None,
    tolerance: float = 1e-4,
    name: str | None = None,
    **facts: Data,
) -> pm.Model:
    """w ~ stick-breaking(concentration), θₖ ~ base, and y ~ Σₖ wₖ F(θₖ): labels are summed out.

    There are ``truncation`` components, the last taking the remaining weight. Left out, it is the
    fewest for which the prior chance that any row reaches the last is within ``tolerance``.
    Sample it with ``step=MixtureGibbs(model)``: NUTS is valid here, but mixes slowly.

    >>> import exactbayes as eb
    >>> model = eb.dp_mixture_model(eb.datasets.galaxies())
    >>> model.free_RVs, len(model.coords["component"])
    ([concentration, w_sticks, precision, mu], 63)
    """
    if prior is None:
        prior = DPMixture.for_data(y, learn_base=False, resolution=None, **facts)
    require_prior(prior, DPMixture, "dp_mixture_model")
    prior._require_plain("dp_mixture_model")
    table, rows = prior.base._read(y, **facts)
    if truncation is None:
        truncation = sticks_for(
            prior.concentration, len(table), probability("tolerance", tolerance)
        )
    elif whole("truncation", truncation, minimum=2) > MOST_STICKS:
        raise ValueError(f"truncation is past the limit of {MOST_STICKS:,}. Use fit_mixture.")

    variables, concentration = variables_for(prior.base), prior.concentration
    with open_model(name) as model:
        before, data = len(model.free_RVs), variables.hold_data(table, rows)
        component = add_dim("component", range(int(truncation)))
        if isinstance(concentration, Gamma):
            shape, rate = double(concentration.shape), double(concentration.rate)
            concentration = pm.Gamma("concentration", shape, rate)
        weights = stick_breaking("w", concentration, truncation, dims=component)
        unknowns = variables.unknowns((component,), data.features)
        against_components = {fact: values[:, None] for fact, values in data.facts.items()}
        distribution, parameters = variables.likelihood(**unknowns, **against_components)
        components = distribution.dist(**parameters)
        observed = pm.Mixture("y", weights, components, observed=data.y, dims=data.dims)
        Blueprint.attach(model, observed, model.free_RVs[before:], prior, table, int(truncation))
    return model
