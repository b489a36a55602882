"""The Student-t model in PyMC, with its latent weights or without them."""

import numpy as np
import pymc as pm

from .._arguments import one_of
from .._types import Data
from ..families.gamma import Gamma
from ..families.student_t import StudentT
from ..families.student_t.solution import tails_of
from . import gamma_precision, normal_gamma, normal_mean  # noqa: F401 (they register the bases)
from .frame import open_model, require_prior
from .units import double
from .variables import variables_for


def student_t_model(
    y: Data,
    prior: StudentT | None = None,
    *,
    marginalize: bool | None = None,
    name: str | None = None,
) -> pm.Model:
    """weight ~ Gamma(df/2, df/2) for each observation, and y ~ Normal(mu, 1/√(precision × weight)).

    ``marginalize=True`` gives the same model as y ~ StudentT(df, mu, 1/√precision), without the
    weights. That is the default when ``df`` is unknown, since df and the weights mix slowly.

    >>> import exactbayes as eb
    >>> y = eb.datasets.newcomb()
    >>> eb.student_t_model(y, eb.StudentT.for_data(y, df=4)).free_RVs
    [precision, mu, weight]
    >>> eb.student_t_model(y).free_RVs
    [precision, mu, df]
    """
    prior = StudentT.for_data(y) if prior is None else prior
    require_prior(prior, StudentT, "student_t_model")
    if one_of("marginalize", marginalize, (None, True, False)) is None:
        marginalize = isinstance(prior.df, Gamma)
    table, rows = prior._read(y)
    tails_of(prior.base, prior.df, rows[:, 0])  # refuses an improper posterior

    variables = variables_for(prior.base)
    with open_model(name) as model:
        data = variables.hold_data(table, rows)
        unknowns = variables.unknowns()
        if isinstance(prior.df, Gamma):
            unknowns["df"] = pm.Gamma("df", double(prior.df.shape), double(prior.df.rate))
        mu, precision, df = (
            double(value) if np.isscalar(value) else value for value in prior._parameters(unknowns)
        )
        if marginalize:
            pm.StudentT("y", nu=df, mu=mu, lam=precision, observed=data.y, dims=data.dims)
        else:
            weight = pm.Gamma("weight", df / 2, df / 2, dims=data.dims)
            pm.Normal("y", mu, tau=precision * weight, observed=data.y, dims=data.dims)
    return model
