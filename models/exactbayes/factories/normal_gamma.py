"""The Normal mean and precision in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._core.types import Data
from ..families.contract import family_of
from ..families.diagonal_normal_gamma import DiagonalNormalGamma
from ..families.normal_gamma import NormalGamma, NormalGammaFormulas
from .gamma_precision import add_sigma
from .parts.scaffold import Tensor
from .parts.units import double, location_transform
from .parts.variables import Dims, Variables, conjugate_model, variables_for


def normal_gamma_model(
    y: Data, prior: NormalGamma | None = None, *, name: str | None = None
) -> pm.Model:
    """The PyMC model of a Normal distribution's mean and precision.

    precision ~ Gamma(shape, rate), mu ~ Normal(mean, 1/√(kappa × precision)), and y ~ Normal(mu,
    sigma = 1/√precision).

    Parameters
    ----------
    y : array-like
        The observations, in one column.
    prior : NormalGamma, optional
        By default, ``NormalGamma.for_data(y)``.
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
    >>> eb.normal_gamma_model(eb.datasets.newcomb()).free_RVs
    [precision, mu]
    """
    if isinstance(prior, NormalGamma):
        family_of(prior.update(y)).require_proper("posterior to sample")
    return conjugate_model(NormalGamma, "normal_gamma_model", y, prior, name)


@variables_for.register(NormalGamma)
class _NormalGammaVariables(Variables[NormalGamma]):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        if family_of(self.prior).proper:
            return _add_mean_and_precision(self.prior, batch)
        return _add_improper(self.prior)

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": tensors["mu"], "sigma": tensors["sigma"]}


def _add_mean_and_precision(prior: NormalGammaFormulas, dims: Dims) -> dict[str, Tensor]:
    sigma = add_sigma(prior.shape, prior.rate, dims)
    mu = pm.Normal(
        "mu",
        double(prior.mean),
        sigma / double(np.sqrt(prior.kappa)),
        default_transform=location_transform(prior.mean, np.sqrt(prior.rate / prior.shape)),
        dims=dims or None,
    )
    return {"mu": mu, "sigma": sigma}


def _add_improper(prior: NormalGamma) -> dict[str, Tensor]:
    """The same density without its normaliser. It has no centre, so chains start at the data's."""
    y = pm.modelcontext(None)["y_data"].get_value()
    centre, unit = np.median(y), np.std(y) or 1.0
    precision = pm.CustomDist(
        "precision",
        logp=lambda value: double(prior.shape - 0.5) * pt.log(value) - double(prior.rate) * value,
        support_point=lambda *_: double(unit**-2),
        transform=pm.distributions.transforms.log,
    )
    sigma = pm.Deterministic("sigma", precision**-0.5)
    mu = pm.CustomDist(
        "mu",
        sigma,
        logp=lambda value, sd: -double(prior.kappa / 2) * ((value - double(prior.mean)) / sd) ** 2,
        support_point=lambda *_: double(centre),
        default_transform=location_transform(centre, unit),
    )
    return {"mu": mu, "sigma": sigma}


@variables_for.register(DiagonalNormalGamma)
class _DiagonalNormalGammaVariables(Variables[DiagonalNormalGamma]):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        return _add_mean_and_precision(self.prior, (*batch, *features))

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        # A row belongs to one component whole, so its columns must be one distribution.
        chol = tensors["sigma"][..., None] * pt.eye(family_of(self.prior).width)
        return pm.MvNormal, {"mu": tensors["mu"], "chol": chol}
