"""A name for an expression, by which a plot or a message can call it."""

from collections.abc import Collection
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import Elemwise

from ..internals import require_operations

_SIGNS = {
    "Add": "+", "Sub": "-", "Mul": "*", "TrueDiv": "/", "Pow": "**",
    "GT": ">", "GE": ">=", "LT": "<", "LE": "<=", "AND": "&", "OR": "|",
}  # fmt: skip
require_operations(_SIGNS)
#: The most steps that are followed, and the characters that fit under an axis.
_DEEPEST, _LONGEST = 8, 40


def formula(expression: Any, variables: Collection[Any]) -> str:
    """Such as ``exp(b[0] - a)``. One that is not that simple is ``f(a, b)``.

    An array's is in brackets where an index after it would mislead.
    """
    text = _written(expression, variables, _DEEPEST, is_operand=expression.ndim > 0)
    if text is None or len(text) > _LONGEST:
        return f"f({', '.join(sorted({x.name for x in variables if x.name}))})"
    return text


def _written(
    x: Any, variables: Collection[Any], depth: int, *, is_operand: bool = False
) -> str | None:
    if x in variables:
        return x.name
    if isinstance(x, Constant):
        return (
            f"{x.data.item():g}"
            if isinstance(x.data, np.ndarray | np.number) and x.data.size == 1
            else None
        )
    if not depth:
        return None
    op, inputs = x.owner.op, x.owner.inputs
    kind = type(op.scalar_op if isinstance(op, Elemwise) else op).__name__
    if kind == "DimShuffle" and not inputs[0].ndim:
        return _written(inputs[0], variables, depth, is_operand=is_operand)
    is_index = kind == "Subtensor" and not any(isinstance(each, slice) for each in op.idx_list)
    is_grouped = is_index or kind in _SIGNS
    parts = [_written(each, variables, depth - 1, is_operand=is_grouped) for each in inputs]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    if is_index:
        return f"{known[0]}[{', '.join(known[1:])}]"
    if kind in _SIGNS:
        text = f" {_SIGNS[kind]} ".join(known)
        return f"({text})" if is_operand else text
    return f"{kind.lower()}({', '.join(known)})" if isinstance(op, Elemwise) else None
