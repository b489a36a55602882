"""What is known of a prior: its total mass, and its point masses.

PyMC gives both a density and a probability as ``logp``, and does not say which. So a property is
granted only to what is built, by steps that keep it, from distributions known to have it.
"""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import Op
from pytensor.graph.traversal import walk
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.xtensor.basic import TensorFromXTensor, XTensorFromTensor

from .. import internals
from ..node import Node, Program, ancestors, constant, flat
from ..operations import arrays
from ..operations.elementwise import elementwise, switch

#: A step in a log density, between neighbouring floats, that is more than rounding.
_JUMP = 1e-3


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
            """AdvancedSubtensor DeepCopyOp DimShuffle JoinDims Max Min Reshape SpecifyShape Split
            SplitDims Subtensor"""
        ),
        slice(1),
    )
)
internals.require_families(_CONTINUOUS | _WITH_POINT_MASSES)
internals.require_operations([*_NOWHERE_FLAT, *_CHOICES])


def family(op: Any) -> str:
    """The name of one of PyMC's own distributions. For any other, it is empty."""
    is_custom = isinstance(op, CustomDistRV | CustomSymbolicDistRV)
    return "" if is_custom else internals.family_name(type(op))


def is_normalised(draw: Any, parents: Container[Any]) -> bool:
    """Whether the total mass is known to be one, given valid parameters."""
    return all(
        family(op) in _CONTINUOUS | _WITH_POINT_MASSES
        or _is_from_a_factory(op)
        or internals.is_markov_chain(op)
        for op in _distributions(draw, parents)
    )


def is_drawn_as_stated(draw: Any, parents: Container[Any]) -> bool:
    """Whether the density is zero wherever the draw's own graph cannot reach.

    The Markov chain of pymc-extras counts, though it reads a negative state from the end.
    """
    return all(family(op) or internals.is_markov_chain(op) for op in _distributions(draw, parents))


def is_stated_by_user(draw: Any, parents: Container[Any]) -> bool:
    """Whether some of the log density is not PyMC's own, so that only it can say what it is."""
    return not all(family(op) or _is_from_a_factory(op) for op in _distributions(draw, parents))


def has_density(draw: Any, parents: Container[Any]) -> bool:
    """Whether the draw is known to have no point mass, if the densities that users state do not."""
    step = draw.owner
    if step is None or draw in parents or not getattr(draw, "dtype", "").startswith("float"):
        return False
    op = plain_operation(step.op)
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
    if isinstance(op, CheckAndRaise | TensorFromXTensor | XTensorFromTensor):
        return has_density(step.inputs[0], parents)
    name = type(getattr(op, "scalar_op", op)).__name__
    if name in _CHOICES:
        return all(has_density(x, parents) for x in step.inputs[_CHOICES[name]])
    return name in _NOWHERE_FLAT and any(has_density(x, parents) for x in step.inputs)


def plain_operation(op: Any) -> Any:
    """The operation itself, without batches or labelled dimensions."""
    return op.core_op if isinstance(getattr(op, "core_op", None), Op) else op


def _is_distribution(op: Any) -> bool:
    """Whether it has a log density of its own, and not one that PyMC derives from its graph."""
    return isinstance(op, RandomVariable) or not getattr(op, "inline_logprob", True)


def _is_from_a_factory(op: Any) -> bool:
    """Whether this package wrote the density, in a class or for a ``CustomDist``."""
    stated = internals.custom_logp(op) or type(op)
    return getattr(stated, "__module__", "").startswith(f"{__name__.partition('.')[0]}.")


def _distributions(draw: Any, parents: Container[Any]) -> Iterator[Any]:
    """The distributions that a draw is made from, back to the model's other variables."""

    def sources(x: Any) -> list[Any]:
        is_end = x.owner is None or x in parents or not hasattr(x, "dtype")
        return [] if is_end or isinstance(x.owner.op, Shape | Shape_i) else x.owner.inputs

    for x in walk([draw], sources):
        if sources(x):
            yield from _within(plain_operation(x.owner.op))


