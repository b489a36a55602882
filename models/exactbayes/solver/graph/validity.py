"""What a variable's log density shows of its integral over the variable itself."""

from collections.abc import Container

import numpy as np

from . import arrays
from .algebra import elementwise, switch
from .node import Node, Program, ancestors, constant, flat

#: Each element of the inputs of these reaches the result, and makes it NaN if it is NaN.
_SPREADING_NAN = {"add", "sub", "mul", "neg", "sum", "matmul", "cumsum", "join", "exp", "sigmoid"}
#: A step in a log density, between neighbouring floats, that is more than rounding.
_JUMP = 1e-3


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
        if node.kind in ("add", "sum", "join") or _takes_all(node):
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
        if node.kind in _SPREADING_NAN or _takes_all(node):
            waiting.extend(node.inputs)
        elif node.kind == "take" and (x := node.inputs[0]).kind in ("add", "sub", "mul"):
            used = (arrays.take(arrays.broadcast(y, x.shape), node.detail) for y in x.inputs)
            waiting.extend(used)
        elif node.is_float:
            found.append(node)
    return found


def _takes_all(node: Node) -> bool:
    return node.kind == "take" and len(np.unique(node.detail)) == node.inputs[0].size
