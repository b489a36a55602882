"""From PyTensor's graph to the solver's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.xtensor.basic import TensorFromXTensor, XOp, XTensorFromTensor, XTypeCastOp
from pytensor.xtensor.random.type import RNGToXRNG, XRNGToRNG

from ..bounds import ANYTHING, TRUTH, Bounds
from ..internals import require_operations
from ..node import Array, Node, Operation, apply, constant, positions, unknown
from ..operations import arrays
from ..operations.elementwise import ELEMENTWISE, Elementwise, add, elementwise, restricted, switch
from .priors import family
from .pytensor_ops import MATRIX_OPERATIONS, OPERATIONS, REWRITTEN, in_range
from .scans import Purpose, ScanReader, StepGraph

#: What a call to one of PyTensor's own Python routines costs, in operations on one number.
_PYTHON_CALL = 20_000
#: Operations whose result can be finite though a log density in it is −∞.
_MIXING = {"LogSumExp", "LogAddExp", "Exp", "Max", "Maximum", "Softmax", "LogSoftmax"}
#: Besides the elementwise operations and the reductions, these cast their result.
_STORING = {"Dot", "MakeVector", "Join", "ARange"}
#: Above any tolerance that ``isclose`` has by default, and below any that a model would mean.
_CLOSE = 1e-4
#: One, after a few roundings.
_ROUNDED_ONE = 1 + 8 * float(np.finfo(float).eps)
_RANDOM, _OPAQUE = Operation("random"), Operation("opaque", smoothness="jump")
#: The elementwise operations that PyTensor has no class for.
_OURS = "chain div float hazard integer logndtr logsoftplus meanexcess ndtr weigh"
#: PyMC defines these two.
_PYMCS = "i0e i1e"
require_operations([*_MIXING, *_STORING, *ELEMENTWISE.keys() - f"{_OURS} {_PYMCS}".split()])


class Translator:
    """Turns PyTensor variables into nodes. What is no array, such as a slice, stays as it is.

    Without ``with_checks``, every parameter is taken to pass PyMC's checks.
    """

    def __init__(self, known: Mapping[Any, Any] | None = None, *, with_checks: bool = True) -> None:
        self.known, self._with_checks = dict(known or {}), with_checks
        #: What PyMC asserts, such as that chances sum to one or that an index is in range. A sound
        #: model never breaks these, so they are tested apart, and hide no structure.
        self.identities: list[Node] = []
        #: Terms that are 0 where some parameters pass PyMC's check, and −∞ where they fail
        #: it.
        self.checks: set[Node] = set()
        #: Log densities that are mixed with others, so that a failed check must leave no NaN.
        self._mixed: set[Any] = set()
        #: For each step on labelled dimensions, the inputs and outputs of a graph without them.
        self.lowered: dict[Any, tuple[list[Any], list[Any]]] = {}
        #: Stands for the randomness in a variable that is not one of the model's.
        self.chance = unknown("a random variable that the model does not name", 0.0)
        self.rng = np.random.default_rng(0)
        self.purpose = Purpose.DENSITY
        #: Whether it has made a loop that is not linear.
        self.has_bent = False

    def __call__(self, variable: Any) -> Any:
        return self._translate([variable], self.known)[0]

    def exactly(self, variable: Any) -> Any:
        """For a value that is reported, in which a failed check must give −∞ and never a NaN."""
        self._mixed.add(variable)
        return self(variable)

    def inner(self, graph: Any, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of an operation that holds a graph of its own."""
        known = dict(zip(graph.inner_inputs, inputs, strict=True))
        return self._translate(graph.inner_outputs, known)

    def _translate(self, outputs: Iterable[Any], known: dict[Any, Any]) -> list[Any]:
        def find(variable: Any) -> Any:
            if variable not in known:
                known[variable] = _leaf(variable)
            return known[variable]

        steps = list(toposort([v for v in outputs if v not in known], blockers=known))
        for step in reversed(steps):
            if _name(step.op) in _MIXING or not self._mixed.isdisjoint(step.outputs):
                self._mixed.update(step.inputs)
        for step in steps:
            results = self._apply(step, [find(variable) for variable in step.inputs])
            results = results if isinstance(results, list) else [results]
            for variable, result in zip(step.outputs, results, strict=True):
                if isinstance(result, Node) and hasattr(variable, "dtype"):
                    result = _as_output(result, variable.dtype, step.op)
                known.setdefault(variable, result)
        return [find(variable) for variable in outputs]

    def _apply(self, step: Any, inputs: list[Any]) -> Any:
        op = step.op.core_op if isinstance(step.op, Blockwise) else step.op
        name = type(op).__name__
        if name == "Dot" and not all(isinstance(x, Node) for x in inputs):
            name = "SparseDot"
        if only_labels(op):
            return inputs[0]
        if is_labelled(op):
            return self._labelled(step, inputs)
        if isinstance(op, Elemwise):
            return _elementwise(op.scalar_op, inputs, step.outputs[0].dtype)
        if isinstance(op, CheckAndRaise):
            return self._checked(step, *inputs)
        if isinstance(op, Scan):
            return self._scan(op, inputs)
        if isinstance(op, RandomVariable):
            return [None, self._random(step, inputs)]
        if op is not step.op and name not in MATRIX_OPERATIONS and step.op.batch_ndim(step):
            return self._blockwise(step, inputs)
        if name in ("Subtensor", "AdvancedSubtensor"):
            self.identities.extend(in_range(op, *inputs))
        moved = "IncSubtensor" in name and not all(x.is_constant for x in inputs[2:])
        # Small integers can overflow within an operation's own graph, which must then be followed.
        wraps = isinstance(op, OpFromGraph) and all(map(_is_small_integer, step.inputs))
        if name in OPERATIONS and not moved and not wraps and inputs:
            return OPERATIONS[name](op, *inputs)
        if isinstance(op, OpFromGraph):
            return self.inner(op, inputs)
        return _opaque(step, inputs)

    def _scan(self, op: Any, inputs: list[Any]) -> list[Any]:
        def read(stand_ins: list[Any], chance: Node) -> StepGraph:
            """The step's tests are on stand-ins, so they are kept apart until they are stacked."""
            outside = self.identities, self.checks, self.chance
            self.identities, self.checks, self.chance = [], set(), chance
            try:
                return StepGraph(self.inner(op, stand_ins), self.identities, list(self.checks))
            finally:
                self.identities, self.checks, self.chance = outside

        reader = ScanReader(op, inputs, self.chance, self.purpose)
        if (whole := reader.stacked(read)) is None:
            return reader.unrolled(self.inner)
        self.identities.extend(whole.identities)
        self.checks.update(check for check in whole.checks if not check.equals(0))
        self.has_bent |= reader.is_bent
        return whole.outputs

    def _labelled(self, step: Any, inputs: list[Any]) -> list[Any]:
        """An operation on labelled dimensions, as the plain ones that PyTensor makes of it."""
        stand_ins, plain = without_labels(step, self.lowered)
        pairs = zip(stand_ins, inputs, strict=True)
        return self._translate(plain, {x: node for x, node in pairs if hasattr(x, "dtype")})

    def _blockwise(self, step: Any, inputs: list[Node]) -> list[Node]:
        """An operation over a stack of inputs, applied to one at a time."""
        ndim = step.op.batch_ndim(step)
        batch = np.broadcast_shapes(*(x.shape[:ndim] for x in inputs))
        stacks = [np.broadcast_to(positions(x.shape), batch + x.shape[ndim:]) for x in inputs]
        core = core_step(step)
        results = []
        for at in np.ndindex(batch):
            each = [arrays.take(x, stack[at]) for x, stack in zip(inputs, stacks, strict=True)]
            result = self._apply(core, each)
            results.append(result if isinstance(result, list) else [result])
        return [
            arrays.reshape(arrays.assemble(parts, np.stack), batch + parts[0].shape)
            for parts in zip(*results, strict=True)
        ]

    def _checked(self, step: Any, value: Node, *conditions: Node) -> Node:
        """A density whose parameters fail their check is zero."""
        if not isinstance(step.op, CheckParameterValue) or not self._with_checks:
            self.identities.extend(conditions)
            return value
        waiting = list(conditions)
        while waiting:
            test = waiting.pop()
            if test.kind in ("all", "join", "and") or arrays.takes_all(test):
                waiting.extend(test.inputs)
            elif _is_approximate_equality(test):
                self.identities.append(test)
            elif not (check := arrays.reduce("sum", switch(_lenient(test), 0, -np.inf))).equals(0):
                self.checks.add(check)
                if step.outputs[0] in self._mixed:
                    value = switch(elementwise("lt", check, 0), -np.inf, value)
                else:
                    value = add(value, check)
        return value

    def _random(self, step: Any, inputs: list[Any]) -> Node:
        _, size, *parameters = inputs
        size = None if size is None else tuple(size.value)

        arrays_given = [x for x in parameters if isinstance(x, Node)]

        def draw(_: Array, *values: Array) -> Array:
            each = iter(values)
            given = [next(each) if isinstance(x, Node) else x for x in parameters]
            try:
                return np.asarray(step.op.rng_fn(self.rng, *given, size))
            except (ValueError, NotImplementedError, ArithmeticError):
                # A flat prior has no draws, and a parameter may be out of range.
                if size is None:
                    return np.full(np.broadcast_shapes(*(v.shape for v in values)), np.nan)
                return np.full(size, np.nan)

        # The key is new each time, since one step in a loop makes a new draw at each turn.
        limits = _range_of_draws(step.op, arrays_given)
        return apply(_RANDOM, _pointwise(draw), [self.chance, *arrays_given], limits, key=draw)


