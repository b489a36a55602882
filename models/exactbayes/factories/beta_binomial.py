"""The chance of success in PyMC."""

from typing import Any

import pymc as pm

from .._types import Data
from ..families.beta_binomial import BetaBinomial
from .frame import Tensor
from .units import double
from .variables import Dims, Variables, conjugate_model


def beta_binomial_model(
    y: Data, prior: BetaBinomial | None = None, *, trials: Data = None, name: str | None = None
) -> pm.Model:
    """p ~ Beta(a, b), and y ~ Binomial(trials, p).

    >>> import exactbayes as eb
    >>> eb.beta_binomial_model([7, 4], trials=9).data_vars
    [y_data, trials]
    """
    return conjugate_model(BetaBinomial, "beta_binomial_model", y, prior, name, trials=trials)


class BetaBinomialVariables(Variables[BetaBinomial], family=BetaBinomial):
    def unknowns(self, batch: Dims = (), features: Dims = ()) -> dict[str, Tensor]:
        return {"p": pm.Beta("p", double(self.prior.a), double(self.prior.b), dims=batch or None)}

    def likelihood(self, **tensors: Tensor) -> tuple[Any, dict[str, Any]]:
        return pm.Binomial, {"n": tensors["trials"].astype("int64"), "p": tensors["p"]}
