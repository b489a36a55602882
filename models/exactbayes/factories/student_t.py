"""The Student-t model in PyMC, with its latent weights or without them."""

import pymc as pm

from .._core.arguments import one_of
from .._core.types import Data
from ..families.contract import family_of
from ..families.gamma import Gamma
from ..families.student_t import StudentT
from ..families.student_t.solution import tails_of
from . import gamma_precision, normal_gamma, normal_mean  # noqa: F401 (they register the bases)
from .parts.scaffold import open_model, require_prior
from .parts.units import double
from .parts.variables import variables_for


def student_t_model(
    y: Data,
    prior: StudentT | None = None,
    *,
    marginalize: bool | None = None,
    name: str | None = None,
) -> pm.Model:
    """The PyMC model of data with outliers.

    weight ~ Gamma(df/2, df/2) for each observation, and y ~ Normal(mu, 1/√(precision × weight)).

    By default the likelihood is written with the weights integrated out, as
    y ~ StudentT(df, mu, 1/√precision), so that ``az.loo`` and predictive checks treat each row as a
    new one. With a known ``df``, each weight then follows its distribution given its own y, which
    makes the same posterior.

    Parameters
    ----------
    y : array-like
        The observations, in one column.
    prior : StudentT, optional
        By default, ``StudentT.for_data(y)``.
    marginalize : bool, optional
        True leaves the weights out. So does the default if ``df`` is unknown, since df and the
        weights mix slowly together. False writes the scale mixture as it stands, for teaching: a
        row's likelihood then depends on its own weight, which flatters ``az.loo``.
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
    >>> y = eb.datasets.newcomb()
    >>> eb.student_t_model(y, eb.StudentT.for_data(y, df=4)).free_RVs
    [precision, mu, weight]
    >>> eb.student_t_model(y).free_RVs
    [precision, mu, df]
    """
    prior = StudentT.for_data(y) if prior is None else prior
    require_prior(prior, StudentT, "student_t_model")
    one_of("marginalize", marginalize, (None, True, False))
    data = family_of(prior.base).read(y)
    tails_of(prior.base, prior.df, data.y[:, 0])  # refuses an improper posterior

    variables = variables_for(prior.base)
    with open_model(name) as model:
        held = variables.hold_data(data)
        # The base's own Normal says which of mu and sigma are known.
        normal = variables.likelihood(**variables.unknowns())[1]
        mu, sigma = normal["mu"], normal["sigma"]
        if isinstance(prior.df, Gamma):
            df = pm.Gamma("df", double(prior.df.shape), double(prior.df.rate))
        else:
            df = double(prior.df)
        if marginalize is False:
            weight = pm.Gamma("weight", df / 2, df / 2, dims=held.dims)
            pm.Normal("y", mu, sigma * weight**-0.5, observed=held.y, dims=held.dims)
            return model
        observed = pm.StudentT("y", nu=df, mu=mu, sigma=sigma, observed=held.y, dims=held.dims)
        if marginalize is None and not isinstance(prior.df, Gamma):
            squares = ((observed - mu) / sigma) ** 2
            pm.Gamma("weight", (df + 1) / 2, (df + squares) / 2, dims=held.dims)
    return model
