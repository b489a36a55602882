"""The Poisson rate in PyMC."""

from typing import Any

import pymc as pm

from .._types import Data
from ..families.gamma_poisson import GammaPoisson
from .frame import Tensor
from .units import double
from .variables import Dims, Variables, conjugate_model


def gamma_poisson_model(
    y: Data, prior: GammaPoisson | None = None, *, exposure: Data = None, name: str | None = None
) -> pm.Model:
    """lam ~ Gamma(shape, rate), and y ~ Poisson(lam × exposure).

    >>> import exactbayes as eb
    >>> eb.gamma_poisson_model([3, 0, 7], exposure=[1, 0.5, 2]).data_vars
    [y_data, exposure]
    """
    return conjugate_model(GammaPoisson, "gamma_poisson_model", y, prior, name, exposure=exposure)


class GammaPoissonVariables(Variables[GammaPoisson], family=GammaPoisson):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        shape, rate = double(self.prior.shape), double(self.prior.rate)
        return {"lam": pm.Gamma("lam", shape, rate, dims=batch or None)}

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        return pm.Poisson, {"mu": tensors["lam"] * tensors["exposure"]}
