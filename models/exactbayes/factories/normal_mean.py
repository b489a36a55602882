"""The Normal mean in PyMC."""

from typing import Any

import pymc as pm

from .._types import Data
from ..families.normal_mean import NormalMean
from .frame import Tensor
from .units import double, location_transform
from .variables import Dims, Variables, conjugate_model


def normal_mean_model(
    y: Data, prior: NormalMean | None = None, *, name: str | None = None
) -> pm.Model:
    """mu ~ Normal(mean, sd), and y ~ Normal(mu, noise_sd). The data cannot supply this prior.

    >>> import exactbayes as eb
    >>> eb.normal_mean_model([1.2, 0.7], eb.NormalMean(mean=0, sd=2, noise_sd=1)).free_RVs
    [mu]
    """
    return conjugate_model(NormalMean, "normal_mean_model", y, prior, name)


class NormalMeanVariables(Variables[NormalMean], family=NormalMean):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        mean, sd = self.prior.mean, self.prior.sd
        transform = location_transform(mean, min(sd, self.prior.noise_sd))
        mu = pm.Normal(
            "mu", double(mean), double(sd), default_transform=transform, dims=batch or None
        )
        return {"mu": mu}

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": tensors["mu"], "sigma": double(self.prior.noise_sd)}
