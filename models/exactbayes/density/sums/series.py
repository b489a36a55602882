"""Gaussian sums in one column, in time near n + m, with a small relative error even in the tails.

In bandwidths, for rows at offsets d from a centre and a point at t from it,

    Σ w exp(−(t − d)²/2) = exp(−t²/2) Σₖ tᵏ Mₖ,  where  Mₖ = Σ w exp(−d²/2) dᵏ/k!.

While |t d| ≤ 2.5, the first 24 terms are right to a relative 1e-12, as in the improved fast Gauss
transform (Yang et al. 2003). So the sorted rows are halved into a tree with these moments at each
node, and the further away a point is, the narrower the nodes that it uses. Its sum then comes from
ever fewer rows, so the number of nodes stays small.

The cdf integrates each series:
Σ w Φ(t − d) = Σₖ Mₖ Iₖ(t),  where  Iₖ(t) = ∫ sᵏ φ(s) ds up to t = (k − 1) Iₖ₋₂(t) − tᵏ⁻¹ φ(t).
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core.types import Floats, Ints
from ..._numerics import lanes, lanes_math
from ..._numerics.compile import compiled, inlined, subroutine
from ..._numerics.lanes import WIDTH

_LEAF = 32
_TERMS = 24
_LARGEST_PRODUCT = 2.5
_LARGEST_RADIUS = 1.0
#: A node is skipped if it cannot add this share to the sum.
NEGLIGIBLE = 1e-14
#: In bandwidths: Φ rounds to one from here on.
_WHOLLY_BELOW = 8.3


class Tree(NamedTuple):
    """Node 1 is the root, and node k has the children 2k and 2k + 1."""

    #: Sorted, and padded with rows of no weight to fill the leaves.
    values: Floats
    weights: Floats
    #: 1 / bandwidth
    scale: float
    low: Floats
    high: Floats
    log_weights: Floats
    #: Filled for the nodes that are narrow enough.
    moments: Floats


def grow(values: Floats, weights: Floats, bandwidth: float) -> Tree:
    """``values`` are sorted."""
    leaves = 1 << ((len(values) - 1) // _LEAF).bit_length()
    spare = (0, leaves * _LEAF - len(values))
    tree = Tree(
        np.pad(values, spare, mode="edge"),
        np.pad(weights, spare),
        1 / float(bandwidth),
        low=np.empty(2 * leaves),
        high=np.empty(2 * leaves),
        log_weights=np.empty(2 * leaves),
        moments=np.empty((2 * leaves, _TERMS)),
    )
    _fill(tree, np.empty((_TERMS, WIDTH)))
    return tree


@compiled
def _fill(tree: Tree, sums: Floats) -> None:
    first, size = 1, len(tree.values)
    while size >= _LEAF:
        for node in range(first, 2 * first):
            start = (node - first) * size
            tree.low[node], tree.high[node] = tree.values[start], tree.values[start + size - 1]
            weight = lanes.splat(0.0)
            for row in range(start, start + size, WIDTH):
                weight += lanes.load(tree.weights, row)
            tree.log_weights[node] = math.log(lanes.total(weight))
            if _centre_and_radius(tree, node)[1] <= _LARGEST_RADIUS:
                _fill_moments(tree, node, start, size, sums)
        first, size = 2 * first, size // 2


@subroutine
def _fill_moments(tree: Tree, node: int, start: int, size: int, sums: Floats) -> None:
    centre = _centre_and_radius(tree, node)[0]
    for k in range(_TERMS):
        lanes.store(sums, k, lanes.splat(0.0))
    for row in range(start, start + size, WIDTH):
        offset = (lanes.load(tree.values, row) - centre) * tree.scale
        term = lanes.load(tree.weights, row) * lanes_math.exp(-0.5 * offset * offset)
        for k in range(_TERMS):
            lanes.store(sums, k, lanes.load(sums, k) + term)
            term *= offset
    factorial = 1.0
    for k in range(_TERMS):
        tree.moments[node, k] = lanes.total(lanes.load(sums, k)) / factorial
        factorial *= k + 1


def log_sums(tree: Tree, x: Floats) -> Floats:
    """log Σ w exp(−(x − value)² / (2 bandwidth²)) at each finite x."""
    above = np.searchsorted(tree.values, x)
    neighbours = tree.values.take([above - 1, above], mode="clip")
    nearest = np.abs(neighbours - x).min(axis=0)
    out = np.empty(len(x))
    _descend(tree, x, nearest, np.empty(64, np.int64), out)
    return out


@compiled
def _descend(tree: Tree, points: Floats, distances: Floats, stack: Ints, out: Floats) -> None:
    for i in range(len(points)):
        # Terms are held relative to the nearest row's, so that a far tail does not underflow.
        log_nearest = -0.5 * (distances[i] * tree.scale) ** 2
        if log_nearest == -math.inf:
            out[i] = -math.inf
        else:
            out[i] = log_nearest + math.log(_relative_sum(tree, points[i], distances[i], stack))


@inlined
def _relative_sum(tree: Tree, x: float, nearest: float, stack: Ints) -> float:
    leaves = len(tree.low) // 2
    total, total_at_floor, floor = 0.0, 0.0, -math.inf
    stack[0], waiting = 1, 1
    while waiting:
        waiting -= 1
        node = stack[waiting]
        gap = max(tree.low[node] - x, x - tree.high[node], 0.0)
        if tree.log_weights[node] + _log_ratio(max(gap, nearest), nearest, tree.scale) <= floor:
            continue
        centre, radius = _centre_and_radius(tree, node)
        t = (x - centre) * tree.scale
        if radius <= _LARGEST_RADIUS and abs(t) * radius <= _LARGEST_PRODUCT:
            ratio = math.exp(_log_ratio(x - centre, nearest, tree.scale))
            total += ratio * _series(tree.moments, node, t)
        elif node >= leaves:
            total += _leaf_sum(tree, (node - leaves) * _LEAF, x, nearest)
        else:
            nearer = 2 * node + (x > tree.high[2 * node])
            stack[waiting], stack[waiting + 1] = nearer ^ 1, nearer
            waiting += 2
        if total > 2 * total_at_floor:
            total_at_floor, floor = total, math.log(total) + math.log(NEGLIGIBLE)
    return total


@inlined
def _centre_and_radius(tree: Tree, node: int) -> tuple[float, float]:
    low, high = tree.low[node], tree.high[node]
    centre = low + (high - low) / 2
    return centre, max(high - centre, centre - low) * tree.scale


@inlined
def _log_ratio(gap: lanes.Lanes, nearest: float, scale: float) -> lanes.Lanes:
    """Of the kernel at ``gap`` to the kernel at ``nearest``, for a number or for lanes."""
    return 0.5 * ((nearest - gap) * scale) * ((nearest + gap) * scale)


@inlined
def _series(moments: Floats, node: int, t: float) -> float:
    even, odd = 0.0, 0.0  # two halves, which do not wait for each other
    for k in range(_TERMS - 2, -1, -2):
        even = even * (t * t) + moments[node, k]
        odd = odd * (t * t) + moments[node, k + 1]
    return even + t * odd


@inlined
def _leaf_sum(tree: Tree, start: int, x: float, nearest: float) -> float:
    total = lanes.splat(0.0)
    for row in range(start, start + _LEAF, WIDTH):
        ratio = lanes_math.exp(_log_ratio(lanes.load(tree.values, row) - x, nearest, tree.scale))
        total += lanes.load(tree.weights, row) * ratio
    return lanes.total(total)


def cdf(tree: Tree, x: Floats) -> Floats:
    """To a relative 1e-11, in the left tail too."""
    out = np.empty(len(x))
    _descend_for_cdf(tree, x.copy(), np.empty(64, np.int64), out)
    return out


@compiled
def _descend_for_cdf(tree: Tree, points: Floats, stack: Ints, out: Floats) -> None:
    leaves = len(tree.low) // 2
    for i, x in enumerate(points):
        total, stack[0], waiting = 0.0, 1, 1
        while waiting:
            waiting -= 1
            node = stack[waiting]
            gap = max(tree.low[node] - x, 0.0) * tree.scale
            most = math.exp(tree.log_weights[node] - gap * gap / 2)
            if most <= NEGLIGIBLE * total:
                continue
            centre, radius = _centre_and_radius(tree, node)
            t = (x - centre) * tree.scale
            if t - radius > _WHOLLY_BELOW:
                total += most
            elif radius <= _LARGEST_RADIUS and -t * radius <= _LARGEST_PRODUCT:
                total += _integrated_series(tree.moments, node, t)
            elif node >= leaves:
                for row in range((node - leaves) * _LEAF, (node - leaves + 1) * _LEAF):
                    total += tree.weights[row] * _normal_cdf((x - tree.values[row]) * tree.scale)
            else:
                # Lower rows first: they add most, which lets the upper ones be skipped.
                stack[waiting], stack[waiting + 1] = 2 * node + 1, 2 * node
                waiting += 2
        out[i] = total


@inlined
def _integrated_series(moments: Floats, node: int, t: float) -> float:
    edge = math.exp(-t * t / 2) / math.sqrt(2 * math.pi)
    before, integral = _normal_cdf(t), -edge
    total = moments[node, 0] * before + moments[node, 1] * integral
    for k in range(2, _TERMS):
        edge *= t
        before, integral = integral, (k - 1) * before - edge
        total += moments[node, k] * integral
    return total


@inlined
def _normal_cdf(t: float) -> float:
    return math.erfc(-t / math.sqrt(2)) / 2
