"""The Normal precision in PyMC."""

from typing import Any

import pymc as pm

from .._types import Data
from ..families.gamma_precision import GammaPrecision
from .frame import Tensor
from .units import double
from .variables import Dims, Variables, conjugate_model


def gamma_precision_model(
    y: Data, prior: GammaPrecision | None = None, *, name: str | None = None
) -> pm.Model:
    """precision ~ Gamma(shape, rate), and y ~ Normal(known_mean, sigma = 1/√precision).

    >>> import exactbayes as eb
    >>> prior = eb.GammaPrecision(shape=2, rate=1, known_mean=0)
    >>> eb.gamma_precision_model([1.2, -0.7], prior).free_RVs
    [precision]
    """
    return conjugate_model(GammaPrecision, "gamma_precision_model", y, prior, name)


class GammaPrecisionVariables(Variables[GammaPrecision], family=GammaPrecision):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        return {"precision": add_precision(self.prior.shape, self.prior.rate, batch)}

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": double(self.prior.known_mean), "tau": tensors["precision"]}


def add_precision(shape: Any, rate: Any, dims: Dims) -> Tensor:
    """Add ``precision``, and ``sigma`` from it."""
    precision = pm.Gamma("precision", double(shape), double(rate), dims=dims or None)
    pm.Deterministic("sigma", precision**-0.5, dims=dims or None)
    return precision