def _within(op: Any) -> Iterator[Any]:
    if _is_distribution(op):
        yield op
        if family(op) == "Truncated":
            yield from _within(op.base_rv_op)
    elif isinstance(op, OpFromGraph | Scan):
        for output in op.inner_outputs:
            yield from _distributions(output, ())


def log_mass(
    factor: Node, u: Node, checks: Container[Node], parameters: list[Node] | None = None
) -> list[Node] | None:
    """Terms that add up to the log integral of a normalised density over ``u``.

    The sum is 0 where the parameters are valid, and −∞ where they are not. None if it can be
    anything else, as for a mixture in which only one component is invalid. Give ``parameters``
    only if any numbers that pass the checks are known to be valid.
    """
    nodes, summands = ancestors([factor]), _summands(factor)
    tests = [node for node in nodes if node in checks]
    if any(u in test.unknowns or test not in summands for test in tests):
        return None
    if any(node.is_constant and not (node.value > -np.inf).all() for node in summands):
        return None
    flaws = []
    if parameters is None:
        uses = [(x, node) for node in nodes if u in node.unknowns for x in node.inputs]
        uses = [(x, node) for x, node in uses if u not in x.unknowns and x not in tests]
        parameters = [x for x, _ in uses]
        # The checks may pass and leave nothing to normalise, as when a truncation keeps no mass.
        normalisers = (x for x, node in uses if node in summands and node.kind in ("add", "sub"))
        flaws = [elementwise("isinf", x) for x in normalisers]
    flaws += [elementwise("isnan", x) for x in _sources_of_nan(parameters, tests)]
    return tests + [switch(flaw, -np.inf, 0) for flaw in flaws if not flaw.equals(0)]


def singles_out_a_point(factor: Node, value: Node, u: Node) -> bool:
    """Whether a log density gives some point a value unlike those on both sides of it.

    No integral can tell, so the only reason to write that is a point mass.
    """
    starts = {node: node.example for node in factor.unknowns}
    for test in ancestors([factor]):
        if test.kind not in ("eq", "lt", "le") or u not in test.unknowns:
            continue
        for other in (x for x in test.inputs if u not in x.unknowns):
            point = np.resize(other.value.astype(float), value.shape)
            step = np.maximum(4 * np.spacing(np.abs(point)), np.finfo(float).tiny)
            around = constant([point - step, point, point + step]).value[:, None]
            (logs,) = Program([factor])(starts | {value: around})
            below, at, above = np.broadcast_to(flat(logs)[:, 0], (3, factor.size))
            with np.errstate(invalid="ignore"):
                is_like = (np.abs(at - below) < _JUMP) | (np.abs(at - above) < _JUMP)
            if (np.isfinite(at) & ~is_like).any():
                return True
    return False


def _summands(factor: Node) -> set[Node]:
    """Nodes that make the density zero everywhere if they are −∞."""
    found, waiting = set(), [factor]
    while waiting:
        if (node := waiting.pop()) in found:
            continue
        found.add(node)
        if node.kind in ("add", "sum", "join") or arrays.takes_all(node):
            waiting.extend(node.inputs)
        elif node.kind == "sub":
            waiting.append(node.inputs[0])
        elif node.kind == "switch" and any(x.equals(-np.inf) for x in node.inputs[1:]):
            waiting.extend(x for x in node.inputs[1:] if not x.is_constant)
    return found


def _sources_of_nan(parameters: list[Node], never: list[Node]) -> list[Node]:
    """The earliest nodes that can make a parameter NaN, so that the fewest unknowns are tested."""
    found, seen, waiting = [], set(never), list(parameters)
    while waiting:
        if (node := waiting.pop()) in seen or node.bounds.finite:
            continue
        seen.add(node)
        if node.op.spreads_nan or arrays.takes_all(node):
            waiting.extend(node.inputs)
        elif node.kind == "take" and (x := node.inputs[0]).kind in ("add", "sub", "mul"):
            used = (arrays.take(arrays.broadcast(y, x.shape), node.detail) for y in x.inputs)
            waiting.extend(used)
        elif node.is_float:
            found.append(node)
    return found
