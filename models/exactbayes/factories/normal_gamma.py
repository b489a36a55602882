"""The Normal mean and precision in PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .._types import Data
from ..families.normal_gamma import NormalGamma, NormalGammaFormulas
from .frame import Tensor
from .gamma_precision import add_precision
from .units import double, location_transform
from .variables import Dims, Variables, conjugate_model


def normal_gamma_model(
    y: Data, prior: NormalGamma | None = None, *, name: str | None = None
) -> pm.Model:
    """precision ~ Gamma(shape, rate), mu ~ Normal(mean, 1/√(kappa × precision)), and
    y ~ Normal(mu, sigma = 1/√precision).

    >>> import exactbayes as eb
    >>> eb.normal_gamma_model(eb.datasets.newcomb()).free_RVs
    [precision, mu]
    """
    if isinstance(prior, NormalGamma):
        prior.update(y)._require_proper("posterior to sample")
    return conjugate_model(NormalGamma, "normal_gamma_model", y, prior, name)


class NormalGammaVariables(Variables[NormalGamma], family=NormalGamma):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        if self.prior._proper:
            return add_mean_and_precision(self.prior, batch)
        return _add_improper(self.prior)

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": tensors["mu"], "tau": tensors["precision"]}


def add_mean_and_precision(prior: NormalGammaFormulas, dims: Dims) -> dict[str, Tensor]:
    precision = add_precision(prior.shape, prior.rate, dims)
    mu = pm.Normal(
        "mu",
        double(prior.mean),
        tau=double(prior.kappa) * precision,
        default_transform=location_transform(prior.mean, np.sqrt(prior.rate / prior.shape)),
        dims=dims or None,
    )
    return {"mu": mu, "precision": precision}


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
    pm.Deterministic("sigma", precision**-0.5)
    mu = pm.CustomDist(
        "mu",
        precision,
        logp=lambda value, tau: -tau * double(prior.kappa / 2) * (value - double(prior.mean)) ** 2,
        support_point=lambda *_: double(centre),
        default_transform=location_transform(centre, unit),
    )
    return {"mu": mu, "precision": precision}
