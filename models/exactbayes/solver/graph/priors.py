"""What is known of a prior from the way that it is drawn: its total mass, and its point masses.

PyMC gives both a density and a probability as ``logp``, and does not say which. So a property is
granted only to what is built, by steps that keep it, from distributions known to have it.
"""

import inspect
from collections.abc import Container, Iterator
from typing import Any

from pymc.logprob.abstract import _logprob
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import Op
from pytensor.graph.traversal import walk
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Each has a density, which integrates to one if those of the distributions in it do.
_CONTINUOUS = _names(
    """AsymmetricLaplace AutoRegressive Beta BetaClipped Cauchy Dirichlet EulerMaruyama ExGaussian
    Exponential GARCH11 Gamma Gumbel HalfCauchy HalfNormal HalfStudentT Interpolated InvGamma
    KroneckerNormal Kumaraswamy LKJCholeskyCov LKJCorr Laplace LogNormal Logistic MatrixNormal
    Mixture Moyal MvNormal MvStudentT Normal Pareto PartialObserved PolyaGamma PrecisionMvNormal
    RandomWalk Rice SkewNormal SkewStudentT StickBreakingWeights StudentT Triangular Truncated
    TruncatedNormal Uniform VonMises Wald Weibull WeibullBeta Wishart ZeroSumNormal"""
)
#: Each has point masses, and a total mass of one if the distributions in it do.
_WITH_POINT_MASSES = _names(
    """Bernoulli BetaBinomial Binomial Categorical Censored DiracDelta DirichletMultinomial
    DiscreteUniform DiscreteWeibull Geometric Hurdle HyperGeometric Multinomial NegBinomial
    Poisson"""
)
#: Functions that are constant on no interval, so that they pile no mass on a point.
_NOWHERE_FLAT = _names(
    """Abs Add ArcCos ArcCosh ArcSin ArcSinh ArcTan ArcTanh Cast Cosh Erf Erfc Erfcinv Erfcx Erfinv
    Exp Exp2 Expm1 Identity Log Log10 Log1mexp Log1p Log2 Mul Neg Pow Reciprocal Sigmoid Sinh
    Softplus Sqr Sqrt Sub Tanh TrueDiv CumOp Dot"""
)
#: Operations that choose among elements, and the inputs that they choose from.
_CHOICES = (
    dict.fromkeys(_names("Join MakeVector Maximum Minimum"), slice(None))
    | dict.fromkeys(_names("IfElse Switch"), slice(1, None))
    | dict.fromkeys(
        _names(
            """AdvancedSubtensor Assert CheckParameterValue DeepCopyOp DimShuffle JoinDims Max Min
            Reshape SpecifyShape Split SplitDims Subtensor TensorFromXTensor XTensorFromTensor"""
        ),
        slice(1),
    )
)


def family(op: Any) -> str:
    """The name of one of PyMC's own distributions. For any other, it is empty."""
    is_own = type(op).__module__.startswith(("pymc.distributions.", "pytensor.tensor.random."))
    name = type(op).__name__.strip("_").removesuffix("RV")
    return name if is_own and not hasattr(op, "_random_fn") else ""


def is_normalised(draw: Any, parents: Container[Any]) -> bool:
    """Whether the total mass is known to be one, given valid parameters."""
    return all(
        family(op) in _CONTINUOUS | _WITH_POINT_MASSES or _is_from_a_factory(op)
        for op in _distributions(draw, parents)
    )


def is_stated_by_user(draw: Any, parents: Container[Any]) -> bool:
    """Whether some of the log density is not PyMC's own, so that only it can say what it is."""
    return not all(family(op) or _is_from_a_factory(op) for op in _distributions(draw, parents))


def has_density(draw: Any, parents: Container[Any]) -> bool:
    """Whether the draw is known to have no point mass, if the densities that users state do not."""
    step = draw.owner
    if step is None or draw in parents or not getattr(draw, "dtype", "").startswith("float"):
        return False
    op = _core(step.op)
    if family(op) == "Truncated" and not _is_distribution(op.base_rv_op):
        return has_density(op.base_rv_op.inner_outputs[0], ())
    if _is_distribution(op):
        parts = [x for x in step.inputs if any(_distributions(x, parents))]
        # A truncated count is declared to hold floats if it is drawn by its inverse CDF.
        is_continuous = not any(family(each) in _WITH_POINT_MASSES for each in _within(op))
        return is_continuous and all(has_density(x, parents) for x in parts)
    if isinstance(op, Scan):
        drawn = [x for x in op.inner_outputs if hasattr(x, "dtype") and any(_distributions(x, ()))]
        return bool(drawn) and all(has_density(x, ()) for x in drawn)
    if isinstance(op, OpFromGraph):
        return has_density(op.fgraph.bind(step.inputs)[draw.index], parents)
    name = type(getattr(op, "scalar_op", op)).__name__
    if name in _CHOICES:
        return all(has_density(x, parents) for x in step.inputs[_CHOICES[name]])
    return name in _NOWHERE_FLAT and any(has_density(x, parents) for x in step.inputs)


def _core(op: Any) -> Any:
    """The operation itself, without batches or labelled dimensions."""
    return op.core_op if isinstance(getattr(op, "core_op", None), Op) else op


def _is_distribution(op: Any) -> bool:
    """Whether it has a log density of its own, and not one that PyMC derives from its graph."""
    return isinstance(op, RandomVariable) or not getattr(op, "inline_logprob", True)


def _is_from_a_factory(op: Any) -> bool:
    """Whether this package wrote the density, in a class or for a ``CustomDist``."""
    stated = inspect.getclosurevars(_logprob.dispatch(type(op))).nonlocals.get("logp", type(op))
    return getattr(stated, "__module__", "").startswith(f"{__name__.partition('.')[0]}.")


def _distributions(draw: Any, parents: Container[Any]) -> Iterator[Any]:
    """The distributions that a draw is made from, back to the model's other variables."""

    def sources(x: Any) -> list[Any]:
        is_end = x.owner is None or x in parents or not hasattr(x, "dtype")
        return [] if is_end or type(x.owner.op).__name__.startswith("Shape") else x.owner.inputs

    for x in walk([draw], sources):
        if sources(x):
            yield from _within(_core(x.owner.op))


def _within(op: Any) -> Iterator[Any]:
    if _is_distribution(op):
        yield op
        if family(op) == "Truncated":
            yield from _within(op.base_rv_op)
    elif isinstance(op, OpFromGraph | Scan):
        for output in op.inner_outputs:
            yield from _distributions(output, ())
