"""``loc`` plus a mixture of Normals, as a PyMC distribution.

``pm.Mixture`` would fold ``loc`` into the components' means. Here it stays an input of its own, so
that a step method can find it in any copy of the model.
"""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from .scaffold import Tensor
from .units import double

_HALF_LOG_2_PI = np.log(2 * np.pi) / 2


class Parameters(NamedTuple):
    """The first three have a leading axis over the components."""

    weights: Tensor
    mu: Tensor
    #: The standard deviations or, for vectors, the covariances' lower Cholesky factors.
    scale: Tensor
    loc: Tensor

    @classmethod
    def of(cls, rv: Tensor) -> "Parameters":
        return cls(*rv.owner.op.dist_params(rv.owner))


class NormalMixtureRV(SymbolicRandomVariable):  # type: ignore[misc]
    name = "dp_mixture"
    _print_name = ("DPMixture", "\\operatorname{DPMixture}")
    extended_signature = "[rng],[size],(k),(k),(k),()->[rng],()"

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Tensor:
        given = [normalize_rng_param(rng), normalize_size_param(size), *parameters]
        inputs = [*given[:2], *(parameter.type() for parameter in parameters)]
        rng, size, weights, mu, scale, loc = inputs
        if rv_size_is_none(size):
            size = tuple(loc.shape)[: loc.ndim - (mu.ndim - 1)]
        rng, labels = pt.random.categorical(weights, size=size, rng=rng, return_next_rng=True)
        rng, noise = pt.random.normal(pt.zeros_like(mu[labels]), rng=rng, return_next_rng=True)
        noise = scale[labels] * noise if mu.ndim == 1 else _times(scale[labels], noise)
        centred = mu[labels] + noise
        draws = centred + pt.broadcast_to(loc, centred.shape)
        return cls(inputs=inputs, outputs=[rng, draws])(*given)


class VectorMixtureRV(NormalMixtureRV):
    extended_signature = "[rng],[size],(k),(k,d),(k,d,d),(d)->[rng],(d)"


class NormalMixture(Continuous):  # type: ignore[misc]
    rv_type = NormalMixtureRV
    rv_op = NormalMixtureRV.rv_op

    @classmethod
    def dist(cls, *parameters: Tensor, **keywords: Any) -> Tensor:
        return super().dist(list(parameters), **keywords)

    @staticmethod
    def logp(value: Tensor, weights: Tensor, mu: Tensor, scale: Tensor, loc: Tensor) -> Tensor:
        if mu.ndim == 1:
            squares = (((value - loc)[..., None] - mu) * (1 / scale)) ** 2
            log_norms = pt.log(scale) + double(_HALF_LOG_2_PI)
        else:
            whiten = pt.linalg.solve_triangular(scale, pt.eye(mu.shape[1]), lower=True, b_ndim=2)
            squares = (_times(whiten, (value - loc)[..., None, :] - mu) ** 2).sum(axis=-1)
            diagonals = pt.diagonal(scale, axis1=-2, axis2=-1)
            log_norms = (pt.log(diagonals) + double(_HALF_LOG_2_PI)).sum(axis=-1)
        # A weight that has underflowed would leave the gradient undefined.
        log_weights = pt.log(pt.maximum(weights, double(np.finfo(float).tiny)))
        return pt.logsumexp((log_weights - log_norms) - squares / 2, axis=-1)

    @staticmethod
    def logcdf(value: Tensor, weights: Tensor, mu: Tensor, scale: Tensor, loc: Tensor) -> Tensor:
        if mu.ndim > 1:
            raise NotImplementedError("A mixture of vectors has no cdf.")
        scores = ((value - loc)[..., None] - mu) / scale
        return pt.log((weights * pt.erfc(-scores / double(np.sqrt(2))) / 2).sum(axis=-1))

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, *parameters: Tensor) -> Tensor:
        weights, mu, _, loc = parameters
        return pt.zeros_like(rv) + loc + weights @ mu


class VectorMixture(NormalMixture):
    rv_type = VectorMixtureRV
    rv_op = VectorMixtureRV.rv_op


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[..., None, :]).sum(axis=-1)
