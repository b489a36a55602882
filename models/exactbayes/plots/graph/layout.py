"""Where the nodes of a directed acyclic graph go: parents above children, and plates kept clear.

Lengths are in inches. Each group of nodes is a rigid block. The blocks are slid sideways to make
the arrows short, and may not overlap.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import combinations

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from ..._core.types import Floats

type Parents = Mapping[str, Sequence[str]]

#: From one row to the next, and between neighbours in a row.
ROW, GAP = 1.05, 0.2
_SWEEPS = 5


@dataclass(frozen=True)
class NodeGroup:
    """A plate's nodes with ``margin`` around them, or one node that is on no plate."""

    names: Sequence[str]
    margin: float = 0
    least_width: float = 0


@dataclass(frozen=True)
class Layout:
    centres: dict[str, tuple[float, float]]
    #: Each group's left and right edges.
    spans: list[tuple[float, float]]


def rows_of(parents: Parents) -> dict[str, int]:
    """Counted from the top. A node stands just above its highest child."""
    order = list(TopologicalSorter(parents).static_order())
    rows: dict[str, int] = {}
    for name in order:
        rows[name] = 1 + max((rows[parent] for parent in parents[name]), default=-1)
    for name in reversed(order):
        below = [rows[child] for child in parents if name in parents[child]]
        rows[name] = min(below, default=rows[name] + 1) - 1
    return rows


def lay_out(parents: Parents, widths: Mapping[str, float], groups: Sequence[NodeGroup]) -> Layout:
    """The barycentre heuristic: sort the nodes by where their neighbours are, and place again."""
    rows = rows_of(parents)
    edges = [(parent, child) for child in parents for parent in parents[child]]
    neighbours = {n: [a if b == n else b for a, b in edges if n in (a, b)] for n in parents}
    wishes = {name: float(place) for place, name in enumerate(_depth_first(neighbours))}
    tried = []
    for sweep in range(_SWEEPS):
        layout = _place(edges, widths, groups, rows, wishes)
        x = {name: centre[0] for name, centre in layout.centres.items()}
        tried.append((round(sum((x[a] - x[b]) ** 2 for a, b in edges), 3), layout))
        wishes = x  # moved one at a time, or two neighbours would only swap sides
        for name in sorted(parents, key=rows.__getitem__, reverse=bool(sweep % 2)):
            wishes[name] = float(np.mean([wishes[other] for other in [name, *neighbours[name]]]))
    return min(tried, key=lambda pair: pair[0])[1]


def _depth_first(neighbours: Parents) -> list[str]:
    """An order to start from that keeps each branch together."""
    seen: list[str] = []
    waiting = sorted(neighbours, key=lambda name: len(neighbours[name]))[::-1]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.append(name)
            waiting += sorted(neighbours[name], key=lambda other: -len(neighbours[other]))
    return seen


def _place(
    edges: Sequence[tuple[str, str]],
    widths: Mapping[str, float],
    groups: Sequence[NodeGroup],
    rows: Mapping[str, int],
    wishes: Mapping[str, float],
) -> Layout:
    """With the groups, and the nodes within each, in the order of ``wishes``."""
    block = {name: index for index, group in enumerate(groups) for name in group.names}
    offsets: dict[str, float] = {}
    halves, covered = [], []
    for group in groups:
        used = [rows[name] for name in group.names]
        covered.append(set(range(min(used), max(used) + 1)))
        widest = group.least_width
        for row in set(used):
            names = sorted((n for n in group.names if rows[n] == row), key=wishes.__getitem__)
            steps = np.array([widths[name] + GAP for name in names])
            offsets |= zip(names, steps.cumsum() - steps / 2 - steps.sum() / 2, strict=True)
            widest = max(widest, steps.sum() - GAP)
        halves.append(widest / 2 + group.margin)

    order = np.argsort([np.mean([wishes[n] for n in g.names]) for g in groups], kind="stable")
    unit = np.eye(len(groups))
    pairs = [(a, b) for a, b in combinations(order, 2) if covered[a] & covered[b]]
    apart = [unit[b] - unit[a] for a, b in pairs], [halves[a] + halves[b] + GAP for a, b in pairs]
    # An arrow's sideways length is slopes @ x + shifts. The last rows draw loose parts together.
    slopes = np.vstack([*(unit[block[a]] - unit[block[b]] for a, b in edges), unit / 10])
    shifts = np.r_[[offsets[a] - offsets[b] for a, b in edges], np.zeros(len(groups))]

    def cost(x: Floats) -> tuple[float, Floats]:
        lengths = slopes @ x + shifts
        return lengths @ lengths / 2, lengths @ slopes

    start = np.argsort(order) * (2 * max(halves) + GAP)
    constraints = [LinearConstraint(*apart)] if pairs else []
    x = minimize(cost, start - start.mean(), jac=True, method="SLSQP", constraints=constraints).x
    return Layout(
        {name: (x[block[name]] + offsets[name], -ROW * rows[name]) for name in block},
        [(middle - half, middle + half) for middle, half in zip(x, halves, strict=True)],
    )
