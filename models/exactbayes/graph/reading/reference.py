"""PyTensor's own graph, evaluated step by step by each operation's ``perform``.

Nothing is rewritten or compiled, and no arithmetic is shared with the solver's graph. As written,
PyMC's formulas can lose every digit, as log(1 − sigmoid(40)) does. So each value can carry a bound
on its rounding error: running error analysis (Higham 2002, section 3.3), with each operation's
sensitivity measured by moving its inputs as far as their own errors allow.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.conditional import IfElse
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneConst

from ..internals import require_operations
from ..node import Array, Node
from .translate import core_step, is_labelled, only_labels, without_labels

#: Operations that move or choose floats, and so round nothing.
_EXACT = frozenset(
    """Abs AdvancedSubtensor Alloc AllocEmpty Ceil Clip DeepCopyOp DimShuffle ExtractDiag Eye Floor
    Identity Join MakeVector Max Maximum Min Minimum Neg Repeat Reshape ScalarFromTensor Second Sign
    SpecifyShape Split Subtensor Switch TensorFromScalar Trunc ViewOp""".split()  # noqa: SIM905
)
require_operations(_EXACT)
#: With up to this many inexact inputs, every combination of directions is tried.
_MOST_CORNERS = 3


@dataclass(frozen=True)
class Source:
    """What the nodes were translated from. Names are those of the model."""

    #: The input that stands for each unknown.
    unknowns: dict[Node, Any] = field(default_factory=dict)
    #: What each of the model's variables, and each stand-in for one, is in terms of those inputs.
    definitions: dict[Any, Any] = field(default_factory=dict)
    #: For each step on labelled dimensions, the inputs and outputs of a graph without them.
    lowered: dict[Any, tuple[list[Any], list[Any]]] = field(default_factory=dict)
    #: Variables and Deterministics.
    values: dict[str, Any] = field(default_factory=dict)
    log_jacobians: dict[str, Any] = field(default_factory=dict)
    factors: dict[str, Any] = field(default_factory=dict)


class Result(NamedTuple):
    #: What PyTensor returns, or the exception that it raises.
    value: Any
    #: A bound on each element's rounding error. None if there is none, or it was not asked for.
    error: Any = None

    @property
    def failed(self) -> bool:
        return isinstance(self.value, Exception)


class PlainEvaluator:
    """Evaluates PyTensor's variables, with or without bounds on their rounding errors."""

    def __init__(self, source: Source, *, with_errors: bool = False) -> None:
        self._source, self._with_errors = source, with_errors
        self._rng = np.random.default_rng(0)
        #: Values that depend on no input, which are worked out once.
        self._fixed: dict[Any, Result] = {}

    def __call__(self, outputs: Iterable[Any], given: Mapping[Any, Any]) -> list[Result]:
        with np.errstate(all="ignore"):
            return self._run(outputs, {x: Result(value) for x, value in given.items()})

    def _run(self, outputs: Iterable[Any], known: dict[Any, Result]) -> list[Result]:
        outputs, fixed, definitions = list(outputs), self._fixed, self._source.definitions
        waiting = list(outputs)
        while waiting:
            if (x := waiting[-1]) in known or x in fixed:
                waiting.pop()
                continue
            sources = [definitions[x]] if x in definitions else x.owner.inputs if x.owner else []
            if missing := [s for s in sources if s not in known and s not in fixed]:
                waiting.extend(missing)
                continue
            inputs = [known.get(s) or fixed[s] for s in sources]
            store = known if any(s in known for s in sources) else fixed
            if x in definitions or not x.owner:
                store[x] = inputs[0] if inputs else _leaf(x)
            else:
                results = zip(x.owner.outputs, self._step(x.owner, inputs), strict=True)
                store.update({y: result for y, result in results if y not in definitions})
        return [known.get(x) or fixed[x] for x in outputs]

    def _inner(self, inputs: Any, outputs: Any, values: Sequence[Result]) -> list[Result]:
        return self._run(outputs, dict(zip(inputs, values, strict=True)))

    def _step(self, step: Any, inputs: list[Result]) -> list[Result]:
        op = step.op
        if isinstance(op, IfElse) and not inputs[0].failed:
            chosen = inputs[1 : 1 + op.n_outs] if inputs[0].value else inputs[1 + op.n_outs :]
            return chosen if inputs[0].error is None else [Result(x.value, np.inf) for x in chosen]
        for x in inputs:
            if x.failed:
                return [x] * len(step.outputs)
        try:
            if only_labels(op):
                return inputs[:1]
            if is_labelled(op):
                sources, results = without_labels(step, self._source.lowered)
                return self._inner(sources, results, inputs)
            if isinstance(op, OpFromGraph):
                return self._inner(op.inner_inputs, op.inner_outputs, inputs)
            if isinstance(op, Scan):
                return self._loop(op, inputs)
            if isinstance(op, Blockwise):
                return self._batch(step, inputs)
            return self._performed(step, inputs)
        except MemoryError:
            raise
        except Exception as error:  # An operation may be the user's own.
            return [Result(error)] * len(step.outputs)

    def _loop(self, op: Any, inputs: list[Result]) -> list[Result]:
        """``Scan.perform`` would compile the loop's body."""
        info, sequences = op.info, op.outer_seqs(inputs)
        lags = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
        buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
        rows = [[_at(x, t) for t in range(-min(k))] for x, k in zip(buffers, lags, strict=True)]
        rows += [[] for _ in range(info.n_nit_sot)]
        carried, shared = list(op.outer_untraced_sit_sot(inputs)), op.outer_non_seqs(inputs)
        # What no step changes is worked out once. So is a step that recurs, as in a discrete chain.
        varying = op.inner_inputs[: len(op.inner_inputs) - len(shared)]
        steady = dict(zip(op.inner_inputs[len(varying) :], shared, strict=True))
        self._run(_steady_part(op.inner_outputs, varying), steady)
        seen: dict[Hashable, list[Result]] = {}
        for t in range(int(inputs[0].value)):
            now = [_at(x, t) for x in sequences]
            now += [row[k] for row, each in zip(rows, lags, strict=False) for k in each]
            now += carried
            if (key := tuple(map(_contents, now))) not in seen:
                known = steady | dict(zip(varying, now, strict=True))
                seen[key] = self._run(op.inner_outputs, known)
            results = seen[key]
            for row, result in zip(rows, results, strict=False):
                row.append(result)
            carried = results[len(rows) :]
        kept = [len(x.value) for x in buffers] + [int(n.value) for n in op.outer_nitsot(inputs)]
        return [_stacked(row[-n:], (-1,)) for row, n in zip(rows, kept, strict=True)] + carried

    def _batch(self, step: Any, inputs: list[Result]) -> list[Result]:
        """``Blockwise.perform`` would compile the operation that it repeats."""
        op, ndim = step.op.core_op, step.op.batch_ndim(step)
        if step.op.gufunc_spec or getattr(op, "gufunc_spec", None):
            return self._performed(step, inputs)
        core = core_step(step)
        shapes = [np.shape(x.value)[:ndim] for x in inputs]
        batch = np.broadcast_shapes(*shapes)
        if getattr(op, "b_ndim", None) == 1 and np.prod(shapes[0]) == 1:
            # LAPACK solves for many vectors at once, as the columns of a matrix.
            a, b = _at(inputs[0], (0,) * ndim), inputs[1]
            columns = _moved(b, lambda x: x.reshape(-1, x.shape[-1]).T)
            (solved,) = self._performed(core, [a, columns])
            return [_moved(solved, lambda x: x.T.reshape(b.value.shape))]
        results = []
        for at in np.ndindex(batch):
            each = [_at(x, tuple(np.mod(at, n))) for x, n in zip(inputs, shapes, strict=True)]
            results.append(self._step(core, each))
        return [_stacked(parts, batch) for parts in zip(*results, strict=True)]

    def _performed(self, step: Any, inputs: list[Result]) -> list[Result]:
        values = _perform(step, [x.value for x in inputs])
        if not self._with_errors or isinstance(step.op, RandomVariable):
            return [Result(value) for value in values]
        rounds = type(getattr(step.op, "scalar_op", step.op)).__name__ not in _EXACT
        rounds &= not isinstance(step.op, CheckAndRaise)
        numbers = [x.value for x in inputs if _is_numeric(x.value)]
        width = getattr(values[0], "itemsize", np.inf)
        narrows = any(x.dtype.kind == "f" and x.itemsize > width for x in numbers)
        rounds |= narrows
        is_elementwise = isinstance(step.op, Elemwise)
        if rounds and not is_elementwise:
            # A sum or a factorisation is exact for inputs that are off by a rounding.
            inputs = [_rounded(x) for x in inputs]
        elif narrows and values[0].dtype.kind == "f":
            # Beside an integer, the inputs are narrowed first, as p is in 1 − p.
            inputs = [_rounded(x, dtype=values[0].dtype) for x in inputs]
        errors: list[Any] = [0.0] * len(values)
        for moved in self._neighbours(inputs, is_elementwise):
            try:
                changes = map(distance, values, _perform(step, moved))
                errors = list(map(np.maximum, errors, changes))
            except (ValueError, ArithmeticError, IndexError, AssertionError):
                errors = [np.inf] * len(values)
        results = [Result(x, e if np.any(e) else None) for x, e in zip(values, errors, strict=True)]
        if not rounds:
            return results
        # An infinite result is an overflow, unless it comes of an infinite input or of a pole at 0.
        poles = [np.isinf(x) if is_elementwise else np.isinf(x).any() for x in numbers]
        poles += [x == 0 for x in numbers if is_elementwise and not narrows]
        return [_rounded(x, reduce(np.logical_or, poles, np.False_)) for x in results]

    def _neighbours(self, inputs: list[Result], is_elementwise: bool) -> Iterator[list[Any]]:
        """Other inputs that exact arithmetic might have given."""
        inexact = [i for i, x in enumerate(inputs) if x.error is not None]
        if not inexact:
            return
        directions: list[Sequence[Any]] = [[-1] * len(inexact), [1] * len(inexact)]
        if len(inexact) <= _MOST_CORNERS:
            directions = list(product([-1, 1], repeat=len(inexact)))
        if not is_elementwise or len(inexact) > _MOST_CORNERS:
            shapes = [np.shape(inputs[i].value) for i in inexact]
            directions += [[self._rng.choice([-1, 1], n) for n in shapes] for _ in range(2)]
        for signs in directions:
            moved = [x.value for x in inputs]
            for i, sign in zip(inexact, signs, strict=True):
                moved[i] = _shifted(inputs[i], sign)
            yield moved


