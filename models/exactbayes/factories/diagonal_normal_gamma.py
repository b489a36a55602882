"""Independent Normal columns in PyMC, as the components of a mixture."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from ..families.diagonal_normal_gamma import DiagonalNormalGamma
from .frame import Tensor
from .normal_gamma import add_mean_and_precision
from .variables import Dims, Variables


class DiagonalNormalGammaVariables(Variables[DiagonalNormalGamma], family=DiagonalNormalGamma):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        return add_mean_and_precision(self.prior, (*batch, *features))

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        # A row belongs to one component whole, so its columns must be one distribution.
        chol = tensors["precision"][..., None] ** -0.5 * pt.eye(self.prior._width)
        return pm.MvNormal, {"mu": tensors["mu"], "chol": chol}
