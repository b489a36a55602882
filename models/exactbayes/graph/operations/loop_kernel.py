"""Runs any loop's instructions, for eight points at once. One compiled function serves them all."""

import math

from ..._core.types import Floats, Ints
from ..._numerics import lanes, lanes_math
from ..._numerics.compile import compiled_lean
from ..._numerics.lanes import WIDTH
from .instructions import ADD, DIV, EXP, LOG, LOG1P, LOGADDEXP, MUL, SQRT, SUB, SWITCH, TANH


@compiled_lean
def run_steps(
    code: Ints,
    taps: Ints,
    results: Ints,
    series: Floats,
    fixed: Floats,
    history: Floats,
    registers: Floats,
) -> None:
    """Fill ``history``, of shape (points, depth + steps, states), from its first rows.

    The registers hold the taps, a row of ``series``, a row of ``fixed``, and then the result of
    each instruction. ``series`` has a first axis of one if it is the same at every point.
    """
    points, steps = history.shape[0], series.shape[1]
    depth = history.shape[1] - steps
    first_series = taps.shape[0]
    first_fixed = first_series + series.shape[2]
    first_result = first_fixed + fixed.shape[1]
    varies = series.shape[0] > 1
    for start in range(0, points, WIDTH):
        used = WIDTH if start + WIDTH <= points else points - start
        for k in range(fixed.shape[1]):
            for lane in range(used):
                registers[first_fixed + k, lane] = fixed[start + lane, k]
        for t in range(steps):
            for lane in range(used):
                point = start + lane
                for k in range(first_series):
                    registers[k, lane] = history[point, depth + t - taps[k, 0], taps[k, 1]]
                for k in range(series.shape[2]):
                    registers[first_series + k, lane] = series[point * varies, t, k]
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
            for lane in range(used):
                for k in range(results.shape[0]):
                    history[start + lane, depth + t, k] = registers[results[k], lane]
