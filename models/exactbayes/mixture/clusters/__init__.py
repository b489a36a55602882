"""Each family's clusters, compiled, and the store that holds them."""

from functools import singledispatch
from typing import Any

from ...families.beta_binomial import BetaBinomial
from ...families.conjugate import Conjugate
from ...families.diagonal_normal_gamma import DiagonalNormalGamma
from ...families.dirichlet_categorical import DirichletCategorical
from ...families.gamma_poisson import GammaPoisson
from ...families.gamma_precision import GammaPrecision
from ...families.independent import Independent
from ...families.linear_regression import LinearRegression
from ...families.normal_gamma import NormalGamma
from ...families.normal_inverse_wishart import NormalInverseWishart
from ...families.normal_mean import NormalMean
from .beta_binomial import BetaBinomialClusters
from .gamma_poisson import GammaPoissonClusters
from .interface import CompiledFamily
from .linear_regression import LinearRegressionClusters
from .normal_gamma import NormalGammaClusters
from .normal_inverse_wishart import NormalInverseWishartClusters
from .normal_mean import NormalMeanClusters
from .table import TableClusters
from .table_layout import BLOCK_PRIORS


def compiled_family(base: Conjugate, n: int = 0, gaps: bool = False) -> CompiledFamily:
    """The compiled form of ``base``, for clusters of up to ``n`` rows.

    For rows with ``gaps`` it is a table of one block, whose clusters are laid out alike. A family
    that cannot be a block passes over its gaps itself.
    """
    as_table = gaps and isinstance(base, (Independent, *BLOCK_PRIORS))
    return TableClusters.build(base, n) if as_table else _build(base, n)


@singledispatch
def _build(base: Conjugate, n: int) -> CompiledFamily:
    raise TypeError(f"{type(base).__name__} cannot be a mixture's base.")


def register(prior: Any, family: type[CompiledFamily]) -> None:
    """Serve ``prior`` and its subclasses with ``family``, which must have every method."""
    required = {name for name in vars(CompiledFamily) if not name.startswith("_")}
    if missing := sorted(required - set(dir(family))):
        raise TypeError(f"{family.__name__} lacks {', '.join(missing)}.")
    _build.register(prior, family.build)


register(BetaBinomial, BetaBinomialClusters)
register(GammaPoisson, GammaPoissonClusters)
register(Independent | DirichletCategorical, TableClusters)
register(LinearRegression, LinearRegressionClusters)
register(NormalGamma | DiagonalNormalGamma | GammaPrecision, NormalGammaClusters)
register(NormalInverseWishart, NormalInverseWishartClusters)
register(NormalMean, NormalMeanClusters)