def _range_of_draws(op: Any, parameters: list[Node]) -> Bounds:
    """Known for the distributions that the states of a chain are drawn from."""
    match family(op):
        case "Bernoulli":
            return TRUTH
        case "Categorical":
            return Bounds(0, parameters[0].shape[-1] - 1)
        case "DiscreteUniform":
            return Bounds(parameters[0].bounds.lower, parameters[1].bounds.upper)
    return ANYTHING


def core_step(step: Any) -> Any:
    """The step that a ``Blockwise`` repeats, on stand-ins for one element of the batch."""
    ndim = step.op.batch_ndim(step)
    return step.op.core_op.make_node(
        *(x.type.clone(shape=x.type.shape[ndim:])() for x in step.inputs)
    )


def is_labelled(op: Any) -> bool:
    return isinstance(op, XOp | XTypeCastOp)


def only_labels(op: Any) -> bool:
    """Whether it adds or removes the labels of dimensions, and leaves the values as they are."""
    return isinstance(op, XTensorFromTensor | TensorFromXTensor | XRNGToRNG | RNGToXRNG)


def without_labels(step: Any, found: dict[Any, Any]) -> Any:
    """The inputs and outputs of a plain graph for one step. ``found`` keeps them for next time."""
    if step not in found:
        stand_ins = [
            x.type() if hasattr(x, "dtype") and not isinstance(x, Constant) else x
            for x in step.inputs
        ]
        plain = lowered(step.clone_with_new_inputs(stand_ins).outputs)
        if any(x.owner and type(x.owner.op) is type(step.op) for x in plain):
            raise NotImplementedError(f"the operation {step.op}")
        found[step] = stand_ins, plain
    return found[step]


