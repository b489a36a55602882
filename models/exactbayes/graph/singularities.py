"""Where a node is not smooth: its steps and kinks, its poles, and its size past overflow."""

from collections.abc import Iterable

from .node import Node, ancestors, constant
from .operations.elementwise import elementwise, is_elementwise, log


def branches(nodes: Iterable[Node]) -> list[Node]:
    """Nodes that keep one value wherever the given ones are smooth in the continuous unknowns."""
    found = []
    for step in ancestors(nodes):
        if not any(unknown.is_float for unknown in step.unknowns):
            continue
        if step.op.smoothness == "kink" and is_elementwise(step):
            # It lies where the two inputs meet, or where the only one is zero.
            found.append(elementwise("lt", *[*step.inputs, constant(0.0)][:2]))
        elif step.op.smoothness in ("kink", "jump"):
            found.append(step)
    return [node for node in found if not node.is_constant]


def divisors(node: Node) -> list[Node]:
    """Nodes at whose zeros it may have a pole. Powers and products are taken apart.

    What is left changes sign at a zero, where its square would not.
    """
    waiting = [x for step in ancestors([node]) if step.op.pole and (x := step.op.pole(step))]
    found = []
    while waiting:
        x = waiting.pop()
        if x.bounds.excludes_zero or not any(unknown.is_float for unknown in x.unknowns):
            continue
        if x.op.zeros_from:
            waiting.extend(x.inputs[k] for k in x.op.zeros_from)
        elif x not in found:
            found.append(x)
    return found


def log_size(node: Node) -> Node:
    """About log |node|, for where the node itself overflows. Nothing is taken to cancel."""
    known: dict[Node, Node] = {}
    for step in ancestors([node]):
        found = step.op.log_size and step.op.log_size(step, *(known[x] for x in step.inputs))
        known[step] = found or log(elementwise("abs", elementwise("float", step)))
    return known[node]