def _steady_part(outputs: Any, varying: Any) -> list[Any]:
    """The variables in a loop's body that depend on none of the inputs that vary."""
    changing, steady = set(varying), []
    for step in toposort(outputs):
        if changing.isdisjoint(step.inputs):
            steady += step.outputs
        else:
            changing.update(step.outputs)
    return steady


def _contents(x: Result) -> Hashable:
    """Equal for equal arrays with equal errors. Anything else equals nothing."""
    if not _is_numeric(x.value):
        return object()
    return x.value.shape, x.value.tobytes(), x.error is None or _errors(x).tobytes()


def _leaf(x: Any) -> Result:
    if isinstance(x, SharedVariable):
        return Result(x.get_value())
    return Result(x.data if isinstance(x, Constant) else None)


def _perform(step: Any, inputs: list[Any]) -> list[Any]:
    op = step.op
    if isinstance(op, CheckParameterValue):
        # PyMC makes this change whenever it compiles a density.
        return [np.where(all(inputs[1:]), inputs[0], -np.inf)]
    if isinstance(op, RandomVariable):
        # A draw that is not one of the model's is there only for its shape.
        shapes = [np.shape(x) for x in inputs[2:]]
        core = _shape_of_one_draw(step, inputs) if op.ndim_supp else ()
        batches = (n[: len(n) - k] for n, k in zip(shapes, op.ndims_params, strict=True))
        size = np.broadcast_shapes(*batches) if inputs[1] is None else inputs[1]
        return [None, np.zeros((*size, *core), step.outputs[1].dtype)]
    if isinstance(op, Elemwise) and len(inputs) > 2 and op.scalar_op.nin == -1:
        # PyTensor's Python code takes only 31 terms, and unlike its compilers it ORs Booleans.
        function = getattr(np, op.scalar_op.nfunc_spec[0])
        return [np.asarray(reduce(function, (x.astype(step.out.dtype) for x in inputs)))]
    if isinstance(op, CAReduce) and not step.inputs[0].ndim:
        # PyTensor's compilers accept a scalar's axis −1, and its Python code does not.
        return [np.asarray(inputs[0], step.out.dtype)]
    if isinstance(op, Elemwise) and not hasattr(step.tag, "is_prepared_for_python"):
        op.prepare_node(step, None, None, "py")
        step.tag.is_prepared_for_python = True
    storage: list[list[Any]] = [[None] for _ in step.outputs]
    op.perform(step, inputs, storage)
    return [cell[0] for cell in storage]


