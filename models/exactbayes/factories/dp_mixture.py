"""The truncated stick-breaking Dirichlet process mixture in PyMC."""

import pymc as pm

from .._core.arguments import probability, whole
from .._core.data import read_table
from .._core.observations import Observations
from .._core.types import Data
from ..families.contract import family_of
from ..families.dirichlet_categorical import DirichletCategorical
from ..families.gamma import Gamma
from ..mixture.prior import adapted, require_plain
from ..mixture.priors import DPMixture
from . import (  # noqa: F401 (each registers its family's variables)
    beta_binomial,
    gamma_poisson,
    gamma_precision,
    independent,
    linear_regression,
    normal_gamma,
    normal_inverse_wishart,
    normal_mean,
)
from .parts.scaffold import Tensor, add_dim, open_model, require_prior
from .parts.sticks import MOST_STICKS, stick_breaking, sticks_for
from .parts.units import double
from .parts.variables import variables_for
from .steps.blueprint import Blueprint


def dp_mixture_model(
    y: Data,
    prior: DPMixture | None = None,
    *,
    truncation: int | None = None,
    tolerance: float = 1e-4,
    name: str | None = None,
    **row_data: Data,
) -> pm.Model:
    """The PyMC model of a Dirichlet process mixture.

    w ~ stick-breaking(concentration), θₖ ~ base, and y ~ Σₖ wₖ F(θₖ), where F is the base's
    likelihood. Each row's cluster is summed out.

    Sample it with ``step=MixtureGibbs(model)``. NUTS is valid too, but mixes slowly.

    Parameters
    ----------
    y : array-like
        The data. Rows are observations.
    prior : DPMixture, optional
        It must have ``learn_base=False`` and ``resolution=None``. By default,
        ``DPMixture.for_data`` with those.
    truncation : int, optional
        The number of components. The last one takes the remaining weight.
    tolerance : float
        Without ``truncation``, there are just enough components that the prior probability of any
        row using the last is below this.
    name : str, optional
        Nest the model in the enclosing ``with`` block's model, with this prefix on its variables.
        By default the model is separate.
    **row_data
        The ``trials``, ``exposure``, ``se`` or ``X`` of each row, if the base has them.

    Returns
    -------
    pymc.Model
        Not yet sampled. Give its draws to ``mixture_from_pymc``.

    Examples
    --------
    >>> import exactbayes as eb
    >>> model = eb.dp_mixture_model(eb.datasets.galaxies())
    >>> model.free_RVs, len(model.coords["component"])
    ([concentration, w_sticks, precision, mu], 63)
    """
    if prior is None:
        numbers = y if row_data else Observations.of(read_table(y)).frame()  # refuses text
        prior = DPMixture.for_data(numbers, learn_base=False, resolution=None, **row_data)
    require_prior(prior, DPMixture, "dp_mixture_model")
    require_plain(prior, "dp_mixture_model")
    if isinstance(prior.base, DirichletCategorical):
        raise TypeError("dp_mixture_model takes no DirichletCategorical base. Use fit_mixture.")
    family_of(prior.base).refuse_other_row_data(row_data)  # such as missing
    prior = adapted(prior, row_data)
    data = family_of(prior.base).read(y, **row_data)
    truncation = read_truncation(truncation, prior, len(data), tolerance)

    variables = variables_for(prior.base)
    with open_model(name) as model:
        before, held = len(model.free_RVs), variables.hold_data(data)
        component = add_dim("component", range(truncation))
        weights = add_weights(prior, truncation, component)
        unknowns = variables.unknowns((component,), held.features)
        against_components = {key: values[:, None] for key, values in held.row_data.items()}
        distribution, parameters = variables.likelihood(**unknowns, **against_components)
        components = distribution.dist(**parameters)
        observed = pm.Mixture("y", weights, components, observed=held.y, dims=held.dims)
        Blueprint.attach(model, observed, model.free_RVs[before:], prior, data.table, truncation)
    return model


def read_truncation(given: int | None, prior: DPMixture, n: int, tolerance: float = 1e-4) -> int:
    if given is None:
        return sticks_for(prior.concentration, n, probability("tolerance", tolerance))
    if whole("truncation", given, minimum=2) > MOST_STICKS:
        raise ValueError(f"truncation is past the limit of {MOST_STICKS:,}. Use fit_mixture.")
    return int(given)


def add_weights(prior: DPMixture, truncation: int, component: str) -> Tensor:
    """Add ``w`` to the open model, and ``concentration`` if that is unknown."""
    concentration = prior.concentration
    if isinstance(concentration, Gamma):
        shape, rate = double(concentration.shape), double(concentration.rate)
        concentration = pm.Gamma("concentration", shape, rate)
    return stick_breaking("w", concentration, truncation, dims=component)
