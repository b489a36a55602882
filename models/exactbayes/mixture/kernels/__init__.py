"""Each family's cluster statistics, compiled. A family registers here with one line."""

from typing import Any

from ...families.beta_binomial import BetaBinomial
from ...families.conjugate import Conjugate
from ...families.diagonal_normal_gamma import DiagonalNormalGamma
from ...families.gamma_poisson import GammaPoisson
from ...families.gamma_precision import GammaPrecision
from ...families.normal_gamma import NormalGamma
from ...families.normal_inverse_wishart import NormalInverseWishart
from ...families.normal_mean import NormalMean
from .beta_binomial import BetaBinomialKernel
from .gamma_poisson import GammaPoissonKernel
from .interface import Kernel
from .normal_gamma import NormalGammaKernel
from .normal_inverse_wishart import NormalInverseWishartKernel
from .normal_mean import NormalMeanKernel

KERNELS: dict[type[Conjugate], Any] = {
    BetaBinomial: BetaBinomialKernel,
    DiagonalNormalGamma: NormalGammaKernel,
    GammaPoisson: GammaPoissonKernel,
    GammaPrecision: NormalGammaKernel,
    NormalGamma: NormalGammaKernel,
    NormalInverseWishart: NormalInverseWishartKernel,
    NormalMean: NormalMeanKernel,
}


def kernel_for(base: Conjugate, n: int) -> Kernel:
    """The compiled form of ``base``, for clusters of up to ``n`` rows. One thread may use it."""
    return KERNELS[type(base)].build(base, n)