def lowered(outputs: Any) -> Any:
    """A copy of the graph without labelled dimensions, on the same inputs."""
    return rewrite_graph(clone_replace(outputs), include=("lower_xtensor",))


def _lenient(test: Node) -> Node:
    """A chance that is one in exact arithmetic, as w + (1 − w) is, must pass the test p ≤ 1.

    The graph's forms round otherwise than PyMC's, and would leave holes in the density.
    """
    if test.kind == "take":
        return arrays.take(_lenient(test.inputs[0]), test.detail)
    if test.kind == "le" and test.inputs[0].is_float and test.inputs[1].equals(1):
        return elementwise("le", test.inputs[0], _ROUNDED_ONE)
    return test


def _is_approximate_equality(test: Node) -> bool:
    """Whether this is ``isclose``, which begins |a − b| ≤ tolerance."""
    while test.kind in ("or", "and", "take"):
        test = test.inputs[0]
    if test.kind != "le":
        return False
    gap, tolerance = test.inputs
    return gap.kind == "abs" and tolerance.bounds.upper < _CLOSE


def _leaf(variable: Any) -> Any:
    if isinstance(variable, SharedVariable):
        return _wrapped(variable.get_value())
    if isinstance(variable, Constant):
        return _wrapped(variable.data)
    if not hasattr(variable, "dtype"):
        return None  # A random generator.
    raise NotImplementedError(f"the input {variable}, which is no part of the model")


def _wrapped(value: Any) -> Any:
    return constant(value) if isinstance(value, np.ndarray | np.generic | int | float) else value


def _name(op: Any) -> str:
    return type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__


def _as_output(x: Node, dtype: str, op: Any) -> Node:
    """In the declared type, if the operation stores its result in that type.

    The rest keep what NumPy gives them. So a running sum of Booleans counts, whatever it declares.
    """
    name = _name(op)
    is_stored = isinstance(op, Elemwise | CAReduce) or name in _STORING or "IncSubtensor" in name
    if not is_stored and dtype.startswith(("bool", "int", "uint")) and x.example.dtype.kind == "i":
        return x
    x = _as_type(x, dtype)
    return _wrapped_around(x, dtype) if is_stored and x.example.dtype.kind == "i" else x


