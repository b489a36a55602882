"""Densities and draws that are wrong in PyMC 6.3, which pymc-extras 0.15 needs. 6.4 mends them all.

An exact answer to a wrong density would be a wrong number, so none is given.
"""

from collections.abc import Collection, Iterator
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Clip
from pytensor.scan.op import Scan
from pytensor.tensor.exceptions import NotScalarConstantError

from .priors import family, plain_operation

HAS_FAULTS = pm.__version__.startswith("6.3.")
_LKJ = ("LKJCorr", "LKJCholeskyCov")
_WITH_WRONG_CDF = ("Wald", "DiscreteUniform")


def fault_in(model: Any, *, is_simulated: bool = False) -> str | None:
    """Why the model's density, or its simulation too, is not the one that was written."""
    for rv in model.basic_RVs if HAS_FAULTS else ():
        if wrong := next(_faults(rv, model, is_simulated), None):
            return (
                f"{rv.name} needs {wrong}, which PyMC {pm.__version__} gets wrong. Upgrade to "
                "PyMC 6.4 or later"
            )
    return None


def has_wrong_constant(rv: Any, model: Any) -> bool:
    """Such a prior gives the right posterior, but not the right evidence."""
    return HAS_FAULTS and any(family(step.op) in _LKJ for step in _own_steps(rv, model))


def _faults(rv: Any, model: Any, is_simulated: bool) -> Iterator[str]:
    steps = _own_steps(rv, model)
    operations = [plain_operation(step.op) for step in steps]
    truncated = [op.base_rv_op for op in operations if family(op) == "Truncated"]
    is_clipped = any(isinstance(getattr(op, "scalar_op", None), Clip) for op in operations)
    is_censored = is_clipped and family(plain_operation(rv.owner.op)) not in _WITH_WRONG_CDF
    for op in truncated + operations * is_censored:
        if family(op) in _WITH_WRONG_CDF:
            yield f"the cdf of {family(op)}"
    for step in (step for step in steps if family(step.op) in _LKJ):
        n, eta = map(_number, step.op.dist_params(step)[:2])
        if family(step.op) == "LKJCorr" and (n != 2 or eta is None):
            yield "the density of LKJCorr"
        if is_simulated and n != 2:
            yield f"draws of {family(step.op)}"


def _number(x: Any) -> float | None:
    try:
        return float(pt.get_underlying_scalar_constant_value(x))
    except NotScalarConstantError:
        return None


def _own_steps(rv: Any, model: Any) -> list[Any]:
    return list(_steps([rv], set(model.basic_RVs) - {rv}))


def _steps(outputs: Any, ends: Collection[Any]) -> Iterator[Any]:
    for x in ancestors(outputs, ends):
        if x.owner and x not in ends:
            yield x.owner
            if isinstance(x.owner.op, OpFromGraph | Scan):
                yield from _steps(x.owner.op.inner_outputs, ())