def _shape_of_one_draw(step: Any, inputs: list[Any]) -> tuple[int, ...]:
    """PyTensor infers it when the parameters are constants."""
    pairs = zip(step.inputs[2:], inputs[2:], strict=True)
    parameters = [x.type.make_constant(value) for x, value in pairs]
    draw = step.op.make_node(step.inputs[0], NoneConst, *parameters).outputs[1]
    return draw.type.shape[-step.op.ndim_supp :]


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"


def _rounded(x: Result, is_truly_infinite: Any = True, dtype: Any = None) -> Result:
    """With the error of one more rounding, which may be an underflow or an overflow."""
    if not _is_numeric(x.value) or x.value.dtype.kind != "f":
        return x
    limits, size = np.finfo(x.value.dtype if dtype is None else dtype), np.abs(x.value, dtype=float)
    is_exact = np.isnan(size) | (np.isinf(size) & is_truly_infinite)
    error = np.where(is_exact, 0.0, 2 * float(limits.eps) * size + float(limits.tiny))
    return Result(x.value, error if x.error is None else error + x.error)


def _shifted(x: Result, sign: Any) -> Any:
    value = np.asarray(x.value)
    # A value of which nothing is known is tried at a size whose cube is still a float.
    vast = np.cbrt(np.finfo(value.dtype if value.dtype.kind == "f" else np.float32).max)
    moved = np.where(np.isinf(x.error), sign * vast, value + sign * x.error)
    if value.dtype.kind == "f":
        return np.asarray(moved, value.dtype)
    return np.asarray(moved > 0 if value.dtype == bool else moved.astype(value.dtype))


def distance(a: Any, b: Any) -> Any:
    """|a − b|, where a NaN or an infinity is at no distance from its like."""
    if not _is_numeric(a):
        return 0.0
    if np.shape(a) != np.shape(b):
        return np.inf
    gap = np.abs(np.subtract(a, b, dtype=float))
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0.0, np.where(np.isnan(gap), np.inf, gap))


def _errors(x: Result) -> Array:
    return np.broadcast_to(0.0 if x.error is None else x.error, np.shape(x.value))


def _moved(x: Result, how: Any) -> Result:
    return Result(np.asarray(how(x.value)), None if x.error is None else how(_errors(x)))


def _at(x: Result, index: Any) -> Result:
    return _moved(x, lambda array: array[index])


def _stacked(parts: Sequence[Result], batch: tuple[int, ...]) -> Result:
    for part in parts:
        if part.failed:
            return part
    is_exact = all(part.error is None for part in parts)
    errors = None if is_exact else np.stack([_errors(part) for part in parts])
    whole = Result(np.stack([part.value for part in parts]), errors)
    return _moved(whole, lambda x: x.reshape(batch + x.shape[1:]))