def _is_small_integer(x: Any) -> bool:
    return getattr(x, "dtype", "").startswith(("uint", "int8", "int16"))


def _wrapped_around(x: Node, dtype: str) -> Node:
    """An integer that does not fit its type loses its leading bits."""
    limits = Bounds(np.iinfo(dtype).min, np.iinfo(dtype).max)
    if dtype == "int64" or limits.lower <= x.bounds.lower <= x.bounds.upper <= limits.upper:
        return x

    def wrap(n: Array) -> Array:
        if dtype == "uint64" and (n < 0).any():
            raise NotImplementedError("an unsigned integer that overflows 63 bits")
        return n.astype(dtype).astype(np.int64)

    return restricted(elementwise(Elementwise(f"wrap {dtype}", wrap), x), limits)


def _as_type(x: Node, dtype: str) -> Node:
    """Every float is held as a double, and every integer in 64 bits."""
    if dtype.startswith("complex"):
        raise NotImplementedError("complex numbers")
    kind = dtype[0].replace("u", "i")
    if kind == x.example.dtype.kind:
        return x
    if kind == "b":
        return REWRITTEN["neq"](x, 0)
    return elementwise("float" if kind == "f" else "integer", x)


def _elementwise(op: Any, inputs: list[Node], dtype: str) -> Node:
    name = type(op).__name__.lower()
    if name == "switch":
        return switch(inputs[0], *(_as_type(x, dtype) for x in inputs[1:]))
    if dtype != "bool" and name not in ("second", "cast"):
        inputs = [_as_type(x, dtype) if dtype[0] == "f" or not x.is_float else x for x in inputs]
    if name in REWRITTEN:
        return REWRITTEN[name](*inputs)
    if name in ELEMENTWISE:
        return elementwise(name, *inputs)
    if op.nout != 1:
        raise NotImplementedError(f"the operation {op}")
    if spec := getattr(op, "nfunc_spec", None):
        function = resolve_name(spec[0] if "." in spec[0] else f"numpy.{spec[0]}")
        return elementwise(Elementwise(name, function), *inputs)
    return elementwise(Elementwise(f"{name} {id(op)}", np.vectorize(op.impl, [dtype])), *inputs)


def _pointwise(function: Callable[..., Array], shape: tuple[int, ...] = ()) -> Callable[..., Array]:
    """A function of single values, looped over both batch axes."""

    def looped(*values: Array) -> Array:
        batch = np.broadcast_shapes(*(value.shape[:2] for value in values))
        values = tuple(np.broadcast_to(value, batch + value.shape[2:]) for value in values)
        results = [function(*(value[at] for value in values)) for at in np.ndindex(batch)]
        return constant(results).value.reshape(batch + (results[0].shape if results else shape))

    return looped


def _opaque(step: Any, inputs: list[Any]) -> list[Any]:
    """Any other operation, through its own Python code. Nothing is assumed about it."""
    varying = [i for i, x in enumerate(inputs) if isinstance(x, Node) and not x.is_constant]

    def perform(*values: Array) -> list[Any]:
        given = [x.value if isinstance(x, Node) else x for x in inputs]
        for i, value in zip(varying, values, strict=True):
            given[i] = value
        given = [
            np.array(value, variable.dtype) if isinstance(x, Node) else value
            for value, x, variable in zip(given, inputs, step.inputs, strict=True)
        ]
        storage: list[list[Any]] = [[None] for _ in step.outputs]
        step.op.perform(step, given, storage)
        return [cell[0] for cell in storage]

    with np.errstate(all="ignore"):
        examples = perform(*(inputs[i].value for i in varying))
    if not varying:
        return [_wrapped(value) for value in examples]

    def output(k: int) -> Node:
        def function(*values: Array) -> Array:
            try:
                result = np.asarray(perform(*values)[k])
            except (ValueError, ArithmeticError):
                # Outside its domain, as a logarithm may be. A whole number has no NaN to say so.
                if not step.outputs[k].dtype.startswith("float"):
                    raise
                return np.full(np.shape(examples[k]), np.nan)
            if result.shape != np.shape(examples[k]):
                raise NotImplementedError("an array whose shape depends on an unknown")
            return result

        if not isinstance(_wrapped(examples[k]), Node):
            raise NotImplementedError(f"the operation {step.op}")
        looped = _pointwise(function, np.shape(examples[k]))
        node = apply(_OPAQUE, looped, [inputs[i] for i in varying], key=function)
        node.cost += _PYTHON_CALL
        return node

    return [output(k) for k in range(len(step.outputs))]
