"""An index that depends on an unknown, where each element has only a few places to choose from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..dependence import Dependence, Pattern
from ..node import Array, Node, apply
from . import arrays


class Candidates(NamedTuple):
    """Each element of an index is its own ``first`` plus one of the ``offsets``."""

    first: Array
    offsets: Array


def choose(x: Node, index: Node, candidates: Candidates) -> Node:
    """``x.ravel()[index]``, in which an element depends on its own candidates alone.

    That is what keeps the steps of a chain apart in P[s[:-1]][t, s[1:]]. It matters only where
    ``x`` depends on a discrete unknown too.
    """
    node, first = arrays.pick(x, index), np.broadcast_to(candidates.first, index.shape)
    if node.kind != "pick" or all(u.is_float for u in x.unknowns) or not np.ptp(first):
        return node
    assert node.function
    op = replace(node.op, name="choose", dependence=_dependence)
    return apply(op, node.function, node.inputs, node.bounds, Candidates(first, candidates.offsets))


def _dependence(of: Dependence, node: Node) -> Pattern:
    (x, index), (first, offsets) = node.inputs, node.detail
    distinct, which = np.unique(first, return_inverse=True)
    columns = (distinct[:, None] + offsets).ravel()
    rows = np.repeat(np.arange(len(distinct)), len(offsets))
    mixing = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (len(distinct), x.size))
    return of.rows(sparse.csr_array(of.mixed(mixing, x)), which) + of(index)
