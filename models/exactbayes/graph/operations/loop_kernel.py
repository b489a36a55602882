"""Runs any loop's instructions, for eight points at once. One compiled function serves them all."""

import math

from ..._core.types import Floats, Ints
from ..._numerics import lanes, lanes_math
from ..._numerics.compile import compiled_lean
from ..._numerics.lanes import WIDTH
from .instructions import ADD, DIV, EXP, LOG, LOG1P, LOGADDEXP, MUL, SQRT, SUB, SWITCH, TANH


def workspace(registers: int) -> Floats:
    return lanes.aligned_zeros(registers, WIDTH)


@compiled_lean
def run_steps(
    code: Ints,
    taps: Ints,
    results: Ints,
    series: Floats,
    fixed: Floats,
    start: Floats,
    rows: Floats,
    registers: Floats,
) -> None:
    """Fill ``rows``, of shape (points, steps, states), which follow those of ``start``.

    The registers hold the taps, a row of ``series``, a row of ``fixed``, the result of each
    instruction, and last a ring of the latest rows. ``series`` has a first axis of one if it is the
    same at every point.
    """
    points, steps, width = rows.shape
    depth, first_series = start.shape[1], taps.shape[0]
    first_fixed = first_series + series.shape[2]
    first_result = first_fixed + fixed.shape[1]
    ring, varies = first_result + code.shape[0], series.shape[0] > 1
    for first in range(0, points, WIDTH):
        used = WIDTH if first + WIDTH <= points else points - first
        for lane in range(used):
            for k in range(fixed.shape[1]):
                registers[first_fixed + k, lane] = fixed[first + lane, k]
            for t in range(depth):
                for k in range(width):
                    registers[ring + t * width + k, lane] = start[first + lane, t, k]
        oldest = 0
        for t in range(steps):
            for k in range(series.shape[2]):
                for lane in range(used):
                    registers[first_series + k, lane] = series[(first + lane) * varies, t, k]
            for k in range(first_series):
                slot = oldest - taps[k, 0]
                slot += depth * (slot < 0)
                lanes.store(registers, k, lanes.load(registers, ring + slot * width + taps[k, 1]))
            for i in range(code.shape[0]):
                kind, target = code[i, 0], first_result + i
                a, b = lanes.load(registers, code[i, 1]), lanes.load(registers, code[i, 2])
                if kind == ADD:
                    value = a + b
                elif kind == MUL:
                    value = a * b
                elif kind == SUB:
                    value = a - b
                elif kind == DIV:
                    value = a / b
                elif kind == SWITCH:
                    value = lanes.where(lanes.load(registers, code[i, 3]), a, b)
                elif kind == LOGADDEXP:
                    # Two infinities of one sign have no difference. A NaN must come through.
                    share = lanes_math.exp(
                        lanes.where(a < b, a - b, lanes.where(a <= b, 0.0, b - a))
                    )
                    value = lanes.maximum(a, b) + (lanes_math.log1p(share) + 0.0 * share)
                else:
                    for lane in range(used):
                        x = registers[code[i, 1], lane]
                        if kind == EXP:
                            x = math.exp(x)
                        elif kind == LOG:
                            x = math.log(x)
                        elif kind == LOG1P:
                            x = math.log1p(x)
                        elif kind == SQRT:
                            x = math.sqrt(x)
                        elif kind == TANH:
                            x = math.tanh(x)
                        else:
                            x = x ** registers[code[i, 2], lane]
                        registers[target, lane] = x
                    continue
                lanes.store(registers, target, value)
            for k in range(width):
                lanes.store(registers, ring + oldest * width + k, lanes.load(registers, results[k]))
                for lane in range(used):
                    rows[first + lane, t, k] = registers[results[k], lane]
            oldest = oldest + 1 if oldest + 1 < depth else 0
