"""PyMC's own log density and Deterministics, at many points at once, without compiling.

Every value has a leading axis for the points, of length one if it depends on no unknown.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from pkgutil import resolve_name

import numpy as np
import pymc as pm
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import CheckParameterValue, replace_rvs_by_values
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Exp
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from .truth import Key

#: Points are taken in chunks of about this many values, which stay in the processor's cache.
CHUNK = 60_000
#: What an exponential is held to, where its overflow leaves the density undefined.
LARGEST = 1e300
#: Elementwise operations for which PyTensor names no NumPy function.
_FUNCTIONS: dict[str, Callable] = {
    "Softplus": lambda x: np.logaddexp(0, x),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "Second": lambda x, y: np.broadcast_arrays(x, y)[1],
    "Cast": lambda x: x,
    "Identity": lambda x: x,
    "Clip": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
}
#: Operations that only move the elements of their first input, or of all their inputs.
_MOVE_FIRST = {"Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Alloc", "Reshape"}
_MOVE_FIRST |= {"SpecifyShape", "ScalarFromTensor", "TensorFromScalar"}


class Density:
    """The log density at rows of unknowns, followed by the elements named in ``outputs``."""

    def __init__(self, model: pm.Model, inputs: Sequence[Key], outputs: Sequence[Key]) -> None:
        free = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        values = free | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        names = list(dict.fromkeys(name for name, _ in outputs))
        others = [*model.potentials, *(model[name] for name in names)]
        others = replace_rvs_by_values(others, rvs_to_values=values)
        self._terms = [*conditional_logp(values).values(), *others[: len(model.potentials)]]
        by_name = dict(zip(names, others[len(model.potentials) :], strict=True))
        self._outputs = [(by_name[name], index) for name, index in outputs]
        self._columns = {
            value: [k for k, (name, _) in enumerate(inputs) if name == value.name]
            for value in free.values()
        }
        ends = [*self._terms, *by_name.values()]
        self._fixed = {
            v: np.asarray(v.data)[None] for v in ancestors(ends) if isinstance(v, Constant)
        }
        self._nodes = []
        for node in toposort(ends):
            if all(v in self._fixed for v in node.inputs):
                self._fixed[node.out] = _apply(node, [self._fixed[v] for v in node.inputs])
            else:
                self._nodes.append(node)
        self._chunk = max(2, CHUNK // max(value.size for value in self._fixed.values()))

    def __call__(self, points: np.ndarray, _: bool = False) -> np.ndarray:
        chunks = range(0, len(points), self._chunk)
        return np.hstack([self._evaluate(points[i : i + self._chunk]) for i in chunks])

    def _evaluate(self, points: np.ndarray, *, saturate: bool = False) -> np.ndarray:
        known = dict(self._fixed)
        for value, columns in self._columns.items():
            shape = (len(points), *[-1] * value.ndim)
            known[value] = points[:, columns].astype(value.dtype).reshape(shape)
        for node in self._nodes:
            known[node.out] = _apply(node, [known[v] for v in node.inputs])
            if saturate and isinstance(getattr(node.op, "scalar_op", None), Exp):
                known[node.out] = np.minimum(known[node.out], LARGEST)
        total = sum(_flat(known[term]).sum(1) for term in self._terms)
        # An overflow can leave ∞ − ∞ where the density has a limit, as at a zero-inflated zero.
        if not saturate and (is_lost := np.isnan(total)).any():
            total[is_lost] = self._evaluate(points[is_lost], saturate=True)[0]
        elements = [_flat(known[value])[:, index] for value, index in self._outputs]
        return np.array(np.broadcast_arrays(total, *elements))


def _flat(value: np.ndarray) -> np.ndarray:
    return value.reshape(len(value), -1)


def _apply(node: Apply, inputs: list[np.ndarray]) -> np.ndarray:
    op, kind, first = node.op, type(node.op).__name__, inputs[0]
    if isinstance(op, Elemwise):
        return _elementwise(op.scalar_op, inputs, node.out.dtype)
    if isinstance(op, CheckAndRaise):
        holds = reduce(np.logical_and, inputs[1:])
        if holds.all() or not isinstance(op, CheckParameterValue):
            return first
        return np.where(holds.reshape(-1, *[1] * (first.ndim - 1)), first, -np.inf)
    if isinstance(op, DimShuffle):
        order = [0, *(k + 1 for k in [*op.shuffle, *op.drop])]
        shape = [1 if k == "x" else first.shape[k + 1] for k in op.new_order]
        return first.transpose(order).reshape(len(first), *shape)
    if isinstance(op, CAReduce):
        axes = range(first.ndim - 1) if op.axis is None else op.axis
        function = resolve_name(f"numpy.{op.scalar_op.nfunc_spec[0]}")
        return function.reduce(first.astype(node.out.dtype), tuple(k + 1 for k in axes))
    if kind in {"Shape", "Shape_i"} or all(len(value) == 1 for value in inputs):
        return _perform(node, [value[0] for value in inputs])[None]
    if kind == "ViewOp":
        return first
    if kind == "LogSumExp" and len(op.axis) == 1:
        return np.logaddexp.reduce(first, op.axis[0] + 1)
    if kind == "Join":
        count = max(map(len, inputs))
        parts = [np.broadcast_to(value, (count, *value.shape[1:])) for value in inputs]
        return np.concatenate(parts, op.axis + 1)
    if kind == "AdvancedSubtensor" and first.shape[:-1] == (1,) and inputs[1].dtype != bool:
        return first[0][inputs[1]]
    if kind == "MakeVector":
        return np.stack(np.broadcast_arrays(*inputs), axis=-1)
    if kind in _MOVE_FIRST and all(len(value) == 1 for value in inputs[1:]):
        places = np.arange(first[0].size).reshape(first.shape[1:])
        moved = _perform(node, [places, *(value[0] for value in inputs[1:])])
        return _flat(first)[:, moved.astype(int)]
    count = max(map(len, inputs))
    return np.array([_perform(node, [v[i % len(v)] for v in inputs]) for i in range(count)])


def _elementwise(op: object, inputs: list[np.ndarray], dtype: str) -> np.ndarray:
    # PyTensor takes the log of a small integer in single precision, which is only rounding.
    if dtype.startswith("float"):
        dtype, inputs = "float64", [value.astype(float, copy=False) for value in inputs]
    function = _FUNCTIONS.get(type(op).__name__)
    if function is None:
        name, arity, _ = op.nfunc_spec
        function = resolve_name(name if "." in name else f"numpy.{name}")
        if len(inputs) != arity:
            return reduce(function, inputs).astype(dtype, copy=False)
    return function(*inputs).astype(dtype, copy=False)


def _perform(node: Apply, inputs: list[np.ndarray]) -> np.ndarray:
    storage = [[None]]
    node.op.perform(node, [np.asarray(value) for value in inputs], storage)
    return np.asarray(storage[0][0])
