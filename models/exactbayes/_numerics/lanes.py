"""Eight doubles as one value in compiled code.

Arithmetic on ``Lanes`` is written as on numbers, and becomes the widest vector instructions that
the machine has. Numba's own vectoriser gives up on short loops and on loops that call ``log``.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .._core.types import Floats
from .compile_once import check_bounds

WIDTH = 8

#: ``Lanes`` exist only in compiled code. A comparison gives 1.0 or 0.0 in each lane.
type Lanes = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_WORDS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no eight lanes straddle two."""
    size = math.prod(shape)
    room = np.zeros(size + WIDTH)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size].reshape(shape)


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), WIDTH)(list(order)))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_DOUBLES(ir.Undefined), number, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _widened(emit: Callable[..., Any]) -> Callable[..., Any]:
    """``emit(builder, *vectors)`` as Numba calls it, with numbers copied to every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

    return generate


def _instruction(emit: Callable[..., Any], arity: int, result: Any = _LANES) -> Any:
    generate = _widened(emit)
    typers = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        3: lambda _, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(typers[arity])


def _operator(symbols: list[Any], emit: Callable[..., Any]) -> None:
    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for operands in [(_LANES, _LANES), (_LANES, types.Any), (types.Any, _LANES)]:
            lower_builtin(symbol, *operands)(_widened(emit))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _DOUBLES)


_operator([operator.add, operator.iadd], _arithmetic("fadd"))
_operator([operator.sub, operator.isub], _arithmetic("fsub"))
_operator([operator.mul, operator.imul], _arithmetic("fmul"))
_operator([operator.truediv], _arithmetic("fdiv"))
_operator([operator.lt], _comparison("<"))
_operator([operator.le], _comparison("<="))
_operator([operator.gt], _comparison(">"))
_operator([operator.eq], _comparison("=="))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for step in (4, 2, 1):
            partner = _shuffle(builder, vector, vector, (lane ^ step for lane in range(WIDTH)))
            vector = combine(builder, vector, partner)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return emit


def _running_total(builder: Any, vector: Any) -> Any:
    for step in (1, 2, 4):
        order = (lane - step if lane >= step else WIDTH for lane in range(WIDTH))
        vector = builder.fadd(vector, _shuffle(builder, vector, _DOUBLES(0.0), order))
    return vector


def _is_set(builder: Any, mask: Any) -> Any:
    return builder.fcmp_unordered("!=", mask, _DOUBLES(0.0))


def _count(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(_is_set(builder, mask), ir.IntType(WIDTH))
    return builder.ctpop(builder.zext(bits, ir.IntType(64)))


def _lane(builder: Any, vector: Any, position: Any) -> Any:
    position = builder.extract_element(position, ir.IntType(32)(0))
    return builder.extract_element(vector, builder.fptosi(position, ir.IntType(32)))


def _on_bits(name: str, operand: int) -> Any:
    """An integer operation with a constant, on the bits of each double."""
    return _instruction(
        lambda builder, a: builder.bitcast(
            getattr(builder, name)(builder.bitcast(a, _WORDS), _WORDS(operand)), _DOUBLES
        ),
        1,
    )


#: ``splat(number)``: the number in every lane.
splat = _instruction(lambda builder, a: a, 1)
#: ``counting(start)``: start, start + 1, ..., start + 7.
counting = _instruction(lambda builder, a: builder.fadd(a, _DOUBLES(list(range(WIDTH)))), 1)
#: ``where(mask, a, b)``, as in NumPy.
where = _instruction(lambda builder, mask, a, b: builder.select(_is_set(builder, mask), a, b), 3)
#: ``maximum(a, b)``, lane by lane. A NaN in ``a`` is kept.
maximum = _instruction(_larger, 2)
running_total = _instruction(_running_total, 1)
total = _instruction(_fold(lambda builder, a, b: builder.fadd(a, b)), 1, types.float64)
largest = _instruction(_fold(_larger), 1, types.float64)
#: ``count(mask)``: in how many lanes a comparison held.
count = _instruction(_count, 1, types.int64)
#: ``lane(lanes, position)``: one of the eight numbers.
lane = _instruction(_lane, 2, types.float64)

# What log and exp need, to take a double apart and put one together.
bits_to_exponent = _on_bits("shl", 52)
exponent_to_bits = _on_bits("lshr", 52)
fraction_bits = _on_bits("and_", 2**52 - 1)
_ROOT_HALF, _ONE, _TWO_TO_52 = 0x3FE6A09E667F3BCD, 0x3FF0000000000000, 0x4330000000000000
carry_at_root_two = _on_bits("add", _ONE - _ROOT_HALF)
above_root_half = _on_bits("add", _ROOT_HALF)
above_two_to_52 = _on_bits("or_", _TWO_TO_52)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    if signature.args[0].ndim == 2:
        start = builder.mul(start, start.type(WIDTH))
    if context.enable_boundscheck:
        for end in (start, builder.add(start, start.type(WIDTH - 1))):
            check_bounds(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), _DOUBLES.as_pointer())


def _is_packed(array: Any) -> bool:
    return array.layout == "C" and array.dtype == types.float64 and array.ndim <= 2


def _load(_: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return (_LANES(array, start), generate) if _is_packed(array) else None


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return (types.none(array, start, _LANES), generate) if _is_packed(array) else None


#: ``load(vector, start)`` reads eight numbers; ``load(matrix, row)`` a row of an (m, 8) matrix.
#: Bounds are checked only under NUMBA_BOUNDSCHECK=1, and an index cannot count from the end.
load = intrinsic(_load)
#: ``store(array, start, lanes)``, the reverse of ``load``.
store = intrinsic(_store)
